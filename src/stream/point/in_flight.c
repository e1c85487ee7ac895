/*
 * in_flight.c
 *		Waiting for transactions that have drawn their commit time and not yet committed.
 *
 * The wait polls rather than queue on the transaction's lock: the transaction may turn out to be
 * preparing, and would then keep that lock for as long as its manager likes.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "catalog/clock.h"
#include "catalog/manifest/history.h"
#include "stream/changes/writes.h"
#include "stream/point/in_flight.h"
#include "stream/point/time_of_day.h"
#include "table/table.h"

#define LONGEST_NAP_MS 32

/* A standby doesn't list prepared transactions.  One that commits for this long is taken for one. */
#define STANDBY_PATIENCE_MS 5000

/* The state of a search for a running writer that has no snapshot row. */
typedef struct WriterSearch
{
	SnapshotData dirty;
	FuseXid last; /* the transaction of the entry before */
	bool found;
} WriterSearch;

/* Stops at an entry of such a writer. */
static bool
visit_unrecorded(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	WriterSearch *search = arg;

	if (!fuse_entry_changes_rows(entry) || entry->added == search->last)
		return true;
	search->last = entry->added;
	search->found |= fuse_history_of(entry->storage, &search->dirty, entry->added) == NULL;
	return !search->found;
}

/* Whether a writer may have drawn a time that it has not recorded.  Its entries come before that. */
static bool
has_unrecorded_writer(FuseStorageId storage)
{
	Snapshot snapshot = fuse_committed_snapshot();
	WriterSearch search = {0};

	InitDirtySnapshot(search.dirty);
	fuse_visit_unseen(storage, snapshot, visit_unrecorded, &search);
	UnregisterSnapshot(snapshot);
	return search.found;
}

/* A standby relies on commits being prompt, or else recorded again under a later time. */
TimestampTz
fuse_settled_time(FuseStorageId storage)
{
	TimestampTz time;
	FuseCommit *latest;

	if (!RecoveryInProgress())
		return fuse_history_settle();

	time = GetLatestXTime();
	if (has_unrecorded_writer(storage))
		time -= FUSE_PROMPT_USECS;
	latest = fuse_history_last(storage, SnapshotSelf, DT_NOEND);

	/* Commits with earlier times may yet follow one that was made under a clock that was ahead. */
	if (fuse_time_is_yet_to_come(time))
		time = 0;
	if (latest != NULL && fuse_time_is_yet_to_come(latest->clock_time))
		latest = fuse_history_last(storage, SnapshotSelf, fuse_clock_now());
	return latest != NULL ? Max(time, latest->clock_time) : time;
}

/* The name under which a transaction is prepared, or NULL. */
static char *
prepared_name(TransactionId xid)
{
	MemoryContext caller = CurrentMemoryContext;
	Datum argument = TransactionIdGetDatum(xid);
	Oid type = XIDOID;
	char *name = NULL;

	SPI_connect();
	if (SPI_execute_with_args("SELECT gid FROM pg_catalog.pg_prepared_xact()"
							  " WHERE transaction OPERATOR(pg_catalog.=) $1",
							  1, &type, &argument, NULL, true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not list prepared transactions");
	if (SPI_processed > 0)
		name = MemoryContextStrdup(caller,
								   SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1));
	SPI_finish();
	return name;
}

void
fuse_refuse_prepared(Relation rel, TransactionId xid)
{
	char *name = prepared_name(xid);

	if (name != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("that point of table \"%s\" depends on prepared transaction \"%s\"",
					RelationGetRelationName(rel), name),
			 errhint(
				 "Finish it with COMMIT PREPARED or ROLLBACK PREPARED, or read an earlier point.")));
}

static void
await_transaction(Relation rel, TransactionId xid)
{
	long waited = 0;

	for (long nap = 1; TransactionIdIsInProgress(xid); nap = Min(2 * nap, LONGEST_NAP_MS))
	{
		fuse_refuse_prepared(rel, xid);
		if (waited > STANDBY_PATIENCE_MS && RecoveryInProgress())
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg(
					 "that point of table \"%s\" depends on transaction %u, whose outcome this standby has not replayed",
					 RelationGetRelationName(rel), xid),
				 errhint("Look for it in pg_prepared_xacts on the primary.")));

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, nap,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		waited += nap;
	}
}

/* Only a transaction that is running can be in flight, so the cost follows their number. */
bool
fuse_await_commits(Relation rel, TimestampTz time)
{
	FuseStorageId storage = fuse_table_storage(rel);
	Snapshot snapshot = fuse_committed_snapshot();
	FusePoint *now = fuse_point_from_snapshot(snapshot);
	SnapshotData dirty;
	bool displaced = false;
	List *commits;
	ListCell *cell;

	InitDirtySnapshot(dirty);
	commits = fuse_history_by_xid(storage, &dirty, now->xmax, PG_INT32_MAX);
	for (int i = 0; i < now->nunseen; i++)
	{
		FuseCommit *commit = fuse_history_of(storage, &dirty, now->unseen[i]);

		if (commit != NULL)
			commits = lappend(commits, commit);
	}

	PushActiveSnapshot(snapshot);
	foreach(cell, commits)
	{
		const FuseCommit *commit = lfirst(cell);

		displaced |= commit->clock_time != commit->time;
		if (commit->time <= time && TransactionIdIsValid(commit->in_flight))
			await_transaction(rel, commit->in_flight);
	}
	PopActiveSnapshot();
	UnregisterSnapshot(snapshot);
	return displaced;
}
