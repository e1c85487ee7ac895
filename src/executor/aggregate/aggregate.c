/*
 * aggregate.c
 *		Fuse Aggregate gives its child's batches to an aggregation, and returns the finished groups.
 *
 * A group stays in vectors for as long as it can, so one that HAVING rejects, or that can't be
 * among the first of ORDER BY ... LIMIT, never becomes a tuple.
 */
#include "postgres.h"

#include "optimizer/tlist.h"

#include "executor/aggregate/aggregate.h"
#include "executor/aggregate/aggregation.h"
#include "executor/input.h"
#include "executor/pushdown.h"
#include "executor/scan/scan.h"
#include "expr/comparison.h"

typedef struct AggregateState
{
	FuseOperator op;
	FuseInput *input;
	FuseAggregation *aggregation;
	bool consumed; /* this process's share of the input */
} AggregateState;

static void *
plan_member(const FuseOperator *op, FuseAggregatePrivate member)
{
	return list_nth(fuse_operator_plan(op)->custom_private, member);
}

static void
begin_aggregate(FuseOperator *op, int eflags)
{
	AggregateState *state = (AggregateState *) op;
	List *keys = plan_member(op, FUSE_AGGREGATE_KEYS);
	List *calls = plan_member(op, FUSE_AGGREGATE_CALLS);
	ListCell *cell;

	state->input = fuse_input_begin(op, linitial(fuse_operator_plan(op)->custom_plans), eflags);
	foreach(cell, calls)
		fuse_operator_check_function(lfirst_node(Aggref, cell)->aggfnoid, OBJECT_AGGREGATE);
	if (keys == NIL)
		fuse_scan_summarize(fuse_input_node(state->input), calls);
	state->aggregation =
		fuse_aggregation_create(op, keys, plan_member(op, FUSE_AGGREGATE_EQUALITIES), calls,
								floatVal(plan_member(op, FUSE_AGGREGATE_GROUPS)));
}

static FuseBatch *
next_groups(FuseOperator *op)
{
	AggregateState *state = (AggregateState *) op;
	FuseBatch *batch;

	if (!state->consumed && fuse_aggregation_begin(state->aggregation))
	{
		while ((batch = fuse_input_next(state->input)) != NULL)
			fuse_aggregation_add(state->aggregation, batch);
	}
	state->consumed = true;
	return fuse_aggregation_next(state->aggregation);
}

static void
forget_groups(FuseOperator *op)
{
	AggregateState *state = (AggregateState *) op;

	fuse_aggregation_reset(state->aggregation);
	state->consumed = false;
}

/* The groups aren't kept across a rescan, since they may have spilled or been handed on. */
static void
rescan(FuseOperator *op)
{
	forget_groups(op);
	fuse_input_rescan(((AggregateState *) op)->input);
}

/* A filter on a key drops whole groups, and so can drop their rows. */
static void
push_filter(FuseOperator *op, const FuseKeyFilter *filter, AttrNumber attnum)
{
	List *keys = plan_member(op, FUSE_AGGREGATE_KEYS);
	Var *column = attnum <= list_length(keys) ? fuse_expr_column(list_nth(keys, attnum - 1)) : NULL;

	if (column == NULL)
		return;
	fuse_operator_keep_filter(op, filter, attnum);
	fuse_push_filter(fuse_input_node(((AggregateState *) op)->input), column->varattno, filter);
}

static void
share(FuseOperator *op, bool again)
{
	forget_groups(op);
}

static void
detach(FuseOperator *op)
{
	fuse_aggregation_detach(((AggregateState *) op)->aggregation);
}

static void
explain_aggregate(FuseOperator *op, List *context, ExplainState *es)
{
	List *columns = get_tlist_exprs(fuse_operator_plan(op)->custom_scan_tlist, true);

	fuse_explain_exprs("Group Key",
					   list_truncate(columns, list_length(plan_member(op, FUSE_AGGREGATE_KEYS))),
					   context, es);
}

const FuseOperatorMethods fuse_aggregate_methods = {
	.plan = FUSE_OPERATOR_PLAN(FUSE_AGGREGATE_NAME),
	.state_size = sizeof(AggregateState),
	.begin = begin_aggregate,
	.next = next_groups,
	.rescan = rescan,
	.end = forget_groups,
	.explain = explain_aggregate,
	.push_filter = push_filter,
	.share = share,
	.detach = detach,
};
