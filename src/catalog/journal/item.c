/*
 * item.c
 *		Encodes and decodes items.
 *
 * Each is its kind and then a series of numbers, which begins with what it is searched by.  Its
 * frame or pack has the checksum.  src/format/README.md specifies them.
 */
#include "postgres.h"

#include "catalog/journal/item.h"
#include "compat.h"
#include "varint.h"

/* The rest of an item that is being read. */
typedef struct Reader
{
	const char *next;
	const char *end;
} Reader;

static void
put_numbers(StringInfo out, const uint64 *numbers, int count)
{
	enlargeStringInfo(out, count * FUSE_VARINT_MAX_BYTES);
	for (int i = 0; i < count; i++)
		out->len += fuse_varint_put(out->data + out->len, numbers[i]);
}

#define PUT(out, ...)                                                                              \
	put_numbers(out, (uint64[]){__VA_ARGS__}, sizeof((uint64[]){__VA_ARGS__}) / sizeof(uint64))

static void
report_damage(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("an item of a fuse table's journal breaks the format"), FUSE_DAMAGE_HINT));
}

static uint64
get(Reader *reader)
{
	uint64 value;

	if (!fuse_varint_take(&reader->next, reader->end, &value))
		report_damage();
	return value;
}

/* Reads what all items begin with. */
static Reader
read_head(FuseItem *item)
{
	Reader reader = {item->data, item->data + item->len};

	item->kind = (char) get(&reader);
	if (item->kind != FUSE_ITEM_BLANK)
	{
		item->xid = get(&reader);
		item->low = (int64) get(&reader);
		item->high = (int64) (item->low + get(&reader));
	}
	return reader;
}

static Reader
read_body(const FuseItem *item)
{
	return read_head(&(FuseItem){.data = item->data, .len = item->len});
}

FuseItem
fuse_item_open(FuseRingPlace place, const char *data, int len)
{
	FuseItem item = {.place = place, .data = data, .len = len};

	(void) read_head(&item);
	if (item.low < 0 || item.high < item.low ||
		(item.kind != FUSE_ITEM_BLANK && strchr("sdcwf", item.kind) == NULL))
		report_damage();
	item.span = (char) fuse_span_of(item.low, item.high);
	return item;
}

void
fuse_item_put_entry(StringInfo out, FuseManifest manifest, const FuseEntry *entry,
					const bytea *payload)
{
	Assert(entry->added_by == FUSE_CAUSE_WRITE && entry->index_size == 0);
	PUT(out, FUSE_ITEM_KIND(manifest), entry->added, entry->first_position,
		entry->last_position - entry->first_position, entry->seq, entry->added_cid,
		entry->row_count, entry->block_count, entry->bytes_uncompressed, entry->bytes_compressed);
	appendBinaryStringInfo(out, VARDATA(payload), VARSIZE(payload) - VARHDRSZ);
}

/* Reads an entry up to its payload. */
static Reader
read_entry(const FuseItem *item, FuseEntry *entry)
{
	Reader reader = read_body(item);

	Assert(item->kind == FUSE_ITEM_SEGMENT || item->kind == FUSE_ITEM_DELETION);
	entry->seq = (int32) get(&reader);
	entry->added_cid = (CommandId) get(&reader);
	entry->row_count = (int64) get(&reader);
	entry->block_count = (int32) get(&reader);
	entry->bytes_uncompressed = (int64) get(&reader);
	entry->bytes_compressed = (int64) get(&reader);
	return reader;
}

FuseItem *
fuse_item_copy(const FuseItem *item)
{
	FuseItem *copy = palloc(sizeof(FuseItem) + item->len);

	*copy = *item;
	copy->data = memcpy(copy + 1, item->data, item->len);
	return copy;
}

void
fuse_item_get_entry(const FuseItem *item, FuseStorageId storage, FuseEntry *entry)
{
	*entry = (FuseEntry){.storage = storage,
						 .added = item->xid,
						 .added_by = FUSE_CAUSE_WRITE,
						 .retired_by = FUSE_CAUSE_NONE,
						 .first_position = item->low,
						 .last_position = item->high,
						 .manifest = item->kind == FUSE_ITEM_SEGMENT ? FUSE_MANIFEST_SEGMENTS
																	 : FUSE_MANIFEST_DELETIONS,
						 .writer = (TransactionId) item->xid};
	(void) read_entry(item, entry);
}

bytea *
fuse_item_get_payload(const FuseItem *item)
{
	Reader reader = read_entry(item, &(FuseEntry){0});
	bytea *payload = palloc(VARHDRSZ + (reader.end - reader.next));

	SET_VARSIZE(payload, VARHDRSZ + (reader.end - reader.next));
	memcpy(VARDATA(payload), reader.next, reader.end - reader.next);
	return payload;
}

void
fuse_item_put_commit(StringInfo out, const FuseCommit *commit)
{
	PUT(out, FUSE_ITEM_COMMIT, commit->xid, commit->time, 0, commit->time - commit->clock_time,
		commit->operations);
	appendBinaryStringInfo(out, (const char *) commit->query_ids,
						   commit->nquery_ids * (int) sizeof(pg_uuid_t));
}

FuseCommit *
fuse_item_get_commit(const FuseItem *item, FuseStorageId storage)
{
	Reader reader = read_body(item);
	FuseCommit *commit = palloc(sizeof(FuseCommit) + item->len);

	Assert(item->kind == FUSE_ITEM_COMMIT);
	*commit = (FuseCommit){storage, item->low, .xid = item->xid};
	commit->clock_time = (TimestampTz) (item->low - get(&reader));
	commit->operations = (int) get(&reader);
	commit->nquery_ids = (int) ((reader.end - reader.next) / sizeof(pg_uuid_t));
	commit->query_ids = memcpy(commit + 1, reader.next, reader.end - reader.next);
	return commit;
}

void
fuse_item_put_withdrawal(StringInfo out, const FuseCommit *commit)
{
	PUT(out, FUSE_ITEM_WITHDRAWAL, commit->xid, commit->time, 0);
}

void
fuse_item_put_fold(StringInfo out, const FuseFoldRecord *fold)
{
	FuseXid previous = fold->point->xmax;

	PUT(out, FUSE_ITEM_FOLD, fold->xid, 0, 0, fold->subxid - fold->xid, fold->start, fold->end,
		fold->point->xmax);
	for (int i = fold->point->nunseen - 1; i >= 0; i--)
	{
		PUT(out, previous - fold->point->unseen[i]);
		previous = fold->point->unseen[i];
	}
}

FuseFoldRecord *
fuse_item_get_fold(const FuseItem *item)
{
	Reader reader = read_body(item);
	FuseFoldRecord *fold = palloc(sizeof(FuseFoldRecord));
	FuseXid *unseen = palloc(item->len * sizeof(FuseXid));
	FuseXid xmax;
	int count = 0;

	Assert(item->kind == FUSE_ITEM_FOLD);
	fold->xid = item->xid;
	fold->subxid = item->xid + get(&reader);
	fold->start = get(&reader);
	fold->end = get(&reader);
	xmax = get(&reader);
	for (FuseXid previous = xmax; reader.next < reader.end; count++)
		previous = unseen[count] = previous - get(&reader);
	fold->point = fuse_point_make(xmax, unseen, count, 0, 0);
	pfree(unseen);
	return fold;
}
