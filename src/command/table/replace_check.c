/*
 * replace_check.c
 *		What CREATE OR REPLACE TABLE refuses to lose.
 *
 * The statement drops a table, but reads as if it changed one.  DROP TABLE itself refuses to break a
 * view or a foreign key.  Here are the ties that it would cut without a word, and the rows that a
 * query of the old table would not carry over, because it cannot see them.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/citus.h"
#include "catalog/manifest/history.h"
#include "catalog/schema.h"
#include "command/table/replace_check.h"
#include "table/table.h"

static void
refuse_tie(Oid relid, const char *detail)
{
	ereport(ERROR, (errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot replace table \"%s\"", get_rel_name(relid)),
					errdetail_internal("%s", detail),
					errhint("Use TRUNCATE and INSERT to replace its rows, or drop it first.")));
}

void
fuse_check_replaceable(Oid relid, const CreateStmt *heir, bool copy_grants)
{
	List *publications = GetRelationPublications(relid);

	/* A statement that names parents says where the new table belongs. */
	if (has_superclass(relid) && (heir == NULL || heir->inhRelations == NIL))
		refuse_tie(relid, "The new table would not be a partition or a child of its parent.");
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
	{
		if (find_inheritance_children(relid, NoLock) != NIL)
			refuse_tie(relid, "Its partitions would be dropped.");
		if (heir == NULL || heir->partspec == NULL)
			refuse_tie(relid, "The new table would not be partitioned.");
	}
	if (publications != NIL)
		refuse_tie(relid, psprintf("The new table would not be in publication \"%s\".",
								   get_publication_name(linitial_oid(publications), false)));
	fuse_refuse_if_distributed(relid, "CREATE OR REPLACE TABLE");

	/* Default privileges or a later GRANT would open every row of a new table without policies. */
	if (!copy_grants && check_enable_rls(relid, InvalidOid, true) != RLS_NONE)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("cannot replace table \"%s\", which has row-level security",
					get_rel_name(relid)),
			 errhint("Add COPY GRANTS to keep its grants and policies, or drop the table first.")));
}

/* A FuseCommitVisitor that stops at a commit which a snapshot does not see. */
static bool
is_seen(const FuseCommit *commit, void *snapshot)
{
	return fuse_history_of(commit->storage, snapshot, commit->xid) != NULL;
}

/* Whether the second snapshot sees each row version that the first one sees. */
static bool
rows_are_seen(Relation rel, Snapshot first, Snapshot second)
{
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, first, 0, NULL);
	bool seen = true;

	while (seen && table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		seen = table_tuple_satisfies_snapshot(rel, slot, second);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	return seen;
}

/* Under READ COMMITTED the query takes its snapshot after the lock, and so misses nothing. */
void
fuse_check_no_unseen_writes(Oid relid)
{
	Relation rel;
	Snapshot ours;
	Snapshot latest;
	bool seen;

	if (!IsolationUsesXactSnapshot() || get_rel_relkind(relid) != RELKIND_RELATION)
		return;
	rel = relation_open(relid, NoLock);
	ours = RegisterSnapshot(GetTransactionSnapshot());
	latest = RegisterSnapshot(GetLatestSnapshot());
	if (fuse_is_table(rel))
		seen = fuse_history_visit(fuse_table_storage(rel), latest, DT_NOBEGIN, is_seen, ours);
	else
		seen = rows_are_seen(rel, latest, ours) && rows_are_seen(rel, ours, latest);
	if (!seen)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not serialize access due to concurrent update"),
						errdetail("Table \"%s\" has changed since this transaction's snapshot.",
								  RelationGetRelationName(rel))));
	UnregisterSnapshot(latest);
	UnregisterSnapshot(ours);
	relation_close(rel, NoLock);
}

/*
 * A query's text does not show what its functions read, but each read leaves a lock.  An earlier read
 * in the transaction counts too, as it should if the query reads a copy that was made then.
 */
void
fuse_check_no_hidden_rows(Oid relid)
{
	Relation rel;

	if (check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED)
		return;
	rel = relation_open(relid, NoLock);
	for (LOCKMODE mode = AccessShareLock; mode <= RowExclusiveLock; mode++)
		if (CheckRelationLockedByMe(rel, mode, false))
			ereport(ERROR,
					(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					 errmsg("cannot replace table \"%s\" after using it under row-level security",
							RelationGetRelationName(rel)),
					 errdetail("The rows that its policies hide from you would be lost."),
					 errhint("Replace it as a role that bypasses row-level security, or in a "
							 "transaction that does not read it.")));
	relation_close(rel, NoLock);
}
