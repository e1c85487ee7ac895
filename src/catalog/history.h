/*
 * history.h
 *		The rows of fuse.storage and fuse.snapshot: when a table began, and each commit to it.
 */
#ifndef FUSE_HISTORY_H
#define FUSE_HISTORY_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/uuid.h"

#include "catalog/point.h"
#include "store/store.h"

/* What a commit did to a table.  These bits are stored. */
typedef enum FuseOperation
{
	FUSE_OP_INSERT = 1 << 0,
	FUSE_OP_UPDATE = 1 << 1,
	FUSE_OP_DELETE = 1 << 2,
	FUSE_OP_TRUNCATE = 1 << 3,
	FUSE_OP_COMPACT = 1 << 4,
	FUSE_OP_RECLUSTER = 1 << 5,
	FUSE_OP_FLASHBACK = 1 << 6,
	FUSE_OP_UPKEEP = 1 << 7 /* compaction that nobody asked for */
} FuseOperation;

/* A row of fuse.snapshot. */
typedef struct FuseCommit
{
	FuseStorageId storage;
	TimestampTz time; /* strictly increasing, and the same for all of a transaction's tables */
	FuseXid xid;
	TimestampTz keeps_since; /* if not 0, the history before this time is not to be read any more */
	int operations;
	int nquery_ids;
	pg_uuid_t *query_ids;
	TransactionId in_flight; /* not stored: set by a dirty snapshot while it is still committing */
	ItemPointerData tid;	 /* not stored */
} FuseCommit;

/* Whether users know a commit as a snapshot.  Upkeep changes no row, and nobody asked for it. */
static inline bool
fuse_commit_is_listed(const FuseCommit *commit)
{
	return commit->operations != FUSE_OP_UPKEEP;
}

/* A row of fuse.storage. */
typedef struct FuseOrigin
{
	FuseStorageId storage;
	Oid relid;
	FuseXid created_by;
	TimestampTz created_at;
	TimestampTz kept_since; /* vacuum has dropped the history before this time; 0 for none */
	FuseXid purged_through; /* a point that doesn't see this one has lost entries; 0 for none */
} FuseOrigin;

extern void fuse_history_init(void);

/*
 * Draws the transaction's commit time and records these FuseCommits under it.  A keeps_since of
 * DT_NOEND stands for that time.
 */
extern void fuse_history_record(List *commits);

/* The storage's FuseCommits later than "after" that the snapshot sees, oldest first. */
extern List *fuse_history_since(FuseStorageId storage, Snapshot snapshot, TimestampTz after);

/* Like fuse_history_since(), but no more than "limit" of them. */
extern List *fuse_history_page(FuseStorageId storage, Snapshot snapshot, TimestampTz after,
							   int limit);

/* At most "limit" FuseCommits of the transactions from "first" on, in the order of their xids. */
extern List *fuse_history_by_xid(FuseStorageId storage, Snapshot snapshot, FuseXid first,
								 int limit);

/* The commit of one transaction, or NULL. */
extern FuseCommit *fuse_history_of(FuseStorageId storage, Snapshot snapshot, FuseXid xid);

/* The latest commit at or before a time, or NULL. */
extern FuseCommit *fuse_history_last(FuseStorageId storage, Snapshot snapshot, TimestampTz time);

/* At most "count" listed FuseCommits at or before a time, newest first. */
extern List *fuse_history_newest(FuseStorageId storage, Snapshot snapshot, TimestampTz time,
								 int count);

extern void fuse_history_remove(const FuseCommit *commit);

/* The time before which the storage's history has expired; 0 if none has. */
extern TimestampTz fuse_history_kept_since(FuseStorageId storage);

/* The earliest time at which the storage can be read; DT_NOEND if no history has committed. */
extern TimestampTz fuse_history_start(FuseStorageId storage);

/* The time now, and no earlier than any commit time drawn so far. */
extern TimestampTz fuse_history_now(void);

/* Returns a time such that every commit at or before it has already inserted its rows. */
extern TimestampTz fuse_history_settle(void);

extern void fuse_origin_add(FuseStorageId storage, Oid relid);
extern bool fuse_origin_get(FuseStorageId storage, FuseOrigin *origin);

/* Notes that a rewrite has given the storage to another relation. */
extern void fuse_origin_move(FuseStorageId storage, Oid relid);

/* Where and when change tracking was last turned on; NULL if it never was in this storage. */
extern FusePoint *fuse_origin_tracked(FuseStorageId storage, TimestampTz *time);
extern void fuse_origin_set_tracked(FuseStorageId storage, Oid relid, const FusePoint *since);

/* The FuseOrigins of a relation's storages; an unlogged table has more than one after a crash. */
extern List *fuse_origins_of(Oid relid);

/* The FuseOrigins of all storages. */
extern List *fuse_origins_all(void);

/* Records how far vacuum has come.  The caller keeps the snapshot row at "kept_since". */
extern void fuse_origin_set_kept(FuseStorageId storage, Oid relid, TimestampTz kept_since,
								 FuseXid purged_through);

/* Deletes all manifest rows of a storage. */
extern void fuse_history_drop(FuseStorageId storage);

#endif /* FUSE_HISTORY_H */
