/*
 * thin.c
 *		A thinner sorts as many rows at a time as the cache holds, and passes on the first of each group.
 *
 * That pays if groups are few, or if their rows come close together.  If it keeps too many, it gives up.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/memutils.h"

#include "executor/sort/breaks.h"
#include "executor/sort/sorter.h"
#include "executor/sort/thin.h"

#define CACHE_BYTES ((Size) 1024 * 1024)
#define MAX_KEPT_SHARE 0.5

struct FuseThinner
{
	MemoryContext context;
	FuseInput *input;
	FuseSorter *sorter;
	FuseBreaks *breaks;
	Size enough;
	int64 taken;
	int64 kept;
	bool has_given_up;
};

FuseThinner *
fuse_thinner_create(FuseInput *input, const Sort *sort, const Unique *unique, Size limit,
					FuseUsage *usage)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse thinner", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	TupleDesc desc = ExecGetResultType(fuse_input_node(input));
	FuseThinner *thinner = palloc0(sizeof(FuseThinner));

	thinner->context = context;
	thinner->input = input;
	thinner->sorter = fuse_sorter_create(sort, desc, limit, usage);
	thinner->breaks = fuse_breaks_create(desc, unique->numCols, unique->uniqColIdx,
										 unique->uniqOperators, unique->uniqCollations);
	thinner->enough = Min(limit / 2, CACHE_BYTES);
	MemoryContextSwitchTo(caller);
	return thinner;
}

/* False if the input has no more. */
static bool
sort_more_rows(FuseThinner *thinner)
{
	int64 before = thinner->taken;
	FuseBatch *batch;

	fuse_sorter_clear(thinner->sorter);
	fuse_breaks_reset(thinner->breaks);
	while ((batch = fuse_input_next(thinner->input)) != NULL)
	{
		thinner->taken += batch->selection.count;
		fuse_sorter_add(thinner->sorter, batch);
		if (fuse_sorter_exceeds(thinner->sorter, thinner->enough))
			break;
	}
	fuse_sorter_start(thinner->sorter, 0);
	return thinner->taken > before;
}

FuseBatch *
fuse_thinner_next(FuseThinner *thinner)
{
	while (!thinner->has_given_up)
	{
		FuseBatch *batch = fuse_sorter_next(thinner->sorter);

		if (batch != NULL)
		{
			fuse_breaks_select(thinner->breaks, batch);
			thinner->kept += batch->selection.count;
			if (batch->selection.count > 0)
				return batch;
		}
		else if ((double) thinner->kept > MAX_KEPT_SHARE * (double) thinner->taken)
			thinner->has_given_up = true;
		else if (!sort_more_rows(thinner))
			return NULL;
	}
	return fuse_input_next(thinner->input);
}

void
fuse_thinner_free(FuseThinner *thinner)
{
	fuse_sorter_free(thinner->sorter);
	MemoryContextDelete(thinner->context);
}
