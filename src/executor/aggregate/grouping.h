/*
 * grouping.h
 *		The groups of one list of keys with their functions' states, within a limit of memory.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_GROUPING_H
#define FUSE_EXECUTOR_AGGREGATE_GROUPING_H

#include "executor/aggregate/function/function.h"
#include "executor/team.h"
#include "rows/key_pool.h"

typedef struct FuseGrouping FuseGrouping;

/*
 * Makes a grouping by these expressions, with a list of FuseFunctions, in CurrentMemoryContext.  The pool
 * may be emptied only when the grouping has been reset.
 */
extern FuseGrouping *fuse_grouping_create(List *keys, List *equalities, List *functions, Size limit,
										  double estimated_groups, FuseKeyPool *pool);

/*
 * Has a grouping hand its groups down to another, which then needs no rows.  That has the same functions,
 * and its i-th key is this one's keys[i].  Its input must end after this one's.
 */
extern void fuse_grouping_add_heir(FuseGrouping *grouping, FuseGrouping *coarser, List *keys);

/* Has it do nothing else with its groups, and so return none. */
extern void fuse_grouping_make_transient(FuseGrouping *grouping);

/* From the next pass on, groups are merged with those of other processes. */
extern void fuse_grouping_join(FuseGrouping *grouping, const FuseExchange *exchange);

/* Ends that, and gives up the groups that have yet to be merged. */
extern void fuse_grouping_leave(FuseGrouping *grouping);

/* ---- Input ---- */

/* Finds or makes the groups of the selected rows, of which there is one at least. */
extern void fuse_grouping_find(FuseGrouping *grouping, const FuseVector *const *keys,
							   const FuseSelection *selection);

/* Adds some of the rows last found to their groups' states of one function. */
extern void fuse_grouping_add(FuseGrouping *grouping, int function, const FuseVector *arguments,
							  const FuseSelection *selection);

/* Ends this process's input.  With an exchange, all must have done so before any goes on. */
extern void fuse_grouping_end_input(FuseGrouping *grouping);

/* ---- Output ---- */

/* Moves to the next finished groups, and returns how many they are; 0 at the end. */
extern int fuse_grouping_next(FuseGrouping *grouping);

/* One of their keys.  It lasts until the next groups. */
extern void fuse_grouping_key(FuseGrouping *grouping, int key, const FuseSelection *selection,
							  FuseVector *vector);

/* Their results for a function that is, or shares the states of, the grouping's n-th. */
extern void fuse_grouping_result(FuseGrouping *grouping, int n, FuseFunction *function,
								 const FuseSelection *selection, FuseVector *vector);

/* Forgets the pass, frees its memory and closes its files. */
extern void fuse_grouping_reset(FuseGrouping *grouping);

/* What this process has used, in all passes. */
extern FuseUsage fuse_grouping_usage(const FuseGrouping *grouping);

#endif /* FUSE_EXECUTOR_AGGREGATE_GROUPING_H */
