/*
 * aggregation.c
 *		An aggregation evaluates the keys and arguments of each batch, and adds the rows to its
 *		groupings.
 *
 * The main grouping has the states of all calls.  An argument of DISTINCT calls has a grouping of
 * its own, by the keys and itself, whose finished groups are added to the main one like rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "executor/aggregate/aggregation.h"
#include "executor/aggregate/grouping.h"
#include "expr/expression.h"
#include "rows/key.h"
#include "rows/slice.h"
#include "vector/selection.h"

/* A grouping checks its memory after it has copied at most this share of its limit. */
#define SLICES_PER_LIMIT 4
#define MIN_SLICE_LIMIT ((Size) 128 * 1024)

/* The phases of a pass, which are those of the barrier in a parallel plan. */
typedef enum Phase
{
	PHASE_INPUT,
	PHASE_DISTINCT, /* the distinct values go to the main grouping */
	PHASE_OUTPUT
} Phase;

struct FuseAggregation
{
	FuseOperator *op;
	int nkeys;
	FuseExpression **keys;
	const FuseVector **vectors; /* of the keys, and then of a DISTINCT argument */
	FuseVector *distinct_columns;
	List *call_sets;
	FuseCopied *copied; /* room for each key and call set */
	Size slice_limit;
	FuseGrouping *main;
	List *groupings; /* all of them */
	FuseBatch *output;
	Phase phase;
	bool input_ended;
};

/* The calls that have the same argument, FILTER and DISTINCT. */
typedef struct CallSet
{
	Aggref *call;			  /* the first of them */
	List *functions;		  /* their numbers */
	FuseExpression *argument; /* NULL for count(*) */
	FuseExpression *filter;
	FuseGrouping *distinct;
	bool is_copied; /* many groups may keep a value of the argument */

	/* Of the present batch. */
	const FuseSelection *selection; /* the batch's, or "passed" */
	FuseSelection *passed;
	const FuseVector *vector;
} CallSet;

/* ---- What can be aggregated ---- */

bool
fuse_aggregation_accepts_key(Expr *key, Oid equality)
{
	return fuse_expression_is_supported(key) && fuse_key_is_supported(key, equality);
}

/* The operator of a call's DISTINCT. */
static Oid
distinct_equality(const Aggref *call)
{
	return linitial_node(SortGroupClause, call->aggdistinct)->eqop;
}

bool
fuse_aggregation_accepts_call(Aggref *call)
{
	if (call->aggorder != NIL || call->aggdirectargs != NIL || !fuse_function_is_supported(call))
		return false;
	if (call->aggfilter != NULL && !fuse_expression_is_supported(call->aggfilter))
		return false;
	if (call->aggdistinct == NIL)
		return call->args == NIL || fuse_expression_is_supported(fuse_function_argument(call));

	/* PostgreSQL adds distinct floats in ascending order, on which the rounding depends. */
	return call->aggtype != FLOAT4OID && call->aggtype != FLOAT8OID &&
		   fuse_aggregation_accepts_key(fuse_function_argument(call), distinct_equality(call));
}

/* ---- Making one ---- */

/* The set that a call belongs to, which is made if no earlier call is like it. */
static CallSet *
call_set_for(FuseAggregation *aggregation, Aggref *call)
{
	CallSet *set;
	ListCell *cell;

	foreach(cell, aggregation->call_sets)
	{
		set = lfirst(cell);
		if (equal(fuse_function_argument(set->call), fuse_function_argument(call)) &&
			equal(set->call->aggfilter, call->aggfilter) &&
			equal(set->call->aggdistinct, call->aggdistinct))
			return set;
	}

	set = palloc0(sizeof(CallSet));
	set->call = call;
	if (call->args != NIL)
		set->argument =
			fuse_expression_compile(fuse_function_argument(call), &aggregation->op->css.ss.ps);
	if (call->aggfilter != NULL)
	{
		set->filter = fuse_expression_compile(call->aggfilter, &aggregation->op->css.ss.ps);
		set->passed = palloc(sizeof(FuseSelection));
	}
	aggregation->call_sets = lappend(aggregation->call_sets, set);
	return set;
}

/* Makes the groupings, which get equal shares of hash_mem. */
static void
create_groupings(FuseAggregation *aggregation, List *keys, List *equalities, List *functions,
				 double estimated_groups)
{
	int count = 1;
	Size limit;
	ListCell *cell;

	foreach(cell, aggregation->call_sets)
		count += ((CallSet *) lfirst(cell))->call->aggdistinct != NIL;
	limit = get_hash_memory_limit() / count;
	aggregation->slice_limit = Max(limit / SLICES_PER_LIMIT, MIN_SLICE_LIMIT);

	aggregation->main = fuse_grouping_create(keys, equalities, functions, limit, estimated_groups);
	aggregation->groupings = list_make1(aggregation->main);
	foreach(cell, aggregation->call_sets)
	{
		CallSet *set = lfirst(cell);

		if (set->call->aggdistinct == NIL)
			continue;
		set->distinct =
			fuse_grouping_create(lappend(list_copy(keys), fuse_function_argument(set->call)),
								 lappend_oid(list_copy(equalities), distinct_equality(set->call)),
								 NIL, limit, estimated_groups);
		aggregation->groupings = lappend(aggregation->groupings, set->distinct);
	}
}

static void
load_output(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	fuse_grouping_column(batch->owner, attnum - 1, &batch->selection, vector);
}

FuseAggregation *
fuse_aggregation_create(FuseOperator *op, List *keys, List *equalities, List *calls,
						double estimated_groups)
{
	FuseAggregation *aggregation = palloc0(sizeof(FuseAggregation));
	int nkeys = list_length(keys);
	List *functions = NIL;
	ListCell *cell;

	aggregation->op = op;
	aggregation->nkeys = nkeys;
	aggregation->keys = palloc(nkeys * sizeof(FuseExpression *));
	aggregation->vectors = palloc((nkeys + 1) * sizeof(FuseVector *));
	aggregation->distinct_columns = palloc((nkeys + 1) * sizeof(FuseVector));
	for (int i = 0; i < nkeys; i++)
		aggregation->keys[i] = fuse_expression_compile(list_nth(keys, i), &op->css.ss.ps);

	foreach(cell, calls)
	{
		Aggref *call = lfirst(cell);
		CallSet *set = call_set_for(aggregation, call);

		set->is_copied |= call->aggdistinct != NIL || (nkeys > 0 && get_typlen(call->aggtype) < 0);
		set->functions = lappend_int(set->functions, list_length(functions));
		functions = lappend(functions, fuse_function_create(call));
	}
	aggregation->copied = palloc((nkeys + list_length(calls)) * sizeof(FuseCopied));
	create_groupings(aggregation, keys, equalities, functions, estimated_groups);
	op->nexchanges = list_length(aggregation->groupings);
	aggregation->output = fuse_batch_derive(op->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor,
											load_output, aggregation->main);
	return aggregation;
}

/* ---- A pass ---- */

bool
fuse_aggregation_begin(FuseAggregation *aggregation)
{
	FuseTeam *team = aggregation->op->team;

	for (int i = 0; team != NULL && i < list_length(aggregation->groupings); i++)
	{
		FuseExchange exchange = fuse_team_exchange(team, i);

		fuse_grouping_join(list_nth(aggregation->groupings, i), &exchange);
	}
	aggregation->phase = team != NULL ? BarrierAttach(team->barrier) : PHASE_INPUT;
	if (aggregation->phase != PHASE_INPUT)
		return false;
	if (aggregation->nkeys == 0)
		fuse_grouping_find(aggregation->main, NULL, &(FuseSelection){.count = 1});
	return true;
}

/* Adds rows, whose groups have been found, to the functions of a call set. */
static void
add_to_functions(FuseAggregation *aggregation, const CallSet *set, const FuseVector *argument,
				 const FuseSelection *selection)
{
	ListCell *cell;

	foreach(cell, set->functions)
		fuse_grouping_add(aggregation->main, lfirst_int(cell), argument, selection);
}

/* Evaluates a call set's FILTER, and its argument for the rows that pass. */
static void
evaluate_call_set(CallSet *set, FuseBatch *batch)
{
	set->selection = &batch->selection;
	set->vector = NULL;
	if (set->filter != NULL)
	{
		fuse_selection_slice(set->passed, &batch->selection, 0, batch->selection.count);
		fuse_expression_select(set->filter, batch, set->passed);
		set->selection = set->passed;
	}
	if (set->argument != NULL && set->selection->count > 0)
		set->vector = fuse_expression_evaluate(set->argument, batch, set->selection);
}

/* Adds rows of an evaluated call set, whose groups have been found. */
static void
add_call_set(FuseAggregation *aggregation, const CallSet *set, const FuseSelection *selection)
{
	if (selection->count == 0)
		return;
	if (set->distinct == NULL)
		add_to_functions(aggregation, set, set->vector, selection);
	else
	{
		aggregation->vectors[aggregation->nkeys] = set->vector;
		fuse_grouping_find(set->distinct, aggregation->vectors, selection);
	}
}

/* Lists the evaluated vectors whose bytes groups may copy, and returns how many they are. */
static int
list_copied(FuseAggregation *aggregation, const FuseSelection *selection)
{
	int count = 0;
	ListCell *cell;

	for (int i = 0; i < aggregation->nkeys; i++)
	{
		if (aggregation->vectors[i]->rep == FUSE_REP_BYTES)
			aggregation->copied[count++] = (FuseCopied){aggregation->vectors[i], selection};
	}
	foreach(cell, aggregation->call_sets)
	{
		const CallSet *set = lfirst(cell);

		if (set->is_copied && set->vector != NULL && set->vector->rep == FUSE_REP_BYTES)
			aggregation->copied[count++] = (FuseCopied){set->vector, set->selection};
	}
	return count;
}

/* Adds evaluated rows a few at a time, so that the groupings can spill in between. */
static void
add_slices(FuseAggregation *aggregation, const FuseBatch *batch, int ncopied)
{
	Size sizes[FUSE_BATCH_ROWS];
	FuseSelection slice;
	ListCell *cell;

	fuse_slice_measure(aggregation->copied, ncopied, sizes);
	for (int first = 0, end; first < batch->count; first = end)
	{
		CHECK_FOR_INTERRUPTS();
		end = fuse_slice_end(sizes, first, aggregation->slice_limit);
		fuse_slice_select(&slice, &batch->selection, first, end);
		if (slice.count == 0)
			continue;
		fuse_grouping_find(aggregation->main, aggregation->vectors, &slice);
		foreach(cell, aggregation->call_sets)
		{
			fuse_slice_select(&slice, ((CallSet *) lfirst(cell))->selection, first, end);
			add_call_set(aggregation, lfirst(cell), &slice);
		}
	}
}

void
fuse_aggregation_add(FuseAggregation *aggregation, FuseBatch *batch)
{
	int ncopied;
	ListCell *cell;

	Assert(aggregation->phase == PHASE_INPUT);
	CHECK_FOR_INTERRUPTS();
	if (batch->selection.count == 0)
		return;
	for (int i = 0; i < aggregation->nkeys; i++)
		aggregation->vectors[i] =
			fuse_expression_evaluate(aggregation->keys[i], batch, &batch->selection);
	foreach(cell, aggregation->call_sets)
		evaluate_call_set(lfirst(cell), batch);

	ncopied = list_copied(aggregation, &batch->selection);
	if (!fuse_slice_is_needless(aggregation->copied, ncopied, aggregation->slice_limit))
	{
		add_slices(aggregation, batch, ncopied);
		return;
	}
	fuse_grouping_find(aggregation->main, aggregation->vectors, &batch->selection);
	foreach(cell, aggregation->call_sets)
		add_call_set(aggregation, lfirst(cell), ((CallSet *) lfirst(cell))->selection);
}

/* Adds this process's share of a call set's distinct values to its functions. */
static void
add_distinct_values(FuseAggregation *aggregation, const CallSet *set)
{
	FuseVector *columns = aggregation->distinct_columns;
	FuseSelection all;
	int count;

	while ((count = fuse_grouping_next(set->distinct)) > 0)
	{
		fuse_selection_fill(&all, count, NULL);
		for (int i = 0; i <= aggregation->nkeys; i++)
		{
			fuse_grouping_column(set->distinct, i, &all, &columns[i]);
			aggregation->vectors[i] = &columns[i];
		}
		fuse_grouping_find(aggregation->main, aggregation->vectors, &all);
		add_to_functions(aggregation, set, &columns[aggregation->nkeys], &all);
	}
	fuse_grouping_reset(set->distinct);
}

/* Waits until all processes have done their part of the phase, and moves to the next. */
static void
end_phase(FuseAggregation *aggregation)
{
	/* To wait after returning a group could deadlock on a full tuple queue. */
	Assert(!aggregation->input_ended);
	if (aggregation->op->team != NULL)
		fuse_team_wait(aggregation->op->team);
	aggregation->phase++;
}

/* Goes through the phases before the output.  A latecomer helps with those that are left. */
static void
end_input(FuseAggregation *aggregation)
{
	bool has_distinct = list_length(aggregation->groupings) > 1;
	ListCell *cell;

	for_each_from(cell, aggregation->groupings, 1)
		fuse_grouping_end_input(lfirst(cell));
	if (has_distinct)
	{
		if (aggregation->phase == PHASE_INPUT)
			end_phase(aggregation);
		foreach(cell, aggregation->call_sets)
		{
			if (aggregation->phase == PHASE_DISTINCT &&
				((CallSet *) lfirst(cell))->distinct != NULL)
				add_distinct_values(aggregation, lfirst(cell));
		}
	}

	/* Without DISTINCT, the barrier has one phase less. */
	fuse_grouping_end_input(aggregation->main);
	if (aggregation->phase == (has_distinct ? PHASE_DISTINCT : PHASE_INPUT))
		end_phase(aggregation);
	if (aggregation->op->team != NULL)
		BarrierDetach(aggregation->op->team->barrier);
	aggregation->phase = PHASE_OUTPUT;
	aggregation->input_ended = true;
}

static void
note_usage(FuseAggregation *aggregation)
{
	FuseUsage total = {0};
	ListCell *cell;

	foreach(cell, aggregation->groupings)
	{
		total.peak_memory += fuse_grouping_usage(lfirst(cell)).peak_memory;
		total.spilled += fuse_grouping_usage(lfirst(cell)).spilled;
	}
	aggregation->op->usage = total;
}

FuseBatch *
fuse_aggregation_next(FuseAggregation *aggregation)
{
	int count;

	if (!aggregation->input_ended)
		end_input(aggregation);
	count = fuse_grouping_next(aggregation->main);
	note_usage(aggregation);
	if (count == 0)
		return NULL;
	fuse_batch_renew(aggregation->output, count, NULL);
	return aggregation->output;
}

void
fuse_aggregation_reset(FuseAggregation *aggregation)
{
	ListCell *cell;

	foreach(cell, aggregation->groupings)
		fuse_grouping_reset(lfirst(cell));
	for (int i = 0; i < aggregation->nkeys; i++)
		fuse_expression_reset(aggregation->keys[i]);
	foreach(cell, aggregation->call_sets)
	{
		CallSet *set = lfirst(cell);

		if (set->argument != NULL)
			fuse_expression_reset(set->argument);
		if (set->filter != NULL)
			fuse_expression_reset(set->filter);
	}
	aggregation->phase = PHASE_INPUT;
	aggregation->input_ended = false;
}

void
fuse_aggregation_detach(FuseAggregation *aggregation)
{
	ListCell *cell;

	foreach(cell, aggregation->groupings)
		fuse_grouping_leave(lfirst(cell));
}
