/*
 * segment.c
 *		Encodes and decodes segments, the entries that list blocks.
 *
 * src/format/README.md specifies the payload.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "store/object/external.h"
#include "table/block/stats.h"
#include "table/manifest/segment.h"
#include "table/manifest/wire.h"
#include "table/table.h"

/* A segment has the first of these versions that can hold it. */
#define PLAIN_VERSION 1
#define SIGNED_VERSION 2
#define SERIES_VERSION 3

/* Stored in place of FUSE_BLOCK_PARQUET, for a block whose description ends with its fields. */
#define FORMAT_INHERITED 2

/* Far above any real block, and low enough that a payload's blocks add up without overflow. */
#define MAX_BLOCK_BYTES (INT64CONST(1) << 36)

int64
fuse_block_size(const FuseBlock *block)
{
	int64 size = 0;

	if (block->format == FUSE_BLOCK_PARQUET)
		return block->address.size;
	for (int i = 0; i < block->row_count; i++)
		size += block->rows[i].len;
	return size;
}

char *
fuse_block_location(FuseStorageId storage, const FuseBlock *block)
{
	if (block->format == FUSE_BLOCK_PARQUET)
		return fuse_store_location(&block->address);

	/* An inline block has no address, but its positions are its own. */
	return psprintf("%016llx/_i/" INT64_FORMAT, (unsigned long long) storage,
					block->first_position);
}

static void *
copy_of(const void *data, Size size)
{
	return size > 0 ? memcpy(palloc(size), data, size) : NULL;
}

FuseBlock *
fuse_block_copy(const FuseBlock *block)
{
	FuseBlock *copy = copy_of(block, sizeof(FuseBlock));

	copy->stats.data = copy_of(block->stats.data, block->stats.len);
	copy->key_range.data = copy_of(block->key_range.data, block->key_range.len);
	copy->fields.data = copy_of(block->fields.data, block->fields.len);
	copy->runs = copy_of(block->runs, block->run_count * sizeof(FuseRun));
	if (block->format == FUSE_BLOCK_INLINE)
	{
		FuseRow *rows = copy_of(block->rows, block->row_count * sizeof(FuseRow));

		for (int i = 0; i < block->row_count; i++)
			rows[i].tuple = copy_of(rows[i].tuple, rows[i].len);
		copy->rows = rows;
	}
	return copy;
}

static void
put_inline(StringInfo out, const FuseBlock *block)
{
	for (int i = 0; i < block->row_count; i++)
	{
		const FuseRow *row = &block->rows[i];

		fuse_wire_put(out, row->position - block->first_position);
		fuse_wire_put(out, row->position - row->row_id);
		fuse_wire_put_aligned(out, (FuseBytes){(const char *) row->tuple, row->len});
	}
}

static void
get_inline(FuseWire *wire, FuseBlock *block)
{
	FuseRow *rows;

	if (block->row_count > wire->end - wire->next)
		fuse_wire_damaged(wire);
	block->rows = rows = palloc(block->row_count * sizeof(FuseRow));
	block->group_count = 1;

	for (FuseRow *row = rows; row < rows + block->row_count; row++)
	{
		FuseBytes tuple;

		row->position = block->first_position +
						fuse_wire_get_up_to(wire, block->last_position - block->first_position);

		/* Writers take positions ahead, so a row's later version can precede its first. */
		row->row_id = (FusePosition) ((uint64) row->position - fuse_wire_get(wire));
		if (row->row_id < 1 || row->row_id > FUSE_MAX_POSITION)
			fuse_wire_damaged(wire);

		tuple = fuse_wire_get_aligned(wire);
		row->tuple = (HeapTupleHeader) tuple.data;
		row->len = tuple.len;
		if (row->len < SizeofHeapTupleHeader || row->tuple->t_hoff > row->len)
			fuse_wire_damaged(wire);
	}
}

static int64
get_size(FuseWire *wire)
{
	return (int64) fuse_wire_get_up_to(wire, MAX_BLOCK_BYTES);
}

static void
put_address(StringInfo out, const FuseAddress *address)
{
	fuse_wire_put(out, address->store);
	fuse_wire_put(out, address->storage);
	fuse_wire_put(out, address->id);
	if (address->store == FUSE_STORE_PAGES)
		fuse_wire_put(out, address->slot);
	else
	{
		fuse_wire_put_bytes(out, (FuseBytes){address->uri, strlen(address->uri)});
		fuse_wire_put(out, address->writer);
		fuse_wire_put(out, address->xid);
	}
	fuse_wire_put(out, address->size);
}

static void
get_address(FuseWire *wire, FuseAddress *address)
{
	address->store = fuse_wire_get_up_to(wire, FUSE_STORE_OBJECT);
	address->storage = fuse_wire_get(wire);
	address->id = fuse_wire_get(wire);
	if (address->store == FUSE_STORE_PAGES)
		address->slot = fuse_wire_get_up_to(wire, PG_UINT32_MAX);
	else
	{
		FuseBytes uri = fuse_wire_get_bytes(wire);

		if (uri.len == 0 || memchr(uri.data, '\0', uri.len) != NULL)
			fuse_wire_damaged(wire);
		address->uri = fuse_uri_intern(uri.data, uri.len);
		address->writer = fuse_wire_get(wire);
		address->xid = fuse_wire_get(wire);
	}
	address->size = get_size(wire);
}

static void
put_parquet(StringInfo out, const FuseBlock *block)
{
	FusePosition next = block->first_position;

	put_address(out, &block->address);
	fuse_wire_put(out, block->digest.ending_len);
	fuse_wire_put_checksum(out, block->digest.ending_checksum);
	fuse_wire_put_checksum(out, block->digest.file_checksum);
	fuse_wire_put(out, block->codec);
	fuse_wire_put(out, block->group_count);
	fuse_wire_put(out, block->bloom_bytes);
	fuse_wire_put_bytes(out, block->stats);

	fuse_wire_put(out, block->run_count);
	for (int i = 0; i < block->run_count; i++)
	{
		fuse_wire_put(out, block->runs[i].first - next);
		fuse_wire_put(out, block->runs[i].count);
		next = block->runs[i].first + block->runs[i].count;
	}
}

static void
get_parquet(FuseWire *wire, FuseBlock *block)
{
	FusePosition next = block->first_position;
	int64 covered = 0;
	FuseRun *runs;

	get_address(wire, &block->address);
	block->digest.ending_len = fuse_wire_get_up_to(wire, Min(block->address.size, PG_UINT32_MAX));
	block->digest.ending_checksum = fuse_wire_get_checksum(wire);
	block->digest.file_checksum = fuse_wire_get_checksum(wire);
	block->codec = fuse_wire_get_up_to(wire, PG_INT8_MAX);
	block->group_count = fuse_wire_get_up_to(wire, block->row_count);
	block->bloom_bytes = fuse_wire_get_up_to(wire, block->address.size);
	block->stats = fuse_wire_get_bytes(wire);

	block->run_count = fuse_wire_get_up_to(wire, FUSE_MAX_BLOCK_RUNS);
	block->runs = runs = palloc(block->run_count * sizeof(FuseRun));
	for (int i = 0; i < block->run_count; i++)
	{
		runs[i].first = next + fuse_wire_get_up_to(wire, block->last_position + 1 - next);
		runs[i].count = fuse_wire_get_up_to(wire, block->last_position + 1 - runs[i].first);
		next = runs[i].first + runs[i].count;
		covered += runs[i].count;
	}
	if (block->run_count > 0 && covered != block->row_count)
		fuse_wire_damaged(wire);
}

static void
put_signature(StringInfo out, const ParquetDigest *digest)
{
	fuse_wire_put_bytes(out, (FuseBytes){(const char *) &digest->signature,
										 digest->is_signed ? sizeof(ParquetSignature) : 0});
}

static void
get_signature(FuseWire *wire, ParquetDigest *digest)
{
	FuseBytes stored = fuse_wire_get_bytes(wire);

	if (stored.len != 0 && stored.len != sizeof(ParquetSignature))
		fuse_wire_damaged(wire);
	digest->is_signed = stored.len != 0;
	memcpy(&digest->signature, stored.data, stored.len);
}

static int
choose_version(const FuseSegment *segment)
{
	for (int i = 0; i < segment->ncommands; i++)
	{
		if (segment->commands[i].width > 0)
			return SERIES_VERSION;
	}
	for (int i = 0; i < segment->entry.block_count; i++)
	{
		if (segment->blocks[i].digest.is_signed)
			return SIGNED_VERSION;
	}
	return PLAIN_VERSION;
}

bytea *
fuse_segment_encode(const FuseSegment *segment)
{
	const FuseEntry *entry = &segment->entry;
	FusePosition next = entry->first_position;
	CommandId cid = entry->added_cid;
	bool keyed = false;
	int version = choose_version(segment);
	StringInfoData out;

	fuse_wire_begin(&out, version);
	fuse_wire_put_bytes(&out, segment->stats);

	for (int i = 0; i < entry->block_count; i++)
	{
		const FuseBlock *block = &segment->blocks[i];

		keyed |= block->key_range.len > 0;
		fuse_wire_put(&out, block->inherited ? FORMAT_INHERITED : block->format);
		fuse_wire_put(&out, block->row_count);
		fuse_wire_put(&out, block->first_position - entry->first_position);
		fuse_wire_put(&out, block->last_position - block->first_position);
		fuse_wire_put(&out, block->bytes_uncompressed);
		if (block->format == FUSE_BLOCK_INLINE)
			put_inline(&out, block);
		else
			put_parquet(&out, block);
		if (block->inherited)
			fuse_wire_put_bytes(&out, block->fields);
		if (version >= SIGNED_VERSION)
			put_signature(&out, &block->digest);
	}

	fuse_wire_put(&out, segment->ncommands);
	for (int i = 0; i < segment->ncommands; i++)
	{
		const FuseCommandRun *run = &segment->commands[i];

		fuse_wire_put(&out, run->first - next);
		fuse_wire_put(&out, run->count);
		fuse_wire_put_signed(&out, (int64) run->cid - cid);
		if (version >= SERIES_VERSION)
			fuse_wire_put(&out, run->width);
		if (run->width > 0)
			fuse_wire_put(&out, run->step);
		next = run->first + run->count;
		cid = run->cid;
	}

	for (int i = 0; i < entry->block_count && keyed; i++)
		fuse_wire_put_bytes(&out, segment->blocks[i].key_range);
	return fuse_wire_finish(&out);
}

FuseSegment *
fuse_segment_decode(const FuseEntry *entry, const bytea *payload)
{
	FuseWire wire = fuse_wire_open(entry, payload, SERIES_VERSION);
	FuseSegment *segment = palloc0(sizeof(FuseSegment));
	FusePosition next = entry->first_position;
	CommandId cid = entry->added_cid;

	segment->entry = *entry;
	segment->stats = fuse_wire_get_bytes(&wire);
	if (entry->block_count < 0 || entry->block_count > wire.end - wire.next ||
		entry->first_position < 1 || entry->last_position < entry->first_position ||
		entry->last_position > FUSE_MAX_POSITION)
		fuse_wire_damaged(&wire);

	segment->blocks = palloc0(entry->block_count * sizeof(FuseBlock));
	for (int i = 0; i < entry->block_count; i++)
	{
		FuseBlock *block = &segment->blocks[i];
		int format = fuse_wire_get_up_to(&wire, FORMAT_INHERITED);

		block->inherited = format == FORMAT_INHERITED;
		block->format = block->inherited ? FUSE_BLOCK_PARQUET : format;
		block->row_count = fuse_wire_get_up_to(&wire, PG_INT32_MAX);
		block->first_position =
			entry->first_position +
			fuse_wire_get_up_to(&wire, entry->last_position - entry->first_position);
		block->last_position =
			block->first_position +
			fuse_wire_get_up_to(&wire, entry->last_position - block->first_position);
		block->bytes_uncompressed = get_size(&wire);
		if (block->format == FUSE_BLOCK_INLINE)
			get_inline(&wire, block);
		else
			get_parquet(&wire, block);
		if (block->inherited)
			block->fields = fuse_wire_get_bytes(&wire);
		if (wire.version >= SIGNED_VERSION)
			get_signature(&wire, &block->digest);
	}

	segment->ncommands = fuse_wire_get_count(&wire);
	if (segment->ncommands > 0)
		segment->commands =
			palloc_extended(segment->ncommands * sizeof(FuseCommandRun), MCXT_ALLOC_HUGE);
	for (int i = 0; i < segment->ncommands; i++)
	{
		FuseCommandRun *run = &segment->commands[i];

		run->first = next + fuse_wire_get_up_to(&wire, entry->last_position + 1 - next);
		run->count =
			fuse_wire_get_up_to(&wire, Min(entry->last_position + 1 - run->first, PG_INT32_MAX));
		run->cid = cid += (CommandId) fuse_wire_get_signed(&wire);
		run->width = wire.version >= SERIES_VERSION ? fuse_wire_get_up_to(&wire, run->count) : 0;
		run->step = run->width > 0 ? fuse_wire_get_up_to(&wire, PG_UINT32_MAX) : 0;
		next = run->first + run->count;
	}

	for (int i = 0; i < entry->block_count && wire.next < wire.end; i++)
		segment->blocks[i].key_range = fuse_wire_get_bytes(&wire);
	return segment;
}

void
fuse_segment_summarize(FuseSegment *segment)
{
	FuseEntry *entry = &segment->entry;

	entry->first_position = PG_INT64_MAX;
	entry->last_position = 0;
	entry->row_count = entry->bytes_uncompressed = entry->bytes_compressed = entry->index_size = 0;
	for (int i = 0; i < entry->block_count; i++)
	{
		const FuseBlock *block = &segment->blocks[i];

		entry->first_position = Min(entry->first_position, block->first_position);
		entry->last_position = Max(entry->last_position, block->last_position);
		entry->row_count += block->row_count;
		entry->bytes_uncompressed += block->bytes_uncompressed;
		entry->bytes_compressed += fuse_block_size(block);
		entry->index_size += block->bloom_bytes;
	}
}

bool
fuse_segment_is_inline(const FuseSegment *segment)
{
	for (int i = 0; i < segment->entry.block_count; i++)
	{
		if (segment->blocks[i].format != FUSE_BLOCK_INLINE)
			return false;
	}
	return true;
}

void
fuse_segment_add(Relation rel, FuseSegment *segment)
{
	bytea *payload;

	fuse_segment_summarize(segment);

	/* A lone block's statistics would only be repeated. */
	segment->stats = segment->entry.block_count > 1
						 ? fuse_stats_merge(rel, segment->blocks, segment->entry.block_count)
						 : (FuseBytes){NULL, 0};
	payload = fuse_segment_encode(segment);
	fuse_manifest_add(FUSE_MANIFEST_SEGMENTS, &segment->entry, payload,
					  !fuse_segment_is_inline(segment));
	pfree(payload);
}

CommandId
fuse_segment_command(const FuseSegment *segment, FusePosition position)
{
	int low = 0;
	int high = segment->ncommands - 1;

	if (segment->ncommands == 0)
		return segment->entry.added_cid;
	if (segment->ncommands == FUSE_COMMANDS_IN_ROWS)
		return fuse_row_command(
			fuse_rows_find(segment->blocks->rows, segment->blocks->row_count, position));

	while (low < high)
	{
		int middle = (low + high + 1) / 2;

		if (segment->commands[middle].first <= position)
			low = middle;
		else
			high = middle - 1;
	}
	return fuse_run_command(&segment->commands[low], position);
}
