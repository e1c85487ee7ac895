/*
 * scan.h
 *		Fuse Scan, which takes the place of a sequential scan of a fuse table.
 *
 * The plan is a CustomScan that keeps every qual in plan.qual; the executor divides them.  One that
 * reads the past has its point in custom_exprs.
 */
#ifndef FUSE_EXECUTOR_SCAN_SCAN_H
#define FUSE_EXECUTOR_SCAN_SCAN_H

#include "executor/operator.h"

#define FUSE_SCAN_NAME "Fuse Scan"

/* The members of the plan's custom_private.  Citus crashes on any plan whose first one is NIL. */
typedef enum FuseScanPrivate
{
	FUSE_SCAN_UNDER_CURSOR,	 /* a Boolean: WHERE CURRENT OF may ask for the current row */
	FUSE_SCAN_MOVABLE_QUALS, /* an integer list, for fuse_filter_create() */
	FUSE_SCAN_PARENT		 /* a list of one Oid, from fuse_past_parent() */
} FuseScanPrivate;

extern const FuseOperatorMethods fuse_scan_methods;

static inline bool
fuse_is_scan(const PlanState *node)
{
	return fuse_is_operator(node) && ((const FuseOperator *) node)->methods == &fuse_scan_methods;
}

/*
 * Gives a summary to each Fuse Scan that hands batches to a node's input, if statistics can answer
 * these calls.  They must be all that the node computes, and it must have no keys.
 */
extern void fuse_scan_summarize(PlanState *child, List *calls);

/* Has those scans skip their quals for a block whose statistics show that every row passes. */
extern void fuse_scan_trust_bounds(PlanState *child);

/* The rows that have reached a Fuse Scan's quals, in all passes. */
extern int64 fuse_scan_rows_tested(const PlanState *node);

/*
 * Whether a rescan of a Fuse Scan, with the same parameters, is known to pass the same rows as
 * before.
 */
extern bool fuse_scan_is_current(PlanState *node);

#endif /* FUSE_EXECUTOR_SCAN_SCAN_H */
