/*
 * total.h
 *		Exact totals of numerics: a scaled integer, and a numeric for what that can't hold.
 *
 * Like the functions, these may leave garbage in CurrentMemoryContext.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_FUNCTION_TOTAL_H
#define FUSE_EXECUTOR_AGGREGATE_FUNCTION_TOTAL_H

#include "utils/numeric.h"

#include "executor/aggregate/function/family.h"
#include "vector/decimal.h"

/* Stands for sum / 10^scale + rest.  All zeros is the total of no rows. */
typedef struct FuseTotal
{
	int128 sum;
	uint64 tally; /* the rows, the scale and the display scale, in one word to keep states small */
	Numeric rest; /* NULL for none */
} FuseTotal;

#define FUSE_TALLY_SCALES(scale, display_scale) ((scale) << 8 | (display_scale))
#define FUSE_TALLY_ROW ((uint64) 1 << 16)

#define fuse_total_rows(total) ((int64) ((total)->tally / FUSE_TALLY_ROW))
#define fuse_total_scale(total) ((int) (uint8) ((total)->tally >> 8))
#define fuse_total_display_scale(total) ((int) (uint8) (total)->tally)

/* The slow part of fuse_total_add(). */
extern void fuse_total_add_rescaled(FuseTotal *total, int128 sum, int scale, int display_scale,
									MemoryContext context);

/* Adds the sum of some decimals, the largest of whose display scales is given. */
static inline void
fuse_total_add(FuseTotal *total, int128 sum, int64 rows, int scale, int display_scale,
			   MemoryContext context)
{
	int128 result;

	/* A total without rows takes the scales of its first. */
	total->tally +=
		rows * FUSE_TALLY_ROW + (total->tally == 0) * FUSE_TALLY_SCALES(scale, display_scale);
	if (likely(fuse_total_scale(total) == scale &&
			   fuse_total_display_scale(total) >= display_scale &&
			   !__builtin_add_overflow(total->sum, sum, &result)))
		total->sum = result;
	else
		fuse_total_add_rescaled(total, sum, scale, display_scale, context);
}

/* Adds the sum of some numerics. */
extern void fuse_total_add_numeric(FuseTotal *total, Datum sum, int64 rows, MemoryContext context);

/* A family's pack() and merge(), for one total. */
extern void fuse_total_pack(const FuseTotal *total, StringInfo out);
extern void fuse_total_merge(FuseTotal *total, const FuseTotal *other, const char **packed,
							 MemoryContext context);

/* The total as a numeric. */
extern Datum fuse_total_value(const FuseTotal *total);

/* A number, times 10^scale. */
typedef struct FuseDecimal
{
	int128 value;
	int scale;
} FuseDecimal;

/* These compute what their namesakes do, or return false if they can't with decimals. */
static inline bool
fuse_total_decimal_value(const FuseTotal *total, FuseDecimal *value)
{
	*value = (FuseDecimal){total->sum, fuse_total_display_scale(total)};
	if (unlikely(value->scale < fuse_total_scale(total)))
		value->value /= fuse_powers_of_ten[fuse_total_scale(total) - value->scale];
	return total->rest == NULL &&
		   (likely(value->value == (int64) value->value) ||
			fuse_decimal_magnitude(value->value) < fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS]);
}

extern bool fuse_total_decimal_average(const FuseTotal *total, FuseDecimal *average);
extern bool fuse_total_decimal_spread(const FuseTotal *total, const FuseTotal *squares,
									  FuseResult result, FuseDecimal *spread);

/* The average of a total that has rows. */
extern Datum fuse_total_average(const FuseTotal *total);

/* A variance or standard deviation, given the total of the squares too.  There are enough rows. */
extern Datum fuse_total_spread(const FuseTotal *total, const FuseTotal *squares, FuseResult result);

#endif /* FUSE_EXECUTOR_AGGREGATE_FUNCTION_TOTAL_H */
