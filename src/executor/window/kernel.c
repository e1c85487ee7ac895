/*
 * kernel.c
 *		Computes count over frames, and sum, avg, min and max of integers and decimals.
 *
 * Values are read where they lie on the tape, and worked on as 128-bit integers of the largest scale so
 * far.  A sum is shown at the largest display scale in its frame, so the last row with that scale can't
 * leave it.  Nor can the row of a minimum or a maximum.  Of equal ones that is the latest, as in
 * PostgreSQL.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "executor/window/aggregate.h"
#include "vector/decimal.h"
#include "vector/type.h"

typedef enum Kind
{
	KIND_NONE,
	KIND_COUNT,
	KIND_SUM,
	KIND_AVG,
	KIND_MIN,
	KIND_MAX
} Kind;

/* The operands in the chunk that a cursor holds. */
typedef struct Source
{
	int64 first;
	uint64 count;
	const char *values;
	int width;
	int scale;
	const uint8 *nulls; /* each of these may be NULL */
	const uint8 *filter;
	const uint8 *display_scales;
} Source;

typedef struct State
{
	Kernel *kernel;
	int128 value; /* the sum, or the best */
	int64 rows;
	int scale;
	int display_scale;
	int64 shown; /* a sum's rows with that display scale, or the position of the best */
} State;

struct Kernel
{
	Kind kind;
	FuseRep rep; /* of the result; FUSE_REP_BYTES for a numeric */
	const Operands *operands;
	Source entering;
	Source leaving;
	State state;
	bool has_failed;

	/* Each result is its value times 10^-scale. */
	int128 values[FUSE_BATCH_ROWS];
	int64 narrow[FUSE_BATCH_ROWS];
	uint8 scales[FUSE_BATCH_ROWS];
	uint8 display_scales[FUSE_BATCH_ROWS];
	uint8 nulls[FUSE_BATCH_ROWS];
};

static Kind
kind_of(const WindowFunc *func)
{
	FuseOrder order = fuse_column_type(func->wintype)->order;
	Oid first;

	switch (func->winfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return KIND_COUNT;
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
			return KIND_SUM;
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			return KIND_AVG;
		default:
			first = fuse_window_sort_operator(func->winfnoid);
			if (!OidIsValid(first) || (order != FUSE_ORDER_INTEGER && order != FUSE_ORDER_DECIMAL))
				return KIND_NONE;
			return first == lookup_type_cache(func->wintype, TYPECACHE_LT_OPR)->lt_opr ? KIND_MIN
																					   : KIND_MAX;
	}
}

bool
fuse_window_has_kernel(const WindowFunc *func)
{
	return kind_of(func) != KIND_NONE;
}

Kernel *
fuse_window_kernel_create(const WindowFunc *func, const Operands *operands)
{
	Kernel *kernel = palloc0(sizeof(Kernel));

	kernel->kind = kind_of(func);
	kernel->rep = fuse_column_type(func->wintype)->rep;
	kernel->operands = operands;
	return kernel;
}

/* ---- Reading ---- */

/* The codes of numerics that are bytes are read as if they were values, until the failure is noticed. */
static pg_noinline void
open_chunk(Kernel *kernel, Source *source, int64 position)
{
	const Operands *operands = kernel->operands;
	FuseTapeCursor *cursor = source == &kernel->entering ? operands->entering : operands->leaving;
	const FuseArray *array;

	fuse_tape_reach(cursor, position);
	*source = (Source){.first = cursor->first, .count = cursor->end - cursor->first};
	if (operands->filter != 0)
		source->filter = (const uint8 *) cursor->rows->arrays[operands->filter - 1].values;
	if (operands->count == 0)
		return;
	array = &cursor->rows->arrays[operands->arguments[0] - 1];
	source->values = array->values;
	source->width = fuse_array_width(array->shape.format.rep);
	source->scale = Max(array->shape.format.scale, 0);
	source->nulls = array->shape.format.has_nulls ? array->nulls : NULL;
	source->display_scales = array->shape.format.mixed ? array->display_scales : NULL;
	kernel->has_failed |= array->shape.format.rep == FUSE_REP_BYTES && kernel->kind != KIND_COUNT;
}

/* Finds a position's row in a source, and returns whether the aggregate takes it. */
static pg_attribute_always_inline bool
find_row(Kernel *kernel, Source *source, int64 position, Size *row)
{
	if (unlikely((uint64) (position - source->first) >= source->count))
		open_chunk(kernel, source, position);
	*row = position - source->first;
	return (source->nulls == NULL || !source->nulls[*row]) &&
		   (source->filter == NULL || source->filter[*row]);
}

static pg_noinline int128
scale_up(Kernel *kernel, int128 value, int digits)
{
	kernel->has_failed |= !fuse_decimal_scale_up(value, digits, &value);
	return value;
}

/* A row's value at the state's scale, which it may raise. */
static pg_attribute_always_inline int128
read_value(State *state, const Source *source, Size row)
{
	int128 value;

	Assert(source->values != NULL);
	value = source->width == sizeof(int64)	  ? ((const int64 *) source->values)[row]
			: source->width == sizeof(int32)  ? ((const int32 *) source->values)[row]
			: source->width == sizeof(int128) ? ((const int128 *) source->values)[row]
											  : source->values[row];

	if (likely(source->scale == state->scale))
		return value;
	if (source->scale < state->scale)
		return scale_up(state->kernel, value, state->scale - source->scale);
	state->value = scale_up(state->kernel, state->value, source->scale - state->scale);
	state->scale = source->scale;
	return value;
}

static inline int
read_display_scale(const Source *source, Size row)
{
	return source->display_scales != NULL ? source->display_scales[row] : source->scale;
}

/* ---- Steps ---- */

static pg_attribute_always_inline void
clear(void *arg)
{
	State *state = arg;

	state->value = state->rows = state->shown = state->display_scale = 0;
}

static pg_attribute_always_inline void
set_result(Kernel *kernel, int row, int128 value, int scale, int display_scale, bool isnull)
{
	kernel->values[row] = value;
	kernel->scales[row] = scale;
	kernel->display_scales[row] = display_scale;
	kernel->nulls[row] = isnull;
}

static pg_attribute_always_inline void
finish(void *arg, int row)
{
	State *state = arg;

	set_result(state->kernel, row, state->value, state->scale, state->display_scale,
			   state->rows == 0);
}

static pg_attribute_always_inline void
repeat(void *arg, int row)
{
	Kernel *kernel = ((State *) arg)->kernel;

	set_result(kernel, row, kernel->values[row - 1], kernel->scales[row - 1],
			   kernel->display_scales[row - 1], kernel->nulls[row - 1]);
}

static pg_attribute_always_inline void
count_add(void *arg, int64 position)
{
	State *state = arg;
	Size row;

	state->rows += find_row(state->kernel, &state->kernel->entering, position, &row);
}

static pg_attribute_always_inline bool
count_remove(void *arg, int64 position)
{
	State *state = arg;
	Size row;

	state->rows -= find_row(state->kernel, &state->kernel->leaving, position, &row);
	return true;
}

static pg_attribute_always_inline void
count_finish(void *arg, int row)
{
	State *state = arg;

	set_result(state->kernel, row, state->rows, 0, 0, false);
}

static pg_attribute_always_inline void
sum_add(void *arg, int64 position)
{
	State *state = arg;
	Source *source = &state->kernel->entering;
	int display_scale;
	int128 value;
	Size row;

	if (!find_row(state->kernel, source, position, &row))
		return;
	value = read_value(state, source, row);
	if (unlikely(__builtin_add_overflow(state->value, value, &state->value)))
		state->kernel->has_failed = true;
	display_scale = read_display_scale(source, row);
	state->shown = display_scale > state->display_scale ? 0 : state->shown;
	state->display_scale = Max(state->display_scale, display_scale);
	state->shown += display_scale == state->display_scale;
	state->rows++;
}

static pg_attribute_always_inline bool
sum_remove(void *arg, int64 position)
{
	State *state = arg;
	Source *source = &state->kernel->leaving;
	int128 value;
	Size row;

	if (!find_row(state->kernel, source, position, &row))
		return true;
	value = read_value(state, source, row);
	if (unlikely(__builtin_sub_overflow(state->value, value, &state->value)))
		state->kernel->has_failed = true;
	state->shown -= read_display_scale(source, row) == state->display_scale;
	if (--state->rows == 0)
		clear(state);
	return state->rows == 0 || state->shown > 0;
}

static pg_attribute_always_inline void
avg_finish(void *arg, int row)
{
	State *state = arg;
	int128 sum = state->value;
	int128 average = 0;
	int scale = 0;

	if (state->scale > state->display_scale)
		sum /= fuse_powers_of_ten[state->scale - state->display_scale];
	if (state->rows > 0 &&
		(fuse_decimal_magnitude(sum) >= (uint128) fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS] ||
		 !fuse_decimal_divide(sum, state->display_scale, state->rows, 0, &average, &scale)))
		state->kernel->has_failed = true;
	set_result(state->kernel, row, average, scale, scale, state->rows == 0);
}

static pg_attribute_always_inline void
best_add(State *state, int64 position, bool is_max)
{
	Source *source = &state->kernel->entering;
	int128 value;
	Size row;

	if (!find_row(state->kernel, source, position, &row))
		return;
	value = read_value(state, source, row);
	if (state->rows > 0 && (is_max ? value < state->value : value > state->value))
		return;
	state->value = value;
	state->display_scale = read_display_scale(source, row);
	state->shown = position;
	state->rows = 1;
}

static pg_attribute_always_inline void
min_add(void *state, int64 position)
{
	best_add(state, position, false);
}

static pg_attribute_always_inline void
max_add(void *state, int64 position)
{
	best_add(state, position, true);
}

static pg_attribute_always_inline bool
best_remove(void *arg, int64 position)
{
	State *state = arg;

	return state->rows == 0 || position != state->shown;
}

static const Steps count_steps = {clear, count_add, count_remove, count_finish, repeat};
static const Steps sum_steps = {clear, sum_add, sum_remove, finish, repeat};
static const Steps avg_steps = {clear, sum_add, sum_remove, avg_finish, repeat};
static const Steps min_steps = {clear, min_add, best_remove, finish, repeat};
static const Steps max_steps = {clear, max_add, best_remove, finish, repeat};

/* ---- Results ---- */

#define NARROW(type)                                                                               \
	for (int i = 0; i < count; i++)                                                                \
	((type *) kernel->narrow)[i] = (type) kernel->values[i]

static void
narrow_results(Kernel *kernel, FuseVector *result)
{
	int count = result->count;

	if (fuse_rep_width(result->rep) == sizeof(int64))
		NARROW(int64);
	else if (fuse_rep_width(result->rep) == sizeof(int32))
		NARROW(int32);
	else
		NARROW(uint8);
	result->values = kernel->narrow;
}

/* Brings the results to one scale, and chooses their representation. */
static void
make_decimals(Kernel *kernel, FuseVector *result)
{
	int count = result->count;
	uint8 scale = 0;
	uint8 is_mixed = 0;
	uint128 largest = 0;

	for (int i = 0; i < count; i++)
		scale = Max(scale, kernel->scales[i]);
	for (int i = 0; i < count; i++)
		is_mixed |= (kernel->display_scales[i] != scale) & !kernel->nulls[i];
	for (int i = 0; is_mixed && i < count; i++)
		kernel->has_failed |= !fuse_decimal_scale_up(kernel->values[i], scale - kernel->scales[i],
													 &kernel->values[i]);
	for (int i = 0; i < count; i++)
	{
		uint128 magnitude = fuse_decimal_magnitude(kernel->values[i]);

		largest = Max(largest, magnitude);
	}

	kernel->has_failed |= largest >= (uint128) fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS];
	result->scale = scale;
	result->display_scales = is_mixed ? kernel->display_scales : NULL;
	result->rep = largest < (uint128) fuse_powers_of_ten[FUSE_DECIMAL64_DIGITS] &&
						  scale <= FUSE_DECIMAL64_DIGITS
					  ? FUSE_REP_DECIMAL64
					  : FUSE_REP_DECIMAL128;
}

bool
fuse_window_kernel_run(Kernel *kernel, Span *span, const FuseWindow *window, FuseVector *result)
{
	State state = kernel->state;

	if (window->first == 0)
	{
		state = (State){kernel};
		kernel->entering.count = kernel->leaving.count = 0;
		kernel->has_failed = false;
	}
	if (kernel->kind == KIND_COUNT)
		slide(&count_steps, &state, span, window);
	else if (kernel->kind == KIND_SUM)
		slide(&sum_steps, &state, span, window);
	else if (kernel->kind == KIND_AVG)
		slide(&avg_steps, &state, span, window);
	else if (kernel->kind == KIND_MIN)
		slide(&min_steps, &state, span, window);
	else
		slide(&max_steps, &state, span, window);
	kernel->state = state;
	if (kernel->has_failed)
		return false;

	*result = (FuseVector){.rep = kernel->rep, .count = window->count, .values = kernel->values};
	if (memchr(kernel->nulls, 1, window->count) != NULL)
		result->nulls = kernel->nulls;
	if (kernel->rep == FUSE_REP_BYTES)
		make_decimals(kernel, result);
	if (result->rep != FUSE_REP_DECIMAL128)
		narrow_results(kernel, result);
	return !kernel->has_failed;
}
