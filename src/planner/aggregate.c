/*
 * aggregate.c
 *		Fuse Aggregate is offered to the planner for GROUP BY, grouping sets, plain aggregates and
 *		SELECT DISTINCT.
 *
 * The keys and calls are in the plan twice.  custom_scan_tlist has them as the query does, for core
 * to match the target list and HAVING against, and for EXPLAIN.  custom_private has them in terms
 * of the child's columns, for the executor.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_constraint.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/aggregate/aggregate.h"
#include "executor/aggregate/aggregation.h"
#include "executor/aggregate/calls.h"
#include "executor/operator.h"
#include "expr/common.h"
#include "planner/aggregate_cost.h"
#include "planner/input_cost.h"
#include "planner/paths.h"
#include "planner/qual_order.h"

/* Each grouping set has tables of its own, which take some memory however small work_mem is. */
#define MAX_SETS 128

typedef struct AggregatePath
{
	CustomPath custom; /* its custom_private is that of the plan */
	const FuseAggregateSpec *spec;
} AggregatePath;

/* For find_outputs(). */
typedef struct OutputSearch
{
	PlannerInfo *root;
	FuseAggregateSpec *spec;
	List *tlist;
} OutputSearch;

/* For bind_to_input(). */
typedef struct Binding
{
	List *columns;
	bool failed;
} Binding;

/* ---- The plan ---- */

/*
 * Tree walker: core looks for a node's parameters in custom_exprs, not in the keys and calls.
 * Lists a stand-in for each, of a type that keeps core from taking it for a key.  pull_paramids()
 * won't do, as it mixes in the numbers of the statement's own parameters.
 */
static bool
declare_parameters(Node *node, List **params)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
	{
		Param *param = copyObject((Param *) node);

		param->paramtype = VOIDOID;
		*params = list_append_unique(*params, param);
	}
	return expression_tree_walker(node, declare_parameters, params);
}

static Plan *
plan_aggregate(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			   List *children)
{
	const FuseAggregateSpec *spec = ((AggregatePath *) path)->spec;
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = fuse_order_quals(root, spec->having);
	scan->flags = path->flags;
	scan->custom_plans = children;
	scan->custom_scan_tlist = add_to_flat_tlist(
		NIL, list_concat(list_concat_copy(spec->keys, spec->calls), spec->groupings));
	scan->custom_private = path->custom_private;
	declare_parameters(list_nth(path->custom_private, FUSE_AGGREGATE_KEYS), &scan->custom_exprs);
	declare_parameters(list_nth(path->custom_private, FUSE_AGGREGATE_CALLS), &scan->custom_exprs);
	scan->methods = &fuse_aggregate_methods.plan;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = FUSE_AGGREGATE_NAME,
	.PlanCustomPath = plan_aggregate,
};

/* ---- What to compute ---- */

/* The number of an expression among the keys, or their count. */
static int
key_number(const FuseAggregateSpec *spec, Node *key)
{
	int number = 0;

	while (number < list_length(spec->keys) && !equal(list_nth(spec->keys, number), key))
		number++;
	return number;
}

/* The numbers of the keys with these sortgrouprefs. */
static List *
key_numbers(const FuseAggregateSpec *spec, List *refs, List *tlist)
{
	List *numbers = NIL;
	ListCell *cell;

	foreach(cell, refs)
		numbers = lappend_int(
			numbers,
			key_number(spec, (Node *) get_sortgroupref_tle(lfirst_int(cell), tlist)->expr));
	return numbers;
}

static List *
all_key_numbers(const FuseAggregateSpec *spec)
{
	List *numbers = NIL;

	for (int i = 0; i < list_length(spec->keys); i++)
		numbers = lappend_int(numbers, i);
	return numbers;
}

static void
add_key(FuseAggregateSpec *spec, Node *key, Oid equality)
{
	spec->keys = lappend(spec->keys, key);
	spec->equalities = lappend_oid(spec->equalities, equality);
}

/* Adds the keys of GROUP BY or DISTINCT.  False if one can't be hashed. */
static bool
add_keys(FuseAggregateSpec *spec, List *clauses, List *tlist)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);
		Node *key = get_sortgroupclause_expr(clause, tlist);
		int known = key_number(spec, key);

		if (!clause->hashable || !enable_hashagg)
			return false;
		if (known == list_length(spec->keys))
			add_key(spec, key, clause->eqop);
		else if (list_nth_oid(spec->equalities, known) != clause->eqop ||
				 contain_volatile_functions(key))
			return false;
	}
	return true;
}

/*
 * Adds the query's grouping sets, which core has expanded and sorted by length.  False if an output
 * couldn't tell which key it is: core finds ours by their expressions, and never looks for a constant.
 */
static bool
add_sets(FuseAggregateSpec *spec, const Query *query, List *tlist)
{
	ListCell *cell;

	if (list_length(query->groupingSets) > MAX_SETS ||
		list_length(spec->keys) != list_length(query->groupClause))
		return false;
	foreach(cell, spec->keys)
	{
		if (IsA(lfirst(cell), Const))
			return false;
	}
	foreach(cell, query->groupingSets)
		spec->sets = lcons(list_union_int(NIL, key_numbers(spec, lfirst(cell), tlist)), spec->sets);
	return true;
}

/*
 * Makes a key of an ungrouped column, if that splits no group because the keys include its table's
 * primary key.  That holds neither across inheritance children nor in the past.
 */
static bool
add_dependent_key(PlannerInfo *root, FuseAggregateSpec *spec, Var *column)
{
	RangeTblEntry *rte = planner_rt_fetch(column->varno, root);
	Oid equality = lookup_type_cache(column->vartype, TYPECACHE_EQ_OPR)->eq_opr;
	List *constraints = NIL;

	if (spec->sets != NIL || rte->rtekind != RTE_RELATION || rte->tablesample != NULL ||
		(rte->inh && rte->relkind != RELKIND_PARTITIONED_TABLE) || !OidIsValid(equality) ||
		!op_hashjoinable(equality, column->vartype) ||
		!check_functional_grouping(rte->relid, column->varno, 0, spec->keys, &constraints))
		return false;
	add_key(spec, (Node *) column, equality);
	return true;
}

/* Tree walker: adds what an output needs of a group.  True if a group can't supply it. */
static bool
find_outputs(Node *node, OutputSearch *search)
{
	FuseAggregateSpec *spec = search->spec;

	if (node == NULL || list_member(spec->keys, node))
		return false;
	if (IsA(node, Aggref))
	{
		spec->calls = list_append_unique(spec->calls, node);
		return find_outputs((Node *) ((Aggref *) node)->aggdirectargs, search);
	}
	if (IsA(node, GroupingFunc))
	{
		/* Without grouping sets it is 0, and its arguments may no longer be keys. */
		List *refs = spec->sets != NIL ? ((GroupingFunc *) node)->refs : NIL;

		if (list_member(spec->groupings, node))
			return false;
		spec->groupings = lappend(spec->groupings, node);
		spec->grouping_keys = lappend(spec->grouping_keys, key_numbers(spec, refs, search->tlist));
		return false;
	}
	if (IsA(node, Var))
		return !add_dependent_key(search->root, spec, (Var *) node);
	if (IsA(node, PlaceHolderVar))
		return true;
	return expression_tree_walker(node, find_outputs, search);
}

/*
 * Estimates the groups.  Core gives an expression without statistics as many values as its columns
 * have, so that grouping by day would seem to return every row, too many to gather from workers.
 * Where no join depends on it, we take the geometric mean of that and of a single value.
 */
static double
estimate_groups(PlannerInfo *root, List *keys, double rows)
{
	double most = estimate_num_groups(root, keys, rows, NULL, NULL);
	List *known = NIL;
	ListCell *cell;

	if (root->parent_root != NULL)
		return most;
	foreach(cell, keys)
	{
		VariableStatData key;

		examine_variable(root, lfirst(cell), 0, &key);
		if (IsA(key.var, Var) || key.vartype == BOOLOID || HeapTupleIsValid(key.statsTuple))
			known = lappend(known, lfirst(cell));
		ReleaseVariableStats(key);
	}
	if (list_length(known) == list_length(keys))
		return most;
	return clamp_row_est(sqrt(most * estimate_num_groups(root, known, rows, NULL, NULL)));
}

static void
estimate_sets(PlannerInfo *root, FuseAggregateSpec *spec, double rows)
{
	ListCell *set;
	ListCell *cell;

	foreach(set, spec->sets)
	{
		List *keys = NIL;
		double groups;

		foreach(cell, lfirst(set))
			keys = lappend(keys, list_nth(spec->input_keys, lfirst_int(cell)));
		groups = estimate_groups(root, keys, rows);
		spec->estimates = lappend(spec->estimates, makeFloat(psprintf("%.1f", groups)));
		spec->groups += groups;
	}
	if (list_length(spec->sets) == 1)
		spec->estimates = lappend(spec->estimates, linitial(spec->estimates));
	else
		spec->estimates =
			lappend(spec->estimates,
					makeFloat(psprintf("%.1f", estimate_groups(root, spec->input_keys, rows))));
}

/*
 * Describes the query's grouping, or returns false.  The clauses are the query's own: a key that the
 * planner has found redundant is still an output.
 */
static bool
describe_grouping(PlannerInfo *root, FuseAggregateSpec *spec, List *tlist)
{
	const Query *query = root->parse;
	OutputSearch search = {root, spec, tlist};

	if (!add_keys(spec, query->groupClause, tlist) ||
		(query->groupingSets != NIL && !add_sets(spec, query, tlist)) ||
		find_outputs((Node *) spec->target->exprs, &search) ||
		find_outputs((Node *) spec->having, &search))
		return false;
	if (spec->sets == NIL)
		spec->sets = list_make1(all_key_numbers(spec));
	spec->input_keys = (List *) fuse_before_grouping(root, (Node *) spec->keys);
	return spec->keys != NIL || spec->calls != NIL;
}

/*
 * Likewise for its DISTINCT.  The target may also have columns that only GROUP BY or a window has
 * needed.  Nothing will look at those again, so they become keys that are in no set.
 */
static bool
describe_distinct(PlannerInfo *root, FuseAggregateSpec *spec)
{
	const Query *query = root->parse;
	ListCell *cell;

	if (query->hasDistinctOn || !add_keys(spec, query->distinctClause, query->targetList) ||
		(FUSE_WINDOWS_NEED_THEIR_NODE && contain_window_function((Node *) spec->target->exprs)))
		return false;
	spec->sets = list_make1(all_key_numbers(spec));
	foreach(cell, spec->target->exprs)
	{
		if (!list_member(spec->keys, lfirst(cell)))
			add_key(spec, lfirst(cell), InvalidOid);
	}
	spec->input_keys = spec->keys;
	return true;
}

/* ---- Paths ---- */

/* Tree mutator: puts the columns of the input in the place of what they compute. */
static Node *
bind_to_input(Node *node, Binding *binding)
{
	ListCell *cell;

	if (node == NULL || IsA(node, Const))
		return node;
	foreach(cell, binding->columns)
	{
		if (equal(node, lfirst(cell)))
			return (Node *) makeVar(OUTER_VAR, foreach_current_index(cell) + 1, exprType(node),
									exprTypmod(node), exprCollation(node), 0);
	}

	/* Core finishes a subplan only where it can see it. */
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, SubPlan) ||
		IsA(node, AlternativeSubPlan))
	{
		binding->failed = true;
		return node;
	}
	return expression_tree_mutator(node, bind_to_input, binding);
}

static void *
bind_exprs(void *exprs, List *columns, bool *failed)
{
	Binding binding = {columns};

	exprs = bind_to_input(exprs, &binding);
	*failed |= binding.failed;
	if (!binding.failed)
		fix_opfuncids(exprs);
	return exprs;
}

static Aggref *
bind_call(const FuseAggregateSpec *spec, Aggref *call, List *columns, bool *failed)
{
	Aggref *bound = makeNode(Aggref);

	*bound = *call;
	bound->args = bind_exprs(call->args, columns, failed);
	bound->aggfilter = bind_exprs(call->aggfilter, columns, failed);
	bound->aggdirectargs = bind_exprs(call->aggdirectargs, spec->keys, failed);
	*failed = *failed || !fuse_call_is_possible(bound);
	return bound;
}

/* Makes custom_private for an input.  NIL if the grouping can't be computed from it. */
static List *
bind_spec(const FuseAggregateSpec *spec, Path *input)
{
	List *columns = input->pathtarget->exprs;
	List *keys;
	List *calls = NIL;
	bool failed = false;
	ListCell *cell;

	keys = bind_exprs(spec->input_keys, columns, &failed);
	foreach(cell, spec->calls)
		calls = lappend(calls, bind_call(spec, lfirst(cell), columns, &failed));
	foreach(cell, columns)
		failed |= get_typlen(exprType(lfirst(cell))) < -1;
	foreach(cell, failed ? NIL : keys)
	{
		Oid equality = list_nth_oid(spec->equalities, foreach_current_index(cell));

		failed |= OidIsValid(equality) && !fuse_aggregation_accepts_key(lfirst(cell), equality);
	}
	if (failed)
		return NIL;
	return lappend(list_make5(keys, spec->equalities, spec->sets, spec->estimates, calls),
				   spec->grouping_keys);
}

/* Has the input compute what the keys and calls have in common. */
static Path *
with_common_parts(PlannerInfo *root, const FuseAggregateSpec *spec, Path *input)
{
	List *parts = fuse_common_parts(list_concat_copy(spec->input_keys, spec->calls));
	PathTarget *target;
	ListCell *cell;

	if (input == NULL || parts == NIL || !fuse_input_can_compute(input->pathtarget))
		return input;
	target = copy_pathtarget(input->pathtarget);
	foreach(cell, parts)
	{
		bool failed = false;

		bind_exprs(lfirst(cell), input->pathtarget->exprs, &failed);
		if (!failed)
			add_new_column_to_pathtarget(target, lfirst(cell));
	}
	return (Path *) create_projection_path(root, input->parent, input,
										   set_pathtarget_cost_width(root, target));
}

/* Makes a path over an input, which may be partial.  NULL if there can be none. */
static Path *
make_path(PlannerInfo *root, RelOptInfo *rel, const FuseAggregateSpec *spec, Path *input,
		  bool partial)
{
	List *private;
	AggregatePath *aggregate;
	Path *path;

	input = with_common_parts(root, spec, input);
	if (input == NULL || (private = bind_spec(spec, input)) == NIL)
		return NULL;

	aggregate = (AggregatePath *) newNode(sizeof(AggregatePath), T_CustomPath);
	aggregate->spec = spec;
	aggregate->custom.methods = &path_methods;
	aggregate->custom.flags = CUSTOMPATH_SUPPORT_PROJECTION;
	aggregate->custom.custom_paths = list_make1(input);
	aggregate->custom.custom_private = private;

	path = &aggregate->custom.path;
	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = spec->target;
	path->parallel_aware = partial;
	path->parallel_safe = rel->consider_parallel && input->parallel_safe;
	path->parallel_workers = input->parallel_workers;
	fuse_aggregate_cost(root, path, input, spec);
	return path;
}

/*
 * Adds a parallel path under a Gather, and as a partial path, which ORDER BY can sort in workers.
 */
static void
add_parallel_paths(PlannerInfo *root, RelOptInfo *rel, const FuseAggregateSpec *spec, Path *partial)
{
	double rows = clamp_row_est(spec->groups *
								clauselist_selectivity(root, spec->having, 0, JOIN_INNER, NULL));

	add_path(rel, (Path *) create_gather_path(root, rel, partial, spec->target, NULL, &rows));

	/*
	 * add_partial_path() would free paths that are already under a Gather.  So would core, when it
	 * hands a subquery's partial paths on, if we left one there that another dominates.
	 */
	if (rel->partial_pathlist == NIL ||
		compare_path_costs(partial, linitial(rel->partial_pathlist), TOTAL_COST) < 0)
		rel->partial_pathlist = list_make1(partial);
}

/*
 * Drops the paths in which core's nodes group rows that we could take as batches.  They can be a little
 * cheaper for very few rows, but estimates are often far too low, and then they cost many times more.
 */
static void
drop_stock_paths(RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if ((path->pathtype == T_Agg || path->pathtype == T_Group || path->pathtype == T_Unique) &&
			fuse_path_reads_batches(path) && !fuse_path_uses_index(path, false))
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
	}
}

/* Partitionwise aggregation calls this for each partition, too. */
void
fuse_add_aggregate_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input_rel,
						 RelOptInfo *rel, void *extra)
{
	const GroupPathExtraData *group = extra;
	FuseAggregateSpec *spec;
	Path *whole;
	Path *part;
	Path *path;

	if (!fuse_enable_vectorization || (stage != UPPERREL_GROUP_AGG && stage != UPPERREL_DISTINCT))
		return;
	whole = fuse_aggregate_choose_input(input_rel->pathlist);
	part = rel->consider_parallel ? fuse_aggregate_choose_input(input_rel->partial_pathlist) : NULL;
	if (whole == NULL && part == NULL)
		return;

	spec = palloc0(sizeof(FuseAggregateSpec));
	spec->target =
		stage == UPPERREL_DISTINCT ? input_rel->cheapest_total_path->pathtarget : rel->reltarget;
	spec->having = stage == UPPERREL_DISTINCT ? NIL : (List *) group->havingQual;
	if (stage == UPPERREL_DISTINCT ? !describe_distinct(root, spec)
								   : !describe_grouping(root, spec, group->targetList))
		return;
	if (fuse_uses_record_column(list_concat_copy(spec->keys, spec->calls)))
		return;
	estimate_sets(root, spec, input_rel->cheapest_total_path->rows);

	if ((path = make_path(root, rel, spec, whole, false)) != NULL)
	{
		if (fuse_batched_share(part != NULL ? part : whole) > 0.5)
			drop_stock_paths(rel);
		add_path(rel, path);
	}
	if ((path = make_path(root, rel, spec, part, true)) != NULL)
		add_parallel_paths(root, rel, spec, path);
}

void
fuse_aggregate_init(void)
{
	fuse_operator_register(&fuse_aggregate_methods);
}
