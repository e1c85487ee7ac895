/*
 * fold.h
 *		Retiring entries wherever they are, which for those in the journal takes a fold.
 */
#ifndef FUSE_CATALOG_MANIFEST_FOLD_H
#define FUSE_CATALOG_MANIFEST_FOLD_H

#include "catalog/entry.h"

/* The retirements of one command.  It lives in the memory context that began it. */
typedef struct FuseRetirement FuseRetirement;

/*
 * The caller's table lock keeps others from retiring, and its MVCC snapshot has found the entries.
 */
extern FuseRetirement *fuse_retirement_begin(FuseStorageId storage, Snapshot snapshot,
											 FuseCause cause, CommandId cid);

/*
 * Retires a live entry.  "is_inline" says that it is a segment which names no stored block.
 * Searches go on finding an entry of the journal until the end.
 */
extern void fuse_retire(FuseRetirement *retirement, const FuseEntry *entry, bool is_inline);

/* Whether an entry of the journal has been retired. */
extern bool fuse_retirement_folds(const FuseRetirement *retirement);

/*
 * Folds the journal if it must, or with "folds" in any case.  Returns whether that took any item.
 */
extern bool fuse_retirement_end(FuseRetirement *retirement, bool folds);

#endif /* FUSE_CATALOG_MANIFEST_FOLD_H */
