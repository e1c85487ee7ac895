/*
 * grouping.c
 *		Collects groups in a hash table, and merges them by partition if one table is not enough.
 *
 * A table that is full, or that holds only one process's share, is flushed: its groups are packed
 * into partitions by the next bits of their hashes.  Each partition is later merged in the same table,
 * which may overflow into partitions again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "aggregate/code_map.h"
#include "aggregate/group_table.h"
#include "aggregate/grouping.h"

/* A smaller limit would not hold the groups of one batch. */
#define MIN_LIMIT ((Size) 128 * 1024)

/*
 * A table that will be flushed anyway, and has reached TRIAL_GROUPS with nearly one for each row,
 * isn't worth its cache misses.  From then on it is flushed at SMALL_TABLE_GROUPS.
 */
#define TRIAL_GROUPS 200000
#define POOR_GROUPS_PER_ROW 0.8
#define SMALL_TABLE_GROUPS (FLUSH_WINDOW - FUSE_BATCH_ROWS)

/* If even that finds next to nothing, rows become groups unseen until so many flushes later. */
#define FUTILE_GROUPS_PER_ROW 0.85
#define BLIND_FLUSHES 15

/* So many groups are sorted into partitions at a time, and stay in the cache meanwhile. */
#define FLUSH_WINDOW 16384

/* The size to aim at for a chunk of wide groups. */
#define CHUNK_BYTES ((Size) 256 * 1024)

/* A set of partitions, and the leading hash bits that their groups have been divided by. */
typedef struct Level
{
	FusePartitions *partitions;
	int used_bits;
	struct Level *parent;
} Level;

struct FuseGrouping
{
	MemoryContext context;
	FuseKeys *keys;
	int nfunctions;
	FuseFunction **functions;
	Size *state_offsets;
	FuseGroupTable *table;
	FuseCodeMap *codes;

	Size limit;
	int partition_bits;
	FuseExchange exchange; /* all NULL if there is none */
	FuseAggregationUsage usage;

	/* The pass. */
	uint64 rows; /* found since the table was empty */
	bool reduces_poorly;
	int blind_flushes;	/* left before groups are looked up again */
	Size shared_memory; /* taken for the exchange */
	Level *writing;		/* where the table has been flushed to, or NULL */
	Level *reading;		/* the innermost that has yet to be read to its end */
	uint32 first;		/* of the groups being returned */
	int count;

	/* Work space. */
	uint64 *records;
	uint32 *groups; /* by row */
	uint32 *found;	/* by record */
	uint32 *order;
	StringInfoData chunk;
};

/* Makes a grouping. */
FuseGrouping *
fuse_grouping_create(List *keys, List *equalities, List *functions, Size limit,
					 double estimated_groups)
{
	FuseGrouping *grouping = palloc0(sizeof(FuseGrouping));
	Size key_size;
	Size state_size = 0;

	grouping->context = CurrentMemoryContext;
	grouping->keys = fuse_keys_create(keys, equalities);
	grouping->codes = keys != NIL ? fuse_code_map_create(list_length(keys)) : NULL;
	key_size = grouping->keys->words * sizeof(uint64);

	grouping->nfunctions = list_length(functions);
	grouping->functions = palloc(grouping->nfunctions * sizeof(FuseFunction *));
	grouping->state_offsets = palloc(grouping->nfunctions * sizeof(Size));
	for (int i = 0; i < grouping->nfunctions; i++)
	{
		grouping->functions[i] = list_nth(functions, i);
		grouping->state_offsets[i] = key_size + state_size;
		state_size += fuse_function_state_size(grouping->functions[i]);
	}

	/* The buffers of the partitions' files take at most a quarter. */
	limit = Max(limit, MIN_LIMIT);
	grouping->partition_bits =
		Min(pg_leftmost_one_pos64(Max(limit / 4 / BLCKSZ, 4)), FUSE_MAX_PARTITION_BITS);
	grouping->limit = limit - Min((Size) BLCKSZ << grouping->partition_bits, limit / 4);
	grouping->table =
		fuse_group_table_create(grouping->keys, state_size, grouping->limit, estimated_groups);

	grouping->records = palloc(FUSE_BATCH_ROWS * key_size);
	grouping->groups = palloc0(FUSE_BATCH_ROWS * sizeof(uint32));
	grouping->found = palloc(FUSE_BATCH_ROWS * sizeof(uint32));
	initStringInfo(&grouping->chunk);
	return grouping;
}

/* Joins an exchange. */
void
fuse_grouping_join(FuseGrouping *grouping, const FuseExchange *exchange)
{
	grouping->exchange = *exchange;
}

/* The states of a function. */
static FuseStates
states_of(const FuseGrouping *grouping, int function)
{
	const FuseGroupTable *table = grouping->table;

	return (FuseStates){table->groups.data + grouping->state_offsets[function], table->stride,
						table->count, table->state_context};
}

/* The memory in use, whose peak it notes. */
static Size
measure_memory(FuseGrouping *grouping)
{
	Size memory = fuse_group_table_memory(grouping->table) + grouping->shared_memory;

	grouping->usage.peak_memory = Max(grouping->usage.peak_memory, memory);
	return memory;
}

/* Empties the table. */
static void
clear_table(FuseGrouping *grouping, uint32 expected)
{
	fuse_group_table_clear(grouping->table, expected);
	if (grouping->codes != NULL)
		fuse_code_map_forget(grouping->codes);
	grouping->rows = 0;
}

/* ---- Flushing ---- */

/* The hash bits that partitions of the table's groups would have been divided by. */
static int
next_used_bits(const FuseGrouping *grouping)
{
	return (grouping->reading ? grouping->reading->used_bits : 0) + grouping->partition_bits;
}

/* Whether the table has passed the limit, and partitions could divide its groups. */
static bool
is_full(FuseGrouping *grouping)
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

	level->partitions = fuse_partitions_open(is_shared ? &grouping->exchange : NULL);
	level->used_bits = next_used_bits(grouping);
	level->parent = grouping->reading;
	grouping->writing = level;
	if (grouping->order == NULL)
		grouping->order = palloc(FLUSH_WINDOW * sizeof(uint32));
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
sort_window(FuseGrouping *grouping, uint32 first, int count, int *ends)
{
	Size stride = grouping->table->stride;
	const char *record = grouping->table->groups.data + first * stride;
	int shift = 64 - grouping->writing->used_bits;
	int mask = (1 << grouping->partition_bits) - 1;
	uint32 *order = grouping->order;
	uint8 partitions[FLUSH_WINDOW];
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
static void
flush_table(FuseGrouping *grouping)
{
	uint32 total = grouping->table->count;
	Size memory = fuse_group_table_memory(grouping->table);
	int chunk_groups = Min(CHUNK_BYTES * total / memory + 1, FUSE_BATCH_ROWS);
	int ends[FUSE_MAX_PARTITIONS];

	/* Shared memory gets what the table leaves, and leaves half for the tables to come. */
	Size allowance = Min(grouping->limit - Min(memory, grouping->limit), grouping->limit / 2);

	if (grouping->writing == NULL)
		start_writing(grouping);
	for (uint32 first = 0; first < total; first += FLUSH_WINDOW)
	{
		int done = 0;

		sort_window(grouping, first, Min(total - first, FLUSH_WINDOW), ends);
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
static void
end_writing(FuseGrouping *grouping)
{
	flush_table(grouping);
	clear_table(grouping, grouping->table->count >> grouping->partition_bits);
	fuse_partitions_end_writing(grouping->writing->partitions);
	grouping->reading = grouping->writing;
	grouping->writing = NULL;
}

/* ---- Input ---- */

/* Flushes the table if it is full, or larger than is useful. */
static void
make_room(FuseGrouping *grouping)
{
	uint32 count = grouping->table->count;

	if (count >= TRIAL_GROUPS && count > grouping->rows * POOR_GROUPS_PER_ROW &&
		(grouping->exchange.shared != NULL || grouping->writing != NULL))
		grouping->reduces_poorly = true;

	if (is_full(grouping) || (grouping->reduces_poorly && count > SMALL_TABLE_GROUPS))
	{
		if (grouping->blind_flushes > 0)
			grouping->blind_flushes--;
		else if (grouping->reduces_poorly && count > grouping->rows * FUTILE_GROUPS_PER_ROW)
			grouping->blind_flushes = BLIND_FLUSHES;
		flush_table(grouping);
		clear_table(grouping, grouping->reduces_poorly ? FLUSH_WINDOW : count);
	}
}

/* Sets found[i] to the group of the i-th selected row. */
static void
find_by_hash(FuseGrouping *grouping, const FuseVector *const *keys, const FuseSelection *selection,
			 uint32 *found)
{
	fuse_keys_encode(grouping->keys, keys, selection, grouping->records);
	if (grouping->blind_flushes > 0)
		fuse_group_table_append(grouping->table, grouping->records, selection->count, found);
	else
		fuse_group_table_find(grouping->table, grouping->records, selection->count, found);
}

/* Finds the groups of rows. */
void
fuse_grouping_find(FuseGrouping *grouping, const FuseVector *const *keys,
				   const FuseSelection *selection)
{
	int count = selection->count;
	FuseSelection unknown;

	if (grouping->keys->count == 0)
	{
		if (grouping->table->count == 0)
			fuse_group_table_find(grouping->table, &(uint64){0}, 1, grouping->found);
		return;
	}

	make_room(grouping);
	grouping->rows += count;
	if (fuse_code_map_find(grouping->codes, keys, selection, grouping->groups, &unknown))
	{
		if (unknown.count == 0)
			return;
		find_by_hash(grouping, keys, &unknown, grouping->found);
		fuse_code_map_learn(grouping->codes, &unknown, grouping->found, selection,
							grouping->groups);
	}
	else if (selection->rows[count - 1] == count - 1)
		find_by_hash(grouping, keys, selection, grouping->groups);
	else
	{
		find_by_hash(grouping, keys, selection, grouping->found);
		for (int i = 0; i < count; i++)
			grouping->groups[selection->rows[i]] = grouping->found[i];
	}
}

/* Adds rows to a function's states. */
void
fuse_grouping_add(FuseGrouping *grouping, int function, const FuseVector *argument,
				  const FuseSelection *selection)
{
	FuseStates states = states_of(grouping, function);

	fuse_function_add(grouping->functions[function], &states,
					  grouping->keys->count > 0 ? grouping->groups : NULL, argument, selection);
}

/* Ends the input. */
void
fuse_grouping_end_input(FuseGrouping *grouping)
{
	measure_memory(grouping);
	if (grouping->writing != NULL || grouping->exchange.shared != NULL)
		end_writing(grouping);
}

/* ---- Output ---- */

/* Adds a chunk's groups to the table. */
static void
merge_chunk(FuseGrouping *grouping, const char *packed)
{
	int count = *(const uint64 *) packed;

	CHECK_FOR_INTERRUPTS();
	if (is_full(grouping))
	{
		flush_table(grouping);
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
static void
merge_partitions(FuseGrouping *grouping)
{
	FuseGroupTable *table = grouping->table;

	while (grouping->reading != NULL)
	{
		FusePartitions *partitions = grouping->reading->partitions;
		const char *chunk;

		if (!fuse_partitions_claim(partitions))
		{
			grouping->reading = close_level(grouping->reading);
			if (table->count > 0)
				return;
			continue;
		}
		while ((chunk = fuse_partitions_read(partitions)) != NULL)
			merge_chunk(grouping, chunk);

		/* Small partitions go out together. */
		if (grouping->writing != NULL)
			end_writing(grouping);
		else if (table->count >= FUSE_BATCH_ROWS / 2 ||
				 (table->count > 0 && measure_memory(grouping) > grouping->limit / 8))
			return;
	}
}

/* Moves to the next groups. */
int
fuse_grouping_next(FuseGrouping *grouping)
{
	FuseGroupTable *table = grouping->table;

	CHECK_FOR_INTERRUPTS();
	grouping->first += grouping->count;
	if (grouping->first == table->count && grouping->reading != NULL)
	{
		if (table->count > 0)
			clear_table(grouping, table->count);
		grouping->first = 0;
		merge_partitions(grouping);
		measure_memory(grouping);
	}
	grouping->count = Min(table->count - grouping->first, FUSE_BATCH_ROWS);
	return grouping->count;
}

/* Makes a column of the present groups. */
void
fuse_grouping_column(FuseGrouping *grouping, int column, const FuseSelection *selection,
					 FuseVector *vector)
{
	FuseGroupTable *table = grouping->table;
	int function = column - grouping->keys->count;
	FuseStates states;

	if (function < 0)
	{
		fuse_keys_decode(grouping->keys, column,
						 table->groups.data + grouping->first * table->stride, table->stride,
						 grouping->count, selection, vector);
		return;
	}
	states = states_of(grouping, function);
	fuse_function_finish(grouping->functions[function], &states, grouping->first, grouping->count,
						 selection, vector);
}

/* Closes all partitions. */
static void
close_levels(FuseGrouping *grouping)
{
	if (grouping->writing != NULL)
		close_level(grouping->writing);
	grouping->writing = NULL;
	while (grouping->reading != NULL)
		grouping->reading = close_level(grouping->reading);
}

/* Leaves the exchange.  The table stays, since the values last returned may point into it. */
void
fuse_grouping_leave(FuseGrouping *grouping)
{
	close_levels(grouping);
	grouping->exchange = (FuseExchange){0};
}

/* Forgets the pass. */
void
fuse_grouping_reset(FuseGrouping *grouping)
{
	close_levels(grouping);
	fuse_group_table_release(grouping->table);
	if (grouping->codes != NULL)
		fuse_code_map_forget(grouping->codes);
	grouping->rows = 0;
	grouping->reduces_poorly = false;
	grouping->blind_flushes = 0;
	grouping->shared_memory = 0;
	grouping->first = 0;
	grouping->count = 0;
}

/* What has been used. */
FuseAggregationUsage
fuse_grouping_usage(const FuseGrouping *grouping)
{
	return grouping->usage;
}
