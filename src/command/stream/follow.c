/*
 * follow.c
 *		Keeping a stream's columns in step with its source's.
 *
 * Each column of a stream depends on the source's, so core drops it however that one goes, and
 * deals with the views on it.  After a statement that adds, renames or retypes columns, we run the
 * same on the streams.  A stale stream has nothing to give, and must not stand in the table's way:
 * the first such statement detaches it, and it keeps the columns that it has.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/schema.h"
#include "catalog/stream.h"
#include "command/stream/follow.h"
#include "command/stream/new_values.h"
#include "command/stream/relation.h"
#include "command/stream/reorder.h"
#include "command/table/domain_column.h"
#include "command/table/options.h"
#include "compat.h"
#include "stream/backlog.h"
#include "stream/columns.h"

/* A stream's dependencies on columns are its only automatic ones on a relation. */
static void
unlink_columns(Oid relid)
{
	deleteDependencyRecordsForClass(RelationRelationId, relid, RelationRelationId, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/* Records the dependencies by name, but for the source's columns that "except" names. */
static void
link_columns(Oid relid, Oid source, List *except)
{
	Relation rel = table_open(relid, AccessShareLock);

	unlink_columns(relid);
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		char *name = NameStr(TupleDescAttr(RelationGetDescr(rel), i)->attname);
		ObjectAddress ours = {RelationRelationId, relid, i + 1};
		ObjectAddress theirs = {RelationRelationId, source, get_attnum(source, name)};

		if (theirs.objectSubId > 0 && !list_member(except, makeString(name)))
			recordDependencyOn(&ours, &theirs, DEPENDENCY_AUTO);
	}
	table_close(rel, NoLock);
	CommandCounterIncrement();
}

void
fuse_stream_link(Oid relid, Oid source, bool columns)
{
	ObjectAddress ours = {RelationRelationId, relid, 0};
	ObjectAddress theirs = {RelationRelationId, source, 0};

	deleteDependencyRecordsForClass(RelationRelationId, relid, RelationRelationId,
									DEPENDENCY_NORMAL);
	recordDependencyOn(&ours, &theirs, DEPENDENCY_NORMAL);
	if (columns)
		link_columns(relid, source, NIL);
}

/* Whether a table is declared OF a composite type. */
static bool
is_of_type(Oid relid, Oid type)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool result;

	if (!HeapTupleIsValid(tuple))
		return false;
	result = ((Form_pg_class) GETSTRUCT(tuple))->reloftype == type;
	ReleaseSysCache(tuple);
	return result;
}

/* The FuseStreams that a change to a relation's columns can reach. */
static List *
streams_under(Oid relid)
{
	List *streams = NIL;
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
	{
		foreach(cell, find_all_inheritors(relid, NoLock, NULL))
			streams = list_concat(streams, fuse_streams_of(lfirst_oid(cell)));
	}
	else
	{
		foreach(cell, fuse_streams_all())
			if (is_of_type(((FuseStream *) lfirst(cell))->source, get_rel_type_id(relid)))
				streams = lappend(streams, lfirst(cell));
	}
	foreach(cell, streams)
		if (((FuseStream *) lfirst(cell))->stale == FUSE_STALE_DETACHED)
			streams = foreach_delete_current(streams, cell);
	return streams;
}

static void
detach_stale_streams(Oid relid)
{
	ListCell *cell;

	foreach(cell, streams_under(relid))
	{
		FuseStream *stream = lfirst(cell);

		/* A stream that was created while we waited for the table is not stale. */
		if (fuse_stream_is_live(stream))
			continue;
		stream->stale = FUSE_STALE_DETACHED;
		fuse_stream_update(stream);
		fuse_stream_relation_describe(stream);
		unlink_columns(stream->relid);
	}
}

/*
 * Locks the streams that a statement will reach, and then its relation, which is the order of their
 * readers.  Returns InvalidOid, with nothing locked, if core is going to skip or refuse it.
 */
static Oid
lock_with_streams(const RangeVar *name, bool adds_columns)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);
	ListCell *cell;

	if (!OidIsValid(relid) || relid < FirstNormalObjectId ||
		!object_ownercheck(RelationRelationId, relid, GetUserId()))
		return InvalidOid;
	foreach(cell, streams_under(relid))
	{
		if (adds_columns)
			fuse_stream_lock_views(((FuseStream *) lfirst(cell))->relid);
		LockRelationOid(((FuseStream *) lfirst(cell))->relid, AccessExclusiveLock);
	}
	relid = RangeVarGetRelidExtended(name, AccessExclusiveLock, RVR_MISSING_OK,
									 RangeVarCallbackOwnsRelation, NULL);

	/* A stream may have taken the name while we waited. */
	fuse_stream_refuse_redefinition(name);
	if (OidIsValid(relid))
		detach_stale_streams(relid);
	return relid;
}

/* An ALTER FOREIGN TABLE ... ADD COLUMN. */
static Node *
add_column(RangeVar *stream, ColumnDef *column)
{
	AlterTableStmt *stmt = makeNode(AlterTableStmt);
	AlterTableCmd *cmd = makeNode(AlterTableCmd);

	cmd->subtype = AT_AddColumn;
	cmd->name = column->colname;
	cmd->def = (Node *) column;
	stmt->relation = stream;
	stmt->objtype = OBJECT_FOREIGN_TABLE;
	stmt->cmds = list_make1(cmd);
	return (Node *) stmt;
}

/* An ALTER FOREIGN TABLE ... RENAME COLUMN. */
static Node *
rename_column(RangeVar *stream, char *from, char *to)
{
	RenameStmt *stmt = makeNode(RenameStmt);

	stmt->renameType = OBJECT_COLUMN;
	stmt->relationType = OBJECT_FOREIGN_TABLE;
	stmt->relation = stream;
	stmt->subname = from;
	stmt->newname = to;
	return (Node *) stmt;
}

/*
 * The statements that give a stream its source's columns, and a ColumnDef for each that has a new
 * type.  The two match by order.
 */
static List *
catch_up_statements(Relation rel, Relation source)
{
	RangeVar *name = makeRangeVar(get_namespace_name(RelationGetNamespace(rel)),
								  pstrdup(RelationGetRelationName(rel)), -1);
	List *present = fuse_stream_data_columns(rel);
	List *statements = NIL;
	ListCell *cell;

	foreach(cell, fuse_stream_source_columns(source))
	{
		ColumnDef *theirs = lfirst(cell);
		ColumnDef *ours;

		if (foreach_current_index(cell) >= list_length(present))
		{
			statements = lappend(statements, add_column(name, theirs));
			continue;
		}
		ours = list_nth(present, foreach_current_index(cell));
		if (strcmp(ours->colname, theirs->colname) != 0)
			statements = lappend(statements, rename_column(name, ours->colname, theirs->colname));
		if (!equal(ours->typeName, theirs->typeName) || ours->collOid != theirs->collOid)
			statements = lappend(statements, theirs);
	}
	return statements;
}

/*
 * Has core run one of those statements, whoever owns the stream.  They have no expressions and a
 * stream has no rows, so no user's code runs.  After an error, the abort resets the user.
 */
static void
run_unchecked(Node *stmt, const FuseUtility *call)
{
	PlannedStmt *pstmt = makeNode(PlannedStmt);
	Oid user;
	int context;

	pstmt->commandType = CMD_UTILITY;
	pstmt->utilityStmt = stmt;
	pstmt->stmt_location = -1;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_RESTRICTED_OPERATION);
	fuse_utility_continue(&(FuseUtility){.pstmt = pstmt,
										 .query_string = call->query_string,
										 .context = PROCESS_UTILITY_SUBCOMMAND,
										 .dest = None_Receiver,
										 .run_in_core = call->run_in_core});
	SetUserIdAndSecContext(user, context);
	CommandCounterIncrement();
}

/* Brings the streams under a relation up to date, after a statement on it. */
static void
catch_up(Oid relid, const FuseUtility *call)
{
	ListCell *cell;

	CommandCounterIncrement();
	foreach(cell, streams_under(relid))
	{
		FuseStream *stream = lfirst(cell);
		Relation rel = try_table_open(stream->relid, AccessExclusiveLock);
		Relation source;
		List *statements;
		List *order;
		ListCell *stmt;

		if (rel == NULL)
			continue;
		source = table_open(stream->source, AccessShareLock);
		statements = catch_up_statements(rel, source);
		if (statements != NIL && RELATION_IS_OTHER_TEMP(rel))
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg(
					 "cannot alter table \"%s\" while another session has a temporary stream on it",
					 RelationGetRelationName(source))));

		/* Release 1.0 added columns after the metadata, and that stream's readers go by its order. */
		order = fuse_stream_metadata_is_last(rel) ? fuse_stream_column_definitions(source) : NIL;
		table_close(source, NoLock);
		table_close(rel, NoLock);

		foreach(stmt, statements)
		{
			if (IsA(lfirst(stmt), ColumnDef))
				fuse_stream_relation_retype(stream->relid, lfirst(stmt));
			else
				run_unchecked(lfirst(stmt), call);
		}
		if (order != NIL)
			fuse_stream_reorder(stream->relid, order);
		link_columns(stream->relid, stream->source, NIL);
	}
}

void
fuse_utility_alter_with_streams(FuseUtility *call)
{
	AlterTableStmt *stmt = castNode(AlterTableStmt, call->pstmt->utilityStmt);
	bool reaches_streams = false;
	bool redefines = false;
	bool adds_columns = false;
	List *retyped = NIL;
	List *domain_columns;
	Oid checked = InvalidOid;
	Oid relid;
	ListCell *cell;

	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *cmd = lfirst_node(AlterTableCmd, cell);

		redefines |= cmd->subtype != AT_ChangeOwner;
		reaches_streams |= cmd->subtype == AT_AddColumn || cmd->subtype == AT_DropColumn ||
						   cmd->subtype == AT_AlterColumnType || cmd->subtype == AT_SetLogged ||
						   cmd->subtype == AT_SetUnLogged || cmd->subtype == AT_SetAccessMethod ||
						   fuse_sets_expression(cmd);
		adds_columns |= cmd->subtype == AT_AddColumn;
		if (cmd->subtype == AT_AlterColumnType)
			retyped = lappend(retyped, makeString(cmd->name));
	}
	if (redefines)
		fuse_stream_refuse_redefinition(stmt->relation);
	relid = reaches_streams ? lock_with_streams(stmt->relation, adds_columns) : InvalidOid;

	foreach(cell, OidIsValid(relid) ? streams_under(relid) : NIL)
	{
		FuseStream *stream = lfirst(cell);

		if (stream->source != checked)
			fuse_refuse_new_values(stmt, stream);
		checked = stream->source;

		/* Core can't retype a column that a foreign table's column depends on. */
		if (retyped != NIL)
			link_columns(stream->relid, stream->source, retyped);
	}

	domain_columns = OidIsValid(relid) ? fuse_domain_columns_begin(call, relid) : NIL;
	fuse_utility_alter_table(call);
	fuse_domain_columns_end(relid, domain_columns);
	if (OidIsValid(relid))
		catch_up(relid, call);
}

void
fuse_utility_rename(FuseUtility *call)
{
	RenameStmt *stmt = castNode(RenameStmt, call->pstmt->utilityStmt);
	Oid relid = InvalidOid;

	if (!XactReadOnly &&
		(stmt->renameType == OBJECT_COLUMN || stmt->renameType == OBJECT_ATTRIBUTE))
	{
		fuse_stream_refuse_redefinition(stmt->relation);
		relid = lock_with_streams(stmt->relation, false);
	}
	fuse_utility_continue(call);
	if (OidIsValid(relid))
		catch_up(relid, call);
	else
		fuse_stream_relations_follow_names();
}

void
fuse_utility_set_schema(FuseUtility *call)
{
	fuse_utility_continue(call);
	fuse_stream_relations_follow_names();
}
