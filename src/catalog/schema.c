/*
 * schema.c
 *		Finds the extension's own tables, and reads and writes their rows.
 *
 * Locks on these tables are kept until the transaction ends, which makes every open after the
 * first a local matter.
 *
 * To remove a dead row, or an index entry of one, cancels the older queries of a standby that gives
 * no feedback, whatever tables they read.  Inserts into a heap table leave no dead rows, but here
 * they lead to compaction, which does.  So those of fuse.segment are left for autovacuum, as long
 * as they are too few to slow a scan down.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_extension.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/point.h"
#include "catalog/schema.h"
#include "compat.h"

#define EXTENSION_VERSION "1.1"

#define FEW_DEAD_ROWS 1000

static const char *const catalog_names[FUSE_CATALOG_COUNT] = {
	[FUSE_STORAGE] = "storage",
	[FUSE_STORAGE_PKEY] = "storage_pkey",
	[FUSE_STORAGE_RELID_INDEX] = "storage_relid_index",
	[FUSE_SNAPSHOT] = "snapshot",
	[FUSE_SNAPSHOT_PKEY] = "snapshot_pkey",
	[FUSE_SNAPSHOT_XID_INDEX] = "snapshot_xid_index",
	[FUSE_CUTOFF] = "cutoff",
	[FUSE_CUTOFF_PKEY] = "cutoff_pkey",
	[FUSE_SEGMENT] = "segment",
	[FUSE_SEGMENT_PKEY] = "segment_pkey",
	[FUSE_SEGMENT_POSITION_INDEX] = "segment_position_index",
	[FUSE_DELETION] = "deletion",
	[FUSE_DELETION_PKEY] = "deletion_pkey",
	[FUSE_DELETION_POSITION_INDEX] = "deletion_position_index",
	[FUSE_LOAN] = "loan",
	[FUSE_LOAN_PKEY] = "loan_pkey",
	[FUSE_LOAN_LENDER_INDEX] = "loan_holder_index",
	[FUSE_STREAM] = "stream",
	[FUSE_STREAM_PKEY] = "stream_pkey",
	[FUSE_STREAM_SOURCE_INDEX] = "stream_source_index",
	[FUSE_DUMPED_STREAMS] = "dumped_streams",
	[FUSE_ICEBERG] = "iceberg",
	[FUSE_ICEBERG_PKEY] = "iceberg_pkey",
	[FUSE_CARRIED] = "carried",
	[FUSE_CARRIED_PKEY] = "carried_pkey",
	[FUSE_MEMBERSHIP] = "membership",
	[FUSE_MEMBERSHIP_PKEY] = "membership_pkey",
	[FUSE_PACK] = "pack",
	[FUSE_PACK_PKEY] = "pack_pkey",
	[FUSE_PACK_XID_INDEX] = "pack_xid_index",
	[FUSE_PACK_TIME_INDEX] = "pack_time_index",
};

static Oid catalog_oids[FUSE_CATALOG_COUNT];

Oid
fuse_am_oid(void)
{
	return GetSysCacheOid1(AMNAME, Anum_pg_am_oid, CStringGetDatum(FUSE_AM_NAME));
}

bool
fuse_is_installed(void)
{
	return OidIsValid(fuse_am_oid());
}

bool
fuse_is_updated(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool updated = false;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("fuse_stream"));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
	{
		Datum version = heap_getattr(tuple, Anum_pg_extension_extversion,
									 RelationGetDescr(extensions), &isnull);

		updated = strcmp(TextDatumGetCString(version), EXTENSION_VERSION) == 0;
	}
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return updated;
}

void
fuse_require_update(const char *feature)
{
	if (!fuse_is_updated())
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("%s needs version %s of the extension \"fuse_stream\"", feature,
							   EXTENSION_VERSION),
						errhint("Run ALTER EXTENSION fuse_stream UPDATE.")));
}

static bool
is_fuse_class(Form_pg_class form)
{
	return (form->relkind == RELKIND_RELATION || form->relkind == RELKIND_MATVIEW) &&
		   form->relam != HEAP_TABLE_AM_OID && form->relam == fuse_am_oid();
}

bool
fuse_is_table(Relation rel)
{
	return is_fuse_class(rel->rd_rel);
}

bool
fuse_is_table_oid(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool result;

	if (!HeapTupleIsValid(tuple))
		return false;
	result = is_fuse_class((Form_pg_class) GETSTRUCT(tuple));
	ReleaseSysCache(tuple);
	return result;
}

void
fuse_report_not_table(Oid relid, const char *hint)
{
	if (hint == NULL && get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		hint = "Name one of its partitions.";
	ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("\"%s\" is not a fuse table", get_rel_name(relid)),
					hint != NULL ? errhint("%s", hint) : 0));
}

static void
forget_catalog(Datum arg, Oid relid)
{
	for (int i = 0; i < FUSE_CATALOG_COUNT; i++)
	{
		if (!OidIsValid(relid) || catalog_oids[i] == relid)
			catalog_oids[i] = InvalidOid;
	}
}

/* A table's or index's OID, or InvalidOid if it doesn't exist. */
static Oid
find_catalog(FuseCatalog catalog)
{
	static bool registered = false;

	if (!registered)
	{
		CacheRegisterRelcacheCallback(forget_catalog, (Datum) 0);
		registered = true;
	}
	if (!OidIsValid(catalog_oids[catalog]))
		catalog_oids[catalog] =
			get_relname_relid(catalog_names[catalog], get_namespace_oid(FUSE_SCHEMA, true));
	return catalog_oids[catalog];
}

Oid
fuse_catalog_oid(FuseCatalog catalog)
{
	Oid relid = find_catalog(catalog);

	if (!OidIsValid(relid))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation \"%s.%s\" of extension fuse_stream does not exist",
							   FUSE_SCHEMA, catalog_names[catalog])));
	return relid;
}

bool
fuse_catalog_exists(FuseCatalog catalog)
{
	return OidIsValid(find_catalog(catalog));
}

bool
fuse_catalogs_exist(void)
{
	for (int i = 0; i < FUSE_CARRIED; i++)
	{
		if (!fuse_catalog_exists(i))
			return false;
	}
	return true;
}

/*
 * The index scan itself runs under a snapshot that is not MVCC, and we test visibility afterwards.
 * That keeps SERIALIZABLE from taking predicate locks here, which would make all writers conflict.
 */
FuseCatalogScan *
fuse_catalog_begin(FuseCatalog table, FuseCatalog index, Snapshot snapshot, int nkeys)
{
	FuseCatalogScan *scan = palloc0(sizeof(FuseCatalogScan));

	scan->table = table_open(fuse_catalog_oid(table), AccessShareLock);
	scan->index = index_open(fuse_catalog_oid(index), AccessShareLock);
	scan->slot = table_slot_create(scan->table, NULL);
	scan->owns_snapshot = snapshot != NULL && snapshot->snapshot_type == SNAPSHOT_SELF;
	scan->snapshot = scan->owns_snapshot ? fuse_committed_snapshot() : snapshot;
	scan->dead_rows_to_leave = table == FUSE_SEGMENT ? FEW_DEAD_ROWS : 0;
	scan->direction = ForwardScanDirection;
	InitNonVacuumableSnapshot(scan->unremovable, GlobalVisTestFor(scan->table));
	scan->scan = index_beginscan(scan->table, scan->index, &scan->unremovable, NULL, nkeys, 0);
	return scan;
}

void
fuse_catalog_seek(FuseCatalogScan *scan, ScanKey keys)
{
	index_rescan(scan->scan, keys, scan->scan->numberOfKeys, NULL, 0);
}

FuseCatalogScan *
fuse_catalog_scan_storage(FuseCatalog table, FuseCatalog index, uint64 storage, Snapshot snapshot,
						  ScanKey second)
{
	FuseCatalogScan *scan = fuse_catalog_begin(table, index, snapshot, second ? 2 : 1);
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(storage));
	if (second)
		keys[1] = *second;
	fuse_catalog_seek(scan, keys);
	return scan;
}

/* Does what index_getnext_slot() does, but for the dead rows to leave. */
static bool
next_version(FuseCatalogScan *scan)
{
	IndexScanDesc index = scan->scan;

	while (index->xs_heap_continue || index_getnext_tid(index, scan->direction) != NULL)
	{
		if (index_fetch_heap(index, scan->slot))
			return true;
		if (index->kill_prior_tuple && scan->dead_rows_to_leave > 0)
		{
			index->kill_prior_tuple = false;
			scan->dead_rows_to_leave--;
		}
	}
	return false;
}

HeapTuple
fuse_catalog_next(FuseCatalogScan *scan)
{
	while (next_version(scan))
	{
		CHECK_FOR_INTERRUPTS();
		if (scan->snapshot == NULL || fuse_catalog_sees(scan, scan->snapshot))
			return ExecFetchSlotHeapTuple(scan->slot, false, NULL);
	}
	return NULL;
}

bool
fuse_catalog_sees(FuseCatalogScan *scan, Snapshot snapshot)
{
	SnapshotData whole;

	if (snapshot->snapshot_type == SNAPSHOT_MVCC)
	{
		whole = *snapshot;
		whole.curcid = InvalidCommandId;
		snapshot = &whole;
	}
	return table_tuple_satisfies_snapshot(scan->table, scan->slot, snapshot);
}

void
fuse_catalog_end(FuseCatalogScan *scan)
{
	index_endscan(scan->scan);
	if (scan->owns_snapshot)
		UnregisterSnapshot(scan->snapshot);
	ExecDropSingleTupleTableSlot(scan->slot);
	index_close(scan->index, NoLock);
	table_close(scan->table, NoLock);
	pfree(scan);
}

void
fuse_catalog_insert(FuseCatalog table, Datum *values, bool *isnull)
{
	Relation rel = table_open(fuse_catalog_oid(table), RowExclusiveLock);
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(rel), values, isnull);

	CatalogTupleInsert(rel, tuple);
	heap_freetuple(tuple);
	table_close(rel, NoLock);
}

/* Takes back the hint by which the next reader of a dead row's page would prune it. */
static void
leave_unpruned(FuseCatalog table, Relation rel, ItemPointer tid)
{
	Buffer buffer;

	if (table != FUSE_SEGMENT)
		return;
	buffer = ReadBuffer(rel, ItemPointerGetBlockNumber(tid));
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	PageClearPrunable(BufferGetPage(buffer));
	MarkBufferDirtyHint(buffer, true);
	UnlockReleaseBuffer(buffer);
}

void
fuse_catalog_update(FuseCatalog table, ItemPointer tid, HeapTuple tuple)
{
	Relation rel = table_open(fuse_catalog_oid(table), RowExclusiveLock);

	/* The row may be the current command's own. */
	CommandCounterIncrement();
	CatalogTupleUpdate(rel, tid, tuple);
	leave_unpruned(table, rel, tid);
	table_close(rel, NoLock);
}

void
fuse_catalog_delete(FuseCatalog table, ItemPointer tid)
{
	Relation rel = table_open(fuse_catalog_oid(table), RowExclusiveLock);

	CommandCounterIncrement();
	CatalogTupleDelete(rel, tid);
	leave_unpruned(table, rel, tid);
	table_close(rel, NoLock);
}

void
fuse_check_version(const char *structure, int stored, int supported)
{
	if (stored > supported)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("%s has format version %d, but this build reads only up to %d",
							   structure, stored, supported),
						errhint("Install a newer fuse_stream.")));
	if (stored < 1)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("%s has the invalid format version %d", structure, stored)));
}
