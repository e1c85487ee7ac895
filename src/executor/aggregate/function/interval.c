/*
 * interval.c
 *		This family computes sum and avg of intervals.  It calls PostgreSQL's own addition and
 *		division, so overflow and rounding are the same as on heap.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "executor/aggregate/function/family.h"

typedef struct IntervalSum
{
	Interval sum;
	int64 count;
} IntervalSum;

/* Adds the sum of some intervals. */
static void
add_sum(IntervalSum *state, const IntervalSum *more)
{
	state->sum = *DatumGetIntervalP(DirectFunctionCall2(interval_pl, PointerGetDatum(&state->sum),
														PointerGetDatum(&more->sum)));
	state->count += more->count;
}

static void
intervals_add(FuseFunction *function, const FuseArguments *input)
{
	const FuseBytes *values = input->vector.values;

	for (int i = 0; i < input->count; i++)
	{
		int row = fuse_argument_row(input, i);
		IntervalSum one = {.count = 1};

		memcpy(&one.sum, values[fuse_row_entry(&input->vector, row)].data, sizeof(Interval));
		add_sum(fuse_argument_state(input, row), &one);
	}
}

static void
intervals_merge(FuseFunction *function, void *state, const void *other, const char **packed,
				MemoryContext context)
{
	add_sum(state, other);
}

/* The result of a state that has rows. */
static FuseBytes
intervals_result(const IntervalSum *state, FuseResult result)
{
	const void *interval;

	if (result == FUSE_RESULT_AVG)
		interval = DatumGetPointer(DirectFunctionCall2(interval_div, PointerGetDatum(&state->sum),
													   Float8GetDatum((float8) state->count)));
	else
		interval = memcpy(palloc(sizeof(Interval)), &state->sum, sizeof(Interval));
	return (FuseBytes){interval, sizeof(Interval)};
}

static void
intervals_finish(FuseFunction *function, const FuseOutput *output)
{
	FuseBytes *values = fuse_output_bytes(output);

	FUSE_EACH_RESULT(output, IntervalSum, {
		output->nulls[row] = state->count == 0;
		if (state->count > 0)
			values[row] = intervals_result(state, function->result);
	});
}

const FuseFamily fuse_sum_interval_family = {
	.state_size = sizeof(IntervalSum),
	.add = intervals_add,
	.merge = intervals_merge,
	.finish = intervals_finish,
	.share = fuse_share_always,
};
