/*
 * claim_batch.h
 *		Claiming many row versions at once, to delete or update them.
 */
#ifndef FUSE_TABLE_WRITE_CLAIM_BATCH_H
#define FUSE_TABLE_WRITE_CLAIM_BATCH_H

#include "table/block/block.h"

/* Row versions that the statement's snapshot sees, in any order. */
typedef struct FuseOldVersions
{
	int count;
	FusePosition positions[FUSE_BATCH_ROWS];
	FusePosition row_ids[FUSE_BATCH_ROWS];
} FuseOldVersions;

typedef struct FuseClaimer FuseClaimer;

/* Makes one for a command's claims on a table, in CurrentMemoryContext. */
extern FuseClaimer *fuse_claimer_create(Relation rel, CommandId cid);

/*
 * Deletes some versions and updates others, at most FUSE_BATCH_ROWS in all.  It never waits: if one is
 * listed twice, is deleted already or is locked by another, it claims none and returns false.
 *
 * The updates keep their rows' keys.  Their new versions get consecutive positions, in the order of the
 * list and from *successor on, and the caller must write them before the command ends.
 */
extern bool fuse_claim_batch(FuseClaimer *claimer, const FuseOldVersions *deleted,
							 const FuseOldVersions *updated, FusePosition *successor);

#endif /* FUSE_TABLE_WRITE_CLAIM_BATCH_H */
