/*
 * segment_scan.c
 *		Walks through queued segments, their blocks and their batches, selecting rows.
 *
 * The queue is a tuplestore, and only one segment is decoded at a time, so a change range of a
 * million one-row commits takes no more memory than a small one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "stream/changes/segment_scan.h"
#include "table/manifest/segment.h"
#include "vector/selection.h"

struct FuseSegmentScan
{
	Relation rel;
	FuseSegmentScanFilter filter;
	FuseSegmentPruning *pruning; /* NULL if there is none */
	FusePruningMode mode;
	int64 members_met;

	Tuplestorestate *queue; /* of (FuseEntry as bytea, payload) */
	TupleTableSlot *queue_slot;

	MemoryContext segment_context;
	FuseSegment *segment;
	CommandId first_cid; /* the segment's commands in [first_cid, end_cid) are wanted */
	CommandId end_cid;
	int next_block;

	MemoryContext block_context;
	const FuseBlock *block;
	uint64 *members; /* the block's rows that are in the set; NULL for none */
	int next_group;
	int32 next_row;
	int32 group_end;
	bool block_is_pruned;
	bool block_is_counted;
	bool group_is_pruned;

	FuseSegmentScanBatch batch;
	FusePosition positions[FUSE_BATCH_ROWS]; /* scratch */
};

FuseSegmentScan *
fuse_segment_scan_begin(Relation rel, const FuseSegmentScanFilter *filter)
{
	FuseSegmentScan *scan = palloc0(sizeof(FuseSegmentScan));
	TupleDesc desc = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(desc, 1, "entry", BYTEAOID, -1, 0);
	TupleDescInitEntry(desc, 2, "payload", BYTEAOID, -1, 0);

	scan->rel = rel;
	scan->filter = *filter;
	scan->queue = tuplestore_begin_heap(false, false, work_mem);
	tuplestore_set_eflags(scan->queue, 0);
	scan->queue_slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	scan->segment_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse scanned segment", ALLOCSET_DEFAULT_SIZES);
	scan->block_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse scanned block", ALLOCSET_DEFAULT_SIZES);
	return scan;
}

void
fuse_segment_scan_end(FuseSegmentScan *scan)
{
	MemoryContextDelete(scan->block_context);
	MemoryContextDelete(scan->segment_context);
	ExecDropSingleTupleTableSlot(scan->queue_slot);
	tuplestore_end(scan->queue);
	pfree(scan);
}

/* Queues a segment, unless it lies below the floor. */
void
fuse_segment_scan_add(FuseSegmentScan *scan, const FuseEntry *entry, FuseEntryRow *row)
{
	MemoryContext caller;
	bytea *header;
	Datum values[2];
	bool isnull[2] = {0};

	if (entry->last_position < scan->filter.floor)
		return;

	caller = MemoryContextSwitchTo(scan->segment_context);
	header = palloc(VARHDRSZ + sizeof(FuseEntry));
	SET_VARSIZE(header, VARHDRSZ + sizeof(FuseEntry));
	memcpy(VARDATA(header), entry, sizeof(FuseEntry));
	values[0] = PointerGetDatum(header);
	values[1] = PointerGetDatum(fuse_entry_payload(row));
	tuplestore_putvalues(scan->queue, scan->queue_slot->tts_tupleDescriptor, values, isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->segment_context);
}

void
fuse_segment_scan_prune(FuseSegmentScan *scan, FuseSegmentPruning *pruning, FusePruningMode mode)
{
	scan->pruning = pruning;
	scan->mode = mode;
}

/* Decodes the next segment of the queue.  Returns false if there is none. */
static bool
next_segment(FuseSegmentScan *scan)
{
	const FuseSegmentScanFilter *filter = &scan->filter;
	TupleTableSlot *slot = scan->queue_slot;
	MemoryContext caller;
	FuseEntry entry;

	ExecClearTuple(slot);
	MemoryContextReset(scan->segment_context);
	scan->segment = NULL;
	if (!tuplestore_gettupleslot(scan->queue, true, false, slot))
		return false;

	caller = MemoryContextSwitchTo(scan->segment_context);
	slot_getallattrs(slot);
	memcpy(&entry, VARDATA_ANY(DatumGetPointer(slot->tts_values[0])), sizeof(FuseEntry));

	/* The payload is copied because a tuple does not align it as its decoder needs. */
	scan->segment = fuse_segment_decode(&entry, DatumGetByteaPCopy(slot->tts_values[1]));
	MemoryContextSwitchTo(caller);

	scan->first_cid = filter->after ? fuse_point_limit(filter->after, entry.added) : 0;
	scan->end_cid = fuse_point_limit(filter->before, entry.added);
	scan->next_block = 0;
	return true;
}

/* Whether the filter's set has a member within a block's span. */
static bool
block_may_have_members(FuseSegmentScan *scan, const FuseBlock *block)
{
	return scan->filter.set != NULL &&
		   fuse_position_set_list(scan->filter.set, block->first_position, block->last_position,
								  scan->positions, 1) > 0;
}

/* The bitmap of the open block's rows that are in the filter's set. */
static uint64 *
mark_members(FuseSegmentScan *scan)
{
	const FuseBlock *block = scan->block;
	uint64 *bitmap = palloc0((block->row_count + 63) / 64 * sizeof(uint64));
	FusePosition from = block->first_position;
	int count;

	while ((count = fuse_position_set_list(scan->filter.set, from, block->last_position,
										   scan->positions, FUSE_BATCH_ROWS)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		fuse_block_mark(scan->batch.reader, scan->positions, count, bitmap);
		from = scan->positions[count - 1] + 1;
	}
	return bitmap;
}

static inline int
count_pruners(const FuseSegmentScan *scan)
{
	return scan->mode == FUSE_PRUNING_OFF ? 0 : scan->pruning->count;
}

/* Judges a block of the current segment by the manifest alone, and returns whether to skip it. */
static bool
judge_block(FuseSegmentScan *scan, const FuseBlock *block)
{
	int count = block->format == FUSE_BLOCK_PARQUET ? count_pruners(scan) : 0;

	scan->block_is_pruned = scan->block_is_counted = false;
	for (int i = 0; i < count && !scan->block_is_pruned; i++)
		scan->block_is_pruned =
			fuse_prune_stats(scan->pruning->pruners[i], block->stats) != FUSE_MAYBE;
	if (scan->pruning != NULL)
		scan->pruning->blocks_met++;
	return scan->block_is_pruned && scan->mode == FUSE_PRUNING_SKIPS;
}

/* The same for a row group of the open block. */
static bool
judge_group(FuseSegmentScan *scan, int group)
{
	scan->group_is_pruned = scan->block_is_pruned;
	for (int i = 0; i < count_pruners(scan) && !scan->group_is_pruned; i++)
		scan->group_is_pruned =
			fuse_prune_group(scan->pruning->pruners[i], scan->batch.reader, group) != FUSE_MAYBE;
	if (scan->pruning != NULL && !scan->group_is_pruned && !scan->block_is_counted)
	{
		scan->pruning->blocks_read++;
		scan->block_is_counted = true;
	}
	return scan->group_is_pruned && scan->mode == FUSE_PRUNING_SKIPS;
}

/* The same for the current batch, by its pages. */
static bool
judge_batch(FuseSegmentScan *scan)
{
	FuseSegmentScanBatch *batch = &scan->batch;

	batch->is_pruned = scan->group_is_pruned;
	for (int i = 0; i < count_pruners(scan) && !batch->is_pruned; i++)
		batch->is_pruned = fuse_prune_batch(scan->pruning->pruners[i], batch->reader,
											batch->first_row, batch->count) != FUSE_MAYBE;
	return batch->is_pruned && scan->mode == FUSE_PRUNING_SKIPS;
}

/* Opens the next block that can have a wanted row.  Returns false if there is none. */
static bool
next_block(FuseSegmentScan *scan)
{
	const FuseBlock *block;
	bool has_members;
	MemoryContext caller;

	MemoryContextReset(scan->block_context);
	scan->block = NULL;
	do
	{
		CHECK_FOR_INTERRUPTS();
		while (scan->segment == NULL || scan->next_block == scan->segment->entry.block_count)
		{
			if (!next_segment(scan))
				return false;
		}
		block = &scan->segment->blocks[scan->next_block++];
		has_members = block_may_have_members(scan, block);
	} while ((scan->filter.in_set && !has_members) || judge_block(scan, block));

	caller = MemoryContextSwitchTo(scan->block_context);
	scan->block = block;
	scan->batch.reader = fuse_block_open(scan->rel, block);
	scan->members = has_members ? mark_members(scan) : NULL;
	MemoryContextSwitchTo(caller);

	scan->next_group = 0;
	scan->next_row = scan->group_end = 0;
	return true;
}

/* Moves to the next batch, whatever rows it has.  Returns false if there is none. */
static bool
next_batch(FuseSegmentScan *scan)
{
	FuseSegmentScanBatch *batch = &scan->batch;

	while (scan->next_row == scan->group_end)
	{
		int32 count;

		if ((scan->block == NULL || scan->group_end == scan->block->row_count) && !next_block(scan))
			return false;
		fuse_block_group(batch->reader, scan->next_group++, &scan->next_row, &count);
		scan->group_end = scan->next_row + count;
		if (judge_group(scan, scan->next_group - 1))
			scan->next_row = scan->group_end;
	}
	batch->first_row = scan->next_row;
	batch->count = Min(FUSE_BATCH_ROWS, scan->group_end - scan->next_row);
	scan->next_row += batch->count;
	return true;
}

/* Whether any row of the batch is in the filter's set. */
static bool
batch_has_members(const FuseSegmentScan *scan)
{
	const FuseSegmentScanBatch *batch = &scan->batch;

	if (scan->members == NULL)
		return false;
	for (int w = batch->first_row / 64; w <= (batch->first_row + batch->count - 1) / 64; w++)
	{
		if (scan->members[w] != 0)
			return true;
	}
	return false;
}

/* Selects the batch's rows that were written between the points, and are above the floor. */
static void
select_written(FuseSegmentScan *scan)
{
	FuseSegmentScanBatch *batch = &scan->batch;
	FuseSelection *selection = &batch->selection;
	FuseVector vector;
	const FusePosition *positions;

	if (scan->first_cid == 0 && scan->end_cid == InvalidCommandId &&
		scan->block->first_position >= scan->filter.floor)
	{
		fuse_selection_fill(selection, batch->count, NULL);
		return;
	}

	fuse_block_read(batch->reader, FUSE_ATTR_POSITION, batch->first_row, batch->count, NULL,
					&vector);
	positions = vector.values;
	selection->count = 0;
	for (int i = 0; i < batch->count; i++)
	{
		CommandId cid = fuse_segment_command(scan->segment, positions[i]);

		if (cid >= scan->first_cid && cid < scan->end_cid && positions[i] >= scan->filter.floor)
			selection->rows[selection->count++] = i;
	}
}

/* Narrows the selection to the members of the set, or to the others. */
static void
select_by_membership(FuseSegmentScan *scan)
{
	FuseSelection *selection = &scan->batch.selection;
	int kept = 0;

	for (int i = 0; i < selection->count; i++)
	{
		int32 row = scan->batch.first_row + selection->rows[i];
		bool member = (scan->members[row / 64] >> (row % 64)) & 1;

		scan->members_met += member;
		selection->rows[kept] = selection->rows[i];
		kept += member == scan->filter.in_set;
	}
	selection->count = kept;
}

FuseSegmentScanBatch *
fuse_segment_scan_next(FuseSegmentScan *scan)
{
	while (next_batch(scan))
	{
		bool has_members = batch_has_members(scan);

		CHECK_FOR_INTERRUPTS();
		if ((scan->filter.in_set && !has_members) || judge_batch(scan))
			continue;
		select_written(scan);
		if (has_members)
			select_by_membership(scan);
		if (scan->batch.selection.count > 0)
			return &scan->batch;
	}
	return NULL;
}

/* Lets the caller check that the segments held every member. */
int64
fuse_segment_scan_members_met(const FuseSegmentScan *scan)
{
	return scan->members_met;
}
