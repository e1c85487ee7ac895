/*
 * pack.c
 *		Writes, finds and reads the rows of fuse.pack.
 *
 * A small commit's history would take several hundred bytes as rows with their index entries, and
 * takes a few dozen in a pack, where the items of one kind are compressed together.  A pack never
 * changes, and so a backend can keep its items (item_set.c).
 *
 * The packs of a storage can overlap in their xids, since a transaction may commit long after it
 * began.  So they are indexed in classes of width, as entries are by position.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "catalog/journal/pack.h"
#include "catalog/schema.h"
#include "checksum.h"
#include "compat.h"
#include "parquet/codec.h"
#include "varint.h"

#define Natts_fuse_pack 18
#define CODEC PARQUET_CODEC_ZSTD

/* A pack is closed at this size.  To find one item means to read them all. */
#define PACK_BYTES (32 * 1024)

static const FuseXid span_widths[] = {1 << 12, 1 << 20, PG_UINT64_MAX};

#define SPANS ((int) lengthof(span_widths))

struct FusePackRow
{
	FuseCatalogScan *scan;
	HeapTuple tuple; /* NULL at the end */
	FusePack pack;
};

static uint32
columns_checksum(const FusePack *pack)
{
	return fuse_crc32c(pack, offsetof(FusePack, checksum));
}

void
fuse_pack_writer_begin(FusePackWriter *writer, FusePack model)
{
	*writer = (FusePackWriter){model};
	initStringInfo(&writer->items);
}

static void
insert_pack(const FusePack *pack, const bytea *payload)
{
	bool isnull[Natts_fuse_pack] = {false};
	Datum values[Natts_fuse_pack] = {
		Int64GetDatum(pack->storage),
		UInt64GetDatum(pack->folder),
		UInt64GetDatum(pack->first_xid),
		UInt64GetDatum(pack->last_xid),
		Int64GetDatum(pack->low),
		Int64GetDatum(pack->high),
		Int64GetDatum(pack->inline_bytes),
		Int32GetDatum(pack->seq),
		Int32GetDatum(pack->item_count),
		Int32GetDatum(pack->item_bytes),
		CommandIdGetDatum(pack->retired_cid),
		CharGetDatum(pack->retired_by),
		CharGetDatum(pack->kind),
		CharGetDatum(pack->span),
		BoolGetDatum(pack->journaled),
		UInt32GetDatum(pack->payload_checksum),
		UInt32GetDatum(columns_checksum(pack)),
		PointerGetDatum(payload),
	};

	fuse_catalog_insert(FUSE_PACK, values, isnull);
}

static void
close_pack(FusePackWriter *writer)
{
	static int32 last_seq;
	FusePack *pack = &writer->pack;
	bytea *payload = palloc(VARHDRSZ + parquet_compress_bound(CODEC, writer->items.len));
	Size size = parquet_compress(CODEC, PARQUET_QUICK, writer->items.data, writer->items.len, 0,
								 VARDATA(payload));
	int span = 0;

	SET_VARSIZE(payload, VARHDRSZ + size);
	pack->folder = U64FromFullTransactionId(GetTopFullTransactionId());
	pack->seq = last_seq = last_seq % PG_INT32_MAX + 1;
	pack->item_bytes = writer->items.len;
	pack->payload_checksum = fuse_crc32c(VARDATA(payload), size);
	while (span < SPANS - 1 && pack->last_xid - pack->first_xid >= span_widths[span])
		span++;
	pack->span = (char) span;
	insert_pack(pack, payload);

	pfree(payload);
	pack->item_count = 0;
	pack->inline_bytes = 0;
	resetStringInfo(&writer->items);
}

void
fuse_pack_writer_add(FusePackWriter *writer, const FuseItem *item)
{
	FusePack *pack = &writer->pack;
	bool first = pack->item_count++ == 0;
	char len[FUSE_VARINT_MAX_BYTES];
	FuseEntry entry;

	pack->first_xid = first ? item->xid : Min(pack->first_xid, item->xid);
	pack->last_xid = first ? item->xid : Max(pack->last_xid, item->xid);
	pack->low = first ? item->low : Min(pack->low, item->low);
	pack->high = first ? item->high : Max(pack->high, item->high);
	if (pack->kind == FUSE_ITEM_SEGMENT)
	{
		fuse_item_get_entry(item, pack->storage, &entry);
		pack->inline_bytes += entry.bytes_compressed;
	}

	appendBinaryStringInfo(&writer->items, len, fuse_varint_put(len, item->len));
	appendBinaryStringInfo(&writer->items, item->data, item->len);
	if (writer->items.len >= PACK_BYTES)
		close_pack(writer);
}

void
fuse_pack_writer_end(FusePackWriter *writer)
{
	if (writer->pack.item_count > 0)
		close_pack(writer);
	pfree(writer->items.data);
}

static void
report_damage(const FusePack *pack, const char *detail)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("pack \"%016llx/_p/" UINT64_FORMAT "-%d\" is damaged",
						   (unsigned long long) pack->storage, pack->folder, pack->seq),
					errdetail_internal("%s", detail), FUSE_DAMAGE_HINT));
}

/* Moves to the scan's next row, and copies its columns. */
static bool
next_pack(FusePackRow *row)
{
	Size size = offsetof(FusePack, checksum) + sizeof(uint32);

	if ((row->tuple = fuse_catalog_next(row->scan)) == NULL)
		return false;
	if (row->tuple->t_len > row->tuple->t_data->t_hoff + size)
		memcpy(&row->pack, GETSTRUCT(row->tuple), size);
	else
		row->pack = (FusePack){0};
	if (row->pack.checksum != columns_checksum(&row->pack))
		report_damage(&row->pack, "Its columns do not match their checksum.");
	return true;
}

static void
read_items(const FusePackRow *row, FuseItemSet *set)
{
	const FusePack *pack = &row->pack;
	bool isnull;
	bytea *payload = DatumGetByteaPCopy(
		heap_getattr(row->tuple, Natts_fuse_pack, RelationGetDescr(row->scan->table), &isnull));
	char *items = palloc(pack->item_bytes);
	const char *end = items + pack->item_bytes;
	uint64 len;

	if (fuse_crc32c(VARDATA(payload), VARSIZE(payload) - VARHDRSZ) != pack->payload_checksum)
		report_damage(pack, "Its payload does not match its checksum.");
	parquet_decompress(CODEC, VARDATA(payload), VARSIZE(payload) - VARHDRSZ, items,
					   pack->item_bytes);

	for (const char *next = items; next < end; next += len)
	{
		FuseItem item;

		if (!fuse_varint_take(&next, end, &len) || len > (uint64) (end - next))
			report_damage(pack, "Its payload breaks the format.");
		item = fuse_item_open(list_length(set->items), next, (int) len);
		fuse_item_set_add(set, &item);
	}
	if (list_length(set->items) != pack->item_count)
		report_damage(pack, "Its payload breaks the format.");
	pfree(items);
	pfree(payload);
}

bool
fuse_pack_search(FusePackRow *row, const FuseItemQuery *query, FuseItemVisitor visit, void *arg)
{
	FuseItemSetKey key = {row->pack.storage, row->pack.folder, row->pack.seq};
	FuseItemSet *set = fuse_item_set_get(key);
	bool more;

	if (set->state == NULL)
	{
		/* An error may have left it half read. */
		if (set->items != NIL)
		{
			fuse_item_set_discard(set);
			set = fuse_item_set_get(key);
		}
		read_items(row, set);
		set->state = set;
	}
	more = fuse_item_set_search(set, query, visit, arg);
	fuse_item_set_release(set);
	return more;
}

void
fuse_pack_remove(FusePackRow *row)
{
	ItemPointerData tid = row->tuple->t_self;

	fuse_catalog_delete(FUSE_PACK, &tid);
}

/* Begins a scan of one kind.  The keys from the third on are the caller's. */
static FusePackRow
begin_scan(FuseCatalog index, FuseStorageId storage, Snapshot snapshot, char kind, ScanKey keys,
		   int nkeys)
{
	/* What a fold that is still running has put in packs can be found where it was. */
	FusePackRow row = {fuse_catalog_begin(
		FUSE_PACK, index,
		snapshot != NULL && snapshot->snapshot_type == SNAPSHOT_DIRTY ? SnapshotSelf : snapshot,
		nkeys)};

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(storage));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_CHAREQ, CharGetDatum(kind));
	fuse_catalog_seek(row.scan, keys);
	return row;
}

/* Merges a scan for each class. */
static bool
search_by_xid(FuseStorageId storage, Snapshot snapshot, const FuseItemQuery *query,
			  FusePackVisitor visit, void *arg)
{
	FuseXid low = query->low;
	FusePackRow rows[SPANS];
	bool more = true;

	for (int span = 0; span < SPANS; span++)
	{
		ScanKeyData keys[6];

		ScanKeyInit(&keys[2], 3, BTEqualStrategyNumber, F_CHAREQ, CharGetDatum(span));
		ScanKeyInit(&keys[3], 4, BTGreaterEqualStrategyNumber, F_XID8GE,
					UInt64GetDatum(low - Min(low, span_widths[span])));
		ScanKeyInit(&keys[4], 4, BTLessEqualStrategyNumber, F_XID8LE, UInt64GetDatum(query->high));
		ScanKeyInit(&keys[5], 5, BTGreaterEqualStrategyNumber, F_XID8GE, UInt64GetDatum(low));
		rows[span] =
			begin_scan(FUSE_PACK_XID_INDEX, storage, snapshot, query->kind, keys, lengthof(keys));
		(void) next_pack(&rows[span]);
	}

	while (more)
	{
		FusePackRow *first = NULL;

		for (FusePackRow *row = rows; row < rows + SPANS; row++)
		{
			if (row->tuple != NULL &&
				(first == NULL || row->pack.first_xid < first->pack.first_xid))
				first = row;
		}
		if (first == NULL || (int64) first->pack.first_xid > query->high)
			break;
		more = visit(&first->pack, first, arg);
		(void) next_pack(first);
	}

	for (int span = 0; span < SPANS; span++)
		fuse_catalog_end(rows[span].scan);
	return more;
}

/*
 * Begins a scan of the commit packs that begin by a time, from the latest on, or of those from
 * then.
 */
static FusePackRow
begin_by_time(FuseStorageId storage, Snapshot snapshot, int64 time, bool backward)
{
	ScanKeyData keys[3];
	FusePackRow row;

	ScanKeyInit(&keys[2], 3, backward ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber,
				backward ? F_INT8LE : F_INT8GE, Int64GetDatum(time));
	row =
		begin_scan(FUSE_PACK_TIME_INDEX, storage, snapshot, FUSE_ITEM_COMMIT, keys, lengthof(keys));
	row.scan->direction = backward ? BackwardScanDirection : ForwardScanDirection;
	return row;
}

static bool
search_by_time(FuseStorageId storage, Snapshot snapshot, const FuseItemQuery *query,
			   FusePackVisitor visit, void *arg)
{
	FusePackRow row =
		begin_by_time(storage, snapshot, query->backward ? query->high : query->low, true);
	bool more = true;

	if (!query->backward)
	{
		int64 from = next_pack(&row) && row.pack.high >= query->low ? row.pack.low : query->low;

		fuse_catalog_end(row.scan);
		row = begin_by_time(storage, snapshot, from, false);
	}
	while (more && next_pack(&row) && row.pack.low <= query->high && row.pack.high >= query->low)
		more = visit(&row.pack, &row, arg);
	fuse_catalog_end(row.scan);
	return more;
}

bool
fuse_packs_search(FuseStorageId storage, Snapshot snapshot, const FuseItemQuery *query,
				  FusePackVisitor visit, void *arg)
{
	Assert(query->by_xid || query->kind == FUSE_ITEM_COMMIT);
	return !fuse_catalog_exists(FUSE_PACK) ||
		   (query->by_xid ? search_by_xid : search_by_time)(storage, snapshot, query, visit, arg);
}

bool
fuse_packs_made_by(FuseStorageId storage, Snapshot snapshot, char kind, FuseXid first, FuseXid last,
				   int64 low, int64 high, FusePackVisitor visit, void *arg)
{
	ScanKeyData keys[6];
	FusePackRow row;
	bool more = true;

	if (!fuse_catalog_exists(FUSE_PACK))
		return true;
	ScanKeyInit(&keys[2], 3, BTGreaterEqualStrategyNumber, F_XID8GE, UInt64GetDatum(first));
	ScanKeyInit(&keys[3], 3, BTLessEqualStrategyNumber, F_XID8LE, UInt64GetDatum(last));
	ScanKeyInit(&keys[4], 4, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(high));
	ScanKeyInit(&keys[5], 5, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(low));
	row = begin_scan(FUSE_PACK_PKEY, storage, snapshot, kind, keys, lengthof(keys));
	while (more && next_pack(&row))
		more = visit(&row.pack, &row, arg);
	fuse_catalog_end(row.scan);
	return more;
}

bool
fuse_packs_all(FuseStorageId storage, Snapshot snapshot, char kind, FusePackVisitor visit,
			   void *arg)
{
	return fuse_packs_made_by(storage, snapshot, kind, 0, PG_UINT64_MAX, 0, PG_INT64_MAX, visit,
							  arg);
}

static bool
verify_pack(const FusePack *pack, FusePackRow *row, void *arg)
{
	return fuse_pack_search(row, &(FuseItemQuery){FUSE_ITEM_BLANK}, NULL, NULL);
}

void
fuse_packs_verify(FuseStorageId storage, Snapshot snapshot)
{
	for (const char *kind = "sdcm"; *kind != '\0'; kind++)
		(void) fuse_packs_all(storage, snapshot, *kind, verify_pack, NULL);
}
