/*
 * recluster.c
 *		Rewriting blocks whose key ranges overlap into blocks whose ranges don't.
 *
 * A pile is a set of blocks that overlaps connect.  Sorting a whole pile leaves no overlap in it
 * and makes none outside it, so one pass is final however many keys are equal.  Deleted rows are
 * carried along, so no deletion entry changes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "maintenance/key_sort.h"
#include "maintenance/overlap.h"
#include "maintenance/progress.h"
#include "maintenance/recluster.h"
#include "table/locate.h"
#include "table/position_filter.h"
#include "table/table.h"
#include "table/transaction.h"
#include "table/view.h"

typedef struct Recluster
{
	Relation rel;
	FuseView *view;
	FuseOptions options;
	FuseClusterKey *key;
	FuseKeyedBlock *blocks; /* those that may take part */
	int count;
	List *replaced; /* FuseBlocks */
	List *written;	/* FuseBlocks */
	TupleTableSlot *slot;
	ExprContext *econtext; /* its memory has the slot's values */
} Recluster;

/* Puts a row of a block in the slot. */
static void
fetch_row(Recluster *work, FuseBlockReader *reader, int32 row)
{
	MemoryContext caller = MemoryContextSwitchTo(work->econtext->ecxt_per_tuple_memory);

	CHECK_FOR_INTERRUPTS();
	ExecClearTuple(work->slot);
	ResetExprContext(work->econtext);
	fuse_block_fetch(reader, row, NULL, work->slot->tts_values, work->slot->tts_isnull);
	ExecStoreVirtualTuple(work->slot);
	MemoryContextSwitchTo(caller);
}

/* Whether a visible row of the block meets the condition. */
static bool
has_match(Recluster *work, const FuseSegment *segment, const FuseBlock *block, ExprState *condition)
{
	FuseBlockReader *reader = fuse_block_open(work->rel, block);
	int32 nhidden;
	uint64 *hidden = fuse_view_hidden_rows(work->view, segment, block, reader, &nhidden);
	bool found = false;

	for (int32 row = 0; row < block->row_count && !found; row++)
	{
		if (hidden != NULL && (hidden[row / 64] >> (row % 64) & 1) != 0)
			continue;
		fetch_row(work, reader, row);
		found = ExecQual(condition, work->econtext);
	}
	if (hidden != NULL)
		pfree(hidden);
	fuse_block_close(reader);
	return found;
}

static ExprState *
prepare_condition(Relation rel, const char *text)
{
	if (check_enable_rls(RelationGetRelid(rel), InvalidOid, false) == RLS_ENABLED)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot recluster \"%s\" by a condition under row-level security",
							   RelationGetRelationName(rel))));
	return ExecInitQual(list_make1(expression_planner(fuse_cluster_condition_parse(rel, text))),
						NULL);
}

/* Lists the blocks that may take part.  The transaction's own writes must stay as they are. */
static void
list_candidates(Recluster *work, ExprState *condition)
{
	FuseView *view = work->view;
	int total = 0;

	for (int i = 0; i < view->nsegments; i++)
		total += view->segments[i]->entry.block_count;
	work->blocks = palloc(total * sizeof(FuseKeyedBlock));
	fuse_progress_phase("choosing blocks", total);

	for (int i = 0; i < view->nsegments; i++)
	{
		const FuseSegment *segment = view->segments[i];

		if (segment->entry.added == fuse_current_xid() &&
			segment->entry.added_by != FUSE_CAUSE_COMPACTION)
			continue;
		for (int j = 0; j < segment->entry.block_count; j++)
			if (condition == NULL || has_match(work, segment, &segment->blocks[j], condition))
				work->blocks[work->count++] = (FuseKeyedBlock){segment, &segment->blocks[j]};
		fuse_progress_advance(segment->entry.block_count);
	}
}

static void
read_block(Recluster *work, const FuseBlock *block, FuseKeySort *sort)
{
	FusePosition *positions = fuse_block_all_positions(work->rel, block);
	FuseBlockReader *reader = fuse_block_open(work->rel, block);

	for (int32 row = 0; row < block->row_count; row++)
	{
		HeapTuple tuple;

		fetch_row(work, reader, row);
		tuple = ExecCopySlotHeapTuple(work->slot);
		fuse_key_sort_put(sort, &(FuseRow){positions[row], fuse_block_row_id(reader, row),
										   tuple->t_data, tuple->t_len});
		heap_freetuple(tuple);
	}
	fuse_block_close(reader);
	pfree(positions);
}

/* Cuts the sorted rows, of which there are "left", into blocks. */
static void
write_blocks(Recluster *work, FuseKeySort *sort, int64 left)
{
	MemoryContext tuples = AllocSetContextCreate(CurrentMemoryContext, "fuse reclustered rows",
												 ALLOCSET_DEFAULT_SIZES);
	FuseRow *rows = palloc(Min(left, work->options.row_per_block) * sizeof(FuseRow));

	while (left > 0)
	{
		FuseBlock *block = palloc(sizeof(FuseBlock));
		int64 bytes = 0;
		int count = 0;

		while (count < work->options.row_per_block && bytes < work->options.block_size_threshold &&
			   count < left && fuse_key_sort_next(sort, &rows[count]))
		{
			FuseRow *row = &rows[count++];

			CHECK_FOR_INTERRUPTS();
			row->tuple = memcpy(MemoryContextAlloc(tuples, row->len), row->tuple, row->len);
			bytes += row->len - row->tuple->t_hoff;
		}
		fuse_block_write(work->rel, &work->options, rows, count, block);
		block->key_range = fuse_cluster_range_of(work->key, &rows[0], &rows[count - 1]);
		work->written = lappend(work->written, block);
		MemoryContextReset(tuples);
		fuse_progress_advance(count);
		left -= count;
	}
	MemoryContextDelete(tuples);
	pfree(rows);
}

static void
sort_blocks(Recluster *work, const FuseKeyedBlock *blocks, int count)
{
	FuseKeySort *sort = fuse_key_sort_begin(work->key);
	int64 rows = 0;

	fuse_progress_phase("sorting blocks", count);
	for (int i = 0; i < count; i++)
	{
		read_block(work, blocks[i].block, sort);
		rows += blocks[i].block->row_count;
		work->replaced = lappend(work->replaced, unconstify(FuseBlock *, blocks[i].block));
		fuse_progress_advance(1);
	}
	fuse_progress_phase("writing rows", rows);
	write_blocks(work, sort, rows);
	fuse_key_sort_end(sort);
}

/* The end of the pile that begins at "first". */
static int
pile_end(const Recluster *work, int first)
{
	FuseKeyValue reach = work->blocks[first].max;
	int end = first + 1;

	if (reach == NULL)
		return work->count;
	for (;
		 end < work->count && fuse_cluster_key_compare(work->key, work->blocks[end].min, reach) < 0;
		 end++)
	{
		if (fuse_cluster_key_compare(work->key, work->blocks[end].max, reach) > 0)
			reach = work->blocks[end].max;
	}
	return end;
}

static void
sort_piles(Recluster *work, bool final, int limit)
{
	int deepest = 0;
	int end;

	for (int i = 0; i < work->count; i++)
		if (work->blocks[i].depth > work->blocks[deepest].depth)
			deepest = i;

	for (int first = 0; first < work->count && limit > 0; first = end)
	{
		int count;

		end = pile_end(work, first);
		count = Min(end - first, limit);
		if ((final || (first <= deepest && deepest < end)) &&
			(count > 1 || work->blocks[first].min == NULL))
		{
			sort_blocks(work, &work->blocks[first], count);
			limit -= count;
		}
	}
}

/* Adds segments that have these FuseBlocks. */
static void
add_segments(Recluster *work, List *blocks, CommandId cid)
{
	for (int first = 0; first < list_length(blocks); first += work->options.block_per_segment)
	{
		int count = Min(list_length(blocks) - first, work->options.block_per_segment);
		FuseSegment segment = {.entry = {.storage = work->view->storage,
										 .added_cid = cid,
										 .added_by = FUSE_CAUSE_COMPACTION,
										 .block_count = count},
							   .blocks = palloc(count * sizeof(FuseBlock))};

		for (int i = 0; i < count; i++)
			segment.blocks[i] = *(FuseBlock *) list_nth(blocks, first + i);
		fuse_segment_add(work->rel, &segment);
	}
}

/* Retires the segments that had a replaced block, and adds what is left of them and the new. */
static void
replace_segments(Recluster *work)
{
	CommandId cid = GetCurrentCommandId(true);
	List *kept = NIL;

	for (int i = 0; i < work->view->nsegments; i++)
	{
		const FuseSegment *segment = work->view->segments[i];
		List *others = NIL;

		CHECK_FOR_INTERRUPTS();
		for (int j = 0; j < segment->entry.block_count; j++)
			if (!list_member_ptr(work->replaced, &segment->blocks[j]))
				others = lappend(others, &segment->blocks[j]);
		if (list_length(others) == segment->entry.block_count)
			continue;
		fuse_manifest_retire(FUSE_MANIFEST_SEGMENTS, &segment->entry, FUSE_CAUSE_COMPACTION, cid);
		kept = list_concat(kept, others);
	}
	add_segments(work, kept, cid);
	add_segments(work, work->written, cid);
	fuse_locate_forget();
	fuse_transaction_note(work->rel, FUSE_OP_RECLUSTER);
	CommandCounterIncrement();
}

void
fuse_recluster(Relation rel, bool final, const char *condition, int limit)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	Recluster work = {.rel = rel, .options = fuse_table_options(rel)};
	FuseClusterGuard guard;

	fuse_progress_begin(RelationGetRelid(rel), FUSE_PROGRESS_RECLUSTER);
	work.view = fuse_view_open(rel, snapshot);
	work.slot = MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsVirtual);
	work.econtext = CreateStandaloneExprContext();
	work.econtext->ecxt_scantuple = work.slot;

	/* The condition is the caller's, and runs as the caller. */
	list_candidates(&work, condition != NULL ? prepare_condition(rel, condition) : NULL);

	guard = fuse_cluster_enter(rel);
	work.key = fuse_cluster_key_require(rel);
	fuse_measure_overlaps(work.key, work.blocks, work.count);
	sort_piles(&work, final, limit);
	fuse_cluster_leave(guard);
	if (work.replaced != NIL)
		replace_segments(&work);

	ExecDropSingleTupleTableSlot(work.slot);
	FreeExprContext(work.econtext, true);
	fuse_view_close(work.view);
	UnregisterSnapshot(snapshot);
	fuse_progress_end();
}
