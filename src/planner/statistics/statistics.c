/*
 * statistics.c
 *		Makes up rows of pg_statistic, for the statements that read fuse tables.
 *
 * Without statistics the planner takes a column to have 200 values.  Joins on a few such columns then
 * seem to give one row, for which a nested loop looks free.  derived.c knows better for the columns
 * of subqueries, and stored.c for a fuse table that has not been analyzed.  The planner asks about a
 * column many times, so each answer is kept until the statement is planned.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "catalog/schema.h"
#include "context.h"
#include "planner/statistics/internal.h"

typedef struct KnownColumn
{
	const RelOptInfo *rel; /* NULL for a table's, which serves each scan of it */
	Oid relid;
	AttrNumber attnum;
	HeapTuple tuple; /* NULL if there is nothing to say */
	bool has_histogram;
} KnownColumn;

void
fuse_statistics_note_table(Oid relid)
{
	FuseStatistics *statistics = fuse_context.statistics;

	if (statistics != NULL && !statistics->reads_fuse_table)
		statistics->reads_fuse_table = fuse_is_table_oid(relid);
}

static HeapTuple
form_tuple(const ColumnSummary *summary)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	HeapTuple tuple;

	values[Anum_pg_statistic_stanullfrac - 1] = Float4GetDatum((float4) summary->null_fraction);
	values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum((float4) summary->distinct);
	for (int i = 0; i < STATISTIC_NUM_SLOTS; i++)
		nulls[Anum_pg_statistic_stanumbers1 - 1 + i] = nulls[Anum_pg_statistic_stavalues1 - 1 + i] =
			true;
	if (summary->histogram != NULL)
	{
		values[Anum_pg_statistic_stakind1 - 1] = Int16GetDatum(STATISTIC_KIND_HISTOGRAM);
		values[Anum_pg_statistic_staop1 - 1] = ObjectIdGetDatum(summary->less);
		values[Anum_pg_statistic_stavalues1 - 1] = PointerGetDatum(summary->histogram);
		nulls[Anum_pg_statistic_stavalues1 - 1] = false;
	}
	tuple = heap_form_tuple(RelationGetDescr(catalog), values, nulls);
	table_close(catalog, AccessShareLock);
	return tuple;
}

static RelOptInfo *
find_rel(PlannerInfo *root, const RangeTblEntry *rte)
{
	for (int rti = 1; rti < root->simple_rel_array_size; rti++)
	{
		if (root->simple_rte_array[rti] == rte)
			return root->simple_rel_array[rti];
	}
	return NULL;
}

/* Whether a statement scans one table, and has no use for the number of a column's values. */
static bool
is_simple(const PlannerInfo *root)
{
	return root->parent_root == NULL && bms_membership(root->all_baserels) != BMS_MULTIPLE &&
		   root->parse->groupClause == NIL && root->parse->distinctClause == NIL;
}

/* A failure for a subquery is not remembered, since it may not have been planned yet. */
static const KnownColumn *
find_column(FuseStatistics *statistics, PlannerInfo *root, RelOptInfo *rel, Oid relid,
			AttrNumber attnum)
{
	ColumnSummary summary = {0};
	KnownColumn *column = NULL;
	MemoryContext caller;
	bool found;
	ListCell *cell;

	foreach(cell, statistics->columns)
	{
		const KnownColumn *known = lfirst(cell);

		if (known->rel == rel && known->relid == relid && known->attnum == attnum)
			return known;
	}

	caller = MemoryContextSwitchTo(statistics->context);
	found = rel != NULL ? fuse_summarize_derived(root, rel, attnum, &summary)
						: fuse_summarize_stored(relid, attnum, !is_simple(root), &summary);
	if (found || rel == NULL)
	{
		column = palloc(sizeof(KnownColumn));
		*column = (KnownColumn){rel, relid, attnum, found ? form_tuple(&summary) : NULL,
								summary.histogram != NULL};
		statistics->columns = lappend(statistics->columns, column);
	}
	MemoryContextSwitchTo(caller);
	return column;
}

/*
 * Such a statement may well run in less time than it takes to read the manifests.  Core names no relation when
 * it is costing an index.
 */
static bool
is_lookup(const PlannerInfo *root, const VariableStatData *variable)
{
	return is_simple(root) && (variable->rel == NULL || variable->rel->indexlist != NIL);
}

static bool
is_unanalyzed(const RangeTblEntry *rte, AttrNumber attnum)
{
	return !rte->inh && fuse_is_table_oid(rte->relid) &&
		   !SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(rte->relid),
								  Int16GetDatum(attnum), BoolGetDatum(false));
}

/* Whether the user could select all of a column, and so may have any function see its bounds. */
static bool
may_see_values(const RangeTblEntry *rte, AttrNumber attnum)
{
	return rte->securityQuals == NIL &&
		   check_enable_rls(rte->relid, InvalidOid, true) != RLS_ENABLED &&
		   (pg_class_aclcheck(rte->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
			pg_attribute_aclcheck(rte->relid, attnum, GetUserId(), ACL_SELECT) == ACLCHECK_OK);
}

/*
 * Whether the planner is estimating the rows of a relation that has an inequality on the variable.
 * With statistics but no histogram, it would give each end of a range half of the rows, and the range
 * none.  It guesses better with no statistics at all.
 */
static bool
needs_histogram(const VariableStatData *variable)
{
	ListCell *cell;

	if (variable->rel == NULL || variable->rel->rows > 0)
		return false;
	foreach(cell, variable->rel->baserestrictinfo)
	{
		OpExpr *clause = (OpExpr *) lfirst_node(RestrictInfo, cell)->clause;
		Oid estimator = IsA(clause, OpExpr) ? get_oprrest(clause->opno) : InvalidOid;

		if ((estimator == F_SCALARLTSEL || estimator == F_SCALARLESEL ||
			 estimator == F_SCALARGTSEL || estimator == F_SCALARGESEL) &&
			list_member(pull_var_clause((Node *) clause, PVC_RECURSE_PLACEHOLDERS), variable->var))
			return true;
	}
	return false;
}

static void
keep_tuple(HeapTuple tuple)
{
}

bool
fuse_statistics_supply(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
					   VariableStatData *variable)
{
	FuseStatistics *statistics = fuse_context.statistics;
	const KnownColumn *column = NULL;
	RelOptInfo *rel;
	bool visible;

	if (statistics == NULL || !statistics->reads_fuse_table || attnum <= 0)
		return false;
	check_stack_depth();
	if (rte->rtekind == RTE_RELATION && !is_lookup(root, variable) && is_unanalyzed(rte, attnum))
		column = find_column(statistics, root, NULL, rte->relid, attnum);
	else if ((rte->rtekind == RTE_SUBQUERY || rte->rtekind == RTE_CTE) &&
			 (rel = find_rel(root, rte)) != NULL)
		column = find_column(statistics, root, rel, InvalidOid, attnum);
	if (column == NULL || column->tuple == NULL)
		return false;

	visible = column->has_histogram && may_see_values(rte, attnum);
	if (!visible && needs_histogram(variable))
		return false;
	variable->statsTuple = column->tuple;
	variable->freefunc = keep_tuple;
	variable->acl_ok = visible || !column->has_histogram;
	return true;
}
