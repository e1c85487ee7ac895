/*
 * collected.c
 *		This family runs any aggregate at all.  Each group's arguments are collected in a log, and when
 *		the group is finished they go to the aggregate's own functions.
 *
 * For ORDER BY and DISTINCT the rows are sorted first: those of a small log in an array, and others by
 * tuplesort, within work_mem.  The commonest aggregates have shortcuts, which spare a small group the
 * setting up of a state, or in percentile.c a large one its sort.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

#include "compat.h"
#include "executor/aggregate/function/percentile.h"
#include "executor/aggregate/function/transition.h"
#include "vector/column.h"

typedef struct Collector Collector;

/* The result for the first "count" rows in the collector's order. */
typedef NullableDatum (*Shortcut)(FuseFunction *function, int count);

struct Collector
{
	FuseTransition *transition;
	FuseTransitionState state;
	ExprContext *state_context;
	FuseRowType row_type;
	FusePercentiles *percentiles;
	Shortcut shortcut;

	/* The sort keys that aren't constants. */
	int nkeys;
	SortSupport keys;
	Oid *operators;
	bool is_distinct;

	/* The rows of a small log. */
	Datum *values;
	bool *isnull;
	int *order; /* where each begins in those arrays */

	/* For the sorted rows of a large one. */
	TupleTableSlot *input;
	TupleTableSlot *sorted;
	TupleTableSlot *previous;
};

static inline int
compare_rows(const Collector *collector, const Datum *a, const bool *a_isnull, const Datum *b,
			 const bool *b_isnull)
{
	for (SortSupport key = collector->keys; key < collector->keys + collector->nkeys; key++)
	{
		int column = key->ssup_attno - 1;
		int order =
			ApplySortComparator(a[column], a_isnull[column], b[column], b_isnull[column], key);

		if (order != 0)
			return order;
	}
	return 0;
}

/* ---- Small logs ---- */

static inline int
compare_loaded(const int *a, const int *b, const Collector *collector)
{
	return compare_rows(collector, collector->values + *a, collector->isnull + *a,
						collector->values + *b, collector->isnull + *b);
}

#define ST_SORT sort_loaded
#define ST_ELEMENT_TYPE int
#define ST_COMPARE(a, b, collector) compare_loaded(a, b, collector)
#define ST_COMPARE_ARG_TYPE Collector
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Reads the rows and puts them in order, without duplicates if need be.  Returns their number. */
static int
load_rows(Collector *collector, FuseLogReader *reader)
{
	int *order = collector->order;
	int count = 0;
	int kept = 1;
	FuseBytes rows;

	while (fuse_log_read(reader, &rows))
	{
		for (const char *row = rows.data; row < rows.data + rows.len; count++)
		{
			order[count] = count * collector->row_type.count;
			row = fuse_cells_read(&collector->row_type, row, collector->values + order[count],
								  collector->isnull + order[count]);
		}
	}
	if (collector->nkeys > 0)
		sort_loaded(order, count, collector);
	if (!collector->is_distinct || count == 0)
		return count;
	for (int i = 1; i < count; i++)
	{
		if (compare_loaded(&order[kept - 1], &order[i], collector) != 0)
			order[kept++] = order[i];
	}
	return kept;
}

static inline FuseBytes
payload(Datum value)
{
	return (FuseBytes){VARDATA_ANY(DatumGetPointer(value)),
					   VARSIZE_ANY_EXHDR(DatumGetPointer(value))};
}

/* string_agg with a constant delimiter. */
static NullableDatum
join_strings(FuseFunction *function, int count)
{
	const Collector *collector = function->extra;
	Const *constant = (Const *) lsecond_node(TargetEntry, function->call->args)->expr;
	FuseBytes delimiter =
		constant->constisnull ? FUSE_NO_BYTES : fuse_detoasted_payload(constant->constvalue);
	Size size = 0;
	int strings = 0;
	char *result;
	char *to;

	for (const int *row = collector->order; row < collector->order + count; row++)
	{
		if (!collector->isnull[*row])
			size += payload(collector->values[*row]).len + (strings++ > 0 ? delimiter.len : 0);
	}
	if (strings == 0)
		return (NullableDatum){.isnull = true};

	result = MemoryContextAlloc(function->results, VARHDRSZ + size);
	SET_VARSIZE(result, VARHDRSZ + size);
	to = result + VARHDRSZ;
	for (const int *row = collector->order; strings > 0; row++)
	{
		FuseBytes string;

		if (collector->isnull[*row])
			continue;
		string = payload(collector->values[*row]);
		to = (char *) memcpy(to, string.data, string.len) + string.len;
		if (--strings > 0)
			to = (char *) memcpy(to, delimiter.data, delimiter.len) + delimiter.len;
	}
	return (NullableDatum){PointerGetDatum(result)};
}

/* array_agg of a type that is no array. */
static NullableDatum
make_array(FuseFunction *function, int count)
{
	const Collector *collector = function->extra;
	Form_pg_attribute attr = TupleDescAttr(function->desc, 0);
	Datum *values = palloc(count * sizeof(Datum));
	bool *isnull = palloc(count * sizeof(bool));
	MemoryContext caller;
	ArrayType *array;

	for (int i = 0; i < count; i++)
	{
		values[i] = collector->values[collector->order[i]];
		isnull[i] = collector->isnull[collector->order[i]];
		if (attr->attlen == -1 && !isnull[i])
			values[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
	}
	caller = MemoryContextSwitchTo(function->results);
	array = construct_md_array(values, isnull, 1, &count, &(int){1}, attr->atttypid, attr->attlen,
							   attr->attbyval, attr->attalign);
	MemoryContextSwitchTo(caller);
	return (NullableDatum){PointerGetDatum(array), count == 0};
}

/* ---- Large logs ---- */

static Tuplesortstate *
begin_sort(const Collector *collector, TupleDesc desc)
{
	AttrNumber *columns = palloc(collector->nkeys * sizeof(AttrNumber));
	Oid *collations = palloc(collector->nkeys * sizeof(Oid));
	bool *nulls_first = palloc(collector->nkeys * sizeof(bool));

	for (int i = 0; i < collector->nkeys; i++)
	{
		columns[i] = collector->keys[i].ssup_attno;
		collations[i] = collector->keys[i].ssup_collation;
		nulls_first[i] = collector->keys[i].ssup_nulls_first;
	}
	return tuplesort_begin_heap(desc, collector->nkeys, columns, collector->operators, collations,
								nulls_first, work_mem, NULL, TUPLESORT_NONE);
}

/* Gives each row to a sort or, if that is NULL, to the transition function. */
static void
read_rows(Collector *collector, FuseLogReader *reader, Tuplesortstate *sort)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse collected rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	TupleTableSlot *slot = collector->input;
	FuseBytes rows;

	while (fuse_log_read(reader, &rows))
	{
		for (const char *row = rows.data; row < rows.data + rows.len;)
		{
			row = fuse_cells_read(&collector->row_type, row, slot->tts_values, slot->tts_isnull);
			if (sort == NULL)
				fuse_transition_advance(collector->transition, &collector->state, slot->tts_values,
										slot->tts_isnull);
			else
			{
				tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(slot));
				ExecClearTuple(slot);
			}
		}
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Whether a sorted row equals the one before it. */
static bool
is_duplicate(Collector *collector, TupleTableSlot *slot)
{
	TupleTableSlot *previous = collector->previous;

	if (!TTS_EMPTY(previous) && compare_rows(collector, previous->tts_values, previous->tts_isnull,
											 slot->tts_values, slot->tts_isnull) == 0)
		return true;
	slot_getallattrs(ExecCopySlot(previous, slot));
	return false;
}

static void
advance_in_order(Collector *collector, FuseLogReader *reader)
{
	TupleTableSlot *slot = collector->sorted;
	Tuplesortstate *sort = begin_sort(collector, slot->tts_tupleDescriptor);

	read_rows(collector, reader, sort);
	tuplesort_performsort(sort);
	while (tuplesort_gettupleslot(sort, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (!collector->is_distinct || !is_duplicate(collector, slot))
			fuse_transition_advance(collector->transition, &collector->state, slot->tts_values,
									slot->tts_isnull);
	}
	ExecClearTuple(collector->previous);
	tuplesort_end(sort);
}

/* ---- The family ---- */

/* The direct arguments of a group. */
static NullableDatum *
direct_arguments(const FuseFunction *function, int row)
{
	int count = function->direct_desc->natts;
	NullableDatum *arguments = count > 0 ? palloc0(count * sizeof(NullableDatum)) : NULL;

	for (int i = 0; i < count; i++)
	{
		const FuseVector *vector = &function->direct[i];

		arguments[i].isnull = fuse_row_is_null(vector, row);
		if (!arguments[i].isnull)
			arguments[i].value = fuse_column_datum(TupleDescAttr(function->direct_desc, i), vector,
												   (int) fuse_row_entry(vector, row));
	}
	return arguments;
}

static NullableDatum
collected_result(FuseFunction *function, const FuseStates *states, int row)
{
	Collector *collector = function->extra;
	FuseLogReader reader = FUSE_LOG_READER(FUSE_STATE(*states, row), states->store);
	const NullableDatum *direct = direct_arguments(function, row);
	NullableDatum result = {0};

	if (collector->percentiles != NULL &&
		fuse_percentiles_compute(collector->percentiles, &reader, direct, function->results,
								 &result.value))
		return result;

	collector->state = (FuseTransitionState){0};
	if (fuse_log_is_small(reader.log))
	{
		int count = load_rows(collector, &reader);

		if (collector->shortcut != NULL)
			return collector->shortcut(function, count);
		for (const int *at = collector->order; at < collector->order + count; at++)
			fuse_transition_advance(collector->transition, &collector->state,
									collector->values + *at, collector->isnull + *at);
	}
	else if (collector->nkeys > 0)
		advance_in_order(collector, &reader);
	else if (collector->is_distinct)
	{
		/* All arguments are constants, and so there is one distinct row. */
		fuse_transition_advance(collector->transition, &collector->state, NULL, NULL);
	}
	else
		read_rows(collector, &reader, NULL);

	result =
		fuse_transition_finish(collector->transition, &collector->state, direct, function->results);
	ReScanExprContext(collector->state_context);
	return result;
}

static void
collected_finish(FuseFunction *function, const FuseOutput *output)
{
	Collector *collector = function->extra;

	/* Each cell takes a byte at least. */
	if (collector->values == NULL)
	{
		collector->values =
			MemoryContextAlloc(function->context, FUSE_SMALL_LOG_BYTES * sizeof(Datum));
		collector->isnull =
			MemoryContextAlloc(function->context, FUSE_SMALL_LOG_BYTES * sizeof(bool));
		collector->order =
			MemoryContextAlloc(function->context, FUSE_SMALL_LOG_BYTES * sizeof(int));
	}
	fuse_output_datums(function, output, collected_result);
}

static void
collected_add(FuseFunction *function, const FuseArguments *input)
{
	fuse_cells_write(&((Collector *) function->extra)->row_type, input);
}

static void
bind_keys(Collector *collector, List *clauses, List *arguments)
{
	ListCell *cell;
	ListCell *other;

	collector->keys = palloc0(list_length(clauses) * sizeof(SortSupportData));
	collector->operators = palloc(list_length(clauses) * sizeof(Oid));
	foreach(cell, clauses)
	{
		const SortGroupClause *clause = lfirst(cell);
		SortSupport key = &collector->keys[collector->nkeys];

		foreach(other, arguments)
		{
			if (lfirst_node(TargetEntry, other)->ressortgroupref == clause->tleSortGroupRef)
				key->ssup_attno = (AttrNumber) (foreach_current_index(other) + 1);
		}
		if (key->ssup_attno == InvalidAttrNumber)
			continue;
		key->ssup_cxt = CurrentMemoryContext;
		key->ssup_collation = collector->row_type.cells[key->ssup_attno - 1].attr->attcollation;
		key->ssup_nulls_first = clause->nulls_first;
		PrepareSortSupportFromOrderingOp(clause->sortop, key);
		collector->operators[collector->nkeys++] = clause->sortop;
	}
}

static Shortcut
find_shortcut(const Aggref *call)
{
	if (call->args == NIL || IsA(fuse_function_argument(call), Const))
		return NULL;
	if (call->aggfnoid == F_STRING_AGG_TEXT_TEXT || call->aggfnoid == F_STRING_AGG_BYTEA_BYTEA)
		return IsA(lsecond_node(TargetEntry, call->args)->expr, Const) ? join_strings : NULL;
	return call->aggfnoid == F_ARRAY_AGG_ANYNONARRAY ? make_array : NULL;
}

/* An ordered-set aggregate sorts its rows itself. */
static void
collected_bind(FuseFunction *function, const Aggref *call)
{
	Collector *collector = palloc0(sizeof(Collector));
	EState *estate = function->estate;

	collector->transition = fuse_transition_create(function, false);
	collector->state_context = CreateExprContext(estate);
	fuse_transition_use(collector->transition, collector->state_context);
	collector->row_type = fuse_row_type(function->desc);
	collector->percentiles = fuse_percentiles_create(call, &collector->row_type);
	collector->shortcut = find_shortcut(call);
	collector->is_distinct = call->aggdistinct != NIL;
	if (!AGGKIND_IS_ORDERED_SET(call->aggkind))
		bind_keys(collector, collector->is_distinct ? call->aggdistinct : call->aggorder,
				  function->arguments);
	collector->input = ExecInitExtraTupleSlot(estate, function->desc, &TTSOpsVirtual);
	collector->sorted = ExecInitExtraTupleSlot(estate, function->desc, &TTSOpsMinimalTuple);
	collector->previous = ExecInitExtraTupleSlot(estate, function->desc, &TTSOpsMinimalTuple);
	function->extra = collector;
}

const FuseFamily fuse_collected_family = {.state_size = sizeof(FuseLog),
										  .add = collected_add,
										  .merge = fuse_log_merge,
										  .finish = collected_finish,
										  .pack = fuse_log_pack,
										  .bind = collected_bind,
										  .share = fuse_share_always,
										  .takes_nulls = true,
										  .needs_rows = true};
