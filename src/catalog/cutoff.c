/*
 * cutoff.c
 *		The rows of fuse.cutoff: where commits have moved the start of a history.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/cutoff.h"
#include "catalog/schema.h"

/* The xid only keeps the keys of concurrent commits apart. */
typedef struct FormData_fuse_cutoff
{
	int64 storage;
	TimestampTz kept_since;
	uint64 xid;
} FormData_fuse_cutoff;

#define Natts_fuse_cutoff 3

/* Begins a scan of a storage's rows up to a time, from the highest down. */
static FuseCatalogScan *
scan_cutoffs(FuseStorageId storage, TimestampTz through)
{
	FuseCatalogScan *scan = fuse_catalog_begin(FUSE_CUTOFF, FUSE_CUTOFF_PKEY, SnapshotSelf, 2);
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(storage));
	ScanKeyInit(&keys[1], 2, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE,
				TimestampTzGetDatum(through));
	scan->direction = BackwardScanDirection;
	fuse_catalog_seek(scan, keys);
	return scan;
}

/* Inserts a row. */
void
fuse_cutoff_add(FuseStorageId storage, TimestampTz time)
{
	bool isnull[Natts_fuse_cutoff] = {false};
	Datum values[Natts_fuse_cutoff] = {
		Int64GetDatum(storage), TimestampTzGetDatum(time),
		UInt64GetDatum(U64FromFullTransactionId(GetTopFullTransactionId()))};

	fuse_catalog_insert(FUSE_CUTOFF, values, isnull);
}

/* Reads the last row. */
TimestampTz
fuse_cutoff_highest(FuseStorageId storage)
{
	FuseCatalogScan *scan = scan_cutoffs(storage, DT_NOEND);
	HeapTuple tuple = fuse_catalog_next(scan);
	TimestampTz time = tuple != NULL ? ((FormData_fuse_cutoff *) GETSTRUCT(tuple))->kept_since : 0;

	fuse_catalog_end(scan);
	return time;
}

/* Deletes rows. */
void
fuse_cutoff_remove(FuseStorageId storage, TimestampTz through)
{
	FuseCatalogScan *scan = scan_cutoffs(storage, through);
	HeapTuple tuple;

	while ((tuple = fuse_catalog_next(scan)) != NULL)
		fuse_catalog_delete(FUSE_CUTOFF, &tuple->t_self);
	fuse_catalog_end(scan);
}
