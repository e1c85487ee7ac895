/*
 * aggregation.c
 *		An aggregation evaluates the keys and arguments of each batch, and adds the rows to its
 *		groupings.
 *
 * Each grouping set, of which there is usually one, has a main grouping with the states of all calls.
 * The arguments of DISTINCT calls have a grouping of their own, by the set's keys and themselves, whose
 * finished groups are added to the main one like rows.
 *
 * If merging states is exact, a set whose keys are among those of another takes no rows.  It inherits
 * the groups of the smallest such set, so that each level of a rollup is made from the one before.  If
 * no set has all keys, and those are expected to make few groups, we add one that returns nothing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "executor/aggregate/aggregate.h"
#include "executor/aggregate/aggregation.h"
#include "executor/aggregate/calls.h"
#include "executor/aggregate/grouping.h"
#include "rows/key.h"
#include "rows/slice.h"
#include "vector/gather.h"
#include "vector/selection.h"
#include "vector/type.h"

/* A grouping checks its memory after it has copied at most this share of its limit. */
#define SLICES_PER_LIMIT 4
#define MIN_SLICE_LIMIT ((Size) 128 * 1024)

/* The share of hash_mem for the pool of long values, if keys can have any. */
#define POOL_SHARE 0.125

/* The sets divide this share of their memory equally, and the rest by their estimates. */
#define EQUAL_SHARE 0.25

/* Grouping by all keys first is worth it if a group then has so many rows. */
#define MIN_ROWS_PER_HIDDEN_GROUP 20

/* The phases of a pass, which are those of the barrier in a parallel plan. */
typedef enum Phase
{
	PHASE_INPUT,
	PHASE_DISTINCT, /* the distinct values go to the main groupings */
	PHASE_OUTPUT
} Phase;

typedef struct GroupSet
{
	List *keys; /* their numbers */
	double estimate;
	bool takes_rows;
	FuseGrouping *main;
	FuseGrouping **distinct; /* for each call set; NULL unless it has DISTINCT */
} GroupSet;

struct FuseAggregation
{
	FuseOperator *op;
	int nkeys;
	FuseExpression **keys; /* NULL for one that is in no set */
	FuseCalls *calls;
	int nsets;
	GroupSet *sets;
	List *groupings; /* all of them */
	FuseKeyPool *pool;
	Size slice_limit;
	double estimated_rows;

	/* Work space. */
	const FuseVector **key_vectors;
	const FuseVector **vectors; /* of a set's keys, and then of DISTINCT arguments */
	FuseVector *distinct_columns;
	FuseCopied *copied;
	int32 *masks; /* the value of each GROUPING() */

	/* The pass. */
	Phase phase;
	bool input_ended;
	GroupSet *current; /* the one whose groups are being returned */
	FuseBatch *output;
};

bool
fuse_aggregation_accepts_key(Expr *key, Oid equality)
{
	return fuse_expression_is_supported(key) && fuse_key_is_supported(key, equality);
}

/* ---- Making one ---- */

static int
position_of(List *numbers, int number)
{
	ListCell *cell;

	foreach(cell, numbers)
	{
		if (lfirst_int(cell) == number)
			return foreach_current_index(cell);
	}
	return -1;
}

/* Makes a grouping by a set's keys and, unless that is NULL, the arguments of a call set. */
static FuseGrouping *
add_grouping(FuseAggregation *aggregation, const GroupSet *set, const FuseCallSet *distinct,
			 Size limit)
{
	List *all_keys = fuse_aggregate_member(aggregation->op, FUSE_AGGREGATE_KEYS);
	List *all_equalities = fuse_aggregate_member(aggregation->op, FUSE_AGGREGATE_EQUALITIES);
	List *keys = NIL;
	List *equalities = NIL;
	ListCell *cell;

	foreach(cell, set->keys)
	{
		int key = lfirst_int(cell);

		keys = lappend(keys, list_nth(all_keys, key));
		equalities = lappend_oid(equalities, list_nth_oid(all_equalities, key));
		if (aggregation->keys[key] == NULL)
			aggregation->keys[key] =
				fuse_expression_compile(llast(keys), &aggregation->op->css.ss.ps);
	}
	if (distinct != NULL)
	{
		keys = list_concat(keys, distinct->arguments);
		equalities = list_concat(equalities, distinct->equalities);
	}
	aggregation->groupings = lappend(
		aggregation->groupings,
		fuse_grouping_create(keys, equalities, distinct != NULL ? NIL : aggregation->calls->owners,
							 limit, set->estimate, aggregation->pool));
	return llast(aggregation->groupings);
}

/* Makes a set's groupings, which get equal shares of its memory. */
static void
create_groupings(FuseAggregation *aggregation, GroupSet *set, Size limit)
{
	List *call_sets = aggregation->calls->sets;
	int count = 1;
	ListCell *cell;

	foreach(cell, call_sets)
		count += ((FuseCallSet *) lfirst(cell))->equalities != NIL;
	limit /= count;
	aggregation->slice_limit =
		Max(Min(aggregation->slice_limit, limit / SLICES_PER_LIMIT), MIN_SLICE_LIMIT);

	set->main = add_grouping(aggregation, set, NULL, limit);
	set->distinct = palloc0(list_length(call_sets) * sizeof(FuseGrouping *));
	foreach(cell, call_sets)
	{
		if (((FuseCallSet *) lfirst(cell))->equalities != NIL)
			set->distinct[foreach_current_index(cell)] =
				add_grouping(aggregation, set, lfirst(cell), limit);
	}
}

/* Makes a set the heir of the smallest earlier one that has all of its keys.  False if none has. */
static bool
find_parent(FuseAggregation *aggregation, const GroupSet *set)
{
	const GroupSet *parent = NULL;
	List *positions = NIL;
	ListCell *cell;

	for (const GroupSet *other = aggregation->sets; other < set; other++)
	{
		if (list_difference_int(set->keys, other->keys) == NIL &&
			(parent == NULL || other->estimate <= parent->estimate))
			parent = other;
	}
	if (parent == NULL)
		return false;
	foreach(cell, set->keys)
		positions = lappend_int(positions, position_of(parent->keys, lfirst_int(cell)));
	fuse_grouping_add_heir(parent->main, set->main, positions);
	return true;
}

static bool
has_long_values(List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		if (get_typlen(exprType(lfirst(cell))) < 0)
			return true;
	}
	return false;
}

/* The numbers of all keys, if they should be a set that returns nothing; else NIL. */
static List *
hidden_set(const FuseAggregation *aggregation, List *sets, double groups)
{
	List *keys = NIL;

	if (list_length(sets) == 1 || list_length(linitial(sets)) == aggregation->nkeys ||
		aggregation->calls->needs_rows ||
		groups * MIN_ROWS_PER_HIDDEN_GROUP > aggregation->estimated_rows)
		return NIL;
	for (int i = 0; i < aggregation->nkeys; i++)
		keys = lappend_int(keys, i);
	return keys;
}

static void
create_sets(FuseAggregation *aggregation)
{
	List *sets = fuse_aggregate_member(aggregation->op, FUSE_AGGREGATE_SETS);
	List *estimates = fuse_aggregate_member(aggregation->op, FUSE_AGGREGATE_GROUPS);
	double memory = (double) get_hash_memory_limit();
	List *hidden = hidden_set(aggregation, sets, floatVal(llast(estimates)));
	double total = 0;

	if (hidden != NIL)
	{
		sets = lcons(hidden, list_copy(sets));
		estimates = lcons(llast(estimates), list_copy(estimates));
	}
	if (has_long_values(fuse_aggregate_member(aggregation->op, FUSE_AGGREGATE_KEYS)))
	{
		aggregation->pool = fuse_key_pool_create((Size) (memory * POOL_SHARE));
		memory -= (double) aggregation->pool->limit;
	}
	aggregation->nsets = list_length(sets);
	aggregation->sets = aggregation->current = palloc(aggregation->nsets * sizeof(GroupSet));
	aggregation->slice_limit = get_hash_memory_limit();
	for (int i = 0; i < aggregation->nsets; i++)
	{
		aggregation->sets[i] = (GroupSet){list_nth(sets, i), floatVal(list_nth(estimates, i))};
		total += aggregation->sets[i].estimate;
	}
	for (GroupSet *set = aggregation->sets; set < aggregation->sets + aggregation->nsets; set++)
	{
		double share = EQUAL_SHARE / aggregation->nsets + (1 - EQUAL_SHARE) * set->estimate / total;

		create_groupings(aggregation, set, (Size) (share * memory));
		set->takes_rows = aggregation->calls->needs_rows || !find_parent(aggregation, set);
	}
	if (hidden != NIL)
		fuse_grouping_make_transient(aggregation->sets->main);
}

/* The value of a GROUPING() for the current set, as a vector. */
static void
load_mask(FuseAggregation *aggregation, int number, FuseVector *vector)
{
	static const uint32 codes[FUSE_BATCH_ROWS] = {0};
	uint32 mask = 0;
	ListCell *cell;

	foreach(cell,
			list_nth(fuse_aggregate_member(aggregation->op, FUSE_AGGREGATE_GROUPINGS), number))
		mask = mask << 1 | !list_member_int(aggregation->current->keys, lfirst_int(cell));
	aggregation->masks[number] = (int32) mask;
	*vector = (FuseVector){.rep = FUSE_REP_INT32,
						   .count = aggregation->output->count,
						   .values = &aggregation->masks[number],
						   .codes = codes,
						   .dictionary_size = 1,
						   .dictionary_id = fuse_dictionary_new_id()};
}

static void
load_output(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseAggregation *aggregation = batch->owner;
	const GroupSet *set = aggregation->current;
	int position = position_of(set->keys, attnum - 1);
	int number = attnum - 1 - aggregation->nkeys;

	if (position >= 0)
		fuse_grouping_key(set->main, position, &batch->selection, vector);
	else if (number < 0)
		fuse_gather_nulls(fuse_column_type(TupleDescAttr(batch->desc, attnum - 1)->atttypid)->rep,
						  batch->count, vector);
	else if (number < aggregation->calls->count)
	{
		FuseCall *call = &aggregation->calls->calls[number];

		fuse_call_prepare(call, batch);
		fuse_grouping_result(set->main, call->state, call->function, &batch->selection, vector);
	}
	else
		load_mask(aggregation, number - aggregation->calls->count, vector);
}

FuseAggregation *
fuse_aggregation_create(FuseOperator *op, double estimated_rows)
{
	FuseAggregation *aggregation = palloc0(sizeof(FuseAggregation));
	TupleDesc desc = op->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	int nkeys = list_length(fuse_aggregate_member(op, FUSE_AGGREGATE_KEYS));
	double groups = floatVal(linitial(fuse_aggregate_member(op, FUSE_AGGREGATE_GROUPS)));
	int nvectors = nkeys;
	ListCell *cell;

	aggregation->op = op;
	aggregation->estimated_rows = estimated_rows;
	aggregation->nkeys = nkeys;
	aggregation->keys = palloc0(nkeys * sizeof(FuseExpression *));
	aggregation->calls = fuse_calls_create(fuse_aggregate_member(op, FUSE_AGGREGATE_CALLS),
										   &op->css.ss.ps, nkeys > 0, estimated_rows / groups);
	create_sets(aggregation);
	op->nexchanges = list_length(aggregation->groupings);

	foreach(cell, aggregation->calls->sets)
		nvectors += list_length(((FuseCallSet *) lfirst(cell))->arguments);
	aggregation->key_vectors = palloc0(nkeys * sizeof(FuseVector *));
	aggregation->vectors = palloc(nvectors * sizeof(FuseVector *));
	aggregation->distinct_columns = palloc(nvectors * sizeof(FuseVector));
	aggregation->copied = palloc(nvectors * sizeof(FuseCopied));
	aggregation->masks = palloc(desc->natts * sizeof(int32));
	aggregation->output = fuse_batch_derive(desc, load_output, aggregation);
	return aggregation;
}

/* ---- Input ---- */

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
	for (int i = 0; i < aggregation->nsets; i++)
	{
		if (aggregation->sets[i].keys == NIL)
			fuse_grouping_find(aggregation->sets[i].main, NULL, &(FuseSelection){.count = 1});
	}
	return true;
}

/* Adds rows, whose groups have been found, to the states of a call set. */
static void
add_to_states(FuseGrouping *main, const FuseCallSet *call_set, const FuseVector *arguments,
			  const FuseSelection *selection)
{
	ListCell *cell;

	foreach(cell, call_set->states)
		fuse_grouping_add(main, lfirst_int(cell), arguments, selection);
}

/* The selected rows from "first" to before "end", which are copied to "space" unless they are all. */
static const FuseSelection *
rows_within(const FuseSelection *selection, int first, int end, FuseSelection *space)
{
	if (first == 0 && end == FUSE_BATCH_ROWS)
		return selection;
	fuse_slice_select(space, selection, first, end);
	return space;
}

/* Adds the evaluated rows from "first" to before "end" to one set. */
static void
add_to_set(FuseAggregation *aggregation, const GroupSet *set, const FuseBatch *batch, int first,
		   int end)
{
	const FuseVector **vectors = aggregation->vectors;
	int nkeys = list_length(set->keys);
	FuseSelection space;
	const FuseSelection *rows = rows_within(&batch->selection, first, end, &space);
	ListCell *cell;

	if (rows->count == 0)
		return;
	for (int i = 0; i < nkeys; i++)
		vectors[i] = aggregation->key_vectors[list_nth_int(set->keys, i)];
	fuse_grouping_find(set->main, vectors, rows);

	foreach(cell, aggregation->calls->sets)
	{
		const FuseCallSet *call_set = lfirst(cell);
		FuseGrouping *distinct = set->distinct[foreach_current_index(cell)];

		rows = rows_within(call_set->selection, first, end, &space);
		if (rows->count == 0)
			continue;
		for (int i = 0; i < list_length(call_set->equalities); i++)
			vectors[nkeys + i] = &call_set->vectors[i];
		if (distinct != NULL)
			fuse_grouping_find(distinct, vectors, rows);
		else
			add_to_states(set->main, call_set, call_set->vectors, rows);
	}
}

static void
add_to_sets(FuseAggregation *aggregation, const FuseBatch *batch, int first, int end)
{
	for (int i = 0; i < aggregation->nsets; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (aggregation->sets[i].takes_rows)
			add_to_set(aggregation, &aggregation->sets[i], batch, first, end);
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
		if (aggregation->keys[i] != NULL && aggregation->key_vectors[i]->rep == FUSE_REP_BYTES)
			aggregation->copied[count++] = (FuseCopied){aggregation->key_vectors[i], selection};
	}
	foreach(cell, aggregation->calls->sets)
	{
		const FuseCallSet *set = lfirst(cell);

		for (int i = 0; set->is_copied && i < list_length(set->arguments); i++)
		{
			if (set->selection->count > 0 && set->vectors[i].rep == FUSE_REP_BYTES)
				aggregation->copied[count++] = (FuseCopied){&set->vectors[i], set->selection};
		}
	}
	return count;
}

/* Rows with wide values are added a few at a time, so that the groupings can spill in between. */
void
fuse_aggregation_add(FuseAggregation *aggregation, FuseBatch *batch)
{
	Size sizes[FUSE_BATCH_ROWS];
	int ncopied;

	Assert(aggregation->phase == PHASE_INPUT);
	if (batch->selection.count == 0)
		return;
	for (int i = 0; i < aggregation->nkeys; i++)
	{
		if (aggregation->keys[i] != NULL)
			aggregation->key_vectors[i] =
				fuse_expression_evaluate(aggregation->keys[i], batch, &batch->selection);
	}
	fuse_calls_evaluate(aggregation->calls, batch);

	ncopied = list_copied(aggregation, &batch->selection);
	if (fuse_slice_is_needless(aggregation->copied, ncopied, aggregation->slice_limit))
	{
		add_to_sets(aggregation, batch, 0, FUSE_BATCH_ROWS);
		return;
	}
	fuse_slice_measure(aggregation->copied, ncopied, sizes);
	for (int first = 0, end; first < batch->count; first = end)
	{
		end = fuse_slice_end(sizes, first, aggregation->slice_limit);
		add_to_sets(aggregation, batch, first, end);
	}
}

/* ---- Between input and output ---- */

/* Adds this process's share of a call set's distinct values to its states. */
static void
add_distinct_values(FuseAggregation *aggregation, const GroupSet *set, const FuseCallSet *call_set,
					FuseGrouping *distinct)
{
	FuseVector *columns = aggregation->distinct_columns;
	int nkeys = list_length(set->keys);
	FuseSelection all;
	int count;

	while ((count = fuse_grouping_next(distinct)) > 0)
	{
		fuse_selection_fill(&all, count, NULL);
		for (int i = 0; i < nkeys + list_length(call_set->arguments); i++)
		{
			fuse_grouping_key(distinct, i, &all, &columns[i]);
			aggregation->vectors[i] = &columns[i];
		}
		fuse_grouping_find(set->main, aggregation->vectors, &all);
		add_to_states(set->main, call_set, &columns[nkeys], &all);
	}
	fuse_grouping_reset(distinct);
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

static void
finish_distinct(FuseAggregation *aggregation)
{
	List *call_sets = aggregation->calls->sets;
	GroupSet *end = aggregation->sets + aggregation->nsets;

	for (GroupSet *set = aggregation->sets; set < end; set++)
	{
		for (int i = 0; i < list_length(call_sets); i++)
		{
			if (set->distinct[i] != NULL)
				fuse_grouping_end_input(set->distinct[i]);
		}
	}
	if (aggregation->phase == PHASE_INPUT)
		end_phase(aggregation);
	for (GroupSet *set = aggregation->sets; set < end; set++)
	{
		for (int i = 0; aggregation->phase == PHASE_DISTINCT && i < list_length(call_sets); i++)
		{
			if (set->distinct[i] != NULL)
				add_distinct_values(aggregation, set, list_nth(call_sets, i), set->distinct[i]);
		}
	}
}

/* Goes through the phases before the output.  A latecomer helps with those that are left. */
static void
end_input(FuseAggregation *aggregation)
{
	bool has_distinct = list_length(aggregation->groupings) > aggregation->nsets;

	if (has_distinct)
		finish_distinct(aggregation);
	for (int i = 0; i < aggregation->nsets; i++)
		fuse_grouping_end_input(aggregation->sets[i].main);

	/* Without DISTINCT, the barrier has one phase less. */
	if (aggregation->phase == (has_distinct ? PHASE_DISTINCT : PHASE_INPUT))
		end_phase(aggregation);
	if (aggregation->op->team != NULL)
		BarrierDetach(aggregation->op->team->barrier);
	aggregation->phase = PHASE_OUTPUT;
	aggregation->input_ended = true;
}

/* ---- Output ---- */

static void
note_usage(FuseAggregation *aggregation)
{
	FuseUsage total = {aggregation->pool != NULL ? fuse_key_pool_memory(aggregation->pool) : 0};
	ListCell *cell;

	foreach(cell, aggregation->groupings)
	{
		total.peak_memory += fuse_grouping_usage(lfirst(cell)).peak_memory;
		total.spilled += fuse_grouping_usage(lfirst(cell)).spilled;
	}
	fuse_operator_note_memory(aggregation->op, total.peak_memory);
	aggregation->op->usage.spilled = total.spilled;
}

/* An Agg node runs support functions, which may fail, even for a group that HAVING rejects. */
FuseBatch *
fuse_aggregation_next(FuseAggregation *aggregation)
{
	int count;

	if (!aggregation->input_ended)
		end_input(aggregation);
	while ((count = fuse_grouping_next(aggregation->current->main)) == 0 &&
		   aggregation->current < aggregation->sets + aggregation->nsets - 1)
		aggregation->current++;
	note_usage(aggregation);
	if (count == 0)
		return NULL;

	fuse_batch_renew(aggregation->output, count, NULL);
	for (int i = 0; i < aggregation->calls->count; i++)
	{
		if (aggregation->calls->calls[i].is_general)
			fuse_batch_column(aggregation->output, (AttrNumber) (aggregation->nkeys + i + 1));
	}
	return aggregation->output;
}

void
fuse_aggregation_reset(FuseAggregation *aggregation)
{
	ListCell *cell;

	foreach(cell, aggregation->groupings)
		fuse_grouping_reset(lfirst(cell));
	if (aggregation->pool != NULL)
		fuse_key_pool_release(aggregation->pool);
	for (int i = 0; i < aggregation->nkeys; i++)
	{
		if (aggregation->keys[i] != NULL)
			fuse_expression_reset(aggregation->keys[i]);
	}
	fuse_calls_reset(aggregation->calls);
	aggregation->phase = PHASE_INPUT;
	aggregation->input_ended = false;
	aggregation->current = aggregation->sets;
}

void
fuse_aggregation_detach(FuseAggregation *aggregation)
{
	ListCell *cell;

	foreach(cell, aggregation->groupings)
		fuse_grouping_leave(lfirst(cell));
}
