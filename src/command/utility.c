/*
 * utility.c
 *		Flushes buffered rows before a utility statement, and picks the code that runs it.
 *
 * The table "rules" has a handler for each kind of stock statement that concerns us.  A handler may
 * change the statement, do work around it, or run it in core's place.  Our own statements arrive in
 * carriers, and go to statement.c.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "am/missing.h"
#include "catalog/schema.h"
#include "command/maintenance/vacuum.h"
#include "command/statement.h"
#include "command/stream/dump.h"
#include "command/stream/follow.h"
#include "command/table/copy.h"
#include "command/table/options.h"
#include "command/table/truncate.h"
#include "command/utility.h"
#include "context.h"
#include "maintenance/vacuum/auto_vacuum.h"
#include "table/pending/pending.h"
#include "table/query_id.h"
#include "table/write/flush.h"

/* Runs a statement, usually by way of fuse_utility_continue(). */
typedef void (*UtilityHandler)(FuseUtility *call);

typedef struct UtilityRule
{
	NodeTag tag;
	UtilityHandler handler; /* NULL if the statement is none of our business */
	bool flush;
} UtilityRule;

static void run_cluster(FuseUtility *call);
static void run_alter_table(FuseUtility *call);
static void run_index_build(FuseUtility *call);

/*
 * Buffered rows are encoded under the table's current columns, and an index build must find them,
 * so any statement that isn't listed is preceded by a flush.  Those that only run other statements
 * need none, since these come through here too.
 */
static const UtilityRule default_rule = {T_Invalid, fuse_utility_continue, true};
static const UtilityRule carrier_rule = {T_Invalid, fuse_utility_statement, true};

static const UtilityRule rules[] = {
	{T_TransactionStmt},
	{T_VariableSetStmt},
	{T_VariableShowStmt},
	{T_ConstraintsSetStmt},
	{T_DeclareCursorStmt},
	{T_FetchStmt},
	{T_ClosePortalStmt},
	{T_PrepareStmt},
	{T_ExecuteStmt},
	{T_DeallocateStmt},
	{T_DoStmt},
	{T_CallStmt},
	{T_ListenStmt},
	{T_UnlistenStmt},
	{T_NotifyStmt},
	{T_LoadStmt},
	{T_CheckPointStmt},
	{T_LockStmt, fuse_utility_lock, false},
	{T_CopyStmt, fuse_utility_copy, false},
	{T_ExplainStmt, fuse_utility_create_table, false},
	{T_CreateStmt, fuse_utility_create_table, true},
	{T_CreateTableAsStmt, fuse_utility_create_table, true},
	{T_AlterTableStmt, run_alter_table, true},
	{T_IndexStmt, run_index_build, true},
	{T_ReindexStmt, run_index_build, true},
	{T_CreateForeignTableStmt, fuse_utility_create_foreign_table, true},
	{T_RefreshMatViewStmt, fuse_utility_refresh, true},
	{T_AlterObjectSchemaStmt, fuse_utility_set_schema, true},
	{T_RenameStmt, fuse_utility_rename, true},
	{T_ClusterStmt, run_cluster, true},
	{T_VacuumStmt, fuse_utility_vacuum, true},
	{T_TruncateStmt, fuse_utility_truncate, true},
};

/* Refuses to sort a fuse table by an index, which would change the positions of its rows. */
static void
run_cluster(FuseUtility *call)
{
	RangeVar *name = castNode(ClusterStmt, call->pstmt->utilityStmt)->relation;

	if (name != NULL && fuse_is_table_oid(RangeVarGetRelid(name, NoLock, true)))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot cluster fuse table \"%s\" on an index", name->relname),
						errhint("Use ALTER TABLE ... CLUSTER BY, and then RECLUSTER.")));
	fuse_utility_continue(call);

	/* Unlike VACUUM FULL, CLUSTER can be followed by more statements in its transaction. */
	fuse_missing_put_back();
}

/*
 * Runs a statement that needs the buffers to stay empty.  Its event triggers come after our flush,
 * and may write to the very table whose columns it changes or that its workers scan.
 */
static void
run_unbuffered(UtilityHandler handler, FuseUtility *call)
{
	FUSE_WITH(writes_through, true, handler(call));
}

/* CREATE INDEX and REINDEX. */
static void
run_index_build(FuseUtility *call)
{
	run_unbuffered(fuse_utility_continue, call);
}

/* Like a write, ALTER TABLE sets off enable_auto_vacuum. */
static void
run_alter_table(FuseUtility *call)
{
	RangeVar *name = castNode(AlterTableStmt, call->pstmt->utilityStmt)->relation;
	Oid relid;

	/*
	 * A restore with --disable-triggers must not disable the trigger that takes in streams'
	 * changes.
	 */
	if (fuse_toggles_dump_trigger(castNode(AlterTableStmt, call->pstmt->utilityStmt)))
		return;

	run_unbuffered(fuse_utility_alter_with_streams, call);
	CommandCounterIncrement();
	relid = RangeVarGetRelid(name, NoLock, true);
	if (OidIsValid(relid) && fuse_is_table_oid(relid))
	{
		Relation rel = table_open(relid, AccessShareLock);

		fuse_auto_vacuum_after_alter(rel);
		table_close(rel, NoLock);
	}
}

/* Runs a statement without parallel workers, which could not see the rows still buffered. */
static void
run_serially(UtilityHandler handler, FuseUtility *call)
{
	int level = NewGUCNestLevel();

	(void) set_config_option("max_parallel_maintenance_workers", "0", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	handler(call);
	AtEOXact_GUC(true, level);
}

static const UtilityRule *
find_rule(const Node *stmt)
{
	if (fuse_statement_name(stmt) != NULL)
		return &carrier_rule;
	for (int i = 0; i < lengthof(rules); i++)
		if (rules[i].tag == nodeTag(stmt))
			return &rules[i];
	return &default_rule;
}

/* Whether core will refuse the statement outright; our handlers must not start on it then. */
static bool
is_forbidden(const Node *stmt)
{
	return IsInParallelMode() ||
		   (XactReadOnly && (IsA(stmt, AlterTableStmt) || IsA(stmt, TruncateStmt)));
}

/* Refuses a statement of ours wherever the hook stands aside, since core can't run it. */
static void
check_own_statement(const char *name)
{
	PreventCommandIfParallelMode(name);
	if (!fuse_is_installed())
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("%s needs the extension \"fuse_stream\" in this database", name),
						errhint("Run CREATE EXTENSION fuse_stream.")));
}

/*
 * Starts a statement.  COMMIT and PREPARE draw their id now, so that it is recorded with the
 * commit.
 */
static void
start_statement(const Node *stmt)
{
	const TransactionStmt *control = (const TransactionStmt *) stmt;

	fuse_query_start();
	if (IsA(stmt, TransactionStmt) && !dlist_is_empty(&fuse_pendings) && IsTransactionState() &&
		(control->kind == TRANS_STMT_COMMIT || control->kind == TRANS_STMT_PREPARE))
		(void) fuse_query_id();
}

void
fuse_utility_dispatch(FuseUtility *call)
{
	const Node *stmt = call->pstmt->utilityStmt;
	const UtilityRule *rule = find_rule(stmt);

	start_statement(stmt);
	if (rule == &carrier_rule)
		check_own_statement(fuse_statement_name(stmt));

	/* The rule comes first: ROLLBACK runs where the catalogs can't be read. */
	if (rule->handler == NULL || is_forbidden(stmt) || !fuse_is_installed())
		fuse_utility_continue(call);
	else if (rule->flush && !fuse_transaction_flush())
		run_serially(rule->handler, call);
	else
		rule->handler(call);
}
