/*
 * manifest.h
 *		Adding segments and deletions, and searching for them.
 *
 * Both are entries of one shape: who added it, who retired it, the positions that it spans, and an
 * immutable payload, which segment.c and deletion.c in table/manifest/ interpret.  An entry is a
 * row of fuse.segment or fuse.deletion, unless it is a small one in the table's journal or in a
 * pack.
 */
#ifndef FUSE_CATALOG_MANIFEST_MANIFEST_H
#define FUSE_CATALOG_MANIFEST_MANIFEST_H

#include "catalog/manifest/entry_row.h"
#include "store/pages/store.h"

/*
 * Which entries a search returns.
 *
 * FUSE_SEE_SNAPSHOT: those in force for the MVCC snapshot; "point" is made from it.
 * FUSE_SEE_PAST: those in force at "point", which "snapshot" must be no older than.
 * FUSE_SEE_LATEST: those of FUSE_SEE_SNAPSHOT, and every write since that has not aborted.  Later
 * compactions are ignored, so the answer is whole even while one commits.
 */
typedef enum FuseSightKind
{
	FUSE_SEE_SNAPSHOT,
	FUSE_SEE_PAST,
	FUSE_SEE_LATEST
} FuseSightKind;

typedef struct FuseSight
{
	FuseSightKind kind;
	Snapshot snapshot;
	const FusePoint *point;
} FuseSight;

/*
 * Makes a FUSE_SEE_SNAPSHOT sight of an MVCC snapshot, or given NULL a FUSE_SEE_LATEST sight.  It
 * keeps its snapshot registered until fuse_sight_end().
 */
extern void fuse_sight_begin(FuseSight *sight, Snapshot snapshot);
extern void fuse_sight_end(FuseSight *sight);

/* Returns false to end the search.  The entry lasts only for the call. */
typedef bool (*FuseEntryVisitor)(const FuseEntry *entry, FuseEntryRow *row, void *arg);

/*
 * Visits the entries in sight that overlap [first, last], but for truncations, in no order.  With no
 * sight, those are all that any snapshot may see as live.
 */
extern void fuse_manifest_search(FuseManifest manifest, FuseStorageId storage,
								 const FuseSight *sight, FusePosition first, FusePosition last,
								 FuseEntryVisitor visit, void *arg);

/* The part of that search which finds the entries that one transaction retired; 0 for live ones. */
extern void fuse_manifest_search_retirer(FuseManifest manifest, FuseStorageId storage,
										 const FuseSight *sight, FuseXid retirer,
										 FusePosition first, FusePosition last,
										 FuseEntryVisitor visit, void *arg);

/* The lowest member of a set that is not below "from", or 0 if there is none. */
typedef FusePosition (*FuseNextPosition)(void *set, FusePosition from);

/* The same search for the entries that span a member of a set.  Each is visited once. */
extern void fuse_manifest_search_set(FuseManifest manifest, FuseStorageId storage,
									 const FuseSight *sight, FuseNextPosition next, void *set,
									 FuseEntryVisitor visit, void *arg);

/* The lowest xid above "after" that retired entries and that the point doesn't see whole, or 0. */
extern FuseXid fuse_manifest_next_retirer(FuseManifest manifest, FuseStorageId storage,
										  Snapshot snapshot, const FusePoint *point, FuseXid after);

/* Visits the entries that a transaction added, whether they are retired or not. */
extern void fuse_manifest_added_by(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
								   FuseXid xid, FuseEntryVisitor visit, void *arg);

/* Visits the entries that a transaction retired, or with 0 the live ones, but for truncations. */
extern void fuse_manifest_retired_by(FuseManifest manifest, FuseStorageId storage,
									 Snapshot snapshot, FuseXid retirer, FuseEntryVisitor visit,
									 void *arg);

/*
 * Visits the entries, retired or not, of every transaction of which "to" sees more than "from".
 * Where either point cuts through a transaction, the visitor must still look at the commands.  The
 * cost follows the number of those entries.
 */
extern void fuse_manifest_between(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
								  const FusePoint *from, const FusePoint *to,
								  FuseEntryVisitor visit, void *arg);

/*
 * Visits the storage's rows that the snapshot sees; see FuseCatalogScan for NULL.  Among them are
 * all segments that name stored blocks, and all entries but those of writes.
 */
extern void fuse_manifest_all(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
							  FuseEntryVisitor visit, void *arg);

/* Visits those that are live, or that a transaction before "xmax" retired. */
extern void fuse_manifest_rows_before(FuseManifest manifest, FuseStorageId storage,
									  Snapshot snapshot, FuseXid xmax, FuseEntryVisitor visit,
									  void *arg);

/*
 * Visits the rows that an MVCC snapshot sees, with damaged ones: the visitor must ask if each is
 * sound.
 */
extern void fuse_manifest_audit(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
								FuseEntryVisitor visit, void *arg);

/* Visits the entries that are no rows: the live ones in the journal, or the retired in packs. */
extern void fuse_manifest_items(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
								bool retired, FuseEntryVisitor visit, void *arg);

/* Whether a search by position would find a sound entry. */
extern bool fuse_entry_is_indexed(const FuseEntry *entry, Snapshot snapshot);

/* The lowest position that outlives the truncations which the point sees (NULL: all of them). */
extern FusePosition fuse_manifest_floor(FuseStorageId storage, Snapshot snapshot,
										const FusePoint *point);

/* Adds an entry for the current transaction, filling in "added" and "seq". */
extern void fuse_manifest_add(FuseManifest manifest, FuseEntry *entry, const bytea *payload,
							  bool names_blocks);

#endif /* FUSE_CATALOG_MANIFEST_MANIFEST_H */
