/*
 * fetch.h
 *		Whether a snapshot sees the row version at a position.
 */
#ifndef FUSE_TABLE_READ_FETCH_H
#define FUSE_TABLE_READ_FETCH_H

#include "table/read/locate.h"

typedef enum FuseFetchResult
{
	FUSE_ROW_VISIBLE,
	FUSE_ROW_INVISIBLE,

	/* Only for a dirty snapshot: in the buffer of the running transaction that it now names. */
	FUSE_ROW_RESERVED
} FuseFetchResult;

/*
 * Takes any type of snapshot that core gives a table, and does what SERIALIZABLE needs.  Sets
 * *location for a visible row.  Never waits for a transaction.
 */
extern FuseFetchResult fuse_fetch(Relation rel, FusePosition position, Snapshot snapshot,
								  FuseLocation *location);

/*
 * The same for an index entry.  "dead", unless it is NULL, says whether the entry may be removed.
 */
extern FuseFetchResult fuse_fetch_indexed(Relation rel, FusePosition position, Snapshot snapshot,
										  FuseLocation *location, bool *dead);

/*
 * Whether no snapshot, running or to come, sees a position that an index entry points to.  If so,
 * and "deleter" is given, raises it to the transaction that a standby's queries must have seen.
 */
extern bool fuse_position_is_dead(Relation rel, FusePosition position, FuseXid *deleter);

/* The last version, from this one on, that the snapshot sees; this one if there is none. */
extern FusePosition fuse_latest_version(Relation rel, FusePosition position, Snapshot snapshot);

#endif /* FUSE_TABLE_READ_FETCH_H */
