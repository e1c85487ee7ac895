/*
 * erase.c
 *		Taking deleted rows out of a table and its history alike: PURGE HISTORY and VACUUM FULL.
 *
 * Compaction drops dead rows too, but its old blocks stay for the points before it.  Here we rewrite
 * in the same way, and then pretend that the table was always stored so: the old entries are deleted
 * at once, and the new ones are frozen, which makes every point see them.  That is right for each
 * point that sees all of the writes which went into them.  VACUUM FULL takes in no others, and PURGE
 * HISTORY refuses the points that don't.
 *
 * Running transactions need no care.  They read the manifests through their own snapshots, which
 * still see the old rows and not the new, and vacuum keeps the blocks for as long.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/cutoff.h"
#include "catalog/journal/pack.h"
#include "maintenance/compact/rewrite.h"
#include "maintenance/progress.h"
#include "maintenance/vacuum/auto_vacuum.h"
#include "maintenance/vacuum/erase.h"
#include "maintenance/vacuum/expire.h"
#include "maintenance/vacuum/space.h"
#include "store/metapage.h"
#include "subtransaction.h"
#include "table/block/stats.h"
#include "table/cluster/key.h"
#include "table/read/locate.h"
#include "table/table.h"

typedef struct Erasure
{
	Relation rel;
	FuseRewrite *rewrite;
	bool purges; /* dropped columns go too, and all of the history */

	/* The first positions of the segments to replace. */
	FusePosition *firsts;
	int64 count;
	int64 capacity;
} Erasure;

static bool
has_column(const FuseBlock *block, AttrNumber attnum)
{
	if (block->format == FUSE_BLOCK_PARQUET)
		return fuse_stats_find(block->stats, attnum, &(FuseColumnStats){0});

	for (int i = 0; i < block->row_count; i++)
	{
		if (!heap_attisnull(&(HeapTupleData){.t_data = block->rows[i].tuple}, attnum, NULL))
			return true;
	}
	return false;
}

/* An inherited block may have columns that its writer had dropped, of which we know nothing. */
static bool
may_have_dropped_column(TupleDesc desc, const FuseBlock *block)
{
	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->attisdropped && has_column(block, i + 1))
			return true;
	}
	return block->inherited;
}

static bool
must_rewrite(const FuseSegment *segment, const FuseBlock *block, void *arg)
{
	const Erasure *erasure = arg;

	return (erasure->purges && may_have_dropped_column(RelationGetDescr(erasure->rel), block)) ||
		   fuse_rewrite_dead_rows(erasure->rewrite, segment, block) > 0;
}

/* Lists a segment if one of its blocks must be rewritten. */
static void
survey_segment(const FuseSegment *segment, void *arg)
{
	Erasure *erasure = arg;

	for (int i = 0; i < segment->entry.block_count; i++)
	{
		if (!must_rewrite(segment, &segment->blocks[i], erasure))
			continue;
		if (erasure->count == erasure->capacity)
			erasure->firsts =
				repalloc_huge(erasure->firsts, (erasure->capacity *= 2) * sizeof(FusePosition));
		erasure->firsts[erasure->count++] = segment->entry.first_position;
		return;
	}
}

/* Carries out the erasure's rewrite, and ends it. */
static void
rewrite_blocks(Erasure *erasure, FuseOperation operation)
{
	Oid relid = RelationGetRelid(erasure->rel);

	erasure->capacity = 64;
	erasure->firsts = palloc(erasure->capacity * sizeof(FusePosition));
	fuse_progress_begin(relid, FUSE_PROGRESS_COMPACT);
	fuse_progress_phase("choosing blocks", 0);
	fuse_rewrite_survey(erasure->rewrite, survey_segment, erasure);
	qsort(erasure->firsts, erasure->count, sizeof(FusePosition), fuse_compare_positions);

	fuse_progress_phase("rewriting segments", erasure->count);
	if (erasure->count > 0 && fuse_cluster_key_text(relid) != NULL)
		fuse_rewrite_replace_sorted(erasure->rewrite, erasure->firsts, erasure->count, must_rewrite,
									erasure);
	else
		fuse_rewrite_replace(erasure->rewrite, erasure->firsts, erasure->count, must_rewrite,
							 erasure);
	(void) fuse_rewrite_end(erasure->rewrite, operation);
	fuse_progress_end();
	pfree(erasure->firsts);
}

/* Deletes an entry that the erasure has replaced, and freezes one that took the place of others. */
static bool
backdate_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	const Erasure *erasure = arg;
	FuseXid own = fuse_current_xid();

	if (entry->retired != 0)
	{
		if (erasure->purges || entry->retired == own)
			fuse_manifest_remove(entry->manifest, entry);
	}
	else if (entry->added_by == FUSE_CAUSE_COMPACTION && entry->added != FUSE_FROZEN_XID &&
			 (erasure->purges || entry->added == own))
	{
		/* Caches go by an entry's name, so its number must be new.  A position always is. */
		fuse_manifest_freeze(
			entry->manifest, entry,
			(int32) (fuse_metapage_take_positions(erasure->rel, 1) & PG_INT32_MAX));
	}
	return true;
}

static bool
remove_pack(const FusePack *pack, FusePackRow *row, void *arg)
{
	if (((const Erasure *) arg)->purges || pack->folder == fuse_current_xid())
		fuse_pack_remove(row);
	return true;
}

static void
backdate_entries(Erasure *erasure)
{
	FuseStorageId storage = fuse_table_storage(erasure->rel);

	fuse_manifest_all(FUSE_MANIFEST_SEGMENTS, storage, SnapshotSelf, backdate_entry, erasure);
	fuse_manifest_all(FUSE_MANIFEST_DELETIONS, storage, SnapshotSelf, backdate_entry, erasure);
	fuse_packs_all(storage, SnapshotSelf, FUSE_ITEM_SEGMENT, remove_pack, erasure);
	fuse_packs_all(storage, SnapshotSelf, FUSE_ITEM_DELETION, remove_pack, erasure);
	fuse_packs_all(storage, SnapshotSelf, FUSE_PACK_MOVED, remove_pack, erasure);
	fuse_locate_forget();
}

/*
 * Base backups, standbys and other databases name a table's objects too, and count on them for its
 * retention.  So where there are any, the old blocks become history as after a compaction.  Under a
 * period that takes a snapshot, since upkeep expires along with the commit before it.
 */
void
fuse_erase_expired_rows(Relation rel)
{
	FuseRetention retention = fuse_table_retention(rel);
	bool by_time = retention.snapshots_to_keep == 0;
	bool keeps_objects = (by_time ? retention.hours > 0 : retention.snapshots_to_keep > 1) &&
						 fuse_object_directories(rel) != NIL;
	Erasure erasure = {rel};
	FusePoint *common;

	fuse_expire(rel, FUSE_EXPIRE_ALONE, &(FuseVacuumReport){0}, &common);
	erasure.rewrite = fuse_rewrite_begin_within(rel, common);
	rewrite_blocks(&erasure, keeps_objects && by_time ? FUSE_OP_COMPACT : FUSE_OP_UPKEEP);
	if (erasure.count > 0 && !keeps_objects)
		backdate_entries(&erasure);
}

static void
rewrite_exclusively(void *rel)
{
	rewrite_blocks(&(Erasure){rel, fuse_rewrite_begin_exclusive(rel), .purges = true},
				   FUSE_OP_COMPACT);
}

/*
 * The rewrite runs in a subtransaction, to get another xid than the transaction's own writes.  A
 * writer with an older snapshot must still find those, and it would take a manifest row that its
 * own inserter has removed for a withdrawn one.
 */
void
fuse_erase_deleted_rows(Relation rel)
{
	ErrorData *error = fuse_try(rewrite_exclusively, rel);

	if (error != NULL)
		ReThrowError(error);
}

void
fuse_erase_history(Relation rel)
{
	FuseStorageId storage = fuse_table_storage(rel);
	FuseCommit *last = fuse_history_last(storage, SnapshotSelf, DT_NOEND);
	TimestampTz now = GetCurrentTimestamp();

	Assert(CheckRelationLockedByMe(rel, AccessExclusiveLock, true));

	backdate_entries(&(Erasure){rel, .purges = true});

	/* Refuse the past to the rest of this transaction.  Its commit then starts the new history. */
	fuse_storage_row_set_kept(storage, RelationGetRelid(rel),
							  last != NULL ? Max(last->time + 1, now) : now,
							  U64FromFullTransactionId(GetTopFullTransactionId()));
	fuse_start_history_at_commit(rel);
	fuse_purge_mark_set(storage);
}
