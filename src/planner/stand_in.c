/*
 * stand_in.c
 *		In a finished plan columns are known by number, so an operator can be put in without the planner.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "planner/stand_in.h"

bool
fuse_columns_fit_vectors(List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		Node *expr = lfirst(cell);

		if (get_typlen(exprType(IsA(expr, TargetEntry) ? (Node *) ((TargetEntry *) expr)->expr
													   : expr)) < -1)
			return false;
	}
	return true;
}

List *
fuse_refer_to(List *tlist, int varno)
{
	List *references = NIL;
	ListCell *cell;

	foreach(cell, tlist)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));

		entry->expr = (Expr *) makeVarFromTargetEntry(varno, entry);
		references = lappend(references, entry);
	}
	return references;
}

CustomScan *
fuse_stand_in(const Plan *stock, const FuseOperatorMethods *methods)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan = *stock;
	NodeSetTag(scan, T_CustomScan);
	scan->scan.plan.targetlist = fuse_refer_to(stock->targetlist, INDEX_VAR);
	scan->custom_scan_tlist = fuse_refer_to(outerPlan(stock)->targetlist, OUTER_VAR);
	scan->methods = &methods->plan;
	return scan;
}

CustomScan *
fuse_stand_above(Plan *child, int node_id, const FuseOperatorMethods *methods)
{
	return fuse_stand_in(&(Plan){.startup_cost = child->total_cost,
								 .total_cost = child->total_cost,
								 .plan_node_id = node_id,
								 .targetlist = child->targetlist,
								 .lefttree = child,
								 .extParam = child->extParam,
								 .allParam = child->allParam},
						 methods);
}
