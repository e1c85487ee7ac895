/*
 * optimize.h
 *		OPTIMIZE TABLE.
 */
#ifndef FUSE_OPTIMIZE_H
#define FUSE_OPTIMIZE_H

/*
 * Runs "compact", "compact segment", "purge" or "all" on a table, or on each fuse table among its
 * partitions.  Locks, and checks ownership.  A limit of 0 is none.
 */
extern void fuse_optimize(Oid relid, const char *action, int limit);

/* Takes ShareUpdateExclusiveLock on a relation, which must be the user's. */
extern void fuse_lock_own_table(Oid relid);

#endif /* FUSE_OPTIMIZE_H */
