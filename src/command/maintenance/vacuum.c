/*
 * vacuum.c
 *		VACUUM TABLE, and what stock VACUUM does to a fuse table's history.
 *
 * Core's lazy VACUUM can't write under an xid, so history goes first, in ordinary transactions.
 * VACUUM FULL then has only the blocks that are still needed to copy.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/manifest/history.h"
#include "catalog/schema.h"
#include "command/common/ownership.h"
#include "command/maintenance/vacuum.h"
#include "compat.h"
#include "context.h"
#include "maintenance/vacuum/dropped.h"
#include "maintenance/vacuum/vacuum.h"

/* The fuse tables of a VACUUM whose history the user may drop.  Core reports on all others. */
static List *
tables_to_vacuum(const List *named)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, named)
		tables = get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE
					 ? list_concat(tables, find_all_inheritors(lfirst_oid(cell), NoLock, NULL))
					 : lappend_oid(tables, lfirst_oid(cell));
	foreach(cell, named == NIL ? fuse_storage_rows_all() : NIL)
		tables = lappend_oid(tables, ((FuseStorageRow *) lfirst(cell))->relid);

	foreach(cell, tables)
	{
		if (!fuse_is_own_table(lfirst_oid(cell)))
			tables = foreach_delete_current(tables, cell);
	}
	return tables;
}

static bool
has_option(const VacuumStmt *stmt, const char *name)
{
	ListCell *cell;

	foreach(cell, stmt->options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetBoolean(lfirst(cell));
	}
	return false;
}

static void
next_utility_transaction(void)
{
	MemoryContext context = CurrentMemoryContext;

	if (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	StartTransactionCommand();
	MemoryContextSwitchTo(context);
}

/* The OID of each relation that the statement names, or InvalidOid. */
static List *
look_up_named(const VacuumStmt *stmt)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, stmt->rels)
		relids = lappend_oid(
			relids, RangeVarGetRelid(lfirst_node(VacuumRelation, cell)->relation, NoLock, true));
	return relids;
}

/*
 * Core looks the names up after our transactions.  Given the OID of a relation that was dropped
 * meanwhile, it skips that one with a warning, where the name would fail the whole statement.
 */
static void
identify_dropped(FuseUtility *call, const List *relids)
{
	VacuumStmt *stmt;
	ListCell *named;
	ListCell *relid;

	call->pstmt = copyObject(call->pstmt);
	stmt = castNode(VacuumStmt, call->pstmt->utilityStmt);
	forboth(named, stmt->rels, relid, relids)
	{
		VacuumRelation *target = lfirst_node(VacuumRelation, named);

		if (!OidIsValid(RangeVarGetRelid(target->relation, NoLock, true)))
			target->oid = lfirst_oid(relid);
	}
}

/* Drops history, and then has core do the rest. */
static void
run_vacuum(FuseUtility *call)
{
	VacuumStmt *stmt = castNode(VacuumStmt, call->pstmt->utilityStmt);
	int flags = (has_option(stmt, "skip_locked") ? FUSE_VACUUM_SKIP_LOCKED : 0) |
				(has_option(stmt, "full") ? FUSE_VACUUM_FULL : 0);
	ListCell *cell;

	if (stmt->is_vacuumcmd && !RecoveryInProgress() && !XactReadOnly &&
		!has_option(stmt, "only_database_stats"))
	{
		List *named;

		PreventInTransactionBlock(call->context == PROCESS_UTILITY_TOPLEVEL, "VACUUM");
		named = look_up_named(stmt);
		foreach(cell, tables_to_vacuum(named))
		{
			fuse_vacuum(lfirst_oid(cell), flags, next_utility_transaction);
			next_utility_transaction();
		}
		if (named == NIL && superuser())
			fuse_remove_dropped_objects(NIL);
		identify_dropped(call, named);
	}
	fuse_utility_continue(call);
}

/*
 * In a VACUUM of the whole database, one table whose store is out of reach must not stop the
 * others.
 */
void
fuse_utility_vacuum(FuseUtility *call)
{
	FUSE_WITH(vacuums_all, castNode(VacuumStmt, call->pstmt->utilityStmt)->rels == NIL,
			  run_vacuum(call));
}

static void
next_procedure_transaction(void)
{
	MemoryContext context = CurrentMemoryContext;

	SPI_commit();
	MemoryContextSwitchTo(context);
}

static void
check_vacuum_allowed(FunctionCallInfo fcinfo)
{
	Oid relid = PG_GETARG_OID(0);

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("the table and dry_run cannot be null")));
	fuse_check_owner(relid);
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE && !fuse_is_table_oid(relid))
		fuse_report_not_table(relid, "Use VACUUM without TABLE.");

	PreventCommandDuringRecovery("VACUUM TABLE");
	PreventCommandIfReadOnly("VACUUM TABLE");
	if (castNode(CallContext, fcinfo->context)->atomic)
		ereport(ERROR, (errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
						errmsg("VACUUM TABLE cannot run inside a transaction block or a function"),
						errhint("OPTIMIZE TABLE ... PURGE can.")));
}

PG_FUNCTION_INFO_V1(fuse_vacuum_procedure);

/* CALL fuse.vacuum(table, dry_run) */
Datum
fuse_vacuum_procedure(PG_FUNCTION_ARGS)
{
	int64 totals[4] = {0};
	Datum values[lengthof(totals)];
	bool isnull[lengthof(totals)] = {false};
	TupleDesc desc;
	ListCell *cell;

	check_vacuum_allowed(fcinfo);
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	foreach(cell, fuse_own_tables_under(PG_GETARG_OID(0), NoLock))
	{
		FuseVacuumReport report;

		/* A procedure that calls us may have written already. */
		if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
			next_procedure_transaction();
		report = fuse_vacuum(lfirst_oid(cell), PG_GETARG_BOOL(1) ? FUSE_VACUUM_DRY_RUN : 0,
							 next_procedure_transaction);
		totals[0] += report.snapshots;
		totals[1] += report.segments;
		totals[2] += report.blocks;
		totals[3] += report.bytes;
	}

	/* Whatever follows in a calling procedure must not join a transaction that streams skip. */
	next_procedure_transaction();
	SPI_finish();

	for (int i = 0; i < lengthof(totals); i++)
		values[i] = Int64GetDatum(totals[i]);
	get_call_result_type(fcinfo, NULL, &desc);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, isnull));
}
