/*
 * log.c
 *		A log is a ring of blocks, each twice the size of the one before, up to a limit.
 *
 * Partitions can't divide a single group, so a large log can be evicted: its blocks go to the store's
 * file, and one small block that says where they are takes their place.  That block can be packed like
 * any other, but only this process can use it.
 *
 * A packed log is a series of runs, each a length and so many bytes, that ends with a length of zero.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "compat.h"
#include "executor/aggregate/function/log.h"

#define HEADER_SIZE offsetof(FuseLogBlock, data)
#define MIN_BLOCK_BYTES 64

/* In the place of a run's length, this says that an Extent follows. */
#define EXTENT_MARK PG_UINT32_MAX

/* Consecutive blocks in the file, each a length and so many bytes. */
typedef struct Extent
{
	FuseFilePlace start;
	uint64 blocks;
} Extent;

/* ---- The ring ---- */

static void
append_block(FuseLog *log, FuseLogBlock *block)
{
	block->next = log->last != NULL ? log->last->next : block;
	if (log->last != NULL)
		log->last->next = block;
	log->last = block;
	log->memory += block->size;
}

static FuseLogBlock *
remove_first(FuseLog *log)
{
	FuseLogBlock *first = log->last->next;

	log->last->next = first->next;
	log->last = first != log->last ? log->last : NULL;
	log->memory -= first->size;
	return first;
}

/* The block after another, or the first after NULL; NULL at the end. */
static inline const FuseLogBlock *
next_block(const FuseLog *log, const FuseLogBlock *block)
{
	return block == log->last ? NULL : (block != NULL ? block : log->last)->next;
}

void
fuse_log_grow(FuseLog *log, Size size, MemoryContext context)
{
	Size planned = log->last != NULL ? 2 * (HEADER_SIZE + log->last->size) : 0;
	Size total = Max(Max(planned, MIN_BLOCK_BYTES), pg_nextpower2_size_t(HEADER_SIZE + size));
	FuseLogBlock *block;

	total = Max(Min(total, FUSE_LOG_BLOCK_BYTES), HEADER_SIZE + size);
	block = MemoryContextAlloc(context, total);
	block->used = 0;
	block->size = total - HEADER_SIZE;
	append_block(log, block);
}

static void
append_extent(FuseLog *log, const void *extent, MemoryContext context)
{
	FuseLogBlock *block = MemoryContextAlloc(context, HEADER_SIZE + sizeof(Extent));

	block->used = sizeof(Extent);
	block->size = 0;
	memcpy(block->data, extent, sizeof(Extent));
	append_block(log, block);
	log->was_evicted = true;
}

/* ---- Packing ---- */

static inline void
pack_length(StringInfo out, uint32 length)
{
	appendBinaryStringInfoNT(out, (const char *) &length, sizeof(length));
}

static inline void
pack_block(const FuseLogBlock *block, StringInfo out)
{
	pack_length(out, block->size > 0 ? block->used : EXTENT_MARK);
	appendBinaryStringInfoNT(out, block->data, block->used);
}

/* A small log becomes one run, and so one block. */
void
fuse_log_pack(FuseFunction *function, const void *state, StringInfo out)
{
	const FuseLog *log = state;
	const FuseLogBlock *block = NULL;
	uint32 length = 0;
	char *to;

	if (!fuse_log_is_small(log) || log->last == NULL)
	{
		while ((block = next_block(log, block)) != NULL)
			pack_block(block, out);
		pack_length(out, 0);
		return;
	}

	if (unlikely(out->len + log->memory + 2 * sizeof(length) >= out->maxlen))
		enlargeStringInfo(out, (int) (log->memory + 2 * sizeof(length)));
	to = out->data + out->len;
	for (; (block = next_block(log, block)) != NULL; length += block->used)
		memcpy(to + sizeof(length) + length, block->data, block->used);
	memcpy(to, &length, sizeof(length));
	memset(to + sizeof(length) + length, 0, sizeof(length));
	out->len += (int) (length + 2 * sizeof(length));
}

void
fuse_log_pack_part(FuseLog *log, StringInfo out)
{
	appendBinaryStringInfoNT(out, (const char *) log, sizeof(FuseLog));
	for (int start = out->len; log->last != NULL && out->len - start < FUSE_SMALL_LOG_BYTES;)
	{
		FuseLogBlock *block = remove_first(log);

		pack_block(block, out);
		pfree(block);
	}
	pack_length(out, 0);
}

void
fuse_log_merge(FuseFunction *function, void *state, const void *other, const char **packed,
			   MemoryContext context)
{
	for (;;)
	{
		uint32 length;

		memcpy(&length, *packed, sizeof(length));
		*packed += sizeof(length);
		if (length == 0)
			return;
		if (length == EXTENT_MARK)
			append_extent(state, *packed, context);
		else
			memcpy(fuse_log_extend(state, length, context), *packed, length);
		*packed += length == EXTENT_MARK ? sizeof(Extent) : length;
	}
}

/* ---- The file ---- */

static void
seek(FuseStateStore *store, FuseFilePlace place)
{
	if (BufFileSeek(store->file, place.number, place.offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in temporary file"));
}

/* Each series of blocks between two extents becomes another. */
void
fuse_log_evict(FuseLog *log, const FuseStates *states)
{
	FuseStateStore *store = states->store;
	FuseLog old = *log;

	if (log->memory <= FUSE_SMALL_LOG_BYTES)
		return;
	if (store->file == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(store->callbacks.ecxt_per_query_memory);

		store->file = BufFileCreateTemp(false);
		initStringInfo(&store->buffer);
		MemoryContextSwitchTo(caller);
	}

	seek(store, store->end);
	*log = (FuseLog){.was_evicted = true};
	while (old.last != NULL)
	{
		Extent extent = {store->end};

		for (; old.last != NULL && old.last->next->size > 0; extent.blocks++)
		{
			FuseLogBlock *block = remove_first(&old);

			CHECK_FOR_INTERRUPTS();
			BufFileWrite(store->file, &block->used, sizeof(block->used));
			BufFileWrite(store->file, block->data, block->used);
			store->spilled += sizeof(block->used) + block->used;
			pfree(block);
		}
		BufFileTell(store->file, &store->end.number, &store->end.offset);
		if (extent.blocks > 0)
			append_extent(log, &extent, states->context);
		else
			append_block(log, remove_first(&old));
	}
}

static FuseBytes
read_evicted(FuseLogReader *reader)
{
	FuseStateStore *store = reader->store;
	uint32 length;

	seek(store, reader->place);
	BufFileReadExact(store->file, &length, sizeof(length));
	enlargeStringInfo(&store->buffer, (int) length);
	BufFileReadExact(store->file, store->buffer.data, length);
	BufFileTell(store->file, &reader->place.number, &reader->place.offset);
	reader->left--;
	return (FuseBytes){store->buffer.data, length};
}

bool
fuse_log_read(FuseLogReader *reader, FuseBytes *rows)
{
	CHECK_FOR_INTERRUPTS();
	if (reader->left == 0)
	{
		const FuseLogBlock *block = next_block(reader->log, reader->block);

		if (block == NULL)
			return false;
		reader->block = block;
		*rows = (FuseBytes){block->data, block->used};
		if (block->size > 0)
			return true;
		reader->place = ((const Extent *) block->data)->start;
		reader->left = ((const Extent *) block->data)->blocks;
	}
	*rows = read_evicted(reader);
	return true;
}

/* ---- Stores ---- */

void
fuse_store_init(FuseStateStore *store, MemoryContext states)
{
	*store = (FuseStateStore){.callbacks = {.type = T_ExprContext,
											.ecxt_per_query_memory = CurrentMemoryContext,
											.ecxt_per_tuple_memory = states}};
}

void
fuse_store_close(FuseStateStore *store)
{
	if (store->file == NULL)
		return;
	BufFileClose(store->file);
	pfree(store->buffer.data);
	store->file = NULL;
	store->end = (FuseFilePlace){0};
}
