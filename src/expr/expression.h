/*
 * expression.h
 *		An expression, compiled to turn the columns of a batch into a vector.
 *
 * Results and errors are PostgreSQL's.  A part is evaluated only for the selected rows that the row
 * executor would evaluate it for, unless it can't fail.
 */
#ifndef FUSE_EXPR_EXPRESSION_H
#define FUSE_EXPR_EXPRESSION_H

#include "nodes/execnodes.h"

#include "vector/batch.h"

typedef struct FuseExpression FuseExpression;

/*
 * Whether an expression can be compiled.  It can't if it is volatile, returns a set, uses a system
 * column, a whole row or a SubPlan, or has a type that no vector holds.  The planner may ask, too.
 */
extern bool fuse_expression_is_supported(Expr *expr);

/* Whether some row could make an expression raise an error.  In doubt, it could. */
extern bool fuse_expression_can_fail(Expr *expr);

/* The same, given which InitPlans have run by now. */
extern bool fuse_expression_can_fail_now(Expr *expr, EState *estate);

/*
 * Whether it could fail for one row and not for another, unlike "a = 1 / $1".  It isn't volatile.
 */
extern bool fuse_expression_can_fail_by_row(Expr *expr);

/* Whether an expression has parameters that a rescan can change. */
extern bool fuse_expression_varies(Expr *expr);

/*
 * Compiles a supported expression in CurrentMemoryContext.  Each Var is the batch's column of that
 * attribute number, whatever its varno.  The parent supplies the parameters.
 */
extern FuseExpression *fuse_expression_compile(Expr *expr, PlanState *parent);

/*
 * Evaluates it for the batch's selection or a subset.  The vector has batch->count rows, of which
 * only those are defined, in a representation that column.h allows for the type.  It lasts until
 * the next call or the next batch.  A constant has a dictionary of one entry, and a function of one
 * dictionary column may have one too, which is filled as vector.h describes.
 */
extern const FuseVector *fuse_expression_evaluate(FuseExpression *expression, FuseBatch *batch,
												  const FuseSelection *selection);

/* Narrows such a selection to the rows where a boolean expression is true. */
extern void fuse_expression_select(FuseExpression *expression, FuseBatch *batch,
								   FuseSelection *selection);

/* Forgets whatever depends on parameters or stable functions.  Call it at a rescan. */
extern void fuse_expression_reset(FuseExpression *expression);

/* Gives back its memory, with that of its last result.  It is compiled again if it is used again. */
extern void fuse_expression_release(FuseExpression *expression);

/* ---- The same for each member of a list ---- */

extern bool fuse_expressions_are_supported(List *exprs);
extern List *fuse_expressions_compile(List *exprs, PlanState *parent);

/*
 * Applies quals as ExecQual does: unlike under AND, a row for which one is NULL doesn't reach the
 * next.  Returns how many rows they removed.
 */
extern int fuse_expressions_select(List *quals, FuseBatch *batch, FuseSelection *selection);

extern void fuse_expressions_reset(List *expressions);

#endif /* FUSE_EXPR_EXPRESSION_H */
