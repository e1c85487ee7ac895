/*
 * input_cost.c
 *		A path's own cost is for returning tuples.  This file foresees which of its rows an input
 *		will get as batches instead, and corrects the cost.  It must agree with
 *		executor/input.c.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "executor/operator.h"
#include "expr/expression.h"
#include "planner/input_cost.h"

/* Copying a value from a tuple to a vector, as a multiple of cpu_operator_cost. */
#define COLLECT_COST 0.4

/* The share of cpu_tuple_cost that core charges for passing through an Append. */
#define APPEND_FRACTION 0.5

double
fuse_parallel_divisor(int workers)
{
	if (workers == 0)
		return 1;
	return workers + (parallel_leader_participation ? Max(1 - 0.3 * workers, 0) : 0);
}

bool
fuse_query_may_stop(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return root->tuple_fraction > 0 && !query->hasAggs && query->groupClause == NIL &&
		   query->sortClause == NIL;
}

List *
fuse_path_children(Path *path)
{
	switch (path->pathtype)
	{
		case T_CustomScan:
			return ((CustomPath *) path)->custom_paths;
		case T_Append:
			return ((AppendPath *) path)->subpaths;
		case T_MergeAppend:
			return ((MergeAppendPath *) path)->subpaths;
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
			return list_make2(((JoinPath *) path)->outerjoinpath,
							  ((JoinPath *) path)->innerjoinpath);
		case T_Result:
			return IsA(path, ProjectionPath) ? list_make1(((ProjectionPath *) path)->subpath) : NIL;
		case T_Agg:
		case T_Gather:
		case T_GatherMerge:
		case T_Group:
		case T_IncrementalSort:
		case T_Limit:
		case T_Material:
		case T_Memoize:
		case T_ProjectSet:
		case T_Sort:
		case T_SubqueryScan:
		case T_Unique:
		case T_WindowAgg:
			/* Each of these has its child right after the Path. */
			return list_make1(((MaterialPath *) path)->subpath);
		default:
			return NIL;
	}
}

bool
fuse_path_uses_index(Path *path, bool or_parameters)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(path, IndexPath) || IsA(path, BitmapHeapPath) || IsA(path, TidPath) ||
		IsA(path, TidRangePath) || (or_parameters && path->param_info != NULL))
		return true;
	foreach(cell, fuse_path_children(path))
	{
		if (fuse_path_uses_index(lfirst(cell), or_parameters))
			return true;
	}
	return false;
}

/* Of an Append, most rows must. */
bool
fuse_path_reads_batches(Path *path)
{
	double balance = 0;
	bool any = fuse_path_is_operator(path);
	ListCell *cell;

	check_stack_depth();
	foreach(cell, any ? NIL : fuse_path_children(path))
	{
		bool reads = fuse_path_reads_batches(lfirst(cell));

		any |= reads;
		balance += ((Path *) lfirst(cell))->rows * (reads ? 1 : -1);
	}
	return any && (!IsA(path, AppendPath) || balance >= 0);
}

bool
fuse_rel_reads_batches(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		if (fuse_path_reads_batches(lfirst(cell)))
			return true;
	}
	return false;
}

bool
fuse_input_can_compute(const PathTarget *target)
{
	ListCell *cell;

	foreach(cell, target->exprs)
	{
		Expr *expr = lfirst(cell);

		/* A placeholder is either a column of the node below, or its expression. */
		while (IsA(expr, PlaceHolderVar))
			expr = ((PlaceHolderVar *) expr)->phexpr;
		if (!fuse_expression_is_supported(expr))
			return false;
	}
	return true;
}

static bool
find_record_column(Node *node, void *context)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->vartype == RECORDOID && ((Var *) node)->varattno > 0;
	return expression_tree_walker(node, find_record_column, NULL);
}

bool
fuse_uses_record_column(List *exprs)
{
	return find_record_column((Node *) exprs, NULL);
}

double
fuse_batched_share(Path *path)
{
	double batched = 0;
	double all = 0;
	ListCell *cell;

	if (IsA(path, ProjectionPath) || IsA(path, SubqueryScanPath))
		return fuse_input_can_compute(path->pathtarget)
				   ? fuse_batched_share(linitial(fuse_path_children(path)))
				   : 0;
	if (!IsA(path, AppendPath))
		return fuse_path_is_operator(path) && fuse_input_can_compute(path->pathtarget) ? 1 : 0;

	foreach(cell, ((AppendPath *) path)->subpaths)
	{
		Path *member = lfirst(cell);

		batched += member->rows * fuse_batched_share(member);
		all += member->rows;
	}
	return batched / Max(all, 1);
}

/* What a Result or a Subquery Scan adds to its child's cost; nothing if core expects to remove it. */
static Cost
added_cost(Path *path)
{
	return Max(path->total_cost - ((Path *) linitial(fuse_path_children(path)))->total_cost, 0);
}

/* What is saved, for each row, in the nodes that batches pass through on their way up a path. */
static Cost
saved_per_row(Path *path)
{
	Cost computing = (1 - FUSE_VECTOR_FRACTION) * path->pathtarget->cost.per_tuple;
	Cost below = 0;
	ListCell *cell;

	if (fuse_batched_share(path) == 0)
		return 0;
	if (IsA(path, CustomPath))
		return cpu_tuple_cost + computing;
	foreach(cell, fuse_path_children(path))
		below += saved_per_row(lfirst(cell)) * ((Path *) lfirst(cell))->rows / Max(path->rows, 1);
	if (IsA(path, AppendPath))
		return APPEND_FRACTION * cpu_tuple_cost +
			   (path->parallel_aware ? Min(below, 2 * cpu_tuple_cost) : below);
	if (IsA(path, ProjectionPath) && ((ProjectionPath *) path)->dummypp)
		return below + computing;
	return below + computing + Min(added_cost(path) / Max(path->rows, 1), cpu_tuple_cost);
}

/* What it costs to take all of a path's rows as batches.  Its own cost is for tuples. */
Cost
fuse_input_cost(Path *path)
{
	Cost collecting = COLLECT_COST * cpu_operator_cost * list_length(path->pathtarget->exprs);

	return Max(path->total_cost - path->rows * saved_per_row(path), path->startup_cost) +
		   (1 - fuse_batched_share(path)) * path->rows * collecting;
}

bool
fuse_input_is_cheaper(Path *path, Path *other)
{
	if (fuse_disabled_nodes(path) != fuse_disabled_nodes(other))
		return fuse_disabled_nodes(path) < fuse_disabled_nodes(other);
	return fuse_input_cost(path) < fuse_input_cost(other);
}
