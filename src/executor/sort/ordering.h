/*
 * ordering.h
 *		Finding the order of rows that are in memory.
 */
#ifndef FUSE_EXECUTOR_SORT_ORDERING_H
#define FUSE_EXECUTOR_SORT_ORDERING_H

#include "executor/sort/key.h"
#include "rows/row_set.h"

/* What an ordering takes for each row, unless it has to rank. */
#define FUSE_ORDERING_BYTES (2 * sizeof(uint64) + sizeof(uint8))

typedef struct FuseOrdering FuseOrdering;

/* Makes one in CurrentMemoryContext. */
extern FuseOrdering *fuse_ordering_create(FuseSortKey *keys, int nkeys);

/* About the most that it would take for a set, besides FUSE_ORDERING_BYTES for each row. */
extern Size fuse_ordering_rank_memory(const FuseOrdering *ordering, const FuseRowSet *set);

/*
 * The numbers of the rows in sorted order, until the next call; or NULL if they are in it already.
 * Rows with equal keys keep their order.
 */
extern const uint32 *fuse_ordering_sort(FuseOrdering *ordering, const FuseRowReader *rows);

#endif /* FUSE_EXECUTOR_SORT_ORDERING_H */
