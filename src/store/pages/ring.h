/*
 * ring.h
 *		A queue of short byte strings, called frames, in pages of the relation that are used in turn.
 *
 * Changes are WAL-logged but not transactional.  The relation must have a metapage, and gets its
 * ring with the first frame.
 */
#ifndef FUSE_STORE_PAGES_RING_H
#define FUSE_STORE_PAGES_RING_H

#include "utils/rel.h"

#include "store/ring_state.h"

#define FUSE_MAX_FRAME (BLCKSZ - 64)
#define FUSE_MAX_RING_PAGES ((1 << FUSE_RING_EXTENTS) - 1)

/* Reads the ring's state; false, and all zeros, if the relation has none. */
extern bool fuse_ring_get(Relation rel, FuseRing *ring);

/* Adds a frame, unless the ring would then have more than so many pages in use. */
extern bool fuse_ring_append(Relation rel, const char *data, int len, int max_pages);

/* The data lasts for the call. */
typedef void (*FuseFrameVisitor)(FuseRingPlace place, const char *data, int len, void *arg);

typedef enum FuseRingRead
{
	FUSE_RING_WHOLE,
	FUSE_RING_OVERTAKEN, /* the start has passed the cursor, and the frames there are gone */
	FUSE_RING_GAPS		 /* zero_damaged_pages has let it pass over damage */
} FuseRingRead;

/* Visits the frames from the cursor to the end of the ring's tail, and moves the cursor there. */
extern FuseRingRead fuse_ring_read(Relation rel, const FuseRing *ring, FuseRingPlace *cursor,
								   FuseFrameVisitor visit, void *arg);

/*
 * Stores the marks that are not 0.  The start, with its trimmed_by, and frozen_before never go
 * back.
 */
extern void fuse_ring_mark(Relation rel, const FuseRingMarks *marks);

/* Fills a frame with zeros, unless the start has passed it. */
extern void fuse_ring_blank(Relation rel, FuseRingPlace place);

/* Blanks all that lies before the start. */
extern void fuse_ring_wipe(Relation rel);

/* Gives a copy of a storage its ring too, wiped. */
extern void fuse_ring_copy(Relation from, Relation to);

#endif /* FUSE_STORE_PAGES_RING_H */
