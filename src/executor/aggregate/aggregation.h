/*
 * aggregation.h
 *		Grouping and aggregating: batches of rows go in, and batches of finished groups come out.
 *
 * It keeps within hash_mem by spilling.  The processes of a parallel plan each add their own rows,
 * and then divide the groups among them, so that every group comes out once, in one process.  None
 * waits for another once it has returned a group.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_AGGREGATION_H
#define FUSE_EXECUTOR_AGGREGATE_AGGREGATION_H

#include "executor/operator.h"

typedef struct FuseAggregation FuseAggregation;

/* Whether an expression can be a key, given the equality operator that groups it. */
extern bool fuse_aggregation_accepts_key(Expr *key, Oid equality);

/*
 * Makes the aggregation that an operator's plan describes, in CurrentMemoryContext, cheaply enough for
 * EXPLAIN.  The batches that come out are of its scan tuples.  A set without keys always has one group.
 */
extern FuseAggregation *fuse_aggregation_create(FuseOperator *op, double estimated_rows);

/*
 * Call before taking the first row of a pass.  False for a parallel worker that comes after the
 * others have consumed the input: it must add nothing.
 */
extern bool fuse_aggregation_begin(FuseAggregation *aggregation);

extern void fuse_aggregation_add(FuseAggregation *aggregation, FuseBatch *batch);

/* The next groups, or NULL.  The first call ends the input.  The batch lasts until the next. */
extern FuseBatch *fuse_aggregation_next(FuseAggregation *aggregation);

/* Forgets this process's part of the pass, and closes its files.  Also call it at the end. */
extern void fuse_aggregation_reset(FuseAggregation *aggregation);

/* Lets go of the operator's team, and so ends the pass. */
extern void fuse_aggregation_detach(FuseAggregation *aggregation);

#endif /* FUSE_EXECUTOR_AGGREGATE_AGGREGATION_H */
