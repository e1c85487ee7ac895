/*
 * scanner_internal.h
 *		What the files of the scanner share.
 */
#ifndef FUSE_EXECUTOR_SCAN_SCANNER_INTERNAL_H
#define FUSE_EXECUTOR_SCAN_SCANNER_INTERNAL_H

#include "executor/scan/join_filters.h"
#include "executor/scan/scanner.h"

/* A block of the table version. */
typedef struct ScannerBlock
{
	const FuseSegment *segment;
	const FuseBlock *block;
	int64 first_group;
} ScannerBlock;

struct FuseScanner
{
	FuseOperator *scan;
	FuseTableVersion *version;
	FuseFilter *filter;
	FuseSummary *summary;
	FuseSummary *prover;		   /* in its place */
	FuseJoinFilters *join_filters; /* NULL if there are none */
	FuseBatch *batch;
	ScannerBlock *blocks; /* with one more, whose first_group is the total */
	int64 nblocks;
	bool has_rows; /* true only if a visible row is known to exist */
	FuseProgress *progress;
	bool shared;
	FuseTop *top;				 /* NULL unless its threshold skips rows */
	const FusePruneOrder *order; /* NULL while the blocks are in stored order */

	/* Pruning.  The verdicts are those on the statistics of the latest segment and block. */
	MemoryContext pruner_context;
	uint64 keys_version;
	FusePruner *pruner; /* NULL without keys */
	const FuseSegment *judged_segment;
	FuseVerdict segment_verdict;
	const ScannerBlock *judged_block;
	FuseVerdict block_verdict;

	/* The open block, which a rescan keeps. */
	MemoryContext block_context;
	const ScannerBlock *open_block;
	FuseBlockReader *reader;
	bool hidden_known;
	bool hidden_by_runs;
	uint64 *hidden;
	int *group_order;

	/* Where the pass is. */
	int64 group; /* from -1, before the first, to the total, after the last */
	const ScannerBlock *block;
	int32 group_start; /* the group's rows in its block; none if it is pruned */
	int32 group_end;
	bool is_proven;	  /* all rows of the block pass the quals */
	int32 stand_in;	  /* the next one, if the block is summarized; else -1 */
	int batch_number; /* in the order of the visit */
	int *batch_order; /* NULL for the stored one */
};

/* In scanner.c */
extern FuseBlockReader *fuse_scanner_reader(FuseScanner *scanner, const ScannerBlock *block);
extern int fuse_scanner_visited_group(FuseScanner *scanner, int n);

/* In scanner_prune.c */
extern void fuse_scanner_renew_pruner(FuseScanner *scanner);
extern FuseVerdict fuse_scanner_judge_group(FuseScanner *scanner, int n);
extern bool fuse_scanner_is_batch_pruned(FuseScanner *scanner, int32 start, int count);
extern void fuse_scanner_count_block(FuseScanner *scanner, FuseVerdict verdict);

#endif /* FUSE_EXECUTOR_SCAN_SCANNER_INTERNAL_H */
