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

/* Notes an entry's deletion of a position, if it has that, and its other deletions if they are few. */
extern void fuse_fate_note_deletion(const FuseEntry *entry, const FuseDeletion *deletion,
									FusePosition position);

/* The versions in one range that have long been deleted. */
typedef struct FuseOldVersions
{
	FuseStorageId storage;
	int64 range;
	FuseRangeBitmap dead;	 /* no snapshot sees these */
	FuseRangeBitmap deleted; /* by committed transactions in [first, last] */
	FuseXid first;
	FuseXid last;
} FuseOldVersions;

/* Those of a position's range, or NULL. */
extern const FuseOldVersions *fuse_old_versions_at(FuseStorageId storage, FusePosition position);

/* Adds a version, which is dead if it has no deleter. */
extern void fuse_old_versions_add(FuseStorageId storage, FusePosition position, FuseXid deleter);

extern Size fuse_fates_bytes(void);
extern void fuse_fates_forget(void);

/* To call when writes of the current transaction are rolled back, and when it ends. */
extern void fuse_fates_forget_own(void);

#endif /* FUSE_TABLE_READ_FATE_H */
