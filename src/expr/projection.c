/*
 * projection.c
 *		A projection computes each column on demand, and passes the narrowing of its selection down.
 *
 * Most columns are those of the source, and need no compiling.  If the expressions have parts in common, those
 * are the columns of an inner projection, which takes the source's place.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "expr/common.h"
#include "expr/expression.h"
#include "expr/projection.h"
#include "vector/selection.h"

typedef struct Column
{
	AttrNumber attnum;
	FuseExpression *expression; /* NULL for a column of the source */
} Column;

struct FuseProjection
{
	FuseProjection *inner; /* or NULL */
	FuseBatch *source;
	FuseBatch *result;
	int ncolumns;
	Column columns[FLEXIBLE_ARRAY_MEMBER];
};

static void
load_column(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseProjection *projection = batch->owner;
	const Column *column = &projection->columns[attnum - 1];
	FuseBatch *source = projection->source;

	if (source->selection.count > batch->selection.count)
		fuse_selection_slice(&source->selection, &batch->selection, 0, batch->selection.count);
	if (column->expression == NULL)
		*vector = *fuse_batch_column(source, column->attnum);
	else
		*vector = *fuse_expression_evaluate(column->expression, source, &source->selection);
}

/* Tree mutator: has an expression read the columns in a list, and adds the source's that it needs. */
static Node *
read_columns(Node *node, List **columns)
{
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		*columns = list_append_unique(*columns, node);
	foreach(cell, *columns)
	{
		if (equal(node, lfirst(cell)))
			return (Node *) makeVar(INDEX_VAR, (AttrNumber) (foreach_current_index(cell) + 1),
									exprType(node), exprTypmod(node), exprCollation(node), 0);
	}
	return expression_tree_mutator(node, read_columns, columns);
}

FuseProjection *
fuse_projection_create(List *exprs, TupleDesc desc, PlanState *parent)
{
	FuseProjection *projection =
		palloc0(offsetof(FuseProjection, columns) + list_length(exprs) * sizeof(Column));
	List *inner = fuse_common_parts(exprs);
	ListCell *cell;

	check_stack_depth();
	if (inner != NIL)
	{
		exprs = (List *) read_columns((Node *) exprs, &inner);
		projection->inner = fuse_projection_create(inner, ExecTypeFromExprList(inner), parent);
	}
	projection->result = fuse_batch_derive(desc, load_column, projection);
	foreach(cell, exprs)
	{
		Column *column = &projection->columns[projection->ncolumns++];

		if (IsA(lfirst(cell), Var))
			column->attnum = lfirst_node(Var, cell)->varattno;
		else
			column->expression = fuse_expression_compile(lfirst(cell), parent);
	}
	return projection;
}

FuseBatch *
fuse_project(FuseProjection *projection, FuseBatch *source)
{
	projection->source =
		projection->inner != NULL ? fuse_project(projection->inner, source) : source;
	fuse_batch_renew(projection->result, source->count, &source->selection);
	return projection->result;
}

void
fuse_projection_reset(FuseProjection *projection)
{
	if (projection->inner != NULL)
		fuse_projection_reset(projection->inner);
	for (int i = 0; i < projection->ncolumns; i++)
	{
		if (projection->columns[i].expression != NULL)
			fuse_expression_reset(projection->columns[i].expression);
	}
}

void
fuse_projection_release(FuseProjection *projection)
{
	if (projection->inner != NULL)
		fuse_projection_release(projection->inner);
	for (int i = 0; i < projection->ncolumns; i++)
	{
		if (projection->columns[i].expression != NULL)
			fuse_expression_release(projection->columns[i].expression);
	}
}
