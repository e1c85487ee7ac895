/*
 * safety.c
 *		Decides whether part of a query can be evaluated for more rows than it was written for.
 *
 * That is so if no row can make it fail.  The judge of a single call is fuse_expression_can_fail(),
 * but it is meant for planned expressions, and a query that has not been planned needs more:
 *
 * - Constants have not been folded.  They count as safe, because PostgreSQL's planner evaluates them
 *   itself, to fold them or to estimate a condition, whether or not a row ever gets to them.
 * - A column of a subquery stands for its expression, which the planner may put in its place.
 * - There are aggregates and subqueries.
 *
 * Sums and products of numerics count as safe too.  They fail only beyond 131,072 digits.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "expr/expression.h"
#include "planner/rewrite/internal.h"
#include "vector/type.h"

/* Following columns through nested views can take exponential time.  We give up at this many nodes. */
#define MAX_STEPS 50000

typedef struct Inquiry
{
	const QueryScope *scope;
	bool in_column; /* an aggregate is then computed before anything can be asked of it */
	int *steps;
} Inquiry;

static bool can_fail(Node *node, Inquiry *inquiry);

static bool
is_mutable_user_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId && func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

/* Tree walker: finds what the planner can't evaluate. */
static bool
is_variable(Node *node, void *context)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Param:
			return ((Param *) node)->paramkind != PARAM_EXTERN;
		case T_ArrayCoerceExpr:
			return is_variable((Node *) ((ArrayCoerceExpr *) node)->arg, NULL);
		case T_ArrayExpr:
		case T_CoerceViaIO:
		case T_CollateExpr:
		case T_Const:
		case T_FuncExpr:
		case T_List:
		case T_OpExpr:
		case T_RelabelType:
		case T_SQLValueFunction:
			return check_functions_in_node(node, is_mutable_user_function, NULL) ||
				   expression_tree_walker(node, is_variable, NULL);
		default:
			return true;
	}
}

static bool
is_constant(Node *node)
{
	return !is_variable(node, NULL) && !contain_volatile_functions(node) &&
		   !expression_returns_set(node);
}

/* Tree mutator: puts a constant in the place of each argument, so that a call is judged alone. */
static Node *
blank_argument(Node *node, void *context)
{
	if (node == NULL || IsA(node, Const))
		return node;
	if (IsA(node, List))
		return expression_tree_mutator(node, blank_argument, NULL);
	return (Node *) makeNullConst(exprType(node), exprTypmod(node), exprCollation(node));
}

static bool
is_safe_call(Node *call)
{
	Oid function = IsA(call, OpExpr) ? get_opcode(((OpExpr *) call)->opno) : InvalidOid;

	return function == F_NUMERIC_ADD || function == F_NUMERIC_SUB || function == F_NUMERIC_MUL ||
		   function == F_NUMERIC_UMINUS ||
		   !fuse_expression_can_fail((Expr *) expression_tree_mutator(call, blank_argument, NULL));
}

/* Whether any two values of an expression can be compared. */
static bool
is_comparable(Node *expr)
{
	Oid type = exprType(expr);

	if (type_is_collatable(type) && !OidIsValid(exprCollation(expr)))
		return false;
	return fuse_column_type(type)->order != FUSE_ORDER_NONE;
}

static bool
is_safe_aggregate(const Aggref *call)
{
	ListCell *cell;

	if (call->aggfnoid == F_COUNT_ ||
		(call->aggfnoid == F_COUNT_ANY && call->aggdistinct == NIL && call->aggorder == NIL))
		return true;
	foreach(cell, call->args)
	{
		if (!is_comparable((Node *) lfirst_node(TargetEntry, cell)->expr))
			return false;
	}
	switch (call->aggfnoid)
	{
		case F_COUNT_ANY:
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
		case F_BOOL_AND:
		case F_BOOL_OR:
		case F_EVERY:
			return true;
		default:
			return call->aggfnoid < FirstNormalObjectId &&
				   (strcmp(get_func_name(call->aggfnoid), "min") == 0 ||
					strcmp(get_func_name(call->aggfnoid), "max") == 0);
	}
}

/* A scalar subquery fails at its second row. */
static bool
is_safe_sublink(const SubLink *link)
{
	const Query *query = castNode(Query, link->subselect);

	if (link->subLinkType == EXPR_SUBLINK)
		return query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL;
	return link->subLinkType == EXISTS_SUBLINK || link->subLinkType == ANY_SUBLINK ||
		   link->subLinkType == ALL_SUBLINK;
}

/* Column 0 is the whole row. */
static bool
output_can_fail(Query *query, AttrNumber column, const QueryScope *outer, int *steps)
{
	QueryScope scope = {query, outer};
	Inquiry inquiry = {&scope, true, steps};
	ListCell *cell;

	check_stack_depth();
	if (query->commandType != CMD_SELECT || ++*steps > MAX_STEPS)
		return true;
	if (query->setOperations == NULL)
		return can_fail(column > 0 ? (Node *) get_tle_by_resno(query->targetList, column)
								   : (Node *) query->targetList,
						&inquiry);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *arm = lfirst_node(RangeTblEntry, cell);

		if (arm->rtekind == RTE_SUBQUERY && output_can_fail(arm->subquery, column, &scope, steps))
			return true;
	}
	return false;
}

static bool
column_can_fail(const Var *var, const Inquiry *inquiry)
{
	const QueryScope *scope = fuse_scope_above(inquiry->scope, var->varlevelsup);
	RangeTblEntry *rte = rt_fetch(var->varno, scope->query->rtable);
	List *exprs = rte->rtekind == RTE_JOIN ? rte->joinaliasvars : fuse_group_expressions(rte);
	CommonTableExpr *cte;

	if (exprs != NIL)
		return can_fail(var->varattno > 0 ? list_nth(exprs, var->varattno - 1) : exprs,
						&(Inquiry){scope, true, inquiry->steps});
	switch (rte->rtekind)
	{
		case RTE_RELATION:
			return var->varattno > 0 && fuse_is_virtual_column(rte->relid, var->varattno);
		case RTE_SUBQUERY:
			return output_can_fail(rte->subquery, var->varattno, scope, inquiry->steps);
		case RTE_CTE:
			cte = fuse_scope_find_cte(scope, rte, &scope);
			return !cte->cterecursive && output_can_fail(castNode(Query, cte->ctequery),
														 var->varattno, scope, inquiry->steps);
		default:
			return false;
	}
}

static bool
query_can_fail(Query *query, const QueryScope *outer, int *steps)
{
	QueryScope scope = {query, outer};
	Inquiry inquiry = {&scope, false, steps};

	check_stack_depth();
	return query_tree_walker(query, can_fail, &inquiry,
							 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES |
								 QTW_IGNORE_CTE_SUBQUERIES);
}

static bool
entry_can_fail(const RangeTblEntry *rte, const Inquiry *inquiry)
{
	const QueryScope *owner;
	CommonTableExpr *cte;

	if (rte->rtekind != RTE_CTE)
		return false;
	cte = fuse_scope_find_cte(inquiry->scope, rte, &owner);
	return cte->cterecursive ||
		   query_can_fail(castNode(Query, cte->ctequery), owner, inquiry->steps);
}

/* Tree walker: finds a node that can fail, or that we don't know. */
static bool
can_fail(Node *node, Inquiry *inquiry)
{
	if (node == NULL)
		return false;
	if (++*inquiry->steps > MAX_STEPS)
		return true;
	switch (nodeTag(node))
	{
		case T_Query:
			return query_can_fail((Query *) node, inquiry->scope, inquiry->steps);
		case T_RangeTblEntry:
			return entry_can_fail((RangeTblEntry *) node, inquiry);
		case T_Var:
			return column_can_fail((Var *) node, inquiry);
		case T_Aggref:
			if (inquiry->in_column)
				return false;
			if (!is_safe_aggregate((Aggref *) node))
				return true;
			break;
		case T_SubLink:
			if (!is_safe_sublink((SubLink *) node))
				return true;
			break;
		case T_ArrayExpr:
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_NullIfExpr:
		case T_OpExpr:
		case T_ScalarArrayOpExpr:
			if (!is_safe_call(node))
				return !is_constant(node);
			break;
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_FromExpr:
		case T_JoinExpr:
		case T_List:
		case T_NullTest:
		case T_Param:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_TargetEntry:
			break;
		default:
			return !is_constant(node);
	}
	return expression_tree_walker(node, can_fail, inquiry);
}

bool
fuse_tree_can_fail(Node *node, const QueryScope *scope)
{
	int steps = 0;
	Inquiry inquiry = {scope, false, &steps};

	return can_fail(node, &inquiry);
}

bool
fuse_output_can_fail(const QueryScope *scope, AttrNumber column)
{
	int steps = 0;

	return output_can_fail(scope->query, column, scope->outer, &steps);
}
