/*
 * statistics.h
 *		Statistics for the columns that the planner has none for.
 */
#ifndef FUSE_PLANNER_STATISTICS_STATISTICS_H
#define FUSE_PLANNER_STATISTICS_STATISTICS_H

#include "utils/selfuncs.h"

/* What is kept while one statement is planned.  All but the context starts as zeros. */
typedef struct FuseStatistics
{
	MemoryContext context; /* lasts as long */
	bool reads_fuse_table;
	List *columns; /* those that have been worked out */
} FuseStatistics;

/* Hears of each table that the planner opens. */
extern void fuse_statistics_note_table(Oid relid);

/* For get_relation_stats_hook: false leaves the column to the planner. */
extern bool fuse_statistics_supply(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
								   VariableStatData *variable);

#endif /* FUSE_PLANNER_STATISTICS_STATISTICS_H */
