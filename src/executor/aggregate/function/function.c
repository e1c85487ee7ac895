/*
 * function.c
 *		A table maps each supported aggregate function to the family that computes it.
 *
 * A call that isn't in the table, or that has an ORDER BY, goes to one of the general families.
 *
 * The work that is the same for all families is done here too: leaving out NULLs, copying states in
 * and out of their packed form, and managing memory.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "executor/aggregate/function/affine.h"
#include "executor/aggregate/function/log.h"
#include "executor/aggregate/function/transition.h"
#include "expr/expression.h"
#include "rows/key.h"

typedef struct FunctionEntry
{
	Oid oid;
	const FuseFamily *family;
	FuseResult result;
} FunctionEntry;

/* clang-format off */
#define SUMS(type, sum, avg) \
	{F_SUM_##type, &fuse_##sum##_family}, \
	{F_AVG_##type, &fuse_##avg##_family, FUSE_RESULT_AVG}
#define SPREADS(type, name) \
	{F_VAR_POP_##type, &fuse_##name##_family, FUSE_RESULT_VAR_POP}, \
	{F_VAR_SAMP_##type, &fuse_##name##_family, FUSE_RESULT_VAR_SAMP}, \
	{F_VARIANCE_##type, &fuse_##name##_family, FUSE_RESULT_VAR_SAMP}, \
	{F_STDDEV_POP_##type, &fuse_##name##_family, FUSE_RESULT_STDDEV_POP}, \
	{F_STDDEV_SAMP_##type, &fuse_##name##_family, FUSE_RESULT_STDDEV_SAMP}, \
	{F_STDDEV_##type, &fuse_##name##_family, FUSE_RESULT_STDDEV_SAMP}
#define EXTREMES(type, name) \
	{F_MIN_##type, &fuse_min_##name##_family, FUSE_RESULT_MIN}, \
	{F_MAX_##type, &fuse_max_##name##_family, FUSE_RESULT_MAX}
#define ORDERED(type) \
	{F_MIN_##type, &fuse_ordered_family, FUSE_RESULT_MIN}, \
	{F_MAX_##type, &fuse_ordered_family, FUSE_RESULT_MAX}
#define BITS(type) \
	{F_BIT_AND_##type, &fuse_bit_and_family}, \
	{F_BIT_OR_##type, &fuse_bit_or_family}, \
	{F_BIT_XOR_##type, &fuse_bit_xor_family}
#define REGRESSION(name) {F_##name, &fuse_regression_family}
/* clang-format on */

static const FunctionEntry functions[] = {
	{F_COUNT_, &fuse_count_family},
	{F_COUNT_ANY, &fuse_count_family},

	SUMS(INT2, sum_int32, sum_int32),
	SUMS(INT4, sum_int32, sum_int32),
	SUMS(INT8, sum_int64, sum_int64),
	SUMS(NUMERIC, sum_numeric, sum_numeric),
	SUMS(FLOAT4, sum_float4, float_moments),
	SUMS(FLOAT8, sum_float8, float_moments),
	SUMS(INTERVAL, sum_interval, sum_interval),

	SPREADS(INT2, variance),
	SPREADS(INT4, variance),
	SPREADS(INT8, variance),
	SPREADS(NUMERIC, variance),
	SPREADS(FLOAT4, float_moments),
	SPREADS(FLOAT8, float_moments),

	{F_BOOL_AND, &fuse_min_bool_family, FUSE_RESULT_MIN},
	{F_EVERY, &fuse_min_bool_family, FUSE_RESULT_MIN},
	{F_BOOL_OR, &fuse_max_bool_family, FUSE_RESULT_MAX},

	EXTREMES(INT2, int32),
	EXTREMES(INT4, int32),
	EXTREMES(DATE, int32),
	EXTREMES(INT8, int64),
	EXTREMES(TIME, int64),
	EXTREMES(TIMESTAMP, int64),
	EXTREMES(TIMESTAMPTZ, int64),
	EXTREMES(FLOAT4, float4),
	EXTREMES(FLOAT8, float8),
	EXTREMES(NUMERIC, numeric),

	ORDERED(TEXT),
	ORDERED(BPCHAR),
	ORDERED(INTERVAL),
	ORDERED(TIMETZ),
	ORDERED(MONEY),
	ORDERED(OID),
	ORDERED(INET),
	ORDERED(PG_LSN),
	ORDERED(TID),
	ORDERED(XID8),
	ORDERED(ANYENUM),
	ORDERED(ANYARRAY),

	BITS(INT2),
	BITS(INT4),
	BITS(INT8),

	REGRESSION(CORR),
	REGRESSION(COVAR_POP),
	REGRESSION(COVAR_SAMP),
	REGRESSION(REGR_AVGX),
	REGRESSION(REGR_AVGY),
	REGRESSION(REGR_COUNT),
	REGRESSION(REGR_INTERCEPT),
	REGRESSION(REGR_R2),
	REGRESSION(REGR_SLOPE),
	REGRESSION(REGR_SXX),
	REGRESSION(REGR_SXY),
	REGRESSION(REGR_SYY),
};

/* The entry of a call's function, or NULL. */
static const FunctionEntry *
find_entry(const Aggref *call)
{
	for (int i = 0; i < lengthof(functions); i++)
		if (functions[i].oid == call->aggfnoid)
			return &functions[i];
	return NULL;
}

/* Whether an expression is a numeric that declares no precision. */
static bool
is_unbounded_numeric(Expr *expr)
{
	int32 typmod;

	while (IsA(expr, RelabelType) && ((RelabelType *) expr)->resulttypmod < 0)
		expr = ((RelabelType *) expr)->arg;
	typmod = exprTypmod((Node *) expr);
	return getBaseTypeAndTypmod(exprType((Node *) expr), &typmod) == NUMERICOID && typmod < 0;
}

/*
 * Whether the function is in the table, and exact for the argument.  Our sums of squares are
 * numerics, which overflow or round where PostgreSQL's internal ones don't; a declared precision
 * keeps them far from that.
 */
static bool
has_vector_form(const Aggref *call)
{
	const FunctionEntry *entry = find_entry(call);

	return entry != NULL && (entry->family != &fuse_variance_family ||
							 !is_unbounded_numeric(fuse_function_argument(call)));
}

bool
fuse_function_is_supported(const Aggref *call)
{
	return list_length(call->args) <= 1 && has_vector_form(call);
}

/* A general function needs no vector of a constant, whose type can be one that no vector holds. */
static bool
has_arguments_on_vectors(const Aggref *call, bool constants_too)
{
	ListCell *cell;

	foreach(cell, call->args)
	{
		Expr *argument = lfirst_node(TargetEntry, cell)->expr;

		if ((constants_too || !IsA(argument, Const)) && !fuse_expression_is_supported(argument))
			return false;
	}
	return true;
}

bool
fuse_function_is_possible(const Aggref *call)
{
	ListCell *cell;

	foreach(cell, call->aggdirectargs)
	{
		if (!fuse_expression_is_supported(lfirst(cell)))
			return false;
	}
	return has_arguments_on_vectors(call, false) && get_typlen(call->aggtype) >= -1;
}

bool
fuse_function_is_general(const Aggref *call)
{
	if (call->aggorder != NIL || !has_vector_form(call) || !has_arguments_on_vectors(call, true))
		return true;

	/* PostgreSQL adds distinct floats in ascending order, on which the rounding depends. */
	return call->aggdistinct != NIL &&
		   (find_entry(call)->family->needs_rows ||
			!fuse_key_is_supported(fuse_function_argument(call),
								   linitial_node(SortGroupClause, call->aggdistinct)->eqop));
}

Expr *
fuse_function_argument(const Aggref *call)
{
	return call->args != NIL ? linitial_node(TargetEntry, call->args)->expr : NULL;
}

/* Which extreme the function returns, if any. */
int
fuse_function_direction(const Aggref *call)
{
	const FunctionEntry *entry = find_entry(call);

	return entry ? (entry->result == FUSE_RESULT_MAX) - (entry->result == FUSE_RESULT_MIN) : 0;
}

static FuseFunction *
make_function(const Aggref *call, const FuseFamily *family)
{
	FuseFunction *function = palloc0(sizeof(FuseFunction));

	Assert(family->state_size <= FUSE_MAX_STATE_SIZE);
	function->family = family;
	function->result_type = call->aggtype;
	function->context = CurrentMemoryContext;
	function->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse function", ALLOCSET_START_SMALL_SIZES);
	function->results = AllocSetContextCreate(CurrentMemoryContext, "fuse function results",
											  ALLOCSET_START_SMALL_SIZES);
	return function;
}

FuseFunction *
fuse_function_create(const Aggref *call)
{
	const FunctionEntry *entry = find_entry(call);
	FuseFunction *function = make_function(call, entry->family);

	function->result = entry->result;
	function->arguments = call->args;
	if (entry->family->bind != NULL)
		entry->family->bind(function, call);
	return function;
}

/* The state of string_agg can be combined since PostgreSQL 16, but takes a kilobyte for each group. */
static const FuseFamily *
general_family(const Aggref *call, const FunctionEntry *entry)
{
	if (!fuse_transition_can_combine(call) || call->aggfnoid == F_STRING_AGG_TEXT_TEXT ||
		call->aggfnoid == F_STRING_AGG_BYTEA_BYTEA)
		return &fuse_collected_family;
	if (entry != NULL && entry->family == &fuse_variance_family &&
		!IsA(fuse_function_argument(call), Const))
		return &fuse_free_variance_family;
	return &fuse_combined_family;
}

static FuseFunction *
create_general(const Aggref *call, EState *estate)
{
	const FunctionEntry *entry = find_entry(call);
	FuseFunction *function = make_function(call, general_family(call, entry));
	ListCell *cell;

	foreach(cell, call->args)
	{
		if (!IsA(lfirst_node(TargetEntry, cell)->expr, Const))
			function->arguments = lappend(function->arguments, lfirst(cell));
	}
	function->result = entry != NULL ? entry->result : FUSE_RESULT_STATE;
	function->call = call;
	function->estate = estate;
	function->desc = ExecTypeFromExprList(get_tlist_exprs(function->arguments, true));
	function->direct_desc = ExecTypeFromExprList(call->aggdirectargs);
	function->family->bind(function, call);
	return function;
}

static void
note_overflow(FuseFunction *owner, FuseAffine *affine)
{
	if (affine != NULL && affine->can_overflow)
		owner->overflows = lappend(owner->overflows, affine);
}

FuseFunction *
fuse_function_create_any(const Aggref *call, EState *estate)
{
	FuseFunction *function;
	Expr *argument = fuse_function_argument(call);

	if (fuse_function_is_general(call))
		return create_general(call, estate);
	function = fuse_function_create(call);
	if (call->aggdistinct == NIL &&
		(function->family == &fuse_sum_int32_family || function->family == &fuse_sum_int64_family))
	{
		function->affine = fuse_affine_extract(&argument);
		function->arguments = list_make1(makeTargetEntry(argument, 1, NULL, false));
		note_overflow(function, function->affine);
	}
	return function;
}

List *
fuse_function_arguments(const FuseFunction *function)
{
	return function->arguments;
}

void
fuse_function_set_direct(FuseFunction *function, const FuseVector *vectors)
{
	function->direct = vectors;
}

/* These two convert or remember something for a whole vector. */
bool
fuse_function_is_faster_alone(const FuseFunction *function)
{
	return function->family != &fuse_ordered_family && function->family != &fuse_combined_family;
}

bool
fuse_function_needs_rows(const FuseFunction *function)
{
	return function->family->needs_rows;
}

bool
fuse_function_share(FuseFunction *owner, FuseFunction *function)
{
	const FuseFamily *family = owner->family;

	if (function->family == family && family->share != NULL)
		family->share(owner, function);
	else if (function->family != &fuse_count_family || family->rows == NULL)
		return false;
	function->shared = family;
	note_overflow(owner, function->affine);
	return true;
}

Size
fuse_function_state_size(const FuseFunction *function)
{
	return TYPEALIGN(8, function->family->state_size);
}

/* Leaves the NULL rows out of the input, which may then point at "rows". */
static void
skip_nulls(FuseArguments *input, uint16 *rows)
{
	const uint8 *nulls = input->vector.nulls;
	int kept = 0;

	if (memchr(nulls, 1, input->vector.count) == NULL)
		return;
	if (memchr(nulls, 0, input->vector.count) != NULL)
		FUSE_EACH_ROW(input, rows[kept] = row; kept += !nulls[row]);
	input->rows = rows;
	input->count = kept;
}

void
fuse_function_add(FuseFunction *function, const FuseStates *states, const uint32 *groups,
				  const FuseVector *argument, const FuseSelection *selection)
{
	FuseArguments input = {.states = *states,
						   .groups = groups,
						   .count = selection->count,
						   .all = argument,
						   .selection = selection};
	uint16 rows[FUSE_BATCH_ROWS];
	MemoryContext caller;

	if (input.count == 0)
		return;
	if (selection->rows[input.count - 1] != input.count - 1)
		input.rows = selection->rows;
	if (argument != NULL)
		input.vector = *argument;
	if (input.vector.nulls != NULL && !function->family->takes_nulls)
		skip_nulls(&input, rows);
	if (input.count == 0)
		return;

	if (function->overflows != NIL)
		fuse_affine_check(function->overflows, &input);
	caller = MemoryContextSwitchTo(function->scratch);
	function->family->add(function, &input);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(function->scratch);
}

/* Appends states, each followed by what it points to, after a flag if they could be short. */
void
fuse_function_pack(FuseFunction *function, const FuseStates *states, const uint32 *groups,
				   int count, StringInfo out)
{
	const FuseFamily *family = function->family;
	Size size = fuse_function_state_size(function);

	function->store = states->store;
	if (family->pack_short != NULL)
	{
		appendStringInfoChar(out, true);
		if (family->pack_short(states, groups, count, out))
			return;
		out->data[out->len - 1] = false;
	}
	for (int i = 0; i < count; i++)
	{
		const char *state = FUSE_STATE(*states, groups[i]);

		if (unlikely(out->len + size >= out->maxlen))
			enlargeStringInfo(out, size);
		for (Size at = 0; at < size; at += sizeof(uint64))
			memcpy(out->data + out->len + at, state + at, sizeof(uint64));
		out->len += size;
		if (family->pack != NULL)
			family->pack(function, state, out);
	}
}

const char *
fuse_function_merge(FuseFunction *function, const FuseStates *states, const uint32 *groups,
					int count, const char *packed)
{
	MemoryContext caller = MemoryContextSwitchTo(function->scratch);
	Size words = fuse_function_state_size(function) / sizeof(uint64);
	bool is_short = function->family->merge_short != NULL && *packed++;

	function->store = states->store;
	if (is_short)
		packed = function->family->merge_short(states, groups, count, packed);
	for (int i = 0; !is_short && i < count; i++)
	{
		uint64 other[FUSE_MAX_STATE_SIZE / sizeof(uint64)];

		for (Size word = 0; word < lengthof(other) && word < words; word++)
			memcpy(&other[word], packed + word * sizeof(uint64), sizeof(uint64));
		packed += words * sizeof(uint64);
		function->family->merge(function, FUSE_STATE(*states, groups[i]), other, &packed,
								states->context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(function->scratch);
	return packed;
}

void
fuse_function_combine(FuseFunction *function, const FuseStates *states, const uint32 *groups,
					  const FuseStates *others, uint32 first, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(function->scratch);
	const FuseFamily *family = function->family;
	StringInfoData buffer;

	Assert(!family->needs_rows);
	initStringInfo(&buffer);
	for (int i = 0; i < count; i++)
	{
		const void *other = FUSE_STATE(*others, first + i);
		const char *packed;

		buffer.len = 0;
		if (family->pack != NULL)
			family->pack(function, other, &buffer);
		packed = buffer.data;
		family->merge(function, FUSE_STATE(*states, groups[i]), other, &packed, states->context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(function->scratch);
}

bool
fuse_function_collects(const FuseFunction *function)
{
	return function->family == &fuse_collected_family;
}

bool
fuse_function_is_large(const FuseFunction *function, const FuseStates *states, uint32 group)
{
	Assert(fuse_function_collects(function));
	return ((const FuseLog *) FUSE_STATE(*states, group))->memory > FUSE_SMALL_LOG_BYTES;
}

void
fuse_function_pack_part(FuseFunction *function, const FuseStates *states, uint32 group,
						StringInfo out)
{
	Assert(fuse_function_collects(function));
	fuse_log_pack_part(FUSE_STATE(*states, group), out);
}

void
fuse_function_evict(FuseFunction *function, const FuseStates *states)
{
	Assert(fuse_function_collects(function));
	for (uint32 group = 0; group < states->count; group++)
		fuse_log_evict(FUSE_STATE(*states, group), states);
}

void
fuse_function_finish(FuseFunction *function, const FuseStates *states, uint32 first, int count,
					 const FuseSelection *selection, FuseVector *result)
{
	FuseOutput output = {.states = *states, .selection = selection, .vector = result};
	MemoryContext caller;

	if (function->values == NULL)
	{
		function->values = MemoryContextAlloc(function->context, FUSE_BATCH_ROWS * sizeof(int128));
		function->nulls = MemoryContextAlloc(function->context, FUSE_BATCH_ROWS);
		function->display_scales = MemoryContextAlloc(function->context, FUSE_BATCH_ROWS);
	}
	output.states.base = FUSE_STATE(*states, first);
	output.values = memset(function->values, 0, count * sizeof(int128));
	output.nulls = memset(function->nulls, 0, count);
	*result = (FuseVector){.count = count, .values = output.values};

	MemoryContextReset(function->results);
	caller = MemoryContextSwitchTo(function->results);
	function->family->finish(function, &output);
	MemoryContextSwitchTo(caller);
	if (memchr(output.nulls, 1, count) != NULL)
		result->nulls = output.nulls;
}
