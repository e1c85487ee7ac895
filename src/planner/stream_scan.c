/*
 * stream_scan.c
 *		Plans Stream Scans.
 *
 * A stream is a foreign table, whose wrapper offers the planner this node as its only path.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/carried.h"
#include "catalog/stream.h"
#include "compat.h"
#include "executor/stream_scan/access.h"
#include "executor/stream_scan/consumer.h"
#include "executor/stream_scan/stream_scan.h"
#include "planner/paths.h"
#include "stream/changes/range.h"
#include "stream/columns.h"

/* A cached plan meets other windows than the one it was made for, so none counts as tiny. */
#define MIN_ESTIMATED_ROWS 1000

/* The share of the changes that a condition on their kind is taken to keep, in any window. */
#define KIND_SELECTIVITY 0.5

/*
 * Whether each qual may run ahead of those before it.  A volatile one must see the rows that it would
 * in their own order, and none may leak a value of a row that the policies hide.
 */
static List *
find_movable(RelOptInfo *rel, List *policies, List *clauses)
{
	List *movable = NIL;
	bool after_volatile = false;
	ListCell *cell;

	foreach(cell, policies)
	{
		movable = lappend_int(movable, !after_volatile);
		after_volatile |= contain_volatile_functions(lfirst(cell));
	}
	foreach(cell, clauses)
	{
		RestrictInfo *clause = lfirst_node(RestrictInfo, cell);

		if (clause->pseudoconstant)
			continue;
		movable = lappend_int(
			movable, !after_volatile && restriction_is_securely_promotable(clause, rel) &&
						 (policies == NIL || !contain_leaked_vars((Node *) clause->clause)));
		after_volatile |= contain_volatile_functions((Node *) clause->clause);
	}
	return movable;
}

/*
 * Mutator: restates a policy of a table under CHANGES on the columns of the scan tuple, which lacks the
 * whole row and most system columns.
 */
static Node *
use_scan_columns(Node *node, void *context)
{
	const CustomScan *plan = context;
	Var *var = (Var *) node;
	RowExpr *row;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, use_scan_columns, context);
	if (var->varno != plan->scan.scanrelid || var->varattno > 0 ||
		var->varattno == SelfItemPointerAttributeNumber || var->varattno == TableOidAttributeNumber)
		return copyObjectImpl(var);
	if (var->varattno != InvalidAttrNumber)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("CHANGES cannot apply a policy on a system column")));

	row = makeNode(RowExpr);
	row->args = list_truncate(get_tlist_exprs(copyObject(plan->custom_scan_tlist), true),
							  list_length(plan->custom_scan_tlist) - FUSE_CHANGES_EXTRA_COLUMNS);
	row->row_typeid = var->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	return (Node *) row;
}

static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	TableSampleClause *sample = planner_rt_fetch(rel->relid, root)->tablesample;
	List *policies = linitial(path->custom_private);
	List *quals = list_concat_copy(policies, extract_actual_clauses(clauses, false));

	plan->scan.plan.targetlist = tlist;
	plan->scan.scanrelid = rel->relid;
	plan->flags = path->flags;
	plan->custom_private =
		list_make2(makeBoolean(sample != NULL), find_movable(rel, policies, clauses));
	plan->methods = &fuse_stream_scan_methods.plan;
	if (sample != NULL)
	{
		plan->custom_exprs = sample->args;
		plan->custom_scan_tlist = lsecond(path->custom_private);
		quals = (List *) use_scan_columns((Node *) quals, plan);
	}
	plan->scan.plan.qual = quals;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = FUSE_STREAM_SCAN_NAME,
	.PlanCustomPath = create_plan,
};

/*
 * A view is locked while its stream's columns move.  A function can't be, so one whose body is
 * stored parsed may have waited for the stream with the old numbers in hand.  A user's own aliases
 * prove nothing.
 */
static void
check_order(const RangeTblEntry *rte)
{
	Relation stream = table_open(rte->relid, NoLock);

	if ((rte->alias == NULL || rte->alias->colnames == NIL) &&
		!fuse_stream_order_matches(stream, rte->eref->colnames))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("the columns of stream \"%s\" were changed concurrently",
							   RelationGetRelationName(stream)),
						errhint("The transaction might succeed if retried.")));
	table_close(stream, NoLock);
}

/*
 * With no statistics the planner would take metadata$action to have 200 values, and a consumer of the
 * inserts to get next to nothing.  It uses a selectivity that it finds in a clause.
 */
static void
estimate_kinds(RelOptInfo *rel, Oid relid)
{
	AttrNumber action = get_attnum(relid, "metadata$action");
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		RestrictInfo *clause = lfirst_node(RestrictInfo, cell);
		Bitmapset *columns = NULL;

		pull_varattnos((Node *) clause->clause, rel->relid, &columns);
		if (bms_is_member(action - FirstLowInvalidHeapAttributeNumber, columns))
			clause->norm_selec = KIND_SELECTIVITY;
	}
}

/* Estimates the stream's rows from its manifest entries, without fixing the end point. */
static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	FuseStream *stream = fuse_stream_get(relid, NULL);
	double added = 0;
	double deleted = 0;

	if (stream == NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("stream \"%s\" has no offset", get_rel_name(relid)),
						errhint("Drop it with DROP FOREIGN TABLE, and create it again.")));

	check_order(planner_rt_fetch(rel->relid, root));

	if (stream->carried_part != 0)
		(void) fuse_carried_measure(relid, stream->carried_part, SnapshotSelf, &added);
	else if (ActiveSnapshotSet())
	{
		FuseChangeRange range = {.storage = stream->storage,
								 .snapshot = GetActiveSnapshot(),
								 .from = stream->offset,
								 .to = fuse_point_from_snapshot(GetActiveSnapshot()),
								 .initial = stream->initial_pending};

		fuse_range_estimate(&range, &added, &deleted);
	}
	rel->tuples = Max(added + (stream->append_only ? 0 : deleted), MIN_ESTIMATED_ROWS);
	estimate_kinds(rel, relid);
	set_baserel_size_estimates(root, rel);
}

/*
 * The changes are taken to be like the source's rows.  Only leakproof functions may see those values,
 * whoever the reader is.  A detached stream's column may have another type than its namesake.
 */
bool
fuse_stream_supply_statistics(const RangeTblEntry *rte, AttrNumber attnum,
							  VariableStatData *variable)
{
	FuseStream *stream = fuse_is_stream_entry(rte) ? fuse_stream_get(rte->relid, NULL) : NULL;
	AttrNumber source;

	if (stream == NULL || attnum <= 0)
		return false;
	source = get_attnum(stream->source, get_attname(rte->relid, attnum, false));
	if (source <= 0 || get_atttype(stream->source, source) != get_atttype(rte->relid, attnum))
		return false;
	variable->statsTuple = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(stream->source),
										   Int16GetDatum(source), BoolGetDatum(false));
	variable->freefunc = ReleaseSysCache;
	variable->acl_ok = false;
	return HeapTupleIsValid(variable->statsTuple);
}

/* Offers a Stream Scan that applies these policies before the relation's own conditions. */
void
fuse_stream_scan_add_path(PlannerInfo *root, RelOptInfo *rel, List *policies, List *scan_tlist)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;

	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->param_info = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	path->rows = path->param_info ? path->param_info->ppi_rows : rel->rows;

	/* Starting searches both manifests; that also keeps the scan from being repeated lightly. */
	path->startup_cost = 2 * random_page_cost + rel->baserestrictcost.startup;
	path->total_cost =
		path->startup_cost + rel->tuples * (2 * cpu_tuple_cost + rel->baserestrictcost.per_tuple);

	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->custom_private = list_make2(policies, scan_tlist);
	custom->methods = &path_methods;
	add_path(rel, path);
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	fuse_stream_scan_add_path(root, rel, fuse_stream_plan_policies(root, rel, relid), NIL);
}

/* No ForeignScan is ever planned, so no other callback is needed. */
FdwRoutine *
fuse_stream_fdw_routine(void)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	return routine;
}

void
fuse_stream_scan_init(void)
{
	fuse_operator_register(&fuse_stream_scan_methods);
}
