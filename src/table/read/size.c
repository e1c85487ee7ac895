/*
 * size.c
 *		Measures a table from its manifests and the transaction's pending writes.
 *
 * A table has as many rows as its live segments store, less those that its live deletions list.
 * Both counts are columns of the entries, so no payload and no block is read.
 */
#include "postgres.h"

#include "store/metapage.h"
#include "table/manifest/deletion.h"
#include "table/pending/pending.h"
#include "table/read/size.h"
#include "table/table.h"
#include "table/table_cache.h"

static bool
add_segment_size(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	FuseTableSize *size = arg;

	size->entries++;
	size->rows += entry->row_count;
	size->bytes_uncompressed += entry->bytes_uncompressed;
	size->bytes_compressed += entry->bytes_compressed;
	return true;
}

static bool
add_deletion_size(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	FuseTableSize *size = arg;

	size->entries++;
	if (entry->added_by != FUSE_CAUSE_LOCK)
		size->deleted_rows += entry->row_count;
	return true;
}

/* Adds up the entries that a snapshot sees, or with NULL the latest. */
static FuseTableSize
measure_entries(FuseStorageId storage, Snapshot snapshot, FusePosition floor)
{
	FuseTableSize size = {0};
	FuseSight sight;

	fuse_sight_begin(&sight, snapshot);
	fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, storage, &sight, floor, PG_INT64_MAX,
						 add_segment_size, &size);
	fuse_manifest_search(FUSE_MANIFEST_DELETIONS, storage, &sight, floor, PG_INT64_MAX,
						 add_deletion_size, &size);
	fuse_sight_end(&sight);
	return size;
}

int64
fuse_table_count(Relation rel, Snapshot snapshot)
{
	FuseTableSize size = measure_entries(fuse_table_storage(rel), snapshot, 1);

	return (int64) (size.rows - size.deleted_rows);
}

FuseTableSize
fuse_table_measure(Relation rel)
{
	FuseStorageId storage = fuse_table_storage(rel);
	FusePending *pending = fuse_pending_find(storage);
	FuseTableSize size = {0};
	dlist_iter iter;

	if (storage == 0)
		return size;

	size = measure_entries(storage, NULL, fuse_table_floor(rel));
	if (pending != NULL)
	{
		size.rows += pending->open.count;
		size.bytes_uncompressed += pending->open.data_bytes;
		size.bytes_compressed += pending->open.data_bytes;
		dlist_foreach(iter, &pending->sealed)
			add_segment_size(&dlist_container(FuseSealedBlock, link, iter.cur)->segment.entry, NULL,
							 &size);
		dlist_foreach(iter, &pending->claim_sets)
		{
			const FuseDeletion *claims = &dlist_container(FuseClaimSet, link, iter.cur)->claims;

			size.deleted_rows += FUSE_CLAIM_DELETES(claims->mode) ? claims->count : 0;
		}
	}
	size.rows = Max(size.rows - size.deleted_rows, 0);
	return size;
}

/*
 * Measuring reads every live manifest entry, so do it only once a tenth as many rows have been
 * written as it found.  Deletions, and commits of rows that were under way then, are noticed when
 * ANALYZE or VACUUM invalidates the cache.
 */
FuseTableSize
fuse_table_estimate(Relation rel)
{
	FuseTableCache *cache = fuse_table_cache(rel);
	FuseTableSize size;
	FusePosition next;

	if (cache == NULL)
		return (FuseTableSize){0};

	next = fuse_metapage_next_position(rel);
	if (cache->estimated_at != 0 && cache->size.rows > 0 &&
		next - cache->estimated_at <= (cache->size.rows + cache->size.deleted_rows) / 10)
		return cache->size;

	size = fuse_table_measure(rel);
	cache = fuse_table_cache(rel);
	cache->estimated_at = next;
	return cache->size = size;
}
