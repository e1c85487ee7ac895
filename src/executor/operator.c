/*
 * operator.c
 *		The shell that makes a Custom Scan of an operator.
 *
 * Each batch that an operator makes is narrowed in four steps: by the keys of joins, by the quals that
 * run on vectors, by the other quals, and by the bound of a Sort.  The quals keep their order, so those
 * on vectors are the ones before the first that can't be.  A parent that wants tuples may stop at any
 * of them, so for it the other quals wait until each row is asked for.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "executor/operator.h"
#include "executor/pause.h"
#include "executor/top/top.h"
#include "expr/expression.h"
#include "vector/selection.h"

bool fuse_enable_vectorization = true;

static List *operator_names = NIL;

void
fuse_operator_register(const FuseOperatorMethods *methods)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	RegisterCustomScanMethods(&methods->plan);
	operator_names = lappend(operator_names, unconstify(char *, methods->plan.CustomName));
	MemoryContextSwitchTo(caller);
}

bool
fuse_plan_is_operator(const Plan *plan)
{
	return IsA(plan, CustomScan) &&
		   ((const CustomScan *) plan)->methods->CreateCustomScanState == fuse_operator_create;
}

bool
fuse_is_operator(const PlanState *node)
{
	return fuse_plan_is_operator(node->plan);
}

bool
fuse_path_is_operator(const Path *path)
{
	ListCell *cell;

	foreach(cell, IsA(path, CustomPath) ? operator_names : NIL)
	{
		if (strcmp(lfirst(cell), ((const CustomPath *) path)->methods->CustomName) == 0)
			return true;
	}
	return false;
}

/* Workers can learn of a filter from above their Gather only in the nodes that they share. */
void
fuse_operator_keep_filter(FuseOperator *op, const FuseKeyFilter *filter, AttrNumber attnum)
{
	if (!filter->is_foreign || op->css.ss.ps.plan->parallel_aware)
		op->key_filters = lappend(op->key_filters, fuse_key_filter_take(filter, attnum));
}

void
fuse_operator_check_function(Oid function, ObjectType kind)
{
	AclResult result = fuse_function_aclcheck(function, GetUserId(), ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, kind, get_func_name(function));
	InvokeFunctionExecuteHook(function);
}

/* ---- Rows ---- */

/* Chooses the columns that a row needs as a tuple.  The others stay NULL. */
static void
arrange_columns(FuseOperator *op)
{
	ScanState *scan = &op->css.ss;
	Index varno =
		fuse_operator_plan(op)->custom_scan_tlist != NIL || scan->ss_currentRelation == NULL
			? INDEX_VAR
			: fuse_operator_plan(op)->scan.scanrelid;
	int width = scan->ss_ScanTupleSlot->tts_tupleDescriptor->natts;
	Bitmapset *used = NULL;
	bool whole_row;

	if (!op->gives_batches)
		pull_varattnos((Node *) scan->ps.plan->targetlist, varno, &used);
	if (scan->ps.qual != NULL)
		pull_varattnos((Node *) scan->ps.plan->qual, varno, &used);
	whole_row = bms_is_member(-FirstLowInvalidHeapAttributeNumber, used);

	memset(scan->ss_ScanTupleSlot->tts_isnull, true, width * sizeof(bool));
	fuse_rows_init(&op->rows, whole_row ? width : bms_num_members(used));
	for (AttrNumber attnum = 1; attnum <= width; attnum++)
	{
		if (whole_row || bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, used))
			fuse_rows_add_column(&op->rows, attnum, attnum - 1);
	}
}

/* Makes the current row the scan tuple, and returns whether it passes a qual. */
static inline bool
form_row(FuseOperator *op, ExprState *qual)
{
	ScanState *scan = &op->css.ss;
	ExprContext *econtext = scan->ps.ps_ExprContext;
	TupleTableSlot *slot = scan->ss_ScanTupleSlot;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(econtext);
	ExecClearTuple(slot);
	fuse_rows_store(&op->rows, op->batch, op->index, false, slot);
	econtext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	if (ExecQual(qual, econtext))
		return true;
	InstrCountFiltered1(op, 1);
	return false;
}

/* Whether the quals on rows can wait until each is asked for, which a LIMIT may never do. */
static inline bool
qualifies_late(const FuseOperator *op)
{
	return !op->is_bounded && !op->gives_batches;
}

/* ---- Batches ---- */

/*
 * By now the Sort above has its bound, and we know whether a cursor will stop between rows.  If so, a
 * stable function in a qual must see the settings of the FETCH of each row.
 */
static void
begin_pass(FuseOperator *op)
{
	PlanState *ps = &op->css.ss.ps;

	op->in_pass = true;
	op->is_bounded = op->top != NULL && fuse_top_begin(op->top);
	if (op->rows.columns != NULL)
		return;
	if (op->pauses != NULL && op->pauses->expected && qualifies_late(op))
	{
		op->vector_quals = NIL;
		if (ps->qual == NULL)
			ps->qual = ExecInitQual(ps->plan->qual, ps);
	}
	if (ps->qual != NULL || !op->gives_batches)
		arrange_columns(op);
}

static void
filter_batch(FuseOperator *op)
{
	ExprState *qual = op->css.ss.ps.qual;
	FuseSelection *selection = &op->batch->selection;
	int removed;
	ListCell *cell;

	foreach(cell, op->key_filters)
		fuse_key_filter_apply(lfirst(cell), op->batch);
	removed = fuse_expressions_select(op->vector_quals, op->batch, selection);
	InstrCountFiltered1(op, removed);

	if (qual != NULL && !qualifies_late(op))
	{
		uint8 passed[FUSE_BATCH_ROWS];

		fuse_rows_forget(&op->rows);
		for (op->index = 0; op->index < selection->count; op->index++)
			passed[selection->rows[op->index]] = form_row(op, qual);
		fuse_selection_keep_flagged(selection, passed, true);
	}
	if (op->is_bounded && selection->count > 0)
		fuse_top_filter(op->top, op->batch);
}

FuseBatch *
fuse_operator_next(FuseOperator *op)
{
	MemoryContext caller = MemoryContextSwitchTo(op->css.ss.ps.state->es_query_cxt);
	bool filters_itself = op->methods->next_tuple != NULL;

	if (!op->in_pass && !filters_itself)
		begin_pass(op);
	do
	{
		CHECK_FOR_INTERRUPTS();
		op->batch = op->finished ? NULL : op->methods->next(op);
		op->finished = op->batch == NULL;
		if (!op->finished && !filters_itself)
			filter_batch(op);
	} while (!op->finished && op->batch->selection.count == 0);

	if (op->team != NULL && op->css.ss.ps.instrument != NULL && IsParallelWorker())
		fuse_team_report(op->team, &op->usage);
	op->index = 0;
	fuse_rows_forget(&op->rows);
	MemoryContextSwitchTo(caller);
	return op->batch;
}

static TupleTableSlot *
exec_operator(CustomScanState *node)
{
	FuseOperator *op = (FuseOperator *) node;
	ProjectionInfo *projection = node->ss.ps.ps_ProjInfo;

	if (op->methods->next_tuple != NULL)
		return op->methods->next_tuple(&node->ss.ps);
	while ((op->batch != NULL && ++op->index < op->batch->selection.count) ||
		   fuse_operator_next(op) != NULL)
	{
		if (form_row(op, qualifies_late(op) ? node->ss.ps.qual : NULL))
			return projection != NULL ? ExecProject(projection) : node->ss.ss_ScanTupleSlot;
	}
	return NULL;
}

/* ---- Starting and ending ---- */

/*
 * Moves the leading quals to vectors, as far as they can run there.  If any is left, the rows that
 * pass go through core's program for all of them, since compiling a SubPlan again would list it twice.
 */
static void
divide_quals(FuseOperator *op)
{
	PlanState *ps = &op->css.ss.ps;
	List *leading = NIL;
	ListCell *cell;

	foreach(cell, ps->plan->qual)
	{
		if (!fuse_enable_vectorization || !fuse_expression_is_supported(lfirst(cell)))
			break;
		leading = lappend(leading, lfirst(cell));
	}
	op->vector_quals = fuse_expressions_compile(leading, ps);
	if (list_length(leading) == list_length(ps->plan->qual))
		ps->qual = NULL;
	if (contain_mutable_functions((Node *) leading))
		op->pauses = fuse_pauses_watch(ps->state);
}

static void
begin_operator(CustomScanState *node, EState *estate, int eflags)
{
	FuseOperator *op = (FuseOperator *) node;

	if (op->methods->next_tuple == NULL)
		divide_quals(op);
	op->methods->begin(op, eflags);
}

static void
forget_pass(FuseOperator *op)
{
	op->in_pass = op->finished = false;
	op->batch = NULL;
}

static void
rescan_operator(CustomScanState *node)
{
	FuseOperator *op = (FuseOperator *) node;
	ListCell *cell;

	/* Core does this only for the children in a plan's left and right trees. */
	foreach(cell, node->ss.ps.chgParam != NULL ? node->custom_ps : NIL)
		UpdateChangedParamSet(lfirst(cell), node->ss.ps.chgParam);
	forget_pass(op);
	fuse_expressions_reset(op->vector_quals);
	op->methods->rescan(op);
}

static void
end_operator(CustomScanState *node)
{
	FuseOperator *op = (FuseOperator *) node;
	ListCell *cell;

	if (op->methods->end != NULL)
		op->methods->end(op);
	foreach(cell, node->custom_ps)
		ExecEndNode(lfirst(cell));
	ExecEndNode(outerPlanState(node));
	ExecEndNode(innerPlanState(node));
}

/* ---- Parallel plans ---- */

/* The operator's own memory is followed by the filters from above the Gather. */
static Size
estimate_shared(CustomScanState *node, ParallelContext *pcxt)
{
	FuseOperator *op = (FuseOperator *) node;
	Size own = op->methods->shared_size ? op->methods->shared_size(op, pcxt->nworkers + 1) : 0;

	op->shared_filters = MAXALIGN(own);
	return sizeof(Size) + fuse_team_shared_size(pcxt, op->nexchanges) + op->shared_filters +
		   fuse_key_filters_size(op->key_filters);
}

/*
 * The first word tells workers where the filters are.  Without a shared memory segment there will be
 * no workers, and nothing to share.
 */
static void
initialize_shared(CustomScanState *node, ParallelContext *pcxt, void *shared)
{
	FuseOperator *op = (FuseOperator *) node;

	if (pcxt->seg == NULL)
		return;
	*(Size *) shared = op->shared_filters;
	op->team = fuse_team_create(pcxt, op->nexchanges, node->ss.ps.state->es_query_dsa,
								(Size *) shared + 1);
	fuse_key_filters_export(op->key_filters, (char *) op->team->memory + op->shared_filters);
	forget_pass(op);
	op->methods->share(op, false);
}

/* The node's own rescan may come only later.  A filter may have outgrown its room by now. */
static void
reinitialize_shared(CustomScanState *node, ParallelContext *pcxt, void *shared)
{
	FuseOperator *op = (FuseOperator *) node;

	if (op->team == NULL)
		return;
	op->key_filters =
		fuse_key_filters_withdraw(op->key_filters, (char *) op->team->memory + op->shared_filters);
	forget_pass(op);
	op->methods->detach(op);
	fuse_team_reset(op->team);
	op->methods->share(op, true);
}

static void
attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	FuseOperator *op = (FuseOperator *) node;

	op->team = fuse_team_join(node->ss.ps.state->es_query_dsa, (Size *) shared + 1);
	op->key_filters = list_concat(
		op->key_filters, fuse_key_filters_import((char *) op->team->memory + *(Size *) shared));
	if (op->methods->attach != NULL)
		op->methods->attach(op);
}

/* Core also calls this after each FETCH, when a serial plan must be able to go on. */
static void
detach_shared(CustomScanState *node)
{
	FuseOperator *op = (FuseOperator *) node;

	if (op->team == NULL)
		return;
	op->methods->detach(op);
	fuse_team_add_usage(op->team, &op->others);
	op->team = NULL;
	op->finished = true;
	op->batch = NULL;
}

/* ---- EXPLAIN ---- */

bool
fuse_explain_needs_prefix(const ExplainState *es)
{
	int relations = 0;
	ListCell *cell;

	foreach(cell, es->rtable_names)
		relations += lfirst(cell) != NULL;
	return es->verbose || relations > 1;
}

void
fuse_explain_quals(const char *label, List *quals, List *context, ExplainState *es)
{
	if (quals != NIL)
		ExplainPropertyText(label,
							deparse_expression((Node *) make_ands_explicit(quals), context,
											   fuse_explain_needs_prefix(es), false),
							es);
}

void
fuse_explain_exprs(const char *label, List *exprs, List *context, ExplainState *es)
{
	List *texts = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		texts = lappend(
			texts, deparse_expression(lfirst(cell), context, fuse_explain_needs_prefix(es), true));
	if (texts != NIL)
		ExplainPropertyList(label, texts, es);
}

static void
explain_usage(FuseOperator *op, ExplainState *es)
{
	FuseUsage usage = {Max(op->usage.peak_memory, op->others.peak_memory),
					   op->usage.spilled + op->others.spilled};

	if (op->team != NULL)
		fuse_team_add_usage(op->team, &usage);
	if (usage.peak_memory == 0 && usage.spilled == 0)
		return;
	ExplainPropertyUInteger("Peak Memory Usage", "kB", (usage.peak_memory + 1023) / 1024, es);
	if (usage.spilled > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyUInteger("Disk Usage", "kB", (usage.spilled + 1023) / 1024, es);
}

/* Core has already shown the quals, and the rows that they removed. */
static void
explain_operator(CustomScanState *node, List *ancestors, ExplainState *es)
{
	FuseOperator *op = (FuseOperator *) node;

	if (op->methods->explain != NULL)
		op->methods->explain(
			op, set_deparse_context_plan(es->deparse_cxt, node->ss.ps.plan, ancestors), es);
	if (es->analyze && op->top != NULL)
		fuse_top_explain(op->top, es);
	if (es->analyze)
		explain_usage(op, es);
}

static const CustomExecMethods shell = {
	.BeginCustomScan = begin_operator,
	.ExecCustomScan = exec_operator,
	.EndCustomScan = end_operator,
	.ReScanCustomScan = rescan_operator,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.ReInitializeDSMCustomScan = reinitialize_shared,
	.InitializeWorkerCustomScan = attach_shared,
	.ShutdownCustomScan = detach_shared,
	.ExplainCustomScan = explain_operator,
};

Node *
fuse_operator_create(CustomScan *plan)
{
	const FuseOperatorMethods *methods = (const FuseOperatorMethods *) plan->methods;
	FuseOperator *op = palloc0(methods->state_size);
	CustomExecMethods *named = palloc(sizeof(CustomExecMethods));

	*named = shell;
	named->CustomName = methods->plan.CustomName;
	NodeSetTag(op, T_CustomScanState);
	op->css.methods = named;
	op->methods = methods;
	return (Node *) op;
}
