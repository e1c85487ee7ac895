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

/* Whether a call can be computed, with its argument, FILTER and DISTINCT. */
extern bool fuse_aggregation_accepts_call(Aggref *call);

/*
 * Makes an aggregation in CurrentMemoryContext, cheaply enough for EXPLAIN.  The Vars of the keys
 * and calls are columns of the batches that go in.  Those that come out have the keys and then the
 * calls, as the operator's scan tuple does.  Without keys there is always one group.
 */
extern FuseAggregation *fuse_aggregation_create(FuseOperator *op, List *keys, List *equalities,
												List *calls, double estimated_groups);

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
