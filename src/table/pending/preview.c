/*
 * preview.c
 *		Shows other backends the indexed columns of rows that are still in the write buffer.
 *
 * The check of an exclusion constraint compares the values of each row that its index finds, since
 * the index may be lossy.  So the writer of such a table appends a preview of each buffered row to
 * a chunk of shared memory.  A preview says nothing about visibility: it is looked for only when
 * the row is reserved, and those of withdrawn rows simply stay until their chunk goes.
 *
 * The chunks come from a pool of fixed size.  That lies in the main shared memory segment, and so
 * has the same address in every backend.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "utils/dsa.h"
#include "utils/memutils.h"

#include "compat.h"
#include "shmem.h"
#include "table/pending/preview.h"

#define TRANCHE "fuse_stream previews"
#define POOL_BYTES (8 * 1024 * 1024)
#define BUCKETS 256

/* A table's chunks double in size, so that a small transaction takes little. */
#define MIN_CHUNK_BYTES 512
#define MAX_CHUNK_BYTES (32 * 1024)

typedef struct Preview
{
	uint32 distance; /* from the chunk's first position */
	uint32 len;
	char tuple[FLEXIBLE_ARRAY_MEMBER];
} Preview;

#define PREVIEW_SIZE(len) INTALIGN(offsetof(Preview, tuple) + (len))

typedef struct FusePreviewChunk
{
	/* These are under the lock. */
	dlist_node in_bucket;
	Oid database;
	FuseStorageId storage;
	FusePosition first_position;
	FusePosition last_position;
	Size used;

	/* These are for the writer alone. */
	dlist_node in_backend;
	struct FusePreviewChunk *previous; /* of the same table */
	SubTransactionId creator;
	dsa_pointer handle;
	Size size; /* with this header */

	char previews[FLEXIBLE_ARRAY_MEMBER];
} Chunk;

typedef struct Pool
{
	Size taken;
	dlist_head buckets[BUCKETS]; /* by storage */
	char space[FLEXIBLE_ARRAY_MEMBER];
} Pool;

static Pool *pool;
static LWLock *lock;
static dsa_area *allocator;

/*
 * This backend's chunks, oldest first.  Those that were made since a subtransaction began come
 * last.  They are the ones whose creator's id is no lower than its own, and have no rows but its
 * own.
 */
static dlist_head own_chunks = DLIST_STATIC_INIT(own_chunks);
static Size own_bytes;

static Size
pool_size(void)
{
	return offsetof(Pool, space) + POOL_BYTES;
}

static void
pool_attach(void *memory, bool fresh)
{
	dsa_area *area;

	pool = memory;
	lock = &GetNamedLWLockTranche(TRANCHE)->lock;
	if (!fresh)
		return;

	for (int i = 0; i < BUCKETS; i++)
		dlist_init(&pool->buckets[i]);
	area = dsa_create_in_place(pool->space, POOL_BYTES, lock->tranche, NULL);
	dsa_pin(area);
	dsa_set_size_limit(area, POOL_BYTES);
	dsa_detach(area);
}

void
fuse_previews_init(void)
{
	static const FuseSharedArea area = {TRANCHE, pool_size, 1, pool_attach};

	fuse_shmem_request(&area);
}

static void
attach_allocator(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	allocator = dsa_attach_in_place(pool->space, NULL);
	dsa_pin_mapping(allocator);
	on_shmem_exit(dsa_on_shmem_exit_release_in_place, PointerGetDatum(pool->space));
	MemoryContextSwitchTo(caller);
}

static dlist_head *
bucket_of(FuseStorageId storage)
{
	return &pool->buckets[(uint64) storage % BUCKETS];
}

/* Starts a chunk, unless this backend would then hold more than it leaves to the others. */
static Chunk *
add_chunk(FusePending *pending, FusePosition position, Size needed)
{
	Size size = pending->previews != NULL ? 2 * pending->previews->size : MIN_CHUNK_BYTES;
	dsa_pointer handle;
	Chunk *chunk;
	bool has_room;

	size = Max(Min(size, MAX_CHUNK_BYTES), offsetof(Chunk, previews) + needed);
	LWLockAcquire(lock, LW_SHARED);
	has_room = own_bytes + pool->taken + 2 * size <= POOL_BYTES;
	LWLockRelease(lock);
	if (!has_room)
		return NULL;

	if (allocator == NULL)
		attach_allocator();
	handle = dsa_allocate_extended(allocator, size, DSA_ALLOC_NO_OOM);
	if (!DsaPointerIsValid(handle))
		return NULL;

	chunk = dsa_get_address(allocator, handle);
	*chunk = (Chunk){.database = MyDatabaseId,
					 .storage = pending->storage,
					 .first_position = position,
					 .previous = pending->previews,
					 .creator = GetCurrentSubTransactionId(),
					 .handle = handle,
					 .size = size};
	dlist_push_tail(&own_chunks, &chunk->in_backend);
	own_bytes += size;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	dlist_push_head(bucket_of(chunk->storage), &chunk->in_bucket);
	pool->taken += size;
	LWLockRelease(lock);
	return pending->previews = chunk;
}

/* ON CONFLICT computes the columns of the other unique indexes from a preview too. */
static HeapTuple
form_preview(Relation rel, TupleTableSlot *slot)
{
	TupleDesc desc = RelationGetDescr(rel);
	Bitmapset *indexed = RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_HOT_BLOCKING);
	bool whole_row = bms_is_member(-FirstLowInvalidHeapAttributeNumber, indexed);
	bool omitted[MaxHeapAttributeNumber];
	HeapTuple tuple;

	for (int i = 0; i < desc->natts; i++)
		omitted[i] =
			slot->tts_isnull[i] ||
			!(whole_row || bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, indexed));
	bms_free(indexed);

	tuple = heap_form_tuple(desc, slot->tts_values, omitted);
	if (HeapTupleHasExternal(tuple))
	{
		HeapTuple toasted = tuple;

		tuple = toast_flatten_tuple(toasted, desc);
		heap_freetuple(toasted);
	}
	return tuple;
}

bool
fuse_preview_add(FusePending *pending, Relation rel, FusePosition position, TupleTableSlot *slot)
{
	HeapTuple tuple = form_preview(rel, slot);
	Size size = PREVIEW_SIZE(tuple->t_len);
	Chunk *chunk = pending->previews;

	if (chunk == NULL || offsetof(Chunk, previews) + chunk->used + size > chunk->size ||
		position <= chunk->last_position || position - chunk->first_position > PG_UINT32_MAX)
		chunk = add_chunk(pending, position, size);

	if (chunk != NULL)
	{
		Preview *preview = (Preview *) (chunk->previews + chunk->used);

		*preview = (Preview){position - chunk->first_position, tuple->t_len};
		memcpy(preview->tuple, tuple->t_data, tuple->t_len);

		LWLockAcquire(lock, LW_EXCLUSIVE);
		chunk->last_position = position;
		chunk->used += size;
		LWLockRelease(lock);
	}
	heap_freetuple(tuple);
	return chunk != NULL;
}

bool
fuse_previews_call_for_flush(void)
{
	Size bytes = 0;
	dlist_iter iter;

	dlist_reverse_foreach(iter, &own_chunks)
	{
		const Chunk *chunk = dlist_container(Chunk, in_backend, iter.cur);

		if (chunk->creator < GetCurrentSubTransactionId())
			break;
		if ((bytes += chunk->size) > MAX_CHUNK_BYTES)
			return true;
	}
	return false;
}

void
fuse_previews_drop(FusePending *pending, SubTransactionId owner)
{
	while (pending->previews != NULL && pending->previews->creator >= owner)
	{
		Chunk *chunk = pending->previews;

		LWLockAcquire(lock, LW_EXCLUSIVE);
		dlist_delete(&chunk->in_bucket);
		pool->taken -= chunk->size;
		LWLockRelease(lock);

		pending->previews = chunk->previous;
		dlist_delete(&chunk->in_backend);
		own_bytes -= chunk->size;
		dsa_free(allocator, chunk->handle);
	}
}

static HeapTuple
search_chunk(const Chunk *chunk, FusePosition position)
{
	for (Size offset = 0; offset < chunk->used;)
	{
		const Preview *preview = (const Preview *) (chunk->previews + offset);

		if (chunk->first_position + preview->distance == position)
		{
			HeapTuple tuple = palloc0(HEAPTUPLESIZE + preview->len);

			tuple->t_len = preview->len;
			tuple->t_data = memcpy((char *) tuple + HEAPTUPLESIZE, preview->tuple, preview->len);
			return tuple;
		}
		offset += PREVIEW_SIZE(preview->len);
	}
	return NULL;
}

HeapTuple
fuse_preview_find(FuseStorageId storage, FusePosition position)
{
	HeapTuple tuple = NULL;
	dlist_iter iter;

	LWLockAcquire(lock, LW_SHARED);
	dlist_foreach(iter, bucket_of(storage))
	{
		const Chunk *chunk = dlist_container(Chunk, in_bucket, iter.cur);

		if (chunk->storage == storage && chunk->database == MyDatabaseId &&
			position >= chunk->first_position && position <= chunk->last_position &&
			(tuple = search_chunk(chunk, position)) != NULL)
			break;
	}
	LWLockRelease(lock);
	return tuple;
}
