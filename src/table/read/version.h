/*
 * version.h
 *		A table's rows at one point: its blocks, and which of their rows to leave out.
 *
 * A table version lives in a child of the memory context that opened it, and deleting that is as
 * good as closing it.  The relation and the snapshot must outlast it.  Parallel workers that open
 * one with the leader's snapshot get the same blocks in the same order.
 */
#ifndef FUSE_TABLE_READ_VERSION_H
#define FUSE_TABLE_READ_VERSION_H

#include "table/manifest/segment.h"

typedef struct FuseTableVersion
{
	Relation rel;
	FuseStorageId storage;
	FuseSight sight;
	int nsegments;
	FuseSegment **segments; /* by first position; the write buffer appears as segments too */

	/* Private. */
	MemoryContext context;
	struct FuseDeletedSet *deleted;
} FuseTableVersion;

/* The rows that an MVCC snapshot sees.  Takes the predicate lock that SERIALIZABLE needs. */
extern FuseTableVersion *fuse_version_open(Relation rel, Snapshot snapshot);

/* The same, for a caller that only returns to rows which a scan has found: SERIALIZABLE isn't told. */
extern FuseTableVersion *fuse_version_open_quietly(Relation rel, Snapshot snapshot);

/*
 * The rows at an earlier point, with manifests read through a snapshot that is no older.  The
 * caller has checked that this history is kept.  Only segments that overlap [first, last] appear.
 */
extern FuseTableVersion *fuse_version_open_past(Relation rel, Snapshot snapshot,
												const FusePoint *point, FusePosition first,
												FusePosition last);

/*
 * Every row version that is stored now, but for those in the buffers of other transactions.  It
 * hides the rows whose deletion has committed or is our own.  Any MVCC snapshot will do.
 */
extern FuseTableVersion *fuse_version_open_latest(Relation rel, Snapshot snapshot);

/*
 * The latest version without its segments, for a caller that finds them itself and has a horizon.
 * Given a "bound", which must outlast the version, no row is dead unless that point sees the entry
 * of its deletion.
 */
extern FuseTableVersion *fuse_version_open_deletions(Relation rel, Snapshot snapshot,
													 FuseXid horizon, const FusePoint *bound);

extern void fuse_version_close(FuseTableVersion *version);

/*
 * The rows of a block that the version does not see, deleted or written later, as a palloc'd bitmap
 * in the layout of fuse_block_mark(); NULL if it sees all.  Their number goes to *count.
 */
extern uint64 *fuse_version_hidden_rows(FuseTableVersion *version, const FuseSegment *segment,
										const FuseBlock *block, FuseBlockReader *reader,
										int32 *count);

/* Whether a block's hidden rows can be found a part at a time, as below. */
extern bool fuse_version_hides_by_runs(const FuseTableVersion *version, const FuseSegment *segment,
									   const FuseBlock *block);

/* Fills in the words of that bitmap for some rows, from a multiple of 64. */
extern void fuse_version_hide_runs(FuseTableVersion *version, const FuseBlock *block,
								   int32 first_row, int32 count, uint64 *bitmap);

/* Of the hidden rows of the latest version, those that no running snapshot sees either. */
extern uint64 *fuse_version_dead_rows(FuseTableVersion *version, const FuseSegment *segment,
									  const FuseBlock *block, FuseBlockReader *reader,
									  int32 *count);

/* Tests a row in one of those bitmaps. */
static inline bool
fuse_row_is_marked(const uint64 *bitmap, int32 row)
{
	return bitmap != NULL && ((bitmap[row / 64] >> (row % 64)) & 1) != 0;
}

/* False if the version is known to see every row of the block.  Needs no reader. */
extern bool fuse_version_may_hide(FuseTableVersion *version, const FuseSegment *segment,
								  const FuseBlock *block);

#endif /* FUSE_TABLE_READ_VERSION_H */
