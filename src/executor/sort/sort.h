/*
 * sort.h
 *		The plans of Fuse Sort and Fuse Unique.
 *
 * Each reads its left tree, whose columns are its scan tuple.  The first member of custom_private is the
 * stock node that it stands for, of which only the keys count.
 */
#ifndef FUSE_EXECUTOR_SORT_SORT_H
#define FUSE_EXECUTOR_SORT_SORT_H

#include "executor/operator.h"

#define FUSE_SORT_NAME "Fuse Sort"
#define FUSE_UNIQUE_NAME "Fuse Unique"

/*
 * A parallel-aware Fuse Sort returns its rows in buckets, by the hash of some keys.  Each is in order,
 * and comes from one process.
 */
typedef enum FuseSortPrivate
{
	FUSE_SORT_KEYS,			/* a Sort */
	FUSE_SORT_OFFSET,		/* an Integer: how many rows to leave out at the start */
	FUSE_SORT_HASH_COLUMNS, /* attribute numbers */
	FUSE_SORT_HASH_EQUALITIES
} FuseSortPrivate;

extern const FuseOperatorMethods fuse_sort_methods;
extern const FuseOperatorMethods fuse_unique_methods;

/* Lets a Fuse Sort drop rows that a Unique, which reads it, would. */
extern void fuse_sort_serve_unique(FuseOperator *op, const Unique *unique);

/* For explain(): shows some columns of the scan tuple. */
extern void fuse_explain_columns(FuseOperator *op, const char *label, const AttrNumber *attnums,
								 int count, List *context, ExplainState *es);

#endif /* FUSE_EXECUTOR_SORT_SORT_H */
