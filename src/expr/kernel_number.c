/*
 * kernel_number.c
 *		These kernels compute with integers and floats.
 *
 * Integers are computed in 64 bits, but for the sums and comparisons of narrower ones, and all
 * floats in double precision.  Rounding the sum, product or quotient of two reals first to double
 * and then to real gives the same as rounding once.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/float.h"
#include "utils/fmgroids.h"

#include "expr/kernel.h"

/* ---- Integers ---- */

/* Overflow is told from the signs, which vector registers can do. */
bool
fuse_add_integers(const int64 *left, const int64 *right, bool subtract, int64 *restrict out,
				  int count)
{
	int64 overflow = 0;

	for (int i = 0; !subtract && i < count; i++)
	{
		out[i] = (int64) ((uint64) left[i] + right[i]);
		overflow |= (left[i] ^ out[i]) & (right[i] ^ out[i]);
	}
	for (int i = 0; subtract && i < count; i++)
	{
		out[i] = (int64) ((uint64) left[i] - right[i]);
		overflow |= (left[i] ^ right[i]) & (left[i] ^ out[i]);
	}
	return overflow >= 0;
}

bool
fuse_multiply_integers(const int64 *left, const int64 *right, int64 *restrict out, int count)
{
#pragma GCC unroll 4
	for (int i = 0; i < count; i++)
	{
		int64 product;

		if (unlikely(pg_mul_s64_overflow(left[i], right[i], &product)))
			return false;
		out[i] = product;
	}
	return true;
}

/* The same as the next for the type integer, which saves widening and narrowing. */
static bool
add_integers32(FuseKernelRun *run)
{
	const int32 *left = fuse_operand_integers32(run, 0);
	const int32 *right = fuse_operand_integers32(run, 1);
	int32 *restrict out = run->out;
	uint32 flip = run->variant ? PG_UINT32_MAX : 0;
	uint32 overflow = 0;

	/* To subtract is to add the complement, and one. */
	for (int i = 0, count = run->count; i < count; i++)
	{
		uint32 addend = right[i] ^ flip;
		uint32 sum = left[i] + addend - flip;

		overflow |= (left[i] ^ sum) & (addend ^ sum);
		out[i] = (int32) sum;
	}
	run->narrow = true;
	return (int32) overflow >= 0;
}

/* "+", or "-" if the variant is set. */
static bool
add_integers(FuseKernelRun *run)
{
	if (run->type == INT4OID)
		return add_integers32(run);
	return fuse_add_integers(fuse_operand_integers(run, 0), fuse_operand_integers(run, 1),
							 run->variant, run->out, run->count);
}

static bool
multiply_integers(FuseKernelRun *run)
{
	return fuse_multiply_integers(fuse_operand_integers(run, 0), fuse_operand_integers(run, 1),
								  run->out, run->count);
}

/* "/", or "%" if the variant is set. */
static bool
divide_integers(FuseKernelRun *run)
{
	const int64 *left = fuse_operand_integers(run, 0);
	const int64 *right = fuse_operand_integers(run, 1);
	int64 *restrict out = run->out;
	bool remainder = run->variant;

	for (int i = 0, count = run->count; i < count; i++)
	{
		if (unlikely(right[i] == 0 || left[i] == PG_INT64_MIN))
			return false;
		out[i] = remainder ? left[i] % right[i] : left[i] / right[i];
	}
	return true;
}

/* Negation, or abs() if the variant is set. */
static bool
negate_integers(FuseKernelRun *run)
{
	const int64 *in = fuse_operand_integers(run, 0);
	int64 *restrict out = run->out;
	bool absolute = run->variant;

	for (int i = 0, count = run->count; i < count; i++)
	{
		if (unlikely(in[i] == PG_INT64_MIN))
			return false;
		out[i] = absolute && in[i] > 0 ? in[i] : -in[i];
	}
	return true;
}

/* Comparisons of whatever is stored as integers in its own order. */
static bool
compare_integers(FuseKernelRun *run)
{
	if (run->inputs[0]->rep == FUSE_REP_INT32 && run->inputs[1]->rep == FUSE_REP_INT32)
	{
		const int32 *left = fuse_operand_integers32(run, 0);
		const int32 *right = fuse_operand_integers32(run, 1);

		FUSE_COMPARE(run, left, right, FUSE_IS_LESS);
	}
	else
	{
		const int64 *left = fuse_operand_integers(run, 0);
		const int64 *right = fuse_operand_integers(run, 1);

		FUSE_COMPARE(run, left, right, FUSE_IS_LESS);
	}
	return true;
}

/* ---- Floats ---- */

/* Arithmetic, whose operator is the variant.  Infinity may be overflow, and zero underflow. */
static bool
compute_floats(FuseKernelRun *run)
{
	const double *left = fuse_operand_floats(run, 0);
	const double *right = fuse_operand_floats(run, 1);
	double *restrict out = run->out;
	int count = run->count;
	int op = run->variant;
	bool doubt = false;

	for (int i = 0; op == '+' && i < count; i++)
		out[i] = left[i] + right[i];
	for (int i = 0; op == '-' && i < count; i++)
		out[i] = left[i] - right[i];
	for (int i = 0; op == '*' && i < count; i++)
		out[i] = left[i] * right[i];
	for (int i = 0; op == '/' && i < count; i++)
		out[i] = left[i] / right[i];

	for (int i = 0; i < count; i++)
	{
		if (likely(isnormal(out[i])))
			continue;
		doubt |= isinf(out[i]) || (op == '/' && right[i] == 0) ||
				 ((op == '*' || op == '/') && out[i] == 0 && left[i] != 0 && right[i] != 0);
	}
	return !doubt;
}

/* Negation, or abs() if the variant is set. */
static bool
negate_floats(FuseKernelRun *run)
{
	const double *in = fuse_operand_floats(run, 0);
	double *restrict out = run->out;
	bool absolute = run->variant;

	for (int i = 0, count = run->count; i < count; i++)
		out[i] = absolute ? fabs(in[i]) : -in[i];
	return true;
}

/* floor(), ceil(), round() or trunc(), whose first letter is the variant. */
static bool
round_floats(FuseKernelRun *run)
{
	const double *in = fuse_operand_floats(run, 0);
	double *restrict out = run->out;
	int how = run->variant;

	for (int i = 0, count = run->count; i < count; i++)
	{
		if (how == 'r')
			out[i] = rint(in[i]);
		else
			out[i] = how == 'f' || (how == 't' && in[i] >= 0) ? floor(in[i]) : ceil(in[i]);
	}
	return true;
}

static bool
compare_floats(FuseKernelRun *run)
{
	const double *left = fuse_operand_floats(run, 0);
	const double *right = fuse_operand_floats(run, 1);

	FUSE_COMPARE(run, left, right, float8_lt);
	return true;
}

/* ---- Casts ---- */

/* From one integer type to another. */
static bool
copy_integers(FuseKernelRun *run)
{
	memcpy(run->out, fuse_operand_integers(run, 0), run->count * sizeof(int64));
	return true;
}

/* From one float type to the other. */
static bool
copy_floats(FuseKernelRun *run)
{
	memcpy(run->out, fuse_operand_floats(run, 0), run->count * sizeof(double));
	return true;
}

/* From integers to floats.  Not for bigint to real, which this would round twice. */
static bool
integers_to_floats(FuseKernelRun *run)
{
	const int64 *in = fuse_operand_integers(run, 0);
	double *restrict out = run->out;

	for (int i = 0, count = run->count; i < count; i++)
		out[i] = (double) in[i];
	return true;
}

/* From floats to integers. */
static bool
floats_to_integers(FuseKernelRun *run)
{
	const double *in = fuse_operand_floats(run, 0);
	int64 *restrict out = run->out;

	for (int i = 0, count = run->count; i < count; i++)
	{
		if (!(fabs(in[i]) < 0x1p63))
			return false;
		out[i] = (int64) rint(in[i]);
	}
	return true;
}

/* clang-format off */
#define INTEGER_OPERATORS(prefix) \
	{prefix##PL, add_integers}, {prefix##MI, add_integers, true}, \
	{prefix##MUL, multiply_integers}, {prefix##DIV, divide_integers}, \
	FUSE_COMPARISONS(prefix, compare_integers)

#define FLOAT_OPERATORS(prefix) \
	{prefix##PL, compute_floats, '+'}, {prefix##MI, compute_floats, '-'}, \
	{prefix##MUL, compute_floats, '*'}, {prefix##DIV, compute_floats, '/'}, \
	FUSE_COMPARISONS(prefix, compare_floats)

#define SIGN_FUNCTIONS(type, kernel) \
	{F_##type##UM, kernel}, {F_##type##ABS, kernel, true}, {F_ABS_##type, kernel, true}

const FuseKernel fuse_number_kernels[] = {
	INTEGER_OPERATORS(F_INT2), INTEGER_OPERATORS(F_INT24), INTEGER_OPERATORS(F_INT28),
	INTEGER_OPERATORS(F_INT4), INTEGER_OPERATORS(F_INT42), INTEGER_OPERATORS(F_INT48),
	INTEGER_OPERATORS(F_INT8), INTEGER_OPERATORS(F_INT82), INTEGER_OPERATORS(F_INT84),
	{F_INT2MOD, divide_integers, true}, {F_MOD_INT2_INT2, divide_integers, true},
	{F_INT4MOD, divide_integers, true}, {F_MOD_INT4_INT4, divide_integers, true},
	{F_INT8MOD, divide_integers, true}, {F_MOD_INT8_INT8, divide_integers, true},
	SIGN_FUNCTIONS(INT2, negate_integers), SIGN_FUNCTIONS(INT4, negate_integers),
	SIGN_FUNCTIONS(INT8, negate_integers),

	FLOAT_OPERATORS(F_FLOAT4), FLOAT_OPERATORS(F_FLOAT48),
	FLOAT_OPERATORS(F_FLOAT8), FLOAT_OPERATORS(F_FLOAT84),
	SIGN_FUNCTIONS(FLOAT4, negate_floats), SIGN_FUNCTIONS(FLOAT8, negate_floats),
	{F_FLOOR_FLOAT8, round_floats, 'f'}, {F_CEIL_FLOAT8, round_floats, 'c'},
	{F_CEILING_FLOAT8, round_floats, 'c'}, {F_ROUND_FLOAT8, round_floats, 'r'},
	{F_TRUNC_FLOAT8, round_floats, 't'},

	FUSE_COMPARISONS(F_BOOL, compare_integers), FUSE_COMPARISONS(F_DATE_, compare_integers),
	FUSE_COMPARISONS(F_TIME_, compare_integers), FUSE_COMPARISONS(F_TIMESTAMP_, compare_integers),
	FUSE_COMPARISONS(F_TIMESTAMPTZ_, compare_integers),

	{F_INT2_INT4, copy_integers}, {F_INT2_INT8, copy_integers}, {F_INT4_INT2, copy_integers},
	{F_INT4_INT8, copy_integers}, {F_INT8_INT2, copy_integers}, {F_INT8_INT4, copy_integers},
	{F_INT4_BOOL, copy_integers}, {F_FLOAT4_FLOAT8, copy_floats}, {F_FLOAT8_FLOAT4, copy_floats},
	{F_FLOAT4_INT2, integers_to_floats}, {F_FLOAT4_INT4, integers_to_floats},
	{F_FLOAT8_INT2, integers_to_floats}, {F_FLOAT8_INT4, integers_to_floats},
	{F_FLOAT8_INT8, integers_to_floats},
	{F_INT2_FLOAT4, floats_to_integers}, {F_INT2_FLOAT8, floats_to_integers},
	{F_INT4_FLOAT4, floats_to_integers}, {F_INT4_FLOAT8, floats_to_integers},
	{F_INT8_FLOAT4, floats_to_integers}, {F_INT8_FLOAT8, floats_to_integers},
	{0}
};
/* clang-format on */
