/*
 * create.c
 *		CREATE OR REPLACE TABLE, and CREATE TABLE with both column definitions and a query.
 *
 * Both are a series of stock statements.  The query may read the table that is being replaced, so
 * it runs while that still has its name, into a table with an interim name.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "command/common/raw.h"
#include "command/table/access.h"
#include "command/table/create.h"
#include "command/table/replace_check.h"
#include "command/table/sequences.h"

/* The parts of the statement, in the order in which its carrier has them. */
enum
{
	PART_CREATE,
	PART_QUERY,
	PART_OR_REPLACE,
	PART_COPY_GRANTS
};

static Node *
get_part(const Node *stmt, int part)
{
	return list_nth_node(DefElem, ((const CreateStmt *) stmt)->options, part)->arg;
}

/* It travels as CREATE TABLE in the tablespace with the empty name. */
Node *
fuse_carry_create_table(Node *create, Node *query, bool or_replace, bool copy_grants)
{
	CreateStmt *carrier = makeNode(CreateStmt);

	carrier->tablespacename = pstrdup("");
	carrier->relation = IsA(create, CreateStmt) ? ((CreateStmt *) create)->relation
												: ((CreateTableAsStmt *) create)->into->rel;
	carrier->options =
		list_make4(fuse_raw_part(create), fuse_raw_part(query),
				   fuse_raw_part(makeBoolean(or_replace)), fuse_raw_part(makeBoolean(copy_grants)));
	return (Node *) carrier;
}

bool
fuse_carries_create_table(const Node *stmt)
{
	const CreateStmt *create = (const CreateStmt *) stmt;

	return IsA(stmt, CreateStmt) && create->tablespacename != NULL &&
		   create->tablespacename[0] == '\0';
}

Node *
fuse_create_table_parameters(Node *stmt)
{
	Node *create = get_part(stmt, PART_CREATE);
	Node *query = IsA(create, CreateStmt) ? get_part(stmt, PART_QUERY)
										  : ((CreateTableAsStmt *) create)->query;

	return query != NULL && IsA(query, SelectStmt) ? fuse_raw_exists(query) : NULL;
}

/* DROP TABLE name */
static void
drop_table(const RangeVar *name, const FuseUtility *call)
{
	DropStmt *drop = makeNode(DropStmt);

	drop->removeType = OBJECT_TABLE;
	drop->objects = list_make1(fuse_name_parts(name));
	drop->behavior = DROP_RESTRICT;
	fuse_raw_run((Node *) drop, call);
}

/* INSERT INTO name OVERRIDING SYSTEM VALUE query */
static void
fill_table(RangeVar *name, Node *query, const FuseUtility *call)
{
	InsertStmt *insert = makeNode(InsertStmt);

	insert->relation = name;
	insert->selectStmt = query;
	insert->override = OVERRIDING_SYSTEM_VALUE;
	fuse_raw_run((Node *) insert, call);
}

/* ALTER TABLE from RENAME TO name */
static void
rename_table(RangeVar *from, const RangeVar *name, const FuseUtility *call)
{
	RenameStmt *rename = makeNode(RenameStmt);

	rename->renameType = OBJECT_TABLE;
	rename->relation = from;
	rename->newname = name->relname;
	fuse_raw_run((Node *) rename, call);
}

/*
 * Keeps a query's rows in a table with the new one's columns, and returns the query that reads them
 * back.  The new table can't be made yet: its indexes and sequences need the old one's names.
 */
static Node *
set_rows_aside(const CreateStmt *create, Node *query, RangeVar *interim, const FuseUtility *call)
{
	int width = count_nonjunk_tlist_entries(fuse_raw_analyze(query, call)->targetList);
	CreateStmt *bare = makeNode(CreateStmt);
	SelectStmt *select = makeNode(SelectStmt);
	ListCell *cell;
	Oid relid;

	bare->relation = interim;
	bare->accessMethod = create->accessMethod;
	if (create->inhRelations != NIL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot replace a table with both INHERITS and a query")));
	foreach(cell, create->tableElts)
	{
		Node *element = copyObjectImpl(lfirst(cell));

		if (IsA(element, ColumnDef))
			((ColumnDef *) element)->constraints = NIL;
		else if (IsA(element, TableLikeClause))
			((TableLikeClause *) element)->options = 0;
		else
			continue;
		bare->tableElts = lappend(bare->tableElts, element);
	}
	fuse_raw_run((Node *) bare, call);
	fill_table(interim, query, call);

	/* Columns that the query leaves out get their defaults in the new table. */
	relid = RangeVarGetRelid(interim, NoLock, false);
	for (int i = 1; i <= width; i++)
		select->targetList =
			lappend(select->targetList, fuse_raw_column(get_attname(relid, i, false)));
	select->fromClause = list_make1(interim);
	return (Node *) select;
}

/* Replaces a table that the caller has locked. */
static void
replace_table(Oid old, RangeVar *name, Node *stmt, const FuseUtility *call)
{
	Node *create = get_part(stmt, PART_CREATE);
	Node *query = get_part(stmt, PART_QUERY);
	bool copy_grants = boolVal(get_part(stmt, PART_COPY_GRANTS));
	bool by_query = IsA(create, CreateTableAsStmt);
	RangeVar *interim = copyObject(name);
	FuseTableAccess *access;

	fuse_check_replaceable(old, by_query ? NULL : (CreateStmt *) create, copy_grants);
	interim->relname = psprintf("fuse_replacing_%u", old);
	if (by_query || query != NULL)
	{
		fuse_check_no_unseen_writes(old);
		if (by_query)
		{
			((CreateTableAsStmt *) create)->into->rel = interim;
			fuse_raw_run(create, call);
		}
		else
			query = set_rows_aside((CreateStmt *) create, query, interim, call);
		fuse_check_no_hidden_rows(old);
	}

	access = copy_grants ? fuse_table_access_save(old, name) : NULL;
	drop_table(name, call);
	if (by_query)
		rename_table(interim, name, call);
	else
		fuse_raw_run(create, call);
	if (query != NULL)
	{
		fill_table(name, query, call);
		drop_table(interim, call);
		fuse_sequences_pass_rows(RangeVarGetRelid(name, AccessShareLock, false));
	}

	/* Last, since forced row security would hold the query's rows to the policies. */
	if (access != NULL)
		fuse_table_access_apply(access);
}

void
fuse_run_create_table(Node *stmt, FuseUtility *call)
{
	RangeVar *name = copyObject(castNode(CreateStmt, stmt)->relation);
	Node *create = get_part(stmt, PART_CREATE);
	Node *query = get_part(stmt, PART_QUERY);
	bool or_replace = boolVal(get_part(stmt, PART_OR_REPLACE));
	Oid old;

	/* With a lock, this also insists on owning the old table. */
	PreventCommandIfReadOnly("CREATE TABLE");
	name->schemaname = get_namespace_name(RangeVarGetAndCheckCreationNamespace(
		name, or_replace ? AccessExclusiveLock : NoLock, &old));
	if (or_replace && OidIsValid(old))
	{
		replace_table(old, name, stmt, call);
		return;
	}

	fuse_raw_run(create, call);
	if (query != NULL && !OidIsValid(old))
		fill_table(name, query, call);
}
