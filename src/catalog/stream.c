/*
 * stream.c
 *		Reads and writes the rows of fuse.stream.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/carried.h"
#include "catalog/schema.h"
#include "catalog/stream.h"

/* The columns of fuse.stream. */
enum
{
	STREAM_RELID,
	STREAM_SOURCE,
	STREAM_STORAGE,
	STREAM_CREATED_AT,
	STREAM_ADVANCED_AT,
	STREAM_APPEND_ONLY,
	STREAM_SHOW_INITIAL_ROWS,
	STREAM_INITIAL_PENDING,
	STREAM_STALE,
	STREAM_OFFSET,
	STREAM_ONLY, /* this and the rest come with ALTER EXTENSION UPDATE */
	STREAM_CARRIED_PART,
	STREAM_DUMPED_ROWS,
	STREAM_COLUMNS
};

static FuseStream *
stream_from_tuple(HeapTuple tuple, TupleDesc desc)
{
	FuseStream *stream = palloc(sizeof(FuseStream));
	Datum values[STREAM_COLUMNS] = {[STREAM_DUMPED_ROWS] = Int64GetDatum(-1)};
	bool isnull[STREAM_COLUMNS];

	for (int i = 0; i < Min(STREAM_COLUMNS, desc->natts); i++)
		values[i] = heap_getattr(tuple, i + 1, desc, &isnull[i]);

	stream->relid = DatumGetObjectId(values[STREAM_RELID]);
	stream->source = DatumGetObjectId(values[STREAM_SOURCE]);
	stream->storage = DatumGetInt64(values[STREAM_STORAGE]);
	stream->created_at = DatumGetTimestampTz(values[STREAM_CREATED_AT]);
	stream->advanced_at = DatumGetTimestampTz(values[STREAM_ADVANCED_AT]);
	stream->append_only = DatumGetBool(values[STREAM_APPEND_ONLY]);
	stream->show_initial_rows = DatumGetBool(values[STREAM_SHOW_INITIAL_ROWS]);
	stream->initial_pending = DatumGetBool(values[STREAM_INITIAL_PENDING]);
	stream->stale = DatumGetChar(values[STREAM_STALE]);
	stream->offset = fuse_point_deserialize(DatumGetByteaP(values[STREAM_OFFSET]));
	stream->only = DatumGetBool(values[STREAM_ONLY]);
	stream->carried_part = DatumGetInt32(values[STREAM_CARRIED_PART]);
	stream->dumped_rows = DatumGetInt64(values[STREAM_DUMPED_ROWS]);
	stream->tid = tuple->t_self;
	return stream;
}

static void
stream_to_values(const FuseStream *stream, Datum *values)
{
	values[STREAM_RELID] = ObjectIdGetDatum(stream->relid);
	values[STREAM_SOURCE] = ObjectIdGetDatum(stream->source);
	values[STREAM_STORAGE] = Int64GetDatum(stream->storage);
	values[STREAM_CREATED_AT] = TimestampTzGetDatum(stream->created_at);
	values[STREAM_ADVANCED_AT] = TimestampTzGetDatum(stream->advanced_at);
	values[STREAM_APPEND_ONLY] = BoolGetDatum(stream->append_only);
	values[STREAM_SHOW_INITIAL_ROWS] = BoolGetDatum(stream->show_initial_rows);
	values[STREAM_INITIAL_PENDING] = BoolGetDatum(stream->initial_pending);
	values[STREAM_STALE] = CharGetDatum(stream->stale);
	values[STREAM_OFFSET] = PointerGetDatum(fuse_point_serialize(stream->offset));
	values[STREAM_ONLY] = BoolGetDatum(stream->only);
	values[STREAM_CARRIED_PART] = Int32GetDatum(stream->carried_part);
	values[STREAM_DUMPED_ROWS] = Int64GetDatum(stream->dumped_rows);
}

/* The streams that have an OID, or with "above" a greater one, in an index's only column. */
static List *
find_streams(FuseCatalog index, bool above, Oid oid, Snapshot snapshot)
{
	List *streams = NIL;
	FuseCatalogScan *scan;
	ScanKeyData key;
	HeapTuple tuple;

	/* pg_upgrade makes the table in steps, and brings its rows only afterwards. */
	if (IsBinaryUpgrade)
		return NIL;

	/* For a table with no system cache, a catalog snapshot is always a fresh one. */
	if (snapshot == NULL)
		snapshot = GetCatalogSnapshot(fuse_catalog_oid(FUSE_STREAM));
	snapshot = RegisterSnapshot(snapshot);

	ScanKeyInit(&key, 1, above ? BTGreaterStrategyNumber : BTEqualStrategyNumber,
				above ? F_OIDGT : F_OIDEQ, ObjectIdGetDatum(oid));
	scan = fuse_catalog_begin(FUSE_STREAM, index, snapshot, 1);
	fuse_catalog_seek(scan, &key);
	while ((tuple = fuse_catalog_next(scan)) != NULL)
		streams = lappend(streams, stream_from_tuple(tuple, RelationGetDescr(scan->table)));
	fuse_catalog_end(scan);

	UnregisterSnapshot(snapshot);
	return streams;
}

/* Whether a relation is a stream.  Safe to ask in any database. */
bool
fuse_is_stream(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE && fuse_is_installed() &&
		   fuse_catalogs_exist() && fuse_stream_get(relid, NULL) != NULL;
}

/* The row at a TID, if that is the stream's latest.  The TID may be any. */
static FuseStream *
find_at(Oid relid, ItemPointer tid)
{
	Snapshot snapshot = RegisterSnapshot(GetCatalogSnapshot(fuse_catalog_oid(FUSE_STREAM)));
	FuseCatalogScan *scan = fuse_catalog_begin(FUSE_STREAM, FUSE_STREAM_PKEY, snapshot, 1);
	FuseStream *stream = NULL;

	if (ItemPointerGetBlockNumber(tid) < RelationGetNumberOfBlocks(scan->table) &&
		table_tuple_fetch_row_version(scan->table, tid, SnapshotAny, scan->slot) &&
		fuse_catalog_sees(scan, snapshot))
		stream = stream_from_tuple(ExecFetchSlotHeapTuple(scan->slot, false, NULL),
								   RelationGetDescr(scan->table));
	fuse_catalog_end(scan);
	UnregisterSnapshot(snapshot);
	return stream != NULL && stream->relid == relid ? stream : NULL;
}

/*
 * A consumer asks for the latest row a dozen times, and under an old snapshot each search goes
 * through a version for every consume since.  So we first look where the row was found last.
 */
FuseStream *
fuse_stream_get(Oid relid, Snapshot snapshot)
{
	static struct
	{
		Oid relid;
		ItemPointerData tid;
	} latest;
	FuseStream *stream;
	List *streams;

	if (snapshot == NULL && OidIsValid(relid) && latest.relid == relid &&
		(stream = find_at(relid, &latest.tid)) != NULL)
		return stream;

	streams = find_streams(FUSE_STREAM_PKEY, false, relid, snapshot);
	stream = streams != NIL ? linitial(streams) : NULL;
	if (snapshot == NULL && stream != NULL)
	{
		latest.relid = relid;
		latest.tid = stream->tid;
	}
	return stream;
}

List *
fuse_streams_of(Oid source)
{
	return find_streams(FUSE_STREAM_SOURCE_INDEX, false, source, NULL);
}

List *
fuse_streams_all(void)
{
	return find_streams(FUSE_STREAM_PKEY, true, InvalidOid, NULL);
}

void
fuse_stream_add(const FuseStream *stream)
{
	Datum values[STREAM_COLUMNS];
	bool isnull[STREAM_COLUMNS] = {0};

	stream_to_values(stream, values);
	fuse_catalog_insert(FUSE_STREAM, values, isnull);
}

static void
trim_carried(Oid relid, int32 first)
{
	if (fuse_catalog_exists(FUSE_CARRIED) && fuse_catalog_exists(FUSE_CARRIED_PKEY))
		fuse_carried_trim(relid, first);
}

/* Replaces the row version that the stream was read from. */
void
fuse_stream_update(FuseStream *stream)
{
	Relation table = table_open(fuse_catalog_oid(FUSE_STREAM), AccessShareLock);
	Datum values[STREAM_COLUMNS];
	bool isnull[STREAM_COLUMNS] = {0};

	if (stream->stale != FUSE_STALE_NO && !fuse_stream_is_restoring(stream))
		stream->carried_part = 0;
	trim_carried(stream->relid, stream->carried_part);
	stream_to_values(stream, values);
	fuse_catalog_update(FUSE_STREAM, &stream->tid,
						heap_form_tuple(RelationGetDescr(table), values, isnull));
	table_close(table, AccessShareLock);
}

/* Deletes the row version that the stream was read from. */
void
fuse_stream_remove(FuseStream *stream)
{
	trim_carried(stream->relid, 0);
	fuse_catalog_delete(FUSE_STREAM, &stream->tid);
}
