/*
 * region.h
 *		Memory for large arrays that are touched at random.
 */
#ifndef FUSE_ROWS_REGION_H
#define FUSE_ROWS_REGION_H

typedef struct FuseRegion
{
	char *data;
	Size size;
	void *allocation; /* private */
} FuseRegion;

/* Allocates uninitialized memory.  The part that is never touched costs only addresses. */
extern FuseRegion fuse_region_allocate(MemoryContext context, Size size);

extern void fuse_region_grow(FuseRegion *region, MemoryContext context, Size used, Size more);

/* Makes room for "more" bytes after those that are "used", which may move, and returns the start. */
static inline void *
fuse_region_reserve(FuseRegion *region, MemoryContext context, Size used, Size more)
{
	if (unlikely(used + more > region->size))
		fuse_region_grow(region, context, used, more);
	return region->data;
}

/* Frees a region, unless it is all zeros, and leaves it so. */
extern void fuse_region_free(FuseRegion *region);

#endif /* FUSE_ROWS_REGION_H */
