/*
 * recluster.c
 *		ALTER TABLE ... RECLUSTER, and its plain form.
 *
 * maintenance/compact/recluster.c does the sorting.  It takes the condition as text, as the plain
 * form gives it.  The carrier also has the condition parsed, only so that parse analysis can find
 * its parameters.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "command/common/ownership.h"
#include "command/common/raw.h"
#include "command/maintenance/recluster.h"
#include "compat.h"
#include "maintenance/compact/recluster.h"
#include "table/cluster/key.h"

PG_FUNCTION_INFO_V1(fuse_recluster_function);

/* A table, or those of its partitions that have a cluster key. */
static List *
tables_to_recluster(Oid relid)
{
	List *tables = NIL;
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(relid);

	foreach(cell, fuse_own_tables_under(relid, AccessShareLock))
	{
		if (fuse_cluster_key_text(lfirst_oid(cell)) != NULL)
			tables = lappend_oid(tables, lfirst_oid(cell));
	}
	return tables;
}

/* What the statement and its plain form both do. */
static void
recluster(Oid relid, bool final, const char *condition, ParamListInfo params, int limit)
{
	ListCell *cell;

	PreventCommandIfReadOnly("RECLUSTER");
	PreventCommandIfParallelMode("RECLUSTER");
	if (limit < 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE),
						errmsg("the limit of RECLUSTER must be at least 1")));
	foreach(cell, tables_to_recluster(relid))
	{
		Relation rel = fuse_open_own_table(lfirst_oid(cell), ShareUpdateExclusiveLock);

		CheckTableNotInUse(rel, "RECLUSTER");
		fuse_recluster(rel, final, condition, params, limit);
		relation_close(rel, NoLock);
	}
}

Datum
fuse_recluster_function(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the table must not be null")));
	recluster(PG_GETARG_OID(0), !PG_ARGISNULL(1) && PG_GETARG_BOOL(1),
			  PG_ARGISNULL(2) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(2)), NULL,
			  PG_ARGISNULL(3) ? PG_INT32_MAX : PG_GETARG_INT32(3));
	PG_RETURN_VOID();
}

/* The parts of RECLUSTER, in the order in which its carrier has them. */
enum
{
	PART_FINAL,
	PART_CONDITION,
	PART_PARSED,
	PART_LIMIT,
	PART_IF_EXISTS
};

static void *
get_part(const Node *stmt, int part)
{
	return list_nth_node(DefElem, ((const ClusterStmt *) stmt)->params, part)->arg;
}

/* It travels as CLUSTER of the table on the index with the empty name. */
Node *
fuse_carry_recluster(RangeVar *table, bool if_exists, bool final, const char *condition,
					 Node *parsed, const char *limit)
{
	ClusterStmt *carrier = makeNode(ClusterStmt);

	carrier->relation = table;
	carrier->indexname = pstrdup("");
	carrier->params =
		list_make5(fuse_raw_part(makeBoolean(final)),
				   fuse_raw_part(condition ? makeString(pstrdup(condition)) : NULL),
				   fuse_raw_part(parsed), fuse_raw_part(limit ? makeString(pstrdup(limit)) : NULL),
				   fuse_raw_part(makeBoolean(if_exists)));
	return (Node *) carrier;
}

bool
fuse_carries_recluster(const Node *stmt)
{
	const ClusterStmt *cluster = (const ClusterStmt *) stmt;

	return IsA(stmt, ClusterStmt) && cluster->relation != NULL && cluster->indexname != NULL &&
		   cluster->indexname[0] == '\0';
}

/* InvalidOid if the table doesn't exist, and the statement allows that. */
static Oid
find_table(const Node *stmt)
{
	return RangeVarGetRelid(((const ClusterStmt *) stmt)->relation, NoLock,
							boolVal(get_part(stmt, PART_IF_EXISTS)));
}

/* EXISTS (SELECT FROM table WHERE condition), or NULL without a condition or a table. */
Node *
fuse_recluster_parameters(Node *stmt)
{
	SelectStmt *select = makeNode(SelectStmt);

	select->fromClause = list_make1(castNode(ClusterStmt, stmt)->relation);
	select->whereClause = get_part(stmt, PART_PARSED);
	return select->whereClause != NULL && OidIsValid(find_table(stmt))
			   ? fuse_raw_exists((Node *) select)
			   : NULL;
}

void
fuse_run_recluster(Node *stmt, FuseUtility *call)
{
	String *condition = get_part(stmt, PART_CONDITION);
	String *limit = get_part(stmt, PART_LIMIT);
	RangeVar *name = castNode(ClusterStmt, stmt)->relation;
	Oid relid = find_table(stmt);

	if (!OidIsValid(relid))
	{
		ereport(NOTICE, (errmsg("relation \"%s\" does not exist, skipping", name->relname)));
		return;
	}
	if (!name->inh && get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot recluster only \"%s\", whose rows are in its partitions",
							   name->relname),
						errhint("Leave out ONLY, or name a partition.")));
	recluster(relid, boolVal(get_part(stmt, PART_FINAL)), condition ? strVal(condition) : NULL,
			  call->params, limit ? pg_strtoint32(strVal(limit)) : PG_INT32_MAX);
}
