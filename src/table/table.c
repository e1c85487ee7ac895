/*
 * table.c
 *		A fuse table as a whole: its storage, and what all of its readers and writers ask about it.
 *
 * The storage id, the floor, the options and the kinds of index are needed for nearly every row, so
 * they are kept in the relation's cache entry.
 *
 * The metapage is checked when that entry is made.  A crash can leave a blank metapage in a long
 * file, so the file alone can't tell an empty table from a lost one. fuse.storage can, and it also
 * tells whether the storage in a file belongs to that table.
 */
#include "postgres.h"

#include "access/nbtxlog.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "storage/sinval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/storages.h"
#include "compat.h"
#include "store/metapage.h"
#include "table/table.h"
#include "table/table_cache.h"

/*
 * Whether fuse.storage describes a relation's file.  One that this transaction made starts blank, or
 * with a storage that it has yet to be given, and only its own backend knows that it is new.
 */
static bool
is_on_record(Relation rel)
{
	return rel->rd_createSubid == InvalidSubTransactionId &&
		   rel->rd_firstRelfilelocatorSubid == InvalidSubTransactionId && !IsParallelWorker() &&
		   !IsBinaryUpgrade && fuse_storage_rows_are_readable();
}

/* Whether the file has another table's storage, whose rows a DROP would then take along. */
static bool
has_foreign_metapage(Relation rel, FuseStorageId storage)
{
	Oid original = rel->rd_rel->relrewrite;
	FuseStorageRow storage_row;
	List *storage_rows;
	ListCell *cell;

	if (!is_on_record(rel))
		return false;

	/* The transient table of a rewrite ends up with the old file. */
	if (fuse_storage_row_get(storage, &storage_row))
		return storage_row.relid != RelationGetRelid(rel) && storage_row.relid != original;

	/* Tables that can be emptied get their storage from a writer, who may have rolled back. */
	if (!RelationIsPermanent(rel) || OidIsValid(original))
		return false;

	/* The first search can miss a row that is being updated. */
	storage_rows = fuse_storage_rows_of(RelationGetRelid(rel));
	foreach(cell, storage_rows)
	{
		if (((FuseStorageRow *) lfirst(cell))->storage == storage)
			return false;
	}
	return storage_rows != NIL;
}

/* Whether a relation has no metapage, though the manifests say that it had one. */
static bool
has_lost_metapage(Relation rel)
{
	bool lost;

	if (!is_on_record(rel) || OidIsValid(rel->rd_rel->relrewrite))
		return false;

	/* Others are emptied by a crash, or by ON COMMIT DELETE ROWS, but then have no page at all. */
	if ((!RelationIsPermanent(rel) && RelationGetNumberOfBlocks(rel) == 0) ||
		fuse_storage_rows_of(RelationGetRelid(rel)) == NIL)
		return false;

	/* A first writer may be at work, or have been since the caller looked. */
	LockRelationForExtension(rel, ShareLock);
	lost = fuse_metapage_storage(rel) == 0;
	UnlockRelationForExtension(rel, ShareLock);
	return lost;
}

FuseTableCache *
fuse_table_cache(Relation rel)
{
	if (rel->rd_amcache == NULL)
	{
		FuseStorageId storage = fuse_metapage_storage(rel);

		if (storage == 0 && has_lost_metapage(rel))
			fuse_metapage_damaged(rel, "It is blank or missing, but the table has a history.");
		if (storage == 0)
			return NULL;
		if (has_foreign_metapage(rel, storage))
			fuse_metapage_damaged(rel, "It is another table's, or from before a rewrite.");
		rel->rd_amcache = MemoryContextAlloc(CacheMemoryContext, sizeof(FuseTableCache));
		*(FuseTableCache *) rel->rd_amcache =
			(FuseTableCache){.storage = storage, .index_traits = -1};
	}
	return rel->rd_amcache;
}

/*
 * The cache, for a value that was worked out since SharedInvalidMessageCounter was "since".  NULL if
 * an invalidation has come meanwhile, since no other would remove a value that it made stale.
 */
static FuseTableCache *
cache_if_current(Relation rel, uint64 since)
{
	FuseTableCache *cache = fuse_table_cache(rel);

	return SharedInvalidMessageCounter == since ? cache : NULL;
}

void
fuse_table_forget_cache(Relation rel)
{
	if (rel->rd_amcache != NULL)
		pfree(rel->rd_amcache);
	rel->rd_amcache = NULL;
}

FuseStorageId
fuse_table_storage(Relation rel)
{
	FuseTableCache *cache = fuse_table_cache(rel);

	return cache != NULL ? cache->storage : 0;
}

FuseStorageId
fuse_table_ensure_storage(Relation rel)
{
	if (fuse_table_cache(rel) == NULL && fuse_metapage_create(rel))
		fuse_storage_row_add(fuse_table_storage(rel), RelationGetRelid(rel));
	return fuse_table_storage(rel);
}

FuseOptions
fuse_table_write_options(Relation rel)
{
	FuseTableCache *cache = fuse_table_cache(rel);
	uint64 since = SharedInvalidMessageCounter;
	FuseOptions options;

	if (cache != NULL && cache->has_options)
		return cache->options;

	options = fuse_table_options(rel);
	if ((cache = cache_if_current(rel, since)) != NULL)
	{
		cache->options = options;
		cache->has_options = true;
	}
	return options;
}

FusePosition
fuse_table_floor(Relation rel)
{
	FuseTableCache *cache = fuse_table_cache(rel);
	FusePosition floor;

	if (cache == NULL)
		return 1;
	if (cache->floor != 0)
		return cache->floor;

	/* Our lock on the table keeps this true; TRUNCATE sends an invalidation. */
	floor = fuse_manifest_floor(cache->storage, SnapshotSelf, NULL);
	return fuse_table_cache(rel)->floor = floor;
}

/*
 * REFRESH freezes heap's rows, so that earlier snapshots see them.  Ours can't be frozen, and such
 * a snapshot would find the view empty, which it never was.
 */
void
fuse_table_check_snapshot(Relation rel, Snapshot snapshot)
{
	FuseStorageRow storage_row;
	FusePoint *point;

	if (rel->rd_rel->relkind != RELKIND_MATVIEW ||
		!fuse_storage_row_get(fuse_table_storage(rel), &storage_row))
		return;

	point = fuse_point_from_snapshot(snapshot);
	if (storage_row.created_by != point->cut_xid &&
		fuse_point_limit(point, storage_row.created_by) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("materialized view \"%s\" was refreshed after the snapshot was taken",
						RelationGetRelationName(rel)),
				 errhint("Retry the transaction, or refresh the view CONCURRENTLY.")));
	pfree(point);
}

int
fuse_table_index_traits(Relation rel)
{
	FuseTableCache *cache = fuse_table_cache(rel);
	uint64 since = SharedInvalidMessageCounter;
	int traits = 0;
	List *indexes;
	ListCell *cell;

	if (cache != NULL && cache->index_traits >= 0)
		return cache->index_traits;

	indexes = RelationGetIndexList(rel);
	foreach(cell, indexes)
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

		traits |= FUSE_HAS_INDEX;
		if (!HeapTupleIsValid(tuple))
			continue;
		if (((Form_pg_index) GETSTRUCT(tuple))->indisexclusion)
			traits |= FUSE_HAS_EXCLUSION;
		if (!heap_attisnull(tuple, Anum_pg_index_indexprs, NULL))
			traits |= FUSE_HAS_EXPRESSION_INDEX;
		ReleaseSysCache(tuple);
	}
	list_free(indexes);

	if ((cache = cache_if_current(rel, since)) != NULL)
		cache->index_traits = traits;
	return traits;
}

void
fuse_table_retire_late(FuseEntry *entry)
{
	/* The truncation's own entry hides the rows from the right command on. */
	entry->retired = fuse_current_xid();
	entry->retired_cid = GetCurrentCommandId(false);
	entry->retired_by = FUSE_CAUSE_TRUNCATE;
}

FuseXid
fuse_horizon(Relation rel)
{
	return fuse_xid_widen(GetOldestNonRemovableTransactionId(rel));
}

/* This is a record of core's whose replay does nothing else. */
void
fuse_table_announce_removal(Relation rel, FuseXid deleter)
{
	xl_btree_reuse_page record = {rel->rd_locator, InvalidBlockNumber,
								  FullTransactionIdFromU64(deleter)};

	if (!RelationNeedsWAL(rel) || !XLogStandbyInfoActive())
		return;
	XLogBeginInsert();
	XLogRegisterData((char *) &record, SizeOfBtreeReusePage);
	XLogInsert(RM_BTREE_ID, XLOG_BTREE_REUSE_PAGE);
}
