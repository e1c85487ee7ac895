/*
 * changes.h
 *		The changes to a table between two points.
 */
#ifndef FUSE_STREAM_CHANGES_CHANGES_H
#define FUSE_STREAM_CHANGES_CHANGES_H

#include "stream/changes/change.h"
#include "stream/changes/range.h"

/* Lives in a child of the memory context that began it, in a few times work_mem. */
typedef struct FuseChanges FuseChanges;

/*
 * Begins reading a change range's net changes, or with "append_only" its rows as first inserted.
 * The columns in "wanted" (attribute numbers) are defined in each change.  The caller has checked
 * that this history is kept, and what the range points at outlasts the reading.
 */
extern FuseChanges *fuse_changes_begin(const FuseChangeRange *range, bool append_only,
									   const Bitmapset *wanted);

/* What a reader has no use for.  It must still test the rows that it gets. */
typedef struct FuseChangeNeeds
{
	FuseSegmentPruning *pruning; /* by the table's columns; it outlasts the reading */
	bool skips_inserts;
	bool skips_deletes;
	bool skips_is_update;

	/*
	 * The reader drops, without a trace, each row that a pruner would rule out.  It may then get one side
	 * of an update that changed nothing, of which the other side was ruled out.
	 */
	bool drops_pruned;
} FuseChangeNeeds;

/* Call this before the first change, if at all. */
extern void fuse_changes_restrict(FuseChanges *changes, const FuseChangeNeeds *needs);

/* ---- A reading takes either rows or batches ---- */

/* The next change, valid until the next call; NULL at the end. */
extern const FuseChange *fuse_changes_next(FuseChanges *changes);

/*
 * Moves to the next batch, which has *count rows, and returns those of them that are changes; NULL at
 * the end.  What the functions below return is indexed like the batch's rows, and lasts as long as it.
 */
extern const FuseSelection *fuse_changes_next_batch(FuseChanges *changes, int *count);

/* Reads a wanted column, for some of the batch's changes. */
extern void fuse_changes_read(FuseChanges *changes, AttrNumber attnum,
							  const FuseSelection *selection, FuseVector *vector);

extern const FusePosition *fuse_changes_row_ids(FuseChanges *changes);

/* These give 0 or 1 for each row. */
extern const uint8 *fuse_changes_are_deletes(FuseChanges *changes);
extern const uint8 *fuse_changes_are_updates(FuseChanges *changes, const FuseSelection *selection);

extern void fuse_changes_end(FuseChanges *changes);

#endif /* FUSE_STREAM_CHANGES_CHANGES_H */
