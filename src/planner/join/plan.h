/*
 * plan.h
 *		What a Fuse Join is to compute, and its plan node.
 */
#ifndef FUSE_PLANNER_JOIN_PLAN_H
#define FUSE_PLANNER_JOIN_PLAN_H

#include "nodes/pathnodes.h"

#include "executor/join/join.h"

typedef struct FuseJoinSpec
{
	FuseJoinType type;
	List *columns; /* of the scan tuple */
	List *equalities;
	List *join_quals;
	List *other_quals;
} FuseJoinSpec;

/* Describes a join by these clauses, or returns NULL if Fuse Join can't do it. */
extern FuseJoinSpec *fuse_join_describe(PlannerInfo *root, RelOptInfo *join, RelOptInfo *probe,
										RelOptInfo *build, FuseJoinType type, List *clauses);

/* Makes a path that has only its node's own fields, and its children. */
extern CustomPath *fuse_join_path(const FuseJoinSpec *spec, Path *probe, Path *build);

#endif /* FUSE_PLANNER_JOIN_PLAN_H */
