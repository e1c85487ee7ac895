/*
 * limit.c
 *		Finds a LIMIT or OFFSET that can keep changes from the statement that consumes them.
 *
 * WHERE says which changes are unwanted.  LIMIT only says how many are wanted now, and whoever
 * writes it expects the rest next time.  Three kinds of limit mean something else, and are let
 * through:
 *
 * - LIMIT 0, which discards all changes as WHERE false does;
 * - LIMIT 1 that is applied anew for each row of another query, which picks a match as DISTINCT ON does;
 * - a LIMIT on a single row, such as that of an aggregate without GROUP BY.
 *
 * Nor does any limit matter if a modifying WITH query of the statement takes all changes.
 *
 * Changes can also travel packed into one value, such as an array, by an aggregate or by a function
 * that reads the stream.  A limit above the packing is found like any other.  But one can also stand
 * beside it, in a subquery that unpacks a value of an outer query.  We don't trace where that value
 * comes from: in a statement with such a limit, whatever is packed counts as limited.
 *
 * We search the plan and not the query, since that has views and inlined functions in their places.
 * The planner has also removed OFFSET 0, LIMIT ALL and the limits within EXISTS by then.  We rely
 * on each limit that remains being a Limit node, whatever the operators under it know of its bounds.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "executor/aggregate/aggregate.h"
#include "executor/join/join.h"
#include "executor/stream_scan/functions.h"
#include "executor/stream_scan/limit.h"
#include "executor/cte/cte_scan.h"

typedef enum Sought
{
	SOUGHT_SCAN,	  /* of the stream */
	SOUGHT_ROWS,	  /* the same, unless an aggregate takes them in */
	SOUGHT_FUNCTION,  /* that can return the changes of a stream */
	SOUGHT_UNPACKING, /* of a value that comes from another query */
} Sought;

typedef struct LimitSearch
{
	Sought sought;
	Oid stream;
	bool packed_is_limited;
	bool limited;		/* the node in hand is */
	Bitmapset *per_row; /* the parameters that the nodes above it set for each of their rows */
} LimitSearch;

static bool
has_count(const Limit *limit, int64 rows)
{
	const Const *count = (const Const *) limit->limitCount;

	return count != NULL && IsA(count, Const) && !count->constisnull &&
		   DatumGetInt64(count->constvalue) == rows;
}

/* A custom plan has no node for a null parameter, and a generic one must get the same answer. */
static bool
is_limit_all(LimitState *state)
{
	const Limit *limit = (const Limit *) state->ps.plan;
	const Param *count = (const Param *) strip_implicit_coercions(limit->limitCount);
	bool isnull = false;

	if (limit->limitOffset == NULL && IsA(count, Param) && count->paramkind == PARAM_EXTERN)
		(void) ExecEvalExprSwitchContext(state->limitCount, state->ps.ps_ExprContext, &isnull);
	return isnull;
}

static bool
is_operator(const PlanState *node, const FuseOperatorMethods *methods)
{
	return fuse_is_operator(node) && ((const FuseOperator *) node)->methods == methods;
}

static bool
is_plain_aggregate(const PlanState *node)
{
	if (is_operator(node, &fuse_aggregate_methods))
		return equal(fuse_aggregate_member((const FuseOperator *) node, FUSE_AGGREGATE_SETS),
					 list_make1(NIL));
	return IsA(node, AggState) && ((Agg *) node->plan)->aggstrategy == AGG_PLAIN;
}

static bool has_one_row_at_most(PlanState *node);

/* A full join makes two rows of two that don't match. */
static bool
join_has_one_row_at_most(const CustomScanState *join)
{
	FuseJoinType type = intVal(linitial(((CustomScan *) join->ss.ps.plan)->custom_private));
	bool probe = has_one_row_at_most(linitial(join->custom_ps));
	bool build = has_one_row_at_most(lsecond(join->custom_ps));

	if (type == FUSE_JOIN_SEMI || type == FUSE_JOIN_ANTI || type == FUSE_JOIN_NOT_IN)
		return probe;
	if (type == FUSE_JOIN_RIGHT_SEMI || type == FUSE_JOIN_RIGHT_ANTI)
		return build;
	return type != FUSE_JOIN_FULL && probe && build;
}

/* An operator with only a left tree stands for a Sort, a Unique or a WindowAgg, and adds no row. */
static bool
operator_has_one_row_at_most(PlanState *node)
{
	const CustomScanState *custom = (const CustomScanState *) node;

	if (is_operator(node, &fuse_aggregate_methods))
		return is_plain_aggregate(node) || has_one_row_at_most(linitial(custom->custom_ps));
	if (is_operator(node, &fuse_join_methods))
		return join_has_one_row_at_most(custom);
	if (fuse_cte_source(node) != NULL)
		return has_one_row_at_most(fuse_cte_source(node));
	return outerPlanState(node) != NULL && innerPlanState(node) == NULL &&
		   has_one_row_at_most(outerPlanState(node));
}

static bool
has_one_row_at_most(PlanState *node)
{
	ListCell *cell;

	check_stack_depth();
	switch (nodeTag(node))
	{
		case T_ResultState:
		case T_SortState:
		case T_UniqueState:
		case T_MaterialState:
		case T_WindowAggState:
		case T_LimitState:
			return outerPlanState(node) == NULL || has_one_row_at_most(outerPlanState(node));
		case T_AggState:
			return ((Agg *) node->plan)->groupingSets == NIL &&
				   (is_plain_aggregate(node) || has_one_row_at_most(outerPlanState(node)));
		case T_SubqueryScanState:
			return has_one_row_at_most(((SubqueryScanState *) node)->subplan);
		case T_CteScanState:
			return has_one_row_at_most(((CteScanState *) node)->cteplanstate);
		case T_NestLoopState:
			return has_one_row_at_most(outerPlanState(node)) &&
				   has_one_row_at_most(innerPlanState(node));
		case T_CustomScanState:
			return fuse_is_operator(node) && operator_has_one_row_at_most(node);
		case T_FunctionScanState:
			foreach(cell, ((FunctionScan *) node->plan)->functions)
			{
				if (expression_returns_set(lfirst_node(RangeTblFunction, cell)->funcexpr))
					return false;
			}
			return true;
		default:
			return false;
	}
}

static bool
can_leave_rows_out(LimitState *state, const Bitmapset *per_row)
{
	const Limit *limit = (const Limit *) state->ps.plan;

	if (has_count(limit, 0) || is_limit_all(state) ||
		(has_count(limit, 1) && bms_overlap(limit->plan.extParam, per_row)))
		return false;
	return limit->limitOffset != NULL || !has_one_row_at_most(outerPlanState(state));
}

/* Whether one value of an expression has room for many changes. */
static bool
can_be_packed(const Node *expr)
{
	return get_typlen(exprType(expr)) < 0 && getBaseType(exprType(expr)) != NUMERICOID;
}

/* Tree walker: finds an aggregate that packs its rows. */
static bool
packs_rows(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref) || IsA(node, WindowFunc))
		return can_be_packed(node);
	return expression_tree_walker(node, packs_rows, context);
}

/* Tree walker: finds a function that can return changes packed, or if "as_rows" also as a set. */
static bool
returns_changes(Node *node, void *as_rows)
{
	if (node == NULL)
		return false;
	if (fuse_call_can_run_queries(node) &&
		(expression_returns_set(node) ? *(bool *) as_rows : can_be_packed(node)))
		return true;
	return expression_tree_walker(node, returns_changes, as_rows);
}

/* Tree walker: finds a value that another query of the statement supplies. */
static bool
uses_other_query(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC && can_be_packed(node);
	return expression_tree_walker(node, uses_other_query, context);
}

/*
 * What a node computes for each row.  The keys and calls of an operator are in its scan tuple, to which its
 * target list only refers.
 */
static Node *
outputs(const Plan *plan)
{
	const CustomScan *custom = (const CustomScan *) plan;

	if (IsA(plan, CustomScan) && custom->scan.scanrelid == 0)
		return (Node *) list_make2(plan->targetlist, custom->custom_scan_tlist);
	return (Node *) plan->targetlist;
}

/* The expressions that a node makes its rows from, if it makes any. */
static Node *
row_sources(const Plan *plan)
{
	if (IsA(plan, FunctionScan))
		return (Node *) ((FunctionScan *) plan)->functions;
	if (IsA(plan, TableFuncScan))
		return (Node *) ((TableFuncScan *) plan)->tablefunc;
	if (IsA(plan, ValuesScan))
		return (Node *) ((ValuesScan *) plan)->values_lists;
	return IsA(plan, ProjectSet) ? (Node *) plan->targetlist : NULL;
}

/* The conditions that a node has besides its "qual". */
static Node *
own_conditions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			return (Node *) ((IndexScan *) plan)->indexqual;
		case T_IndexOnlyScan:
			return (Node *) ((IndexOnlyScan *) plan)->indexqual;
		case T_BitmapIndexScan:
			return (Node *) ((BitmapIndexScan *) plan)->indexqual;
		case T_TidScan:
			return (Node *) ((TidScan *) plan)->tidquals;
		case T_ForeignScan:
			return (Node *) ((ForeignScan *) plan)->fdw_exprs;
		case T_CustomScan:
			return (Node *) ((CustomScan *) plan)->custom_exprs;
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
			return (Node *) ((Join *) plan)->joinqual;
		default:
			return NULL;
	}
}

static bool
is_sought(const PlanState *node, LimitSearch *search)
{
	const Plan *plan = node->plan;

	if (search->sought == SOUGHT_FUNCTION)
		return (search->limited || search->packed_is_limited) &&
			   returns_changes((Node *) list_make4(outputs(plan), plan->qual, row_sources(plan),
												   own_conditions(plan)),
							   &search->limited);
	if (!search->limited)
		return false;
	if (search->sought == SOUGHT_UNPACKING)
		return uses_other_query(row_sources(plan), NULL);
	return IsA(node, CustomScanState) && ((ScanState *) node)->ss_currentRelation != NULL &&
		   RelationGetRelid(((ScanState *) node)->ss_currentRelation) == search->stream;
}

/* Adds the parameters that a node passes to its inner side and its correlated subqueries. */
static Bitmapset *
add_row_parameters(const Bitmapset *outer, const PlanState *node)
{
	Bitmapset *params = bms_copy(outer);
	ListCell *cell;
	ListCell *param;

	foreach(cell, node->subPlan)
	{
		foreach(param, lfirst_node(SubPlanState, cell)->subplan->parParam)
			params = bms_add_member(params, lfirst_int(param));
	}
	foreach(cell, IsA(node, NestLoopState) ? ((NestLoop *) node->plan)->nestParams : NIL)
		params = bms_add_member(params, lfirst_node(NestLoopParam, cell)->paramno);
	return params;
}

static bool find_limited(PlanState *node, void *outer);

/* Searches a node's ARRAY(SELECT ...) subqueries as if they were limited. */
static bool
find_in_arrays(const PlanState *node, LimitSearch search)
{
	ListCell *cell;

	search.limited = true;
	foreach(cell, list_concat_copy(node->initPlan, node->subPlan))
	{
		SubPlanState *subquery = lfirst(cell);

		if (subquery->subplan->subLinkType == ARRAY_SUBLINK &&
			find_limited(subquery->planstate, &search))
			return true;
	}
	return false;
}

static bool
find_limited(PlanState *node, void *outer)
{
	LimitSearch search = *(LimitSearch *) outer;

	if (is_sought(node, &search))
		return true;

	if (IsA(node, LimitState))
	{
		if (has_count((Limit *) node->plan, 0) && !node->state->es_plannedstmt->hasModifyingCTE)
			return false;
		search.limited |= can_leave_rows_out((LimitState *) node, search.per_row);
	}
	else if (IsA(node, ModifyTableState))
		search.limited = false;
	else if (search.sought == SOUGHT_ROWS && is_plain_aggregate(node))
		return false;
	else if (search.limited && fuse_cte_source(node) != NULL &&
			 find_limited(fuse_cte_source(node), &search))
		return true;

	search.per_row = add_row_parameters(search.per_row, node);
	if (search.packed_is_limited)
	{
		if (find_in_arrays(node, search))
			return true;
		search.limited |= packs_rows(outputs(node->plan), NULL);
	}
	return planstate_tree_walker(node, find_limited, &search);
}

static bool
limit_cuts(PlanState *plan, Sought sought, Oid stream)
{
	bool unpacks = find_limited(plan, &(LimitSearch){SOUGHT_UNPACKING});

	return find_limited(plan, &(LimitSearch){sought, stream, .packed_is_limited = unpacks});
}

bool
fuse_limit_cuts_stream(PlanState *plan, Oid relid)
{
	ListCell *cell;

	/* To search as if under a limit is to find any scan whose rows all arrive. */
	foreach(cell, plan->state->es_auxmodifytables)
	{
		PlanState *source = outerPlanState(lfirst(cell));

		if (find_limited(source, &(LimitSearch){SOUGHT_ROWS, relid, .limited = true}) &&
			!limit_cuts(source, SOUGHT_SCAN, relid))
			return false;
	}
	return limit_cuts(plan, SOUGHT_SCAN, relid);
}

bool
fuse_limit_cuts_function(PlanState *plan)
{
	return limit_cuts(plan, SOUGHT_FUNCTION, InvalidOid);
}
