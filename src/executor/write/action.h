/*
 * action.h
 *		Carrying out the actions of Fuse Modify for some rows of a batch.  Private to executor/write/.
 */
#ifndef FUSE_EXECUTOR_WRITE_ACTION_H
#define FUSE_EXECUTOR_WRITE_ACTION_H

#include "nodes/execnodes.h"

#include "table/read/finder.h"

/* What the actions of a statement share. */
typedef struct FuseModifying
{
	PlanState *parent;
	TupleDesc desc; /* of its child */
	CmdType command;
	bool shares_memory; /* it may have a load for inserts too */
	uint64 updated;
	uint64 deleted;
	uint64 inserted;
} FuseModifying;

/* Some rows of the child's batch, whose old versions lie in one batch of a block, by ascending place. */
typedef struct FusePiece
{
	FuseBatch *batch;
	int count;
	const uint16 *rows;
	const FusePosition *positions;
	const int64 *places;
} FusePiece;

/* ---- For the rows of one table ---- */

typedef struct FuseChanger FuseChanger;

extern FuseChanger *fuse_changer_begin(FuseModifying *statement, Relation rel, FuseFinder *finder,
									   List *actions);

/* Does all that is to be done for a piece, or returns false and does nothing. */
extern bool fuse_changer_apply(FuseChanger *changer, const FusePiece *piece);

/* Makes the new versions so far the transaction's. */
extern void fuse_changer_flush(FuseChanger *changer);

/* The same, and frees it. */
extern void fuse_changer_end(FuseChanger *changer);

/* ---- For the rows of a MERGE that match none ---- */

typedef struct FuseInserter FuseInserter;

extern FuseInserter *fuse_inserter_create(FuseModifying *statement, Relation rel, List *actions);

/* Takes from a part of the batch's selection the rows for which it has done all that is to be done. */
extern void fuse_inserter_apply(FuseInserter *inserter, FuseBatch *batch, FuseSelection *rows);

/* Makes the new rows so far the transaction's. */
extern void fuse_inserter_flush(FuseInserter *inserter);

#endif /* FUSE_EXECUTOR_WRITE_ACTION_H */
