/*
 * lookup.h
 *		Fuse Lookup, which serves the repeated scans of a correlated subquery from a hash table.
 *
 * The plan is a CustomScan over two Fuse Scans of one table, with the columns of its scan tuple.  The first
 * has the equalities of custom_exprs, "column = value of the outer query", among its quals.  The second has
 * only the quals that are the same for every pass.  plan.qual has all the rest, and the equalities again.
 */
#ifndef FUSE_EXECUTOR_LOOKUP_LOOKUP_H
#define FUSE_EXECUTOR_LOOKUP_LOOKUP_H

#include "executor/operator.h"

#define FUSE_LOOKUP_NAME "Fuse Lookup"

extern const FuseOperatorMethods fuse_lookup_methods;

#endif /* FUSE_EXECUTOR_LOOKUP_LOOKUP_H */
