/*
 * rewrite.c
 *		Applies the rewrites to each level of a statement; the README says why they are right.
 *
 * WITH queries are inlined first, so that each copy is rewritten where it lands.  Then come the
 * subqueries, innermost first: one that has had its own subqueries turned into joins is as good a
 * candidate as any.  Whatever a query with FOR UPDATE contains is left alone, because a recheck
 * after a concurrent update runs a subquery again, but keeps the other side of a join.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "catalog/schema.h"
#include "executor/operator.h"
#include "planner/rewrite/internal.h"
#include "planner/rewrite/rewrite.h"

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
	{
		fuse_unnest_sublinks(&scope);
		fuse_rewrite_not_in(&scope);
	}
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

bool
fuse_rewrite_statement(Query *statement)
{
	if (!fuse_enable_vectorization || !fuse_is_installed() ||
		!fuse_query_reads_table(statement, NULL))
		return false;
	rewrite_query(statement, NULL);
	return true;
}
