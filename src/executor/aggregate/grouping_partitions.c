/*
 * grouping_partitions.c
 *		Spilling and parallel plans share one mechanism, which divides a grouping's groups among
 *		partitions.
 *
 * A table that is full, or that holds only one process's share, is flushed: its groups are packed
 * into partitions by the next bits of their hashes.  Each partition is later merged in the same
 * table, which may overflow into partitions again.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/aggregate/grouping_internal.h"

/* The size to aim at for a chunk of wide groups. */
#define CHUNK_BYTES ((Size) 256 * 1024)

/* ---- Flushing ---- */

/* The hash bits that partitions of the table's groups would have been divided by. */
static int
next_used_bits(const FuseGrouping *grouping)
{
	return (grouping->reading ? grouping->reading->used_bits : 0) + grouping->partition_bits;
}

/* Whether the table has passed the limit, and partitions could divide its groups. */
bool
fuse_grouping_is_full(FuseGrouping *grouping)
{
	uint32 count = grouping->table->count;

	if (measure_memory(grouping) <= grouping->limit && count <= FUSE_MAX_GROUPS)
		return false;
	if (next_used_bits(grouping) <= FUSE_KEY_HASH_BITS)
		return count > 1;
	if (count > FUSE_MAX_GROUPS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("too many groups have the same hash value"));
	return false;
}

/* Opens the partitions that the table is flushed to.  Only those of the input are shared. */
static void
start_writing(FuseGrouping *grouping)
{
	MemoryContext caller = MemoryContextSwitchTo(grouping->context);
	bool is_shared = grouping->reading == NULL && grouping->exchange.shared != NULL;
	Level *level = palloc(sizeof(Level));

	level->partitions =
		fuse_partitions_open(is_shared ? &grouping->exchange : NULL, 1 << grouping->partition_bits);
	level->reader = fuse_partitions_reader(level->partitions);
	level->used_bits = next_used_bits(grouping);
	Assert(level->used_bits <= FUSE_KEY_HASH_BITS);
	level->parent = grouping->reading;
	grouping->writing = level;
	if (grouping->order == NULL)
		grouping->order = palloc(FLUSH_GROUPS * sizeof(uint32));
	MemoryContextSwitchTo(caller);
}

/* Writes a chunk: the number of groups, their keys, and the states of each function. */
static void
write_chunk(FuseGrouping *grouping, int partition, const uint32 *groups, int count, Size allowance)
{
	FuseGroupTable *table = grouping->table;
	StringInfo chunk = &grouping->chunk;

	CHECK_FOR_INTERRUPTS();
	resetStringInfo(chunk);
	appendBinaryStringInfo(chunk, (const char *) &(uint64){count}, sizeof(uint64));
	fuse_keys_pack(grouping->keys, table->groups.data, table->stride, groups, count, chunk);
	for (int i = 0; i < grouping->nfunctions; i++)
	{
		FuseStates states = states_of(grouping, i);

		fuse_function_pack(grouping->functions[i], &states, groups, count, chunk);
	}
	grouping->usage.spilled += fuse_partitions_write(grouping->writing->partitions, partition,
													 chunk->data, chunk->len, allowance);
}

/* Sorts some consecutive groups by partition, into "order".  Sets where each partition ends. */
static void
sort_by_partition(FuseGrouping *grouping, uint32 first, int count, int *ends)
{
	Size stride = grouping->table->stride;
	const char *record = grouping->table->groups.data + first * stride;
	int shift = 64 - grouping->writing->used_bits;
	int mask = (1 << grouping->partition_bits) - 1;
	uint32 *order = grouping->order;
	uint8 partitions[FLUSH_GROUPS];
	int start = 0;

	memset(ends, 0, FUSE_MAX_PARTITIONS * sizeof(int));
	for (int i = 0; i < count; i++, record += stride)
	{
		partitions[i] = *(const uint64 *) record >> shift & mask;
		ends[partitions[i]]++;
	}
	for (int i = 0; i < FUSE_MAX_PARTITIONS; i++)
	{
		int size = ends[i];

		ends[i] = start;
		start += size;
	}
	for (int i = 0; i < count; i++)
		order[ends[partitions[i]]++] = first + i;
}

/* Writes all groups to partitions.  The caller empties the table. */
void
fuse_grouping_flush(FuseGrouping *grouping)
{
	uint32 total = grouping->table->count;
	Size memory = fuse_group_table_memory(grouping->table);
	int chunk_groups = Min(CHUNK_BYTES * total / memory + 1, FUSE_BATCH_ROWS);
	int ends[FUSE_MAX_PARTITIONS];

	/* Shared memory gets what the table leaves, and leaves half for the tables to come. */
	Size allowance = Min(grouping->limit - Min(memory, grouping->limit), grouping->limit / 2);

	if (grouping->reading != NULL || grouping->exchange.shared == NULL)
		allowance = 0;
	if (grouping->writing == NULL)
		start_writing(grouping);
	for (uint32 first = 0; first < total; first += FLUSH_GROUPS)
	{
		int done = 0;

		sort_by_partition(grouping, first, Min(total - first, FLUSH_GROUPS), ends);
		for (int partition = 0; partition < FUSE_MAX_PARTITIONS; partition++)
		{
			while (done < ends[partition])
			{
				int count = Min(ends[partition] - done, chunk_groups);

				write_chunk(grouping, partition, grouping->order + done, count, allowance);
				done += count;
			}
		}
	}
	if (grouping->reading == NULL)
		grouping->shared_memory = fuse_partitions_memory(grouping->writing->partitions);
	measure_memory(grouping);
}

/* Flushes the last groups, and turns to reading the partitions. */
void
fuse_grouping_end_writing(FuseGrouping *grouping)
{
	fuse_grouping_flush(grouping);
	clear_table(grouping, grouping->table->count >> grouping->partition_bits);
	fuse_partitions_end_writing(grouping->writing->partitions);
	grouping->reading = grouping->writing;
	grouping->writing = NULL;
}

/* ---- Merging ---- */

/* Adds a chunk's groups to the table. */
static void
merge_chunk(FuseGrouping *grouping, const char *packed)
{
	int count = *(const uint64 *) packed;

	CHECK_FOR_INTERRUPTS();
	if (fuse_grouping_is_full(grouping))
	{
		fuse_grouping_flush(grouping);
		clear_table(grouping, grouping->table->count);
	}
	packed = fuse_keys_unpack(grouping->keys, packed + sizeof(uint64), count, grouping->records);
	fuse_group_table_find(grouping->table, grouping->records, count, grouping->found);
	for (int i = 0; i < grouping->nfunctions; i++)
	{
		FuseStates states = states_of(grouping, i);

		packed =
			fuse_function_merge(grouping->functions[i], &states, grouping->found, count, packed);
	}
}

/* Closes a set of partitions, and returns its parent. */
static Level *
close_level(Level *level)
{
	Level *parent = level->parent;

	fuse_partitions_close(level->partitions);
	pfree(level);
	return parent;
}

/* Fills the empty table with finished groups, unless none are left. */
void
fuse_grouping_merge(FuseGrouping *grouping)
{
	FuseGroupTable *table = grouping->table;

	while (grouping->reading != NULL)
	{
		FusePartitions *partitions = grouping->reading->partitions;
		int partition = fuse_partitions_claim(partitions);
		const char *chunk;

		if (partition < 0)
		{
			grouping->reading = close_level(grouping->reading);
			if (table->count > 0)
				return;
			continue;
		}
		fuse_partitions_seek(grouping->reading->reader, partition);
		while ((chunk = fuse_partitions_read(grouping->reading->reader)) != NULL)
			merge_chunk(grouping, chunk);
		fuse_partitions_discard(partitions, partition);

		/* Small partitions go out together. */
		if (grouping->writing != NULL)
			fuse_grouping_end_writing(grouping);
		else if (table->count >= FUSE_BATCH_ROWS / 2 ||
				 (table->count > 0 && measure_memory(grouping) > grouping->limit / 8))
			return;
	}
}

/* Closes all partitions. */
void
fuse_grouping_close_partitions(FuseGrouping *grouping)
{
	if (grouping->writing != NULL)
		close_level(grouping->writing);
	grouping->writing = NULL;
	while (grouping->reading != NULL)
		grouping->reading = close_level(grouping->reading);
}
