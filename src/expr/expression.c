/*
 * expression.c
 *		Compiles expressions, and evaluates them over batches.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "expr/expression.h"

struct FuseExpression
{
	AttrNumber attnum;
};

/* Whether it is a user column. */
bool
fuse_expression_is_supported(Expr *expr)
{
	return IsA(expr, Var) && ((Var *) expr)->varattno > 0 &&
		   get_typlen(((Var *) expr)->vartype) >= -1;
}

/* Compiles an expression. */
FuseExpression *
fuse_expression_compile(Expr *expr, PlanState *parent)
{
	FuseExpression *expression = palloc(sizeof(FuseExpression));

	expression->attnum = castNode(Var, expr)->varattno;
	return expression;
}

/* Evaluates an expression. */
const FuseVector *
fuse_expression_evaluate(FuseExpression *expression, FuseBatch *batch,
						 const FuseSelection *selection)
{
	return fuse_batch_column(batch, expression->attnum);
}

/* Keeps the rows where it is true. */
void
fuse_expression_select(FuseExpression *expression, FuseBatch *batch, FuseSelection *selection)
{
	const FuseVector *vector = fuse_expression_evaluate(expression, batch, selection);
	int kept = 0;

	for (int i = 0; i < selection->count; i++)
	{
		int row = selection->rows[i];

		selection->rows[kept] = row;
		kept += ((const uint8 *) vector->values)[vector->codes ? vector->codes[row] : row] &&
				!(vector->nulls && vector->nulls[row]);
	}
	selection->count = kept;
}

/* A column depends on no parameter. */
void
fuse_expression_reset(FuseExpression *expression)
{
}
