/*
 * not_in.c
 *		Turns NOT IN into an anti join.
 *
 * "x NOT IN (SELECT y ...)" is true just when "x = y" is false for every y.  In WHERE, where NULL is
 * as good as false, it is therefore the same as
 *
 *		NOT EXISTS (SELECT FROM (SELECT y ...) WHERE (x = y) IS NOT FALSE)
 *
 * of which the planner makes an anti join with that one clause.  Fuse Join runs it by hashing, but
 * any other join would be a nested loop, so this is done only where Fuse Join can be used.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "expr/expression.h"
#include "planner/rewrite/internal.h"

/* Fuse Join works ahead, so it shuns conditions that can fail where only some rows may be wanted. */
static bool
can_use_fuse_join(const QueryScope *scope)
{
	bool may_stop = true;

	for (; scope != NULL; scope = scope->outer)
	{
		const Query *query = scope->query;

		may_stop =
			may_stop && !query->hasAggs && query->groupClause == NIL && query->sortClause == NIL;
		if ((query->commandType != CMD_SELECT && query->commandType != CMD_INSERT) ||
			(may_stop &&
			 (query->hasRowSecurity || fuse_tree_can_fail((Node *) query->jointree, scope))))
			return false;
	}
	return enable_hashjoin && strcmp(GetConfigOption("fuse.enable_join", false, false), "on") == 0;
}

/* Whether an expression has a column that comes from a fuse table through nothing but joins. */
static bool
has_fuse_column(Node *expr, const Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, pull_vars_of_level(expr, 0))
	{
		Var *var = lfirst(cell);
		RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);

		if (fuse_entry_is_table(rte))
			return true;
		if (rte->rtekind == RTE_SUBQUERY && var->varattno > 0 &&
			fuse_query_is_plain(rte->subquery) &&
			has_fuse_column((Node *) get_tle_by_resno(rte->subquery->targetList, var->varattno),
							rte->subquery))
			return true;
	}
	return false;
}

static bool
is_hashable_test(Node *test, const QueryScope *scope)
{
	OpExpr *equality = (OpExpr *) test;
	Node *value;

	if (!IsA(test, OpExpr) || list_length(equality->args) != 2)
		return false;
	value = linitial(equality->args);
	return fuse_expression_is_supported((Expr *) test) && contain_vars_of_level(value, 0) &&
		   fuse_outer_reach(value) == 0 && op_strict(equality->opno) &&
		   op_hashjoinable(equality->opno, exprType(value)) && !fuse_tree_can_fail(test, scope);
}

static void
rewrite_sublink(SubLink *link, const QueryScope *scope)
{
	Query *subquery = castNode(Query, link->subselect);
	bool is_column;
	BooleanTest *test;

	if (link->subLinkType != ANY_SUBLINK || !is_hashable_test(link->testexpr, scope) ||
		fuse_outer_reach((Node *) subquery) > 0 || !fuse_query_is_movable(subquery, scope) ||
		fuse_tree_can_fail((Node *) subquery, scope) || !can_use_fuse_join(scope))
		return;

	is_column =
		fuse_query_is_plain(subquery) && has_fuse_column(linitial(subquery->targetList), subquery);
	if (!is_column && !has_fuse_column(link->testexpr, scope->query))
		return;

	/* If the planner found y to be a constant, the join would have no key. */
	if (!is_column)
		subquery = fuse_fence(subquery, "ANY_subquery");
	subquery = fuse_select_from(subquery, "ANY_subquery");
	test = makeNode(BooleanTest);
	test->arg = (Expr *) fuse_bind_test(link->testexpr, subquery);
	test->booltesttype = IS_NOT_FALSE;
	test->location = -1;
	subquery->jointree->quals = (Node *) test;

	link->subLinkType = EXISTS_SUBLINK;
	link->subselect = (Node *) subquery;
	link->testexpr = NULL;
	link->operName = NIL;
}

void
fuse_rewrite_not_in(const QueryScope *scope)
{
	ListCell *cell;

	foreach(cell, fuse_conjuncts(scope->query->jointree->quals))
	{
		if (is_notclause(lfirst(cell)) && IsA(get_notclausearg(lfirst(cell)), SubLink))
			rewrite_sublink((SubLink *) get_notclausearg(lfirst(cell)), scope);
	}
}
