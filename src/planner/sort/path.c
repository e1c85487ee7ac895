/*
 * path.c
 *		Paths for windows, DISTINCT ON and ORDER BY that count on Fuse Sort.
 *
 * Core takes a sort to be so slow that it will go a long way to avoid one or to share it out: through an
 * Incremental Sort, or a Gather Merge that takes longer than our whole sort.  So we offer the plain plan
 * again, made of stock nodes but at what their replacements cost.
 *
 * We also offer a parallel plan that core doesn't have.  A parallel-aware Fuse Sort brings each partition
 * together in one process, so the stock nodes above it, replaced or not, can run in the workers.  Its rows
 * are in order only within a bucket, so it claims no pathkeys.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "executor/sort/sort.h"
#include "planner/input_cost.h"
#include "planner/sort/replace.h"
#include "planner/sort/sort.h"
#include "rows/key.h"
#include "planner/stand_in.h"

/* In nanoseconds. */
#define SORT_ROW_TIME 20
#define SORT_BYTE_TIME 0.5
#define EXCHANGE_ROW_TIME 10
#define EXCHANGE_BYTE_TIME 0.7
#define EXCHANGE_SETUP_TIME 300000

/* What a row takes in a sort's memory, besides its values. */
#define ROW_OVERHEAD_BYTES 17

/* ---- Sorts ---- */

static bool
suits_sort(Path *input)
{
	return input != NULL && input->rows >= FUSE_MIN_SORT_ROWS &&
		   fuse_columns_fit_vectors(input->pathtarget->exprs);
}

/* The path that is cheapest to read whole, if it has enough rows from an operator; or NULL. */
static Path *
choose_input(List *paths)
{
	Path *best = NULL;
	ListCell *cell;

	foreach(cell, paths)
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL && (best == NULL || fuse_input_is_cheaper(path, best)))
			best = path;
	}
	return suits_sort(best) && fuse_path_reads_batches(best) ? best : NULL;
}

/* Rows that spill are sorted twice, and pass through a file. */
static void
cost_sorting(Path *path, Path *input)
{
	double width = input->pathtarget->width;
	double time = SORT_ROW_TIME + SORT_BYTE_TIME * width;

	if (path->parallel_aware)
		time += EXCHANGE_ROW_TIME + EXCHANGE_BYTE_TIME * width;
	else if (input->rows * (width + ROW_OVERHEAD_BYTES) > work_mem * 1024.0)
		time *= 3;
	path->startup_cost =
		fuse_input_cost(input) +
		fuse_cost_of_time(time * input->rows + (path->parallel_aware ? EXCHANGE_SETUP_TIME : 0));
	path->total_cost = path->startup_cost + input->rows * cpu_operator_cost;
}

static Path *
sort_whole(PlannerInfo *root, RelOptInfo *rel, Path *input, List *pathkeys)
{
	Path *path;

	if (pathkeys_contained_in(pathkeys, input->pathkeys))
		return input;
	path = (Path *) create_sort_path(root, rel, input, pathkeys, -1);
	cost_sorting(path, input);
	return path;
}

/* ---- Parallel paths ---- */

/* The plan of a path that passes on the columns of its child. */
static Plan *
make_plan(const FuseOperatorMethods *methods, List *tlist, List *children, List *private)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.lefttree = linitial(children);
	scan->custom_scan_tlist = copyObject(tlist);
	scan->custom_private = private;
	scan->methods = &methods->plan;
	return &scan->scan.plan;
}

static Path *
make_partial_path(RelOptInfo *rel, const CustomPathMethods *methods, Path *input, List *private)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;

	custom->methods = methods;
	custom->custom_paths = list_make1(input);
	custom->custom_private = private;
	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = input->pathtarget;
	path->parallel_safe = true;
	path->parallel_workers = input->parallel_workers;
	path->rows = input->rows;
	fuse_inherit_disabled_nodes(path, input);
	return path;
}

static Plan *
plan_buckets(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			 List *children)
{
	Plan labeled = {.targetlist = tlist};
	Sort *sort = make_sort_from_sortclauses(linitial(path->custom_private), &labeled);
	List *columns = NIL;
	List *equalities = NIL;
	ListCell *cell;

	foreach(cell, lsecond(path->custom_private))
	{
		columns = lappend_int(columns, get_sortgroupclause_tle(lfirst(cell), tlist)->resno);
		equalities = lappend_oid(equalities, lfirst_node(SortGroupClause, cell)->eqop);
	}
	return make_plan(&fuse_sort_methods, tlist, children,
					 fuse_sort_private(sort, columns, equalities));
}

static const CustomPathMethods bucket_methods = {FUSE_SORT_NAME, plan_buckets};

/*
 * Sorts a partial path by some clauses, in buckets by those of "groups" that can be hashed.  NULL if there
 * is none.  Core would take two volatile columns that look alike for one.
 */
static Path *
sort_buckets(PlannerInfo *root, RelOptInfo *rel, Path *input, List *clauses, List *groups)
{
	List *hashed = NIL;
	Path *path;
	ListCell *cell;

	foreach(cell, groups)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, root->processed_tlist);

		if (clause->hashable && fuse_key_is_supported((Expr *) key, clause->eqop))
			hashed = lappend(hashed, clause);
	}
	if (hashed == NIL || contain_volatile_functions((Node *) input->pathtarget->exprs))
		return NULL;

	path = make_partial_path(rel, &bucket_methods, input, list_make2(clauses, hashed));
	path->parallel_aware = true;
	cost_sorting(path, input);
	return path;
}

/* Adds a path under a Gather, and as a partial path for an aggregate or a join above. */
static void
add_parallel_paths(PlannerInfo *root, RelOptInfo *rel, Path *partial, double rows)
{
	rel->consider_parallel = true;
	add_path(rel,
			 (Path *) create_gather_path(root, rel, partial, partial->pathtarget, NULL, &rows));
	if (rel->partial_pathlist == NIL)
		add_partial_path(rel, partial);
}

/* ---- Windows ---- */

/* The windows of one of core's paths, from the lowest up. */
static List *
list_windows(Path *path)
{
	List *windows = NIL;

	for (; IsA(path, WindowAggPath) || IsA(path, SortPath) || IsA(path, IncrementalSortPath);
		 path = linitial(fuse_path_children(path)))
	{
		if (IsA(path, WindowAggPath))
			windows = lcons(path, windows);
	}
	return windows;
}

static List *
window_clauses(const WindowAggPath *window)
{
	return list_concat_copy(window->winclause->partitionClause, window->winclause->orderClause);
}

static List *
window_pathkeys(PlannerInfo *root, const WindowAggPath *window)
{
	return make_pathkeys_for_sortclauses(root, window_clauses(window), root->processed_tlist);
}

/* A copy of one of core's paths over another input, whose rows it gets as batches. */
static Path *
copy_window(const WindowAggPath *model, Path *input)
{
	WindowAggPath *window = makeNode(WindowAggPath);
	Path *path = &window->path;
	Cost per_row = (model->path.total_cost - model->subpath->total_cost) / Max(model->path.rows, 1);

	*window = *model;
	window->subpath = input;
	path->pathkeys = input->pathkeys;
	path->parallel_workers = input->parallel_workers;
	path->rows = input->rows;
	path->startup_cost = input->startup_cost;
	path->total_cost = input->total_cost + FUSE_VECTOR_FRACTION * per_row * input->rows;
	fuse_copy_disabled_nodes(path, input);
	return path;
}

static Path *
stack_windows(PlannerInfo *root, RelOptInfo *rel, List *windows, Path *path)
{
	ListCell *cell;

	foreach(cell, windows)
		path = copy_window(lfirst(cell),
						   sort_whole(root, rel, path, window_pathkeys(root, lfirst(cell))));
	return path;
}

/* Windows that share a sort need buckets by the partition keys that they all have.  NULL if they can't. */
static Path *
stack_parallel_windows(PlannerInfo *root, RelOptInfo *rel, List *windows, Path *path)
{
	int end;

	for (int first = 0; first < list_length(windows); first = end)
	{
		const WindowAggPath *lowest = list_nth(windows, first);
		List *pathkeys = window_pathkeys(root, lowest);
		List *groups = lowest->winclause->partitionClause;

		for (end = first + 1; end < list_length(windows); end++)
		{
			const WindowAggPath *window = list_nth(windows, end);

			if (!pathkeys_contained_in(window_pathkeys(root, window), pathkeys))
				break;
			groups = list_intersection(groups, window->winclause->partitionClause);
		}
		if ((path = sort_buckets(root, rel, path, window_clauses(lowest), groups)) == NULL)
			return NULL;
		for (int i = first; i < end; i++)
		{
			path = copy_window(list_nth(windows, i), path);
			path->parallel_safe = true;
		}
	}
	return path;
}

/* Tree mutator: leaves only the operands of window functions. */
static Node *
strip_calls(Node *node, void *context)
{
	if (node != NULL && IsA(node, WindowFunc))
		return (Node *) list_make2(((WindowFunc *) node)->args, ((WindowFunc *) node)->aggfilter);
	return expression_tree_mutator(node, strip_calls, context);
}

/* Tree walker: finds a window function that isn't marked as safe. */
static bool
has_unsafe_call(Node *node, void *context)
{
	if (node != NULL && IsA(node, WindowFunc) &&
		func_parallel(((WindowFunc *) node)->winfnoid) != PROPARALLEL_SAFE)
		return true;
	return expression_tree_walker(node, has_unsafe_call, context);
}

/*
 * Core keeps all window functions out of workers, lest each compute the same rows and break ties
 * differently.  Here each row is in one process.
 */
static bool
are_parallel_safe(PlannerInfo *root, List *windows)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, windows)
	{
		const WindowAggPath *window = lfirst(cell);

		exprs =
			lappend(exprs, list_make5(window->path.pathtarget->exprs, window->qual,
									  fuse_run_condition(window), window->winclause->startOffset,
									  window->winclause->endOffset));
	}
	return !root->parse->hasTargetSRFs && !has_unsafe_call((Node *) exprs, NULL) &&
		   is_parallel_safe(root, strip_calls((Node *) exprs, NULL));
}

/* add_path() may free the models, so both paths are made first. */
static void
add_window_paths(PlannerInfo *root, RelOptInfo *rel, Path *whole, Path *part)
{
	List *windows = list_windows(linitial(rel->pathlist));
	Path *serial;
	Path *parallel = NULL;

	if (windows == NIL)
		return;
	serial = stack_windows(root, rel, windows, whole);
	if (part != NULL && are_parallel_safe(root, windows))
		parallel = stack_parallel_windows(root, rel, windows, part);
	if (parallel != NULL)
		add_parallel_paths(root, rel, parallel, serial->rows);
	add_path(rel, serial);
}

/* ---- DISTINCT ON and ORDER BY ---- */

static Plan *
plan_unique(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			List *children)
{
	List *keys = root->parse->distinctClause;
	Unique *unique = makeNode(Unique);

	unique->numCols = list_length(keys);
	unique->uniqColIdx = extract_grouping_cols(keys, tlist);
	unique->uniqOperators = extract_grouping_ops(keys);
	unique->uniqCollations = extract_grouping_collations(keys, tlist);
	return make_plan(&fuse_unique_methods, tlist, children, list_make1(unique));
}

static const CustomPathMethods unique_methods = {FUSE_UNIQUE_NAME, plan_unique};

static Path *
cost_unique(Path *path, const Path *sorted, double groups)
{
	path->rows = clamp_row_est(groups);
	path->startup_cost = sorted->startup_cost;
	path->total_cost = sorted->total_cost + FUSE_VECTOR_FRACTION * cpu_operator_cost * sorted->rows;
	return path;
}

/* One of ORDER BY and DISTINCT ON begins with the keys of the other.  A stock Unique needs pathkeys. */
static void
add_distinct_paths(PlannerInfo *root, RelOptInfo *rel, Path *whole, Path *part)
{
	const Query *query = root->parse;
	bool is_longer = list_length(root->sort_pathkeys) > list_length(root->distinct_pathkeys);
	int nkeys = list_length(root->distinct_pathkeys);
	double groups = ((Path *) linitial(rel->pathlist))->rows;
	Path *sorted;

	if (nkeys == 0)
		return;
	sorted =
		sort_whole(root, rel, whole, is_longer ? root->sort_pathkeys : root->distinct_pathkeys);
	add_path(rel, cost_unique((Path *) create_upper_unique_path(root, rel, sorted, nkeys, groups),
							  sorted, groups));

	if (part != NULL && (sorted = sort_buckets(
							 root, rel, part, is_longer ? query->sortClause : query->distinctClause,
							 query->distinctClause)) != NULL)
		add_parallel_paths(root, rel,
						   cost_unique(make_partial_path(rel, &unique_methods, sorted, NIL), sorted,
									   groups * part->rows / whole->rows),
						   groups);
}

static void
add_ordered_path(PlannerInfo *root, RelOptInfo *rel, Path *path)
{
	PathTarget *target = ((Path *) linitial(rel->pathlist))->pathtarget;

	add_path(rel,
			 path->pathtarget != target ? apply_projection_to_path(root, rel, path, target) : path);
}

static void
add_ordered_paths(PlannerInfo *root, RelOptInfo *rel, Path *whole, Path *part)
{
	const Query *query = root->parse;
	double rows = ((Path *) linitial(rel->pathlist))->rows;

	if (query->limitOption != LIMIT_OPTION_WITH_TIES &&
		fuse_limit_suits_top(query->limitCount, query->limitOffset, rows))
		return;
	if (whole != NULL && !pathkeys_contained_in(root->sort_pathkeys, whole->pathkeys))
		add_ordered_path(root, rel, sort_whole(root, rel, whole, root->sort_pathkeys));
	if (part != NULL && rel->consider_parallel &&
		!pathkeys_contained_in(root->sort_pathkeys, part->pathkeys))
		add_ordered_path(root, rel,
						 (Path *) create_gather_merge_path(
							 root, rel, sort_whole(root, rel, part, root->sort_pathkeys),
							 part->pathtarget, root->sort_pathkeys, NULL, &rows));
}

/*
 * The paths that core's sorts read.  The input's own list won't do: core has offered those of its paths that
 * were sorted already to the ordered relation, which has freed the losers.
 */
static List *
sorted_inputs(const RelOptInfo *ordered)
{
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, ordered->pathlist)
	{
		Path *path = lfirst(cell);

		if (IsA(path, ProjectionPath))
			path = ((ProjectionPath *) path)->subpath;
		if (IsA(path, SortPath))
			inputs = lappend(inputs, ((SortPath *) path)->subpath);
	}
	return inputs;
}

void
fuse_add_sort_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input_rel,
					RelOptInfo *rel)
{
	Path *whole;
	Path *part;

	if (!fuse_enable_vectorization || !enable_sort ||
		(stage != UPPERREL_WINDOW && stage != UPPERREL_ORDERED &&
		 (stage != UPPERREL_DISTINCT || !root->parse->hasDistinctOn)) ||
		rel->pathlist == NIL)
		return;
	whole = choose_input(stage == UPPERREL_ORDERED ? sorted_inputs(rel) : input_rel->pathlist);
	part = input_rel->consider_parallel ? choose_input(input_rel->partial_pathlist) : NULL;
	if (whole == NULL && stage != UPPERREL_ORDERED)
		return;

	if (stage == UPPERREL_WINDOW)
		add_window_paths(root, rel, whole, part);
	else if (stage == UPPERREL_DISTINCT)
		add_distinct_paths(root, rel, whole, part);
	else
		add_ordered_paths(root, rel, whole, part);
}
