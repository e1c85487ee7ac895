/*
 * aggregate.c
 *		Fuse Aggregate is offered to the planner for GROUP BY, plain aggregates and SELECT DISTINCT.
 *
 * The keys and calls are in the plan twice.  custom_scan_tlist has them as the query does, for core
 * to match the target list and HAVING against, and for EXPLAIN.  custom_private has them in terms
 * of the child's columns, for the executor.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_constraint.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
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
#include "executor/operator.h"
#include "planner/aggregate_cost.h"
#include "planner/paths.h"
#include "planner/qual_order.h"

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
	scan->custom_scan_tlist = add_to_flat_tlist(NIL, list_concat_copy(spec->keys, spec->calls));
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

/* Adds the keys of GROUP BY or DISTINCT.  False if one can't be hashed. */
static bool
add_keys(FuseAggregateSpec *spec, List *clauses, List *tlist)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);
		Node *key = get_sortgroupclause_expr(clause, tlist);
		int known = 0;

		if (!clause->hashable)
			return false;
		while (known < list_length(spec->keys) && !equal(list_nth(spec->keys, known), key))
			known++;
		if (known == list_length(spec->keys))
		{
			spec->keys = lappend(spec->keys, key);
			spec->equalities = lappend_oid(spec->equalities, clause->eqop);
		}
		else if (list_nth_oid(spec->equalities, known) != clause->eqop ||
				 contain_volatile_functions(key))
			return false;
	}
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

	if (rte->rtekind != RTE_RELATION || rte->tablesample != NULL ||
		(rte->inh && rte->relkind != RELKIND_PARTITIONED_TABLE) || !OidIsValid(equality) ||
		!op_hashjoinable(equality, column->vartype) ||
		!check_functional_grouping(rte->relid, column->varno, 0, spec->keys, &constraints))
		return false;
	spec->keys = lappend(spec->keys, column);
	spec->equalities = lappend_oid(spec->equalities, equality);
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
		return false;
	}
	if (IsA(node, Var))
		return !add_dependent_key(search->root, spec, (Var *) node);
	if (IsA(node, PlaceHolderVar) || IsA(node, GroupingFunc))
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

/*
 * Describes a grouping by these clauses, or returns NULL.  They are the query's own: a key that the
 * planner has found redundant is still an output.
 */
static FuseAggregateSpec *
make_spec(PlannerInfo *root, RelOptInfo *input_rel, List *clauses, List *tlist, PathTarget *target,
		  List *having)
{
	FuseAggregateSpec *spec = palloc0(sizeof(FuseAggregateSpec));
	OutputSearch search = {root, spec};

	if ((clauses != NIL && !enable_hashagg) || !add_keys(spec, clauses, tlist))
		return NULL;
	spec->target = target;
	spec->having = having;
	spec->groups = estimate_groups(root, spec->keys, input_rel->cheapest_total_path->rows);
	if (find_outputs((Node *) target->exprs, &search) || find_outputs((Node *) having, &search))
		return NULL;
	return spec->keys != NIL || spec->calls != NIL ? spec : NULL;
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

/* Makes custom_private for an input.  NIL if the grouping can't be computed from it. */
static List *
bind_spec(const FuseAggregateSpec *spec, Path *input)
{
	Binding binding = {.columns = input->pathtarget->exprs};
	List *keys = (List *) bind_to_input((Node *) spec->keys, &binding);
	List *calls = (List *) bind_to_input((Node *) spec->calls, &binding);
	ListCell *cell;

	if (binding.failed)
		return NIL;
	fix_opfuncids((Node *) keys);
	fix_opfuncids((Node *) calls);

	foreach(cell, binding.columns)
	{
		if (get_typlen(exprType(lfirst(cell))) < -1)
			return NIL;
	}
	foreach(cell, keys)
	{
		if (!fuse_aggregation_accepts_key(
				lfirst(cell), list_nth_oid(spec->equalities, foreach_current_index(cell))))
			return NIL;
	}
	foreach(cell, calls)
	{
		if (!fuse_aggregation_accepts_call(lfirst_node(Aggref, cell)))
			return NIL;
	}
	return list_make4(makeFloat(psprintf("%.1f", spec->groups)), keys, spec->equalities, calls);
}

/* Makes a path over an input, which may be partial.  NULL if there can be none. */
static Path *
make_path(PlannerInfo *root, RelOptInfo *rel, const FuseAggregateSpec *spec, Path *input,
		  bool partial)
{
	List *private = input != NULL ? bind_spec(spec, input) : NIL;
	AggregatePath *aggregate;
	Path *path;

	if (private == NIL)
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

/* Adds the paths that group the rows of input_rel. */
static void
add_paths(PlannerInfo *root, RelOptInfo *input_rel, RelOptInfo *rel, List *clauses, List *tlist,
		  PathTarget *target, List *having)
{
	Path *whole = fuse_aggregate_choose_input(input_rel->pathlist);
	Path *part =
		rel->consider_parallel ? fuse_aggregate_choose_input(input_rel->partial_pathlist) : NULL;
	FuseAggregateSpec *spec;
	Path *path;

	if (whole == NULL && part == NULL)
		return;
	spec = make_spec(root, input_rel, clauses, tlist, target, having);
	if (spec == NULL)
		return;

	if ((path = make_path(root, rel, spec, whole, false)) != NULL)
		add_path(rel, path);
	if ((path = make_path(root, rel, spec, part, true)) != NULL)
		add_parallel_paths(root, rel, spec, path);
}

/* Whether a query's DISTINCT applies to whole rows that come straight from its tables. */
static bool
is_plain_distinct(PlannerInfo *root)
{
	const Query *query = root->parse;

	return !query->hasDistinctOn && !query->hasAggs && !query->hasWindowFuncs &&
		   query->groupClause == NIL && !root->hasHavingQual;
}

/* Partitionwise aggregation calls this for each partition, too. */
void
fuse_add_aggregate_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input_rel,
						 RelOptInfo *rel, void *extra)
{
	const Query *query = root->parse;
	bool enabled = fuse_enable_vectorization && query->groupingSets == NIL;

	if (enabled && stage == UPPERREL_GROUP_AGG)
	{
		const GroupPathExtraData *group = extra;

		add_paths(root, input_rel, rel, query->groupClause, group->targetList, rel->reltarget,
				  (List *) group->havingQual);
	}
	else if (enabled && stage == UPPERREL_DISTINCT && is_plain_distinct(root))
		add_paths(root, input_rel, rel, query->distinctClause, query->targetList,
				  input_rel->reltarget, NIL);
}

void
fuse_aggregate_init(void)
{
	fuse_operator_register(&fuse_aggregate_methods);
}
