/*
 * join.h
 *		Where Fuse Join enters a plan.
 */
#ifndef FUSE_PLANNER_JOIN_JOIN_H
#define FUSE_PLANNER_JOIN_JOIN_H

#include "nodes/pathnodes.h"

/* Registers the node, and defines its setting. */
extern void fuse_join_init(void);

/* Whether the joins of a query may be Fuse Joins. */
extern bool fuse_join_suits_query(PlannerInfo *root);

/* For set_rel_pathlist_hook, before any join is made. */
extern void fuse_join_name_row_identity(PlannerInfo *root, RelOptInfo *rel);

/* For join_search_hook.  It leaves to core what is none of our business. */
extern RelOptInfo *fuse_search_joins(PlannerInfo *root, int levels, List *rels);

/* For set_join_pathlist_hook. */
extern void fuse_add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer,
								RelOptInfo *inner, JoinType type, JoinPathExtraData *extra);

#endif /* FUSE_PLANNER_JOIN_JOIN_H */
