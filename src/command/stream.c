/*
 * stream.c
 *		CREATE STREAM and DROP STREAM, and their plain forms.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "catalog/schema.h"
#include "catalog/stream.h"
#include "command/stream.h"
#include "command/stream_relation.h"
#include "command/table_options.h"
#include "compat.h"
#include "stream/columns.h"
#include "table/table.h"

PG_FUNCTION_INFO_V1(fuse_create_stream_function);
PG_FUNCTION_INFO_V1(fuse_drop_stream_function);

/* Refuses a command where core would refuse any DDL. */
static void
check_can_run(const char *command)
{
	PreventCommandIfReadOnly(command);
	PreventCommandIfParallelMode(command);
	PreventCommandDuringRecovery(command);
}

/* Checks, before it is locked, that the user may put a stream on a relation. */
static void
check_source(const RangeVar *name, Oid relid, Oid old_relid, void *arg)
{
	char relkind = get_rel_relkind(relid);

	if (relkind == '\0')
		return;
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(relkind), name->relname);

	if (relkind != RELKIND_RELATION)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot create a stream on \"%s\"", name->relname),
						fuse_is_stream(relid) ? errdetail("It is a stream itself.")
											  : errdetail_relkind_not_supported(relkind)));
}

/* Opens the table that a new stream is on. */
static Relation
open_source(const RangeVar *name)
{
	/* This lock lets writers pass, but keeps vacuum off history that it can't know is needed. */
	Oid relid = RangeVarGetRelidExtended(name, ShareUpdateExclusiveLock, 0, check_source, NULL);
	Relation source = table_open(relid, NoLock);

	if (!fuse_is_table(source))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot create a stream on \"%s\"", name->relname),
						errdetail("It is not a fuse table."),
						errhint("Convert it with ALTER TABLE %s SET ACCESS METHOD fuse.",
								quote_qualified_identifier(name->schemaname, name->relname))));
	if (RELATION_IS_OTHER_TEMP(source))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary tables of other sessions")));
	return source;
}

/* Checks that a relation is a stream of the user's.  Also serves before it is locked. */
static void
check_droppable(const RangeVar *name, Oid relid, Oid old_relid, void *arg)
{
	if (get_rel_relkind(relid) == '\0')
		return;
	if (!fuse_is_stream(relid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a stream", name->relname)));
	if (!object_ownercheck(RelationRelationId, relid, GetUserId()) &&
		!object_ownercheck(NamespaceRelationId, get_rel_namespace(relid), GetUserId()))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of stream %s", name->relname)));
}

/* Drops the stream of that name.  Returns false if there is no such relation. */
static bool
drop_by_name(const RangeVar *name, DropBehavior behavior)
{
	Oid relid =
		RangeVarGetRelidExtended(name, AccessExclusiveLock, RVR_MISSING_OK, check_droppable, NULL);
	ObjectAddress address;

	if (!OidIsValid(relid))
		return false;
	ObjectAddressSet(address, RelationRelationId, relid);
	performDeletion(&address, behavior, 0);
	CommandCounterIncrement();
	return true;
}

/*
 * The present, as the offset of a new stream: all that has committed, whatever this transaction's
 * snapshot sees, and this transaction's commands so far.
 */
static FusePoint *
present_point(void)
{
	/* Only a transaction with an xid has a cut. */
	(void) GetTopTransactionId();
	CommandCounterIncrement();
	return fuse_point_from_snapshot(GetLatestSnapshot());
}

/* Creates a stream. */
ObjectAddress
fuse_create_stream(const FuseStreamDefinition *definition)
{
	RangeVar *name = copyObject(definition->name);
	FuseStream stream = {.append_only = definition->append_only, .stale = FUSE_STALE_NO};
	ObjectAddress address;
	ObjectAddress source_address;
	Relation source;
	Oid existing;

	check_can_run("CREATE STREAM");
	if (definition->or_replace && definition->if_not_exists)
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
						errmsg("OR REPLACE and IF NOT EXISTS cannot be used together")));

	/* Settle the schema, so that OR REPLACE can't find a namesake further along the path. */
	name->schemaname =
		get_namespace_name(RangeVarGetAndCheckCreationNamespace(name, NoLock, &existing));
	if (OidIsValid(existing) && definition->if_not_exists)
	{
		ereport(NOTICE, (errcode(ERRCODE_DUPLICATE_TABLE),
						 errmsg("relation \"%s\" already exists, skipping", name->relname)));
		return InvalidObjectAddress;
	}

	/* The stream is locked before its source, as its readers do. */
	if (definition->or_replace)
		drop_by_name(name, DROP_RESTRICT);
	source = open_source(definition->source);
	stream.source = RelationGetRelid(source);

	address = fuse_stream_relation_create(name, fuse_stream_column_definitions(source));
	ObjectAddressSet(source_address, RelationRelationId, stream.source);
	recordDependencyOn(&address, &source_address, DEPENDENCY_NORMAL);
	if (definition->comment != NULL)
		CreateComments(address.objectId, RelationRelationId, 0, definition->comment);

	fuse_enable_change_tracking(stream.source);
	stream.relid = address.objectId;
	stream.storage = fuse_table_ensure_storage(source);
	stream.offset = present_point();
	stream.created_at = stream.advanced_at = GetCurrentTimestamp();
	fuse_stream_add(&stream);

	table_close(source, NoLock);
	CommandCounterIncrement();
	return address;
}

/* Drops a stream.  Its row of fuse.stream goes as it does in any other drop, by the access hook. */
void
fuse_drop_stream(const RangeVar *name, bool if_exists, DropBehavior behavior)
{
	check_can_run("DROP STREAM");
	if (drop_by_name(name, behavior))
		return;

	if (if_exists)
		ereport(NOTICE, (errmsg("stream \"%s\" does not exist, skipping", name->relname)));
	else
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("stream \"%s\" does not exist", name->relname)));
}

/* An argument that must not be NULL. */
static Datum
required_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("argument \"%s\" must not be null", name)));
	return PG_GETARG_DATUM(number);
}

/* The first argument: a stream's name, written as in SQL. */
static RangeVar *
name_argument(FunctionCallInfo fcinfo)
{
	text *name = DatumGetTextPP(required_argument(fcinfo, 0, "name"));

	return makeRangeVarFromNameList(textToQualifiedNameList(name));
}

/* fuse.create_stream(name, on_table, append_only, comment, or_replace, if_not_exists) */
Datum
fuse_create_stream_function(PG_FUNCTION_ARGS)
{
	Oid source = DatumGetObjectId(required_argument(fcinfo, 1, "on_table"));
	char *source_name = get_rel_name(source);
	FuseStreamDefinition definition = {
		.name = name_argument(fcinfo),
		.append_only = DatumGetBool(required_argument(fcinfo, 2, "append_only")),
		.comment = PG_ARGISNULL(3) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(3)),
		.or_replace = DatumGetBool(required_argument(fcinfo, 4, "or_replace")),
		.if_not_exists = DatumGetBool(required_argument(fcinfo, 5, "if_not_exists"))};

	if (source_name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", source)));
	definition.source =
		makeRangeVar(get_namespace_name_or_temp(get_rel_namespace(source)), source_name, -1);

	fuse_create_stream(&definition);
	PG_RETURN_VOID();
}

/* fuse.drop_stream(name, if_exists, cascade) */
Datum
fuse_drop_stream_function(PG_FUNCTION_ARGS)
{
	bool if_exists = DatumGetBool(required_argument(fcinfo, 1, "if_exists"));
	bool cascade = DatumGetBool(required_argument(fcinfo, 2, "cascade"));

	fuse_drop_stream(name_argument(fcinfo), if_exists, cascade ? DROP_CASCADE : DROP_RESTRICT);
	PG_RETURN_VOID();
}
