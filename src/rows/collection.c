/*
 * collection.c
 *		A collection gathers each partition's rows in a small row set, and packs that as a chunk
 *		whenever it has a batch's worth or its share of memory.  partition.c keeps the chunks.
 *
 * A chunk is read where it lies, as one batch.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "rows/collection.h"
#include "rows/row_set.h"

/* Bounds on a partition's share of memory. */
#define MIN_CHUNK_BYTES ((Size) 16 * 1024)
#define MAX_CHUNK_BYTES ((Size) 1024 * 1024)

struct FuseCollection
{
	MemoryContext context;
	TupleDesc desc;
	int npartitions;
	FusePartitions *partitions;
	Size chunk_bytes;
	Size allowance;
	uint64 *spilled;
	uint64 rows[FUSE_MAX_PARTITIONS];

	/* Until the writing ends. */
	MemoryContext writing;
	FuseRowSet *pending[FUSE_MAX_PARTITIONS];
	StringInfoData chunk;
};

struct FuseCollectionReader
{
	FusePartitionReader *chunks;
	FuseRowReader *rows;
};

/* A partition needs room for a chunk to grow in, and a file's buffer. */
int
fuse_collection_max_bits(Size limit)
{
	Size partitions = limit / (2 * MIN_CHUNK_BYTES + BLCKSZ);

	return Min(pg_leftmost_one_pos64(Max(partitions, 4)), FUSE_MAX_PARTITION_BITS);
}

FuseCollection *
fuse_collection_create(TupleDesc desc, int npartitions, const FuseExchange *exchange, Size limit,
					   Size allowance, uint64 *spilled)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse collection", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseCollection *collection = palloc0(sizeof(FuseCollection));

	Assert(npartitions >= 1 && npartitions <= FUSE_MAX_PARTITIONS);
	collection->context = context;
	collection->desc = desc;
	collection->npartitions = npartitions;
	collection->partitions = fuse_partitions_open(exchange, npartitions);
	collection->chunk_bytes = Max(Min(limit / npartitions / 2, MAX_CHUNK_BYTES), MIN_CHUNK_BYTES);
	collection->allowance = allowance;
	collection->spilled = spilled;
	collection->writing =
		AllocSetContextCreate(context, "fuse pending rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(collection->writing);
	initStringInfo(&collection->chunk);
	MemoryContextSwitchTo(caller);
	return collection;
}

/* ---- Writing ---- */

static void
write_chunk(FuseCollection *collection, int partition)
{
	StringInfo chunk = &collection->chunk;

	CHECK_FOR_INTERRUPTS();
	fuse_row_set_pack(collection->pending[partition], chunk);
	fuse_row_set_clear(collection->pending[partition]);
	*collection->spilled += fuse_partitions_write(collection->partitions, partition, chunk->data,
												  chunk->len, collection->allowance);
}

/* Finding the values that repeat takes too much memory to do for each of many partitions. */
static void
add_rows(FuseCollection *collection, int partition, FuseBatch *batch, const uint16 *rows, int count)
{
	FuseRowSet *set = collection->pending[partition];

	if (set == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(collection->writing);

		set = fuse_row_set_create(collection->desc, collection->npartitions == 1);
		collection->pending[partition] = set;
		MemoryContextSwitchTo(caller);
	}
	collection->rows[partition] += count;
	while (count > 0)
	{
		int added = fuse_row_set_add(set, batch, rows, Min(count, FUSE_BATCH_ROWS - set->count),
									 collection->chunk_bytes, 0);

		rows += added;
		count -= added;
		if (count > 0 || set->count == FUSE_BATCH_ROWS)
			write_chunk(collection, partition);
	}
}

void
fuse_collection_add(FuseCollection *collection, int partition, FuseBatch *batch)
{
	add_rows(collection, partition, batch, batch->selection.rows, batch->selection.count);
}

void
fuse_collection_scatter(FuseCollection *collection, const uint8 *partitions, FuseBatch *batch)
{
	const FuseSelection *selection = &batch->selection;
	int starts[FUSE_MAX_PARTITIONS + 1] = {0};
	int ends[FUSE_MAX_PARTITIONS];
	uint16 sorted[FUSE_BATCH_ROWS];

	for (int i = 0; i < selection->count; i++)
		starts[partitions[selection->rows[i]] + 1]++;
	for (int i = 0; i < collection->npartitions; i++)
	{
		ends[i] = starts[i];
		starts[i + 1] += starts[i];
	}
	for (int i = 0; i < selection->count; i++)
		sorted[ends[partitions[selection->rows[i]]]++] = selection->rows[i];
	for (int i = 0; i < collection->npartitions; i++)
	{
		if (ends[i] > starts[i])
			add_rows(collection, i, batch, sorted + starts[i], ends[i] - starts[i]);
	}
}

uint64
fuse_collection_rows(const FuseCollection *collection, int partition)
{
	return collection->rows[partition];
}

Size
fuse_collection_memory(const FuseCollection *collection)
{
	return fuse_partitions_memory(collection->partitions);
}

void
fuse_collection_end_writing(FuseCollection *collection)
{
	for (int i = 0; i < collection->npartitions; i++)
	{
		if (collection->pending[i] != NULL && collection->pending[i]->count > 0)
			write_chunk(collection, i);
	}
	MemoryContextDelete(collection->writing);
	collection->writing = NULL;
	fuse_partitions_end_writing(collection->partitions);
}

/* ---- Reading ---- */

int
fuse_collection_claim(FuseCollection *collection)
{
	return fuse_partitions_claim(collection->partitions);
}

void
fuse_collection_discard(FuseCollection *collection, int partition)
{
	fuse_partitions_discard(collection->partitions, partition);
}

void
fuse_collection_free(FuseCollection *collection)
{
	fuse_partitions_close(collection->partitions);
	MemoryContextDelete(collection->context);
}

FuseCollectionReader *
fuse_collection_reader(FuseCollection *collection)
{
	MemoryContext caller = MemoryContextSwitchTo(collection->context);
	FuseCollectionReader *reader = palloc(sizeof(FuseCollectionReader));

	reader->chunks = fuse_partitions_reader(collection->partitions);
	reader->rows = fuse_row_reader_create(collection->desc);
	MemoryContextSwitchTo(caller);
	return reader;
}

void
fuse_collection_seek(FuseCollectionReader *reader, int partition)
{
	fuse_partitions_seek(reader->chunks, partition);
}

FuseBatch *
fuse_collection_read(FuseCollectionReader *reader)
{
	const char *chunk = fuse_partitions_read(reader->chunks);

	CHECK_FOR_INTERRUPTS();
	if (chunk == NULL)
		return NULL;
	fuse_row_reader_unpack(reader->rows, chunk);
	return fuse_row_reader_slice(reader->rows, 0, reader->rows->count);
}
