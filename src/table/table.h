/*
 * table.h
 *		A fuse table as a whole: its storage, and what all of its readers and writers ask about it.
 */
#ifndef FUSE_TABLE_TABLE_H
#define FUSE_TABLE_TABLE_H

#include "access/htup_details.h"

#include "catalog/manifest/manifest.h"
#include "catalog/options.h"

/* A TID is a position, split so that core's limits on offsets hold. */
#define FUSE_TIDS_PER_BLOCK MaxHeapTuplesPerPage
#define FUSE_MAX_POSITION ((FusePosition) MaxBlockNumber * FUSE_TIDS_PER_BLOCK)

static inline void
fuse_position_to_tid(FusePosition position, ItemPointer tid)
{
	ItemPointerSet(tid, (position - 1) / FUSE_TIDS_PER_BLOCK,
				   (position - 1) % FUSE_TIDS_PER_BLOCK + 1);
}

/* 0 for a TID that no row can have. */
static inline FusePosition
fuse_tid_to_position(const ItemPointerData *tid)
{
	OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(tid);

	if (offset < 1 || offset > FUSE_TIDS_PER_BLOCK)
		return 0;
	return (FusePosition) ItemPointerGetBlockNumberNoCheck(tid) * FUSE_TIDS_PER_BLOCK + offset;
}

typedef struct FuseTableSize
{
	double rows;		 /* live ones */
	double deleted_rows; /* that blocks still hold */
	double bytes_uncompressed;
	double bytes_compressed;
	double entries;
} FuseTableSize;

/* The table's storage id, or 0 if it has none yet, and so no rows. */
extern FuseStorageId fuse_table_storage(Relation rel);

/* Like fuse_table_storage(), making the storage if need be. */
extern FuseStorageId fuse_table_ensure_storage(Relation rel);

/* fuse_table_options(), cached: parsing them would be a twentieth of a one-row commit. */
extern FuseOptions fuse_table_write_options(Relation rel);

/* The lowest position that outlives the latest TRUNCATE. */
extern FusePosition fuse_table_floor(Relation rel);

/* Refuses an MVCC snapshot from before a materialized view was last filled. */
extern void fuse_table_check_snapshot(Relation rel, Snapshot snapshot);

#define FUSE_HAS_INDEX 0x01
#define FUSE_HAS_EXPRESSION_INDEX 0x02
#define FUSE_HAS_EXCLUSION 0x04

/* What kinds of index the table has; cached. */
extern int fuse_table_index_traits(Relation rel);

/* Retires, before it is added, an entry for rows that this transaction has since truncated. */
extern void fuse_table_retire_late(FuseEntry *entry);

/* Deletions by transactions before this one are seen by every snapshot. */
extern FuseXid fuse_horizon(Relation rel);

/*
 * Ends the queries on standbys that may not see a deleter, before an index comes to lack its rows.
 */
extern void fuse_table_announce_removal(Relation rel, FuseXid deleter);

#endif /* FUSE_TABLE_TABLE_H */
