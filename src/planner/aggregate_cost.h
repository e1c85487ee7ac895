/*
 * aggregate_cost.h
 *		Which inputs suit a Fuse Aggregate, and what it costs.
 */
#ifndef FUSE_PLANNER_AGGREGATE_COST_H
#define FUSE_PLANNER_AGGREGATE_COST_H

#include "nodes/pathnodes.h"

/* What a Fuse Aggregate is to compute. */
typedef struct FuseAggregateSpec
{
	List *keys;
	List *input_keys;	 /* the same, as the input has them */
	List *equalities;	 /* an Oid list: the operator of each key */
	List *sets;			 /* lists of keys' numbers, the longer ones first */
	List *estimates;	 /* Floats: the groups of each set, and of all keys together */
	List *calls;		 /* Aggrefs */
	List *groupings;	 /* GroupingFuncs */
	List *grouping_keys; /* for each of those, the numbers of its keys */
	List *having;
	PathTarget *target;
	double groups; /* of all sets, before HAVING */
} FuseAggregateSpec;

/*
 * The path of a list that is cheapest to take as batches, among those that mostly read fuse tables,
 * or NULL.  It may lack computed columns of the relation's target that vectors can supply.
 */
extern Path *fuse_aggregate_choose_input(List *paths);

/* Sets the rows and costs of a path, whose other fields are filled in. */
extern void fuse_aggregate_cost(PlannerInfo *root, Path *path, Path *input,
								const FuseAggregateSpec *spec);

#endif /* FUSE_PLANNER_AGGREGATE_COST_H */
