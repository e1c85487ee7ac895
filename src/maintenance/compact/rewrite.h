/*
 * rewrite.h
 *		Replacing blocks by new ones that hold the same rows, less the dead.
 *
 * Positions and row ids stay, so no reader, writer, index or stream notices.  A rewrite works on the
 * segments that its snapshot sees, but for those that the current transaction's DML wrote.  It lives
 * in a child of the memory context that began it.
 */
#ifndef FUSE_MAINTENANCE_COMPACT_REWRITE_H
#define FUSE_MAINTENANCE_COMPACT_REWRITE_H

#include "catalog/manifest/history.h"
#include "table/manifest/segment.h"

typedef struct FuseRewrite FuseRewrite;

/*
 * Whether a block's rows are to go to new blocks, for which none is read if all are dead.
 * Otherwise the block is carried: a new segment lists it as it is.
 */
typedef bool (*FuseBlockChooser)(const FuseSegment *segment, const FuseBlock *block, void *arg);

/* The segment lasts only for the call, as does what is allocated in CurrentMemoryContext. */
typedef void (*FuseSegmentVisitor)(const FuseSegment *segment, void *arg);

/* Takes the snapshot.  To change anything, the caller already holds ShareUpdateExclusiveLock. */
extern FuseRewrite *fuse_rewrite_begin(Relation rel);

/* The same for only the entries that a point sees, which must outlast the rewrite. */
extern FuseRewrite *fuse_rewrite_begin_within(Relation rel, const FusePoint *bound);

/*
 * A rewrite of all entries, the transaction's own included, that drops every deleted row.  The caller
 * holds AccessExclusiveLock and has flushed its writes.  erase.c has what else that takes.
 */
extern FuseRewrite *fuse_rewrite_begin_exclusive(Relation rel);

/* Visits every segment, in no order. */
extern void fuse_rewrite_survey(FuseRewrite *rewrite, FuseSegmentVisitor visit, void *arg);

/* Replaces the segments that have these ascending first positions; each is a step of progress. */
extern void fuse_rewrite_replace(FuseRewrite *rewrite, const FusePosition *firsts, int64 count,
								 FuseBlockChooser choose, void *arg);

/* The same, and writes the rows of all chosen blocks in cluster key order. */
extern void fuse_rewrite_replace_sorted(FuseRewrite *rewrite, const FusePosition *firsts,
										int64 count, FuseBlockChooser choose, void *arg);

/* How many rows rewriting the block would drop. */
extern int32 fuse_rewrite_dead_rows(FuseRewrite *rewrite, const FuseSegment *segment,
									const FuseBlock *block);

/* Has the deletions merged in each range that has this many entries; returns whether any has. */
extern bool fuse_rewrite_merge_deletions(FuseRewrite *rewrite, int min_entries);

/* Has the journal folded if it is crowded, and returns whether it is. */
extern bool fuse_rewrite_fold_crowded(FuseRewrite *rewrite);

/* Writes what is left and notes the operation, if anything changed; returns whether it did. */
extern bool fuse_rewrite_end(FuseRewrite *rewrite, FuseOperation operation);

/* Ends a rewrite that has replaced no segment, and changes nothing. */
extern void fuse_rewrite_abandon(FuseRewrite *rewrite);

/* Orders FusePositions, for qsort() and bsearch(). */
extern int fuse_compare_positions(const void *a, const void *b);

#endif /* FUSE_MAINTENANCE_COMPACT_REWRITE_H */
