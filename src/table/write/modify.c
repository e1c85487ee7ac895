/*
 * modify.c
 *		Inserting, deleting, updating and locking rows, with heap's rules and results.
 *
 * An insertion buffers a row at a new position.  A deletion or a lock is a claim on a position.  An
 * update is both: its claim names the new version as the successor, which is how READ COMMITTED
 * finds the row to check again.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "table/pending/buffer.h"
#include "table/table.h"
#include "table/write/claim.h"
#include "table/write/flush.h"
#include "table/write/modify.h"
#include "table/pending/sealed.h"

static FusePending *
begin_write(Relation rel)
{
	if (IsParallelWorker())
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("cannot modify rows in a parallel worker")));
	return fuse_pending_get(rel);
}

/*
 * Buffers a row version.  Others may come across it through an index before we commit, and then
 * learn of it from its reservation.  Without one it goes to the manifest at once, in a segment of
 * its own.
 */
static void
write_version(FusePending *pending, Relation rel, TupleTableSlot *slot, FusePosition position,
			  FusePosition row_id, CommandId cid)
{
	int traits = rel->rd_rel->relhasindex ? fuse_table_index_traits(rel) : 0;
	TupleTableSlot *preview = (traits & FUSE_HAS_EXCLUSION) != 0 ? slot : NULL;
	bool at_once;

	slot_getallattrs(slot);
	at_once = traits != 0 && !fuse_reserve(pending, rel, position, preview);
	if (at_once)
		fuse_pending_flush(pending, rel, false);
	fuse_buffer_append(pending, rel, slot->tts_values, slot->tts_isnull, position, row_id, cid);
	if (at_once)
		fuse_pending_flush(pending, rel, false);
}

FusePosition
fuse_insert(Relation rel, TupleTableSlot *slot, CommandId cid, uint32 token)
{
	FusePending *pending = begin_write(rel);
	FusePosition position = fuse_buffer_take_position(pending, rel);

	CheckForSerializableConflictIn(rel, NULL, InvalidBlockNumber);
	if (token != 0)
		fuse_speculation_set(pending->storage, position, token);
	write_version(pending, rel, slot, position, position, cid);
	if (token == 0)
		fuse_pending_note(pending, FUSE_OP_INSERT);
	return position;
}

static int
compare_blocks(const ListCell *a, const ListCell *b)
{
	FusePosition first = ((const FuseBlock *) lfirst(a))->first_position;
	FusePosition second = ((const FuseBlock *) lfirst(b))->first_position;

	return (first > second) - (first < second);
}

/* Buffered rows are sealed and unused positions given up, so that the transaction's positions keep ascending. */
static void
adopt_blocks(Relation rel, List *blocks, CommandId cid, FuseOperation operation)
{
	FusePending *pending = begin_write(rel);
	ListCell *cell;

	CheckForSerializableConflictIn(rel, NULL, InvalidBlockNumber);
	fuse_buffer_seal(pending, rel);
	fuse_buffer_return_positions(pending, rel);
	list_sort(blocks, compare_blocks);
	foreach(cell, blocks)
		fuse_sealed_adopt(pending, lfirst(cell), cid);
	fuse_pending_note(pending, operation);
	if (rel->rd_rel->relhasindex ||
		pending->sealed_count >= fuse_table_write_options(rel).block_per_segment)
		fuse_pending_flush(pending, rel, false);
}

void
fuse_insert_blocks(Relation rel, List *blocks, CommandId cid)
{
	adopt_blocks(rel, blocks, cid, FUSE_OP_INSERT);
}

void
fuse_write_successor_blocks(Relation rel, List *blocks, CommandId cid)
{
	adopt_blocks(rel, blocks, cid, FUSE_OP_UPDATE);
}

void
fuse_write_successor(Relation rel, TupleTableSlot *slot, FusePosition position, FusePosition row_id,
					 CommandId cid)
{
	write_version(begin_write(rel), rel, slot, position, row_id, cid);
}

static bool
remove_lone_row(const FuseEntry *entry, FuseEntryRow *row, void *removed)
{
	if (entry->added != fuse_current_xid() || entry->row_count != 1)
		return true;
	fuse_manifest_remove(FUSE_MANIFEST_SEGMENTS, entry);
	*(bool *) removed = true;
	return false;
}

/* Takes back a row that write_version() sent to the manifest. */
static void
withdraw_registered(FusePending *pending, Relation rel, FusePosition position)
{
	bool removed = false;
	FuseSight sight;

	fuse_sight_begin(&sight, NULL);
	fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, pending->storage, &sight, position, position,
						 remove_lone_row, &removed);
	fuse_sight_end(&sight);
	fuse_locate_forget();

	/* An index expression ran a statement that flushed the buffer. */
	if (!removed)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not withdraw a conflicting row from table \"%s\"",
							   RelationGetRelationName(rel))));
}

void
fuse_insert_decide(Relation rel, FusePosition position, bool keep)
{
	FusePending *pending = begin_write(rel);

	if (keep)
		fuse_pending_note(pending, FUSE_OP_INSERT);
	else if (fuse_buffer_withdraw(pending, position))
		fuse_unreserve(pending, position);
	else
		withdraw_registered(pending, rel, position);
	fuse_speculation_set(pending->storage, position, 0);
}

static void
describe_failure(FuseModification *change, FusePosition position, const FuseClaims *found,
				 TM_Result result)
{
	TM_FailureData *failure = change->failure;

	if (found->mark.successor == FUSE_MOVED_PARTITIONS)
		ItemPointerSetMovedPartitions(&failure->ctid);
	else
		fuse_position_to_tid(found->mark.successor > 0 ? found->mark.successor : position,
							 &failure->ctid);
	failure->xmax = (TransactionId) found->deleter;
	failure->cmax = result == TM_SelfModified ? found->mark.cid : InvalidCommandId;
}

/* Finds a version to claim; false if it was never there, or a later command of ours wrote it. */
static bool
locate_target(Relation rel, FusePosition position, CommandId cid, FuseLocation *location)
{
	return fuse_locate(rel, position, NULL, location) &&
		   !TransactionIdIsValid(location->in_flight) &&
		   !(location->xid != 0 && location->xid == fuse_current_xid() && location->cid >= cid);
}

static void
report_invisible(const char *verb)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("attempted to %s invisible tuple", verb)));
}

/* The part that deleting and updating share. */
static TM_Result
claim_to_delete(FusePending *pending, Relation rel, FuseModification *change,
				const FuseClaim *claim, const char *verb)
{
	FuseClaims found = {0};
	FuseLocation location;
	ItemPointerData tid;
	TM_Result result = TM_Updated;

	if (change->crosscheck == InvalidSnapshot ||
		fuse_locate(rel, claim->position, change->crosscheck, &location))
		result = fuse_claim(pending, rel, claim, &found);

	if (result == TM_Invisible)
		report_invisible(verb);
	if (result != TM_Ok)
	{
		describe_failure(change, claim->position, &found, result);
		return result == TM_WouldBlock ? TM_BeingModified : result;
	}

	change->was_locked = found.own_modes != 0;
	fuse_position_to_tid(claim->position, &tid);
	CheckForSerializableConflictIn(rel, &tid, ItemPointerGetBlockNumber(&tid));
	return TM_Ok;
}

/* Deletes a version without noting the operation. */
static TM_Result
delete_version(FusePending *pending, Relation rel, FuseModification *change, bool moved_partitions)
{
	FuseClaim claim = {.position = change->position,
					   .mode = FUSE_CLAIM_DELETE,
					   .cid = change->cid,
					   .successor = moved_partitions ? FUSE_MOVED_PARTITIONS : FUSE_NO_SUCCESSOR,
					   .wait_policy = change->wait_policy,
					   .purpose = XLTW_Delete};
	FuseLocation location;

	if (!locate_target(rel, claim.position, claim.cid, &location))
		report_invisible("delete");
	claim.row_id = fuse_location_row_id(&location);
	return claim_to_delete(pending, rel, change, &claim, "delete");
}

TM_Result
fuse_delete(Relation rel, FuseModification *change, bool moved_partitions)
{
	FusePending *pending = begin_write(rel);
	TM_Result result = delete_version(pending, rel, change, moved_partitions);

	if (result == TM_Ok)
		fuse_pending_note(pending, FUSE_OP_DELETE);
	return result;
}

void
fuse_retract(Relation rel, FusePosition position, CommandId cid)
{
	TM_FailureData failure;
	FuseModification change = {
		.position = position, .cid = cid, .wait_policy = LockWaitBlock, .failure = &failure};

	if (delete_version(begin_write(rel), rel, &change, false) != TM_Ok)
		elog(ERROR, "row of locked table \"%s\" was already deleted", RelationGetRelationName(rel));
}

FusePosition
fuse_reinsert(Relation rel, TupleTableSlot *slot, FusePosition row_id, CommandId cid)
{
	FusePending *pending = begin_write(rel);
	FusePosition position = fuse_buffer_take_position(pending, rel);

	CheckForSerializableConflictIn(rel, NULL, InvalidBlockNumber);
	write_version(pending, rel, slot, position, row_id, cid);
	return position;
}

/* Whether the slot differs from the stored row in a column that a foreign key could reference. */
static bool
changes_key(Relation rel, const FuseLocation *location, const Bitmapset *keys, TupleTableSlot *slot)
{
	TupleDesc desc = RelationGetDescr(rel);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse key comparison", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));
	Bitmapset *wanted = NULL;
	bool changed = false;

	for (int i = -1; (i = bms_next_member(keys, i)) >= 0;)
		wanted = bms_add_member(wanted, i + FirstLowInvalidHeapAttributeNumber);
	fuse_location_fetch(rel, location, wanted, values, isnull);

	for (int attnum = -1; !changed && (attnum = bms_next_member(wanted, attnum)) >= 0;)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, attnum - 1);
		bool new_isnull;
		Datum value = slot_getattr(slot, attnum, &new_isnull);

		changed = new_isnull != isnull[attnum - 1] ||
				  (!new_isnull &&
				   !datum_image_eq(value, values[attnum - 1], attr->attbyval, attr->attlen));
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return changed;
}

TM_Result
fuse_update(Relation rel, FuseModification *change, TupleTableSlot *slot)
{
	FusePending *pending = begin_write(rel);
	Bitmapset *keys = RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_KEY);
	FuseClaim claim = {.position = change->position,
					   .cid = change->cid,
					   .wait_policy = change->wait_policy,
					   .purpose = XLTW_Update};
	FuseLocation location;
	TM_Result result;
	bool has_keys = keys != NULL;
	bool key_changed;

	if (!locate_target(rel, claim.position, claim.cid, &location))
		report_invisible("update");
	claim.row_id = fuse_location_row_id(&location);
	key_changed = has_keys && changes_key(rel, &location, keys, slot);
	bms_free(keys);

	change->mode = key_changed ? LockTupleExclusive : LockTupleNoKeyExclusive;
	claim.mode = key_changed ? FUSE_CLAIM_DELETE : FUSE_CLAIM_UPDATE;
	claim.successor = fuse_buffer_take_position(pending, rel);

	result = claim_to_delete(pending, rel, change, &claim, "update");
	if (result != TM_Ok)
	{
		fuse_buffer_untake_position(pending, claim.successor);
		return result;
	}

	write_version(pending, rel, slot, claim.successor, claim.row_id, claim.cid);
	fuse_pending_note(pending, FUSE_OP_UPDATE);
	change->result_position = claim.successor;
	change->repeats_keys = has_keys && !key_changed && claim.row_id != claim.position;
	return TM_Ok;
}

/*
 * Judges a version that locking reached as a successor, and that we wrote or deleted ourselves.
 * The executor tells this command's doing from a trigger's by the writer of the last version.
 */
static TM_Result
judge_own_version(FuseStorageId storage, const FuseLocation *location, FuseClaims *found)
{
	fuse_locate_claims(storage, location->position, NULL, 0, found);
	if (found->deleter != 0)
		return found->mark.successor != FUSE_NO_SUCCESSOR ? TM_Updated : TM_Deleted;

	found->deleter = location->xid;
	found->mark.cid = location->cid;
	return TM_SelfModified;
}

TM_Result
fuse_lock(Relation rel, FuseModification *change, bool follow)
{
	FusePending *pending = begin_write(rel);
	FuseClaim claim = {.position = change->position,
					   .mode = (FuseClaimMode) change->mode,
					   .cid = change->cid,
					   .wait_policy = change->wait_policy,
					   .purpose = XLTW_Lock};

	change->failure->traversed = false;
	for (;;)
	{
		FuseClaims found = {0};
		FuseLocation location;
		TM_Result result = TM_Invisible;

		change->result_position = claim.position;
		if (locate_target(rel, claim.position, claim.cid, &location))
		{
			claim.row_id = fuse_location_row_id(&location);
			result = fuse_claim(pending, rel, &claim, &found);
		}
		if (result == TM_Ok)
			return TM_Ok;

		if (change->failure->traversed && (result == TM_Invisible || result == TM_SelfModified))
			result = judge_own_version(pending->storage, &location, &found);
		describe_failure(change, claim.position, &found, result);
		if (result != TM_Updated || !follow)
			return result;

		if (found.mark.successor == FUSE_MOVED_PARTITIONS)
			ereport(
				ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg(
					 "tuple to be locked was already moved to another partition due to concurrent update")));
		change->failure->traversed = true;
		claim.position = found.mark.successor;
		CHECK_FOR_INTERRUPTS();
	}
}
