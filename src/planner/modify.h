/*
 * modify.h
 *		Planning Fuse Modify.
 */
#ifndef FUSE_PLANNER_MODIFY_H
#define FUSE_PLANNER_MODIFY_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

extern void fuse_modify_init(void);

/* Whether a statement changes rows, and nothing in it could tell if it did so a batch at a time. */
extern bool fuse_modify_before_planning(Query *parse);

/* Adds the node to the plan of such a statement, if it suits. */
extern void fuse_modify_after_planning(PlannedStmt *statement);

#endif /* FUSE_PLANNER_MODIFY_H */
