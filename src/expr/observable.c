/*
 * observable.c
 *		A row that is dropped early could be missed by an error or a side effect that no longer occurs.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "expr/expression.h"
#include "expr/observable.h"
#include "expr/predicate.h"

/* An error that every row would raise doesn't count, since the remaining rows still raise it. */
bool
fuse_is_unobservable(Node *expr)
{
	return !contain_volatile_functions(expr) && !contain_subplans(expr) &&
		   !fuse_expression_can_fail_by_row((Expr *) expr);
}

/* A qual with a predicate counts as unobservable too, since pruning already skips rows for it. */
bool
fuse_quals_are_unobservable(List *quals)
{
	ListCell *cell;

	foreach(cell, quals)
	{
		if (!fuse_is_unobservable(lfirst(cell)) && fuse_predicate_compile(lfirst(cell)) == NULL)
			return false;
	}
	return true;
}
