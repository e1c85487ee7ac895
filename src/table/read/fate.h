/*
 * fate.h
 *		What this backend has learned about the writer and the deleter of a position.
 */
#ifndef FUSE_TABLE_READ_FATE_H
#define FUSE_TABLE_READ_FATE_H

#include "table/manifest/deletion.h"

/* Each transaction here has committed, or is the current one.  An xid of 0 is not known. */
typedef struct FuseFate
{
	FuseXid inserter;
	FuseXid deleter;
	bool merged; /* as in FuseClaims */
	FuseClaimMode mode;
	FuseMark mark;
} FuseFate;

/* NULL if nothing is known.  The result lasts until the next call of those below. */
extern const FuseFate *fuse_fate_of(FuseStorageId storage, FusePosition position);

extern void fuse_fate_note_inserter(FuseStorageId storage, FusePosition position, FuseXid xid);

/* Notes that a version is no longer stored, or never was, as a merged fate with no deleter. */
extern void fuse_fate_note_gone(FuseStorageId storage, FusePosition position);

/* Notes an entry's deletion of a position, if it has that, and its other deletions if they are few. */
extern void fuse_fate_note_deletion(const FuseEntry *entry, const FuseDeletion *deletion,
									FusePosition position);

/* Positions of one range that have been deleted by committed transactions in [first, last]. */
typedef struct FuseOldDeletions
{
	FuseStorageId storage;
	int64 range;
	FuseXid first;
	FuseXid last;
	FuseRangeBitmap deleted;
} FuseOldDeletions;

/* Those that have a position, or NULL. */
extern const FuseOldDeletions *fuse_old_deletions_of(FuseStorageId storage, FusePosition position);
extern void fuse_old_deletions_add(FuseStorageId storage, FusePosition position, FuseXid deleter);

extern Size fuse_fates_bytes(void);
extern void fuse_fates_forget(void);

/* To call when writes of the current transaction are rolled back, and when it ends. */
extern void fuse_fates_forget_own(void);

#endif /* FUSE_TABLE_READ_FATE_H */
