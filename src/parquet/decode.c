/*
 * decode.c
 *		Reads, checks, decompresses and decodes one page.
 *
 * Neighbouring small pages are copied from the store together, into a buffer called the window.
 */
#include "postgres.h"

#include "parquet/bitpack.h"
#include "parquet/bitpack_avx2.h"
#include "parquet/crc.h"
#include "parquet/decode.h"
#include "parquet/delta.h"
#include "parquet/format.h"
#include "parquet/rle.h"
#include "parquet/signature.h"

/* Pages can be tiny, so a scan asks the source for several at once. */
#define WINDOW_BYTES (16 * 1024)

/* In a signed file each read repeats the last piece of the one before, so they are longer. */
#define SIGNED_WINDOW_BYTES (64 * 1024)

/* A vector store that straddles two cache lines takes twice as long. */
#define ENTRY_ALIGNMENT 64

/* The rows whose NULL flags fit a word, as bits. */
#define WORD_ROWS 64

/* Multiplying by this gathers the low bits of eight bytes in the top byte, the first highest. */
#define REVERSING_GATHER UINT64CONST(0x8040201008040201)

void
parquet_decoder_init(ParquetDecoder *decoder)
{
	decoder->window = (ParquetExtent){0};
	decoder->prefetched = decoder->upcoming = 0;
	parquet_buffer_init(&decoder->stored);
	parquet_buffer_init(&decoder->decompressed);
	parquet_buffer_init(&decoder->values);
	parquet_buffer_init(&decoder->nulls);
}

static const ParquetChunk *
column_chunk(const ParquetColumn *column, int group)
{
	return &column->footer->groups[group].chunks[column->column];
}

/* A page's stored bytes.  The caller expects to go on to the next "following" bytes. */
static ParquetInput
fetch_page(ParquetDecoder *decoder, const ParquetSource *source, ParquetExtent page,
		   int64 following)
{
	ParquetExtent *window = &decoder->window;

	if (page.offset < window->offset || page.offset + page.len > window->offset + window->len)
	{
		int64 span = source->trailer != NULL ? SIGNED_WINDOW_BYTES : WINDOW_BYTES;
		int64 extra = page.len < span / 2 ? Min(following, span) : 0;
		ParquetExtent wanted = {page.offset, page.len + extra};

		if (source->trailer != NULL)
		{
			wanted = parquet_whole_pieces(source, wanted);
			extra = wanted.offset + wanted.len - (page.offset + page.len);
		}
		if (page.offset < window->offset)
			decoder->prefetched = 0;
		window->len = 0; /* in case the read fails */
		parquet_read_extent(source, wanted, &decoder->stored);
		*window = wanted;
		decoder->upcoming = following > extra ? source->upcoming : 0;
		if (following > extra)
			decoder->prefetched =
				source->prefetch(source->arg, wanted.offset + wanted.len,
								 page.offset + page.len + following, decoder->prefetched);
	}
	return parquet_input(decoder->stored.data + (page.offset - window->offset), page.len);
}

/* Finds the levels and the uncompressed values in a page's body. */
static inline void
open_body(ParquetDecoder *decoder, ParquetCodec codec, const ParquetPageHeader *header,
		  const char *body, ParquetInput *levels, ParquetInput *values)
{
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

/* Checks a page in the window, header and body, unless the window has matched a signature. */
static void
check_page(const ParquetDecoder *decoder, const ParquetSource *source, ParquetInput in,
		   uint32 checksum)
{
	/* Each page of the window fetches its counterpart in the next. */
	uintptr_t upcoming = decoder->upcoming != 0
							 ? decoder->upcoming + (in.next - decoder->stored.data)
							 : (uintptr_t) in.next;

	if (source->trailer == NULL &&
		parquet_crc32_prefetching(0, in.next, parquet_remaining(&in), upcoming) != checksum)
		source->damaged(source->arg, "A page does not match its checksum.");
}

/* Reads a checked page's header, and opens its body. */
static void
open_page(ParquetDecoder *decoder, ParquetCodec codec, ParquetInput in, ParquetPageHeader *header,
		  ParquetInput *levels, ParquetInput *values)
{
	const char *body;

	parquet_take_page_header(&in, header);
	if (header->uncompressed_len > parquet_decompress_bound(codec, header->stored_len))
		parquet_corrupt("A page claims more bytes than it can decompress to.");
	body = parquet_take(&in, header->stored_len);
	open_body(decoder, codec, header, body, levels, values);

	decoder->encoding = header->encoding;
	decoder->stored_values = (ParquetExtent){0};
	if (values->next == body + header->levels_len)
		decoder->stored_values =
			(ParquetExtent){decoder->window.offset + (values->next - decoder->stored.data),
							parquet_remaining(values)};
}

/* Starts the decoder's vector afresh. */
static void
begin_vector(ParquetDecoder *decoder, const ParquetField *field, int count)
{
	decoder->vector =
		(FuseVector){.rep = parquet_field_rep(field), .scale = field->scale, .count = count};
}

/* Room for the values or codes of a page. */
static void *
allocate_entries(ParquetDecoder *decoder, Size len)
{
	char *start = parquet_buffer_array(&decoder->values, len + ENTRY_ALIGNMENT);

	return start + (TYPEALIGN(ENTRY_ALIGNMENT, start) - (uintptr_t) start);
}

/* Decodes a page's values to the front of an array with an entry for each row. */
static void *
decode_values(ParquetDecoder *decoder, const ParquetField *field, ParquetConvert convert,
			  const ParquetPageHeader *header, ParquetInput *in)
{
	int count = header->count - header->null_count;
	void *values = allocate_entries(decoder, header->count * parquet_value_size(field));

	if (count > 0)
	{
		parquet_decode(header->encoding, field, in, values, count);
		if (convert != NULL)
			convert(values, count);
	}
	return values;
}

/* Likewise for dictionary codes. */
static uint32 *
decode_codes(ParquetDecoder *decoder, const ParquetPageHeader *header, ParquetInput *in,
			 int dictionary_size)
{
	int count = header->count - header->null_count;
	uint32 *codes = allocate_entries(decoder, header->count * sizeof(uint32));
	int width = count > 0 ? parquet_take_byte(in) : 0;

	if (width > 32 || dictionary_size == 0)
		parquet_corrupt("A page has invalid dictionary codes.");
	if (rle_decode(in, codes, count, width) >= (uint32) dictionary_size)
		parquet_corrupt("A page has a code that is not in its dictionary.");
	return codes;
}

/* Unpacks levels of the deprecated BIT_PACKED encoding, which fills bytes from the top. */
static void
unpack_old_levels(ParquetInput *in, uint8 *levels, int count)
{
	const uint8 *bits = (const uint8 *) parquet_take(in, bitpack_groups(count));

	for (int i = 0; i < count; i++)
		levels[i] = bits[i / 8] >> (7 - i % 8) & 1;
}

/*
 * Decodes definition levels to the vector's NULL flags, and returns how many are set.  The padding
 * reads as NULLs, up to a whole word of rows.
 */
static int
decode_nulls(ParquetDecoder *decoder, ParquetEncoding encoding, ParquetInput *in)
{
	int count = decoder->vector.count;
	uint8 *nulls = parquet_buffer_array(&decoder->nulls, count + WORD_ROWS);
	int present = 0;

	if (encoding == PARQUET_RLE)
		rle_decode_bools(in, nulls, count);
	else if (encoding == PARQUET_BIT_PACKED)
		unpack_old_levels(in, nulls, count);
	else
		parquet_unsupported(psprintf("levels in encoding %d", (int) encoding));

	for (int i = 0; i < count; i++)
	{
		present += nulls[i];
		nulls[i] ^= 1;
	}
	memset(nulls + count, 1, WORD_ROWS);
	decoder->vector.nulls = present < count ? nulls : NULL;
	return count - present;
}

/*
 * Moves entries of a constant size from the front of their array to their rows, last first.  To
 * save a branch, a NULL row takes the next row's entry, or else the filler.
 */
static pg_attribute_always_inline void
spread_dense(char *entries, const uint8 *nulls, Size rows, Size present, const char *filler,
			 Size size)
{
	memcpy(entries + present * size, filler, size);
	while (rows-- > 0)
	{
		present -= nulls[rows] ^ 1;
		memmove(entries + rows * size, entries + present * size, size);
	}
}

/* Likewise, but visits only the rows that are not NULL.  The others keep what they had. */
static pg_attribute_always_inline void
spread_sparse(char *entries, const uint8 *nulls, Size rows, Size present, const char *filler,
			  Size size)
{
#pragma GCC unroll 4
	for (Size row = present; row < rows; row++)
		memcpy(entries + row * size, filler, size);

	for (Size first = TYPEALIGN(WORD_ROWS, rows); first > 0;)
	{
		uint64 bits = 0; /* the last row's is the lowest */

		first -= WORD_ROWS;
		for (int i = 0; i < WORD_ROWS; i += BITPACK_GROUP)
			bits = bits << BITPACK_GROUP |
				   parquet_load64((const char *) nulls + first + i) * REVERSING_GATHER >> 56;
		for (bits = ~bits; bits != 0; bits &= bits - 1)
		{
			Size row = first + WORD_ROWS - 1 - pg_rightmost_one_pos64(bits);

			memmove(entries + row * size, entries + --present * size, size);
		}
	}
}

#ifdef __x86_64__

/*
 * Does what spread_dense() does to entries of 4 or 8 bytes, a register at a time.  A row's entry is as far
 * into the register as there are rows with a value before it, which one product adds up.
 */
static BITPACK_AVX2 void
spread_avx2(char *entries, const uint8 *nulls, Size rows, Size present, Size size)
{
	Size step = sizeof(__m256i) / size;
	uint64 ones = UINT64CONST(0x0101010101010101) >> (64 - 8 * step);

	memset(entries + present * size, 0, size);
	for (Size first = TYPEALIGN(step, rows); first > 0;)
	{
		uint64 values = ~parquet_load64((const char *) nulls + (first -= step)) & ones;
		uint64 sums = values * ones;
		__m128i before = _mm_cvtsi64_si128((int64) (sums - values));
		__m256i lanes = _mm256_cvtepu8_epi32(before);

		if (size == sizeof(uint64))
		{
			__m256i low = _mm256_slli_epi64(_mm256_cvtepu8_epi64(before), 1);

			lanes = _mm256_or_si256(_mm256_or_si256(low, _mm256_slli_epi64(low, 32)),
									_mm256_set1_epi64x(INT64CONST(1) << 32));
		}
		present -= (uint8) (sums >> (8 * step - 8));
		_mm256_storeu_si256((__m256i *) (entries + first * size),
							_mm256_permutevar8x32_epi32(
								_mm256_loadu_si256((__m256i *) (entries + present * size)), lanes));
	}
}

#endif

/* The body of spread_entries(), for a constant size. */
static pg_attribute_always_inline void
spread_sized(const FuseVector *vector, char *entries, int present, Size size)
{
	char filler[sizeof(FuseBytes)] = {0};

#ifdef __x86_64__
	if ((size == sizeof(uint32) || size == sizeof(uint64)) && __builtin_cpu_supports("avx2"))
	{
		spread_avx2(entries, vector->nulls, vector->count, present, size);
		return;
	}
#endif
	if (vector->rep == FUSE_REP_BYTES && vector->codes == NULL)
		memcpy(filler, &(FuseBytes){entries, 0}, sizeof(FuseBytes));
	if (present < vector->count / 2)
		spread_sparse(entries, vector->nulls, vector->count, present, filler, size);
	else
		spread_dense(entries, vector->nulls, vector->count, present, filler, size);
}

/* Moves the values or the codes of a page with NULLs to their rows. */
static void
spread_entries(const FuseVector *vector, int present, Size value_size)
{
	void *values = unconstify(void *, vector->values);

	if (vector->codes != NULL)
		spread_sized(vector, (char *) unconstify(uint32 *, vector->codes), present, sizeof(uint32));
	else if (value_size == 1)
		spread_sized(vector, values, present, 1);
	else if (value_size == 4)
		spread_sized(vector, values, present, 4);
	else if (value_size == 8)
		spread_sized(vector, values, present, 8);
	else
	{
		Assert(value_size == 16);
		spread_sized(vector, values, present, 16);
	}
}

/* Decodes the values or the codes of a page whose NULLs are known. */
static pg_attribute_always_inline void
decode_entries(ParquetDecoder *decoder, const ParquetField *field, ParquetConvert convert,
			   const ParquetPageHeader *header, ParquetInput *in, int dictionary_size)
{
	FuseVector *vector = &decoder->vector;

	if (header->encoding == PARQUET_RLE_DICTIONARY &&
		(header->null_count < header->count || dictionary_size > 0))
	{
		vector->codes = decode_codes(decoder, header, in, dictionary_size);
		vector->dictionary_size = dictionary_size;
	}
	else
		vector->values = decode_values(decoder, field, convert, header, in);

	if (header->null_count > 0)
		spread_entries(vector, header->count - header->null_count, parquet_value_size(field));
}

void
parquet_decode_page(ParquetDecoder *decoder, const ParquetColumn *column, int group,
					const ParquetPageLocation *location, int dictionary_size, bool in_order)
{
	const ParquetField *field = &column->footer->fields[column->column];
	const ParquetChunk *chunk = column_chunk(column, group);
	ParquetExtent page = {location->offset, location->len};
	int64 following = chunk->pages.offset + chunk->pages.len - (page.offset + page.len);
	ParquetInput in = fetch_page(decoder, column->source, page, in_order ? following : 0);
	ParquetPageHeader header;
	ParquetInput levels;

	check_page(decoder, column->source, in, location->checksum);
	open_page(decoder, chunk->codec, in, &header, &levels, &in);
	if (header.type != PARQUET_DATA_PAGE_V2 || header.repetitions_len > 0 ||
		header.count != location->row_count || header.count > FUSE_BATCH_ROWS ||
		(field->required && header.null_count > 0))
		parquet_corrupt("A page does not match the file's metadata.");

	/* These decode into memory that would not last as long as the decoder's page. */
	if (header.encoding == PARQUET_DELTA_BYTE_ARRAY ||
		(header.encoding == PARQUET_BYTE_STREAM_SPLIT &&
		 parquet_field_rep(field) == FUSE_REP_BYTES))
		parquet_corrupt("A page has an encoding that no block uses.");

	begin_vector(decoder, field, header.count);
	if (header.null_count > 0 && decode_nulls(decoder, PARQUET_RLE, &levels) != header.null_count)
		parquet_corrupt("A page does not have as many NULLs as its header says.");
	decode_entries(decoder, field, column->convert, &header, &in, dictionary_size);
}

/* The bytes that a foreign page takes once decoded, as far as its header tells. */
static int64
decoded_size(const ParquetField *field, const ParquetPageHeader *header, int dictionary_size)
{
	bool coded = header->encoding == PARQUET_RLE_DICTIONARY && dictionary_size > 0;
	int64 row_size = (int64) (coded ? sizeof(uint32) : parquet_value_size(field));

	/* Each row has a NULL flag too. */
	return header->uncompressed_len + header->count * (row_size + 1);
}

static int64
shared_size(ParquetDecoder *decoder, ParquetInput in, int count)
{
	uint32 *prefixes = allocate_entries(decoder, count * sizeof(uint32));
	int64 total = 0;

	delta_decode(&in, prefixes, count, sizeof(uint32));
	for (int i = 0; i < count; i++)
		total += prefixes[i];
	return total;
}

/* Refuses a page that needs more memory than there is for it. */
static void
check_room(int64 size, int64 room)
{
	if (size > room)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("Parquet page needs too much memory"),
						errdetail("It takes %lld bytes once decoded, and this file has %lld left.",
								  (long long) size, (long long) room),
						errhint("Write the file with smaller pages or row groups, or without "
								"compression.")));
}

/* Checks a dictionary's header.  Nothing else bounds its count, which decides what is allocated. */
static void
check_dictionary(const ParquetPageHeader *header, const ParquetInput *values)
{
	if (header->encoding != PARQUET_PLAIN ||
		bitpack_groups(header->count) > parquet_remaining(values))
		parquet_corrupt("A dictionary does not match its header.");
}

/* Decodes a foreign page, whose header it brings to the form of ours. */
void
parquet_decode_foreign(ParquetDecoder *decoder, const ParquetField *field, ParquetCodec codec,
					   ParquetPageHeader *header, const char *body, int dictionary_size, int64 room)
{
	bool is_dictionary = header->type == PARQUET_DICTIONARY_PAGE;
	int64 size;
	ParquetInput levels;
	ParquetInput in;

	/* Older versions of Arrow compressed pages that they marked as not compressed. */
	header->compressed |= header->stored_len != header->uncompressed_len;
	if (header->encoding == PARQUET_PLAIN_DICTIONARY)
		header->encoding = is_dictionary ? PARQUET_PLAIN : PARQUET_RLE_DICTIONARY;

	size = decoded_size(field, header, dictionary_size);
	check_room(size, room);
	if (header->has_crc && parquet_crc32(0, body, header->stored_len) != header->crc)
		parquet_corrupt("A page does not match its checksum.");
	open_body(decoder, codec, header, body, &levels, &in);
	begin_vector(decoder, field, header->count);
	parquet_take(&levels, header->repetitions_len);

	if (is_dictionary || field->required)
		header->null_count = 0;
	else if (header->type == PARQUET_DATA_PAGE_V1 && header->levels_encoding != PARQUET_RLE)
		header->null_count = decode_nulls(decoder, header->levels_encoding, &in);
	else
	{
		if (header->type == PARQUET_DATA_PAGE_V1)
			levels = parquet_take_sized(&in);
		header->null_count = decode_nulls(decoder, PARQUET_RLE, &levels);
	}

	if (is_dictionary)
		check_dictionary(header, &in);
	if (header->encoding == PARQUET_DELTA_BYTE_ARRAY && header->null_count < header->count)
		check_room(size + shared_size(decoder, in, header->count - header->null_count), room);
	decode_entries(decoder, field, NULL, header, &in, dictionary_size);
}

void
parquet_decode_dictionary(ParquetDecoder *decoder, const ParquetColumn *column, int group)
{
	const ParquetField *field = &column->footer->fields[column->column];
	const ParquetChunk *chunk = column_chunk(column, group);
	ParquetExtent page = {chunk->pages.offset, chunk->data_offset - chunk->pages.offset};
	ParquetPageHeader header;
	ParquetInput levels;
	ParquetInput in;

	if (!chunk->has_dictionary)
		parquet_corrupt("A chunk lacks its dictionary.");
	in = fetch_page(decoder, column->source, page, 0);
	check_page(decoder, column->source, in, chunk->dictionary_checksum);
	open_page(decoder, chunk->codec, in, &header, &levels, &in);
	if (header.type != PARQUET_DICTIONARY_PAGE)
		parquet_corrupt("A chunk lacks its dictionary.");
	check_dictionary(&header, &in);

	begin_vector(decoder, field, header.count);
	decoder->vector.values = decode_values(decoder, field, column->convert, &header, &in);
}
