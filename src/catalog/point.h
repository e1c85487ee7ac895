/*
 * point.h
 *		Points in a table's history.
 *
 * A point says which writes came before it.  It is an MVCC snapshot over top-level xid8s, since
 * transactions commit out of order, and can also cut through one transaction at a command.  It
 * says nothing of aborts: the manifest rows of those are never visible.
 */
#ifndef FUSE_CATALOG_POINT_H
#define FUSE_CATALOG_POINT_H

#include "access/transam.h"
#include "utils/snapshot.h"

/* A top-level FullTransactionId as a plain number; 0 for none. */
typedef uint64 FuseXid;

/* One allocation, so pfree() releases it. */
typedef struct FusePoint
{
	FuseXid xmax;	   /* this and later transactions are unseen */
	FuseXid cut_xid;   /* if not 0, this one is seen only in part, whatever the rest says: */
	CommandId cut_cid; /* its commands before this one */
	int nunseen;
	FuseXid unseen[FLEXIBLE_ARRAY_MEMBER]; /* other unseen transactions below xmax, ascending */
} FusePoint;

/* Builds a point.  "unseen" may be in any order, repeat itself and reach past xmax. */
extern FusePoint *fuse_point_make(FuseXid xmax, const FuseXid *unseen, int nunseen, FuseXid cut_xid,
								  CommandId cut_cid);

/* What an MVCC snapshot sees; the cut is at its command in the current transaction, if any. */
extern FusePoint *fuse_point_from_snapshot(Snapshot snapshot);

extern FusePoint *fuse_point_copy(const FusePoint *point);

/* The same point without its cut: it sees all of that transaction if "whole", and else nothing. */
extern FusePoint *fuse_point_uncut(const FusePoint *point, bool whole);

/* The point that sees what either does.  The second cuts through no transaction. */
extern FusePoint *fuse_point_union(const FusePoint *point, const FusePoint *whole);

/* The stored form, which carries a version. */
extern bytea *fuse_point_serialize(const FusePoint *point);
extern FusePoint *fuse_point_deserialize(const bytea *stored);

/* How many of the transaction's commands the point sees: 0 for none, InvalidCommandId for all. */
extern CommandId fuse_point_limit(const FusePoint *point, FuseXid xid);

/* Every transaction before this one is seen whole. */
extern FuseXid fuse_point_xmin(const FusePoint *point);

static inline bool
fuse_point_sees(const FusePoint *point, FuseXid xid, CommandId cid)
{
	return cid < fuse_point_limit(point, xid);
}

static inline bool
fuse_point_sees_whole(const FusePoint *point, FuseXid xid)
{
	return fuse_point_limit(point, xid) == InvalidCommandId;
}

/* The current top-level transaction, or 0 if it has written nothing. */
extern FuseXid fuse_current_xid(void);

/* Widens an xid that is running or has ended recently. */
extern FuseXid fuse_xid_widen(TransactionId xid);

/* A snapshot of all that has committed, also in parallel mode.  The caller unregisters it. */
extern Snapshot fuse_committed_snapshot(void);

/* Any MVCC snapshot that holds back vacuum.  A catalog lookup may overwrite it. */
extern Snapshot fuse_any_snapshot(void);

#endif /* FUSE_CATALOG_POINT_H */
