/*
 * modify.h
 *		Inserting, deleting, updating and locking rows, with heap's rules and results.
 */
#ifndef FUSE_TABLE_WRITE_MODIFY_H
#define FUSE_TABLE_WRITE_MODIFY_H

#include "access/tableam.h"

#include "table/read/locate.h"

/* Returns the new row's position.  A speculative insertion has a token other than 0. */
extern FusePosition fuse_insert(Relation rel, TupleTableSlot *slot, CommandId cid, uint32 token);

/*
 * Makes loaders' FuseBlocks the current subtransaction's, and sorts the list.  If the table has an index they
 * go to the manifests at once, where others will find the rows that its entries name.
 */
extern void fuse_insert_blocks(Relation rel, List *blocks, CommandId cid);

/*
 * These write the new versions that fuse_claim_batch() has promised: blocks of them, as above, and then
 * single ones, by ascending position.  No other row may have been buffered since the claims.
 */
extern void fuse_write_successor_blocks(Relation rel, List *blocks, CommandId cid);
extern void fuse_write_successor(Relation rel, TupleTableSlot *slot, FusePosition position,
								 FusePosition row_id, CommandId cid);

/* Confirms or withdraws the latest insertion, which was speculative. */
extern void fuse_insert_decide(Relation rel, FusePosition position, bool keep);

/* What the executor asks of a row version, and what it learns besides the result. */
typedef struct FuseModification
{
	FusePosition position;
	CommandId cid;
	Snapshot crosscheck; /* if set, it must see the row too */
	LockWaitPolicy wait_policy;
	TM_FailureData *failure; /* filled in unless the result is TM_Ok */

	FusePosition result_position; /* the new version, or the one that was locked */
	LockTupleMode mode;			  /* to lock in; for an update, the one that it needed */
	bool was_locked;			  /* by this transaction, before an update */
	bool repeats_keys; /* it keeps the unique keys of a row that has been updated before */
} FuseModification;

extern TM_Result fuse_delete(Relation rel, FuseModification *change, bool moved_partitions);
extern TM_Result fuse_update(Relation rel, FuseModification *change, TupleTableSlot *slot);

/* With "follow", goes on from a version that others have updated to the latest. */
extern TM_Result fuse_lock(Relation rel, FuseModification *change, bool follow);

/* For FLASHBACK, which has locked out other writers: deletes a version, and puts a row back. */
extern void fuse_retract(Relation rel, FusePosition position, CommandId cid);
extern FusePosition fuse_reinsert(Relation rel, TupleTableSlot *slot, FusePosition row_id,
								  CommandId cid);

#endif /* FUSE_TABLE_WRITE_MODIFY_H */
