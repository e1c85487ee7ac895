/*
 * item_set.h
 *		The items of a journal or a pack in memory, where they can be searched, and a cache of those.
 */
#ifndef FUSE_CATALOG_JOURNAL_ITEM_SET_H
#define FUSE_CATALOG_JOURNAL_ITEM_SET_H

#include "lib/ilist.h"
#include "nodes/pg_list.h"

#include "catalog/journal/item.h"

/* A pack's name.  A journal has 0 for the last two. */
typedef struct FuseItemSetKey
{
	FuseStorageId storage;
	FuseXid folder;
	int64 seq;
} FuseItemSetKey;

typedef struct FuseItemSet
{
	MemoryContext context;
	List *items; /* in the order of their places */
	void *state; /* its maker's; NULL in a new set */

	/* The rest is private. */
	FuseItemSetKey key;
	List *ordered[2]; /* by position or time, and by xid; each is extended when it is needed */
	int spans;		  /* a bit for each that some item has */
	Size bytes;
	int pins;
	bool cached;
	dlist_node link;
} FuseItemSet;

/*
 * The items of a kind that overlap [low, high], which are positions or times, or else whose xids
 * lie there.  A visitor may narrow these bounds.  Only a search by time can go backward.
 */
typedef struct FuseItemQuery
{
	FuseItemKind kind;
	int64 low;
	int64 high;
	bool by_xid;
	bool backward;
} FuseItemQuery;

/* Returns false to end the search. */
typedef bool (*FuseItemVisitor)(FuseItem *item, void *arg);

/* Finds or makes a set, which stays in memory until it is released or the transaction ends. */
extern FuseItemSet *fuse_item_set_get(FuseItemSetKey key);
extern void fuse_item_set_release(FuseItemSet *set);

/* Takes a set out of the cache, and releases it. */
extern void fuse_item_set_discard(FuseItemSet *set);

/* Adds a copy of an item, whose place is the highest so far. */
extern FuseItem *fuse_item_set_add(FuseItemSet *set, const FuseItem *item);

/*
 * Visits items in the order of their times or xids, or nearly in that of their positions.  The
 * visitor may add to the set.  Returns false if it has ended the search.
 */
extern bool fuse_item_set_search(FuseItemSet *set, const FuseItemQuery *query,
								 FuseItemVisitor visit, void *arg);

extern Size fuse_item_sets_bytes(void);
extern void fuse_item_sets_clear(void);

#endif /* FUSE_CATALOG_JOURNAL_ITEM_SET_H */
