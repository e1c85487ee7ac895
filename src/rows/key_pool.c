/*
 * key_pool.c
 *		A pool's values lie one after another in a single allocation, so that an address alone tells
 *		whether it is one of theirs.  A hash table with linear probing finds them.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "rows/hash.h"
#include "rows/key_pool.h"
#include "vector/values.h"

#define MAX_LIMIT ((Size) 32 * 1024 * 1024)
#define MAX_VALUE_BYTES 1024
#define MIN_BITS 8

FuseKeyPool *
fuse_key_pool_create(Size limit)
{
	FuseKeyPool *pool = palloc0(sizeof(FuseKeyPool));

	pool->context = CurrentMemoryContext;
	pool->limit = Min(limit, MAX_LIMIT);
	return pool;
}

static inline Size
value_size(uint32 len)
{
	return MAXALIGN(offsetof(FusePooledValue, data) + len);
}

/* The slot of a value, or the empty one where it belongs. */
static inline uint32 *
find_slot(const FuseKeyPool *pool, FuseBytes bytes, uint64 hash)
{
	for (uint32 place = fuse_hash_mix(0, hash) >> (64 - pool->bits);; place++)
	{
		uint32 *slot = &pool->slots[place & ((1U << pool->bits) - 1)];
		const FusePooledValue *value;

		if (*slot == 0)
			return slot;
		value = (const FusePooledValue *) (pool->values + *slot - 1);
		if (value->hash == hash && fuse_same_bytes(value->bytes, bytes))
			return slot;
	}
}

static void
build_slots(FuseKeyPool *pool, int bits)
{
	if (pool->slots != NULL)
		pfree(pool->slots);
	pool->slots = MemoryContextAllocZero(pool->context, sizeof(uint32) << bits);
	pool->bits = bits;
	for (Size offset = 0; offset < pool->used;)
	{
		const FusePooledValue *value = (const FusePooledValue *) (pool->values + offset);

		*find_slot(pool, value->bytes, value->hash) = offset + 1;
		offset += value_size(value->bytes.len);
	}
}

const FusePooledValue *
fuse_key_pool_add(FuseKeyPool *pool, FuseBytes bytes, uint64 hash)
{
	FusePooledValue *value;
	uint32 *slot;

	if (bytes.len > MAX_VALUE_BYTES)
		return NULL;
	if (pool->values == NULL)
	{
		pool->values = MemoryContextAlloc(pool->context, pool->limit);
		build_slots(pool, MIN_BITS);
	}
	slot = find_slot(pool, bytes, hash);
	if (*slot != 0)
		return (const FusePooledValue *) (pool->values + *slot - 1);

	/* The slots may have to double. */
	if (pool->used + value_size(bytes.len) + (2 * sizeof(uint32) << pool->bits) > pool->limit)
		return NULL;
	value = (FusePooledValue *) (pool->values + pool->used);
	value->bytes = (FuseBytes){memcpy(value->data, bytes.data, bytes.len), bytes.len};
	value->hash = hash;
	*slot = pool->used + 1;
	pool->used += value_size(bytes.len);
	if (++pool->count > 1U << (pool->bits - 1))
		build_slots(pool, pool->bits + 1);
	return value;
}

Size
fuse_key_pool_memory(const FuseKeyPool *pool)
{
	return pool->values != NULL ? pool->used + (sizeof(uint32) << pool->bits) : 0;
}

void
fuse_key_pool_release(FuseKeyPool *pool)
{
	if (pool->values == NULL)
		return;
	pfree(pool->values);
	pfree(pool->slots);
	*pool = (FuseKeyPool){pool->generation + 1, pool->limit, pool->context};
}
