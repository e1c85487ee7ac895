/*
 * internal.h
 *		The two sources of made-up statistics.
 */
#ifndef FUSE_PLANNER_STATISTICS_INTERNAL_H
#define FUSE_PLANNER_STATISTICS_INTERNAL_H

#include "utils/array.h"

#include "planner/statistics/statistics.h"

typedef struct ColumnSummary
{
	double distinct; /* values other than NULL; 0 if unknown */
	double null_fraction;
	ArrayType *histogram; /* or NULL */
	Oid less;			  /* the operator that orders it */
} ColumnSummary;

/* For a column of a subquery or a WITH query.  False if we know no more than the planner. */
extern bool fuse_summarize_derived(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum,
								   ColumnSummary *summary);

/* For a column of a fuse table.  It reads no block unless it is to sample them. */
extern bool fuse_summarize_stored(Oid relid, AttrNumber attnum, bool sample,
								  ColumnSummary *summary);

#endif /* FUSE_PLANNER_STATISTICS_INTERNAL_H */
