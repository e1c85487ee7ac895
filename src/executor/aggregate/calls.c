/*
 * calls.c
 *		Sorts calls into sets, and evaluates each distinct FILTER once for a batch, and each distinct
 *		argument once for the rows that pass.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "executor/aggregate/calls.h"
#include "executor/operator.h"
#include "rows/key.h"
#include "vector/selection.h"

/* A general function sorts out duplicates itself, which for smaller groups is cheaper than hashing. */
#define MIN_ROWS_TO_HASH 32

typedef struct Operand
{
	Expr *expr;
	FuseExpression *compiled;
	const FuseVector *vector;
} Operand;

/* A FILTER, or the lack of one, with the arguments that are evaluated under it. */
typedef struct Filter
{
	Expr *expr;
	FuseExpression *compiled;
	FuseSelection *passed;
	List *operands;
} Filter;

bool
fuse_call_is_possible(Aggref *call)
{
	return fuse_function_is_possible(call) &&
		   (call->aggfilter == NULL || fuse_expression_is_supported(call->aggfilter));
}

static FuseExpression *
compile(FuseCalls *calls, Expr *expr)
{
	calls->expressions = lappend(calls->expressions, fuse_expression_compile(expr, calls->parent));
	return llast(calls->expressions);
}

static Filter *
filter_for(FuseCalls *calls, Expr *expr)
{
	Filter *filter;
	ListCell *cell;

	foreach(cell, calls->filters)
	{
		if (equal(((Filter *) lfirst(cell))->expr, expr))
			return lfirst(cell);
	}
	filter = palloc0(sizeof(Filter));
	filter->expr = expr;
	if (expr != NULL)
	{
		filter->compiled = compile(calls, expr);
		filter->passed = palloc(sizeof(FuseSelection));
	}
	calls->filters = lappend(calls->filters, filter);
	return filter;
}

static Operand *
operand_for(FuseCalls *calls, Filter *filter, Expr *expr)
{
	Operand *operand;
	ListCell *cell;

	foreach(cell, filter->operands)
	{
		if (equal(((Operand *) lfirst(cell))->expr, expr))
			return lfirst(cell);
	}
	operand = palloc(sizeof(Operand));
	*operand = (Operand){expr, compile(calls, expr)};
	filter->operands = lappend(filter->operands, operand);
	return operand;
}

static FuseCallSet *
set_for(FuseCalls *calls, List *arguments, Expr *filter_expr, List *equalities)
{
	Filter *filter = filter_for(calls, filter_expr);
	FuseCallSet *set;
	ListCell *cell;

	foreach(cell, calls->sets)
	{
		set = lfirst(cell);
		if (set->filter == filter && equal(set->arguments, arguments) &&
			equal(set->equalities, equalities))
			return set;
	}
	set = palloc(sizeof(FuseCallSet));
	*set = (FuseCallSet){.arguments = arguments, .equalities = equalities, .filter = filter};
	if (arguments != NIL)
		set->vectors = palloc(list_length(arguments) * sizeof(FuseVector));
	foreach(cell, arguments)
		set->operands = lappend(set->operands, operand_for(calls, filter, lfirst(cell)));
	calls->sets = lappend(calls->sets, set);
	return set;
}

/* The operators by which a call's DISTINCT compares these arguments; NIL if one can't be hashed. */
static List *
distinct_equalities(const Aggref *aggref, List *arguments)
{
	List *equalities = NIL;
	ListCell *cell;

	foreach(cell, aggref->aggdistinct != NIL ? arguments : NIL)
	{
		TargetEntry *argument = lfirst(cell);
		Oid equality =
			get_sortgroupref_clause(argument->ressortgroupref, aggref->aggdistinct)->eqop;

		if (!fuse_key_is_supported(argument->expr, equality))
			return NIL;
		equalities = lappend_oid(equalities, equality);
	}
	return equalities;
}

/* The number of an owner that can serve a function, which becomes one if the set has none. */
static int
state_for(FuseCalls *calls, FuseCallSet *set, FuseFunction *function)
{
	ListCell *cell;

	foreach(cell, set->states)
	{
		if (fuse_function_share(list_nth(calls->owners, lfirst_int(cell)), function))
			return lfirst_int(cell);
	}
	set->states = lappend_int(set->states, list_length(calls->owners));
	calls->owners = lappend(calls->owners, function);
	return llast_int(set->states);
}

static void
add_call(FuseCalls *calls, FuseCall *call, Aggref *aggref, bool has_keys, double rows_per_group)
{
	List *arguments;
	List *equalities = NIL;
	FuseCallSet *set;
	ListCell *cell;

	/* This checks the privileges for the arguments, of which a function may do a part itself. */
	ExecInitExprList(get_tlist_exprs(aggref->args, true), NULL);
	fuse_operator_check_function(aggref->aggfnoid, OBJECT_AGGREGATE);
	call->function = fuse_function_create_any(aggref, calls->parent->state);
	call->is_general = fuse_function_is_general(aggref);
	foreach(cell, aggref->aggdirectargs)
		call->direct = lappend(call->direct, compile(calls, lfirst(cell)));
	call->direct_vectors = palloc(list_length(call->direct) * sizeof(FuseVector));

	arguments = fuse_function_arguments(call->function);
	if (!call->is_general || rows_per_group >= MIN_ROWS_TO_HASH)
		equalities = distinct_equalities(aggref, arguments);
	set = set_for(calls, get_tlist_exprs(arguments, true), aggref->aggfilter, equalities);
	set->is_copied |=
		equalities != NIL || call->is_general || (has_keys && get_typlen(aggref->aggtype) < 0);
	call->state = state_for(calls, set, call->function);
	calls->needs_rows |= equalities != NIL || fuse_function_needs_rows(call->function);
}

/* The counts come last, so that they find the states that can serve them. */
FuseCalls *
fuse_calls_create(List *aggrefs, PlanState *parent, bool has_keys, double rows_per_group)
{
	FuseCalls *calls = palloc0(sizeof(FuseCalls));

	calls->parent = parent;
	calls->count = list_length(aggrefs);
	calls->calls = palloc0(calls->count * sizeof(FuseCall));
	for (int counts = false; counts <= true; counts++)
	{
		for (int i = 0; i < calls->count; i++)
		{
			Aggref *aggref = list_nth(aggrefs, i);

			if ((aggref->aggfnoid == F_COUNT_ANY) == counts)
				add_call(calls, &calls->calls[i], aggref, has_keys, rows_per_group);
		}
	}
	return calls;
}

static const FuseSelection *
selection_of(const Filter *filter, const FuseBatch *batch)
{
	return filter->passed != NULL ? filter->passed : &batch->selection;
}

static void
evaluate_filter(Filter *filter, FuseBatch *batch)
{
	ListCell *cell;

	if (filter->passed != NULL)
	{
		fuse_selection_slice(filter->passed, &batch->selection, 0, batch->selection.count);
		fuse_expression_select(filter->compiled, batch, filter->passed);
	}
	foreach(cell, filter->operands)
	{
		Operand *operand = lfirst(cell);

		operand->vector =
			fuse_expression_evaluate(operand->compiled, batch, selection_of(filter, batch));
	}
}

void
fuse_calls_evaluate(FuseCalls *calls, FuseBatch *batch)
{
	ListCell *cell;

	foreach(cell, calls->filters)
		evaluate_filter(lfirst(cell), batch);
	foreach(cell, calls->sets)
	{
		FuseCallSet *set = lfirst(cell);

		set->selection = selection_of(set->filter, batch);
		for (int i = 0; i < list_length(set->operands); i++)
			set->vectors[i] = *((Operand *) list_nth(set->operands, i))->vector;
	}
}

void
fuse_call_prepare(FuseCall *call, FuseBatch *groups)
{
	for (int i = 0; i < list_length(call->direct); i++)
		call->direct_vectors[i] =
			*fuse_expression_evaluate(list_nth(call->direct, i), groups, &groups->selection);
	fuse_function_set_direct(call->function, call->direct_vectors);
}

void
fuse_calls_reset(FuseCalls *calls)
{
	fuse_expressions_reset(calls->expressions);
}
