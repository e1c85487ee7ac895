/*
 * key_encode.c
 *		Vectors are turned into key records one key at a time, and hashed on the way.  The hash is
 *		of a value's normal form, so that equal values such as 1.0 and 1.00, or 0 and -0, get the
 *		same one.
 */
#include "postgres.h"

#include <math.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

#include "rows/key_internal.h"
#include "compat.h"
#include "vector/column.h"
#include "vector/decimal.h"

#define FLAGS_MASK (PG_UINT64_MAX >> FUSE_KEY_HASH_BITS)

/*
 * The entries of a small dictionary are remembered at once, and those of a larger one when it has had
 * enough rows to pay for that, and if the pool's limit shows that memory allows it.
 */
#define SMALL_DICTIONARY 16384
#define LARGE_DICTIONARY (128 * 1024)

/* The word of a remembered entry that is neither short nor in the pool.  Its dictionary may move. */
#define IN_DICTIONARY 2

/* Mixes a value into a hash. */
static inline uint64
mix(uint64 hash, uint64 value)
{
	uint128 product = (uint128) (hash ^ value ^ UINT64CONST(0x2D358DCCAA6C78A5)) *
					  UINT64CONST(0x9E3779B97F4A7C15);

	return (uint64) product ^ (uint64) (product >> 64);
}

static inline void
add_hash(uint64 *record, uint64 value)
{
	*record = (mix(*record, value) & ~FLAGS_MASK) | (*record & FLAGS_MASK);
}

/* Flags a key as NULL.  The hash changes too, or partitions could not tell such records apart. */
static inline void
set_null(const FuseKey *key, uint64 *record)
{
	((uint8 *) record)[key->null_offset] |= key->null_bit;
	add_hash(record, UINT64CONST(0x8BB84B93962EACC9));
}

/* ---- Keys of fixed width ---- */

/* The bits of a float, the same for both zeros and for all NaNs. */
static inline uint64
normal_float(float8 value)
{
	uint64 bits;

	memcpy(&bits, &value, sizeof(bits));
	return value == 0 ? 0 : isnan(value) ? 1 : bits;
}

/* Stores one value.  "rep" and "width" are constants. */
static pg_attribute_always_inline void
store_fixed(FuseRep rep, int width, const void *values, uint32 entry, uint64 *record, int offset)
{
	const char *value = rep == FUSE_REP_BYTES ? ((const FuseBytes *) values)[entry].data
											  : (const char *) values + (Size) entry * width;
	uint64 bits[2] = {0};

	memcpy(bits, value, width);
	memcpy((char *) record + offset, bits, width);
	if (rep == FUSE_REP_FLOAT4)
		bits[0] = normal_float(*(const float4 *) value);
	else if (rep == FUSE_REP_FLOAT8)
		bits[0] = normal_float(*(const float8 *) value);
	else if (width > sizeof(uint64))
		bits[0] = mix(mix(0, bits[0]), bits[1]);
	add_hash(record, bits[0]);
}

/* The loops of encode_fixed(). */
static pg_attribute_always_inline void
encode_fixed_as(FuseRep rep, int width, const FuseKey *key, FuseVector vector,
				const FuseSelection *selection, uint64 *record, int words)
{
	int count = selection->count;
	int offset = key->offset;

	if (vector.nulls == NULL && vector.codes == NULL)
	{
		for (int i = 0; i < count; i++, record += words)
			store_fixed(rep, width, vector.values, selection->rows[i], record, offset);
		return;
	}
	for (int i = 0; i < count; i++, record += words)
	{
		uint32 row = selection->rows[i];

		if (vector.nulls != NULL && vector.nulls[row])
			set_null(key, record);
		else
			store_fixed(rep, width, vector.values, vector.codes ? vector.codes[row] : row, record,
						offset);
	}
}

/* Adds a key of fixed width to the records. */
static void
encode_fixed(const FuseKey *key, const FuseVector *vector, const FuseSelection *selection,
			 uint64 *records, int words)
{
#define ENCODE_AS(rep, width) encode_fixed_as(rep, width, key, *vector, selection, records, words)
	Assert(vector->rep == key->rep);
	if (key->rep == FUSE_REP_BOOL)
		ENCODE_AS(FUSE_REP_BOOL, 1);
	else if (key->rep == FUSE_REP_INT32)
		ENCODE_AS(FUSE_REP_INT32, 4);
	else if (key->rep == FUSE_REP_INT64)
		ENCODE_AS(FUSE_REP_INT64, 8);
	else if (key->rep == FUSE_REP_FLOAT4)
		ENCODE_AS(FUSE_REP_FLOAT4, 4);
	else if (key->rep == FUSE_REP_FLOAT8)
		ENCODE_AS(FUSE_REP_FLOAT8, 8);
	else if (key->width == 1)
		ENCODE_AS(FUSE_REP_BYTES, 1);
	else if (key->width == 4)
		ENCODE_AS(FUSE_REP_BYTES, 4);
	else
		ENCODE_AS(FUSE_REP_BYTES, 16);
#undef ENCODE_AS
}

/* ---- Strings ---- */

/* The word of a short string, made by loads that overlap rather than by a loop. */
static inline uint64
short_word(FuseBytes bytes)
{
	const uint8 *data = (const uint8 *) bytes.data;
	uint32 len = bytes.len;
	uint32 head;
	uint32 tail;

	if (len == 0)
		return fuse_word_make(0, 0);
	if (len < sizeof(uint32))
		return fuse_word_make(
			data[0] | data[len / 2] << len / 2 * 8 | data[len - 1] << (len - 1) * 8, len);
	memcpy(&head, data, sizeof(head));
	memcpy(&tail, data + len - sizeof(tail), sizeof(tail));
	return fuse_word_make(head | (uint64) tail << (len - sizeof(tail)) * 8, len);
}

/* The word of a string. */
static inline uint64
string_word(const FuseBytes *bytes)
{
	return bytes->len <= FUSE_WORD_BYTES ? short_word(*bytes) : (uintptr_t) bytes;
}

/* What stands for a string in a hash. */
static inline uint64
string_hash(FuseBytes bytes)
{
	return bytes.len <= FUSE_WORD_BYTES ? short_word(bytes) : XXH3_64bits(bytes.data, bytes.len);
}

/* ---- Numerics ---- */

/* The hash of a decimal, whatever its scale. */
static inline uint64
decimal_hash(int128 value, int scale)
{
	int64 low;

	for (; value != (int64) value && scale > 0 && value % 10 == 0; scale--)
		value /= 10;
	if (value != (int64) value)
		return mix(mix(scale, (uint64) (value >> 64)), (uint64) value);
	for (low = (int64) value; scale > 0 && low % 10 == 0; scale--)
		low /= 10;
	return (uint64) low + (uint64) scale * (UINT64CONST(1) << 57);
}

/* Encodes a decimal.  "numeric" is its payload, or NULL if that has yet to be made. */
static inline FuseKeyWord
encode_decimal(int128 value, int scale, const FuseBytes *numeric)
{
	FuseKeyWord result = {fuse_word_make((uint64) value, scale), decimal_hash(value, scale)};

	if (likely(fuse_word_integer(result.word) == value && scale <= FUSE_DECIMAL64_DIGITS))
		return result;
	if (numeric == NULL)
	{
		FuseBytes *made = palloc(sizeof(FuseBytes));

		*made = fuse_varlena_payload(fuse_decimal_to_numeric(value, scale));
		numeric = made;
	}
	result.word = (uintptr_t) numeric;
	return result;
}

/* Encodes a numeric's payload. */
static FuseKeyWord
encode_numeric(FuseKey *key, const FuseBytes *numeric)
{
	Datum trimmed;
	int128 value;
	int scale;

	if (fuse_decimal_from_numeric(*numeric, &value, &scale))
		return encode_decimal(value, scale, numeric);

	/* It may still equal a decimal, if only its trailing zeros are too many. */
	trimmed = DirectFunctionCall1(numeric_trim_scale, fuse_key_datum(key, *numeric));
	if (fuse_decimal_from_numeric(fuse_varlena_payload(trimmed), &value, &scale))
		return (FuseKeyWord){(uintptr_t) numeric, decimal_hash(value, scale)};
	return (FuseKeyWord){(uintptr_t) numeric, DatumGetUInt32(FunctionCall1(&key->hash, trimmed))};
}

/* Encodes an entry of a vector of decimals, at its display scale. */
static inline FuseKeyWord
encode_decimal_entry(const FuseVector *vector, uint32 entry)
{
	int128 value = vector->rep == FUSE_REP_DECIMAL64 ? ((const int64 *) vector->values)[entry]
													 : ((const int128 *) vector->values)[entry];
	int scale = vector->display_scales ? vector->display_scales[entry] : vector->scale;

	if (scale != vector->scale)
		value /= fuse_powers_of_ten[vector->scale - scale];
	return encode_decimal(value, scale, NULL);
}

/* ---- Keys of variable width ---- */

/* Encodes a value that comes as bytes. */
static inline FuseKeyWord
encode_bytes(FuseKey *key, const FuseBytes *bytes)
{
	Datum hash;

	if (key->kind == FUSE_KEY_BYTES)
		return (FuseKeyWord){string_word(bytes), string_hash(*bytes)};
	if (key->kind == FUSE_KEY_PADDED)
		return (FuseKeyWord){string_word(bytes), string_hash(fuse_bytes_unpadded(*bytes))};
	if (key->kind == FUSE_KEY_NUMERIC)
		return encode_numeric(key, bytes);
	hash = FunctionCall1Coll(&key->hash, key->attr->attcollation, fuse_key_datum(key, *bytes));
	return (FuseKeyWord){string_word(bytes), DatumGetUInt32(hash)};
}

/* The place where the encoded entries of the vector's dictionary are remembered, or NULL. */
static FuseKeyWord *
remembered_entries(FuseKeys *keys, FuseKey *key, const FuseVector *vector, int rows)
{
	uint64 generation = keys->pool != NULL ? keys->pool->generation : 0;
	Size size = vector->dictionary_size * sizeof(FuseKeyWord);

	if (key->dictionary_id != vector->dictionary_id || key->pool_generation != generation)
	{
		if (key->entries != NULL)
			pfree(key->entries);
		key->entries = NULL;
		key->dictionary_id = vector->dictionary_id;
		key->pool_generation = generation;
		key->rows = 0;
	}
	key->rows += rows;
	if (key->entries == NULL && (vector->dictionary_size <= SMALL_DICTIONARY ||
								 (keys->pool != NULL && size <= keys->pool->limit / 2 &&
								  key->rows > vector->dictionary_size / 4)))
		key->entries = MemoryContextAllocZero(keys->context, size);
	return key->entries;
}

/* Encodes an entry of a dictionary.  With a single key, no two groups have the same value. */
static pg_noinline FuseKeyWord
encode_entry(FuseKeys *keys, FuseKey *key, const FuseBytes *bytes)
{
	FuseKeyWord value = encode_bytes(key, bytes);
	const FusePooledValue *pooled = NULL;

	if (value.word != (uintptr_t) bytes)
		return value;
	if (keys->pool != NULL && keys->count > 1)
		pooled = fuse_key_pool_add(keys->pool, *bytes, value.hash);
	value.word = pooled != NULL ? (uintptr_t) pooled : IN_DICTIONARY;
	return value;
}

/* Adds a key whose bytes have a dictionary to the records. */
static void
encode_coded(FuseKeys *keys, FuseKey *key, FuseVector vector, const FuseSelection *selection,
			 uint64 *record)
{
	FuseKeyWord *entries = remembered_entries(keys, key, &vector, selection->count);
	const FuseBytes *bytes = vector.values;
	int count = selection->count;
	int words = keys->words;
	int place = key->offset / sizeof(uint64);

	for (int i = 0; i < count; i++, record += words)
	{
		uint32 row = selection->rows[i];
		uint32 entry = vector.codes[row];
		FuseKeyWord value;

		if (vector.nulls != NULL && vector.nulls[row])
		{
			set_null(key, record);
			continue;
		}
		if (entries == NULL)
			value = encode_entry(keys, key, &bytes[entry]);
		else if ((value = entries[entry]).word == 0)
			value = entries[entry] = encode_entry(keys, key, &bytes[entry]);
		record[place] = value.word != IN_DICTIONARY ? value.word : (uintptr_t) &bytes[entry];
		add_hash(record, value.hash);
	}
}

/* Adds any other key of variable width.  Its bytes are in the pool if they were decoded from there. */
static void
encode_variable(FuseKeys *keys, FuseKey *key, FuseVector vector, const FuseSelection *selection,
				uint64 *record)
{
	const FuseBytes *bytes = vector.values;
	int count = selection->count;
	int words = keys->words;
	int place = key->offset / sizeof(uint64);

	for (int i = 0; i < count; i++, record += words)
	{
		uint32 row = selection->rows[i];
		uint32 entry = vector.codes ? vector.codes[row] : row;
		FuseKeyWord value;

		if (vector.nulls != NULL && vector.nulls[row])
		{
			set_null(key, record);
			continue;
		}
		if (vector.rep != FUSE_REP_BYTES)
			value = encode_decimal_entry(&vector, entry);
		else if (fuse_key_pool_has(keys->pool, bytes[entry].data))
		{
			const FusePooledValue *pooled = fuse_key_pool_value(bytes[entry].data);

			value = (FuseKeyWord){(uintptr_t) pooled, pooled->hash};
		}
		else
			value = encode_bytes(key, &bytes[entry]);
		record[place] = value.word;
		add_hash(record, value.hash);
	}
}

void
fuse_keys_encode(FuseKeys *keys, const FuseVector *const *vectors, const FuseSelection *selection,
				 uint64 *records)
{
	MemoryContext caller = MemoryContextSwitchTo(keys->scratch);

	MemoryContextReset(keys->scratch);
	memset(records, 0, (Size) selection->count * keys->words * sizeof(uint64));
	for (int i = 0; i < keys->count; i++)
	{
		if (keys->keys[i].kind < FUSE_KEY_BYTES)
			encode_fixed(&keys->keys[i], vectors[i], selection, records, keys->words);
		else if (vectors[i]->rep == FUSE_REP_BYTES && vectors[i]->codes != NULL &&
				 vectors[i]->dictionary_size <= LARGE_DICTIONARY)
			encode_coded(keys, &keys->keys[i], *vectors[i], selection, records);
		else
			encode_variable(keys, &keys->keys[i], *vectors[i], selection, records);
	}
	MemoryContextSwitchTo(caller);
}
