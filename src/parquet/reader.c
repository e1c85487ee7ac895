/*
 * reader.c
 *		Reads our own files, as batches through a cursor or as single pages for the cache.
 *
 * A batch usually lies within one page, and is then served straight from the decoder's buffers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "parquet/encoding.h"
#include "parquet/outline.h"

struct ParquetCursor
{
	ParquetColumn column;
	MemoryContext context;
	Size value_size;

	int group; /* -1 if none is open */
	ParquetPageMap *map;
	ParquetDecoder dictionary;
	int dictionary_size;
	uint64 dictionary_id; /* 0 until the group's dictionary is decoded */

	int page; /* the one in "decoder"; -1 if none */
	ParquetDecoder decoder;

	MemoryContext batch_context; /* for a batch made from several pages; NULL until there is one */
};

/* Copies a vector's byte arrays to "dest", one after another, and points "copies" at them. */
static void
copy_bytes(const FuseVector *vector, FuseBytes *copies, char *dest)
{
	const FuseBytes *values = vector->values;

	for (int i = 0; i < vector->count; i++)
	{
		uint32 len = vector->nulls != NULL && vector->nulls[i] ? 0 : values[i].len;

		memcpy(dest, values[i].data, len);
		copies[i] = (FuseBytes){dest, len};
		dest += len;
	}
}

/* Copies a vector, and all that it points at but a dictionary, into one allocation. */
static ParquetPage *
make_page(const FuseVector *vector, Size value_size, int32 first_row)
{
	bool has_bytes = vector->rep == FUSE_REP_BYTES && vector->codes == NULL;
	Size entries_len = vector->count * (vector->codes != NULL ? sizeof(uint32) : value_size);
	Size nulls_len = vector->nulls != NULL ? vector->count : 0;
	Size size = MAXALIGN(sizeof(ParquetPage)) + entries_len + nulls_len + PARQUET_PADDING;
	ParquetPage *page;
	char *entries;

	for (int i = 0; has_bytes && i < vector->count; i++)
		if (vector->nulls == NULL || !vector->nulls[i])
			size += ((const FuseBytes *) vector->values)[i].len;

	page = MemoryContextAllocHuge(CurrentMemoryContext, size);
	*page = (ParquetPage){size, first_row, *vector};
	entries = (char *) page + MAXALIGN(sizeof(ParquetPage));

	if (vector->nulls != NULL)
		page->vector.nulls = memcpy(entries + entries_len, vector->nulls, nulls_len);
	if (vector->codes != NULL)
		page->vector.codes = memcpy(entries, vector->codes, entries_len);
	else if (!has_bytes)
		page->vector.values = memcpy(entries, vector->values, entries_len);
	else
	{
		copy_bytes(vector, (FuseBytes *) entries, entries + entries_len + nulls_len);
		page->vector.values = entries;
	}
	return page;
}

/* Reads the data page at a location, or the dictionary if that is NULL, to stand alone. */
static ParquetPage *
read_alone(const ParquetColumn *column, int group, const ParquetPageLocation *location,
		   int dictionary_size, bool may_outline)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "Parquet page", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	int32 first_row = location != NULL ? location->first_row : 0;
	const ParquetOutline *outline;
	ParquetDecoder decoder;
	ParquetPage *page;

	parquet_decoder_init(&decoder);
	if (location == NULL)
		parquet_decode_dictionary(&decoder, column, group);
	else
		parquet_decode_page(&decoder, column, group, location, dictionary_size, false);

	MemoryContextSwitchTo(caller);
	if (may_outline && (outline = parquet_outline_page(&decoder, column)) != NULL)
	{
		page = palloc(sizeof(ParquetPage));
		*page =
			(ParquetPage){sizeof(ParquetPage), first_row, {.count = decoder.vector.count}, outline};
	}
	else
		page = make_page(&decoder.vector,
						 parquet_value_size(&column->footer->fields[column->column]), first_row);
	MemoryContextDelete(work);
	return page;
}

ParquetPage *
parquet_read_page(const ParquetColumn *column, int group, const ParquetPageMap *map, int page,
				  bool may_outline)
{
	Assert(page >= 0 && page < map->page_count);
	return read_alone(column, group, &map->pages[page], map->dictionary_size, may_outline);
}

ParquetPage *
parquet_read_dictionary(const ParquetColumn *column, int group)
{
	return read_alone(column, group, NULL, 0, false);
}

ParquetCursor *
parquet_cursor_create(const ParquetColumn *column)
{
	ParquetCursor *cursor = palloc0(sizeof(ParquetCursor));

	cursor->column = *column;
	cursor->context = CurrentMemoryContext;
	cursor->value_size = parquet_value_size(&column->footer->fields[column->column]);
	cursor->group = -1;
	parquet_decoder_init(&cursor->dictionary);
	parquet_decoder_init(&cursor->decoder);
	return cursor;
}

/* Moves to another row group. */
static void
open_group(ParquetCursor *cursor, int group)
{
	const ParquetColumn *column = &cursor->column;
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);
	ParquetPageMap *map =
		parquet_read_page_map(column->source, column->footer, group, column->column);

	MemoryContextSwitchTo(caller);
	if (cursor->map != NULL)
		pfree(cursor->map);
	cursor->map = map;
	cursor->group = group;
	cursor->page = -1;
	cursor->dictionary_size = 0;
	cursor->dictionary_id = 0;
}

/* Brings a page into the decoder, and the dictionary too if this is the first. */
static void
load_page(ParquetCursor *cursor, int page)
{
	const ParquetColumn *column = &cursor->column;
	const ParquetPageLocation *location = &cursor->map->pages[page];
	bool in_order = page > 0 && page == cursor->page + 1;

	if (page == cursor->page)
		return;

	if (cursor->dictionary_id == 0 &&
		column->footer->groups[cursor->group].chunks[column->column].has_dictionary)
	{
		parquet_decode_dictionary(&cursor->dictionary, column, cursor->group);
		cursor->dictionary_size = cursor->dictionary.vector.count;
		cursor->dictionary_id = fuse_dictionary_new_id();
	}

	cursor->page = -1; /* in case decoding fails */
	parquet_decode_page(&cursor->decoder, column, cursor->group, location, cursor->dictionary_size,
						in_order);
	cursor->page = page;
}

/* Points a vector at rows of the loaded page. */
static void
slice_page(const ParquetCursor *cursor, int32 first_row, int count, FuseVector *vector)
{
	Size skipped = first_row - cursor->map->pages[cursor->page].first_row;

	parquet_slice_page(&cursor->decoder, skipped, count, vector);
	if (vector->codes != NULL)
	{
		vector->values = cursor->dictionary.vector.values;
		vector->dictionary_id = cursor->dictionary_id;
	}
}

/* Copies rows of the loaded page into a batch's arrays, where they will outlast it. */
static void
copy_rows(const ParquetCursor *cursor, int32 first_row, int count, char *values, uint8 *nulls)
{
	Size size = cursor->value_size;
	FuseVector part;

	slice_page(cursor, first_row, count, &part);
	if (part.nulls != NULL)
		memcpy(nulls, part.nulls, count);

	if (part.codes != NULL)
	{
		for (int i = 0; i < count; i++)
			memcpy(values + i * size, (const char *) part.values + part.codes[i] * size, size);
		return;
	}
	if (part.rep == FUSE_REP_BYTES)
		part = make_page(&part, size, first_row)->vector;
	memcpy(values, part.values, count * size);
}

/* Makes a batch from any number of pages.  Those with no selected row leave zeros. */
static void
assemble_batch(ParquetCursor *cursor, int32 first_row, int count, const FuseSelection *selection,
			   FuseVector *vector)
{
	const ParquetField *field = &cursor->column.footer->fields[cursor->column.column];
	MemoryContext caller;
	char *values;
	uint8 *nulls;
	int selected = 0;

	if (cursor->batch_context == NULL)
		cursor->batch_context =
			AllocSetContextCreate(cursor->context, "Parquet batch", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(cursor->batch_context);

	values = palloc0(count * cursor->value_size + PARQUET_PADDING);
	nulls = palloc0(count + PARQUET_PADDING);
	*vector = (FuseVector){
		.rep = parquet_field_rep(field), .scale = field->scale, .count = count, .values = values};
	for (int i = 0; vector->rep == FUSE_REP_BYTES && i < count; i++)
		((FuseBytes *) values)[i].data = values;

	for (int start = 0, page = parquet_find_page(cursor->map, first_row); start < count; page++)
	{
		const ParquetPageLocation *location = &cursor->map->pages[page];
		int end = Min(location->first_row + location->row_count - first_row, count);
		int selected_before = selected;

		CHECK_FOR_INTERRUPTS();
		while (selection != NULL && selected < selection->count && selection->rows[selected] < end)
			selected++;
		if (selection == NULL || selected > selected_before)
		{
			load_page(cursor, page);
			copy_rows(cursor, first_row + start, end - start, values + start * cursor->value_size,
					  nulls + start);
		}
		start = end;
	}

	if (memchr(nulls, 1, count) != NULL)
		vector->nulls = nulls;
	MemoryContextSwitchTo(caller);
}

void
parquet_cursor_read(ParquetCursor *cursor, int group, int32 first_row, int count,
					const FuseSelection *selection, FuseVector *vector)
{
	const ParquetFooter *footer = cursor->column.footer;
	const ParquetPageLocation *location;
	int page;

	/* The caller's idea of the file may come from elsewhere than its footer. */
	if (group < 0 || group >= footer->group_count || first_row < 0 || count < 1 ||
		count > footer->groups[group].row_count - first_row)
		parquet_corrupt("The file lacks rows that it should have.");

	if (cursor->batch_context != NULL)
		MemoryContextReset(cursor->batch_context);
	if (group != cursor->group)
		open_group(cursor, group);

	page = parquet_find_page(cursor->map, first_row);
	location = &cursor->map->pages[page];
	if (first_row + count > location->first_row + location->row_count ||
		(selection != NULL && selection->count == 0))
		assemble_batch(cursor, first_row, count, selection, vector);
	else
	{
		load_page(cursor, page);
		slice_page(cursor, first_row, count, vector);
	}
}
