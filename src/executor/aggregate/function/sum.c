/*
 * sum.c
 *		These families compute sum, avg, variance and stddev of integers and numerics, all exactly.
 *
 * With no or few groups, a batch is first summed in 64 bits, on the guess that its values are small
 * enough for that, and only those sums go into the states.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

#include "compat.h"
#include "executor/aggregate/function/affine.h"
#include "executor/aggregate/function/total.h"
#include "vector/column.h"
#include "vector/decimal.h"

/* The sum of a batch of values from -SMALL to SMALL - 1 fits in an int64. */
#define SMALL ((uint64) 1 << 51)
StaticAssertDecl(FUSE_BATCH_ROWS <= PG_INT64_MAX / SMALL, "a batch's sum may overflow");

/* A sum and its number of rows, which one instruction can add to. */
typedef uint64 Pair __attribute__((vector_size(16)));

/* The sum of some rows of a batch. */
typedef struct Partial
{
	int64 sum;
	int rows;
	int display_scale;
} Partial;

/* An entry of a vector of integers or decimals.  "width" is a constant wherever speed matters. */
static pg_attribute_always_inline int128
value_at(const void *values, int width, Size entry)
{
	if (width == sizeof(int32))
		return ((const int32 *) values)[entry];
	if (width == sizeof(int64))
		return ((const int64 *) values)[entry];
	return ((const int128 *) values)[entry];
}

/*
 * Returns a number that is below 2 * SMALL only if the entry is small.  These can be ORed together.
 */
static pg_attribute_always_inline uint64
size_bits(const void *values, int width, Size entry)
{
	uint128 biased;

	if (width == sizeof(int32))
		return 0;
	if (width == sizeof(int64))
		return ((const uint64 *) values)[entry] + SMALL;
	biased = (uint128) value_at(values, width, entry) + SMALL;
	return (uint64) biased | -(uint64) (biased >> 64 != 0);
}

/* Sums the rows of each group.  False if a value is too large. */
static pg_attribute_always_inline bool
sum_small_values(const FuseArguments *input, int width, Partial *partials)
{
	const void *values = input->vector.values;
	const uint32 *groups = input->groups;
	Pair lanes[FUSE_FEW_GROUPS][FUSE_LANES];
	uint64 bits = 0;

	if (groups == NULL)
	{
		uint64 sum = 0;

		FUSE_EACH_ROW(input, sum += (uint64) value_at(values, width, entry);
					  bits |= size_bits(values, width, entry));
		partials[0] = (Partial){(int64) sum, input->count};
		return bits < 2 * SMALL;
	}

	memset(lanes, 0, input->states.count * sizeof(lanes[0]));
	FUSE_EACH_ROW(input, {
		bits |= size_bits(values, width, entry);
		lanes[groups[row]][i & (FUSE_LANES - 1)] +=
			(Pair){(uint64) value_at(values, width, entry), 1};
	});
	for (uint32 group = 0; group < input->states.count; group++)
	{
		Pair pair = {0, 0};

		for (int lane = 0; lane < FUSE_LANES; lane++)
			pair += lanes[group][lane];
		partials[group] = (Partial){(int64) pair[0], (int) pair[1]};
	}
	return bits < 2 * SMALL;
}

/* Sums a batch by group, if that is possible and pays.  Returns the number of groups, or 0. */
static int
sum_batch(const FuseArguments *input, Partial *partials)
{
	int width = fuse_rep_width(input->vector.rep);
	bool small;

	if (input->groups != NULL && !fuse_has_few_groups(input))
		return 0;
	if (width == sizeof(int32))
		small = sum_small_values(input, sizeof(int32), partials);
	else if (width == sizeof(int64))
		small = sum_small_values(input, sizeof(int64), partials);
	else
		small = sum_small_values(input, sizeof(int128), partials);
	if (!small)
		return 0;
	return input->groups != NULL ? input->states.count : 1;
}

/* ---- Results ---- */

/* Finds the totals that a state stands for.  "squares" is NULL unless the result is a spread. */
typedef void (*TotalsOf)(const FuseFunction *function, const void *state, FuseTotal *values,
						 const FuseTotal **squares);

static inline bool
decimal_result(const FuseTotal *values, const FuseTotal *squares, FuseResult result,
			   FuseDecimal *decimal)
{
	if (result == FUSE_RESULT_STATE)
		return fuse_total_decimal_value(values, decimal);
	if (result == FUSE_RESULT_AVG)
		return fuse_total_decimal_average(values, decimal);
	return fuse_total_decimal_spread(values, squares, result, decimal);
}

static Datum
numeric_result(const FuseTotal *values, const FuseTotal *squares, FuseResult result)
{
	FuseDecimal decimal;

	if (decimal_result(values, squares, result, &decimal))
		return fuse_decimal_to_numeric(decimal.value, decimal.scale);
	if (result == FUSE_RESULT_STATE)
		return fuse_total_value(values);
	if (result == FUSE_RESULT_AVG)
		return fuse_total_average(values);
	return fuse_total_spread(values, squares, result);
}

static void
output_numerics(FuseFunction *function, const FuseOutput *output, TotalsOf totals_of)
{
	FuseBytes *results = fuse_output_bytes(output);

	MemoryContextSwitchTo(function->scratch);
	FUSE_EACH_RESULT(output, char, {
		FuseTotal values;
		const FuseTotal *squares = NULL;

		totals_of(function, state, &values, &squares);
		output->nulls[row] = fuse_total_rows(&values) <= FUSE_RESULT_IS_SAMPLE(function->result);
		if (!output->nulls[row])
			results[row] = fuse_varlena_payload(fuse_varlena_from(
				fuse_varlena_payload(numeric_result(&values, squares, function->result)),
				function->results));
		MemoryContextReset(function->scratch);
	});
	MemoryContextSwitchTo(function->results);
}

/* Brings decimals, each at its display scale, to one scale.  False if one doesn't fit. */
static bool
align_decimals(const FuseOutput *output, uint8 *display_scales, int scale)
{
	int128 *results = output->values;

	for (int row = 0; row < output->vector->count; row++)
	{
		int digits = scale - display_scales[row];

		if (fuse_decimal_magnitude(results[row]) >=
			fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS - digits])
			return false;
		results[row] *= fuse_powers_of_ten[digits];
	}
	return true;
}

/* Makes an output of decimals if all results fit one scale, and else of numerics. */
static pg_attribute_always_inline void
output_totals(FuseFunction *function, const FuseOutput *output, TotalsOf totals_of)
{
	uint8 *display_scales = memset(function->display_scales, 0, output->vector->count);
	int least = FUSE_DECIMAL128_DIGITS;
	int greatest = 0;

	FUSE_EACH_RESULT(output, char, {
		FuseTotal values;
		const FuseTotal *squares = NULL;
		FuseDecimal decimal;

		totals_of(function, state, &values, &squares);
		output->nulls[row] = fuse_total_rows(&values) <= FUSE_RESULT_IS_SAMPLE(function->result);
		if (output->nulls[row])
			continue;
		if (!decimal_result(&values, squares, function->result, &decimal))
		{
			output_numerics(function, output, totals_of);
			return;
		}
		((int128 *) output->values)[row] = decimal.value;
		display_scales[row] = decimal.scale;
		least = Min(least, decimal.scale);
		greatest = Max(greatest, decimal.scale);
	});
	if (least < greatest && !align_decimals(output, display_scales, greatest))
	{
		output_numerics(function, output, totals_of);
		return;
	}
	fuse_output_decimals(output, greatest);
	output->vector->display_scales = least < greatest ? display_scales : NULL;
}

/* ---- Integers, whose sums have twice their width and can't overflow ---- */

/* The sum of a function's own argument. */
static inline int128
affine_sum(const FuseFunction *function, int128 sum, int64 rows)
{
	const FuseAffine *affine = function->affine;

	return affine != NULL ? affine->factor * sum + affine->offset * rows : sum;
}

/* Defines the family of a type. */
#define INTEGER_FAMILY(type, wide)                                                                 \
	typedef struct                                                                                 \
	{                                                                                              \
		wide sum;                                                                                  \
		int64 rows;                                                                                \
	} Sum_##type;                                                                                  \
                                                                                                   \
	static inline void type##_step(Sum_##type *state, wide sum, int64 rows)                        \
	{                                                                                              \
		state->sum += sum;                                                                         \
		state->rows += rows;                                                                       \
	}                                                                                              \
                                                                                                   \
	static void type##_add(FuseFunction *function, const FuseArguments *input)                     \
	{                                                                                              \
		const type *values = input->vector.values;                                                 \
		Partial partials[FUSE_FEW_GROUPS];                                                         \
		int groups = sum_batch(input, partials);                                                   \
                                                                                                   \
		for (int g = 0; g < groups; g++)                                                           \
			type##_step(FUSE_STATE(input->states, g), partials[g].sum, partials[g].rows);          \
		if (groups == 0)                                                                           \
			FUSE_EACH_STATE(input, Sum_##type, type##_step(state, values[entry], 1));              \
	}                                                                                              \
                                                                                                   \
	static void type##_merge(FuseFunction *function, void *state, const void *other,               \
							 const char **packed, MemoryContext context)                           \
	{                                                                                              \
		type##_step(state, ((const Sum_##type *) other)->sum, ((const Sum_##type *) other)->rows); \
	}                                                                                              \
                                                                                                   \
	static int64 type##_rows(const void *state)                                                    \
	{                                                                                              \
		return ((const Sum_##type *) state)->rows;                                                 \
	}                                                                                              \
                                                                                                   \
	static inline void type##_totals(const FuseFunction *function, const void *state,              \
									 FuseTotal *values, const FuseTotal **squares)                 \
	{                                                                                              \
		const Sum_##type *sum = state;                                                             \
                                                                                                   \
		*values =                                                                                  \
			(FuseTotal){affine_sum(function, sum->sum, sum->rows), sum->rows * FUSE_TALLY_ROW};    \
	}                                                                                              \
                                                                                                   \
	static void type##_finish(FuseFunction *function, const FuseOutput *output)                    \
	{                                                                                              \
		if (function->result_type == NUMERICOID)                                                   \
		{                                                                                          \
			output_totals(function, output, type##_totals);                                        \
			return;                                                                                \
		}                                                                                          \
		output->vector->rep = FUSE_REP_INT64;                                                      \
		FUSE_EACH_RESULT(output, Sum_##type,                                                       \
						 ((int64 *) output->values)[row] =                                         \
							 (int64) affine_sum(function, state->sum, state->rows);                \
						 output->nulls[row] = state->rows == 0);                                   \
	}                                                                                              \
                                                                                                   \
	const FuseFamily fuse_sum_##type##_family = {                                                  \
		.state_size = sizeof(Sum_##type),                                                          \
		.add = type##_add,                                                                         \
		.merge = type##_merge,                                                                     \
		.finish = type##_finish,                                                                   \
		.share = fuse_share_always,                                                                \
		.rows = type##_rows,                                                                       \
	}

INTEGER_FAMILY(int32, int64);
INTEGER_FAMILY(int64, int128);

/* ---- Sums of numerics ---- */

/* The display scale of a row of integers or decimals. */
static inline int
display_scale_at(const FuseVector *vector, int row)
{
	return vector->display_scales ? vector->display_scales[row] : vector->scale;
}

/* Gives each partial sum the largest display scale of its rows. */
static void
find_display_scales(const FuseArguments *input, Partial *partials, int count)
{
	const uint8 *scales = input->vector.display_scales;
	int unsettled = 0;

	/* The rows can't raise a display scale that is the vector's scale already. */
	for (int group = 0; group < count; group++)
	{
		int known = fuse_total_display_scale((FuseTotal *) FUSE_STATE(input->states, group));

		partials[group].display_scale =
			scales ? Min(known, input->vector.scale) : input->vector.scale;
		unsettled +=
			partials[group].rows > 0 && partials[group].display_scale < input->vector.scale;
	}
	for (int i = 0; unsettled > 0 && i < input->count; i++)
	{
		int row = fuse_argument_row(input, i);
		Partial *partial = &partials[input->groups ? input->groups[row] : 0];

		if (scales[row] > partial->display_scale)
		{
			partial->display_scale = scales[row];
			unsettled -= scales[row] == input->vector.scale;
		}
	}
}

/* Adds rows of numerics, as decimals where they fit. */
static void
add_numerics(const FuseArguments *input)
{
	const FuseBytes *values = input->vector.values;

	for (int i = 0; i < input->count; i++)
	{
		int row = fuse_argument_row(input, i);
		FuseBytes bytes = values[fuse_row_entry(&input->vector, row)];
		FuseTotal *total = fuse_argument_state(input, row);
		int128 value;
		int scale;

		if (fuse_decimal_from_numeric(bytes, &value, &scale))
			fuse_total_add(total, value, 1, scale, scale, input->states.context);
		else
			fuse_total_add_numeric(total, fuse_varlena_from(bytes, CurrentMemoryContext), 1,
								   input->states.context);
	}
}

/* Adds 64-bit decimals of one scale, which a total without rows takes as its own. */
static void
add_narrow_decimals(const FuseArguments *input)
{
	const int64 *values = input->vector.values;
	const int scale = input->vector.scale;
	const uint16 scales = FUSE_TALLY_SCALES(scale, scale);
	MemoryContext context = input->states.context;

	FUSE_EACH_STATE(input, FuseTotal, {
		uint64 tally = state->tally | (scales & -(uint64) (state->tally == 0));
		int128 sum;

		if (likely((uint16) tally == scales &&
				   !__builtin_add_overflow(state->sum, values[entry], &sum)))
		{
			state->sum = sum;
			state->tally = tally + FUSE_TALLY_ROW;
		}
		else
			fuse_total_add(state, values[entry], 1, scale, scale, context);
	});
}

static void
totals_add(FuseFunction *function, const FuseArguments *input)
{
	const FuseVector vector = input->vector;
	const int width = fuse_rep_width(vector.rep);
	MemoryContext context = input->states.context;
	Partial partials[FUSE_FEW_GROUPS];
	int groups;

	if (vector.rep == FUSE_REP_BYTES)
	{
		add_numerics(input);
		return;
	}

	groups = sum_batch(input, partials);
	find_display_scales(input, partials, groups);
	for (int group = 0; group < groups; group++)
		if (partials[group].rows > 0)
			fuse_total_add(FUSE_STATE(input->states, group), partials[group].sum,
						   partials[group].rows, vector.scale, partials[group].display_scale,
						   context);
	if (groups == 0 && width == sizeof(int64) && vector.display_scales == NULL)
		add_narrow_decimals(input);
	else if (groups == 0)
		FUSE_EACH_STATE(input, FuseTotal,
						fuse_total_add(state, value_at(vector.values, width, entry), 1,
									   vector.scale, display_scale_at(&vector, row), context));
}

static void
totals_pack(FuseFunction *function, const void *state, StringInfo out)
{
	fuse_total_pack(state, out);
}

static void
totals_merge(FuseFunction *function, void *state, const void *other, const char **packed,
			 MemoryContext context)
{
	fuse_total_merge(state, other, packed, context);
}

/* Nearly all totals fit in half their size. */
typedef struct ShortTotal
{
	int64 sum;
	uint64 tally;
} ShortTotal;

static bool
totals_pack_short(const FuseStates *states, const uint32 *groups, int count, StringInfo out)
{
	int size = count * (int) sizeof(ShortTotal);
	bool fit = true;
	char *to;

	enlargeStringInfo(out, size);
	to = out->data + out->len;
	for (int i = 0; i < count; i++)
	{
		const FuseTotal *total = FUSE_STATE(*states, groups[i]);
		ShortTotal packed = {(int64) total->sum, total->tally};

		fit &= packed.sum == total->sum && total->rest == NULL;
		memcpy(to + i * sizeof(packed), &packed, sizeof(packed));
	}
	out->len += fit ? size : 0;
	return fit;
}

static const char *
totals_merge_short(const FuseStates *states, const uint32 *groups, int count, const char *packed)
{
	for (int i = 0; i < count; i++, packed += sizeof(ShortTotal))
	{
		ShortTotal other;

		memcpy(&other, packed, sizeof(other));
		if (other.tally != 0)
			fuse_total_add(FUSE_STATE(*states, groups[i]), other.sum, fuse_total_rows(&other),
						   fuse_total_scale(&other), fuse_total_display_scale(&other),
						   states->context);
	}
	return packed;
}

static inline void
numeric_totals(const FuseFunction *function, const void *state, FuseTotal *values,
			   const FuseTotal **squares)
{
	*values = *(const FuseTotal *) state;
}

static void
totals_finish(FuseFunction *function, const FuseOutput *output)
{
	output_totals(function, output, numeric_totals);
}

/* For any state that begins with a total. */
static int64
totals_rows(const void *state)
{
	return fuse_total_rows((const FuseTotal *) state);
}

const FuseFamily fuse_sum_numeric_family = {
	.state_size = sizeof(FuseTotal),
	.add = totals_add,
	.merge = totals_merge,
	.finish = totals_finish,
	.pack = totals_pack,
	.share = fuse_share_always,
	.pack_short = totals_pack_short,
	.merge_short = totals_merge_short,
	.rows = totals_rows,
};

/* ---- Variances of integers and numerics ---- */

typedef struct Spread
{
	FuseTotal values;
	FuseTotal squares;
} Spread;

/* Adds the square of a numeric. */
static void
add_square(Spread *state, Datum value, MemoryContext context)
{
	fuse_total_add_numeric(&state->squares, DirectFunctionCall2(numeric_mul, value, value), 1,
						   context);
}

static inline void
spread_step(Spread *state, int128 value, int scale, int display_scale, MemoryContext context)
{
	int64 narrow = (int64) value;

	fuse_total_add(&state->values, value, 1, scale, display_scale, context);
	if (likely(value == narrow && 2 * scale <= FUSE_DECIMAL128_DIGITS))
		fuse_total_add(&state->squares, (int128) narrow * narrow, 1, 2 * scale, 2 * display_scale,
					   context);
	else
		add_square(state,
				   fuse_total_value(&(FuseTotal){value, FUSE_TALLY_SCALES(scale, display_scale)}),
				   context);
}

static void
spread_step_numeric(Spread *state, FuseBytes bytes, MemoryContext context)
{
	int128 value;
	int scale;

	if (fuse_decimal_from_numeric(bytes, &value, &scale))
		spread_step(state, value, scale, scale, context);
	else
	{
		Datum numeric = fuse_varlena_from(bytes, CurrentMemoryContext);

		fuse_total_add_numeric(&state->values, numeric, 1, context);
		add_square(state, numeric, context);
	}
}

/* Adds the rows of few groups, if their values are small.  "width" is a constant. */
static pg_attribute_always_inline bool
add_small_spreads(const FuseArguments *input, int width, int scale)
{
	const void *values = input->vector.values;
	const uint32 *groups = input->groups;
	Partial sums[FUSE_FEW_GROUPS];
	uint128 squares[FUSE_FEW_GROUPS];
	int count = sum_batch(input, sums);

	if (count == 0)
		return false;
	memset(squares, 0, count * sizeof(uint128));
	FUSE_EACH_ROW(input, squares[groups ? groups[row] : 0] +=
						 value_at(values, width, entry) * value_at(values, width, entry));
	for (int group = 0; group < count; group++)
	{
		Spread *state = FUSE_STATE(input->states, group);

		if (sums[group].rows == 0)
			continue;
		fuse_total_add(&state->values, sums[group].sum, sums[group].rows, scale, scale,
					   input->states.context);
		fuse_total_add(&state->squares, (int128) squares[group], sums[group].rows, 2 * scale,
					   2 * scale, input->states.context);
	}
	return true;
}

static void
spreads_add(FuseFunction *function, const FuseArguments *input)
{
	FuseVector vector = input->vector;
	int width = fuse_rep_width(vector.rep);

	if (vector.rep == FUSE_REP_INT32 || vector.rep == FUSE_REP_INT64)
		vector.scale = 0;
	if (vector.rep == FUSE_REP_INT32 ? add_small_spreads(input, sizeof(int32), 0)
									 : width == sizeof(int64) && vector.display_scales == NULL &&
										   add_small_spreads(input, sizeof(int64), vector.scale))
		return;
	for (int i = 0; i < input->count; i++)
	{
		int row = fuse_argument_row(input, i);
		int entry = fuse_row_entry(&input->vector, row);
		Spread *state = fuse_argument_state(input, row);

		if (vector.rep == FUSE_REP_BYTES)
			spread_step_numeric(state, ((const FuseBytes *) vector.values)[entry],
								input->states.context);
		else
			spread_step(state, value_at(vector.values, width, entry), vector.scale,
						display_scale_at(&vector, row), input->states.context);
	}
}

static void
spreads_pack(FuseFunction *function, const void *state, StringInfo out)
{
	fuse_total_pack(&((const Spread *) state)->values, out);
	fuse_total_pack(&((const Spread *) state)->squares, out);
}

static void
spreads_merge(FuseFunction *function, void *state, const void *other, const char **packed,
			  MemoryContext context)
{
	Spread *to = state;
	const Spread *from = other;

	fuse_total_merge(&to->values, &from->values, packed, context);
	fuse_total_merge(&to->squares, &from->squares, packed, context);
}

static inline void
spread_totals(const FuseFunction *function, const void *state, FuseTotal *values,
			  const FuseTotal **squares)
{
	*values = ((const Spread *) state)->values;
	*squares = &((const Spread *) state)->squares;
}

static void
spreads_finish(FuseFunction *function, const FuseOutput *output)
{
	output_totals(function, output, spread_totals);
}

const FuseFamily fuse_variance_family = {
	.state_size = sizeof(Spread),
	.add = spreads_add,
	.merge = spreads_merge,
	.finish = spreads_finish,
	.pack = spreads_pack,
	.share = fuse_share_always,
	.rows = totals_rows,
};
