/*
 * consume.h
 *		The transaction's end point for streams, and moving their offsets to it.
 */
#ifndef FUSE_STREAM_CONSUME_H
#define FUSE_STREAM_CONSUME_H

#include "storage/lockdefs.h"

#include "catalog/stream.h"
#include "stream/changes/range.h"

/* Held on a stream by its consumer.  It conflicts with itself, and not with readers. */
#define FUSE_CONSUMER_LOCK ShareUpdateExclusiveLock

/* Makes a statement's snapshot the transaction's end point, unless it has one. */
extern void fuse_end_point_fix(Snapshot snapshot);

/* That snapshot, or NULL. */
extern Snapshot fuse_end_snapshot(void);

/*
 * Fixes where a stream's window ends for this transaction, unless that is done: at the end point,
 * or if "max_rows" is not 0, after about that many rows.
 */
extern void fuse_stream_fix_range(Oid relid, int64 max_rows);

/*
 * Describes what this transaction reads from a stream, once the end point is fixed, and returns the
 * stream.  Opens the source as range->rel, for the caller to close.
 */
extern FuseStream *fuse_stream_open_range(Relation stream_rel, FuseChangeRange *range);

/*
 * Has the commit move the stream's offset to its window's end, unless the current subtransaction
 * rolls back.  Waits for another consumer, and raises a serialization failure if one has moved the
 * offset unseen by the end point or by the consuming statement's snapshot.
 */
extern void fuse_stream_consume(Oid relid, Snapshot snapshot);

extern bool fuse_stream_is_consumed(Oid relid);

/* Notes a call of system$stream_has_data(), and raises an error if that is in an endless loop. */
extern void fuse_stream_note_asked(Oid relid);

/* Moves the offset in a copy of a stream, if this transaction has consumed it.  Stores nothing. */
extern void fuse_stream_as_consumed(FuseStream *stream);

/* Stores the offsets of the consumed streams, as the transaction commits or prepares. */
extern void fuse_consume_finish(void);

/* Undoes the consuming done in a subtransaction that rolls back, and in its children. */
extern void fuse_consume_undo(SubTransactionId subxact);

/* Forgets the end point too, as the transaction ends. */
extern void fuse_consume_forget(void);

#endif /* FUSE_STREAM_CONSUME_H */
