/*
 * input.c
 *		An input takes the rows of a plan as batches, in one of four ways.
 *
 * - An operator hands over its batches, to which the input applies the target list.
 * - For a Result or a Subquery Scan, we read the child and apply the node's quals and target list.
 * - For an Append, we read the members in the order in which the node chooses them.  So run-time
 *   partition pruning and Parallel Append need no code of ours.
 * - Any other node is executed, and its tuples are copied into vectors.  So is one of those three if
 *   vectors can't compute its expressions.
 *
 * In the first three cases nobody calls ExecProcNode(), so we do what it would: a pending rescan, and
 * the counting for EXPLAIN ANALYZE.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "optimizer/tlist.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "executor/input.h"
#include "expr/expression.h"
#include "expr/projection.h"
#include "vector/column.h"
#include "vector/type.h"

/* A batch of collected tuples ends early once its values take this much. */
#define COLLECTED_BYTES (1024 * 1024)

struct FuseInput
{
	PlanState *node;
	FuseBatch *(*next)(FuseInput *input);
	bool finished;

	List *children; /* the inputs of a relay's child, or of an Append's members */
	List *quals;
	FuseProjection *projection;
	bool released;

	/* For tuples; made when the first one comes. */
	FuseBatch *collected;
	FuseVectorBuilder *builders;
	MemoryContext values_context;
};

/* ---- Operators, relays and Append ---- */

static FuseBatch *
next_of_operator(FuseInput *input)
{
	FuseBatch *batch = fuse_operator_next((FuseOperator *) input->node);

	return batch != NULL ? fuse_project(input->projection, batch) : NULL;
}

/* Evaluates a Result's one-time filter, if that is due. */
static bool
is_gate_open(ResultState *result)
{
	if (!result->rs_checkqual)
		return true;
	result->rs_checkqual = false;
	return ExecQual(result->resconstantqual, result->ps.ps_ExprContext);
}

static FuseBatch *
next_of_relay(FuseInput *input)
{
	FuseBatch *batch;

	if (IsA(input->node, ResultState) && !is_gate_open((ResultState *) input->node))
		return NULL;
	while ((batch = fuse_input_next(linitial(input->children))) != NULL)
	{
		int removed = fuse_expressions_select(input->quals, batch, &batch->selection);

		InstrCountFiltered1(input->node, removed);
		if (batch->selection.count > 0)
			return fuse_project(input->projection, batch);
	}
	return NULL;
}

static FuseBatch *
next_of_append(FuseInput *input)
{
	AppendState *append = (AppendState *) input->node;

	if (!append->as_begun && (append->as_nplans == 0 || !append->choose_next_subplan(append)))
		return NULL;
	append->as_begun = true;
	do
	{
		FuseBatch *batch = fuse_input_next(list_nth(input->children, append->as_whichplan));

		if (batch != NULL)
			return batch;
	} while (append->choose_next_subplan(append));
	return NULL;
}

/* ---- Tuples of other nodes ---- */

static void
load_collected(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	*vector = ((FuseInput *) batch->owner)->builders[attnum - 1].vector;
}

/* Makes the builders if need be, and empties them. */
static void
start_collecting(FuseInput *input)
{
	TupleDesc desc = ExecGetResultType(input->node);

	if (input->collected == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
			input->node->state->es_query_cxt, "fuse input", ALLOCSET_SMALL_SIZES));

		input->collected = fuse_batch_derive(desc, load_collected, input);
		input->builders = palloc(desc->natts * sizeof(FuseVectorBuilder));
		for (int i = 0; i < desc->natts; i++)
			fuse_builder_init(&input->builders[i], TupleDescAttr(desc, i),
							  fuse_column_type(TupleDescAttr(desc, i)->atttypid)->rep, 0,
							  FUSE_BATCH_ROWS);
		input->values_context = AllocSetContextCreate(CurrentMemoryContext, "fuse input values",
													  ALLOCSET_DEFAULT_SIZES);
		MemoryContextSwitchTo(caller);
	}
	MemoryContextReset(input->values_context);
	for (int i = 0; i < desc->natts; i++)
		input->builders[i].vector.count = 0;
}

static void
collect(FuseInput *input, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(input->values_context);
	TupleDesc desc = input->collected->desc;

	slot_getallattrs(slot);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		Datum value = slot->tts_values[i];

		if (!slot->tts_isnull[i] && attr->attlen == -1)
			value = PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
		else if (!slot->tts_isnull[i] && !attr->attbyval)
			value = datumCopy(value, false, attr->attlen);
		fuse_builder_append(&input->builders[i], &value, &slot->tts_isnull[i], 1);
	}
	MemoryContextSwitchTo(caller);
}

static FuseBatch *
next_of_tuples(FuseInput *input)
{
	int count = 0;

	while (count < FUSE_BATCH_ROWS)
	{
		TupleTableSlot *slot = ExecProcNode(input->node);

		input->finished = TupIsNull(slot);
		if (input->finished)
			break;
		if (count++ == 0)
			start_collecting(input);
		collect(input, slot);
		if (MemoryContextMemAllocated(input->values_context, false) > COLLECTED_BYTES)
			break;
	}
	if (count == 0)
		return NULL;
	fuse_batch_renew(input->collected, count, NULL);
	return input->collected;
}

/* ---- Inputs ---- */

/* Or each partition would keep its vectors.  Once is enough: rescans want them again. */
static void
release_vectors(FuseInput *input)
{
	if (input->released)
		return;
	input->released = true;
	if (input->projection != NULL)
		fuse_projection_release(input->projection);
	if (input->collected != NULL)
		MemoryContextDelete(MemoryContextGetParent(input->values_context));
	input->collected = NULL;
}

PlanState *
fuse_relayed_node(PlanState *node)
{
	if (IsA(node, SubqueryScanState))
		return ((SubqueryScanState *) node)->subplan;
	return IsA(node, ResultState) ? outerPlanState(node) : NULL;
}

/* Whether an operator gives a node batches, so that it is worth passing them through. */
static bool
reaches_operator(PlanState *node)
{
	check_stack_depth();
	for (int i = 0; IsA(node, AppendState) && i < ((AppendState *) node)->as_nplans; i++)
	{
		if (reaches_operator(((AppendState *) node)->appendplans[i]))
			return true;
	}
	return fuse_relayed_node(node) ? reaches_operator(fuse_relayed_node(node))
								   : fuse_is_operator(node);
}

/* In a recheck after a concurrent update, a scan returns a row that it is given, as a tuple. */
FuseInput *
fuse_input_create(PlanState *node)
{
	FuseInput *input = palloc0(sizeof(FuseInput));
	List *exprs = get_tlist_exprs(node->plan->targetlist, true);

	input->node = node;
	input->next = next_of_tuples;
	if (node->state->es_epq_active != NULL || !reaches_operator(node))
		return input;
	if (fuse_is_operator(node) && ((FuseOperator *) node)->methods->serve_system_columns != NULL)
		exprs =
			((FuseOperator *) node)->methods->serve_system_columns((FuseOperator *) node, exprs);

	if (IsA(node, AppendState) && ((AppendState *) node)->as_nasyncplans == 0)
	{
		input->next = next_of_append;
		for (int i = 0; i < ((AppendState *) node)->as_nplans; i++)
			input->children =
				lappend(input->children, fuse_input_create(((AppendState *) node)->appendplans[i]));
	}
	else if (fuse_is_operator(node) && fuse_expressions_are_supported(exprs))
	{
		input->next = next_of_operator;
		input->projection = fuse_projection_create(exprs, ExecGetResultType(node), node);
		((FuseOperator *) node)->gives_batches = true;
	}
	else if (fuse_relayed_node(node) && fuse_expressions_are_supported(exprs) &&
			 fuse_expressions_are_supported(node->plan->qual))
	{
		input->next = next_of_relay;
		input->children = list_make1(fuse_input_create(fuse_relayed_node(node)));
		input->quals = fuse_expressions_compile(node->plan->qual, node);
		input->projection = fuse_projection_create(exprs, ExecGetResultType(node), node);
	}
	return input;
}

FuseInput *
fuse_input_begin(FuseOperator *parent, Plan *plan, int eflags)
{
	PlanState *ps = &parent->css.ss.ps;
	PlanState *node = ExecInitNode(
		plan, ps->state, eflags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK | EXEC_FLAG_REWIND));

	if (plan == outerPlan(ps->plan))
		outerPlanState(ps) = node;
	else if (plan == innerPlan(ps->plan))
		innerPlanState(ps) = node;
	else
		parent->css.custom_ps = lappend(parent->css.custom_ps, node);
	return fuse_input_create(node);
}

PlanState *
fuse_input_node(const FuseInput *input)
{
	return input->node;
}

FuseBatch *
fuse_input_next(FuseInput *input)
{
	PlanState *node = input->node;
	FuseBatch *batch = NULL;

	check_stack_depth();
	if (!input->finished && input->next == next_of_tuples)
		batch = next_of_tuples(input);
	else if (!input->finished)
	{
		if (node->chgParam != NULL)
			ExecReScan(node);
		if (node->instrument != NULL)
			InstrStartNode(node->instrument);
		batch = input->next(input);
		if (node->instrument != NULL)
			InstrStopNode(node->instrument, batch != NULL ? batch->selection.count : 0);
	}
	if (batch == NULL)
	{
		input->finished = true;
		release_vectors(input);
	}
	return batch;
}

static void
reset_input(FuseInput *input)
{
	ListCell *cell;

	check_stack_depth();
	input->finished = false;
	fuse_expressions_reset(input->quals);
	if (input->projection != NULL)
		fuse_projection_reset(input->projection);
	foreach(cell, input->children)
		reset_input(lfirst(cell));
}

/* A node whose parameters have changed rescans when it is next read. */
void
fuse_input_rescan(FuseInput *input)
{
	if (input->node->chgParam == NULL)
		ExecReScan(input->node);
	reset_input(input);
}
