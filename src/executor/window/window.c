/*
 * window.c
 *		Fuse Window computes the calls over one window, for a batch of its sorted input at a time.
 *
 * load.c supplies the current rows, frame.c finds their partitions, peers and frames, and each call then
 * makes a vector.  A run condition, once false, stays so for the rest of the partition.  So it is applied
 * as any qual would be, and without PARTITION BY it also ends the pass.
 */
#include "postgres.h"

#include "compat.h"
#include "executor/pushdown.h"
#include "executor/sort/sort.h"
#include "executor/window/internal.h"
#include "executor/window/window.h"
#include "vector/selection.h"

static const CallFamily *
family_of(const WindowAgg *window, WindowFunc *func, bool may_stop)
{
	static const CallFamily *const families[] = {&fuse_window_ranks, &fuse_window_values,
												 &fuse_window_aggregates};

	for (int i = 0; i < lengthof(families); i++)
	{
		if (families[i]->accepts(window, func, may_stop))
			return families[i];
	}
	return NULL;
}

bool
fuse_window_accepts(const WindowAgg *window, WindowFunc *call, bool may_stop)
{
	return fuse_window_frame_is_supported(window) && family_of(window, call, may_stop) != NULL;
}

static void
load_result(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseWindow *window = batch->owner;
	FuseSelection *selection = &window->rows->selection;

	if (attnum > window->ninputs)
	{
		*vector = ((Call *) list_nth(window->calls, attnum - window->ninputs - 1))->result;
		return;
	}
	Assert(window->stored_as[attnum - 1] != 0);
	if (selection->count > batch->selection.count)
		fuse_selection_slice(selection, &batch->selection, 0, batch->selection.count);
	*vector = *fuse_batch_column(window->rows, window->stored_as[attnum - 1]);
}

static void
add_call(FuseWindow *window, WindowFunc *func, Form_pg_attribute attr)
{
	const CallFamily *family = family_of(window->plan, func, false);
	Call *call;

	if (family == NULL)
		elog(ERROR, "window function %u has no vector form", func->winfnoid);
	fuse_operator_check_function(func->winfnoid, OBJECT_FUNCTION);
	call = family->create(window, func);
	call->func = func;
	call->attr = attr;
	window->calls = lappend(window->calls, call);
}

static void
begin_window(FuseOperator *op, int eflags)
{
	FuseWindow *window = (FuseWindow *) op;
	CustomScan *plan = fuse_operator_plan(op);
	TupleDesc desc = op->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	ListCell *cell;

	window->plan = castNode(WindowAgg, outerPlan(plan));
	window->result = fuse_batch_derive(desc, load_result, window);
	window->run_condition = fuse_expressions_compile(plan->custom_exprs, &op->css.ss.ps);
	fuse_window_open_input(window, eflags);
	fuse_window_store_columns(
		window,
		(Node *) list_make3(plan->scan.plan.targetlist, plan->scan.plan.qual, plan->custom_exprs),
		INDEX_VAR);
	for_each_from(cell, window->plan->plan.targetlist, window->ninputs)
		add_call(window, castNode(WindowFunc, lfirst_node(TargetEntry, cell)->expr),
				 TupleDescAttr(desc, foreach_current_index(cell)));
	fuse_window_plan_frames(window);
	fuse_window_plan_loads(window);
}

static FuseBatch *
next_rows(FuseOperator *op)
{
	FuseWindow *window = (FuseWindow *) op;
	FuseBatch *result = window->result;
	ListCell *cell;

	if (!window->is_running)
		fuse_window_begin_frames(window);
	window->is_running = true;
	if (window->has_stopped || !fuse_window_advance(window))
		return NULL;

	fuse_window_find_frames(window);
	fuse_batch_renew(result, window->count, NULL);
	foreach(cell, window->calls)
		((Call *) lfirst(cell))->compute(lfirst(cell), window);
	if (fuse_expressions_select(window->run_condition, result, &result->selection) > 0)
		window->has_stopped = window->plan->partNumCols == 0;
	return result;
}

static void
rescan(FuseOperator *op)
{
	FuseWindow *window = (FuseWindow *) op;

	window->is_running = window->has_stopped = false;
	fuse_window_forget_rows(window);
	fuse_expressions_reset(window->expressions);
	fuse_expressions_reset(window->run_condition);
	fuse_input_rescan(window->input);
}

static void
end_window(FuseOperator *op)
{
	FuseWindow *window = (FuseWindow *) op;

	if (window->tape != NULL)
		fuse_tape_free(window->tape);
}

/* A filter on a partition key drops whole partitions.  Workers couldn't keep one from above their Gather. */
static void
push_filter(FuseOperator *op, const FuseKeyFilter *filter, AttrNumber attnum)
{
	FuseWindow *window = (FuseWindow *) op;

	if (filter->is_foreign || !fuse_breaks_have_key(window->partition_breaks, attnum))
		return;
	fuse_operator_keep_filter(op, filter, attnum);
	fuse_push_filter(fuse_input_node(window->input), attnum, filter);
}

static void
explain_window(FuseOperator *op, List *context, ExplainState *es)
{
	const WindowAgg *plan = ((FuseWindow *) op)->plan;

	fuse_explain_columns(op, "Partition Key", plan->partColIdx, plan->partNumCols, context, es);
	fuse_explain_quals("Run Condition", fuse_operator_plan(op)->custom_exprs, context, es);
}

const FuseOperatorMethods fuse_window_methods = {
	.plan = FUSE_OPERATOR_PLAN(FUSE_WINDOW_NAME),
	.state_size = sizeof(FuseWindow),
	.begin = begin_window,
	.next = next_rows,
	.rescan = rescan,
	.end = end_window,
	.explain = explain_window,
	.push_filter = push_filter,
};
