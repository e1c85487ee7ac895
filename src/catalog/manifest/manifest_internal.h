/*
 * manifest_internal.h
 *		What the searches by position and by writer share.
 */
#ifndef FUSE_CATALOG_MANIFEST_MANIFEST_INTERNAL_H
#define FUSE_CATALOG_MANIFEST_MANIFEST_INTERNAL_H

#include "catalog/journal/pack.h"
#include "catalog/manifest/manifest.h"

/* The snapshot, or in place of SnapshotSelf a new MVCC one. */
extern Snapshot fuse_steady_snapshot(Snapshot snapshot);
extern void fuse_steady_snapshot_release(Snapshot steady, Snapshot snapshot);

/* Reads the entry of an item of a pack, or with NULL of the journal. */
extern FuseEntryRow fuse_entry_of_item(const FuseItem *item, FuseStorageId storage,
									   const FusePack *pack, FuseEntry *entry);

/*
 * A snapshot sees all that its own transaction retires, even the row of a fold that it doesn't see.
 * It finds that entry in the journal, and must not find it twice.
 */
extern bool fuse_entry_is_repeated(const FuseEntry *entry, Snapshot snapshot);

#endif /* FUSE_CATALOG_MANIFEST_MANIFEST_INTERNAL_H */
