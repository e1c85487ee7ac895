/*
 * bitmap.c
 *		Tests vectors against a bitmap, which is how most rows of a join's probe side meet their end.
 *
 * One loop finds each row's bit, and a second loads it.  Both are simple enough for AVX2.
 */
#include "postgres.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "vector/bitmap.h"
#include "vector/selection.h"
#include "vector/values.h"

void
fuse_bitmap_add(FuseBitmap *bitmap, const FuseVector *vector, const FuseSelection *selection)
{
	uint64 *words = bitmap->words;
	uint64 least = bitmap->least;

	FUSE_EACH_INTEGER(vector, selection, {
		uint64 bit = (uint64) value - least;

		Assert(bit < bitmap->range);
		words[bit / 64] |= UINT64CONST(1) << (bit % 64);
	});
}

/* Sets the i-th place to the bit of the i-th selected row, and pads them to a multiple of 8. */
static pg_attribute_always_inline void
find_bits(const FuseBitmap *bitmap, const FuseVector *vector, const FuseSelection *selection,
		  uint32 *restrict places)
{
	uint64 least = bitmap->least;
	uint64 range = bitmap->range;
	uint32 *next = places;

	FUSE_EACH_INTEGER(vector, selection, *next++ = Min((uint64) value - least, range));
	memset(next, 0, 8 * sizeof(uint32));
}

#ifdef __x86_64__

static __attribute__((target("avx2"))) void
test_avx2(const FuseBitmap *bitmap, const FuseVector *vector, const FuseSelection *selection,
		  uint32 *restrict places, uint8 *restrict found)
{
	const int *words = (const int *) bitmap->words;
	Size groups = (selection->count + 7) / 8;

	find_bits(bitmap, vector, selection, places);
	for (Size i = 0; i < groups; i++)
	{
		__m256i bits = _mm256_loadu_si256((const __m256i *) places + i);
		__m256i loaded = _mm256_i32gather_epi32(words, _mm256_srli_epi32(bits, 5), sizeof(int));
		__m256i on_top =
			_mm256_sllv_epi32(loaded, _mm256_andnot_si256(bits, _mm256_set1_epi32(31)));

		found[i] = _mm256_movemask_ps(_mm256_castsi256_ps(on_top));
	}
}

#endif

static void
test(const FuseBitmap *bitmap, const FuseVector *vector, const FuseSelection *selection,
	 uint8 *restrict found)
{
	uint32 places[FUSE_BATCH_ROWS + 8];

#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
	{
		test_avx2(bitmap, vector, selection, places, found);
		return;
	}
#endif
	find_bits(bitmap, vector, selection, places);
	for (int first = 0; first < selection->count; first += 8)
	{
		found[first / 8] = 0;
		for (int i = 0; i < 8; i++)
			found[first / 8] |=
				((bitmap->words[places[first + i] / 64] >> (places[first + i] % 64)) & 1) << i;
	}
}

void
fuse_bitmap_select(const FuseBitmap *bitmap, const FuseVector *vector, FuseSelection *selection)
{
	uint8 found[FUSE_BATCH_ROWS / 8];

	test(bitmap, vector, selection, found);
	fuse_selection_keep_bits(selection, found);
	if (vector->nulls != NULL)
		fuse_selection_keep_flagged(selection, vector->nulls, false);
}
