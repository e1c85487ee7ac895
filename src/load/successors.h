/*
 * successors.h
 *		Loading the new versions of updated rows into one table.
 *
 * Checking and adding are two steps, since the old versions are claimed in between, and a claim is never taken
 * back.  As with any load, nobody can find the rows until it has ended.
 */
#ifndef FUSE_LOAD_SUCCESSORS_H
#define FUSE_LOAD_SUCCESSORS_H

#include "catalog/manifest/manifest.h"
#include "load/load.h"

/* Leaves a load that has just begun half of its memory, for a statement that has two. */
extern void fuse_load_halve_memory(FuseLoad *load);

/*
 * Whether a batch's selected rows meet the constraints of a load's table, which isn't partitioned.  The
 * batch is as for fuse_load_add().
 */
extern bool fuse_successors_check(FuseLoad *load, FuseBatch *batch);

/* Adds such rows, which get consecutive positions.  The i-th selected row has the i-th id. */
extern void fuse_successors_add(FuseLoad *load, FuseBatch *batch, FusePosition position,
								const FusePosition *row_ids);

/* Makes the versions the transaction's, indexes them and frees the load. */
extern void fuse_successors_end(FuseLoad *load);

#endif /* FUSE_LOAD_SUCCESSORS_H */
