/*
 * lookup.c
 *		Recognizes the subqueries that are better run for each row, through an index.
 *
 * Unnesting reads all of the subquery's table, which would turn a lookup of one order and its items
 * into a report.  There are no estimates yet, so the rule is blunt.  If an index has the key, the
 * subquery is unnested only where the outer query plainly reads all of a table of comparable size.
 * A condition or a LIMIT at any level counts against that, since the planner may merge the levels.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "planner/rewrite/internal.h"

/* A lookup costs about as much as grouping this many rows. */
#define ROWS_PER_LOOKUP 100

/* The column of a table that an expression is. */
typedef struct Origin
{
	Oid relid; /* InvalidOid if it is none */
	AttrNumber attnum;
	bool narrowed; /* by a subquery on the way */
} Origin;

/* Whether a query has a LIMIT, or a condition that is neither a join nor a candidate to unnest. */
static bool
is_narrowed(const Query *query)
{
	ListCell *cell;

	foreach(cell, fuse_conjuncts(query->jointree->quals))
	{
		Node *condition = lfirst(cell);

		if (IsA(condition, SubLink) ||
			(!checkExprHasSubLink(condition) && bms_num_members(fuse_entries_used(condition)) <= 1))
			return true;
	}
	return query->limitCount != NULL;
}

static Origin
find_origin(const Query *query, Node *expr)
{
	Origin origin = {InvalidOid};

	for (;;)
	{
		Var *var = (Var *) fuse_strip_relabeling(expr);
		RangeTblEntry *rte;

		if (!IsA(var, Var) || var->varlevelsup > 0 || var->varattno <= 0)
			return origin;
		rte = rt_fetch(var->varno, query->rtable);
		if (rte->rtekind == RTE_RELATION)
			return (Origin){rte->relid, var->varattno, origin.narrowed};
		if (rte->rtekind != RTE_SUBQUERY)
			return origin;
		query = rte->subquery;
		origin.narrowed |= is_narrowed(query);
		expr = (Node *) get_tle_by_resno(query->targetList, var->varattno)->expr;
	}
}

static bool
is_indexed(const Origin *column)
{
	Relation table = table_open(column->relid, NoLock);
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index;

		if (!HeapTupleIsValid(tuple))
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		for (int i = 0; i < index->indnkeyatts; i++)
			found |= index->indisvalid && index->indkey.values[i] == column->attnum;
		ReleaseSysCache(tuple);
	}
	table_close(table, NoLock);
	return found;
}

/* Not positive if it is unknown, as for a partitioned table that has not been analyzed. */
static double
estimate_rows(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	BlockNumber pages;
	double rows;
	double visible;

	estimate_rel_size(table, NULL, &pages, &rows, &visible);
	table_close(table, NoLock);
	return rows;
}

bool
fuse_is_index_lookup(Query *subquery, Node *key, const QueryScope *scope, Node *outer_key)
{
	Origin inner = find_origin(subquery, key);
	Origin outer = find_origin(scope->query, outer_key);
	double inner_rows;

	if (!OidIsValid(inner.relid) || !is_indexed(&inner))
		return false;
	if (!OidIsValid(outer.relid) || outer.narrowed)
		return true;
	for (; scope != NULL; scope = scope->outer)
	{
		if (is_narrowed(scope->query))
			return true;
	}
	inner_rows = estimate_rows(inner.relid);
	return inner_rows <= 0 || estimate_rows(outer.relid) * ROWS_PER_LOOKUP < inner_rows;
}
