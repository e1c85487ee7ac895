/*
 * expire.c
 *		Deleting the manifest rows that neither retention nor a stream needs.
 *
 * A retired entry can go once every point that may still be read sees its retirement.  Running
 * queries need no thought here: they read the manifests through their own snapshots.
 *
 * Retirers hold a table lock until they commit, so a point that sees one sees all before it.  We
 * record the latest whose entries are gone, and that tells any point whether it can be read.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/age.h"
#include "catalog/iceberg.h"
#include "catalog/journal/pack.h"
#include "catalog/manifest/commit_store.h"
#include "catalog/manifest/history.h"
#include "catalog/options.h"
#include "catalog/stream.h"
#include "maintenance/progress.h"
#include "maintenance/vacuum/expire.h"
#include "maintenance/vacuum/stream_retention.h"
#include "table/clone/loans.h"
#include "table/read/locate.h"
#include "table/table.h"

TimestampTz
fuse_retention_start(Relation rel, bool committing)
{
	FuseRetention retention = fuse_table_retention(rel);
	FuseStorageId storage = fuse_table_storage(rel);
	int count = retention.snapshots_to_keep - committing;
	List *kept;

	if (retention.snapshots_to_keep == 0)
	{
		/* The snapshot that was in force when the period began is the table for a part of it. */
		kept =
			fuse_history_newest(storage, SnapshotSelf, fuse_age_period_start(retention.hours), 1);
		return kept != NIL ? ((FuseCommit *) linitial(kept))->time : 0;
	}
	if (count == 0)
		return DT_NOEND;
	if (retention.snapshots_to_keep == PG_INT32_MAX)
		return 0;

	kept = fuse_history_newest(storage, SnapshotSelf, DT_NOEND, count + 1);
	return list_length(kept) > count ? ((FuseCommit *) list_nth(kept, count - 1))->time : 0;
}

/* Stops at a listed commit, and notes its time. */
static bool
visit_until_listed(const FuseCommit *commit, void *time)
{
	*(TimestampTz *) time = commit->time;
	return !fuse_commit_is_listed(commit);
}

/*
 * The oldest point that retention keeps.  It also sees any unasked compactions that directly follow
 * the oldest kept commit.  They changed no row, and otherwise a table that nobody writes to would
 * keep the blocks that they replaced for ever.
 */
static FusePoint *
oldest_point(const FuseExpiry *expiry, const FusePoint *now)
{
	TimestampTz next;
	bool recorded;

	if (!fuse_history_visit(expiry->storage, expiry->snapshot, expiry->start, visit_until_listed,
							&next))
		return fuse_history_early_point(expiry->storage, expiry->snapshot, next);

	recorded = fuse_history_of(expiry->storage, expiry->snapshot, now->cut_xid) != NULL;
	return fuse_point_uncut(now, recorded || expiry->place == FUSE_EXPIRE_ALONE);
}

/* Whether retention and every stream are past a transaction. */
static bool
is_forgotten(const FuseExpiry *expiry, FuseXid xid)
{
	return fuse_point_sees_whole(expiry->forgotten, xid);
}

/* Keeps the latest of the transactions whose retired entries are gone. */
static void
note_purged(FuseExpiry *expiry, FuseXid retirer)
{
	FuseCommit *commit;
	TimestampTz time;

	if (retirer == expiry->last_retirer)
		return;
	expiry->last_retirer = retirer;

	commit = fuse_history_of(expiry->storage, expiry->snapshot, retirer);
	time = retirer == fuse_current_xid() ? DT_NOEND : commit != NULL ? commit->time : DT_NOBEGIN;
	if (time > expiry->purged_at)
	{
		expiry->purged = retirer;
		expiry->purged_at = time;
	}
}

/* Deletes an entry if nothing needs it. */
static bool
visit_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	FuseExpiry *expiry = arg;

	fuse_progress_advance(1);
	if (entry->added_by == FUSE_CAUSE_LOCK)
	{
		/* We see it, so its transaction has ended. */
		if (entry->added == fuse_current_xid())
			return true;
	}
	else if (entry->added_by == FUSE_CAUSE_TRUNCATE)
	{
		/* Only a later truncation makes one needless. */
		if (entry->last_position + 1 >= expiry->floor || !is_forgotten(expiry, entry->added))
			return true;
	}
	else if (entry->retired != 0 && is_forgotten(expiry, entry->retired))
		note_purged(expiry, entry->retired);
	else
		return true;

	fuse_manifest_remove(expiry->manifest, entry);
	expiry->report->segments += expiry->manifest == FUSE_MANIFEST_SEGMENTS;
	return true;
}

/* A fold's packs of entries go together.  One of commits goes when the last of those could. */
static bool
visit_pack(const FusePack *pack, FusePackRow *row, void *arg)
{
	FuseExpiry *expiry = arg;

	if (pack->kind == FUSE_ITEM_COMMIT
			? pack->high >= expiry->start || pack->last_xid >= fuse_point_xmin(expiry->forgotten)
			: !is_forgotten(expiry, pack->folder))
		return true;
	if (pack->kind == FUSE_ITEM_SEGMENT || pack->kind == FUSE_ITEM_DELETION)
		note_purged(expiry, pack->folder);
	if (pack->kind == FUSE_ITEM_SEGMENT)
		expiry->report->segments += pack->item_count;
	fuse_pack_remove(row);
	return true;
}

static void
remove_packs(FuseExpiry *expiry, char kind)
{
	fuse_packs_made_by(expiry->storage, expiry->snapshot, kind, 0, expiry->forgotten->xmax, 0,
					   PG_INT64_MAX, visit_pack, expiry);
}

static void
remove_entries(FuseExpiry *expiry, FuseManifest manifest)
{
	expiry->manifest = manifest;
	fuse_progress_phase(
		manifest == FUSE_MANIFEST_SEGMENTS ? "expiring segments" : "expiring deletions", 0);
	fuse_manifest_rows_before(manifest, expiry->storage, expiry->snapshot, expiry->forgotten->xmax,
							  visit_entry, expiry);
	remove_packs(expiry, FUSE_ITEM_KIND(manifest));
}

/* Streams order their batches by commit time, so they keep the rows of what they have not read. */
static bool
visit_commit(const FuseCommit *commit, void *arg)
{
	FuseExpiry *expiry = arg;

	if (commit->time >= expiry->start)
		return false;
	expiry->report->snapshots += commit->time >= expiry->old_start && fuse_commit_is_listed(commit);
	if (is_forgotten(expiry, commit->xid))
		fuse_commit_row_remove(commit);
	return true;
}

/* Applies retention to the publications for Iceberg, of which the latest always stays. */
static void
remove_publications(const FuseExpiry *expiry)
{
	FuseRetention retention = fuse_table_retention(expiry->rel);
	TimestampTz start = fuse_age_period_start(retention.hours);
	List *all = fuse_published_list(expiry->storage, expiry->snapshot);

	for (int i = 0; i + 1 < list_length(all); i++)
	{
		const FusePublished *next = list_nth(all, i + 1);

		if (retention.snapshots_to_keep > 0 ? list_length(all) - i > retention.snapshots_to_keep
											: next->time < start)
			fuse_published_remove(list_nth(all, i));
	}
}

/* The point that sees the whole transactions which both do.  It frees the first. */
static FusePoint *
intersect(FusePoint *point, const FusePoint *other)
{
	FusePoint *whole = fuse_point_uncut(other, false);
	FuseXid *unseen = palloc((point->nunseen + whole->nunseen) * sizeof(FuseXid));
	FusePoint *both;

	memcpy(unseen, point->unseen, point->nunseen * sizeof(FuseXid));
	memcpy(unseen + point->nunseen, whole->unseen, whole->nunseen * sizeof(FuseXid));
	both = fuse_point_make(Min(point->xmax, whole->xmax), unseen, point->nunseen + whole->nunseen,
						   0, 0);
	pfree(unseen);
	pfree(whole);
	pfree(point);
	return both;
}

/*
 * The transactions that all readable points see.  Another table's stream can be named as a point
 * too, so its offset counts, unless it is older than all that we keep and will be refused.
 */
static FusePoint *
common_past(FuseExpiry *expiry)
{
	FuseCommit *first = fuse_history_last(expiry->storage, expiry->snapshot, expiry->start);
	FusePoint *common = fuse_point_copy(expiry->forgotten);
	ListCell *cell;

	if (first != NULL && is_forgotten(expiry, first->xid))
		note_purged(expiry, first->xid);

	foreach(cell, fuse_streams_all())
	{
		const FuseStream *stream = lfirst(cell);

		if (stream->stale == FUSE_STALE_NO &&
			(expiry->purged == 0 || fuse_point_sees_whole(stream->offset, expiry->purged)))
			common = intersect(common, stream->offset);
	}
	return common;
}

void
fuse_expire(Relation rel, FuseExpiryPlace place, FuseVacuumReport *report, FusePoint **common)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse expire", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseExpiry expiry = {rel, fuse_table_storage(rel), .place = place, .report = report};
	FuseStorageRow storage_row = {0};
	FusePoint *now;
	ListCell *cell;

	Assert(CheckRelationLockedByMe(rel, ShareUpdateExclusiveLock, true));

	expiry.old_start = fuse_history_kept_since(expiry.storage);
	expiry.start = fuse_retention_start(rel, false);
	expiry.start = Max(expiry.start, expiry.old_start);
	expiry.snapshot = RegisterSnapshot(GetLatestSnapshot());
	now = fuse_point_from_snapshot(expiry.snapshot);
	expiry.present = fuse_point_uncut(now, place == FUSE_EXPIRE_ALONE);
	expiry.oldest = oldest_point(&expiry, now);
	expiry.purged_at = DT_NOBEGIN;

	if (fuse_storage_row_get(expiry.storage, &storage_row) && storage_row.purged_through != 0)
	{
		expiry.purged = storage_row.purged_through;
		note_purged(&expiry, storage_row.purged_through);
	}
	fuse_expiry_gather_offsets(&expiry);

	expiry.floor = fuse_manifest_floor(expiry.storage, expiry.snapshot, expiry.oldest);
	expiry.forgotten = fuse_point_uncut(expiry.oldest, false);
	foreach(cell, expiry.offsets)
	{
		FusePosition floor = fuse_manifest_floor(expiry.storage, expiry.snapshot, lfirst(cell));

		expiry.floor = Min(expiry.floor, floor);
		expiry.forgotten = intersect(expiry.forgotten, lfirst(cell));
	}

	remove_entries(&expiry, FUSE_MANIFEST_SEGMENTS);
	remove_entries(&expiry, FUSE_MANIFEST_DELETIONS);
	if (common != NULL)
	{
		FusePoint *point = common_past(&expiry);

		MemoryContextSwitchTo(caller);
		*common = fuse_point_copy(point);
		MemoryContextSwitchTo(context);
	}
	fuse_history_visit(expiry.storage, expiry.snapshot, DT_NOBEGIN, visit_commit, &expiry);
	remove_packs(&expiry, FUSE_ITEM_COMMIT);
	remove_packs(&expiry, FUSE_PACK_MOVED);
	remove_publications(&expiry);
	fuse_loans_release(rel);
	if (expiry.start > storage_row.kept_since || expiry.purged != storage_row.purged_through)
		fuse_storage_row_set_kept(expiry.storage, RelationGetRelid(rel), expiry.start,
								  expiry.purged);

	fuse_locate_forget();
	UnregisterSnapshot(expiry.snapshot);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
