/*
 * gather.h
 *		Making a vector of chosen rows of another.
 */
#ifndef FUSE_VECTOR_GATHER_H
#define FUSE_VECTOR_GATHER_H

#include "vector/vector.h"

/* The arrays of a gathered vector.  They start as zeros. */
typedef struct FuseGatherSpace
{
	uint32 codes[FUSE_BATCH_ROWS];
	uint8 nulls[FUSE_BATCH_ROWS];
	uint8 display_scales[FUSE_BATCH_ROWS];

	/* Private. */
	void *values;
	int width;
} FuseGatherSpace;

extern FuseGatherSpace *fuse_gather_space_create(MemoryContext context);

/* Its room for a batch of values. */
extern void *fuse_gather_values(FuseGatherSpace *space, FuseRep rep);

/* Copies the values of the listed rows to consecutive places, without a dictionary. */
extern void fuse_gather_copy(void *to, const FuseVector *from, const uint16 *rows, int count);

/* Makes a vector of the listed rows, which may repeat.  A dictionary stays, and bytes aren't copied. */
extern FuseVector fuse_gather(const FuseVector *from, const uint16 *rows, int count,
							  FuseGatherSpace *space);

/* Makes a vector of NULLs, which needs no space. */
extern void fuse_gather_nulls(FuseRep rep, int count, FuseVector *vector);

#endif /* FUSE_VECTOR_GATHER_H */
