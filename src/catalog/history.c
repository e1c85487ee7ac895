/*
 * history.c
 *		The rows of fuse.snapshot: each commit to a table.
 *
 * A transaction draws its commit time just before it commits.  Whatever it read had committed by
 * then, so the order of these times respects every dependency between writers.  Writers hold the
 * "clock lock", in a mode that they share, from drawing the time until their rows are inserted.  A
 * reader of the past takes it in a conflicting mode for an instant, and then knows that each
 * earlier commit can be found, if only by a dirty snapshot.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_am.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/clock.h"
#include "catalog/history.h"
#include "catalog/manifest.h"
#include "catalog/schema.h"
#include "compat.h"

/* The columns before query_ids. */
typedef struct FormData_fuse_snapshot
{
	int64 storage;
	TimestampTz committed_at;
	uint64 xid;
	TimestampTz keeps_since;
	int32 operations;
} FormData_fuse_snapshot;

#define Natts_fuse_snapshot 6
#define Anum_fuse_snapshot_query_ids 6

/* The sub-id, within the access method's lock tag, of the clock lock. */
#define CLOCK_LOCK 1

/*
 * The storage's latest commit time, unless this backend has asked before.  The shared clock starts
 * afresh with the server, whose system time may be behind the one that made the history.
 */
static TimestampTz
inherited_time(FuseStorageId storage)
{
	static FuseStorageId asked[64];
	TimestampTz time = 0;
	FuseCatalogScan *scan;
	HeapTuple tuple;

	if (asked[storage % lengthof(asked)] == storage)
		return 0;

	scan = fuse_catalog_scan_storage(FUSE_SNAPSHOT, FUSE_SNAPSHOT_PKEY, storage, NULL, NULL);
	scan->direction = BackwardScanDirection;
	if ((tuple = fuse_catalog_next(scan)) != NULL)
		time = fuse_clock_draw(((FormData_fuse_snapshot *) GETSTRUCT(tuple))->committed_at);
	fuse_catalog_end(scan);
	asked[storage % lengthof(asked)] = storage;
	return time;
}

static void
insert_commit(const FuseCommit *commit)
{
	Size size = commit->nquery_ids * sizeof(pg_uuid_t);
	bytea *query_ids = palloc(VARHDRSZ + size);
	bool isnull[Natts_fuse_snapshot] = {false};
	Datum values[Natts_fuse_snapshot] = {
		Int64GetDatum(commit->storage),
		TimestampTzGetDatum(commit->time),
		UInt64GetDatum(commit->xid),
		TimestampTzGetDatum(Min(commit->keeps_since, commit->time)),
		Int32GetDatum(commit->operations),
		PointerGetDatum(query_ids)};

	SET_VARSIZE(query_ids, VARHDRSZ + size);
	if (size > 0)
		memcpy(VARDATA(query_ids), commit->query_ids, size);
	fuse_catalog_insert(FUSE_SNAPSHOT, values, isnull);
	pfree(query_ids);
}

void
fuse_history_record(List *commits)
{
	FuseXid xid = U64FromFullTransactionId(GetTopFullTransactionId());
	Oid am = fuse_am_oid();
	TimestampTz time = 0;
	ListCell *cell;

	foreach(cell, commits)
	{
		TimestampTz inherited = inherited_time(((FuseCommit *) lfirst(cell))->storage);

		time = Max(time, inherited);
	}

	LockDatabaseObject(AccessMethodRelationId, am, CLOCK_LOCK, RowExclusiveLock);
	time = fuse_clock_draw(time);
	foreach(cell, commits)
	{
		FuseCommit *commit = lfirst(cell);

		commit->time = time;
		commit->xid = xid;
		insert_commit(commit);
	}
	UnlockDatabaseObject(AccessMethodRelationId, am, CLOCK_LOCK, RowExclusiveLock);
}

TimestampTz
fuse_history_settle(void)
{
	Oid am = fuse_am_oid();
	TimestampTz time;

	/* A standby has no writers to wait for; it knows what it has replayed. */
	if (RecoveryInProgress())
		return GetCurrentTimestamp();

	LockDatabaseObject(AccessMethodRelationId, am, CLOCK_LOCK, ShareLock);
	time = fuse_clock_draw(0);
	UnlockDatabaseObject(AccessMethodRelationId, am, CLOCK_LOCK, ShareLock);
	return time;
}

/* Reads at most "limit" rows of a scan of fuse.snapshot as FuseCommits, and ends it. */
static List *
read_commits(FuseCatalogScan *scan, int limit)
{
	List *commits = NIL;
	HeapTuple tuple;

	while (list_length(commits) < limit && (tuple = fuse_catalog_next(scan)) != NULL)
	{
		const FormData_fuse_snapshot *form = (FormData_fuse_snapshot *) GETSTRUCT(tuple);
		FuseCommit *commit = palloc0(sizeof(FuseCommit));
		bool isnull;
		bytea *query_ids = DatumGetByteaPCopy(heap_getattr(tuple, Anum_fuse_snapshot_query_ids,
														   RelationGetDescr(scan->table), &isnull));

		commit->storage = form->storage;
		commit->time = form->committed_at;
		commit->xid = form->xid;
		commit->keeps_since = form->keeps_since;
		commit->tid = tuple->t_self;
		commit->operations = form->operations;
		commit->nquery_ids = VARSIZE_ANY_EXHDR(query_ids) / sizeof(pg_uuid_t);
		commit->query_ids = (pg_uuid_t *) VARDATA(query_ids);
		if (scan->snapshot != NULL && scan->snapshot->snapshot_type == SNAPSHOT_DIRTY)
			commit->in_flight = scan->snapshot->xmin;
		commits = lappend(commits, commit);
	}
	fuse_catalog_end(scan);
	return commits;
}

List *
fuse_history_since(FuseStorageId storage, Snapshot snapshot, TimestampTz after)
{
	return fuse_history_page(storage, snapshot, after, PG_INT32_MAX);
}

List *
fuse_history_by_xid(FuseStorageId storage, Snapshot snapshot, FuseXid first, int limit)
{
	ScanKeyData key;

	ScanKeyInit(&key, 2, BTGreaterEqualStrategyNumber, F_XID8GE, UInt64GetDatum(first));
	return read_commits(
		fuse_catalog_scan_storage(FUSE_SNAPSHOT, FUSE_SNAPSHOT_XID_INDEX, storage, snapshot, &key),
		limit);
}

List *
fuse_history_page(FuseStorageId storage, Snapshot snapshot, TimestampTz after, int limit)
{
	ScanKeyData key;

	ScanKeyInit(&key, 2, BTGreaterStrategyNumber, F_TIMESTAMPTZ_GT, TimestampTzGetDatum(after));
	return read_commits(
		fuse_catalog_scan_storage(FUSE_SNAPSHOT, FUSE_SNAPSHOT_PKEY, storage, snapshot, &key),
		limit);
}

FuseCommit *
fuse_history_of(FuseStorageId storage, Snapshot snapshot, FuseXid xid)
{
	ScanKeyData key;
	List *commits;

	ScanKeyInit(&key, 2, BTEqualStrategyNumber, F_XID8EQ, UInt64GetDatum(xid));
	commits = read_commits(
		fuse_catalog_scan_storage(FUSE_SNAPSHOT, FUSE_SNAPSHOT_XID_INDEX, storage, snapshot, &key),
		1);
	return commits != NIL ? linitial(commits) : NULL;
}

/* At most "count" commits at or before a time, newest first. */
static List *
read_backward(FuseStorageId storage, Snapshot snapshot, TimestampTz time, int count)
{
	FuseCatalogScan *scan;
	ScanKeyData key;

	ScanKeyInit(&key, 2, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE, TimestampTzGetDatum(time));
	scan = fuse_catalog_scan_storage(FUSE_SNAPSHOT, FUSE_SNAPSHOT_PKEY, storage, snapshot, &key);
	scan->direction = BackwardScanDirection;
	return read_commits(scan, count);
}

FuseCommit *
fuse_history_last(FuseStorageId storage, Snapshot snapshot, TimestampTz time)
{
	List *commits = read_backward(storage, snapshot, time, 1);

	return commits != NIL ? linitial(commits) : NULL;
}

List *
fuse_history_newest(FuseStorageId storage, Snapshot snapshot, TimestampTz time, int count)
{
	List *listed = NIL;
	List *page;

	while (list_length(listed) < count &&
		   (page = read_backward(storage, snapshot, time, count - list_length(listed))) != NIL)
	{
		ListCell *cell;

		foreach(cell, page)
		{
			if (fuse_commit_is_listed(lfirst(cell)))
				listed = lappend(listed, lfirst(cell));
		}
		time = ((FuseCommit *) llast(page))->time - 1;
	}
	return listed;
}

void
fuse_history_remove(const FuseCommit *commit)
{
	ItemPointerData tid = commit->tid;

	fuse_catalog_delete(FUSE_SNAPSHOT, &tid);
}

TimestampTz
fuse_history_kept_since(FuseStorageId storage)
{
	List *latest = fuse_history_newest(storage, SnapshotSelf, DT_NOEND, 1);
	TimestampTz time = latest != NIL ? ((FuseCommit *) linitial(latest))->keeps_since : 0;
	FuseOrigin origin;

	return fuse_origin_get(storage, &origin) ? Max(time, origin.kept_since) : time;
}

TimestampTz
fuse_history_start(FuseStorageId storage)
{
	TimestampTz kept_since = fuse_history_kept_since(storage);
	FuseCommit *first;
	FuseOrigin origin;

	if (!fuse_origin_get(storage, &origin))
	{
		/* Either it is new, or a rollback took the row from a storage that stayed in the file. */
		List *commits = fuse_history_page(storage, SnapshotSelf, DT_NOBEGIN, 1);

		return commits != NIL ? Max(((FuseCommit *) linitial(commits))->time, kept_since)
							  : DT_NOEND;
	}
	if (kept_since != 0)
		return kept_since;
	if (origin.created_by == fuse_current_xid())
		return DT_NOEND;

	/* If its creator also filled the storage, the table was never empty in it. */
	first = fuse_history_of(storage, SnapshotSelf, origin.created_by);
	return first != NULL ? first->time : origin.created_at;
}

static void
delete_rows(FuseCatalog table, FuseCatalog index, FuseStorageId storage)
{
	FuseCatalogScan *scan = fuse_catalog_scan_storage(table, index, storage, SnapshotSelf, NULL);
	HeapTuple tuple;

	while ((tuple = fuse_catalog_next(scan)) != NULL)
		fuse_catalog_delete(table, &tuple->t_self);
	fuse_catalog_end(scan);
}

void
fuse_history_drop(FuseStorageId storage)
{
	delete_rows(FUSE_ICEBERG, FUSE_ICEBERG_PKEY, storage);
	delete_rows(FUSE_SEGMENT, FUSE_SEGMENT_PKEY, storage);
	delete_rows(FUSE_DELETION, FUSE_DELETION_PKEY, storage);
	delete_rows(FUSE_LOAN, FUSE_LOAN_PKEY, storage);
	delete_rows(FUSE_SNAPSHOT, FUSE_SNAPSHOT_PKEY, storage);
	delete_rows(FUSE_STORAGE, FUSE_STORAGE_PKEY, storage);
}
