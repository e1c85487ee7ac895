/*
 * bits.c
 *		These families compute bit_and, bit_or and bit_xor of integers.
 *
 * A state starts as zeros, so that of bit_and holds the bits that some value has lacked.
 */
#include "postgres.h"

#include "executor/aggregate/function/family.h"

typedef struct Bits
{
	int64 bits;
	bool seen;
} Bits;

/* Defines a family whose state takes in each value, XORed with "flip", by an operator. */
#define BITS_FAMILY(name, operator, flip)                                                          \
	static inline void name##_step(Bits *state, int64 bits, bool seen)                             \
	{                                                                                              \
		*state = (Bits){state->bits operator bits, state->seen | seen};                            \
	}                                                                                              \
                                                                                                   \
	static void name##_add(FuseFunction *function, const FuseArguments *input)                     \
	{                                                                                              \
		const int32 *narrow = input->vector.values;                                                \
		const int64 *wide = input->vector.values;                                                  \
                                                                                                   \
		if (input->vector.rep == FUSE_REP_INT32)                                                   \
			FUSE_EACH_STATE(input, Bits, name##_step(state, narrow[entry] ^ (flip), true));        \
		else                                                                                       \
			FUSE_EACH_STATE(input, Bits, name##_step(state, wide[entry] ^ (flip), true));          \
	}                                                                                              \
                                                                                                   \
	static void name##_merge(FuseFunction *function, void *state, const void *other,               \
							 const char **packed, MemoryContext context)                           \
	{                                                                                              \
		name##_step(state, ((const Bits *) other)->bits, ((const Bits *) other)->seen);            \
	}                                                                                              \
                                                                                                   \
	static void name##_finish(FuseFunction *function, const FuseOutput *output)                    \
	{                                                                                              \
		output_bits(function, output, flip);                                                       \
	}                                                                                              \
                                                                                                   \
	const FuseFamily fuse_##name##_family = {sizeof(Bits), name##_add, name##_merge, name##_finish}

static void
output_bits(const FuseFunction *function, const FuseOutput *output, int64 flip)
{
	bool is_wide = function->result_type == INT8OID;

	output->vector->rep = is_wide ? FUSE_REP_INT64 : FUSE_REP_INT32;
	FUSE_EACH_RESULT(output, Bits, {
		output->nulls[row] = !state->seen;
		if (is_wide)
			((int64 *) output->values)[row] = state->bits ^ flip;
		else
			((int32 *) output->values)[row] = (int32) (state->bits ^ flip);
	});
}

BITS_FAMILY(bit_and, |, -1);
BITS_FAMILY(bit_or, |, 0);
BITS_FAMILY(bit_xor, ^, 0);
