/*
 * changes_clause.c
 *		Gives the CHANGES clause its change range and its metadata columns as it runs.
 *
 * The points can depend on parameters, so they are resolved anew for each scan.  The metadata
 * columns are SQL functions of the ctid, in which the scan has described the change (see
 * changes_clause.h).
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "utils/builtins.h"

#include "catalog/schema.h"
#include "executor/stream_scan/changes_clause.h"
#include "stream/changes/writes.h"
#include "stream/point/point_spec.h"
#include "stream/point/tracking.h"
#include "table/table.h"

/* A change's ctid is its row id as a TID, with these bits added to the offset. */
#define TID_IS_DELETE 0x8000
#define TID_IS_UPDATE 0x4000

/* Reads the argument that stands for INFORMATION. */
static bool
is_append_only(Datum information, bool isnull)
{
	const char *word = isnull ? "" : TextDatumGetCString(information);

	if (pg_strcasecmp(word, "append_only") == 0)
		return true;
	if (pg_strcasecmp(word, "default") != 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("INFORMATION must be DEFAULT or APPEND_ONLY")));
	return false;
}

/* Whether the range's start has writes to the table that its end has not. */
static bool
runs_backwards(const FuseChangeRange *range)
{
	FuseChangeRange reverse = *range;

	reverse.from = range->to;
	reverse.to = range->from;
	return fuse_range_has_commits(&reverse);
}

/* What a snapshot sees of other transactions: like a stream, CHANGES reports only commits. */
static FusePoint *
committed_point(Snapshot snapshot)
{
	FusePoint *point = fuse_point_from_snapshot(snapshot);

	point->cut_cid = FirstCommandId;
	return point;
}

/* With no END, the range ends at the statement's snapshot. */
bool
fuse_changes_clause_open(List *arguments, ExprContext *context, FuseChangeRange *range)
{
	bool isnull;
	Datum value = ExecEvalExprSwitchContext(linitial(arguments), context, &isnull);
	bool append_only = is_append_only(value, isnull);
	bool open_ended;

	value = ExecEvalExprSwitchContext(lsecond(arguments), context, &isnull);
	if (isnull)
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("the start of CHANGES must not be null")));
	range->from = fuse_point_resolve(range->rel, value);
	fuse_check_tracked(range->rel, range->from);
	fuse_check_tracked_time(range->rel, value);

	value = ExecEvalExprSwitchContext(lthird(arguments), context, &open_ended);
	range->to = open_ended ? committed_point(context->ecxt_estate->es_snapshot)
						   : fuse_point_resolve(range->rel, value);
	range->storage = fuse_table_storage(range->rel);
	range->snapshot = fuse_committed_snapshot();
	fuse_point_check_kept(range->rel, range->from);

	if (runs_backwards(range))
	{
		if (!open_ended)
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("the end of CHANGES is earlier than its start")));
		range->to = range->from;
	}
	if (open_ended && IsolationIsSerializable())
		fuse_range_note_read(range, context->ecxt_estate->es_snapshot);
	return append_only;
}

void
fuse_change_to_tid(FusePosition row_id, bool is_delete, bool is_update, ItemPointer tid)
{
	fuse_position_to_tid(row_id, tid);
	tid->ip_posid |= (is_delete ? TID_IS_DELETE : 0) | (is_update ? TID_IS_UPDATE : 0);
}

PG_FUNCTION_INFO_V1(fuse_change_action);
Datum
fuse_change_action(PG_FUNCTION_ARGS)
{
	ItemPointer tid = (ItemPointer) PG_GETARG_POINTER(0);

	PG_RETURN_TEXT_P(cstring_to_text(tid->ip_posid & TID_IS_DELETE ? "DELETE" : "INSERT"));
}

PG_FUNCTION_INFO_V1(fuse_change_is_update);
Datum
fuse_change_is_update(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL((((ItemPointer) PG_GETARG_POINTER(0))->ip_posid & TID_IS_UPDATE) != 0);
}

/* The table whose storage id a call of fuse.change_row_id() last looked up. */
typedef struct StorageCache
{
	Oid relid;
	FuseStorageId storage;
} StorageCache;

/* The storage id of a table, remembered from one call to the next. */
static FuseStorageId
storage_of(Oid relid, FmgrInfo *function)
{
	StorageCache *cache = function->fn_extra;
	Relation rel;

	if (cache != NULL && cache->relid == relid)
		return cache->storage;
	if (cache == NULL)
		cache = MemoryContextAlloc(function->fn_mcxt, sizeof(StorageCache));

	if ((rel = try_table_open(relid, AccessShareLock)) == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	if (!fuse_is_table(rel))
		fuse_report_not_table(relid, NULL);
	*cache = (StorageCache){relid, fuse_table_storage(rel)};
	table_close(rel, NoLock);
	function->fn_extra = cache;
	return cache->storage;
}

/* fuse.change_row_id(change tid, relation regclass) */
PG_FUNCTION_INFO_V1(fuse_change_row_id);
Datum
fuse_change_row_id(PG_FUNCTION_ARGS)
{
	ItemPointerData tid = *(ItemPointer) PG_GETARG_POINTER(0);

	tid.ip_posid &= ~(TID_IS_DELETE | TID_IS_UPDATE);
	PG_RETURN_TEXT_P(cstring_to_text(psprintf(
		"%016llx%016llx", (unsigned long long) storage_of(PG_GETARG_OID(1), fcinfo->flinfo),
		(unsigned long long) fuse_tid_to_position(&tid))));
}
