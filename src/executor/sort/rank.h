/*
 * rank.h
 *		Giving any values small integers that sort as they do.
 */
#ifndef FUSE_EXECUTOR_SORT_RANK_H
#define FUSE_EXECUTOR_SORT_RANK_H

#include "executor/sort/key.h"

/* What ranking takes for each entry, besides a copy of its value. */
#define FUSE_RANK_BYTES (sizeof(uint32) + sizeof(uint64) + 2 * sizeof(Datum))

/* Here each row of an array of numbers counts as an entry. */
static inline uint32
fuse_rank_entries(const FuseArray *array)
{
	return array->shape.format.rep == FUSE_REP_BYTES ? array->shape.entries : array->shape.count;
}

static inline uint32
fuse_rank_entry(const FuseArray *array, uint32 row)
{
	return array->shape.format.rep == FUSE_REP_BYTES ? ((const uint32 *) array->values)[row] : row;
}

/*
 * Sets ranks[entry] for the "count" entries that are listed in "items", in ascending order of the key,
 * and returns the greatest.  None is that of a NULL alone.  The items are overwritten, as is as much
 * scratch space.
 */
extern uint32 fuse_rank(FuseSortKey *key, const FuseArray *array, uint64 *items, uint64 *scratch,
						uint32 count, uint32 *ranks);

#endif /* FUSE_EXECUTOR_SORT_RANK_H */
