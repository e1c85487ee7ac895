/*
 * input_cost.h
 *		What it costs to take the rows of a path through an input.
 */
#ifndef FUSE_PLANNER_INPUT_COST_H
#define FUSE_PLANNER_INPUT_COST_H

#include "nodes/pathnodes.h"
#include "optimizer/optimizer.h"

/* An expression on vectors, as a fraction of its cost on rows. */
#define FUSE_VECTOR_FRACTION 0.2

/* The cost of so many nanoseconds.  We take cpu_operator_cost for 10. */
static inline Cost
fuse_cost_of_time(double nanoseconds)
{
	return nanoseconds / 10 * cpu_operator_cost;
}

/* How many processes' worth of work a partial path gets, by core's rule for the leader's part. */
extern double fuse_parallel_divisor(int workers);

/* Whether a query may be asked for only some of its rows, and then have to make no others. */
extern bool fuse_query_may_stop(const PlannerInfo *root);

/* The paths that a path reads. */
extern List *fuse_path_children(Path *path);

/* Whether it reads some table otherwise than from end to end, or, if asked, has a parameterized part. */
extern bool fuse_path_uses_index(Path *path, bool or_parameters);

/*
 * Whether a path's rows come from an operator, by whatever way; or those of some path of a relation.
 * Queries on other tables keep their plans.
 */
extern bool fuse_path_reads_batches(Path *path);
extern bool fuse_rel_reads_batches(const RelOptInfo *rel);

/* Whether vectors can supply all that a target computes. */
extern bool fuse_input_can_compute(const PathTarget *target);

/*
 * Whether expressions use a column of type "record".  EXPLAIN can find the names of its fields only through
 * stock nodes, so it must not be in the scan tuple of an operator.
 */
extern bool fuse_uses_record_column(List *exprs);

/*
 * The share of a path's rows that an input would get as batches, and what it would all cost then.
 */
extern double fuse_batched_share(Path *path);
extern Cost fuse_input_cost(Path *path);

/* Whether a path is the better input: it has fewer disabled nodes, or as many and costs less. */
extern bool fuse_input_is_cheaper(Path *path, Path *other);

#endif /* FUSE_PLANNER_INPUT_COST_H */
