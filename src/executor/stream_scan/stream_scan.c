/*
 * stream_scan.c
 *		Stream Scan returns the changes of a stream or of a CHANGES clause, as batches or as tuples.
 *
 * Each batch is narrowed by the keys of joins, and then by the quals, which a filter divides between
 * vectors and rows as it does for Fuse Scan.  That happens after pairing.  The reading is only told what
 * will be dropped, and changes.c decides what it can leave unread.
 *
 * Whether the statement may read the stream, and whether it consumes it, is settled in
 * planner/stream_readers.c and consumer.c.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "executor/scan/filter.h"
#include "executor/stream_scan/change_batch.h"
#include "executor/stream_scan/changes_clause.h"
#include "executor/stream_scan/stream_scan.h"
#include "executor/top/top.h"
#include "expr/expression.h"
#include "expr/observable.h"
#include "stream/changes/writes.h"
#include "stream/consume.h"
#include "vector/selection.h"

typedef struct StreamScanState
{
	FuseOperator op;
	FuseChangeRange range; /* its relation is NULL under plain EXPLAIN */
	bool append_only;
	List *arguments; /* ExprStates of a CHANGES clause; NIL for a stream */

	AttrNumber *sources; /* what each column of the scan tuple shows; see change_batch.h */
	Bitmapset *output;	 /* the columns that ExecScan() uses, as from pull_varattnos() */
	Bitmapset *wanted;	 /* the source's attributes that the plan uses */
	bool uses_is_update;

	FuseFilter *filter;
	ExprState *action_test;	  /* the quals that depend on metadata$action alone, or NULL */
	const FusePauses *pauses; /* NULL unless a qual has a stable function */
	uint64 unjoined;		  /* rows that the keys of joins have removed */

	/* Pruning goes by the source's columns. */
	FuseSegmentPruning pruning;
	List *source_key_filters;
	MemoryContext pruner_context;
	FusePruner *pruner; /* of the quals; NULL if none prunes */
	uint64 keys_version;

	/* The pass. */
	FuseChanges *changes; /* NULL before it begins */
	bool is_bounded;
	FuseBatch *batch;
	bool has_batch;
	int index; /* of the current row in its selection */

	/* How rows are formed, for one version of the filter. */
	FuseRows rows;
	uint64 row_version;
} StreamScanState;

static inline int
scan_width(const StreamScanState *state)
{
	return state->op.css.ss.ss_ScanTupleSlot->tts_tupleDescriptor->natts;
}

/* Whether a set from pull_varattnos() has a column that isn't dropped, alone or in the whole row. */
static bool
uses_column(const StreamScanState *state, const Bitmapset *columns, AttrNumber attnum)
{
	return state->sources[attnum - 1] != FUSE_COLUMN_DROPPED &&
		   (bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, columns) ||
			bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, columns));
}

/* ---- What the reading may leave out ---- */

/* Restates the filter's keys on the source's columns. */
static void
renew_pruner(StreamScanState *state)
{
	const FuseFilter *filter = state->filter;
	MemoryContext caller = MemoryContextSwitchTo(state->pruner_context);
	FusePruneKey *keys;
	int count = 0;

	MemoryContextReset(state->pruner_context);
	keys = palloc(filter->nkeys * sizeof(FusePruneKey));
	for (int i = 0; i < filter->nkeys; i++)
	{
		keys[count] = filter->keys[i];
		keys[count].attnum = state->sources[filter->keys[i].attnum - 1];
		count += keys[count].attnum > 0;
	}
	state->pruner = count > 0 ? fuse_pruner_create(state->range.rel, keys, count) : NULL;
	state->keys_version = filter->keys_version;
	MemoryContextSwitchTo(caller);
}

/* Lists the pruners as they are now.  The keys of further joins only filter vectors. */
static void
list_pruners(StreamScanState *state)
{
	FuseSegmentPruning *pruning = &state->pruning;
	ListCell *cell;

	if (state->keys_version != state->filter->keys_version)
		renew_pruner(state);
	pruning->count = 0;
	if (state->pruner != NULL)
		pruning->pruners[pruning->count++] = state->pruner;
	foreach(cell, state->source_key_filters)
	{
		FusePruner *pruner = fuse_key_filter_pruner(lfirst(cell), state->range.rel);

		if (pruner != NULL && pruning->count < lengthof(pruning->pruners))
			pruning->pruners[pruning->count++] = pruner;
	}
}

/* Whether the quals reject every change with this action. */
static bool
rejects_action(StreamScanState *state, const char *action)
{
	ScanState *scan = &state->op.css.ss;
	TupleTableSlot *slot = scan->ss_ScanTupleSlot;
	ExprContext *econtext = scan->ps.ps_ExprContext;
	MemoryContext caller;

	if (state->action_test == NULL)
		return false;
	caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	ExecClearTuple(slot);
	for (int i = 0; i < scan_width(state); i++)
	{
		slot->tts_isnull[i] = state->sources[i] != FUSE_COLUMN_ACTION;
		if (!slot->tts_isnull[i])
			slot->tts_values[i] = CStringGetTextDatum(action);
	}
	MemoryContextSwitchTo(caller);
	econtext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	return !ExecQual(state->action_test, econtext);
}

/*
 * A row that pruning could have ruled out is dropped without a trace, unless a qual could fail for it, or
 * accept it after a cursor's pause.
 */
static void
restrict_reading(StreamScanState *state)
{
	FuseChangeNeeds needs = {.pruning = &state->pruning, .skips_is_update = !state->uses_is_update};

	needs.skips_inserts = rejects_action(state, "INSERT");
	needs.skips_deletes = rejects_action(state, "DELETE");
	needs.drops_pruned = fuse_quals_are_unobservable(state->op.css.ss.ps.plan->qual) &&
						 (state->pauses == NULL || !state->pauses->expected);
	fuse_changes_restrict(state->changes, &needs);
}

/* ---- Batches ---- */

/* Chooses the columns that a row needs as a tuple.  The others stay NULL. */
static void
arrange_columns(StreamScanState *state)
{
	const FuseFilter *filter = state->filter;

	fuse_rows_forget(&state->rows);
	if (state->row_version == filter->row_version)
		return;
	state->row_version = filter->row_version;
	state->rows.ncolumns = 0;
	memset(state->op.css.ss.ss_ScanTupleSlot->tts_isnull, true, scan_width(state) * sizeof(bool));
	for (AttrNumber attnum = 1; attnum <= scan_width(state); attnum++)
	{
		if (uses_column(state, filter->row_columns, attnum) ||
			(!state->op.gives_batches && uses_column(state, state->output, attnum)))
			fuse_rows_add_column(&state->rows, attnum, attnum - 1);
	}
}

/* Makes the current row the scan tuple, and returns whether it passes, if it is to be tested. */
static inline bool
form_row(StreamScanState *state, bool qualify)
{
	ScanState *scan = &state->op.css.ss;
	TupleTableSlot *slot = scan->ss_ScanTupleSlot;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(scan->ps.ps_ExprContext);
	ExecClearTuple(slot);
	fuse_rows_store(&state->rows, state->batch, state->index, false, slot);
	scan->ps.ps_ExprContext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	if (!qualify || state->filter->row_conditions == NIL || fuse_filter_row(state->filter))
		return true;
	InstrCountFiltered1(state, 1);
	return false;
}

/* Whether the quals on rows must wait until each is asked for, which a LIMIT may never do. */
static inline bool
qualifies_late(const StreamScanState *state)
{
	return !state->is_bounded && !state->op.gives_batches;
}

/* Narrows the batch by the keys of joins, by the quals, and by the bound of a Sort. */
static void
filter_batch(StreamScanState *state)
{
	FuseSelection *selection = &state->batch->selection;
	int count;
	ListCell *cell;

	foreach(cell, state->op.key_filters)
		state->unjoined += fuse_key_filter_apply(lfirst(cell), state->batch);
	count = selection->count;
	fuse_filter_batch(state->filter, state->batch);
	InstrCountFiltered1(state, count - selection->count);
	arrange_columns(state);

	if (state->filter->row_conditions != NIL && !qualifies_late(state))
	{
		uint8 passed[FUSE_BATCH_ROWS];

		for (state->index = 0; state->index < selection->count; state->index++)
			passed[selection->rows[state->index]] = form_row(state, true);
		fuse_selection_keep_flagged(selection, passed, true);
		fuse_rows_forget(&state->rows);
	}
	if (state->is_bounded && selection->count > 0)
		fuse_top_filter(state->op.top, state->batch);
}

static void
begin_pass(StreamScanState *state)
{
	ExprContext *econtext = state->op.css.ss.ps.ps_ExprContext;

	if (state->arguments != NIL)
		state->append_only = fuse_changes_clause_open(state->arguments, econtext, &state->range);
	state->changes = fuse_changes_begin(&state->range, state->append_only, state->wanted);
	fuse_change_batch_attach(state->batch, state->changes, &state->range);
	fuse_filter_begin(state->filter, false);
	restrict_reading(state);
	state->is_bounded = state->op.top != NULL && fuse_top_begin(state->op.top);
	state->row_version = PG_UINT64_MAX;
}

static FuseBatch *
next_batch(FuseOperator *op)
{
	StreamScanState *state = (StreamScanState *) op;

	if (state->changes == NULL)
		begin_pass(state);
	do
	{
		list_pruners(state);
		state->has_batch = fuse_change_batch_next(state->batch);
		if (state->has_batch)
			filter_batch(state);
	} while (state->has_batch && state->batch->selection.count == 0);
	state->index = 0;
	return state->has_batch ? state->batch : NULL;
}

/* ---- Tuples ---- */

/* Goes on after a cursor's pause.  The quals may now select other rows after the last one returned. */
static pg_noinline void
resume_pass(StreamScanState *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->op.css.ss.ps.state->es_query_cxt);

	if (fuse_filter_resume(state->filter) && state->has_batch && qualifies_late(state))
	{
		const FuseSelection *selection = &state->batch->selection;
		int last = selection->rows[state->index];

		fuse_change_batch_renew(state->batch);
		filter_batch(state);
		state->index = -1;
		while (state->index + 1 < selection->count && selection->rows[state->index + 1] <= last)
			state->index++;
	}
	MemoryContextSwitchTo(caller);
}

/* ExecScan()'s access method. */
static TupleTableSlot *
next_row(ScanState *node)
{
	StreamScanState *state = (StreamScanState *) node;

	if (unlikely(fuse_filter_has_paused(state->filter)) && state->changes != NULL)
		resume_pass(state);
	while ((state->has_batch && ++state->index < state->batch->selection.count) ||
		   fuse_operator_next(&state->op) != NULL)
	{
		if (form_row(state, qualifies_late(state)))
			return node->ss_ScanTupleSlot;
	}
	return ExecClearTuple(node->ss_ScanTupleSlot);
}

/* In a recheck, ExecScan() applies all the quals itself. */
static bool
nothing_to_recheck(ScanState *node, TupleTableSlot *slot)
{
	return true;
}

static TupleTableSlot *
next_tuple(PlanState *node)
{
	return ExecScan((ScanState *) node, next_row, nothing_to_recheck);
}

/* ---- Starting and ending ---- */

/* Finds the window. */
static void
open_stream(StreamScanState *state)
{
	Relation stream = state->op.css.ss.ss_currentRelation;
	Snapshot snapshot = state->op.css.ss.ps.state->es_snapshot;

	fuse_end_point_fix(snapshot);
	state->append_only = fuse_stream_open_range(stream, &state->range)->append_only;
	state->sources = fuse_stream_map_columns(stream, state->range.rel);
	state->op.css.ss.ss_ScanTupleSlot->tts_tableOid = RelationGetRelid(stream);

	/* To SERIALIZABLE this is a read of the source. */
	if (IsolationIsSerializable())
		fuse_range_note_read(&state->range, snapshot);
}

/* The table of a CHANGES clause is its own source.  Its range waits for the first row. */
static void
open_clause(StreamScanState *state)
{
	static const AttrNumber extra[FUSE_CHANGES_EXTRA_COLUMNS] = {
		FUSE_COLUMN_ACTION, FUSE_COLUMN_ISUPDATE, FUSE_COLUMN_ROW_ID, FUSE_COLUMN_CTID,
		FUSE_COLUMN_TABLEOID};
	int natts = scan_width(state) - FUSE_CHANGES_EXTRA_COLUMNS;

	state->range.rel = table_open(RelationGetRelid(state->op.css.ss.ss_currentRelation), NoLock);
	state->sources = palloc(scan_width(state) * sizeof(AttrNumber));
	for (int i = 0; i < natts; i++)
		state->sources[i] = (AttrNumber) (i + 1);
	memcpy(state->sources + natts, extra, sizeof(extra));
}

/* Finds what the target list and the quals use. */
static void
survey_columns(StreamScanState *state, Index varno)
{
	const Plan *plan = state->op.css.ss.ps.plan;
	Bitmapset *used;

	pull_varattnos((Node *) plan->targetlist, varno, &state->output);
	used = bms_copy(state->output);
	pull_varattnos((Node *) plan->qual, varno, &used);
	if (state->op.css.ss.ps.qual != NULL)
		state->output = used;
	for (AttrNumber attnum = 1; attnum <= scan_width(state); attnum++)
	{
		AttrNumber source = state->sources[attnum - 1];

		if (!uses_column(state, used, attnum))
			continue;
		if (source > 0)
			state->wanted = bms_add_member(state->wanted, source);
		state->uses_is_update |= source == FUSE_COLUMN_ISUPDATE || source == FUSE_COLUMN_CTID;
	}
	fuse_rows_init(&state->rows, bms_num_members(state->wanted) + FUSE_CHANGES_EXTRA_COLUMNS);
}

/* Whether a qual can be tried on an action before there is any row. */
static bool
tests_only_action(const StreamScanState *state, Expr *qual, Index varno)
{
	Bitmapset *columns = NULL;
	int member;

	pull_varattnos((Node *) qual, varno, &columns);
	if (!bms_get_singleton_member(columns, &member))
		return false;
	member += FirstLowInvalidHeapAttributeNumber;
	return member > 0 && state->sources[member - 1] == FUSE_COLUMN_ACTION &&
		   fuse_expression_is_supported(qual) && !fuse_expression_can_fail(qual) &&
		   !fuse_expression_varies(qual) && !contain_mutable_functions((Node *) qual);
}

static ExprState *
compile_action_test(StreamScanState *state, List *quals, List *movable, Index varno)
{
	List *tests = NIL;
	ListCell *cell;

	foreach(cell, quals)
	{
		if (list_nth_int(movable, foreach_current_index(cell)) &&
			tests_only_action(state, lfirst(cell), varno))
			tests = lappend(tests, lfirst(cell));
	}
	return ExecInitQual(tests, &state->op.css.ss.ps);
}

/* A recheck may supply the row, so there the quals stay with ExecScan(). */
static void
begin_scan(FuseOperator *op, int eflags)
{
	StreamScanState *state = (StreamScanState *) op;
	PlanState *ps = &op->css.ss.ps;
	CustomScan *plan = fuse_operator_plan(op);
	bool is_clause = boolVal(list_nth(plan->custom_private, FUSE_STREAM_SCAN_IS_CLAUSE));
	Index varno = is_clause ? INDEX_VAR : plan->scan.scanrelid;
	List *movable = list_nth(plan->custom_private, FUSE_STREAM_SCAN_MOVABLE_QUALS);
	List *quals = ps->state->es_epq_active == NULL ? plan->scan.plan.qual : NIL;

	state->arguments = ExecInitExprList(plan->custom_exprs, ps);
	state->filter = fuse_filter_create(ps, varno, quals, movable);
	if (quals != NIL)
		ps->qual = NULL;
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	if (is_clause)
		open_clause(state);
	else
		open_stream(state);
	survey_columns(state, varno);
	state->batch =
		fuse_change_batch_create(op->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor, state->sources);
	state->action_test = compile_action_test(state, quals, movable, varno);
	if (contain_mutable_functions((Node *) quals))
		state->pauses = fuse_pauses_watch(ps->state);
	state->pruner_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse stream pruner", ALLOCSET_SMALL_SIZES);

	/* Spares each row two calls. */
	ps->ExecProcNode = next_tuple;
}

static void
push_filter(FuseOperator *op, const FuseKeyFilter *filter, AttrNumber attnum)
{
	StreamScanState *state = (StreamScanState *) op;

	Assert(!filter->is_foreign);
	fuse_operator_keep_filter(op, filter, attnum);
	if (state->sources != NULL && state->sources[attnum - 1] > 0)
		state->source_key_filters = lappend(
			state->source_key_filters, fuse_key_filter_take(filter, state->sources[attnum - 1]));
}

/* Drops the progress through the changes. */
static void
end_pass(StreamScanState *state)
{
	if (state->changes != NULL)
		fuse_changes_end(state->changes);
	state->changes = NULL;
	state->has_batch = false;

	/* A clause's points can depend on parameters. */
	if (state->arguments != NIL)
	{
		UnregisterSnapshot(state->range.snapshot);
		state->range.snapshot = NULL;
	}
}

static void
rescan(FuseOperator *op)
{
	ExecScanReScan(&op->css.ss);
	end_pass((StreamScanState *) op);
}

static void
end_scan(FuseOperator *op)
{
	StreamScanState *state = (StreamScanState *) op;

	end_pass(state);
	if (state->range.rel != NULL)
		table_close(state->range.rel, NoLock);
}

static void
explain_scan(FuseOperator *op, List *context, ExplainState *es)
{
	const StreamScanState *state = (StreamScanState *) op;
	const FuseSegmentPruning *pruning = &state->pruning;
	List *vectorized = fuse_filter_vectorized_quals(state->filter);

	if (vectorized != NIL)
		ExplainPropertyText("Vectorized Filter",
							deparse_expression((Node *) make_ands_explicit(vectorized), context,
											   es->verbose, false),
							es);
	if (!es->analyze)
		return;
	if (state->unjoined > 0)
		ExplainPropertyUInteger("Rows Removed by Join Keys", NULL, state->unjoined, es);
	ExplainPropertyUInteger("Blocks Read", NULL, pruning->blocks_read, es);
	ExplainPropertyUInteger("Blocks Pruned", NULL, pruning->blocks_met - pruning->blocks_read, es);
}

const FuseOperatorMethods fuse_stream_scan_methods = {
	.plan = FUSE_OPERATOR_PLAN(FUSE_STREAM_SCAN_NAME),
	.state_size = sizeof(StreamScanState),
	.begin = begin_scan,
	.next = next_batch,
	.rescan = rescan,
	.end = end_scan,
	.explain = explain_scan,
	.push_filter = push_filter,
	.next_tuple = next_tuple,
};
