/*
 * kernel_decimal.c
 *		These kernels compute with numerics that are held as scaled integers.
 *
 * Arithmetic is tried in 64 bits and then in 128.  Display scales are PostgreSQL's: the larger of
 * the two for a sum or a remainder, and both together for a product.  A quotient's depends on the
 * values, so each is rounded at its own scale and then brought to the largest.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "expr/kernel.h"
#include "vector/decimal.h"

/* A double holds all integers up to this one, and all powers of ten up to the other. */
#define EXACT_DOUBLE_INTEGER (INT64CONST(1) << 53)
#define EXACT_DOUBLE_POWER 22

typedef enum Rounding
{
	ROUND_NEAREST, /* halves go away from zero */
	ROUND_TO_ZERO,
	ROUND_DOWN,
	ROUND_UP
} Rounding;

/* Whether a value has at most this many digits. */
static inline bool
has_digits(int128 value, int digits)
{
	return value < fuse_powers_of_ten[digits] && value > -fuse_powers_of_ten[digits];
}

/* Notes that the results are decimals. */
static bool
return_decimals(FuseKernelRun *run, FuseRep rep, int scale)
{
	run->rep = rep;
	run->scale = scale;
	return true;
}

/* Notes that the results are 128-bit decimals, and narrows them if they all fit. */
static bool
return_narrowest(FuseKernelRun *run, int scale)
{
	char *out = run->out;
	bool narrow = scale <= FUSE_DECIMAL64_DIGITS;
	int count = run->count;

	for (int i = 0; narrow && i < count; i++)
		narrow = ((int128 *) out)[i] == (int64) ((int128 *) out)[i];
	for (int i = 0; narrow && i < count; i++)
		((int64 *) out)[i] = (int64) ((int128 *) out)[i];
	return return_decimals(run, narrow ? FUSE_REP_DECIMAL64 : FUSE_REP_DECIMAL128, scale);
}

/* Gives each result a display scale, if those of an argument differ. */
static void
derive_display_scales(FuseKernelRun *run, int last_arg, bool product)
{
	run->has_display_scales =
		run->inputs[0]->display_scales != NULL || run->inputs[last_arg]->display_scales != NULL;
	for (int i = 0; run->has_display_scales && i < run->count; i++)
	{
		int left = fuse_operand_display_scale(run, 0, i);
		int right = fuse_operand_display_scale(run, last_arg, i);

		run->display_scales[i] = product ? left + right : Max(left, right);
	}
}

/* The scale at which two arguments are added or compared. */
static int
common_scale(const FuseKernelRun *run)
{
	return Max(run->inputs[0]->scale, run->inputs[1]->scale);
}

/* ---- Arithmetic ---- */

/* "+", or "-" if the variant is set. */
static bool
add_decimals(FuseKernelRun *run)
{
	int scale = common_scale(run);
	const int64 *left64 = fuse_operand_decimals64(run, 0, scale);
	const int64 *right64 = left64 ? fuse_operand_decimals64(run, 1, scale) : NULL;
	const int128 *left;
	const int128 *right;
	int128 *out = run->out;

	derive_display_scales(run, 1, false);
	if (right64 && fuse_add_integers(left64, right64, run->variant, run->out, run->count))
		return return_decimals(run, FUSE_REP_DECIMAL64, scale);

	left = fuse_operand_decimals128(run, 0, scale);
	right = left ? fuse_operand_decimals128(run, 1, scale) : NULL;
	if (right == NULL)
		return false;
	for (int i = 0; i < run->count; i++)
	{
		/* A sum that wraps around has too many digits as well. */
		out[i] =
			(int128) (run->variant ? (uint128) left[i] - right[i] : (uint128) left[i] + right[i]);
		if (!has_digits(out[i], FUSE_DECIMAL128_DIGITS))
			return false;
	}
	return return_decimals(run, FUSE_REP_DECIMAL128, scale);
}

/* Multiplies; false if the product has more than 38 digits. */
static inline bool
multiply_wide(int128 left, int128 right, int128 *product)
{
	return !__builtin_mul_overflow(left, right, product) &&
		   has_digits(*product, FUSE_DECIMAL128_DIGITS);
}

static bool
multiply_decimals(FuseKernelRun *run)
{
	int left_scale = run->inputs[0]->scale;
	int right_scale = run->inputs[1]->scale;
	int scale = left_scale + right_scale;
	const int64 *left64 = fuse_operand_decimals64(run, 0, left_scale);
	const int64 *right64 = left64 ? fuse_operand_decimals64(run, 1, right_scale) : NULL;
	const int128 *left;
	const int128 *right;
	int128 *out = run->out;

	if (scale > FUSE_DECIMAL128_DIGITS)
		return false;
	derive_display_scales(run, 1, true);
	if (right64 != NULL)
	{
		if (scale <= FUSE_DECIMAL64_DIGITS &&
			fuse_multiply_integers(left64, right64, run->out, run->count))
			return return_decimals(run, FUSE_REP_DECIMAL64, scale);

		/* 2^126 has 38 digits. */
		for (int i = 0, count = run->count; i < count; i++)
			out[i] = (int128) left64[i] * right64[i];
		return return_decimals(run, FUSE_REP_DECIMAL128, scale);
	}

	left = fuse_operand_decimals128(run, 0, left_scale);
	right = left ? fuse_operand_decimals128(run, 1, right_scale) : NULL;
	for (int i = 0; right != NULL && i < run->count; i++)
	{
		if (!multiply_wide(left[i], right[i], &out[i]))
			return false;
	}
	return right != NULL && return_decimals(run, FUSE_REP_DECIMAL128, scale);
}

/* Sets the display scales of the quotients, and finds the least and the largest. */
static void
choose_quotient_scales(FuseKernelRun *run, const int128 *left, const int128 *right, int *least,
					   int *most)
{
	const FuseVector *dividends = run->inputs[0];
	const FuseVector *divisors = run->inputs[1];
	bool mixed = dividends->display_scales != NULL || divisors->display_scales != NULL;
	uint8 *scales = run->display_scales;
	uint8 shared = mixed ? 0 : common_scale(run);
	uint8 low = PG_UINT8_MAX;
	uint8 high = 0;

	fuse_decimal_quotient_scales(left, dividends->scale, right, divisors->scale, run->constant[1],
								 run->count, scales);
	for (int i = 0; mixed && i < run->count; i++)
	{
		scales[i] = Max(scales[i], fuse_operand_display_scale(run, 0, i));
		scales[i] = Max(scales[i], fuse_operand_display_scale(run, 1, i));
	}
	for (int i = 0, count = run->count; i < count; i++)
	{
		scales[i] = Max(scales[i], shared);
		low = Min(low, scales[i]);
		high = Max(high, scales[i]);
	}
	*least = low;
	*most = high;
}

/* Multiplies each value by one factor; false if a product has more than 38 digits. */
static bool
multiply_all(const int128 *in, int128 factor, int128 *restrict out, int count)
{
	uint128 limit =
		(fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS] - 1) / fuse_decimal_magnitude(factor);

	for (int i = 0; i < count; i++)
	{
		if (unlikely(fuse_decimal_magnitude(in[i]) > limit))
			return false;
		out[i] = in[i] * factor;
	}
	return true;
}

/* "/" */
static bool
divide_decimals(FuseKernelRun *run)
{
	int shift = run->inputs[1]->scale - run->inputs[0]->scale;
	const int128 *left = fuse_operand_decimals128(run, 0, run->inputs[0]->scale);
	const int128 *right = left ? fuse_operand_decimals128(run, 1, run->inputs[1]->scale) : NULL;
	int128 *out = run->out;
	int least;
	int most;

	if (right == NULL || right[0] == 0)
		return false;
	choose_quotient_scales(run, left, right, &least, &most);
	if (most > FUSE_DECIMAL128_DIGITS)
		return false;
	run->has_display_scales = least < most;

	/* A divisor such as 2 or 100 leaves no remainder to round, so its reciprocal will do. */
	if (run->constant[1] && least + shift >= 0 && most + shift <= FUSE_DECIMAL128_DIGITS &&
		fuse_powers_of_ten[least + shift] % right[0] == 0)
		return multiply_all(left, fuse_powers_of_ten[most + shift] / right[0], out, run->count) &&
			   return_narrowest(run, most);

	for (int i = 0; i < run->count; i++)
	{
		int scale = run->display_scales[i];

		if (!fuse_decimal_quotient(left[i], right[i], scale + shift, &out[i]) ||
			!has_digits(out[i], FUSE_DECIMAL128_DIGITS - (most - scale)))
			return false;
		out[i] *= fuse_powers_of_ten[most - scale];
	}
	return return_narrowest(run, most);
}

/* "%" */
static bool
modulo_decimals(FuseKernelRun *run)
{
	int scale = common_scale(run);
	const int128 *left = fuse_operand_decimals128(run, 0, scale);
	const int128 *right = left ? fuse_operand_decimals128(run, 1, scale) : NULL;
	int128 *out = run->out;

	if (right == NULL)
		return false;
	for (int i = 0; i < run->count; i++)
	{
		if (right[i] == 0 || !has_digits(left[i], FUSE_DECIMAL128_DIGITS))
			return false;
		out[i] = left[i] % right[i];
	}
	derive_display_scales(run, 1, false);
	return return_narrowest(run, scale);
}

/* Negation, or abs() if the variant is set. */
static bool
negate_decimals(FuseKernelRun *run)
{
	int scale = run->inputs[0]->scale;
	const int128 *in = fuse_operand_decimals128(run, 0, scale);
	int128 *out = run->out;

	if (in == NULL)
		return false;
	for (int i = 0; i < run->count; i++)
		out[i] = run->variant && in[i] > 0 ? in[i] : (int128) - (uint128) in[i];
	derive_display_scales(run, 0, false);
	return return_narrowest(run, scale);
}

static bool
compare_decimals(FuseKernelRun *run)
{
	int scale = common_scale(run);
	const int64 *left64 = fuse_operand_decimals64(run, 0, scale);
	const int64 *right64 = left64 ? fuse_operand_decimals64(run, 1, scale) : NULL;
	const int128 *left;
	const int128 *right;

	if (right64 != NULL)
	{
		FUSE_COMPARE(run, left64, right64, FUSE_IS_LESS);
		return true;
	}
	left = fuse_operand_decimals128(run, 0, scale);
	right = left ? fuse_operand_decimals128(run, 1, scale) : NULL;
	if (right != NULL)
		FUSE_COMPARE(run, left, right, FUSE_IS_LESS);
	return right != NULL;
}

/* ---- Rounding and casts ---- */

/* What to add to a value of this sign so that dropping its last digits, a "unit", rounds it. */
static int128
rounding_bias(Rounding rounding, bool negative, int128 unit)
{
	int128 bias = 0;

	if (rounding == ROUND_NEAREST)
		bias = unit / 2;
	else if (rounding == (negative ? ROUND_DOWN : ROUND_UP))
		bias = unit - 1;
	return negative ? -bias : bias;
}

/* The same as the next, if 64 bits are enough. */
static bool
round_narrow(FuseKernelRun *run, int scale, int digits)
{
	const int64 limit = (int64) fuse_powers_of_ten[FUSE_DECIMAL64_DIGITS];
	int exact_scale = Max(run->inputs[0]->scale, scale);
	const int64 *in = fuse_operand_decimals64(run, 0, exact_scale);
	int64 most = (int64) fuse_powers_of_ten[Min(digits, FUSE_DECIMAL64_DIGITS)] - 1;
	int64 *restrict out = run->out;
	int64 unit;
	int64 biases[2];

	if (in == NULL || !fuse_all_within(in, run->count, -limit, limit))
		return false;
	unit = (int64) fuse_powers_of_ten[exact_scale - scale];
	for (int negative = 0; negative < 2; negative++)
		biases[negative] = (int64) rounding_bias(run->variant, negative, unit);
	for (int i = 0, count = run->count; i < count; i++)
		out[i] = (in[i] + biases[in[i] < 0]) / unit;
	return fuse_all_within(out, run->count, -most, most) &&
		   return_decimals(run, FUSE_REP_DECIMAL64, scale);
}

/* Makes the results the first argument at a scale.  The variant is the Rounding. */
static bool
round_to_scale(FuseKernelRun *run, int scale, int digits)
{
	int exact_scale = Max(run->inputs[0]->scale, scale);
	const int128 *in;
	int128 *out = run->out;
	int128 unit;
	int128 biases[2];

	if (scale < 0)
		return false;
	if (round_narrow(run, scale, digits))
		return true;
	in = fuse_operand_decimals128(run, 0, exact_scale);
	if (in == NULL)
		return false;
	unit = fuse_powers_of_ten[exact_scale - scale];
	for (int negative = 0; negative < 2; negative++)
		biases[negative] = rounding_bias(run->variant, negative, unit);
	for (int i = 0; i < run->count; i++)
	{
		if (!has_digits(in[i], FUSE_DECIMAL128_DIGITS) ||
			__builtin_add_overflow(in[i], biases[in[i] < 0], &out[i]))
			return false;
		out[i] /= unit;
		if (!has_digits(out[i], Min(digits, FUSE_DECIMAL128_DIGITS)))
			return false;
	}
	return return_narrowest(run, scale);
}

/* round() and trunc(), to a constant number of places; floor() and ceil(). */
static bool
round_decimals(FuseKernelRun *run)
{
	if (run->nargs == 1)
		return round_to_scale(run, 0, FUSE_DECIMAL128_DIGITS);
	return run->constant[1] &&
		   round_to_scale(run, *(const int32 *) run->inputs[1]->values, FUSE_DECIMAL128_DIGITS);
}

/* The cast to numeric(p, s).  A negative scale reads as one that is too large. */
static bool
apply_typmod(FuseKernelRun *run)
{
	int32 typmod = run->constant[1] ? *(const int32 *) run->inputs[1]->values : -1;

	return typmod >= (int32) VARHDRSZ &&
		   round_to_scale(run, (typmod - VARHDRSZ) & 0xFFFF, (typmod - VARHDRSZ) >> 16);
}

/* To integers. */
static bool
decimals_to_integers(FuseKernelRun *run)
{
	FuseRep rep = run->rep;
	bool fits = round_to_scale(run, 0, FUSE_DECIMAL128_DIGITS) && run->rep == FUSE_REP_DECIMAL64;

	run->rep = rep;
	return fits;
}

/* From integers. */
static bool
integers_to_decimals(FuseKernelRun *run)
{
	memcpy(run->out, fuse_operand_integers(run, 0), run->count * sizeof(int64));
	return return_decimals(run, FUSE_REP_DECIMAL64, 0);
}

/* To double precision, from decimals that a double doesn't hold exactly. */
static bool
wide_decimals_to_floats(FuseKernelRun *run)
{
	int scale = run->inputs[0]->scale;
	const int128 *in = fuse_operand_decimals128(run, 0, scale);

	for (int i = 0; in != NULL && i < run->count; i++)
	{
		if (!fuse_decimal_to_double(in[i], scale, (double *) run->out + i))
			return false;
	}
	return in != NULL;
}

/* To double precision.  The quotient of two exact doubles is rounded as strtod() rounds. */
static bool
decimals_to_floats(FuseKernelRun *run)
{
	int scale = run->inputs[0]->scale;
	const int64 *in = fuse_operand_decimals64(run, 0, scale);
	double unit = (double) fuse_powers_of_ten[scale];
	double *restrict out = run->out;

	StaticAssertStmt(FUSE_DECIMAL64_DIGITS <= EXACT_DOUBLE_POWER, "the unit must be exact");
	if (in == NULL || !fuse_all_within(in, run->count, -EXACT_DOUBLE_INTEGER, EXACT_DOUBLE_INTEGER))
		return wide_decimals_to_floats(run);
	for (int i = 0, count = run->count; i < count; i++)
		out[i] = (double) in[i] / unit;
	return true;
}

const FuseKernel fuse_decimal_kernels[] = {{F_NUMERIC_ADD, add_decimals},
										   {F_NUMERIC_SUB, add_decimals, true},
										   {F_NUMERIC_MUL, multiply_decimals},
										   {F_NUMERIC_DIV, divide_decimals},
										   {F_NUMERIC_MOD, modulo_decimals},
										   {F_MOD_NUMERIC_NUMERIC, modulo_decimals},
										   {F_NUMERIC_UMINUS, negate_decimals},
										   {F_NUMERIC_ABS, negate_decimals, true},
										   {F_ABS_NUMERIC, negate_decimals, true},
										   FUSE_COMPARISONS(F_NUMERIC_, compare_decimals),
										   {F_ROUND_NUMERIC_INT4, round_decimals},
										   {F_TRUNC_NUMERIC_INT4, round_decimals, ROUND_TO_ZERO},
										   {F_FLOOR_NUMERIC, round_decimals, ROUND_DOWN},
										   {F_CEIL_NUMERIC, round_decimals, ROUND_UP},
										   {F_CEILING_NUMERIC, round_decimals, ROUND_UP},
										   {F_NUMERIC_NUMERIC_INT4, apply_typmod},
										   {F_INT2_NUMERIC, decimals_to_integers},
										   {F_INT4_NUMERIC, decimals_to_integers},
										   {F_INT8_NUMERIC, decimals_to_integers},
										   {F_NUMERIC_INT2, integers_to_decimals},
										   {F_NUMERIC_INT4, integers_to_decimals},
										   {F_NUMERIC_INT8, integers_to_decimals},
										   {F_FLOAT8_NUMERIC, decimals_to_floats},
										   {0}};
