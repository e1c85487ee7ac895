/*
 * stand_in.h
 *		Making operators in a finished plan.
 */
#ifndef FUSE_PLANNER_STAND_IN_H
#define FUSE_PLANNER_STAND_IN_H

#include "executor/operator.h"

/* Whether vectors can hold the values of some expressions or target entries. */
extern bool fuse_columns_fit_vectors(List *exprs);

/* A target list that refers to each entry of another. */
extern List *fuse_refer_to(List *tlist, int varno);

/* An operator in a stock node's place, which reads the same child and passes its columns on. */
extern CustomScan *fuse_stand_in(const Plan *stock, const FuseOperatorMethods *methods);

/* One above a node, which is expected to read all of its rows and to pass none on. */
extern CustomScan *fuse_stand_above(Plan *child, int node_id, const FuseOperatorMethods *methods);

#endif /* FUSE_PLANNER_STAND_IN_H */
