/*
 * sort.h
 *		Planning Fuse Sort, Fuse Window and Fuse Unique.
 */
#ifndef FUSE_PLANNER_SORT_SORT_H
#define FUSE_PLANNER_SORT_SORT_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* Registers the nodes. */
extern void fuse_sort_init(void);

/* Adds the paths for windows, DISTINCT ON and ORDER BY that count on them. */
extern void fuse_add_sort_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input_rel,
								RelOptInfo *rel);

/* Puts them in the place of stock nodes, in a plan that was made with these cursor options. */
extern void fuse_replace_sorts(PlannedStmt *statement, int options);

#endif /* FUSE_PLANNER_SORT_SORT_H */
