/*
 * cost.h
 *		What a Fuse Join costs, apart from its inputs.
 */
#ifndef FUSE_PLANNER_JOIN_COST_H
#define FUSE_PLANNER_JOIN_COST_H

#include "nodes/nodes.h"

typedef struct FuseJoinSize
{
	double probe_rows;
	double build_rows;
	double probe_width; /* in bytes */
	double build_width;
	int nkeys;
	double rows; /* of the result */
} FuseJoinSize;

/* The cost until the table is built, and that of the rest.  So many processes pool their memory. */
extern Cost fuse_join_build_cost(const FuseJoinSize *size, int processes);
extern Cost fuse_join_probe_cost(const FuseJoinSize *size, int processes);

/* The pairs of rows that meet the join's conditions other than its keys. */
static inline double
fuse_join_pairs(const FuseJoinSize *size)
{
	return size->nkeys > 0 ? size->rows : size->probe_rows * size->build_rows;
}

#endif /* FUSE_PLANNER_JOIN_COST_H */
