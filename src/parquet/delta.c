/*
 * delta.c
 *		Encodes and decodes DELTA_BINARY_PACKED.
 *
 * After the first value come blocks of differences.  A block stores its least difference, and each
 * of its miniblocks packs what the others exceed that by, at a width of its own.  All arithmetic
 * wraps around at the width of the values.
 */
#include "postgres.h"

#include "parquet/bitpack.h"
#include "parquet/bitpack_avx2.h"
#include "parquet/delta.h"

/* What we write.  Longer miniblocks than is usual keep the decoder in its inner loops. */
#define MINIBLOCK_VALUES 128
#define MINIBLOCKS 4
#define BLOCK_VALUES (MINIBLOCKS * MINIBLOCK_VALUES)

/* The format demands a multiple of 32, but whole bytes are all that we need. */
#define MINIBLOCK_MULTIPLE BITPACK_GROUP

/* The longest block that we read. */
#define MAX_BLOCK_VALUES (1 << 30)

/* Appends a block of 1 to BLOCK_VALUES differences, which it overwrites. */
static pg_attribute_always_inline void
encode_block(ParquetBuffer *out, int64 *deltas, int count)
{
	uint64 *excess = (uint64 *) deltas;
	uint8 widths[MINIBLOCKS] = {0};
	int used = (count + MINIBLOCK_VALUES - 1) / MINIBLOCK_VALUES;
	int64 least = deltas[0];

	for (int i = 1; i < count; i++)
		least = Min(least, deltas[i]);
	for (int i = count; i < used * MINIBLOCK_VALUES; i++)
		deltas[i] = least;

	for (int m = 0; m < used; m++)
	{
		uint64 bits = 0;

		for (int i = m * MINIBLOCK_VALUES; i < (m + 1) * MINIBLOCK_VALUES; i++)
			bits |= excess[i] -= (uint64) least;
		widths[m] = bitpack_width(bits);
	}

	parquet_put_zigzag(out, least);
	parquet_put(out, widths, MINIBLOCKS);
	for (int m = 0; m < used; m++)
		bitpack_put64(out, excess + m * MINIBLOCK_VALUES, MINIBLOCK_VALUES, widths[m]);
}

static pg_attribute_always_inline void
encode_values(ParquetBuffer *out, const void *values, int count, Size size)
{
	const uint32 *narrow = values;
	const uint64 *wide = values;

	parquet_put_varint(out, BLOCK_VALUES);
	parquet_put_varint(out, MINIBLOCKS);
	parquet_put_varint(out, count);
	parquet_put_zigzag(out, count == 0 ? 0 : size == 4 ? (int32) narrow[0] : (int64) wide[0]);

	for (int first = 1; first < count; first += BLOCK_VALUES)
	{
		int64 deltas[BLOCK_VALUES];
		int n = Min(count - first, BLOCK_VALUES);

		if (size == 4)
			for (Size i = 0; i < n; i++)
				deltas[i] = (int32) (narrow[first + i] - narrow[first + i - 1]);
		else
			for (Size i = 0; i < n; i++)
				deltas[i] = (int64) (wide[first + i] - wide[first + i - 1]);
		encode_block(out, deltas, n);
	}
}

#ifdef __x86_64__

/* The same, compiled for processors that can compare 64-bit integers in vectors. */
static BITPACK_AVX2 void
encode_values_avx2(ParquetBuffer *out, const void *values, int count, Size size)
{
	encode_values(out, values, count, size);
}

#endif /* __x86_64__ */

void
delta_encode(ParquetBuffer *out, const void *values, int count, Size size)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		encode_values_avx2(out, values, count, size);
	else
#endif
		encode_values(out, values, count, size);
}

/* Stores an integer of a constant size. */
static pg_attribute_always_inline void
store_value(char *values, Size index, uint64 value, Size size)
{
	if (size == 4)
		((uint32 *) values)[index] = (uint32) value;
	else
		((uint64 *) values)[index] = value;
}

#ifdef __x86_64__

/* The widest values of which a group's sum fits a lane. */
#define MAX_SUMMED_WIDTH 29

/* Adds to each lane those before it. */
static inline BITPACK_AVX2 __m256i
running_sums(__m256i lanes)
{
	__m256i halves;

	lanes = _mm256_add_epi32(lanes, _mm256_slli_epi64(lanes, 32));
	lanes = _mm256_add_epi32(lanes, _mm256_slli_si256(_mm256_shuffle_epi32(lanes, 0x55), 8));
	halves = _mm256_shuffle_epi32(lanes, 0xFF);
	return _mm256_add_epi32(lanes, _mm256_permute2x128_si256(halves, halves, 0x08));
}

/* decode_strip() for whole groups of 32-bit values. */
static BITPACK_AVX2 uint32
decode_groups32(const char *packed, int width, uint32 least, uint32 value, char *values, int groups)
{
	BitpackLanes lanes = bitpack_lanes(width);
	__m256i leasts = _mm256_set1_epi32((int32) least);
	__m256i base = _mm256_set1_epi32((int32) value);

	for (__m256i *out = (__m256i *) values; groups > 0; groups--, packed += width, out++)
	{
		__m256i deltas = _mm256_add_epi32(bitpack_load_group(&lanes, packed), leasts);
		__m256i sums = running_sums(deltas);

		_mm256_storeu_si256(out, _mm256_add_epi32(base, _mm256_sub_epi32(sums, deltas)));
		base = _mm256_add_epi32(base, _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(7)));
	}
	return (uint32) _mm256_cvtsi256_si32(base);
}

/* Likewise for 64-bit values.  A group's excess is summed in 32 bits, and only then widened. */
static BITPACK_AVX2 uint64
decode_groups64(const char *packed, int width, uint64 least, uint64 value, char *values, int groups)
{
	BitpackLanes lanes = bitpack_lanes(width);
	__m256i zero = _mm256_setzero_si256();
	__m256i half_step = _mm256_set1_epi64x((int64) (4 * least));
	__m256i base = _mm256_setr_epi64x((int64) value, (int64) (value + least),
									  (int64) (value + 2 * least), (int64) (value + 3 * least));

	for (__m256i *out = (__m256i *) values; groups > 0; groups--, packed += width, out += 2)
	{
		__m256i excess = bitpack_load_group(&lanes, packed);
		__m256i sums = running_sums(excess);
		__m256i before =
			_mm256_permute4x64_epi64(_mm256_sub_epi32(sums, excess), _MM_SHUFFLE(3, 1, 2, 0));
		__m256i total = _mm256_permute4x64_epi64(_mm256_srli_epi64(sums, 32), 0xFF);
		__m256i middle = _mm256_add_epi64(base, half_step);

		_mm256_storeu_si256(out, _mm256_add_epi64(base, _mm256_unpacklo_epi32(before, zero)));
		_mm256_storeu_si256(out + 1, _mm256_add_epi64(middle, _mm256_unpackhi_epi32(before, zero)));
		base = _mm256_add_epi64(middle, _mm256_add_epi64(total, half_step));
	}
	return (uint64) _mm256_extract_epi64(base, 0);
}

#endif /* __x86_64__ */

/*
 * Takes up to MINIBLOCK_VALUES steps from "value", and returns where they end.  It stores the value
 * before each step, not the one after, which keeps the stores aligned.
 */
static pg_attribute_always_inline uint64
decode_strip(const char *packed, int width, uint64 least, uint64 value, char *values, int count,
			 Size size)
{
	uint32 narrow[MINIBLOCK_VALUES];
	uint64 wide[MINIBLOCK_VALUES];

#ifdef __x86_64__
	if (bitpack_lanes_usable(width) && (size == 4 || width <= MAX_SUMMED_WIDTH))
	{
		Size groups = count / BITPACK_GROUP;

		value = size == 4 ? decode_groups32(packed, width, least, value, values, groups)
						  : decode_groups64(packed, width, least, value, values, groups);
		packed += groups * width;
		values += groups * BITPACK_GROUP * size;
		count %= BITPACK_GROUP;
		if (count == 0)
			return value;
	}
#endif

	if (width <= 32)
		(void) bitpack_unpack32(packed, narrow, count, width);
	else
		bitpack_unpack64(packed, wide, count, width);
#pragma GCC unroll 4
	for (int i = 0; i < count; i++)
	{
		store_value(values, i, value, size);
		value += least + (width <= 32 ? narrow[i] : wide[i]);
	}
	return value;
}

/* Consumes integers of a constant size. */
static pg_attribute_always_inline void
decode_values(ParquetInput *in, char *values, int count, Size size)
{
	uint64 block_values = parquet_take_varint(in);
	uint64 miniblocks = parquet_take_varint(in);
	uint64 total = parquet_take_varint(in);
	uint64 value = (uint64) parquet_take_zigzag(in);
	int miniblock_values;
	int steps = count - 1;
	int done = 0;

	if (total != count || block_values > MAX_BLOCK_VALUES || miniblocks == 0 ||
		miniblocks > block_values || block_values % (miniblocks * MINIBLOCK_MULTIPLE) != 0)
		parquet_corrupt("A delta-encoded page has an invalid header.");
	miniblock_values = block_values / miniblocks;

	while (done < steps)
	{
		uint64 least = (uint64) parquet_take_zigzag(in);
		const uint8 *widths = (const uint8 *) parquet_take(in, miniblocks);

		for (int m = 0; m < miniblocks && done < steps; m++)
		{
			int width = widths[m];
			int end = Min(done + miniblock_values, steps);
			const char *packed = parquet_take(in, (uint64) miniblock_values / 8 * width);

			if (width > 64)
				parquet_corrupt("A delta-encoded page has an invalid bit width.");
			for (; done < end; packed += MINIBLOCK_VALUES / 8 * width)
			{
				int n = Min(end - done, MINIBLOCK_VALUES);

				value = decode_strip(packed, width, least, value, values + done * size, n, size);
				done += n;
			}
		}
	}
	if (count > 0)
		store_value(values, steps, value, size);
}

void
delta_decode(ParquetInput *in, void *values, int count, Size size)
{
	if (size == 4)
		decode_values(in, values, count, 4);
	else
		decode_values(in, values, count, 8);
}
