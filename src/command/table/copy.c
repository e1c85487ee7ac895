/*
 * copy.c
 *		COPY: what fuse tables need around it, and the statements that we run in core's place.
 *
 * Core has no way to add a format, so a statement that names ours never reaches it.  Its options
 * are checked here, and exchange/ does the rest, privileges included.  It also takes CSV and text
 * for the tables that it can load on vectors.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "miscadmin.h"

#include "catalog/citus.h"
#include "catalog/schema.h"
#include "command/table/copy.h"
#include "context.h"
#include "exchange/export/export.h"
#include "exchange/import/import.h"
#include "exchange/text/copy.h"
#include "executor/operator.h"
#include "executor/stream_scan/consumer.h"
#include "table/write/commit.h"

/* An option that goes with FORMAT parquet. */
typedef struct ParquetOption
{
	const char *name;
	bool from;
	bool to;
} ParquetOption;

static const ParquetOption parquet_options[] = {
	{"format", .from = true, .to = true},
	{"compression", .to = true},
	{"freeze", .from = true},
};

/* FREEZE means nothing to a fuse table, and core would refuse it: TRUNCATE keeps the file. */
static void
ignore_freeze(FuseUtility *call)
{
	CopyStmt *stmt = castNode(CopyStmt, call->pstmt->utilityStmt);
	ListCell *cell;

	if (stmt->options == NIL || !fuse_is_table_oid(RangeVarGetRelid(stmt->relation, NoLock, true)))
		return;
	stmt = (CopyStmt *) fuse_utility_writable(call);
	foreach(cell, stmt->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		/* Turned off and not removed, so that a bad value or a second one is still an error. */
		if (strcmp(option->defname, "freeze") == 0 && defGetBoolean(option))
			option->arg = (Node *) makeInteger(0);
	}
}

/* Whether the statement says FORMAT parquet. */
static bool
names_parquet(const CopyStmt *stmt)
{
	ListCell *cell;

	foreach(cell, stmt->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, "format") == 0 && strcmp(defGetString(option), "parquet") == 0)
			return true;
	}
	return false;
}

/* The index of an option in parquet_options, or -1 if it has no meaning in this direction. */
static int
find_option_index(const char *name, bool is_from)
{
	for (int i = 0; i < lengthof(parquet_options); i++)
		if (strcmp(parquet_options[i].name, name) == 0)
			return (is_from ? parquet_options[i].from : parquet_options[i].to) ? i : -1;
	return -1;
}

/* Refuses options that are repeated or mean nothing for Parquet. */
static void
check_options(ParseState *pstate, const CopyStmt *stmt)
{
	bool seen[lengthof(parquet_options)] = {0};
	ListCell *cell;

	foreach(cell, stmt->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		int i = find_option_index(option->defname, stmt->is_from);

		if (i < 0)
			ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
							errmsg("option \"%s\" cannot be used with %s in Parquet format",
								   option->defname, stmt->is_from ? "COPY FROM" : "COPY TO"),
							parser_errposition(pstate, option->location)));
		if (seen[i])
			errorConflictingDefElem(option, pstate);
		seen[i] = true;
	}
}

static uint64
copy_parquet(ParseState *pstate, PlannedStmt *pstmt)
{
	CopyStmt *stmt = castNode(CopyStmt, pstmt->utilityStmt);

	if (stmt->is_from)
	{
		PreventCommandIfParallelMode("COPY");
		PreventCommandDuringRecovery("COPY");
		fuse_refuse_if_distributed(RangeVarGetRelid(stmt->relation, RowExclusiveLock, false),
								   "COPY FROM in Parquet format");
	}
	check_options(pstate, stmt);
	return stmt->is_from ? fuse_import(pstate, stmt, fuse_enable_vectorization)
						 : fuse_export(pstate, pstmt);
}

static uint64
copy_text(ParseState *pstate, PlannedStmt *pstmt)
{
	volatile uint64 rows = 0;

	FUSE_SCOPED(fuse_consumer_enter_utility(pstmt->utilityStmt);
				rows = fuse_text_copy(pstate, castNode(CopyStmt, pstmt->utilityStmt)));
	return rows;
}

/* Does what standard_ProcessUtility() does around a statement. */
static void
run_ourselves(FuseUtility *call, uint64 (*copy)(ParseState *pstate, PlannedStmt *pstmt))
{
	ParseState *pstate = make_parsestate(NULL);
	uint64 rows;

	check_stack_depth();
	pstate->p_sourcetext = call->query_string;
	pstate->p_queryEnv = call->query_env;
	(void) fuse_utility_writable(call);
	rows = copy(pstate, call->pstmt);

	if (call->completion != NULL)
		SetQueryCompletion(call->completion, CMDTAG_COPY, rows);
	free_parsestate(pstate);
	CommandCounterIncrement();
}

/* COPY FROM writes without the executor, whose hook ends the other statements that write. */
void
fuse_utility_copy(FuseUtility *call)
{
	bool loads = castNode(CopyStmt, call->pstmt->utilityStmt)->is_from;

	if (loads)
		ignore_freeze(call);
	if (names_parquet(castNode(CopyStmt, call->pstmt->utilityStmt)))
		run_ourselves(call, copy_parquet);
	else if (loads && fuse_enable_vectorization &&
			 fuse_text_copy_suits(castNode(CopyStmt, call->pstmt->utilityStmt)))
		run_ourselves(call, copy_text);
	else
		fuse_utility_continue(call);
	if (loads)
		fuse_transaction_end_write();
	if (loads && call->context == PROCESS_UTILITY_TOPLEVEL)
		fuse_transaction_end_statement();
}
