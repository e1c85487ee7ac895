/*
 * grouping.c
 *		A grouping collects groups in a hash table, and returns them once they are finished.
 *
 * It flushes the table to partitions when that is full.  If the table will be flushed anyway and
 * merges few rows, it is flushed early, so that it stays in the processor's cache.
 *
 * Whenever the table is about to be flushed, and at the end of the input, its groups are also merged into
 * those of its heirs.  Each row thus reaches an heir once, within some partial state, and no process has
 * to wait until its parent's groups are complete.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "executor/aggregate/grouping_internal.h"
#include "vector/selection.h"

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

/* A smaller table's lookups are too quick for runs to be worth finding. */
#define MIN_GROUPS_FOR_RUNS 4096

/*
 * With very few groups, it pays to divide a batch's rows among them once, if several functions can then
 * keep their states in registers.
 */
#define MAX_DIVIDED_GROUPS 16
#define MIN_DIVIDED_ROWS 32 /* for each group */
#define MIN_DIVIDED_FUNCTIONS 3

typedef struct Heir
{
	FuseGrouping *grouping;
	List *keys;
	FuseVector *decoded;
	const FuseVector **vectors; /* points at those */
} Heir;

FuseGrouping *
fuse_grouping_create(List *keys, List *equalities, List *functions, Size limit,
					 double estimated_groups, FuseKeyPool *pool)
{
	FuseGrouping *grouping = palloc0(sizeof(FuseGrouping));
	Size key_size;
	Size state_size = 0;
	int faster_alone = 0;

	grouping->context = CurrentMemoryContext;
	grouping->keys = fuse_keys_create(keys, equalities);
	grouping->keys->pool = pool;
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
		if (fuse_function_collects(grouping->functions[i]))
			grouping->collectors = lappend_int(grouping->collectors, i);
		faster_alone += fuse_function_is_faster_alone(grouping->functions[i]);
	}
	grouping->may_divide = faster_alone >= MIN_DIVIDED_FUNCTIONS || grouping->collectors != NIL;

	/* The buffers of the partitions' files take at most a quarter. */
	limit = Max(limit, MIN_LIMIT);
	grouping->partition_bits =
		Min(pg_leftmost_one_pos64(Max(limit / 4 / BLCKSZ, 4)), FUSE_MAX_PARTITION_BITS);
	grouping->limit = limit - Min((Size) BLCKSZ << grouping->partition_bits, limit / 4);
	grouping->table =
		fuse_group_table_create(grouping->keys, state_size, grouping->limit, estimated_groups);
	fuse_store_init(&grouping->store, grouping->table->state_context);

	grouping->records = palloc(FUSE_BATCH_ROWS * key_size);
	grouping->groups = palloc0(FUSE_BATCH_ROWS * sizeof(uint32));
	grouping->found = palloc(FUSE_BATCH_ROWS * sizeof(uint32));
	initStringInfo(&grouping->chunk);
	return grouping;
}

void
fuse_grouping_add_heir(FuseGrouping *grouping, FuseGrouping *coarser, List *keys)
{
	Heir *heir = palloc(sizeof(Heir));

	*heir = (Heir){coarser, keys, palloc(list_length(keys) * sizeof(FuseVector)),
				   palloc(list_length(keys) * sizeof(FuseVector *))};
	for (int i = 0; i < list_length(keys); i++)
		heir->vectors[i] = &heir->decoded[i];
	grouping->heirs = lappend(grouping->heirs, heir);
}

void
fuse_grouping_make_transient(FuseGrouping *grouping)
{
	grouping->is_transient = true;
}

void
fuse_grouping_join(FuseGrouping *grouping, const FuseExchange *exchange)
{
	grouping->exchange = *exchange;
}

/* ---- Input ---- */

static void
decode_key(FuseGrouping *grouping, int key, uint32 first, int count, const FuseSelection *selection,
		   FuseVector *vector)
{
	FuseGroupTable *table = grouping->table;

	fuse_keys_decode(grouping->keys, key, table->groups.data + first * table->stride, table->stride,
					 count, selection, vector);
}

/* Merges some consecutive groups into those of an heir. */
static void
hand_down_groups(FuseGrouping *grouping, const Heir *heir, uint32 first, const FuseSelection *all)
{
	for (int i = 0; i < list_length(heir->keys); i++)
		decode_key(grouping, list_nth_int(heir->keys, i), first, all->count, all,
				   &heir->decoded[i]);
	fuse_grouping_find(heir->grouping, heir->vectors, all);
	for (int i = 0; i < grouping->nfunctions; i++)
	{
		FuseStates from = states_of(grouping, i);
		FuseStates to = states_of(heir->grouping, i);

		fuse_function_combine(grouping->functions[i], &to, heir->grouping->groups, &from, first,
							  all->count);
	}
}

static void
hand_down(FuseGrouping *grouping)
{
	uint32 total = grouping->table->count;
	FuseSelection all;
	ListCell *cell;

	check_stack_depth();
	for (uint32 first = 0; grouping->heirs != NIL && first < total; first += FUSE_BATCH_ROWS)
	{
		CHECK_FOR_INTERRUPTS();
		fuse_selection_fill(&all, Min(total - first, FUSE_BATCH_ROWS), NULL);
		foreach(cell, grouping->heirs)
			hand_down_groups(grouping, lfirst(cell), first, &all);
	}
}

/* Flushes the table if it is full, or larger than is useful. */
static void
make_room(FuseGrouping *grouping)
{
	uint32 count = grouping->table->count;

	if (count >= TRIAL_GROUPS && count > grouping->rows * POOR_GROUPS_PER_ROW &&
		(grouping->exchange.shared != NULL || grouping->writing != NULL || grouping->is_transient))
		grouping->reduces_poorly = true;
	if (!fuse_grouping_is_full(grouping) &&
		!(grouping->reduces_poorly && count > SMALL_TABLE_GROUPS))
		return;

	if (grouping->blind_flushes > 0)
		grouping->blind_flushes--;
	else if (grouping->reduces_poorly && count > grouping->rows * FUTILE_GROUPS_PER_ROW)
		grouping->blind_flushes = BLIND_FLUSHES;
	hand_down(grouping);
	if (!grouping->is_transient)
		fuse_grouping_flush(grouping);
	clear_table(grouping, grouping->reduces_poorly ? FLUSH_GROUPS : count);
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

/* Looks up only the first row of each run, if the rows come in runs. */
static bool
find_by_runs(FuseGrouping *grouping, const FuseVector *const *keys, const FuseSelection *selection)
{
	if (grouping->table->count < MIN_GROUPS_FOR_RUNS && grouping->writing == NULL)
		return false;
	if (grouping->runs == NULL)
		grouping->runs = MemoryContextAlloc(grouping->context, sizeof(FuseKeyRuns));
	if (!fuse_key_runs_find(grouping->runs, keys, grouping->keys->count, selection))
		return false;
	grouping->rows += grouping->runs->heads.count;
	find_by_hash(grouping, keys, &grouping->runs->heads, grouping->found);
	fuse_key_runs_spread(grouping->runs, grouping->found, selection, grouping->groups);
	return true;
}

static void
find_by_rows(FuseGrouping *grouping, const FuseVector *const *keys, const FuseSelection *selection)
{
	int count = selection->count;
	FuseSelection unknown;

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
fuse_grouping_find(FuseGrouping *grouping, const FuseVector *const *keys,
				   const FuseSelection *selection)
{
	make_room(grouping);
	grouping->nfound = selection->count;
	grouping->are_divided = false;
	if (grouping->keys->count == 0)
	{
		if (grouping->table->count == 0)
			fuse_group_table_find(grouping->table, &(uint64){0}, 1, grouping->found);
	}
	else if (!find_by_runs(grouping, keys, selection))
		find_by_rows(grouping, keys, selection);
}

/* Divides the rows among their groups, unless they are only some of those found or it doesn't pay. */
static bool
divide_rows(FuseGrouping *grouping, const FuseSelection *selection)
{
	uint32 ngroups = grouping->table->count;
	const uint32 *groups = grouping->groups;
	uint16 *ends[MAX_DIVIDED_GROUPS];
	int count = selection->count;

	if (!grouping->may_divide || count < grouping->nfound || ngroups > MAX_DIVIDED_GROUPS ||
		count < ngroups * MIN_DIVIDED_ROWS)
		return false;
	if (grouping->are_divided)
		return true;
	if (grouping->rows_by_group == NULL)
		grouping->rows_by_group =
			MemoryContextAlloc(grouping->context, MAX_DIVIDED_GROUPS * sizeof(FuseSelection));

	for (uint32 group = 0; group < ngroups; group++)
		ends[group] = grouping->rows_by_group[group].rows;
	for (int i = 0; i < count; i++)
	{
		uint16 row = selection->rows[i];

		*ends[groups[row]]++ = row;
	}
	for (uint32 group = 0; group < ngroups; group++)
		grouping->rows_by_group[group].count =
			(int) (ends[group] - grouping->rows_by_group[group].rows);
	grouping->are_divided = true;
	return true;
}

void
fuse_grouping_add(FuseGrouping *grouping, int n, const FuseVector *arguments,
				  const FuseSelection *selection)
{
	FuseFunction *function = grouping->functions[n];
	FuseStates states = states_of(grouping, n);

	if (grouping->keys->count == 0)
		fuse_function_add(function, &states, NULL, arguments, selection);
	else if (!fuse_function_is_faster_alone(function) || !divide_rows(grouping, selection))
		fuse_function_add(function, &states, grouping->groups, arguments, selection);
	else
	{
		states.count = 1;
		for (uint32 group = 0; group < grouping->table->count; group++)
		{
			fuse_function_add(function, &states, NULL, arguments, &grouping->rows_by_group[group]);
			states.base += states.stride;
		}
	}
}

void
fuse_grouping_end_input(FuseGrouping *grouping)
{
	measure_memory(grouping);
	hand_down(grouping);
	if (grouping->is_transient)
		fuse_grouping_reset(grouping);
	else if (grouping->writing != NULL || grouping->exchange.shared != NULL)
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
fuse_grouping_key(FuseGrouping *grouping, int key, const FuseSelection *selection,
				  FuseVector *vector)
{
	decode_key(grouping, key, grouping->first, grouping->count, selection, vector);
}

void
fuse_grouping_result(FuseGrouping *grouping, int n, FuseFunction *function,
					 const FuseSelection *selection, FuseVector *vector)
{
	FuseStates states = states_of(grouping, n);

	fuse_function_finish(function, &states, grouping->first, grouping->count, selection, vector);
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
	ReScanExprContext(&grouping->store.callbacks);
	fuse_store_close(&grouping->store);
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
	return (FuseUsage){grouping->usage.peak_memory,
					   grouping->usage.spilled + grouping->store.spilled};
}
