/*
 * total.c
 *		A total of numerics is a scaled 128-bit integer, plus a numeric for whatever that can't
 *		hold.
 *
 * Averages and variances are derived from totals, at the scale that PostgreSQL's own functions
 * choose, so that the results agree to the last digit.
 */
#include "postgres.h"

#include <math.h>

#include "utils/fmgrprotos.h"

#include "compat.h"
#include "executor/aggregate/function/total.h"
#include "vector/column.h"
#include "vector/decimal.h"

/* Below this, the square of a root's estimate is less than 2^127 from that of the root. */
#define MAX_DECIMAL_ROOT 1e25

#define add(a, b) DirectFunctionCall2(numeric_add, a, b)
#define subtract(a, b) DirectFunctionCall2(numeric_sub, a, b)
#define multiply(a, b) DirectFunctionCall2(numeric_mul, a, b)
#define divide(a, b) DirectFunctionCall2(numeric_div, a, b)
#define compare(a, b) DatumGetInt32(DirectFunctionCall2(numeric_cmp, a, b))
#define integer(n) fuse_decimal_to_numeric(n, 0)

/* A decimal as a numeric with a display scale, past which its digits are zeros. */
static Datum
displayed(int128 value, int scale, int display_scale)
{
	if (display_scale < scale)
		value /= fuse_powers_of_ten[scale - display_scale];
	return fuse_decimal_to_numeric(value, display_scale);
}

/* Numeric addition sees to NaN, the infinities and the display scale. */
void
fuse_total_add_numeric(FuseTotal *total, Datum sum, int64 rows, MemoryContext context)
{
	Numeric old = total->rest;

	if (old != NULL)
		sum = add(NumericGetDatum(old), sum);
	total->rest = DatumGetNumeric(fuse_varlena_from(fuse_varlena_payload(sum), context));
	total->tally += rows * FUSE_TALLY_ROW;
	if (old != NULL)
	{
		pfree(old);
		pfree(DatumGetPointer(sum));
	}
}

/* Adds at the larger of two scales.  If that overflows, the old sum moves to the rest. */
void
fuse_total_add_rescaled(FuseTotal *total, int128 sum, int scale, int display_scale,
						MemoryContext context)
{
	int old_scale = fuse_total_scale(total);
	int old_display_scale = fuse_total_display_scale(total);
	int common = Max(scale, old_scale);
	int128 a;
	int128 b;

	if (fuse_decimal_scale_up(total->sum, common - old_scale, &a) &&
		fuse_decimal_scale_up(sum, common - scale, &b) && !__builtin_add_overflow(a, b, &a))
	{
		total->sum = a;
		scale = common;
		display_scale = Max(display_scale, old_display_scale);
	}
	else
	{
		fuse_total_add_numeric(total, displayed(total->sum, old_scale, old_display_scale), 0,
							   context);
		total->sum = sum;
	}
	total->tally =
		fuse_total_rows(total) * FUSE_TALLY_ROW + FUSE_TALLY_SCALES(scale, display_scale);
}

void
fuse_total_pack(const FuseTotal *total, StringInfo out)
{
	if (total->rest != NULL)
		fuse_pack_bytes(out, fuse_varlena_payload(NumericGetDatum(total->rest)));
}

void
fuse_total_merge(FuseTotal *total, const FuseTotal *other, const char **packed,
				 MemoryContext context)
{
	fuse_total_add(total, other->sum, fuse_total_rows(other), fuse_total_scale(other),
				   fuse_total_display_scale(other), context);
	if (other->rest != NULL)
		fuse_total_add_numeric(
			total, fuse_varlena_from(fuse_unpack_bytes(packed), CurrentMemoryContext), 0, context);
}

Datum
fuse_total_value(const FuseTotal *total)
{
	Datum sum = displayed(total->sum, fuse_total_scale(total), fuse_total_display_scale(total));

	return total->rest != NULL ? add(sum, NumericGetDatum(total->rest)) : sum;
}

bool
fuse_total_decimal_average(const FuseTotal *total, FuseDecimal *average)
{
	FuseDecimal sum;

	return fuse_total_decimal_value(total, &sum) &&
		   fuse_decimal_divide(sum.value, sum.scale, fuse_total_rows(total), 0, &average->value,
							   &average->scale);
}

Datum
fuse_total_average(const FuseTotal *total)
{
	FuseDecimal average;

	if (fuse_total_decimal_average(total, &average))
		return fuse_decimal_to_numeric(average.value, average.scale);
	return divide(fuse_total_value(total), integer(fuse_total_rows(total)));
}

/*
 * Replaces a decimal by its square root, rounded to the same scale.  That is the integer nearest to the
 * root of value * 10^scale.  This product may overflow, but its distance from the square of a good
 * estimate doesn't, and so can be computed modulo 2^128.
 */
static bool
take_decimal_root(FuseDecimal *number)
{
	int128 power = fuse_powers_of_ten[number->scale];
	double estimate = sqrt((double) number->value * (double) power);
	uint128 square = (uint128) number->value * (uint128) power;
	int128 root;

	if (estimate > MAX_DECIMAL_ROOT || number->value == 0)
		return number->value == 0;
	for (root = (int128) estimate;;)
	{
		int128 excess = (int128) (square - (uint128) root * (uint128) root);
		int64 step = (int64) ((double) excess / (2 * estimate));

		if (excess > -root && excess <= root)
			break;
		root += step != 0 ? step : excess > 0 ? 1 : -1;
	}
	number->value = root;
	return true;
}

bool
fuse_total_decimal_spread(const FuseTotal *total, const FuseTotal *squares, FuseResult result,
						  FuseDecimal *spread)
{
	int128 rows = fuse_total_rows(total);
	FuseDecimal sum;
	FuseDecimal excess;

	if (!fuse_total_decimal_value(total, &sum) || !fuse_total_decimal_value(squares, &excess) ||
		excess.scale != 2 * sum.scale || __builtin_mul_overflow(sum.value, sum.value, &sum.value) ||
		__builtin_mul_overflow(excess.value, rows, &excess.value))
		return false;
	excess.value -= sum.value;
	*spread = (FuseDecimal){0};
	if (excess.value <= 0)
		return true;
	return excess.value < fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS] &&
		   fuse_decimal_divide(excess.value, excess.scale,
							   rows * (rows - FUSE_RESULT_IS_SAMPLE(result)), 0, &spread->value,
							   &spread->scale) &&
		   (!FUSE_RESULT_IS_ROOT(result) || take_decimal_root(spread));
}

/*
 * The square root at the argument's own scale.  numeric_sqrt() may give more digits, and rounding
 * those again goes wrong if it has rounded them up to exactly one half.
 */
static Datum
square_root(Datum square)
{
	Datum scale = DirectFunctionCall1(numeric_scale, square);
	Datum root = DirectFunctionCall1(numeric_sqrt, square);
	Datum down = DirectFunctionCall2(numeric_trunc, root, scale);
	Datum nearest = DirectFunctionCall2(numeric_round, root, scale);

	if (compare(nearest, down) != 0 && compare(add(down, nearest), add(root, root)) == 0 &&
		compare(multiply(root, root), square) > 0)
		return down;
	return nearest;
}

/* Computes (n * squares - total^2) / (n * n), or with n * (n - 1) for a sample. */
Datum
fuse_total_spread(const FuseTotal *total, const FuseTotal *squares, FuseResult result)
{
	int128 rows = fuse_total_rows(total);
	Datum sum = fuse_total_value(total);
	Datum excess = subtract(multiply(integer(rows), fuse_total_value(squares)), multiply(sum, sum));
	Datum variance;

	/* One of the values was NaN. */
	if (numeric_is_nan(DatumGetNumeric(excess)))
		return excess;
	if (compare(excess, integer(0)) <= 0)
		return integer(0);
	variance = divide(excess, integer(rows * (rows - FUSE_RESULT_IS_SAMPLE(result))));
	return FUSE_RESULT_IS_ROOT(result) ? square_root(variance) : variance;
}
