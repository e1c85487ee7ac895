/*
 * vacuum.c
 *		Dropping the history that nothing needs, and reusing its pages.
 *
 * This file runs the steps in order, and README.md in the folder above says why they are safe.  The
 * first transaction retires dead blocks and expires history.  The second frees pages, removes
 * objects and wipes.  If older snapshots still keep some of that, the worker is asked to come back.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "catalog/cutoff.h"
#include "catalog/journal/journal.h"
#include "catalog/schema.h"
#include "maintenance/compact/compact.h"
#include "maintenance/progress.h"
#include "maintenance/vacuum/dropped.h"
#include "maintenance/vacuum/erase.h"
#include "maintenance/vacuum/expire.h"
#include "maintenance/vacuum/shared_manifest.h"
#include "maintenance/vacuum/space.h"
#include "maintenance/vacuum/step.h"
#include "maintenance/vacuum/twin.h"
#include "maintenance/vacuum/wipe.h"
#include "store/object/ledger.h"
#include "store/object/standby.h"
#include "table/activity.h"
#include "table/manifest/survey.h"
#include "table/table.h"
#include "table/write/commit.h"

/* One call of fuse_vacuum(). */
typedef struct Vacuum
{
	Relation rel;
	FuseVacuumReport report;
	int freed;	  /* of the report's blocks */
	bool purged;  /* PURGE HISTORY has left something to wipe */
	bool blocked; /* objects must stay, so another try would not help */
} Vacuum;

/* Opens a table that we can vacuum and that has a storage; NULL otherwise. */
static Relation
open_table(Oid relid, LOCKMODE mode, int flags)
{
	Relation rel;

	if ((flags & FUSE_VACUUM_SKIP_LOCKED) == 0)
		LockRelationOid(relid, mode);
	else if (!ConditionalLockRelationOid(relid, mode))
		return NULL;
	if (!fuse_is_table_oid(relid))
		return NULL;

	rel = relation_open(relid, NoLock);
	if (!RELATION_IS_OTHER_TEMP(rel) && fuse_table_storage(rel) != 0)
		return rel;
	relation_close(rel, NoLock);
	return NULL;
}

/* The transactional part.  Blocks whose rows are all dead become history first. */
static void
drop_history(void *arg)
{
	Relation rel = ((Vacuum *) arg)->rel;
	FuseVacuumReport *report = &((Vacuum *) arg)->report;

	PushActiveSnapshot(GetLatestSnapshot());
	if (fuse_history_lacks_correction(fuse_table_storage(rel)))
		fuse_transaction_note(rel, FUSE_OP_UPKEEP);
	fuse_journal_trim(rel, fuse_horizon(rel));
	fuse_compact(rel, FUSE_COMPACT_DEAD, 0, true);
	fuse_progress_begin(RelationGetRelid(rel), FUSE_PROGRESS_VACUUM);
	fuse_expire(rel, FUSE_EXPIRE_ALONE, report, NULL);

	/* The count goes by a new snapshot, and the catalog snapshot may be an old one. */
	InvalidateCatalogSnapshot();
	fuse_count_unused_blocks(rel, report);
	fuse_progress_end();
	PopActiveSnapshot();
}

/* Does the same and undoes it, so that the report is exact. */
static void
rehearse(Vacuum *vacuum)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		drop_history(vacuum);
	}
	PG_FINALLY();
	{
		MemoryContextSwitchTo(context);
		RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(context);
		CurrentResourceOwner = owner;
	}
	PG_END_TRY();
}

/* VACUUM FULL's own first step. */
static void
erase_expired_rows(void *rel)
{
	PushActiveSnapshot(GetLatestSnapshot());
	fuse_erase_expired_rows(rel);
	PopActiveSnapshot();
}

static void
remove_objects(Vacuum *vacuum)
{
	fuse_shelf_remove_expired(vacuum->rel);
	if (vacuum->report.blocks > 0)
		vacuum->freed += fuse_remove_unused_objects(vacuum->rel, &vacuum->blocked);
	if (vacuum->blocked)
		ereport(
			NOTICE,
			(errmsg("old objects of table \"%s\" stay for two hours from the server's start",
					RelationGetRelationName(vacuum->rel)),
			 errdetail(
				 "The server had not been shut down, so it may be a copy of one that still runs."),
			 errhint("If it is not, a superuser can call fuse.forget_twin().")));
	if (vacuum->purged &&
		(!fuse_remove_dropped_objects(list_make1_oid(RelationGetRelid(vacuum->rel))) ||
		 fuse_ledger_list_unerased(fuse_table_storage(vacuum->rel)) != NIL))
		vacuum->blocked = true;
	fuse_forget_left_directories(vacuum->rel);
}

/* The part that can't be rolled back. */
static void
free_space(void *arg)
{
	Vacuum *vacuum = arg;
	bool wiped = false;
	bool wipes;

	PushActiveSnapshot(GetTransactionSnapshot());

	/* This comes first, so that all which no snapshot sees by now is freed before the wiping. */
	wipes = vacuum->purged && fuse_wipe_is_due(vacuum->rel);
	if (vacuum->report.blocks > 0)
		vacuum->freed = fuse_free_unused_blocks(vacuum->rel);
	if (wipes)
		wiped = fuse_wipe(vacuum->rel);

	vacuum->blocked = fuse_table_has_twin(vacuum->rel);
	if (!vacuum->blocked)
		remove_objects(vacuum);

	/* No object goes while a synchronous standby lacks the commit that allows it. */
	if (wiped && !vacuum->blocked &&
		(fuse_ledger_list(fuse_table_storage(vacuum->rel)) == NIL || fuse_secure_commits()))
	{
		fuse_purge_mark_clear(fuse_table_storage(vacuum->rel));
		vacuum->purged = false;
	}
	PopActiveSnapshot();
}

FuseVacuumReport
fuse_vacuum(Oid relid, int flags, void (*next_transaction)(void))
{
	Vacuum vacuum = {open_table(relid, ShareUpdateExclusiveLock, flags)};
	bool frees = false;

	if (vacuum.rel != NULL && (flags & FUSE_VACUUM_FULL) != 0)
	{
		(void) fuse_vacuum_step(vacuum.rel, erase_expired_rows, vacuum.rel);
		relation_close(vacuum.rel, NoLock);
		next_transaction();
		vacuum.rel = open_table(relid, ShareUpdateExclusiveLock, flags);
	}
	if (vacuum.rel == NULL)
		return vacuum.report;
	if ((flags & FUSE_VACUUM_DRY_RUN) != 0)
		rehearse(&vacuum);
	else if (fuse_vacuum_step(vacuum.rel, drop_history, &vacuum))
	{
		FuseStorageId storage = fuse_table_storage(vacuum.rel);

		vacuum.purged = fuse_purge_mark(storage) != 0;
		frees = vacuum.purged || vacuum.report.blocks > 0 || fuse_ledger_list(storage) != NIL;
	}
	relation_close(vacuum.rel, NoLock);
	if (!frees)
		return vacuum.report;

	next_transaction();
	vacuum.rel =
		open_table(relid, vacuum.purged ? ShareUpdateExclusiveLock : AccessShareLock, flags);
	if (vacuum.rel != NULL)
	{
		(void) fuse_vacuum_step(vacuum.rel, free_space, &vacuum);
		relation_close(vacuum.rel, NoLock);
	}

	/* Older snapshots still see the rest. */
	if ((vacuum.purged || vacuum.freed < vacuum.report.blocks) && !vacuum.blocked)
		fuse_request_vacuum(relid);
	return vacuum.report;
}
