/*
 * commit_store.h
 *		The three places of commits, as one.
 */
#ifndef FUSE_CATALOG_MANIFEST_COMMIT_STORE_H
#define FUSE_CATALOG_MANIFEST_COMMIT_STORE_H

#include "catalog/journal/item_set.h"

/* Inserts a commit's row in fuse.snapshot, or deletes it if it has one. */
extern void fuse_commit_row_insert(const FuseCommit *commit);
extern void fuse_commit_row_remove(const FuseCommit *commit);

/* At most "limit" FuseCommits whose times or xids lie in the query's bounds, in its order. */
extern List *fuse_commits_find(FuseStorageId storage, Snapshot snapshot, FuseItemQuery query,
							   int limit);

#endif /* FUSE_CATALOG_MANIFEST_COMMIT_STORE_H */
