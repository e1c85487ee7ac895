/*
 * pack.h
 *		The rows of fuse.pack: commits and retired entries, hundreds to a row.
 */
#ifndef FUSE_CATALOG_JOURNAL_PACK_H
#define FUSE_CATALOG_JOURNAL_PACK_H

#include "catalog/journal/item_set.h"

/*
 * Besides the kinds of items: copies of those that a fold has made rows of.  Only journal_read.c
 * reads them.
 */
#define FUSE_PACK_MOVED 'm'

/* A pack's columns, as they are stored. */
typedef struct FusePack
{
	FuseStorageId storage;
	FuseXid folder; /* the transaction that made it, and that retired its entries */
	FuseXid first_xid;
	FuseXid last_xid;
	int64 low; /* of its items */
	int64 high;
	int64 inline_bytes; /* of its segments */
	int32 seq;			/* (storage, folder, seq) names it for ever */
	int32 item_count;
	int32 item_bytes;
	CommandId retired_cid;
	char retired_by;
	char kind;
	char span;		/* the class of its range of xids */
	bool journaled; /* its items came from the journal, and not from rows */
	uint32 payload_checksum;
	uint32 checksum; /* of all the columns above */
} FusePack;

/* Gathers items into packs. */
typedef struct FusePackWriter
{
	FusePack pack;
	StringInfoData items;
} FusePackWriter;

/* The model gives the storage, kind and retirement, and "journaled". */
extern void fuse_pack_writer_begin(FusePackWriter *writer, FusePack model);
extern void fuse_pack_writer_add(FusePackWriter *writer, const FuseItem *item);
extern void fuse_pack_writer_end(FusePackWriter *writer);

/* A pack that is being visited. */
typedef struct FusePackRow FusePackRow;

/* Returns false to end the search, which then returns false too. */
typedef bool (*FusePackVisitor)(const FusePack *pack, FusePackRow *row, void *arg);

/* Searches such a pack's items. */
extern bool fuse_pack_search(FusePackRow *row, const FuseItemQuery *query, FuseItemVisitor visit,
							 void *arg);

/* Deletes such a pack. */
extern void fuse_pack_remove(FusePackRow *row);

/*
 * Visits the packs that may have items for a query by xid or time, in its order.  Two commit packs
 * share no time, but their xids can overlap.  The snapshot is as for a FuseCatalogScan.
 */
extern bool fuse_packs_search(FuseStorageId storage, Snapshot snapshot, const FuseItemQuery *query,
							  FusePackVisitor visit, void *arg);

/* Visits those of a kind that the transactions [first, last] made and that overlap [low, high]. */
extern bool fuse_packs_made_by(FuseStorageId storage, Snapshot snapshot, char kind, FuseXid first,
							   FuseXid last, int64 low, int64 high, FusePackVisitor visit,
							   void *arg);

/* Visits all of a kind. */
extern bool fuse_packs_all(FuseStorageId storage, Snapshot snapshot, char kind,
						   FusePackVisitor visit, void *arg);

/* Reads all of a storage's packs, and raises an error if one is damaged. */
extern void fuse_packs_verify(FuseStorageId storage, Snapshot snapshot);

#endif /* FUSE_CATALOG_JOURNAL_PACK_H */
