/*
 * replace.c
 *		One pass over the finished plan replaces Sort, WindowAgg and Unique nodes whose rows come from an
 *		operator.
 *
 * A replacement returns the same columns in the same order, and takes over the stock node's number,
 * costs, parameters and InitPlans, so nothing around it changes.  On its way down, the pass learns what
 * each node's parent will ask of it.  On its way up, it learns how many rows the operators below expect.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "executor/aggregate/aggregate.h"
#include "executor/sort/sort.h"
#include "executor/window/window.h"
#include "expr/expression.h"
#include "planner/sort/replace.h"
#include "planner/sort/sort.h"
#include "planner/stand_in.h"

/* Top-N wins if it keeps fewer rows than this, or a smaller share. */
#define TOP_ROWS 4096
#define TOP_SHARE 0.02

/* Joins and filters are often underestimated.  We believe that they leave at least this share. */
#define LEAST_SHARE 0.001

typedef struct Demand
{
	bool goes_back;		/* the parent scans backward, or restores a mark */
	bool may_stop;		/* it may not read to the end */
	const Limit *limit; /* whose bound reaches the node */
} Demand;

typedef struct Pass
{
	double *subplan_supplies;
} Pass;

/* For bind_to_scan(). */
typedef struct Binding
{
	List *columns; /* the target entries of the scan tuple */
	List *outputs; /* those of the result, which a run condition refers to */
} Binding;

static double replace_tree(Plan **link, Demand demand, const Pass *pass);

void
fuse_sort_init(void)
{
	fuse_operator_register(&fuse_sort_methods);
	fuse_operator_register(&fuse_unique_methods);
	fuse_operator_register(&fuse_window_methods);
}

/* ---- Making nodes ---- */

static bool
is_operator(const Plan *plan, const FuseOperatorMethods *methods)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &methods->plan;
}

static Plan *
only_keys(Plan *stock)
{
	*stock = (Plan){.type = nodeTag(stock)};
	return stock;
}

List *
fuse_sort_private(Sort *sort, List *hash_columns, List *equalities)
{
	return list_make4(only_keys(&sort->plan), makeInteger(0), hash_columns, equalities);
}

static Plan *
make_sort(Sort *sort)
{
	CustomScan *scan = fuse_stand_in(&sort->plan, &fuse_sort_methods);

	scan->custom_private = fuse_sort_private(sort, NIL, NIL);
	return &scan->scan.plan;
}

static Plan *
make_unique(Plan *unique)
{
	CustomScan *scan = fuse_stand_in(unique, &fuse_unique_methods);

	scan->custom_private = list_make1(only_keys(unique));
	return &scan->scan.plan;
}

/* Tree mutator: makes an expression of a WindowAgg one over the scan tuple, to which it adds the calls. */
static Node *
bind_to_scan(Node *node, Binding *binding)
{
	ListCell *cell;

	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno != OUTER_VAR)
		return bind_to_scan(
			(Node *) list_nth_node(TargetEntry, binding->outputs, ((Var *) node)->varattno - 1)
				->expr,
			binding);
	if (node != NULL && IsA(node, Var))
	{
		Var *column = copyObject((Var *) node);

		column->varno = INDEX_VAR;
		return (Node *) column;
	}
	if (node == NULL || !IsA(node, WindowFunc))
		return expression_tree_mutator(node, bind_to_scan, binding);

	foreach(cell, binding->columns)
	{
		if (equal(lfirst_node(TargetEntry, cell)->expr, node))
			return (Node *) makeVarFromTargetEntry(INDEX_VAR, lfirst(cell));
	}
	binding->columns =
		lappend(binding->columns,
				makeTargetEntry((Expr *) node, (AttrNumber) (list_length(binding->columns) + 1),
								NULL, false));
	return (Node *) makeVarFromTargetEntry(INDEX_VAR, llast(binding->columns));
}

/*
 * Returns the WindowAgg itself if it has to stay.  The run condition of a lower window is also among the
 * quals of the top one, so only that needs its own.
 */
static Plan *
make_window(WindowAgg *window, bool may_stop)
{
	Plan *stock = &window->plan;
	int ninputs = list_length(outerPlan(stock)->targetlist);
	Binding binding = {fuse_refer_to(outerPlan(stock)->targetlist, OUTER_VAR), stock->targetlist};
	CustomScan *scan = fuse_stand_in(stock, &fuse_window_methods);
	ListCell *cell;

	scan->scan.plan.targetlist = (List *) bind_to_scan((Node *) stock->targetlist, &binding);
	scan->scan.plan.qual = (List *) bind_to_scan((Node *) stock->qual, &binding);
	if (window->topWindow)
		scan->custom_exprs = (List *) bind_to_scan((Node *) window->runCondition, &binding);
	foreach(cell, scan->custom_exprs)
	{
		if (!fuse_expression_is_supported(lfirst(cell)))
			return stock;
	}
	for_each_from(cell, binding.columns, ninputs)
	{
		if (!fuse_window_accepts(window, (WindowFunc *) lfirst_node(TargetEntry, cell)->expr,
								 may_stop))
			return stock;
	}

	*stock =
		(Plan){.type = T_WindowAgg, .targetlist = binding.columns, .lefttree = stock->lefttree};
	window->runCondition = window->runConditionOrig = NIL;
	scan->custom_scan_tlist = fuse_refer_to(binding.columns, OUTER_VAR);
	outerPlan(scan) = stock;
	return &scan->scan.plan;
}

/* ---- Limits ---- */

/* The value of a Limit's expression; "absent" for none or NULL, and -1 if it isn't known yet. */
static double
constant_of(Node *expr, double absent)
{
	if (expr != NULL && !IsA(expr, Const))
		return -1;
	if (expr == NULL || ((Const *) expr)->constisnull)
		return absent;
	return (double) DatumGetInt64(((Const *) expr)->constvalue);
}

bool
fuse_limit_suits_top(Node *count, Node *offset, double rows)
{
	double bound = constant_of(count, 0) + constant_of(offset, 0);

	if (count == NULL || (IsA(count, Const) && ((Const *) count)->constisnull))
		return false;
	return constant_of(count, 0) < 0 || constant_of(offset, 0) < 0 ||
		   bound < Max(TOP_ROWS, rows * TOP_SHARE);
}

/* Has a Fuse Sort leave out the rows that the Limit above would form and discard. */
static void
hand_offset_down(Limit *limit)
{
	CustomScan *sort = (CustomScan *) outerPlan(limit);
	double offset = constant_of(limit->limitOffset, 0);

	if (offset <= 0 || offset > PG_INT32_MAX)
		return;
	lfirst(list_nth_cell(sort->custom_private, FUSE_SORT_OFFSET)) = makeInteger((int) offset);
	limit->limitOffset =
		(Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false, true);
}

/* ---- The pass ---- */

/* What a node asks of its children, given what is asked of it. */
static Demand
pass_demand(Plan *plan, Demand demand, bool is_inner)
{
	switch (nodeTag(plan))
	{
		case T_Result:
		case T_Append:
			return demand;
		case T_SubqueryScan:
			return (Demand){demand.goes_back, demand.may_stop, plan->qual ? NULL : demand.limit};
		case T_LockRows:
			return (Demand){demand.goes_back, demand.may_stop};
		case T_MergeAppend:
		case T_Gather:
		case T_GatherMerge:
			return (Demand){false, demand.may_stop, demand.limit};
		case T_Limit:
			return (Demand){
				demand.goes_back, true,
				((Limit *) plan)->limitOption == LIMIT_OPTION_WITH_TIES ? NULL : (Limit *) plan};
		case T_MergeJoin:
			return (Demand){is_inner && !((MergeJoin *) plan)->skip_mark_restore, true};
		case T_NestLoop:
		case T_HashJoin:
		case T_SetOp:
			return (Demand){.may_stop = true};
		case T_WindowAgg:
			return (Demand){.may_stop =
								demand.may_stop || ((WindowAgg *) plan)->runCondition != NIL};
		case T_Sort:
		case T_Hash:
			return (Demand){0};
		case T_Agg:
			return (Demand){.may_stop = demand.may_stop &&
										((Agg *) plan)->aggstrategy != AGG_PLAIN &&
										((Agg *) plan)->aggstrategy != AGG_HASHED};
		default:
			return (Demand){.may_stop = demand.may_stop && !is_operator(plan, &fuse_sort_methods) &&
										!is_operator(plan, &fuse_aggregate_methods)};
	}
}

static List *
listed_children(Plan *plan)
{
	if (IsA(plan, Append))
		return ((Append *) plan)->appendplans;
	if (IsA(plan, MergeAppend))
		return ((MergeAppend *) plan)->mergeplans;
	return IsA(plan, CustomScan) ? ((CustomScan *) plan)->custom_plans : NIL;
}

static double
replace_children(Plan *plan, Demand demand, const Pass *pass)
{
	Plan **first = IsA(plan, SubqueryScan) ? &((SubqueryScan *) plan)->subplan : &plan->lefttree;
	double outer = replace_tree(first, pass_demand(plan, demand, false), pass);
	double inner = replace_tree(&plan->righttree, pass_demand(plan, demand, true), pass);
	double most = Max(outer, inner);
	ListCell *cell;

	foreach(cell, listed_children(plan))
	{
		double supply =
			replace_tree((Plan **) &lfirst(cell), pass_demand(plan, demand, false), pass);

		most = Max(most, supply);
	}
	return IsA(plan, CteScan) ? pass->subplan_supplies[((CteScan *) plan)->ctePlanId - 1] : most;
}

/* Whether taking a plan's rows a batch ahead evaluates nothing that it wouldn't anyway. */
static bool
is_read_whole(const Plan *plan)
{
	if (is_operator(plan, &fuse_window_methods))
		return plan->qual == NIL;
	return IsA(plan, Sort) || is_operator(plan, &fuse_sort_methods) ||
		   (IsA(plan, GatherMerge) && is_read_whole(outerPlan(plan)));
}

static Plan *
replace_node(Plan *plan, Demand demand, double supply)
{
	Plan *child = outerPlan(plan);
	const Limit *limit = demand.limit;
	bool is_worthwhile;

	if (child == NULL || supply == 0)
		return plan;
	is_worthwhile = Max(child->plan_rows, supply * LEAST_SHARE) >= FUSE_MIN_SORT_ROWS ||
					is_operator(child, &fuse_sort_methods);

	if (IsA(plan, Sort) && is_worthwhile && !demand.goes_back &&
		(limit == NULL ||
		 !fuse_limit_suits_top(limit->limitCount, limit->limitOffset, child->plan_rows)) &&
		fuse_columns_fit_vectors(child->targetlist))
		return make_sort((Sort *) plan);

	demand = pass_demand(plan, demand, false);
	if (IsA(plan, WindowAgg) && is_worthwhile && (!demand.may_stop || is_read_whole(child)) &&
		fuse_columns_fit_vectors(child->targetlist))
		return make_window((WindowAgg *) plan, demand.may_stop);
	if (IsA(plan, Unique) && is_operator(child, &fuse_sort_methods))
		return make_unique(plan);
	if (IsA(plan, Limit) && is_operator(child, &fuse_sort_methods))
		hand_offset_down((Limit *) plan);
	return plan;
}

static bool
is_plain_aggregate(const Plan *plan)
{
	if (is_operator(plan, &fuse_aggregate_methods))
		return list_nth(((const CustomScan *) plan)->custom_private, FUSE_AGGREGATE_KEYS) == NIL;
	return IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy == AGG_PLAIN;
}

/* Returns the most rows that an operator in the tree expects to return; 0 if it has none. */
static double
replace_tree(Plan **link, Demand demand, const Pass *pass)
{
	Plan *plan = *link;
	double supply;

	if (plan == NULL)
		return 0;
	check_stack_depth();
	supply = replace_children(plan, demand, pass);

	/* One that was a path has copies of its child's expressions here, which EXPLAIN can't always show. */
	if (is_operator(plan, &fuse_sort_methods) || is_operator(plan, &fuse_unique_methods))
		((CustomScan *) plan)->custom_scan_tlist =
			fuse_refer_to(outerPlan(plan)->targetlist, OUTER_VAR);
	*link = replace_node(plan, demand, supply);
	if (is_plain_aggregate(plan))
		supply = Min(supply, 1);
	return fuse_plan_is_operator(plan) ? Max(supply, Max(plan->plan_rows, 1)) : supply;
}

/* A cursor that doesn't say can scroll if its plan can.  A CTE is listed before the plans that read it. */
void
fuse_replace_sorts(PlannedStmt *statement, int options)
{
	bool is_cursor = (options & (CURSOR_OPT_SCROLL | CURSOR_OPT_FAST_PLAN)) != 0;
	Demand top = {.goes_back = is_cursor && (options & CURSOR_OPT_NO_SCROLL) == 0 &&
							   ExecSupportsBackwardScan(statement->planTree),
				  .may_stop = is_cursor};
	Pass pass;
	ListCell *cell;

	if (!fuse_enable_vectorization)
		return;
	pass.subplan_supplies = palloc0(list_length(statement->subplans) * sizeof(double));
	foreach(cell, statement->subplans)
		pass.subplan_supplies[foreach_current_index(cell)] =
			replace_tree((Plan **) &lfirst(cell), (Demand){.may_stop = true}, &pass);
	replace_tree(&statement->planTree, top, &pass);
}
