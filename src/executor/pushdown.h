/*
 * pushdown.h
 *		Telling the operators in a started plan which rows a node above them would discard.
 *
 * That node still does its whole job, so an operator that keeps such a row is only slower.
 */
#ifndef FUSE_EXECUTOR_PUSHDOWN_H
#define FUSE_EXECUTOR_PUSHDOWN_H

#include "executor/operator.h"

/*
 * Offers a join's keys to the operators that a column of a node's result comes from.
 *
 * A scan drops only some of the rows that fail a filter, as it sees fit.  So an operator that makes one
 * row from several, and pushes a filter on, must also keep it, or its quals could meet a row that was
 * made from a part of them.  One that keeps rows across rescans must drop them when the filter changes.
 */
extern void fuse_push_filter(PlanState *node, AttrNumber resno, const FuseKeyFilter *filter);

/* Links a Sort to the operators under it, which will drop the rows that can't be within its bound. */
extern void fuse_push_bound(SortState *sort);

#endif /* FUSE_EXECUTOR_PUSHDOWN_H */
