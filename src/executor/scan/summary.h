/*
 * summary.h
 *		Answers from manifests: count, min and max of a block that is not read.
 *
 * A scan replaces such a block by stand-in rows: as many as the block has, with the same number of
 * NULLs and the same extremes in each column that is asked for.  The nodes above can't tell.
 */
#ifndef FUSE_EXECUTOR_SCAN_SUMMARY_H
#define FUSE_EXECUTOR_SCAN_SUMMARY_H

#include "nodes/pathnodes.h"

#include "executor/scan/filter.h"

typedef struct FuseSummary FuseSummary;

/* For the planner: whether an aggregate without keys can expect to read no block of this input. */
extern bool fuse_summary_is_likely(Path *input, List *calls);

/* Makes a summary for a scan, or returns NULL if statistics can't answer these calls. */
extern FuseSummary *fuse_summary_create(ScanState *scan, List *calls);

/*
 * Prepares the stand-ins for a block, if its statistics show that every row passes the filter and
 * say all that the calls need.
 */
extern bool fuse_summary_prepare(FuseSummary *summary, const FuseFilter *filter,
								 const FuseBlock *block);

/* Leaves some of that block's rows out.  False if it would matter which. */
extern bool fuse_summary_hide(FuseSummary *summary, int32 count);

/* The stand-ins from the "first"-th on, which is a multiple of FUSE_BATCH_ROWS, or NULL. */
extern FuseBatch *fuse_summary_batch(FuseSummary *summary, int32 first);

#endif /* FUSE_EXECUTOR_SCAN_SUMMARY_H */
