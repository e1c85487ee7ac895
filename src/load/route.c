/*
 * route.c
 *		Deals the rows of a batch out to partitions.
 *
 * The keys are computed on vectors, and looked up with core's searches of the bounds.  A partition is opened
 * and locked when its first row comes.  A default partition checks its rows against its present bound, since
 * a sibling may have been attached after we read the bounds.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "partitioning/partbounds.h"
#include "storage/lmgr.h"
#include "utils/partcache.h"

#include "load/target.h"
#include "vector/column.h"

typedef struct FuseRouter
{
	PartitionKey key;
	PartitionDesc partitions;
	List *keys;		/* FuseExpressions */
	TupleDesc desc; /* of their values */
	FuseTarget **children;
	int16 *last_rows; /* for each partition, its last in the chain of the present rows, or -1 */
} FuseRouter;

FuseRouter *
fuse_router_create(FuseTarget *target)
{
	FuseRouter *router = palloc0(sizeof(FuseRouter));
	PartitionKey key = RelationGetPartitionKey(target->rel);
	List *exprs = NIL;
	int computed = 0;

	for (int i = 0; i < key->partnatts; i++)
	{
		Expr *expr = key->partattrs[i] == 0
						 ? (Expr *) copyObjectImpl(list_nth(key->partexprs, computed++))
						 : (Expr *) makeVar(1, key->partattrs[i], key->parttypid[i],
											key->parttypmod[i], key->parttypcoll[i], 0);

		exprs = lappend(exprs, expr);
		router->keys = lappend(router->keys, fuse_target_compile(target, expr));
	}
	router->key = key;
	router->desc = ExecTypeFromExprList(exprs);
	router->partitions = PartitionDirectoryLookup(target->load->directory, target->rel);
	router->children = palloc0(router->partitions->nparts * sizeof(FuseTarget *));
	router->last_rows = palloc(router->partitions->nparts * sizeof(int16));
	memset(router->last_rows, -1, router->partitions->nparts * sizeof(int16));
	return router;
}

static FuseTarget *
open_child(FuseTarget *target, int partition)
{
	FuseRouter *router = target->router;

	if (router->children[partition] == NULL)
		router->children[partition] = fuse_target_create(
			target->load, table_open(router->partitions->oids[partition], RowExclusiveLock),
			partition == router->partitions->boundinfo->default_index);
	return router->children[partition];
}

bool
fuse_open_partitions(FuseTarget *target)
{
	check_stack_depth();
	for (int i = 0; target->router != NULL && i < target->router->partitions->nparts; i++)
	{
		if (!ConditionalLockRelationOid(target->router->partitions->oids[i], RowExclusiveLock) ||
			!fuse_open_partitions(open_child(target, i)))
			return false;
	}
	return true;
}

/* The partition that names a key, or -1. */
static int
search_bounds(PartitionKey key, PartitionBoundInfo bounds, Datum *values, bool *isnull)
{
	bool is_equal;
	int offset;

	if (key->strategy == PARTITION_STRATEGY_HASH)
		return bounds->indexes[compute_partition_hash_value(key->partnatts, key->partsupfunc,
															key->partcollation, values, isnull) %
							   bounds->nindexes];
	if (memchr(isnull, true, key->partnatts) != NULL)
		return key->strategy == PARTITION_STRATEGY_LIST ? bounds->null_index : -1;
	if (key->strategy == PARTITION_STRATEGY_RANGE)
		return bounds
			->indexes[1 + partition_range_datum_bsearch(key->partsupfunc, key->partcollation,
														bounds, key->partnatts, values, &is_equal)];
	offset =
		partition_list_bsearch(key->partsupfunc, key->partcollation, bounds, values[0], &is_equal);
	return offset >= 0 && is_equal ? bounds->indexes[offset] : -1;
}

/* Finds the partition of each selected row; false if one has none. */
static bool
find_partitions(FuseTarget *target, int *found)
{
	FuseRouter *router = target->router;
	FuseBatch *batch = target->batch;
	PartitionBoundInfo bounds = router->partitions->boundinfo;
	int nkeys = router->key->partnatts;
	Size count = batch->selection.count;
	Datum *columns = palloc(nkeys * count * sizeof(Datum));
	bool *nulls = palloc(nkeys * count * sizeof(bool));
	Datum values[PARTITION_MAX_KEYS] = {0};
	bool isnull[PARTITION_MAX_KEYS] = {0};

	for (int k = 0; k < nkeys; k++)
		fuse_column_datums(
			TupleDescAttr(router->desc, k),
			fuse_expression_evaluate(list_nth(router->keys, k), batch, &batch->selection),
			&batch->selection, columns + k * count, nulls + k * count);

	for (Size i = 0; i < count; i++)
	{
		bool repeats = i > 0;

		for (int k = 0; k < nkeys; k++)
		{
			repeats &= values[k] == columns[k * count + i] && isnull[k] == nulls[k * count + i];
			values[k] = columns[k * count + i];
			isnull[k] = nulls[k * count + i];
		}
		found[i] = repeats ? found[i - 1] : search_bounds(router->key, bounds, values, isnull);
		if (found[i] < 0 && (found[i] = bounds->default_index) < 0)
			return false;
	}
	return true;
}

/* Routes the rows of each partition, which are chained backward so that each chain ascends. */
static bool
route_to_children(FuseTarget *target, const int *partitions)
{
	FuseRouter *router = target->router;
	const FuseSelection *all = &target->batch->selection;
	FuseSelection *some = palloc(sizeof(FuseSelection));
	int16 *next = palloc(all->count * sizeof(int16));
	MemoryContext caller = MemoryContextSwitchTo(target->load->parent->state->es_query_cxt);
	bool accepted = true;

	for (int i = all->count - 1; i >= 0; i--)
	{
		next[i] = router->last_rows[partitions[i]];
		router->last_rows[partitions[i]] = (int16) i;
	}
	for (int i = 0; i < all->count; i++)
	{
		if (router->last_rows[partitions[i]] < 0)
			continue;
		router->last_rows[partitions[i]] = -1;
		some->count = 0;
		for (int j = i; j >= 0; j = next[j])
			some->rows[some->count++] = all->rows[j];
		accepted = accepted && fuse_route(open_child(target, partitions[i]), some);
	}
	MemoryContextSwitchTo(caller);
	return accepted;
}

bool
fuse_route(FuseTarget *target, const FuseSelection *selection)
{
	MemoryContext caller;
	int *partitions;
	bool accepted;

	check_stack_depth();
	if (!fuse_target_accepts(target, selection))
		return false;
	if (target->router == NULL)
	{
		target->load->leaves = lappend(target->load->leaves, target);
		return true;
	}

	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(target->load->parent->state));
	partitions = palloc(selection->count * sizeof(int));
	accepted = target->router->partitions->nparts > 0 && find_partitions(target, partitions) &&
			   route_to_children(target, partitions);
	MemoryContextSwitchTo(caller);
	return accepted;
}
