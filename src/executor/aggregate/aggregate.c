/*
 * aggregate.c
 *		Fuse Aggregate gives its child's batches to an aggregation, and returns the finished groups.
 *
 * A group stays in vectors for as long as it can, so one that HAVING rejects, or that can't be
 * among the first of ORDER BY ... LIMIT, never becomes a tuple.
 */
#include "postgres.h"

#include "compat.h"
#include "executor/aggregate/aggregate.h"
#include "executor/aggregate/aggregation.h"
#include "executor/aggregate/function/function.h"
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

static bool
has_only_vector_forms(List *calls)
{
	ListCell *cell;

	foreach(cell, calls)
	{
		if (fuse_function_is_general(lfirst(cell)))
			return false;
	}
	return true;
}

static void
begin_aggregate(FuseOperator *op, int eflags)
{
	AggregateState *state = (AggregateState *) op;
	Plan *child = linitial(fuse_operator_plan(op)->custom_plans);
	List *calls = fuse_aggregate_member(op, FUSE_AGGREGATE_CALLS);

	state->input = fuse_input_begin(op, child, eflags);
	if (fuse_aggregate_member(op, FUSE_AGGREGATE_KEYS) == NIL && has_only_vector_forms(calls))
		fuse_scan_summarize(fuse_input_node(state->input), calls);
	state->aggregation = fuse_aggregation_create(op, child->plan_rows);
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

static bool
is_in_all_sets(const FuseOperator *op, int key)
{
	ListCell *cell;

	foreach(cell, fuse_aggregate_member(op, FUSE_AGGREGATE_SETS))
	{
		if (!list_member_int(lfirst(cell), key))
			return false;
	}
	return true;
}

/* A filter on a key that all sets have drops whole groups, and so can drop their rows. */
static void
push_filter(FuseOperator *op, const FuseKeyFilter *filter, AttrNumber attnum)
{
	List *keys = fuse_aggregate_member(op, FUSE_AGGREGATE_KEYS);
	Var *column =
		is_in_all_sets(op, attnum - 1) ? fuse_expr_column(list_nth(keys, attnum - 1)) : NULL;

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

static List *
keys_of_set(const FuseOperator *op, List *set)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, set)
		keys = lappend(keys, list_nth_node(TargetEntry, fuse_operator_plan(op)->custom_scan_tlist,
										   lfirst_int(cell))
								 ->expr);
	return keys;
}

/* Grouping sets are shown as an Agg node shows them. */
static void
explain_aggregate(FuseOperator *op, List *context, ExplainState *es)
{
	List *sets = fuse_aggregate_member(op, FUSE_AGGREGATE_SETS);
	ListCell *cell;

	if (list_length(sets) == 1)
	{
		fuse_explain_exprs("Group Key", keys_of_set(op, linitial(sets)), context, es);
		return;
	}
	ExplainOpenGroup("Grouping Sets", "Grouping Sets", false, es);
	foreach(cell, sets)
	{
		ExplainOpenGroup("Grouping Set", NULL, true, es);
		if (lfirst(cell) != NIL)
			fuse_explain_exprs("Group Key", keys_of_set(op, lfirst(cell)), context, es);
		else
			ExplainPropertyList("Group Key",
								es->format == EXPLAIN_FORMAT_TEXT ? list_make1("()") : NIL, es);
		ExplainCloseGroup("Grouping Set", NULL, true, es);
	}
	ExplainCloseGroup("Grouping Sets", "Grouping Sets", false, es);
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
