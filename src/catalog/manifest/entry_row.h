/*
 * entry_row.h
 *		Reading and changing one row of fuse.segment or fuse.deletion.
 *
 * Each has a checksum of its columns and one of its payload, and reading either raises an error
 * unless it matches.
 */
#ifndef FUSE_CATALOG_MANIFEST_ENTRY_ROW_H
#define FUSE_CATALOG_MANIFEST_ENTRY_ROW_H

#include "catalog/journal/item.h"
#include "catalog/schema.h"

#define FUSE_MANIFEST_TABLE(manifest)                                                              \
	((manifest) == FUSE_MANIFEST_SEGMENTS ? FUSE_SEGMENT : FUSE_DELETION)
#define FUSE_TRUNCATION_SPAN (FUSE_WIDEST_SPAN + 1)

/*
 * Where an entry that is being visited is, so that the visitor pays for the payload only if it
 * asks.
 */
typedef struct FuseEntryRow
{
	FuseManifest manifest;
	FuseCatalogScan *scan;
	HeapTuple tuple;
	bool audit;			  /* damaged rows raise no error */
	const FuseItem *item; /* in place of all those */
} FuseEntryRow;

/* Moves to the scan's next row and reads its entry. */
extern bool fuse_entry_row_next(FuseEntryRow *row, FuseEntry *entry);

/* Reads the row's entry, whether it is sound or not. */
extern void fuse_entry_row_read(const FuseEntryRow *row, FuseEntry *entry);
extern bool fuse_entry_is_sound(FuseEntryRow *row);

/* A palloc'd copy of the payload. */
extern bytea *fuse_entry_payload(FuseEntryRow *row);

/* False if our own snapshot doesn't see the row, and so doesn't keep its TOAST data from vacuum. */
extern bool fuse_entry_has_payload(FuseEntryRow *row);

/* The name, palloc'd, by which users know an entry that has been read. */
extern char *fuse_entry_location(const FuseEntry *entry);

/* Raises the error for a damaged entry.  "detail" is a sentence. */
extern void fuse_entry_damaged(const FuseEntry *entry, const char *detail)
	__attribute__((noreturn, cold));

/* The class under which a row is in the index of positions. */
extern int fuse_entry_span(const FuseEntry *entry);

extern void fuse_entry_row_insert(FuseManifest manifest, const FuseEntry *entry,
								  const bytea *payload);

/* Marks a live entry's row as retired.  See fuse_retire(). */
extern void fuse_manifest_retire(const FuseEntry *entry, FuseCause cause, CommandId cid);

/* In place of the transaction that added an entry: every point sees it. */
#define FUSE_FROZEN_XID ((FuseXid) FrozenTransactionId)

/* Makes a compaction's live entry part of every point.  No frozen one has ever had this "seq". */
extern void fuse_manifest_freeze(FuseManifest manifest, const FuseEntry *entry, int32 seq);

/* Whether the current transaction may have retired or removed an entry. */
extern bool fuse_manifest_altered(void);
extern void fuse_manifest_note_altered(void);

/* Deletes a live entry's row, and returns its payload. */
extern bytea *fuse_manifest_take(const FuseEntry *entry);

/* Deletes the row of an entry that nothing needs any more. */
extern void fuse_manifest_remove(FuseManifest manifest, const FuseEntry *entry);

#endif /* FUSE_CATALOG_MANIFEST_ENTRY_ROW_H */
