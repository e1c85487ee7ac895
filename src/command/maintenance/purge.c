/*
 * purge.c
 *		ALTER TABLE ... PURGE HISTORY, and its plain form.
 *
 * The statement does all that can be rolled back.  It rewrites the blocks that have a deleted row or a
 * dropped column, deletes the history, and renews the indexes and statistics.  Nothing then refers to
 * an erased value but the snapshots that were running, and once those have ended, vacuum frees and
 * wipes the rest (maintenance/vacuum/wipe.c).
 *
 * A snapshot of our own transaction would see our new entries beside old ones that others have
 * replaced since it was taken.  So a transaction that keeps a snapshot does the work as it commits.
 * So does one with writes that an outer subtransaction still holds in memory.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/citus.h"
#include "catalog/iceberg.h"
#include "catalog/loan.h"
#include "catalog/membership.h"
#include "catalog/schema.h"
#include "catalog/storages.h"
#include "command/common/ownership.h"
#include "command/common/raw.h"
#include "command/maintenance/purge.h"
#include "compat.h"
#include "maintenance/vacuum/derived.h"
#include "maintenance/vacuum/dropped.h"
#include "maintenance/vacuum/erase.h"
#include "maintenance/vacuum/space.h"
#include "maintenance/vacuum/stream_retention.h"
#include "store/object/ledger.h"
#include "stream/consume.h"
#include "stream/point/children.h"
#include "table/clone/loans.h"
#include "table/table.h"
#include "table/write/flush.h"

/* One statement's work.  All of its tables are locked. */
typedef struct Purge
{
	List *tables;  /* the OIDs of the fuse tables */
	List *parents; /* of the other tables whose statistics cover their rows */
	SubTransactionId asked_in;
} Purge;

/* The Purges that wait for the commit, oldest first, in TopTransactionContext. */
static List *deferred;

/* A copy of a database reads the objects of the original, and removes none until it adopts them. */
static void
warn_of_foreign_objects(Relation rel)
{
	List *own = NIL;
	ListCell *cell;

	foreach(cell, fuse_ledger_list(fuse_table_storage(rel)))
		own = lappend(own, makeString(((FuseLedgerEntry *) lfirst(cell))->directory));
	foreach(cell, fuse_object_directories(rel))
	{
		if (list_member(own, makeString(lfirst(cell))))
			continue;
		fuse_ledger_note_unerased(fuse_table_storage(rel), lfirst(cell));
		ereport(WARNING,
				(errcode(ERRCODE_WARNING),
				 errmsg("objects of table \"%s\" in \"%s\" will not be erased",
						RelationGetRelationName(rel), (char *) lfirst(cell)),
				 errdetail("The database or server that this one is a copy of wrote them."),
				 errhint("If that is no longer used, call fuse.adopt_objects() and vacuum.")));
	}
}

/* A publication lists whole blocks, and copies of rows as they were when it was made. */
static void
withdraw_publications(Relation rel)
{
	List *publications = fuse_published_list(fuse_table_storage(rel), SnapshotSelf);
	ListCell *cell;

	foreach(cell, publications)
		fuse_published_remove(lfirst(cell));
	if (publications != NIL)
		ereport(WARNING, (errcode(ERRCODE_WARNING),
						  errmsg("the Iceberg publications of table \"%s\" are withdrawn",
								 RelationGetRelationName(rel)),
						  errhint("Call fuse.publish() again.")));
}

/* Another table's rows are not ours to erase, but it must keep them in its own pages or objects. */
static void
part_from_borrowers(Relation rel)
{
	FuseStorageId warned = 0;
	bool lends = false;
	ListCell *cell;

	foreach(cell, fuse_loans_of_former_blocks(rel))
	{
		const FuseLoan *loan = lfirst(cell);
		FuseStorageRow storage_row;

		lends |= loan->held.storage == fuse_table_storage(rel);
		if (loan->borrower == warned || !fuse_storage_row_get(loan->borrower, &storage_row))
			continue;
		warned = loan->borrower;
		ereport(WARNING, (errcode(ERRCODE_WARNING),
						  errmsg("table \"%s\" still holds purged blocks of table \"%s\"",
								 get_rel_name(storage_row.relid), RelationGetRelationName(rel)),
						  errdetail("It got them by snapshot_loc."),
						  errhint("Delete the rows there too and purge its history, or drop it.")));
	}
	if (lends)
		fuse_loans_recall(rel);
}

static void
purge_table(Relation rel)
{
	/* Before a deferred purge, the transaction may have made it a heap table. */
	if (!fuse_is_table(rel) || fuse_table_storage(rel) == 0)
		return;

	warn_of_foreign_objects(rel);
	fuse_erase_deleted_rows(rel);
	fuse_streams_lose_history(rel);
	withdraw_publications(rel);
	fuse_erase_history(rel);
	fuse_release_kept_objects(rel);
	part_from_borrowers(rel);
	fuse_renew_indexes(rel);
}

/* Takes a step for each table in a list, but for those that the transaction has since dropped. */
static void
for_each_table(List *relids, void (*step)(Relation rel))
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse purge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	foreach(cell, relids)
	{
		Relation rel = try_relation_open(lfirst_oid(cell), AccessShareLock);

		if (rel == NULL)
			continue;
		PushActiveSnapshot(GetLatestSnapshot());
		step(rel);
		PopActiveSnapshot();
		relation_close(rel, NoLock);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
run_purge(const Purge *purge)
{
	for_each_table(purge->tables, purge_table);
	for_each_table(purge->tables, fuse_renew_statistics);
	for_each_table(purge->parents, fuse_renew_statistics);
}

void
fuse_purges_run_deferred(void)
{
	List *purges = deferred;
	ListCell *cell;

	deferred = NIL;
	foreach(cell, purges)
	{
		(void) fuse_transaction_flush();
		run_purge(lfirst(cell));
	}
}

void
fuse_purges_forget(SubTransactionId subxact)
{
	while (deferred != NIL && ((Purge *) llast(deferred))->asked_in >= subxact)
		deferred = list_delete_last(deferred);
}

static void
defer_purge(const Purge *purge)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Purge *copy = palloc(sizeof(Purge));

	*copy = (Purge){list_copy(purge->tables), list_copy(purge->parents), purge->asked_in};
	deferred = lappend(deferred, copy);
	MemoryContextSwitchTo(caller);
}

/* Adds the tables that one inherits from or is a partition of, each after its own ancestors. */
static List *
add_ancestors(List *ancestors, Oid relid)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, fuse_parents_of(relid))
	{
		Oid parent = lfirst_oid(cell);

		if (!list_member_oid(ancestors, parent))
			ancestors = lappend_oid(add_ancestors(ancestors, parent), parent);
	}
	return ancestors;
}

/* The tables whose statistics may have sampled a table's rows, before it was detached too. */
static List *
ancestors_ever(Oid relid)
{
	List *ancestors = add_ancestors(NIL, relid);
	ListCell *cell;

	foreach(cell, lappend_oid(list_copy(ancestors), relid))
		ancestors =
			list_concat_unique_oid(ancestors, fuse_membership_former_parents(lfirst_oid(cell)));
	return ancestors;
}

/* Locks and returns those of them whose statistics we may renew, but for the ones already seen. */
static List *
lock_ancestors(Oid relid, List **seen)
{
	List *locked = NIL;
	ListCell *cell;

	foreach(cell, list_difference_oid(ancestors_ever(relid), *seen))
	{
		*seen = lappend_oid(*seen, lfirst_oid(cell));
		if (object_ownercheck(RelationRelationId, lfirst_oid(cell), GetUserId()))
		{
			LockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock);
			locked = lappend_oid(locked, lfirst_oid(cell));
		}
		else
			ereport(WARNING,
					(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					 errmsg("skipping the statistics of table \"%s\", which another role owns",
							get_rel_name(lfirst_oid(cell)))));
	}
	return locked;
}

/* Locks a table and all under it, which must be the user's, and sorts them into a Purge. */
static Purge
plan_purge(Oid relid)
{
	Purge purge = {.asked_in = GetCurrentSubTransactionId()};
	List *seen = NIL;
	ListCell *cell;

	fuse_check_owner(relid);
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE && !fuse_is_table_oid(relid))
		fuse_report_not_table(relid, NULL);
	fuse_refuse_if_distributed(relid, "PURGE HISTORY");
	purge.parents = lock_ancestors(relid, &seen);
	LockRelationOid(relid, AccessExclusiveLock);

	foreach(cell, find_all_inheritors(relid, AccessExclusiveLock, NULL))
	{
		Oid member = lfirst_oid(cell);

		fuse_check_owner(member);

		/* A child can have other parents, and a partition can have had them. */
		if (member != relid)
			purge.parents = list_concat_unique_oid(purge.parents, lock_ancestors(member, &seen));
		if (fuse_is_table_oid(member))
		{
			Relation rel = fuse_open_own_table(member, NoLock);

			CheckTableNotInUse(rel, "PURGE HISTORY");
			relation_close(rel, NoLock);
			purge.tables = lappend_oid(purge.tables, member);
		}
		else if (get_rel_relkind(member) == RELKIND_PARTITIONED_TABLE)
			purge.parents = list_append_unique_oid(purge.parents, member);
		else
			ereport(WARNING,
					(errcode(ERRCODE_WRONG_OBJECT_TYPE),
					 errmsg("skipping \"%s\", which is not a fuse table", get_rel_name(member))));
	}
	purge.parents = list_difference_oid(purge.parents, purge.tables);
	return purge;
}

/* What the statement and its plain form both do. */
static void
purge_history(Oid relid)
{
	Purge purge;

	PreventCommandIfReadOnly("PURGE HISTORY");
	PreventCommandIfParallelMode("PURGE HISTORY");
	purge = plan_purge(relid);
	if (!fuse_transaction_flush() || IsolationUsesXactSnapshot() || fuse_end_snapshot() != NULL)
		defer_purge(&purge);
	else
		run_purge(&purge);
}

/* Runs the statement by way of the utility hooks, where an auditing library sees it. */
static void
run_as_statement(Oid relid)
{
	PlannedStmt *plan = makeNode(PlannedStmt);
	RangeVar *name;

	fuse_check_owner(relid);
	name = makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
	plan->commandType = CMD_UTILITY;
	plan->utilityStmt = fuse_carry_purge(name, false);
	ProcessUtility(plan,
				   psprintf("ALTER TABLE %s PURGE HISTORY",
							quote_qualified_identifier(name->schemaname, name->relname)),
				   false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
}

/* fuse.purge_history(t regclass) */
PG_FUNCTION_INFO_V1(fuse_purge_history_function);
Datum
fuse_purge_history_function(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the table must not be null")));
	run_as_statement(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

/* It travels as ALTER TABLE ... RESET, with the empty name. */
Node *
fuse_carry_purge(RangeVar *table, bool if_exists)
{
	AlterTableStmt *carrier = fuse_raw_alter_carrier(table, AT_ResetRelOptions, NIL);

	carrier->missing_ok = if_exists;
	return (Node *) carrier;
}

bool
fuse_carries_purge(const Node *stmt)
{
	return fuse_raw_is_alter_carrier(stmt, AT_ResetRelOptions);
}

void
fuse_run_purge(Node *stmt, FuseUtility *call)
{
	AlterTableStmt *carrier = castNode(AlterTableStmt, stmt);
	Oid relid = RangeVarGetRelid(carrier->relation, NoLock, carrier->missing_ok);

	if (OidIsValid(relid))
		purge_history(relid);
	else
		ereport(NOTICE,
				(errmsg("relation \"%s\" does not exist, skipping", carrier->relation->relname)));
}
