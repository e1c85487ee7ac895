/*
 * deletion.h
 *		Deletions: the sets of deleted or locked positions that manifest entries hold.
 */
#ifndef FUSE_TABLE_MANIFEST_DELETION_H
#define FUSE_TABLE_MANIFEST_DELETION_H

#include "catalog/manifest/manifest.h"

/* Positions are claimed, and their deletions stored, in aligned ranges of this many. */
#define FUSE_RANGE_BITS 14
#define FUSE_RANGE_SIZE (1 << FUSE_RANGE_BITS)
#define FUSE_RANGE_OF(position) ((position) >> FUSE_RANGE_BITS)
#define FUSE_RANGE_START(range) ((FusePosition) (range) << FUSE_RANGE_BITS)
#define FUSE_RANGE_OFFSET(position) ((int) ((position) & (FUSE_RANGE_SIZE - 1)))

/* A bit for each position of a range. */
typedef struct FuseRangeBitmap
{
	uint64 words[FUSE_RANGE_SIZE / 64];
} FuseRangeBitmap;

static inline bool
fuse_range_test(const FuseRangeBitmap *bitmap, int offset)
{
	return (bitmap->words[offset / 64] >> (offset % 64)) & 1;
}

static inline void
fuse_range_set(FuseRangeBitmap *bitmap, int offset)
{
	bitmap->words[offset / 64] |= UINT64CONST(1) << (offset % 64);
}

static inline void
fuse_range_clear(FuseRangeBitmap *bitmap, int offset)
{
	bitmap->words[offset / 64] &= ~(UINT64CONST(1) << (offset % 64));
}

/* What a transaction holds on a position.  These numbers are stored. */
typedef enum FuseClaimMode
{
	/* The row locks, equal to LockTupleMode.  KEY SHARE is held on the row's id. */
	FUSE_CLAIM_KEY_SHARE,
	FUSE_CLAIM_SHARE,
	FUSE_CLAIM_NO_KEY_EXCLUSIVE,
	FUSE_CLAIM_EXCLUSIVE,

	FUSE_CLAIM_KEY_GUARD,  /* on a row's id, for an exclusive claim on a later version */
	FUSE_CLAIM_UPDATE,	   /* deleted, by an update that keeps the keys */
	FUSE_CLAIM_DELETE,	   /* deleted, outright or by an update of a key */
	FUSE_CLAIM_RESERVATION /* inserted, and still in the writer's buffer; never stored */
} FuseClaimMode;

#define FUSE_CLAIM_DELETES(mode) ((mode) == FUSE_CLAIM_UPDATE || (mode) == FUSE_CLAIM_DELETE)

/* Values of FuseMark.successor that are not positions. */
#define FUSE_NO_SUCCESSOR 0
#define FUSE_MOVED_PARTITIONS (-1)

/* One position of a deletion. */
typedef struct FuseMark
{
	FusePosition successor;
	CommandId cid;
	uint16 offset; /* within the range */
} FuseMark;

/* Positions of one range, claimed in one mode. */
typedef struct FuseDeletion
{
	int64 range;
	FuseClaimMode mode;
	int count;
	FuseMark *marks; /* by ascending offset */
} FuseDeletion;

/* Whether a bitmap of the same range has any of a deletion's positions. */
static inline bool
fuse_deletion_meets(const FuseDeletion *deletion, const FuseRangeBitmap *bitmap)
{
	for (int i = 0; i < deletion->count; i++)
	{
		if (fuse_range_test(bitmap, deletion->marks[i].offset))
			return true;
	}
	return false;
}

/* Decodes an entry other than a truncation.  The marks are palloc'd. */
extern void fuse_deletion_decode(const FuseEntry *entry, const bytea *payload,
								 FuseDeletion *deletion);

/* Sets the bits of the positions that commands before "limit" claimed, without listing the marks. */
extern void fuse_deletion_mark(const FuseEntry *entry, const bytea *payload, CommandId limit,
							   FuseRangeBitmap *bitmap);

/* Adds to the manifest; the caller sets the entry's storage, added_by and retirement if any. */
extern void fuse_deletion_add(FuseEntry *entry, const FuseDeletion *deletion);

/* Adds the entry that deletes every position up to "last". */
extern void fuse_truncation_add(FuseStorageId storage, FusePosition last, CommandId cid);

/* The index of the first mark at or after an offset. */
extern int fuse_deletion_search(const FuseDeletion *deletion, int offset);

/* The mark of a position in the deletion's range, or NULL. */
extern const FuseMark *fuse_deletion_find(const FuseDeletion *deletion, FusePosition position);

#endif /* FUSE_TABLE_MANIFEST_DELETION_H */
