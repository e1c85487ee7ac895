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
 * any other join would be a nested loop.  Whether Fuse Join can be used depends on much that only the
 * planner finds out, so the plan is checked, and the statement is kept as it was in case of need.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "executor/join/join.h"
#include "expr/expression.h"
#include "planner/rewrite/internal.h"
#include "planner/rewrite/rewrite.h"

/* A recheck after a concurrent update runs a subquery again, but keeps the other side of a join. */
static bool
may_be_rechecked(const QueryScope *scope)
{
	for (; scope != NULL; scope = scope->outer)
	{
		if (scope->query->commandType != CMD_SELECT && scope->query->commandType != CMD_INSERT)
			return true;
	}
	return false;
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
rewrite_sublink(SubLink *link, const QueryScope *scope, Query **fallback)
{
	Query *subquery = castNode(Query, link->subselect);
	bool is_column;
	BooleanTest *test;

	if (link->subLinkType != ANY_SUBLINK || !is_hashable_test(link->testexpr, scope) ||
		fuse_outer_reach((Node *) subquery) > 0 || !fuse_query_is_movable(subquery, scope) ||
		fuse_tree_can_fail((Node *) subquery, scope) || may_be_rechecked(scope))
		return;

	is_column =
		fuse_query_is_plain(subquery) && has_fuse_column(linitial(subquery->targetList), subquery);
	if (!is_column && !has_fuse_column(link->testexpr, scope->query))
		return;

	if (*fallback == NULL)
		*fallback = copyObject(fuse_scope_statement(scope));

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
fuse_rewrite_not_in(const QueryScope *scope, Query **fallback)
{
	ListCell *cell;

	foreach(cell, fuse_conjuncts(scope->query->jointree->quals))
	{
		if (is_notclause(lfirst(cell)) && IsA(get_notclausearg(lfirst(cell)), SubLink))
			rewrite_sublink((SubLink *) get_notclausearg(lfirst(cell)), scope, fallback);
	}
}

/* ---- Checking the plan ---- */

/* The conditions that a node tests on pairs of rows, not by hashing. */
static List *
pair_conditions(const Plan *plan)
{
	const CustomScan *scan = (const CustomScan *) plan;

	if (IsA(plan, CustomScan) && scan->methods == &fuse_join_methods.plan)
		return list_nth(scan->custom_exprs, FUSE_JOIN_QUALS);
	return IsA(plan, NestLoop) ? ((const Join *) plan)->joinqual : NIL;
}

static List *
plan_children(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return ((const Append *) plan)->appendplans;
		case T_MergeAppend:
			return ((const MergeAppend *) plan)->mergeplans;
		case T_SubqueryScan:
			return list_make1(((const SubqueryScan *) plan)->subplan);
		case T_CustomScan:
			return lcons(outerPlan(plan), list_copy(((const CustomScan *) plan)->custom_plans));
		default:
			return list_make2(outerPlan(plan), innerPlan(plan));
	}
}

static bool
compares_all_pairs(List *plans)
{
	ListCell *plan;
	ListCell *cell;

	check_stack_depth();
	foreach(plan, plans)
	{
		if (lfirst(plan) == NULL)
			continue;
		foreach(cell, pair_conditions(lfirst(plan)))
		{
			if (IsA(lfirst(cell), BooleanTest) &&
				lfirst_node(BooleanTest, cell)->booltesttype == IS_NOT_FALSE)
				return true;
		}
		if (compares_all_pairs(plan_children(lfirst(plan))))
			return true;
	}
	return false;
}

bool
fuse_rewrite_has_backfired(const PlannedStmt *plan)
{
	return compares_all_pairs(list_make1(plan->planTree)) || compares_all_pairs(plan->subplans);
}
