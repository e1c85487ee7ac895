/*
 * filter.c
 *		A filter divides a scan's quals into those that prune, run on vectors, or go to ExecQual.
 *
 * A scan must raise the errors that a sequential scan would.  So a qual runs on vectors, ahead of
 * those left to ExecQual, only if neither it nor any that it passes can fail.  One that can fail
 * runs on vectors only in its place, and only if the scan's batches are consumed whole, since a row
 * past a LIMIT must raise no error.
 *
 * An operand, such as "1 / $1" or a subquery, is evaluated only when a row gets as far as its qual.
 * From then on the qual is bound: it can't fail, and prunes for the rest of the pass.
 *
 * A stable function can change its value between passes, and while a cursor waits for its next
 * FETCH.  At both times its operand is evaluated again, without waiting for a row, as an index
 * scan's keys are.  Mostly the value is the same, and then all that was derived from it stays.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "pgtime.h"
#include "utils/memutils.h"

#include "executor/operator.h"
#include "executor/scan/filter.h"
#include "expr/comparison.h"
#include "expr/expression.h"
#include "expr/predicate.h"
#include "vector/column.h"

typedef struct Condition
{
	Expr *clause;
	Bitmapset *columns;
	bool movable;
	bool can_fail;
	bool supported; /* as a FuseExpression */
	bool varies;	/* it has parameters that a rescan can change */
	bool stable;	/* it has functions that aren't immutable */

	ExprState *row_test;		/* made at first use */
	FuseExpression *expression; /* likewise */
	FusePredicate *predicate;	/* NULL unless it only compares columns with operands */
	FuseComparison *comparison; /* NULL unless the whole qual is one */

	bool bound;		 /* its operands have been evaluated for this pass */
	bool vectorized; /* and the predicate has accepted them */
	bool has_key;
	FusePruneKey key;
	pg_tz *zone;		   /* at the binding, for comparisons of timestamp with timestamptz */
	MemoryContext context; /* of the binding, if there may be another */
} Condition;

FuseFilter *
fuse_filter_create(PlanState *parent, Index varno, List *quals, List *movable)
{
	FuseFilter *filter = palloc0(sizeof(FuseFilter));
	ListCell *qual_cell;
	ListCell *movable_cell;

	filter->parent = parent;
	filter->context = CurrentMemoryContext;
	filter->keys = palloc(list_length(quals) * sizeof(FusePruneKey));
	filter->stale = true;

	forboth(qual_cell, quals, movable_cell, movable)
	{
		Condition *condition = palloc0(sizeof(Condition));

		condition->clause = lfirst(qual_cell);
		condition->movable = lfirst_int(movable_cell);
		condition->varies = fuse_expression_varies(condition->clause);
		condition->stable = contain_mutable_functions((Node *) condition->clause);
		if (condition->stable)
			filter->pauses = fuse_pauses_watch(parent->state);
		if (condition->stable || condition->varies)
			condition->context =
				AllocSetContextCreate(CurrentMemoryContext, "fuse operands", ALLOCSET_SMALL_SIZES);
		condition->comparison = fuse_comparison_recognize(condition->clause);
		if (condition->comparison == NULL)
			condition->comparison = fuse_comparison_recognize_member(condition->clause);
		if (fuse_enable_vectorization)
		{
			condition->predicate = fuse_predicate_compile(condition->clause);
			condition->supported = fuse_expression_is_supported(condition->clause);
			condition->can_fail = fuse_expression_can_fail(condition->clause);
		}
		pull_varattnos((Node *) condition->clause, varno, &condition->columns);
		filter->conditions = lappend(filter->conditions, condition);
	}
	return filter;
}

/* Fills in the condition's key, if it has a form that prunes. */
static bool
make_key(FuseFilter *filter, Condition *condition)
{
	FuseComparison *comparison = condition->comparison;

	if (IsA(condition->clause, NullTest))
	{
		NullTest *test = (NullTest *) condition->clause;
		Var *column = fuse_expr_column(test->arg);

		if (column == NULL || test->argisrow)
			return false;
		condition->key = (FusePruneKey){
			.attnum = column->varattno,
			.test = test->nulltesttype == IS_NULL ? FUSE_PRUNE_IS_NULL : FUSE_PRUNE_IS_NOT_NULL};
		return true;
	}

	if (comparison == NULL || comparison->strategy == InvalidStrategy || comparison->negated ||
		comparison->quantifier == FUSE_ALL)
		return false;
	fuse_comparison_evaluate(comparison, filter->parent);
	condition->key = (FusePruneKey){.attnum = comparison->attnum,
									.test = FUSE_PRUNE_COMPARE,
									.strategy = comparison->strategy,
									.value_type = comparison->right_type,
									.collation = comparison->collation,
									.nvalues = comparison->nvalues,
									.values = comparison->values};
	if (comparison->member != NULL)
	{
		condition->key.test = FUSE_PRUNE_MEMBER;
		condition->key.member = fuse_varlena_payload(PointerGetDatum(comparison->member));
	}
	return true;
}

static void
collect_keys(FuseFilter *filter)
{
	ListCell *cell;

	filter->nkeys = 0;
	foreach(cell, filter->conditions)
	{
		Condition *condition = lfirst(cell);

		Assert(!condition->has_key || (condition->bound && condition->movable));
		if (condition->has_key)
			filter->keys[filter->nkeys++] = condition->key;
	}
	filter->keys_version++;
}

/* Evaluates a condition's operands, to prune and filter vectors with. */
static void
bind_condition(FuseFilter *filter, Condition *condition)
{
	MemoryContext caller =
		MemoryContextSwitchTo(condition->context ? condition->context : filter->context);

	if (condition->context != NULL)
		MemoryContextReset(condition->context);
	condition->bound = true;
	condition->zone = session_timezone;
	condition->vectorized =
		condition->predicate && fuse_predicate_bind(condition->predicate, filter->parent);

	/* Pruning comes before every qual, those of row security included. */
	condition->has_key = condition->movable && make_key(filter, condition);
	filter->stale = true;
	MemoryContextSwitchTo(caller);
}

/* Whether the condition can be bound before a row has reached it. */
static bool
is_safe(FuseFilter *filter, Condition *condition)
{
	if (condition->comparison != NULL)
		return fuse_comparison_is_safe(condition->comparison, filter->parent);
	return condition->predicate == NULL ||
		   fuse_predicate_is_safe(condition->predicate, filter->parent);
}

/* Whether a stable function may now give another value than when the condition was bound. */
static bool
is_outdated(FuseFilter *filter, Condition *condition)
{
	if (!condition->stable || !condition->bound)
		return false;
	if (condition->zone != session_timezone)
		return true;

	ResetExprContext(filter->parent->ps_ExprContext);
	if (condition->vectorized)
		return !fuse_predicate_is_current(condition->predicate, filter->parent);
	return condition->has_key && condition->comparison != NULL &&
		   !fuse_comparison_is_current(condition->comparison, filter->parent);
}

void
fuse_filter_begin(FuseFilter *filter, bool has_rows)
{
	bool changed = false;
	ListCell *cell;

	if (filter->pauses != NULL)
		filter->run = filter->pauses->runs;
	foreach(cell, filter->conditions)
	{
		Condition *condition = lfirst(cell);
		bool reached = has_rows && foreach_current_index(cell) == 0;

		if (condition->expression != NULL)
			fuse_expression_reset(condition->expression);
		if (!condition->bound || condition->varies)
		{
			condition->bound = condition->vectorized = condition->has_key = false;
			if ((reached && condition->comparison != NULL) || is_safe(filter, condition))
				bind_condition(filter, condition);
			changed = true;
		}
		else if (is_outdated(filter, condition))
		{
			bind_condition(filter, condition);
			changed = true;
		}
	}
	if (changed)
	{
		filter->stale = true;
		collect_keys(filter);
	}
}

/*
 * Only a predicate can tell that nothing has changed.  Any other stable qual is run on rows from
 * now on, which costs less than filtering the batch again for each FETCH of a single row.
 */
bool
fuse_filter_resume(FuseFilter *filter)
{
	bool changed = false;
	ListCell *cell;

	filter->run = filter->pauses->runs;
	foreach(cell, filter->conditions)
	{
		Condition *condition = lfirst(cell);

		if (is_outdated(filter, condition))
		{
			bind_condition(filter, condition);
			changed = true;
		}
		if (condition->stable && condition->supported)
		{
			condition->supported = false;
			changed |= condition->expression != NULL;
		}
	}
	if (changed)
	{
		filter->stale = true;
		collect_keys(filter);
	}
	return changed;
}

/* A parameter may belong to a loop that has ended, so operands with parameters aren't evaluated. */
bool
fuse_filter_is_current(FuseFilter *filter)
{
	ListCell *cell;

	foreach(cell, filter->conditions)
	{
		Condition *condition = lfirst(cell);
		bool unreached = !condition->bound && condition->comparison != NULL;

		if (condition->stable && !unreached &&
			(!condition->vectorized || condition->varies || is_outdated(filter, condition)))
			return false;
	}
	return true;
}

/* What the conditions so far have left to rows. */
typedef enum RowWork
{
	NO_ROW_WORK,
	SAFE_ROW_WORK,
	FALLIBLE_ROW_WORK
} RowWork;

/* Whether an input takes the scan's batches, and with them every row. */
static bool
returns_batches(const FuseFilter *filter)
{
	return fuse_is_operator(filter->parent) && ((FuseOperator *) filter->parent)->gives_batches;
}

/* Decides whether the next condition runs on vectors, given whether its predicate is usable. */
static bool
runs_on_vectors(const FuseFilter *filter, const Condition *condition, bool has_predicate,
				RowWork *before)
{
	bool safe = has_predicate || !condition->can_fail;

	if (has_predicate || condition->supported)
	{
		if (*before == NO_ROW_WORK ? safe || returns_batches(filter)
								   : *before == SAFE_ROW_WORK && safe && condition->movable)
			return true;
	}
	*before = Max(*before, safe ? SAFE_ROW_WORK : FALLIBLE_ROW_WORK);
	return false;
}

/* Divides the conditions between vectors and rows. */
static void
divide_conditions(FuseFilter *filter)
{
	MemoryContext caller = MemoryContextSwitchTo(filter->context);
	RowWork before = NO_ROW_WORK;
	ListCell *cell;

	list_free(filter->vector_conditions);
	list_free(filter->row_conditions);
	bms_free(filter->row_columns);
	filter->vector_conditions = filter->row_conditions = NIL;
	filter->row_columns = NULL;

	foreach(cell, filter->conditions)
	{
		Condition *condition = lfirst(cell);

		if (runs_on_vectors(filter, condition, condition->vectorized, &before))
		{
			if (!condition->vectorized && condition->expression == NULL)
				condition->expression = fuse_expression_compile(condition->clause, filter->parent);
			filter->vector_conditions = lappend(filter->vector_conditions, condition);
			continue;
		}
		if (condition->row_test == NULL)
			condition->row_test = ExecInitQual(list_make1(condition->clause), filter->parent);
		filter->row_conditions = lappend(filter->row_conditions, condition);
		filter->row_columns = bms_add_members(filter->row_columns, condition->columns);
	}
	filter->row_version++;
	filter->stale = false;
	MemoryContextSwitchTo(caller);
}

/* Binds a comparison that a row has reached.  Under AND or OR, it may not reach each operand. */
static inline void
note_reached(FuseFilter *filter, Condition *condition)
{
	if (unlikely(!condition->bound) && condition->comparison != NULL)
	{
		bind_condition(filter, condition);
		collect_keys(filter);
	}
}

void
fuse_filter_release(FuseFilter *filter)
{
	ListCell *cell;

	foreach(cell, filter->conditions)
	{
		Condition *condition = lfirst(cell);

		if (condition->expression != NULL)
			fuse_expression_release(condition->expression);
	}
}

void
fuse_filter_batch(FuseFilter *filter, FuseBatch *batch)
{
	ListCell *cell;

	if (filter->stale)
		divide_conditions(filter);
	foreach(cell, filter->vector_conditions)
	{
		Condition *condition = lfirst(cell);

		if (batch->selection.count == 0)
			break;
		if (condition->vectorized)
			fuse_predicate_select(condition->predicate, batch, &batch->selection);
		else
		{
			fuse_expression_select(condition->expression, batch, &batch->selection);
			note_reached(filter, condition);
		}
	}
}

/* Applies the other conditions, and binds those that a row reaches for the first time. */
bool
fuse_filter_row(FuseFilter *filter)
{
	ListCell *cell;

	foreach(cell, filter->row_conditions)
	{
		Condition *condition = lfirst(cell);
		bool passed = ExecQual(condition->row_test, filter->parent->ps_ExprContext);

		note_reached(filter, condition);
		if (!passed)
			return false;
	}
	return true;
}

/* Whether the condition has a predicate that it uses, or can come to use. */
static bool
expects_predicate(const FuseFilter *filter, const Condition *condition)
{
	if (condition->predicate == NULL || condition->bound)
		return condition->vectorized;
	return condition->comparison != NULL ||
		   fuse_predicate_is_safe(condition->predicate, filter->parent);
}

List *
fuse_filter_vectorized_quals(const FuseFilter *filter)
{
	RowWork before = NO_ROW_WORK;
	List *quals = NIL;
	ListCell *cell;

	foreach(cell, filter->conditions)
	{
		Condition *condition = lfirst(cell);

		if (runs_on_vectors(filter, condition, expects_predicate(filter, condition), &before))
			quals = lappend(quals, condition->clause);
	}
	return quals;
}
