/*
 * decode.c
 *		Reading, checking, decompressing and decoding one page.
 */
#include "postgres.h"

#include "parquet/crc.h"
#include "parquet/decode.h"
#include "parquet/format.h"
#include "parquet/rle.h"

#define MAX_DICTIONARY_HEADER_BYTES 64

/* Makes a decoder that has no page. */
void
parquet_decoder_init(ParquetDecoder *decoder)
{
	decoder->window = (ParquetExtent){0};
	parquet_buffer_init(&decoder->stored);
	parquet_buffer_init(&decoder->decompressed);
	parquet_buffer_init(&decoder->values);
	parquet_buffer_init(&decoder->nulls);
}

/* The chunk that a column has in a row group. */
static const ParquetChunk *
column_chunk(const ParquetColumn *column, int group)
{
	return &column->footer->groups[group].chunks[column->column];
}

/* A page's stored bytes.  Unless they are at hand, it reads them and the next "extra". */
static ParquetInput
fetch_page(ParquetDecoder *decoder, const ParquetSource *source, ParquetExtent page, int64 extra)
{
	ParquetExtent *window = &decoder->window;

	if (page.offset < window->offset || page.offset + page.len > window->offset + window->len)
	{
		ParquetExtent wanted = {page.offset, page.len + extra};

		window->len = 0; /* in case the read fails */
		parquet_read_extent(source, wanted, &decoder->stored);
		*window = wanted;
	}
	return parquet_input(decoder->stored.data + (page.offset - window->offset), page.len);
}

/* Checks a page, and finds its header, its levels and its uncompressed values. */
static void
open_page(ParquetDecoder *decoder, ParquetCodec codec, ParquetInput in, ParquetPageHeader *header,
		  ParquetInput *levels, ParquetInput *values)
{
	const char *body;

	parquet_take_page_header(&in, header);
	body = parquet_take(&in, header->stored_len);
	if (header->has_crc && parquet_crc32(0, body, header->stored_len) != header->crc)
		parquet_corrupt("A page does not match its checksum.");

	*levels = parquet_input(body, header->levels_len);
	*values = parquet_input(levels->end, header->stored_len - header->levels_len);
	if (header->compressed && codec != PARQUET_CODEC_NONE && parquet_remaining(values) > 0)
	{
		Size len = header->uncompressed_len - header->levels_len;
		char *dest = parquet_buffer_array(&decoder->decompressed, len);

		parquet_decompress(codec, values->next, parquet_remaining(values), dest, len);
		*values = parquet_input(dest, len);
	}
}

/* Starts the decoder's vector afresh. */
static void
begin_vector(ParquetDecoder *decoder, const ParquetField *field, int count)
{
	decoder->vector =
		(FuseVector){.rep = parquet_field_rep(field), .scale = field->scale, .count = count};
}

/* Decodes a page's values to the front of an array with an entry for each row. */
static void *
decode_values(ParquetDecoder *decoder, const ParquetColumn *column, const ParquetPageHeader *header,
			  ParquetInput *in)
{
	const ParquetField *field = &column->footer->fields[column->column];
	int count = header->count - header->null_count;
	void *values =
		parquet_buffer_array(&decoder->values, header->count * parquet_value_size(field));

	if (count > 0)
	{
		parquet_decode(header->encoding, field, in, values, count);
		if (column->convert != NULL)
			column->convert(values, count);
	}
	return values;
}

/* Likewise for dictionary codes. */
static uint32 *
decode_codes(ParquetDecoder *decoder, const ParquetPageHeader *header, ParquetInput *in,
			 int dictionary_size)
{
	int count = header->count - header->null_count;
	uint32 *codes = parquet_buffer_array(&decoder->values, header->count * sizeof(uint32));
	int width = parquet_take_byte(in);
	uint32 last = dictionary_size - 1;
	uint32 signs = 0;

	if (width > 32 || dictionary_size == 0)
		parquet_corrupt("A page has invalid dictionary codes.");
	rle_decode(in, codes, count, width);

	/* Unless the width rules it out, look for a code past the last, by way of a sign bit. */
	if ((UINT64CONST(1) << width) > dictionary_size)
	{
#pragma GCC unroll 4
		for (int i = 0; i < count; i++)
			signs |= (last - codes[i]) | codes[i];
	}
	if ((int32) signs < 0)
		parquet_corrupt("A page has a code that is not in its dictionary.");
	return codes;
}

/* Decodes a page's definition levels, by way of the buffer that its values will overwrite. */
static const uint8 *
decode_nulls(ParquetDecoder *decoder, const ParquetPageHeader *header, ParquetInput *in)
{
	int count = header->count;
	uint32 *levels = parquet_buffer_array(&decoder->values, count * sizeof(uint32));
	uint8 *nulls = parquet_buffer_array(&decoder->nulls, count);
	uint32 present = 0;

	rle_decode(in, levels, count, 1);
	for (int i = 0; i < count; i++)
	{
		nulls[i] = levels[i] ^ 1;
		present += levels[i];
	}
	if (present != count - header->null_count)
		parquet_corrupt("A page does not have as many NULLs as its header says.");
	return nulls;
}

/*
 * Moves entries of a constant size from the front of their array to their rows, last first.  To
 * save a branch, a NULL row takes the next row's entry; the caller puts one after the last.
 */
static pg_attribute_always_inline void
spread_sized(char *entries, const uint8 *nulls, Size rows, Size present, Size size)
{
	while (rows-- > 0)
	{
		present -= nulls[rows] ^ 1;
		memmove(entries + rows * size, entries + present * size, size);
	}
}

/* Moves the values or the codes of a page with NULLs to their rows. */
static void
spread_entries(const FuseVector *vector, char *entries, int present, Size size)
{
	if (vector->rep == FUSE_REP_BYTES && vector->codes == NULL)
		((FuseBytes *) entries)[present] = (FuseBytes){entries, 0};
	else
		memset(entries + present * size, 0, size);

	if (size == 1)
		spread_sized(entries, vector->nulls, vector->count, present, 1);
	else if (size == 4)
		spread_sized(entries, vector->nulls, vector->count, present, 4);
	else if (size == 8)
		spread_sized(entries, vector->nulls, vector->count, present, 8);
	else
	{
		Assert(size == 16);
		spread_sized(entries, vector->nulls, vector->count, present, 16);
	}
}

/* Decodes a data page. */
void
parquet_decode_page(ParquetDecoder *decoder, const ParquetColumn *column, int group,
					const ParquetPageLocation *location, int dictionary_size, Size read_ahead)
{
	const ParquetField *field = &column->footer->fields[column->column];
	const ParquetChunk *chunk = column_chunk(column, group);
	ParquetExtent page = {location->offset, location->len};
	int64 following = chunk->pages.offset + chunk->pages.len - (page.offset + page.len);
	ParquetInput in = fetch_page(decoder, column->source, page, Min(following, read_ahead));
	FuseVector *vector = &decoder->vector;
	ParquetPageHeader header;
	ParquetInput levels;

	open_page(decoder, chunk->codec, in, &header, &levels, &in);
	if (header.type == PARQUET_DICTIONARY_PAGE || header.count != location->row_count ||
		(field->required && header.null_count > 0))
		parquet_corrupt("A page does not match the file's metadata.");

	begin_vector(decoder, field, header.count);
	if (header.null_count > 0)
		vector->nulls = decode_nulls(decoder, &header, &levels);

	if (header.encoding == PARQUET_RLE_DICTIONARY &&
		(header.null_count < header.count || dictionary_size > 0))
	{
		vector->codes = decode_codes(decoder, &header, &in, dictionary_size);
		vector->dictionary_size = dictionary_size;
	}
	else
		vector->values = decode_values(decoder, column, &header, &in);

	if (header.null_count > 0)
		spread_entries(vector, decoder->values.data, header.count - header.null_count,
					   vector->codes != NULL ? sizeof(uint32) : parquet_value_size(field));
}

/* Decodes a dictionary page. */
void
parquet_decode_dictionary(ParquetDecoder *decoder, const ParquetColumn *column, int group)
{
	const ParquetChunk *chunk = column_chunk(column, group);
	ParquetExtent page = {chunk->pages.offset, chunk->data_offset - chunk->pages.offset};
	ParquetPageHeader header;
	ParquetInput levels;
	ParquetInput in;

	if (!chunk->has_dictionary)
		parquet_corrupt("A chunk lacks its dictionary.");
	in = fetch_page(decoder, column->source, page, 0);
	open_page(decoder, chunk->codec, in, &header, &levels, &in);
	if (header.type != PARQUET_DICTIONARY_PAGE)
		parquet_corrupt("A chunk lacks its dictionary.");

	begin_vector(decoder, &column->footer->fields[column->column], header.count);
	decoder->vector.values = decode_values(decoder, column, &header, &in);
}

/* Reads the size of a dictionary without its entries. */
int
parquet_dictionary_size(const ParquetColumn *column, int group)
{
	const ParquetChunk *chunk = column_chunk(column, group);
	char bytes[MAX_DICTIONARY_HEADER_BYTES];
	Size len = Min(chunk->data_offset - chunk->pages.offset, sizeof(bytes));
	ParquetInput in = parquet_input(bytes, len);
	ParquetPageHeader header;

	if (!chunk->has_dictionary)
		return 0;
	column->source->read(column->source->arg, chunk->pages.offset, len, bytes);
	parquet_take_page_header(&in, &header);
	return header.count;
}
