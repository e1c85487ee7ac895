/*
 * sealed.h
 *		The blocks that the write buffer's rows become, on their way into a segment.  Private to
 *		table/.
 */
#ifndef FUSE_TABLE_PENDING_SEALED_H
#define FUSE_TABLE_PENDING_SEALED_H

#include "table/pending/pending.h"

/* The most that an inline block holds. */
#define FUSE_INLINE_ROWS 128
#define FUSE_INLINE_BYTES 32768

/* Makes a block, in an arena that nobody keeps yet.  "memory" is as for fuse_block_write(). */
extern FuseSealedBlock *fuse_sealed_make(FusePending *pending, Relation rel, const FuseRow *rows,
										 int nrows, Size memory);

/* Makes a copy of a loader's block one of the current subtransaction's. */
extern void fuse_sealed_adopt(FusePending *pending, const FuseBlock *block, CommandId cid);

/* Adds the current subtransaction's sealed blocks to the manifest. */
extern void fuse_sealed_register(FusePending *pending, Relation rel);

/* Hands a subtransaction's blocks to its parent, or with InvalidSubTransactionId drops them. */
extern void fuse_sealed_hand_up(FusePending *pending, SubTransactionId child,
								SubTransactionId parent);

#endif /* FUSE_TABLE_PENDING_SEALED_H */
