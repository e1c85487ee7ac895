/*
 * schema.h
 *		Finding the extension's own tables, and reading and writing their rows.
 *
 * Access is by direct index scans, with no privilege checks and no predicate locks.
 */
#ifndef FUSE_CATALOG_SCHEMA_H
#define FUSE_CATALOG_SCHEMA_H

#include "access/genam.h"
#include "access/htup.h"
#include "executor/tuptable.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

#define FUSE_SCHEMA "fuse"
#define FUSE_AM_NAME "fuse"

/* The tables in schema "fuse", and their indexes. */
typedef enum FuseCatalog
{
	FUSE_STORAGE,
	FUSE_STORAGE_PKEY,
	FUSE_STORAGE_RELID_INDEX,
	FUSE_SNAPSHOT,
	FUSE_SNAPSHOT_PKEY,
	FUSE_SNAPSHOT_XID_INDEX,
	FUSE_CUTOFF,
	FUSE_CUTOFF_PKEY,
	FUSE_SEGMENT,
	FUSE_SEGMENT_PKEY,
	FUSE_SEGMENT_POSITION_INDEX,
	FUSE_DELETION,
	FUSE_DELETION_PKEY,
	FUSE_DELETION_POSITION_INDEX,
	FUSE_LOAN,
	FUSE_LOAN_PKEY,
	FUSE_LOAN_LENDER_INDEX,
	FUSE_STREAM,
	FUSE_STREAM_PKEY,
	FUSE_STREAM_SOURCE_INDEX,
	FUSE_DUMPED_STREAMS,
	FUSE_ICEBERG,
	FUSE_ICEBERG_PKEY,
	/* These come with ALTER EXTENSION UPDATE. */
	FUSE_CARRIED,
	FUSE_CARRIED_PKEY,
	FUSE_MEMBERSHIP,
	FUSE_MEMBERSHIP_PKEY,
	FUSE_PACK,
	FUSE_PACK_PKEY,
	FUSE_PACK_XID_INDEX,
	FUSE_PACK_TIME_INDEX,
	FUSE_CATALOG_COUNT
} FuseCatalog;

/* Whether this database has the extension; every hook stands aside where it doesn't. */
extern bool fuse_is_installed(void);

/*
 * Whether the extension's SQL objects are this library's.  They are an earlier release's between
 * the server's restart and ALTER EXTENSION UPDATE.  "feature" is the subject of the error's message.
 */
extern bool fuse_is_updated(void);
extern void fuse_require_update(const char *feature);

/* The access method "fuse", or InvalidOid without the extension. */
extern Oid fuse_am_oid(void);

/* Whether the relation is a table or materialized view that the access method stores. */
extern bool fuse_is_table(Relation rel);
extern bool fuse_is_table_oid(Oid relid);

/* Raises the error for a relation that is not.  Without a hint, a partitioned table gets its own. */
extern void fuse_report_not_table(Oid relid, const char *hint);

extern Oid fuse_catalog_oid(FuseCatalog catalog);

/* Whether one exists, or all that need no update.  Part way through DROP EXTENSION they don't. */
extern bool fuse_catalog_exists(FuseCatalog catalog);
extern bool fuse_catalogs_exist(void);

/*
 * A scan returns the row versions that "snapshot" sees.  An MVCC snapshot sees all of the current
 * transaction's commands, whatever its own command id.  With a NULL snapshot the scan returns
 * every version that vacuum could not yet remove, for fuse_catalog_sees() to tell apart.
 * SnapshotSelf stands for a new MVCC snapshot: it could itself miss both versions of a row that is
 * updated meanwhile.
 */
typedef struct FuseCatalogScan
{
	Relation table;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	Snapshot snapshot;
	bool owns_snapshot;
	SnapshotData unremovable;
	int dead_rows_to_leave;	 /* before it marks their index entries */
	ScanDirection direction; /* forward, unless the caller changes it */
} FuseCatalogScan;

/* The keys name columns of the index.  There are always "nkeys" of them. */
extern FuseCatalogScan *fuse_catalog_begin(FuseCatalog table, FuseCatalog index, Snapshot snapshot,
										   int nkeys);
extern void fuse_catalog_seek(FuseCatalogScan *scan, ScanKey keys);

/* Begins and seeks the rows of a storage, with a condition on the index's next column, or NULL. */
extern FuseCatalogScan *fuse_catalog_scan_storage(FuseCatalog table, FuseCatalog index,
												  uint64 storage, Snapshot snapshot,
												  ScanKey second);

/* The next row, valid until the next call; NULL at the end. */
extern HeapTuple fuse_catalog_next(FuseCatalogScan *scan);

/* Tests the current row against another snapshot.  A dirty snapshot gets its xmin and xmax. */
extern bool fuse_catalog_sees(FuseCatalogScan *scan, Snapshot snapshot);

extern void fuse_catalog_end(FuseCatalogScan *scan);

/* Inserting is safe in parallel mode.  Updating and deleting advance the command counter. */
extern void fuse_catalog_insert(FuseCatalog table, Datum *values, bool *isnull);
extern void fuse_catalog_update(FuseCatalog table, ItemPointer tid, HeapTuple tuple);
extern void fuse_catalog_delete(FuseCatalog table, ItemPointer tid);

/* Raises an error if a stored structure is newer than this build. */
extern void fuse_check_version(const char *structure, int stored, int supported);

#endif /* FUSE_CATALOG_SCHEMA_H */
