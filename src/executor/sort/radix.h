/*
 * radix.h
 *		Sorting items: words with some bits of a key above the number of a row.
 */
#ifndef FUSE_EXECUTOR_SORT_RADIX_H
#define FUSE_EXECUTOR_SORT_RADIX_H

#include "port/pg_bitutils.h"

/* The bits that hold any number below "count". */
static inline int
fuse_number_bits(uint32 count)
{
	return pg_leftmost_one_pos32(count | 1) + 1;
}

/*
 * Sorts items by all but their lowest "number_bits".  Those that are equal there keep their order, if
 * their numbers ascend.  "scratch" has room for as many.
 */
extern void fuse_radix_sort(uint64 *items, uint64 *scratch, uint32 count, int number_bits);

#endif /* FUSE_EXECUTOR_SORT_RADIX_H */
