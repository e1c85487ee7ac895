/*
 * item.h
 *		An entry or a commit as a short string of bytes, which is how the journal and packs hold it.
 */
#ifndef FUSE_CATALOG_JOURNAL_ITEM_H
#define FUSE_CATALOG_JOURNAL_ITEM_H

#include "lib/stringinfo.h"

#include "catalog/commit.h"
#include "catalog/entry.h"

/* These letters are stored. */
typedef enum FuseItemKind
{
	FUSE_ITEM_BLANK = 0, /* in the place of one whose transaction aborted */
	FUSE_ITEM_SEGMENT = 's',
	FUSE_ITEM_DELETION = 'd',
	FUSE_ITEM_COMMIT = 'c',
	FUSE_ITEM_WITHDRAWAL = 'w', /* its transaction's commit under that time doesn't count */
	FUSE_ITEM_FOLD = 'f'
} FuseItemKind;

#define FUSE_ITEM_KIND(manifest)                                                                   \
	((manifest) == FUSE_MANIFEST_SEGMENTS ? FUSE_ITEM_SEGMENT : FUSE_ITEM_DELETION)

/* An item's bytes, and what it is searched by. */
typedef struct FuseItem
{
	FuseXid xid;
	int64 low; /* an entry's first and last position; a commit's time, twice */
	int64 high;
	FuseRingPlace place; /* in the journal, or its number in a pack */
	const char *data;
	int32 len;
	char kind;
	char span;

	/* For the journal. */
	char status;
	bool withdrawn;
} FuseItem;

/* What a fold has taken out of the journal: the items before "end" whose transactions it sees. */
typedef struct FuseFoldRecord
{
	FuseXid xid;
	FuseXid subxid;		 /* whose outcome is the fold's */
	FuseRingPlace start; /* of the first item that it has left */
	FuseRingPlace end;
	FusePoint *point;
} FuseFoldRecord;

/* Each appends an item.  An entry must be a write's, and its retirement is left out. */
extern void fuse_item_put_entry(StringInfo out, FuseManifest manifest, const FuseEntry *entry,
								const bytea *payload);
extern void fuse_item_put_commit(StringInfo out, const FuseCommit *commit);
extern void fuse_item_put_withdrawal(StringInfo out, const FuseCommit *commit);
extern void fuse_item_put_fold(StringInfo out, const FuseFoldRecord *fold);

/* Reads the beginning of an item, and keeps a pointer to it. */
extern FuseItem fuse_item_open(FuseRingPlace place, const char *data, int len);

/* Returns the item and its bytes in one palloc'd chunk. */
extern FuseItem *fuse_item_copy(const FuseItem *item);

/* The payload is a palloc'd copy. */
extern void fuse_item_get_entry(const FuseItem *item, FuseStorageId storage, FuseEntry *entry);
extern bytea *fuse_item_get_payload(const FuseItem *item);

/* These allocate. */
extern FuseCommit *fuse_item_get_commit(const FuseItem *item, FuseStorageId storage);
extern FuseFoldRecord *fuse_item_get_fold(const FuseItem *item);

#endif /* FUSE_CATALOG_JOURNAL_ITEM_H */
