/*
 * history.c
 *		The rows of fuse.snapshot: each commit to a table.
 *
 * A transaction draws its commit time just before it commits.  Whatever it read had committed by
 * then, so the order of these times respects every dependency between writers.  Writers hold the
 * "clock lock", in a mode that they share, from drawing the time until their rows are inserted.  A
 * reader of the past takes it in a conflicting mode for an instant, and then knows that each
 * earlier commit can be found, if only by a dirty snapshot.
 *
 * A standby can't take that lock, and goes by what it has replayed.  So a writer that was overtaken
 * or slow between drawing and inserting withdraws its rows, and draws again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/clock.h"
#include "catalog/cutoff.h"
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
	int32 operations;
} FormData_fuse_snapshot;

#define Natts_fuse_snapshot 5
#define Anum_fuse_snapshot_query_ids 5

/* A visit reads this many commits at a time. */
#define PAGE_COMMITS 64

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
		Int64GetDatum(commit->storage), TimestampTzGetDatum(commit->time),
		UInt64GetDatum(commit->xid), Int32GetDatum(commit->operations), PointerGetDatum(query_ids)};

	SET_VARSIZE(query_ids, VARHDRSZ + size);
	if (size > 0)
		memcpy(VARDATA(query_ids), commit->query_ids, size);
	fuse_catalog_insert(FUSE_SNAPSHOT, values, isnull);
	pfree(query_ids);
}

/* Inserts the rows under a new time.  Returns whether they were as prompt as standbys assume. */
static bool
insert_commits(List *commits, TimestampTz after)
{
	FuseXid xid = U64FromFullTransactionId(GetTopFullTransactionId());
	TimestampTz time = fuse_clock_draw(after);
	ListCell *cell;

	foreach(cell, commits)
	{
		FuseCommit *commit = lfirst(cell);

		commit->time = time;
		commit->xid = xid;
		insert_commit(commit);
	}
	return fuse_clock_recorded(time);
}

void
fuse_history_record(List *commits)
{
	Oid am = fuse_am_oid();
	TimestampTz after = 0;
	ListCell *cell;

	foreach(cell, commits)
	{
		TimestampTz inherited = inherited_time(((FuseCommit *) lfirst(cell))->storage);

		after = Max(after, inherited);
	}

	LockDatabaseObject(AccessMethodRelationId, am, CLOCK_LOCK, RowExclusiveLock);
	if (!insert_commits(commits, after) && XLogStandbyInfoActive())
	{
		foreach(cell, commits)
		{
			const FuseCommit *commit = lfirst(cell);

			fuse_history_remove(fuse_history_of(commit->storage, SnapshotSelf, commit->xid));
		}

		/* This time may be slow too: a dirty snapshot sees the withdrawn rows, and waits for us. */
		(void) insert_commits(commits, after);
	}
	UnlockDatabaseObject(AccessMethodRelationId, am, CLOCK_LOCK, RowExclusiveLock);

	foreach(cell, commits)
	{
		const FuseCommit *commit = lfirst(cell);
		TimestampTz since = Min(commit->keeps_since, commit->time);

		if (since != 0 && since > fuse_history_kept_since(commit->storage))
			fuse_cutoff_add(commit->storage, since);
	}
}

TimestampTz
fuse_history_settle(void)
{
	Oid am = fuse_am_oid();
	TimestampTz time;

	Assert(!RecoveryInProgress());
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

/* At most "limit" commits after a time, oldest first. */
static List *
read_forward(FuseStorageId storage, Snapshot snapshot, TimestampTz after, int limit)
{
	ScanKeyData key;

	ScanKeyInit(&key, 2, BTGreaterStrategyNumber, F_TIMESTAMPTZ_GT, TimestampTzGetDatum(after));
	return read_commits(
		fuse_catalog_scan_storage(FUSE_SNAPSHOT, FUSE_SNAPSHOT_PKEY, storage, snapshot, &key),
		limit);
}

List *
fuse_history_since(FuseStorageId storage, Snapshot snapshot, TimestampTz after)
{
	return read_forward(storage, snapshot, after, PG_INT32_MAX);
}

bool
fuse_history_visit(FuseStorageId storage, Snapshot snapshot, TimestampTz after,
				   FuseCommitVisitor visit, void *arg)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse commits", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool more = true;
	int count = PAGE_COMMITS;

	while (more && count == PAGE_COMMITS)
	{
		List *page = read_forward(storage, snapshot, after, PAGE_COMMITS);

		count = list_length(page);
		for (int i = 0; more && i < count; i++)
		{
			const FuseCommit *commit = list_nth(page, i);

			CHECK_FOR_INTERRUPTS();
			after = commit->time;
			more = visit(commit, arg);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return more;
}

/* The transactions that a point is not to see. */
typedef struct Unseen
{
	TimestampTz upkeep_through;
	FuseXid *xids;
	int count;
	int capacity;
} Unseen;

/* Adds a commit to those. */
static bool
visit_unseen(const FuseCommit *commit, void *arg)
{
	Unseen *unseen = arg;

	if (!fuse_commit_is_listed(commit) && commit->time <= unseen->upkeep_through)
		return true;
	if (unseen->count == unseen->capacity)
		unseen->xids = repalloc(unseen->xids, (unseen->capacity *= 2) * sizeof(FuseXid));
	unseen->xids[unseen->count++] = commit->xid;
	return true;
}

FusePoint *
fuse_history_point(FuseStorageId storage, Snapshot snapshot, TimestampTz time,
				   TimestampTz upkeep_through)
{
	FusePoint *point = fuse_point_uncut(fuse_point_from_snapshot(snapshot), false);
	Unseen unseen = {upkeep_through, .count = point->nunseen,
					 .capacity = point->nunseen + PAGE_COMMITS};

	unseen.xids = palloc(unseen.capacity * sizeof(FuseXid));
	memcpy(unseen.xids, point->unseen, point->nunseen * sizeof(FuseXid));
	fuse_history_visit(storage, snapshot, time, visit_unseen, &unseen);
	point = fuse_point_make(point->xmax, unseen.xids, unseen.count, 0, 0);
	pfree(unseen.xids);
	return point;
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
	/* This comes first, since vacuum moves it to the origin. */
	TimestampTz time = fuse_cutoff_highest(storage);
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
		List *commits = read_forward(storage, SnapshotSelf, DT_NOBEGIN, 1);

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
	delete_rows(FUSE_CUTOFF, FUSE_CUTOFF_PKEY, storage);
	delete_rows(FUSE_STORAGE, FUSE_STORAGE_PKEY, storage);
}
