/*
 * segment_scan.h
 *		One pass over chosen rows of chosen segments, a batch at a time.
 */
#ifndef FUSE_STREAM_CHANGES_SEGMENT_SCAN_H
#define FUSE_STREAM_CHANGES_SEGMENT_SCAN_H

#include "stream/changes/position_set.h"
#include "table/prune/prune.h"

/* Which rows of its segments a segment scan returns.  What this points at must outlast the scan. */
typedef struct FuseSegmentScanFilter
{
	const FusePoint *after;	 /* written after this point; NULL for any time */
	const FusePoint *before; /* and before this one */
	FusePosition floor;		 /* at or above this position */
	FusePositionSet *set;	 /* and in this set, or not in it; NULL to ignore */
	bool in_set;
} FuseSegmentScanFilter;

/* Arguments for fuse_block_read().  The selection is never empty, and the caller may narrow it. */
typedef struct FuseSegmentScanBatch
{
	FuseBlockReader *reader;
	int32 first_row;
	int count;
	FuseSelection selection;
	bool is_pruned; /* only under FUSE_PRUNING_MARKS */
} FuseSegmentScanBatch;

#define FUSE_MAX_SEGMENT_PRUNERS 8

/* What rules out rows.  Its owner may replace the pruners between batches. */
typedef struct FuseSegmentPruning
{
	int count;
	FusePruner *pruners[FUSE_MAX_SEGMENT_PRUNERS];

	/* For EXPLAIN. */
	uint64 blocks_met;
	uint64 blocks_read; /* those of them with a row group that was not ruled out */
} FuseSegmentPruning;

/* What becomes of the batches that are ruled out. */
typedef enum FusePruningMode
{
	FUSE_PRUNING_OFF,
	FUSE_PRUNING_MARKS,
	FUSE_PRUNING_SKIPS /* their members of the filter's set are then not met */
} FusePruningMode;

/* Lives in the memory context that began it. */
typedef struct FuseSegmentScan FuseSegmentScan;

extern FuseSegmentScan *fuse_segment_scan_begin(Relation rel, const FuseSegmentScanFilter *filter);
extern void fuse_segment_scan_end(FuseSegmentScan *scan);

/* Queues a segment, from a manifest visitor.  Queue them all before reading. */
extern void fuse_segment_scan_add(FuseSegmentScan *scan, const FuseEntry *entry, FuseEntryRow *row);

/* Call this before reading, if at all. */
extern void fuse_segment_scan_prune(FuseSegmentScan *scan, FuseSegmentPruning *pruning,
									FusePruningMode mode);

/* The next batch, valid until the next call; NULL at the end. */
extern FuseSegmentScanBatch *fuse_segment_scan_next(FuseSegmentScan *scan);

/* How many rows so far were in the filter's set and met its other conditions. */
extern int64 fuse_segment_scan_members_met(const FuseSegmentScan *scan);

#endif /* FUSE_STREAM_CHANGES_SEGMENT_SCAN_H */
