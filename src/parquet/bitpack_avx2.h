/*
 * bitpack_avx2.h
 *		Unpacking a group of values into a register, for kernels that go on to use it there.
 */
#ifndef FUSE_PARQUET_BITPACK_AVX2_H
#define FUSE_PARQUET_BITPACK_AVX2_H

#ifdef __x86_64__

#include <immintrin.h>

#include "parquet/bitpack.h"

#define BITPACK_AVX2 __attribute__((target("avx2")))

/* The constants for one width. */
typedef struct BitpackLanes
{
	__m256i shuffle;
	__m256i shifts;
	__m256i mask;
	Size half; /* the byte in which a group's fifth value starts */
} BitpackLanes;

/* Does the processor have AVX2, and every value of a group lie within four bytes? */
static inline bool
bitpack_lanes_usable(int width)
{
	return (width <= 26 || width == 28 || width == 32) && __builtin_cpu_supports("avx2");
}

/* Works out the constants. */
static inline BITPACK_AVX2 BitpackLanes
bitpack_lanes(int width)
{
	__m256i in_half =
		_mm256_mullo_epi16(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3), _mm256_set1_epi32(width));
	__m256i odd = _mm256_slli_epi32(_mm256_set1_epi32(width % 2), 2);
	__m256i starts =
		_mm256_add_epi32(in_half, _mm256_blend_epi32(_mm256_setzero_si256(), odd, 0xF0));
	__m256i first_bytes = _mm256_mullo_epi32(_mm256_srli_epi32(starts, 3), _mm256_set1_epi8(1));

	return (BitpackLanes){
		.shuffle = _mm256_add_epi32(first_bytes, _mm256_set1_epi32(0x03020100)),
		.shifts = _mm256_and_si256(starts, _mm256_set1_epi32(7)),
		.mask = _mm256_set1_epi32((int) ((UINT64CONST(1) << width) - 1)),
		.half = width / 2,
	};
}

/*
 * Unpacks a group.  Each half of the register is loaded with the bytes of four values, a shuffle
 * gives each lane those of its own, and a shift aligns them.
 */
static inline BITPACK_AVX2 __m256i
bitpack_load_group(const BitpackLanes *lanes, const char *in)
{
	__m256i bytes = _mm256_loadu2_m128i((const __m128i *) (in + lanes->half), (const __m128i *) in);

	return _mm256_and_si256(
		_mm256_srlv_epi32(_mm256_shuffle_epi8(bytes, lanes->shuffle), lanes->shifts), lanes->mask);
}

#endif /* __x86_64__ */

#endif /* FUSE_PARQUET_BITPACK_AVX2_H */
