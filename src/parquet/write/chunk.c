/*
 * chunk.c
 *		Writes a column chunk: its pages, their index and its bloom filter.
 *
 * A data page holds one batch, so that a scan decodes exactly what it asks for.  Only large values
 * split a batch.  Pages are of version 2, which can decline the chunk's codec one by one.
 *
 * Strings that a program fills into a template, such as URLs, paths and references, match many earlier
 * ones, and a codec's quick search settles for the latest where a longer one is at hand.  A thorough
 * search takes several times as long, so only a large chunk of such strings gets it, and only if it
 * gains on the first page.  Its pages are no slower to decompress.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "parquet/bitpack.h"
#include "parquet/bloom.h"
#include "parquet/crc.h"
#include "parquet/format.h"
#include "parquet/rle.h"
#include "parquet/statistics.h"
#include "parquet/write/choose.h"
#include "parquet/write/chunk.h"
#include "parquet/write/filter.h"

/* A page's values take no more than this, unless there is only one. */
#define MAX_PAGE_BYTES (1024 * 1024)

/* Most pages that go uncompressed, after some that didn't shrink, before the next try. */
#define MAX_UNTRIED_PAGES 7

/* Strings follow a template if they all begin with the same bytes, at least this many. */
#define MIN_TEMPLATE_BYTES 4

/* A thorough search must save one more byte in so many of a page. */
#define THOROUGH_ONE_IN 64

#define MIN_PIECE_BYTES (8 * 1024)
#define MAX_PIECE_BYTES (1024 * 1024)

struct ParquetChunkWriter
{
	ParquetCodec codec;
	ParquetAudience audience;
	ParquetSink *sink;
	ParquetAppendix *appendix;
	MemoryContext chunk_context; /* reset after each chunk */

	/* The chunk being written */
	const ParquetField *field;
	ParquetChunk *chunk;
	ParquetEncoding encoding;
	const uint8 *nulls;
	const char *values; /* of the rows that are not NULL */
	int value_count;
	int untried_pages; /* left before compression is tried again */
	int backoff;	   /* how many follow its next failure */
	ParquetEffort effort;
	bool effort_is_settled;

	/* Work space */
	ParquetDictionary dictionary;
	ParquetBuffer dense;	  /* "values", if there are NULLs */
	ParquetBuffer seen;		  /* a bool for each entry of the dictionary */
	ParquetBuffer locations;  /* a ParquetPageLocation for each page */
	ParquetBuffer page_stats; /* a ParquetStats for each page */
	ParquetBuffer header;
	ParquetBuffer levels;
	ParquetBuffer encoded;
	ParquetBuffer compressed;
};

/* The rows of a page, and their entries in the writer's "values". */
typedef struct PageRange
{
	int first_row;
	int rows;
	int first_value;
	int values;
	Size bytes; /* of byte arrays that have no dictionary */
} PageRange;

/* Whether the sink must do without another piece.  A small file isn't worth the overflow's cost. */
static bool
sink_is_full(const ParquetSink *sink)
{
	return sink->overflow.put != NULL && sink->size >= MAX_PIECE_BYTES &&
		   MemoryContextMemAllocated(sink->pieces.context, true) + MAX_PIECE_BYTES >
			   sink->overflow.limit;
}

/* Appends bytes to the file.  Pieces grow with it, so that small files stay cheap. */
void
parquet_sink_put(ParquetSink *sink, const char *data, Size len)
{
	sink->checksum = parquet_crc32(sink->checksum, data, len);
	if (sink->signer != NULL)
		parquet_signer_put(sink->signer, data, len);
	while (len > 0)
	{
		Size part;

		if (sink->overflowed || (sink->room == 0 && sink_is_full(sink)))
		{
			sink->overflowed = true;
			sink->overflow.put(sink->overflow.arg, data, len);
			sink->size += len;
			return;
		}
		if (sink->room == 0)
		{
			FuseBytes piece = {0};

			sink->room = Min(Max(sink->size, MIN_PIECE_BYTES), MAX_PIECE_BYTES);
			piece.data = sink->next = MemoryContextAlloc(sink->pieces.context, sink->room);
			parquet_put(&sink->pieces, &piece, sizeof(piece));
		}

		part = Min(len, sink->room);
		memcpy(sink->next, data, part);
		((FuseBytes *) (sink->pieces.data + sink->pieces.len))[-1].len += part;
		sink->next += part;
		sink->room -= part;
		sink->size += part;
		data += part;
		len -= part;
	}
}

ParquetChunkWriter *
parquet_chunk_writer_create(ParquetCodec codec, ParquetSink *sink, ParquetAppendix *appendix)
{
	ParquetChunkWriter *writer = palloc0(sizeof(ParquetChunkWriter));

	writer->codec = codec;
	writer->sink = sink;
	writer->appendix = appendix;
	writer->chunk_context =
		AllocSetContextCreate(CurrentMemoryContext, "Parquet chunk", ALLOCSET_DEFAULT_SIZES);
	parquet_buffer_init(&writer->dictionary.entries);
	parquet_buffer_init(&writer->dictionary.codes);
	parquet_buffer_init(&writer->dictionary.slots);
	parquet_buffer_init(&writer->dense);
	parquet_buffer_init(&writer->seen);
	parquet_buffer_init(&writer->locations);
	parquet_buffer_init(&writer->page_stats);
	parquet_buffer_init(&writer->header);
	parquet_buffer_init(&writer->levels);
	parquet_buffer_init(&writer->encoded);
	parquet_buffer_init(&writer->compressed);
	return writer;
}

void
parquet_chunk_writer_set_audience(ParquetChunkWriter *writer, ParquetAudience audience)
{
	writer->audience = audience;
}

/* Copies the entries, of a constant size, of the rows that are not NULL.  Returns how many. */
static pg_attribute_always_inline int
gather(const FuseVector *vector, char *restrict dest, Size size)
{
	const char *values = vector->values;
	int kept = 0;

	for (int i = 0; i < vector->count; i++)
	{
		memcpy(dest + kept * size, values + i * size, size);
		kept += !vector->nulls[i];
	}
	return kept;
}

/* Sets the writer's values to those of the vector's rows that are not NULL. */
static void
drop_nulls(ParquetChunkWriter *writer, const FuseVector *vector)
{
	Size size = parquet_value_size(writer->field);
	char *dense;

	if (vector->nulls == NULL || memchr(vector->nulls, 1, vector->count) == NULL)
	{
		writer->nulls = NULL;
		writer->values = vector->values;
		writer->value_count = vector->count;
		return;
	}
	if (writer->field->required)
		elog(ERROR, "required Parquet column \"%s\" has a NULL", writer->field->name);

	writer->nulls = vector->nulls;
	writer->values = dense = parquet_buffer_array(&writer->dense, vector->count * size);
	writer->value_count = size == 4	   ? gather(vector, dense, 4)
						  : size == 8  ? gather(vector, dense, 8)
						  : size == 16 ? gather(vector, dense, 16)
									   : gather(vector, dense, size);
}

/* Fills "compressed" from "encoded", which may open with some bytes that are unlike the rest. */
static void
compress_values(ParquetChunkWriter *writer, Size head)
{
	const ParquetBuffer *encoded = &writer->encoded;
	char *dest = parquet_buffer_array(&writer->compressed,
									  parquet_compress_bound(writer->codec, encoded->len));

	writer->compressed.len =
		parquet_compress(writer->codec, writer->effort, encoded->data, encoded->len, head, dest);
}

static bool
follows_template(const ParquetStats *stats)
{
	FuseBytes min = stats->min.bytes;
	FuseBytes max = stats->max.bytes;

	return stats->has_min && Min(min.len, max.len) >= MIN_TEMPLATE_BYTES &&
		   memcmp(min.data, max.data, MIN_TEMPLATE_BYTES) == 0;
}

/* Settles the chunk's effort on a page that has been compressed quickly, and compresses it so. */
static void
settle_effort(ParquetChunkWriter *writer, const ParquetStats *stats, Size head)
{
	Size quick_len = writer->compressed.len;

	writer->effort_is_settled = true;
	if (writer->encoding != PARQUET_DELTA_LENGTH_BYTE_ARRAY ||
		writer->value_count < PARQUET_LARGE_CHUNK || !follows_template(stats))
		return;

	writer->effort = PARQUET_THOROUGH;
	compress_values(writer, head);
	if (writer->compressed.len + writer->encoded.len / THOROUGH_ONE_IN >= quick_len)
	{
		writer->effort = PARQUET_QUICK;
		compress_values(writer, head);
	}
}

/* Compresses a data page's values if that pays.  A chunk's pages tend to be alike in this. */
static bool
try_compression(ParquetChunkWriter *writer, const PageRange *range, const ParquetStats *stats)
{
	Size head = writer->encoding == PARQUET_DELTA_LENGTH_BYTE_ARRAY
					? writer->encoded.len - range->bytes
					: 0;
	int rows = range->rows;

	if (writer->codec == PARQUET_CODEC_NONE ||
		!parquet_compression_pays(writer->codec, writer->encoded.len, 0, rows))
		return false;
	if (writer->untried_pages > 0 && writer->encoded.len < MAX_PAGE_BYTES / 16)
	{
		writer->untried_pages--;
		return false;
	}

	compress_values(writer, head);
	if (!writer->effort_is_settled)
		settle_effort(writer, stats, head);
	if (parquet_compression_pays(writer->codec, writer->encoded.len, writer->compressed.len, rows))
	{
		writer->untried_pages = writer->backoff = 0;
		return true;
	}
	writer->untried_pages = writer->backoff;
	writer->backoff = Min(writer->backoff * 2 + 1, MAX_UNTRIED_PAGES);
	return false;
}

/* Completes a header, and writes the page that is in the work space.  Returns its checksum. */
static uint32
emit_page(ParquetChunkWriter *writer, ParquetPageHeader *header)
{
	const ParquetBuffer *levels = &writer->levels;
	const ParquetBuffer *values = header->compressed ? &writer->compressed : &writer->encoded;
	uint32 checksum;

	header->levels_len = levels->len;
	header->uncompressed_len = levels->len + writer->encoded.len;
	header->stored_len = levels->len + values->len;
	header->has_crc = true;
	header->crc =
		parquet_crc32(parquet_crc32(0, levels->data, levels->len), values->data, values->len);

	writer->header.len = 0;
	parquet_put_page_header(&writer->header, header);
	parquet_sink_put(writer->sink, writer->header.data, writer->header.len);
	parquet_sink_put(writer->sink, levels->data, levels->len);
	parquet_sink_put(writer->sink, values->data, values->len);

	writer->chunk->bytes_uncompressed += writer->header.len + header->uncompressed_len;
	writer->chunk->encodings |= 1 << header->encoding | (levels->len > 0 ? 1 << PARQUET_RLE : 0);

	checksum = parquet_crc32(0, writer->header.data, writer->header.len);
	checksum = parquet_crc32(checksum, levels->data, levels->len);
	return parquet_crc32(checksum, values->data, values->len);
}

static void
write_dictionary_page(ParquetChunkWriter *writer)
{
	ParquetPageHeader header = {
		.type = PARQUET_DICTIONARY_PAGE,
		.encoding = PARQUET_PLAIN,
		.count = writer->dictionary.size,
		.compressed = true,
	};

	writer->levels.len = writer->encoded.len = 0;
	parquet_encode(PARQUET_PLAIN, writer->field, writer->dictionary.entries.data, header.count,
				   &writer->encoded);
	compress_values(writer, 0);
	writer->chunk->dictionary_checksum = emit_page(writer, &header);
}

/* Moves the range on to the next page: the rest of a batch, or as much of it as fits. */
static void
advance_range(const ParquetChunkWriter *writer, int row_count, PageRange *range)
{
	int first_row = range->first_row + range->rows;
	int first_value = range->first_value + range->values;
	int rows = Min(row_count - first_row, FUSE_BATCH_ROWS - first_row % FUSE_BATCH_ROWS);
	const uint8 *nulls = writer->nulls != NULL ? writer->nulls + first_row : NULL;
	int values = rows;
	Size total = 0;

	if (writer->encoding != PARQUET_RLE_DICTIONARY &&
		parquet_field_rep(writer->field) == FUSE_REP_BYTES)
	{
		const FuseBytes *bytes = (const FuseBytes *) writer->values + first_value;

		values = 0;
		for (int i = 0; i < rows; i++)
		{
			if (nulls != NULL && nulls[i])
				continue;
			if (total + bytes[values].len > MAX_PAGE_BYTES && values > 0)
				rows = i;
			else
				total += bytes[values++].len;
		}
	}
	else if (nulls != NULL)
	{
		for (int i = 0; i < rows; i++)
			values -= nulls[i];
	}
	*range = (PageRange){first_row, rows, first_value, values, total};
}

/* Encodes a page's definition levels: 1 for a value, 0 for a NULL. */
static void
encode_levels(ParquetChunkWriter *writer, const PageRange *range)
{
	uint32 levels[FUSE_BATCH_ROWS];

	writer->levels.len = 0;
	if (writer->field->required)
		return;
	if (range->values == range->rows)
	{
		rle_encode_run(&writer->levels, 1, range->rows, 1);
		return;
	}

	for (Size i = 0; i < range->rows; i++)
		levels[i] = !writer->nulls[range->first_row + i];
	rle_encode(&writer->levels, levels, range->rows, 1);
}

/* Encodes a page's dictionary codes, no wider than its own need. */
static void
encode_codes(ParquetChunkWriter *writer, const uint32 *codes, int count)
{
	uint32 bits = 1;

	for (int i = 0; i < count; i++)
		bits |= codes[i];
	parquet_put_byte(&writer->encoded, bitpack_width(bits));
	rle_encode(&writer->encoded, codes, count, bitpack_width(bits));
}

/* Widens bounds over the byte arrays that codes stand for, comparing each distinct one once. */
static void
add_coded_bytes(ParquetChunkWriter *writer, const uint32 *codes, int count, ParquetStats *stats)
{
	const FuseBytes *entries = (const FuseBytes *) writer->dictionary.entries.data;
	bool *seen = parquet_buffer_array(&writer->seen, writer->dictionary.size);
	FuseBytes distinct[FUSE_BATCH_ROWS];
	int found = 0;

	memset(seen, false, writer->dictionary.size);
	if (writer->dictionary.size < count / 2)
	{
		for (int i = 0; i < count; i++)
			seen[codes[i]] = true;
		for (int code = 0; code < writer->dictionary.size; code++)
		{
			distinct[found] = entries[code];
			found += seen[code];
		}
	}
	else
	{
		for (int i = 0; i < count; i++)
		{
			distinct[found] = entries[codes[i]];
			found += !seen[codes[i]];
			seen[codes[i]] = true;
		}
	}
	parquet_stats_add(stats, writer->field, distinct, found);
}

/* Writes a data page, notes it for the page index, and adds it to the chunk's statistics. */
static void
write_data_page(ParquetChunkWriter *writer, const PageRange *range, ParquetStats *chunk_stats)
{
	const ParquetField *field = writer->field;
	const char *values = writer->values + range->first_value * parquet_value_size(field);
	const uint32 *codes = NULL;
	ParquetPageLocation location = {writer->sink->size, 0, range->first_row, range->rows};
	ParquetPageHeader header = {
		.type = PARQUET_DATA_PAGE_V2,
		.encoding = writer->encoding,
		.count = range->rows,
		.null_count = range->rows - range->values,
	};
	ParquetStats stats = {.null_count = header.null_count, .all_null = range->values == 0};

	encode_levels(writer, range);
	writer->encoded.len = 0;
	if (writer->encoding == PARQUET_RLE_DICTIONARY)
	{
		codes = (const uint32 *) writer->dictionary.codes.data + range->first_value;
		encode_codes(writer, codes, range->values);
	}
	else if (range->values > 0)
		parquet_encode(writer->encoding, field, values, range->values, &writer->encoded);
	else
		header.encoding = PARQUET_PLAIN; /* the one that needs no bytes to hold nothing */

	if (codes != NULL && parquet_field_rep(field) == FUSE_REP_BYTES)
		add_coded_bytes(writer, codes, range->values, &stats);
	else
		parquet_stats_add(&stats, field, values, range->values);

	header.compressed = try_compression(writer, range, &stats);
	location.checksum = emit_page(writer, &header);
	location.len = writer->sink->size - location.offset;
	parquet_put(&writer->locations, &location, sizeof(location));

	parquet_stats_merge(chunk_stats, field, &stats);
	parquet_stats_finish(&stats, field);
	parquet_put(&writer->page_stats, &stats, sizeof(stats));
}

/* Adds the chunk's page index to the appendix. */
static void
write_page_index(ParquetChunkWriter *writer)
{
	ParquetChunk *chunk = writer->chunk;
	ParquetBuffer *offsets = &writer->appendix->offset_indexes;
	ParquetBuffer *bounds = &writer->appendix->column_indexes;
	int pages = writer->locations.len / sizeof(ParquetPageLocation);

	chunk->page_count = pages;
	chunk->offset_index =
		parquet_put_offset_index(offsets, (ParquetPageLocation *) writer->locations.data, pages,
								 chunk->has_dictionary ? writer->dictionary.size : 0);

	chunk->column_index.offset = bounds->len;
	parquet_put_column_index(bounds, writer->field, (ParquetStats *) writer->page_stats.data,
							 pages);
	chunk->column_index.len = bounds->len - chunk->column_index.offset;
	if (chunk->column_index.len > 0)
		chunk->column_index.checksum =
			parquet_crc32(0, bounds->data + chunk->column_index.offset, chunk->column_index.len);
}

/* Adds the chunk's bloom filter to the appendix, if it is worth having. */
static void
write_bloom(ParquetChunkWriter *writer, int rows, const ParquetStats *stats, ParquetSearch search)
{
	ParquetChunk *chunk = writer->chunk;
	ParquetWrittenChunk written = {
		.field = writer->field,
		.stats = stats,
		.rows = rows,
		.values = writer->values,
		.value_count = writer->value_count,
		.entries = chunk->has_dictionary ? writer->dictionary.entries.data : NULL,
		.entry_count = writer->dictionary.size,
		.dictionary_bytes = chunk->data_offset - chunk->pages.offset,
	};
	FuseBytes bitset = parquet_filter_build(&written, search);

	if (bitset.len > 0)
		chunk->bloom = parquet_put_bloom(&writer->appendix->blooms, bitset);
}

const ParquetDictionary *
parquet_chunk_dictionary(const ParquetChunkWriter *writer)
{
	return writer->encoding == PARQUET_RLE_DICTIONARY ? &writer->dictionary : NULL;
}

void
parquet_write_chunk(ParquetChunkWriter *writer, const ParquetField *field, const FuseVector *vector,
					ParquetSearch search, ParquetChunk *chunk, ParquetStats *stats)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->chunk_context);
	PageRange range = {0};
	ParquetBuffer statistics;

	*stats = (ParquetStats){0};
	*chunk = (ParquetChunk){.codec = writer->codec, .pages.offset = writer->sink->size};
	writer->field = field;
	writer->chunk = chunk;
	writer->untried_pages = writer->backoff = 0;
	writer->effort = PARQUET_QUICK;
	writer->effort_is_settled = false;
	writer->locations.len = writer->page_stats.len = 0;

	drop_nulls(writer, vector);
	writer->encoding =
		parquet_choose_encoding(field, writer->codec, writer->audience, writer->values,
								writer->value_count, &writer->dictionary);
	chunk->has_dictionary = writer->encoding == PARQUET_RLE_DICTIONARY;
	if (chunk->has_dictionary)
		write_dictionary_page(writer);

	chunk->data_offset = writer->sink->size;
	while (range.first_row + range.rows < vector->count)
	{
		CHECK_FOR_INTERRUPTS();
		advance_range(writer, vector->count, &range);
		write_data_page(writer, &range, stats);
	}
	chunk->pages.len = writer->sink->size - chunk->pages.offset;

	if (writer->audience != PARQUET_FOR_ALL)
		write_page_index(writer);
	write_bloom(writer, vector->count, stats, search);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->chunk_context);

	stats->all_null = writer->value_count == 0;
	parquet_stats_finish(stats, field);
	parquet_buffer_init(&statistics);
	parquet_put_statistics(&statistics, field, stats);
	chunk->statistics = (FuseBytes){statistics.data, statistics.len};
}
