/*
 * survey.c
 *		Questions about a query that has not been planned: what it reads, and what it refers to.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "catalog/schema.h"
#include "executor/scan/past.h"
#include "planner/rewrite/internal.h"

/* A search of a query, its subqueries, and the WITH queries that they read. */
typedef struct Search
{
	bool (*test)(Node *node); /* gets each Query and each RangeTblEntry */
	const QueryScope *scope;
	List *visited; /* CommonTableExprs */
} Search;

typedef struct Reach
{
	int depth;
	int levels;
} Reach;

static bool search_tree(Node *node, Search *search);

const QueryScope *
fuse_scope_above(const QueryScope *scope, int levels)
{
	while (levels-- > 0)
		scope = scope->outer;
	return scope;
}

Query *
fuse_scope_statement(const QueryScope *scope)
{
	while (scope->outer != NULL)
		scope = scope->outer;
	return scope->query;
}

CommonTableExpr *
fuse_scope_find_cte(const QueryScope *scope, const RangeTblEntry *rte, const QueryScope **owner)
{
	ListCell *cell;

	*owner = fuse_scope_above(scope, rte->ctelevelsup);
	foreach(cell, (*owner)->query->cteList)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) == 0)
			return lfirst(cell);
	}
	elog(ERROR, "could not find CTE \"%s\"", rte->ctename);
}

static bool
search_query(Query *query, const QueryScope *outer, Search *search)
{
	const QueryScope *caller = search->scope;
	QueryScope scope = {query, outer};
	bool found;

	check_stack_depth();
	search->scope = &scope;
	found = search->test((Node *) query) ||
			query_tree_walker(query, search_tree, search,
							  QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	search->scope = caller;
	return found;
}

static bool
search_cte(const RangeTblEntry *rte, Search *search)
{
	const QueryScope *owner;
	CommonTableExpr *cte = fuse_scope_find_cte(search->scope, rte, &owner);

	if (list_member_ptr(search->visited, cte))
		return false;
	search->visited = lappend(search->visited, cte);
	return search_query(castNode(Query, cte->ctequery), owner, search);
}

static bool
search_tree(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return search_query((Query *) node, search->scope, search);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, search_tree, search);
	return search->test(node) || (((RangeTblEntry *) node)->rtekind == RTE_CTE &&
								  search_cte((RangeTblEntry *) node, search));
}

bool
fuse_entry_is_table(const RangeTblEntry *rte)
{
	ListCell *cell;

	if (rte->rtekind != RTE_RELATION)
		return false;
	if (fuse_is_table_oid(rte->relid))
		return true;
	if (!rte->inh || !has_subclass(rte->relid))
		return false;
	foreach(cell, find_all_inheritors(rte->relid, NoLock, NULL))
	{
		if (fuse_is_table_oid(lfirst_oid(cell)))
			return true;
	}
	return false;
}

static bool
is_fuse_entry(Node *node)
{
	return IsA(node, RangeTblEntry) && fuse_entry_is_table((RangeTblEntry *) node);
}

bool
fuse_query_reads_table(Query *query, const QueryScope *scope)
{
	return search_query(query, scope, &(Search){.test = is_fuse_entry});
}

static bool
calls_user_function(const RangeTblEntry *rte)
{
	ListCell *cell;

	foreach(cell, rte->functions)
	{
		Node *call = lfirst_node(RangeTblFunction, cell)->funcexpr;

		if (IsA(call, FuncExpr) && ((FuncExpr *) call)->funcid >= FirstNormalObjectId)
			return true;
	}
	return false;
}

/* A stream is a foreign table, and a function in FROM may stand for a query that reads one. */
static bool
is_immovable(Node *node)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (IsA(node, Query))
		return ((Query *) node)->commandType != CMD_SELECT || ((Query *) node)->rowMarks != NIL ||
			   contain_volatile_functions(node);
	return rte->self_reference || rte->relkind == RELKIND_FOREIGN_TABLE ||
		   (rte->tablesample != NULL && fuse_past_point(rte) == NULL) || calls_user_function(rte);
}

bool
fuse_query_is_movable(Query *query, const QueryScope *scope)
{
	return !search_query(query, scope, &(Search){.test = is_immovable});
}

static bool
is_self_reference(Node *node)
{
	return IsA(node, RangeTblEntry) && ((RangeTblEntry *) node)->self_reference;
}

bool
fuse_query_reads_recursion(Query *query, const QueryScope *scope)
{
	return search_query(query, scope, &(Search){.test = is_self_reference});
}

static bool
measure_reach(Node *node, Reach *reach)
{
	int levels = 0;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		reach->depth++;
		(void) query_tree_walker((Query *) node, measure_reach, reach, 0);
		reach->depth--;
		return false;
	}
	if (IsA(node, Var))
		levels = (int) ((Var *) node)->varlevelsup;
	else if (IsA(node, Aggref))
		levels = (int) ((Aggref *) node)->agglevelsup;
	else if (IsA(node, GroupingFunc))
		levels = (int) ((GroupingFunc *) node)->agglevelsup;
	reach->levels = Max(reach->levels, levels - reach->depth);
	return expression_tree_walker(node, measure_reach, reach);
}

int
fuse_outer_reach(Node *node)
{
	Reach reach = {0};

	(void) query_or_expression_tree_walker(node, measure_reach, &reach, 0);
	return reach.levels;
}

Bitmapset *
fuse_entries_used(Node *expr)
{
	Bitmapset *entries = NULL;
	ListCell *cell;

	foreach(cell, pull_vars_of_level(expr, 0))
		entries = bms_add_member(entries, lfirst_node(Var, cell)->varno);
	return entries;
}

List *
fuse_conjuncts(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(condition))
		return condition != NULL ? list_make1(condition) : NIL;
	foreach(cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, fuse_conjuncts(lfirst(cell)));
	return conjuncts;
}

Node *
fuse_strip_relabeling(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}
