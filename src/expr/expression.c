/*
 * expression.c
 *		This is the compiler's entry point.  It decides whether an expression can run on vectors and
 *		whether it can fail, and compiles each part to the fastest kind of node that accepts it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "expr/node.h"
#include "vector/column.h"
#include "vector/type.h"

/* Tree walker: finds what needs more than the columns of a batch and the parameters. */
static bool
needs_executor(Node *node, void *context)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
			return ((Var *) node)->varattno <= 0 || get_typlen(((Var *) node)->vartype) < -1;
		case T_Aggref:
		case T_AlternativeSubPlan:
		case T_CurrentOfExpr:
		case T_GroupingFunc:
		case T_SubLink:
		case T_SubPlan:
		case T_WindowFunc:
			return true;
		default:
			return expression_tree_walker(node, needs_executor, context);
	}
}

bool
fuse_expression_is_supported(Expr *expr)
{
	Node *node = (Node *) expr;

	return !needs_executor(node, NULL) && get_typlen(exprType(node)) >= -1 &&
		   !contain_volatile_functions(node) && !expression_returns_set(node);
}

/* Tree walker: finds parameters that the executor sets. */
static bool
has_exec_param(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC;
	return expression_tree_walker(node, has_exec_param, context);
}

bool
fuse_expression_varies(Expr *expr)
{
	return has_exec_param((Node *) expr, NULL);
}

/* Whether a LIKE accepts any string.  It fails when it gets to an escape that ends the pattern. */
static bool
is_safe_pattern(Const *pattern, Oid collation)
{
	FuseBytes bytes;

	if (!IsA(pattern, Const) || pattern->constisnull || !get_collation_isdeterministic(collation))
		return false;
	bytes = fuse_varlena_payload(PointerGetDatum(DatumGetTextPP(pattern->constvalue)));
	return bytes.len == 0 || bytes.data[bytes.len - 1] != '\\';
}

/* Whether an operator has a result for all values of its arguments. */
static bool
is_safe_operator(Oid opno, List *args, Oid collation)
{
	Oid type = exprType(linitial(args));
	Oid function = get_opcode(opno);
	Oid family;

	if (opno >= FirstNormalObjectId || (type_is_collatable(type) && !OidIsValid(collation)))
		return false;
	if (get_func_leakproof(function))
		return true;
	if (function == F_TEXTLIKE || function == F_TEXTNLIKE || function == F_TEXTICLIKE ||
		function == F_TEXTICNLIKE || function == F_BPCHARLIKE || function == F_BPCHARNLIKE ||
		function == F_BPCHARICLIKE || function == F_BPCHARICNLIKE)
		return exprType(lsecond(args)) == TEXTOID && is_safe_pattern(lsecond(args), collation);

	/* The comparisons of numerics, and of dates with timestamps, are not marked leakproof. */
	if (fuse_column_type(type)->order == FUSE_ORDER_NONE)
		return false;
	family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	return op_in_opfamily(opno, family) || op_in_opfamily(get_negator(opno), family);
}

/* Whether reading a parameter runs no InitPlan.  Without an EState, the executor's own may. */
static bool
is_safe_param(const Param *param, const EState *estate)
{
	return param->paramkind == PARAM_EXTERN ||
		   (estate != NULL && estate->es_param_exec_vals[param->paramid].execPlan == NULL);
}

/* Whether a node is known to raise no error of its own. */
static bool
is_safe_node(Node *node, const EState *estate)
{
	switch (nodeTag(node))
	{
		case T_Param:
			return is_safe_param((Param *) node, estate);
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return is_safe_operator(((OpExpr *) node)->opno, ((OpExpr *) node)->args,
									((OpExpr *) node)->inputcollid);
		case T_ScalarArrayOpExpr:
			return is_safe_operator(((ScalarArrayOpExpr *) node)->opno,
									((ScalarArrayOpExpr *) node)->args,
									((ScalarArrayOpExpr *) node)->inputcollid);
		case T_FuncExpr:
			return ((FuncExpr *) node)->funcid < FirstNormalObjectId &&
				   get_func_leakproof(((FuncExpr *) node)->funcid);
		case T_ArrayExpr:
			return !((ArrayExpr *) node)->multidims;
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_Const:
		case T_FieldSelect:
		case T_List:
		case T_NullTest:
		case T_RelabelType:
		case T_RowExpr:
		case T_SQLValueFunction:
		case T_TargetEntry:
		case T_Var:
			return true;
		default:
			return false;
	}
}

/* Tree walker: finds a node that isn't safe.  The context is an EState, or NULL. */
static bool
can_fail(Node *node, void *context)
{
	return node != NULL &&
		   (!is_safe_node(node, context) || expression_tree_walker(node, can_fail, context));
}

bool
fuse_expression_can_fail(Expr *expr)
{
	return can_fail((Node *) expr, NULL);
}

bool
fuse_expression_can_fail_now(Expr *expr, EState *estate)
{
	return can_fail((Node *) expr, estate);
}

/* Tree walker: like can_fail(), but excuses a part without columns that every row reaches. */
static bool
can_fail_by_row(Node *node, void *context)
{
	if (node == NULL || fuse_expr_is_constant((Expr *) node))
		return false;
	if (IsA(node, BoolExpr) || IsA(node, CaseExpr) || IsA(node, CoalesceExpr))
		return can_fail(node, context);
	return !is_safe_node(node, context) || expression_tree_walker(node, can_fail_by_row, context);
}

bool
fuse_expression_can_fail_by_row(Expr *expr)
{
	return can_fail_by_row((Node *) expr, NULL);
}

List **
fuse_function_args(Expr *expr)
{
	if (IsA(expr, FuncExpr))
		return &((FuncExpr *) expr)->args;
	if (IsA(expr, ScalarArrayOpExpr))
		return &((ScalarArrayOpExpr *) expr)->args;
	return IsA(expr, OpExpr) ? &((OpExpr *) expr)->args : NULL;
}

Oid
fuse_function_oid(Expr *expr)
{
	if (IsA(expr, FuncExpr))
		return ((FuncExpr *) expr)->funcid;
	return IsA(expr, OpExpr) ? get_opcode(((OpExpr *) expr)->opno) : InvalidOid;
}

/* Tree mutator: keeps the children, but not the list that they are in. */
static Node *
share_children(Node *node, void *context)
{
	return node != NULL && IsA(node, List) ? (Node *) list_copy((List *) node) : node;
}

Expr *
fuse_function_copy(Expr *expr)
{
	return (Expr *) expression_tree_mutator((Node *) expr, share_children, NULL);
}

bool
fuse_expr_is_constant(Expr *expr)
{
	return !contain_var_clause((Node *) expr);
}

static const FuseVector *
evaluate_column(FuseNode *node, FuseBatch *batch, const FuseSelection *selection)
{
	return fuse_batch_column(batch, ((Var *) node->expr)->varattno);
}

/* Whether the vectors of the cast's argument can serve as its own. */
static bool
keeps_vectors(RelabelType *cast)
{
	Oid from = exprType((Node *) cast->arg);

	return fuse_column_type(from)->rep == fuse_column_type(cast->resulttype)->rep &&
		   (fuse_column_type(from)->order == FUSE_ORDER_DECIMAL) ==
			   (fuse_column_type(cast->resulttype)->order == FUSE_ORDER_DECIMAL);
}

/* Compiles a part of an expression to the fastest kind of node that takes it. */
FuseNode *
fuse_node_compile(FuseExpression *expression, Expr *expr)
{
	static FuseNode *(*const compilers[])(FuseExpression *, Expr *) = {
		fuse_compile_logic,	 fuse_compile_match,	   fuse_compile_choice,
		fuse_compile_kernel, fuse_compile_regex_class, fuse_compile_regex};

	check_stack_depth();
	if (IsA(expr, Var))
		return fuse_node_create(expression, sizeof(FuseNode), evaluate_column, expr, NIL);
	if (fuse_expr_is_constant(expr))
		return fuse_compile_constant(expression, expr);
	if (IsA(expr, RelabelType) && keeps_vectors((RelabelType *) expr))
		return fuse_node_compile(expression, ((RelabelType *) expr)->arg);

	expr = fuse_expr_as_concatenation(expr);
	for (int i = 0; i < lengthof(compilers); i++)
	{
		FuseNode *node = compilers[i](expression, expr);

		if (node != NULL)
			return node;
	}
	return fuse_compile_call(expression, expr);
}

static FuseNode *
root_of(FuseExpression *expression)
{
	if (unlikely(expression->root == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(expression->context);

		expression->root = fuse_node_compile(expression, expression->expr);
		MemoryContextSwitchTo(caller);
	}
	return expression->root;
}

FuseExpression *
fuse_expression_compile(Expr *expr, PlanState *parent)
{
	FuseExpression *expression = palloc0(sizeof(FuseExpression));

	expression->expr = expr;
	expression->parent = parent;
	expression->context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse expression", ALLOCSET_SMALL_SIZES);
	expression->varies = fuse_expression_varies(expr) || contain_mutable_functions((Node *) expr);
	expression->pass = 1;
	root_of(expression);
	return expression;
}

void
fuse_expression_release(FuseExpression *expression)
{
	/* Functions may have left callbacks there that point into the nodes. */
	if (expression->econtext != NULL)
		ReScanExprContext(expression->econtext);
	expression->root = NULL;
	MemoryContextReset(expression->context);
}

const FuseVector *
fuse_expression_evaluate(FuseExpression *expression, FuseBatch *batch,
						 const FuseSelection *selection)
{
	FuseNode *root = root_of(expression);

	if (selection->count > 0)
		return fuse_node_evaluate(root, batch, selection);
	fuse_node_begin(root, root->rep, batch->count);
	return &root->result;
}

void
fuse_expression_select(FuseExpression *expression, FuseBatch *batch, FuseSelection *selection)
{
	fuse_node_select(root_of(expression), batch, selection);
}

void
fuse_expression_reset(FuseExpression *expression)
{
	expression->pass += expression->varies;
}

bool
fuse_expressions_are_supported(List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		if (!fuse_expression_is_supported(lfirst(cell)))
			return false;
	}
	return true;
}

List *
fuse_expressions_compile(List *exprs, PlanState *parent)
{
	List *compiled = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		compiled = lappend(compiled, fuse_expression_compile(lfirst(cell), parent));
	return compiled;
}

int
fuse_expressions_select(List *quals, FuseBatch *batch, FuseSelection *selection)
{
	int count = selection->count;
	ListCell *cell;

	foreach(cell, quals)
		fuse_expression_select(lfirst(cell), batch, selection);
	return count - selection->count;
}

void
fuse_expressions_reset(List *expressions)
{
	ListCell *cell;

	foreach(cell, expressions)
		fuse_expression_reset(lfirst(cell));
}
