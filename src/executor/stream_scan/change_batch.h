/*
 * change_batch.h
 *		A batch of changes, with the columns of a Stream Scan's scan tuple.
 */
#ifndef FUSE_EXECUTOR_STREAM_SCAN_CHANGE_BATCH_H
#define FUSE_EXECUTOR_STREAM_SCAN_CHANGE_BATCH_H

#include "stream/changes/changes.h"
#include "stream/columns.h"
#include "vector/batch.h"

/* What a column of CHANGES may show, besides what columns.h lists. */
#define FUSE_COLUMN_CTID (-4)
#define FUSE_COLUMN_TABLEOID (-5)

/* Makes a batch in CurrentMemoryContext.  "sources" says what each column shows, and outlasts it. */
extern FuseBatch *fuse_change_batch_create(TupleDesc desc, const AttrNumber *sources);

/* Attaches it to a reading that has just begun. */
extern void fuse_change_batch_attach(FuseBatch *batch, FuseChanges *changes,
									 const FuseChangeRange *range);

/* Moves to the next changes, and selects them all.  Returns false at the end. */
extern bool fuse_change_batch_next(FuseBatch *batch);

/* Selects them all again. */
extern void fuse_change_batch_renew(FuseBatch *batch);

#endif /* FUSE_EXECUTOR_STREAM_SCAN_CHANGE_BATCH_H */
