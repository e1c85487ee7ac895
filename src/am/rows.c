/*
 * rows.c
 *		The callbacks that write, lock and fetch single rows.
 *
 * They translate between TIDs and positions, and keep the statistics.  The rules are in
 * table/write/modify.c and table/read/fetch.c.
 */
#include "postgres.h"

#include "am/am.h"
#include "am/slot.h"
#include "compat.h"
#include "table/read/fetch.h"
#include "table/table.h"
#include "table/write/commit.h"
#include "table/write/modify.h"

static void
insert_speculative(Relation rel, TupleTableSlot *slot, CommandId cid, int options,
				   struct BulkInsertStateData *bulk, uint32 token)
{
	fuse_slot_identify_written(slot, rel, fuse_insert(rel, slot, cid, token), cid, false);
	pgstat_count_heap_insert(rel, 1);
}

static void
insert_row(Relation rel, TupleTableSlot *slot, CommandId cid, int options,
		   struct BulkInsertStateData *bulk)
{
	insert_speculative(rel, slot, cid, options, bulk, 0);
}

static void
complete_speculative(Relation rel, TupleTableSlot *slot, uint32 token, bool succeeded)
{
	fuse_insert_decide(rel, fuse_tid_to_position(&slot->tts_tid), succeeded);
	if (!succeeded)
		pgstat_count_heap_delete(rel);
}

static void
insert_rows(Relation rel, TupleTableSlot **slots, int nslots, CommandId cid, int options,
			struct BulkInsertStateData *bulk)
{
	for (int i = 0; i < nslots; i++)
		insert_row(rel, slots[i], cid, options, bulk);
}

/*
 * The transient table of a rewrite is about to give up its storage.  Other tables keep their rows
 * buffered: COPY calls this whenever it moves on from a partition.
 */
static void
finish_bulk_insert(Relation rel, int options)
{
	if (OidIsValid(rel->rd_rel->relrewrite))
		fuse_transaction_flush_table(rel);
}

static FuseModification
modification(ItemPointer tid, CommandId cid, Snapshot crosscheck, bool wait,
			 TM_FailureData *failure)
{
	return (FuseModification){.position = fuse_tid_to_position(tid),
							  .cid = cid,
							  .crosscheck = crosscheck,
							  .wait_policy = wait ? LockWaitBlock : LockWaitSkip,
							  .failure = failure};
}

static TM_Result
delete_row(Relation rel, ItemPointer tid, CommandId cid, Snapshot snapshot, Snapshot crosscheck,
		   bool wait, TM_FailureData *failure, bool changing_partition)
{
	FuseModification change = modification(tid, cid, crosscheck, wait, failure);
	TM_Result result = fuse_delete(rel, &change, changing_partition);

	if (result == TM_Ok)
		pgstat_count_heap_delete(rel);
	return result;
}

static TM_Result
update_row(Relation rel, ItemPointer tid, TupleTableSlot *slot, CommandId cid, Snapshot snapshot,
		   Snapshot crosscheck, bool wait, TM_FailureData *failure, LockTupleMode *mode,
		   TU_UpdateIndexes *update_indexes)
{
	FuseModification change = modification(tid, cid, crosscheck, wait, failure);
	TM_Result result = fuse_update(rel, &change, slot);

	*mode = change.mode;
	*update_indexes = result == TM_Ok ? TU_All : TU_None;
	if (result == TM_Ok)
	{
		fuse_slot_identify_written(slot, rel, change.result_position, cid, change.was_locked);
		pgstat_count_heap_update(rel, false, true);
		if (change.repeats_keys && change.result_position > change.position &&
			fuse_am_index_unchecked(rel, slot))
			*update_indexes = TU_None;
	}
	return result;
}

static TM_Result
lock_row(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot, CommandId cid,
		 LockTupleMode mode, LockWaitPolicy wait_policy, uint8 flags, TM_FailureData *failure)
{
	FuseModification change = modification(tid, cid, InvalidSnapshot, true, failure);
	FuseLocation location;
	TM_Result result;

	change.mode = mode;
	change.wait_policy = wait_policy;
	result = fuse_lock(rel, &change, (flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION) != 0);

	/* Callers go on with this TID, and look at the row even when they didn't get it. */
	if (failure->traversed)
		fuse_position_to_tid(change.result_position, tid);
	if (fuse_locate(rel, change.result_position, NULL, &location))
		fuse_slot_store(slot, rel, &location);
	else
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("attempted to lock invisible tuple")));
	return result;
}

static bool
fetch_row(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
	FuseLocation location;

	if (fuse_fetch(rel, fuse_tid_to_position(tid), snapshot, &location) != FUSE_ROW_VISIBLE)
		return false;
	fuse_slot_store(slot, rel, &location);
	return true;
}

static bool
row_satisfies_snapshot(Relation rel, TupleTableSlot *slot, Snapshot snapshot)
{
	FuseLocation location;

	return fuse_fetch(rel, fuse_tid_to_position(&slot->tts_tid), snapshot, &location) ==
		   FUSE_ROW_VISIBLE;
}

static bool
tid_is_valid(TableScanDesc scan, ItemPointer tid)
{
	return fuse_tid_to_position(tid) != 0;
}

static void
get_latest_tid(TableScanDesc scan, ItemPointer tid)
{
	fuse_position_to_tid(
		fuse_latest_version(scan->rs_rd, fuse_tid_to_position(tid), scan->rs_snapshot), tid);
}

void
fuse_am_define_rows(TableAmRoutine *am)
{
	am->tuple_insert = insert_row;
	am->tuple_insert_speculative = insert_speculative;
	am->tuple_complete_speculative = complete_speculative;
	am->multi_insert = insert_rows;
	am->finish_bulk_insert = finish_bulk_insert;
	am->tuple_delete = delete_row;
	am->tuple_update = update_row;
	am->tuple_lock = lock_row;
	am->tuple_fetch_row_version = fetch_row;
	am->tuple_satisfies_snapshot = row_satisfies_snapshot;
	am->tuple_tid_valid = tid_is_valid;
	am->tuple_get_latest_tid = get_latest_tid;
}
