/*
 * foreign.c
 *		Scans a foreign file by walking each chunk from page header to page header.
 *
 * A column has one page decoded at a time.  A batch ends where any column's page does, so its
 * vectors are slices of those pages, and nothing is copied.
 */
#include "postgres.h"

#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "parquet/decode.h"
#include "parquet/foreign/parts.h"

/* A page's header doesn't say how long it is, so we hold this many bytes before parsing one. */
#define MAX_HEADER_BYTES (256 * 1024)

/* How much more than that is asked of the source at once. */
#define READ_AHEAD_BYTES (1024 * 1024)

/* Room for the header of a dictionary page that its chunk's stated length leaves out. */
#define CHUNK_SLACK_BYTES 64

#define MAX_PAGE_ROWS (1 << 26)

/*
 * Runs let a few bytes stand for any number of rows, so a scan's memory is tied to the file's size.
 * A column's share holds a million NULLs, which common writers put in one page.
 */
#define BASE_SCAN_BYTES (INT64CONST(128) << 20)
#define COLUMN_SCAN_BYTES (INT64CONST(20) << 20)
#define MAX_EXPANSION 64
#define MAX_SCAN_BYTES (INT64CONST(2) << 30)

typedef struct ColumnReader
{
	const ParquetForeignColumn *column;
	ParquetField stored;
	MemoryContext context;
	MemoryContext page_context; /* within that, for what decoding a page allocates */
	int64 allocated;			/* in both, when last counted */

	ParquetCodec codec;
	int64 offset;		  /* of the chunk's next byte */
	int64 end;			  /* of the chunk, at the latest */
	ParquetBuffer window; /* bytes of the chunk */
	ParquetInput unread;  /* those of them from "offset" on */

	ParquetDecoder dictionary;
	ParquetBuffer dictionary_values; /* converted */
	uint64 dictionary_id;			 /* 0 if the chunk has shown none */

	ParquetDecoder page;
	int page_row;		  /* the next to serve */
	ParquetBuffer values; /* of the batch, converted */
} ColumnReader;

struct ParquetForeignScan
{
	const ParquetForeignFile *file;
	const ParquetField **wanted; /* by leaf */
	ParquetForeignChunk *chunks; /* likewise */
	ParquetInput groups;		 /* those not yet begun */
	int groups_begun;
	int64 rows_left; /* in this group */
	int64 allocated; /* by all readers */
	int64 allowed;	 /* likewise */
	int current;	 /* the reader at work */
	int reader_count;
	ColumnReader readers[FLEXIBLE_ARRAY_MEMBER];
};

static void
init_reader(ColumnReader *reader, const ParquetForeignColumn *column)
{
	MemoryContext caller;

	reader->column = column;
	reader->stored = parquet_stored_field(column);
	reader->context =
		AllocSetContextCreate(CurrentMemoryContext, "Parquet column", ALLOCSET_SMALL_SIZES);
	reader->page_context =
		AllocSetContextCreate(reader->context, "Parquet page", ALLOCSET_SMALL_SIZES);

	caller = MemoryContextSwitchTo(reader->context);
	parquet_buffer_init(&reader->window);
	parquet_decoder_init(&reader->dictionary);
	parquet_buffer_init(&reader->dictionary_values);
	parquet_decoder_init(&reader->page);
	parquet_buffer_init(&reader->values);
	MemoryContextSwitchTo(caller);
}

ParquetForeignScan *
parquet_foreign_begin(const ParquetForeignFile *file, const int *columns, int count)
{
	ParquetForeignScan *scan =
		palloc0(offsetof(ParquetForeignScan, readers) + count * sizeof(ColumnReader));
	ParquetInput groups = file->groups;
	int leaves = 0;

	scan->file = file;
	scan->groups = file->groups;
	scan->reader_count = count;
	scan->allowed = Min(BASE_SCAN_BYTES + count * COLUMN_SCAN_BYTES +
							MAX_EXPANSION * Min(file->pages_end, MAX_SCAN_BYTES),
						MAX_SCAN_BYTES);
	scan->wanted = palloc0(file->leaf_count * sizeof(ParquetField *));
	for (int i = 0; i < count; i++)
	{
		const ParquetForeignColumn *column = &file->columns[columns[i]];

		Assert(!column->nested);
		init_reader(&scan->readers[i], column);
		scan->wanted[column->leaf] = &column->field;
		leaves = Max(leaves, column->leaf + 1);
	}
	scan->chunks = palloc_extended(leaves * sizeof(ParquetForeignChunk), MCXT_ALLOC_HUGE);

	for (int i = 0; i < file->group_count; i++)
		parquet_take_foreign_group(file, &groups, scan->wanted, scan->chunks);
	return scan;
}

/* Moves to the next row group that has rows; false if there is none. */
static bool
begin_group(ParquetForeignScan *scan)
{
	const ParquetForeignFile *file = scan->file;

	for (; scan->rows_left == 0; scan->groups_begun++)
	{
		if (scan->groups_begun == file->group_count)
			return false;
		scan->rows_left =
			parquet_take_foreign_group(file, &scan->groups, scan->wanted, scan->chunks);
	}

	for (int i = 0; i < scan->reader_count; i++)
	{
		ColumnReader *reader = &scan->readers[i];
		const ParquetForeignChunk *chunk = &scan->chunks[reader->column->leaf];

		reader->codec = chunk->codec;
		reader->offset = chunk->pages.offset;
		reader->end = Min(reader->offset + chunk->pages.len + CHUNK_SLACK_BYTES, file->pages_end);
		reader->unread = (ParquetInput){0};
		reader->dictionary_id = 0;
		reader->dictionary.vector.count = 0;
	}
	return true;
}

int64
parquet_foreign_next_group(ParquetForeignScan *scan)
{
	scan->rows_left = 0;
	return begin_group(scan) ? scan->rows_left : 0;
}

/* Brings the chunk's next "len" bytes, or all that are left, into the window. */
static void
fill_window(ColumnReader *reader, const ParquetSource *source, int64 len)
{
	int64 left = reader->end - reader->offset;
	int64 held = (int64) parquet_remaining(&reader->unread);
	int64 more = Min(len + READ_AHEAD_BYTES, left) - held;

	if (held >= Min(len, left))
		return;
	if (held > 0)
		memmove(reader->window.data, reader->unread.next, held);
	reader->window.len = held;
	source->read(source->arg, reader->offset + held, more,
				 parquet_buffer_reserve(&reader->window, more));
	reader->unread = parquet_input(reader->window.data, held + more);
}

/* Refuses a header whose sizes can't be true, or are past our limits, before any is acted on. */
static void
check_sizes(const ParquetForeignScan *scan, const ColumnReader *reader,
			const ParquetPageHeader *header)
{
	if (header->stored_len > reader->end - reader->offset)
		parquet_corrupt("A page runs past the end of its chunk.");
	if (header->uncompressed_len > parquet_decompress_bound(reader->codec, header->stored_len))
		parquet_corrupt("A page claims more bytes than it can decompress to.");
	if (header->type != PARQUET_DICTIONARY_PAGE && header->count > scan->rows_left)
		parquet_corrupt("A chunk has more rows than its row group.");
	if (Max(header->stored_len, header->uncompressed_len) > PARQUET_MAX_PAGE_BYTES)
		parquet_past_limit("bytes in a page", PARQUET_MAX_PAGE_BYTES);
	if (header->count > MAX_PAGE_ROWS)
		parquet_past_limit("rows in a page", MAX_PAGE_ROWS);
}

/* Consumes the chunk's next page, and returns its body, which lasts until the next call. */
static const char *
take_page(const ParquetForeignScan *scan, ColumnReader *reader, ParquetPageHeader *header)
{
	const char *start;

	if (reader->offset == reader->end)
		parquet_corrupt("A chunk has fewer rows than its row group.");
	fill_window(reader, scan->file->source, MAX_HEADER_BYTES);
	start = reader->unread.next;
	parquet_take_page_header(&reader->unread, header);
	reader->offset += reader->unread.next - start;

	/* Old writers left the dictionary's header, or its whole page, out of the chunk's length. */
	if (header->type == PARQUET_DICTIONARY_PAGE)
		reader->end = Min(reader->end + header->stored_len, scan->file->pages_end);

	check_sizes(scan, reader, header);
	fill_window(reader, scan->file->source, header->stored_len);
	reader->offset += header->stored_len;
	return parquet_take(&reader->unread, header->stored_len);
}

/* The memory that the other readers leave for a reader's next page, which replaces its last. */
static int64
room_for(const ParquetForeignScan *scan, const ColumnReader *reader)
{
	return Max(scan->allowed - (scan->allocated - reader->allocated), 0);
}

/* Decodes the chunk's dictionary, from a copy of its body since the window will move on. */
static void
load_dictionary(ColumnReader *reader, ParquetPageHeader *header, const char *body, int64 room)
{
	ParquetDecoder *decoder = &reader->dictionary;

	if (reader->dictionary_id != 0)
		parquet_corrupt("A chunk has two dictionaries.");
	body = memcpy(parquet_buffer_array(&decoder->stored, header->stored_len), body,
				  header->stored_len);
	parquet_decode_foreign(decoder, &reader->stored, reader->codec, header, body, 0, room);
	parquet_convert_foreign(reader->column, &decoder->vector, &reader->dictionary_values);
	reader->dictionary_id = fuse_dictionary_new_id();
}

/* Counts what a reader really holds, with its dictionary and what earlier pages left. */
static void
count_memory(ParquetForeignScan *scan, ColumnReader *reader)
{
	scan->allocated -= reader->allocated;
	reader->allocated = (int64) MemoryContextMemAllocated(reader->context, true);
	scan->allocated += reader->allocated;
	if (scan->allocated > MAX_SCAN_BYTES)
		parquet_past_limit("bytes in the decoded pages of one row", MAX_SCAN_BYTES);
}

/* Decodes the chunk's next page that has rows.  The format lets us skip pages of other types. */
static void
load_page(ParquetForeignScan *scan, ColumnReader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->page_context);
	ParquetPageHeader header;
	const char *body;

	MemoryContextReset(reader->page_context);
	do
	{
		CHECK_FOR_INTERRUPTS();
		body = take_page(scan, reader, &header);
		if (header.type == PARQUET_DICTIONARY_PAGE)
		{
			load_dictionary(reader, &header, body, room_for(scan, reader));
			count_memory(scan, reader);
		}
	} while (header.type == PARQUET_DICTIONARY_PAGE || header.count == 0);

	parquet_decode_foreign(&reader->page, &reader->stored, reader->codec, &header, body,
						   reader->dictionary.vector.count, room_for(scan, reader));
	if (reader->column->field.logical == PARQUET_LOGICAL_NULL && header.null_count < header.count)
		parquet_corrupt("A column of the null type has a value.");
	reader->page_row = 0;
	count_memory(scan, reader);
	MemoryContextSwitchTo(caller);
}

/* Serves the next rows of a reader's page. */
static void
serve_rows(ColumnReader *reader, int count, FuseVector *vector)
{
	parquet_slice_page(&reader->page, reader->page_row, count, vector);
	reader->page_row += count;
	if (vector->nulls != NULL && memchr(vector->nulls, 1, count) == NULL)
		vector->nulls = NULL;

	if (vector->codes == NULL)
		parquet_convert_foreign(reader->column, vector, &reader->values);
	else
	{
		vector->values = reader->dictionary.vector.values;
		vector->dictionary_id = reader->dictionary_id;
	}
	vector->rep = reader->column->rep;
	vector->scale = reader->column->field.scale;
}

/* Says where in the file an error arose.  A name is shown only if it needs no conversion. */
static void
report_place(void *arg)
{
	const ParquetForeignScan *scan = arg;
	const ParquetForeignColumn *column = scan->readers[scan->current].column;

	if (GetDatabaseEncoding() == PG_UTF8 || pg_is_ascii(column->field.name))
		errcontext("Parquet column \"%s\", row group %d", column->field.name, scan->groups_begun);
	else
		errcontext("Parquet column %d, row group %d", (int) (column - scan->file->columns) + 1,
				   scan->groups_begun);
}

int
parquet_foreign_next(ParquetForeignScan *scan, FuseVector *vectors)
{
	ErrorContextCallback place = {error_context_stack, report_place, scan};
	int count;

	CHECK_FOR_INTERRUPTS();
	if (scan->rows_left == 0 && !begin_group(scan))
		return 0;

	error_context_stack = &place;
	count = (int) Min(scan->rows_left, FUSE_BATCH_ROWS);
	for (scan->current = 0; scan->current < scan->reader_count; scan->current++)
	{
		ColumnReader *reader = &scan->readers[scan->current];

		if (reader->page_row == reader->page.vector.count)
			load_page(scan, reader);
		count = Min(count, reader->page.vector.count - reader->page_row);
	}
	for (scan->current = 0; scan->current < scan->reader_count; scan->current++)
		serve_rows(&scan->readers[scan->current], count, &vectors[scan->current]);
	error_context_stack = place.previous;

	scan->rows_left -= count;
	return count;
}
