/*
 * path.c
 *		Fuse Join is offered for every join of which one side comes as batches, with either side as the
 *		build, and with a table for each process or one that they share.
 *
 * It is never much slower than a stock join of the same inputs, while a nested loop that was chosen for an
 * expected single row can be hopeless.  So where it is possible, a stock join stays in the running only if
 * it uses an index.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/guc.h"

#include "compat.h"
#include "context.h"
#include "expr/expression.h"
#include "planner/input_cost.h"
#include "planner/join/cost.h"
#include "planner/join/join.h"
#include "planner/join/plan.h"

/* What sharing a table adds: its barriers, as a share of starting workers, and a second copy. */
#define BARRIER_SHARE 0.01
#define SHARING_FACTOR 1.5

static bool enable_fuse_join = true;

/* ---- Our paths ---- */

/* The cheapest unparameterized one of some paths, under an input; or NULL. */
static Path *
cheapest_input(List *paths, bool needs_parallel_safety)
{
	Path *best = NULL;
	ListCell *cell;

	foreach(cell, paths)
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL && (!needs_parallel_safety || path->parallel_safe) &&
			(best == NULL || fuse_input_is_cheaper(path, best)))
			best = path;
	}
	return best;
}

/* The figures of a partial path are for one process. */
static void
estimate_join(PlannerInfo *root, Path *path, const FuseJoinSpec *spec, Path *probe, Path *build)
{
	double divisor = fuse_parallel_divisor(path->parallel_workers);
	int processes = path->parallel_aware ? path->parallel_workers + 1 : 1;
	FuseJoinSize size = {.probe_rows = probe->parent->rows / divisor,
						 .build_rows = build->parent->rows,
						 .probe_width = probe->pathtarget->width,
						 .build_width = build->pathtarget->width,
						 .nkeys = list_length(spec->equalities),
						 .rows = clamp_row_est(path->parent->rows / divisor)};
	Cost building = fuse_join_build_cost(&size, processes);
	QualCost quals;

	if (path->parallel_aware)
		building = building * SHARING_FACTOR / divisor + BARRIER_SHARE * parallel_setup_cost;
	cost_qual_eval(&quals, list_concat_copy(spec->join_quals, spec->other_quals), root);

	path->rows = size.rows;
	path->startup_cost =
		fuse_input_cost(build) + building + quals.startup + path->pathtarget->cost.startup;
	path->total_cost = path->startup_cost + fuse_input_cost(probe) +
					   fuse_join_probe_cost(&size, processes) +
					   FUSE_VECTOR_FRACTION * quals.per_tuple * fuse_join_pairs(&size) +
					   (cpu_tuple_cost + path->pathtarget->cost.per_tuple) * path->rows;
	path->startup_cost += probe->startup_cost;
}

/* Makes a path, which is partial if the probe side is, and shares its table if the build side is too. */
static Path *
make_path(PlannerInfo *root, RelOptInfo *join, const FuseJoinSpec *spec, Path *probe, Path *build,
		  bool is_shared)
{
	Path *path = &fuse_join_path(spec, probe, build)->path;

	path->parent = join;
	path->pathtarget = join->reltarget;
	path->parallel_aware = is_shared;
	path->parallel_safe = join->consider_parallel && probe->parallel_safe && build->parallel_safe;
	path->parallel_workers = Max(probe->parallel_workers, is_shared ? build->parallel_workers : 0);
	fuse_inherit_disabled_nodes(path, probe);
	fuse_inherit_disabled_nodes(path, build);
	estimate_join(root, path, spec, probe, build);
	return path;
}

/* The best of our paths for each use.  add_path() would take any two within 1% of each other for equal. */
typedef struct Choice
{
	Path *whole;
	Path *parallel_safe; /* a join above may want each of its processes to run this one whole */
	Path *partial;
} Choice;

static void
consider(Path **best, Path *path)
{
	if (*best == NULL || compare_path_costs(path, *best, TOTAL_COST) < 0)
		*best = path;
}

static void
consider_sides(PlannerInfo *root, RelOptInfo *join, RelOptInfo *probe_rel, RelOptInfo *build_rel,
			   const FuseJoinSpec *spec, Choice *choice)
{
	Path *probe = cheapest_input(probe_rel->pathlist, false);
	Path *build = cheapest_input(build_rel->pathlist, false);

	consider(&choice->whole, make_path(root, join, spec, probe, build, false));
	if (!join->consider_parallel)
		return;

	probe = cheapest_input(probe_rel->pathlist, true);
	build = cheapest_input(build_rel->pathlist, true);
	if (probe != NULL && build != NULL)
		consider(&choice->parallel_safe, make_path(root, join, spec, probe, build, false));

	if ((probe = cheapest_input(probe_rel->partial_pathlist, true)) == NULL)
		return;
	if (build != NULL && !fuse_join_marks_build(spec->type))
		consider(&choice->partial, make_path(root, join, spec, probe, build, false));
	if (enable_parallel_hash && (build = cheapest_input(build_rel->partial_pathlist, true)) != NULL)
		consider(&choice->partial, make_path(root, join, spec, probe, build, true));
}

static void
add_choice(RelOptInfo *join, const Choice *choice)
{
	if (choice->parallel_safe != NULL && !choice->whole->parallel_safe)
		add_path(join, choice->parallel_safe);
	add_path(join, choice->whole);
	if (choice->partial != NULL)
		add_partial_path(join, choice->partial);
}

/* ---- Core's paths ---- */

static List *
without_plain_joins(List *paths)
{
	ListCell *cell;

	foreach(cell, paths)
	{
		Path *path = lfirst(cell);

		if ((IsA(path, NestPath) || IsA(path, MergePath) || IsA(path, HashPath)) &&
			!fuse_path_uses_index(path, true))
			paths = foreach_delete_current(paths, cell);
	}
	return paths;
}

/* Puts the estimate that the order was chosen by in the place of core's. */
static void
correct_rows(RelOptInfo *join, double rows)
{
	ListCell *cell;

	join->rows = rows;
	foreach(cell, list_concat_copy(join->pathlist, join->partial_pathlist))
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL)
			path->rows = clamp_row_est(rows / fuse_parallel_divisor(path->parallel_workers));
	}
}

/* ---- Which joins ---- */

/* Tree walker: finds a condition that could fail, or that may depend on when it is evaluated. */
static bool
has_delicate_condition(Node *node, void *context)
{
	Node *quals;

	if (node == NULL || IsA(node, RangeTblRef))
		return false;
	if (IsA(node, List))
		return expression_tree_walker(node, has_delicate_condition, context);
	quals = IsA(node, JoinExpr) ? ((JoinExpr *) node)->quals : ((FromExpr *) node)->quals;
	if (fuse_expression_can_fail((Expr *) quals) || contain_mutable_functions(quals))
		return true;
	if (IsA(node, JoinExpr))
		return has_delicate_condition(((JoinExpr *) node)->larg, context) ||
			   has_delicate_condition(((JoinExpr *) node)->rarg, context);
	return has_delicate_condition((Node *) ((FromExpr *) node)->fromlist, context);
}

/* A batch is joined ahead, which must make no difference if only some rows will be asked for. */
bool
fuse_join_suits_query(PlannerInfo *root)
{
	return enable_fuse_join && fuse_enable_vectorization && enable_hashjoin &&
		   !(fuse_query_may_stop(root) &&
			 (root->qual_security_level > 0 ||
			  has_delicate_condition((Node *) root->parse->jointree, NULL)));
}

/* The types of Fuse Join that do a join with its left side as the probe, and as the build. */
static const FuseJoinType *
join_types(JoinType type)
{
	static const FuseJoinType inner[] = {FUSE_JOIN_INNER, FUSE_JOIN_INNER};
	static const FuseJoinType left[] = {FUSE_JOIN_LEFT, FUSE_JOIN_RIGHT};
	static const FuseJoinType full[] = {FUSE_JOIN_FULL, FUSE_JOIN_FULL};
	static const FuseJoinType semi[] = {FUSE_JOIN_SEMI, FUSE_JOIN_RIGHT_SEMI};
	static const FuseJoinType anti[] = {FUSE_JOIN_ANTI, FUSE_JOIN_RIGHT_ANTI};

	return type == JOIN_INNER  ? inner
		   : type == JOIN_LEFT ? left
		   : type == JOIN_FULL ? full
		   : type == JOIN_SEMI ? semi
							   : anti;
}

/*
 * Core calls this several times for one pair of relations, and its new paths may each time have displaced
 * ours.  So we go by the join itself, whichever way round the call has it, and always add all of ours.
 */
void
fuse_add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
					JoinType type, JoinPathExtraData *extra)
{
	bool is_reversed = !bms_is_subset(extra->sjinfo->min_lefthand, outer->relids) ||
					   !bms_is_subset(extra->sjinfo->min_righthand, inner->relids);
	RelOptInfo *left = is_reversed ? inner : outer;
	RelOptInfo *right = is_reversed ? outer : inner;
	const FuseJoinType *types = join_types(extra->sjinfo->jointype);
	FuseJoinSpec *forward;
	FuseJoinSpec *backward;
	Choice choice = {NULL};

	if (fuse_context.join_rows > 0 && !IS_OTHER_REL(join))
		correct_rows(join, fuse_context.join_rows);

	if (!bms_is_empty(join->lateral_relids) ||
		!bms_is_subset(extra->sjinfo->min_lefthand, left->relids) ||
		!bms_is_subset(extra->sjinfo->min_righthand, right->relids) ||
		cheapest_input(left->pathlist, false) == NULL ||
		cheapest_input(right->pathlist, false) == NULL ||
		(!fuse_rel_reads_batches(left) && !fuse_rel_reads_batches(right)) ||
		!fuse_join_suits_query(root))
		return;

	forward = fuse_join_describe(root, join, left, right, types[0], extra->restrictlist);
	if (forward == NULL)
		return;
	backward = forward->type == FUSE_JOIN_NOT_IN
				   ? NULL
				   : fuse_join_describe(root, join, right, left, types[1], extra->restrictlist);
	consider_sides(root, join, left, right, forward, &choice);
	if (backward != NULL)
		consider_sides(root, join, right, left, backward, &choice);

	join->pathlist = without_plain_joins(join->pathlist);
	join->partial_pathlist = without_plain_joins(join->partial_pathlist);
	add_choice(join, &choice);
}

void
fuse_join_init(void)
{
	DefineCustomBoolVariable("fuse.enable_join", "Enables the planner's use of Fuse Join.", NULL,
							 &enable_fuse_join, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	fuse_operator_register(&fuse_join_methods);
}
