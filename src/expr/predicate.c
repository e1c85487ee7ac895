/*
 * predicate.c
 *		A predicate is a qual that has been compiled into steps which narrow a selection.
 *
 * Three-valued logic needs no third value here.  A predicate selects the rows for which its
 * expression has one given truth value, so NOT only changes the value asked for, and a row where
 * the expression is NULL is selected for neither.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "expr/operators.h"
#include "expr/predicate.h"
#include "vector/decimal.h"
#include "vector/selection.h"

/* A matcher is made again when the scale changes, which a list must be this short to afford. */
#define SHORT_LIST 64

typedef enum PredicateKind
{
	PREDICATE_EVERY,	  /* the rows that every argument selects */
	PREDICATE_ANY,		  /* those that some argument selects */
	PREDICATE_COMPLEMENT, /* those that the argument doesn't */
	PREDICATE_NULL_TEST,
	PREDICATE_COMPARISON
} PredicateKind;

struct FusePredicate
{
	PredicateKind kind;
	List *args;

	/* The rest is for the two kinds of leaf. */
	AttrNumber attnum;
	bool wanted; /* the answer, of IS NULL or of the matcher, that selects a row */
	FuseComparison *comparison;
	const FuseAllowedOp *op;

	/* Since the latest binding.  The matcher serves one representation and scale at a time. */
	MemoryContext bound_context;
	MemoryContext matcher_context;
	FuseMatcher *matcher;
	FuseRep rep;
	int scale;
	FuseMatchMemo memo;
	FuseDecimalSpace *decimals;
};

static FusePredicate *compile(Expr *expr, bool truth);

static FusePredicate *
make_predicate(PredicateKind kind, List *args)
{
	FusePredicate *predicate = palloc0(sizeof(FusePredicate));

	predicate->kind = kind;
	predicate->args = args;
	return predicate;
}

/* Selects the rows that the argument doesn't; passes a NULL on. */
static FusePredicate *
complement(FusePredicate *arg)
{
	return arg ? make_predicate(PREDICATE_COMPLEMENT, list_make1(arg)) : NULL;
}

static FusePredicate *
compile_connective(BoolExpr *expr, bool truth)
{
	/* One argument is enough to make an OR true or an AND false. */
	bool any = (expr->boolop == OR_EXPR) == truth;
	List *args = NIL;
	ListCell *cell;

	if (expr->boolop == NOT_EXPR)
		return compile(linitial(expr->args), !truth);

	foreach(cell, expr->args)
	{
		FusePredicate *arg = compile(lfirst(cell), truth);

		if (arg == NULL)
			return NULL;
		args = lappend(args, arg);
	}
	return make_predicate(any ? PREDICATE_ANY : PREDICATE_EVERY, args);
}

/* Compiles IS [NOT] TRUE and IS [NOT] FALSE. */
static FusePredicate *
compile_boolean_test(BooleanTest *test, bool truth)
{
	BoolTestType type = test->booltesttype;
	FusePredicate *arg;

	if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
		return NULL;
	arg = compile(test->arg, type == IS_TRUE || type == IS_NOT_TRUE);
	return (type == IS_TRUE || type == IS_FALSE) == truth ? arg : complement(arg);
}

static FusePredicate *
compile_null_test(NullTest *test, bool truth)
{
	Var *column = fuse_expr_column(test->arg);
	FusePredicate *predicate;

	if (column == NULL || test->argisrow)
		return NULL;
	predicate = make_predicate(PREDICATE_NULL_TEST, NIL);
	predicate->attnum = column->varattno;
	predicate->wanted = (test->nulltesttype == IS_NULL) == truth;
	return predicate;
}

/* Compiles a comparison from the allow-list. */
static FusePredicate *
compile_comparison(Expr *expr, bool truth)
{
	FuseComparison *comparison = fuse_comparison_recognize(expr);
	bool negated = false;
	const FuseAllowedOp *op = comparison ? fuse_allowed_op_find(comparison, &negated) : NULL;
	FusePredicate *predicate;

	if (op == NULL)
		return NULL;
	predicate = make_predicate(PREDICATE_COMPARISON, NIL);
	predicate->attnum = comparison->attnum;
	predicate->wanted = truth != negated;
	predicate->comparison = comparison;
	predicate->op = op;
	return predicate;
}

/* Compiles a predicate for the rows where the expression is "truth", or returns NULL. */
static FusePredicate *
compile(Expr *expr, bool truth)
{
	check_stack_depth();

	if (IsA(expr, BoolExpr))
		return compile_connective((BoolExpr *) expr, truth);
	if (IsA(expr, BooleanTest))
		return compile_boolean_test((BooleanTest *) expr, truth);
	if (IsA(expr, NullTest))
		return compile_null_test((NullTest *) expr, truth);
	return compile_comparison(expr, truth);
}

FusePredicate *
fuse_predicate_compile(Expr *clause)
{
	return compile(clause, true);
}

bool
fuse_predicate_is_safe(const FusePredicate *predicate, PlanState *parent)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, predicate->args)
	{
		if (!fuse_predicate_is_safe(lfirst(cell), parent))
			return false;
	}
	return predicate->comparison == NULL || fuse_comparison_is_safe(predicate->comparison, parent);
}

bool
fuse_predicate_bind(FusePredicate *predicate, PlanState *parent)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, predicate->args)
	{
		if (!fuse_predicate_bind(lfirst(cell), parent))
			return false;
	}
	if (predicate->comparison == NULL)
		return true;

	predicate->bound_context = CurrentMemoryContext;
	predicate->matcher_context = NULL;
	predicate->matcher = NULL;
	predicate->decimals = NULL;
	fuse_comparison_evaluate(predicate->comparison, parent);
	return fuse_allowed_op_accepts(predicate->op, predicate->comparison);
}

bool
fuse_predicate_is_current(FusePredicate *predicate, PlanState *parent)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, predicate->args)
	{
		if (!fuse_predicate_is_current(lfirst(cell), parent))
			return false;
	}
	return predicate->comparison == NULL ||
		   fuse_comparison_is_current(predicate->comparison, parent);
}

/* Makes sure that a comparison's matcher suits the vector. */
static void
prepare_matcher(FusePredicate *predicate, FuseBatch *batch, const FuseVector *vector)
{
	MemoryContext caller;

	if (predicate->matcher && predicate->rep == vector->rep && predicate->scale == vector->scale)
		return;

	if (predicate->matcher_context == NULL)
		predicate->matcher_context =
			AllocSetContextCreate(predicate->bound_context, "fuse matcher", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(predicate->matcher_context);

	caller = MemoryContextSwitchTo(predicate->matcher_context);
	predicate->matcher =
		fuse_allowed_op_matcher(predicate->op, predicate->comparison,
								TupleDescAttr(batch->desc, predicate->attnum - 1), vector);
	MemoryContextSwitchTo(caller);

	predicate->rep = vector->rep;
	predicate->scale = vector->scale;
	predicate->memo = (FuseMatchMemo){.context = predicate->matcher_context};
}

/* The compared column, with numerics of mixed scales as decimals unless they have a dictionary. */
static const FuseVector *
compared_column(FusePredicate *predicate, FuseBatch *batch, const FuseSelection *selection)
{
	const FuseVector *vector = fuse_batch_column(batch, predicate->attnum);

	if (predicate->comparison->left_type != NUMERICOID || vector->rep != FUSE_REP_BYTES ||
		vector->codes != NULL || predicate->comparison->nvalues > SHORT_LIST)
		return vector;
	if (predicate->decimals == NULL)
		predicate->decimals =
			MemoryContextAlloc(predicate->bound_context, sizeof(FuseDecimalSpace));
	return fuse_decimals_from_numerics(vector, selection, predicate->decimals);
}

/* Narrows a selection by a comparison. */
static void
select_by_comparison(FusePredicate *predicate, FuseBatch *batch, FuseSelection *selection)
{
	const FuseComparison *comparison = predicate->comparison;
	const FuseVector *vector;

	/* With a NULL to compare to, a row that doesn't match is unknown. */
	if (predicate->wanted ? comparison->nvalues == 0 : comparison->has_null)
	{
		selection->count = 0;
		return;
	}

	/* Even a NULL is known not to be in an empty array. */
	if (comparison->nvalues == 0)
		return;

	vector = compared_column(predicate, batch, selection);
	prepare_matcher(predicate, batch, vector);
	fuse_match_select(predicate->matcher, predicate->wanted, &predicate->memo, vector, selection);
}

/* Narrows a selection by IS [NOT] NULL. */
static void
select_by_null_test(FusePredicate *predicate, FuseBatch *batch, FuseSelection *selection)
{
	const FuseVector *vector = fuse_batch_column(batch, predicate->attnum);

	if (vector->nulls != NULL)
		fuse_selection_keep_flagged(selection, vector->nulls, predicate->wanted);
	else if (predicate->wanted)
		selection->count = 0;
}

/*
 * Flags the rows that each argument selects.  No argument can fail, so flagged rows are kept from the
 * later ones only when they are enough to pay for the pass that removes them.
 */
static void
select_by_any(FusePredicate *predicate, FuseBatch *batch, FuseSelection *selection)
{
	uint8 *flags = palloc0(batch->count);
	FuseSelection *open = fuse_selection_copy(selection);
	FuseSelection *found = palloc(sizeof(FuseSelection));
	int flagged = 0;
	ListCell *cell;

	foreach(cell, predicate->args)
	{
		if (flagged * 2 > open->count)
		{
			fuse_selection_keep_flagged(open, flags, false);
			flagged = 0;
		}
		fuse_selection_slice(found, open, 0, open->count);
		fuse_predicate_select(lfirst(cell), batch, found);
		for (int i = 0, count = found->count; i < count; i++)
			flags[found->rows[i]] = 1;
		flagged += found->count;
	}
	fuse_selection_keep_flagged(selection, flags, true);
	pfree(found);
	pfree(open);
	pfree(flags);
}

/* Narrows a selection, which is the batch's own or a subset of it. */
void
fuse_predicate_select(FusePredicate *predicate, FuseBatch *batch, FuseSelection *selection)
{
	FuseSelection *subset;
	ListCell *cell;

	check_stack_depth();
	if (selection->count == 0)
		return;

	switch (predicate->kind)
	{
		case PREDICATE_EVERY:
			foreach(cell, predicate->args)
				fuse_predicate_select(lfirst(cell), batch, selection);
			break;
		case PREDICATE_ANY:
			select_by_any(predicate, batch, selection);
			break;
		case PREDICATE_COMPLEMENT:
			subset = fuse_selection_copy(selection);
			fuse_predicate_select(linitial(predicate->args), batch, subset);
			fuse_selection_subtract(selection, subset);
			pfree(subset);
			break;
		case PREDICATE_NULL_TEST:
			select_by_null_test(predicate, batch, selection);
			break;
		case PREDICATE_COMPARISON:
			select_by_comparison(predicate, batch, selection);
			break;
	}
}
