/*
 * cte_scan.h
 *		Fuse CTE Scan, which reads the rows of a WITH query as batches.
 *
 * The plan is a CustomScan without children.  The WITH query is the InitPlan that core has made of it, and
 * depends on no parameter of an outer query.  A parallel-aware scan divides its rows among the processes.
 */
#ifndef FUSE_EXECUTOR_CTE_CTE_SCAN_H
#define FUSE_EXECUTOR_CTE_CTE_SCAN_H

#include "executor/operator.h"

#define FUSE_CTE_SCAN_NAME "Fuse CTE Scan"

/* The members of the plan's custom_private. */
typedef enum FuseCtePrivate
{
	FUSE_CTE_NAME,
	FUSE_CTE_PLAN_ID,
	FUSE_CTE_PARAMS, /* an integer list: the one through which stock scans share the rows, and ours */
	FUSE_CTE_COLUMNS /* another: the WITH query's column for each of the scan tuple */
} FuseCtePrivate;

extern const FuseOperatorMethods fuse_cte_scan_methods;

/* The WITH query that a stock CTE Scan or one of ours reads; NULL for any other node, and in a worker. */
extern PlanState *fuse_cte_source(PlanState *node);

#endif /* FUSE_EXECUTOR_CTE_CTE_SCAN_H */
