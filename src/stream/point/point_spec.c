/*
 * point_spec.c
 *		Resolves point specs against a table's history.
 *
 * Every kind but STREAM comes down to a time.  The table at a time is all that has committed, less
 * the commits after that time, so resolving it costs in proportion to those.
 *
 * A spec that names a commit of the table itself has that commit's time, which is right whatever
 * the clock did.  Any other gives a time of day, which must first be placed among the commits.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/manifest/history.h"
#include "catalog/snapshot_id.h"
#include "catalog/stream.h"
#include "stream/point/children.h"
#include "stream/point/in_flight.h"
#include "stream/point/point_spec.h"
#include "stream/point/time_of_day.h"
#include "table/query_id.h"
#include "table/table.h"

/* The times at which a table can be read. */
typedef struct Span
{
	Relation rel;
	FuseStorageId storage;
	FuseXid creator;   /* of the storage */
	TimestampTz first; /* DT_NOEND if no history has committed */
	TimestampTz last;
} Span;

const FusePointSpec *
fuse_point_spec_of(Datum value, bool isnull)
{
	if (isnull)
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("a point in time cannot be null")));
	return DatumGetFusePointSpec(value);
}

static Span
span_of(Relation rel)
{
	Span span = {rel, fuse_table_storage(rel), 0, DT_NOEND};
	FuseStorageRow storage_row;

	span.first = fuse_history_start(span.storage);
	if (fuse_storage_row_get(span.storage, &storage_row))
		span.creator = storage_row.created_by;
	else if (span.first == DT_NOEND)
		span.creator = fuse_current_xid();
	span.last = fuse_settled_time(span.storage);
	if (RecoveryInProgress() && !fuse_time_is_yet_to_come(span.first))
		span.last = Max(span.last, span.first);
	return span;
}

/* For ereport(): says from when to when the table can be read. */
static int
errdetail_span(const Span *span)
{
	char *first;

	if (span->first == DT_NOEND)
		return errdetail("No history of the table has been committed yet.");
	first = pstrdup(timestamptz_to_str(span->first));
	return errdetail("Its history runs from %s to %s.", first, timestamptz_to_str(span->last));
}

/* Refuses a point that lies before the span. */
static void
raise_too_early(const Span *span)
{
	ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
					errmsg("the history of table \"%s\" does not reach back to that point",
						   RelationGetRelationName(span->rel)),
					errdetail_span(span), errtable(span->rel)));
}

/* Refuses a time that lies after the span. */
static void
raise_too_late(const Span *span)
{
	ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
					RecoveryInProgress()
						? errmsg("this standby has not replayed table \"%s\" up to that point",
								 RelationGetRelationName(span->rel))
						: errmsg("that point is in the future of table \"%s\"",
								 RelationGetRelationName(span->rel)),
					errdetail_span(span)));
}

/* Refuses a time of day that a wrong clock has made uncertain. */
static void
raise_uncertain(const Span *span)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			 errmsg("that point of table \"%s\" is uncertain, because the clock was set back",
					RelationGetRelationName(span->rel)),
			 errdetail("It is not known which commits came before it."),
			 errhint("Name one of the table's snapshots, which fuse_snapshot() lists."),
			 errtable(span->rel)));
}

/* ---- Times of day ---- */

/* Where a point spec lies: at a commit of the table, or else at a time of day. */
typedef struct Instant
{
	TimestampTz time;
	bool is_commit;
} Instant;

/* Whether nothing shows that the clock was wrong at a commit. */
static bool
clock_was_right(const FuseCommit *commit)
{
	TimestampTz time;

	return !fuse_time_is_yet_to_come(commit->clock_time) &&
		   fuse_place_time_of_day(commit->storage, commit->clock_time, &time) &&
		   time == commit->time;
}

/* The earliest time of day at which the table's commit of that time can have been made. */
static TimestampTz
earliest_time_of_day(const Span *span, TimestampTz time)
{
	FuseCommit *commit = fuse_history_last(span->storage, SnapshotSelf, time);

	if (commit == NULL || commit->time != time)
		return time;
	return clock_was_right(commit) ? commit->clock_time : 0;
}

/* The instant of a commit to any table. */
static Instant
commit_instant(const Span *span, const FuseCommit *commit)
{
	const FuseCommit *own = commit->storage == span->storage
								? commit
								: fuse_history_of(span->storage, SnapshotSelf, commit->xid);

	if (own != NULL)
		return (Instant){own->time, true};

	/* Only the clock relates it to this table. */
	if (!clock_was_right(commit))
		raise_uncertain(span);
	return (Instant){commit->clock_time};
}

/* ---- Statements and snapshots ---- */

/* The state of a search for a statement's commit. */
typedef struct StatementSearch
{
	const FusePointSpec *spec;
	TransactionId writer;
	FuseCommit found; /* without its query ids; its storage is 0 if there is none */
} StatementSearch;

/* A procedure can commit many times: BEFORE takes the first, and AT the last. */
static bool
visit_for_statement(const FuseCommit *commit, void *arg)
{
	StatementSearch *search = arg;
	bool found = (TransactionId) commit->xid == search->writer;

	for (int i = 0; !found && i < commit->nquery_ids; i++)
		found = memcmp(&commit->query_ids[i], &search->spec->query_id, sizeof(pg_uuid_t)) == 0;
	if (found)
		search->found = *commit;
	return !(found && search->spec->before);
}

/* Searches a storage for the statement's commit. */
static bool
find_statement(StatementSearch *search, FuseStorageId storage, TimestampTz began)
{
	List *first = fuse_history_by_xid(storage, SnapshotSelf, fuse_xid_widen(search->writer), 1);

	/* The clock may have been set back between the statement's start and its commit. */
	if (first != NIL)
		began = Min(began, ((FuseCommit *) linitial(first))->time);
	fuse_history_visit(storage, SnapshotSelf, began - 1, visit_for_statement, search);
	return search->found.storage != 0;
}

/* The instant that a statement stands for. */
static Instant
statement_instant(const Span *span, const FusePointSpec *spec)
{
	const char *name =
		DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(&spec->query_id)));
	StatementSearch search = {spec};
	TimestampTz began;
	ListCell *cell;

	if (!fuse_query_id_parse(&spec->query_id, &began, &search.writer))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("statement %s does not exist", name),
				 errhint("Use an id from last_query_id() or fuse_snapshot().")));
	if (!TransactionIdIsValid(search.writer))
		return (Instant){began};

	if (TransactionIdIsInProgress(search.writer))
	{
		if (began > span->last)
			raise_too_late(span);
		fuse_refuse_prepared(span->rel, search.writer);
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the transaction of statement %s has not committed", name),
				 errdetail("A statement that writes stands for the commit of its transaction.")));
	}

	if (find_statement(&search, span->storage, began))
		return commit_instant(span, &search.found);
	foreach(cell, fuse_storage_rows_all())
	{
		CHECK_FOR_INTERRUPTS();
		if (find_statement(&search, ((FuseStorageRow *) lfirst(cell))->storage, began))
			return commit_instant(span, &search.found);
	}

	/* It was rolled back, and so wrote nothing. */
	return (Instant){began};
}

/* The instant of a snapshot, which may be that of any table read with this one. */
static Instant
snapshot_instant(const Span *span, Oid parent, const FusePointSpec *spec)
{
	FuseCommit *commit = fuse_history_last(spec->storage, SnapshotSelf, spec->time);
	bool own = spec->storage == span->storage;
	bool related = own;
	FuseStorageRow storage_row;

	if (!related && OidIsValid(parent) && fuse_storage_row_get(spec->storage, &storage_row))
		related = list_member_oid(find_all_inheritors(parent, NoLock, NULL), storage_row.relid);
	if (related && commit != NULL && commit->time == spec->time)
		return commit_instant(span, commit);
	if (!related || spec->time >= span->first)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("table \"%s\" has no snapshot %s", RelationGetRelationName(span->rel),
						fuse_snapshot_id(spec->storage, spec->time)),
				 errdetail_span(span), errtable(span->rel)));

	/* It is from before this table's history, and vacuum has taken it. */
	return (Instant){spec->time, own};
}

/* ---- Partitions and children ---- */

/* Whether the table was created with its storage, rather than rewritten into it. */
static bool
is_first_storage(const Span *span)
{
	/* Nothing updates the catalog row of a system column, so its writer made the table. */
	HeapTuple column = SearchSysCache2(ATTNUM, ObjectIdGetDatum(RelationGetRelid(span->rel)),
									   Int16GetDatum(MinCommandIdAttributeNumber));
	TransactionId creator;

	if (!HeapTupleIsValid(column))
		elog(ERROR, "cache lookup failed for relation %u", RelationGetRelid(span->rel));
	creator = HeapTupleHeaderGetRawXmin(column->t_data);
	ReleaseSysCache(column);
	return creator == (TransactionId) span->creator && fuse_history_kept_since(span->storage) == 0;
}

/* Whether a parent, or if that is partitioned any table under it, had begun by a time. */
static bool
parent_existed(Oid parent, TimestampTz time)
{
	List *members = get_rel_relkind(parent) == RELKIND_PARTITIONED_TABLE
						? find_all_inheritors(parent, NoLock, NULL)
						: list_make1_oid(parent);
	ListCell *member;
	ListCell *cell;

	foreach(member, members)
	{
		foreach(cell, fuse_storage_rows_of(lfirst_oid(member)))
		{
			if (((FuseStorageRow *) lfirst(cell))->created_at <= time)
				return true;
		}
	}
	return false;
}

/* ---- Points ---- */

/*
 * The point that sees the commits up to a settled time, and none of this transaction's writes.  Sets
 * *corrected if later commits show that the clock was set back.
 */
static FusePoint *
point_at(const Span *span, TimestampTz time, bool *corrected)
{
	FuseStorageRow storage_row = {0};
	Snapshot snapshot;
	FuseCommit *purged;
	FusePoint *point;
	bool displaced;

	displaced = fuse_await_commits(span->rel, time);
	snapshot = fuse_committed_snapshot();

	/* Vacuum may have taken later commits' rows since the span was found. */
	if (fuse_storage_row_get(span->storage, &storage_row) && time < storage_row.kept_since)
	{
		Span latest = span_of(span->rel);

		raise_too_early(&latest);
	}

	/*
	 * Vacuum drops what upkeep has replaced as soon as it follows only commits that every readable
	 * point sees.  Such a point must then see that upkeep too, which changes none of its rows.
	 */
	purged = fuse_history_of(span->storage, snapshot, storage_row.purged_through);
	point = fuse_history_checked_point(span->storage, snapshot, time,
									   purged ? purged->time : DT_NOBEGIN, corrected);
	UnregisterSnapshot(snapshot);
	*corrected |= displaced;
	Assert(fuse_current_xid() == 0 || fuse_point_limit(point, fuse_current_xid()) == 0);
	return point;
}

/* A stream's offset, which is a point of any table that had its present history by then. */
static FusePoint *
stream_offset(const Span *span, Oid parent, Oid relid)
{
	FuseStream *stream;

	LockRelationOid(relid, AccessShareLock);
	if (get_rel_name(relid) == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("stream with OID %u does not exist", relid)));
	if (!fuse_is_stream(relid) || (stream = fuse_stream_get(relid, NULL)) == NULL)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a stream", get_rel_name(relid))));
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for stream %s", get_rel_name(relid))));
	if (stream->stale != FUSE_STALE_NO)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("stream \"%s\" is stale", get_rel_name(relid)),
						errhint("Restart the stream with CREATE OR REPLACE STREAM.")));
	if (stream->carried_part != 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the offset of stream \"%s\" is from before it was restored from a dump",
						get_rel_name(relid)),
				 errhint("Consume the changes that the dump carried, and commit.")));
	if (OidIsValid(parent))
		fuse_check_members_since_point(parent, stream->offset);

	if (stream->storage != span->storage && !fuse_point_sees_whole(stream->offset, span->creator) &&
		!(OidIsValid(parent) && is_first_storage(span) &&
		  parent_existed(parent, stream->advanced_at)))
		raise_too_early(span);
	fuse_point_check_kept(span->rel, stream->offset);
	return stream->offset;
}

FusePoint *
fuse_point_resolve_member(Relation rel, Oid parent, Datum datum)
{
	const FusePointSpec *spec = DatumGetFusePointSpec(datum);
	Span span = span_of(rel);
	Instant instant = {spec->time};
	TimestampTz time;
	bool corrected;

	if (spec->kind == FUSE_SPEC_STREAM)
		return stream_offset(&span, parent, spec->stream);
	if (spec->kind == FUSE_SPEC_STATEMENT)
		instant = statement_instant(&span, spec);
	else if (spec->kind == FUSE_SPEC_SNAPSHOT)
		instant = snapshot_instant(&span, parent, spec);

	/* The commit that was found may have come since. */
	if (instant.time > span.last)
		span = span_of(rel);
	if (instant.time > span.last && !instant.is_commit)
		raise_too_late(&span);

	time = instant.time - (spec->before && !TIMESTAMP_NOT_FINITE(instant.time));
	if (OidIsValid(parent))
		fuse_check_members_since_time(
			parent,
			instant.is_commit ? earliest_time_of_day(&span, instant.time) - spec->before : time);

	/*
	 * Placing a time of day reads the later commits once more, so skip it unless the clock was set
	 * back.
	 */
	if (time >= span.first)
	{
		FusePoint *point = point_at(&span, time, &corrected);

		if (instant.is_commit || !corrected)
			return point;
		pfree(point);
	}
	if (!instant.is_commit && !fuse_place_time_of_day(span.storage, time, &time))
		raise_uncertain(&span);

	/* A partition or child that came later adds no rows. */
	if (time < span.first && !(OidIsValid(parent) && parent != RelationGetRelid(rel) &&
							   is_first_storage(&span) && parent_existed(parent, time)))
		raise_too_early(&span);
	return point_at(&span, time, &corrected);
}

FusePoint *
fuse_point_resolve(Relation rel, Datum spec)
{
	return fuse_point_resolve_member(rel, InvalidOid, spec);
}

void
fuse_point_check_kept(Relation rel, const FusePoint *point)
{
	FuseStorageRow storage_row;

	if (fuse_storage_row_get(fuse_table_storage(rel), &storage_row) &&
		storage_row.purged_through != 0 &&
		!fuse_point_sees_whole(point, storage_row.purged_through))
	{
		Span span = span_of(rel);

		raise_too_early(&span);
	}
}
