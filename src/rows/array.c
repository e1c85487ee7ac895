/*
 * array.c
 *		Lays arrays out in one piece of memory, and makes vectors of their rows.
 *
 * Bytes come out with the array's entries as their dictionary, so that whoever groups by them or
 * computes from them can do so once for each entry.  A dictionary takes a pointer for each entry in
 * each process, and entries seldom repeat when they are very many, so those come out plain.
 */
#include "postgres.h"

#include "rows/array.h"
#include "vector/column.h"
#include "vector/decimal.h"
#include "vector/gather.h"

#define MAX_DICTIONARY_ENTRIES (128 * 1024)

FuseArrayFormat
fuse_array_format_union(FuseArrayFormat a, FuseArrayFormat b)
{
	FuseArrayFormat both = {.rep = Max(a.rep, b.rep),
							.scale = Max(a.scale, b.scale),
							.digits = Max(a.digits, b.digits),
							.has_nulls = a.has_nulls || b.has_nulls};

	StaticAssertStmt(FUSE_REP_DECIMAL64 < FUSE_REP_DECIMAL128 &&
						 FUSE_REP_DECIMAL128 < FUSE_REP_BYTES,
					 "a numeric's representations must be in the order of their reach");
	if (both.digits + both.scale > FUSE_DECIMAL128_DIGITS)
		both.rep = FUSE_REP_BYTES;
	else if (both.digits + both.scale > FUSE_DECIMAL64_DIGITS)
		both.rep = Max(both.rep, FUSE_REP_DECIMAL128);
	both.mixed = both.rep != FUSE_REP_BYTES &&
				 (a.mixed || b.mixed || (a.scale >= 0 && b.scale >= 0 && a.scale != b.scale));
	return both;
}

/* ---- In one piece of memory ---- */

static Size
values_size(const FuseArrayShape *shape)
{
	return MAXALIGN((Size) shape->count * fuse_array_width(shape->format.rep));
}

static Size
offsets_size(const FuseArrayShape *shape)
{
	return shape->format.rep == FUSE_REP_BYTES ? ((Size) shape->entries + 1) * sizeof(uint64) : 0;
}

Size
fuse_array_size(const FuseArrayShape *shape)
{
	return values_size(shape) + offsets_size(shape) +
		   MAXALIGN((Size) shape->count * (shape->format.has_nulls + shape->format.mixed) +
					shape->bytes);
}

FuseArray
fuse_array_at(const FuseArrayShape *shape, char *address)
{
	FuseArray array = {.shape = *shape, .values = address};

	array.offsets = (uint64 *) (address + values_size(shape));
	array.nulls = (uint8 *) array.offsets + offsets_size(shape);
	array.display_scales = array.nulls + (shape->format.has_nulls ? shape->count : 0);
	array.bytes = (char *) array.display_scales + (shape->format.mixed ? shape->count : 0);
	return array;
}

void
fuse_array_shape_add(FuseArrayShape *total, const FuseArrayShape *part)
{
	total->count += part->count;
	total->entries += part->entries;
	total->bytes += part->bytes;
}

/* Each part writes the ends of its entries, and the first one the start of them all. */
static void
place_entries(FuseArray *whole, const FuseArrayShape *before, const FuseArray *part)
{
	uint32 *codes = (uint32 *) whole->values + before->count;

	for (uint32 row = 0; row < part->shape.count; row++)
		codes[row] = ((const uint32 *) part->values)[row] + before->entries;
	if (before->entries == 0)
		whole->offsets[0] = 0;
	for (uint32 entry = 1; entry <= part->shape.entries; entry++)
		whole->offsets[before->entries + entry] = part->offsets[entry] + before->bytes;
	if (part->shape.bytes > 0)
		memcpy(whole->bytes + before->bytes, part->bytes, part->shape.bytes);
}

void
fuse_array_place(FuseArray *whole, const FuseArrayShape *before, const FuseArray *part)
{
	const FuseArrayFormat *format = &whole->shape.format;
	Size width = fuse_array_width(format->rep);
	Size count = part->shape.count;

	if (count == 0)
		return;
	Assert(format->rep == part->shape.format.rep && format->mixed == part->shape.format.mixed &&
		   format->has_nulls == part->shape.format.has_nulls);
	if (format->rep == FUSE_REP_BYTES)
		place_entries(whole, before, part);
	else
		memcpy(whole->values + before->count * width, part->values, count * width);
	if (format->has_nulls)
		memcpy(whole->nulls + before->count, part->nulls, count);
	if (format->mixed)
		memcpy(whole->display_scales + before->count, part->display_scales, count);
}

/* ---- Reading ---- */

void
fuse_array_reader_init(FuseArrayReader *reader)
{
	*reader = (FuseArrayReader){.context = CurrentMemoryContext};
}

void
fuse_array_reader_open(FuseArrayReader *reader, const FuseArray *array)
{
	if (reader->dictionary != NULL)
		pfree(reader->dictionary);
	reader->dictionary = NULL;
	reader->has_safe_codes = false;
	reader->array = array;
}

/* Starts a vector without NULLs or values. */
static void
begin_vector(const FuseArray *array, int count, FuseVector *vector)
{
	*vector = (FuseVector){
		.rep = array->shape.format.rep, .scale = Max(array->shape.format.scale, 0), .count = count};
}

Datum
fuse_array_datum(Form_pg_attribute attr, const FuseArray *array, uint32 row)
{
	const FuseArrayFormat *format = &array->shape.format;
	FuseVector vector;
	FuseBytes bytes;

	begin_vector(array, 1, &vector);
	vector.values = array->values + (Size) row * fuse_array_width(format->rep);
	vector.display_scales = format->mixed ? array->display_scales + row : NULL;
	if (format->rep == FUSE_REP_BYTES)
	{
		bytes = fuse_array_entry(array, *(const uint32 *) vector.values);
		vector.values = &bytes;
	}
	return fuse_column_datum(attr, &vector, 0);
}

static FuseGatherSpace *
space_of(FuseArrayReader *reader)
{
	if (unlikely(reader->space == NULL))
		reader->space = fuse_gather_space_create(reader->context);
	return reader->space;
}

static bool
has_dictionary(const FuseArray *array)
{
	return array->shape.entries <= MAX_DICTIONARY_ENTRIES;
}

static void
use_dictionary(FuseArrayReader *reader, const uint32 *codes, FuseVector *vector)
{
	const FuseArray *array = reader->array;

	if (reader->dictionary == NULL)
	{
		reader->dictionary =
			MemoryContextAlloc(reader->context, array->shape.entries * sizeof(FuseBytes));
		for (uint32 entry = 0; entry < array->shape.entries; entry++)
			reader->dictionary[entry] = fuse_array_entry(array, entry);
		reader->dictionary_id = fuse_dictionary_new_id();
	}
	vector->values = reader->dictionary;
	vector->codes = codes;
	vector->dictionary_size = (int) array->shape.entries;
	vector->dictionary_id = reader->dictionary_id;
}

void
fuse_array_slice(FuseArrayReader *reader, uint32 first, int count, FuseVector *vector)
{
	const FuseArray *array = reader->array;
	const FuseArrayFormat *format = &array->shape.format;
	const char *values = array->values + (Size) first * fuse_array_width(format->rep);

	Assert(count > 0 && first + count <= array->shape.count);
	begin_vector(array, count, vector);
	vector->nulls = format->has_nulls ? array->nulls + first : NULL;
	vector->display_scales = format->mixed ? array->display_scales + first : NULL;
	if (format->rep != FUSE_REP_BYTES)
		vector->values = values;
	else if (has_dictionary(array) && array->shape.entries <= array->shape.count)
		use_dictionary(reader, (const uint32 *) values, vector);
	else
	{
		FuseBytes *plain = fuse_gather_values(space_of(reader), FUSE_REP_BYTES);

		for (int i = 0; i < count; i++)
			plain[i] = fuse_array_entry(array, ((const uint32 *) values)[i]);
		vector->values = plain;
	}
}

/* Sets to[i] to from[rows[i]] for the selected rows.  "width" is a constant. */
static pg_attribute_always_inline void
gather_as(void *restrict to, const void *from, const uint32 *rows, int count,
		  const FuseSelection *selection, Size width)
{
	int selected = selection->count;

	if (selected == count)
		for (int i = 0; i < count; i++)
			memcpy((char *) to + i * width, (const char *) from + rows[i] * width, width);
	else
		for (int i = 0; i < selected; i++)
		{
			Size row = selection->rows[i];

			memcpy((char *) to + row * width, (const char *) from + rows[row] * width, width);
		}
}

static void *
gather(void *to, const void *from, const uint32 *rows, int count, const FuseSelection *selection,
	   Size width)
{
	if (width == sizeof(uint8))
		gather_as(to, from, rows, count, selection, sizeof(uint8));
	else if (width == sizeof(int32))
		gather_as(to, from, rows, count, selection, sizeof(int32));
	else if (width == sizeof(int64))
		gather_as(to, from, rows, count, selection, sizeof(int64));
	else
		gather_as(to, from, rows, count, selection, sizeof(int128));
	return to;
}

/* What the space holds for the other rows may be of an earlier array, and so isn't safe. */
static void
gather_bytes(FuseArrayReader *reader, const uint32 *rows, const FuseSelection *selection,
			 FuseVector *vector)
{
	const FuseArray *array = reader->array;
	uint32 *codes = reader->space->codes;
	FuseBytes *plain;

	if (has_dictionary(array) && !reader->has_safe_codes)
		memset(codes, 0, sizeof(reader->space->codes));
	reader->has_safe_codes = true;
	gather(codes, array->values, rows, vector->count, selection, sizeof(uint32));
	if (has_dictionary(array))
	{
		use_dictionary(reader, codes, vector);
		return;
	}
	plain = fuse_gather_values(reader->space, FUSE_REP_BYTES);
	if (selection->count < vector->count)
		fuse_values_clear(plain, FUSE_REP_BYTES, vector->count);
	for (int i = 0; i < selection->count; i++)
		plain[selection->rows[i]] = fuse_array_entry(array, codes[selection->rows[i]]);
	vector->values = plain;
}

void
fuse_array_gather(FuseArrayReader *reader, const uint32 *rows, const uint8 *missing, int count,
				  const FuseSelection *selection, FuseVector *vector)
{
	const FuseArray *array = reader->array;
	const FuseArrayFormat *format = &array->shape.format;
	FuseGatherSpace *space = space_of(reader);

	if (array->shape.count == 0)
	{
		fuse_gather_nulls(format->rep, count, vector);
		return;
	}

	begin_vector(array, count, vector);
	if (format->rep == FUSE_REP_BYTES)
		gather_bytes(reader, rows, selection, vector);
	else
		vector->values = gather(fuse_gather_values(space, format->rep), array->values, rows, count,
								selection, fuse_rep_width(format->rep));
	if (format->mixed)
		vector->display_scales =
			gather(memset(space->display_scales, format->scale, count), array->display_scales, rows,
				   count, selection, sizeof(uint8));

	vector->nulls = missing;
	if (format->has_nulls)
	{
		vector->nulls = gather(space->nulls, array->nulls, rows, count, selection, sizeof(uint8));
		for (int i = 0; missing != NULL && i < count; i++)
			space->nulls[i] |= missing[i];
	}
}
