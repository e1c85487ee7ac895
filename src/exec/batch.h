/*
 * batch.h
 *		A batch: consecutive rows of a block, those still wanted, and columns decoded on demand.
 */
#ifndef FUSE_BATCH_H
#define FUSE_BATCH_H

#include "table/segment.h"

typedef struct FuseBatch
{
	TupleDesc desc;
	const FuseSegment *segment;
	FuseBlockReader *reader;
	int32 first_row;
	int count;

	/* Anyone may narrow it.  Nobody may widen it: a column is decoded for these rows only. */
	FuseSelection selection;

	/* Private.  Indexed by attribute number; 0 is for the positions. */
	FuseVector *vectors;
	bool *decoded;
} FuseBatch;

/* Makes an empty batch for a table with this descriptor, in CurrentMemoryContext. */
extern FuseBatch *fuse_batch_create(TupleDesc desc);

/*
 * Points the batch at rows that fuse_block_read() accepts, and selects those that are not set in
 * "hidden", which is NULL or a bitmap over the whole block.
 */
extern void fuse_batch_start(FuseBatch *batch, const FuseSegment *segment, FuseBlockReader *reader,
							 int32 first_row, int count, const uint64 *hidden);

/* A column, or FUSE_ATTR_POSITION, defined for the selected rows until the batch moves on. */
extern const FuseVector *fuse_batch_column(FuseBatch *batch, AttrNumber attnum);

#endif /* FUSE_BATCH_H */
