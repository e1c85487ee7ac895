/*
 * scanner.h
 *		The scanner returns the rows of a table version, pruned and filtered, a batch at a time.
 */
#ifndef FUSE_EXECUTOR_SCAN_SCANNER_H
#define FUSE_EXECUTOR_SCAN_SCANNER_H

#include "access/sdir.h"
#include "port/atomics.h"

#include "executor/operator.h"
#include "executor/scan/summary.h"
#include "executor/top/top.h"
#include "table/read/version.h"

/* How far a scan has come.  The processes of a parallel scan share one. */
typedef struct FuseProgress
{
	pg_atomic_uint64 next_group; /* numbered through the whole table version */
	pg_atomic_uint64 blocks[FUSE_PRUNED_BY_BLOOM + 1]; /* by verdict, over all passes */
	pg_atomic_uint64 summarized;					   /* blocks that are in none of those */
	pg_atomic_uint64 unjoined;	/* rows that the keys of joins removed, likewise */
	pg_atomic_uint64 threshold; /* for fuse_top_share() */
} FuseProgress;

extern void fuse_progress_init(FuseProgress *progress);

/* Adds the counters of one to those of another. */
extern void fuse_progress_add(FuseProgress *total, FuseProgress *more);

typedef struct FuseScanner FuseScanner;

/*
 * Makes a scanner in CurrentMemoryContext.  What it is given must outlast it; the summary may be NULL.  One
 * that "only_proves" spares a block its quals, and doesn't replace its rows.
 */
extern FuseScanner *fuse_scanner_create(FuseOperator *scan, FuseTableVersion *version,
										FuseFilter *filter, FuseSummary *summary, bool only_proves);

/*
 * Starts a pass, of the filter too.  If "shared", row groups are claimed from progress->next_group,
 * which the caller resets between passes, and the scan only goes forward.  So does one with a
 * "top", by whose threshold it skips rows if it may.
 */
extern void fuse_scanner_begin(FuseScanner *scanner, FuseProgress *progress, bool shared,
							   FuseTop *top);

/*
 * The next batch in which the vectorized quals leave a row, or NULL.  It lasts until the next call.
 * Adds the rows that those quals removed to *removed.
 */
extern FuseBatch *fuse_scanner_next(FuseScanner *scanner, ScanDirection direction, int64 *removed);

/* Filters the batch that has just come anew, from all its visible rows.  It may leave none. */
extern void fuse_scanner_refilter(FuseScanner *scanner);

/* The tag of the first row of the batch that has just come.  Those of its other rows count up. */
extern int64 fuse_scanner_tag(const FuseScanner *scanner);

/*
 * A batch that selects the first of some ascending tags and those that lie with it, with no test.
 * The pass can go on afterward.
 */
extern FuseBatch *fuse_scanner_revisit(FuseScanner *scanner, const int64 *tags, int count);

/* The memory that the open block takes. */
extern Size fuse_scanner_block_bytes(const FuseScanner *scanner);

/* Releases the block that is open. */
extern void fuse_scanner_end(FuseScanner *scanner);

#endif /* FUSE_EXECUTOR_SCAN_SCANNER_H */
