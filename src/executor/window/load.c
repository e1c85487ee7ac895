/*
 * load.c
 *		Takes the input's rows, flags those that start a partition or a peer group, and keeps them for as
 *		long as the calls need them.
 *
 * A staged batch has the flags, the columns that are used later, and the operands of aggregates.  If no
 * call looks at other rows, the staged batches are the current rows.  Otherwise they go to a tape, one load
 * at a time: a few batches' worth of whole partitions.  A load stays in the cache if partitions are small,
 * and goes to a file if one is too large for work_mem.  The calls read it through cursors, and so needn't
 * know which.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "executor/window/internal.h"
#include "vector/gather.h"
#include "vector/selection.h"
#include "vector/values.h"

/* A load ends with the first batch past so many rows in which a partition ends. */
#define LOAD_ROWS (3 * FUSE_BATCH_ROWS)

#define MIN_CHUNK_BYTES ((Size) 4 * 1024)
#define MAX_CHUNK_BYTES ((Size) 256 * 1024)

/* ---- What is kept ---- */

static FuseExpression *
compile(FuseWindow *window, Expr *expr)
{
	window->expressions =
		lappend(window->expressions, fuse_expression_compile(expr, &window->op.css.ss.ps));
	return llast(window->expressions);
}

FuseExpression *
fuse_window_compile(FuseWindow *window, Expr *expr)
{
	fuse_window_store_columns(window, (Node *) expr, OUTER_VAR);
	return compile(window, expr);
}

static AttrNumber
add_stored(FuseWindow *window, Expr *expr, AttrNumber filter)
{
	Stored *stored = palloc0(sizeof(Stored));

	stored->expr = expr;
	stored->filter = filter;
	if (expr != NULL && !IsA(expr, Var))
		stored->expression = compile(window, expr);
	if (expr == NULL || filter != 0)
		stored->flags = palloc0(FUSE_BATCH_ROWS);
	window->stored = lappend(window->stored, stored);
	return (AttrNumber) list_length(window->stored);
}

/* A column of the input needs no filter: there is nothing to evaluate. */
AttrNumber
fuse_window_store(FuseWindow *window, Expr *expr, AttrNumber filter)
{
	ListCell *cell;

	if (IsA(expr, Var))
	{
		AttrNumber *known = &window->stored_as[((Var *) expr)->varattno - 1];

		return *known = *known != 0 ? *known : add_stored(window, expr, 0);
	}
	foreach(cell, window->stored)
	{
		const Stored *stored = lfirst(cell);

		if (stored->filter == filter && equal(stored->expr, expr))
			return (AttrNumber) (foreach_current_index(cell) + 1);
	}
	return add_stored(window, expr, filter);
}

void
fuse_window_store_columns(FuseWindow *window, Node *expr, int varno)
{
	Bitmapset *used = NULL;

	pull_varattnos(expr, varno, &used);
	for (int i = 0; i < window->ninputs; i++)
	{
		if (bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, used))
			fuse_window_store(
				window, list_nth_node(TargetEntry, window->plan->plan.targetlist, i)->expr, 0);
	}
}

/* ---- Staging ---- */

static void
load_dense(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseWindow *window = batch->owner;
	FuseGatherSpace **space = &window->spaces[attnum - 1];

	if (*space == NULL)
		*space = fuse_gather_space_create(window->op.css.ss.ps.state->es_query_cxt);
	*vector = fuse_gather(fuse_batch_column(window->sparse, attnum), window->sparse->selection.rows,
						  batch->count, *space);
}

/* Evaluates an argument for the rows that pass its filter. */
static void
load_filtered(FuseWindow *window, const Stored *stored, FuseVector *vector)
{
	FuseSelection passed;

	fuse_selection_fill(&passed, window->staged->count, NULL);
	fuse_selection_keep_true(&passed, fuse_batch_column(window->staged, stored->filter));
	*vector = *fuse_expression_evaluate(stored->expression, window->incoming, &passed);
	memset(stored->flags, 1, window->staged->count);
	for (int i = 0; i < passed.count; i++)
		stored->flags[passed.rows[i]] = fuse_row_is_null(vector, passed.rows[i]);
	vector->nulls = stored->flags;
}

static void
load_staged(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseWindow *window = batch->owner;
	const Stored *stored = list_nth(window->stored, attnum - 1);
	FuseBatch *incoming = window->incoming;

	if (incoming->selection.count > batch->selection.count)
		fuse_selection_slice(&incoming->selection, &batch->selection, 0, batch->selection.count);
	if (stored->expr == NULL)
		*vector =
			(FuseVector){.rep = FUSE_REP_BOOL, .count = batch->count, .values = stored->flags};
	else if (stored->expression == NULL)
		*vector = *fuse_batch_column(incoming, castNode(Var, stored->expr)->varattno);
	else if (stored->filter == 0)
		*vector = *fuse_expression_evaluate(stored->expression, incoming, &incoming->selection);
	else
		load_filtered(window, stored, vector);
}

static uint8 *
staged_flags(const FuseWindow *window, AttrNumber attnum)
{
	return ((Stored *) list_nth(window->stored, attnum - 1))->flags;
}

/* Stages the input's next batch, without gaps between its rows.  False if there is none. */
static bool
stage_batch(FuseWindow *window)
{
	FuseBatch *batch = fuse_input_next(window->input);
	uint8 *partitions = staged_flags(window, STORED_FIRST_OF_PARTITION);
	uint8 *peers = staged_flags(window, STORED_FIRST_OF_PEERS);

	if (batch == NULL)
		return false;
	if (batch->selection.count < batch->count)
	{
		window->sparse = batch;
		fuse_batch_renew(window->dense, batch->selection.count, NULL);
		batch = window->dense;
	}
	fuse_breaks_find(window->partition_breaks, batch, memset(partitions, 0, batch->count));
	if (window->needs & NEEDS_PEERS)
		fuse_breaks_find(window->peer_breaks, batch, memcpy(peers, partitions, batch->count));

	window->incoming = batch;
	window->nloaded = 0;
	fuse_batch_renew(window->staged, batch->count, NULL);
	return true;
}

/* ---- Loads ---- */

/* The staged row before which the load should end, or -1 if it should go on past them all. */
static int
find_end_of_load(const FuseWindow *window)
{
	const uint8 *is_first = staged_flags(window, STORED_FIRST_OF_PARTITION);
	int row = window->staged->count - 1;

	if (fuse_tape_rows(window->tape) < LOAD_ROWS && !fuse_tape_has_spilled(window->tape) &&
		fuse_tape_memory(window->tape) < window->load_bytes)
		return -1;
	while (row >= 0 && !is_first[row])
		row--;
	return row;
}

/* False if there are no more rows. */
static bool
load_partitions(FuseWindow *window)
{
	FuseBatch *staged = window->staged;
	int end = -1;

	fuse_tape_clear(window->tape);
	while (end < 0 && (window->nloaded < staged->count || stage_batch(window)))
	{
		int from = window->nloaded;

		end = find_end_of_load(window);
		window->nloaded = end < 0 ? staged->count : end;
		fuse_tape_add(window->tape, staged, staged->selection.rows + from, window->nloaded - from);
		fuse_operator_note_memory(&window->op, fuse_tape_memory(window->tape));
	}
	fuse_tape_end_writing(window->tape);
	window->first = 0;
	return fuse_tape_rows(window->tape) > 0;
}

bool
fuse_window_advance(FuseWindow *window)
{
	window->first += window->count;
	window->count = 0;
	if (window->tape == NULL)
		window->rows = stage_batch(window) ? window->staged : NULL;
	else if (window->first < fuse_tape_rows(window->tape) || load_partitions(window))
		window->rows = fuse_tape_read(window->cursor, window->first, fuse_tape_rows(window->tape));
	else
		window->rows = NULL;
	if (window->rows == NULL)
		return false;

	window->count = window->rows->count;
	window->partitions.is_first =
		fuse_batch_column(window->rows, STORED_FIRST_OF_PARTITION)->values;
	window->peers.is_first = fuse_batch_column(window->rows, STORED_FIRST_OF_PEERS)->values;
	return true;
}

void
fuse_window_forget_rows(FuseWindow *window)
{
	if (window->tape != NULL)
		fuse_tape_clear(window->tape);
	fuse_breaks_reset(window->partition_breaks);
	fuse_breaks_reset(window->peer_breaks);
	window->first = window->count = 0;
	window->nloaded = window->staged->count;
}

/* ---- Starting ---- */

void
fuse_window_open_input(FuseWindow *window, int eflags)
{
	const WindowAgg *plan = window->plan;
	TupleDesc desc;

	window->input = fuse_input_begin(&window->op, outerPlan(plan), eflags);
	desc = ExecGetResultType(fuse_input_node(window->input));
	window->ninputs = desc->natts;
	window->stored_as = palloc0(desc->natts * sizeof(AttrNumber));
	window->spaces = palloc0(desc->natts * sizeof(FuseGatherSpace *));
	window->dense = fuse_batch_derive(desc, load_dense, window);
	window->partition_breaks = fuse_breaks_create(desc, plan->partNumCols, plan->partColIdx,
												  plan->partOperators, plan->partCollations);
	window->peer_breaks = fuse_breaks_create(desc, plan->ordNumCols, plan->ordColIdx,
											 plan->ordOperators, plan->ordCollations);
	add_stored(window, NULL, 0);
	add_stored(window, NULL, 0);
}

/* Each call has at most two cursors and a copy of some values, and the window has three and a writer. */
void
fuse_window_plan_loads(FuseWindow *window)
{
	Size limit = (Size) work_mem * 1024;
	Size chunk_bytes = limit / 4 / (2 * list_length(window->calls) + 5);
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, window->stored)
	{
		Expr *expr = ((Stored *) lfirst(cell))->expr;

		exprs = lappend(exprs, expr != NULL ? (Node *) expr : makeBoolConst(false, false));
	}
	window->staged = fuse_batch_derive(ExecTypeFromExprList(exprs), load_staged, window);
	if ((window->needs & NEEDS_TAPE) == 0)
		return;

	window->load_bytes = limit / 8;
	window->tape = fuse_tape_create(window->staged->desc, limit / 4 * 3,
									Max(Min(chunk_bytes, MAX_CHUNK_BYTES), MIN_CHUNK_BYTES),
									&window->op.usage.spilled);
	window->cursor = fuse_tape_cursor(window->tape);
	window->partitions.ahead = fuse_tape_cursor(window->tape);
	window->peers.ahead = fuse_tape_cursor(window->tape);
}
