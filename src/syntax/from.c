/*
 * from.c
 *		Finding a table among the FROM items of a raw statement.
 *
 * Core's walker knows only queries, so this one first finds those inside a utility statement.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "syntax/from.h"

typedef struct Search
{
	int location;
	Node **found;
} Search;

/* Whether a FROM item is the table. */
static bool
check_item(Node **item, Search *search)
{
	if (*item == NULL || !IsA(*item, RangeVar) ||
		((RangeVar *) *item)->location != search->location)
		return false;
	search->found = item;
	return true;
}

/* Whether a list of FROM items has the table. */
static bool
check_items(List *items, Search *search)
{
	ListCell *cell;

	foreach(cell, items)
	{
		if (check_item((Node **) &lfirst(cell), search))
			return true;
	}
	return false;
}

/* Whether the table is one of a node's own FROM items. */
static bool
check_node(Node *node, Search *search)
{
	switch (nodeTag(node))
	{
		case T_SelectStmt:
			return check_items(((SelectStmt *) node)->fromClause, search);
		case T_UpdateStmt:
			return check_items(((UpdateStmt *) node)->fromClause, search);
		case T_DeleteStmt:
			return check_items(((DeleteStmt *) node)->usingClause, search);
		case T_MergeStmt:
			return check_item(&((MergeStmt *) node)->sourceRelation, search);
		case T_JoinExpr:
			return check_item(&((JoinExpr *) node)->larg, search) ||
				   check_item(&((JoinExpr *) node)->rarg, search);
		default:
			return false;
	}
}

/* Searches a query or an expression. */
static bool
search_query(Node *node, void *search)
{
	return node != NULL &&
		   (check_node(node, search) || raw_expression_tree_walker(node, search_query, search));
}

bool
fuse_search_statement(Node *node, FuseRawSearch search, void *context)
{
	ListCell *cell;

	switch (node != NULL ? nodeTag(node) : T_Invalid)
	{
		case T_SelectStmt:
		case T_InsertStmt:
		case T_UpdateStmt:
		case T_DeleteStmt:
		case T_MergeStmt:
		case T_PLAssignStmt:
			return search(node, context);
		case T_ReturnStmt:
			return search(((ReturnStmt *) node)->returnval, context);
		case T_CreatePolicyStmt:
			return search(((CreatePolicyStmt *) node)->qual, context) ||
				   search(((CreatePolicyStmt *) node)->with_check, context);
		case T_AlterPolicyStmt:
			return search(((AlterPolicyStmt *) node)->qual, context) ||
				   search(((AlterPolicyStmt *) node)->with_check, context);
		case T_ViewStmt:
			return fuse_search_statement(((ViewStmt *) node)->query, search, context);
		case T_CreateTableAsStmt:
			return fuse_search_statement(((CreateTableAsStmt *) node)->query, search, context);
		case T_ExplainStmt:
			return fuse_search_statement(((ExplainStmt *) node)->query, search, context);
		case T_PrepareStmt:
			return fuse_search_statement(((PrepareStmt *) node)->query, search, context);
		case T_DeclareCursorStmt:
			return fuse_search_statement(((DeclareCursorStmt *) node)->query, search, context);
		case T_CopyStmt:
			return fuse_search_statement(((CopyStmt *) node)->query, search, context);
		case T_RuleStmt:
			return fuse_search_statement((Node *) ((RuleStmt *) node)->actions, search, context);
		case T_CreateFunctionStmt:
			return fuse_search_statement(((CreateFunctionStmt *) node)->sql_body, search, context);
		case T_CreateSchemaStmt:
			return fuse_search_statement((Node *) ((CreateSchemaStmt *) node)->schemaElts, search,
										 context);
		case T_List:
			foreach(cell, (List *) node)
			{
				if (fuse_search_statement(lfirst(cell), search, context))
					return true;
			}
			return false;
		default:
			return false;
	}
}

Node **
fuse_find_from_item(RawStmt *raw, int location)
{
	Search search = {location, NULL};

	(void) fuse_search_statement(raw->stmt, search_query, &search);
	return search.found;
}
