/*
 * dump.c
 *		What a dump holds of a stream besides its definition: its unread changes.
 *
 * pg_dump reads fuse.dumped_streams through a condition that calls fuse.dump_stream(), under the
 * same snapshot as the tables.  So the changes are exactly those that the dumped targets lack.
 * Values go as text, since the restore may be to another version or machine.  restore.c has
 * the way back.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/carried.h"
#include "catalog/schema.h"
#include "command/stream/dump.h"
#include "command/stream/reorder.h"
#include "compat.h"
#include "stream/backlog.h"
#include "stream/changes/carried.h"
#include "stream/changes/changes.h"
#include "subtransaction.h"
#include "table/read/size.h"
#include "table/table.h"

PG_FUNCTION_INFO_V1(fuse_dump_stream);

/* A chunk ends with the change that brings its text to this size. */
#define CHUNK_BYTES ((Size) 256 * 1024)

typedef struct Dump
{
	ReturnSetInfo *result;
	const FuseStream *stream;
	Relation source;
	Datum values[DUMPED_COLUMNS];

	Bitmapset *attnums; /* of the table's columns */
	FmgrInfo *outputs;	/* by attribute number, less one */
	int32 chunks;
	bool complete;

	/* The chunk in hand. */
	MemoryContext context;
	ArrayBuildState *fields;
	Size bytes;
} Dump;

static bool
may_select_all(Oid relid)
{
	return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT, ACLMASK_ALL) == ACLCHECK_OK;
}

/* The names of a relation's columns as the dump's snapshot has them, dropped ones included. */
static List *
dumped_column_names(Oid relid)
{
	Relation catalog = table_open(AttributeRelationId, AccessShareLock);
	List *names = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_attribute_attrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1], Anum_pg_attribute_attnum, BTGreaterStrategyNumber, F_INT2GT,
				Int16GetDatum(0));
	scan = systable_beginscan(catalog, AttributeRelidNumIndexId, true, GetActiveSnapshot(),
							  lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
		names = lappend(names, pstrdup(NameStr(((Form_pg_attribute) GETSTRUCT(tuple))->attname)));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return names;
}

/*
 * Core prints a view from the query that the dump's snapshot sees, but with the present names of the
 * columns.  If a stream's columns have moved in between, the dump has wrong views.
 */
static void
check_columns_unmoved(Oid relid)
{
	ListCell *cell;

	foreach(cell, dumped_column_names(relid))
	{
		char *present = get_attname(relid, foreach_current_index(cell) + 1, false);

		if (strcmp(present, lfirst(cell)) != 0 && fuse_stream_is_used(relid))
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("the columns of stream \"%s\" changed after the dump began",
								   get_rel_name(relid)),
							errhint("Run the dump again.")));
	}
}

static bool
may_be_dump(void)
{
	return XactReadOnly && IsolationUsesXactSnapshot() && FirstSnapshotSet;
}

/*
 * A dump of the schema alone reads no stream's row.  But it locks its tables, in a read-only
 * transaction that has its snapshot by then, and no column is added to them afterwards.
 */
void
fuse_utility_lock(FuseUtility *call)
{
	LockStmt *stmt = castNode(LockStmt, call->pstmt->utilityStmt);
	ListCell *name;
	ListCell *cell;

	fuse_utility_continue(call);
	if (!may_be_dump())
		return;

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(name, stmt->relations)
	{
		Oid relid = RangeVarGetRelid(lfirst(name), NoLock, false);

		foreach(cell, fuse_is_table_oid(relid) ? fuse_streams_of(relid) : NIL)
			check_columns_unmoved(((FuseStream *) lfirst(cell))->relid);
	}
	PopActiveSnapshot();
}

/* A dump can also leave the table out.  The lock on the view then keeps the columns in place. */
void
fuse_dump_check_view(const Query *query)
{
	const FuncExpr *call;
	const Const *argument;
	Relation view;
	List *relids = NIL;
	List *items;
	bool row_security;
	ListCell *cell;

	if (!may_be_dump() || list_length(query->targetList) != 1)
		return;
	call = (const FuncExpr *) linitial_node(TargetEntry, query->targetList)->expr;
	if (!IsA(call, FuncExpr) || call->funcid != F_PG_GET_VIEWDEF_OID)
		return;
	argument = linitial(call->args);
	if (!IsA(argument, Const) ||
		(view = try_relation_open(DatumGetObjectId(argument->constvalue), AccessShareLock)) == NULL)
		return;

	if (view->rd_rules != NULL)
		extract_query_dependencies((Node *) view->rd_rules->rules[0]->actions, &relids, &items,
								   &row_security);
	relation_close(view, NoLock);
	foreach(cell, relids)
	{
		if (fuse_is_stream(lfirst_oid(cell)))
			check_columns_unmoved(lfirst_oid(cell));
	}
}

/* The table may have got more columns while the dump waited for its lock. */
static void
list_columns(Dump *dump)
{
	TupleDesc desc = RelationGetDescr(dump->source);
	int natts = list_length(dumped_column_names(RelationGetRelid(dump->source)));
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	dump->outputs = palloc(desc->natts * sizeof(FmgrInfo));
	for (int i = 0; i < natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		Oid output;
		bool is_varlena;

		if (attr->attisdropped)
			continue;
		getTypeOutputInfo(attr->atttypid, &output, &is_varlena);
		fmgr_info(output, &dump->outputs[i]);
		dump->attnums = bms_add_member(dump->attnums, attr->attnum);
		accumArrayResult(names, CStringGetTextDatum(NameStr(attr->attname)), false, TEXTOID,
						 CurrentMemoryContext);
	}
	dump->values[DUMPED_NAMES] =
		makeMdArrayResult(names, 1, &names->nelems, (int[]){1}, CurrentMemoryContext, false);
}

static void
add_field(Dump *dump, const char *text)
{
	dump->fields = accumArrayResult(dump->fields, text ? CStringGetTextDatum(text) : (Datum) 0,
									text == NULL, TEXTOID, dump->context);
	dump->bytes += sizeof(Datum) + (text ? strlen(text) : 0);
}

static void
add_change(Dump *dump, const FuseChange *change, bool is_delete)
{
	MemoryContext caller = MemoryContextSwitchTo(dump->context);

	add_field(dump, is_delete ? "t" : "f");
	add_field(dump, change->is_update ? "t" : "f");
	add_field(dump, psprintf(INT64_FORMAT, change->row_id));
	for (int attnum = -1; (attnum = bms_next_member(dump->attnums, attnum)) >= 0;)
		add_field(dump,
				  change->isnull[attnum - 1]
					  ? NULL
					  : OutputFunctionCall(&dump->outputs[attnum - 1], change->values[attnum - 1]));
	MemoryContextSwitchTo(caller);
}

static void
end_chunk(Dump *dump)
{
	int width = CHANGE_FIRST_VALUE + bms_num_members(dump->attnums);
	bool isnull[DUMPED_COLUMNS] = {[DUMPED_UNREAD] = true, [DUMPED_TABLE_ROWS] = true};

	if (dump->fields == NULL)
		return;
	dump->values[DUMPED_SEQ] = Int32GetDatum(++dump->chunks);
	dump->values[DUMPED_CHANGES] =
		makeMdArrayResult(dump->fields, 2, (int[]){dump->fields->nelems / width, width},
						  (int[]){1, 1}, dump->context, false);
	tuplestore_putvalues(dump->result->setResult, dump->result->setDesc, dump->values, isnull);

	MemoryContextReset(dump->context);
	dump->fields = NULL;
	dump->bytes = 0;
}

/* Dumps a change range as one part, unless it is empty. */
static void
dump_range(Dump *dump, const FuseChangeRange *range, bool as_deletes)
{
	FuseChanges *changes = fuse_changes_begin(range, dump->stream->append_only, dump->attnums);
	const FuseChange *change;

	dump->values[DUMPED_PART] = Int32GetDatum(dump->chunks + 1);
	dump->values[DUMPED_STORAGE] = Int64GetDatum(fuse_range_id_storage(range));
	while ((change = fuse_changes_next(changes)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		add_change(dump, change, as_deletes || change->is_delete);
		if (dump->bytes >= CHUNK_BYTES)
			end_chunk(dump);
	}
	end_chunk(dump);
	fuse_changes_end(changes);
}

/* Dumps each window that the stream would give, up to the dump's snapshot. */
static void
dump_ranges(Dump *dump, const FuseChangeRange *unread)
{
	FuseChangeRange range = *unread;
	double rows;

	range.stream = dump->stream->relid;
	range.carried_part = dump->stream->carried_part;
	while (range.carried_part != 0)
	{
		dump_range(dump, &range, false);
		range.carried_part =
			fuse_carried_measure(range.stream, range.carried_part, range.snapshot, &rows);
	}
	range.initial = dump->stream->initial_pending;
	if (range.initial)
		dump_range(dump, &range, false);
	dump_range(dump, unread, false);
}

/* The step that reads the table. */
static void
dump_changes(void *arg)
{
	Dump *dump = arg;
	Snapshot snapshot = GetActiveSnapshot();
	FuseChangeRange range;
	bool truncated;

	if (fuse_stream_stale_reason(dump->stream, dump->source) != NULL)
		return;

	/* A TRUNCATE between the dump's snapshot and its lock empties the dumped table, as on heap. */
	range = fuse_stream_committed_range(dump->stream, dump->source, snapshot);
	truncated = fuse_manifest_floor(range.storage, SnapshotSelf, NULL) >
				fuse_manifest_floor(range.storage, snapshot, range.to);
	dump->values[DUMPED_TABLE_ROWS] =
		Int64GetDatum(truncated ? 0 : fuse_table_count(dump->source, snapshot));

	if (check_enable_rls(dump->stream->source, InvalidOid, true) == RLS_ENABLED)
	{
		dump->complete = !truncated && !fuse_stream_has_data(dump->stream, dump->source, snapshot);
		return;
	}

	list_columns(dump);
	dump_ranges(dump, &range);
	if (truncated && !dump->stream->append_only)
	{
		range.from = range.to;
		range.initial = true;
		dump_range(dump, &range, true);
	}
	dump->complete = true;
}

/* One damaged table must not fail every dump.  Its streams come back stale. */
static void
try_to_dump_changes(Dump *dump)
{
	ErrorData *error;

	dump->source = table_open(dump->stream->source, AccessShareLock);
	dump->context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse dumped chunk", ALLOCSET_DEFAULT_SIZES);
	error = RELATION_IS_OTHER_TEMP(dump->source) ? NULL : fuse_try(dump_changes, dump);
	if (error != NULL && error->sqlerrcode != ERRCODE_DATA_CORRUPTED)
		ReThrowError(error);
	if (error != NULL)
		ereport(WARNING, (errcode(ERRCODE_DATA_CORRUPTED),
						  errmsg("could not dump the changes of stream \"%s\": %s",
								 get_rel_name(dump->stream->relid), error->message)));
	MemoryContextDelete(dump->context);
	table_close(dump->source, NoLock);
}

/* A dump that leaves a table out must not have its rows by way of a stream. */
static bool
is_dumped(Oid relid, ArrayType *tables)
{
	ArrayIterator iterator = array_create_iterator(tables, 0, NULL);
	Datum value;
	bool isnull;

	while (array_iterate(iterator, &value, &isnull))
	{
		if (!isnull && DatumGetObjectId(value) == relid)
			return true;
	}
	return false;
}

/*
 * fuse.dump_stream(stream oid, dumped_tables oid[]), for any foreign table.  The stream's row is the
 * one that the dump's snapshot sees, which is stale if the table has been rewritten since.
 */
Datum
fuse_dump_stream(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Dump dump = {(ReturnSetInfo *) fcinfo->resultinfo};
	bool isnull[DUMPED_COLUMNS] = {[DUMPED_PART] = true,
								   [DUMPED_STORAGE] = true,
								   [DUMPED_NAMES] = true,
								   [DUMPED_CHANGES] = true};

	InitMaterializedSRF(fcinfo, 0);
	if (!fuse_is_stream(relid) ||
		(dump.stream = fuse_stream_get(relid, GetActiveSnapshot())) == NULL)
		return (Datum) 0;

	check_columns_unmoved(relid);
	dump.values[DUMPED_STREAM] = CStringGetTextDatum(quote_qualified_identifier(
		get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid)));
	if (is_dumped(dump.stream->source, PG_GETARG_ARRAYTYPE_P(1)) && may_select_all(relid) &&
		may_select_all(dump.stream->source))
		try_to_dump_changes(&dump);

	dump.values[DUMPED_UNREAD] = BoolGetDatum(!dump.complete);
	dump.values[DUMPED_SEQ] = Int32GetDatum(dump.chunks);
	isnull[DUMPED_TABLE_ROWS] = !dump.complete;
	tuplestore_putvalues(dump.result->setResult, dump.result->setDesc, dump.values, isnull);
	return (Datum) 0;
}
