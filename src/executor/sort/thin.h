/*
 * thin.h
 *		Dropping early the rows of a sort's input that a Unique above it would.
 */
#ifndef FUSE_EXECUTOR_SORT_THIN_H
#define FUSE_EXECUTOR_SORT_THIN_H

#include "executor/input.h"

typedef struct FuseThinner FuseThinner;

/* Makes one for a pass, in a context of its own under CurrentMemoryContext. */
extern FuseThinner *fuse_thinner_create(FuseInput *input, const Sort *sort, const Unique *unique,
										Size limit, FuseUsage *usage);

/* In place of fuse_input_next().  The batches have the first row of each group, and maybe others. */
extern FuseBatch *fuse_thinner_next(FuseThinner *thinner);

extern void fuse_thinner_free(FuseThinner *thinner);

#endif /* FUSE_EXECUTOR_SORT_THIN_H */
