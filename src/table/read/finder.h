/*
 * finder.h
 *		Going back from positions to their rows, a batch at a time.
 *
 * A row's place has the number of its block in the upper half and its number there in the lower, so places
 * ascend in the order of a scan, and those of one batch are equal when divided by FUSE_BATCH_ROWS.
 */
#ifndef FUSE_TABLE_READ_FINDER_H
#define FUSE_TABLE_READ_FINDER_H

#include "utils/snapshot.h"

#include "table/block/block.h"
#include "vector/batch.h"

typedef struct FuseFinder FuseFinder;

/* Makes one for the rows that an MVCC snapshot sees, in CurrentMemoryContext. */
extern FuseFinder *fuse_finder_create(Relation rel, Snapshot snapshot);

/* The places of some of those rows.  It is fastest if they come in the order of a scan. */
extern void fuse_finder_locate(FuseFinder *finder, const FusePosition *positions, int count,
							   int64 *places);

/*
 * The block's batch that selects some places, which lie in one, ascend and may repeat.  It lasts until the
 * next call.
 */
extern FuseBatch *fuse_finder_read(FuseFinder *finder, const int64 *places, int count);

/* Closes the blocks that are open.  The finder can still be used. */
extern void fuse_finder_release(FuseFinder *finder);

#endif /* FUSE_TABLE_READ_FINDER_H */
