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
 * - one above an aggregate without GROUP BY, whose only row has taken in all changes.
 *
 * Nor does any limit matter if a modifying WITH query of the statement takes all changes.
 *
 * We search the plan and not the query, since that has views and inlined functions in their places.
 * The planner has also removed OFFSET 0, LIMIT ALL and the limits within EXISTS by then.
 */
#include "postgres.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "executor/stream_scan/limit.h"

typedef struct LimitSearch
{
	Oid stream;			/* InvalidOid to look for functions */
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

/* Tree walker: finds a call of a set-returning function that isn't built in. */
static bool
calls_set_function(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset &&
		((FuncExpr *) node)->funcid >= FirstNormalObjectId)
		return true;
	return expression_tree_walker(node, calls_set_function, context);
}

static bool
is_sought(const PlanState *node, Oid stream)
{
	if (OidIsValid(stream))
		return IsA(node, CustomScanState) && ((ScanState *) node)->ss_currentRelation != NULL &&
			   RelationGetRelid(((ScanState *) node)->ss_currentRelation) == stream;
	if (IsA(node, FunctionScanState))
		return calls_set_function((Node *) ((FunctionScan *) node->plan)->functions, NULL);
	return IsA(node, ProjectSetState) && calls_set_function((Node *) node->plan->targetlist, NULL);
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

static bool
find_limited(PlanState *node, void *outer)
{
	LimitSearch search = *(LimitSearch *) outer;

	if (search.limited && is_sought(node, search.stream))
		return true;

	if (IsA(node, LimitState))
	{
		const Limit *limit = (const Limit *) node->plan;

		if (has_count(limit, 0) && !node->state->es_plannedstmt->hasModifyingCTE)
			return false;
		if (!has_count(limit, 1) || !bms_overlap(node->plan->extParam, search.per_row))
			search.limited |= !has_count(limit, 0) && !is_limit_all((LimitState *) node);
	}
	else if (IsA(node, ModifyTableState) ||
			 (IsA(node, AggState) && ((Agg *) node->plan)->aggstrategy == AGG_PLAIN))
		search.limited = false;
	else if (IsA(node, CteScanState) && search.limited &&
			 find_limited(((CteScanState *) node)->cteplanstate, &search))
		return true;

	search.per_row = add_row_parameters(search.per_row, node);
	return planstate_tree_walker(node, find_limited, &search);
}

bool
fuse_limit_cuts_stream(PlanState *plan, Oid relid)
{
	ListCell *cell;

	/* To search as if under a limit is to find any scan whose rows all arrive. */
	foreach(cell, plan->state->es_auxmodifytables)
	{
		PlanState *source = outerPlanState(lfirst(cell));

		if (find_limited(source, &(LimitSearch){relid, .limited = true}) &&
			!find_limited(source, &(LimitSearch){relid}))
			return false;
	}
	return find_limited(plan, &(LimitSearch){relid});
}

bool
fuse_limit_cuts_function(PlanState *plan)
{
	return find_limited(plan, &(LimitSearch){InvalidOid});
}
