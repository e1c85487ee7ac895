/*
 * compact.h
 *		Compaction: which blocks, deletions and segments are worth storing another way.
 */
#ifndef FUSE_MAINTENANCE_COMPACT_COMPACT_H
#define FUSE_MAINTENANCE_COMPACT_COMPACT_H

#include "utils/rel.h"

typedef enum FuseCompaction
{
	FUSE_COMPACT_DEAD,	   /* only drop blocks whose rows are all dead; no row is rewritten */
	FUSE_COMPACT_SEGMENTS, /* only list the same blocks in fewer segments */
	FUSE_COMPACT_RECENT,   /* as the next, but taking all rows of large blocks for live */
	FUSE_COMPACT_ALL
} FuseCompaction;

typedef enum FuseCompactionNeed
{
	FUSE_NEEDS_NOTHING,
	FUSE_NEEDS_DROPPING, /* only of blocks whose rows are all dead */
	FUSE_NEEDS_REWRITING
} FuseCompactionNeed;

/*
 * Compacts a table in the current transaction, and returns whether anything changed.  It takes
 * ShareUpdateExclusiveLock, to keep until the transaction ends, and then a snapshot of its own.
 *
 * A positive "limit" is the most segments to take blocks from.  Work that is "unasked" is done only
 * where enough has gathered to pay for it, and its commit is no snapshot.
 */
extern bool fuse_compact(Relation rel, FuseCompaction what, int limit, bool unasked);

/* Whether unasked FUSE_COMPACT_ALL would find work.  Writes nothing, and any lock will do. */
extern FuseCompactionNeed fuse_compaction_need(Relation rel);

#endif /* FUSE_MAINTENANCE_COMPACT_COMPACT_H */
