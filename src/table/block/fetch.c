/*
 * fetch.c
 *		Finds single rows of a block by position, and fetches their values.
 *
 * Each column remembers its last page without pinning it, so that open readers, however many,
 * can't hold the cache above its bound.
 *
 * A cache that is crowded takes only an outline of a page, if it can (parquet/outline.c).  Each
 * value then costs a short read, so a page that is much used is read again, and kept whole.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/datum.h"

#include "table/block/inherited.h"
#include "table/block/internal.h"
#include "vector/values.h"

/* This many short reads cost about as much as one of the whole page. */
#define OUTLINE_READS 64

typedef struct CachedPage
{
	const ParquetPage *page;
	int reads_left; /* of an outline */
} CachedPage;

typedef struct ChunkRequest
{
	const ParquetColumn *column;
	const ParquetPageMap *map; /* for pages and their statistics */
	bool may_outline;
} ChunkRequest;

/* Reads part of a chunk for the cache. */
static const void *
load_part(const FuseCacheKey *key, void *arg)
{
	const ChunkRequest *request = arg;
	const ParquetColumn *column = request->column;
	CachedPage *cached;

	if (key->part == FUSE_CACHE_PAGE_MAP)
		return parquet_read_page_map(column->source, column->footer, key->group, key->column);
	if (key->part == FUSE_CACHE_PAGE_STATS)
		return parquet_read_page_stats(column->source, column->footer, key->group, key->column,
									   request->map);
	if (key->part == FUSE_CACHE_DICTIONARY)
		return parquet_read_dictionary(column, key->group);

	cached = palloc(sizeof(CachedPage));
	cached->page =
		parquet_read_page(column, key->group, request->map, key->page, request->may_outline);
	cached->reads_left = OUTLINE_READS;
	return cached;
}

/* Part of a chunk other than a data page, through the cache. */
static const void *
get_part(FuseBlockReader *reader, BlockColumn *column, FuseCachePart part, int group,
		 const ParquetPageMap *map)
{
	FuseCacheKey key = fuse_block_part_key(reader, part, column->parquet.column, group);
	ChunkRequest request = {&column->parquet, map};

	return fuse_cache_get(&key, load_part, &request);
}

/* Hidden columns are searched, and a short read of an object can be a request to its server. */
static bool
may_outline(const FuseBlockReader *reader, const BlockColumn *column)
{
	const FuseAddress *address =
		reader->loan != NULL ? &reader->loan->held : &reader->block->address;

	return fuse_cache_is_crowded() && column->attr != NULL && address->store == FUSE_STORE_PAGES &&
		   reader->source.trailer == NULL && (!reader->block->inherited || reader->loan != NULL);
}

/* A data page, through the cache.  The column notes if it is an outline. */
static const ParquetPage *
get_page(FuseBlockReader *reader, BlockColumn *column, int group, const ParquetPageMap *map,
		 int page)
{
	FuseCacheKey key = fuse_block_part_key(reader, FUSE_CACHE_PAGE, column->parquet.column, group);
	ChunkRequest request = {&column->parquet, map, may_outline(reader, column)};
	const CachedPage *cached;

	key.page = page;
	cached = fuse_cache_get(&key, load_part, &request);
	if (cached->reads_left == 0)
	{
		fuse_cache_drop(&key);
		request.may_outline = false;
		cached = fuse_cache_get(&key, load_part, &request);
	}
	column->outlined = cached->page->outline != NULL ? unconstify(CachedPage *, cached) : NULL;
	return cached->page;
}

/* Makes the page that holds a row the column's current one. */
static void
turn_to_row(FuseBlockReader *reader, BlockColumn *column, int32 row)
{
	int group = fuse_block_group_of(reader, row);
	int32 group_start = reader->footer->groups[group].first_row;
	const ParquetPageMap *map;
	const ParquetPage *page;
	FuseVector vector;
	int32 first_row;

	column->page.count = 0; /* in case a read fails */
	map = get_part(reader, column, FUSE_CACHE_PAGE_MAP, group, NULL);
	page = get_page(reader, column, group, map, parquet_find_page(map, row - group_start));
	vector = page->vector;
	first_row = group_start + page->first_row;

	if (row < first_row || row - first_row >= vector.count)
		fuse_block_damaged(reader, "A page does not hold the rows that its index lists.");
	if (vector.codes != NULL)
	{
		const ParquetPage *dictionary =
			get_part(reader, column, FUSE_CACHE_DICTIONARY, group, NULL);

		if (vector.dictionary_size > dictionary->vector.count)
			fuse_block_damaged(reader, "A page refers to values that its dictionary lacks.");
		vector.values = dictionary->vector.values;
	}
	column->page = vector;
	column->page_first_row = first_row;
	column->evictions = fuse_cache_evictions;
}

/* Whether the column has a current page that is still in the cache. */
static inline bool
has_page(const BlockColumn *column)
{
	return column->page.count > 0 && column->evictions == fuse_cache_evictions &&
		   (column->outlined == NULL || column->outlined->reads_left > 0);
}

/* A row's place in the column's current page, which this turns to if need be. */
static inline int
seek_row(FuseBlockReader *reader, BlockColumn *column, int32 row)
{
	if (unlikely(!has_page(column) ||
				 (uint32) (row - column->page_first_row) >= column->page.count))
		turn_to_row(reader, column, row);
	return row - column->page_first_row;
}

/* A value in a hidden column's current page. */
static inline int64
page_number(const BlockColumn *column, int index)
{
	const FuseVector *page = &column->page;

	return ((const int64 *) page->values)[page->codes ? page->codes[index] : index];
}

/* A row's value in a hidden column. */
static int64
fetch_number(FuseBlockReader *reader, BlockColumn *column, int32 row)
{
	int index = seek_row(reader, column, row);

	if (unlikely(column->check != NULL))
		fuse_block_check_entry(reader, column, &column->page, fuse_row_entry(&column->page, index));
	return page_number(column, index);
}

/* Turns an ascending column to the only page that may hold a position. */
static void
turn_to_position(FuseBlockReader *reader, BlockColumn *column, FusePosition position)
{
	const ParquetPageMap *map;
	const ParquetStats *bounds;
	int group = 0;
	int page = 0;

	for (int high = reader->footer->group_count - 1; group < high;)
	{
		int middle = (group + high + 1) / 2;
		ParquetStats chunk;

		parquet_chunk_stats(reader->footer, middle, column->parquet.column, &chunk);
		if (!chunk.has_min)
			fuse_block_damaged(reader, "Its positions have no bounds.");
		if (chunk.min.i64 <= position)
			group = middle;
		else
			high = middle - 1;
	}

	map = get_part(reader, column, FUSE_CACHE_PAGE_MAP, group, NULL);
	bounds = get_part(reader, column, FUSE_CACHE_PAGE_STATS, group, map);
	for (int high = map->page_count - 1; page < high;)
	{
		int middle = (page + high + 1) / 2;

		if (bounds == NULL || !bounds[middle].has_min)
			fuse_block_damaged(reader, "Its positions have no bounds.");
		else if (bounds[middle].min.i64 <= position)
			page = middle;
		else
			high = middle - 1;
	}
	seek_row(reader, column, reader->footer->groups[group].first_row + map->pages[page].first_row);
}

/* The number of lower positions in an ascending column, or -1 if it lacks this one. */
static int32
find_rank(FuseBlockReader *reader, BlockColumn *column, FusePosition position)
{
	int low = 0;

	if (!has_page(column) || position < page_number(column, 0) ||
		position > page_number(column, column->page.count - 1))
		turn_to_position(reader, column, position);

	for (int high = column->page.count - 1; low < high;)
	{
		int middle = (low + high) / 2;

		if (page_number(column, middle) < position)
			low = middle + 1;
		else
			high = middle;
	}
	return page_number(column, low) == position ? column->page_first_row + low : -1;
}

/* Finds a position through the hidden columns. */
static int32
find_stored(FuseBlockReader *reader, FusePosition position)
{
	BlockColumn *sorted = fuse_block_column(reader, FUSE_FIELD_SORTED_POSITION);
	int32 rank;
	int64 row;

	if (sorted->field == NULL)
		return find_rank(reader, fuse_block_required_column(reader, FUSE_FIELD_POSITION), position);

	rank = find_rank(reader, sorted, position);
	if (rank < 0)
		return -1;
	row = fetch_number(reader, fuse_block_required_column(reader, FUSE_FIELD_SORTED_ROW), rank);
	if (row < 0 || row >= reader->block->row_count)
		fuse_block_damaged(reader, "A position maps to a row that it lacks.");
	return row;
}

const FuseRow *
fuse_rows_find(const FuseRow *rows, int count, FusePosition position)
{
	int32 low = 0;
	int32 high;

	if (count == 0 || position < rows[0].position)
		return NULL;

	/* Without gaps, that is the row already. */
	high = Min(count - 1, position - rows[0].position);
	if (rows[high].position == position)
		return &rows[high];
	while (low < high)
	{
		int32 middle = low + (high - low) / 2;

		if (rows[middle].position < position)
			low = middle + 1;
		else
			high = middle;
	}
	return rows[low].position == position ? &rows[low] : NULL;
}

int32
fuse_block_find(FuseBlockReader *reader, FusePosition position)
{
	const FuseBlock *block = reader->block;
	int32 row = 0;

	if (block->row_count == 0 || position < block->first_position ||
		position > block->last_position)
		return -1;
	if (block->format == FUSE_BLOCK_INLINE)
	{
		const FuseRow *found = fuse_rows_find(block->rows, block->row_count, position);

		return found != NULL ? found - block->rows : -1;
	}
	if (block->run_count == 0)
		return find_stored(reader, position);

	for (int i = 0; i < block->run_count && block->runs[i].first <= position; i++)
	{
		if (position - block->runs[i].first < block->runs[i].count)
			return row + (position - block->runs[i].first);
		row += block->runs[i].count;
	}
	return -1;
}

int
fuse_block_mark(FuseBlockReader *reader, const FusePosition *positions, int count, uint64 *bitmap)
{
	int found = 0;

	for (int i = 0; i < count && positions[i] <= reader->block->last_position; i++)
	{
		int32 row = fuse_block_find(reader, positions[i]);

		CHECK_FOR_INTERRUPTS();
		if (row < 0)
			continue;
		bitmap[row / 64] |= UINT64CONST(1) << (row % 64);
		found++;
	}
	return found;
}

FusePosition
fuse_block_row_id(FuseBlockReader *reader, int32 row)
{
	const FuseBlock *block = reader->block;
	BlockColumn *ids;
	FusePosition position;

	if (block->format == FUSE_BLOCK_INLINE)
		return block->rows[row].row_id;

	ids = fuse_block_column(reader, FUSE_FIELD_ROW_ID);
	if (ids->field != NULL)
		return fetch_number(reader, ids, row);
	if (block->run_count == 0)
		return fetch_number(reader, fuse_block_required_column(reader, FUSE_FIELD_POSITION), row);
	fuse_block_listed_positions(block, row, 1, &position);
	return position;
}

/* Fetches one value from a Parquet block. */
static inline Datum
fetch_value(FuseBlockReader *reader, AttrNumber attnum, int32 row, bool *isnull)
{
	BlockColumn *column = fuse_block_column(reader, attnum);
	const FuseVector *page = &column->page;
	FuseVector single;
	int index;

	if (column->field == NULL)
	{
		Datum value = getmissingattr(reader->desc, attnum, isnull);

		return *isnull ? value : datumCopy(value, column->attr->attbyval, column->attr->attlen);
	}

	index = seek_row(reader, column, row);
	*isnull = page->nulls != NULL && page->nulls[index];
	if (*isnull)
		return (Datum) 0;
	index = fuse_row_entry(page, index);
	if (unlikely(column->outlined != NULL))
	{
		column->outlined->reads_left--;
		*isnull = !parquet_read_outlined(&column->parquet, column->outlined->page->outline, index,
										 &single);
		if (*isnull)
			return (Datum) 0;
		page = &single;
		index = 0;
	}
	if (unlikely(column->check != NULL))
		fuse_block_check_entry(reader, column, page, index);
	return fuse_column_datum(column->attr, page, index);
}

void
fuse_block_fetch(FuseBlockReader *reader, int32 row, const Bitmapset *wanted, Datum *values,
				 bool *isnull)
{
	const FuseBlock *block = reader->block;

	Assert(row >= 0 && row < block->row_count);
	if (block->format == FUSE_BLOCK_INLINE)
	{
		HeapTupleData tuple = {.t_len = block->rows[row].len, .t_data = block->rows[row].tuple};

		heap_deform_tuple(&tuple, reader->desc, values, isnull);
	}

	for (int i = 0; i < reader->desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(reader->desc, i);

		if (attr->attisdropped || (wanted != NULL && !bms_is_member(i + 1, wanted)))
		{
			values[i] = (Datum) 0;
			isnull[i] = true;
		}
		else if (block->format == FUSE_BLOCK_PARQUET)
			values[i] = fetch_value(reader, i + 1, row, &isnull[i]);
		else if (!isnull[i] && !attr->attbyval)
			values[i] = datumCopy(values[i], false, attr->attlen);
	}
}
