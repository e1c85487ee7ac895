/*
 * filter.c
 *		Decides whether a chunk's bloom filter pays, and builds it.
 *
 * A filter takes about ten bits for each distinct value, which is often half as much as the values
 * do.  It repays that only if the column is searched by equality, and nothing else rules the chunk
 * out as well.
 *
 * The second can be seen: a small dictionary lists the values, and bounds describe integers that
 * ascend or leave few gaps.  The first is a guess, unless the caller knows.  We take a column for a
 * key unless its values look like measures or like free text.  A wrong guess costs a search only the
 * time to read that column.  Small chunks are given the benefit of the doubt.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "parquet/bloom.h"
#include "parquet/write/filter.h"

/* The lowest rate of false positives at which a full group of distinct values fits 128 kB. */
#define LARGE_GROUP_FPP 0.008

/* Small groups come in greater numbers, and each can be a false positive. */
#define SMALL_GROUP_FPP 0.001
#define SMALL_GROUP_ROWS 16384

/* Values recur if one in so many at a chunk's end is also in its first half. */
#define RECURRING_ONE_IN 16

/* A smaller dictionary is as quick to ask as a filter. */
#define MIN_FILTERED_DICTIONARY_BYTES (32 * 1024)

/* A chunk counts as sorted if enough samples, this far apart, ascend. */
#define SORTED_STRIDE 512
#define MIN_SORTED_SAMPLES 64

/* Integers that recur are a measure if their range is at most this many times their number. */
#define MAX_MEASURE_SPREAD 32

#define TEXT_SAMPLES 256

/* The longest that keys of differing lengths are, on average. */
#define MAX_KEY_BYTES 32

double
parquet_filter_rate(int rows)
{
	return rows <= SMALL_GROUP_ROWS ? SMALL_GROUP_FPP : LARGE_GROUP_FPP;
}

static bool
has_integers(const ParquetWrittenChunk *chunk)
{
	return chunk->field->type == PARQUET_INT32 || chunk->field->type == PARQUET_INT64;
}

static inline int64
integer_at(const ParquetWrittenChunk *chunk, int index)
{
	return chunk->field->type == PARQUET_INT32 ? ((const int32 *) chunk->values)[index]
											   : ((const int64 *) chunk->values)[index];
}

static uint64
least_integer(const ParquetWrittenChunk *chunk)
{
	return chunk->field->type == PARQUET_INT32 ? chunk->stats->min.i32 : chunk->stats->min.i64;
}

/* The distance between the bounds. */
static uint64
integer_span(const ParquetWrittenChunk *chunk)
{
	return (chunk->field->type == PARQUET_INT32 ? chunk->stats->max.i32 : chunk->stats->max.i64) -
		   least_integer(chunk);
}

/* Do integers ascend, so that bounds narrow a search to a page or two? */
static bool
looks_sorted(const ParquetWrittenChunk *chunk)
{
	int64 previous = PG_INT64_MIN;
	int samples = 0;

	for (int i = 0; i < chunk->value_count; i += SORTED_STRIDE)
	{
		int64 value = integer_at(chunk, i);

		if (value < previous)
			return false;
		samples += value > previous;
		previous = value;
	}
	return samples >= MIN_SORTED_SAMPLES;
}

/* Does the chunk hold most of the integers between its bounds? */
static bool
fills_its_range(const ParquetWrittenChunk *chunk)
{
	uint64 least = least_integer(chunk);
	uint64 span = integer_span(chunk);
	ParquetWrittenChunk unaliased = *chunk; /* by the stores below */
	uint64 distinct = 0;
	bool *present;

	if (span / 2 >= chunk->value_count)
		return false;
	if (chunk->entries != NULL)
		return chunk->entry_count > span / 2 + 1;

	present = palloc0(span + 1);
	for (int i = 0; i < unaliased.value_count; i++)
		present[integer_at(&unaliased, i) - least] = true;
	for (uint64 i = 0; i <= span; i++)
		distinct += present[i];
	return distinct > span / 2 + 1;
}

/* Are byte arrays of differing lengths, and either long or mostly of several words? */
static bool
looks_like_text(const ParquetWrittenChunk *chunk)
{
	const FuseBytes *values = chunk->values;
	bool lengths_differ = false;
	uint64 bytes = 0;
	int spaced = 0;

	for (int64 i = 0; i < TEXT_SAMPLES; i++)
	{
		FuseBytes value = values[i * chunk->value_count / TEXT_SAMPLES];

		lengths_differ |= value.len != values[0].len;
		bytes += value.len;
		spaced += value.len > 0 && memchr(value.data, ' ', value.len) != NULL;
	}
	return lengths_differ && (bytes > MAX_KEY_BYTES * TEXT_SAMPLES || spaced > TEXT_SAMPLES / 2);
}

/* Are the values floats, decimals with a fraction, or free text? */
static bool
is_unlike_key(const ParquetWrittenChunk *chunk)
{
	const ParquetField *field = chunk->field;

	if (field->logical == PARQUET_LOGICAL_DECIMAL)
		return field->scale > 0;
	return field->type == PARQUET_FLOAT || field->type == PARQUET_DOUBLE ||
		   (field->type == PARQUET_BYTE_ARRAY && looks_like_text(chunk));
}

/*
 * Do many values of the last quarter occur in the first half too?  Then they are likely to be in many
 * other chunks.  The gap leaves out values that only repeat nearby, and each value counts once, so that
 * a frequent default doesn't speak for the rest.
 */
static bool
values_recur(const uint64 *hashes, int count)
{
	uint64 mask = pg_nextpower2_64((uint64) count * 4) - 1;
	uint8 *bitmap = palloc0(mask / 8 + 1);
	int tested = count / 4;
	double by_chance;
	int found = 0;

	for (int i = 0; i < count / 2; i++)
		bitmap[(hashes[i] & mask) / 8] |= 1 << (hashes[i] % 8);
	by_chance = (double) tested * pg_popcount((char *) bitmap, mask / 8 + 1) / mask;
	for (int i = count - tested; i < count; i++)
	{
		uint8 *byte = &bitmap[(hashes[i] & mask) / 8];

		found += *byte >> (hashes[i] % 8) & 1;
		*byte &= ~(1 << (hashes[i] % 8));
	}
	pfree(bitmap);
	return found - by_chance > (double) tested / RECURRING_ONE_IN;
}

FuseBytes
parquet_filter_build(const ParquetWrittenChunk *chunk, ParquetSearch search)
{
	FuseRep rep = parquet_field_rep(chunk->field);
	bool is_large = chunk->value_count >= PARQUET_LARGE_CHUNK;
	bool guesses = search == PARQUET_PERHAPS_SEARCHED && chunk->rows >= PARQUET_LARGE_CHUNK;
	bool has_dictionary = chunk->entries != NULL;
	int count = has_dictionary ? chunk->entry_count : chunk->value_count;
	FuseBytes none = {0};
	uint64 *hashes;

	if (search == PARQUET_NEVER_SEARCHED || rep == FUSE_REP_BOOL || count == 0 ||
		(has_dictionary && chunk->dictionary_bytes < MIN_FILTERED_DICTIONARY_BYTES) ||
		(guesses && is_unlike_key(chunk)) ||
		(is_large && has_integers(chunk) && (looks_sorted(chunk) || fills_its_range(chunk))))
		return none;

	hashes = palloc(count * sizeof(uint64));
	parquet_bloom_hash_all(rep, has_dictionary ? chunk->entries : chunk->values, count, hashes);
	if (guesses && is_large && !has_dictionary && has_integers(chunk) &&
		integer_span(chunk) / MAX_MEASURE_SPREAD < count && values_recur(hashes, count))
		return none;
	return parquet_bloom_build(hashes, count, parquet_filter_rate(chunk->rows));
}
