/*
 * publication.c
 *		Keeps fuse tables out of publications, and the manifests out of subscriptions.
 *
 * Logical decoding reads only heap's WAL records, so a subscriber would get a fuse table's initial
 * copy and then nothing.  We refuse a fuse table that a publication names, itself or by a parent,
 * and the conversion of a table that has been published.  A publication of a schema or of all
 * tables can't leave one out, and must go on working for its heap tables, so there we warn.
 *
 * A subscriber must never take such a table for synchronized.  So we refuse it the publication's
 * list of tables, which fails CREATE SUBSCRIPTION and REFRESH PUBLICATION.  We also refuse the
 * initial copy of a fuse table that has come under a name which the subscriber has listed already.
 *
 * The manifests are heap tables, which FOR ALL TABLES does publish; applied to another database's
 * manifests, they would describe blocks that aren't there.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_subscription.h"
#include "catalog/pg_subscription_rel.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "replication/walsender.h"
#include "utils/lsyscache.h"

#include "catalog/schema.h"
#include "command/guard/publication.h"

#define STREAM_HINT "Use a stream to read the changes of a fuse table."

/* Refuses a table that is, or is to become, a fuse table and a member of a publication. */
static void
refuse_member(Oid relid, Oid publication)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("fuse table \"%s\" cannot be in publication \"%s\"", get_rel_name(relid),
						   get_publication_name(publication, false)),
					errdetail("Logical decoding does not see the changes of fuse tables."),
					errhint(STREAM_HINT)));
}

/* Warns of fuse tables that a publication covers without naming them. */
static void
warn_covered(List *relids, Oid publication)
{
	int others = list_length(relids) - 1;

	if (relids == NIL)
		return;
	ereport(WARNING,
			(errcode(ERRCODE_WARNING),
			 errmsg("publication \"%s\" will not publish the changes of fuse table \"%s\"",
					get_publication_name(publication, false), get_rel_name(linitial_oid(relids))),
			 others > 0
				 ? errdetail_plural("The same holds for %d other fuse table.",
									"The same holds for %d other fuse tables.", others, others)
				 : 0,
			 errhint(STREAM_HINT)));
}

/* Those of the relations that are fuse tables which core takes for publishable, oldest first. */
static List *
fuse_tables_among(List *relids)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);

		if (fuse_is_table_oid(relid) && get_rel_relkind(relid) == RELKIND_RELATION &&
			get_rel_persistence(relid) == RELPERSISTENCE_PERMANENT)
			result = lappend_oid(result, relid);
	}
	list_sort(result, list_oid_cmp);
	list_deduplicate_oid(result);
	return result;
}

/* The fuse tables that a publication covers in any way; none if it doesn't exist. */
static List *
covered_tables(const char *name)
{
	Publication *publication = GetPublicationByName(name, true);

	if (publication == NULL)
		return NIL;
	if (publication->alltables)
		return fuse_tables_among(GetAllTablesPublicationRelations(false));
	return fuse_tables_among(
		list_concat(GetPublicationRelations(publication->oid, PUBLICATION_PART_LEAF),
					GetAllSchemaPublicationRelations(publication->oid, PUBLICATION_PART_LEAF)));
}

/* Checks a publication that was made or altered, and that covered these fuse tables before. */
static void
check_publication(const char *name, List *before)
{
	Oid publication = get_publication_oid(name, false);
	List *members = list_difference_oid(
		fuse_tables_among(GetPublicationRelations(publication, PUBLICATION_PART_LEAF)), before);
	List *named = fuse_tables_among(GetPublicationRelations(publication, PUBLICATION_PART_ROOT));

	if (named != NIL || members != NIL)
		refuse_member(linitial_oid(named != NIL ? named : members), publication);
	warn_covered(list_difference_oid(covered_tables(name), before), publication);
}

/* The publications that name a table or a parent of it, and with "implicit" all that cover it. */
static List *
covering_publications(Oid relid, bool implicit)
{
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
	List *result = implicit ? GetAllTablesPublications() : NIL;
	ListCell *cell;

	foreach(cell, lcons_oid(relid, ancestors))
	{
		Oid schema = get_rel_namespace(lfirst_oid(cell));

		result = list_concat_unique_oid(result, GetRelationPublications(lfirst_oid(cell)));
		if (implicit)
			result = list_concat_unique_oid(result, GetSchemaPublications(schema));
	}
	return result;
}

static void
check_not_member(Oid relid, List *publications)
{
	if (publications != NIL)
		refuse_member(relid, linitial_oid(publications));
}

/* The fuse tables among a table and its partitions. */
static List *
fuse_tables_under(Oid relid)
{
	return fuse_tables_among(get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
								 ? find_all_inheritors(relid, NoLock, NULL)
								 : list_make1_oid(relid));
}

/* Checks a table, or the partitions of one, that may have come under a publication. */
static void
check_table(Oid relid)
{
	List *tables = fuse_tables_under(relid);
	ListCell *cell;

	if (tables == NIL)
		return;
	check_not_member(linitial_oid(tables), covering_publications(relid, false));
	foreach(cell, covering_publications(relid, true))
		warn_covered(tables, lfirst_oid(cell));
}

/* A subscriber copies a table, or selects from just that one. */
static void
check_initial_copy(const CopyStmt *stmt)
{
	Node *source = (Node *) stmt->relation;
	ListCell *cell;
	Oid relid;

	if (stmt->query != NULL && IsA(stmt->query, SelectStmt) &&
		((SelectStmt *) stmt->query)->fromClause != NIL)
		source = linitial(((SelectStmt *) stmt->query)->fromClause);
	if (stmt->is_from || source == NULL || !IsA(source, RangeVar))
		return;
	relid = RangeVarGetRelid((RangeVar *) source, NoLock, false);
	foreach(cell, fuse_tables_under(relid))
		check_not_member(lfirst_oid(cell), covering_publications(lfirst_oid(cell), true));
}

/* Tree walker: refuses the name of a publication that covers a fuse table. */
static bool
check_listed_names(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, check_listed_names, context, 0);
	if (IsA(node, Const) && ((Const *) node)->consttype == NAMEOID &&
		!((Const *) node)->constisnull)
	{
		const char *name = NameStr(*DatumGetName(((Const *) node)->constvalue));
		List *tables = covered_tables(name);

		if (tables != NIL)
			refuse_member(linitial_oid(tables), get_publication_oid(name, false));
	}
	return expression_tree_walker(node, check_listed_names, context);
}

/*
 * The subscriber's query differs between versions, but each has one of these words, and constants
 * for the publications.  A worker that copies one table asks the same inside a transaction block.
 */
void
fuse_publication_check_listing(Query *query, const char *text)
{
	if (am_db_walsender && !IsTransactionBlock() && query->commandType == CMD_SELECT &&
		text != NULL &&
		(strstr(text, "pg_publication_tables") || strstr(text, "pg_get_publication_tables")))
		check_listed_names((Node *) query, NULL);
}

/* The table that ALTER TABLE may bring under a publication, or InvalidOid. */
static Oid
prepare_alter_table(const AlterTableStmt *stmt)
{
	Oid relid = InvalidOid;
	ListCell *cell;

	foreach(cell, stmt->cmds)
	{
		const AlterTableCmd *cmd = lfirst(cell);

		if (cmd->subtype == AT_AttachPartition)
			return RangeVarGetRelid(castNode(PartitionCmd, cmd->def)->name, NoLock, true);
		if (cmd->subtype == AT_SetLogged || cmd->subtype == AT_SetAccessMethod)
			relid = RangeVarGetRelid(stmt->relation, NoLock, true);

		/* The table's subscribers would be cut off.  check_table() looks again, under the lock. */
		if (cmd->subtype == AT_SetAccessMethod && get_rel_relkind(relid) == RELKIND_RELATION &&
			get_rel_persistence(relid) == RELPERSISTENCE_PERMANENT && !fuse_is_table_oid(relid) &&
			strcmp(cmd->name ? cmd->name : default_table_access_method, "fuse") == 0)
			check_not_member(relid, covering_publications(relid, true));
	}
	return relid;
}

/* The name of the table that a statement creates, or NULL. */
static RangeVar *
created_name(Node *stmt)
{
	if (IsA(stmt, ExplainStmt))
		stmt = castNode(Query, ((ExplainStmt *) stmt)->query)->utilityStmt;
	if (stmt != NULL && IsA(stmt, CreateTableAsStmt))
		return ((CreateTableAsStmt *) stmt)->into->rel;
	return stmt != NULL && IsA(stmt, CreateStmt) ? ((CreateStmt *) stmt)->relation : NULL;
}

/* Takes the manifests off a subscription's list.  Its workers skip what is not on the list. */
static void
unsubscribe_manifests(const char *name)
{
	Oid subscription = get_subscription_oid(name, false);

	for (int i = 0; i < FUSE_CATALOG_COUNT; i++)
		if (fuse_catalog_exists(i))
			RemoveSubscriptionRel(subscription, fuse_catalog_oid(i));
}

bool
fuse_publication_prepare_checks(Node *stmt, FusePublicationChecks *checks)
{
	switch (nodeTag(stmt))
	{
		case T_CreatePublicationStmt:
			checks->publication = ((CreatePublicationStmt *) stmt)->pubname;
			return true;
		case T_AlterPublicationStmt:
			checks->publication = ((AlterPublicationStmt *) stmt)->pubname;
			checks->covered = covered_tables(checks->publication);
			return true;
		case T_CreateSubscriptionStmt:
			checks->subscription = ((CreateSubscriptionStmt *) stmt)->subname;
			return true;
		case T_AlterSubscriptionStmt:
			checks->subscription = ((AlterSubscriptionStmt *) stmt)->subname;
			return true;
		case T_CopyStmt:
			if (am_db_walsender)
				check_initial_copy((CopyStmt *) stmt);
			return false;
		case T_AlterTableStmt:
			checks->altered = prepare_alter_table((AlterTableStmt *) stmt);
			return OidIsValid(checks->altered);
		case T_AlterObjectSchemaStmt:
			if (((AlterObjectSchemaStmt *) stmt)->objectType == OBJECT_TABLE)
				checks->altered =
					RangeVarGetRelid(((AlterObjectSchemaStmt *) stmt)->relation, NoLock, true);
			return OidIsValid(checks->altered);
		default:
			checks->created = copyObject(created_name(stmt));
			return checks->created != NULL &&
				   checks->created->relpersistence == RELPERSISTENCE_PERMANENT;
	}
}

void
fuse_publication_run_checks(const FusePublicationChecks *checks)
{
	CommandCounterIncrement();
	if (checks->publication != NULL)
		check_publication(checks->publication, checks->covered);
	else if (checks->subscription != NULL)
		unsubscribe_manifests(checks->subscription);
	else if (checks->created != NULL)
		check_table(get_relname_relid(checks->created->relname,
									  RangeVarGetCreationNamespace(checks->created)));
	else
		check_table(checks->altered);
}
