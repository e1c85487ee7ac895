/*
 * functions.c
 *		Finds the functions that may have started a query inside a statement.
 *
 * Core doesn't tell which function has started a query.  If the statement names none that could
 * have, it was a default, constraint, policy or trigger's WHEN.  If those have none, it was the
 * statement's own.  If both have one, we can't tell.
 *
 * The planner leaves its findings in a PlanInvalItem whose cache id no invalidation has.  An entry
 * of the range table would do as well, but it would change how EXPLAIN prints columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/stream_scan/functions.h"
#include "executor/stream_scan/options.h"

/* The cache id of the mark.  Its hash value is an unnamed function's OID. */
#define NAMES_FUNCTION (-0x46555345)

/*
 * Of the built-in functions, those such as query_to_xml() are all unsafe in parallel.  A function
 * that returns a set is often called immutable although it reads tables.
 */
static bool
can_run_queries(Oid function, void *context)
{
	if (function < FirstNormalObjectId)
		return function != F_NEXTVAL && func_parallel(function) == PROPARALLEL_UNSAFE;
	return (func_volatile(function) != PROVOLATILE_IMMUTABLE || get_func_retset(function)) &&
		   !fuse_is_options_function(function);
}

bool
fuse_call_can_run_queries(Node *node)
{
	return check_functions_in_node(node, can_run_queries, NULL);
}

/*
 * A default such as uuid_generate_v4() must not stand in the way, so we trust compiled functions.
 */
static bool
note_if_interpreted(Oid function, void *found)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid language;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
	ReleaseSysCache(tuple);
	if (language == INTERNALlanguageId || language == ClanguageId ||
		!can_run_queries(function, NULL))
		return false;
	*(Oid *) found = function;
	return true;
}

/* Tree walker: finds such a function.  Of a cast to a domain, it searches only the constraints. */
static bool
find_interpreted(Node *node, void *found)
{
	DomainConstraintRef *domain;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, CoerceToDomain))
		return check_functions_in_node(node, note_if_interpreted, found) ||
			   expression_tree_walker(node, find_interpreted, found);

	domain = palloc(sizeof(DomainConstraintRef));
	InitDomainConstraintRef(exprType(node), domain, CurrentMemoryContext, false);
	foreach(cell, domain->constraints)
	{
		if (find_interpreted((Node *) ((DomainConstraintState *) lfirst(cell))->check_expr, found))
			return true;
	}
	return false;
}

void
fuse_plan_note_functions(PlannedStmt *plan, List *added)
{
	PlanInvalItem *mark = makeNode(PlanInvalItem);

	mark->cacheId = NAMES_FUNCTION;
	find_interpreted((Node *) added, &mark->hashValue);
	plan->invalItems = lappend(plan->invalItems, mark);
}

static const PlanInvalItem *
find_mark(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach(cell, plan->invalItems)
	{
		if (lfirst_node(PlanInvalItem, cell)->cacheId == NAMES_FUNCTION)
			return lfirst(cell);
	}
	return NULL;
}

bool
fuse_plan_names_function(const PlannedStmt *plan)
{
	return find_mark(plan) != NULL;
}

static void
search_prepared(ExprState **states, int count, Oid *found)
{
	for (int i = 0; states != NULL && i < count; i++)
	{
		if (states[i] != NULL)
			find_interpreted((Node *) states[i]->expr, found);
	}
}

/* Constraints and WHEN are not in the plan.  Core prepares each just before it first runs. */
Oid
fuse_unnamed_function(const QueryDesc *query)
{
	const EState *estate = query->estate;
	Oid found = find_mark(query->plannedstmt)->hashValue;
	ListCell *cell;

	foreach(cell, list_concat_copy(estate->es_opened_result_relations,
								   estate->es_tuple_routing_result_relations))
	{
		const ResultRelInfo *target = lfirst(cell);
		const TupleConstr *constraints = RelationGetDescr(target->ri_RelationDesc)->constr;

		if (constraints != NULL)
			search_prepared(target->ri_CheckConstraintExprs, constraints->num_check, &found);
		if (target->ri_TrigDesc != NULL)
			search_prepared(target->ri_TrigWhenExprs, target->ri_TrigDesc->numtriggers, &found);
	}
	return found;
}
