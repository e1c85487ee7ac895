/*
 * common.h
 *		Finding the parts of expressions that are worth computing only once.
 */
#ifndef FUSE_EXPR_COMMON_H
#define FUSE_EXPR_COMMON_H

#include "nodes/pg_list.h"

/*
 * The largest such parts of some expressions or aggregate calls.  Each is supported on vectors, and would be
 * evaluated for every row anyway.
 */
extern List *fuse_common_parts(List *exprs);

#endif /* FUSE_EXPR_COMMON_H */
