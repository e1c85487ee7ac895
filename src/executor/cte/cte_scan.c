/*
 * cte_scan.c
 *		The first scan of a WITH query to need a row runs all of it into a collection, which the others
 *		read too.  They find it through an executor parameter.
 *
 * Only the leader can run the query, which may have workers of its own.  For a parallel scan it does so
 * before that scan's workers start, and copies the columns that they need to shared partitions.
 *
 * Some references to the query may have been left to stock CTE Scans.  Those take its rows one by one, as
 * they need them, and keep them in a tuplestore, so then we must read through one of them too.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "compat.h"
#include "executor/cte/cte_scan.h"
#include "executor/input.h"
#include "expr/projection.h"
#include "rows/collection.h"

/* Partitions for each member of a team, so that the work can even out. */
#define PARTITIONS_PER_MEMBER 4

typedef struct FuseCteScan
{
	FuseOperator op;
	FuseProjection *projection; /* from the query's columns to the scan tuple's */
	FuseCollectionReader *reader;
	bool is_reading;

	/* For a team. */
	FuseCollection *shared;
	FuseCollectionReader *shared_reader;
} FuseCteScan;

static void *
plan_member(const FuseOperator *op, FuseCtePrivate member)
{
	return list_nth(fuse_operator_plan(op)->custom_private, member);
}

/* A recheck after a concurrent update has a copy of the plan, but shares the statement's rows. */
static EState *
statement_state(const FuseOperator *op)
{
	EState *estate = op->css.ss.ps.state;

	while (estate->es_epq_active != NULL)
		estate = estate->es_epq_active->parentestate;
	return estate;
}

static ParamExecData *
parameter(const FuseOperator *op, int number)
{
	return &statement_state(op)
				->es_param_exec_vals[list_nth_int(plan_member(op, FUSE_CTE_PARAMS), number)];
}

static TupleDesc
scan_desc(const FuseOperator *op)
{
	return op->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
}

static Size
memory_limit(void)
{
	return (Size) work_mem * 1024;
}

PlanState *
fuse_cte_source(PlanState *node)
{
	if (IsA(node, CteScanState))
		return ((CteScanState *) node)->cteplanstate;
	if (!fuse_is_operator(node) || ((FuseOperator *) node)->methods != &fuse_cte_scan_methods)
		return NULL;
	return list_nth(statement_state((FuseOperator *) node)->es_subplanstates,
					intVal(plan_member((FuseOperator *) node, FUSE_CTE_PLAN_ID)) - 1);
}

/* ---- The query's rows ---- */

/* Starts one more stock scan of all columns. */
static PlanState *
begin_stock_scan(FuseOperator *op, const PlanState *source)
{
	CteScan *scan = makeNode(CteScan);
	ListCell *cell;

	scan->scan.scanrelid = bms_next_member(fuse_operator_plan(op)->custom_relids, 0);
	scan->ctePlanId = intVal(plan_member(op, FUSE_CTE_PLAN_ID));
	scan->cteParam = linitial_int(plan_member(op, FUSE_CTE_PARAMS));
	foreach(cell, source->plan->targetlist)
	{
		TargetEntry *column = lfirst(cell);
		Var *var = makeVarFromTargetEntry((int) scan->scan.scanrelid, column);

		scan->scan.plan.targetlist = lappend(
			scan->scan.plan.targetlist, makeTargetEntry((Expr *) var, column->resno, NULL, false));
	}
	return ExecInitNode(&scan->scan.plan, source->state, 0);
}

static FuseCollection *
run_query(FuseOperator *op)
{
	PlanState *source = fuse_cte_source(&op->css.ss.ps);
	MemoryContext caller = MemoryContextSwitchTo(source->state->es_query_cxt);
	bool is_stock = DatumGetPointer(parameter(op, 0)->value) != NULL;
	FuseInput *input = fuse_input_create(is_stock ? begin_stock_scan(op, source) : source);
	FuseCollection *rows = fuse_collection_create(
		ExecGetResultType(source), 1, NULL, memory_limit() / 4, memory_limit(), &op->usage.spilled);
	FuseBatch *batch;

	while ((batch = fuse_input_next(input)) != NULL)
		fuse_collection_add(rows, 0, batch);
	fuse_collection_end_writing(rows);
	fuse_operator_note_memory(op, fuse_collection_memory(rows));
	if (is_stock)
		ExecEndNode(fuse_input_node(input));
	MemoryContextSwitchTo(caller);
	return rows;
}

/* Goes to the first of them. */
static void
start_reading(FuseCteScan *scan)
{
	ParamExecData *rows = parameter(&scan->op, 1);

	if (DatumGetPointer(rows->value) == NULL)
		rows->value = PointerGetDatum(run_query(&scan->op));
	if (scan->reader == NULL)
		scan->reader = fuse_collection_reader((FuseCollection *) DatumGetPointer(rows->value));
	fuse_collection_seek(scan->reader, 0);
	scan->is_reading = true;
}

static FuseBatch *
read_rows(FuseCteScan *scan)
{
	FuseBatch *batch = fuse_collection_read(scan->reader);

	return batch != NULL ? fuse_project(scan->projection, batch) : NULL;
}

/* ---- Teams ---- */

static int
shared_partitions(const FuseTeam *team)
{
	return Min(team->size * PARTITIONS_PER_MEMBER, 1 << fuse_collection_max_bits(memory_limit()));
}

static void
open_shared(FuseCteScan *scan)
{
	FuseExchange exchange = fuse_team_exchange(scan->op.team, 0);

	scan->shared =
		fuse_collection_create(scan_desc(&scan->op), shared_partitions(scan->op.team), &exchange,
							   memory_limit(), memory_limit(), &scan->op.usage.spilled);
	scan->shared_reader = fuse_collection_reader(scan->shared);
}

/* The query runs now, since its own Gather can't start while the plan's is being set up. */
static Size
shared_size(FuseOperator *op, int members)
{
	start_reading((FuseCteScan *) op);
	((FuseCteScan *) op)->is_reading = false;
	return 0;
}

static void
close_shared(FuseOperator *op)
{
	FuseCteScan *scan = (FuseCteScan *) op;

	if (scan->shared != NULL)
		fuse_collection_free(scan->shared);
	scan->shared = NULL;
}

static void
share_rows(FuseOperator *op, bool again)
{
	FuseCteScan *scan = (FuseCteScan *) op;
	FuseBatch *batch;

	open_shared(scan);
	start_reading(scan);
	for (int i = 0; (batch = read_rows(scan)) != NULL; i++)
		fuse_collection_add(scan->shared, i % shared_partitions(op->team), batch);
	fuse_collection_end_writing(scan->shared);
}

static void
attach(FuseOperator *op)
{
	open_shared((FuseCteScan *) op);
	fuse_collection_end_writing(((FuseCteScan *) op)->shared);
}

static FuseBatch *
read_shared(FuseCteScan *scan)
{
	FuseBatch *batch;
	int partition;

	while ((batch = fuse_collection_read(scan->shared_reader)) == NULL &&
		   (partition = fuse_collection_claim(scan->shared)) >= 0)
		fuse_collection_seek(scan->shared_reader, partition);
	return batch;
}

/* ---- The operator ---- */

static void
begin_scan(FuseOperator *op, int eflags)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, (List *) plan_member(op, FUSE_CTE_COLUMNS))
	{
		Form_pg_attribute attr = TupleDescAttr(scan_desc(op), foreach_current_index(cell));

		columns = lappend(columns, makeVar(OUTER_VAR, (AttrNumber) lfirst_int(cell), attr->atttypid,
										   attr->atttypmod, attr->attcollation, 0));
	}
	((FuseCteScan *) op)->projection =
		fuse_projection_create(columns, scan_desc(op), &op->css.ss.ps);
	op->nexchanges = 1;
}

static FuseBatch *
next_rows(FuseOperator *op)
{
	FuseCteScan *scan = (FuseCteScan *) op;

	if (op->team != NULL)
		return read_shared(scan);
	if (!scan->is_reading)
		start_reading(scan);
	return read_rows(scan);
}

static void
rescan(FuseOperator *op)
{
	((FuseCteScan *) op)->is_reading = false;
}

/* No scan reads once the first of the statement's own has ended. */
static void
end_scan(FuseOperator *op)
{
	ParamExecData *rows = parameter(op, 1);

	close_shared(op);
	if (op->css.ss.ps.state != statement_state(op))
		return;
	if (DatumGetPointer(rows->value) != NULL)
		fuse_collection_free((FuseCollection *) DatumGetPointer(rows->value));
	rows->value = PointerGetDatum(NULL);
}

static void
explain_scan(FuseOperator *op, List *context, ExplainState *es)
{
	ExplainPropertyText("CTE Name", strVal(plan_member(op, FUSE_CTE_NAME)), es);
}

const FuseOperatorMethods fuse_cte_scan_methods = {
	.plan = FUSE_OPERATOR_PLAN(FUSE_CTE_SCAN_NAME),
	.state_size = sizeof(FuseCteScan),
	.begin = begin_scan,
	.next = next_rows,
	.rescan = rescan,
	.end = end_scan,
	.explain = explain_scan,
	.push_filter = fuse_operator_keep_filter,
	.shared_size = shared_size,
	.share = share_rows,
	.attach = attach,
	.detach = close_shared,
};
