/*
 * scan.c
 *		Fuse Scan replaces every sequential scan of a fuse table.  It is charged only for the
 *		columns that it reads and the rows that pruning leaves, and gets parallel workers only if
 *		that is enough work.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/guc.h"
#include "utils/spccache.h"

#include "catalog/schema.h"
#include "compat.h"
#include "executor/operator.h"
#include "executor/scan/past.h"
#include "executor/scan/scan.h"
#include "expr/expression.h"
#include "expr/predicate.h"
#include "planner/input_cost.h"
#include "planner/lookup.h"
#include "planner/paths.h"
#include "planner/scan_estimate.h"
#include "table/read/size.h"

/* Decoding a value, and testing one in a vector, as fractions of calling an operator. */
#define DECODE_COST_FRACTION 0.25
#define VECTOR_COST_FRACTION 0.25

/*
 * Each commit that changes a few rows leaves entries, which every scan must read until compaction has
 * merged them.  A statement that changes rows is charged for this many, so that even a tiny table is
 * changed through its index: the plan may be kept for thousands of commits.
 */
#define ENTRIES_UNDER_CHANGE 100
#define ENTRY_COST (20 * cpu_tuple_cost)

/* What a scan costs, before it is divided among processes. */
typedef struct ScanCost
{
	Cost startup;
	Cost disk;
	Cost cpu;
	int row_width; /* of all the table's columns */
	FusePruneEstimate pruning;
} ScanCost;

/*
 * Whether WHERE CURRENT OF could find this scan under a cursor.  It looks through neither
 * aggregation nor joins.
 */
static bool
may_be_under_cursor(PlannerInfo *root)
{
	return !root->parse->hasAggs && root->parse->groupClause == NIL &&
		   bms_membership(root->all_baserels) != BMS_MULTIPLE;
}

/* Makes the plan node.  The clauses are in the order in which a sequential scan would run them. */
static Plan *
plan_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	Expr *point = fuse_past_point(planner_rt_fetch(rel->relid, root));
	List *movable = NIL;
	bool after_volatile = false;
	ListCell *cell;

	foreach(cell, clauses)
	{
		RestrictInfo *clause = lfirst_node(RestrictInfo, cell);

		if (clause->pseudoconstant || (path->custom_private != NIL &&
									   !list_member_ptr(linitial(path->custom_private), clause)))
			continue;
		scan->scan.plan.qual = lappend(scan->scan.plan.qual, clause->clause);

		/* A volatile qual must see the rows that it would see in a sequential scan. */
		movable = lappend_int(movable,
							  !after_volatile && restriction_is_securely_promotable(clause, rel));
		after_volatile |= contain_volatile_functions((Node *) clause->clause);
	}

	scan->scan.plan.targetlist = tlist;
	scan->scan.scanrelid = rel->relid;
	scan->flags = path->flags;
	scan->custom_private = list_make3(makeBoolean(may_be_under_cursor(root)), movable,
									  list_make1_oid(fuse_past_parent(root, rel)));
	scan->custom_exprs = point != NULL ? list_make1(point) : NIL;
	scan->methods = &fuse_scan_methods.plan;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = FUSE_SCAN_NAME,
	.PlanCustomPath = plan_scan,
};

/* The share of the table's bytes that a set of columns, as from pull_varattnos(), takes up. */
static double
width_fraction(RelOptInfo *rel, const Bitmapset *columns, int row_width)
{
	double width = 0;

	if (bms_is_member(-FirstLowInvalidHeapAttributeNumber, columns))
		return 1;
	for (AttrNumber attnum = 1; attnum <= rel->max_attr; attnum++)
	{
		if (bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, columns))
			width += rel->attr_widths[attnum - rel->min_attr];
	}
	return Min(width / Max(row_width, 1), 1);
}

static bool
is_changed(PlannerInfo *root, RelOptInfo *rel)
{
	return bms_is_member(rel->relid, root->all_result_relids);
}

/* Any table has a few entries, as a heap has a few pages, so only those of a backlog count. */
static Cost
entries_cost(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	double entries = fuse_table_estimate(rel).entries;

	table_close(rel, NoLock);
	return Max(entries - ENTRIES_UNDER_CHANGE, 0) * ENTRY_COST;
}

/*
 * Hot rows bloat an index, and core then reckons many of its pages for one row.  They would bloat a
 * heap as much, but here they show only as entries, so a scan is charged for twice those pages.
 */
static Cost
churn_cost(RelOptInfo *rel)
{
	double pages = 0;
	ListCell *cell;

	foreach(cell, rel->indexlist)
		pages = Max(pages, lfirst_node(IndexOptInfo, cell)->pages);
	return 2 * random_page_cost * floor(pages / Max(rel->tuples, 1));
}

/*
 * Estimates a scan with these clauses.  Only the rows that pass the vectorized ones become tuples.
 */
static ScanCost
estimate_scan(PlannerInfo *root, RelOptInfo *rel, Oid relid, List *clauses)
{
	ScanCost cost = {.startup = rel->reltarget->cost.startup, .pruning.fraction = 1};
	Bitmapset *columns = NULL;
	List *vectorized = NIL;
	Cost per_stored_row = 0;
	Cost per_tuple = cpu_tuple_cost;
	double read;
	double tuples;
	double page_cost;
	ListCell *cell;

	cost.startup += entries_cost(relid);
	if (is_changed(root, rel))
		cost.startup += ENTRIES_UNDER_CHANGE * ENTRY_COST + churn_cost(rel);

	foreach(cell, clauses)
	{
		RestrictInfo *clause = lfirst_node(RestrictInfo, cell);
		QualCost qual;

		cost_qual_eval_node(&qual, (Node *) clause, root);
		cost.startup += qual.startup;
		pull_varattnos((Node *) clause->clause, rel->relid, &columns);
		if (fuse_enable_vectorization && bms_equal(clause->clause_relids, rel->relids) &&
			restriction_is_securely_promotable(clause, rel) &&
			fuse_predicate_compile(clause->clause) != NULL)
		{
			vectorized = lappend(vectorized, clause);
			per_stored_row += VECTOR_COST_FRACTION * qual.per_tuple;
		}
		else
			per_tuple += qual.per_tuple;
	}
	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &columns);
	per_stored_row += DECODE_COST_FRACTION * cpu_operator_cost * bms_num_members(columns);

	if (fuse_past_point(planner_rt_fetch(rel->relid, root)) == NULL)
		cost.pruning = fuse_estimate_pruning(root, rel, relid);
	read = Max(cost.pruning.fraction * rel->tuples, Min(rel->tuples, FUSE_BATCH_ROWS));
	tuples = rel->tuples * clauselist_selectivity(root, vectorized, 0, JOIN_INNER, NULL);
	cost.cpu = per_stored_row * read + per_tuple * Min(tuples, read);

	cost.row_width = get_relation_data_width(relid, rel->attr_widths - rel->min_attr);
	get_tablespace_page_costs(rel->reltablespace, NULL, &page_cost);
	cost.disk = page_cost * rel->pages * cost.pruning.fraction *
				width_fraction(rel, columns, cost.row_width);
	return cost;
}

/* Makes a path, which is partial if it has workers. */
static Path *
make_path(RelOptInfo *rel, ParamPathInfo *param_info, const ScanCost *cost, int workers)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	double divisor = fuse_parallel_divisor(workers);

	custom->methods = &path_methods;
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION | CUSTOMPATH_SUPPORT_BACKWARD_SCAN;

	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->param_info = param_info;
	path->parallel_aware = workers > 0;
	path->parallel_safe = rel->consider_parallel;
	path->parallel_workers = workers;
	path->rows = clamp_row_est((param_info ? param_info->ppi_rows : rel->rows) / divisor);
	path->startup_cost = cost->startup;
	path->total_cost = cost->startup + cost->disk + cost->cpu / divisor +
					   rel->reltarget->cost.per_tuple * path->rows;
	if (!enable_seqscan)
		fuse_disable_path(path);
	return path;
}

/*
 * Whether pruning leaves the query less to do than starting workers takes.  The costs of the nodes
 * above can't show that: they are reckoned for tuples, and for all the rows that top-N skips.
 */
static bool
is_brief(PlannerInfo *root, RelOptInfo *rel, const ScanCost *cost)
{
	QualCost output;

	if (parallel_setup_cost == 0 || !bms_equal(root->all_baserels, rel->relids))
		return false;
	if (cost->pruning.ordered)
		return true;
	cost_qual_eval(&output, root->processed_tlist, root);
	return cost->pruning.fraction < 0.5 &&
		   cost->cpu + output.per_tuple * rel->rows < parallel_setup_cost;
}

/*
 * The workers that the same rows would get in a heap: compression doesn't make them less work.  In a join
 * even a small table gets one, since only a partial path can probe a hash table that workers build together.
 */
static int
choose_workers(PlannerInfo *root, RelOptInfo *rel, const ScanCost *cost)
{
	double heap_pages = rel->tuples * (cost->row_width + SizeofHeapTupleHeader) / BLCKSZ;

	if (bms_membership(root->all_baserels) == BMS_MULTIPLE)
		heap_pages = Max(heap_pages, min_parallel_table_scan_size);
	return compute_parallel_worker(rel, Max(heap_pages, rel->pages), -1,
								   max_parallel_workers_per_gather);
}

/* Removes the sequential scans from a list of paths. */
static List *
without_seqscans(List *paths)
{
	ListCell *cell;

	foreach(cell, paths)
	{
		if (((Path *) lfirst(cell))->pathtype == T_SeqScan)
			paths = foreach_delete_current(paths, cell);
	}
	return paths;
}

/* Whether the relation is a fuse table that a sequential scan could serve. */
static bool
wants_fuse_scan(RelOptInfo *rel, RangeTblEntry *rte)
{
	ListCell *cell;

	if (rte->rtekind != RTE_RELATION || rte->inh || IS_DUMMY_REL(rel) ||
		(rte->tablesample != NULL && fuse_past_point(rte) == NULL) ||
		!fuse_is_table_oid(rte->relid))
		return false;

	/* Only a TID scan can evaluate WHERE CURRENT OF. */
	foreach(cell, rel->baserestrictinfo)
	{
		if (IsA(lfirst_node(RestrictInfo, cell)->clause, CurrentOfExpr))
			return false;
	}
	return true;
}

/*
 * Whether a rescan can raise the LIMIT of this subquery or of one around it.  A Gather gives its
 * workers only the first scan's bound, so that they would then stop too early.
 */
static bool
limit_may_change(PlannerInfo *root)
{
	for (; root->parent_root != NULL; root = root->parent_root)
	{
		Node *bounds = (Node *) list_make2(root->parse->limitCount, root->parse->limitOffset);

		if (root->parse->limitCount != NULL &&
			(fuse_expression_varies((Expr *) bounds) || contain_volatile_functions(bounds)))
			return true;
	}
	return false;
}

/* Keeps every way of reading a relation out of parallel workers. */
static void
forbid_workers(RelOptInfo *rel)
{
	ListCell *cell;

	rel->partial_pathlist = NIL;
	foreach(cell, rel->pathlist)
		((Path *) lfirst(cell))->parallel_safe = false;
}

void
fuse_set_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	if (wants_fuse_scan(rel, rte))
	{
		ParamPathInfo *param_info = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
		List *clauses =
			list_concat_copy(rel->baserestrictinfo, param_info ? param_info->ppi_clauses : NIL);
		ScanCost cost = estimate_scan(root, rel, rte->relid, clauses);
		int workers = rel->consider_parallel && !param_info && !is_brief(root, rel, &cost)
						  ? choose_workers(root, rel, &cost)
						  : 0;
		Path *whole = make_path(rel, param_info, &cost, 0);
		Expr *point = fuse_past_point(rte);

		/* Workers must agree on a point, and only a scan that they share can hand it to them. */
		if (point != NULL)
		{
			rel->pathlist = NIL;
			whole->parallel_safe = false;
			if (!fuse_past_is_fixed(root, rel, point))
				workers = 0;
		}

		rel->pathlist = without_seqscans(rel->pathlist);
		rel->partial_pathlist = without_seqscans(rel->partial_pathlist);
		if (point == NULL && param_info == NULL)
			whole = fuse_lookup_path(root, (CustomPath *) whole);
		add_path(rel, whole);

		/* Core has dropped the paths that lost to its sequential scan, but may beat ours. */
		if (is_changed(root, rel) && rel->indexlist != NIL)
			create_index_paths(root, rel);
		if (workers > 0)
			add_partial_path(rel, make_path(rel, NULL, &cost, workers));
		if (limit_may_change(root))
			forbid_workers(rel);
	}
}

void
fuse_scan_init(void)
{
	DefineCustomBoolVariable(
		"fuse.enable_vectorization", "Evaluates conditions on fuse tables over vectors of values.",
		"When off, every condition is evaluated a row at a time.", &fuse_enable_vectorization, true,
		PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	fuse_operator_register(&fuse_scan_methods);
}
