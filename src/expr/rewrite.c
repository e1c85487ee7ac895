/*
 * rewrite.c
 *		"CASE x WHEN", NULLIF, IS DISTINCT FROM, GREATEST and LEAST are rewritten as a searched
 *		CASE, and concat() as "||", so they need no nodes of their own.
 *
 * A CASE repeats arguments, which changes no result since none is volatile.  Only small ones are
 * repeated, or nesting would make the expression grow exponentially.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "expr/node.h"
#include "vector/type.h"

#define MOST_REPEATED_NODES 24

/* Each "||" copies all that came before it. */
#define MOST_CONCATENATED 12

/*
 * Tree walker: counts nodes against the budget in *context.  Nodes that repeat their own arguments
 * halve it.
 */
static bool
exceeds_budget(Node *node, void *context)
{
	int *budget = context;

	if (node == NULL)
		return false;
	if (IsA(node, MinMaxExpr) || IsA(node, NullIfExpr) || IsA(node, DistinctExpr) ||
		IsA(node, CaseTestExpr))
		*budget /= 2;
	return --*budget < 0 || expression_tree_walker(node, exceeds_budget, context);
}

/* Whether an expression, or a list of them, is small enough to repeat. */
static bool
can_repeat(void *expr)
{
	int budget = MOST_REPEATED_NODES;

	return !exceeds_budget(expr, &budget);
}

/* Tree walker: finds the stand-in for the value that a CASE tests. */
static bool
has_case_test(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, CaseTestExpr) || expression_tree_walker(node, has_case_test, context));
}

/* Makes "CASE WHEN condition THEN then ELSE otherwise END", of the type of "like". */
static Expr *
make_case(void *like, Expr *condition, void *then, void *otherwise)
{
	CaseExpr *result = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = then;
	result->casetype = exprType(like);
	result->casecollid = exprCollation(like);
	result->args = list_make1(when);
	result->defresult = otherwise;
	return &result->xpr;
}

/* Makes "left op right". */
static Expr *
make_test(Oid opno, Expr *left, Expr *right, Oid collation)
{
	Expr *test = make_opclause(opno, BOOLOID, false, left, right, InvalidOid, collation);

	set_opfuncid((OpExpr *) test);
	return test;
}

static Expr *
make_is_null(Expr *arg)
{
	NullTest *test = makeNode(NullTest);

	test->arg = arg;
	test->nulltesttype = IS_NULL;
	return &test->xpr;
}

/* Puts the tested value in the condition of a WHEN; false unless it has the parser's own form. */
static bool
fill_condition(Expr *condition, Expr *value)
{
	Expr **place;

	if (!IsA(condition, OpExpr) || list_length(((OpExpr *) condition)->args) != 2 ||
		has_case_test(lsecond(((OpExpr *) condition)->args), NULL))
		return false;

	place = (Expr **) &linitial(((OpExpr *) condition)->args);
	while (!IsA(*place, CaseTestExpr))
	{
		if (IsA(*place, RelabelType))
			place = &((RelabelType *) *place)->arg;
		else if (IsA(*place, FuncExpr) && list_length(((FuncExpr *) *place)->args) == 1)
			place = (Expr **) &linitial(((FuncExpr *) *place)->args);
		else
			return false;
	}
	*place = value;
	return true;
}

/* Rewrites "CASE x WHEN", or returns NULL. */
static Expr *
rewrite_simple_case(CaseExpr *expr)
{
	CaseExpr *result;
	ListCell *cell;

	if (expr->arg == NULL || !can_repeat(expr->arg))
		return NULL;
	result = copyObject(expr);
	foreach(cell, result->args)
	{
		if (!fill_condition(lfirst_node(CaseWhen, cell)->expr, result->arg))
			return NULL;
	}
	result->arg = NULL;
	return &result->xpr;
}

/* Rewrites NULLIF or IS DISTINCT FROM, or returns NULL. */
static Expr *
rewrite_equality(OpExpr *expr)
{
	Expr *left = linitial(expr->args);
	Expr *right = lsecond(expr->args);
	Expr *equal;

	/* The built-in operators are NULL exactly when an argument is. */
	if (expr->opno >= FirstGenbkiObjectId || !op_strict(expr->opno) || !can_repeat(expr->args) ||
		fuse_column_type(exprType((Node *) left))->order == FUSE_ORDER_NONE)
		return NULL;

	equal = make_test(expr->opno, left, right, expr->inputcollid);
	if (IsA(expr, NullIfExpr))
		return make_case(expr, equal, makeNullConst(expr->opresulttype, -1, expr->opcollid), left);
	equal = make_orclause(
		list_make2(equal, make_andclause(list_make2(make_is_null(left), make_is_null(right)))));
	return make_case(expr, equal, makeBoolConst(false, false), makeBoolConst(true, false));
}

/* Rewrites GREATEST or LEAST, or returns NULL.  Both skip NULLs, and keep the first of equals. */
static Expr *
rewrite_extreme(MinMaxExpr *expr)
{
	const FuseColumnType *type = fuse_column_type(expr->minmaxtype);
	TypeCacheEntry *operators;
	Expr *best = linitial(expr->args);

	if (type->type != expr->minmaxtype || type->order == FUSE_ORDER_BYTES ||
		type->order == FUSE_ORDER_NONE || list_length(expr->args) < 2)
		return NULL;
	operators = lookup_type_cache(expr->minmaxtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	for (int i = 1; i < list_length(expr->args); i++)
	{
		Expr *next = list_nth(expr->args, i);
		Expr *better = make_test(expr->op == IS_GREATEST ? operators->lt_opr : operators->gt_opr,
								 best, next, InvalidOid);

		if (!can_repeat(better))
			return NULL;
		best = make_case(expr, make_orclause(list_make2(better, make_is_null(best))), next, best);
	}
	return best;
}

Expr *
fuse_expr_as_case(Expr *expr)
{
	Expr *result = NULL;

	if (IsA(expr, CaseExpr))
		result = rewrite_simple_case((CaseExpr *) expr);
	else if (IsA(expr, NullIfExpr) || IsA(expr, DistinctExpr))
		result = rewrite_equality((OpExpr *) expr);
	else if (IsA(expr, MinMaxExpr))
		result = rewrite_extreme((MinMaxExpr *) expr);
	return result != NULL ? result : expr;
}

static Expr *
make_text(const char *string)
{
	return (Expr *) makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1, CStringGetTextDatum(string),
							  false, false);
}

/* What concat() makes of an argument, if that is a string or an integer; else NULL. */
static Expr *
printed_argument(Expr *arg)
{
	Oid type = exprType((Node *) arg);
	CoalesceExpr *result = makeNode(CoalesceExpr);

	if (type == INT2OID || type == INT4OID || type == INT8OID)
	{
		CoerceViaIO *cast = makeNode(CoerceViaIO);

		cast->arg = arg;
		cast->resulttype = TEXTOID;
		arg = &cast->xpr;
	}
	else if (type == UNKNOWNOID && IsA(arg, Const) && !((Const *) arg)->constisnull)
		return make_text(DatumGetCString(((Const *) arg)->constvalue));
	else if (type == VARCHAROID || type == BPCHAROID)
		arg = (Expr *) makeRelabelType(arg, TEXTOID, -1, InvalidOid, COERCE_IMPLICIT_CAST);
	else if (type != TEXTOID)
		return NULL;

	result->coalescetype = TEXTOID;
	result->args = list_make2(arg, make_text(""));
	return &result->xpr;
}

/* With one argument that varies, concat() is better left to run once for each value. */
Expr *
fuse_expr_as_concatenation(Expr *expr)
{
	FuncExpr *call = (FuncExpr *) expr;
	Expr *result = NULL;
	int variables = 0;
	ListCell *cell;

	if (!IsA(expr, FuncExpr) || call->funcid != F_CONCAT || call->funcvariadic ||
		list_length(call->args) > MOST_CONCATENATED)
		return expr;
	foreach(cell, call->args)
	{
		Expr *next = printed_argument(lfirst(cell));

		if (next == NULL)
			return expr;
		variables += !fuse_expr_is_constant(next);
		if (result != NULL)
			next = (Expr *) makeFuncExpr(F_TEXTCAT, TEXTOID, list_make2(result, next),
										 call->funccollid, call->inputcollid, COERCE_EXPLICIT_CALL);
		result = next;
	}
	if (variables < 2)
		return expr;

	/* This checks the privilege to call it. */
	ExecInitExpr(expr, NULL);
	return result;
}
