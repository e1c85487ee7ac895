/*
 * calls.h
 *		The calls of an aggregation, arranged so that they share what they can.
 *
 * Calls with the same arguments, FILTER and DISTINCT are a call set, and those in a set often need only
 * one state between them, as sum(x), avg(x) and count(x) do.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_CALLS_H
#define FUSE_EXECUTOR_AGGREGATE_CALLS_H

#include "executor/aggregate/function/function.h"
#include "expr/expression.h"

typedef struct FuseCall
{
	FuseFunction *function;
	int state;		 /* the number of the owner whose states it is finished from */
	bool is_general; /* then it can fail for any group */

	/* Private. */
	List *direct;
	FuseVector *direct_vectors;
} FuseCall;

typedef struct FuseCallSet
{
	List *arguments;  /* expressions */
	List *equalities; /* their operators, if only distinct rows are to be added; else NIL */
	List *states;	  /* the numbers of its owners */
	bool is_copied;	  /* many groups may keep the arguments' values */

	/* Of the latest batch.  The vectors are defined only if a row is selected. */
	const FuseSelection *selection;
	FuseVector *vectors;

	/* Private. */
	struct Filter *filter;
	List *operands;
} FuseCallSet;

typedef struct FuseCalls
{
	int count;
	FuseCall *calls;
	List *sets;
	List *owners;	 /* the FuseFunctions that have states */
	bool needs_rows; /* a group's results can't be derived from the states of its parts */

	/* Private. */
	PlanState *parent;
	List *filters;
	List *expressions;
} FuseCalls;

/* Whether a call can be computed, with its arguments and FILTER. */
extern bool fuse_call_is_possible(Aggref *call);

/* Arranges a list of Aggrefs, in CurrentMemoryContext.  A group is expected to have so many rows. */
extern FuseCalls *fuse_calls_create(List *aggrefs, PlanState *parent, bool has_keys,
									double rows_per_group);

/* Sets the selection and the vectors of each set. */
extern void fuse_calls_evaluate(FuseCalls *calls, FuseBatch *batch);

/* Evaluates a call's direct arguments, if it has any, over the keys of finished groups. */
extern void fuse_call_prepare(FuseCall *call, FuseBatch *groups);

/* Call at a rescan. */
extern void fuse_calls_reset(FuseCalls *calls);

#endif /* FUSE_EXECUTOR_AGGREGATE_CALLS_H */
