/*
 * sorter.h
 *		Sorting any number of rows within a limit of memory.
 */
#ifndef FUSE_EXECUTOR_SORT_SORTER_H
#define FUSE_EXECUTOR_SORT_SORTER_H

#include "nodes/plannodes.h"

#include "executor/team.h"
#include "vector/batch.h"

typedef struct FuseSorter FuseSorter;

/*
 * Makes one for the keys of a Sort, in a context of its own under CurrentMemoryContext.  It keeps the
 * usage up to date.
 */
extern FuseSorter *fuse_sorter_create(const Sort *sort, TupleDesc desc, Size limit,
									  FuseUsage *usage);

/* Adds a batch's selected rows. */
extern void fuse_sorter_add(FuseSorter *sorter, FuseBatch *batch);

/* Whether the rows so far take more than so many bytes, or have spilled. */
extern bool fuse_sorter_exceeds(const FuseSorter *sorter, Size bytes);

/* Ends the adding if need be, and starts to return the rows, but for the first "skipped". */
extern void fuse_sorter_start(FuseSorter *sorter, int64 skipped);

/* The next rows, all selected, or NULL.  The batch lasts until the next. */
extern FuseBatch *fuse_sorter_next(FuseSorter *sorter);

/* Empties it for more rows, and keeps its memory. */
extern void fuse_sorter_clear(FuseSorter *sorter);

extern void fuse_sorter_free(FuseSorter *sorter);

#endif /* FUSE_EXECUTOR_SORT_SORTER_H */
