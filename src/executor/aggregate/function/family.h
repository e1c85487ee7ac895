/*
 * family.h
 *		What the families of aggregate functions share.
 *
 * A family is a kind of state with the code that works on it.  Functions that differ only in the
 * last step, as sum and avg do, are of one family.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_FUNCTION_FAMILY_H
#define FUSE_EXECUTOR_AGGREGATE_FUNCTION_FAMILY_H

#include "executor/aggregate/function/function.h"
#include "vector/values.h"

/* What a function makes of its family's state. */
typedef enum FuseResult
{
	FUSE_RESULT_STATE, /* the count or the sum itself */
	FUSE_RESULT_MIN,
	FUSE_RESULT_MAX,
	FUSE_RESULT_AVG,
	FUSE_RESULT_VAR_POP,
	FUSE_RESULT_VAR_SAMP,
	FUSE_RESULT_STDDEV_POP,
	FUSE_RESULT_STDDEV_SAMP
} FuseResult;

#define FUSE_RESULT_IS_SAMPLE(r) ((r) == FUSE_RESULT_VAR_SAMP || (r) == FUSE_RESULT_STDDEV_SAMP)
#define FUSE_RESULT_IS_ROOT(r) ((r) == FUSE_RESULT_STDDEV_POP || (r) == FUSE_RESULT_STDDEV_SAMP)

/* The rows to add: those that are selected and not NULL.  There is at least one. */
typedef struct FuseArguments
{
	FuseStates states;
	const uint32 *groups; /* NULL for group 0 */
	FuseVector vector;
	const uint16 *rows; /* NULL for the first "count" */
	int count;
	const FuseVector *all;			/* of the arguments, of which "vector" is the first */
	const FuseSelection *selection; /* with the NULL rows */
} FuseArguments;

/* The groups to finish.  The arrays start as zeros, and the vector points at them. */
typedef struct FuseOutput
{
	FuseStates states; /* from the first of them */
	const FuseSelection *selection;
	void *values;
	uint8 *nulls;
	FuseVector *vector;
} FuseOutput;

/* All of these may leave garbage in CurrentMemoryContext. */
typedef struct FuseFamily
{
	Size state_size;
	void (*add)(FuseFunction *function, const FuseArguments *input);

	/* Adds another state, whose pointers are stale.  "packed" is at what pack() made of them. */
	void (*merge)(FuseFunction *function, void *state, const void *other, const char **packed,
				  MemoryContext context);

	/* Sets the values, the NULLs and the vector's representation. */
	void (*finish)(FuseFunction *function, const FuseOutput *output);

	/* Optional: appends what a state points to. */
	void (*pack)(FuseFunction *function, const void *state, StringInfo out);

	/* Optional: sets function->extra. */
	void (*bind)(FuseFunction *function, const Aggref *call);

	/* Optional: makes the owner's states serve another function of the family too. */
	void (*share)(FuseFunction *owner, const FuseFunction *other);

	/* Optional: how many rows a state has had. */
	int64 (*rows)(const void *state);

	/*
	 * Optional: a shorter form for the states that are packed together.  The first returns false, and
	 * appends nothing, if one of them doesn't have it.  The second returns the byte after them.
	 */
	bool (*pack_short)(const FuseStates *states, const uint32 *groups, int count, StringInfo out);
	const char *(*merge_short)(const FuseStates *states, const uint32 *groups, int count,
							   const char *packed);

	bool takes_nulls; /* rows are added even if their first argument is NULL */
	bool needs_rows;  /* see fuse_function_needs_rows() */
} FuseFamily;

#define FUSE_MAX_STATE_SIZE 80

struct FuseFunction
{
	const FuseFamily *family;
	FuseResult result;
	void *extra; /* the family's own */
	MemoryContext context;
	MemoryContext scratch;
	MemoryContext results; /* what the latest results point to */
	void *values;
	uint8 *nulls;
	uint8 *display_scales;

	Oid result_type;
	List *arguments;
	const FuseFamily *shared;  /* that of the states, if they are another function's */
	struct FuseAffine *affine; /* what the argument is of the one that is added, or NULL */
	List *overflows;		   /* those of the functions that use these states, if they can fail */

	/* Of a general function. */
	const Aggref *call;
	EState *estate;
	TupleDesc desc; /* of the arguments */
	TupleDesc direct_desc;
	const FuseVector *direct;
	FuseStateStore *store; /* during pack() and merge() */
	struct FuseVectorBuilder *builder;
};

#define FUSE_STATE(states, group) ((void *) ((states).base + (group) * (states).stride))

/* One shape of FUSE_EACH_ROW. */
#define FUSE_ROW_LOOP(row_of_i, entry_of_row, ...)                                                 \
	for (int i = 0; i < count_; i++)                                                               \
	{                                                                                              \
		const int row pg_attribute_unused() = (row_of_i);                                          \
		const Size entry pg_attribute_unused() = (entry_of_row);                                   \
                                                                                                   \
		__VA_ARGS__;                                                                               \
	}

/*
 * The template of all kernels.  Runs a statement for the i-th row of the input, whose value is at
 * "entry", in a loop that is compiled for each shape: dense or selected, with a dictionary or not.
 */
#define FUSE_EACH_ROW(input, ...)                                                                  \
	do                                                                                             \
	{                                                                                              \
		const uint16 *rows_ = (input)->rows;                                                       \
		const uint32 *codes_ = (input)->vector.codes;                                              \
		const int count_ = (input)->count;                                                         \
                                                                                                   \
		if (rows_ == NULL && codes_ == NULL)                                                       \
			FUSE_ROW_LOOP(i, row, __VA_ARGS__)                                                     \
		else if (rows_ == NULL)                                                                    \
			FUSE_ROW_LOOP(i, codes_[row], __VA_ARGS__)                                             \
		else if (codes_ == NULL)                                                                   \
			FUSE_ROW_LOOP(rows_[i], row, __VA_ARGS__)                                              \
		else                                                                                       \
			FUSE_ROW_LOOP(rows_[i], codes_[row], __VA_ARGS__)                                      \
	} while (0)

/* The same with the row's "state".  Without groups that is a copy, which can be in registers. */
#define FUSE_EACH_STATE(input, State, ...)                                                         \
	do                                                                                             \
	{                                                                                              \
		const FuseStates states_ = (input)->states;                                                \
		const uint32 *groups_ = (input)->groups;                                                   \
                                                                                                   \
		if (groups_ != NULL)                                                                       \
			FUSE_EACH_ROW(input, State *state = FUSE_STATE(states_, groups_[row]); __VA_ARGS__);   \
		else                                                                                       \
		{                                                                                          \
			State only_ = *(State *) states_.base;                                                 \
			State *state = &only_;                                                                 \
                                                                                                   \
			FUSE_EACH_ROW(input, __VA_ARGS__);                                                     \
			*(State *) states_.base = only_;                                                       \
		}                                                                                          \
	} while (0)

/* Runs a statement for the "state" of each group to finish, whose result goes to "row". */
#define FUSE_EACH_RESULT(output, State, ...)                                                       \
	for (int i = 0; i < (output)->selection->count; i++)                                           \
	{                                                                                              \
		const int row = (output)->selection->rows[i];                                              \
		const State *state = FUSE_STATE((output)->states, row);                                    \
                                                                                                   \
		__VA_ARGS__;                                                                               \
	}

/*
 * When groups are few, an addition to memory often has to wait for the one before it.  Counts and
 * exact sums then keep several partial results for each group, and neighboring rows use different
 * ones.  That pays if there are many more rows than partial results.
 */
#define FUSE_LANES 4
#define FUSE_FEW_GROUPS 128

static inline bool
fuse_has_few_groups(const FuseArguments *input)
{
	return input->states.count <= FUSE_FEW_GROUPS &&
		   input->states.count * FUSE_LANES * 2 <= input->count;
}

/* The state of a row, for loops that are too slow to gain from a template. */
static inline void *
fuse_argument_state(const FuseArguments *input, int row)
{
	return FUSE_STATE(input->states, input->groups ? input->groups[row] : 0);
}

/* The i-th row, likewise. */
static inline int
fuse_argument_row(const FuseArguments *input, int i)
{
	return input->rows ? input->rows[i] : i;
}

/* Appends a run of bytes to packed states, and takes one from them. */
extern void fuse_pack_bytes(StringInfo out, FuseBytes bytes);
extern FuseBytes fuse_unpack_bytes(const char **packed);

/* A varlena with this payload, in the given context. */
extern Datum fuse_varlena_from(FuseBytes payload, MemoryContext context);

/* Makes the output a vector of bytes, all empty so far, and returns them. */
extern FuseBytes *fuse_output_bytes(const FuseOutput *output);

/* Narrows an output of int128 decimals, each of at most 38 digits, to int64 if they all fit. */
extern void fuse_output_decimals(const FuseOutput *output, int scale);

/* Computes the result of a row of states.  If passed by reference, it is in function->results. */
typedef NullableDatum (*FuseDatumResult)(FuseFunction *function, const FuseStates *states, int row);

/* Makes the output from Datums. */
extern void fuse_output_datums(FuseFunction *function, const FuseOutput *output,
							   FuseDatumResult compute);

/* The share() of a family whose states are the same for all of its functions. */
extern void fuse_share_always(FuseFunction *owner, const FuseFunction *other);

/* count.c */
extern const FuseFamily fuse_count_family;

/* sum.c */
extern const FuseFamily fuse_sum_int32_family;
extern const FuseFamily fuse_sum_int64_family;
extern const FuseFamily fuse_sum_numeric_family;
extern const FuseFamily fuse_variance_family;

/* float.c */
extern const FuseFamily fuse_sum_float4_family;
extern const FuseFamily fuse_sum_float8_family;
extern const FuseFamily fuse_float_moments_family;

/* regression.c */
extern const FuseFamily fuse_regression_family;

/* bits.c */
extern const FuseFamily fuse_bit_and_family, fuse_bit_or_family, fuse_bit_xor_family;

/* The general ones: combined.c, collected.c and variance.c */
extern const FuseFamily fuse_combined_family;
extern const FuseFamily fuse_collected_family;
extern const FuseFamily fuse_free_variance_family;

/* interval.c */
extern const FuseFamily fuse_sum_interval_family;

/* extreme.c */
extern const FuseFamily fuse_min_bool_family, fuse_max_bool_family;
extern const FuseFamily fuse_min_int32_family, fuse_max_int32_family;
extern const FuseFamily fuse_min_int64_family, fuse_max_int64_family;
extern const FuseFamily fuse_min_float4_family, fuse_max_float4_family;
extern const FuseFamily fuse_min_float8_family, fuse_max_float8_family;
extern const FuseFamily fuse_min_numeric_family, fuse_max_numeric_family;

/* ordered.c */
extern const FuseFamily fuse_ordered_family;

#endif /* FUSE_EXECUTOR_AGGREGATE_FUNCTION_FAMILY_H */
