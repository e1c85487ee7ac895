/*
 * key_pool.h
 *		One copy of each long value that many groups have as a key.
 *
 * Records that refer to the same copy have equal words, so they are compared without a look at the
 * bytes, and a group table need not copy those again.
 */
#ifndef FUSE_ROWS_KEY_POOL_H
#define FUSE_ROWS_KEY_POOL_H

#include "vector/vector.h"

typedef struct FusePooledValue
{
	FuseBytes bytes; /* points at the data */
	uint64 hash;
	char data[FLEXIBLE_ARRAY_MEMBER];
} FusePooledValue;

typedef struct FuseKeyPool
{
	uint64 generation; /* changes when it is emptied */
	Size limit;

	/* Private. */
	MemoryContext context;
	char *values;
	Size used;
	uint32 count;
	uint32 *slots; /* one more than the offsets of values */
	int bits;
} FuseKeyPool;

/* Makes a pool in CurrentMemoryContext, which will take at most "limit" bytes. */
extern FuseKeyPool *fuse_key_pool_create(Size limit);

/* Finds or adds a value, which then stays where it is.  NULL if there is no room. */
extern const FusePooledValue *fuse_key_pool_add(FuseKeyPool *pool, FuseBytes bytes, uint64 hash);

/* Whether an address is within one of its values.  The pool may be NULL. */
static inline bool
fuse_key_pool_has(const FuseKeyPool *pool, const void *address)
{
	return pool != NULL && (uintptr_t) address - (uintptr_t) pool->values < pool->used;
}

/* The value whose data begins at such an address. */
static inline const FusePooledValue *
fuse_key_pool_value(const char *data)
{
	return (const FusePooledValue *) (data - offsetof(FusePooledValue, data));
}

extern Size fuse_key_pool_memory(const FuseKeyPool *pool);

/* Empties it and frees its memory.  No record may refer to it any longer. */
extern void fuse_key_pool_release(FuseKeyPool *pool);

#endif /* FUSE_ROWS_KEY_POOL_H */
