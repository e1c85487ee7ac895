/*
 * top_create.c
 *		Decides how far an operator may go in dropping the rows that lose: not at all, after its quals,
 *		or without reading them.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/top/top_internal.h"
#include "expr/comparison.h"
#include "expr/observable.h"

/* Finds out whether the first key sorts as vectors and statistics do. */
static void
examine_first_key(FuseTop *top)
{
	Sort *sort = (Sort *) top->sort->ss.ps.plan;
	Expr *expr = linitial(top->key_exprs);
	Var *column = fuse_expr_column(expr);
	TypeCacheEntry *type = lookup_type_cache(column ? column->vartype : exprType((Node *) expr),
											 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	bool descending = sort->sortOperators[0] == type->gt_opr;

	top->default_order = descending || sort->sortOperators[0] == type->lt_opr;
	if (top->default_order && top->may_skip && column != NULL)
		top->column = (FusePruneOrder){column->varattno, descending, sort->nullsFirst[0]};
}

FuseTop *
fuse_top_create(SortState *sort, PlanState *node, List *keys)
{
	Plan *plan = node->plan;
	List *fallible = NIL;
	FuseTop *top;
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		Expr *expr = lfirst_node(TargetEntry, cell)->expr;
		bool unobservable = fuse_is_unobservable((Node *) expr);

		if ((!unobservable || list_member_ptr(keys, expr)) && !fuse_expression_is_supported(expr))
			return NULL;
		if (!unobservable)
			fallible = lappend(fallible, expr);
	}

	top = palloc0(sizeof(FuseTop));
	top->sort = sort;
	top->node = node;
	top->key_exprs = keys;
	top->may_skip = fallible == NIL && fuse_quals_are_unobservable(plan->qual);

	/* The first key is computed for every row anyway. */
	top->fallible = list_delete_ptr(fallible, linitial(keys));
	examine_first_key(top);
	return top;
}

bool
fuse_top_may_skip(const FuseTop *top)
{
	return top->may_skip;
}

const FusePruneOrder *
fuse_top_column(const FuseTop *top)
{
	return top->column.attnum != 0 ? &top->column : NULL;
}

void
fuse_top_explain(const FuseTop *top, ExplainState *es)
{
	if (top->bound > 0)
		ExplainPropertyInteger("Top-N Bound", NULL, top->bound, es);
}
