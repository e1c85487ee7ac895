/*
 * buffer.h
 *		The write buffer: rows on their way into blocks.  Private to table/.
 */
#ifndef FUSE_TABLE_PENDING_BUFFER_H
#define FUSE_TABLE_PENDING_BUFFER_H

#include "access/htup_details.h"

#include "table/pending/pending.h"

extern void fuse_buffer_init(void);

/* Takes consecutive positions from a table's counter, and returns the first. */
extern FusePosition fuse_take_positions(Relation rel, int64 count);

/* Raises an error if no tuple can have so many bytes. */
extern void fuse_check_row_size(Size size);

/* What the open rows leave of the buffer, for encoding. */
extern Size fuse_buffer_spare_memory(void);

/* To call before a Parquet block is stored. */
extern void fuse_buffer_expect_block(FusePending *pending, Relation rel);

/* The next position for a row of this transaction. */
extern FusePosition fuse_buffer_take_position(FusePending *pending, Relation rel);

/* The first of so many consecutive ones. */
extern FusePosition fuse_buffer_take_run(FusePending *pending, Relation rel, int count);

/* Takes back the latest position, which no row got after all. */
extern void fuse_buffer_untake_position(FusePending *pending, FusePosition position);

/* Gives back the positions that were taken in advance. */
extern void fuse_buffer_return_positions(FusePending *pending, Relation rel);

/* Copies a row into the buffer, first making blocks of others if it would not fit. */
extern void fuse_buffer_append(FusePending *pending, Relation rel, const Datum *values,
							   const bool *isnull, FusePosition position, FusePosition row_id,
							   CommandId cid);

/* Takes back the latest row; false if it is in a block by now. */
extern bool fuse_buffer_withdraw(FusePending *pending, FusePosition position);

/* Makes blocks of all open rows, whoever owns them. */
extern void fuse_buffer_seal(FusePending *pending, Relation rel);

/* Hands a subtransaction's rows to its parent, or with InvalidSubTransactionId drops them. */
extern void fuse_buffer_hand_up(FusePending *pending, SubTransactionId child,
								SubTransactionId parent);

/* The open row at a position, or NULL.  It lasts until the buffer changes. */
extern const FuseRow *fuse_buffer_find(FusePending *pending, FusePosition position);

/*
 * Appends to a list the buffer's rows as FuseSegments, which last as long as CurrentMemoryContext.
 * Open rows from the command "limit" on are left out.
 */
extern List *fuse_buffer_segments(FusePending *pending, CommandId limit, List *segments);

#endif /* FUSE_TABLE_PENDING_BUFFER_H */
