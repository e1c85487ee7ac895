/*
 * decimal.h
 *		Conversions between numeric and scaled integers, and their division.
 *
 * A decimal is an integer of at most 38 digits and a scale: it stands for the numeric
 * value / 10^scale whose display scale is "scale".  Both directions are exact.
 */
#ifndef FUSE_VECTOR_DECIMAL_H
#define FUSE_VECTOR_DECIMAL_H

#include "vector/vector.h"

#ifndef HAVE_INT128
#error "fuse_stream needs a compiler with 128-bit integers"
#endif

/* Most digits, and the largest scale, of FUSE_REP_DECIMAL64 and FUSE_REP_DECIMAL128. */
#define FUSE_DECIMAL64_DIGITS 18
#define FUSE_DECIMAL128_DIGITS 38

/* Room for the numeric of any int128 at any scale, with its varlena header; a multiple of 8. */
#define FUSE_DECIMAL_NUMERIC_SIZE 32

extern const int128 fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS + 1];

/* Multiplies by 10^digits, for at most 38 digits.  False if that overflows an int128. */
static inline bool
fuse_decimal_scale_up(int128 value, int digits, int128 *result)
{
	*result = value;
	return digits == 0 || value == 0 ||
		   !__builtin_mul_overflow(value, fuse_powers_of_ten[digits], result);
}

static inline uint128
fuse_decimal_magnitude(int128 value)
{
	return value < 0 ? -(uint128) value : (uint128) value;
}

/* Where a numeric lies among the decimals of one scale. */
typedef enum FuseDecimalFit
{
	FUSE_DECIMAL_EXACT,	  /* it equals *value */
	FUSE_DECIMAL_BETWEEN, /* it is above *value and below *value + 1 */
	FUSE_DECIMAL_ABOVE,	  /* it is above them all, as NaN and Infinity are */
	FUSE_DECIMAL_BELOW	  /* it is below them all */
} FuseDecimalFit;

/*
 * Converts a numeric, given as its varlena's payload, at its own display scale.  False for NaN,
 * the infinities, and more than 38 digits or a scale over 38.
 */
extern bool fuse_decimal_from_numeric(FuseBytes numeric, int128 *value, int *scale);

/* Rounds a numeric's payload down to a scale from 0 to 38, to compare it with decimals. */
extern FuseDecimalFit fuse_decimal_floor(FuseBytes numeric, int scale, int128 *value);

/* Builds the numeric in FUSE_DECIMAL_NUMERIC_SIZE bytes at dest, which must be int-aligned. */
extern Datum fuse_decimal_to_numeric_at(int128 value, int scale, char *dest);

/* The same in CurrentMemoryContext. */
extern Datum fuse_decimal_to_numeric(int128 value, int scale);

/* The double that PostgreSQL's cast gives.  False if the scale is too large to tell. */
extern bool fuse_decimal_to_double(int128 value, int scale, double *result);

/* Room for a batch's numerics as decimals. */
typedef struct FuseDecimalSpace
{
	int128 values[FUSE_BATCH_ROWS];
	uint8 display_scales[FUSE_BATCH_ROWS];
	FuseVector vector;
} FuseDecimalSpace;

/*
 * Converts the selected rows of numerics in FUSE_REP_BYTES to decimals at the largest of their
 * scales, with display scales if those differ.  Returns the same vector if one doesn't fit.
 */
extern const FuseVector *fuse_decimals_from_numerics(const FuseVector *numerics,
													 const FuseSelection *selection,
													 FuseDecimalSpace *space);

/*
 * Divides as numeric_div() does, with its result scale and its rounding.  False if the divisor is
 * zero, or the quotient is no decimal.
 */
extern bool fuse_decimal_divide(int128 left, int left_scale, int128 right, int right_scale,
								int128 *quotient, int *scale);

/*
 * Its two steps, for many rows.  The first finds the scale that gives each quotient enough digits,
 * which the caller must raise to the display scales of its arguments.  "constant" says that all
 * divisors are the same.  The second finds left * 10^digits / right, rounded.
 */
extern void fuse_decimal_quotient_scales(const int128 *left, int left_scale, const int128 *right,
										 int right_scale, bool constant, int count, uint8 *scales);
extern bool fuse_decimal_quotient(int128 left, int128 right, int digits, int128 *quotient);

#endif /* FUSE_VECTOR_DECIMAL_H */
