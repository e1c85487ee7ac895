/*
 * projection.h
 *		A batch whose columns are expressions over those of another.
 */
#ifndef FUSE_EXPR_PROJECTION_H
#define FUSE_EXPR_PROJECTION_H

#include "nodes/execnodes.h"

#include "vector/batch.h"

typedef struct FuseProjection FuseProjection;

/* Compiles supported expressions, as fuse_expression_compile() does, for the columns of "desc". */
extern FuseProjection *fuse_projection_create(List *exprs, TupleDesc desc, PlanState *parent);

/*
 * The batch of the same rows.  A column is computed when it is asked for, for the rows that are still
 * selected then, to which the source's selection is narrowed too.
 */
extern FuseBatch *fuse_project(FuseProjection *projection, FuseBatch *source);

/* These do for each expression what their namesakes in expression.h do. */
extern void fuse_projection_reset(FuseProjection *projection);
extern void fuse_projection_release(FuseProjection *projection);

#endif /* FUSE_EXPR_PROJECTION_H */
