/*
 * bitmap.h
 *		A set of integers that lie close together, with a bit for each value in their range.
 */
#ifndef FUSE_VECTOR_BITMAP_H
#define FUSE_VECTOR_BITMAP_H

#include "vector/vector.h"

#define FUSE_MAX_BITMAP_RANGE PG_INT32_MAX

typedef struct FuseBitmap
{
	int64 least;
	uint32 range;  /* of values; the next bit stays clear, and stands for all others */
	uint64 *words; /* of which there are fuse_bitmap_words() */
} FuseBitmap;

static inline Size
fuse_bitmap_words(uint64 range)
{
	return range / 64 + 1;
}

/* Adds the selected rows of a vector of integers.  Each is in the range, and none is NULL. */
extern void fuse_bitmap_add(FuseBitmap *bitmap, const FuseVector *vector,
							const FuseSelection *selection);

/* Keeps the selected rows whose integer is in the set. */
extern void fuse_bitmap_select(const FuseBitmap *bitmap, const FuseVector *vector,
							   FuseSelection *selection);

#endif /* FUSE_VECTOR_BITMAP_H */
