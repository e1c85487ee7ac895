/*
 * array_writer.c
 *		Adds rows to an array, and changes its format when they need another.
 *
 * Bytes get an entry of their own unless one is found in either of two ways.  A vector's dictionary
 * tells which of its rows are alike, so we note what each of its entries has become.  And for as long
 * as the array has few entries, values are looked up by their hash.  Entry 0 is empty, and is that of
 * NULLs.
 *
 * Nearly always, each vector of a numeric column has decimals of the same scale, which are copied
 * like any numbers.  Otherwise we find the format that the new values need, convert the array to its
 * union with the present one, and scale each value to that.
 */
#include "postgres.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "miscadmin.h"

#include "rows/array_writer.h"
#include "vector/column.h"
#include "vector/decimal.h"
#include "vector/gather.h"
#include "vector/type.h"

/* Values are looked up until there are half as many entries. */
#define SLOTS 16384

/* A larger dictionary's entries seldom repeat. */
#define MAX_KNOWN_ENTRIES (128 * 1024)

static FuseArrayFormat
first_format(const FuseArrayWriter *writer)
{
	FuseRep rep = fuse_column_type(writer->attr->atttypid)->rep;

	return (FuseArrayFormat){.rep = writer->is_numeric ? FUSE_REP_DECIMAL64 : rep, .scale = -1};
}

void
fuse_array_writer_init(FuseArrayWriter *writer, Form_pg_attribute attr, bool shares_entries)
{
	*writer = (FuseArrayWriter){.attr = attr,
								.context = CurrentMemoryContext,
								.shares_entries = shares_entries,
								.generation = 1};
	writer->is_numeric = fuse_column_type(attr->atttypid)->order == FUSE_ORDER_DECIMAL;
	writer->array.shape.format = first_format(writer);
}

/* Makes room for more rows in the parts that have something for each. */
static void
reserve_rows(FuseArrayWriter *writer, int more)
{
	FuseArray *array = &writer->array;
	const FuseArrayFormat *format = &array->shape.format;
	Size width = fuse_array_width(format->rep);
	Size count = array->shape.count;

	array->values =
		fuse_region_reserve(&writer->values, writer->context, count * width, more * width);
	if (format->has_nulls)
		array->nulls = fuse_region_reserve(&writer->nulls, writer->context, count, more);
	if (format->mixed)
		array->display_scales =
			fuse_region_reserve(&writer->display_scales, writer->context, count, more);
}

/* ---- Bytes ---- */

/* Makes room for more entries, and makes entry 0 if there is none. */
static void
reserve_entries(FuseArrayWriter *writer, int more)
{
	FuseArray *array = &writer->array;
	Size used = array->shape.entries > 0 ? (array->shape.entries + (Size) 1) * sizeof(uint64) : 0;

	array->offsets = fuse_region_reserve(&writer->offsets, writer->context, used,
										 (more + (Size) 2) * sizeof(uint64));
	if (array->shape.entries == 0)
	{
		array->offsets[0] = array->offsets[1] = 0;
		array->shape.entries = 1;
	}
}

static inline uint32
add_entry(FuseArrayWriter *writer, FuseBytes value)
{
	FuseArray *array = &writer->array;

	if (value.len == 0)
		return 0;
	array->bytes =
		fuse_region_reserve(&writer->bytes, writer->context, array->shape.bytes, value.len);
	memcpy(array->bytes + array->shape.bytes, value.data, value.len);
	array->shape.bytes += value.len;
	array->offsets[array->shape.entries + 1] = array->shape.bytes;
	return array->shape.entries++;
}

static inline uint32
find_entry(FuseArrayWriter *writer, FuseBytes value)
{
	if (!writer->shares_entries || writer->is_diverse || writer->array.shape.entries >= SLOTS / 2 ||
		value.len == 0)
		return add_entry(writer, value);
	if (unlikely(writer->slots == NULL))
		writer->slots = MemoryContextAllocZero(writer->context, SLOTS * sizeof(uint16));

	for (uint64 i = XXH3_64bits(value.data, value.len);; i++)
	{
		uint16 *slot = &writer->slots[i % SLOTS];

		if (*slot == 0)
			return *slot = add_entry(writer, value);
		if (fuse_same_bytes(value, fuse_array_entry(&writer->array, *slot)))
			return *slot;
	}
}

/* What is known of the entries of a vector's dictionary, or NULL if that isn't kept. */
static uint64 *
known_entries(FuseArrayWriter *writer, const FuseVector *vector)
{
	if (!writer->shares_entries || vector->codes == NULL ||
		vector->dictionary_size > MAX_KNOWN_ENTRIES)
		return NULL;
	if (vector->dictionary_id != writer->dictionary_id)
	{
		writer->dictionary_id = vector->dictionary_id;
		if (++writer->generation == 0 || vector->dictionary_size > writer->known_size)
		{
			if (writer->known != NULL)
				pfree(writer->known);
			writer->known_size = vector->dictionary_size;
			writer->known =
				MemoryContextAllocZero(writer->context, writer->known_size * sizeof(uint64));
			writer->generation = 1;
		}
	}
	return writer->known;
}

static void
append_bytes(FuseArrayWriter *writer, const FuseVector *vector, const uint16 *rows, int count)
{
	uint32 *codes = (uint32 *) writer->array.values + writer->array.shape.count;
	uint64 *known = known_entries(writer, vector);
	const FuseBytes *values = vector->values;
	bool looks_up = writer->shares_entries && !writer->is_diverse;

	reserve_entries(writer, count);
	for (int i = 0; i < count; i++)
	{
		uint32 entry = fuse_row_entry(vector, rows[i]);

		if (fuse_row_is_null(vector, rows[i]))
			codes[i] = 0;
		else if (known == NULL && !looks_up)
			codes[i] = add_entry(writer, values[entry]);
		else if (known == NULL)
			codes[i] = find_entry(writer, values[entry]);
		else
		{
			if (known[entry] >> 32 != writer->generation)
				known[entry] =
					(uint64) writer->generation << 32 | find_entry(writer, values[entry]);
			codes[i] = (uint32) known[entry];
		}
	}
}

/* The entry of a decimal's numeric.  "value" is at "scale", and shown at "display_scale". */
static uint32
find_decimal_entry(FuseArrayWriter *writer, int128 value, int scale, int display_scale)
{
	uint64 space[FUSE_DECIMAL_NUMERIC_SIZE / sizeof(uint64)];

	value /= fuse_powers_of_ten[scale - display_scale];
	return find_entry(writer, fuse_varlena_payload(fuse_decimal_to_numeric_at(value, display_scale,
																			  (char *) space)));
}

/* ---- Numerics ---- */

static inline uint128
magnitude(int128 value)
{
	return value < 0 ? -(uint128) value : (uint128) value;
}

/* The digits before the point of a decimal with this magnitude. */
static int
integer_digits(uint128 largest, int scale)
{
	int digits = scale;

	while (digits <= FUSE_DECIMAL128_DIGITS && largest >= (uint128) fuse_powers_of_ten[digits])
		digits++;
	return digits - scale;
}

FuseArrayFormat
fuse_array_format(FuseArrayWriter *writer)
{
	FuseArray *array = &writer->array;
	FuseArrayFormat *format = &array->shape.format;

	if (format->rep != FUSE_REP_BYTES && format->scale >= 0)
	{
		uint128 largest = 0;

		for (; writer->measured < array->shape.count; writer->measured++)
			largest = Max(largest, magnitude(fuse_array_decimal(array, writer->measured)));
		format->digits = Max(format->digits, integer_digits(largest, format->scale));
	}
	return *format;
}

/* A decimal that is to be added. */
typedef struct Decimal
{
	int128 value;
	int8 scale; /* -1 for NULL */
	int8 display_scale;
} Decimal;

/* Reads rows of a vector of numerics as decimals, and returns the format that they need. */
static FuseArrayFormat
read_decimals(const FuseVector *vector, const uint16 *rows, int count, Decimal *decimals)
{
	FuseArrayFormat format = {.rep = FUSE_REP_DECIMAL64, .scale = -1};
	uint128 largest[FUSE_DECIMAL128_DIGITS + 1] = {0};
	int first_shown = -1;

	for (int i = 0; i < count; i++)
	{
		uint32 entry = fuse_row_entry(vector, rows[i]);
		int scale = vector->scale;
		int128 value;
		int shown;

		decimals[i] = (Decimal){.scale = -1};
		if (fuse_row_is_null(vector, rows[i]))
			continue;
		if (vector->rep == FUSE_REP_DECIMAL64)
			value = ((const int64 *) vector->values)[entry];
		else if (vector->rep == FUSE_REP_DECIMAL128)
			value = ((const int128 *) vector->values)[entry];
		else if (!fuse_decimal_from_numeric(fuse_row_bytes(vector, rows[i]), &value, &scale))
			return (FuseArrayFormat){.rep = FUSE_REP_BYTES};

		shown = vector->display_scales != NULL ? vector->display_scales[entry] : scale;
		decimals[i] = (Decimal){value, (int8) scale, (int8) shown};
		largest[scale] = Max(largest[scale], magnitude(value));
		first_shown = first_shown < 0 ? shown : first_shown;
		format.scale = Max(format.scale, scale);
		format.mixed |= shown != first_shown || shown != scale;
	}
	for (int scale = 0; scale <= format.scale; scale++)
		format.digits = Max(format.digits, integer_digits(largest[scale], scale));
	return format;
}

/* Writes a row of decimals, or its numeric's entry, for which there is room. */
static inline void
store_decimal(FuseArrayWriter *writer, uint32 row, Decimal decimal)
{
	FuseArray *array = &writer->array;
	const FuseArrayFormat *format = &array->shape.format;

	if (format->rep == FUSE_REP_BYTES)
	{
		((uint32 *) array->values)[row] =
			decimal.scale < 0
				? 0
				: find_decimal_entry(writer, decimal.value, decimal.scale, decimal.display_scale);
		return;
	}
	if (decimal.scale >= 0 && decimal.scale < format->scale)
		decimal.value *= fuse_powers_of_ten[format->scale - decimal.scale];
	if (format->rep == FUSE_REP_DECIMAL64)
		((int64 *) array->values)[row] = (int64) decimal.value;
	else
		((int128 *) array->values)[row] = decimal.value;
	if (format->mixed)
		array->display_scales[row] = decimal.display_scale;
}

/* Writes all decimals anew in another format. */
static void
convert_decimals(FuseArrayWriter *writer, FuseArrayFormat format)
{
	FuseArray *array = &writer->array;
	FuseArray old = *array;
	FuseRegion old_values = writer->values;
	FuseRegion old_scales = writer->display_scales;
	int8 scale = old.shape.format.scale;

	writer->values = writer->display_scales = (FuseRegion){0};
	array->shape.format = format;
	array->shape.count = 0;
	reserve_rows(writer, (int) old.shape.count);
	if (format.rep == FUSE_REP_BYTES)
		reserve_entries(writer, (int) old.shape.count);

	for (uint32 row = 0; row < old.shape.count; row++)
	{
		Decimal decimal = {.scale = -1};

		CHECK_FOR_INTERRUPTS();
		if (!old.shape.format.has_nulls || !old.nulls[row])
			decimal = (Decimal){fuse_array_decimal(&old, row), scale,
								(int8) (old.shape.format.mixed ? old.display_scales[row] : scale)};
		store_decimal(writer, row, decimal);
	}
	array->shape.count = old.shape.count;
	fuse_region_free(&old_values);
	fuse_region_free(&old_scales);
}

/* Gives the rows so far their flags, none of which is set. */
static void
allow_nulls(FuseArrayWriter *writer)
{
	FuseArray *array = &writer->array;

	array->nulls = fuse_region_reserve(&writer->nulls, writer->context, 0, array->shape.count + 1);
	memset(array->nulls, 0, array->shape.count);
	array->shape.format.has_nulls = true;
}

void
fuse_array_convert(FuseArrayWriter *writer, FuseArrayFormat format)
{
	FuseArrayFormat *own = &writer->array.shape.format;

	if (format.has_nulls && !own->has_nulls)
		allow_nulls(writer);
	if (own->rep != FUSE_REP_BYTES &&
		(own->rep != format.rep || own->scale != format.scale || own->mixed != format.mixed))
		convert_decimals(writer, format);
	*own = format;
}

static void
append_numerics(FuseArrayWriter *writer, const FuseVector *vector, const uint16 *rows, int count)
{
	FuseArray *array = &writer->array;
	Decimal decimals[FUSE_BATCH_ROWS];

	if (vector->rep != FUSE_REP_BYTES || array->shape.format.rep != FUSE_REP_BYTES)
	{
		FuseArrayFormat needed = read_decimals(vector, rows, count, decimals);

		fuse_array_convert(writer, fuse_array_format_union(fuse_array_format(writer), needed));
		writer->measured = array->shape.count + count;
	}
	reserve_rows(writer, count);
	if (vector->rep == FUSE_REP_BYTES && array->shape.format.rep == FUSE_REP_BYTES)
	{
		append_bytes(writer, vector, rows, count);
		return;
	}
	if (array->shape.format.rep == FUSE_REP_BYTES)
		reserve_entries(writer, count);
	for (int i = 0; i < count; i++)
		store_decimal(writer, array->shape.count + i, decimals[i]);
}

/* ---- Any values ---- */

/* Adds the flags of some rows, and returns whether one is NULL. */
static bool
append_nulls(FuseArrayWriter *writer, const FuseVector *vector, const uint16 *rows, int count,
			 uint8 *flags)
{
	uint8 any = 0;

	if (vector->nulls == NULL)
	{
		if (writer->array.shape.format.has_nulls)
			memset(flags, 0, count);
		return false;
	}
	for (int i = 0; i < count; i++)
		any |= flags[i] = vector->nulls[rows[i]];
	if (any && !writer->array.shape.format.has_nulls)
		allow_nulls(writer);
	return any;
}

static void
append_numbers(FuseArray *array, const FuseVector *vector, const uint16 *rows, int count,
			   const uint8 *nulls)
{
	Size width = fuse_rep_width(vector->rep);
	char *to = array->values + array->shape.count * width;

	if (vector->codes == NULL && rows[count - 1] - rows[0] == count - 1)
		memcpy(to, (const char *) vector->values + rows[0] * width, count * width);
	else
		fuse_gather_copy(to, vector, rows, count);
	for (const uint8 *null = nulls;
		 null != NULL && (null = memchr(null, 1, nulls + count - null)) != NULL; null++)
		memset(to + (null - nulls) * width, 0, width);
}

void
fuse_array_append(FuseArrayWriter *writer, const FuseVector *vector, const uint16 *rows, int count)
{
	FuseArray *array = &writer->array;
	FuseArrayFormat *format = &array->shape.format;
	uint8 nulls[FUSE_BATCH_ROWS];
	bool has_nulls = append_nulls(writer, vector, rows, count, nulls);

	Assert(count > 0);
	if (writer->is_numeric && array->shape.count == 0 && format->scale < 0 &&
		format->rep == FUSE_REP_DECIMAL64 && vector->rep == FUSE_REP_DECIMAL64 && !has_nulls)
		format->scale = (int8) vector->scale;
	if (writer->is_numeric &&
		(vector->rep != FUSE_REP_DECIMAL64 || format->rep != FUSE_REP_DECIMAL64 ||
		 vector->scale != format->scale || vector->display_scales != NULL || format->mixed))
		append_numerics(writer, vector, rows, count);
	else
	{
		Assert(vector->rep == format->rep);
		reserve_rows(writer, count);
		if (format->rep == FUSE_REP_BYTES)
			append_bytes(writer, vector, rows, count);
		else
			append_numbers(array, vector, rows, count, has_nulls ? nulls : NULL);
	}
	if (format->has_nulls)
		memcpy(array->nulls + array->shape.count, nulls, count);
	array->shape.count += count;
}

void
fuse_array_clear(FuseArrayWriter *writer)
{
	const FuseArrayShape *shape = &writer->array.shape;

	writer->is_diverse = shape->entries >= SLOTS / 2 && shape->entries > shape->count / 2;
	if (writer->slots != NULL)
		memset(writer->slots, 0, SLOTS * sizeof(uint16));
	writer->dictionary_id = 0;
	writer->measured = 0;
	writer->array.shape = (FuseArrayShape){.format = first_format(writer)};
}

void
fuse_array_release(FuseArrayWriter *writer)
{
	fuse_array_clear(writer);
	fuse_region_free(&writer->values);
	fuse_region_free(&writer->nulls);
	fuse_region_free(&writer->display_scales);
	fuse_region_free(&writer->offsets);
	fuse_region_free(&writer->bytes);
}
