/*
 * drop.c
 *		Drops a table's manifests along with the table.
 *
 * A table access method has no callback for DROP, so we watch the object access hook.  That also
 * shows the end of a table rewrite, which drops a transient table.  Before a storage goes, its
 * borrowers get their own copies of its blocks, and the ledger learns how long its objects must
 * stay.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/am.h"
#include "catalog/cutoff.h"
#include "catalog/loan.h"
#include "catalog/schema.h"
#include "maintenance/vacuum/dropped.h"
#include "stream/rewrite.h"
#include "subtransaction.h"
#include "table/clone/loans.h"
#include "table/table.h"
#include "table/write/commit.h"
#include "table/write/truncate.h"

/* The storage in a relation's file; 0 if it has none, or is another backend's temporary table. */
static FuseStorageId
storage_in_file(Oid relid, bool ensure)
{
	FuseStorageId storage = 0;
	Relation rel;

	if (!fuse_is_table_oid(relid))
		return 0;

	rel = relation_open(relid, AccessShareLock);
	if (!RELATION_IS_OTHER_TEMP(rel))
		storage = ensure ? fuse_table_ensure_storage(rel) : fuse_table_storage(rel);
	relation_close(rel, NoLock);
	return storage;
}

static void
leave_objects(FuseStorageId storage, Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);

	fuse_keep_objects(rel, storage);
	relation_close(rel, NoLock);
}

void
fuse_am_leave_objects(Oid relid)
{
	FuseStorageId storage = storage_in_file(relid, false);

	if (storage != 0)
		leave_objects(storage, relid);
}

/* Gives other tables their own copies of the blocks that they share with a file which is to go. */
static void
recall_loans(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);

	fuse_loans_recall(rel);
	relation_close(rel, NoLock);
}

/*
 * A table rewrite ends by dropping its transient table, which has the old file by then.  After
 * VACUUM FULL both files have the same storage, which lives on.
 */
static void
end_rewrite(Oid transient, Oid original)
{
	FuseStorageId old = storage_in_file(transient, false);
	FuseStorageId new = storage_in_file(original, true);

	if (old != 0 && old != new)
	{
		/* That is how its journal is found. */
		fuse_storage_row_move(old, transient);
		fuse_streams_follow_rewrite(original, transient, old, new);
		recall_loans(transient);

		/* What PURGE HISTORY has left to wipe is still in the manifests, and in the kept objects. */
		if (new != 0 && fuse_purge_mark(old) != 0)
			fuse_purge_mark_set(new);

		/* A table that has left the access method had lost its options before the rewrite. */
		if (new != 0)
			leave_objects(old, transient);
		fuse_storage_drop(old);
	}
	if (new != 0)
		fuse_storage_row_move(new, original);
}

static void
read_metapage(void *relid)
{
	(void) storage_in_file(*(Oid *) relid, false);
}

/* Whether a table's file is too damaged to name its storage.  The server may refuse the page itself. */
static bool
has_bad_metapage(Oid relid)
{
	ErrorData *error = fuse_try(read_metapage, &relid);

	if (error != NULL && error->sqlerrcode != ERRCODE_DATA_CORRUPTED &&
		error->sqlerrcode != ERRCODE_UNDEFINED_FILE)
		ReThrowError(error);
	return error != NULL;
}

/* A damaged table can't give its borrowers their blocks, and may yet be repaired for them. */
static void
refuse_if_lent(FuseStorageId storage, Oid relid)
{
	ListCell *cell;

	foreach(cell, fuse_loans_from(storage, SnapshotSelf))
	{
		if (((FuseLoan *) lfirst(cell))->borrower != storage)
			ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
							errmsg("metapage of table \"%s\" is damaged", get_rel_name(relid)),
							errdetail("Other tables have inherited its blocks."),
							errhint("Drop those tables first.")));
	}
}

static void
drop_table(Oid relid)
{
	/* If ON COMMIT DROP fails, the rollback takes the table along. */
	bool damaged = !fuse_transaction_is_finished() && has_bad_metapage(relid);
	FuseStorageId storage = damaged ? 0 : storage_in_file(relid, false);
	ListCell *cell;

	if (storage != 0)
	{
		recall_loans(relid);
		leave_objects(storage, relid);
		fuse_storage_drop(storage);
	}

	/* Drop the storages that the file no longer names, because a crash emptied it or damaged it. */
	foreach(cell, fuse_catalogs_exist() ? fuse_storage_rows_of(relid) : NIL)
	{
		storage = ((FuseStorageRow *) lfirst(cell))->storage;
		if (damaged)
		{
			refuse_if_lent(storage, relid);
			leave_objects(storage, relid);
		}
		fuse_storage_drop(storage);
	}
}

static Oid
rewritten_table(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid original = InvalidOid;

	if (HeapTupleIsValid(tuple))
	{
		original = ((Form_pg_class) GETSTRUCT(tuple))->relrewrite;
		ReleaseSysCache(tuple);
	}
	return original;
}

void
fuse_am_watch_drop(ObjectAccessType access, Oid class, Oid relid, int column, void *arg)
{
	Oid original;

	if (access != OAT_DROP || class != RelationRelationId || column != 0 || IsBinaryUpgrade)
		return;

	original = rewritten_table(relid);
	if (OidIsValid(original))
		end_rewrite(relid, original);
	else if (fuse_is_table_oid(relid))
		drop_table(relid);
}
