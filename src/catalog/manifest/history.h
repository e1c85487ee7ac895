/*
 * history.h
 *		Each commit to a table: recording it, and finding it again.
 */
#ifndef FUSE_CATALOG_MANIFEST_HISTORY_H
#define FUSE_CATALOG_MANIFEST_HISTORY_H

#include "nodes/pg_list.h"

#include "catalog/commit.h"
#include "catalog/storages.h"

/* When a commit is taken to have been made: see stream/point/time_of_day.c. */
extern TimestampTz fuse_commit_time_of_day(const FuseCommit *commit);

/* Whether the clock was set back to before the storage's last commit, and no commit shows that yet. */
extern bool fuse_history_lacks_correction(FuseStorageId storage);

/*
 * Draws the transaction's commit time and records these FuseCommits under it.  A keeps_since of
 * DT_NOEND stands for that time.
 */
extern void fuse_history_record(List *commits);

/* Returns false to stop.  The commit, and what the visitor allocates, last only for the call. */
typedef bool (*FuseCommitVisitor)(const FuseCommit *commit, void *arg);

/*
 * Visits the storage's commits later than "after" that the snapshot sees, oldest first and in little
 * memory.  Returns false if the visitor has stopped.
 */
extern bool fuse_history_visit(FuseStorageId storage, Snapshot snapshot, TimestampTz after,
							   FuseCommitVisitor visit, void *arg);

/* The same for the commits earlier than "before", newest first. */
extern bool fuse_history_visit_back(FuseStorageId storage, Snapshot snapshot, TimestampTz before,
									FuseCommitVisitor visit, void *arg);

/*
 * What an MVCC snapshot sees, less the current transaction and the storage's commits after a time.
 * Unlisted commits up to "upkeep_through" stay seen.  It also tells whether those later commits
 * show that the clock was set back.
 */
extern FusePoint *fuse_history_checked_point(FuseStorageId storage, Snapshot snapshot,
											 TimestampTz time, TimestampTz upkeep_through,
											 bool *corrected);

/*
 * A point that sees the storage's commits before a time and no others, at a cost that follows
 * those.
 */
extern FusePoint *fuse_history_early_point(FuseStorageId storage, Snapshot snapshot,
										   TimestampTz before);

/* At most "limit" FuseCommits of the transactions from "first" on, in the order of their xids. */
extern List *fuse_history_by_xid(FuseStorageId storage, Snapshot snapshot, FuseXid first,
								 int limit);

/* The commit of one transaction, or NULL. */
extern FuseCommit *fuse_history_of(FuseStorageId storage, Snapshot snapshot, FuseXid xid);

/* The latest commit at or before a time, or NULL. */
extern FuseCommit *fuse_history_last(FuseStorageId storage, Snapshot snapshot, TimestampTz time);

/* At most "count" listed FuseCommits that were made by a time of day, newest first. */
extern List *fuse_history_newest(FuseStorageId storage, Snapshot snapshot, TimestampTz time,
								 int count);

/* The time before which the storage's history has expired; 0 if none has. */
extern TimestampTz fuse_history_kept_since(FuseStorageId storage);

/* The earliest time at which the storage can be read; DT_NOEND if no history has committed. */
extern TimestampTz fuse_history_start(FuseStorageId storage);

/* On a primary: a time such that every commit at or before it has already inserted its rows. */
extern TimestampTz fuse_history_settle(void);

/* Deletes all manifest rows of a storage. */
extern void fuse_history_drop(FuseStorageId storage);

#endif /* FUSE_CATALOG_MANIFEST_HISTORY_H */
