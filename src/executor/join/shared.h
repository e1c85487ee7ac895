/*
 * shared.h
 *		The processes of a parallel Fuse Join make one table together.
 */
#ifndef FUSE_EXECUTOR_JOIN_SHARED_H
#define FUSE_EXECUTOR_JOIN_SHARED_H

#include "executor/join/state.h"

/* The operator's shared_size(), and its share() without the forgetting. */
extern Size fuse_join_shared_size(FuseOperator *op, int members);
extern void fuse_join_share(FuseJoin *join, bool again);

/* Does this process's part of fuse_join_build().  Returns false if it has come too late to probe. */
extern bool fuse_join_build_shared(FuseJoin *join);

/* Ends its probing.  Returns whether all have, so that it may return unmatched rows. */
extern bool fuse_join_end_probing(FuseJoin *join);

/* The first of FUSE_BATCH_ROWS rows of the table that no other process will look through. */
extern uint32 fuse_join_claim_unmatched(FuseJoin *join);

#endif /* FUSE_EXECUTOR_JOIN_SHARED_H */
