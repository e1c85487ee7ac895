/*
 * row_identity.c
 *		Lets a Fuse Join carry the rows that an UPDATE, DELETE or MERGE changes in a partitioned table.
 *
 * Core stands in for the ctid and tableoid of whichever partition a row is from with Vars of ROWID_VAR,
 * which it allows in the target list of a stock join but not in the scan tuple of a Custom Scan.  Once the
 * partitions have their own target lists, the parent's system columns can stand in just as well.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "planner/input_cost.h"
#include "planner/join/join.h"

static Var *
identity_column(PlannerInfo *root, int number)
{
	return list_nth_node(RowIdentityVarInfo, root->row_identity_vars, number - 1)->rowidvar;
}

static void
rename_columns(PlannerInfo *root, RelOptInfo *rel, List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		Var *var = IsA(lfirst(cell), TargetEntry) ? (Var *) lfirst_node(TargetEntry, cell)->expr
												  : lfirst(cell);
		Relids *needed;

		if (!IsA(var, Var) || var->varno != ROWID_VAR)
			continue;
		var->varattnosyn = var->varattno = identity_column(root, var->varattno)->varattno;
		var->varnosyn = var->varno = (int) rel->relid;
		needed = &rel->attr_needed[var->varattno - rel->min_attr];
		*needed = bms_add_member(bms_copy(*needed), 0);
	}
}

void
fuse_join_name_row_identity(PlannerInfo *root, RelOptInfo *rel)
{
	if (rel->relid != root->parse->resultRelation || root->row_identity_vars == NIL ||
		enable_partitionwise_join || bms_membership(root->all_baserels) != BMS_MULTIPLE ||
		!fuse_rel_reads_batches(rel))
		return;
	for (int i = 1; i <= list_length(root->row_identity_vars); i++)
	{
		if (identity_column(root, i)->varattno >= 0)
			return;
	}
	rename_columns(root, rel, rel->reltarget->exprs);
	rename_columns(root, rel, root->processed_tlist);
}
