/*
 * unique.c
 *		Fuse Unique narrows each batch of a Fuse Sort to the first rows of their groups.
 *
 * The sort makes a column only when it is asked for, so the other rows cost no more than their keys.
 */
#include "postgres.h"

#include "executor/input.h"
#include "executor/pushdown.h"
#include "executor/sort/breaks.h"
#include "executor/sort/sort.h"

typedef struct UniqueOperator
{
	FuseOperator op;
	FuseInput *input;
	FuseBreaks *breaks;
} UniqueOperator;

static const Unique *
stock_plan(const FuseOperator *op)
{
	return linitial_node(Unique, fuse_operator_plan(op)->custom_private);
}

static void
begin_unique(FuseOperator *op, int eflags)
{
	UniqueOperator *state = (UniqueOperator *) op;
	const Unique *unique = stock_plan(op);

	state->input = fuse_input_begin(op, outerPlan(op->css.ss.ps.plan), eflags);
	fuse_sort_serve_unique((FuseOperator *) fuse_input_node(state->input), unique);
	state->breaks =
		fuse_breaks_create(op->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor, unique->numCols,
						   unique->uniqColIdx, unique->uniqOperators, unique->uniqCollations);
}

static FuseBatch *
next_rows(FuseOperator *op)
{
	UniqueOperator *state = (UniqueOperator *) op;
	FuseBatch *batch = fuse_input_next(state->input);

	if (batch != NULL)
		fuse_breaks_select(state->breaks, batch);
	return batch;
}

static void
rescan(FuseOperator *op)
{
	UniqueOperator *state = (UniqueOperator *) op;

	fuse_breaks_reset(state->breaks);
	fuse_input_rescan(state->input);
}

/* A filter on a key drops whole groups.  Workers couldn't keep one from above their Gather. */
static void
push_filter(FuseOperator *op, const FuseKeyFilter *filter, AttrNumber attnum)
{
	UniqueOperator *state = (UniqueOperator *) op;

	if (filter->is_foreign || !fuse_breaks_have_key(state->breaks, attnum))
		return;
	fuse_operator_keep_filter(op, filter, attnum);
	fuse_push_filter(fuse_input_node(state->input), attnum, filter);
}

static void
explain_unique(FuseOperator *op, List *context, ExplainState *es)
{
	fuse_explain_columns(op, "Unique Key", stock_plan(op)->uniqColIdx, stock_plan(op)->numCols,
						 context, es);
}

const FuseOperatorMethods fuse_unique_methods = {
	.plan = FUSE_OPERATOR_PLAN(FUSE_UNIQUE_NAME),
	.state_size = sizeof(UniqueOperator),
	.begin = begin_unique,
	.next = next_rows,
	.rescan = rescan,
	.explain = explain_unique,
	.push_filter = push_filter,
};
