/*
 * grouping.c
 *		A grouping collects groups in a hash table, and returns them once they are finished.
 *
 * It flushes the table to partitions when that is full.  If the table will be flushed anyway and
 * merges few rows, it is flushed early, so that it stays in the processor's cache.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "executor/aggregate/grouping_internal.h"

/* A smaller limit would not hold the groups of one batch. */
#define MIN_LIMIT ((Size) 128 * 1024)

/*
 * A table that will be flushed anyway, and has reached TRIAL_GROUPS with nearly one for each row,
 * isn't worth its cache misses.  From then on it is flushed at SMALL_TABLE_GROUPS.
 */
#define TRIAL_GROUPS 200000
#define POOR_GROUPS_PER_ROW 0.8
#define SMALL_TABLE_GROUPS (FLUSH_GROUPS - FUSE_BATCH_ROWS)

/*
 * If even the small table merges almost no rows, the next BLIND_FLUSHES tables are filled without
 * lookups, with a group for each row.
 */
#define FUTILE_GROUPS_PER_ROW 0.85
#define BLIND_FLUSHES 15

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

void
fuse_grouping_join(FuseGrouping *grouping, const FuseExchange *exchange)
{
	grouping->exchange = *exchange;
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

	if (fuse_grouping_is_full(grouping) || (grouping->reduces_poorly && count > SMALL_TABLE_GROUPS))
	{
		if (grouping->blind_flushes > 0)
			grouping->blind_flushes--;
		else if (grouping->reduces_poorly && count > grouping->rows * FUTILE_GROUPS_PER_ROW)
			grouping->blind_flushes = BLIND_FLUSHES;
		fuse_grouping_flush(grouping);
		clear_table(grouping, grouping->reduces_poorly ? FLUSH_GROUPS : count);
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

void
fuse_grouping_add(FuseGrouping *grouping, int function, const FuseVector *argument,
				  const FuseSelection *selection)
{
	FuseStates states = states_of(grouping, function);

	fuse_function_add(grouping->functions[function], &states,
					  grouping->keys->count > 0 ? grouping->groups : NULL, argument, selection);
}

void
fuse_grouping_end_input(FuseGrouping *grouping)
{
	measure_memory(grouping);
	if (grouping->writing != NULL || grouping->exchange.shared != NULL)
		fuse_grouping_end_writing(grouping);
}

/* ---- Output ---- */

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
		fuse_grouping_merge(grouping);
		measure_memory(grouping);
	}
	grouping->count = Min(table->count - grouping->first, FUSE_BATCH_ROWS);
	return grouping->count;
}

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

/* The table stays, since the values last returned may point into it. */
void
fuse_grouping_leave(FuseGrouping *grouping)
{
	fuse_grouping_close_partitions(grouping);
	grouping->exchange = (FuseExchange){0};
}

void
fuse_grouping_reset(FuseGrouping *grouping)
{
	fuse_grouping_close_partitions(grouping);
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

FuseUsage
fuse_grouping_usage(const FuseGrouping *grouping)
{
	return grouping->usage;
}
