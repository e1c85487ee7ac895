/*
 * flush.c
 *		The executor's hooks flush a transaction's pending writes to the manifests: before a
 *		parallel plan starts, and where a statement's end calls for it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "parser/parsetree.h"
#include "tcop/pquery.h"

#include "executor/flush.h"
#include "table/read/cache_share.h"
#include "table/write/flush.h"
#include "load/load.h"

/* Whether the statement is no INSERT, or one that may run in parallel mode. */
static bool
may_insert_in_parallel(const PlannedStmt *statement)
{
	Relation rel;
	bool allowed;

	if (statement->commandType != CMD_INSERT)
		return true;
	if (XactReadOnly)
		return false;
	rel = table_open(rt_fetch(linitial_int(statement->resultRelations), statement->rtable)->relid,
					 NoLock);
	allowed = fuse_load_allows_workers(rel);
	table_close(rel, NoLock);
	return allowed;
}

/*
 * Parallel workers can't read this backend's memory, and a function that they call can read any
 * table.  Where rows must stay pending, the leader runs the plan alone.
 */
void
fuse_flush_before_start(QueryDesc *query, int flags)
{
	if (query->plannedstmt->parallelModeNeeded && (flags & EXEC_FLAG_EXPLAIN_ONLY) == 0 &&
		!IsInParallelMode() &&
		!(may_insert_in_parallel(query->plannedstmt) && fuse_transaction_flush()))
	{
		query->plannedstmt =
			memcpy(palloc(sizeof(PlannedStmt)), query->plannedstmt, sizeof(PlannedStmt));
		query->plannedstmt->parallelModeNeeded = false;
	}
}

/* A foreign key check runs a statement for each row, and claims must not be spilled after each. */
static bool
is_top_level(const QueryDesc *query)
{
	return ActivePortal != NULL && query->sourceText == ActivePortal->sourceText;
}

void
fuse_flush_after_end(const QueryDesc *query)
{
	if (!IsTransactionState() || IsInParallelMode())
		return;
	if (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE)
		fuse_transaction_end_write();
	if (is_top_level(query))
	{
		fuse_transaction_end_statement();
		fuse_cache_share_end_statement();
	}
}
