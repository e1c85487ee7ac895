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

typedef struct LastPass
{
	const QueryScope *outer;
	Query **fallback;
} LastPass;

static bool find_queries(Node *node, QueryScope *scope);

static void
rewrite_query(Query *query, const QueryScope *outer)
{
	QueryScope scope = {query, outer};
	bool wanted;

	check_stack_depth();
	if (query->rowMarks != NIL)
		return;
	wanted = (query->hasSubLinks || query->setOperations != NULL || query->cteList != NIL) &&
			 fuse_query_reads_table(query, outer);

	if (wanted)
		fuse_inline_ctes(&scope);
	(void) query_tree_walker(query, find_queries, &scope, QTW_IGNORE_JOINALIASES);
	if (!wanted)
		return;

	if (query->setOperations != NULL)
		fuse_rewrite_set_operations(&scope);
	else if (query->hasSubLinks && query->commandType == CMD_SELECT)
		fuse_unnest_sublinks(&scope);
	fuse_trim_ctes(&scope);
}

/* Tree walker: rewrites the queries directly under the scope's. */
static bool
find_queries(Node *node, QueryScope *scope)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_queries, scope);
	rewrite_query((Query *) node, scope);
	return false;
}

/* Tree walker. */
static bool
rewrite_not_ins(Node *node, LastPass *pass)
{
	QueryScope scope = {(Query *) node, pass->outer};

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, rewrite_not_ins, pass);
	check_stack_depth();
	if (scope.query->rowMarks != NIL)
		return false;
	(void) query_tree_walker(scope.query, rewrite_not_ins, (&(LastPass){&scope, pass->fallback}),
							 QTW_IGNORE_JOINALIASES);
	if (scope.query->hasSubLinks && scope.query->commandType == CMD_SELECT)
		fuse_rewrite_not_in(&scope, pass->fallback);
	return false;
}

bool
fuse_rewrite_statement(Query *statement, Query **fallback)
{
	if (!fuse_enable_vectorization || !fuse_is_installed() ||
		!fuse_query_reads_table(statement, NULL))
		return false;
	rewrite_query(statement, NULL);
	(void) rewrite_not_ins((Node *) statement, &(LastPass){NULL, fallback});
	return true;
}
