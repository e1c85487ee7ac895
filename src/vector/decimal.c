/*
 * decimal.c
 *		Converts between numeric and scaled integers, and divides those as numeric does.
 *
 * PostgreSQL exports no fast way to do this, so we read and write numeric's stored form, which
 * pg_upgrade keeps stable: a header with the sign, the display scale and the weight, then digits
 * in base 10000, the first of which counts 10000^weight.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bitutils.h"
#include "utils/numeric.h"

#include "compat.h"
#include "vector/decimal.h"
#include "vector/values.h"

#define BASE 10000
#define BASE_DIGITS 4

/* The top two bits of the first 16. */
#define FORM_MASK 0xC000
#define FORM_LONG_NEGATIVE 0x4000
#define FORM_SHORT 0x8000
#define FORM_SPECIAL 0xC000

#define MINUS_INFINITY 0xF000
#define LONG_SCALE_MASK 0x3FFF
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_SCALE_MASK 0x3F
#define SHORT_WEIGHT_MASK 0x7F /* in two's complement */

/* The largest power of five that leaves 56 bits when it divides a number of 128. */
#define MOST_DOUBLE_SCALE 31

/* So many pay for a table of their scales. */
#define MANY_QUOTIENTS 128

#define E18 ((int128) INT64CONST(1000000000000000000))
#define SIX_POWERS(p) (p), (p) *10, (p) *100, (p) *1000, (p) *10000, (p) *100000
#define EIGHTEEN_POWERS(p)                                                                         \
	SIX_POWERS(p), SIX_POWERS((p) *1000000), SIX_POWERS((p) *1000000 * 1000000)

const int128 fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS + 1] = {EIGHTEEN_POWERS((int128) 1),
															   EIGHTEEN_POWERS(E18), (E18 * E18),
															   (E18 * E18) * 10, (E18 * E18) * 100};

/* A numeric taken apart. */
typedef struct NumericParts
{
	bool negative;
	int scale;
	int weight;
	int ndigits;
	const char *digits; /* unaligned */
} NumericParts;

/* The i-th 16-bit word of unaligned bytes. */
static inline uint16
word_at(const char *bytes, int i)
{
	uint16 word;

	memcpy(&word, bytes + i * sizeof(word), sizeof(word));
	return word;
}

/* Reads the header.  False, with only the sign set, if the number is not finite. */
static inline bool
take_apart(FuseBytes numeric, NumericParts *parts)
{
	uint16 header = numeric.len >= 2 ? word_at(numeric.data, 0) : FORM_SPECIAL;
	int header_words = 1;

	if ((header & FORM_MASK) == FORM_SHORT)
	{
		parts->negative = (header & SHORT_NEGATIVE) != 0;
		parts->scale = (header >> SHORT_SCALE_SHIFT) & SHORT_SCALE_MASK;
		parts->weight = ((header & SHORT_WEIGHT_MASK) ^ 0x40) - 0x40;
	}
	else if ((header & FORM_MASK) == FORM_SPECIAL || numeric.len < 4)
	{
		parts->negative = header == MINUS_INFINITY;
		return false;
	}
	else
	{
		parts->negative = (header & FORM_MASK) == FORM_LONG_NEGATIVE;
		parts->scale = header & LONG_SCALE_MASK;
		parts->weight = (int16) word_at(numeric.data, 1);
		header_words = 2;
	}
	parts->digits = numeric.data + header_words * 2;
	parts->ndigits = numeric.len / 2 - header_words;
	return true;
}

/* Rounds down to a scale, for numbers of any size. */
static FuseDecimalFit
floor_parts(const NumericParts *parts, int scale, int128 *value)
{
	const int128 limit = fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS];
	FuseDecimalFit beyond = parts->negative ? FUSE_DECIMAL_BELOW : FUSE_DECIMAL_ABOVE;
	int128 sum = 0;
	bool inexact = false;

	for (int i = 0; i < parts->ndigits; i++)
	{
		int digit = word_at(parts->digits, i);
		int exponent = (parts->weight - i) * BASE_DIGITS + scale;

		if (digit == 0)
			continue;
		if (exponent <= -BASE_DIGITS)
		{
			inexact = true;
			break;
		}
		if (exponent < 0)
		{
			int divisor = (int) fuse_powers_of_ten[-exponent];

			sum += digit / divisor;
			inexact |= digit % divisor != 0;
		}
		else if (exponent >= FUSE_DECIMAL128_DIGITS ||
				 digit >= fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS - exponent])
			return beyond;
		else
			sum += digit * fuse_powers_of_ten[exponent];
		if (sum >= limit)
			return beyond;
	}
	*value = parts->negative ? -sum - inexact : sum;
	return inexact ? FUSE_DECIMAL_BETWEEN : FUSE_DECIMAL_EXACT;
}

bool
fuse_decimal_from_numeric(FuseBytes numeric, int128 *value, int *scale)
{
	NumericParts parts;
	int exponent;
	int64 sum = 0;

	if (!take_apart(numeric, &parts) || parts.scale > FUSE_DECIMAL128_DIGITS)
		return false;
	*scale = parts.scale;

	/* Most numbers have few digits, and need no wide arithmetic but one multiplication. */
	exponent = (parts.weight + 1 - parts.ndigits) * BASE_DIGITS + parts.scale;
	if (parts.ndigits > 4 || exponent <= -BASE_DIGITS || exponent > 20)
		return floor_parts(&parts, parts.scale, value) == FUSE_DECIMAL_EXACT;

	for (int i = 0; i < parts.ndigits; i++)
		sum = sum * BASE + word_at(parts.digits, i);
	if (parts.negative)
		sum = -sum;
	if (exponent >= 0)
	{
		*value = sum * fuse_powers_of_ten[exponent];
		return true;
	}

	/* Division by a constant compiles to a multiplication. */
	*value = exponent == -1 ? sum / 10 : exponent == -2 ? sum / 100 : sum / 1000;
	return (int64) *value * (int64) fuse_powers_of_ten[-exponent] == sum;
}

FuseDecimalFit
fuse_decimal_floor(FuseBytes numeric, int scale, int128 *value)
{
	NumericParts parts;

	Assert(scale >= 0 && scale <= FUSE_DECIMAL128_DIGITS);
	if (!take_apart(numeric, &parts))
		return parts.negative ? FUSE_DECIMAL_BELOW : FUSE_DECIMAL_ABOVE;
	return floor_parts(&parts, scale, value);
}

/* Builds a numeric in place, with the very bytes that PostgreSQL would give it. */
Datum
fuse_decimal_to_numeric_at(int128 value, int scale, char *dest)
{
	uint16 digits[12]; /* least significant first */
	uint16 *out = (uint16 *) (dest + VARHDRSZ);
	uint128 wide = fuse_decimal_magnitude(value);
	int partial = scale % BASE_DIGITS;
	int padding = partial ? (int) fuse_powers_of_ten[BASE_DIGITS - partial] : 1;
	int count = 0;
	int lowest = 0;
	int weight;
	uint64 rest;

	Assert(scale >= 0 && scale <= SHORT_SCALE_MASK);

	/* The decimal point falls between two digits, so the last digit is padded with zeros. */
	if (likely(wide <= PG_UINT64_MAX / BASE))
		rest = (uint64) wide * padding;
	else
	{
		digits[count++] = (uint16) (wide % (BASE / padding)) * padding;
		for (wide /= BASE / padding; wide > PG_UINT64_MAX; wide /= BASE)
			digits[count++] = (uint16) (wide % BASE);
		rest = (uint64) wide;
	}
	for (; rest != 0; rest /= BASE)
		digits[count++] = rest % BASE;

	weight = count == 0 ? 0 : count - 1 - (scale + BASE_DIGITS - 1) / BASE_DIGITS;
	while (lowest < count && digits[lowest] == 0)
		lowest++;

	*out++ = FORM_SHORT | (value < 0 ? SHORT_NEGATIVE : 0) | (scale << SHORT_SCALE_SHIFT) |
			 (weight & SHORT_WEIGHT_MASK);
	while (count > lowest)
		*out++ = digits[--count];
	SET_VARSIZE(dest, (char *) out - dest);
	return PointerGetDatum(dest);
}

Datum
fuse_decimal_to_numeric(int128 value, int scale)
{
	return fuse_decimal_to_numeric_at(value, scale, palloc(FUSE_DECIMAL_NUMERIC_SIZE));
}

/* The number of bits of a value that isn't zero. */
static inline int
bit_length(uint128 value)
{
	uint64 high = value >> 64;

	return high ? pg_leftmost_one_pos64(high) + 65 : pg_leftmost_one_pos64((uint64) value) + 1;
}

/*
 * The cast rounds once, to the nearest double.  So we divide by 5^scale with more bits than a double
 * has, and set the last if there is a remainder.  Dividing by 2^scale is exact.
 */
bool
fuse_decimal_to_double(int128 value, int scale, double *result)
{
	uint128 divisor = fuse_powers_of_ten[scale] >> scale;
	uint128 dividend = fuse_decimal_magnitude(value);
	uint128 quotient;
	int shift;

	if (scale > MOST_DOUBLE_SCALE)
		return false;
	shift = 128 - bit_length(dividend | 1);
	dividend <<= shift;
	quotient = dividend / divisor;
	quotient |= quotient * divisor != dividend;
	*result = ldexp(value < 0 ? -(double) quotient : (double) quotient, -shift - scale);
	return true;
}

/* ---- Vectors ---- */

/* Brings the decimals of all rows to one scale, in 64 bits if they fit; false if not in 38 digits. */
static bool
align_decimals(FuseDecimalSpace *space, int scale)
{
	FuseVector *vector = &space->vector;
	bool narrow = scale <= FUSE_DECIMAL64_DIGITS;

	for (int row = 0; row < vector->count; row++)
	{
		int digits = scale - space->display_scales[row];
		int128 *value = &space->values[row];

		if (fuse_decimal_magnitude(*value) >= fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS - digits])
			return false;
		*value *= fuse_powers_of_ten[digits];
		narrow &= *value == (int64) *value;
	}
	for (int row = 0; narrow && row < vector->count; row++)
		((int64 *) space->values)[row] = (int64) space->values[row];
	vector->rep = narrow ? FUSE_REP_DECIMAL64 : FUSE_REP_DECIMAL128;
	vector->scale = scale;
	return true;
}

const FuseVector *
fuse_decimals_from_numerics(const FuseVector *numerics, const FuseSelection *selection,
							FuseDecimalSpace *space)
{
	int least = FUSE_DECIMAL128_DIGITS;
	int most = 0;

	Assert(numerics->rep == FUSE_REP_BYTES);
	memset(space->values, 0, numerics->count * sizeof(int128));
	memset(space->display_scales, 0, numerics->count);
	for (int i = 0; i < selection->count; i++)
	{
		int row = selection->rows[i];
		int scale;

		if (fuse_row_is_null(numerics, row))
			continue;
		if (!fuse_decimal_from_numeric(fuse_row_bytes(numerics, row), &space->values[row], &scale))
			return numerics;
		space->display_scales[row] = scale;
		least = Min(least, scale);
		most = Max(most, scale);
	}
	space->vector = (FuseVector){.count = numerics->count,
								 .nulls = numerics->nulls,
								 .values = space->values,
								 .display_scales = least < most ? space->display_scales : NULL};
	return align_decimals(space, most) ? &space->vector : numerics;
}

/* ---- Division ---- */

/* The number of digits of a value that isn't zero.  1233 / 4096 is just under log10(2). */
static inline int
digit_count(uint128 value)
{
	int digits = (bit_length(value) * 1233) >> 12;

	return digits + (value >= (uint128) fuse_powers_of_ten[digits]);
}

/* A numeric's first digit in base 10000, and its weight.  Both are 0 for zero. */
typedef struct Lead
{
	int weight;
	int digit;
} Lead;

static inline Lead
lead_of(int128 value, int scale)
{
	const int bias = FUSE_DECIMAL128_DIGITS; /* makes the division round down */
	uint128 magnitude = fuse_decimal_magnitude(value);
	int weight;
	int rest;

	if (value == 0)
		return (Lead){0, 0};
	weight = (digit_count(magnitude) - 1 - scale + bias * BASE_DIGITS) / BASE_DIGITS - bias;
	rest = scale + weight * BASE_DIGITS;
	if (rest <= 0)
		return (Lead){weight, (int) magnitude * (int) fuse_powers_of_ten[-rest]};
	if (magnitude <= PG_UINT64_MAX)
		return (Lead){weight, (int) ((uint64) magnitude / (uint64) fuse_powers_of_ten[rest])};
	return (Lead){weight, (int) (magnitude / fuse_powers_of_ten[rest])};
}

/* PostgreSQL guesses a quotient's weight from the first digits, and keeps 16 digits from there. */
static inline uint8
quotient_scale(Lead dividend, Lead divisor)
{
	int weight = dividend.weight - divisor.weight - (dividend.digit <= divisor.digit);

	return Max(NUMERIC_MIN_SIG_DIGITS - weight * BASE_DIGITS, 0);
}

/*
 * For one divisor, the scale drops by four wherever the dividend's first digit comes to exceed the
 * divisor's.  Those places are 10000 times apart, so dividends of one length in bits have at most one.
 */
typedef struct ScaleStep
{
	uint64 last;	 /* the largest dividend that has the first scale */
	uint8 scales[2]; /* up to there, and beyond */
} ScaleStep;

static ScaleStep
find_scale_step(uint64 least, int scale, Lead divisor)
{
	Lead lead = lead_of(least, scale);
	int exponent = scale + (lead.weight + (lead.digit > divisor.digit)) * BASE_DIGITS;
	int128 last = exponent >= 0 ? (divisor.digit + 1) * fuse_powers_of_ten[exponent] - 1
								: divisor.digit / fuse_powers_of_ten[-exponent];
	uint8 first = quotient_scale(lead, divisor);

	return (ScaleStep){Min(last, PG_UINT64_MAX), {first, Max(first - BASE_DIGITS, 0)}};
}

/* Finds the scales of many quotients with one divisor, from a table of those steps. */
static void
scales_by_steps(const int128 *left, int scale, Lead divisor, int count, uint8 *restrict scales)
{
	ScaleStep steps[64];

	for (int bit = 0; bit < lengthof(steps); bit++)
		steps[bit] = find_scale_step(UINT64CONST(1) << bit, scale, divisor);
	for (int i = 0; i < count; i++)
	{
		uint128 magnitude = fuse_decimal_magnitude(left[i]);

		if (likely(magnitude - 1 < PG_UINT64_MAX))
		{
			const ScaleStep *step = &steps[pg_leftmost_one_pos64((uint64) magnitude)];

			scales[i] = step->scales[(uint64) magnitude > step->last];
		}
		else
			scales[i] = quotient_scale(lead_of(left[i], scale), divisor);
	}
}

void
fuse_decimal_quotient_scales(const int128 *left, int left_scale, const int128 *right,
							 int right_scale, bool constant, int count, uint8 *scales)
{
	if (constant && count >= MANY_QUOTIENTS)
		scales_by_steps(left, left_scale, lead_of(right[0], right_scale), count, scales);
	else
		for (int i = 0; i < count; i++)
			scales[i] =
				quotient_scale(lead_of(left[i], left_scale), lead_of(right[i], right_scale));
}

/* The rounded dividend * 10^digits / divisor, by as many digits at a time as there is room for. */
static bool
divide_long(uint128 dividend, uint128 divisor, int digits, uint128 *result)
{
	int room = FUSE_DECIMAL128_DIGITS - digit_count(divisor);
	uint128 quotient = dividend / divisor;
	uint128 remainder = dividend - quotient * divisor;

	while (digits > 0)
	{
		int step = Min(digits, room);
		uint128 next;

		if (step <= 0 || quotient >= fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS - step])
			return false;
		remainder *= fuse_powers_of_ten[step];
		next = remainder / divisor;
		remainder -= next * divisor;
		quotient = quotient * fuse_powers_of_ten[step] + next;
		digits -= step;
	}
	*result = quotient + (remainder >= divisor - remainder);
	return true;
}

bool
fuse_decimal_quotient(int128 left, int128 right, int digits, int128 *quotient)
{
	uint128 divisor;
	uint128 result;
	int128 scaled;

	if (right == 0 || (digits < 0 && !fuse_decimal_scale_up(right, -digits, &right)))
		return false;
	digits = Max(digits, 0);
	divisor = fuse_decimal_magnitude(right);
	if (likely(digits <= FUSE_DECIMAL128_DIGITS && fuse_decimal_scale_up(left, digits, &scaled)))
		result = (fuse_decimal_magnitude(scaled) + divisor / 2) / divisor;
	else if (!divide_long(fuse_decimal_magnitude(left), divisor, digits, &result))
		return false;
	*quotient = (int128) ((left < 0) != (right < 0) ? -result : result);
	return result < fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS];
}

bool
fuse_decimal_divide(int128 left, int left_scale, int128 right, int right_scale, int128 *quotient,
					int *scale)
{
	uint8 enough;

	fuse_decimal_quotient_scales(&left, left_scale, &right, right_scale, true, 1, &enough);
	*scale = Max(enough, Max(left_scale, right_scale));
	return *scale <= FUSE_DECIMAL128_DIGITS &&
		   fuse_decimal_quotient(left, right, *scale - left_scale + right_scale, quotient);
}
