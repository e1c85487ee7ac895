/*
 * deletion_merge.h
 *		Merging deletion entries, and taking out of them the rows that a rewrite has dropped.
 */
#ifndef FUSE_MAINTENANCE_COMPACT_DELETION_MERGE_H
#define FUSE_MAINTENANCE_COMPACT_DELETION_MERGE_H

#include "catalog/manifest/fold.h"
#include "table/read/version.h"

/* The ranges to merge.  It lives in the memory context that created it. */
typedef struct FuseDeletionMerge FuseDeletionMerge;

/* Only the deletions that are dead in the table version are touched. */
extern FuseDeletionMerge *fuse_deletion_merge_create(const FuseTableVersion *version,
													 FuseXid horizon, const FusePoint *bound);

/* Notes a dead row that is no longer stored. */
extern void fuse_deletion_merge_drop(FuseDeletionMerge *merge, FusePosition position);

/* Notes the ranges that have this many entries to merge; returns whether there are any. */
extern bool fuse_deletion_merge_add_crowded(FuseDeletionMerge *merge, int min_entries);

/*
 * Leaves one such entry at most in each range that was noted; returns whether any was.  If the
 * journal is to be folded, as "folds" may say, its entries are merged in the other ranges too.
 */
extern bool fuse_deletion_merge_apply(FuseDeletionMerge *merge, FuseRetirement *retirement,
									  bool folds, CommandId cid);

#endif /* FUSE_MAINTENANCE_COMPACT_DELETION_MERGE_H */
