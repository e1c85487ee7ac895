/*
 * cache.c
 *		Caches the decoded parts of blocks in each backend, within fuse.block_cache_size.
 *
 * Each part has a memory context of its own, which joins the cache's only once the part is whole:
 * an error while loading leaves nothing behind.  The least recently used parts go first.
 */
#include "postgres.h"

#include <limits.h>

#include "lib/ilist.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "table/block/cache.h"

/* The cache counts as crowded until it has taken this many parts without evicting any. */
#define CROWDED_LOADS 4096

typedef struct CacheEntry
{
	FuseCacheKey key;
	const void *value;
	MemoryContext context;
	Size size;
	int pins;
	dlist_node node; /* in "unpinned", while there are no pins */
} CacheEntry;

int fuse_cache_size_kb = 64 * 1024;
uint64 fuse_cache_evictions = 0;

static MemoryContext cache_context = NULL;
static HTAB *entries = NULL;
static Size used_bytes = 0;
static int crowded_for = 0;
static dlist_head unpinned = DLIST_STATIC_INIT(unpinned); /* the most recently used first */

void
fuse_cache_init(void)
{
	DefineCustomIntVariable("fuse.block_cache_size",
							"Sets the memory that each session uses for decoded parts of blocks.",
							NULL, &fuse_cache_size_kb, fuse_cache_size_kb, 64, MAX_KILOBYTES,
							PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
}

static void
create_cache(void)
{
	HASHCTL control = {.keysize = sizeof(FuseCacheKey), .entrysize = sizeof(CacheEntry)};

	cache_context =
		AllocSetContextCreate(TopMemoryContext, "fuse block cache", ALLOCSET_SMALL_SIZES);
	control.hcxt = cache_context;
	entries = hash_create("fuse block cache", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static void
evict(CacheEntry *entry)
{
	Assert(entry->pins == 0);
	fuse_cache_evictions++;
	used_bytes -= entry->size;
	dlist_delete(&entry->node);
	MemoryContextDelete(entry->context);
	hash_search(entries, &entry->key, HASH_REMOVE, NULL);
}

static void
evict_oldest(void)
{
	evict(dlist_tail_element(CacheEntry, node, &unpinned));
	crowded_for = CROWDED_LOADS;
}

void
fuse_cache_drop(const FuseCacheKey *key)
{
	evict(hash_search(entries, key, HASH_FIND, NULL));
}

bool
fuse_cache_is_crowded(void)
{
	return crowded_for > 0;
}

Size
fuse_cache_bytes(void)
{
	return used_bytes;
}

void
fuse_cache_shrink(Size bytes)
{
	while (used_bytes > bytes && !dlist_is_empty(&unpinned))
		evict_oldest();
}

/* Evicts until there is room for a new part, but spares the one that was used last. */
static void
make_room(Size size)
{
	while (used_bytes + size > (Size) fuse_cache_size_kb * 1024 && !dlist_is_empty(&unpinned) &&
		   dlist_tail_node(&unpinned) != dlist_head_node(&unpinned))
		evict_oldest();
}

/* Loads a part and adds it. */
static CacheEntry *
load_entry(const FuseCacheKey *key, FuseCacheLoader load, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse cached part", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const void *value = load(key, arg);
	Size size = MemoryContextMemAllocated(context, true) + sizeof(CacheEntry);
	CacheEntry *entry;

	MemoryContextSwitchTo(caller);
	crowded_for = Max(crowded_for - 1, 0);
	make_room(size);
	entry = hash_search(entries, key, HASH_ENTER, NULL);

	/* Nothing can fail from here on. */
	MemoryContextSetParent(context, cache_context);
	entry->value = value;
	entry->context = context;
	entry->size = size;
	entry->pins = 0;
	dlist_push_head(&unpinned, &entry->node);
	used_bytes += size;
	return entry;
}

/* Finds or loads a part's entry. */
static CacheEntry *
get_entry(const FuseCacheKey *key, FuseCacheLoader load, void *arg)
{
	CacheEntry *entry;

	if (entries == NULL)
		create_cache();
	entry = hash_search(entries, key, HASH_FIND, NULL);
	if (entry == NULL)
		return load_entry(key, load, arg);
	if (entry->pins == 0)
		dlist_move_head(&unpinned, &entry->node);
	return entry;
}

const void *
fuse_cache_get(const FuseCacheKey *key, FuseCacheLoader load, void *arg)
{
	return get_entry(key, load, arg)->value;
}

/* Releases a pin as its owner goes away. */
static void
unpin(void *arg)
{
	CacheEntry *entry = arg;

	if (--entry->pins == 0)
		dlist_push_head(&unpinned, &entry->node);
}

const void *
fuse_cache_pin(const FuseCacheKey *key, FuseCacheLoader load, void *arg, MemoryContext owner)
{
	MemoryContextCallback *callback = MemoryContextAlloc(owner, sizeof(MemoryContextCallback));
	CacheEntry *entry = get_entry(key, load, arg);

	if (entry->pins++ == 0)
		dlist_delete(&entry->node);
	callback->func = unpin;
	callback->arg = entry;
	MemoryContextRegisterResetCallback(owner, callback);
	return entry->value;
}
