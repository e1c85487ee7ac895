/*
 * aggregate.h
 *		Fuse Aggregate, which groups and aggregates batches.
 *
 * The plan is a CustomScan with one child.  Its scan tuple is a finished group: the keys, and then
 * the aggregate calls.  HAVING is its qual.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_AGGREGATE_H
#define FUSE_EXECUTOR_AGGREGATE_AGGREGATE_H

#include "executor/operator.h"

#define FUSE_AGGREGATE_NAME "Fuse Aggregate"

/* The members of the plan's custom_private.  Their Vars are the columns of the child. */
typedef enum FuseAggregatePrivate
{
	FUSE_AGGREGATE_GROUPS, /* a Float: the estimate for all processes together, before HAVING */
	FUSE_AGGREGATE_KEYS,
	FUSE_AGGREGATE_EQUALITIES, /* an Oid list: the operator of each key */
	FUSE_AGGREGATE_CALLS
} FuseAggregatePrivate;

extern const FuseOperatorMethods fuse_aggregate_methods;

#endif /* FUSE_EXECUTOR_AGGREGATE_AGGREGATE_H */
