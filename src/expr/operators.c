/*
 * operators.c
 *		An allow-list names the SQL operators that a predicate can use, and makes a matcher for
 *		each.
 *
 * An entry turns the operand into the constants of a kernel.  Where no kernel gives exactly
 * PostgreSQL's answer, the matcher calls PostgreSQL's own function, which still saves forming rows
 * and runs once for each entry of a dictionary.
 */
#include "postgres.h"

#include <math.h>

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "compat.h"
#include "expr/characters.h"
#include "expr/operators.h"
#include "vector/column.h"
#include "vector/decimal.h"

/* How many strings are copied in lower case at a time, and how many bytes. */
#define FOLDED_VALUES 256
#define FOLDED_BYTES 32768

/* Where an operand falls among a column's integers: at "floor", or between it and the next. */
typedef struct Place
{
	int128 floor;
	bool exact;
} Place;

struct FuseAllowedOp
{
	/* A comparison in the btree family of the left type, or else a pattern match by function. */
	Oid left_type;
	Oid right_type;
	Oid function;

	/* Both are optional.  They return NULL or false to have PostgreSQL's function called. */
	FuseMatcher *(*matcher)(const FuseAllowedOp *op, const FuseComparison *comparison,
							const FuseVector *vector);
	bool (*place)(Datum value, int scale, Place *place);

	bool scalar_only; /* the operand's own order isn't the one that the column sees */
	bool negated;	  /* the function is a NOT LIKE */
	bool folded;	  /* it is an ILIKE */
};

/* A matcher that calls the operator's function, or searches a sorted array with the family's. */
typedef struct CallMatcher
{
	FuseMatcher matcher;
	const FuseComparison *comparison;
	Form_pg_attribute attr;
	FmgrInfo function;
	bool negated;
	Datum *sorted;
	MemoryContext scratch;
} CallMatcher;

/* Serves ILIKE by LIKE on copies in lower case.  Strings outside ASCII go to the call. */
typedef struct FoldedMatcher
{
	FuseMatcher matcher;
	FuseMatcher *like;
	FuseMatcher *call;
	FuseBytes copies[FOLDED_VALUES];
	char space[FOLDED_BYTES];
} FoldedMatcher;

/* ---- Operands as integers ---- */

#define DEFINE_EXACT_PLACE(name, getter)                                                           \
	static bool name(Datum value, int scale, Place *place)                                         \
	{                                                                                              \
		*place = (Place){getter(value), true};                                                     \
		return true;                                                                               \
	}

#define DEFINE_CONVERTED_PLACE(name, convert, getter)                                              \
	static bool name(Datum value, int scale, Place *place)                                         \
	{                                                                                              \
		int overflow = 0;                                                                          \
                                                                                                   \
		*place = (Place){convert(getter(value), &overflow), true};                                 \
		return overflow == 0;                                                                      \
	}

DEFINE_EXACT_PLACE(place_bool, DatumGetBool)
DEFINE_EXACT_PLACE(place_int16, DatumGetInt16)
DEFINE_EXACT_PLACE(place_int32, DatumGetInt32)
DEFINE_EXACT_PLACE(place_int64, DatumGetInt64)
DEFINE_CONVERTED_PLACE(place_date_as_timestamp, date2timestamp_opt_overflow, DatumGetDateADT)
DEFINE_CONVERTED_PLACE(place_date_as_timestamptz, date2timestamptz_opt_overflow, DatumGetDateADT)
DEFINE_CONVERTED_PLACE(place_timestamp_as_timestamptz, timestamp2timestamptz_opt_overflow,
					   DatumGetTimestamp)

/* Places a timestamp among dates. */
static bool
place_timestamp_as_date(Datum value, int scale, Place *place)
{
	Timestamp timestamp = DatumGetTimestamp(value);
	int64 time_of_day = timestamp % USECS_PER_DAY;

	*place = (Place){timestamp / USECS_PER_DAY - (time_of_day < 0), time_of_day == 0};
	return !TIMESTAMP_NOT_FINITE(timestamp);
}

/* Places a numeric of any size and scale among decimals. */
static bool
place_numeric(Datum value, int scale, Place *place)
{
	FuseDecimalFit fit = fuse_decimal_floor(fuse_varlena_payload(value), scale, &place->floor);

	if (fit == FUSE_DECIMAL_ABOVE || fit == FUSE_DECIMAL_BELOW)
		place->floor = fit == FUSE_DECIMAL_ABOVE ? FUSE_INTEGER_LIMIT : -FUSE_INTEGER_LIMIT;
	place->exact = fit == FUSE_DECIMAL_EXACT;
	return true;
}

/* ---- Matchers with a kernel ---- */

/* For "= ANY" on integers. */
static FuseMatcher *
match_integer_set(const FuseAllowedOp *op, const FuseComparison *comparison,
				  const FuseVector *vector)
{
	int128 *members = palloc_extended(comparison->nvalues * sizeof(int128), MCXT_ALLOC_HUGE);
	int count = 0;

	for (int i = 0; i < comparison->nvalues; i++)
	{
		Place place;

		if (!op->place(comparison->values[i], vector->scale, &place))
			return NULL;
		if (place.exact)
			members[count++] = place.floor;
	}
	return fuse_match_integer_set(vector->rep, members, count);
}

/* For columns whose vectors hold integers in the type's order. */
static FuseMatcher *
match_integers(const FuseAllowedOp *op, const FuseComparison *comparison, const FuseVector *vector)
{
	StrategyNumber strategy = comparison->strategy;
	int128 low = -FUSE_INTEGER_LIMIT;
	int128 high = FUSE_INTEGER_LIMIT;
	Place place;

	if (vector->rep == FUSE_REP_BYTES)
		return NULL;
	if (comparison->quantifier != FUSE_SCALAR)
		return match_integer_set(op, comparison, vector);
	if (!op->place(comparison->values[0], vector->scale, &place))
		return NULL;

	if (strategy >= BTEqualStrategyNumber)
		low = place.floor + (strategy == BTGreaterStrategyNumber || !place.exact);
	if (strategy <= BTEqualStrategyNumber)
		high = place.floor - (strategy == BTLessStrategyNumber && place.exact);
	return fuse_match_integer_range(vector->rep, low, high);
}

/* For floats, where NaN equals itself and is above infinity. */
static FuseMatcher *
match_floats(const FuseAllowedOp *op, const FuseComparison *comparison, const FuseVector *vector)
{
	StrategyNumber strategy = comparison->strategy;
	bool below = strategy < BTEqualStrategyNumber;
	bool above = strategy > BTEqualStrategyNumber;
	bool strict = strategy == BTLessStrategyNumber || strategy == BTGreaterStrategyNumber;
	double infinity = get_float8_infinity();
	double bound;

	if (comparison->quantifier != FUSE_SCALAR)
		return NULL;
	bound = op->right_type == FLOAT4OID ? DatumGetFloat4(comparison->values[0])
										: DatumGetFloat8(comparison->values[0]);

	/* A range that starts or ends at NaN holds no number. */
	if (isnan(bound))
		return fuse_match_float_range(vector->rep, -infinity, below ? infinity : bound, !strict);
	if (strict)
	{
		double end = below ? -infinity : infinity;

		bound = bound == end ? get_float8_nan() : nextafter(bound, end);
	}
	return fuse_match_float_range(vector->rep, below ? -infinity : bound, above ? infinity : bound,
								  above);
}

/* For types whose values are equal when their bytes are. */
static FuseMatcher *
match_bytes(const FuseAllowedOp *op, const FuseComparison *comparison, const FuseVector *vector)
{
	FuseBytes *members;

	if (comparison->strategy != BTEqualStrategyNumber ||
		(type_is_collatable(op->left_type) && !fuse_collation_is_exact(comparison->collation)))
		return NULL;

	members = palloc_extended(comparison->nvalues * sizeof(FuseBytes), MCXT_ALLOC_HUGE);
	for (int i = 0; i < comparison->nvalues; i++)
	{
		Datum value = comparison->values[i];

		members[i] = op->left_type == UUIDOID ? (FuseBytes){DatumGetPointer(value), UUID_LEN}
											  : fuse_varlena_payload(value);
	}
	return fuse_match_bytes_set(members, comparison->nvalues, op->left_type == BPCHAROID);
}

/* For LIKE, in the encodings where a match of bytes is a match of characters. */
static FuseMatcher *
match_like(const FuseAllowedOp *op, const FuseComparison *comparison, const FuseVector *vector)
{
	if (!fuse_encoding_is_simple())
		return NULL;
	return fuse_match_like(fuse_varlena_payload(comparison->values[0]));
}

/* ---- The matcher that calls a function ---- */

/* Compares two values with a CallMatcher's btree function; also a qsort_arg comparator. */
static int
call_compare(const void *a, const void *b, void *arg)
{
	CallMatcher *call = arg;

	return DatumGetInt32(FunctionCall2Coll(&call->function, call->comparison->collation,
										   *(const Datum *) a, *(const Datum *) b));
}

/* Answers for one value. */
static bool
call_matches(CallMatcher *call, Datum value)
{
	const FuseComparison *comparison = call->comparison;

	if (call->sorted != NULL)
		return bsearch_arg(&value, call->sorted, comparison->nvalues, sizeof(Datum), call_compare,
						   call) != NULL;
	return DatumGetBool(FunctionCall2Coll(&call->function, comparison->collation, value,
										  comparison->values[0])) != call->negated;
}

static void
call_kernel(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	CallMatcher *call = (CallMatcher *) matcher;
	MemoryContext caller = MemoryContextSwitchTo(call->scratch);

	for (int i = 0; i < dense->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		matches[i] = call_matches(call, fuse_column_datum(call->attr, dense, i));
		MemoryContextReset(call->scratch);
	}
	MemoryContextSwitchTo(caller);
}

/* Makes the matcher that serves any entry. */
static FuseMatcher *
match_by_call(const FuseAllowedOp *op, const FuseComparison *comparison, Form_pg_attribute attr)
{
	CallMatcher *call = palloc0(sizeof(CallMatcher));
	Oid family = comparison->family;

	call->matcher.kernel = call_kernel;
	call->comparison = comparison;
	call->attr = attr;
	call->negated = op->negated || comparison->negated;
	call->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse operator call", ALLOCSET_DEFAULT_SIZES);
	if (comparison->quantifier == FUSE_SCALAR)
	{
		fmgr_info(get_opcode(comparison->opno), &call->function);
		return &call->matcher;
	}

	call->sorted = palloc(comparison->nvalues * sizeof(Datum));
	memcpy(call->sorted, comparison->values, comparison->nvalues * sizeof(Datum));
	fmgr_info(get_opfamily_proc(family, op->right_type, op->right_type, BTORDER_PROC),
			  &call->function);
	qsort_arg(call->sorted, comparison->nvalues, sizeof(Datum), call_compare, call);
	fmgr_info(get_opfamily_proc(family, op->left_type, op->right_type, BTORDER_PROC),
			  &call->function);
	return &call->matcher;
}

/* ---- The matcher of ILIKE ---- */

/* Answers for as many strings as there is room to copy, and at least one.  Returns their number. */
static int
match_some_folded(FoldedMatcher *folded, const FuseBytes *values, int count, uint8 *matches)
{
	FuseVector part = {.rep = FUSE_REP_BYTES, .values = folded->copies};
	bool copied[FOLDED_VALUES] = {0};
	Size used = 0;

	for (; part.count < Min(count, FOLDED_VALUES); part.count++)
	{
		FuseBytes value = values[part.count];
		FuseBytes *copy = &folded->copies[part.count];
		bool fits = used + value.len <= FOLDED_BYTES;

		if (!fits && used > 0)
			break;
		copied[part.count] = fits && fuse_change_ascii_case(value, false, folded->space + used);
		*copy = (FuseBytes){folded->space + used, copied[part.count] ? value.len : 0};
		used += copy->len;
	}
	folded->like->kernel(folded->like, &part, matches);

	for (int i = 0; i < part.count; i++)
	{
		if (!copied[i])
			call_kernel(folded->call,
						&(FuseVector){.rep = FUSE_REP_BYTES, .count = 1, .values = &values[i]},
						&matches[i]);
	}
	return part.count;
}

static void
folded_kernel(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	const FuseBytes *values = dense->values;

	for (int done = 0; done < dense->count;)
		done += match_some_folded((FoldedMatcher *) matcher, values + done, dense->count - done,
								  matches + done);
}

/* Puts a FoldedMatcher before the call, if the pattern and the collation allow. */
static FuseMatcher *
match_folded(const FuseComparison *comparison, FuseMatcher *call)
{
	FuseBytes pattern = fuse_varlena_payload(comparison->values[0]);
	char *lower = palloc(pattern.len);
	FuseMatcher *like = NULL;
	FoldedMatcher *folded;

	if (fuse_change_ascii_case(pattern, false, lower) &&
		fuse_collation_has_ascii_case(comparison->collation))
		like = fuse_match_like((FuseBytes){lower, pattern.len});
	if (like == NULL)
		return call;
	folded = palloc(sizeof(FoldedMatcher));
	folded->matcher.kernel = folded_kernel;
	folded->like = like;
	folded->call = call;
	return &folded->matcher;
}

/* ---- The allow-list ---- */

static const FuseAllowedOp operators[] = {
	{BOOLOID, BOOLOID, .matcher = match_integers, .place = place_bool},
	{INT2OID, INT2OID, .matcher = match_integers, .place = place_int16},
	{INT2OID, INT4OID, .matcher = match_integers, .place = place_int32},
	{INT2OID, INT8OID, .matcher = match_integers, .place = place_int64},
	{INT4OID, INT2OID, .matcher = match_integers, .place = place_int16},
	{INT4OID, INT4OID, .matcher = match_integers, .place = place_int32},
	{INT4OID, INT8OID, .matcher = match_integers, .place = place_int64},
	{INT8OID, INT2OID, .matcher = match_integers, .place = place_int16},
	{INT8OID, INT4OID, .matcher = match_integers, .place = place_int32},
	{INT8OID, INT8OID, .matcher = match_integers, .place = place_int64},
	{NUMERICOID, NUMERICOID, .matcher = match_integers, .place = place_numeric},

	{FLOAT4OID, FLOAT4OID, .matcher = match_floats},
	{FLOAT4OID, FLOAT8OID, .matcher = match_floats},
	{FLOAT8OID, FLOAT4OID, .matcher = match_floats},
	{FLOAT8OID, FLOAT8OID, .matcher = match_floats},

	{DATEOID, DATEOID, .matcher = match_integers, .place = place_int32},
	{DATEOID, TIMESTAMPOID, .matcher = match_integers, .place = place_timestamp_as_date},
	{DATEOID, TIMESTAMPTZOID},
	{TIMEOID, TIMEOID, .matcher = match_integers, .place = place_int64},
	{TIMESTAMPOID, DATEOID, .matcher = match_integers, .place = place_date_as_timestamp},
	{TIMESTAMPOID, TIMESTAMPOID, .matcher = match_integers, .place = place_int64},
	{TIMESTAMPOID, TIMESTAMPTZOID},
	{TIMESTAMPTZOID, DATEOID, .matcher = match_integers, .place = place_date_as_timestamptz},
	{TIMESTAMPTZOID, TIMESTAMPOID, .matcher = match_integers,
	 .place = place_timestamp_as_timestamptz, .scalar_only = true},
	{TIMESTAMPTZOID, TIMESTAMPTZOID, .matcher = match_integers, .place = place_int64},
	{INTERVALOID, INTERVALOID},

	{UUIDOID, UUIDOID, .matcher = match_bytes},
	{BYTEAOID, BYTEAOID, .matcher = match_bytes},
	{TEXTOID, TEXTOID, .matcher = match_bytes},
	{BPCHAROID, BPCHAROID, .matcher = match_bytes},

	{TEXTOID, TEXTOID, F_TEXTLIKE, match_like, .scalar_only = true},
	{TEXTOID, TEXTOID, F_TEXTNLIKE, match_like, .scalar_only = true, .negated = true},
	{TEXTOID, TEXTOID, F_TEXTICLIKE, .scalar_only = true, .folded = true},
	{TEXTOID, TEXTOID, F_TEXTICNLIKE, .scalar_only = true, .negated = true, .folded = true},
	{BPCHAROID, TEXTOID, F_BPCHARLIKE, match_like, .scalar_only = true},
	{BPCHAROID, TEXTOID, F_BPCHARNLIKE, match_like, .scalar_only = true, .negated = true},
	{BPCHAROID, TEXTOID, F_BPCHARICLIKE, .scalar_only = true, .folded = true},
	{BPCHAROID, TEXTOID, F_BPCHARICNLIKE, .scalar_only = true, .negated = true, .folded = true},
};

/* Whether the entry covers the comparison. */
static bool
operator_covers(const FuseAllowedOp *op, const FuseComparison *comparison)
{
	if (op->left_type != comparison->left_type || op->right_type != comparison->right_type)
		return false;

	/* Of the comparisons with an array, "= ANY" and "<> ALL" are searches of a set. */
	if (comparison->quantifier != FUSE_SCALAR &&
		(op->scalar_only || comparison->strategy != BTEqualStrategyNumber ||
		 comparison->negated != (comparison->quantifier == FUSE_ALL)))
		return false;

	if (!OidIsValid(op->function))
		return comparison->strategy != InvalidStrategy;
	return op->function == get_opcode(comparison->opno) &&
		   get_collation_isdeterministic(comparison->collation);
}

const FuseAllowedOp *
fuse_allowed_op_find(const FuseComparison *comparison, bool *negated)
{
	Oid stored_type = comparison->column_type == VARCHAROID ? TEXTOID : comparison->column_type;

	if (comparison->opno >= FirstNormalObjectId || stored_type != comparison->left_type)
		return NULL;

	for (int i = 0; i < lengthof(operators); i++)
	{
		if (operator_covers(&operators[i], comparison))
		{
			*negated = operators[i].negated || comparison->negated;
			return &operators[i];
		}
	}
	return NULL;
}

/* A pattern that ends in an escape is an error, but only for a row that matches up to there. */
bool
fuse_allowed_op_accepts(const FuseAllowedOp *op, const FuseComparison *comparison)
{
	FuseBytes pattern;
	uint32 escapes = 0;

	if (!OidIsValid(op->function) || comparison->nvalues == 0)
		return true;

	pattern = fuse_varlena_payload(comparison->values[0]);
	while (escapes < pattern.len && pattern.data[pattern.len - 1 - escapes] == '\\')
		escapes++;
	return escapes % 2 == 0;
}

FuseMatcher *
fuse_allowed_op_matcher(const FuseAllowedOp *op, const FuseComparison *comparison,
						Form_pg_attribute attr, const FuseVector *vector)
{
	FuseMatcher *matcher = op->matcher ? op->matcher(op, comparison, vector) : NULL;

	if (matcher == NULL)
		matcher = match_by_call(op, comparison, attr);
	return op->folded ? match_folded(comparison, matcher) : matcher;
}
