/*
 * value.c
 *		The functions that return their argument's value in another row: lag, lead, first_value,
 *		last_value and nth_value.
 *
 * Each finds the position of that row for the whole batch.  If the load is in memory, the values are then
 * gathered from it.  If it is in a file, or some rows get a default, they are copied to an array first.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "executor/window/internal.h"

/* In place of a position. */
#define NO_ROW (-1)	   /* the result is the default */
#define NO_OFFSET (-2) /* it is NULL */

typedef enum Origin
{
	ORIGIN_NONE,
	ORIGIN_BEFORE, /* the current row */
	ORIGIN_AFTER,
	ORIGIN_HEAD, /* of the frame */
	ORIGIN_TAIL
} Origin;

typedef struct ValueCall
{
	Call call;
	Origin origin;
	AttrNumber column;
	FuseExpression *offset; /* NULL for 1 */
	FuseExpression *fallback;

	/* Made for the first rows. */
	FuseTapeCursor *cursor;
	FuseArrayWriter copies;
	FuseArrayReader reader;

	int64 positions[FUSE_BATCH_ROWS];
	uint32 rows[FUSE_BATCH_ROWS]; /* of the array that is gathered from */
	uint8 missing[FUSE_BATCH_ROWS];
} ValueCall;

static Origin
origin_of(Oid function)
{
	switch (function)
	{
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return ORIGIN_BEFORE;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return ORIGIN_AFTER;
		case F_FIRST_VALUE:
		case F_NTH_VALUE:
			return ORIGIN_HEAD;
		case F_LAST_VALUE:
			return ORIGIN_TAIL;
		default:
			return ORIGIN_NONE;
	}
}

static inline int64
position_within(int64 position, int64 start, int64 end)
{
	return position | -(int64) ((position < start) | (position >= end));
}

static inline int64
find_position(const FuseWindow *window, Origin origin, int i, int64 offset)
{
	if (origin == ORIGIN_BEFORE || origin == ORIGIN_AFTER)
		return position_within(window->first + i + (origin == ORIGIN_AFTER ? offset : -offset),
							   window->partitions.start[i], window->partitions.end[i]);
	if (offset <= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_ARGUMENT_FOR_NTH_VALUE),
				errmsg("argument of nth_value must be greater than zero"));
	return position_within(origin == ORIGIN_HEAD ? window->head[i] + offset - 1
												 : window->tail[i] - 1,
						   window->head[i], window->tail[i]);
}

static void
find_positions(ValueCall *call, FuseWindow *window)
{
	const FuseVector *offsets;

	if (call->offset == NULL)
	{
		for (int i = 0; i < window->count; i++)
			call->positions[i] = find_position(window, call->origin, i, 1);
		return;
	}
	offsets = fuse_expression_evaluate(call->offset, window->result, &window->result->selection);
	for (int i = 0; i < window->count; i++)
		call->positions[i] =
			fuse_row_is_null(offsets, i)
				? NO_OFFSET
				: find_position(window, call->origin, i, fuse_row_integer(offsets, i));
}

/* Copies the values for the rows from the i-th on, while they ascend in a chunk.  Returns the next. */
static int
copy_stretch(ValueCall *call, int i, int count)
{
	int64 start = call->positions[i];
	FuseBatch *batch = fuse_tape_read(call->cursor, start, PG_INT64_MAX);
	uint16 wanted[FUSE_BATCH_ROWS] = {0};
	int last = 0;

	for (; i < count; i++)
	{
		int64 row = call->positions[i] - start;

		if (call->missing[i])
			continue;
		if (row < wanted[last] || row >= batch->count)
			break;
		if (row > wanted[last])
			wanted[++last] = (uint16) row;
		call->rows[i] = call->copies.array.shape.count + last;
	}
	batch = fuse_tape_read(call->cursor, start, start + wanted[last] + 1);
	fuse_array_append(&call->copies, fuse_batch_column(batch, call->column), wanted, last + 1);
	return i;
}

static void
copy_defaults(ValueCall *call, FuseWindow *window)
{
	FuseSelection outside;

	outside.count = 0;
	for (int i = 0; i < window->count; i++)
	{
		if (call->positions[i] != NO_ROW)
			continue;
		call->rows[i] = call->copies.array.shape.count + outside.count;
		call->missing[i] = false;
		outside.rows[outside.count++] = i;
	}
	if (outside.count > 0)
		fuse_array_append(&call->copies,
						  fuse_expression_evaluate(call->fallback, window->result, &outside),
						  outside.rows, outside.count);
}

/* Puts the values in an array, sets the rows, and returns a reader of it. */
static FuseArrayReader *
locate_values(ValueCall *call, FuseWindow *window)
{
	if (call->fallback == NULL && !fuse_tape_has_spilled(window->tape))
	{
		fuse_tape_reach(call->cursor, 0);
		for (int i = 0; i < window->count; i++)
			call->rows[i] = (uint32) Max(call->positions[i], 0);
		return &call->cursor->rows->columns[call->column - 1];
	}

	fuse_array_clear(&call->copies);
	memset(call->rows, 0, window->count * sizeof(uint32));
	for (int i = 0; i < window->count;)
		i = call->missing[i] ? i + 1 : copy_stretch(call, i, window->count);
	if (call->fallback != NULL)
		copy_defaults(call, window);
	fuse_array_reader_open(&call->reader, &call->copies.array);
	return &call->reader;
}

static void
compute(Call *base, FuseWindow *window)
{
	ValueCall *call = (ValueCall *) base;

	if (call->cursor == NULL)
	{
		call->cursor = fuse_tape_cursor(window->tape);
		fuse_array_writer_init(&call->copies, base->attr, false);
		fuse_array_reader_init(&call->reader);
	}
	find_positions(call, window);
	for (int i = 0; i < window->count; i++)
		call->missing[i] = call->positions[i] < 0;
	fuse_array_gather(locate_values(call, window), call->rows, call->missing, window->count,
					  &window->result->selection, &base->result);
}

static Expr *
argument(const WindowFunc *func, int index)
{
	return index < list_length(func->args) ? list_nth(func->args, index) : NULL;
}

/* The value is computed for every row, also for those that no other row asks for. */
static bool
accepts(const WindowAgg *window, WindowFunc *func, bool may_stop)
{
	Origin origin = origin_of(func->winfnoid);

	if (origin == ORIGIN_HEAD && may_stop && contain_var_clause((Node *) argument(func, 1)))
		return false;
	return origin != ORIGIN_NONE && is_computable(argument(func, 0), true) &&
		   is_computable(argument(func, 1), may_stop) && is_computable(argument(func, 2), may_stop);
}

static Call *
create(FuseWindow *window, WindowFunc *func)
{
	ValueCall *call = palloc0(sizeof(ValueCall));

	call->call.compute = compute;
	call->origin = origin_of(func->winfnoid);
	call->column = fuse_window_store(window, argument(func, 0), 0);
	if (argument(func, 1) != NULL)
		call->offset = fuse_window_compile(window, argument(func, 1));
	if (argument(func, 2) != NULL)
		call->fallback = fuse_window_compile(window, argument(func, 2));
	window->needs |= call->origin >= ORIGIN_HEAD ? NEEDS_FRAME : NEEDS_STARTS | NEEDS_ENDS;
	return &call->call;
}

const CallFamily fuse_window_values = {accepts, create};
