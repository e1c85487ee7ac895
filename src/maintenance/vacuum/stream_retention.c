/*
 * stream_retention.c
 *		How streams hold history back from vacuum, and when they stop.
 *
 * Expiry keeps whatever a stream's offset still needs.  So that a forgotten stream can't keep
 * history for ever, one that holds history back is moved forward if it has nothing to read, and is
 * made stale if it has left its changes unread for too long.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/manifest/history.h"
#include "maintenance/vacuum/expire.h"
#include "maintenance/vacuum/stream_retention.h"
#include "stream/backlog.h"
#include "stream/changes/writes.h"
#include "stream/consume.h"

/* Whether an offset needs history that retention would let go. */
static bool
is_held_back(const FuseExpiry *expiry, const FusePoint *offset)
{
	FuseCommit *first = fuse_history_last(expiry->storage, expiry->snapshot, expiry->start);
	bool held = first != NULL && !fuse_point_sees_whole(offset, first->xid);
	FuseXid retirer = 0;

	while (!held && (retirer = fuse_manifest_next_retirer(FUSE_MANIFEST_SEGMENTS, expiry->storage,
														  expiry->snapshot, offset, retirer)) != 0)
		held = fuse_point_sees_whole(expiry->oldest, retirer);
	return held;
}

/*
 * Lets go of the history behind a stream that has nothing to read there, or has left it unread for
 * too long.  Returns the stream as it then is.  One that is being consumed is left to its consumer.
 */
static FuseStream *
release_stream(const FuseExpiry *expiry, FuseStream *stream)
{
	bool idle = !fuse_stream_has_data(stream, expiry->rel, expiry->snapshot);
	FuseStream *latest;

	if ((!idle && !fuse_stream_is_overdue(stream, expiry->rel, expiry->snapshot)) ||
		!is_held_back(expiry, stream->offset) ||
		!ConditionalLockRelationOid(stream->relid, FUSE_CONSUMER_LOCK))
		return stream;

	latest = fuse_stream_get(stream->relid, NULL);
	if (latest == NULL || !ItemPointerEquals(&latest->tid, &stream->tid))
		return stream;

	if (idle)
	{
		/* Leave advanced_at alone: a change there would look like another consumer's work. */
		stream->offset = fuse_point_union(stream->offset, expiry->present);
		stream->initial_pending = false;
	}
	else
		stream->stale = FUSE_STALE_EXPIRED;
	fuse_stream_update(stream);
	return stream;
}

/* Adds the offset that a snapshot of this transaction sees, which may be an earlier one. */
static void
keep_own_range(FuseExpiry *expiry, Oid relid, Snapshot snapshot)
{
	FuseStream *seen = snapshot != NULL ? fuse_stream_get(relid, snapshot) : NULL;

	if (seen != NULL)
		expiry->offsets = lappend(expiry->offsets, seen->offset);
}

void
fuse_expiry_gather_offsets(FuseExpiry *expiry)
{
	ListCell *cell;

	foreach(cell, fuse_streams_of(RelationGetRelid(expiry->rel)))
	{
		FuseStream *stream = lfirst(cell);

		/* The last step of a restore reads these entries, to tell the dump's rows from others. */
		if (fuse_stream_is_restoring(stream) && stream->storage == expiry->storage &&
			!fuse_stream_is_overdue(stream, expiry->rel, expiry->snapshot))
			expiry->offsets = lappend(expiry->offsets, stream->offset);

		if (fuse_stream_stale_reason(stream, expiry->rel) != NULL)
			continue;
		if (expiry->place != FUSE_EXPIRE_MIDWAY)
			stream = release_stream(expiry, stream);
		if (stream->stale == FUSE_STALE_NO)
			expiry->offsets = lappend(expiry->offsets, stream->offset);

		/* Our own deletions of manifest rows show through our older snapshots. */
		keep_own_range(expiry, stream->relid, fuse_end_snapshot());
		if (IsolationUsesXactSnapshot())
			keep_own_range(expiry, stream->relid, GetTransactionSnapshot());
	}
}

/* Stops at a write whose rows a purge has dropped or moved. */
static bool
visit_for_loss(const FuseEntry *entry, FuseEntryRow *row, void *lost)
{
	*(bool *) lost = fuse_entry_changes_rows(entry) &&
					 (entry->manifest == FUSE_MANIFEST_DELETIONS || entry->retired != 0);
	return !*(bool *) lost;
}

/*
 * Whether a stream needs a retired entry, or a deleted row.  If not, its unread rows are in live
 * segments of their own, and the frozen entries hold just the rows that were there at its offset.
 */
static bool
needs_history(FuseStream stream, Relation rel)
{
	FuseChangeRange range = {
		.rel = rel, .storage = stream.storage, .snapshot = GetActiveSnapshot()};
	bool reads_deleted;
	bool lost = false;

	/* The changes that a dump has brought are copies, of deleted rows too. */
	fuse_stream_as_consumed(&stream);
	if (stream.carried_part != 0)
		return true;

	range.from = stream.offset;
	range.to = fuse_point_from_snapshot(range.snapshot);
	reads_deleted = !stream.append_only || stream.initial_pending;
	if (!fuse_range_has_writes(&range, !reads_deleted))
		return false;

	fuse_manifest_between(FUSE_MANIFEST_SEGMENTS, range.storage, range.snapshot, range.from,
						  range.to, visit_for_loss, &lost);
	if (!lost && reads_deleted)
		fuse_manifest_between(FUSE_MANIFEST_DELETIONS, range.storage, range.snapshot, range.from,
							  range.to, visit_for_loss, &lost);
	return lost;
}

void
fuse_streams_lose_history(Relation rel)
{
	ListCell *cell;

	PushActiveSnapshot(GetLatestSnapshot());
	foreach(cell, fuse_streams_of(RelationGetRelid(rel)))
	{
		FuseStream *stream = lfirst(cell);

		if (!fuse_stream_is_restoring(stream) &&
			(fuse_stream_stale_reason(stream, rel) != NULL || !needs_history(*stream, rel)))
			continue;
		stream->stale = FUSE_STALE_PURGED;
		fuse_stream_update(stream);
		ereport(WARNING,
				(errcode(ERRCODE_WARNING),
				 errmsg("stream \"%s\" is now stale", get_rel_name(stream->relid)),
				 errdetail("It had not read changes that were in the history of table \"%s\".",
						   RelationGetRelationName(rel))));
	}
	PopActiveSnapshot();
}
