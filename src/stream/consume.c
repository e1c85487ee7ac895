/*
 * consume.c
 *		Keeps the transaction's end point, and stores it as the offset of each stream consumed.
 *
 * An offset is written only as the transaction commits or prepares, so until then every read of a
 * stream has the same window.  The consumer's lock keeps the stream's row from changing between
 * the check in fuse_stream_consume() and that write.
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

#include "catalog/schema.h"
#include "stream/backlog.h"
#include "stream/consume.h"
#include "table/table.h"

typedef struct Consumption
{
	Oid relid;
	SubTransactionId subxact; /* that first consumed it */
} Consumption;

/* All in TopTransactionContext.  The snapshot also keeps the window's history from vacuum. */
static Snapshot end_snapshot;
static FusePoint *end_point;
static List *consumptions;

/* Fixes the end point: what the snapshot sees, less all of this transaction's own writes. */
void
fuse_end_point_fix(Snapshot snapshot)
{
	MemoryContext caller;
	FusePoint *seen;
	FuseXid *unseen;
	int nunseen;

	if (end_point != NULL)
		return;
	if (IsParallelWorker())
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("cannot read a stream in a parallel worker"),
						errhint("Mark the function that reads it PARALLEL UNSAFE.")));

	seen = fuse_point_from_snapshot(snapshot);
	nunseen = seen->nunseen;
	unseen = palloc((nunseen + 1) * sizeof(FuseXid));
	memcpy(unseen, seen->unseen, nunseen * sizeof(FuseXid));

	/* An xid that is assigned later will be past xmax. */
	if (fuse_current_xid() != 0)
		unseen[nunseen++] = fuse_current_xid();

	/* Keep a copy, since core advances the command id of an active snapshot in place. */
	if (end_snapshot == NULL)
	{
		PushCopiedSnapshot(snapshot);
		end_snapshot = RegisterSnapshotOnOwner(GetActiveSnapshot(), TopTransactionResourceOwner);
		PopActiveSnapshot();
	}

	caller = MemoryContextSwitchTo(TopTransactionContext);
	end_point = fuse_point_make(seen->xmax, unseen, nunseen, 0, 0);
	MemoryContextSwitchTo(caller);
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
	return source;
}

/* The window runs from the offset that the end point sees, whoever has consumed since. */
FuseStream *
fuse_stream_open_window(Relation stream_rel, FuseWindow *window)
{
	FuseStream *stream;

	Assert(end_point != NULL);
	stream = fuse_stream_get(RelationGetRelid(stream_rel), end_snapshot);
	if (stream == NULL) /* created since */
		stream = fuse_stream_get(RelationGetRelid(stream_rel), NULL);
	if (stream == NULL)
		elog(ERROR, "stream %u has no offset", RelationGetRelid(stream_rel));

	*window = (FuseWindow){.rel = open_source(stream),
						   .storage = stream->storage,
						   .snapshot = end_snapshot,
						   .from = stream->offset,
						   .to = end_point};
	return stream;
}

/* Whether a snapshot sees the latest version of a stream's row. */
static bool
sees_latest(Snapshot snapshot, FuseStream *latest)
{
	FuseStream *seen = fuse_stream_get(latest->relid, snapshot);

	return seen != NULL && ItemPointerEquals(&seen->tid, &latest->tid);
}

/* Notes a stream as consumed. */
void
fuse_stream_consume(Oid relid, Snapshot snapshot)
{
	FuseStream *latest;
	Consumption *consumption;
	MemoryContext caller;
	ListCell *cell;

	Assert(end_point != NULL);
	foreach(cell, consumptions)
	{
		if (((Consumption *) lfirst(cell))->relid == relid)
			return;
	}

	PreventCommandIfReadOnly("a statement that consumes a stream");
	LockRelationOid(relid, FUSE_CONSUMER_LOCK);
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
	consumption->relid = relid;
	consumption->subxact = GetCurrentSubTransactionId();
	consumptions = lappend(consumptions, consumption);
	MemoryContextSwitchTo(caller);
}

/*
 * The point that sees what either an offset or the end point does.  The offset can see more if
 * this transaction created the stream.
 */
static FusePoint *
advance_offset(const FusePoint *offset)
{
	const FusePoint *later = offset->xmax > end_point->xmax ? offset : end_point;
	const FusePoint *other = later == offset ? end_point : offset;
	FuseXid *unseen = palloc(later->nunseen * sizeof(FuseXid));
	int nunseen = 0;

	for (int i = 0; i < later->nunseen; i++)
	{
		if (fuse_point_limit(other, later->unseen[i]) == 0)
			unseen[nunseen++] = later->unseen[i];
	}
	if (offset->cut_xid != 0 && fuse_point_limit(end_point, offset->cut_xid) == 0)
		return fuse_point_make(later->xmax, unseen, nunseen, offset->cut_xid, offset->cut_cid);
	return fuse_point_make(later->xmax, unseen, nunseen, 0, 0);
}

/* Does to a copy of a stream what the commit will. */
void
fuse_stream_as_consumed(FuseStream *stream)
{
	ListCell *cell;

	foreach(cell, consumptions)
	{
		if (((Consumption *) lfirst(cell))->relid != stream->relid)
			continue;
		stream->offset = advance_offset(stream->offset);
		stream->initial_pending = false;
	}
}

/* Writes the offsets of the consumed streams, but for those dropped since. */
static void
store_offsets(void)
{
	ListCell *cell;

	foreach(cell, consumptions)
	{
		FuseStream *stream;
		Oid relid = ((Consumption *) lfirst(cell))->relid;

		if (!fuse_is_stream(relid))
			continue;
		stream = fuse_stream_get(relid, NULL);
		fuse_stream_as_consumed(stream);
		stream->advanced_at = GetCurrentTimestamp();
		fuse_stream_update(stream);
	}
}

/* Stores the offsets before a commit, and forgets everything as the transaction ends. */
static void
transaction_callback(XactEvent event, void *arg)
{
	if (end_snapshot == NULL)
		return;

	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		store_offsets();
		UnregisterSnapshotFromOwner(end_snapshot, TopTransactionResourceOwner);
	}
	end_snapshot = NULL;
	end_point = NULL;
	consumptions = NIL;
}

/* Undoes the consuming done in a subtransaction that rolls back, and in its children. */
static void
subtransaction_callback(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent,
						void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && consumptions != NIL &&
		   ((Consumption *) llast(consumptions))->subxact >= subxact)
		consumptions = list_delete_last(consumptions);
}

/* Registers the callbacks. */
void
fuse_consume_init(void)
{
	RegisterXactCallback(transaction_callback, NULL);
	RegisterSubXactCallback(subtransaction_callback, NULL);
}
