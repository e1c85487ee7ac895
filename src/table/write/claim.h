/*
 * claim.h
 *		Claiming a row version, to delete or lock it, and waiting for those who have.
 *		Private to table/.
 */
#ifndef FUSE_TABLE_WRITE_CLAIM_H
#define FUSE_TABLE_WRITE_CLAIM_H

#include "access/tableam.h"
#include "storage/lmgr.h"

#include "table/pending/pending.h"
#include "table/read/locate.h"

typedef struct FuseClaim
{
	FusePosition position;
	FusePosition row_id;
	FuseClaimMode mode;
	CommandId cid;
	FusePosition successor;
	LockWaitPolicy wait_policy;
	XLTW_Oper purpose; /* for the context of a wait */
} FuseClaim;

/*
 * Returns TM_Ok with the claim made, or TM_WouldBlock, or says who deleted the version: TM_Updated,
 * TM_Deleted, TM_SelfModified, or TM_Invisible if an earlier command of ours did.  "found" gets
 * what was on the position before.
 */
extern TM_Result fuse_claim(FusePending *pending, Relation rel, const FuseClaim *claim,
							FuseClaims *found);

/* The FUSE_MODE_BITs of the claims that a mode can't be granted beside. */
extern int fuse_claim_conflicts(FuseClaimMode mode);

/*
 * Tells others of a row that we are about to buffer; false if there is no slot for that.  If the
 * row is given as "preview", they can read its indexed columns too.
 */
extern bool fuse_reserve(FusePending *pending, Relation rel, FusePosition position,
						 TupleTableSlot *preview);
extern void fuse_unreserve(FusePending *pending, FusePosition position);

#endif /* FUSE_TABLE_WRITE_CLAIM_H */
