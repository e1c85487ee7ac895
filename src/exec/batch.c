/*
 * batch.c
 *		Decodes the columns of a batch as late as possible, and once.
 */
#include "postgres.h"

#include "exec/batch.h"
#include "vector/selection.h"

/* Makes an empty batch. */
FuseBatch *
fuse_batch_create(TupleDesc desc)
{
	FuseBatch *batch = palloc0(sizeof(FuseBatch));

	batch->desc = desc;
	batch->vectors = palloc((desc->natts + 1) * sizeof(FuseVector));
	batch->decoded = palloc0((desc->natts + 1) * sizeof(bool));
	return batch;
}

/* Moves the batch to other rows. */
void
fuse_batch_start(FuseBatch *batch, const FuseSegment *segment, FuseBlockReader *reader,
				 int32 first_row, int count, const uint64 *hidden)
{
	Assert(first_row % FUSE_BATCH_ROWS == 0);

	batch->segment = segment;
	batch->reader = reader;
	batch->first_row = first_row;
	batch->count = count;
	memset(batch->decoded, 0, (batch->desc->natts + 1) * sizeof(bool));
	fuse_selection_fill(&batch->selection, count, hidden ? hidden + first_row / 64 : NULL);
}

/* Returns a column, decoding it at the first call. */
const FuseVector *
fuse_batch_column(FuseBatch *batch, AttrNumber attnum)
{
	int index = attnum == FUSE_ATTR_POSITION ? 0 : attnum;

	Assert(index >= 0 && index <= batch->desc->natts);
	if (!batch->decoded[index])
	{
		fuse_block_read(batch->reader, attnum, batch->first_row, batch->count,
						batch->selection.count < batch->count ? &batch->selection : NULL,
						&batch->vectors[index]);
		batch->decoded[index] = true;
	}
	return &batch->vectors[index];
}
