/*
 * cluster.c
 *		Setting a table's cluster key, keeping it in step with the columns, and RECLUSTER.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/schema.h"
#include "command/cluster.h"
#include "compat.h"
#include "maintenance/recluster.h"
#include "table/cluster_key.h"

PG_FUNCTION_INFO_V1(fuse_cluster_by_function);
PG_FUNCTION_INFO_V1(fuse_recluster_function);

static void
check_owner(Oid relid)
{
	if (!object_ownercheck(RelationRelationId, relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
}

/* Opens a fuse table for its owner.  Nobody else gets as far as waiting for the lock. */
static Relation
open_owned(Oid relid)
{
	Relation rel;

	check_owner(relid);
	rel = relation_open(relid, ShareUpdateExclusiveLock);
	check_owner(relid);
	if (!fuse_is_table(rel))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a fuse table", RelationGetRelationName(rel))));
	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot alter temporary tables of other sessions")));
	return rel;
}

/* Makes these expressions the table's key; NIL drops it. */
static void
store_key(Relation rel, List *expressions)
{
	Oid relid = RelationGetRelid(rel);
	char *text = expressions != NIL ? fuse_cluster_key_deparse(rel, expressions) : NULL;
	char *old = fuse_cluster_key_text(relid);
	List *stored = fuse_options_load(relid);
	ListCell *cell;

	if (text != NULL && old != NULL ? strcmp(text, old) == 0 : text == old)
		return;
	foreach(cell, stored)
		if (strcmp(lfirst_node(DefElem, cell)->defname, FUSE_CLUSTER_OPTION) == 0)
			stored = foreach_delete_current(stored, cell);
	if (text != NULL)
		stored = lappend(stored, makeDefElem(FUSE_CLUSTER_OPTION, (Node *) makeString(text), -1));
	fuse_options_store(relid, stored);

	/* Writers will read this text, so it must make sense to them. */
	(void) fuse_cluster_key_expressions(rel);
}

void
fuse_cluster_by(Oid relid, const char *key)
{
	Relation rel;

	PreventCommandIfReadOnly("ALTER TABLE");
	rel = open_owned(relid);
	store_key(rel, key != NULL ? fuse_cluster_key_parse(rel, key) : NIL);
	relation_close(rel, NoLock);
}

static Oid
table_argument(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the table must not be null")));
	return PG_GETARG_OID(0);
}

static char *
text_argument(FunctionCallInfo fcinfo, int index)
{
	return PG_ARGISNULL(index) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(index));
}

Datum
fuse_cluster_by_function(PG_FUNCTION_ARGS)
{
	fuse_cluster_by(table_argument(fcinfo), text_argument(fcinfo, 1));
	PG_RETURN_VOID();
}

/* A table, or those of its partitions that have a cluster key. */
static List *
tables_to_recluster(Oid relid)
{
	List *tables = NIL;
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(relid);

	check_owner(relid);
	foreach(cell, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		if (fuse_is_table_oid(lfirst_oid(cell)) && fuse_cluster_key_text(lfirst_oid(cell)) != NULL)
			tables = lappend_oid(tables, lfirst_oid(cell));
	}
	return tables;
}

Datum
fuse_recluster_function(PG_FUNCTION_ARGS)
{
	int limit = PG_ARGISNULL(3) ? PG_INT32_MAX : PG_GETARG_INT32(3);
	ListCell *cell;

	PreventCommandIfReadOnly("RECLUSTER");
	PreventCommandIfParallelMode("RECLUSTER");
	if (limit < 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE),
						errmsg("the limit of RECLUSTER must be at least 1")));
	foreach(cell, tables_to_recluster(table_argument(fcinfo)))
	{
		Relation rel = open_owned(lfirst_oid(cell));

		CheckTableNotInUse(rel, "RECLUSTER");
		fuse_recluster(rel, !PG_ARGISNULL(1) && PG_GETARG_BOOL(1), text_argument(fcinfo, 2), limit);
		relation_close(rel, NoLock);
	}
	PG_RETURN_VOID();
}

void
fuse_cluster_key_settle(Oid relid)
{
	char *text = fuse_cluster_key_text(relid);
	Relation rel;

	if (text == NULL)
		return;
	rel = relation_open(relid, AccessShareLock);
	store_key(rel, fuse_cluster_key_parse(rel, text));
	relation_close(rel, NoLock);
}

/* Reads a key in the form in which it is stored. */
static List *
parse_stored(Relation rel, const char *text)
{
	FuseClusterGuard guard = fuse_cluster_enter(rel);
	List *expressions = fuse_cluster_key_parse(rel, text);

	fuse_cluster_leave(guard);
	return expressions;
}

/* Reads the key with the column's old name and type, and then writes it with the new. */
const char *
fuse_cluster_key_follow(const FuseColumnChange *change, const char *value)
{
	Relation rel = relation_open(change->relid, AccessShareLock);
	List *expressions = parse_stored(rel, value);
	Bitmapset *columns = NULL;
	bool used;

	pull_varattnos((Node *) expressions, 1, &columns);
	used = bms_is_member(change->attnum - FirstLowInvalidHeapAttributeNumber, columns);
	if (used && change->new_name == NULL)
	{
		ereport(NOTICE,
				(errmsg("dropping the cluster key of table \"%s\", which uses column \"%s\"",
						RelationGetRelationName(rel), change->old_name)));
		value = NULL;
	}
	else if (used)
	{
		CommandCounterIncrement();
		value = fuse_cluster_key_deparse(rel, expressions);

		/* A new type must suit the key, also where its text stays the same. */
		(void) parse_stored(rel, value);
	}
	relation_close(rel, NoLock);
	return value;
}
