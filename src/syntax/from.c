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
search_query(Node *node, Search *search)
{
	return node != NULL &&
		   (check_node(node, search) || raw_expression_tree_walker(node, search_query, search));
}

/* Searches a statement, or a list of them. */
static bool
search_statement(Node *node, Search *search)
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
			return search_query(node, search);
		case T_ReturnStmt:
			return search_query(((ReturnStmt *) node)->returnval, search);
		case T_CreatePolicyStmt:
			return search_query(((CreatePolicyStmt *) node)->qual, search) ||
				   search_query(((CreatePolicyStmt *) node)->with_check, search);
		case T_AlterPolicyStmt:
			return search_query(((AlterPolicyStmt *) node)->qual, search) ||
				   search_query(((AlterPolicyStmt *) node)->with_check, search);
		case T_ViewStmt:
			return search_statement(((ViewStmt *) node)->query, search);
		case T_CreateTableAsStmt:
			return search_statement(((CreateTableAsStmt *) node)->query, search);
		case T_ExplainStmt:
			return search_statement(((ExplainStmt *) node)->query, search);
		case T_PrepareStmt:
			return search_statement(((PrepareStmt *) node)->query, search);
		case T_DeclareCursorStmt:
			return search_statement(((DeclareCursorStmt *) node)->query, search);
		case T_CopyStmt:
			return search_statement(((CopyStmt *) node)->query, search);
		case T_RuleStmt:
			return search_statement((Node *) ((RuleStmt *) node)->actions, search);
		case T_CreateFunctionStmt:
			return search_statement(((CreateFunctionStmt *) node)->sql_body, search);
		case T_CreateSchemaStmt:
			return search_statement((Node *) ((CreateSchemaStmt *) node)->schemaElts, search);
		case T_List:
			foreach(cell, (List *) node)
			{
				if (search_statement(lfirst(cell), search))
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

	(void) search_statement(raw->stmt, &search);
	return search.found;
}
