/*
 * transition.c
 *		Computes an aggregate over frames with the functions that pg_aggregate lists for it.
 *
 * They see the rows that they would in a WindowAgg, in the same order, so even floats come out the same.
 * If the head of the frame can move and the aggregate has an inverse, that takes rows out.  The functions
 * ask their caller's node for the memory of the state, so we show them an empty WindowAggState.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "executor/window/aggregate.h"
#include "vector/column.h"
#include "vector/type.h"

struct Transition
{
	const Call *call;
	const Operands *operands;
	TupleDesc desc; /* of the tape */
	FmgrInfo add;
	FmgrInfo remove; /* these two are zeros if there is none */
	FmgrInfo final;
	FunctionCallInfo info;
	WindowAggState *node;
	MemoryContext scratch;

	NullableDatum initial;
	NullableDatum state;
	int16 state_length;
	bool state_by_value;
	int64 rows;

	MemoryContext results_context;
	Datum results[FUSE_BATCH_ROWS];
	bool nulls[FUSE_BATCH_ROWS];
	FuseVectorBuilder builder;
};

Oid
fuse_window_sort_operator(Oid aggregate)
{
	return GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggsortop, ObjectIdGetDatum(aggregate));
}

/* ---- Starting ---- */

static void
describe_state(Transition *transition, Oid type, HeapTuple tuple, AttrNumber initial_attnum)
{
	const WindowFunc *func = transition->call->func;
	Datum literal = SysCacheGetAttr(AGGFNOID, tuple, initial_attnum, &transition->initial.isnull);
	Oid types[MAX_ARGUMENTS] = {0};
	Oid input;
	Oid parameter;

	for (int i = 0; i < list_length(func->args); i++)
		types[i] = exprType(list_nth(func->args, i));
	type = resolve_aggregate_transtype(func->winfnoid, type, types, list_length(func->args));
	get_typlenbyval(type, &transition->state_length, &transition->state_by_value);
	if (transition->initial.isnull)
		return;
	getTypeInputInfo(type, &input, &parameter);
	transition->initial.value =
		OidInputFunctionCall(input, TextDatumGetCString(literal), parameter, -1);
}

static void
look_up_functions(Transition *transition, bool head_moves)
{
	Oid oid = transition->call->func->winfnoid;
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(oid));
	Form_pg_aggregate form;
	bool moving;
	Oid final;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", oid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	moving = head_moves && OidIsValid(form->aggminvtransfn);
	final = moving ? form->aggmfinalfn : form->aggfinalfn;
	Assert(!form->aggfinalextra && form->aggfinalmodify == AGGMODIFY_READ_ONLY);

	fmgr_info(moving ? form->aggmtransfn : form->aggtransfn, &transition->add);
	if (moving)
		fmgr_info(form->aggminvtransfn, &transition->remove);
	if (OidIsValid(final))
		fmgr_info(final, &transition->final);
	describe_state(transition, moving ? form->aggmtranstype : form->aggtranstype, tuple,
				   moving ? Anum_pg_aggregate_aggminitval : Anum_pg_aggregate_agginitval);
	ReleaseSysCache(tuple);
}

Transition *
fuse_window_transition_create(const FuseWindow *window, const Call *call, const Operands *operands)
{
	Transition *transition = palloc0(sizeof(Transition));

	transition->call = call;
	transition->operands = operands;
	transition->desc = window->staged->desc;
	transition->info = palloc0(SizeForFunctionCallInfo(1 + MAX_ARGUMENTS));
	transition->node = makeNode(WindowAggState);
	transition->node->curaggcontext =
		AllocSetContextCreate(CurrentMemoryContext, "fuse window state", ALLOCSET_DEFAULT_SIZES);
	transition->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse window step", ALLOCSET_DEFAULT_SIZES);
	transition->results_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse window results", ALLOCSET_DEFAULT_SIZES);
	fuse_builder_init(&transition->builder, call->attr, fuse_column_type(call->attr->atttypid)->rep,
					  0, FUSE_BATCH_ROWS);
	look_up_functions(transition,
					  (window->plan->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING) == 0);
	return transition;
}

/* ---- Steps, which run in the scratch context ---- */

/* Replaces the state by a copy of a value, unless that is the state itself. */
static void
set_state(Transition *transition, NullableDatum value)
{
	NullableDatum old = transition->state;

	transition->state = value;
	if (transition->state_by_value || (!old.isnull && !value.isnull && old.value == value.value))
		return;
	MemoryContextSwitchTo(transition->node->curaggcontext);
	if (!value.isnull)
		transition->state.value = datumCopy(value.value, false, transition->state_length);
	MemoryContextSwitchTo(transition->scratch);
	if (!old.isnull)
		pfree(DatumGetPointer(old.value));
}

static void
clear(void *arg)
{
	Transition *transition = arg;

	MemoryContextReset(transition->node->curaggcontext);
	transition->state.isnull = true;
	transition->rows = 0;
	set_state(transition, transition->initial);
}

/* Sets the arguments to a row's, and returns whether the aggregate takes it. */
static bool
read_arguments(Transition *transition, FuseTapeCursor *cursor, int64 position)
{
	const Operands *operands = transition->operands;
	uint32 row = fuse_tape_reach(cursor, position);
	const FuseArray *arrays = cursor->rows->arrays;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(transition->scratch);
	if (operands->filter != 0 && !arrays[operands->filter - 1].values[row])
		return false;
	for (int i = 0; i < operands->count; i++)
	{
		int column = operands->arguments[i] - 1;
		NullableDatum *argument = &transition->info->args[i + 1];

		*argument = (NullableDatum){.isnull = fuse_array_is_null(&arrays[column], row)};
		if (!argument->isnull)
			argument->value =
				fuse_array_datum(TupleDescAttr(transition->desc, column), &arrays[column], row);
		else if (transition->add.fn_strict)
			return false;
	}
	return true;
}

/* Calls a function with the state, and so many of the arguments. */
static NullableDatum
invoke(Transition *transition, FmgrInfo *function, int narguments)
{
	FunctionCallInfo info = transition->info;
	Datum value;

	if (function->fn_strict && transition->state.isnull)
		return transition->state;
	InitFunctionCallInfoData(*info, function, 1 + narguments, transition->call->func->inputcollid,
							 (Node *) transition->node, NULL);
	info->args[0] = transition->state;
	value = FunctionCallInvoke(info);
	return (NullableDatum){value, info->isnull};
}

/* A strict function without an initial state starts with the first value. */
static void
add(void *arg, int64 position)
{
	Transition *transition = arg;

	if (!read_arguments(transition, transition->operands->entering, position))
		return;
	if (transition->add.fn_strict && transition->rows == 0 && transition->state.isnull)
		set_state(transition, transition->info->args[1]);
	else
		set_state(transition, invoke(transition, &transition->add, transition->operands->count));
	transition->rows++;
}

/* Only a new state is sure to be that of no rows. */
static bool
remove_row(void *arg, int64 position)
{
	Transition *transition = arg;
	NullableDatum rest;

	if (!OidIsValid(transition->remove.fn_oid))
		return false;
	if (!read_arguments(transition, transition->operands->leaving, position))
		return true;
	if (--transition->rows == 0)
	{
		clear(transition);
		return true;
	}
	rest = invoke(transition, &transition->remove, transition->operands->count);
	if (!rest.isnull)
		set_state(transition, rest);
	return !rest.isnull;
}

static void
repeat_result(void *arg, int row)
{
	Transition *transition = arg;

	transition->results[row] = transition->results[row - 1];
	transition->nulls[row] = transition->nulls[row - 1];
}

static void
finish(void *arg, int row)
{
	Transition *transition = arg;
	Form_pg_attribute attr = transition->call->attr;
	NullableDatum result = transition->state;

	MemoryContextReset(transition->scratch);
	if (OidIsValid(transition->final.fn_oid))
		result = invoke(transition, &transition->final, 0);
	transition->results[row] = result.value;
	transition->nulls[row] = result.isnull;
	if (result.isnull || attr->attbyval)
		return;
	MemoryContextSwitchTo(transition->results_context);
	if (row > 0 && !transition->nulls[row - 1] &&
		datumIsEqual(result.value, transition->results[row - 1], false, attr->attlen))
		repeat_result(transition, row);
	else
		transition->results[row] = datumCopy(result.value, false, attr->attlen);
	MemoryContextSwitchTo(transition->scratch);
}

static const Steps steps = {clear, add, remove_row, finish, repeat_result};

void
fuse_window_transition_run(Transition *transition, Span *span, const FuseWindow *window,
						   FuseVector *result)
{
	MemoryContext caller = MemoryContextSwitchTo(transition->scratch);

	MemoryContextReset(transition->results_context);
	slide(&steps, transition, span, window);
	MemoryContextSwitchTo(transition->results_context);
	transition->builder.vector.count = 0;
	fuse_builder_append(&transition->builder, transition->results, transition->nulls,
						window->count);
	*result = transition->builder.vector;
	MemoryContextSwitchTo(caller);
}
