/*
 * preview.h
 *		The indexed columns of buffered rows, in shared memory for others' exclusion checks.
 */
#ifndef FUSE_TABLE_PENDING_PREVIEW_H
#define FUSE_TABLE_PENDING_PREVIEW_H

#include "access/htup.h"
#include "executor/tuptable.h"

#include "table/pending/pending.h"

extern void fuse_previews_init(void);

/* Publishes a row that has been reserved; false if there is no room for it. */
extern bool fuse_preview_add(FusePending *pending, Relation rel, FusePosition position,
							 TupleTableSlot *slot);

/* Whether a flush by the current subtransaction would free enough room to be worth its segments. */
extern bool fuse_previews_call_for_flush(void);

/* Frees the previews of a subtransaction's rows, once their reservations have ended. */
extern void fuse_previews_drop(FusePending *pending, SubTransactionId owner);

/*
 * A copy of a row's preview, in which the columns that no index uses are NULL; NULL if it has none.
 */
extern HeapTuple fuse_preview_find(FuseStorageId storage, FusePosition position);

#endif /* FUSE_TABLE_PENDING_PREVIEW_H */
