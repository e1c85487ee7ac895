/*
 * history.c
 *		Records each commit to a table, and finds commits again.
 *
 * A commit is a row of fuse.snapshot, or if it is small an item: first in the journal, and then in
 * a pack.  Below, "row" stands for any of these.
 *
 * A transaction draws its commit time just before it commits.  Whatever it read had committed by
 * then, so the order of these times respects every dependency between writers.  Writers hold the
 * "clock lock", in a mode that they share, from drawing the time until their rows are inserted.  A
 * reader of the past takes it in a conflicting mode for an instant, and then knows that each
 * earlier commit can be found, if only by a dirty snapshot.
 *
 * A standby can't take that lock, and goes by what it has replayed.  So a writer that was overtaken
 * or slow between drawing and inserting withdraws its rows, and draws again.
 *
 * After the clock has been set back, a storage whose last commit is later than the clock is "ahead".
 * Times order its commits and name its snapshots, so they must go on increasing.  Its commits are
 * therefore "displaced" past the one before and the wrong clock, and store the clock's time too.
 * Other storages are not affected, even within the same transaction.  A writer that displaces holds
 * the clock lock alone, and so sees the rows of all before it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/clock.h"
#include "catalog/cutoff.h"
#include "catalog/journal/journal.h"
#include "catalog/manifest/commit_store.h"
#include "catalog/manifest/history.h"
#include "catalog/schema.h"
#include "compat.h"

/* A visit reads this many commits at a time. */
#define PAGE_COMMITS 64

/* The sub-id, within the access method's lock tag, of the clock lock. */
#define CLOCK_LOCK 1

/* The time of a storage's last commit, even one in flight, or else that of its beginning. */
static TimestampTz
latest_time(FuseStorageId storage)
{
	SnapshotData dirty;
	FuseStorageRow storage_row;
	FuseCommit *last;

	InitDirtySnapshot(dirty);
	if ((last = fuse_history_last(storage, &dirty, DT_NOEND)) != NULL)
		return last->time;
	return fuse_storage_row_get(storage, &storage_row)
			   ? Max(storage_row.created_at, storage_row.kept_since)
			   : 0;
}

/* Only a correction can put a storage ahead, so a backend needs to look just once after each. */
static bool
is_ahead(FuseStorageId storage)
{
	static struct
	{
		FuseStorageId storage;
		uint64 corrections;
	} checked[64];
	uint64 corrections = fuse_clock_corrections();
	int slot = (int) (storage % lengthof(checked));
	TimestampTz now;

	if (checked[slot].storage == storage && checked[slot].corrections == corrections)
		return false;

	/* In this order, since whoever draws later than we do then finds the storage as we do. */
	now = fuse_clock_draw();
	if (latest_time(storage) >= now)
		return true;
	checked[slot].storage = storage;
	checked[slot].corrections = corrections;
	return false;
}

/* Inserts the rows under a new time.  Returns whether they were as prompt as standbys assume. */
static bool
insert_commits(List *commits, bool may_displace)
{
	FuseXid xid = U64FromFullTransactionId(GetTopFullTransactionId());
	TimestampTz time = fuse_clock_draw();
	ListCell *cell;

	foreach(cell, commits)
	{
		FuseCommit *commit = lfirst(cell);
		TimestampTz latest = may_displace ? latest_time(commit->storage) : 0;

		commit->time =
			time > latest
				? time
				: fuse_clock_displace(latest, fuse_history_lacks_correction(commit->storage));
		commit->clock_time = time;
		commit->xid = xid;
		commit->journaled = fuse_journal_add_commit(commit);
		if (!commit->journaled)
			fuse_commit_row_insert(commit);
	}
	return fuse_clock_recorded(time);
}

static void
withdraw_commits(List *commits)
{
	ListCell *cell;

	foreach(cell, commits)
	{
		const FuseCommit *commit = lfirst(cell);

		if (commit->journaled)
			fuse_journal_withdraw_commit(commit);
		else
			fuse_commit_row_remove(fuse_history_last(commit->storage, SnapshotSelf, commit->time));
	}
}

/* Inserts the rows under the clock lock.  Returns false if a correction may have misplaced them. */
static bool
try_to_record(List *commits)
{
	Oid am = fuse_am_oid();
	uint64 corrections = fuse_clock_corrections();
	bool ahead = false;
	LOCKMODE mode;
	ListCell *cell;

	foreach(cell, commits)
		ahead = ahead || is_ahead(((FuseCommit *) lfirst(cell))->storage);

	mode = ahead ? ExclusiveLock : RowExclusiveLock;
	LockDatabaseObject(AccessMethodRelationId, am, CLOCK_LOCK, mode);
	if (!insert_commits(commits, ahead) && XLogStandbyInfoActive())
	{
		withdraw_commits(commits);

		/* This time may be slow too: a dirty snapshot sees the withdrawn rows, and waits for us. */
		(void) insert_commits(commits, ahead);
	}
	UnlockDatabaseObject(AccessMethodRelationId, am, CLOCK_LOCK, mode);
	return corrections == fuse_clock_corrections();
}

void
fuse_history_record(List *commits)
{
	ListCell *cell;

	while (!try_to_record(commits))
		withdraw_commits(commits);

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
	time = fuse_clock_draw();
	UnlockDatabaseObject(AccessMethodRelationId, am, CLOCK_LOCK, ShareLock);
	return time;
}

/* At most "limit" commits after a time, oldest first. */
static List *
read_forward(FuseStorageId storage, Snapshot snapshot, TimestampTz after, int limit)
{
	if (after == DT_NOEND)
		return NIL;
	return fuse_commits_find(storage, snapshot, (FuseItemQuery){.low = after + 1, .high = DT_NOEND},
							 limit);
}

/* At most "count" commits at or before a time, newest first. */
static List *
read_backward(FuseStorageId storage, Snapshot snapshot, TimestampTz time, int count)
{
	return fuse_commits_find(storage, snapshot,
							 (FuseItemQuery){.low = DT_NOBEGIN, .high = time, .backward = true},
							 count);
}

/* Visits the commits on one side of a time, nearest first. */
static bool
visit_commits(FuseStorageId storage, Snapshot snapshot, TimestampTz time, bool forward,
			  FuseCommitVisitor visit, void *arg)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse commits", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool more = true;
	int count = PAGE_COMMITS;

	while (more && count == PAGE_COMMITS)
	{
		List *page = forward ? read_forward(storage, snapshot, time, PAGE_COMMITS)
							 : read_backward(storage, snapshot, time - 1, PAGE_COMMITS);

		count = list_length(page);
		for (int i = 0; more && i < count; i++)
		{
			const FuseCommit *commit = list_nth(page, i);

			CHECK_FOR_INTERRUPTS();
			time = commit->time;
			more = visit(commit, arg);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return more;
}

bool
fuse_history_visit(FuseStorageId storage, Snapshot snapshot, TimestampTz after,
				   FuseCommitVisitor visit, void *arg)
{
	return visit_commits(storage, snapshot, after, true, visit, arg);
}

bool
fuse_history_visit_back(FuseStorageId storage, Snapshot snapshot, TimestampTz before,
						FuseCommitVisitor visit, void *arg)
{
	return visit_commits(storage, snapshot, before, false, visit, arg);
}

/* The transactions that a point is not to see. */
typedef struct Unseen
{
	TimestampTz upkeep_through;
	FuseXid *xids;
	int count;
	int capacity;
	TimestampTz last_time;
	bool any_displaced;
} Unseen;

static Unseen
begin_unseen(const FusePoint *point, TimestampTz upkeep_through)
{
	Unseen unseen = {upkeep_through, .count = point->nunseen,
					 .capacity = point->nunseen + PAGE_COMMITS};

	unseen.xids = palloc(unseen.capacity * sizeof(FuseXid));
	memcpy(unseen.xids, point->unseen, point->nunseen * sizeof(FuseXid));
	return unseen;
}

/* Adds a commit to those that the point will not see. */
static bool
visit_unseen(const FuseCommit *commit, void *arg)
{
	Unseen *unseen = arg;

	unseen->last_time = commit->time;
	unseen->any_displaced |= commit->clock_time != commit->time;
	if (!fuse_commit_is_listed(commit) && commit->time <= unseen->upkeep_through)
		return true;
	if (unseen->count == unseen->capacity)
		unseen->xids = repalloc(unseen->xids, (unseen->capacity *= 2) * sizeof(FuseXid));
	unseen->xids[unseen->count++] = commit->xid;
	return true;
}

FusePoint *
fuse_history_checked_point(FuseStorageId storage, Snapshot snapshot, TimestampTz time,
						   TimestampTz upkeep_through, bool *corrected)
{
	FusePoint *point = fuse_point_uncut(fuse_point_from_snapshot(snapshot), false);
	Unseen unseen = begin_unseen(point, upkeep_through);

	fuse_history_visit(storage, snapshot, time, visit_unseen, &unseen);
	point = fuse_point_make(point->xmax, unseen.xids, unseen.count, 0, 0);
	pfree(unseen.xids);
	*corrected = unseen.any_displaced || unseen.last_time > fuse_clock_now();
	return point;
}

static bool
note_highest_xid(const FuseCommit *commit, void *highest)
{
	*(FuseXid *) highest = Max(*(FuseXid *) highest, commit->xid);
	return true;
}

/*
 * Past the highest xid of the earlier commits, the point's xmax can stand for all the later ones.
 */
FusePoint *
fuse_history_early_point(FuseStorageId storage, Snapshot snapshot, TimestampTz before)
{
	FusePoint *now = fuse_point_uncut(fuse_point_from_snapshot(snapshot), false);
	Unseen unseen = begin_unseen(now, DT_NOBEGIN);
	FuseXid xmax = now->xmax;
	FuseXid highest = 0;
	FuseXid next = 0;
	List *page;

	fuse_history_visit_back(storage, snapshot, before, note_highest_xid, &highest);
	while (next <= highest + 1 &&
		   (page = fuse_history_by_xid(storage, snapshot, next, PAGE_COMMITS)) != NIL)
	{
		ListCell *cell;

		foreach(cell, page)
		{
			const FuseCommit *commit = lfirst(cell);

			if (commit->xid > highest)
				xmax = Min(xmax, commit->xid);
			else if (commit->time >= before)
				(void) visit_unseen(commit, &unseen);
			next = commit->xid + 1;
		}
		list_free_deep(page);
	}
	return fuse_point_make(xmax, unseen.xids, unseen.count, 0, 0);
}

List *
fuse_history_by_xid(FuseStorageId storage, Snapshot snapshot, FuseXid first, int limit)
{
	return fuse_commits_find(
		storage, snapshot,
		(FuseItemQuery){.low = (int64) first, .high = PG_INT64_MAX, .by_xid = true}, limit);
}

FuseCommit *
fuse_history_of(FuseStorageId storage, Snapshot snapshot, FuseXid xid)
{
	List *commits = fuse_commits_find(
		storage, snapshot, (FuseItemQuery){.low = (int64) xid, .high = (int64) xid, .by_xid = true},
		1);

	return commits != NIL ? linitial(commits) : NULL;
}

FuseCommit *
fuse_history_last(FuseStorageId storage, Snapshot snapshot, TimestampTz time)
{
	List *commits = read_backward(storage, snapshot, time, 1);

	return commits != NIL ? linitial(commits) : NULL;
}

TimestampTz
fuse_commit_time_of_day(const FuseCommit *commit)
{
	return commit->clock_time != commit->time && commit->time > fuse_clock_now()
			   ? commit->clock_time
			   : commit->time;
}

bool
fuse_history_lacks_correction(FuseStorageId storage)
{
	FuseCommit *last =
		is_ahead(storage) ? fuse_history_last(storage, SnapshotSelf, DT_NOEND) : NULL;

	return last != NULL && last->clock_time > fuse_clock_now();
}

/* The state of a search for the last displaced commit that was made by a time of day. */
typedef struct DisplacedSearch
{
	TimestampTz time_of_day;
	TimestampTz time;
} DisplacedSearch;

static bool
visit_displaced(const FuseCommit *commit, void *arg)
{
	DisplacedSearch *search = arg;

	if (commit->clock_time > search->time_of_day)
		return commit->clock_time == commit->time;
	search->time = commit->time;
	return true;
}

List *
fuse_history_newest(FuseStorageId storage, Snapshot snapshot, TimestampTz time, int count)
{
	List *listed = NIL;
	List *page;

	if (time != DT_NOEND && is_ahead(storage))
	{
		DisplacedSearch search = {time, time};

		fuse_history_visit(storage, snapshot, Max(time, fuse_clock_now()), visit_displaced,
						   &search);
		time = search.time;
	}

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

TimestampTz
fuse_history_kept_since(FuseStorageId storage)
{
	/* Cutoffs are read first, since vacuum folds them into the storage row. */
	TimestampTz time = fuse_cutoff_highest(storage);
	FuseStorageRow storage_row;

	return fuse_storage_row_get(storage, &storage_row) ? Max(time, storage_row.kept_since) : time;
}

TimestampTz
fuse_history_start(FuseStorageId storage)
{
	TimestampTz kept_since = fuse_history_kept_since(storage);
	FuseCommit *first;
	FuseStorageRow storage_row;

	if (!fuse_storage_row_get(storage, &storage_row))
	{
		/* Either it is new, or a rollback took the row from a storage that stayed in the file. */
		List *commits = read_forward(storage, SnapshotSelf, DT_NOBEGIN, 1);

		return commits != NIL ? Max(((FuseCommit *) linitial(commits))->time, kept_since)
							  : DT_NOEND;
	}
	if (kept_since != 0)
		return kept_since;
	if (storage_row.created_by == fuse_current_xid())
		return DT_NOEND;

	/* If its creator also filled the storage, the table was never empty in it. */
	first = fuse_history_of(storage, SnapshotSelf, storage_row.created_by);
	return first != NULL ? first->time : storage_row.created_at;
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
	if (fuse_catalog_exists(FUSE_PACK) && fuse_catalog_exists(FUSE_PACK_PKEY))
		delete_rows(FUSE_PACK, FUSE_PACK_PKEY, storage);
	delete_rows(FUSE_LOAN, FUSE_LOAN_PKEY, storage);
	delete_rows(FUSE_SNAPSHOT, FUSE_SNAPSHOT_PKEY, storage);
	delete_rows(FUSE_CUTOFF, FUSE_CUTOFF_PKEY, storage);
	delete_rows(FUSE_STORAGE, FUSE_STORAGE_PKEY, storage);
}
