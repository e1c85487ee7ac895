/*
 * encoding.c
 *		Lists the value encodings in one table, and implements the simple ones.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "parquet/bitpack.h"
#include "parquet/delta.h"
#include "parquet/encoding.h"
#include "parquet/rle.h"

#define REP(name) (1 << FUSE_REP_##name)
#define INTEGER_REPS (REP(INT32) | REP(INT64) | REP(DECIMAL64))
#define FLOAT_REPS (REP(FLOAT4) | REP(FLOAT8))

/* How one encoding stores some of the representations.  "encode" is NULL if we only read it. */
typedef struct EncodingMethods
{
	ParquetEncoding encoding;
	uint32 reps;
	void (*encode)(const ParquetField *field, const void *values, int count, ParquetBuffer *out);
	void (*decode)(const ParquetField *field, ParquetInput *in, void *values, int count);
} EncodingMethods;

Size
parquet_value_size(const ParquetField *field)
{
	return fuse_rep_width(parquet_field_rep(field));
}

void
parquet_swap_decimal(const void *source, void *dest)
{
	uint64 halves[2] = {pg_bswap64(parquet_load64((const char *) source + 8)),
						pg_bswap64(parquet_load64(source))};

	memcpy(dest, halves, sizeof(halves));
}

/* PLAIN booleans take a bit each. */
static void
encode_bools(const ParquetField *field, const void *values, int count, ParquetBuffer *out)
{
	bitpack_put_bools(out, values, count);
}

static void
decode_bools(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	bitpack_unpack_bools(parquet_take(in, bitpack_groups(count)), values, count);
}

/* RLE booleans are runs, after their length. */
static void
decode_bool_runs(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	ParquetInput runs = parquet_take_sized(in);

	rle_decode_bools(&runs, values, count);
}

/* PLAIN numbers are as in memory. */
static void
encode_numbers(const ParquetField *field, const void *values, int count, ParquetBuffer *out)
{
	parquet_put(out, values, count * parquet_value_size(field));
}

static void
decode_numbers(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	Size len = count * parquet_value_size(field);

	memcpy(values, parquet_take(in, len), len);
}

/* PLAIN 128-bit decimals are big-endian. */
static void
encode_decimals(const ParquetField *field, const void *values, int count, ParquetBuffer *out)
{
	char *dest = parquet_buffer_reserve(out, count * sizeof(int128));

	for (int i = 0; i < count; i++)
		parquet_swap_decimal((const int128 *) values + i, dest + i * sizeof(int128));
	out->len += count * sizeof(int128);
}

static void
decode_decimals(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	const char *source = parquet_take(in, count * sizeof(int128));

	for (int i = 0; i < count; i++)
		parquet_swap_decimal(source + i * sizeof(int128), (int128 *) values + i);
}

/* PLAIN byte arrays each follow their length, unless that is fixed. */
static void
encode_bytes(const ParquetField *field, const void *values, int count, ParquetBuffer *out)
{
	const FuseBytes *bytes = values;

	for (int i = 0; i < count; i++)
	{
		if (field->type == PARQUET_BYTE_ARRAY)
			parquet_put(out, &bytes[i].len, sizeof(uint32));
		else
			Assert(bytes[i].len == field->type_length);
		parquet_put(out, bytes[i].data, bytes[i].len);
	}
}

static void
decode_bytes(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	FuseBytes *bytes = values;
	ParquetInput rest = *in;
	bool fixed = field->type == PARQUET_FIXED_LEN_BYTE_ARRAY;
	uint32 len = field->type_length;

	for (int i = 0; i < count; i++)
	{
		if (!fixed)
			len = parquet_load32(parquet_take(&rest, sizeof(uint32)));
		bytes[i].data = parquet_take(&rest, len);
		bytes[i].len = len;
	}
	*in = rest;
}

static void
encode_deltas(const ParquetField *field, const void *values, int count, ParquetBuffer *out)
{
	delta_encode(out, values, count, parquet_value_size(field));
}

static void
decode_deltas(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	delta_decode(in, values, count, parquet_value_size(field));
}

/* DELTA_LENGTH_BYTE_ARRAY has all of the lengths, as deltas, and then all of the bytes. */
static void
encode_delta_lengths(const ParquetField *field, const void *values, int count, ParquetBuffer *out)
{
	const FuseBytes *bytes = values;
	uint32 *lengths = palloc(count * sizeof(uint32));
	Size total = 0;
	char *dest;

	for (int i = 0; i < count; i++)
		total += lengths[i] = bytes[i].len;
	delta_encode(out, lengths, count, sizeof(uint32));
	pfree(lengths);

	/* Values that lie one after another are copied together. */
	dest = parquet_buffer_reserve(out, total);
	for (int i = 0; i < count;)
	{
		const char *start = bytes[i].data;
		Size len = bytes[i].len;

		parquet_prefetch_bytes(bytes, i, count);
		for (i++; i < count && bytes[i].data == start + len; i++)
			len += bytes[i].len;
		memcpy(dest, start, len);
		dest += len;
	}
	out->len += total;
}

static void
take_delta_lengths(ParquetInput *in, void *values, int count)
{
	FuseBytes *bytes = values;
	uint64 total = 0;
	const char *start;

	/* The lengths wait at the end of the array, where each is read before it is overwritten. */
	char *lengths = (char *) (bytes + count) - count * sizeof(uint32);

	delta_decode(in, lengths, count, sizeof(uint32));

	start = in->next;
	for (int i = 0; i < count; i++)
	{
		uint32 len = parquet_load32(lengths + i * sizeof(uint32));

		bytes[i].data = start + total;
		bytes[i].len = len;
		total += len;
	}
	parquet_take(in, total);
}

/* Insists that byte arrays have the field's length, if that is fixed. */
static void
check_lengths(const ParquetField *field, const FuseBytes *bytes, int count)
{
	for (int i = 0; field->type == PARQUET_FIXED_LEN_BYTE_ARRAY && i < count; i++)
		if (bytes[i].len != field->type_length)
			parquet_corrupt("A value does not have its column's fixed length.");
}

static void
decode_delta_lengths(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	take_delta_lengths(in, values, count);
	check_lengths(field, values, count);
}

/* DELTA_BYTE_ARRAY has how much each value shares with the last, and then the rest as above. */
static void
decode_prefixed(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	FuseBytes *bytes = values;
	uint32 *prefixes = palloc(count * sizeof(uint32) + PARQUET_PADDING);
	uint64 total = 0;
	uint64 last_len = 0;
	char *dest;

	delta_decode(in, prefixes, count, sizeof(uint32));
	take_delta_lengths(in, values, count);
	for (int i = 0; i < count; i++)
	{
		if (prefixes[i] > last_len)
			parquet_corrupt("A value has a prefix that is longer than the value before it.");
		last_len = (uint64) prefixes[i] + bytes[i].len;
		total += last_len;
	}
	if (total > PARQUET_MAX_PAGE_BYTES)
		parquet_past_limit("bytes in a page", PARQUET_MAX_PAGE_BYTES);

	dest = MemoryContextAllocHuge(CurrentMemoryContext, total + PARQUET_PADDING);
	for (int i = 0; i < count; dest += bytes[i++].len)
	{
		if (i > 0)
			memcpy(dest, bytes[i - 1].data, prefixes[i]);
		memcpy(dest + prefixes[i], bytes[i].data, bytes[i].len);
		bytes[i] = (FuseBytes){dest, prefixes[i] + bytes[i].len};
	}
	pfree(prefixes);
	check_lengths(field, bytes, count);
}

/* BYTE_STREAM_SPLIT has the first byte of every value, then the second, and so on. */
static pg_attribute_always_inline void
split_streams(const char *restrict values, char *restrict streams, Size count, Size size)
{
	for (Size byte = 0; byte < size; byte++)
		for (Size i = 0; i < count; i++)
			streams[byte * count + i] = values[i * size + byte];
}

static pg_attribute_always_inline void
join_streams(const char *restrict streams, char *restrict values, Size count, Size size)
{
	for (Size i = 0; i < count; i++)
		for (Size byte = 0; byte < size; byte++)
			values[i * size + byte] = streams[byte * count + i];
}

static void
encode_split(const ParquetField *field, const void *values, int count, ParquetBuffer *out)
{
	Size size = parquet_value_size(field);
	char *streams = parquet_buffer_reserve(out, count * size);

	if (size == 4)
		split_streams(values, streams, count, 4);
	else
		split_streams(values, streams, count, 8);
	out->len += count * size;
}

/* Consumes the streams.  Only the page's length says where each starts, so none may be left. */
static const char *
take_streams(ParquetInput *in, Size len)
{
	if (parquet_remaining(in) != len)
		parquet_corrupt("A page's byte streams do not match its number of values.");
	return parquet_take(in, len);
}

static void
decode_split(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	Size size = parquet_value_size(field);
	const char *streams = take_streams(in, count * size);

	if (size == 4)
		join_streams(streams, values, count, 4);
	else
		join_streams(streams, values, count, 8);
}

static void
decode_split_bytes(const ParquetField *field, ParquetInput *in, void *values, int count)
{
	Size len = (Size) count * field->type_length;
	const char *streams = take_streams(in, len);
	char *joined = MemoryContextAllocHuge(CurrentMemoryContext, len + PARQUET_PADDING);
	ParquetInput plain = parquet_input(joined, len);

	if (field->type != PARQUET_FIXED_LEN_BYTE_ARRAY)
		parquet_corrupt("A page of variable-length values has byte streams.");
	join_streams(streams, joined, count, field->type_length);
	decode_bytes(field, &plain, values, count);
}

static const EncodingMethods encodings[] = {
	{PARQUET_PLAIN, REP(BOOL), encode_bools, decode_bools},
	{PARQUET_PLAIN, INTEGER_REPS | FLOAT_REPS, encode_numbers, decode_numbers},
	{PARQUET_PLAIN, REP(DECIMAL128), encode_decimals, decode_decimals},
	{PARQUET_PLAIN, REP(BYTES), encode_bytes, decode_bytes},
	{PARQUET_DELTA_BINARY_PACKED, INTEGER_REPS, encode_deltas, decode_deltas},
	{PARQUET_DELTA_LENGTH_BYTE_ARRAY, REP(BYTES), encode_delta_lengths, decode_delta_lengths},
	{PARQUET_BYTE_STREAM_SPLIT, INTEGER_REPS | FLOAT_REPS, encode_split, decode_split},
	{PARQUET_BYTE_STREAM_SPLIT, REP(BYTES), NULL, decode_split_bytes},
	{PARQUET_DELTA_BYTE_ARRAY, REP(BYTES), NULL, decode_prefixed},
	{PARQUET_RLE, REP(BOOL), NULL, decode_bool_runs},
};

/* The entry for an encoding of the field's values. */
static const EncodingMethods *
encoding_methods(ParquetEncoding encoding, const ParquetField *field)
{
	uint32 rep = 1 << parquet_field_rep(field);

	for (int i = 0; i < lengthof(encodings); i++)
		if (encodings[i].encoding == encoding && (encodings[i].reps & rep) != 0)
			return &encodings[i];
	parquet_unsupported(psprintf("encoding %d of type %d", (int) encoding, (int) field->type));
}

void
parquet_encode(ParquetEncoding encoding, const ParquetField *field, const void *values, int count,
			   ParquetBuffer *out)
{
	encoding_methods(encoding, field)->encode(field, values, count, out);
}

void
parquet_decode(ParquetEncoding encoding, const ParquetField *field, ParquetInput *in, void *values,
			   int count)
{
	encoding_methods(encoding, field)->decode(field, in, values, count);
}
