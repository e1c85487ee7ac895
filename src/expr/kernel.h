/*
 * kernel.h
 *		Kernels: loops that do the work of a strict built-in function for many rows.
 *
 * A kernel sees dense arrays, which may include rows that are NULL or not selected.  So it raises
 * no error: on overflow or any doubt it returns false, and PostgreSQL's function gets the selected
 * rows.
 *
 * A kernel that takes or returns strings is the exception, since those cost too much to waste.  It
 * sees only the rows that count, and what it allocates lasts as long as its result.
 */
#ifndef FUSE_EXPR_KERNEL_H
#define FUSE_EXPR_KERNEL_H

#include "vector/vector.h"

#define FUSE_KERNEL_ARGS 3

/* The dense form of an argument.  Private. */
typedef struct FuseOperand
{
	void *values;
	uint64 constant_id; /* of the constant that fills it, or 0 */
	FuseRep rep;
	int scale;
} FuseOperand;

typedef struct FuseKernelRun
{
	int variant; /* from the kernel's entry */
	Oid type;	 /* of the result */
	Oid collation;
	int count;
	int nargs;
	const FuseVector *inputs[FUSE_KERNEL_ARGS];
	bool constant[FUSE_KERNEL_ARGS];

	/*
	 * The result.  Booleans are uint8, other integers int64, and floats double: they are checked
	 * against their type's range afterward.  A kernel of numerics sets the other fields too.
	 */
	void *out;
	FuseRep rep;
	int scale;
	uint8 *display_scales;
	bool has_display_scales;
	bool narrow; /* the kernel has written int32 instead, and checked the range itself */

	MemoryContext context;
	void *state; /* for the kernel to keep, in that context */
	void *cache; /* likewise */

	/* Private. */
	const uint16 *rows; /* NULL for all */
	FuseOperand operands[FUSE_KERNEL_ARGS];
} FuseKernelRun;

typedef struct FuseKernel
{
	Oid function;
	bool (*run)(FuseKernelRun *run);
	int variant;
} FuseKernel;

/* The allow-list, in parts that end with a zeroed entry. */
extern const FuseKernel fuse_number_kernels[];
extern const FuseKernel fuse_decimal_kernels[];
extern const FuseKernel fuse_time_kernels[];
extern const FuseKernel fuse_text_kernels[];

/* The variant of a comparison is the set of outcomes that make it true. */
#define FUSE_LESS 1
#define FUSE_EQUAL 2
#define FUSE_GREATER 4

/* clang-format off */
#define FUSE_COMPARISONS(prefix, kernel) \
	{prefix##LT, kernel, FUSE_LESS}, {prefix##LE, kernel, FUSE_LESS | FUSE_EQUAL}, \
	{prefix##EQ, kernel, FUSE_EQUAL}, {prefix##NE, kernel, FUSE_LESS | FUSE_GREATER}, \
	{prefix##GT, kernel, FUSE_GREATER}, {prefix##GE, kernel, FUSE_GREATER | FUSE_EQUAL}
/* clang-format on */

/*
 * The body of a comparison of two arrays, whose order "less" gives.  Each loop has one test, which
 * vector registers can do.
 */
#define FUSE_COMPARE(run, left, right, less)                                                       \
	do                                                                                             \
	{                                                                                              \
		uint8 *restrict out = (run)->out;                                                          \
		uint8 inverted = ((run)->variant & FUSE_EQUAL) != 0;                                       \
		int outcomes = inverted ? ~(run)->variant : (run)->variant;                                \
		int count = (run)->count;                                                                  \
                                                                                                   \
		if (!(outcomes & FUSE_GREATER))                                                            \
			for (int i = 0; i < count; i++)                                                        \
				out[i] = less((left)[i], (right)[i]) ^ inverted;                                   \
		else if (!(outcomes & FUSE_LESS))                                                          \
			for (int i = 0; i < count; i++)                                                        \
				out[i] = less((right)[i], (left)[i]) ^ inverted;                                   \
		else                                                                                       \
			for (int i = 0; i < count; i++)                                                        \
				out[i] = (less((left)[i], (right)[i]) | less((right)[i], (left)[i])) ^ inverted;   \
	} while (0)
#define FUSE_IS_LESS(a, b) ((a) < (b))

/* An argument of any integer representation. */
extern const int64 *fuse_operand_integers(FuseKernelRun *run, int arg);

/* One of FUSE_REP_INT32, as it is. */
extern const int32 *fuse_operand_integers32(FuseKernelRun *run, int arg);

extern const double *fuse_operand_floats(FuseKernelRun *run, int arg);
extern const FuseBytes *fuse_operand_bytes(FuseKernelRun *run, int arg);

/* A numeric at its own scale or a larger one; NULL unless it is decimals that fit. */
extern const int64 *fuse_operand_decimals64(FuseKernelRun *run, int arg, int scale);
extern const int128 *fuse_operand_decimals128(FuseKernelRun *run, int arg, int scale);

/* The display scale of a decimal argument's i-th value. */
static inline int
fuse_operand_display_scale(const FuseKernelRun *run, int arg, int i)
{
	const FuseVector *vector = run->inputs[arg];

	if (vector->display_scales == NULL)
		return vector->scale;
	return vector->display_scales[run->rows ? run->rows[i] : i];
}

/*
 * Whether values lie in a range around zero.  If it is over 2^63 wide, its ends may count as out.
 */
static inline bool
fuse_all_within(const int64 *values, int count, int64 low, int64 high)
{
	uint64 signs = 0;

	for (int i = 0; i < count; i++)
		signs |= ((uint64) values[i] - low) | (high - (uint64) values[i]);
	return (int64) signs >= 0;
}

/* Kernels of integers that also serve dates, times and decimals. */
extern bool fuse_add_integers(const int64 *left, const int64 *right, bool subtract,
							  int64 *restrict out, int count);
extern bool fuse_multiply_integers(const int64 *left, const int64 *right, int64 *restrict out,
								   int count);

#endif /* FUSE_EXPR_KERNEL_H */
