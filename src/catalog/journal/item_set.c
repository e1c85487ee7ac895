/*
 * item_set.c
 *		Keeps journals and packs in the backend's memory, with the indexes that they lack on disk.
 *
 * An index is a sorted list of the items.  A journal's grows by a few at a time, which mostly
 * belong near the end, and so they are inserted one by one.
 *
 * A visitor can start another search, and so push the set that it is visiting out of the cache.
 * Such a set is kept while it is pinned.  An error leaves pins behind, and then it goes with the
 * transaction.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "catalog/journal/item_set.h"

/* The latest set comes on top of this. */
#define CACHE_BYTES (32 * 1024 * 1024)
#define SET_BYTES 1024

/* More new items than this are sorted in with the rest. */
#define MAX_INSERTIONS 256

typedef struct CachedSet
{
	FuseItemSetKey key;
	FuseItemSet *set;
} CachedSet;

static HTAB *cache;
static dlist_head by_use = DLIST_STATIC_INIT(by_use); /* the latest first */
static Size cached_bytes;

static void
evict(FuseItemSet *set)
{
	hash_search(cache, &set->key, HASH_REMOVE, NULL);
	dlist_delete(&set->link);
	cached_bytes -= set->bytes;
	set->cached = false;
	if (set->pins == 0 || TopTransactionContext == NULL)
		MemoryContextDelete(set->context);
	else
		MemoryContextSetParent(set->context, TopTransactionContext);
}

static FuseItemSet *
make_set(FuseItemSetKey key)
{
	MemoryContext context =
		GenerationContextCreate(CurrentMemoryContext, "fuse items", 0, SET_BYTES, 64 * 1024);
	FuseItemSet *set = MemoryContextAlloc(context, sizeof(FuseItemSet));

	*set = (FuseItemSet){context, .key = key, .bytes = SET_BYTES, .cached = true};
	((CachedSet *) hash_search(cache, &key, HASH_ENTER, NULL))->set = set;
	MemoryContextSetParent(context, TopMemoryContext);
	dlist_push_head(&by_use, &set->link);
	cached_bytes += set->bytes;
	return set;
}

FuseItemSet *
fuse_item_set_get(FuseItemSetKey key)
{
	CachedSet *cached;
	FuseItemSet *set;

	if (cache == NULL)
	{
		HASHCTL control = {.keysize = sizeof(FuseItemSetKey), .entrysize = sizeof(CachedSet)};

		cache = hash_create("fuse item sets", 16, &control, HASH_ELEM | HASH_BLOBS);
	}
	cached = hash_search(cache, &key, HASH_FIND, NULL);
	set = cached != NULL ? cached->set : make_set(key);
	set->pins++;

	dlist_move_head(&by_use, &set->link);
	while (cached_bytes - set->bytes > CACHE_BYTES)
		evict(dlist_tail_element(FuseItemSet, link, &by_use));
	return set;
}

void
fuse_item_set_release(FuseItemSet *set)
{
	Assert(set->pins > 0);
	if (--set->pins == 0 && !set->cached)
		MemoryContextDelete(set->context);
}

void
fuse_item_set_discard(FuseItemSet *set)
{
	if (set->cached)
		evict(set);
	fuse_item_set_release(set);
}

Size
fuse_item_sets_bytes(void)
{
	return cached_bytes;
}

void
fuse_item_sets_clear(void)
{
	while (!dlist_is_empty(&by_use))
		evict(dlist_tail_element(FuseItemSet, link, &by_use));
}

FuseItem *
fuse_item_set_add(FuseItemSet *set, const FuseItem *item)
{
	MemoryContext caller = MemoryContextSwitchTo(set->context);
	FuseItem *copy = fuse_item_copy(item);
	Size bytes = GetMemoryChunkSpace(copy) + 4 * sizeof(ListCell);

	set->items = lappend(set->items, copy);
	set->spans |= 1 << item->span;
	set->bytes += bytes;
	cached_bytes += set->cached ? bytes : 0;
	MemoryContextSwitchTo(caller);
	return copy;
}

#define COMPARE(field)                                                                             \
	if (a->field != b->field)                                                                      \
	return a->field < b->field ? -1 : 1

static inline int
compare_items(const FuseItem *a, const FuseItem *b, bool by_xid)
{
	COMPARE(kind);
	if (by_xid)
	{
		COMPARE(xid);
	}
	else
	{
		COMPARE(span);
		COMPARE(low);
	}
	COMPARE(place);
	return 0;
}

static int
compare_by_low(const ListCell *a, const ListCell *b)
{
	return compare_items(lfirst(a), lfirst(b), false);
}

static int
compare_by_xid(const ListCell *a, const ListCell *b)
{
	return compare_items(lfirst(a), lfirst(b), true);
}

/* How many items of an index come before one, which need not be among them. */
static int
count_before(const List *index, const FuseItem *item, bool by_xid)
{
	int low = 0;
	int high = list_length(index);

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (compare_items(list_nth(index, middle), item, by_xid) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
extend_index(FuseItemSet *set, bool by_xid)
{
	List **index = &set->ordered[by_xid];
	MemoryContext caller;

	if (list_length(*index) == list_length(set->items))
		return;

	caller = MemoryContextSwitchTo(set->context);
	if (list_length(set->items) - list_length(*index) > MAX_INSERTIONS)
	{
		List *all = list_copy(set->items);

		list_sort(all, by_xid ? compare_by_xid : compare_by_low);
		list_free(*index);
		*index = all;
	}
	for (int i = list_length(*index); i < list_length(set->items); i++)
	{
		FuseItem *item = list_nth(set->items, i);

		*index = list_insert_nth(*index, count_before(*index, item, by_xid), item);
	}
	MemoryContextSwitchTo(caller);
}

/* The part of a search that finds the items of one span, or by xid all. */
static bool
search_span(FuseItemSet *set, const FuseItemQuery *query, int span, FuseItemVisitor visit,
			void *arg)
{
	List *const *index = &set->ordered[query->by_xid];
	int64 low = Max(query->low, 0);
	FuseItem from = {.kind = query->kind, .span = (char) span, .xid = low};
	int step = query->backward ? -1 : 1;

	from.low = query->backward ? query->high : low - fuse_span_width(span);
	from.place = query->backward ? PG_UINT64_MAX : 0;
	for (int i = count_before(*index, &from, query->by_xid) - query->backward;
		 i >= 0 && i < list_length(*index); i += step)
	{
		FuseItem *item = list_nth(*index, i);
		int length = list_length(*index);

		if (item->kind != (char) query->kind ||
			(query->by_xid ? (int64) item->xid > query->high
						   : item->span != span || item->low > query->high ||
								 (query->backward && item->low < query->low)))
			break;
		if (!query->by_xid && item->high < query->low)
			continue;

		CHECK_FOR_INTERRUPTS();
		if (!visit(item, arg))
			return false;
		if (list_length(*index) != length)
			i = count_before(*index, item, query->by_xid);
	}
	return true;
}

bool
fuse_item_set_search(FuseItemSet *set, const FuseItemQuery *query, FuseItemVisitor visit, void *arg)
{
	Assert(set->pins > 0 &&
		   (!query->backward || (!query->by_xid && query->kind == FUSE_ITEM_COMMIT)));

	extend_index(set, query->by_xid);
	if (query->by_xid)
		return search_span(set, query, 0, visit, arg);
	for (int span = FUSE_WIDEST_SPAN; span >= 0; span--)
	{
		if ((set->spans & 1 << span) != 0 && !search_span(set, query, span, visit, arg))
			return false;
	}
	return true;
}
