/*
 * dropped.c
 *		Removing the objects of storages that no longer exist.
 *
 * DROP leaves no list of work.  The ledger names every directory that was written to, and one whose
 * storage is gone can go, whether a commit, a rollback or a crash made it so.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "catalog/origin.h"
#include "catalog/schema.h"
#include "maintenance/dropped.h"
#include "store/external.h"
#include "store/ledger.h"
#include "store/standby.h"
#include "subtransaction.h"
#include "table/activity.h"
#include "table/table.h"

/* Whether a locked relation has the storage, or for all we can tell may have. */
static bool
has_storage(Oid relid, FuseStorageId storage)
{
	Relation rel;
	bool has;

	if (!fuse_is_table_oid(relid))
		return false;
	rel = relation_open(relid, NoLock);
	has = RELATION_IS_OTHER_TEMP(rel) || fuse_table_storage(rel) == storage;
	relation_close(rel, NoLock);
	return has;
}

/* Whether an entry's storage is gone for good.  If that is still open, it asks for a visit. */
static bool
is_gone(const FuseLedgerEntry *entry)
{
	const FusePoint *now = fuse_point_from_snapshot(GetLatestSnapshot());
	FuseOrigin origin;
	bool gone;

	/* Nobody else sees a table that is being created, and one that is being dropped may stay. */
	if ((entry->xid != 0 && !fuse_point_sees_whole(now, entry->xid)) ||
		!ConditionalLockRelationOid(entry->relid, AccessShareLock))
	{
		fuse_activity_note(MyDatabaseId, entry->relid, false);
		return false;
	}

	/* A storage whose first write was rolled back lives on with no origin. */
	gone = !fuse_origin_get(entry->storage, &origin) && !has_storage(entry->relid, entry->storage);
	UnlockRelationOid(entry->relid, AccessShareLock);
	return gone;
}

/* Removes an entry's directory and then the entry. */
static void
remove_entry(void *arg)
{
	const FuseLedgerEntry *entry = arg;

	fuse_external_remove_directory(entry->directory, entry->role);
	fuse_ledger_remove(entry);
}

/* The same, or logs why not. */
static void
try_to_remove(FuseLedgerEntry *entry)
{
	ErrorData *error = fuse_try(remove_entry, entry);

	if (error == NULL)
		return;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	ereport(LOG,
			(errcode(error->sqlerrcode), errmsg("could not remove \"%s\" of a dropped table: %s",
												entry->directory, error->message)));
}

void
fuse_remove_dropped_objects(const List *relids)
{
	ListCell *cell;

	foreach(cell, fuse_ledger_list(0))
	{
		FuseLedgerEntry *entry = lfirst(cell);

		if ((relids != NIL && !list_member_oid(relids, entry->relid)) || !is_gone(entry))
			continue;
		if (fuse_secure_commits())
			try_to_remove(entry);
		else
			fuse_activity_note(MyDatabaseId, entry->relid, false);
	}
}
