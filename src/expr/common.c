/*
 * common.c
 *		When the planner merges a subquery into its reader, it copies a column's expression to each use.
 *
 * A step that cleans a string can so come to run ten times for each row.  We look for calls that make a
 * string, an array or a document and stand in several places.  Arithmetic costs too little to matter.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "expr/common.h"
#include "expr/node.h"
#include "vector/type.h"

/* Each candidate is compared with all parts, so a huge statement is searched only in part. */
#define MAX_CANDIDATES 200

typedef struct Search
{
	List *exprs;
	List *found;
	int candidates;
} Search;

typedef struct Count
{
	Node *part;
	int count;
} Count;

/* Tree walker: stops at the second place where a part stands. */
static bool
count_places(Node *node, Count *count)
{
	if (node == NULL)
		return false;
	if (equal(node, count->part))
		return ++count->count == 2;
	return expression_tree_walker(node, count_places, count);
}

static bool
is_costly(Node *node)
{
	return (IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, CoerceViaIO) ||
			IsA(node, CaseExpr)) &&
		   get_typlen(exprType(node)) == -1 &&
		   fuse_column_type(exprType(node))->order != FUSE_ORDER_DECIMAL &&
		   !fuse_expr_is_constant((Expr *) node);
}

/* Tree walker: goes only where every row goes. */
static bool
search_parts(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (is_costly(node) && search->candidates++ < MAX_CANDIDATES &&
		count_places((Node *) search->exprs, &(Count){node}) &&
		fuse_expression_is_supported((Expr *) node))
	{
		search->found = list_append_unique(search->found, node);
		return false;
	}
	switch (nodeTag(node))
	{
		case T_List:
		case T_TargetEntry:
		case T_FuncExpr:
		case T_OpExpr:
		case T_RelabelType:
		case T_CoerceViaIO:
		case T_NullTest:
			return expression_tree_walker(node, search_parts, search);
		case T_Aggref:
			return search_parts(((Aggref *) node)->aggfilter != NULL
									? (Node *) ((Aggref *) node)->aggfilter
									: (Node *) ((Aggref *) node)->args,
								search);
		case T_BoolExpr:
			return search_parts(linitial(((BoolExpr *) node)->args), search);
		case T_CoalesceExpr:
			return search_parts(linitial(((CoalesceExpr *) node)->args), search);
		case T_CaseExpr:
			return search_parts(
				((CaseExpr *) node)->arg != NULL
					? (Node *) ((CaseExpr *) node)->arg
					: (Node *) linitial_node(CaseWhen, ((CaseExpr *) node)->args)->expr,
				search);
		default:
			return false;
	}
}

List *
fuse_common_parts(List *exprs)
{
	Search search = {exprs};

	search_parts((Node *) exprs, &search);
	return search.found;
}
