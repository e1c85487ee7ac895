/*
 * cost.c
 *		Storing a row costs several times what looking one up does, and both cost more once the table has
 *		left the processor's cache.  The figures are nanoseconds.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/join/join.h"
#include "planner/input_cost.h"
#include "planner/join/cost.h"

#define SETUP_TIME 20000

/* For each row, each of its keys and each of its bytes, and for a cache miss. */
#define BUILD_ROW_TIME 4
#define BUILD_KEY_TIME 2
#define BUILD_BYTE_TIME 0.35
#define BUILD_MISS_TIME 8
#define PROBE_ROW_TIME 1
#define PROBE_KEY_TIME 1
#define PROBE_MISS_TIME 5
#define SPILL_ROW_TIME 15
#define SPILL_BYTE_TIME 1.2

#define PAIR_TIME 2

/* Half the lookups in a table of this size miss the cache. */
#define HALF_MISSED_BYTES (8.0 * 1024 * 1024)

static double
table_bytes(const FuseJoinSize *size)
{
	return size->build_rows * (size->build_width + FUSE_JOIN_INDEX_BYTES);
}

static double
missed_share(const FuseJoinSize *size)
{
	return table_bytes(size) / (table_bytes(size) + HALF_MISSED_BYTES);
}

static double
spill_time(const FuseJoinSize *size, double width, int processes)
{
	bool spills = table_bytes(size) > (double) get_hash_memory_limit() * processes;

	return spills ? SPILL_ROW_TIME + SPILL_BYTE_TIME * width : 0;
}

Cost
fuse_join_build_cost(const FuseJoinSize *size, int processes)
{
	double row = BUILD_ROW_TIME + BUILD_KEY_TIME * size->nkeys +
				 BUILD_BYTE_TIME * size->build_width + BUILD_MISS_TIME * missed_share(size) +
				 spill_time(size, size->build_width, processes);

	return fuse_cost_of_time(SETUP_TIME + size->build_rows * row);
}

Cost
fuse_join_probe_cost(const FuseJoinSize *size, int processes)
{
	double row = PROBE_ROW_TIME + PROBE_KEY_TIME * size->nkeys +
				 PROBE_MISS_TIME * missed_share(size) +
				 spill_time(size, size->probe_width, processes);

	return fuse_cost_of_time(size->probe_rows * row + fuse_join_pairs(size) * PAIR_TIME);
}
