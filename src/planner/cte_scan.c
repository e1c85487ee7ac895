/*
 * cte_scan.c
 *		Fuse CTE Scan takes the place of a CTE Scan of a WITH query that reads fuse tables.
 *
 * Core keeps every CTE Scan in the leader, and with it all that is joined to one.  Ours can be shared with
 * workers, so it also gets a partial path.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/paramassign.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "executor/cte/cte_scan.h"
#include "planner/input_cost.h"
#include "planner/paths.h"

/* Nanoseconds for each value: to read it, and to copy it for workers. */
#define READ_TIME 1
#define SHARE_TIME 8

/* Rows that are worth one more worker. */
#define ROWS_PER_WORKER 100000

/* The Vars of a relation that a scan must supply, each once. */
static List *
needed_columns(List *exprs, List *clauses)
{
	List *used = list_concat_copy(exprs, extract_actual_clauses(clauses, false));

	return list_concat_unique(NIL, pull_var_clause((Node *) used, PVC_RECURSE_PLACEHOLDERS));
}

/* The target list may change until the plan is finished, but only to what these columns can compute. */
static Plan *
plan_cte_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			  List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	List *columns = llast(path->custom_private);
	List *attnums = NIL;
	ListCell *cell;

	foreach(cell, columns)
		attnums = lappend_int(attnums, lfirst_node(Var, cell)->varattno);
	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = extract_actual_clauses(clauses, false);
	scan->flags = path->flags;
	scan->custom_scan_tlist = add_to_flat_tlist(NIL, columns);
	scan->custom_private =
		lappend(list_truncate(list_copy(path->custom_private), FUSE_CTE_COLUMNS), attnums);
	scan->methods = &fuse_cte_scan_methods.plan;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = FUSE_CTE_SCAN_NAME,
	.PlanCustomPath = plan_cte_scan,
};

/* Whether a query, or one around it, has yet referred to anything that a rescan could change. */
static bool
may_be_correlated(const PlannerInfo *root)
{
	for (; root != NULL; root = root->parent_root)
	{
		if (root->hasRecursion ||
			(root->parent_root != NULL && root->parent_root->plan_params != NIL))
			return true;
	}
	return false;
}

/* The InitPlan of the WITH query that an entry reads, if ours can run it; else NULL. */
static SubPlan *
find_query(PlannerInfo *root, const RangeTblEntry *rte)
{
	int plan_id = 0;
	ListCell *cell;

	for (Index level = 0; level < rte->ctelevelsup; level++)
		root = root->parent_root;
	foreach(cell, root->parse->cteList)
	{
		const CommonTableExpr *cte = lfirst(cell);

		if (strcmp(cte->ctename, rte->ctename) == 0 && !cte->cterecursive &&
			castNode(Query, cte->ctequery)->commandType == CMD_SELECT)
			plan_id = list_nth_int(root->cte_plan_ids, foreach_current_index(cell));
	}
	if (plan_id <= 0 || may_be_correlated(root) ||
		!fuse_rel_reads_batches(
			fetch_upper_rel(list_nth(root->glob->subroots, plan_id - 1), UPPERREL_FINAL, NULL)))
		return NULL;

	foreach(cell, root->init_plans)
	{
		if (lfirst_node(SubPlan, cell)->plan_id == plan_id)
			return lfirst(cell);
	}
	return NULL;
}

static bool
can_supply(const RangeTblEntry *rte, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (lfirst_node(Var, cell)->varattno <= 0)
			return false;
	}
	foreach(cell, rte->coltypes)
	{
		if (get_typlen(lfirst_oid(cell)) < -1)
			return false;
	}
	return !fuse_uses_record_column(columns);
}

static Path *
make_path(RelOptInfo *rel, List *private, int workers)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	double divisor = fuse_parallel_divisor(workers);
	double values = rel->tuples * list_length(llast(private));

	custom->methods = &path_methods;
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->custom_private = private;

	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->parallel_aware = path->parallel_safe = workers > 0;
	path->parallel_workers = workers;
	path->rows = clamp_row_est(rel->rows / divisor);
	path->startup_cost = rel->baserestrictcost.startup + rel->reltarget->cost.startup +
						 (workers > 0 ? fuse_cost_of_time(values * SHARE_TIME) : 0);
	path->total_cost = path->startup_cost +
					   (fuse_cost_of_time(values * READ_TIME) +
						rel->tuples * FUSE_VECTOR_FRACTION * rel->baserestrictcost.per_tuple) /
						   divisor +
					   path->rows * (cpu_tuple_cost + rel->reltarget->cost.per_tuple);
	return path;
}

static bool
is_parallel_safe_scan(PlannerInfo *root, RelOptInfo *rel)
{
	return root->glob->parallelModeOK && max_parallel_workers_per_gather > 0 &&
		   rel->reloptkind == RELOPT_BASEREL &&
		   is_parallel_safe(root, (Node *) rel->baserestrictinfo) &&
		   is_parallel_safe(root, (Node *) rel->reltarget->exprs);
}

/* A subquery that is joined, or is itself a WITH query, is planned as if all of its rows were wanted. */
static bool
may_stop_early(const PlannerInfo *root)
{
	for (; root != NULL; root = root->parent_root)
	{
		const Query *query = root->parse;

		if (query->hasAggs || query->groupClause != NIL || query->sortClause != NIL)
			return false;
		if (root->tuple_fraction > 0 || query->limitCount != NULL)
			return true;
	}
	return false;
}

/* A recheck after a concurrent update needs a stock scan, and so does a query that may stop early. */
void
fuse_set_cte_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	List *columns;
	List *private;
	SubPlan *query;

	if (rte->rtekind != RTE_CTE || rte->self_reference || !fuse_enable_vectorization ||
		IS_DUMMY_REL(rel) || root->rowMarks != NIL || !bms_is_empty(rel->lateral_relids) ||
		may_stop_early(root))
		return;
	columns = needed_columns(rel->reltarget->exprs, rel->baserestrictinfo);
	if (!can_supply(rte, columns) || (query = find_query(root, rte)) == NULL)
		return;

	/* Core looks only at the first of the parameters that a WITH query sets. */
	if (list_length(query->setParam) == 1)
		query->setParam = lappend_int(query->setParam, assign_special_exec_param(root));
	private =
		list_make4(makeString(rte->ctename), makeInteger(query->plan_id), query->setParam, columns);
	rel->pathlist = list_make1(make_path(rel, private, 0));
	if (is_parallel_safe_scan(root, rel))
	{
		rel->consider_parallel = true;
		add_partial_path(rel, make_path(rel, private,
										(int) Min(rel->tuples / ROWS_PER_WORKER + 1,
												  max_parallel_workers_per_gather)));
	}
}

void
fuse_cte_scan_init(void)
{
	fuse_operator_register(&fuse_cte_scan_methods);
}
