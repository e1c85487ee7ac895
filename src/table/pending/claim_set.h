/*
 * claim_set.h
 *		This backend's own record of its fresh claims.  Private to table/.
 */
#ifndef FUSE_TABLE_PENDING_CLAIM_SET_H
#define FUSE_TABLE_PENDING_CLAIM_SET_H

#include "table/pending/pending.h"

/* The first of the sets in a range, or NULL.  FuseClaimSet.same_range leads to the others. */
extern FuseClaimSet *fuse_claim_sets_in(FusePending *pending, int64 range);

/*
 * The current subtransaction's set for a position and mode, with room for one more mark.  NULL if
 * that needs a slot, or memory, that can't be had; "spare" always succeeds.
 */
extern FuseClaimSet *fuse_claim_set_for(FusePending *pending, FusePosition position,
										FuseClaimMode mode, bool spare);

/* Adds a mark, unless the set has that position.  Can't fail. */
extern void fuse_claim_set_add(FuseClaimSet *set, FusePosition position, CommandId cid,
							   FusePosition successor);

/* Like fuse_claim_set_for(), with room for all these marks, and never a spare one. */
extern FuseClaimSet *fuse_claim_set_for_all(FusePending *pending, const FuseDeletion *claims);

/* Adds those of the marks that such a set lacks.  Can't fail. */
extern void fuse_claim_set_add_all(FuseClaimSet *set, const FuseDeletion *claims);

/* Writes a set to the manifest and forgets it. */
extern void fuse_claim_set_register(FusePending *pending, Relation rel, FuseClaimSet *set);

/*
 * Registers the current subtransaction's deletions, and its locks if asked, and ends its
 * reservations, whose rows the caller has registered.  Returns whether there were deletions.
 */
extern bool fuse_claim_sets_register(FusePending *pending, Relation rel, bool locks);

extern bool fuse_claim_sets_have_deletions(FusePending *pending);

/* Hands a subtransaction's sets to its parent, or with InvalidSubTransactionId drops them. */
extern void fuse_claim_sets_hand_up(FusePending *pending, SubTransactionId child,
									SubTransactionId parent);

/* The current transaction's deletion of a position, if it is not registered yet; else NULL. */
extern const FuseMark *fuse_pending_deletion(FuseStorageId storage, FusePosition position);

/* Whether the current subtransaction should give back its slots before the session is idle. */
extern bool fuse_claim_sets_hold_much(void);

#endif /* FUSE_TABLE_PENDING_CLAIM_SET_H */
