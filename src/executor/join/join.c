/*
 * join.c
 *		This is the operator of Fuse Join.  It decides which columns each side supplies, takes a pass
 *		through its stages, and decides at a rescan whether the table can stay.
 *
 * A pass builds a table (build.c, or shared.c in a team), probes it (probe.c), and then returns its
 * unmatched rows if the type keeps them.  A build side that has spilled gives one table after another
 * (spill.c), and the last two stages repeat for each.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "executor/join/build.h"
#include "executor/join/probe.h"
#include "executor/join/shared.h"
#include "executor/join/spill.h"
#include "executor/pushdown.h"
#include "executor/scan/scan.h"
#include "expr/expression.h"

/* A smaller limit would not hold one chunk of spilled rows. */
#define MIN_LIMIT ((Size) 64 * 1024)

static List *
plan_exprs(const FuseJoin *join, FuseJoinExprs which)
{
	return list_nth(fuse_operator_plan(&join->op)->custom_exprs, which);
}

static int
probe_width(const FuseJoin *join)
{
	return list_length(
		((Plan *) linitial(fuse_operator_plan(&join->op)->custom_plans))->targetlist);
}

/* ---- A pass ---- */

static void
rescan_side(JoinSide *side)
{
	fuse_input_rescan(side->input);
	fuse_projection_reset(side->projection);
}

/* The joins above have built their tables by now, and so we know whether their keys are the same. */
static JoinStage
begin_pass(FuseJoin *join)
{
	bool may_probe = true;

	if (join->is_built && join->filters_version != fuse_key_filters_version(join->build_filters))
	{
		fuse_join_unbuild(join);
		rescan_side(&join->build);
	}
	if (join->is_built)
		fuse_join_table_unmark(join->table);
	else if (join->op.team != NULL)
		may_probe = fuse_join_build_shared(join);
	else
		fuse_join_build(join);
	join->is_built = true;
	join->filters_version = fuse_key_filters_version(join->build_filters);
	join->next_unmatched = 0;

	if (join->spill != NULL || is_futile(join))
		return STAGE_NEXT_TABLE;
	return may_probe ? STAGE_PROBE : STAGE_UNMATCHED;
}

static bool
has_shared_table(const FuseJoin *join)
{
	return join->op.team != NULL && join->spill == NULL;
}

static FuseBatch *
next_unmatched(FuseJoin *join)
{
	uint32 first = has_shared_table(join) ? fuse_join_claim_unmatched(join) : join->next_unmatched;

	join->next_unmatched += FUSE_BATCH_ROWS;
	return first < join->table->count ? fuse_join_unmatched(join, first) : NULL;
}

static FuseBatch *
next_joined(FuseOperator *op)
{
	FuseJoin *join = (FuseJoin *) op;
	FuseBatch *batch;

	for (;;)
	{
		switch (join->stage)
		{
			case STAGE_BUILD:
				join->stage = begin_pass(join);
				break;
			case STAGE_PROBE:
				if ((batch = fuse_join_probe(join)) != NULL)
					return batch;
				join->stage =
					KEEPS_BUILD(join) && (!has_shared_table(join) || fuse_join_end_probing(join))
						? STAGE_UNMATCHED
						: STAGE_NEXT_TABLE;
				break;
			case STAGE_UNMATCHED:
				if ((batch = next_unmatched(join)) != NULL)
					return batch;
				join->stage = STAGE_NEXT_TABLE;
				break;
			case STAGE_NEXT_TABLE:
				if (join->spill == NULL || is_futile(join) || !fuse_spill_next_table(join))
					return NULL;
				join->next_unmatched = 0;
				join->stage = STAGE_PROBE;
				break;
		}
	}
}

/* ---- Starting ---- */

/* A copy of an expression over one side of the scan tuple, as one over that side's input. */
static Expr *
over_input(Expr *expr, int offset)
{
	Expr *copy = copyObjectImpl(expr);
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) copy, 0))
		lfirst_node(Var, cell)->varattno -= offset;
	return copy;
}

/* The column of a side's batches that is a column of its input, or 0. */
static AttrNumber
find_side_column(const JoinSide *side, AttrNumber input_attnum)
{
	ListCell *cell;

	foreach(cell, side->exprs)
	{
		if (IsA(lfirst(cell), Var) && lfirst_node(Var, cell)->varattno == input_attnum)
			return (AttrNumber) (foreach_current_index(cell) + 1);
	}
	return 0;
}

/* Starts the probe side (0) or the build side (1), and notes where the "used" Vars are in its batches. */
static void
begin_side(FuseJoin *join, JoinSide *side, int number, List *used, int eflags)
{
	Plan *plan = list_nth(fuse_operator_plan(&join->op)->custom_plans, number);
	int offset = number == 0 ? 0 : probe_width(join);
	ListCell *cell;

	side->input = fuse_input_begin(&join->op, plan, eflags);
	fuse_join_keys_init(&side->keys, plan_exprs(join, FUSE_JOIN_EQUALITIES), number);
	foreach(cell, plan_exprs(join, FUSE_JOIN_EQUALITIES))
		side->exprs = lappend(side->exprs, over_input(fuse_join_key(lfirst(cell), number), offset));

	foreach(cell, used)
	{
		AttrNumber attnum = lfirst_node(Var, cell)->varattno;

		if (attnum <= offset || attnum > offset + list_length(plan->targetlist))
			continue;
		if (find_side_column(side, (AttrNumber) (attnum - offset)) == 0)
			side->exprs = lappend(side->exprs, over_input(lfirst(cell), offset));
		join->columns[attnum - 1] =
			(JoinColumn){number == 1, find_side_column(side, (AttrNumber) (attnum - offset))};
	}
	side->desc = ExecTypeFromExprList(side->exprs);
	side->projection = fuse_projection_create(side->exprs, side->desc, &join->op.css.ss.ps);
}

/* Gives each key a column after those of the scan tuple, and compiles the equalities over them. */
static void
add_key_columns(FuseJoin *join)
{
	List *columns = get_tlist_exprs(fuse_operator_plan(&join->op)->custom_scan_tlist, true);
	ListCell *cell;

	foreach(cell, plan_exprs(join, FUSE_JOIN_EQUALITIES))
	{
		OpExpr *check = copyObjectImpl(lfirst(cell));

		for (int side = 0; side < 2; side++)
		{
			Node *arg = list_nth(check->args, side);

			join->columns[list_length(columns)] =
				(JoinColumn){side == 1, (AttrNumber) (foreach_current_index(cell) + 1)};
			columns = lappend(columns, arg);
			lfirst(list_nth_cell(check->args, side)) =
				makeVar(INDEX_VAR, (AttrNumber) list_length(columns), exprType(arg),
						exprTypmod(arg), exprCollation(arg), 0);
		}
		fuse_operator_check_function(get_opcode(check->opno), OBJECT_FUNCTION);
		join->key_checks =
			lappend(join->key_checks, fuse_expression_compile((Expr *) check, &join->op.css.ss.ps));
	}
	join->desc = ExecTypeFromExprList(columns);
}

/* Offers a filter to the input of a side, if one of its keys is a column there. */
static void
push_to_key(JoinSide *side, int key, const FuseKeyFilter *filter)
{
	Var *column = list_nth(side->exprs, key);

	if (IsA(column, Var))
		fuse_push_filter(fuse_input_node(side->input), column->varattno, filter);
}

static void
offer_key_sets(FuseJoin *join)
{
	ListCell *cell;

	join->key_sets = palloc0(join->build.keys.count * sizeof(FuseKeySet *));
	foreach(cell, plan_exprs(join, FUSE_JOIN_EQUALITIES))
	{
		int key = foreach_current_index(cell);
		FuseKeySet *set;

		if (KEEPS_PROBE(join) || !fuse_join_key_is_exact(lfirst(cell)))
			continue;
		set = fuse_key_set_create(exprType(list_nth(join->build.exprs, key)));
		push_to_key(&join->probe, key, &(FuseKeyFilter){set});
		join->key_sets[key] = fuse_key_set_is_used(set) ? set : NULL;
	}
}

/*
 * Plan state walker: finds where stable functions enter into the build side.  What PostgreSQL's own
 * nodes compute there is kept across rescans, as it would be under a Hash Join.
 */
static bool
find_stable_inputs(PlanState *node, void *context)
{
	FuseJoin *join = context;

	if (fuse_is_operator(node))
	{
		CustomScan *plan = castNode(CustomScan, node->plan);
		List *exprs = list_make1(plan->scan.plan.targetlist);

		if (fuse_is_scan(node))
			join->build_scans = lappend(join->build_scans, node);
		else
			exprs = list_make4(exprs, plan->scan.plan.qual, plan->custom_exprs,
							   plan->custom_scan_tlist);
		join->computes_stable |= contain_mutable_functions((Node *) exprs);
	}
	return planstate_tree_walker(node, find_stable_inputs, join);
}

static void
begin_join(FuseOperator *op, int eflags)
{
	FuseJoin *join = (FuseJoin *) op;
	CustomScan *plan = fuse_operator_plan(op);
	List *quals = plan_exprs(join, FUSE_JOIN_QUALS);
	List *used = pull_var_clause(
		(Node *) list_make3(plan->scan.plan.targetlist, plan->scan.plan.qual, quals), 0);
	int ncolumns = list_length(plan->custom_scan_tlist) +
				   2 * list_length(plan_exprs(join, FUSE_JOIN_EQUALITIES));

	join->type = intVal(linitial(plan->custom_private));
	join->limit = Max(get_hash_memory_limit(), MIN_LIMIT);
	join->columns = palloc0(ncolumns * sizeof(JoinColumn));
	begin_side(join, &join->probe, 0, used, eflags);
	begin_side(join, &join->build, 1, used, eflags);
	add_key_columns(join);
	join->quals = fuse_expressions_compile(quals, &op->css.ss.ps);
	offer_key_sets(join);

	join->summary = palloc(summary_size(join));
	join->rows = fuse_row_set_create(join->build.desc, true);
	join->table = fuse_join_table_create(join->build.desc, &join->build.keys,
										 fuse_join_marks_build(join->type));
	op->nexchanges = 2;

	join->computes_build_keys = fuse_expression_varies((Expr *) join->build.exprs);
	join->computes_stable = contain_mutable_functions((Node *) join->build.exprs);
	find_stable_inputs(fuse_input_node(join->build.input), join);
}

/*
 * A filter goes to the side that the column comes from, unless a missing row there would give the other
 * side's rows NULLs.  If the column is a key, and no row comes out without a match, the other side's key
 * must pass too.
 */
static void
push_filter(FuseOperator *op, const FuseKeyFilter *filter, AttrNumber attnum)
{
	FuseJoin *join = (FuseJoin *) op;
	JoinColumn column = join->columns[attnum - 1];
	JoinSide *side = column.is_build ? &join->build : &join->probe;
	int key = column.attnum - 1;
	bool to_both = !KEEPS_PROBE(join) && !KEEPS_BUILD(join) && key < side->keys.count &&
				   fuse_join_key_is_exact(list_nth(plan_exprs(join, FUSE_JOIN_EQUALITIES), key));

	if (column.is_build ? KEEPS_PROBE(join) : KEEPS_BUILD(join))
		return;
	push_to_key(side, key, filter);
	if (to_both)
		push_to_key(column.is_build ? &join->probe : &join->build, key, filter);
	if (column.is_build || to_both)
		join->build_filters = lappend(join->build_filters, fuse_key_filter_take(filter, 0));
}

/* ---- Rescans and ending ---- */

/* Whether the table may not be that of the build side's rows as they are now. */
static bool
is_table_outdated(FuseJoin *join)
{
	ListCell *cell;

	if (!join->is_built || join->spill != NULL || join->op.team != NULL || join->computes_stable ||
		fuse_input_node(join->build.input)->chgParam != NULL ||
		(join->op.css.ss.ps.chgParam != NULL && join->computes_build_keys))
		return true;
	foreach(cell, join->build_scans)
	{
		if (!fuse_scan_is_current(lfirst(cell)))
			return true;
	}
	return false;
}

static void
forget_all(FuseOperator *op)
{
	FuseJoin *join = (FuseJoin *) op;

	fuse_join_unbuild(join);
	fuse_join_stop_probing(join);
	join->is_attached = false;
	join->stage = STAGE_BUILD;
}

static void
rescan_join(FuseOperator *op)
{
	FuseJoin *join = (FuseJoin *) op;

	if (is_table_outdated(join))
	{
		fuse_join_unbuild(join);
		rescan_side(&join->build);
	}
	rescan_side(&join->probe);
	fuse_expressions_reset(join->quals);
	fuse_join_stop_probing(join);
	join->stage = STAGE_BUILD;
}

static void
share_join(FuseOperator *op, bool again)
{
	forget_all(op);
	fuse_join_share((FuseJoin *) op, again);
}

static void
explain_join(FuseOperator *op, List *context, ExplainState *es)
{
	static const char *const type_names[] = {
		[FUSE_JOIN_INNER] = "Inner",
		[FUSE_JOIN_LEFT] = "Left",
		[FUSE_JOIN_RIGHT] = "Right",
		[FUSE_JOIN_FULL] = "Full",
		[FUSE_JOIN_SEMI] = "Semi",
		[FUSE_JOIN_ANTI] = "Anti",
		[FUSE_JOIN_RIGHT_SEMI] = "Right Semi",
		[FUSE_JOIN_RIGHT_ANTI] = "Right Anti",
		[FUSE_JOIN_NOT_IN] = "Not In",
	};
	FuseJoin *join = (FuseJoin *) op;

	ExplainPropertyText("Join Type", type_names[join->type], es);
	fuse_explain_quals("Hash Cond", plan_exprs(join, FUSE_JOIN_EQUALITIES), context, es);
	fuse_explain_quals("Join Filter", plan_exprs(join, FUSE_JOIN_QUALS), context, es);
	if (es->analyze && join->quals != NIL)
		ExplainPropertyInteger("Pairs Removed by Join Filter", NULL, join->removed_pairs, es);
	if (es->analyze)
		ExplainPropertyInteger("Hash Tables Built", NULL, join->tables_built, es);
}

const FuseOperatorMethods fuse_join_methods = {
	.plan = FUSE_OPERATOR_PLAN(FUSE_JOIN_NAME),
	.state_size = sizeof(FuseJoin),
	.begin = begin_join,
	.next = next_joined,
	.rescan = rescan_join,
	.end = forget_all,
	.explain = explain_join,
	.push_filter = push_filter,
	.shared_size = fuse_join_shared_size,
	.share = share_join,
	.detach = forget_all,
};
