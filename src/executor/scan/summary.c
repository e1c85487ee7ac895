/*
 * summary.c
 *		A block whose statistics answer an aggregate isn't read.  The scan returns stand-in rows for
 *		it, which have the same count, minimum and maximum.
 *
 * In a column of stand-ins the first row has the minimum, the second the maximum, the next ones
 * the minimum again, and the last ones are NULL.  So every batch but the first is a constant, which
 * the aggregate functions take at a glance.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"
#include "utils/rel.h"

#include "compat.h"
#include "executor/aggregate/function/function.h"
#include "executor/operator.h"
#include "executor/scan/scan.h"
#include "executor/scan/summary.h"
#include "expr/comparison.h"
#include "table/block/stats.h"
#include "vector/values.h"

/* What the calls need of a column besides the number of its values. */
#define NEEDS_MIN 0x01
#define NEEDS_MAX 0x02

typedef struct SummaryColumn
{
	AttrNumber attnum;
	const FuseColumnType *type;
	int needs;

	/* Of the prepared block. */
	int32 values;		 /* rows that aren't NULL */
	FuseVector constant; /* without a count and codes */
	int128 extremes[2];	 /* its dictionary, in any representation */
} SummaryColumn;

struct FuseSummary
{
	Relation rel;
	int nquals;
	List *columns;
	FuseBatch *batch;
	int32 rows;	 /* stand-ins for the prepared block */
	int32 first; /* of those in the batch */

	/*
	 * Pruners, each of which finds the blocks that may have one kind of row that the quals reject.
	 */
	List *refuters;
	bool provable; /* the refuters cover every kind */
	uint64 keys_version;
	MemoryContext refuter_context;

	uint8 nulls[2 * FUSE_BATCH_ROWS]; /* zeros, and then as many ones */
};

static const uint32 first_codes[FUSE_BATCH_ROWS] = {0, 1};
static const uint32 later_codes[FUSE_BATCH_ROWS] = {0};

/* ---- Which calls ---- */

/* What a call needs of its column, or -1 if statistics can't answer it. */
static int
call_needs(const Aggref *call, const Var *column)
{
	const FuseColumnType *type;
	int direction;

	if (call->aggfilter != NULL || call->aggdistinct != NIL)
		return -1;
	if (call->aggfnoid == F_COUNT_)
		return 0;
	if (column == NULL)
		return -1;
	if (call->aggfnoid == F_COUNT_ANY)
		return 0;

	/* A cast that only relabels can change the order, as that from integer to oid does. */
	type = fuse_column_type(call->aggtype);
	direction = fuse_function_direction(call);
	if (direction == 0 || type->order == FUSE_ORDER_NONE ||
		type->family != fuse_column_type(column->vartype)->family)
		return -1;
	if (type->order == FUSE_ORDER_BYTES &&
		(type->family != TEXTOID || !OidIsValid(call->inputcollid) ||
		 !fuse_collation_is_c(call->inputcollid)))
		return -1;
	return direction < 0 ? NEEDS_MIN : NEEDS_MAX;
}

/* Whether a path is only Fuse Scans without quals. */
static bool
scans_whole_tables(Path *path)
{
	ListCell *cell;

	if (IsA(path, ProjectionPath))
		return scans_whole_tables(((ProjectionPath *) path)->subpath);
	if (!IsA(path, AppendPath))
		return IsA(path, CustomPath) && path->parent->baserestrictinfo == NIL &&
			   strcmp(((CustomPath *) path)->methods->CustomName, FUSE_SCAN_NAME) == 0;
	foreach(cell, ((AppendPath *) path)->subpaths)
	{
		if (!scans_whole_tables(lfirst(cell)))
			return false;
	}
	return true;
}

/* Guesses, without looking at the manifests, that they have the answers. */
bool
fuse_summary_is_likely(Path *input, List *calls)
{
	ListCell *cell;

	foreach(cell, calls)
	{
		Expr *argument = fuse_function_argument(lfirst(cell));

		if (call_needs(lfirst(cell), argument ? fuse_expr_column(argument) : NULL) < 0)
			return false;
	}
	return scans_whole_tables(input);
}

/* The entry of a column, or NULL. */
static SummaryColumn *
find_column(List *columns, AttrNumber attnum)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (((SummaryColumn *) lfirst(cell))->attnum == attnum)
			return lfirst(cell);
	}
	return NULL;
}

/* Adds what a call needs to a list of columns.  False if statistics can't answer it. */
static bool
add_needs(List **columns, const Aggref *call, List *tlist)
{
	Var *var = fuse_function_argument(call) ? fuse_expr_column(fuse_function_argument(call)) : NULL;
	SummaryColumn *column;
	int needs;

	if (var != NULL)
		var = fuse_expr_column(list_nth_node(TargetEntry, tlist, var->varattno - 1)->expr);
	needs = call_needs(call, var);
	if (needs < 0 || var == NULL)
		return needs >= 0;

	column = find_column(*columns, var->varattno);
	if (column == NULL)
	{
		column = palloc0(sizeof(SummaryColumn));
		column->attnum = var->varattno;
		column->type = fuse_column_type(var->vartype);
		*columns = lappend(*columns, column);
	}
	column->needs |= needs;
	return true;
}

/* The loader of the stand-ins. */
static void
load_stand_ins(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseSummary *summary = batch->owner;
	const SummaryColumn *column = find_column(summary->columns, attnum);
	int32 values;

	if (column == NULL)
		elog(ERROR, "column %d is not in the summary of a block", attnum);
	values = Max(column->values - summary->first, 0);

	*vector = column->constant;
	vector->count = batch->count;
	vector->nulls = values < batch->count ? summary->nulls + FUSE_BATCH_ROWS - values : NULL;
	vector->codes = summary->first == 0 ? first_codes : later_codes;
	vector->dictionary_size = summary->first == 0 ? 2 : 1;
	vector->dictionary_id = fuse_dictionary_new_id();
}

FuseSummary *
fuse_summary_create(ScanState *scan, List *calls)
{
	FuseSummary *summary;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, calls)
	{
		if (!add_needs(&columns, lfirst(cell), scan->ps.plan->targetlist))
			return NULL;
	}

	summary = palloc0(sizeof(FuseSummary));
	summary->rel = scan->ss_currentRelation;
	summary->nquals = list_length(scan->ps.plan->qual);
	summary->columns = columns;
	summary->batch = fuse_batch_derive(RelationGetDescr(summary->rel), load_stand_ins, summary);
	summary->provable = summary->nquals == 0;
	summary->refuter_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse summary", ALLOCSET_SMALL_SIZES);
	memset(summary->nulls + FUSE_BATCH_ROWS, 1, FUSE_BATCH_ROWS);
	return summary;
}

/* ---- Which blocks ---- */

/* Adds a refuter that looks for rows which meet another test on a key's column. */
static void
add_refuter(FuseSummary *summary, const FusePruneKey *key, FusePruneTest test,
			StrategyNumber strategy)
{
	FusePruneKey opposite = *key;

	opposite.test = test;
	opposite.strategy = strategy;

	/* Strings that are neither below nor above in byte order are equal in these collations. */
	if (key->strategy == BTEqualStrategyNumber && OidIsValid(key->collation) &&
		get_collation_isdeterministic(key->collation))
		opposite.collation = C_COLLATION_OID;
	summary->refuters = lappend(summary->refuters, fuse_pruner_create(summary->rel, &opposite, 1));
}

/* Adds refuters for all the rows that fail a key.  False if there can be none. */
static bool
add_refuters(FuseSummary *summary, const FusePruneKey *key)
{
	if (key->test == FUSE_PRUNE_IS_NULL)
	{
		add_refuter(summary, key, FUSE_PRUNE_IS_NOT_NULL, InvalidStrategy);
		return true;
	}
	add_refuter(summary, key, FUSE_PRUNE_IS_NULL, InvalidStrategy);
	if (key->test != FUSE_PRUNE_COMPARE || key->nvalues != 1)
		return key->test == FUSE_PRUNE_IS_NOT_NULL;

	if (key->strategy == BTEqualStrategyNumber)
	{
		add_refuter(summary, key, FUSE_PRUNE_COMPARE, BTLessStrategyNumber);
		add_refuter(summary, key, FUSE_PRUNE_COMPARE, BTGreaterStrategyNumber);
	}
	else if (key->strategy < BTEqualStrategyNumber)
		add_refuter(summary, key, FUSE_PRUNE_COMPARE,
					key->strategy == BTLessStrategyNumber ? BTGreaterEqualStrategyNumber
														  : BTGreaterStrategyNumber);
	else
		add_refuter(summary, key, FUSE_PRUNE_COMPARE,
					key->strategy == BTGreaterStrategyNumber ? BTLessEqualStrategyNumber
															 : BTLessStrategyNumber);
	return true;
}

/* Makes refuters for the filter's present keys.  They prove nothing unless every qual has a key. */
static void
renew_refuters(FuseSummary *summary, const FuseFilter *filter)
{
	MemoryContext caller = MemoryContextSwitchTo(summary->refuter_context);

	MemoryContextReset(summary->refuter_context);
	summary->keys_version = filter->keys_version;
	summary->refuters = NIL;
	summary->provable = filter->nkeys == summary->nquals;
	for (int i = 0; summary->provable && i < filter->nkeys; i++)
		summary->provable = add_refuters(summary, &filter->keys[i]);
	MemoryContextSwitchTo(caller);
}

/* Whether the statistics show that every row of a block passes the quals. */
static bool
all_rows_pass(FuseSummary *summary, const FuseFilter *filter, const FuseBlock *block)
{
	ListCell *cell;

	if (summary->keys_version != filter->keys_version)
		renew_refuters(summary, filter);
	if (!summary->provable)
		return false;
	foreach(cell, summary->refuters)
	{
		if (fuse_prune_stats(lfirst(cell), block->stats) == FUSE_MAYBE)
			return false;
	}
	return true;
}

/* Puts a bound in a column's dictionary. */
static void
set_extreme(SummaryColumn *column, int entry, const FuseBound *bound)
{
	void *values = column->extremes;

	switch (column->constant.rep)
	{
		case FUSE_REP_BOOL:
			((uint8 *) values)[entry] = (uint8) bound->integer;
			break;
		case FUSE_REP_INT32:
			((int32 *) values)[entry] = (int32) bound->integer;
			break;
		case FUSE_REP_INT64:
		case FUSE_REP_DECIMAL64:
			((int64 *) values)[entry] = (int64) bound->integer;
			break;
		case FUSE_REP_DECIMAL128:
			((int128 *) values)[entry] = bound->integer;
			break;
		case FUSE_REP_FLOAT4:
			((float4 *) values)[entry] = (float4) bound->real;
			break;
		case FUSE_REP_FLOAT8:
			((float8 *) values)[entry] = bound->real;
			break;
		case FUSE_REP_BYTES:
			((FuseBytes *) values)[entry] = bound->bytes;
			break;
	}
}

/* Prepares a column's stand-ins.  False if the block's statistics don't say enough. */
static bool
prepare_column(SummaryColumn *column, const FuseBlock *block)
{
	FuseColumnStats stats;
	FuseBound any = {0};

	/* A block that is older than the column has one value in it, which is quick to scan. */
	if (!fuse_stats_find(block->stats, column->attnum, &stats) || stats.null_count < 0)
		return false;
	column->values = block->row_count - stats.null_count;
	column->constant = (FuseVector){.rep = column->type->rep, .values = column->extremes};
	if (column->type->order == FUSE_ORDER_DECIMAL)
	{
		column->constant.rep = FUSE_REP_DECIMAL128;
		column->constant.scale = stats.order == FUSE_ORDER_DECIMAL ? stats.scale : 0;
	}

	if (column->needs == 0 || column->values == 0)
	{
		if (column->constant.rep == FUSE_REP_BYTES)
			any.bytes = FUSE_NO_BYTES;
		stats.min = stats.max = any;
	}
	else if (stats.order != column->type->order ||
			 ((column->needs & NEEDS_MIN) && !stats.min_exact) ||
			 ((column->needs & NEEDS_MAX) && !stats.max_exact))
		return false;

	/* A bound that isn't needed may be inexact, so the needed one takes its place. */
	set_extreme(column, 0, column->needs == NEEDS_MAX ? &stats.max : &stats.min);
	set_extreme(column, 1, column->needs == NEEDS_MIN ? &stats.min : &stats.max);
	return true;
}

bool
fuse_summary_prepare(FuseSummary *summary, const FuseFilter *filter, const FuseBlock *block)
{
	ListCell *cell;

	if (block->format != FUSE_BLOCK_PARQUET || !all_rows_pass(summary, filter, block))
		return false;
	summary->rows = block->row_count;
	foreach(cell, summary->columns)
	{
		if (!prepare_column(lfirst(cell), block))
			return false;
	}
	return true;
}

/* Leaves rows out, which is possible if only rows are counted, or values where none is NULL. */
bool
fuse_summary_hide(FuseSummary *summary, int32 count)
{
	ListCell *cell;

	foreach(cell, summary->columns)
	{
		const SummaryColumn *column = lfirst(cell);

		if (count > 0 && column->values > 0 &&
			(column->needs != 0 || column->values < summary->rows))
			return false;
	}
	summary->rows -= count;
	return true;
}

FuseBatch *
fuse_summary_batch(FuseSummary *summary, int32 first)
{
	if (first >= summary->rows)
		return NULL;
	summary->first = first;
	fuse_batch_renew(summary->batch, Min(summary->rows - first, FUSE_BATCH_ROWS), NULL);
	return summary->batch;
}
