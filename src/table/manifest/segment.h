/*
 * segment.h
 *		Segments: the lists of blocks that manifest entries hold.
 */
#ifndef FUSE_TABLE_MANIFEST_SEGMENT_H
#define FUSE_TABLE_MANIFEST_SEGMENT_H

#include "table/block/block.h"

/*
 * Consecutive positions that one command wrote, or a series of commands, as a loop runs them: each
 * wrote "width" rows, and had an id "step" above the one before.
 */
typedef struct FuseCommandRun
{
	FusePosition first;
	int32 count;
	CommandId cid; /* of the first */
	int32 width;   /* 0 for one command */
	uint32 step;
} FuseCommandRun;

static inline CommandId
fuse_run_command(const FuseCommandRun *run, FusePosition position)
{
	return run->width == 0 ? run->cid
						   : run->cid + (uint32) (position - run->first) / run->width * run->step;
}

/* As "ncommands": the segment is of buffered rows, whose headers have their commands. */
#define FUSE_COMMANDS_IN_ROWS (-1)

typedef struct FuseSegment
{
	FuseEntry entry;
	FuseBytes stats;		  /* of all its blocks */
	FuseBlock *blocks;		  /* entry.block_count of them */
	int ncommands;			  /* 0 if entry.added_cid wrote every row */
	FuseCommandRun *commands; /* by ascending position */
} FuseSegment;

/* Decodes an entry in CurrentMemoryContext.  The result points into the payload. */
extern FuseSegment *fuse_segment_decode(const FuseEntry *entry, const bytea *payload);

/* The palloc'd payload of a segment that has been summarized. */
extern bytea *fuse_segment_encode(const FuseSegment *segment);

/*
 * Adds a segment to the manifest.  The caller sets the blocks, the commands, and in the entry
 * storage, added_cid, added_by, block_count and the retirement if any.
 */
extern void fuse_segment_add(Relation rel, FuseSegment *segment);

/* Sets the entry's positions and totals from the blocks. */
extern void fuse_segment_summarize(FuseSegment *segment);

/* The command that wrote a position of the segment. */
extern CommandId fuse_segment_command(const FuseSegment *segment, FusePosition position);

/* A block's stored size: of its Parquet file, or of its tuples. */
extern int64 fuse_block_size(const FuseBlock *block);

/* The name, palloc'd, by which users know a block of the storage. */
extern char *fuse_block_location(FuseStorageId storage, const FuseBlock *block);

/* A copy of a block's description, and of all that it points to, in CurrentMemoryContext. */
extern FuseBlock *fuse_block_copy(const FuseBlock *block);

/* Whether it has all its rows in itself, and names no stored block. */
extern bool fuse_segment_is_inline(const FuseSegment *segment);

#endif /* FUSE_TABLE_MANIFEST_SEGMENT_H */
