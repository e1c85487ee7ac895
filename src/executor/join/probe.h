/*
 * probe.h
 *		Making a join's output from its table and the probe side.
 *
 * A batch that these functions return may be empty.
 */
#ifndef FUSE_EXECUTOR_JOIN_PROBE_H
#define FUSE_EXECUTOR_JOIN_PROBE_H

#include "executor/join/state.h"

/* The next rows that probing the table gives, or NULL once it has met all its probe rows. */
extern FuseBatch *fuse_join_probe(FuseJoin *join);

/* The rows without a mark among the table's FUSE_BATCH_ROWS from "first" on. */
extern FuseBatch *fuse_join_unmatched(FuseJoin *join, uint32 first);

/* Forgets the probe batch in hand. */
extern void fuse_join_stop_probing(FuseJoin *join);

#endif /* FUSE_EXECUTOR_JOIN_PROBE_H */
