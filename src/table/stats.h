/*
 * stats.h
 *		The column statistics of blocks and segments, in their stored form.
 *
 * Empty statistics say nothing about any column.
 */
#ifndef FUSE_STATS_H
#define FUSE_STATS_H

#include "table/block.h"

/* Statistics that cover all of the blocks, in CurrentMemoryContext. */
extern FuseBytes fuse_stats_merge(Relation rel, const FuseBlock *blocks, int nblocks);

#endif /* FUSE_STATS_H */
