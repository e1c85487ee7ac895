/*
 * commit.h
 *		The end of a transaction, or a subtransaction, that has written to fuse tables.
 */
#ifndef FUSE_TABLE_WRITE_COMMIT_H
#define FUSE_TABLE_WRITE_COMMIT_H

#include "catalog/manifest/history.h"
#include "table/write/flush.h"

/* Notes that the current subtransaction changes the table, so that its commit is a snapshot. */
extern void fuse_transaction_note(Relation rel, FuseOperation operation);

/* Notes a new table, whose history begins when the transaction commits. */
extern void fuse_transaction_note_created(Relation rel);

/*
 * Returns FuseCommit.keeps_since for a table.  "bulky" says that the transaction commits, has written
 * a Parquet block or truncated, and may still begin a subtransaction.
 */
typedef TimestampTz (*FuseRetentionRule)(Relation rel, bool bulky);

/* Flushes and records the writes.  An ON COMMIT action that writes afterwards calls it again. */
extern void fuse_transaction_finish(FuseFlushScope scope, FuseRetentionRule rule);

/* Whether the commit has got that far: it runs ON COMMIT actions, and no subtransaction may begin. */
extern bool fuse_transaction_is_finished(void);

/* Passes all that a subtransaction owns to its parent, or without one drops it.  Can't fail. */
extern void fuse_transaction_hand_up(SubTransactionId child, SubTransactionId parent);

/* Tells the background worker of the tables that the transaction has written. */
extern void fuse_transaction_note_activity(void);

/* Drops all that is left, as the transaction ends. */
extern void fuse_transaction_forget(void);

#endif /* FUSE_TABLE_WRITE_COMMIT_H */
