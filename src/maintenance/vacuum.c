/*
 * vacuum.c
 *		Dropping the history that nothing needs, and reusing its pages.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "catalog/schema.h"
#include "maintenance/compact.h"
#include "maintenance/expire.h"
#include "maintenance/progress.h"
#include "maintenance/shared_manifest.h"
#include "maintenance/space.h"
#include "maintenance/worker.h"
#include "store/ledger.h"
#include "table/table.h"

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
drop_history(Relation rel, FuseVacuumReport *report)
{
	PushActiveSnapshot(GetLatestSnapshot());
	fuse_compact(rel, FUSE_COMPACT_DEAD, 0, true);
	fuse_progress_begin(RelationGetRelid(rel), FUSE_PROGRESS_VACUUM);
	fuse_expire(rel, FUSE_EXPIRE_ALONE, report);

	/* The count goes by a new snapshot, and the catalog snapshot may be an old one. */
	InvalidateCatalogSnapshot();
	fuse_count_unused_blocks(rel, report);
	fuse_progress_end();
	PopActiveSnapshot();
}

/* Does the same and undoes it, so that the report is exact. */
static void
rehearse(Relation rel, FuseVacuumReport *report)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		drop_history(rel, report);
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

FuseVacuumReport
fuse_vacuum(Oid relid, int flags, void (*next_transaction)(void))
{
	Relation rel = open_table(relid, ShareUpdateExclusiveLock, flags);
	FuseVacuumReport report = {0};
	bool has_objects;
	int freed;

	if (rel == NULL)
		return report;

	if ((flags & FUSE_VACUUM_DRY_RUN) != 0)
		rehearse(rel, &report);
	else
		drop_history(rel, &report);
	has_objects = fuse_ledger_list(fuse_table_storage(rel)) != NIL;
	relation_close(rel, NoLock);
	if ((flags & FUSE_VACUUM_DRY_RUN) != 0 || (report.blocks == 0 && !has_objects))
		return report;

	next_transaction();
	if ((rel = open_table(relid, AccessShareLock, flags)) == NULL)
		return report;
	PushActiveSnapshot(GetTransactionSnapshot());
	fuse_remove_expired_manifests(rel);
	freed = report.blocks > 0 ? fuse_free_unused_blocks(rel) + fuse_remove_unused_objects(rel) : 0;
	fuse_forget_left_directories(rel);
	PopActiveSnapshot();
	relation_close(rel, NoLock);

	/* Older snapshots still see the rest. */
	if (freed < report.blocks)
		fuse_worker_request(relid);
	return report;
}
