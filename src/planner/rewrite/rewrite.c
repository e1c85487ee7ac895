/*
 * rewrite.c
 *		Applies the rewrites to each level of a statement; the README says why they are right.
 *
 * WITH queries are inlined first, so that each copy is rewritten where it lands.  Then come the
 * subqueries, innermost first: one that has had its own subqueries turned into joins is as good a
 * candidate as any.  NOT IN has a last pass of its own, so that it can be taken back.
 *
 * Whatever a query with FOR UPDATE contains is left alone, because a recheck after a concurrent
 * update runs a subquery again, but keeps the other side of a join.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "catalog/schema.h"
#include "executor/operator.h"
#include "planner/rewrite/internal.h"
#include "planner/rewrite/rewrite.h"

typedef struct Pass Pass;
struct Pass
{
	void (*visit)(const QueryScope *scope, const Pass *pass);
	bool is_cursor;
	Query **fallback;
	const QueryScope *outer;
};

/* Tree walker: visits the outermost queries in a tree. */
static bool
find_queries(Node *node, Pass *pass)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, find_queries, pass);
	check_stack_depth();
	if (((Query *) node)->rowMarks == NIL)
		pass->visit(&(QueryScope){(Query *) node, pass->outer}, pass);
	return false;
}

static void
visit_subqueries(const QueryScope *scope, const Pass *pass)
{
	Pass inner = *pass;

	inner.outer = scope;
	(void) query_tree_walker(scope->query, find_queries, &inner, QTW_IGNORE_JOINALIASES);
}

/* ---- Queries that stop early ---- */

static bool
reads_all_first(const Query *query)
{
	return fuse_query_is_grouped(query) || query->sortClause != NIL;
}

/* Tree walker: finds an EXISTS of a subquery, without entering any. */
static bool
find_exists(Node *node, Query *subquery)
{
	if (node != NULL && IsA(node, SubLink) && ((SubLink *) node)->subselect == (Node *) subquery)
		return ((SubLink *) node)->subLinkType == EXISTS_SUBLINK;
	return expression_tree_walker(node, find_exists, subquery);
}

/* A correlated EXISTS doesn't count: the planner may make a join of it, which reads all rows. */
static bool
stops_early(const QueryScope *scope)
{
	return scope->query->limitCount != NULL ||
		   (scope->outer != NULL && fuse_outer_reach((Node *) scope->query) == 0 &&
			query_tree_walker(scope->outer->query, find_exists, scope->query,
							  QTW_IGNORE_JOINALIASES));
}

/*
 * Whether a query's subqueries may become joins, which can read all of its rows before they return one.
 *
 * If only some rows are wanted, the others must be unable to fail.  A recursion may count on that to end at
 * all, and within one a join would be repeated at each step.  A cursor could no longer go backward, nor
 * serve WHERE CURRENT OF.
 */
static bool
may_join_sublinks(const QueryScope *scope, const Pass *pass)
{
	Query *query = scope->query;
	bool may_stop = false;

	if (!query->hasSubLinks || query->commandType != CMD_SELECT ||
		fuse_query_reads_recursion(query, scope->outer))
		return false;
	for (const QueryScope *level = scope; level != NULL && !reads_all_first(level->query);
		 level = level->outer)
	{
		if (level->outer == NULL && pass->is_cursor)
			return false;
		may_stop |= stops_early(level);
	}
	return !may_stop || !fuse_tree_can_fail((Node *) query, scope->outer);
}

/* ---- The passes ---- */

static void
rewrite_query(const QueryScope *scope, const Pass *pass)
{
	Query *query = scope->query;
	bool wanted = (query->hasSubLinks || query->setOperations != NULL || query->cteList != NIL) &&
				  fuse_query_reads_table(query, scope->outer);

	if (wanted)
		fuse_inline_ctes(scope);
	visit_subqueries(scope, pass);
	if (!wanted)
		return;

	if (query->setOperations != NULL)
		fuse_rewrite_set_operations(scope);
	else if (may_join_sublinks(scope, pass))
		fuse_unnest_sublinks(scope);
	fuse_trim_ctes(scope);
}

static void
rewrite_not_in(const QueryScope *scope, const Pass *pass)
{
	visit_subqueries(scope, pass);
	if (may_join_sublinks(scope, pass))
		fuse_rewrite_not_in(scope, pass->fallback);
}

bool
fuse_rewrite_statement(Query *statement, int options, Query **fallback)
{
	bool is_cursor = (options & CURSOR_OPT_FAST_PLAN) != 0;

	if (!fuse_enable_vectorization || !fuse_is_installed() ||
		!fuse_query_reads_table(statement, NULL))
		return false;
	(void) find_queries((Node *) statement, &(Pass){rewrite_query, is_cursor});
	(void) find_queries((Node *) statement, &(Pass){rewrite_not_in, is_cursor, fallback});
	return true;
}
