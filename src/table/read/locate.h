/*
 * locate.h
 *		Finding one position: the block that stores it, and the claims on it.
 *
 * Both look at the current transaction's pending writes and at the manifests, not at the claims of
 * others in shared memory.  They take an MVCC snapshot, or NULL for the latest state.
 */
#ifndef FUSE_TABLE_READ_LOCATE_H
#define FUSE_TABLE_READ_LOCATE_H

#include "table/manifest/deletion.h"
#include "table/manifest/segment.h"

/*
 * A stored row version.  What it points to lasts until the next write, the next fuse_locate(), or
 * a fuse_locate_claims() with another snapshot.
 */
typedef struct FuseLocation
{
	FusePosition position;
	FuseXid xid; /* its writer; 0 if that is older than every snapshot which finds the row here */
	CommandId cid;
	TransactionId in_flight; /* the writer, if that is another transaction and still running */

	const FuseRow *open_row; /* if it is in the write buffer, else: */
	FuseBlockReader *reader;
	int32 row;
} FuseLocation;

/* Finds the row version if its insertion is in sight, whether or not it was deleted since. */
extern bool fuse_locate(Relation rel, FusePosition position, Snapshot snapshot,
						FuseLocation *location);

extern FusePosition fuse_location_row_id(const FuseLocation *location);

/* Reads the row's values, as fuse_block_fetch() does. */
extern void fuse_location_fetch(Relation rel, const FuseLocation *location, const Bitmapset *wanted,
								Datum *values, bool *isnull);

/* What is known to be held on a position. */
typedef struct FuseClaims
{
	/* The deletion, of which there is one at most; "deleter" is 0 without it. */
	FuseXid deleter;
	TransactionId in_flight; /* the deleter, if that is another transaction and still running */
	bool merged;			 /* it is older than every snapshot, and "deleter" only compacted it */
	FuseClaimMode mode;
	FuseMark mark;

	int own_modes;		   /* in which the current transaction holds it */
	TransactionId blocker; /* another running transaction that holds it in a conflicting mode */
} FuseClaims;

/* Locks are looked for only if "conflicts" has some modes. */
extern void fuse_locate_claims(FuseStorageId storage, FusePosition position, Snapshot snapshot,
							   int conflicts, FuseClaims *claims);

/* Whether an MVCC snapshot sees a command of a committed transaction, or of the current one. */
extern bool fuse_snapshot_sees(Snapshot snapshot, FuseXid xid, CommandId cid);

/* Whether it sees every other transaction in [first, last]. */
extern bool fuse_snapshot_sees_all(Snapshot snapshot, FuseXid first, FuseXid last);

/* Drops what was remembered; to call when rows that were found may have ceased to exist. */
extern void fuse_locate_forget(void);

#endif /* FUSE_TABLE_READ_LOCATE_H */
