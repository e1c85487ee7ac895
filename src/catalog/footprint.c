/*
 * footprint.c
 *		Measures one table's share of the manifest tables, which all fuse tables use.
 *
 * We add up what each row takes on its page, in TOAST and in the indexes.  Free space and dead rows
 * are nobody's, so the sum over all storages stays below the size of the files.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/itup.h"
#include "utils/snapmgr.h"

#include "catalog/footprint.h"
#include "catalog/schema.h"
#include "compat.h"

/* The tables that have rows for a storage, and the index of each that begins with it. */
static const FuseCatalog manifests[][2] = {
	{FUSE_STORAGE, FUSE_STORAGE_PKEY},	 {FUSE_SNAPSHOT, FUSE_SNAPSHOT_PKEY},
	{FUSE_CUTOFF, FUSE_CUTOFF_PKEY},	 {FUSE_SEGMENT, FUSE_SEGMENT_PKEY},
	{FUSE_DELETION, FUSE_DELETION_PKEY}, {FUSE_LOAN, FUSE_LOAN_PKEY},
	{FUSE_ICEBERG, FUSE_ICEBERG_PKEY},	 {FUSE_PACK, FUSE_PACK_PKEY},
};

/* What a row takes in a table's indexes, all of whose keys have a fixed width. */
static int64
index_bytes(Relation table)
{
	int64 bytes = 0;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		Size size = sizeof(IndexTupleData);

		for (int i = 0; i < RelationGetNumberOfAttributes(index); i++)
		{
			Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(index), i);

			size = att_align_nominal(size, attr->attalign) + attr->attlen;
		}
		bytes += MAXALIGN(size) + sizeof(ItemIdData);
		index_close(index, NoLock);
	}
	return bytes;
}

/* What a row's values take in the TOAST table. */
static int64
toast_bytes(HeapTuple tuple, TupleDesc desc)
{
	int64 bytes = 0;

	for (int i = 0; HeapTupleHasExternal(tuple) && i < desc->natts; i++)
	{
		bool isnull;
		Datum value = heap_getattr(tuple, i + 1, desc, &isnull);

		if (!isnull && TupleDescAttr(desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
			bytes += toast_datum_size(value);
	}
	return bytes;
}

int64
fuse_manifest_bytes(FuseStorageId storage)
{
	int64 bytes = 0;

	for (int i = 0; i < lengthof(manifests) && fuse_catalog_exists(manifests[i][0]); i++)
	{
		FuseCatalogScan *scan = fuse_catalog_scan_storage(manifests[i][0], manifests[i][1], storage,
														  GetActiveSnapshot(), NULL);
		int64 overhead = sizeof(ItemIdData) + index_bytes(scan->table);
		HeapTuple tuple;

		while ((tuple = fuse_catalog_next(scan)) != NULL)
			bytes += MAXALIGN(tuple->t_len) + overhead +
					 toast_bytes(tuple, RelationGetDescr(scan->table));
		fuse_catalog_end(scan);
	}
	return bytes;
}
