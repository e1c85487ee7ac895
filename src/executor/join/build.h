/*
 * build.h
 *		Reading a join's build side.
 */
#ifndef FUSE_EXECUTOR_JOIN_BUILD_H
#define FUSE_EXECUTOR_JOIN_BUILD_H

#include "executor/join/state.h"

/* Makes the table or, if the rows don't fit, divides both sides into partitions. */
extern void fuse_join_build(FuseJoin *join);

/* Forgets either, and empties the key sets. */
extern void fuse_join_unbuild(FuseJoin *join);

/* ---- The steps of a private build, which a shared one takes too ---- */

extern void fuse_join_summary_clear(FuseJoin *join, BuildSummary *summary);

/* The next batch of the build side, without the rows that are of no use, or NULL.  Adds to the summary. */
extern FuseBatch *fuse_join_next_build(FuseJoin *join);

/* Adds a batch to the rows in memory or, once they would take over "limit" bytes, to the spill. */
extern void fuse_join_store(FuseJoin *join, FuseBatch *batch, Size limit);

/* Fills the key sets from the table. */
extern void fuse_join_announce_table(FuseJoin *join);

/* Fills them from the spill, which all processes have finished, and then spills the probe side. */
extern void fuse_join_spill_probe_side(FuseJoin *join);

#endif /* FUSE_EXECUTOR_JOIN_BUILD_H */
