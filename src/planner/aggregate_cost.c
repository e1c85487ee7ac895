/*
 * aggregate_cost.c
 *		A Fuse Aggregate reads the path that is cheapest to take as batches.  This file chooses that
 *		path, and estimates the cost of grouping its rows.
 *
 * Costs are multiples of cpu_operator_cost, taken as 10 ns.  On that scale the default
 * parallel_setup_cost is the 4 ms that workers take to start.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "executor/aggregate/function/function.h"
#include "executor/operator.h"
#include "executor/scan/summary.h"
#include "planner/aggregate_cost.h"
#include "planner/input_cost.h"

/* For each row. */
#define KEY_COST 0.3
#define CALL_COST 0.15
#define MISS_COST 1.0 /* probing a hash table that is larger than the processor's cache */
#define DISTINCT_COST 2.0
#define GENERAL_COST 2.0 /* a call without a vector form */

/* For each group: handing it to the process that finishes it. */
#define EXCHANGE_COST 2.0

/* A row that statistics stand for, as a fraction of its cost when it is read. */
#define SUMMARY_FRACTION 0.01

#define CACHE_BYTES (1024 * 1024)
#define GROUP_OVERHEAD_BYTES 16

/* ---- Inputs ---- */

Path *
fuse_aggregate_choose_input(List *paths)
{
	Path *best = NULL;
	ListCell *cell;

	foreach(cell, paths)
	{
		Path *path = lfirst(cell);

		if (path->param_info != NULL || !fuse_path_reads_batches(path))
			continue;

		/* A Result that computes the keys would turn the batches below it into tuples. */
		if (IsA(path, ProjectionPath) && !((ProjectionPath *) path)->dummypp &&
			fuse_input_can_compute(path->pathtarget))
			path = ((ProjectionPath *) path)->subpath;
		if (best == NULL || fuse_input_is_cheaper(path, best))
			best = path;
	}
	return best;
}

/* ---- The node ---- */

/* The cost of the aggregate calls for one row. */
static Cost
calls_cost(PlannerInfo *root, List *calls)
{
	Cost cost = 0;
	ListCell *cell;

	foreach(cell, calls)
	{
		Aggref *call = lfirst_node(Aggref, cell);
		QualCost operands;

		cost_qual_eval(&operands, list_make2(call->args, call->aggfilter), root);
		cost += FUSE_VECTOR_FRACTION * operands.per_tuple +
				cpu_operator_cost * (call->aggdistinct != NIL ? DISTINCT_COST : CALL_COST);
		if (fuse_function_is_general(call))
			cost += cpu_operator_cost * GENERAL_COST;
	}
	return cost;
}

/* The cost of finding the groups of one process's rows, of which there are "groups". */
static Cost
hashing_cost(const FuseAggregateSpec *spec, double rows, double groups)
{
	double width = spec->target->width + GROUP_OVERHEAD_BYTES;
	double bytes = groups * width;
	double uncached = Max(1 - CACHE_BYTES / bytes, 0);
	double spilled = Max(1 - get_hash_memory_limit() / bytes, 0);

	return rows * cpu_operator_cost * (KEY_COST * list_length(spec->keys) + MISS_COST * uncached) +
		   rows * spilled *
			   (EXCHANGE_COST * cpu_operator_cost + 2 * seq_page_cost * width / BLCKSZ);
}

/* The figures of a parallel path are for one process. */
void
fuse_aggregate_cost(PlannerInfo *root, Path *path, Path *input, const FuseAggregateSpec *spec)
{
	double processes = path->parallel_aware ? Max(input->parent->rows / input->rows, 1) : 1;
	double met = Min(spec->groups, input->rows * list_length(spec->sets));

	/* The coarser grouping sets are usually made from the groups of the finer ones. */
	double added = input->rows + (list_length(spec->sets) > 1 ? met : 0);
	double finished = spec->groups / processes;
	QualCost having;

	cost_qual_eval(&having, spec->having, root);
	path->rows =
		clamp_row_est(finished * clauselist_selectivity(root, spec->having, 0, JOIN_INNER, NULL));

	path->startup_cost = fuse_input_cost(input) + added * calls_cost(root, spec->calls) +
						 hashing_cost(spec, added, met) + having.startup +
						 spec->target->cost.startup;
	if (!path->parallel_aware && spec->keys == NIL && fuse_summary_is_likely(input, spec->calls))
		path->startup_cost *= SUMMARY_FRACTION;
	if (path->parallel_aware)
		path->startup_cost += met * EXCHANGE_COST * cpu_operator_cost;
	path->total_cost = path->startup_cost + finished * having.per_tuple +
					   path->rows * (cpu_tuple_cost + spec->target->cost.per_tuple);
	fuse_inherit_disabled_nodes(path, input);
}
