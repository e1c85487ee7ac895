/*
 * input.h
 *		Taking the rows of any plan as batches.
 */
#ifndef FUSE_EXECUTOR_INPUT_H
#define FUSE_EXECUTOR_INPUT_H

#include "executor/operator.h"

typedef struct FuseInput FuseInput;

/*
 * Starts one of an operator's custom_plans, or its left or right tree, and returns the input that reads
 * it.  None of the plan's columns may be a cstring.
 */
extern FuseInput *fuse_input_begin(FuseOperator *parent, Plan *plan, int eflags);

/* Takes over a node that has been started, and that nobody else may execute from then on. */
extern FuseInput *fuse_input_create(PlanState *node);

extern PlanState *fuse_input_node(const FuseInput *input);

/*
 * The next batch, with the columns of the node's target list, or NULL.  It has a row, and lasts until
 * the next call.
 */
extern FuseBatch *fuse_input_next(FuseInput *input);

/* Starts again, and sees to the node's rescan. */
extern void fuse_input_rescan(FuseInput *input);

/* The child of a Result or a Subquery Scan, whose rows it filters and projects; or NULL. */
extern PlanState *fuse_relayed_node(PlanState *node);

#endif /* FUSE_EXECUTOR_INPUT_H */
