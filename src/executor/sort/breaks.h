/*
 * breaks.h
 *		Finding the rows of a sorted stream whose keys differ from those of the row before.
 */
#ifndef FUSE_EXECUTOR_SORT_BREAKS_H
#define FUSE_EXECUTOR_SORT_BREAKS_H

#include "vector/batch.h"

typedef struct FuseBreaks FuseBreaks;

/* Makes a finder in CurrentMemoryContext, for any number of keys with their equality operators. */
extern FuseBreaks *fuse_breaks_create(TupleDesc desc, int nkeys, const AttrNumber *attnums,
									  const Oid *equalities, const Oid *collations);

/*
 * Sets the flag of each such row of the stream's next batch, all of whose rows are selected, and that of
 * the stream's first.  Flags that are set stay so.
 */
extern void fuse_breaks_find(FuseBreaks *breaks, FuseBatch *batch, uint8 *flags);

/* Narrows the next batch to those rows instead. */
extern void fuse_breaks_select(FuseBreaks *breaks, FuseBatch *batch);

/* Starts a new stream. */
extern void fuse_breaks_reset(FuseBreaks *breaks);

/* Whether a column is a key by its type's usual equality, so that filtering by it splits no group. */
extern bool fuse_breaks_have_key(const FuseBreaks *breaks, AttrNumber attnum);

#endif /* FUSE_EXECUTOR_SORT_BREAKS_H */
