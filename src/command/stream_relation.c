/*
 * stream_relation.c
 *		The foreign-data wrapper of streams, and the life of their foreign tables.
 *
 * Being a relation gives a stream a name, an owner, grants, a comment and dependencies.  The rest
 * of what can be done to a foreign table makes no sense for one, and is refused here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/stream.h"
#include "command/stream_relation.h"
#include "exec/stream_scan.h"

#define STREAM_SERVER "fuse_streams"

PG_FUNCTION_INFO_V1(fuse_stream_handler);
PG_FUNCTION_INFO_V1(fuse_stream_validator);

static object_access_hook_type next_object_access;

/* Set while we create a foreign table ourselves. */
static bool creating_stream;

/* The wrapper's handler. */
Datum
fuse_stream_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(fuse_stream_fdw_routine());
}

/* The wrapper's validator.  Core calls it for each table, server and user mapping that uses it. */
Datum
fuse_stream_validator(PG_FUNCTION_ARGS)
{
	if (!creating_stream && !creating_extension && !IsBinaryUpgrade)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("foreign-data wrapper \"%s\" cannot be used directly", STREAM_SERVER),
				 errhint("Use CREATE STREAM or fuse.create_stream().")));
	PG_RETURN_VOID();
}

/* Does what CREATE FOREIGN TABLE would. */
ObjectAddress
fuse_stream_relation_create(RangeVar *name, List *columns)
{
	CreateForeignTableStmt *stmt = makeNode(CreateForeignTableStmt);
	ObjectAddress address;

	stmt->base.relation = name;
	stmt->base.tableElts = columns;
	stmt->servername = STREAM_SERVER;
	address = DefineRelation(&stmt->base, RELKIND_FOREIGN_TABLE, InvalidOid, NULL, NULL);

	creating_stream = true;
	PG_TRY();
	{
		CreateForeignTable(stmt, address.objectId);
	}
	PG_FINALLY();
	{
		creating_stream = false;
	}
	PG_END_TRY();
	CommandCounterIncrement();
	return address;
}

/* Refuses to make a stream a parent, a child or a partition. */
static void
check_inheritance(Oid relid)
{
	if (fuse_is_stream(relid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("stream \"%s\" cannot take part in inheritance or partitioning",
							   get_rel_name(relid))));
}

/* Sees a stream dropped, by whatever statement or cascade, and every new inheritance link. */
static void
stream_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, class_id, object_id, sub_id, arg);

	if (access == OAT_DROP && class_id == RelationRelationId && sub_id == 0 &&
		fuse_is_stream(object_id))
		fuse_stream_remove(fuse_stream_get(object_id, NULL));
	else if (access == OAT_POST_ALTER && class_id == InheritsRelationId)
	{
		check_inheritance(object_id);
		check_inheritance(((ObjectAccessPostAlter *) arg)->auxiliary_id);
	}
}

/* Lets ALTER change a stream's name, schema and owner, and nothing else. */
void
fuse_stream_refuse_redefinition(const RangeVar *name)
{
	if (fuse_is_stream(RangeVarGetRelid(name, NoLock, true)))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("cannot alter the definition of stream \"%s\"", name->relname),
				 errdetail("Only a stream's name, schema, owner, comment and grants can change.")));
}

/* Installs the hook. */
void
fuse_stream_relation_init(void)
{
	next_object_access = object_access_hook;
	object_access_hook = stream_object_access;
}
