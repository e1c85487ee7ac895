/*
 * rows.c
 *		Fuse Scan hands out the rows of its scanner, as tuples or as batches.
 *
 * Quals that aren't vectorized run as each row is asked for, never ahead, since a row past a LIMIT
 * must raise no error.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "am/slot.h"
#include "executor/scan/scan_internal.h"
#include "table/read/block_batch.h"
#include "vector/selection.h"

/* The most that the scan of a partition keeps of a block between passes. */
#define KEPT_PARTITION_BYTES (256 * 1024)

/* ---- Rows ---- */

/*
 * Decides which columns go where, given the quals that the filter leaves to rows, if those remain.
 */
static void
arrange_columns(FuseScanState *state, bool qualify)
{
	PlanState *ps = &state->op.css.ss.ps;
	FuseFilter *filter = state->filter;
	TupleDesc desc = RelationGetDescr(state->op.css.ss.ss_currentRelation);
	ListCell *cell;

	fuse_rows_forget(&state->early);
	qualify &= filter->row_conditions != NIL;
	if (state->row_version == filter->row_version && state->qualify == qualify)
		return;
	state->row_version = filter->row_version;
	state->qualify = qualify;
	state->direct = NULL;
	state->early.ncolumns = state->late.ncolumns = 0;

	if (state->plain_output && !state->identify && !qualify)
	{
		state->direct =
			ps->ps_ProjInfo ? ps->ps_ResultTupleSlot : state->op.css.ss.ss_ScanTupleSlot;
		foreach(cell, ps->plan->targetlist)
			fuse_rows_add_column(&state->early,
								 castNode(Var, lfirst_node(TargetEntry, cell)->expr)->varattno,
								 foreach_current_index(cell));
		return;
	}

	for (AttrNumber attnum = 1; attnum <= desc->natts; attnum++)
	{
		if (TupleDescAttr(desc, attnum - 1)->attisdropped)
			continue;
		if (qualify && uses_column(filter->row_columns, attnum))
			fuse_rows_add_column(&state->early, attnum, attnum - 1);
		else if (uses_column(state->output_columns, attnum))
			fuse_rows_add_column(qualify ? &state->late : &state->early, attnum, attnum - 1);
	}
}

/* Opens the rows that the scan reads. */
static void
open_version(FuseScanState *state)
{
	ScanState *scan = &state->op.css.ss;
	MemoryContext caller;

	state->version_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse scan", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(state->version_context);
	state->version = state->past != NULL
						 ? fuse_past_open(state->past)
						 : fuse_version_open(scan->ss_currentRelation, scan->ps.state->es_snapshot);
	state->scanner = fuse_scanner_create(&state->op, state->version, state->filter, state->summary,
										 state->only_proves);
	MemoryContextSwitchTo(caller);
}

void
fuse_scan_close_version(FuseScanState *state)
{
	if (state->scanner != NULL)
	{
		fuse_scanner_end(state->scanner);
		MemoryContextDelete(state->version_context);
		state->scanner = NULL;
	}
	if (state->past != NULL)
		fuse_past_forget(state->past);
}

/* Gives the scan tuple the system columns of the current row. */
static void
identify_row(FuseScanState *state, TupleTableSlot *slot)
{
	FuseBatch *batch = state->batch;
	const FusePosition *positions = fuse_batch_column(batch, FUSE_ATTR_POSITION)->values;

	fuse_slot_identify(slot, fuse_batch_rows(batch)->segment,
					   positions[batch->selection.rows[state->index]]);
	slot->tts_tableOid = RelationGetRelid(state->op.css.ss.ss_currentRelation);
}

/* Puts the early columns of the current row in the scan tuple. */
static inline TupleTableSlot *
form_scan_tuple(FuseScanState *state, bool backward)
{
	ExprContext *econtext = state->op.css.ss.ps.ps_ExprContext;
	TupleTableSlot *slot = state->op.css.ss.ss_ScanTupleSlot;

	Assert(slot != NULL);
	ResetExprContext(econtext);
	ExecClearTuple(slot);
	fuse_rows_store(&state->early, state->batch, state->index, backward, slot);
	ExecStoreVirtualTuple(slot);
	if (state->identify)
		identify_row(state, slot);
	econtext->ecxt_scantuple = slot;
	return slot;
}

/* ---- Batches ---- */

/* Narrows the batch's selection by the quals that are left to rows. */
static void
filter_rows(FuseScanState *state)
{
	FuseSelection *selection = &state->batch->selection;
	uint8 passed[FUSE_BATCH_ROWS];
	int count = selection->count;

	for (state->index = 0; state->index < count; state->index++)
	{
		CHECK_FOR_INTERRUPTS();
		form_scan_tuple(state, false);
		passed[selection->rows[state->index]] = fuse_filter_row(state->filter);
	}
	fuse_selection_keep_flagged(selection, passed, true);
	InstrCountFiltered1(state, count - selection->count);
}

static void
begin_pass(FuseScanState *state)
{
	FuseProgress *shared = state->op.team != NULL ? state->op.team->memory : NULL;

	if (state->scanner == NULL)
		open_version(state);
	ResetExprContext(state->op.css.ss.ps.ps_ExprContext);
	state->top = state->op.top != NULL && fuse_top_begin(state->op.top) ? state->op.top : NULL;
	state->nwinners = state->next_winner = 0;
	fuse_scanner_begin(state->scanner, shared ? shared : &state->own_progress, shared != NULL,
					   state->top);
	state->in_pass = true;
	state->passes++;
	pgstat_count_heap_scan(state->op.css.ss.ss_currentRelation);
}

/* Takes the scanner's next batch.  Returns false at the end. */
static bool
read_batch(FuseScanState *state, ScanDirection direction)
{
	int64 removed = 0;
	int64 tested;

	state->batch = fuse_scanner_next(state->scanner, direction, &removed);
	InstrCountFiltered1(state, removed);

	tested = removed + (state->batch ? state->batch->selection.count : 0);
	state->tested += tested;

	/* For a table this macro adds to seq_tup_read, and unlike heap's it takes a count. */
	pgstat_count_index_tuples(state->op.css.ss.ss_currentRelation, tested);
	if (state->batch != NULL)
		arrange_columns(state, true);
	return state->batch != NULL;
}

/* Offers rows to top-N, until the pass ends or the winners outgrow work_mem. */
static void
choose_winners(FuseScanState *state)
{
	while (read_batch(state, ForwardScanDirection))
	{
		if (state->qualify)
			filter_rows(state);
		if (!fuse_top_offer(state->top, state->batch, fuse_scanner_tag(state->scanner)))
			break;
	}
	if (state->winners != NULL)
		pfree(state->winners);
	state->winners = fuse_top_take(state->top, &state->nwinners);
	state->next_winner = 0;
}

/* Takes the next batch of winners.  Returns false at the end. */
static bool
read_winners(FuseScanState *state)
{
	if (state->next_winner == state->nwinners)
		choose_winners(state);
	if (state->nwinners == 0)
		return false;
	state->batch = fuse_scanner_revisit(state->scanner, state->winners + state->next_winner,
										state->nwinners - state->next_winner);
	state->next_winner += state->batch->selection.count;
	arrange_columns(state, false);
	return true;
}

/*
 * Gives back what the last batch took, or an Append would hold as much for every partition.  A scan
 * that has been repeated is likely to want its block again, and keeps it within reason.
 */
static void
finish_pass(FuseScanState *state)
{
	if (state->passes == 1)
	{
		fuse_scanner_end(state->scanner);
		fuse_filter_release(state->filter);
		fuse_rows_release(&state->early);
	}
	else if (state->op.css.ss.ss_currentRelation->rd_rel->relispartition &&
			 fuse_scanner_block_bytes(state->scanner) > KEPT_PARTITION_BYTES)
		fuse_scanner_end(state->scanner);
}

/* Moves to the first row, in this direction, of the next batch.  Returns false at the end. */
static pg_noinline bool
next_batch(FuseScanState *state, ScanDirection direction)
{
	MemoryContext caller = MemoryContextSwitchTo(state->op.css.ss.ps.state->es_query_cxt);
	bool found;

	if (!state->in_pass)
		begin_pass(state);
	found = state->top != NULL ? read_winners(state) : read_batch(state, direction);
	MemoryContextSwitchTo(caller);
	if (found)
		state->index = ScanDirectionIsForward(direction) ? 0 : state->batch->selection.count - 1;
	else
		finish_pass(state);
	return found;
}

FuseBatch *
fuse_scan_next_batch(FuseOperator *op)
{
	FuseScanState *state = (FuseScanState *) op;

	while (next_batch(state, ForwardScanDirection))
	{
		/* A summary's stand-in rows are known to pass, and lack the columns to be tested. */
		if (state->qualify && fuse_batch_is_of_block(state->batch))
			filter_rows(state);
		if (state->batch->selection.count > 0)
			return state->identity ? fuse_identity_add(state->identity, state->batch)
								   : state->batch;
	}
	return NULL;
}

/* ---- Tuples ---- */

/* Moves to the next selected row.  Returns false at the end. */
static inline bool
next_row(FuseScanState *state, ScanDirection direction)
{
	CHECK_FOR_INTERRUPTS();
	state->index += direction;
	if (likely(state->batch && (unsigned) state->index < (unsigned) state->batch->selection.count))
		return true;
	return next_batch(state, direction);
}

/*
 * Goes on after a cursor's pause.  If the quals now select other rows of the batch, the last row
 * returned may not be among them, so the index is put one step short of the next in this direction.
 */
static pg_noinline void
resume_pass(FuseScanState *state, bool backward)
{
	MemoryContext caller = MemoryContextSwitchTo(state->op.css.ss.ps.state->es_query_cxt);

	if (fuse_filter_resume(state->filter) && state->batch != NULL)
	{
		const FuseSelection *selection = &state->batch->selection;
		int last = selection->rows[state->index];
		int passed = 0;

		fuse_scanner_refilter(state->scanner);
		arrange_columns(state, true);
		while (passed < selection->count && selection->rows[passed] < last + !backward)
			passed++;
		state->index = backward ? passed : passed - 1;
	}
	MemoryContextSwitchTo(caller);
}

/* Forms the scan tuple of the current row, and projects it.  NULL if a qual rejects it. */
static pg_noinline TupleTableSlot *
qualify_and_project(FuseScanState *state, bool backward)
{
	PlanState *ps = &state->op.css.ss.ps;
	TupleTableSlot *slot = form_scan_tuple(state, backward);

	if (state->qualify)
	{
		MemoryContext caller;

		if (!fuse_filter_row(state->filter))
		{
			InstrCountFiltered1(state, 1);
			return NULL;
		}
		caller = MemoryContextSwitchTo(ps->ps_ExprContext->ecxt_per_tuple_memory);
		fuse_rows_store_one(&state->late, state->batch, state->index, slot);
		MemoryContextSwitchTo(caller);
	}
	return ps->ps_ProjInfo ? ExecProject(ps->ps_ProjInfo) : slot;
}

TupleTableSlot *
fuse_scan_next_tuple(PlanState *ps)
{
	FuseScanState *state = (FuseScanState *) ps;
	ScanDirection direction = ps->state->es_direction;
	bool backward = ScanDirectionIsBackward(direction);

	if (unlikely(fuse_filter_has_paused(state->filter)) && state->in_pass)
		resume_pass(state, backward);
	while (next_row(state, direction))
	{
		TupleTableSlot *slot = state->direct;

		if (slot != NULL)
		{
			/* A virtual slot needs clearing only if someone has materialized it. */
			if (unlikely(TTS_SHOULDFREE(slot)))
				ExecClearTuple(slot);
			slot->tts_flags &= ~TTS_FLAG_EMPTY;
			slot->tts_nvalid = state->early.ncolumns;
			fuse_rows_store(&state->early, state->batch, state->index, backward, slot);
			return slot;
		}
		slot = qualify_and_project(state, backward);
		if (slot != NULL)
			return slot;
	}
	ExecClearTuple(state->op.css.ss.ss_ScanTupleSlot);
	return NULL;
}
