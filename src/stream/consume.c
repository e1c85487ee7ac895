/*
 * consume.c
 *		Keeps the transaction's end point, and stores it as the offset of each stream consumed.
 *
 * An offset is written only as the transaction commits or prepares, so until then every read of a
 * stream has the same window.  The consumer's lock keeps the stream's row from changing between the
 * check in fuse_stream_consume() and that write.  README.md has the whole argument.
 *
 * CREATE OR REPLACE STREAM can keep the relation, so a stream is known by its OID and its time of
 * creation together.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/carried.h"
#include "stream/backlog.h"
#include "stream/batch_end.h"
#include "stream/consume.h"
#include "stream/delivery.h"
#include "stream/point/children.h"

/* A transaction that tests a stream for data and consumes it this often is in an endless loop. */
#define MAX_ROUNDS 100

typedef struct Consumption
{
	Oid relid;
	TimestampTz created_at;
	SubTransactionId subxact; /* that first consumed it */
	bool asked;				  /* whether it has data, since it was last consumed */
	int rounds;				  /* of asking and consuming again */
} Consumption;

/* Where the window of a stream that the transaction has read ends. */
typedef struct RangeEnd
{
	Oid relid;
	TimestampTz created_at;
	const FusePoint *point;
} RangeEnd;

/* All in TopTransactionContext.  The snapshot also keeps the window's history from vacuum. */
static Snapshot end_snapshot;
static FusePoint *end_point;
static List *range_ends;
static List *consumptions;

/* Fixes the end point: what the snapshot sees, less all of this transaction's own writes. */
void
fuse_end_point_fix(Snapshot snapshot)
{
	MemoryContext caller;
	FusePoint *seen;

	if (end_point != NULL)
		return;
	if (IsParallelWorker())
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("cannot read a stream in a parallel worker"),
						errhint("Mark the function that reads it PARALLEL UNSAFE.")));

	/* An xid that is assigned later will be past xmax. */
	seen = fuse_point_from_snapshot(snapshot);

	/* Keep a copy, since core advances the command id of an active snapshot in place. */
	if (end_snapshot == NULL)
	{
		PushCopiedSnapshot(snapshot);
		end_snapshot = RegisterSnapshotOnOwner(GetActiveSnapshot(), TopTransactionResourceOwner);
		PopActiveSnapshot();
	}

	caller = MemoryContextSwitchTo(TopTransactionContext);
	end_point = fuse_point_uncut(seen, false);
	Assert(fuse_current_xid() == 0 || fuse_point_limit(end_point, fuse_current_xid()) == 0);
	MemoryContextSwitchTo(caller);
}

Snapshot
fuse_end_snapshot(void)
{
	return end_snapshot;
}

/* Opens a stream's source, and checks that it still has the history that the offset is in. */
static Relation
open_source(const FuseStream *stream)
{
	Relation source = table_open(stream->source, AccessShareLock);

	if (RELATION_IS_OTHER_TEMP(source))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary tables of other sessions")));
	fuse_stream_check_fresh(stream, source);
	if (!stream->only)
		fuse_refuse_children(source, "a stream");
	return source;
}

/* The stream with the offset that the end point sees, whoever has consumed since. */
static FuseStream *
stream_at_end_point(Oid relid, bool *is_newer)
{
	FuseStream *latest = fuse_stream_get(relid, NULL);
	FuseStream *seen;

	Assert(end_point != NULL);
	if (latest == NULL)
		elog(ERROR, "stream %u has no offset", relid);
	seen = fuse_stream_get(relid, end_snapshot);
	*is_newer = seen == NULL || seen->created_at != latest->created_at;
	return *is_newer ? latest : seen;
}

/* Where a stream's window ends; the first call in a transaction decides. */
static const FusePoint *
range_end(const FuseStream *stream, int64 max_rows)
{
	const FusePoint *point = end_point;
	MemoryContext caller;
	RangeEnd *end;
	ListCell *cell;

	foreach(cell, range_ends)
	{
		end = lfirst(cell);
		if (end->relid == stream->relid && end->created_at == stream->created_at)
			return end->point;
	}

	if (max_rows > 0)
	{
		FuseChangeRange range = {.storage = stream->storage,
								 .snapshot = end_snapshot,
								 .from = stream->offset,
								 .to = end_point};

		point = fuse_batch_end(&range, stream->append_only, max_rows);
	}

	/* A window holds whole transactions. */
	Assert(point->cut_xid == 0);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	end = palloc(sizeof(RangeEnd));
	*end = (RangeEnd){stream->relid, stream->created_at, fuse_point_copy(point)};
	range_ends = lappend(range_ends, end);
	MemoryContextSwitchTo(caller);
	return end->point;
}

void
fuse_stream_fix_range(Oid relid, int64 max_rows)
{
	bool is_newer;

	(void) range_end(stream_at_end_point(relid, &is_newer), max_rows);
}

FuseStream *
fuse_stream_open_range(Relation stream_rel, FuseChangeRange *range)
{
	bool is_newer;
	FuseStream *stream = stream_at_end_point(RelationGetRelid(stream_rel), &is_newer);

	*range = (FuseChangeRange){.rel = open_source(stream),
							   .storage = stream->storage,
							   .snapshot = end_snapshot,
							   .from = stream->offset,
							   .to = range_end(stream, 0),
							   .initial = stream->initial_pending,
							   .stream = stream->relid,
							   .carried_part = stream->carried_part};

	/*
	 * A stream that is newer than the end point can have initial or carried rows that it doesn't
	 * see.
	 */
	if (is_newer && (range->initial || range->carried_part != 0))
		range->snapshot = SnapshotSelf;
	return stream;
}

/*
 * Whether a snapshot sees the stream's latest consumer.  Vacuum moves offsets too, but only past
 * commits that give the stream no rows, so it leaves advanced_at alone and doesn't count.
 */
static bool
sees_latest(Snapshot snapshot, FuseStream *latest)
{
	FuseStream *seen = fuse_stream_get(latest->relid, snapshot);

	return seen != NULL && seen->advanced_at == latest->advanced_at;
}

/* Whether the stream that was consumed has been neither dropped nor replaced since. */
static bool
is_current(const Consumption *consumption)
{
	return fuse_is_stream(consumption->relid) &&
		   fuse_stream_get(consumption->relid, NULL)->created_at == consumption->created_at;
}

static Consumption *
find_consumption(Oid relid)
{
	ListCell *cell;

	foreach(cell, consumptions)
	{
		Consumption *consumption = lfirst(cell);

		if (consumption->relid == relid && is_current(consumption))
			return consumption;
	}
	return NULL;
}

bool
fuse_stream_is_consumed(Oid relid)
{
	return find_consumption(relid) != NULL;
}

/*
 * The answer can't turn false before the commit: a second statement under the same test would be
 * skipped, and lose its rows.  So a loop that forgets to commit must be stopped by an error.
 */
void
fuse_stream_note_asked(Oid relid)
{
	Consumption *consumption = find_consumption(relid);

	if (consumption == NULL || consumption->asked)
		return;
	consumption->asked = true;
	if (++consumption->rounds >= MAX_ROUNDS)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				 errmsg("this transaction has consumed the same changes of stream \"%s\" %d times",
						get_rel_name(relid), MAX_ROUNDS),
				 errdetail("A stream has data until the transaction that consumed it commits."),
				 errhint("Commit in each round of the loop.")));
}

/*
 * The lock must last as long as the Consumption, so it belongs to the same subtransaction.  A cursor
 * would release it on failing, even in a later subtransaction whose error is caught.
 */
static void
lock_for_consuming(Oid relid)
{
	ResourceOwner owner = CurrentResourceOwner;

	CurrentResourceOwner = CurTransactionResourceOwner;
	LockRelationOid(relid, FUSE_CONSUMER_LOCK);
	CurrentResourceOwner = owner;
}

void
fuse_stream_consume(Oid relid, Snapshot snapshot)
{
	FuseStream *latest;
	Consumption *consumption;
	MemoryContext caller;

	Assert(end_point != NULL);
	if ((consumption = find_consumption(relid)) != NULL)
	{
		consumption->asked = false;
		return;
	}

	PreventCommandDuringRecovery("a statement that consumes a stream");
	PreventCommandIfReadOnly("a statement that consumes a stream");
	lock_for_consuming(relid);
	latest = fuse_stream_get(relid, NULL);
	if (latest == NULL)
		elog(ERROR, "stream %u has no offset", relid);
	if (!sees_latest(end_snapshot, latest) || !sees_latest(snapshot, latest))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not serialize access to stream \"%s\"", get_rel_name(relid)),
				 errdetail("Another transaction set its offset after this one began to read."),
				 errhint("The transaction might succeed if retried.")));

	/* A stale stream must fail even where the planner has removed its scan. */
	table_close(open_source(latest), NoLock);

	caller = MemoryContextSwitchTo(TopTransactionContext);
	consumption = palloc(sizeof(Consumption));
	*consumption = (Consumption){relid, latest->created_at, GetCurrentSubTransactionId()};
	consumptions = lappend(consumptions, consumption);
	MemoryContextSwitchTo(caller);
}

void
fuse_stream_as_consumed(FuseStream *stream)
{
	double rows;

	if (find_consumption(stream->relid) == NULL)
		return;
	if (stream->carried_part != 0)
	{
		stream->carried_part =
			fuse_carried_measure(stream->relid, stream->carried_part, SnapshotSelf, &rows);
		return;
	}

	/* The offset can see more than the window's end if this transaction created the stream. */
	if (!stream->initial_pending)
	{
		FusePoint *moved = fuse_point_union(stream->offset, range_end(stream, 0));

		Assert(fuse_point_xmin(moved) >= fuse_point_xmin(stream->offset));
		stream->offset = moved;
	}
	stream->initial_pending = false;
}

static void
store_offsets(void)
{
	ListCell *cell;

	foreach(cell, consumptions)
	{
		FuseStream *stream;
		const Consumption *consumption = lfirst(cell);

		if (!is_current(consumption))
			continue;
		Assert(CheckRelationOidLockedByMe(consumption->relid, FUSE_CONSUMER_LOCK, true));
		stream = fuse_stream_get(consumption->relid, NULL);
		fuse_stream_as_consumed(stream);
		stream->advanced_at = Max(GetCurrentTimestamp(), stream->advanced_at + 1);
		fuse_stream_update(stream);
	}
}

void
fuse_consume_finish(void)
{
	if (end_snapshot == NULL)
		return;
	fuse_deliveries_check();
	store_offsets();
	UnregisterSnapshotFromOwner(end_snapshot, TopTransactionResourceOwner);
	fuse_consume_forget();
}

void
fuse_consume_undo(SubTransactionId subxact)
{
	while (consumptions != NIL && ((Consumption *) llast(consumptions))->subxact >= subxact)
		consumptions = list_delete_last(consumptions);
	fuse_deliveries_forget(subxact);
}

void
fuse_consume_forget(void)
{
	fuse_consume_undo(TopSubTransactionId);
	end_snapshot = NULL;
	end_point = NULL;
	range_ends = NIL;
}
