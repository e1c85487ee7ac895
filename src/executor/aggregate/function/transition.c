/*
 * transition.c
 *		Runs the support functions of any aggregate, by the rules that CREATE AGGREGATE documents.
 *
 * Those functions learn about their call from an AggState, through AggCheckCallContext() and its
 * siblings.  So we make one, with the fields that these read.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "executor/aggregate/function/transition.h"

/* What the catalogs say of an aggregate. */
typedef struct Definition
{
	FormData_pg_aggregate form; /* its fixed part */
	Oid owner;
	char *initial;
} Definition;

struct FuseTransition
{
	AggState *node;
	MemoryContext temporary;
	NullableDatum initial;
	int16 state_length;
	bool state_by_value;
	int16 result_length;
	bool result_by_value;
	int ndirect;
	int *sources; /* for each input, its number among the function's arguments; -1 for a constant */

	/* All but the first may be NULL. */
	FunctionCallInfo advance;
	FunctionCallInfo finish;
	FunctionCallInfo combine;
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
};

/* ---- Looking up ---- */

static Definition
find_definition(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Definition definition = {0};
	Datum initial;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	memcpy(&definition.form, GETSTRUCT(tuple), sizeof(definition.form));
	initial = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &isnull);
	definition.initial = isnull ? NULL : TextDatumGetCString(initial);
	ReleaseSysCache(tuple);
	definition.owner = GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(aggregate));
	return definition;
}

static bool
may_call(const Definition *definition, Oid function)
{
	return OidIsValid(function) &&
		   fuse_function_aclcheck(function, definition->owner, ACL_EXECUTE) == ACLCHECK_OK;
}

bool
fuse_transition_can_combine(const Aggref *call)
{
	Definition definition = find_definition(call->aggfnoid);
	const FormData_pg_aggregate *form = &definition.form;

	if (call->aggorder != NIL || call->aggdistinct != NIL ||
		func_parallel(call->aggfnoid) != PROPARALLEL_SAFE ||
		!may_call(&definition, form->aggcombinefn))
		return false;
	if (call->aggtranstype != INTERNALOID)
		return true;

	/* The serial form of array_agg's state has the values in binary, which some types lack. */
	return form->aggtransfn != F_ARRAY_AGG_TRANSFN && !func_strict(form->aggcombinefn) &&
		   may_call(&definition, form->aggserialfn) && may_call(&definition, form->aggdeserialfn);
}

/* Prepares calls of the function in an expression, which tells it the types of its arguments. */
static FunctionCallInfo
prepare_call(FuseTransition *transition, const Definition *definition, Expr *expr, int nargs)
{
	FuncExpr *call = castNode(FuncExpr, expr);
	FunctionCallInfo fcinfo = palloc0(SizeForFunctionCallInfo(nargs));
	FmgrInfo *info = palloc(sizeof(FmgrInfo));

	if (!may_call(definition, call->funcid))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(call->funcid));
	InvokeFunctionExecuteHook(call->funcid);
	fmgr_info(call->funcid, info);
	fmgr_info_set_expr((Node *) call, info);
	InitFunctionCallInfoData(*fcinfo, info, nargs, call->inputcollid, (Node *) transition->node,
							 NULL);
	for (int i = 0; i < nargs; i++)
		fcinfo->args[i].isnull = true;
	return fcinfo;
}

static void
prepare_combining(FuseTransition *transition, const Definition *definition, const Aggref *call)
{
	Oid types[] = {call->aggtranstype, call->aggtranstype};
	Expr *expr;

	build_aggregate_transfn_expr(types, 1, 0, call->aggvariadic, call->aggtranstype,
								 call->inputcollid, definition->form.aggcombinefn, InvalidOid,
								 &expr, NULL);
	transition->combine = prepare_call(transition, definition, expr, 2);
	if (call->aggtranstype != INTERNALOID)
		return;
	build_aggregate_serialfn_expr(definition->form.aggserialfn, &expr);
	transition->serialize = prepare_call(transition, definition, expr, 1);
	build_aggregate_deserialfn_expr(definition->form.aggdeserialfn, &expr);
	transition->deserialize = prepare_call(transition, definition, expr, 2);
	transition->deserialize->args[1].isnull = false;
}

/* Sets the inputs that are constants, and notes where the others come from. */
static void
place_inputs(FuseTransition *transition, const FuseFunction *function)
{
	int ninputs = transition->advance->nargs - 1;
	int next = 0;

	transition->sources = palloc(ninputs * sizeof(int));
	for (int i = 0; i < ninputs; i++)
	{
		Const *input = (Const *) list_nth_node(TargetEntry, function->call->args, i)->expr;

		transition->sources[i] = IsA(input, Const) ? -1 : next++;
		if (IsA(input, Const))
			transition->advance->args[i + 1] =
				(NullableDatum){input->constvalue, input->constisnull};
	}
}

static AggState *
make_node(const FuseFunction *function)
{
	AggState *node = makeNode(AggState);

	node->ss.ps.state = function->estate;
	node->tmpcontext = node->ss.ps.ps_ExprContext = CreateExprContext(function->estate);
	node->pertrans = node->curpertrans = palloc0(sizeof(AggStatePerTransData));
	node->pertrans->aggref = unconstify(Aggref *, function->call);
	return node;
}

static NullableDatum
initial_state(const Definition *definition, Oid type)
{
	Oid input;
	Oid parameter;

	if (definition->initial == NULL)
		return (NullableDatum){.isnull = true};
	getTypeInputInfo(type, &input, &parameter);
	return (NullableDatum){OidInputFunctionCall(input, definition->initial, parameter, -1)};
}

FuseTransition *
fuse_transition_create(const FuseFunction *function, bool combines)
{
	FuseTransition *transition = palloc0(sizeof(FuseTransition));
	Aggref *call = unconstify(Aggref *, function->call);
	Definition definition = find_definition(call->aggfnoid);
	Oid types[FUNC_MAX_ARGS];
	int ntypes = get_aggregate_argtypes(call, types);
	int ndirect = list_length(call->aggdirectargs);
	int ninputs = AGGKIND_IS_ORDERED_SET(call->aggkind) ? list_length(call->args) : ntypes;
	int nfinal = 1 + (definition.form.aggfinalextra ? ntypes : ndirect);
	Expr *expr;

	transition->node = make_node(function);
	transition->temporary = transition->node->tmpcontext->ecxt_per_tuple_memory;
	transition->ndirect = ndirect;
	get_typlenbyval(call->aggtranstype, &transition->state_length, &transition->state_by_value);
	get_typlenbyval(call->aggtype, &transition->result_length, &transition->result_by_value);

	if (OidIsValid(definition.form.aggfinalfn))
	{
		build_aggregate_finalfn_expr(types, nfinal, call->aggtranstype, call->aggtype,
									 call->inputcollid, definition.form.aggfinalfn, &expr);
		transition->finish = prepare_call(transition, &definition, expr, nfinal);
	}
	build_aggregate_transfn_expr(types, ntypes, ndirect, call->aggvariadic, call->aggtranstype,
								 call->inputcollid, definition.form.aggtransfn, InvalidOid, &expr,
								 NULL);
	transition->advance = prepare_call(transition, &definition, expr, 1 + ninputs);
	transition->initial = initial_state(&definition, call->aggtranstype);
	place_inputs(transition, function);
	if (combines)
		prepare_combining(transition, &definition, call);

	/* CREATE AGGREGATE has checked this, but a cast may have been dropped since. */
	if (transition->advance->flinfo->fn_strict && transition->initial.isnull &&
		(ntypes <= ndirect || !IsBinaryCoercible(types[ndirect], call->aggtranstype)))
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("aggregate %u needs to have compatible input type and transition type",
					   call->aggfnoid));
	return transition;
}

/* ---- States ---- */

void
fuse_transition_use(FuseTransition *transition, ExprContext *states)
{
	transition->node->curaggcontext = states;
}

/* A value that lasts as the states do.  An expanded object that is there already stays as it is. */
static Datum
keep(const FuseTransition *transition, Datum value)
{
	MemoryContext context = transition->node->curaggcontext->ecxt_per_tuple_memory;
	MemoryContext caller;

	if (transition->state_by_value ||
		(DatumIsReadWriteExpandedObject(value, false, transition->state_length) &&
		 MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) == context))
		return value;
	caller = MemoryContextSwitchTo(context);
	value = datumCopy(value, false, transition->state_length);
	MemoryContextSwitchTo(caller);
	return value;
}

/* Gives a state a value, and frees the one that it had. */
static inline void
assign(const FuseTransition *transition, FuseTransitionState *state, NullableDatum next)
{
	Datum old = state->value;

	state->isnull = next.isnull;
	state->takes_first = false;
	state->value = next.isnull ? (Datum) 0 : next.value;
	if (transition->state_by_value || state->value == old)
		return;
	if (!next.isnull)
		state->value = keep(transition, next.value);
	if (old == (Datum) 0)
		return;
	if (DatumIsReadWriteExpandedObject(old, false, transition->state_length))
		DeleteExpandedObject(old);
	else
		pfree(DatumGetPointer(old));
}

static inline void
start(const FuseTransition *transition, FuseTransitionState *state)
{
	if (likely(state->is_started))
		return;
	assign(transition, state, transition->initial);
	state->takes_first = transition->initial.isnull;
	state->is_started = true;
}

static inline NullableDatum
invoke(FunctionCallInfo fcinfo)
{
	Datum result;

	fcinfo->isnull = false;
	result = FunctionCallInvoke(fcinfo);
	return (NullableDatum){result, fcinfo->isnull};
}

/* The same, but a strict function's result for a NULL is NULL. */
static NullableDatum
invoke_unless_null(FunctionCallInfo fcinfo)
{
	for (int i = 0; fcinfo->flinfo->fn_strict && i < fcinfo->nargs; i++)
	{
		if (fcinfo->args[i].isnull)
			return (NullableDatum){.isnull = true};
	}
	return invoke(fcinfo);
}

/* Applies the transition or the combine function, whose inputs are set. */
static inline void
step(FuseTransition *transition, FunctionCallInfo fcinfo, FuseTransitionState *state)
{
	start(transition, state);
	if (fcinfo->flinfo->fn_strict)
	{
		for (int i = 1; i < fcinfo->nargs; i++)
		{
			if (fcinfo->args[i].isnull)
				return;
		}
		if (state->takes_first)
		{
			assign(transition, state, fcinfo->args[1]);
			return;
		}
		if (state->isnull)
			return;
	}
	fcinfo->args[0] = (NullableDatum){state->value, state->isnull};
	assign(transition, state, invoke(fcinfo));
}

/* Turns to the emptied temporary context, and returns the caller's. */
static inline MemoryContext
enter(FuseTransition *transition)
{
	CHECK_FOR_INTERRUPTS();
	if (!transition->temporary->isReset || transition->temporary->firstchild != NULL)
		MemoryContextReset(transition->temporary);
	return MemoryContextSwitchTo(transition->temporary);
}

void
fuse_transition_advance(FuseTransition *transition, FuseTransitionState *state, const Datum *values,
						const bool *isnull)
{
	FunctionCallInfo fcinfo = transition->advance;
	MemoryContext caller = enter(transition);

	for (int i = 1; i < fcinfo->nargs; i++)
	{
		int source = transition->sources[i - 1];

		if (source >= 0)
			fcinfo->args[i] = (NullableDatum){values[source], isnull[source]};
	}
	step(transition, fcinfo, state);
	MemoryContextSwitchTo(caller);
}

/* A state as an argument of a function that must not free it. */
static NullableDatum
read_only(const FuseTransition *transition, const FuseTransitionState *state)
{
	return (NullableDatum){
		MakeExpandedObjectReadOnly(state->value, state->isnull, transition->state_length),
		state->isnull};
}

void
fuse_transition_pack(FuseTransition *transition, const FuseTransitionState *state, StringInfo out)
{
	bool by_value = transition->state_by_value && transition->serialize == NULL;
	int length = transition->serialize != NULL ? -1 : transition->state_length;
	NullableDatum value;
	MemoryContext caller;
	char *end;

	if (!state->is_started)
		return;
	caller = enter(transition);
	value = read_only(transition, state);
	if (transition->serialize != NULL)
	{
		transition->serialize->args[0] = value;
		value = invoke_unless_null(transition->serialize);
	}
	enlargeStringInfo(out, (int) datumEstimateSpace(value.value, value.isnull, by_value, length));
	end = out->data + out->len;
	datumSerialize(value.value, value.isnull, by_value, length, &end);
	out->len = (int) (end - out->data);
	MemoryContextSwitchTo(caller);
}

/* A state that has had no row takes the other's value, so that the initial one counts only once. */
static void
combine(FuseTransition *transition, FuseTransitionState *state, NullableDatum value)
{
	if (transition->deserialize != NULL)
	{
		transition->deserialize->args[0] = value;
		value = invoke_unless_null(transition->deserialize);
	}
	if (!state->is_started && transition->deserialize == NULL && !value.isnull)
	{
		assign(transition, state, value);
		state->is_started = true;
	}
	else
	{
		transition->combine->args[1] = value;
		step(transition, transition->combine, state);
	}
}

void
fuse_transition_combine(FuseTransition *transition, FuseTransitionState *state, NullableDatum value)
{
	MemoryContext caller = enter(transition);

	combine(transition, state, value);
	MemoryContextSwitchTo(caller);
}

void
fuse_transition_merge(FuseTransition *transition, FuseTransitionState *state,
					  const FuseTransitionState *other, const char **packed)
{
	NullableDatum value;
	MemoryContext caller;

	if (!other->is_started)
		return;
	caller = enter(transition);
	value.value = datumRestore(unconstify(char **, packed), &value.isnull);
	combine(transition, state, value);
	MemoryContextSwitchTo(caller);
}

NullableDatum
fuse_transition_finish(FuseTransition *transition, FuseTransitionState *state,
					   const NullableDatum *direct, MemoryContext context)
{
	MemoryContext caller = enter(transition);
	NullableDatum result;

	start(transition, state);
	result = read_only(transition, state);
	if (transition->finish != NULL)
	{
		transition->finish->args[0] = result;
		for (int i = 0; i < transition->ndirect; i++)
			transition->finish->args[i + 1] = direct[i];
		result = invoke_unless_null(transition->finish);
	}

	MemoryContextSwitchTo(context);
	if (!result.isnull && transition->result_length == -1)
		result.value = PointerGetDatum(PG_DETOAST_DATUM_COPY(result.value));
	else if (!result.isnull)
		result.value =
			datumCopy(result.value, transition->result_by_value, transition->result_length);
	MemoryContextSwitchTo(caller);
	return result;
}
