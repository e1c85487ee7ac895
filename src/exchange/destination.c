/*
 * destination.c
 *		What COPY FROM asks about its table before it reads a row.
 *
 * A statement that we run never reaches DoCopy(), so its checks are repeated here.
 *
 * A load hides its rows until it ends, and a row that it declines is converted a second time.  Both would
 * show to a volatile function, and a type can call one from a domain that is nested anywhere in it.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
#include "tcop/utility.h"
#include "utils/rls.h"

#include "compat.h"
#include "exchange/destination.h"
#include "load/load.h"
#include "load/type_calls.h"

/* ---- Privileges ---- */

/* The statement's WHERE, as a list of quals. */
static Node *
transform_filter(ParseState *pstate, ParseNamespaceItem *item, Relation rel, Node *clause)
{
	Bitmapset *used = NULL;
	Node *filter;

	if (clause == NULL)
		return NULL;
	addNSItemToQuery(pstate, item, false, true, true);
	filter = transformWhereClause(pstate, clause, EXPR_KIND_COPY_WHERE, "WHERE");
	assign_expr_collations(pstate, filter);

	/* Rows are filtered before their generated columns are computed. */
	pull_varattnos(filter, item->p_rtindex, &used);
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), i);

		if (attr->attgenerated &&
			(bms_is_member(attr->attnum - FirstLowInvalidHeapAttributeNumber, used) ||
			 bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, used)))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
					 errmsg("generated columns are not supported in COPY FROM WHERE conditions"),
					 errdetail("Column \"%s\" is a generated column.", NameStr(attr->attname))));
	}
	return (Node *) make_ands_implicit(
		canonicalize_qual((Expr *) eval_const_expressions(NULL, filter), false));
}

Node *
fuse_destination_check(ParseState *pstate, const CopyStmt *stmt, Relation rel)
{
	ParseNamespaceItem *item =
		addRangeTableEntryForRelation(pstate, rel, RowExclusiveLock, NULL, false, false);
	Bitmapset *columns = NULL;
	Node *filter;
	ListCell *cell;

	/* Before the filter, which adds SELECT on the columns that it reads. */
	fuse_item_permissions(item)->requiredPerms = ACL_INSERT;
	filter = transform_filter(pstate, item, rel, stmt->whereClause);
	foreach(cell, CopyGetAttnums(RelationGetDescr(rel), rel, stmt->attlist))
		columns = bms_add_member(columns, lfirst_int(cell) - FirstLowInvalidHeapAttributeNumber);
	fuse_item_permissions(item)->insertedCols = columns;
	fuse_check_permissions(pstate);

	if (check_enable_rls(RelationGetRelid(rel), InvalidOid, false) == RLS_ENABLED)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("COPY FROM not supported with row-level security"),
						errhint("Use INSERT statements instead.")));
	if (!rel->rd_islocaltemp)
		PreventCommandIfReadOnly("COPY FROM");
	return filter;
}

/* ---- The functions that make a row ---- */

FuseCopyWay
fuse_destination_way(CopyFromState copy, const List *casts)
{
	List *exprs = fuse_add_column_calls(NIL, RelationGetDescr(copy->rel));
	ListCell *cell;

	foreach(cell, casts)
		exprs = lappend(exprs, fuse_call_of(lfirst_oid(cell)));
	if (contain_volatile_functions((Node *) exprs))
		return FUSE_COPY_BY_CORE;

	for (int i = 0; i < copy->num_defaults; i++)
		exprs = lappend(exprs, (*fuse_copy_default(copy, i))->expr);
	if (fuse_load_could_be_seen((Node *) exprs))
		return FUSE_COPY_BY_CORE;
	return fuse_calls_are_parallel_safe(exprs) ? FUSE_COPY_IN_PARALLEL : FUSE_COPY_SERIALLY;
}

ExprState **
fuse_copy_default(CopyFromState copy, int i)
{
	return &copy->defexprs[FUSE_COPY_DEFAULTS_BY_COLUMN ? copy->defmap[i] : i];
}
