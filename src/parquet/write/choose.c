/*
 * choose.c
 *		Chooses a chunk's encoding, which includes trying to build its dictionary.
 *
 * Size is weighed against the speed of a scan.  PLAIN is the cheapest to decode, so another direct
 * encoding must beat it clearly.  A dictionary lets filters and grouping work once for each
 * distinct value, so it wins even when it is somewhat larger.
 */
#include "postgres.h"

#include <math.h>
#include <xxhash.h>

#include "common/pg_prng.h"

#include "parquet/bitpack.h"
#include "parquet/statistics.h"
#include "parquet/write/choose.h"

/* The most that each may take, as a share of the size of what it competes with. */
#define DELTA_SHARE 0.8
#define ZSTD_DELTA_SHARE 0.95
#define SPLIT_SHARE 0.9
#define DICTIONARY_SHARE 1.25

/* Fetching one row decodes the whole dictionary. */
#define MAX_DICTIONARY_BYTES (1024 * 1024)
#define MAX_DICTIONARY_ENTRIES 65536

/* Sizes are estimated from windows that are spread over the chunk. */
#define TRIAL_WINDOWS 8
#define TRIAL_VALUES 513

/* Values drawn to see whether a long chunk has repeats at all. */
#define SAMPLE_VALUES 4096
#define MIN_SAMPLED_CHUNK (8 * SAMPLE_VALUES)

/* Values that collide more than this, on average, are not worth a dictionary's time. */
#define MAX_PROBES_PER_VALUE 8

/* Integers in a range below this are looked up by their distance from the least. */
#define MAX_DIRECT_SPAN 65536

/* The bits that choose a KnownAddress, and the misses that are forgiven while those fill. */
#define ADDRESS_BITS 10
#define FREE_ADDRESS_MISSES 256

#define SHORT_KEY 16
#define GOLDEN_RATIO UINT64CONST(0x9E3779B97F4A7C15)

/* How values are hashed and compared: by their bits, which keeps -0 and each NaN apart. */
typedef enum KeyKind
{
	KEY_32,
	KEY_64,
	KEY_128,
	KEY_BYTES
} KeyKind;

/* Equal byte arrays often share their bytes, and then the address tells the code. */
typedef struct KnownAddress
{
	const char *data;
	uint32 len;
	uint32 code;
} KnownAddress;

/* A dictionary that is being built.  Its limit is known, so it never grows. */
typedef struct KeyTable
{
	uint32 *slots; /* each is a code plus one */
	int bits;
	char *entries;
	int used;
	int max_entries;
	Size bytes;
	int64 probes_left;
} KeyTable;

static pg_attribute_always_inline Size
key_size(KeyKind kind)
{
	return kind == KEY_32 ? 4 : kind == KEY_64 ? 8 : kind == KEY_128 ? 16 : sizeof(FuseBytes);
}

/*
 * Two words that, with its length, tell a byte array of up to SHORT_KEY bytes from all others.  The
 * loads overlap, since branches on the length, like those of memcmp, are mostly mispredicted.
 */
static pg_attribute_always_inline void
short_key_words(const FuseBytes *key, uint64 words[2])
{
	const char *data = key->data;
	uint32 len = key->len;

	if (len >= 4)
	{
		uint32 step = len / 8 * 4;

		words[0] = parquet_load32(data) | (uint64) parquet_load32(data + step) << 32;
		words[1] = parquet_load32(data + len - 4) | (uint64) parquet_load32(data + len - 4 - step)
														<< 32;
	}
	else
	{
		words[0] = len == 0 ? 0 : (uint8) data[0] | (uint8) data[len / 2] << 8;
		words[1] = len == 0 ? 0 : (uint8) data[len - 1];
	}
}

/* Spreads a word over the high bits.  One multiplication would crowd some sequences together. */
static inline uint64
mix_word(uint64 word)
{
	word *= GOLDEN_RATIO;
	return (word ^ (word >> 32)) * GOLDEN_RATIO;
}

/* A hash whose high bits are good. */
static pg_attribute_always_inline uint64
key_hash(const char *key, KeyKind kind)
{
	const FuseBytes *bytes = (const FuseBytes *) key;
	uint64 words[2];

	if (kind == KEY_32 || kind == KEY_64)
		return mix_word(kind == KEY_32 ? parquet_load32(key) : parquet_load64(key));

	if (kind == KEY_128)
		memcpy(words, key, sizeof(words));
	else if (bytes->len <= SHORT_KEY)
		short_key_words(bytes, words);
	else
		return XXH3_64bits(bytes->data, bytes->len);
	return mix_word(mix_word(words[0]) + words[1] + (kind == KEY_BYTES ? bytes->len : 0));
}

static pg_attribute_always_inline bool
keys_equal(const char *a, const char *b, KeyKind kind)
{
	const FuseBytes *left = (const FuseBytes *) a;
	const FuseBytes *right = (const FuseBytes *) b;
	uint64 left_words[2];
	uint64 right_words[2];

	if (kind != KEY_BYTES)
		return memcmp(a, b, key_size(kind)) == 0;
	if (left->len != right->len)
		return false;
	if (left->len > SHORT_KEY)
		return memcmp(left->data, right->data, left->len) == 0;

	short_key_words(left, left_words);
	short_key_words(right, right_words);
	return left_words[0] == right_words[0] && left_words[1] == right_words[1];
}

/* Finds or adds a key.  False if that would pass a limit. */
static pg_attribute_always_inline bool
find_code(KeyTable *table, const char *key, KeyKind kind, uint32 *code)
{
	Size size = key_size(kind);
	uint32 *slots = table->slots;
	uint32 slot = key_hash(key, kind) >> (64 - table->bits);

	while (slots[slot] != 0 && !keys_equal(key, table->entries + (slots[slot] - 1) * size, kind))
	{
		slot = (slot + 1) & (((uint32) 1 << table->bits) - 1);
		if (--table->probes_left < 0)
			return false;
	}
	if (slots[slot] == 0)
	{
		table->bytes += kind == KEY_BYTES ? sizeof(uint32) + ((const FuseBytes *) key)->len : size;
		if (table->used == table->max_entries || table->bytes > MAX_DICTIONARY_BYTES)
			return false;
		memcpy(table->entries + table->used * size, key, size);
		slots[slot] = ++table->used;
	}
	*code = slots[slot] - 1;
	return true;
}

/* Codes byte arrays for as long as most have a known address.  Returns how many, or -1 at a limit. */
static int
code_by_address(KeyTable *table, const FuseBytes *values, int count, uint32 *codes)
{
	KnownAddress known[1 << ADDRESS_BITS];
	int misses = 0;

	if (count < lengthof(known))
		return 0;
	memset(known, 0xFF, sizeof(known));
	for (int i = 0; i < count; i++)
	{
		FuseBytes value = values[i];
		KnownAddress *entry = &known[(uintptr_t) value.data * GOLDEN_RATIO >> (64 - ADDRESS_BITS)];

		if (unlikely(entry->data != value.data || entry->len != value.len))
		{
			if (++misses > FREE_ADDRESS_MISSES + i / 4)
				return i;
			*entry = (KnownAddress){value.data, value.len};
			if (!find_code(table, (const char *) &values[i], KEY_BYTES, &entry->code))
				return -1;
		}
		codes[i] = entry->code;
	}
	return count;
}

/* The body of build_dictionary(), for a constant kind. */
static pg_attribute_always_inline Size
build_for_kind(ParquetDictionary *dictionary, const char *values, int count, int max_entries,
			   KeyKind kind)
{
	Size size = key_size(kind);
	int bits = pg_ceil_log2_32(max_entries * 4);
	uint32 *codes = parquet_buffer_array(&dictionary->codes, count * sizeof(uint32));
	KeyTable table = {
		.slots = parquet_buffer_array(&dictionary->slots, sizeof(uint32) << bits),
		.bits = bits,
		.entries = parquet_buffer_array(&dictionary->entries, max_entries * size),
		.max_entries = max_entries,
		.probes_left = (int64) count * MAX_PROBES_PER_VALUE,
	};
	int done = 0;

	memset(table.slots, 0, sizeof(uint32) << bits);
	if (kind == KEY_BYTES &&
		(done = code_by_address(&table, (const FuseBytes *) values, count, codes)) < 0)
		return 0;
	for (int i = done; i < count; i++)
	{
		if (kind == KEY_BYTES)
			parquet_prefetch_bytes((const FuseBytes *) values, i, count);
		if (!find_code(&table, values + i * size, kind, &codes[i]))
			return 0;
	}
	dictionary->size = table.used;
	return table.bytes;
}

/* Does what build_dictionary() does, for integers of a constant size up to "span" above "least". */
static pg_attribute_always_inline Size
build_direct(ParquetDictionary *dictionary, const char *values, int count, int max_entries,
			 uint32 least, uint32 span, Size size)
{
	uint32 *slots = parquet_buffer_array(&dictionary->slots, (span + 1) * sizeof(uint32));
	uint32 *codes = parquet_buffer_array(&dictionary->codes, count * sizeof(uint32));
	char *entries = parquet_buffer_array(&dictionary->entries, max_entries * size);
	int used = 0;

	StaticAssertStmt(MAX_DIRECT_SPAN * sizeof(int64) <= MAX_DICTIONARY_BYTES, "too many bytes");

	memset(slots, 0, (span + 1) * sizeof(uint32));
	for (int i = 0; i < count; i++)
	{
		/* The low halves of 64-bit integers tell so short a distance. */
		uint32 *slot = &slots[parquet_load32(values + i * size) - least];

		if (unlikely(*slot == 0))
		{
			if (used == max_entries)
				return 0;
			memcpy(entries + used * size, values + i * size, size);
			*slot = ++used;
		}
		codes[i] = *slot - 1;
	}
	dictionary->size = used;
	return used * size;
}

/* Are the values integers in a short range?  If so, finds the low half of the least, and the span. */
static bool
find_short_range(const ParquetField *field, const char *values, int count, uint32 *least,
				 uint32 *span)
{
	bool narrow = field->type == PARQUET_INT32;
	ParquetStats bounds = {0};

	if (!narrow && field->type != PARQUET_INT64)
		return false;
	for (int first = 0; first < count; first += FUSE_BATCH_ROWS)
	{
		uint64 distance;

		parquet_stats_add(&bounds, field, values + first * parquet_value_size(field),
						  Min(count - first, FUSE_BATCH_ROWS));
		distance = narrow ? (int64) bounds.max.i32 - bounds.min.i32
						  : (uint64) bounds.max.i64 - bounds.min.i64;
		if (distance >= Min(MAX_DIRECT_SPAN, (uint64) count * 4))
			return false;
		*least = narrow ? bounds.min.i32 : bounds.min.i64;
		*span = distance;
	}
	return true;
}

/* Fills the dictionary and returns its size in bytes, or 0 if it would pass a limit. */
static Size
build_dictionary(ParquetDictionary *dictionary, const ParquetField *field, const void *values,
				 int count, int max_entries)
{
	if (parquet_field_rep(field) == FUSE_REP_BYTES)
		return build_for_kind(dictionary, values, count, max_entries, KEY_BYTES);
	if (parquet_value_size(field) == 4)
		return build_for_kind(dictionary, values, count, max_entries, KEY_32);
	if (parquet_value_size(field) == 8)
		return build_for_kind(dictionary, values, count, max_entries, KEY_64);
	return build_for_kind(dictionary, values, count, max_entries, KEY_128);
}

/*
 * Might the values have no more than max_entries distinct ones?  If they have, a random sample is
 * expected to hold at least a certain number of repeats.  The seed is fixed, so that the same rows
 * make the same file.
 */
static bool
sample_has_repeats(ParquetDictionary *dictionary, const ParquetField *field, const char *values,
				   int count, int max_entries)
{
	Size size = parquet_value_size(field);
	char *sample = palloc(SAMPLE_VALUES * size);
	double distinct = max_entries * -expm1(-(double) SAMPLE_VALUES / max_entries);
	int tolerated = (int) (distinct + (SAMPLE_VALUES - distinct) / 4);
	pg_prng_state random;
	bool found;

	pg_prng_seed(&random, 0);
	for (int i = 0; i < SAMPLE_VALUES; i++)
	{
		Size row = ((uint64) pg_prng_uint32(&random) * count) >> 32;

		memcpy(sample + i * size, values + row * size, size);
	}
	found = build_dictionary(dictionary, field, sample, SAMPLE_VALUES, tolerated) > 0;
	pfree(sample);
	return found;
}

/* Estimates the size of the codes of a dictionary with this many entries: packed, or as runs. */
static double
codes_size(int entries, int count, int runs)
{
	int width = bitpack_width(entries - 1);
	int run_bytes = 1 + (width + 7) / 8;

	return Min((double) count * width / 8, (double) runs * run_bytes);
}

/* Counts the runs of equal words, of a constant size, in a form that is quick on any vector unit. */
static pg_attribute_always_inline int
count_runs(const char *words, int count, Size size)
{
	int runs = 1;

	for (Size i = 1; i < count; i++)
	{
		const char *word = words + i * size;
		uint64 change = size == 4 ? parquet_load32(word) ^ parquet_load32(word - size)
								  : parquet_load64(word) ^ parquet_load64(word - size);

		runs += (uint32) (change | change >> 32) != 0;
	}
	return runs;
}

/* The most entries that a dictionary can have within a budget, so that a lost cause ends early. */
static int
affordable_entries(const ParquetField *field, const void *values, int count, double budget)
{
	Size size = parquet_value_size(field);
	int entries = Min(count / 2, MAX_DICTIONARY_ENTRIES);
	int runs;

	if (size != 4 && size != 8)
		return entries;

	runs = size == 4 ? count_runs(values, count, 4) : count_runs(values, count, 8);
	while (entries > 0 && entries * size + codes_size(entries, count, runs) > budget)
		entries -= entries / 16 + 1;
	return entries;
}

/* Builds the dictionary, if it is better than an encoding that takes rival_size bytes. */
static bool
dictionary_wins(ParquetDictionary *dictionary, const ParquetField *field, const void *values,
				int count, double rival_size)
{
	double budget = rival_size * DICTIONARY_SHARE;
	int max_entries = affordable_entries(field, values, count, budget);
	uint32 least = 0;
	uint32 span = 0;
	Size bytes;

	if (max_entries == 0)
		return false;
	if (find_short_range(field, values, count, &least, &span))
		bytes = field->type == PARQUET_INT32
					? build_direct(dictionary, values, count, max_entries, least, span, 4)
					: build_direct(dictionary, values, count, max_entries, least, span, 8);
	else if (count >= MIN_SAMPLED_CHUNK && max_entries > SAMPLE_VALUES &&
			 !sample_has_repeats(dictionary, field, values, count, max_entries))
		return false;
	else
		bytes = build_dictionary(dictionary, field, values, count, max_entries);

	/* Runs can only make the codes smaller, so they are counted only if that is needed. */
	return bytes > 0 &&
		   (bytes + codes_size(dictionary->size, count, count) <= budget ||
			bytes + codes_size(dictionary->size, count,
							   count_runs(dictionary->codes.data, count, sizeof(uint32))) <=
				budget);
}

/* Estimates the size of fixed-width values in an encoding, compressed if that pays. */
static double
trial_size(ParquetEncoding encoding, ParquetCodec codec, const ParquetField *field,
		   const char *values, int count)
{
	int window = Min(count, TRIAL_VALUES);
	int windows = Min(count / window, TRIAL_WINDOWS);
	ParquetBuffer encoded;
	Size len;

	parquet_buffer_init(&encoded);
	for (Size i = 0; i < windows; i++)
		parquet_encode(encoding, field, values + i * (count / windows) * parquet_value_size(field),
					   window, &encoded);
	len = encoded.len;

	if (codec != PARQUET_CODEC_NONE)
	{
		char *compressed = palloc(parquet_compress_bound(codec, len));
		Size compressed_len =
			parquet_compress(codec, PARQUET_QUICK, encoded.data, len, 0, compressed);

		if (parquet_compression_pays(codec, len, compressed_len, windows * window))
			len = compressed_len;
		pfree(compressed);
	}
	pfree(encoded.data);
	return (double) len * count / (windows * window);
}

static double
plain_size(const ParquetField *field, const void *values, int count)
{
	uint64 total = 0;

	if (field->type == PARQUET_FIXED_LEN_BYTE_ARRAY)
		return (double) count * field->type_length;
	if (field->type != PARQUET_BYTE_ARRAY)
		return (double) count * parquet_value_size(field);
	for (int i = 0; i < count; i++)
		total += sizeof(uint32) + ((const FuseBytes *) values)[i].len;
	return (double) total;
}

/* The best encoding that needs no dictionary, and its size before compression. */
static ParquetEncoding
choose_direct(const ParquetField *field, ParquetCodec codec, ParquetAudience audience,
			  const void *values, int count, double *size)
{
	double trial;

	*size = plain_size(field, values, count);
	switch (field->type)
	{
		case PARQUET_INT32:
		case PARQUET_INT64:
			trial =
				trial_size(PARQUET_DELTA_BINARY_PACKED, PARQUET_CODEC_NONE, field, values, count);
			if (trial > *size * (codec == PARQUET_CODEC_ZSTD ? ZSTD_DELTA_SHARE : DELTA_SHARE))
				break;
			*size = trial;
			return PARQUET_DELTA_BINARY_PACKED;
		case PARQUET_FLOAT:
		case PARQUET_DOUBLE:
			if (audience == PARQUET_FOR_US && codec != PARQUET_CODEC_NONE &&
				trial_size(PARQUET_BYTE_STREAM_SPLIT, codec, field, values, count) <=
					trial_size(PARQUET_PLAIN, codec, field, values, count) * SPLIT_SHARE)
				return PARQUET_BYTE_STREAM_SPLIT;
			break;
		case PARQUET_BYTE_ARRAY:
			*size -= (double) count * (sizeof(uint32) - 1); /* about a byte for each length */
			return PARQUET_DELTA_LENGTH_BYTE_ARRAY;
		case PARQUET_FIXED_LEN_BYTE_ARRAY:
		case PARQUET_BOOLEAN:
		case PARQUET_INT96:
			break;
	}
	return PARQUET_PLAIN;
}

ParquetEncoding
parquet_choose_encoding(const ParquetField *field, ParquetCodec codec, ParquetAudience audience,
						const void *values, int count, ParquetDictionary *dictionary)
{
	ParquetEncoding direct = PARQUET_PLAIN;
	double size;

	if (count == 0 || field->type == PARQUET_BOOLEAN)
		return PARQUET_PLAIN;

	if (audience == PARQUET_FOR_ALL)
		size = plain_size(field, values, count);
	else
		direct = choose_direct(field, codec, audience, values, count, &size);
	return dictionary_wins(dictionary, field, values, count, size) ? PARQUET_RLE_DICTIONARY
																   : direct;
}
