/*
 * grouping_partitions.c
 *		Spilling and parallel plans share one mechanism, which divides a grouping's groups among
 *		partitions.
 *
 * A table that is full, or that holds only one process's share, is flushed: its groups are packed
 * into partitions by the next bits of their hashes.  Each partition is later merged in the same
 * table, which may overflow into partitions again.
 *
 * No partition can divide a group whose states keep all of its rows.  Such a state is flushed in parts, so
 * that no chunk is large, and is evicted to a file of this process when no other will need it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/aggregate/grouping_internal.h"

/* The size to aim at for a chunk of wide groups. */
#define CHUNK_BYTES ((Size) 256 * 1024)

/* So much of the groups of several partitions may go out together.  More is left to other processes. */
#define TOGETHER_BYTES ((Size) 1024 * 1024)

/* A chunk begins with this, which the keys of its groups follow, and then their states. */
typedef struct ChunkHeader
{
	int32 count;
	int32 function; /* the only one that has states here; -1 for all */
} ChunkHeader;

/* ---- Flushing ---- */

/* The hash bits that partitions of the table's groups would have been divided by. */
static int
next_used_bits(const FuseGrouping *grouping)
{
	return (grouping->reading ? grouping->reading->used_bits : 0) + grouping->partition_bits;
}

/* Only the partitions of the input are shared. */
static bool
flushes_to_others(const FuseGrouping *grouping)
{
	return grouping->reading == NULL && grouping->exchange.shared != NULL;
}

static void
evict(FuseGrouping *grouping)
{
	ListCell *cell;

	foreach(cell, grouping->collectors)
	{
		FuseStates states = states_of(grouping, lfirst_int(cell));

		fuse_function_evict(grouping->functions[lfirst_int(cell)], &states);
	}
}

/* Whether the table has passed the limit, and flushing is the way to make room. */
bool
fuse_grouping_is_full(FuseGrouping *grouping)
{
	uint32 count = grouping->table->count;

	if (measure_memory(grouping) <= grouping->limit && count <= FUSE_MAX_GROUPS)
		return false;
	if (grouping->collectors != NIL && flushes_to_others(grouping))
		return count > 0;
	if (grouping->collectors != NIL && count <= FUSE_MAX_GROUPS)
	{
		evict(grouping);
		if (fuse_group_table_memory(grouping->table) <= grouping->limit / 2)
			return false;
	}
	if (next_used_bits(grouping) <= FUSE_KEY_HASH_BITS)
		return count > 1;
	if (count > FUSE_MAX_GROUPS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("too many groups have the same hash value"));
	return false;
}

/* Opens the partitions that the table is flushed to. */
static void
start_writing(FuseGrouping *grouping)
{
	MemoryContext caller = MemoryContextSwitchTo(grouping->context);
	bool is_shared = flushes_to_others(grouping);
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

static void
begin_chunk(FuseGrouping *grouping, const uint32 *groups, ChunkHeader header)
{
	FuseGroupTable *table = grouping->table;

	CHECK_FOR_INTERRUPTS();
	resetStringInfo(&grouping->chunk);
	appendBinaryStringInfo(&grouping->chunk, (const char *) &header, sizeof(header));
	fuse_keys_pack(grouping->keys, table->groups.data, table->stride, groups, header.count,
				   &grouping->chunk);
}

static void
end_chunk(FuseGrouping *grouping, int partition, Size allowance)
{
	grouping->usage.spilled +=
		fuse_partitions_write(grouping->writing->partitions, partition, grouping->chunk.data,
							  grouping->chunk.len, allowance);
}

/* Writes a function's large states, until what is left of them is small. */
static void
write_parts(FuseGrouping *grouping, int function, int partition, const uint32 *groups, int count,
			Size allowance)
{
	FuseStates states = states_of(grouping, function);

	for (const uint32 *group = groups; group < groups + count; group++)
	{
		while (fuse_function_is_large(grouping->functions[function], &states, *group))
		{
			begin_chunk(grouping, group, (ChunkHeader){1, function});
			fuse_function_pack_part(grouping->functions[function], &states, *group,
									&grouping->chunk);
			end_chunk(grouping, partition, allowance);
		}
	}
}

static void
write_groups(FuseGrouping *grouping, int partition, const uint32 *groups, int count, Size allowance)
{
	ListCell *cell;

	foreach(cell, grouping->collectors)
		write_parts(grouping, lfirst_int(cell), partition, groups, count, allowance);
	begin_chunk(grouping, groups, (ChunkHeader){count, -1});
	for (int i = 0; i < grouping->nfunctions; i++)
	{
		FuseStates states = states_of(grouping, i);

		fuse_function_pack(grouping->functions[i], &states, groups, count, &grouping->chunk);
	}
	end_chunk(grouping, partition, allowance);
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
	int chunk_groups = Min(CHUNK_BYTES * total / Max(memory, 1) + 1, FUSE_BATCH_ROWS);
	int ends[FUSE_MAX_PARTITIONS];

	/* Shared memory gets what the table leaves, and leaves half for the tables to come. */
	Size allowance = Min(grouping->limit - Min(memory, grouping->limit), grouping->limit / 2);

	if (!flushes_to_others(grouping))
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

				write_groups(grouping, partition, grouping->order + done, count, allowance);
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
	ChunkHeader header = *(const ChunkHeader *) packed;
	int count = header.count;

	CHECK_FOR_INTERRUPTS();
	if (fuse_grouping_is_full(grouping))
	{
		fuse_grouping_flush(grouping);
		clear_table(grouping, grouping->table->count);
	}
	packed = fuse_keys_unpack(grouping->keys, packed + sizeof(header), count, grouping->records);
	fuse_group_table_find(grouping->table, grouping->records, count, grouping->found);
	for (int i = 0; i < grouping->nfunctions; i++)
	{
		FuseStates states = states_of(grouping, i);

		if (header.function < 0 || header.function == i)
			packed = fuse_function_merge(grouping->functions[i], &states, grouping->found, count,
										 packed);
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
				 (table->count > 0 &&
				  fuse_group_table_memory(table) > Min(grouping->limit / 8, TOGETHER_BYTES)))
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
