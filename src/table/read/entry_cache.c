/*
 * entry_cache.c
 *		Decoded manifest entries, kept from one lookup of a row to the next.
 *
 * An entry's name stands for the same payload for ever, so the cache needs no invalidation.  It has
 * no eviction either: locate.c empties it when it is full, at a time when nothing points into it.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "table/block/cache.h"
#include "table/read/entry_cache.h"

#define CACHE_BYTES ((Size) fuse_cache_size_kb * 1024 / 2)

/* Small commits would fill it with entries of one row, which are soon of no use. */
#define MAX_SINGLE_ROWS 4096

/* Segments and deletions draw their numbers from one sequence. */
typedef struct EntryKey
{
	FuseStorageId storage;
	FuseXid added;
	int64 seq;
} EntryKey;

typedef struct CachedEntry
{
	EntryKey key;
	void *decoded;
} CachedEntry;

static MemoryContext cache_context;
static HTAB *cache;

/* The largest segment comes on top of the limit, or one too large would be decoded for each row. */
static Size largest;
static int single_rows;

/* Finds the entry's place, whose "decoded" is NULL if it is new. */
static CachedEntry *
find_entry(const FuseEntry *entry)
{
	EntryKey key = {entry->storage, entry->added, entry->seq};
	CachedEntry *cached;
	bool found;

	if (cache_context == NULL)
		cache_context =
			AllocSetContextCreate(TopMemoryContext, "fuse manifest cache", ALLOCSET_DEFAULT_SIZES);
	if (cache == NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(EntryKey), .entrysize = sizeof(CachedEntry), .hcxt = cache_context};

		cache = hash_create("fuse manifest entries", 256, &control,
							HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}

	cached = hash_search(cache, &key, HASH_ENTER, &found);
	if (!found)
	{
		cached->decoded = NULL;
		single_rows += entry->row_count == 1;
	}
	return cached;
}

const FuseSegment *
fuse_cached_segment(const FuseEntry *entry, FuseEntryRow *row)
{
	CachedEntry *cached = find_entry(entry);

	if (cached->decoded == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(cache_context);
		Size before = MemoryContextMemAllocated(cache_context, true);

		cached->decoded = fuse_segment_decode(entry, fuse_entry_payload(row));
		largest = Max(largest, MemoryContextMemAllocated(cache_context, true) - before);
		MemoryContextSwitchTo(caller);
	}
	return cached->decoded;
}

const FuseDeletion *
fuse_cached_deletion(const FuseEntry *entry, FuseEntryRow *row)
{
	CachedEntry *cached = find_entry(entry);

	if (cached->decoded == NULL)
	{
		bytea *payload = fuse_entry_payload(row);
		MemoryContext caller = MemoryContextSwitchTo(cache_context);
		FuseDeletion *deletion = palloc(sizeof(FuseDeletion));

		fuse_deletion_decode(entry, payload, deletion);
		cached->decoded = deletion;
		MemoryContextSwitchTo(caller);
		pfree(payload);
	}
	return cached->decoded;
}

Size
fuse_entry_cache_bytes(void)
{
	return cache != NULL ? MemoryContextMemAllocated(cache_context, true) : 0;
}

bool
fuse_entry_cache_is_full(void)
{
	return fuse_entry_cache_bytes() > CACHE_BYTES + largest || single_rows > MAX_SINGLE_ROWS;
}

void
fuse_entry_cache_clear(void)
{
	cache = NULL;
	largest = single_rows = 0;
	if (cache_context != NULL)
		MemoryContextReset(cache_context);
}
