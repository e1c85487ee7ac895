/*
 * float.c
 *		These families compute sum, avg, variance and stddev of real and double precision.
 *
 * Floating-point addition isn't associative, so rows are added one by one and in order, with the
 * operations that PostgreSQL uses.  A serial plan then gives heap's result and heap's errors.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"

#include "executor/aggregate/function/family.h"

/* Defines the family that sums a type in that type.  The first value is kept as it is, even -0. */
#define SUM_FAMILY(type, result_rep)                                                               \
	typedef struct                                                                                 \
	{                                                                                              \
		type sum;                                                                                  \
		bool seen;                                                                                 \
	} Sum_##type;                                                                                  \
                                                                                                   \
	static inline void type##_step(Sum_##type *state, type value)                                  \
	{                                                                                              \
		if (likely(state->seen))                                                                   \
			state->sum = type##_pl(state->sum, value);                                             \
		else                                                                                       \
			*state = (Sum_##type){value, true};                                                    \
	}                                                                                              \
                                                                                                   \
	static void type##_add(FuseFunction *function, const FuseArguments *input)                     \
	{                                                                                              \
		const type *values = input->vector.values;                                                 \
                                                                                                   \
		FUSE_EACH_STATE(input, Sum_##type, type##_step(state, values[entry]));                     \
	}                                                                                              \
                                                                                                   \
	static void type##_merge(FuseFunction *function, void *state, const void *other,               \
							 const char **packed, MemoryContext context)                           \
	{                                                                                              \
		if (((const Sum_##type *) other)->seen)                                                    \
			type##_step(state, ((const Sum_##type *) other)->sum);                                 \
	}                                                                                              \
                                                                                                   \
	static void type##_finish(FuseFunction *function, const FuseOutput *output)                    \
	{                                                                                              \
		output->vector->rep = result_rep;                                                          \
		FUSE_EACH_RESULT(output, Sum_##type, ((type *) output->values)[row] = state->sum;          \
						 output->nulls[row] = !state->seen);                                       \
	}                                                                                              \
                                                                                                   \
	const FuseFamily fuse_sum_##type##_family = {                                                  \
		.state_size = sizeof(Sum_##type),                                                          \
		.add = type##_add,                                                                         \
		.merge = type##_merge,                                                                     \
		.finish = type##_finish,                                                                   \
		.needs_rows = true,                                                                        \
	}

SUM_FAMILY(float4, FUSE_REP_FLOAT4);
SUM_FAMILY(float8, FUSE_REP_FLOAT8);

/* The state of Youngs and Cramer's method. */
typedef struct Moments
{
	float8 count;
	float8 sum;
	float8 deviations; /* the sum of the squared distances from the mean */
} Moments;

/* Below this, a sum or a value adds too little to the deviations to matter to their overflow. */
#define HARMLESS 1e100

static inline void
moments_step(Moments *state, float8 value)
{
	Moments old = *state;
	float8 distance;

	state->count += 1;
	state->sum += value;
	if (unlikely(old.count == 0))
	{
		state->deviations = isfinite(value) ? 0 : get_float8_nan();
		return;
	}

	distance = value * state->count - state->sum;
	state->deviations += distance * distance / (state->count * old.count);
	if (unlikely(isinf(state->sum) || isinf(state->deviations)))
	{
		if (!isinf(old.sum) && !isinf(value))
			float_overflow_error();
		state->deviations = get_float8_nan();
	}
}

/* Adds a value for avg, which needs the deviations only to fail when they overflow. */
static inline void
average_step(Moments *state, float8 value)
{
	if (likely(fabs(value) < HARMLESS && fabs(state->sum) < HARMLESS))
	{
		state->count += 1;
		state->sum += value;
	}
	else
		moments_step(state, value);
}

static void
moments_add(FuseFunction *function, const FuseArguments *input)
{
	const float4 *reals = input->vector.values;
	const float8 *doubles = input->vector.values;
	bool is_real = input->vector.rep == FUSE_REP_FLOAT4;
	bool only_averages = function->result == FUSE_RESULT_AVG && function->extra == NULL;

	if (only_averages && is_real)
		FUSE_EACH_STATE(input, Moments, average_step(state, reals[entry]));
	else if (only_averages)
		FUSE_EACH_STATE(input, Moments, average_step(state, doubles[entry]));
	else
		FUSE_EACH_STATE(input, Moments,
						moments_step(state, is_real ? reals[entry] : doubles[entry]));
}

static void
moments_merge(FuseFunction *function, void *state, const void *other, const char **packed,
			  MemoryContext context)
{
	Moments *both = state;
	Moments a = *both;
	Moments b = *(const Moments *) other;
	float8 distance;

	if (a.count == 0 || b.count == 0)
	{
		*both = a.count == 0 ? b : a;
		return;
	}
	distance = a.sum / a.count - b.sum / b.count;
	both->count = a.count + b.count;
	both->sum = float8_pl(a.sum, b.sum);
	both->deviations =
		a.deviations + b.deviations + a.count * b.count * distance * distance / both->count;
	if (isinf(both->deviations) && !isinf(a.deviations) && !isinf(b.deviations))
		float_overflow_error();
}

/* Computes one result.  False if it is NULL. */
static inline bool
moments_result(const Moments *state, FuseResult result, float8 *value)
{
	float8 divisor = state->count - FUSE_RESULT_IS_SAMPLE(result);

	if (divisor <= 0)
		return false;
	*value = (result == FUSE_RESULT_AVG ? state->sum : state->deviations) / divisor;
	if (FUSE_RESULT_IS_ROOT(result))
		*value = sqrt(*value);
	return true;
}

static void
moments_finish(FuseFunction *function, const FuseOutput *output)
{
	float8 *values = output->values;

	output->vector->rep = FUSE_REP_FLOAT8;
	FUSE_EACH_RESULT(output, Moments,
					 output->nulls[row] = !moments_result(state, function->result, &values[row]));
}

/* Notes, in "extra", that another function needs the deviations. */
static void
moments_share(FuseFunction *owner, const FuseFunction *other)
{
	if (other->result != FUSE_RESULT_AVG)
		owner->extra = owner;
}

const FuseFamily fuse_float_moments_family = {
	.state_size = sizeof(Moments),
	.add = moments_add,
	.merge = moments_merge,
	.finish = moments_finish,
	.share = moments_share,
	.needs_rows = true,
};
