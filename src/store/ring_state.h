/*
 * ring_state.h
 *		What the metapage says of the relation's ring, the pages that hold its journal.
 */
#ifndef FUSE_STORE_RING_STATE_H
#define FUSE_STORE_RING_STATE_H

#include "storage/block.h"

#define FUSE_RING_EXTENTS 14

/*
 * Where a frame is.  From the highest bits on: the number of its page, which counts up for ever;
 * which of the ring's pages that is; and the offset.  So a later frame has a higher place, and none
 * has 0.
 */
typedef uint64 FuseRingPlace;

#define FUSE_PLACE_OFFSET_BITS 15
#define FUSE_PLACE_NUMBER(place) ((place) >> (FUSE_RING_EXTENTS + FUSE_PLACE_OFFSET_BITS))

/* How far the journal has been dealt with.  format/journal.md says what these mean. */
typedef struct FuseRingMarks
{
	FuseRingPlace start; /* the pages before this one may be reused */
	uint64 trimmed_by;
	uint64 frozen_before;
	FuseRingPlace fold_start;
	uint64 fold_xid;
	uint64 fold_subxid;
} FuseRingMarks;

/* This is the special space of a metapage of version 2. */
typedef struct FuseRing
{
	FuseRingMarks marks;
	FuseRingPlace tail; /* of the last page's first frame */
	uint32 page_count;
	BlockNumber extents[FUSE_RING_EXTENTS]; /* the i-th has 2^i pages */
	uint32 checksum;						/* of the fields above */
} FuseRing;

#endif /* FUSE_STORE_RING_STATE_H */
