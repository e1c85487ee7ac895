/*
 * aggregation.c
 *		Evaluates keys and arguments, and leads the groupings of one aggregation through a pass.
 *
 * The main grouping has the states of all calls.  An argument of DISTINCT calls has a grouping of its
 * own, by the keys and itself, whose finished groups are added to the main one like rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/barrier.h"
#include "utils/wait_event.h"

#include "aggregate/aggregation.h"
#include "aggregate/grouping.h"
#include "aggregate/key.h"
#include "compat.h"
#include "expr/expression.h"
#include "vector/selection.h"

/* The phases of a pass, which are those of the barrier in a parallel plan. */
typedef enum Phase
{
	PHASE_INPUT,
	PHASE_DISTINCT, /* the distinct values go to the main grouping */
	PHASE_OUTPUT
} Phase;

/* The calls that have the same argument, FILTER and DISTINCT. */
typedef struct Input
{
	Aggref *call;			  /* the first of them */
	List *functions;		  /* their numbers */
	FuseExpression *argument; /* NULL for count(*) */
	FuseExpression *filter;
	FuseGrouping *distinct;
} Input;

/* The partitions of each grouping follow it. */
typedef struct SharedAggregation
{
	Barrier barrier;
	int processes;
	dsm_handle segment;
	SharedFileSet files;
	pg_atomic_uint64 peak_memory;
	pg_atomic_uint64 spilled;
} SharedAggregation;

struct FuseAggregation
{
	PlanState *parent;
	int nkeys;
	FuseExpression **keys;
	const FuseVector **vectors; /* of the keys, and then of a DISTINCT argument */
	FuseVector *distinct_columns;
	List *inputs;
	FuseGrouping *main;
	List *groupings; /* all of them */
	FuseBatch *output;
	Phase phase;
	bool input_ended;

	SharedAggregation *shared; /* NULL unless the plan runs in parallel */
	dsa_area *area;
	uint64 reported_spill;		 /* what this process has added to the shared total */
	FuseAggregationUsage others; /* as far as is known */
};

/* ---- What can be aggregated ---- */

/* Whether an expression can be a key. */
bool
fuse_aggregation_accepts_key(Expr *key, Oid equality)
{
	return fuse_expression_is_supported(key) && fuse_key_is_supported(key, equality);
}

/* A call's argument, or NULL. */
static Expr *
argument_of(const Aggref *call)
{
	return call->args != NIL ? linitial_node(TargetEntry, call->args)->expr : NULL;
}

/* The operator of a call's DISTINCT. */
static Oid
distinct_equality(const Aggref *call)
{
	return linitial_node(SortGroupClause, call->aggdistinct)->eqop;
}

/* Whether a call can be computed. */
bool
fuse_aggregation_accepts_call(Aggref *call)
{
	if (call->aggorder != NIL || call->aggdirectargs != NIL || !fuse_function_is_supported(call))
		return false;
	if (call->aggfilter != NULL && !fuse_expression_is_supported(call->aggfilter))
		return false;
	if (call->aggdistinct == NIL)
		return call->args == NIL || fuse_expression_is_supported(argument_of(call));

	/* PostgreSQL adds distinct floats in ascending order, on which the rounding depends. */
	return call->aggtype != FLOAT4OID && call->aggtype != FLOAT8OID &&
		   fuse_aggregation_accepts_key(argument_of(call), distinct_equality(call));
}

/* ---- Making one ---- */

/* The input of a call, which is made if no earlier call has the same. */
static Input *
input_for(FuseAggregation *aggregation, Aggref *call)
{
	Input *input;
	ListCell *cell;

	foreach(cell, aggregation->inputs)
	{
		input = lfirst(cell);
		if (equal(argument_of(input->call), argument_of(call)) &&
			equal(input->call->aggfilter, call->aggfilter) &&
			equal(input->call->aggdistinct, call->aggdistinct))
			return input;
	}

	input = palloc0(sizeof(Input));
	input->call = call;
	if (call->args != NIL)
		input->argument = fuse_expression_compile(argument_of(call), aggregation->parent);
	if (call->aggfilter != NULL)
		input->filter = fuse_expression_compile(call->aggfilter, aggregation->parent);
	aggregation->inputs = lappend(aggregation->inputs, input);
	return input;
}

/* Makes the groupings, which get equal shares of hash_mem. */
static void
create_groupings(FuseAggregation *aggregation, List *keys, List *equalities, List *functions,
				 double estimated_groups)
{
	int count = 1;
	Size limit;
	ListCell *cell;

	foreach(cell, aggregation->inputs)
		count += ((Input *) lfirst(cell))->call->aggdistinct != NIL;
	limit = get_hash_memory_limit() / count;

	aggregation->main = fuse_grouping_create(keys, equalities, functions, limit, estimated_groups);
	aggregation->groupings = list_make1(aggregation->main);
	foreach(cell, aggregation->inputs)
	{
		Input *input = lfirst(cell);

		if (input->call->aggdistinct == NIL)
			continue;
		input->distinct =
			fuse_grouping_create(lappend(list_copy(keys), argument_of(input->call)),
								 lappend_oid(list_copy(equalities), distinct_equality(input->call)),
								 NIL, limit, estimated_groups);
		aggregation->groupings = lappend(aggregation->groupings, input->distinct);
	}
}

/* The loader of the batches that come out. */
static void
load_output(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	fuse_grouping_column(batch->owner, attnum - 1, &batch->selection, vector);
}

/* Makes an aggregation. */
FuseAggregation *
fuse_aggregation_create(PlanState *parent, List *keys, List *equalities, List *calls,
						TupleDesc output, double estimated_groups)
{
	FuseAggregation *aggregation = palloc0(sizeof(FuseAggregation));
	int nkeys = list_length(keys);
	List *functions = NIL;
	ListCell *cell;

	aggregation->parent = parent;
	aggregation->nkeys = nkeys;
	aggregation->keys = palloc(nkeys * sizeof(FuseExpression *));
	aggregation->vectors = palloc((nkeys + 1) * sizeof(FuseVector *));
	aggregation->distinct_columns = palloc((nkeys + 1) * sizeof(FuseVector));
	for (int i = 0; i < nkeys; i++)
		aggregation->keys[i] = fuse_expression_compile(list_nth(keys, i), parent);

	foreach(cell, calls)
	{
		Input *input = input_for(aggregation, lfirst(cell));

		input->functions = lappend_int(input->functions, list_length(functions));
		functions = lappend(functions, fuse_function_create(lfirst(cell)));
	}
	create_groupings(aggregation, keys, equalities, functions, estimated_groups);
	aggregation->output = fuse_batch_derive(output, load_output, aggregation->main);
	return aggregation;
}

/* ---- Usage ---- */

/* What this process has used. */
static FuseAggregationUsage
own_usage(const FuseAggregation *aggregation)
{
	FuseAggregationUsage total = {0};
	ListCell *cell;

	foreach(cell, aggregation->groupings)
	{
		FuseAggregationUsage usage = fuse_grouping_usage(lfirst(cell));

		total.peak_memory += usage.peak_memory;
		total.spilled += usage.spilled;
	}
	return total;
}

/* Lets the leader know what this worker has used. */
static void
report_usage(FuseAggregation *aggregation)
{
	SharedAggregation *shared = aggregation->shared;
	FuseAggregationUsage usage;
	uint64 peak;

	if (shared == NULL || !IsParallelWorker())
		return;
	usage = own_usage(aggregation);
	pg_atomic_fetch_add_u64(&shared->spilled, usage.spilled - aggregation->reported_spill);
	aggregation->reported_spill = usage.spilled;
	peak = pg_atomic_read_u64(&shared->peak_memory);
	while (peak < usage.peak_memory &&
		   !pg_atomic_compare_exchange_u64(&shared->peak_memory, &peak, usage.peak_memory))
		continue;
}

/* Adds what the workers have reported to a total. */
static void
add_reported(FuseAggregationUsage *total, SharedAggregation *shared)
{
	uint64 peak = pg_atomic_read_u64(&shared->peak_memory);

	total->peak_memory = Max(total->peak_memory, peak);
	total->spilled += pg_atomic_read_u64(&shared->spilled);
}

/* What all processes have used. */
FuseAggregationUsage
fuse_aggregation_usage(const FuseAggregation *aggregation)
{
	FuseAggregationUsage total = own_usage(aggregation);

	total.peak_memory = Max(total.peak_memory, aggregation->others.peak_memory);
	total.spilled += aggregation->others.spilled;
	if (aggregation->shared != NULL)
		add_reported(&total, aggregation->shared);
	return total;
}

/* ---- A pass ---- */

/* Starts a pass. */
bool
fuse_aggregation_begin(FuseAggregation *aggregation)
{
	aggregation->phase =
		aggregation->shared ? BarrierAttach(&aggregation->shared->barrier) : PHASE_INPUT;
	if (aggregation->phase != PHASE_INPUT)
		return false;
	if (aggregation->nkeys == 0)
		fuse_grouping_find(aggregation->main, NULL, &(FuseSelection){.count = 1});
	return true;
}

/* Adds rows, whose groups have been found, to the functions of an input. */
static void
add_to_functions(FuseAggregation *aggregation, const Input *input, const FuseVector *argument,
				 const FuseSelection *selection)
{
	ListCell *cell;

	foreach(cell, input->functions)
		fuse_grouping_add(aggregation->main, lfirst_int(cell), argument, selection);
}

/* Adds the rows that pass an input's FILTER. */
static void
add_input(FuseAggregation *aggregation, const Input *input, FuseBatch *batch)
{
	const FuseSelection *selection = &batch->selection;
	const FuseVector *argument = NULL;
	FuseSelection passed;

	if (input->filter != NULL)
	{
		fuse_selection_slice(&passed, selection, 0, selection->count);
		fuse_expression_select(input->filter, batch, &passed);
		if (passed.count == 0)
			return;
		selection = &passed;
	}
	if (input->argument != NULL)
		argument = fuse_expression_evaluate(input->argument, batch, selection);

	if (input->distinct == NULL)
		add_to_functions(aggregation, input, argument, selection);
	else
	{
		aggregation->vectors[aggregation->nkeys] = argument;
		fuse_grouping_find(input->distinct, aggregation->vectors, selection);
	}
}

/* Adds the selected rows. */
void
fuse_aggregation_add(FuseAggregation *aggregation, FuseBatch *batch)
{
	ListCell *cell;

	Assert(aggregation->phase == PHASE_INPUT);
	CHECK_FOR_INTERRUPTS();
	if (batch->selection.count == 0)
		return;
	for (int i = 0; i < aggregation->nkeys; i++)
		aggregation->vectors[i] =
			fuse_expression_evaluate(aggregation->keys[i], batch, &batch->selection);
	fuse_grouping_find(aggregation->main, aggregation->vectors, &batch->selection);
	foreach(cell, aggregation->inputs)
		add_input(aggregation, lfirst(cell), batch);
}

/* Adds this process's share of an input's distinct values to its functions. */
static void
add_distinct_values(FuseAggregation *aggregation, const Input *input)
{
	FuseVector *columns = aggregation->distinct_columns;
	FuseSelection all;
	int count;

	while ((count = fuse_grouping_next(input->distinct)) > 0)
	{
		fuse_selection_fill(&all, count, NULL);
		for (int i = 0; i <= aggregation->nkeys; i++)
		{
			fuse_grouping_column(input->distinct, i, &all, &columns[i]);
			aggregation->vectors[i] = &columns[i];
		}
		fuse_grouping_find(aggregation->main, aggregation->vectors, &all);
		add_to_functions(aggregation, input, &columns[aggregation->nkeys], &all);
	}
	fuse_grouping_reset(input->distinct);
}

/* Waits until all processes have done their part of the phase, and moves to the next. */
static void
end_phase(FuseAggregation *aggregation)
{
	report_usage(aggregation);
	if (aggregation->shared != NULL)
		BarrierArriveAndWait(&aggregation->shared->barrier, PG_WAIT_EXTENSION);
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
		foreach(cell, aggregation->inputs)
		{
			if (aggregation->phase == PHASE_DISTINCT && ((Input *) lfirst(cell))->distinct != NULL)
				add_distinct_values(aggregation, lfirst(cell));
		}
	}

	/* Without DISTINCT, the barrier has one phase less. */
	fuse_grouping_end_input(aggregation->main);
	if (aggregation->phase == (has_distinct ? PHASE_DISTINCT : PHASE_INPUT))
		end_phase(aggregation);
	if (aggregation->shared != NULL)
		BarrierDetach(&aggregation->shared->barrier);
	aggregation->phase = PHASE_OUTPUT;
	aggregation->input_ended = true;
}

/* Returns the next groups. */
FuseBatch *
fuse_aggregation_next(FuseAggregation *aggregation)
{
	int count;

	if (!aggregation->input_ended)
		end_input(aggregation);
	count = fuse_grouping_next(aggregation->main);
	report_usage(aggregation);
	if (count == 0)
		return NULL;
	fuse_batch_renew(aggregation->output, count, NULL);
	return aggregation->output;
}

/* Forgets the pass. */
void
fuse_aggregation_reset(FuseAggregation *aggregation)
{
	ListCell *cell;

	foreach(cell, aggregation->groupings)
		fuse_grouping_reset(lfirst(cell));
	for (int i = 0; i < aggregation->nkeys; i++)
		fuse_expression_reset(aggregation->keys[i]);
	foreach(cell, aggregation->inputs)
	{
		Input *input = lfirst(cell);

		if (input->argument != NULL)
			fuse_expression_reset(input->argument);
		if (input->filter != NULL)
			fuse_expression_reset(input->filter);
	}
	aggregation->phase = PHASE_INPUT;
	aggregation->input_ended = false;
}

/* ---- Parallel plans ---- */

/* Where the partitions of a grouping begin in the shared state. */
static Size
partitions_offset(int processes, int grouping)
{
	return add_size(MAXALIGN(sizeof(SharedAggregation)),
					mul_size(grouping, fuse_partitions_shared_size(processes)));
}

/* The exchange of a grouping. */
static FuseExchange
exchange_of(const FuseAggregation *aggregation, int grouping)
{
	SharedAggregation *shared = aggregation->shared;
	char *partitions = (char *) shared + partitions_offset(shared->processes, grouping);

	return (FuseExchange){(FuseSharedPartitions *) partitions, &shared->files, aggregation->area};
}

/* Makes the groupings use the shared state. */
static void
join_exchanges(FuseAggregation *aggregation, SharedAggregation *shared)
{
	aggregation->shared = shared;
	aggregation->area = aggregation->parent->state->es_query_dsa;
	for (int i = 0; i < list_length(aggregation->groupings); i++)
	{
		FuseExchange exchange = exchange_of(aggregation, i);

		fuse_grouping_join(list_nth(aggregation->groupings, i), &exchange);
	}
}

/* The size of the shared state. */
Size
fuse_aggregation_shared_size(FuseAggregation *aggregation, ParallelContext *pcxt)
{
	return partitions_offset(pcxt->nworkers + 1, list_length(aggregation->groupings));
}

/* Initializes the shared state.  Without a segment there will be no workers. */
void
fuse_aggregation_share(FuseAggregation *aggregation, ParallelContext *pcxt, void *memory)
{
	SharedAggregation *shared = memory;

	if (pcxt->seg == NULL)
		return;
	BarrierInit(&shared->barrier, 0);
	shared->processes = pcxt->nworkers + 1;
	shared->segment = dsm_segment_handle(pcxt->seg);
	SharedFileSetInit(&shared->files, pcxt->seg);
	pg_atomic_init_u64(&shared->peak_memory, 0);
	pg_atomic_init_u64(&shared->spilled, 0);

	join_exchanges(aggregation, shared);
	for (int i = 0; i < list_length(aggregation->groupings); i++)
	{
		FuseExchange exchange = exchange_of(aggregation, i);

		fuse_partitions_share(&exchange, shared->processes, i);
	}
}

/* Resets the shared state for a rescan, when no worker runs. */
void
fuse_aggregation_reshare(FuseAggregation *aggregation, ParallelContext *pcxt, void *memory)
{
	SharedAggregation *shared = memory;

	if (pcxt->seg == NULL)
		return;
	Assert(aggregation->shared == shared);
	for (int i = 0; i < list_length(aggregation->groupings); i++)
	{
		FuseExchange exchange = exchange_of(aggregation, i);

		fuse_grouping_reset(list_nth(aggregation->groupings, i));
		fuse_partitions_reshare(&exchange);
	}
	SharedFileSetDeleteAll(&shared->files);
	BarrierInit(&shared->barrier, 0);
}

/* Joins a worker to the shared state. */
void
fuse_aggregation_attach(FuseAggregation *aggregation, void *memory)
{
	SharedAggregation *shared = memory;

	SharedFileSetAttach(&shared->files, dsm_find_mapping(shared->segment));
	join_exchanges(aggregation, shared);
}

/* Lets go of the shared state, which is about to vanish, and so ends the pass. */
void
fuse_aggregation_detach(FuseAggregation *aggregation)
{
	ListCell *cell;

	if (aggregation->shared == NULL)
		return;
	add_reported(&aggregation->others, aggregation->shared);
	aggregation->shared = NULL;
	foreach(cell, aggregation->groupings)
		fuse_grouping_leave(lfirst(cell));
}
