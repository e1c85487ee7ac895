/*
 * create.c
 *		CREATE STREAM and DROP STREAM, and their plain forms.
 *
 * A new stream starts on a table, as a clone of another stream, or from a dump.  Each way fills in
 * a FuseStream with the source locked against vacuum, and the rest is common: the foreign table
 * (relation.c), its dependencies (follow.c), and the row of fuse.stream.
 *
 * To event triggers these statements are CREATE FOREIGN TABLE and DROP FOREIGN TABLE.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/comment.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "catalog/carried.h"
#include "catalog/citus.h"
#include "catalog/schema.h"
#include "catalog/stream.h"
#include "command/common/grants.h"
#include "command/stream/create.h"
#include "command/stream/follow.h"
#include "command/stream/relation.h"
#include "command/stream/reorder.h"
#include "command/table/options.h"
#include "compat.h"
#include "stream/backlog.h"
#include "stream/columns.h"
#include "stream/consume.h"
#include "stream/point/children.h"
#include "stream/point/point_spec.h"
#include "stream/point/tracking.h"
#include "table/table.h"

PG_FUNCTION_INFO_V1(fuse_create_stream_function);
PG_FUNCTION_INFO_V1(fuse_create_stream_on_only_function);
PG_FUNCTION_INFO_V1(fuse_clone_stream_function);
PG_FUNCTION_INFO_V1(fuse_drop_stream_function);

/* Runs a command between the event triggers of the stock statement that it counts as. */
static void
run_command(const char *command, Node *counts_as, void (*run)(Node *stmt, const void *arg),
			const void *arg)
{
	bool has_triggers;

	PreventCommandIfReadOnly(command);
	PreventCommandIfParallelMode(command);
	PreventCommandDuringRecovery(command);

	has_triggers = EventTriggerBeginCompleteQuery();
	PG_TRY();
	{
		EventTriggerDDLCommandStart(counts_as);
		run(counts_as, arg);
		EventTriggerSQLDrop(counts_as);
		EventTriggerDDLCommandEnd(counts_as);
	}
	PG_FINALLY();
	{
		if (has_triggers)
			EventTriggerEndCompleteQuery();
	}
	PG_END_TRY();
}

void
fuse_check_is_stream(Oid relid)
{
	if (!fuse_is_stream(relid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a stream", get_rel_name(relid))));
}

static void
report_missing(const RangeVar *name, bool missing_ok)
{
	if (missing_ok)
		ereport(NOTICE, (errmsg("stream \"%s\" does not exist, skipping", name->relname)));
	else
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("stream \"%s\" does not exist", name->relname)));
}

Oid
fuse_stream_lookup(const RangeVar *name, LOCKMODE lockmode, bool missing_ok)
{
	Oid relid = RangeVarGetRelid(name, lockmode, true);

	if (OidIsValid(relid))
		fuse_check_is_stream(relid);
	else
		report_missing(name, missing_ok);
	return relid;
}

/* A relation's qualified name. */
static RangeVar *
name_of(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	return makeRangeVar(get_namespace_name_or_temp(get_rel_namespace(relid)), name, -1);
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

/* This lock lets writers pass, but keeps vacuum off history that it can't know is needed. */
static Relation
lock_source(const RangeVar *name)
{
	return table_open(
		RangeVarGetRelidExtended(name, ShareUpdateExclusiveLock, 0, check_source, NULL), NoLock);
}

/* Opens the table that a new stream is on. */
static Relation
open_source(const RangeVar *name)
{
	Relation source = lock_source(name);

	fuse_refuse_if_distributed(RelationGetRelid(source), "a stream");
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
	fuse_check_is_stream(relid);
	if (!object_ownercheck(RelationRelationId, relid, GetUserId()) &&
		!object_ownercheck(NamespaceRelationId, get_rel_namespace(relid), GetUserId()))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of stream %s", name->relname)));
}

/* Locks the stream of that name for dropping.  Returns InvalidOid if there is no such relation. */
static Oid
lock_to_drop(const RangeVar *name)
{
	return RangeVarGetRelidExtended(name, AccessExclusiveLock, RVR_MISSING_OK, check_droppable,
									NULL);
}

/* The same for replacing, which may change the views on it. */
static Oid
lock_to_replace(const RangeVar *name)
{
	Oid relid = RangeVarGetRelidExtended(name, NoLock, RVR_MISSING_OK, check_droppable, NULL);

	if (OidIsValid(relid))
		fuse_stream_lock_views(relid);
	return lock_to_drop(name);
}

/* Drops a stream.  Its row of fuse.stream goes as it does in any other drop, by the access hook. */
static void
delete_stream(Oid relid, DropBehavior behavior)
{
	ObjectAddress address = {RelationRelationId, relid, 0};

	performDeletion(&address, behavior, 0);
	CommandCounterIncrement();
}

/* A stream as this transaction's commit will leave it, lest a copy repeat what was consumed. */
static FuseStream *
stream_to_copy(Oid relid)
{
	FuseStream *stream = fuse_stream_get(relid, NULL);

	fuse_stream_as_consumed(stream);
	return stream;
}

/* Fills in a new stream on a table, and returns the table.  Its offset is NULL for the present. */
static Relation
start_on_table(const FuseStreamDefinition *definition, FuseStream *stream)
{
	Relation source = open_source(definition->source);

	*stream = (FuseStream){.source = RelationGetRelid(source),
						   .storage = fuse_table_ensure_storage(source),
						   .advanced_at = GetCurrentTimestamp(),
						   .append_only = definition->append_only,
						   .show_initial_rows = definition->show_initial_rows,
						   .initial_pending = definition->show_initial_rows && !definition->dumped,
						   .stale = definition->dumped ? FUSE_STALE_DEFINED : FUSE_STALE_NO,
						   .only = !definition->source->inh};
	if (stream->only)
		fuse_require_update("a stream ON TABLE ONLY");
	else if (definition->dumped == NULL)
		fuse_refuse_children(source, "a stream");
	if (definition->point != (Datum) 0)
	{
		const FusePointSpec *spec = DatumGetFusePointSpec(definition->point);

		stream->offset = fuse_point_resolve(source, definition->point);
		fuse_check_tracked(source, stream->offset);
		fuse_check_tracked_time(source, definition->point);
		if (spec->kind == FUSE_SPEC_STREAM)
			stream->offset = stream_to_copy(spec->stream)->offset;
	}
	return source;
}

/* Fills in a copy of another stream, and returns their table. */
static Relation
start_as_clone(const RangeVar *name, FuseStream *stream)
{
	Oid relid = fuse_stream_lookup(name, AccessShareLock, false);
	Relation source;

	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for stream %s", name->relname)));
	source = open_source(name_of(fuse_stream_get(relid, NULL)->source));

	/* Only with the table locked is the offset safe from a rewrite and from vacuum. */
	*stream = *stream_to_copy(relid);
	if (stream->source != RelationGetRelid(source))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("the table of stream \"%s\" was renamed concurrently", name->relname)));
	fuse_stream_check_fresh(stream, source);
	return source;
}

/* Fills in a stream that a dump has as detached.  Its table may by now be any. */
static Relation
start_detached(const FuseStreamDefinition *definition, FuseStream *stream)
{
	Relation source = lock_source(definition->source);

	*stream = (FuseStream){.source = RelationGetRelid(source),
						   .append_only = definition->append_only,
						   .show_initial_rows = definition->show_initial_rows,
						   .stale = FUSE_STALE_DETACHED,
						   .only = !definition->source->inh};
	return source;
}

static List *
new_columns(const FuseStreamDefinition *definition, Relation source)
{
	if (definition->detached)
		return fuse_stream_declared_columns(definition->dumped);
	if (definition->dumped != NULL)
		return fuse_stream_dumped_columns(definition->dumped, source);
	return fuse_stream_column_definitions(source);
}

/*
 * Makes a stream's row, in the place of any that its relation had.  A clone's stream->relid is
 * still that of the other stream, which may be the same relation.
 */
static void
add_stream(Oid relid, FuseStream *stream)
{
	FuseStream *replaced = fuse_stream_get(relid, NULL);
	bool follows = stream->stale != FUSE_STALE_DETACHED;

	fuse_stream_link(relid, stream->source, follows);
	if (follows)
		fuse_enable_change_tracking(stream->source);

	if (stream->relid != relid && replaced != NULL)
	{
		fuse_stream_remove(replaced);
		CommandCounterIncrement();
	}
	if (stream->relid != relid && stream->carried_part != 0)
		fuse_carried_copy(stream->relid, stream->carried_part, relid);

	stream->created_at = Max(GetCurrentTimestamp(), replaced ? replaced->created_at + 1 : 0);
	stream->advanced_at = Max(stream->created_at, replaced ? replaced->advanced_at + 1 : 0);
	if (stream->offset == NULL)
		stream->offset = fuse_present_point();
	if (stream->relid == relid)
		fuse_stream_update(stream);
	else
	{
		stream->relid = relid;
		fuse_stream_add(stream);
	}
	fuse_stream_relation_describe(stream);
}

/* Warns if a stream has unread changes that the one which replaces it will not report. */
static void
warn_of_discarded(Oid relid, const FuseStream *successor)
{
	FuseStream *old = stream_to_copy(relid);
	Relation source = table_open(old->source, AccessShareLock);

	if (!RELATION_IS_OTHER_TEMP(source) && fuse_stream_stale_reason(old, source) == NULL)
	{
		Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
		FuseChangeRange range = fuse_stream_committed_range(old, source, snapshot);

		if (successor->storage == old->storage && successor->offset != NULL)
			range.to = successor->offset;
		if (fuse_stream_has_backlog(old, &range))
			ereport(
				WARNING,
				(errcode(ERRCODE_WARNING),
				 errmsg("the unread changes of stream \"%s\" are discarded", get_rel_name(relid)),
				 errhint("A stream keeps them if it is replaced with AT (STREAM => %s).",
						 quote_identifier(get_rel_name(relid)))));
		UnregisterSnapshot(snapshot);
	}
	table_close(source, NoLock);
}

/*
 * The work of CREATE STREAM.  The stream to replace goes last, since the new one may start from it.
 * Its relation stays if anything depends on that, or if it is the one to clone.
 */
static void
create_stream(Node *stmt, const void *arg)
{
	const FuseStreamDefinition *definition = arg;
	RangeVar *name = copyObject(definition->name);
	const char *comment = definition->comment;
	List *grants = NIL;
	ObjectAddress address;
	FuseStream stream;
	Relation source;
	Oid existing;

	/* Settle the schema, so that OR REPLACE can't find a namesake further along the path. */
	name->schemaname =
		get_namespace_name(RangeVarGetAndCheckCreationNamespace(name, NoLock, &existing));
	if (OidIsValid(existing) && definition->if_not_exists)
	{
		ereport(NOTICE, (errcode(ERRCODE_DUPLICATE_TABLE),
						 errmsg("relation \"%s\" already exists, skipping", name->relname)));
		return;
	}

	/* The stream is locked before its source, as its readers do. */
	existing = definition->or_replace ? lock_to_replace(name) : InvalidOid;
	if (definition->clone)
	{
		source = start_as_clone(definition->source, &stream);
		comment = GetComment(stream.relid, RelationRelationId, 0);
	}
	else if (definition->detached)
		source = start_detached(definition, &stream);
	else
		source = start_on_table(definition, &stream);

	if (OidIsValid(existing) && existing != stream.relid)
		warn_of_discarded(existing, &stream);
	if (definition->copy_grants && (OidIsValid(existing) || definition->clone))
		grants = fuse_grants_save(OidIsValid(existing) ? existing : stream.relid);
	if (OidIsValid(existing) && (existing == stream.relid || fuse_stream_is_used(existing)))
	{
		ObjectAddressSet(address, RelationRelationId, existing);
		fuse_stream_relation_renew(existing, new_columns(definition, source));
		fuse_grants_reset(existing);
	}
	else
	{
		if (OidIsValid(existing))
			delete_stream(existing, DROP_RESTRICT);
		address = fuse_stream_relation_create(name, new_columns(definition, source), &stream);
	}

	add_stream(address.objectId, &stream);
	fuse_grants_apply(stream.relid, grants);
	CreateComments(stream.relid, RelationRelationId, 0, comment);
	table_close(source, NoLock);
	CommandCounterIncrement();
	EventTriggerCollectSimpleCommand(address, InvalidObjectAddress, stmt);
}

void
fuse_create_stream(const FuseStreamDefinition *definition)
{
	CreateForeignTableStmt *stmt = makeNode(CreateForeignTableStmt);

	if (definition->or_replace && definition->if_not_exists)
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
						errmsg("OR REPLACE and IF NOT EXISTS cannot be used together")));
	stmt->base.relation = definition->name;
	run_command("CREATE STREAM", (Node *) stmt, create_stream, definition);
}

static void
drop_stream(Node *stmt, const void *name)
{
	Oid relid = lock_to_drop(name);

	if (OidIsValid(relid))
		delete_stream(relid, castNode(DropStmt, stmt)->behavior);
	else
		report_missing(name, castNode(DropStmt, stmt)->missing_ok);
}

void
fuse_drop_stream(const RangeVar *name, bool if_exists, DropBehavior behavior)
{
	DropStmt *stmt = makeNode(DropStmt);

	stmt->removeType = OBJECT_FOREIGN_TABLE;
	stmt->missing_ok = if_exists;
	stmt->behavior = behavior;
	run_command("DROP STREAM", (Node *) stmt, drop_stream, name);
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

/* A boolean argument that must not be NULL. */
static bool
flag_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	return DatumGetBool(required_argument(fcinfo, number, name));
}

RangeVar *
fuse_stream_name_argument(FunctionCallInfo fcinfo, int number, const char *label)
{
	text *name = DatumGetTextPP(required_argument(fcinfo, number, label));

	return makeRangeVarFromNameList(textToQualifiedNameList(name));
}

static void
create_from_arguments(FunctionCallInfo fcinfo, bool only)
{
	FuseStreamDefinition definition = {
		.name = fuse_stream_name_argument(fcinfo, 0, "name"),
		.source = name_of(DatumGetObjectId(required_argument(fcinfo, 1, "on_table"))),
		.append_only = flag_argument(fcinfo, 2, "append_only"),
		.comment = PG_ARGISNULL(3) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(3)),
		.or_replace = flag_argument(fcinfo, 4, "or_replace"),
		.if_not_exists = flag_argument(fcinfo, 5, "if_not_exists"),
		.point = PG_ARGISNULL(6) ? (Datum) 0 : PG_GETARG_DATUM(6),
		.show_initial_rows = flag_argument(fcinfo, 7, "show_initial_rows"),
		.copy_grants = flag_argument(fcinfo, 8, "copy_grants")};

	definition.source->inh = !only;
	fuse_create_stream(&definition);
}

Datum
fuse_create_stream_function(PG_FUNCTION_ARGS)
{
	create_from_arguments(fcinfo, false);
	PG_RETURN_VOID();
}

Datum
fuse_create_stream_on_only_function(PG_FUNCTION_ARGS)
{
	create_from_arguments(fcinfo, true);
	PG_RETURN_VOID();
}

Datum
fuse_clone_stream_function(PG_FUNCTION_ARGS)
{
	FuseStreamDefinition definition = {.name = fuse_stream_name_argument(fcinfo, 0, "name"),
									   .source =
										   fuse_stream_name_argument(fcinfo, 1, "from_stream"),
									   .clone = true,
									   .or_replace = flag_argument(fcinfo, 2, "or_replace"),
									   .if_not_exists = flag_argument(fcinfo, 3, "if_not_exists"),
									   .copy_grants = flag_argument(fcinfo, 4, "copy_grants")};

	fuse_create_stream(&definition);
	PG_RETURN_VOID();
}

/* fuse.drop_stream(name, if_exists, cascade) */
Datum
fuse_drop_stream_function(PG_FUNCTION_ARGS)
{
	bool if_exists = flag_argument(fcinfo, 1, "if_exists");
	bool cascade = flag_argument(fcinfo, 2, "cascade");

	fuse_drop_stream(fuse_stream_name_argument(fcinfo, 0, "name"), if_exists,
					 cascade ? DROP_CASCADE : DROP_RESTRICT);
	PG_RETURN_VOID();
}
