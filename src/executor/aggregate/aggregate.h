/*
 * aggregate.h
 *		Fuse Aggregate, which groups and aggregates batches.
 *
 * The plan is a CustomScan with one child.  Its scan tuple is a finished group: the keys, the
 * aggregate calls, and then the calls of GROUPING().  HAVING is its qual.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_AGGREGATE_H
#define FUSE_EXECUTOR_AGGREGATE_AGGREGATE_H

#include "executor/operator.h"

#define FUSE_AGGREGATE_NAME "Fuse Aggregate"

/*
 * The members of the plan's custom_private.  Their Vars are the columns of the child, but those of direct
 * arguments are the keys.
 */
typedef enum FuseAggregatePrivate
{
	FUSE_AGGREGATE_KEYS,	   /* one that is in no set is always NULL, and is not evaluated */
	FUSE_AGGREGATE_EQUALITIES, /* an Oid list: the operator of each key */
	FUSE_AGGREGATE_SETS,	   /* lists of keys' numbers, from 0; the longer ones first */
	FUSE_AGGREGATE_GROUPS,	   /* Floats: each set's estimate for all processes, before HAVING;
 * and last that for all keys together */
	FUSE_AGGREGATE_CALLS,
	FUSE_AGGREGATE_GROUPINGS /* for each GROUPING(), the numbers of its keys */
} FuseAggregatePrivate;

static inline List *
fuse_aggregate_member(const FuseOperator *op, FuseAggregatePrivate member)
{
	return list_nth(fuse_operator_plan(op)->custom_private, member);
}

extern const FuseOperatorMethods fuse_aggregate_methods;

#endif /* FUSE_EXECUTOR_AGGREGATE_AGGREGATE_H */
