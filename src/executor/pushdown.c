/*
 * pushdown.c
 *		Follows columns down a started plan, to the operators that they come from.
 *
 * A join's keys spare the nodes below them some rows, as a nested loop over an index could have.  So
 * they are stopped only by a volatile function.  No stock plan skips rows for the sake of a Sort, so its
 * bound is also stopped by whatever could fail for one of them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "executor/input.h"
#include "executor/pushdown.h"
#include "executor/top/top.h"
#include "expr/comparison.h"
#include "expr/observable.h"

static Expr *
target_expr(PlanState *node, int resno)
{
	return list_nth_node(TargetEntry, node->plan->targetlist, resno - 1)->expr;
}

static bool
has_volatile_functions(const Plan *plan)
{
	return contain_volatile_functions((Node *) plan->targetlist) ||
		   contain_volatile_functions((Node *) plan->qual);
}

void
fuse_push_filter(PlanState *node, AttrNumber resno, const FuseKeyFilter *filter)
{
	Var *column = fuse_expr_column(target_expr(node, resno));
	FuseOperator *op = (FuseOperator *) node;

	check_stack_depth();
	if (column == NULL || !fuse_key_set_suits(filter->set, column) ||
		has_volatile_functions(node->plan) || node->state->es_epq_active != NULL)
		return;

	if (fuse_is_operator(node) && op->methods->push_filter != NULL)
		op->methods->push_filter(op, filter, column->varattno);
	else if (fuse_relayed_node(node) != NULL)
		fuse_push_filter(fuse_relayed_node(node), column->varattno, filter);
	else if (IsA(node, GatherState))
		fuse_push_filter(outerPlanState(node), column->varattno,
						 &(FuseKeyFilter){filter->set, .is_foreign = true});
	for (int i = 0; IsA(node, AppendState) && i < ((AppendState *) node)->as_nplans; i++)
		fuse_push_filter(((AppendState *) node)->appendplans[i], resno, filter);
}

/* "resnos" are the Sort's keys, as columns of the node's result. */
static void
push_bound(SortState *sort, PlanState *node, List *resnos)
{
	List *keys = NIL;
	List *below = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, resnos)
		keys = lappend(keys, target_expr(node, lfirst_int(cell)));
	if (fuse_is_operator(node))
		((FuseOperator *) node)->top = fuse_top_create(sort, node, keys);
	for (int i = 0; IsA(node, AppendState) && i < ((AppendState *) node)->as_nplans; i++)
		push_bound(sort, ((AppendState *) node)->appendplans[i], resnos);

	if (fuse_relayed_node(node) == NULL || node->plan->qual != NIL ||
		!fuse_is_unobservable((Node *) node->plan->targetlist))
		return;
	foreach(cell, keys)
	{
		Var *column = fuse_expr_column(lfirst(cell));

		if (column == NULL)
			return;
		below = lappend_int(below, column->varattno);
	}
	push_bound(sort, fuse_relayed_node(node), below);
}

/*
 * Limit gives a Sort its bound only when it starts to run, so all Sorts are linked.  It gives none under
 * WITH TIES, or through a node that may drop rows, such as the one for FOR UPDATE.
 */
void
fuse_push_bound(SortState *sort)
{
	Sort *plan = (Sort *) sort->ss.ps.plan;
	List *resnos = NIL;

	for (int i = 0; i < plan->numCols; i++)
		resnos = lappend_int(resnos, plan->sortColIdx[i]);
	if (resnos != NIL)
		push_bound(sort, outerPlanState(sort), resnos);
}
