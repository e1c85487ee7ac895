/*
 * cache.h
 *		The backend's bounded cache of the decoded parts of blocks.
 *
 * Blocks never change and a file never reuses an address, so nothing here goes stale.  A footer's
 * key names the file because a copy of it that was rolled back has used addresses that the original
 * will use too.  The other parts belong to one reading of the footer, so that they fit it even if
 * someone replaces an object between two readings.
 */
#ifndef FUSE_TABLE_BLOCK_CACHE_H
#define FUSE_TABLE_BLOCK_CACHE_H

#include "store/pages/store.h"

typedef enum FuseCachePart
{
	FUSE_CACHE_FOOTER,
	FUSE_CACHE_PAGE_MAP,
	FUSE_CACHE_PAGE_STATS,
	FUSE_CACHE_DICTIONARY,
	FUSE_CACHE_BLOOM, /* made from a dictionary */
	FUSE_CACHE_PAGE
} FuseCachePart;

/* Members that don't apply are zero.  There is no padding. */
typedef struct FuseCacheKey
{
	FuseStorageId storage;
	uint64 block; /* or, for all but a footer, the serial number of that */
	Oid tablespace;
	Oid file;
	FuseCachePart part;
	int32 column;
	int32 group;
	int32 page;
} FuseCacheKey;

/* Reads a part into CurrentMemoryContext, without using the cache. */
typedef const void *(*FuseCacheLoader)(const FuseCacheKey *key, void *arg);

/* The setting fuse.block_cache_size. */
extern int fuse_cache_size_kb;

/* While this count stands still, all that the cache has returned is still there. */
extern uint64 fuse_cache_evictions;

extern void fuse_cache_init(void);

extern Size fuse_cache_bytes(void);

/* Evicts down to this size, as far as pins allow. */
extern void fuse_cache_shrink(Size bytes);

/* Whether parts have lately had to make way for others. */
extern bool fuse_cache_is_crowded(void);

/* Evicts a part that is there, and is not pinned. */
extern void fuse_cache_drop(const FuseCacheKey *key);

/* Finds or loads a part.  It outlasts the next call at least, so that two can be used together. */
extern const void *fuse_cache_get(const FuseCacheKey *key, FuseCacheLoader load, void *arg);

/* The same, keeping the part until "owner" is reset or deleted. */
extern const void *fuse_cache_pin(const FuseCacheKey *key, FuseCacheLoader load, void *arg,
								  MemoryContext owner);

#endif /* FUSE_TABLE_BLOCK_CACHE_H */
