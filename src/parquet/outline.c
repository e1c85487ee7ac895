/*
 * outline.c
 *		Reads single values of a large page without keeping the page.
 *
 * A page has one checksum, so its first value costs a read of all its bytes.  An outline saves
 * later values that cost, in a small part of the page's memory.  It says where each value lies in
 * the file, and has a checksum of each piece of the values, taken when the page had matched its
 * own.  A value is then read with only the pieces that hold it.
 *
 * That works where values lie in the file one after another: in an uncompressed page of fixed-size
 * values, or of byte arrays that follow their lengths.  Deltas and dictionary codes make small
 * pages anyway.
 */
#include "postgres.h"

#include "parquet/crc.h"
#include "parquet/encoding.h"
#include "parquet/signature.h"
#include "parquet/outline.h"

#define PIECE_BYTES 1024
#define MIN_PAGE_BYTES (4 * PIECE_BYTES)

/* No page is so long that an offset has this bit. */
#define IS_NULL 0x80000000

struct ParquetOutline
{
	ParquetExtent values;
	uint32 width; /* of each value, if "ends" is NULL */
	uint32 *ends; /* of each row's value, within "values"; a NULL has that of the row before */
	uint32 checksums[FLEXIBLE_ARRAY_MEMBER];
};

static bool
allows_seek(const ParquetDecoder *decoder, const ParquetField *field)
{
	const FuseVector *vector = &decoder->vector;

	if (decoder->stored_values.len < MIN_PAGE_BYTES ||
		(vector->nulls != NULL && memchr(vector->nulls, 0, vector->count) == NULL))
		return false;
	if (field->type == PARQUET_BYTE_ARRAY)
		return decoder->encoding == PARQUET_DELTA_LENGTH_BYTE_ARRAY;
	return decoder->encoding == PARQUET_PLAIN && vector->rep != FUSE_REP_BOOL;
}

static uint32
piece_checksum(const char *bytes, int64 left)
{
	return parquet_crc32(0, bytes, Min(left, PIECE_BYTES));
}

/* Byte arrays still point into the stored values, which may begin with their lengths. */
static void
note_ends(ParquetOutline *outline, const FuseVector *vector, const char *stored)
{
	const FuseBytes *arrays = vector->values;
	uint32 end = 0;

	for (int i = 0; i < vector->count; i++)
	{
		bool isnull = vector->nulls != NULL && vector->nulls[i];

		if (!isnull)
			end = vector->rep == FUSE_REP_BYTES ? arrays[i].data + arrays[i].len - stored
												: end + outline->width;
		outline->ends[i] = end | (isnull ? IS_NULL : 0);
	}
}

ParquetOutline *
parquet_outline_page(const ParquetDecoder *decoder, const ParquetColumn *column)
{
	const ParquetField *field = &column->footer->fields[column->column];
	const FuseVector *vector = &decoder->vector;
	bool is_regular = vector->rep != FUSE_REP_BYTES && vector->nulls == NULL;
	ParquetExtent values = decoder->stored_values;
	ParquetOutline *outline;
	const char *stored;
	Size pieces;

	if (!allows_seek(decoder, field))
		return NULL;

	stored = decoder->stored.data + (values.offset - decoder->window.offset);
	if (decoder->encoding == PARQUET_DELTA_LENGTH_BYTE_ARRAY)
	{
		const FuseBytes *first = vector->values;
		int64 lengths;

		for (int i = 0; vector->nulls != NULL && vector->nulls[i]; i++)
			first++;
		lengths = first->data - stored;
		values = (ParquetExtent){values.offset + lengths, values.len - lengths};
		stored += lengths;
	}

	pieces = (values.len + PIECE_BYTES - 1) / PIECE_BYTES;
	outline = palloc(offsetof(ParquetOutline, checksums) +
					 (pieces + (is_regular ? 0 : vector->count)) * sizeof(uint32));
	*outline = (ParquetOutline){values, parquet_value_size(field)};
	for (Size i = 0; i < pieces; i++)
		outline->checksums[i] =
			piece_checksum(stored + i * PIECE_BYTES, values.len - i * PIECE_BYTES);
	if (!is_regular)
	{
		outline->ends = outline->checksums + pieces;
		note_ends(outline, vector, stored);
	}
	return outline;
}

/* Reads and checks the pieces that hold some of the values' bytes, and returns those bytes. */
static const char *
read_span(const ParquetSource *source, const ParquetOutline *outline, uint32 start, uint32 end)
{
	int64 first = TYPEALIGN_DOWN(PIECE_BYTES, start);
	int64 len = Min(TYPEALIGN(PIECE_BYTES, end), outline->values.len) - first;
	char *bytes = MemoryContextAllocHuge(CurrentMemoryContext, len + PARQUET_PADDING);

	if (len > 0)
		parquet_read(source, outline->values.offset + first, len, bytes);
	for (int64 done = 0; done < len; done += PIECE_BYTES)
	{
		if (piece_checksum(bytes + done, len - done) !=
			outline->checksums[(first + done) / PIECE_BYTES])
			source->damaged(source->arg, "A page does not match its checksum.");
	}
	return bytes + (start - first);
}

bool
parquet_read_outlined(const ParquetColumn *column, const ParquetOutline *outline, int index,
					  FuseVector *vector)
{
	const ParquetField *field = &column->footer->fields[column->column];
	uint32 start = index * outline->width;
	uint32 end = start + outline->width;
	ParquetInput in;
	void *value;

	if (outline->ends != NULL)
	{
		start = index > 0 ? outline->ends[index - 1] & ~IS_NULL : 0;
		end = outline->ends[index];
		if ((end & IS_NULL) != 0)
			return false;
	}
	in = parquet_input(read_span(column->source, outline, start, end), end - start);

	value = palloc(parquet_value_size(field) + PARQUET_PADDING);
	*vector = (FuseVector){
		.rep = parquet_field_rep(field), .scale = field->scale, .count = 1, .values = value};
	if (vector->rep == FUSE_REP_BYTES)
		*(FuseBytes *) value = (FuseBytes){in.next, end - start};
	else
		parquet_decode(PARQUET_PLAIN, field, &in, value, 1);
	if (column->convert != NULL)
		column->convert(value, 1);
	return true;
}
