/*
 * scan.c
 *		This is the executor node of Fuse Scan: its start, rechecks, rescans and EXPLAIN.  The table
 *		isn't opened until rows.c is asked for the first row.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/ruleutils.h"

#include "am/slot.h"
#include "compat.h"
#include "executor/scan/scan.h"
#include "executor/scan/scan_internal.h"
#include "expr/expression.h"

static const char *const block_counter_names[] = {
	[FUSE_MAYBE] = "Blocks Read",
	[FUSE_PRUNED_BY_RANGE] = "Blocks Pruned by Range",
	[FUSE_PRUNED_BY_BLOOM] = "Blocks Pruned by Bloom",
};

/* ---- EvalPlanQual ---- */

/* Whether a recheck supplies this scan's one row, so that the table isn't read. */
static bool
is_rechecking(ScanState *node)
{
	EPQState *epq = node->ps.state->es_epq_active;
	Index rti = ((Scan *) node->ps.plan)->scanrelid;

	return epq != NULL && (epq->relsubs_done[rti - 1] || epq->relsubs_slot[rti - 1] != NULL ||
						   epq->relsubs_rowmark[rti - 1] != NULL);
}

/* ExecScan()'s access method, which a recheck never gets to. */
static TupleTableSlot *
no_row(ScanState *node)
{
	return NULL;
}

/* ExecScan()'s recheck method.  No qual is hidden from it. */
static bool
nothing_to_recheck(ScanState *node, TupleTableSlot *slot)
{
	return true;
}

/* Returns the next tuple, also in a recheck, where ExecScan() applies all the quals. */
static TupleTableSlot *
exec_scan_or_recheck(PlanState *node)
{
	if (is_rechecking((ScanState *) node))
		return ExecScan((ScanState *) node, no_row, nothing_to_recheck);
	return fuse_scan_next_tuple(node);
}

/* ---- Starting and ending ---- */

/* Whether every entry of a target list is a user column. */
static bool
is_plain_target_list(List *tlist)
{
	ListCell *cell;

	foreach(cell, tlist)
	{
		Expr *expr = lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(expr, Var) || ((Var *) expr)->varattno <= 0)
			return false;
	}
	return true;
}

/*
 * Core has made a virtual scan slot, which has no system columns, and compiled expressions for it.
 * Puts a fuse slot in its place, in which unused columns stay NULL.
 */
static void
replace_scan_slot(ScanState *node, EState *estate)
{
	TupleDesc desc = RelationGetDescr(node->ss_currentRelation);

	ExecInitScanTupleSlot(estate, node, desc, &FuseSlotOps);
	memset(node->ss_ScanTupleSlot->tts_isnull, true, desc->natts * sizeof(bool));
	ExecAssignScanProjectionInfo(node);

	/* Only a recheck runs the quals all together; otherwise the filter has them. */
	node->ps.qual = estate->es_epq_active ? ExecInitQual(node->ps.plan->qual, &node->ps) : NULL;
}

static void
begin_scan(FuseOperator *op, int eflags)
{
	FuseScanState *state = (FuseScanState *) op;
	CustomScanState *node = &op->css;
	EState *estate = node->ss.ps.state;
	CustomScan *plan = fuse_operator_plan(op);
	List *tlist = plan->scan.plan.targetlist;
	TupleDesc desc = RelationGetDescr(node->ss.ss_currentRelation);
	Bitmapset *used;
	int first_used;
	int width;

	replace_scan_slot(&node->ss, estate);
	state->filter = fuse_filter_create(&node->ss.ps, plan->scan.scanrelid, plan->scan.plan.qual,
									   list_nth(plan->custom_private, FUSE_SCAN_MOVABLE_QUALS));
	if (plan->custom_exprs != NIL)
		state->past =
			fuse_past_create(&node->ss, linitial(plan->custom_exprs),
							 linitial_oid(list_nth(plan->custom_private, FUSE_SCAN_PARENT)));
	state->plain_output = is_plain_target_list(tlist);
	pull_varattnos((Node *) tlist, plan->scan.scanrelid, &state->output_columns);

	used = bms_copy(state->output_columns);
	pull_varattnos((Node *) plan->scan.plan.qual, plan->scan.scanrelid, &used);
	first_used = bms_next_member(used, -1);
	state->identify = (first_used >= 0 && first_used < COLUMN_MEMBER(InvalidAttrNumber)) ||
					  (boolVal(list_nth(plan->custom_private, FUSE_SCAN_UNDER_CURSOR)) &&
					   !plan->scan.plan.parallel_aware);

	width = uses_column(used, InvalidAttrNumber) ? desc->natts : bms_num_members(used);
	fuse_rows_init(&state->early, Max(width, list_length(tlist)));
	fuse_rows_init(&state->late, width);
	fuse_progress_init(&state->own_progress);

	/* Spares each row two calls. */
	if (estate->es_epq_active == NULL)
		node->ss.ps.ExecProcNode = fuse_scan_next_tuple;
}

/* The snapshot stays the same, and so does the table version unless its point moves. */
static void
rescan(FuseOperator *op)
{
	FuseScanState *state = (FuseScanState *) op;

	if (state->past != NULL && fuse_past_may_move(state->past))
		fuse_scan_close_version(state);
	state->in_pass = false;
	state->batch = NULL;
	ExecScanReScan(&op->css.ss);
}

int64
fuse_scan_rows_tested(const PlanState *node)
{
	return ((const FuseScanState *) node)->tested;
}

bool
fuse_scan_is_current(PlanState *node)
{
	FuseScanState *state = (FuseScanState *) node;
	List *point = castNode(CustomScan, node->plan)->custom_exprs;

	if (state->past != NULL &&
		(fuse_expression_varies(linitial(point)) || fuse_past_may_move(state->past)))
		return false;
	return fuse_filter_is_current(state->filter);
}

/* Finds the scans as an input does. */
static void
give_summaries(PlanState *child, List *calls, bool only_proves)
{
	check_stack_depth();
	for (int i = 0; IsA(child, AppendState) && i < ((AppendState *) child)->as_nplans; i++)
		give_summaries(((AppendState *) child)->appendplans[i], calls, only_proves);
	if (fuse_is_scan(child) && ((FuseOperator *) child)->gives_batches)
	{
		((FuseScanState *) child)->summary = fuse_summary_create((ScanState *) child, calls);
		((FuseScanState *) child)->only_proves = only_proves;
	}
}

void
fuse_scan_summarize(PlanState *child, List *calls)
{
	give_summaries(child, calls, false);
}

void
fuse_scan_trust_bounds(PlanState *child)
{
	give_summaries(child, NIL, true);
}

static void
end_scan(FuseOperator *op)
{
	fuse_scan_close_version((FuseScanState *) op);
}

static void
explain_scan(FuseOperator *op, List *context, ExplainState *es)
{
	FuseScanState *state = (FuseScanState *) op;
	List *vectorized = fuse_filter_vectorized_quals(state->filter);
	List *point = fuse_operator_plan(op)->custom_exprs;

	if (point != NIL)
		ExplainPropertyText("Point",
							deparse_expression(linitial(point), context, es->verbose, false), es);
	if (vectorized != NIL)
	{
		Node *qual = (Node *) make_ands_explicit(vectorized);

		ExplainPropertyText("Vectorized Filter",
							deparse_expression(qual, context, es->verbose, false), es);
	}

	if (pg_atomic_read_u64(&state->own_progress.unjoined) > 0)
		ExplainPropertyUInteger("Rows Removed by Join Keys", NULL,
								pg_atomic_read_u64(&state->own_progress.unjoined), es);
	for (int i = 0; es->analyze && i < lengthof(block_counter_names); i++)
		ExplainPropertyUInteger(block_counter_names[i], NULL,
								pg_atomic_read_u64(&state->own_progress.blocks[i]), es);
	if (es->analyze && (state->summary != NULL || es->format != EXPLAIN_FORMAT_TEXT))
		ExplainPropertyUInteger("Blocks Summarized", NULL,
								pg_atomic_read_u64(&state->own_progress.summarized), es);
}

const FuseOperatorMethods fuse_scan_methods = {
	.plan = FUSE_OPERATOR_PLAN(FUSE_SCAN_NAME),
	.state_size = sizeof(FuseScanState),
	.begin = begin_scan,
	.next = fuse_scan_next_batch,
	.rescan = rescan,
	.end = end_scan,
	.explain = explain_scan,
	.push_filter = fuse_operator_keep_filter,
	.serve_system_columns = fuse_scan_serve_identity,
	.shared_size = fuse_scan_shared_size,
	.share = fuse_scan_share,
	.attach = fuse_scan_attach,
	.detach = fuse_scan_detach,
	.next_tuple = exec_scan_or_recheck,
};
