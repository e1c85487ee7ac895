/*
 * entry_row.c
 *		Reads, checks and writes the rows of fuse.segment and fuse.deletion.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/parallel.h"
#include "access/table.h"
#include "access/toast_compression.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "catalog/manifest/entry_row.h"
#include "catalog/storages.h"
#include "checksum.h"
#include "compat.h"

/* The columns before the payload. */
typedef struct FormData_fuse_entry
{
	int64 storage;
	uint64 added;
	uint64 retired;
	int64 first_position;
	int64 last_position;
	int64 row_count;
	int64 bytes_uncompressed;
	int64 bytes_compressed;
	int64 index_size;
	int32 seq;
	int32 block_count;
	CommandId added_cid;
	CommandId retired_cid;
	int16 span;
	char added_by;
	char retired_by;
	uint32 payload_checksum;
	uint32 checksum; /* of all the columns above */
} FormData_fuse_entry;

#define Natts_fuse_entry 19

/* Where the payload begins, aligned for either kind of header. */
#define PAYLOAD_OFFSET (offsetof(FormData_fuse_entry, checksum) + sizeof(uint32))

/* Stored in place of FUSE_CAUSE_WRITE, for an entry that was in the journal first. */
#define CAUSE_FOLDED 'f'

/* The last transaction of this backend to retire or remove an entry. */
static FuseXid altering_xid;

static uint32
columns_checksum(const FormData_fuse_entry *form)
{
	return fuse_crc32c(form, offsetof(FormData_fuse_entry, checksum));
}

/* The row's columns before the payload; all zeros if the row is too short to have them. */
static const FormData_fuse_entry *
form_of(const FuseEntryRow *row)
{
	static const FormData_fuse_entry blank;
	HeapTuple tuple = row->tuple;

	if (unlikely(tuple->t_data->t_hoff != MAXALIGN(SizeofHeapTupleHeader) ||
				 tuple->t_len <= tuple->t_data->t_hoff + PAYLOAD_OFFSET))
		return &blank;
	return (const FormData_fuse_entry *) GETSTRUCT(tuple);
}

bool
fuse_entry_is_sound(FuseEntryRow *row)
{
	return row->item != NULL || form_of(row)->checksum == columns_checksum(form_of(row));
}

void
fuse_entry_row_read(const FuseEntryRow *row, FuseEntry *entry)
{
	const FormData_fuse_entry *form = form_of(row);

	*entry =
		(FuseEntry){.storage = form->storage,
					.added = form->added,
					.seq = form->seq,
					.added_cid = form->added_cid,
					.added_by = form->added_by == CAUSE_FOLDED ? FUSE_CAUSE_WRITE : form->added_by,
					.retired = form->retired,
					.retired_cid = form->retired_cid,
					.retired_by = form->retired_by,
					.first_position = form->first_position,
					.last_position = form->last_position,
					.row_count = form->row_count,
					.block_count = form->block_count,
					.bytes_uncompressed = form->bytes_uncompressed,
					.bytes_compressed = form->bytes_compressed,
					.index_size = form->index_size,
					.manifest = row->manifest,
					.tid = row->tuple->t_self,
					.folded = form->added_by == CAUSE_FOLDED,
					.writer = HeapTupleHeaderGetRawXmin(row->tuple->t_data)};
}

char *
fuse_entry_location(const FuseEntry *entry)
{
	return psprintf("%016llx/%s/" UINT64_FORMAT "-%d", (unsigned long long) entry->storage,
					entry->manifest == FUSE_MANIFEST_SEGMENTS ? "_sg" : "_d", entry->added,
					entry->seq);
}

void
fuse_entry_damaged(const FuseEntry *entry, const char *detail)
{
	char *location = fuse_entry_location(entry);
	FuseStorageRow storage_row;
	char *table =
		fuse_storage_row_get(entry->storage, &storage_row) ? get_rel_name(storage_row.relid) : NULL;

	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					table != NULL ? errmsg("manifest entry \"%s\" of table \"%s\" is damaged",
										   location, table)
								  : errmsg("manifest entry \"%s\" is damaged", location),
					errdetail_internal("%s", detail), FUSE_DAMAGE_HINT));
}

bool
fuse_entry_row_next(FuseEntryRow *row, FuseEntry *entry)
{
	row->tuple = fuse_catalog_next(row->scan);
	if (row->tuple == NULL)
		return false;
	fuse_entry_row_read(row, entry);
	if (unlikely(!fuse_entry_is_sound(row)) && !row->audit)
		fuse_entry_damaged(entry, "Its columns do not match their checksum.");
	return true;
}

/* A row's payload as it is stored; NULL if its header may not be followed. */
static const char *
stored_payload(HeapTuple tuple)
{
	const char *value = (const char *) GETSTRUCT(tuple) + PAYLOAD_OFFSET;
	Size room = tuple->t_len - tuple->t_data->t_hoff - PAYLOAD_OFFSET;
	bool sound;

	if (VARATT_IS_EXTERNAL(value))
		sound =
			room == VARHDRSZ_EXTERNAL + sizeof(varatt_external) && VARATT_IS_EXTERNAL_ONDISK(value);
	else if (VARATT_IS_COMPRESSED(value))
		sound = room >= VARHDRSZ_COMPRESSED && VARSIZE(value) == room &&
				VARDATA_COMPRESSED_GET_COMPRESS_METHOD(value) < TOAST_INVALID_COMPRESSION_ID;
	else
		sound = (VARATT_IS_SHORT(value) || room >= VARHDRSZ) && VARSIZE_ANY(value) == room;
	return sound ? value : NULL;
}

/* Names a FuseEntryRow in an error of the server's, which fetches and decompresses its payload. */
static void
name_entry(void *row)
{
	FuseEntry entry;

	fuse_entry_row_read(row, &entry);
	errcontext("reading manifest entry \"%s\"", fuse_entry_location(&entry));
}

bool
fuse_entry_has_payload(FuseEntryRow *row)
{
	const char *stored = row->item == NULL ? stored_payload(row->tuple) : NULL;

	return stored == NULL || !VARATT_IS_EXTERNAL(stored) ||
		   fuse_catalog_sees(row->scan, fuse_any_snapshot());
}

static bytea *
row_payload(FuseEntryRow *row)
{
	const FormData_fuse_entry *form = (const FormData_fuse_entry *) GETSTRUCT(row->tuple);
	const char *stored = stored_payload(row->tuple);
	FuseEntry entry;

	Assert(fuse_entry_is_sound(row));
	if (stored != NULL)
	{
		ErrorContextCallback context = {error_context_stack, name_entry, row};
		bytea *payload;

		error_context_stack = &context;
		payload = DatumGetByteaPCopy(PointerGetDatum(stored));
		error_context_stack = context.previous;
		if (fuse_crc32c(VARDATA(payload), VARSIZE(payload) - VARHDRSZ) == form->payload_checksum)
			return payload;
	}
	fuse_entry_row_read(row, &entry);
	fuse_entry_damaged(&entry, "Its payload does not match its checksum.");
}

bytea *
fuse_entry_payload(FuseEntryRow *row)
{
	return row->item != NULL ? fuse_item_get_payload(row->item) : row_payload(row);
}

int
fuse_entry_span(const FuseEntry *entry)
{
	return entry->added_by == FUSE_CAUSE_TRUNCATE
			   ? FUSE_TRUNCATION_SPAN
			   : fuse_span_of(entry->first_position, entry->last_position);
}

void
fuse_entry_row_insert(FuseManifest manifest, const FuseEntry *entry, const bytea *payload)
{
	Relation rel = table_open(fuse_catalog_oid(FUSE_MANIFEST_TABLE(manifest)), RowExclusiveLock);
	FormData_fuse_entry *form;
	HeapTuple tuple;
	bool isnull[Natts_fuse_entry] = {false};
	Datum values[Natts_fuse_entry] = {
		Int64GetDatum(entry->storage),
		UInt64GetDatum(entry->added),
		UInt64GetDatum(entry->retired),
		Int64GetDatum(entry->first_position),
		Int64GetDatum(entry->last_position),
		Int64GetDatum(entry->row_count),
		Int64GetDatum(entry->bytes_uncompressed),
		Int64GetDatum(entry->bytes_compressed),
		Int64GetDatum(entry->index_size),
		Int32GetDatum(entry->seq),
		Int32GetDatum(entry->block_count),
		CommandIdGetDatum(entry->added_cid),
		CommandIdGetDatum(entry->retired_cid),
		Int16GetDatum(fuse_entry_span(entry)),
		CharGetDatum(entry->folded ? CAUSE_FOLDED : entry->added_by),
		CharGetDatum(entry->retired != 0 ? entry->retired_by : FUSE_CAUSE_NONE),
		UInt32GetDatum(fuse_crc32c(VARDATA(payload), VARSIZE(payload) - VARHDRSZ)),
		UInt32GetDatum(0),
		PointerGetDatum(payload),
	};

	Assert(entry->added_by == FUSE_CAUSE_TRUNCATE || manifest == FUSE_MANIFEST_SEGMENTS ||
		   fuse_entry_span(entry) < FUSE_WIDEST_SPAN);
	tuple = heap_form_tuple(RelationGetDescr(rel), values, isnull);
	form = (FormData_fuse_entry *) GETSTRUCT(tuple);
	form->checksum = columns_checksum(form);
	CatalogTupleInsert(rel, tuple);
	heap_freetuple(tuple);
	table_close(rel, NoLock);
}

/* A copy of a live entry's row, to change and pass to store_changed_row(). */
static HeapTuple
copy_live_row(FuseManifest manifest, const FuseEntry *entry)
{
	Relation rel = table_open(fuse_catalog_oid(FUSE_MANIFEST_TABLE(manifest)), RowExclusiveLock);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	ItemPointerData tid = entry->tid;
	const FormData_fuse_entry *form;
	HeapTuple tuple;

	if (!table_tuple_fetch_row_version(rel, &tid, SnapshotSelf, slot))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not serialize access due to concurrent compaction")));

	tuple = ExecCopySlotHeapTuple(slot);
	form = (const FormData_fuse_entry *) GETSTRUCT(tuple);
	if (form->checksum != columns_checksum(form))
		fuse_entry_damaged(entry, "Its columns do not match their checksum.");

	/* The update may compress the payload, for as far as its header says. */
	if (stored_payload(tuple) == NULL)
		fuse_entry_damaged(entry, "Its payload does not match its checksum.");
	Assert(form->retired == 0 && form->added == entry->added && form->seq == entry->seq);

	ExecDropSingleTupleTableSlot(slot);
	table_close(rel, NoLock);
	return tuple;
}

/* Renews such a copy's checksum, stores it, and frees it. */
static void
store_changed_row(FuseManifest manifest, const FuseEntry *entry, HeapTuple tuple)
{
	FormData_fuse_entry *form = (FormData_fuse_entry *) GETSTRUCT(tuple);
	ItemPointerData tid = entry->tid;

	fuse_manifest_note_altered();
	form->checksum = columns_checksum(form);
	fuse_catalog_update(FUSE_MANIFEST_TABLE(manifest), &tid, tuple);
	heap_freetuple(tuple);
}

void
fuse_manifest_retire(const FuseEntry *entry, FuseCause cause, CommandId cid)
{
	HeapTuple tuple = copy_live_row(entry->manifest, entry);
	FormData_fuse_entry *form = (FormData_fuse_entry *) GETSTRUCT(tuple);

	Assert(cause == FUSE_CAUSE_COMPACTION || cause == FUSE_CAUSE_TRUNCATE);
	form->retired = U64FromFullTransactionId(GetTopFullTransactionId());
	form->retired_cid = cid;
	form->retired_by = cause;
	store_changed_row(entry->manifest, entry, tuple);
}

void
fuse_manifest_freeze(FuseManifest manifest, const FuseEntry *entry, int32 seq)
{
	HeapTuple tuple = copy_live_row(manifest, entry);
	FormData_fuse_entry *form = (FormData_fuse_entry *) GETSTRUCT(tuple);

	Assert(entry->added_by == FUSE_CAUSE_COMPACTION);
	form->added = FUSE_FROZEN_XID;
	form->seq = seq;
	store_changed_row(manifest, entry, tuple);
}

void
fuse_manifest_remove(FuseManifest manifest, const FuseEntry *entry)
{
	ItemPointerData tid = entry->tid;

	fuse_manifest_note_altered();
	fuse_catalog_delete(FUSE_MANIFEST_TABLE(manifest), &tid);
}

bytea *
fuse_manifest_take(const FuseEntry *entry)
{
	FuseEntryRow row = {entry->manifest, .tuple = copy_live_row(entry->manifest, entry)};
	bytea *payload = row_payload(&row);

	fuse_manifest_remove(entry->manifest, entry);
	heap_freetuple(row.tuple);
	return payload;
}

void
fuse_manifest_note_altered(void)
{
	altering_xid = U64FromFullTransactionId(GetTopFullTransactionId());
}

bool
fuse_manifest_altered(void)
{
	FuseXid xid = fuse_current_xid();

	/* A parallel worker can't know what its leader has done. */
	return xid != 0 && (xid == altering_xid || IsParallelWorker());
}
