/*
 * backlog.c
 *		Tells whether a stream has unread changes, and whether it is stale.
 *
 * Schedulers and vacuum ask often, so the answers come from manifest entries and not from the
 * changes themselves.  A stream can therefore be said to have data although its changes cancel out,
 * but never the reverse.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/age.h"
#include "catalog/citus.h"
#include "catalog/clock.h"
#include "catalog/manifest/history.h"
#include "catalog/schema.h"
#include "catalog/settings.h"
#include "stream/backlog.h"
#include "stream/changes/writes.h"
#include "table/table.h"

/* The state of a search for a change range's earliest write. */
typedef struct CommitSearch
{
	const FuseChangeRange *range;
	bool deletions;		  /* count as writes */
	TimestampTz known;	  /* the earliest commit time of the writes met so far */
	TimestampTz earliest; /* their earliest time of day */
} CommitSearch;

static double max_extension_days = 14;

/* Only a superuser may change the setting, since it decides for other roles' streams. */
void
fuse_backlog_init(void)
{
	DefineCustomRealVariable(
		"fuse.max_data_extension_time_in_days",
		"Sets how many days history is kept for a stream that has not read it.", NULL,
		&max_extension_days, 14, 0, 36500, PGC_SUSET, 0, NULL, NULL, NULL);
}

/* A crash empties an unlogged table without a word to its streams, so the storage is compared. */
const char *
fuse_stream_stale_reason(const FuseStream *stream, Relation source)
{
	if (stream->stale == FUSE_STALE_EXPIRED)
		return "Vacuum has removed changes that it had not read.";
	if (stream->stale == FUSE_STALE_PURGED)
		return "PURGE HISTORY has erased changes that it had not read.";
	if (fuse_stream_is_restoring(stream))
		return "It comes from a dump, and the restore has not set its offset.";
	if (stream->stale == FUSE_STALE_RESTORED)
		return "It comes from a dump that could not hold its unread changes.";
	if (stream->stale == FUSE_STALE_MIXED)
		return "Its table was written during the restore, or lacks rows of the dump.";
	if (stream->stale == FUSE_STALE_DETACHED)
		return "It had lost changes, and its table has been altered since.";
	if (stream->stale != FUSE_STALE_NO || !fuse_is_table(source) ||
		fuse_table_storage(source) != stream->storage)
		return psprintf("Table \"%s\" was rewritten or reset, and has lost its history.",
						RelationGetRelationName(source));
	if (fuse_is_distributed(RelationGetRelid(source)))
		return psprintf("Citus has moved the rows of table \"%s\" into shards.",
						RelationGetRelationName(source));
	return NULL;
}

/* Refuses a stale stream, and an old version of one that a rewrite has moved. */
void
fuse_stream_check_fresh(const FuseStream *stream, Relation source)
{
	const char *reason = fuse_stream_stale_reason(stream, source);

	if (reason == NULL)
		return;
	if (fuse_stream_stale_reason(fuse_stream_get(stream->relid, NULL), source) == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not serialize access to stream \"%s\"", get_rel_name(stream->relid)),
				 errdetail("Its table was rewritten after this transaction began to read."),
				 errhint("The transaction might succeed if retried.")));
	ereport(
		ERROR,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg("stream \"%s\" is stale", get_rel_name(stream->relid)),
		 errdetail_internal("%s", reason),
		 errhint("Restart the stream with CREATE OR REPLACE STREAM, and reload what it feeds.")));
}

bool
fuse_stream_is_live(const FuseStream *stream)
{
	Relation source = table_open(stream->source, AccessShareLock);
	bool live = RELATION_IS_OTHER_TEMP(source) || fuse_stream_stale_reason(stream, source) == NULL;

	table_close(source, NoLock);
	return live;
}

List *
fuse_live_streams_of(Oid relid)
{
	List *streams = fuse_streams_of(relid);
	ListCell *cell;

	foreach(cell, streams)
	{
		if (!fuse_stream_is_live(lfirst(cell)))
			streams = foreach_delete_current(streams, cell);
	}
	return streams;
}

FuseChangeRange
fuse_stream_committed_range(const FuseStream *stream, Relation source, Snapshot snapshot)
{
	FusePoint *to = fuse_point_from_snapshot(snapshot);

	to->cut_cid = FirstCommandId;
	return (FuseChangeRange){.rel = source,
							 .storage = stream->storage,
							 .snapshot = snapshot,
							 .from = stream->offset,
							 .to = to};
}

/* Stops at the first entry. */
static bool
visit_any(const FuseEntry *entry, FuseEntryRow *row, void *found)
{
	*(bool *) found = true;
	return false;
}

bool
fuse_stream_has_backlog(const FuseStream *stream, const FuseChangeRange *range)
{
	FuseSight sight = {.kind = FUSE_SEE_PAST, .snapshot = range->snapshot, .point = range->from};
	bool found = stream->carried_part != 0;

	if (stream->initial_pending)
		fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, range->storage, &sight,
							 fuse_manifest_floor(range->storage, range->snapshot, range->from),
							 FUSE_MAX_POSITION, visit_any, &found);
	return found || fuse_range_has_writes(range, stream->append_only);
}

bool
fuse_stream_has_data(const FuseStream *stream, Relation source, Snapshot snapshot)
{
	FuseChangeRange range = fuse_stream_committed_range(stream, source, snapshot);

	return fuse_stream_has_backlog(stream, &range);
}

/* Stops at a write, and notes when its transaction committed. */
static bool
visit_for_time(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	CommitSearch *search = arg;
	FuseCommit *commit =
		fuse_entry_changes_rows(entry)
			? fuse_history_of(entry->storage, search->range->snapshot, entry->added)
			: NULL;
	TimestampTz time_of_day;

	if (commit == NULL)
		return true;
	time_of_day = fuse_commit_time_of_day(commit);
	search->known = Min(search->known, commit->time);
	search->earliest = Min(search->earliest, time_of_day);
	return false;
}

/* Notes a commit's time if it has a write.  Stops at a commit from before the range. */
static bool
visit_unread_commit(const FuseCommit *commit, void *arg)
{
	CommitSearch *search = arg;
	const FuseChangeRange *range = search->range;

	if (fuse_point_sees_whole(range->from, commit->xid))
		return false;
	fuse_manifest_added_by(FUSE_MANIFEST_SEGMENTS, range->storage, range->snapshot, commit->xid,
						   visit_for_time, search);
	if (search->deletions)
		fuse_manifest_added_by(FUSE_MANIFEST_DELETIONS, range->storage, range->snapshot,
							   commit->xid, visit_for_time, search);
	return true;
}

/*
 * Finds the earliest write without going through the backlog.  It is the one with the lowest xid, or
 * one that overtook it, and those lie between it and the last commit that has been read.  Only a
 * write that was in the midst of its commit as the offset was taken can lie further back, and to
 * miss that one just gives the stream more time.
 */
static void
find_earliest_write(CommitSearch *search)
{
	const FuseChangeRange *range = search->range;
	FuseCommit *last = fuse_history_last(range->storage, range->snapshot, DT_NOEND);

	fuse_manifest_between(FUSE_MANIFEST_SEGMENTS, range->storage, range->snapshot, range->from,
						  range->to, visit_for_time, search);
	if (search->deletions)
		fuse_manifest_between(FUSE_MANIFEST_DELETIONS, range->storage, range->snapshot, range->from,
							  range->to, visit_for_time, search);
	if (last == NULL || search->known == DT_NOEND)
		return;

	/* While the clock is behind the history, any later commit can have an earlier time of day. */
	fuse_history_visit_back(range->storage, range->snapshot,
							last->time > fuse_clock_now() ? DT_NOEND : search->known,
							visit_unread_commit, search);
}

/* The extension counts from the oldest unread commit, which is yet to come if there is none. */
static TimestampTz
extension_start(const FuseStream *stream, Relation source, Snapshot snapshot)
{
	FuseChangeRange range = fuse_stream_committed_range(stream, source, snapshot);

	/*
	 * Deletions count as unread commits.  Otherwise a stream that is made anew from an old offset,
	 * time after time, would keep deleted rows for good.
	 */
	CommitSearch search = {&range, !stream->append_only || stream->initial_pending, DT_NOEND,
						   GetCurrentTimestamp()};

	if (fuse_stream_has_backlog(stream, &range))
	{
		if (stream->initial_pending || stream->carried_part != 0)
			search.earliest = stream->created_at;
		find_earliest_write(&search);
	}
	return search.earliest;
}

TimestampTz
fuse_stream_stale_after(const FuseStream *stream, Relation source, Snapshot snapshot)
{
	return extension_start(stream, source, snapshot) +
		   fuse_days_to_hours(max_extension_days) * USECS_PER_HOUR;
}

bool
fuse_stream_is_overdue(const FuseStream *stream, Relation source, Snapshot snapshot)
{
	TimestampTz began = extension_start(stream, source, snapshot);

	return began <= fuse_age_period_start(fuse_days_to_hours(max_extension_days));
}
