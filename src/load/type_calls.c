/*
 * type_calls.c
 *		Finds the functions that run when a value of a type is made, which no expression names.
 *
 * Those are its input function and the constraints of any domain that is nested in it.  Core judges neither
 * when it asks whether a query is volatile or parallel safe.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "load/type_calls.h"

Node *
fuse_call_of(Oid function)
{
	return (Node *) makeFuncExpr(function, VOIDOID, NIL, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static List *add_type(List *exprs, Oid type);

List *
fuse_add_column_calls(List *exprs, TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			exprs = add_type(exprs, TupleDescAttr(desc, i)->atttypid);
	}
	return exprs;
}

/* The reference must last as long as the memory context, whose callback releases it. */
static List *
add_constraints(List *exprs, Oid domain)
{
	DomainConstraintRef *reference = palloc(sizeof(DomainConstraintRef));
	ListCell *cell;

	InitDomainConstraintRef(domain, reference, CurrentMemoryContext, false);
	foreach(cell, reference->constraints)
		exprs = lappend(exprs, lfirst_node(DomainConstraintState, cell)->check_expr);
	return exprs;
}

/* Adds all that reading a value of a type may evaluate. */
static List *
add_type(List *exprs, Oid type)
{
	Oid element = get_element_type(type);
	Oid input;
	Oid parameter;

	check_stack_depth();
	getTypeInputInfo(type, &input, &parameter);
	exprs = lappend(exprs, fuse_call_of(input));
	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return add_type(add_constraints(exprs, type), getBaseType(type));
		case TYPTYPE_COMPOSITE:
			return fuse_add_column_calls(exprs, lookup_rowtype_tupdesc_copy(type, -1));
		case TYPTYPE_RANGE:
			return add_type(exprs, get_range_subtype(type));
		case TYPTYPE_MULTIRANGE:
			return add_type(exprs, get_multirange_range(type));
		default:
			return OidIsValid(element) ? add_type(exprs, element) : exprs;
	}
}

/* A built-in function with a result of a user's type may make that from text, as json_populate_record() does. */
static bool
find_conversions(Node *node, void *context)
{
	List **exprs = context;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_conversions, context, 0);
	if (IsA(node, CoerceToDomain))
		*exprs = add_constraints(*exprs, exprType(node));
	else if (IsA(node, RangeTblFunction) || IsA(node, TableFunc))
	{
		ListCell *cell;

		foreach(cell, IsA(node, TableFunc) ? ((TableFunc *) node)->coltypes
										   : ((RangeTblFunction *) node)->funccoltypes)
			*exprs = add_type(*exprs, lfirst_oid(cell));
	}
	else if ((IsA(node, CoerceViaIO) ||
			  (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid < FirstGenbkiObjectId)) &&
			 exprType(node) >= FirstNormalObjectId)
		*exprs = add_type(*exprs, exprType(node));
	return expression_tree_walker(node, find_conversions, context);
}

List *
fuse_conversion_calls(Node *node)
{
	List *exprs = NIL;

	(void) find_conversions(node, &exprs);
	return exprs;
}

bool
fuse_calls_are_parallel_safe(List *exprs)
{
	Query query = {.type = T_Query, .returningList = exprs};

	return max_parallel_hazard(&query) == PROPARALLEL_SAFE;
}
