/*
 * bitpack.c
 *		Packs and unpacks integers of a fixed number of bits, in groups of eight.
 */
#include "postgres.h"

#include "parquet/bitpack.h"
#include "parquet/bitpack_avx2.h"

/* The widest value that lies within one 64-bit word, at whichever bit of a byte it starts. */
#define WORD_WIDTH 56

#define EVERY_BYTE UINT64CONST(0x0101010101010101)

typedef struct BitWriter
{
	char *next;
	uint64 pending;
	int bits; /* in "pending": fewer than 8 between calls */
} BitWriter;

/* Appends a value of up to WORD_WIDTH bits.  Always storing a whole word saves a branch. */
static inline void
put_bits(BitWriter *writer, uint64 value, int width)
{
	writer->pending |= value << writer->bits;
	writer->bits += width;
	memcpy(writer->next, &writer->pending, sizeof(uint64));
	writer->next += writer->bits >> 3;
	writer->pending >>= writer->bits & ~7;
	writer->bits &= 7;
}

/* Extends the buffer by whole groups, of which the last is zeroed, and starts writing there. */
static BitWriter
begin_groups(ParquetBuffer *out, int count, int width)
{
	Size len = bitpack_groups(count) * width;
	char *start = parquet_buffer_reserve(out, len);

	if (len > 0)
		memset(start + len - width, 0, width);
	out->len += len;
	return (BitWriter){start, 0, 0};
}

/* Packs whole groups of values of a constant size.  A constant width makes every shift a constant. */
static pg_attribute_always_inline void
pack_groups(const void *restrict values, Size size, char *restrict out, Size groups, int width)
{
	for (Size first = 0; first < groups * BITPACK_GROUP; first += BITPACK_GROUP, out += width)
	{
		uint64 words[sizeof(uint32) + 1] = {0};

#pragma GCC unroll 8
		for (int i = 0; i < BITPACK_GROUP; i++)
		{
			uint64 value = size == 4 ? ((const uint32 *) values)[first + i]
									 : ((const uint64 *) values)[first + i];
			int bit = i * width % 64;

			words[i * width / 64] |= value << bit;
			if (bit + width > 64)
				words[i * width / 64 + 1] |= value >> (64 - bit);
		}

		/* The last word reaches into the next group, or the padding. */
#pragma GCC unroll 4
		for (int i = 0; i * 8 < width; i++)
			memcpy(out + i * sizeof(uint64), &words[i], sizeof(uint64));
	}
}

#define FOR_4_WIDTHS(action, w)                                                                    \
	action(w);                                                                                     \
	action(w + 1);                                                                                 \
	action(w + 2);                                                                                 \
	action(w + 3)
#define FOR_16_WIDTHS(action, w)                                                                   \
	FOR_4_WIDTHS(action, w);                                                                       \
	FOR_4_WIDTHS(action, w + 4);                                                                   \
	FOR_4_WIDTHS(action, w + 8);                                                                   \
	FOR_4_WIDTHS(action, w + 12)

#define PACK(w)                                                                                    \
	case w:                                                                                        \
		pack_groups(values, size, writer.next, groups, w);                                         \
		break

/* Packs values of a constant size.  The kernels take whole groups of up to 32 bits. */
static pg_attribute_always_inline void
put_values(ParquetBuffer *out, const void *values, Size size, int count, int width)
{
	BitWriter writer = begin_groups(out, count, width);
	Size groups = width <= 32 ? count / BITPACK_GROUP : 0;

	switch (width)
	{
		FOR_16_WIDTHS(PACK, 1);
		FOR_16_WIDTHS(PACK, 17);
	}
	writer.next += groups * width;

	for (Size i = groups * BITPACK_GROUP; i < count; i++)
	{
		uint64 value = size == 4 ? ((const uint32 *) values)[i] : ((const uint64 *) values)[i];

		if (width <= WORD_WIDTH)
			put_bits(&writer, value, width);
		else
		{
			put_bits(&writer, (uint32) value, 32);
			put_bits(&writer, value >> 32, width - 32);
		}
	}
}

void
bitpack_put32(ParquetBuffer *out, const uint32 *values, int count, int width)
{
	put_values(out, values, sizeof(uint32), count, width);
}

void
bitpack_put64(ParquetBuffer *out, const uint64 *values, int count, int width)
{
	put_values(out, values, sizeof(uint64), count, width);
}

void
bitpack_put_bools(ParquetBuffer *out, const uint8 *values, int count)
{
	char *dest = begin_groups(out, count, 1).next;
	int i = 0;

	/* The product gathers the low bit of each byte in its top byte. */
	for (; i + BITPACK_GROUP <= count; i += BITPACK_GROUP)
		*dest++ =
			(parquet_load64((const char *) values + i) * UINT64CONST(0x0102040810204080)) >> 56;
	for (; i < count; i++)
		*dest |= values[i] << (i % BITPACK_GROUP);
}

/* Unpacks bits to bytes that are 0 or 1. */
void
bitpack_unpack_bools(const char *in, uint8 *values, int count)
{
	Size groups = bitpack_groups(count);

	for (Size i = 0; i < groups; i++)
	{
		/* Byte n keeps bit n, and the addition carries that to its top. */
		uint64 word = ((uint8) in[i] * EVERY_BYTE) & UINT64CONST(0x8040201008040201);

		word = ((word + 0x7F * EVERY_BYTE) >> 7) & EVERY_BYTE;
		memcpy(values + i * BITPACK_GROUP, &word, sizeof(word));
	}
}

/* The portable kernel.  With a constant width, all of its offsets and shifts are constants. */
static pg_attribute_always_inline void
unpack_groups(const char *restrict in, uint32 *restrict values, Size groups, int width)
{
	uint64 mask = (UINT64CONST(1) << width) - 1;

	for (; groups > 0; groups--, in += width, values += BITPACK_GROUP)
		for (int i = 0; i < BITPACK_GROUP; i++)
			values[i] = (parquet_load64(in + i * width / 8) >> (i * width % 8)) & mask;
}

#ifdef __x86_64__

/* The AVX2 kernel, which finds the largest value on its way. */
static BITPACK_AVX2 uint32
unpack_groups_avx2(const char *in, uint32 *values, int count, int width)
{
	BitpackLanes lanes = bitpack_lanes(width);
	__m256i largest = _mm256_setzero_si256();

#pragma GCC unroll 4
	for (Size i = count / BITPACK_GROUP; i > 0; i--, in += width, values += BITPACK_GROUP)
	{
		__m256i group = bitpack_load_group(&lanes, in);

		_mm256_storeu_si256((__m256i *) values, group);
		largest = _mm256_max_epu32(largest, group);
	}
	if (count % BITPACK_GROUP != 0)
	{
		__m256i group = bitpack_load_group(&lanes, in);
		__m256i wanted = _mm256_cmpgt_epi32(_mm256_set1_epi32(count % BITPACK_GROUP),
											_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));

		_mm256_storeu_si256((__m256i *) values, group);
		largest = _mm256_max_epu32(largest, _mm256_and_si256(group, wanted));
	}

	largest = _mm256_max_epu32(largest, _mm256_permute4x64_epi64(largest, _MM_SHUFFLE(1, 0, 3, 2)));
	largest = _mm256_max_epu32(largest, _mm256_srli_si256(largest, 8));
	largest = _mm256_max_epu32(largest, _mm256_srli_si256(largest, 4));
	return (uint32) _mm256_cvtsi256_si32(largest);
}

#endif /* __x86_64__ */

#define UNPACK(w)                                                                                  \
	case w:                                                                                        \
		unpack_groups(in, values, groups, w);                                                      \
		break

uint32
bitpack_unpack32(const char *in, uint32 *values, int count, int width)
{
	Size groups = bitpack_groups(count);
	uint32 largest = 0;

	Assert(width >= 0 && width <= 32);

#ifdef __x86_64__
	if (bitpack_lanes_usable(width))
		return unpack_groups_avx2(in, values, count, width);
#endif

	switch (width)
	{
		FOR_16_WIDTHS(UNPACK, 0);
		FOR_16_WIDTHS(UNPACK, 16);
		UNPACK(32);
	}
	for (int i = 0; i < count; i++)
		largest = Max(largest, values[i]);
	return largest;
}

/* Unpacks values of 1 to 64 bits. */
void
bitpack_unpack64(const char *in, uint64 *values, int count, int width)
{
	uint64 mask = PG_UINT64_MAX >> (64 - width);

	Assert(width >= 1 && width <= 64);

	for (Size i = 0, bit = 0; i < count; i++, bit += width)
	{
		uint64 value = parquet_load64(in + bit / 8) >> (bit % 8);

		/* Two shifts, since one by 64 is undefined. */
		if (width > WORD_WIDTH)
			value |= (uint64) (uint8) in[bit / 8 + 8] << 1 << (63 - bit % 8);
		values[i] = value & mask;
	}
}
