/*
 * distinct.h
 *		Gives a dictionary to vectors that have none, so that a function runs once for each value.
 */
#ifndef FUSE_EXPR_DISTINCT_H
#define FUSE_EXPR_DISTINCT_H

#include "vector/vector.h"

typedef struct FuseDistinct FuseDistinct;

extern FuseDistinct *fuse_distinct_create(MemoryContext context);

/* Starts again, small. */
extern void fuse_distinct_reset(FuseDistinct *distinct);

/*
 * The selected rows of a vector with a computed dictionary, which later calls go on filling; or the
 * same vector, if that wouldn't pay.  Values are the same only if all their bits are.
 */
extern const FuseVector *fuse_distinct_encode(FuseDistinct *distinct, const FuseVector *vector,
											  const FuseSelection *selection);

#endif /* FUSE_EXPR_DISTINCT_H */
