/*
 * scan_estimate.c
 *		To cost a scan, the planner needs to know how much will be pruned.  This file finds the
 *		conditions whose values are known by now, and the order that top-N will use, and has them
 *		tried on the table's statistics.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/operator.h"
#include "executor/scan/filter.h"
#include "expr/comparison.h"
#include "expr/observable.h"
#include "planner/scan_estimate.h"

/*
 * Looking at blocks isn't worth its time for a table of a few row groups, or beside a cheap path.
 */
#define MIN_ROWS 400000
#define CHEAP_PATH_COST 100

/* The largest LIMIT that counts as few rows, and the least share of the table's that must pass. */
#define MAX_LIMIT 1000
#define MIN_SELECTIVITY 0.01

/* The most values of an IN list that are worth looking up in the statistics. */
#define MAX_LIST_LENGTH 100

/* Gives a key the elements of an array that aren't NULL; false if they are none, or too many. */
static bool
set_elements(FusePruneKey *key, ArrayType *array)
{
	Datum *values;
	bool *nulls;
	int count;
	int16 length;
	bool by_value;
	char alignment;

	if (ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) > MAX_LIST_LENGTH)
		return false;
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &values, &nulls,
					  &count);
	key->values = values;
	key->nvalues = 0;
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			values[key->nvalues++] = values[i];
	}
	return key->nvalues > 0;
}

/* Makes the key of a clause that compares a column with a value, or a list, that is known now. */
static bool
make_key(PlannerInfo *root, Expr *clause, FusePruneKey *key)
{
	FuseComparison *comparison = fuse_comparison_recognize(clause);
	Const *value;

	if (comparison == NULL || comparison->strategy == InvalidStrategy || comparison->negated ||
		comparison->quantifier == FUSE_ALL)
		return false;
	value = (Const *) estimate_expression_value(root, (Node *) comparison->operand);
	if (!IsA(value, Const) || value->constisnull)
		return false;
	*key = (FusePruneKey){.attnum = comparison->attnum,
						  .test = FUSE_PRUNE_COMPARE,
						  .strategy = comparison->strategy,
						  .value_type = comparison->right_type,
						  .collation = comparison->collation,
						  .nvalues = 1,
						  .values = &value->constvalue};
	return comparison->quantifier == FUSE_SCALAR ||
		   set_elements(key, DatumGetArrayTypeP(value->constvalue));
}

/* Finds the column by which the query takes the first few rows of this table alone. */
static bool
find_order(PlannerInfo *root, RelOptInfo *rel, FusePruneOrder *order)
{
	Query *query = root->parse;
	SortGroupClause *first;
	TypeCacheEntry *type;
	Node *key;
	Var *column;

	/* There is no limit_tuples under grouping, DISTINCT or window functions. */
	if (!fuse_enable_vectorization || root->limit_tuples < 1 || root->limit_tuples > MAX_LIMIT ||
		rel->rows < MIN_SELECTIVITY * rel->tuples || query->sortClause == NIL ||
		query->limitOption == LIMIT_OPTION_WITH_TIES || root->rowMarks != NIL ||
		!bms_equal(root->all_baserels, rel->relids) ||
		!fuse_is_unobservable((Node *) root->processed_tlist) ||
		!fuse_quals_are_unobservable(extract_actual_clauses(rel->baserestrictinfo, false)))
		return false;

	first = linitial(query->sortClause);
	key = get_sortgroupclause_expr(first, root->processed_tlist);
	column = fuse_expr_column((Expr *) key);
	if (column == NULL || column->varno != rel->relid)
		return false;

	/* Strings have bounds in byte order. */
	if (OidIsValid(exprCollation(key)) && !fuse_collation_is_c(exprCollation(key)))
		return false;
	type = lookup_type_cache(column->vartype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	*order = (FusePruneOrder){column->varattno, first->sortop == type->gt_opr, first->nulls_first};
	return order->descending || first->sortop == type->lt_opr;
}

/* Whether an index already serves the query at little cost. */
static bool
has_cheap_path(RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL && path->total_cost < CHEAP_PATH_COST)
			return true;
	}
	return false;
}

FusePruneEstimate
fuse_estimate_pruning(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	FusePruneEstimate estimate = {.fraction = 1};
	FusePruneKey *keys;
	int nkeys = 0;
	FusePruneOrder order;
	bool ordered;
	ListCell *cell;

	if (rel->tuples < MIN_ROWS || has_cheap_path(rel))
		return estimate;

	keys = palloc(list_length(rel->baserestrictinfo) * sizeof(FusePruneKey));
	foreach(cell, rel->baserestrictinfo)
	{
		RestrictInfo *clause = lfirst_node(RestrictInfo, cell);

		if (restriction_is_securely_promotable(clause, rel))
			nkeys += make_key(root, clause->clause, &keys[nkeys]);
	}
	ordered = find_order(root, rel, &order);
	if (nkeys > 0 || ordered)
	{
		Relation table = table_open(relid, NoLock);

		estimate = fuse_prune_estimate(table, keys, nkeys, ordered ? &order : NULL);
		table_close(table, NoLock);
	}
	return estimate;
}
