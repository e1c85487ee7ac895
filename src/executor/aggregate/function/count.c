/*
 * count.c
 *		One family computes both count(*) and count(x), since rows with a NULL argument never reach
 *		it.
 */
#include "postgres.h"

#include "executor/aggregate/function/family.h"

/* Counts the rows of few groups. */
static void
count_in_lanes(const FuseArguments *input)
{
	uint32 partial[FUSE_FEW_GROUPS][FUSE_LANES];
	const uint32 *groups = input->groups;

	memset(partial, 0, input->states.count * sizeof(partial[0]));
	FUSE_EACH_ROW(input, partial[groups[row]][i & (FUSE_LANES - 1)]++);
	for (uint32 group = 0; group < input->states.count; group++)
		for (int lane = 0; lane < FUSE_LANES; lane++)
			*(int64 *) FUSE_STATE(input->states, group) += partial[group][lane];
}

static void
count_add(FuseFunction *function, const FuseArguments *input)
{
	if (input->groups == NULL)
		*(int64 *) input->states.base += input->count;
	else if (fuse_has_few_groups(input))
		count_in_lanes(input);
	else
		FUSE_EACH_STATE(input, int64, (*state)++);
}

static void
count_merge(FuseFunction *function, void *state, const void *other, const char **packed,
			MemoryContext context)
{
	*(int64 *) state += *(const int64 *) other;
}

static void
count_finish(FuseFunction *function, const FuseOutput *output)
{
	output->vector->rep = FUSE_REP_INT64;
	FUSE_EACH_RESULT(output, int64,
					 ((int64 *) output->values)[row] =
						 function->shared != NULL ? function->shared->rows(state) : *state);
}

const FuseFamily fuse_count_family = {sizeof(int64), count_add, count_merge, count_finish};
