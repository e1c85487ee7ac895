/*
 * grouping_internal.h
 *		The state of a grouping, shared by grouping.c and grouping_partitions.c.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_GROUPING_INTERNAL_H
#define FUSE_EXECUTOR_AGGREGATE_GROUPING_INTERNAL_H

#include "executor/executor.h"

#include "executor/aggregate/grouping.h"
#include "rows/code_map.h"
#include "rows/group_table.h"
#include "rows/key_runs.h"

/* So many groups are sorted into partitions at a time, and stay in the cache meanwhile. */
#define FLUSH_GROUPS 16384

/* A set of partitions, and the leading hash bits that their groups have been divided by. */
typedef struct Level
{
	FusePartitions *partitions;
	FusePartitionReader *reader;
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
	FuseStateStore store;
	List *collectors; /* the numbers of the functions whose states keep their rows */
	List *heirs;
	bool is_transient;
	bool may_divide; /* enough functions are faster for one group at a time */

	Size limit;
	int partition_bits;
	FuseExchange exchange; /* all NULL if there is none */
	FuseUsage usage;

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
	FuseKeyRuns *runs;
	int nfound;					  /* the rows last found */
	FuseSelection *rows_by_group; /* those rows, if "are_divided" */
	bool are_divided;
	StringInfoData chunk;
};

/* The states of a function. */
static inline FuseStates
states_of(FuseGrouping *grouping, int function)
{
	const FuseGroupTable *table = grouping->table;

	return (FuseStates){table->groups.data + grouping->state_offsets[function], table->stride,
						table->count, table->state_context, &grouping->store};
}

/* The memory in use, whose peak it notes. */
static inline Size
measure_memory(FuseGrouping *grouping)
{
	Size memory = fuse_group_table_memory(grouping->table) + grouping->shared_memory;

	grouping->usage.peak_memory = Max(grouping->usage.peak_memory, memory);
	return memory;
}

static inline void
clear_table(FuseGrouping *grouping, uint32 expected)
{
	ReScanExprContext(&grouping->store.callbacks);
	fuse_group_table_clear(grouping->table, expected);
	if (grouping->codes != NULL)
		fuse_code_map_forget(grouping->codes);
	grouping->rows = 0;
}

/* In grouping_partitions.c */
extern bool fuse_grouping_is_full(FuseGrouping *grouping);
extern void fuse_grouping_flush(FuseGrouping *grouping);
extern void fuse_grouping_end_writing(FuseGrouping *grouping);
extern void fuse_grouping_merge(FuseGrouping *grouping);
extern void fuse_grouping_close_partitions(FuseGrouping *grouping);

#endif /* FUSE_EXECUTOR_AGGREGATE_GROUPING_INTERNAL_H */
