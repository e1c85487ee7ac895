/*
 * region.c
 *		A region is memory for a large array, for which we ask the kernel for huge pages.
 *
 * With small pages, a large hash table spends more time on page faults and TLB misses than on
 * probing.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "rows/region.h"

#define HUGE_PAGE_SIZE ((Size) 2 * 1024 * 1024)

FuseRegion
fuse_region_allocate(MemoryContext context, Size size)
{
	Size alignment = size >= HUGE_PAGE_SIZE ? HUGE_PAGE_SIZE : PG_CACHE_LINE_SIZE;
	FuseRegion region = {.size = size};

	region.allocation = MemoryContextAllocHuge(context, size + alignment);
	region.data = (char *) TYPEALIGN(alignment, region.allocation);
#ifdef MADV_HUGEPAGE
	if (alignment == HUGE_PAGE_SIZE)
		(void) madvise(region.data, TYPEALIGN_DOWN(HUGE_PAGE_SIZE, size), MADV_HUGEPAGE);
#endif
	return region;
}

/* Large regions take large steps, which save copying and cost only addresses. */
void
fuse_region_grow(FuseRegion *region, MemoryContext context, Size used, Size more)
{
	Size planned = region->size * (region->size >= HUGE_PAGE_SIZE / 2 ? 4 : 2);
	FuseRegion larger = fuse_region_allocate(context, Max(planned, used + more));

	if (used > 0)
		memcpy(larger.data, region->data, used);
	fuse_region_free(region);
	*region = larger;
}

void
fuse_region_free(FuseRegion *region)
{
	if (region->allocation != NULL)
		pfree(region->allocation);
	*region = (FuseRegion){0};
}
