/*
 * value.c
 *		The functions that return their argument's value in another row: lag, lead, first_value,
 *		last_value and nth_value.
 *
 * Each finds the position of that row for the whole batch, and evaluates its argument for a batch of those
 * other rows.  If the load is in memory, their columns are gathered from it.  If it is in a file, they are
 * copied to an array first.  So are the results, if they have to be mixed with defaults.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "executor/window/internal.h"
#include "vector/selection.h"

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

/* Values that have been put together from several places. */
typedef struct Copies
{
	FuseArrayWriter writer;
	FuseArrayReader reader;
} Copies;

typedef struct ValueCall
{
	Call call;
	FuseWindow *window;
	Origin origin;
	FuseExpression *value;
	FuseExpression *offset; /* NULL for 1 */
	FuseExpression *fallback;

	FuseBatch *others; /* with the input's columns; those that exist are selected */
	FuseTapeCursor *cursor;
	Copies **copies; /* of each column, and last of the results; made when they are needed */

	int64 positions[FUSE_BATCH_ROWS];
	uint8 nulls[FUSE_BATCH_ROWS];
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

/* An empty array for a column of the other rows, or for the results. */
static Copies *
start_copies(ValueCall *call, int index, Form_pg_attribute attr)
{
	if (call->copies[index] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(call));

		call->copies[index] = palloc(sizeof(Copies));
		fuse_array_writer_init(&call->copies[index]->writer, attr, false);
		fuse_array_reader_init(&call->copies[index]->reader);
		MemoryContextSwitchTo(caller);
	}
	fuse_array_clear(&call->copies[index]->writer);
	return call->copies[index];
}

/*
 * Copies a column for the selected rows from the i-th on, for as long as their positions ascend in one
 * chunk.  Sets where each has gone, and returns the index of the next.
 */
static int
copy_stretch(ValueCall *call, AttrNumber column, int i, FuseArrayWriter *writer, uint32 *places)
{
	const FuseSelection *selection = &call->others->selection;
	int64 start = call->positions[selection->rows[i]];
	uint16 wanted[FUSE_BATCH_ROWS];
	int last = 0;
	FuseBatch *batch;

	fuse_tape_reach(call->cursor, start);
	for (wanted[0] = 0; i < selection->count; i++)
	{
		int64 position = call->positions[selection->rows[i]];

		if (position < start + wanted[last] || position >= call->cursor->end)
			break;
		if (position > start + wanted[last])
			wanted[++last] = (uint16) (position - start);
		places[selection->rows[i]] = writer->array.shape.count + last;
	}
	batch = fuse_tape_read(call->cursor, start, start + wanted[last] + 1);
	fuse_array_append(writer, fuse_batch_column(batch, column), wanted, last + 1);
	return i;
}

static void
load_other(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	ValueCall *call = batch->owner;
	AttrNumber column = call->window->stored_as[attnum - 1];
	uint32 places[FUSE_BATCH_ROWS];
	FuseArrayReader *reader;

	if (fuse_tape_has_spilled(call->window->tape))
	{
		Copies *copies = start_copies(call, attnum - 1, TupleDescAttr(batch->desc, attnum - 1));

		for (int i = 0; i < batch->selection.count;)
			i = copy_stretch(call, column, i, &copies->writer, places);
		reader = &copies->reader;
		fuse_array_reader_open(reader, &copies->writer.array);
	}
	else
	{
		fuse_tape_reach(call->cursor, 0);
		for (int i = 0; i < batch->count; i++)
			places[i] = (uint32) call->positions[i];
		reader = &call->cursor->rows->columns[column - 1];
	}
	fuse_array_gather(reader, places, NULL, batch->count, &batch->selection, vector);
}

/* Evaluates an expression for some rows, and adds its values to those of the result. */
static void
copy_results(ValueCall *call, FuseExpression *expression, FuseBatch *batch,
			 const FuseSelection *selection, FuseArrayWriter *writer, uint32 *places)
{
	for (int i = 0; i < selection->count; i++)
	{
		places[selection->rows[i]] = writer->array.shape.count + i;
		call->nulls[selection->rows[i]] = false;
	}
	if (selection->count > 0)
		fuse_array_append(writer, fuse_expression_evaluate(expression, batch, selection),
						  selection->rows, selection->count);
}

static void
mix_with_defaults(ValueCall *call, FuseWindow *window)
{
	Copies *copies = start_copies(call, window->ninputs, call->call.attr);
	uint32 places[FUSE_BATCH_ROWS] = {0};
	FuseSelection outside;

	outside.count = 0;
	for (int i = 0; call->fallback != NULL && i < window->count; i++)
	{
		outside.rows[outside.count] = i;
		outside.count += call->positions[i] == NO_ROW;
	}
	copy_results(call, call->value, call->others, &call->others->selection, &copies->writer,
				 places);
	copy_results(call, call->fallback, window->result, &outside, &copies->writer, places);
	fuse_array_reader_open(&copies->reader, &copies->writer.array);
	fuse_array_gather(&copies->reader, places, call->nulls, window->count,
					  &window->result->selection, &call->call.result);
}

static void
compute(Call *base, FuseWindow *window)
{
	ValueCall *call = (ValueCall *) base;
	FuseSelection *found = &call->others->selection;

	if (call->cursor == NULL)
		call->cursor = fuse_tape_cursor(window->tape);
	find_positions(call, window);
	for (int i = 0; i < window->count; i++)
		call->nulls[i] = call->positions[i] < 0;
	fuse_batch_renew(call->others, window->count, NULL);
	fuse_selection_keep_flagged(found, call->nulls, false);
	if (found->count == 0 || (call->fallback != NULL && found->count < window->count))
	{
		mix_with_defaults(call, window);
		return;
	}

	base->result = *fuse_expression_evaluate(call->value, call->others, found);
	for (int i = 0; base->result.nulls != NULL && i < window->count; i++)
		call->nulls[i] |= base->result.nulls[i];
	if (found->count < window->count)
		base->result.nulls = call->nulls;
}

static Expr *
argument(const WindowFunc *func, int index)
{
	return index < list_length(func->args) ? list_nth(func->args, index) : NULL;
}

/* nth_value fails for an offset that is not positive. */
static bool
accepts(const WindowAgg *window, WindowFunc *func, bool may_stop)
{
	Origin origin = origin_of(func->winfnoid);

	if (origin == ORIGIN_HEAD && may_stop && contain_var_clause((Node *) argument(func, 1)))
		return false;
	return origin != ORIGIN_NONE && is_computable(argument(func, 0), may_stop) &&
		   is_computable(argument(func, 1), may_stop) && is_computable(argument(func, 2), may_stop);
}

static Call *
create(FuseWindow *window, WindowFunc *func)
{
	ValueCall *call = palloc0(sizeof(ValueCall));

	call->call.compute = compute;
	call->origin = origin_of(func->winfnoid);
	call->window = window;
	call->value = fuse_window_compile(window, argument(func, 0));
	call->others = fuse_batch_derive(window->dense->desc, load_other, call);
	call->copies = palloc0((window->ninputs + 1) * sizeof(Copies *));
	if (argument(func, 1) != NULL)
		call->offset = fuse_window_compile(window, argument(func, 1));
	if (argument(func, 2) != NULL)
		call->fallback = fuse_window_compile(window, argument(func, 2));
	window->needs |= call->origin >= ORIGIN_HEAD ? NEEDS_FRAME : NEEDS_STARTS | NEEDS_ENDS;
	return &call->call;
}

const CallFamily fuse_window_values = {accepts, create};
