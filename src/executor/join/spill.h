/*
 * spill.h
 *		Joining two sides that have been divided into partitions, because the build side is too large.
 */
#ifndef FUSE_EXECUTOR_JOIN_SPILL_H
#define FUSE_EXECUTOR_JOIN_SPILL_H

#include "executor/join/state.h"

/* ---- Writing: the build side, and then the probe side.  A team shares the partitions. ---- */

/* Sets join->spill, and moves the rows in memory there. */
extern void fuse_spill_begin(FuseJoin *join);

extern void fuse_spill_begin_probe(FuseJoin *join);
extern void fuse_spill_add(FuseJoin *join, JoinSide *side, FuseBatch *batch);
extern void fuse_spill_end_side(FuseJoin *join, JoinSide *side);

/* Between the two: returns each batch of the build side once, and then NULL. */
extern FuseBatch *fuse_spill_reread_build(FuseJoin *join);

/* ---- Reading ---- */

/* Makes the table of the next build rows, or returns false if none are left. */
extern bool fuse_spill_next_table(FuseJoin *join);

/*
 * The next probe rows for that table, or NULL.  They may have met other tables before, and matched[row]
 * is set to whether each has had a match there.
 */
extern FuseBatch *fuse_spill_next_probe(FuseJoin *join, uint8 *matched);

/* Whether they will meet another.  If so, the flags must be saved once they are up to date. */
extern bool fuse_spill_has_more(const FuseJoin *join);
extern void fuse_spill_save_matched(FuseJoin *join, const uint8 *matched, int count);

/* Closes all files, if there is a spill, and clears join->spill. */
extern void fuse_spill_free(FuseJoin *join);

#endif /* FUSE_EXECUTOR_JOIN_SPILL_H */
