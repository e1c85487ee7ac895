/*
 * worker.c
 *		The background worker, which compacts and vacuums tables unasked.
 *
 * A worker serves one assignment in one database and exits.  It never waits for a table's lock:
 * what it can't do now, it notes for a later worker.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/journal/journal.h"
#include "catalog/manifest/history.h"
#include "catalog/options.h"
#include "catalog/schema.h"
#include "maintenance/compact/compact.h"
#include "maintenance/vacuum/dropped.h"
#include "maintenance/vacuum/twin.h"
#include "maintenance/vacuum/vacuum.h"
#include "maintenance/worker/assignment.h"
#include "maintenance/worker/worker.h"
#include "subtransaction.h"
#include "table/activity.h"
#include "table/table.h"
#include "table/write/commit.h"
#include "table/write/truncate.h"

/* These bound a transaction, and a visit to a table that is written to without a pause. */
#define SEGMENTS_PER_TRANSACTION 50000
#define TRANSACTIONS_PER_VISIT 8

typedef enum Outcome
{
	NOTHING_DONE,
	COMPACTED,
	JOURNAL_FOLDED
} Outcome;

/* The owner of the table that is being visited. */
static Oid table_owner;

static void
begin_transaction(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
}

/* The table's expressions must not run with our privileges.  An abort undoes this too. */
static void
become_owner(void)
{
	SetUserIdAndSecContext(table_owner, SECURITY_RESTRICTED_OPERATION);
	(void) NewGUCNestLevel();
}

static void
end_transaction(void)
{
	/* Settings that the table's functions have changed must not reach the next table. */
	if (InSecurityRestrictedOperation())
		AtEOXact_GUC(false, 2);
	SetUserIdAndSecContext(GetSessionUserId(), 0);
	CommitTransactionCommand();
}

static void
next_transaction(void)
{
	end_transaction();
	begin_transaction();
	become_owner();
}

/* Takes a lock if it is free, and otherwise asks for another visit. */
static bool
try_lock(Oid relid, LOCKMODE mode, bool vacuum)
{
	if (ConditionalLockRelationOid(relid, mode))
		return true;
	fuse_activity_note(MyDatabaseId, relid, vacuum);
	return false;
}

/* Opens a locked table and becomes its owner; NULL if it is not ours to tend. */
static Relation
open_table(Oid relid)
{
	Relation rel;

	if (!fuse_is_table_oid(relid))
		return NULL;
	rel = relation_open(relid, NoLock);
	if (rel->rd_rel->relpersistence == RELPERSISTENCE_TEMP ||
		(rel->rd_options != NULL && !((StdRdOptions *) rel->rd_options)->autovacuum.enabled))
	{
		relation_close(rel, NoLock);
		return NULL;
	}
	table_owner = rel->rd_rel->relowner;
	become_owner();
	return rel;
}

/*
 * After the clock was set back, gives the table an empty commit, even if its maintenance is off.
 * stream/point/time_of_day.c says why.
 */
static void
record_correction(Oid relid)
{
	begin_transaction();
	if (try_lock(relid, AccessShareLock, false) && fuse_is_table_oid(relid))
	{
		Relation rel = relation_open(relid, NoLock);

		PushActiveSnapshot(GetTransactionSnapshot());
		if (rel->rd_rel->relpersistence != RELPERSISTENCE_TEMP &&
			fuse_history_lacks_correction(fuse_table_storage(rel)))
			fuse_transaction_note(rel, FUSE_OP_UPKEEP);
		PopActiveSnapshot();
		relation_close(rel, NoLock);
	}
	end_transaction();
}

/* Whether another transaction has a writer's lock on the table, or a stronger one. */
static bool
is_being_written(Oid relid)
{
	LOCKTAG tag;
	int count;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	(void) GetLockConflicts(&tag, ShareLock, &count);
	return count > 0;
}

/*
 * Whether a running writer is about to do all that we would.  With enable_auto_vacuum its commit
 * drops dead blocks, but not if we hold the lock just then, and the table would grow by their size.
 */
static bool
is_left_to_writer(Oid relid)
{
	Relation rel;
	bool left = false;

	begin_transaction();
	if (ConditionalLockRelationOid(relid, AccessShareLock) && (rel = open_table(relid)) != NULL)
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		left = fuse_table_retention(rel).auto_vacuum && is_being_written(relid) &&
			   fuse_compaction_need(rel) == FUSE_NEEDS_DROPPING;
		PopActiveSnapshot();
		relation_close(rel, NoLock);
	}
	end_transaction();
	return left;
}

/*
 * One transaction's worth of compaction.  A table that gets many commits is visited for each
 * thousand, and those visits only see to its journal.  The vacuum that they ask for brings a
 * thorough one.
 */
static Outcome
compact_some(Oid relid, bool thorough)
{
	Outcome outcome = NOTHING_DONE;
	Relation rel;

	begin_transaction();
	if (try_lock(relid, AccessShareLock, false) && (rel = open_table(relid)) != NULL)
	{
		bool crowded;

		PushActiveSnapshot(GetTransactionSnapshot());
		fuse_journal_trim(rel, fuse_horizon(rel));
		crowded = fuse_journal_is_crowded(fuse_table_storage(rel), GetActiveSnapshot());
		if ((crowded || fuse_compaction_need(rel) != FUSE_NEEDS_NOTHING) &&
			try_lock(relid, ShareUpdateExclusiveLock, false) &&
			fuse_compact(rel, crowded && !thorough ? FUSE_COMPACT_RECENT : FUSE_COMPACT_ALL,
						 SEGMENTS_PER_TRANSACTION, true))
			outcome = crowded ? JOURNAL_FOLDED : COMPACTED;
		PopActiveSnapshot();
		relation_close(rel, NoLock);
	}
	end_transaction();
	return outcome;
}

/* To go on after a fold would only chase the writers. */
static void
compact_table(Oid relid, bool thorough)
{
	Outcome outcome = COMPACTED;

	for (int i = 0; i < TRANSACTIONS_PER_VISIT && outcome == COMPACTED; i++)
	{
		if ((outcome = compact_some(relid, thorough)) != NOTHING_DONE)
			fuse_request_vacuum(relid);
	}
}

/* Drops the manifests of the storages that a locked relation had before a crash. */
static void
drop_lost_storages(Oid relid)
{
	/* A writer may be making the storage, so read the list before the table's file. */
	List *storage_rows = fuse_storage_rows_of(relid);
	FuseStorageId present = 0;
	ListCell *cell;

	if (fuse_is_table_oid(relid))
	{
		Relation rel = relation_open(relid, NoLock);
		bool may_have_lost = rel->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED;

		present = may_have_lost ? fuse_table_storage(rel) : 0;
		relation_close(rel, NoLock);
		if (!may_have_lost)
			return;
	}

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, storage_rows)
	{
		if (((FuseStorageRow *) lfirst(cell))->storage != present)
			fuse_storage_drop(((FuseStorageRow *) lfirst(cell))->storage);
	}
	PopActiveSnapshot();
}

static void
vacuum_table(Oid relid)
{
	Relation rel;

	begin_transaction();
	if (fuse_is_installed() && try_lock(relid, ShareUpdateExclusiveLock, true))
	{
		drop_lost_storages(relid);
		if ((rel = open_table(relid)) != NULL)
		{
			relation_close(rel, NoLock);

			/* fuse_vacuum() wants a transaction that has written nothing. */
			if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
				next_transaction();
			(void) fuse_vacuum(relid, FUSE_VACUUM_SKIP_LOCKED, next_transaction);
		}
	}
	end_transaction();
}

static void
name_table(void *relid)
{
	errcontext("background maintenance of the fuse table with OID %u", *(Oid *) relid);
}

/* Tends one table.  An error is logged, and ends only the work on this table. */
static void
visit_table(Oid relid, bool vacuum)
{
	ErrorContextCallback callback = {error_context_stack, name_table, &relid};

	error_context_stack = &callback;
	PG_TRY();
	{
		/* A request to give way may have come too late for the table that it meant. */
		QueryCancelPending = false;
		pgstat_report_activity(STATE_RUNNING, psprintf("maintaining fuse table %u", relid));
		record_correction(relid);
		if (is_left_to_writer(relid))
			fuse_activity_note(MyDatabaseId, relid, vacuum);
		else
		{
			compact_table(relid, vacuum);
			if (vacuum)
				vacuum_table(relid);
		}
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		if (geterrcode() == ERRCODE_QUERY_CANCELED)
			fuse_activity_note(MyDatabaseId, relid, vacuum);
		EmitErrorReport();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	error_context_stack = callback.previous;
	MemoryContextSwitchTo(TopMemoryContext);
}

/* The relations that have a storage, or had one. */
static List *
list_tables(void)
{
	List *relids = NIL;
	List *storage_rows;
	ListCell *cell;

	begin_transaction();
	PushActiveSnapshot(GetTransactionSnapshot());
	storage_rows = fuse_is_installed() ? fuse_storage_rows_all() : NIL;
	PopActiveSnapshot();
	MemoryContextSwitchTo(TopMemoryContext);
	foreach(cell, storage_rows)
		relids = lappend_oid(relids, ((FuseStorageRow *) lfirst(cell))->relid);
	end_transaction();
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}

/* Runs a step in a transaction of its own, whose failure is only logged. */
static void
try_twin_step(void (*step)(void *arg), void *arg)
{
	ErrorData *error;

	begin_transaction();
	if (fuse_is_installed() && (error = fuse_try(step, arg)) != NULL)
		ereport(LOG, (errcode(error->sqlerrcode),
					  errmsg("could not look for a twin of this server: %s", error->message)));
	end_transaction();
}

static void
list_directories(void *entries)
{
	MemoryContextSwitchTo(TopMemoryContext);
	*(List **) entries = fuse_ledger_list(0);
}

static void
visit_directory(void *arg)
{
	const FuseLedgerEntry *entry = arg;

	/*
	 * A twin that starts from the disk as it is now would take the running writer's blocks for a
	 * crash's.  So come back, and keep our mark fresh, for as long as the write lasts.
	 */
	if (is_being_written(entry->relid))
		fuse_activity_note(MyDatabaseId, entry->relid, false);
	fuse_look_for_twin(entry, fuse_directory_role(entry));
}

/* Looks for a twin in the directories of these tables, or with NIL of all, and lets it see us. */
static void
visit_directories(const List *relids)
{
	List *entries = NIL;
	ListCell *cell;

	try_twin_step(list_directories, &entries);
	foreach(cell, entries)
	{
		FuseLedgerEntry *entry = lfirst(cell);

		/* A table may have many directories that only wait for their removal, which looks again. */
		if (entry->terms.gone_since == 0 &&
			(relids == NIL || list_member_oid(relids, entry->relid)))
			try_twin_step(visit_directory, entry);
	}
}

/* Removes what these tables, or with NIL all, have left in object stores. */
static void
remove_dropped_objects(const List *relids)
{
	begin_transaction();
	if (fuse_is_installed())
		fuse_remove_dropped_objects(relids);
	end_transaction();
}

/* What a database sets for its sessions must not stop or subvert its maintenance. */
static void
override_settings(void)
{
	static const char *const settings[][2] = {{"search_path", "pg_catalog, pg_temp"},
											  {"default_transaction_isolation", "read committed"},
											  {"default_transaction_read_only", "off"},
											  {"lock_timeout", "0"},
											  {"transaction_timeout", "0"},
											  {"synchronous_commit", "local"},
											  {"zero_damaged_pages", "off"}};

	for (size_t i = 0; i < lengthof(settings); i++)
	{
		if (GetConfigOption(settings[i][0], true, false) != NULL)
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	}
}

void
fuse_worker_main(Datum database)
{
	FuseAssignment assignment;
	List *relids = NIL;
	ListCell *cell;

	memcpy(&assignment, MyBgworkerEntry->bgw_extra, sizeof(assignment));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	override_settings();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);

	for (int i = 0; i < assignment.count; i++)
		relids = lappend_oid(relids, assignment.relids[i]);
	visit_directories(relids);
	foreach(cell, assignment.count == 0 ? list_tables() : NIL)
		visit_table(lfirst_oid(cell), true);
	for (int i; (i = fuse_assignment_take(&assignment)) < assignment.count;)
		visit_table(assignment.relids[i], assignment.vacuum[i]);
	remove_dropped_objects(relids);
}
