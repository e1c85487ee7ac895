/*
 * changes.c
 *		Plans the CHANGES clause; executor/stream_scan/changes_clause.h shows its plain form.
 *
 * As the planner simplifies the call of fuse.change_columns(), the table beside it is moved into a
 * subquery that nothing is merged with, and which supplies the metadata columns too.  The planner then
 * draws no conclusions from the table's keys, which changes do not obey, and a recheck after a
 * concurrent update uses a copy of the row and not its ctid.  Conditions still move into the subquery,
 * where they prune, so there the table's constraints are hidden.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/tsmapi.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/cost.h"
#include "parser/parse_func.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "catalog/citus.h"
#include "catalog/schema.h"
#include "compat.h"
#include "executor/scan/past.h"
#include "executor/stream_scan/changes_clause.h"
#include "executor/stream_scan/stream_scan.h"
#include "planner/paths.h"
#include "stream/columns.h"
#include "stream/point/children.h"

/* The points are seldom known to the planner, so it takes this share of the table to have changed. */
#define CHANGED_FRACTION 0.1
#define MIN_CHANGED_ROWS 1000

/* For redirect_columns(): column n of entry "from" becomes column offset + n of entry "to". */
typedef struct Redirection
{
	int from;
	int to;
	int offset;
	Index levels_up;
} Redirection;

/* The name of an object in the schema "fuse". */
static List *
own_name(const char *name)
{
	return list_make2(makeString(pstrdup(FUSE_SCHEMA)), makeString(pstrdup(name)));
}

/* Reports a part of the plain form that stands without the rest. */
static void
report_misuse(void)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_SYNTAX_ERROR),
		 errmsg("fuse.changes() and fuse.change_columns() must be used together"),
		 errhint(
			 "Write (t TABLESAMPLE fuse.changes(...) CROSS JOIN fuse.change_columns()) AS alias.")));
}

/* Estimates the number of changes. */
static void
estimate_changes(PlannerInfo *root, RelOptInfo *rel, List *arguments, BlockNumber *pages,
				 double *tuples)
{
	*pages = rel->pages * CHANGED_FRACTION;
	*tuples = Max(rel->tuples * CHANGED_FRACTION, MIN_CHANGED_ROWS);
}

/* The sampling method, of which only the planner's part is ever used. */
PG_FUNCTION_INFO_V1(fuse_changes_handler);
Datum
fuse_changes_handler(PG_FUNCTION_ARGS)
{
	TsmRoutine *routine = makeNode(TsmRoutine);
	Oid point = fuse_point_type();

	routine->parameterTypes = list_make3_oid(TEXTOID, point, point);
	routine->repeatable_across_scans = true;
	routine->SampleScanGetSampleSize = estimate_changes;
	PG_RETURN_POINTER(routine);
}

bool
fuse_is_changes_entry(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->tablesample != NULL &&
		   GetTsmRoutine(rte->tablesample->tsmhandler)->SampleScanGetSampleSize == estimate_changes;
}

/* The index of the first range table entry that still calls the function, or 0. */
static int
find_call(const Query *query, Oid function)
{
	ListCell *cell;
	ListCell *member;

	foreach(cell, query->rtable)
	{
		List *functions = lfirst_node(RangeTblEntry, cell)->functions;

		foreach(member, functions)
		{
			Node *call = lfirst_node(RangeTblFunction, member)->funcexpr;

			if (IsA(call, FuncExpr) && ((FuncExpr *) call)->funcid == function)
				return list_length(functions) == 1 ? foreach_current_index(cell) + 1 : 0;
		}
	}
	return 0;
}

/* The index of the entry that a named cross join has to the left of entry "right", or 0. */
static int
find_left_side(Node *node, int right)
{
	int found = 0;

	if (IsA(node, FromExpr))
	{
		ListCell *cell;

		foreach(cell, ((FromExpr *) node)->fromlist)
			found += find_left_side(lfirst(cell), right);
	}
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		if (!IsA(join->rarg, RangeTblRef) || ((RangeTblRef *) join->rarg)->rtindex != right)
			found = find_left_side(join->larg, right) + find_left_side(join->rarg, right);
		else if (IsA(join->larg, RangeTblRef) && join->jointype == JOIN_INNER &&
				 join->quals == NULL && join->alias != NULL)
			found = ((RangeTblRef *) join->larg)->rtindex;
	}
	return found;
}

/* Raises an error if the query asks of a table's changes what only its rows can give. */
static void
check_table(Query *query, int index, Relation rel)
{
	Oid key;

	if (rel->rd_rel->relkind != RELKIND_RELATION || !fuse_is_table(rel))
		fuse_report_not_table(RelationGetRelid(rel), NULL);
	if (rt_fetch(index, query->rtable)->inh)
		fuse_refuse_children(rel, "CHANGES");
	if (get_parse_rowmark(query, index) != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("the rows of CHANGES cannot be locked")));
	if (get_primary_key_attnos(RelationGetRelid(rel), false, &key) != NULL &&
		list_member_oid(query->constraintDeps, key))
		ereport(ERROR,
				(errcode(ERRCODE_GROUPING_ERROR),
				 errmsg("the primary key of \"%s\" does not determine the columns of CHANGES",
						RelationGetRelationName(rel)),
				 errhint("List every ungrouped column in GROUP BY.")));

	fuse_refuse_if_distributed(RelationGetRelid(rel), "CHANGES");

	/* The table must have columns that a stream could have. */
	(void) fuse_stream_column_definitions(rel);
}

/* A call of one of our functions of a change's ctid, which may take the table too. */
static Expr *
call_on_change(const char *name, List *args)
{
	static const Oid types[] = {TIDOID, REGCLASSOID};
	Oid function = LookupFuncName(own_name(name), list_length(args), types, false);
	Oid type = get_func_rettype(function);

	return (Expr *) makeFuncExpr(function, type, args,
								 type == TEXTOID ? DEFAULT_COLLATION_OID : InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static List *
add_target(List *targets, Expr *value, const char *name)
{
	return lappend(targets, makeTargetEntry(value, list_length(targets) + 1, pstrdup(name), false));
}

static Expr *
system_column(AttrNumber attnum, Oid type)
{
	return (Expr *) makeVar(1, attnum, type, -1, InvalidOid, 0);
}

/* The columns of entry 1: a table's attributes under their own numbers, and then the metadata. */
static List *
list_targets(Relation rel)
{
	TupleDesc desc = RelationGetDescr(rel);
	Expr *ctid = system_column(SelfItemPointerAttributeNumber, TIDOID);
	Const *table = makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid),
							 ObjectIdGetDatum(RelationGetRelid(rel)), false, true);
	List *targets = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		Expr *value = attr->attisdropped ? (Expr *) makeNullConst(INT4OID, -1, InvalidOid)
										 : (Expr *) makeVar(1, i + 1, attr->atttypid,
															attr->atttypmod, attr->attcollation, 0);

		targets = add_target(targets, value, NameStr(attr->attname));
	}
	targets =
		add_target(targets, call_on_change("change_action", list_make1(ctid)), "metadata$action");
	targets = add_target(targets, call_on_change("change_is_update", list_make1(ctid)),
						 "metadata$isupdate");
	return add_target(targets, call_on_change("change_row_id", list_make2(ctid, table)),
					  "metadata$row_id");
}

/* Turns a table's entry into a subquery over it, which takes its privileges and policies along. */
static void
move_into_subquery(Query *query, int index, Relation rel)
{
	RangeTblEntry *rte = rt_fetch(index, query->rtable);
	RangeTblEntry *table = copyObject(rte);
	RangeTblRef *reference = makeNode(RangeTblRef);
	Query *subquery = makeNode(Query);
	List *names = NIL;
	ListCell *cell;

	table->inh = false;
	table->inFromCl = false; /* tells it from an entry that stands without the join */
	IncrementVarSublevelsUp((Node *) table->tablesample, 1, 0);
	ChangeVarNodes((Node *) table->securityQuals, index, 1, 0);
	fuse_move_permissions(query, subquery, table);
	reference->rtindex = 1;

	subquery->commandType = CMD_SELECT;
	subquery->canSetTag = true;
	subquery->hasSubLinks = query->hasSubLinks;
	subquery->hasRowSecurity = query->hasRowSecurity;
	subquery->rtable = list_make1(table);
	subquery->jointree = makeFromExpr(list_make1(reference), NULL);
	subquery->targetList = list_targets(rel);
	subquery->hasForUpdate = true; /* with no row mark, this only keeps it from being merged */

	foreach(cell, subquery->targetList)
		names = lappend(names, makeString(lfirst_node(TargetEntry, cell)->resname));
	*rte = (RangeTblEntry){.type = T_RangeTblEntry,
						   .rtekind = RTE_SUBQUERY,
						   .subquery = subquery,
						   .eref = makeAlias(table->eref->aliasname, names),
						   .inFromCl = true};
}

/* Tree walker: changes Vars in place. */
static bool
redirect_columns(Node *node, Redirection *redirection)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Redirection inner = *redirection;

		inner.levels_up++;
		return query_tree_walker((Query *) node, redirect_columns, &inner, 0);
	}
	if (!IsA(node, Var))
		return expression_tree_walker(node, redirect_columns, redirection);

	if (var->varno == redirection->from && var->varlevelsup == redirection->levels_up)
	{
		Assert(var->varattno > 0);
		var->varnosyn = var->varno = redirection->to;
		var->varattnosyn = var->varattno += redirection->offset;
	}
	return false;
}

/*
 * Prepares the table beside a call of fuse.change_columns(), and returns the call to make.  That has one
 * row, of which no column is used, so the planner inlines and removes it.
 */
static Node *
connect_call(Query *query, FuncExpr *call)
{
	static const Oid types[] = {TIDOID, REGCLASSOID};
	int right = find_call(query, call->funcid);
	int left = find_left_side((Node *) query->jointree, right);
	FuncExpr *connected = copyObject(call);
	Redirection redirection;
	Relation rel;

	if (left == 0 || !fuse_is_changes_entry(rt_fetch(left, query->rtable)))
		report_misuse();
	rel = table_open(rt_fetch(left, query->rtable)->relid, NoLock);
	check_table(query, left, rel);
	move_into_subquery(query, left, rel);
	redirection = (Redirection){right, left, RelationGetNumberOfAttributes(rel)};
	query_tree_walker(query, redirect_columns, &redirection, 0);

	connected->funcid = LookupFuncName(own_name("describe_change"), lengthof(types), types, false);
	connected->args = list_make2(makeNullConst(TIDOID, -1, InvalidOid),
								 makeNullConst(REGCLASSOID, -1, InvalidOid));
	table_close(rel, NoLock);
	return (Node *) connected;
}

/* The support function of fuse.change_columns().  Unlike a hook, it sees inlined functions too. */
PG_FUNCTION_INFO_V1(fuse_change_columns_support);
Datum
fuse_change_columns_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSimplify) || request->root == NULL ||
		request->root->parse == NULL || request->root->parse->jointree == NULL)
		PG_RETURN_POINTER(NULL);
	PG_RETURN_POINTER(connect_call(request->root->parse, request->fcall));
}

/* fuse.change_columns(), which the planner replaces wherever it is rightly used. */
PG_FUNCTION_INFO_V1(fuse_change_columns);
Datum
fuse_change_columns(PG_FUNCTION_ARGS)
{
	report_misuse();
	PG_RETURN_NULL();
}

/* The table is no member of another, so only one value of the setting would apply its constraints. */
void
fuse_changes_hide_present(PlannerInfo *root, RelOptInfo *rel)
{
	if (!fuse_is_changes_entry(planner_rt_fetch(rel->relid, root)))
		return;
	fuse_forget_not_null(rel);
	rel->indexlist = NIL;

	/* The planner hook sets it back. */
	if (constraint_exclusion == CONSTRAINT_EXCLUSION_ON)
		constraint_exclusion = CONSTRAINT_EXCLUSION_PARTITION;
}

void
fuse_set_changes_path(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	Relation table;
	List *columns;

	if (!fuse_is_changes_entry(rte) || IS_DUMMY_REL(rel))
		return;
	if (rte->inFromCl)
		report_misuse();

	Assert(rti == 1);
	table = table_open(rte->relid, NoLock);
	columns = list_targets(table);
	columns = add_target(columns, system_column(SelfItemPointerAttributeNumber, TIDOID), "ctid");
	columns = add_target(columns, system_column(TableOidAttributeNumber, OIDOID), "tableoid");
	Assert(list_length(columns) ==
		   RelationGetNumberOfAttributes(table) + FUSE_CHANGES_EXTRA_COLUMNS);
	table_close(table, NoLock);

	rel->pathlist = rel->partial_pathlist = NIL;
	fuse_stream_scan_add_path(root, rel, NIL, columns);
}
