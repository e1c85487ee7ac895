/*
 * key_runs.h
 *		Runs of consecutive rows with the same keys, of which only the first needs to be looked up.
 */
#ifndef FUSE_ROWS_KEY_RUNS_H
#define FUSE_ROWS_KEY_RUNS_H

#include "vector/vector.h"

typedef struct FuseKeyRuns
{
	FuseSelection heads; /* the first row of each run */

	/* Private. */
	uint8 is_head[FUSE_BATCH_ROWS]; /* for the i-th selected row */
} FuseKeyRuns;

/* Divides the selected rows into runs.  False if a sample shows that they would be short. */
extern bool fuse_key_runs_find(FuseKeyRuns *runs, const FuseVector *const *keys, int nkeys,
							   const FuseSelection *selection);

/* Sets groups[row] for each selected row, given that the i-th run is of group found[i]. */
extern void fuse_key_runs_spread(const FuseKeyRuns *runs, const uint32 *found,
								 const FuseSelection *selection, uint32 *groups);

#endif /* FUSE_ROWS_KEY_RUNS_H */
