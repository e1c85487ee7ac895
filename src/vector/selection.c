/*
 * selection.c
 *		Makes and narrows selections, which list the rows of a batch that still count.
 *
 * Whether a row stays is unpredictable, so no loop here branches on it.  The answers are first packed
 * into bits.  Each byte of those then picks, from a table, the shuffle that moves the rows that stay among
 * eight to the front.
 */
#include "postgres.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "vector/selection.h"

/* Multiplying by this gathers the low bits of eight bytes in the top byte, the first lowest. */
#define BIT_GATHER UINT64CONST(0x0102040810204080)

/* For each byte of a bitmap, its clear bits in ascending order, and their number. */
static uint16 clear_bits[256][8];
static uint8 clear_counts[256];

static uint16 all_rows[FUSE_BATCH_ROWS];

static void
fill_tables(void)
{
	for (int row = 0; row < FUSE_BATCH_ROWS; row++)
		all_rows[row] = row;
	for (int byte = 0; byte < 256; byte++)
	{
		for (int bit = 0; bit < 8; bit++)
		{
			if ((byte & (1 << bit)) == 0)
				clear_bits[byte][clear_counts[byte]++] = bit;
		}
	}
}

/* Lists the rows of whole words that aren't hidden, eight with each store.  Returns their number. */
static int
fill_from_words(uint16 *rows, const uint64 *hidden, int nwords)
{
	typedef uint16 EightRows __attribute__((vector_size(16)));
	EightRows base = {0};
	uint16 *next = rows;

	for (int i = 0; i < nwords; i++)
	{
		uint64 word = hidden[i];

		for (int j = 0; j < 8; j++, word >>= 8, base += 8)
		{
			EightRows some;

			memcpy(&some, clear_bits[(uint8) word], sizeof(some));
			some += base;
			memcpy(next, &some, sizeof(some));
			next += clear_counts[(uint8) word];
		}
	}
	return (int) (next - rows);
}

void
fuse_selection_fill(FuseSelection *selection, int count, const uint64 *hidden)
{
	int kept = 0;

	Assert(count <= FUSE_BATCH_ROWS);
	if (unlikely(clear_counts[0] == 0))
		fill_tables();
	if (hidden == NULL)
	{
		memcpy(selection->rows, all_rows, count * sizeof(uint16));
		kept = count;
	}
	else
	{
		kept = fill_from_words(selection->rows, hidden, count / 64);
		for (unsigned row = count / 64 * 64; row < count; row++)
		{
			selection->rows[kept] = row;
			kept += (~hidden[row / 64] >> (row % 64)) & 1;
		}
	}
	selection->count = kept;
}

void
fuse_selection_slice(FuseSelection *to, const FuseSelection *from, int first, int count)
{
	Assert(first >= 0 && first + count <= from->count);
	memcpy(to->rows, from->rows + first, count * sizeof(uint16));
	to->count = count;
}

FuseSelection *
fuse_selection_copy(const FuseSelection *selection)
{
	FuseSelection *copy = palloc(sizeof(FuseSelection));

	fuse_selection_slice(copy, selection, 0, selection->count);
	return copy;
}

#ifdef __x86_64__

/* Narrows so many whole groups of eight rows, and returns how many stay. */
static __attribute__((target("avx2"))) int
keep_groups_avx2(uint16 *rows, const uint8 *bits, int groups)
{
	uint16 *next = rows;

	for (int i = 0; i < groups; i++)
	{
		uint8 dropped = ~bits[i];
		__m128i lanes = _mm_loadu_si128((const __m128i *) clear_bits[dropped]);
		__m128i bytes =
			_mm_add_epi16(_mm_mullo_epi16(lanes, _mm_set1_epi16(0x0202)), _mm_set1_epi16(0x0100));

		_mm_storeu_si128((__m128i *) next,
						 _mm_shuffle_epi8(_mm_loadu_si128((__m128i *) rows + i), bytes));
		next += clear_counts[dropped];
	}
	return (int) (next - rows);
}

#endif

void
fuse_selection_keep_bits(FuseSelection *selection, const uint8 *bits)
{
	Size count = selection->count;
	Size kept = 0;
	Size i = 0;

#ifdef __x86_64__
	if (count >= 8 && __builtin_cpu_supports("avx2"))
	{
		if (unlikely(clear_counts[0] == 0))
			fill_tables();
		kept = keep_groups_avx2(selection->rows, bits, (int) (count / 8));
		i = count / 8 * 8;
	}
#endif
	for (; i < count; i++)
	{
		selection->rows[kept] = selection->rows[i];
		kept += (bits[i / 8] >> (i % 8)) & 1;
	}
	selection->count = (int) kept;
}

void
fuse_selection_keep_nth(FuseSelection *selection, const uint8 *flags, bool wanted)
{
	uint8 bits[FUSE_BATCH_ROWS / 8 + 1];
	uint8 flip = wanted ? 0 : 0xFF;
	Size count = selection->count;
	uint64 word;

	for (Size i = 0; i < count / 8; i++)
	{
		memcpy(&word, flags + 8 * i, sizeof(word));
		bits[i] = (word * BIT_GATHER >> 56) ^ flip;
	}
	bits[count / 8] = flip;
	for (Size i = count / 8 * 8; i < count; i++)
		bits[count / 8] ^= flags[i] << (i % 8);
	fuse_selection_keep_bits(selection, bits);
}

void
fuse_selection_keep_flagged(FuseSelection *selection, const uint8 *flags, bool wanted)
{
	uint8 gathered[FUSE_BATCH_ROWS];
	Size count = selection->count;

	if (fuse_selection_is_dense(selection))
	{
		fuse_selection_keep_nth(selection, flags, wanted);
		return;
	}
#pragma GCC unroll 8
	for (Size i = 0; i < count; i++)
		gathered[i] = flags[selection->rows[i]];
	fuse_selection_keep_nth(selection, gathered, wanted);
}

void
fuse_selection_gather_coded(const FuseSelection *selection, const uint32 *codes, const uint8 *flags,
							uint8 *restrict to)
{
	Size count = selection->count;

	if (fuse_selection_is_dense(selection))
	{
#pragma GCC unroll 8
		for (Size i = 0; i < count; i++)
			to[i] = flags[codes[i]];
		return;
	}
#pragma GCC unroll 8
	for (Size i = 0; i < count; i++)
		to[i] = flags[codes[selection->rows[i]]];
}

void
fuse_selection_keep_coded(FuseSelection *selection, const uint32 *codes, const uint8 *flags,
						  bool wanted)
{
	uint8 gathered[FUSE_BATCH_ROWS];

	fuse_selection_gather_coded(selection, codes, flags, gathered);
	fuse_selection_keep_nth(selection, gathered, wanted);
}

void
fuse_selection_keep_true(FuseSelection *selection, const FuseVector *vector)
{
	if (vector->nulls != NULL)
		fuse_selection_keep_flagged(selection, vector->nulls, false);
	if (vector->codes != NULL)
		fuse_selection_keep_coded(selection, vector->codes, vector->values, true);
	else
		fuse_selection_keep_flagged(selection, vector->values, true);
}

void
fuse_selection_subtract(FuseSelection *selection, const FuseSelection *subset)
{
	uint8 removed[FUSE_BATCH_ROWS] = {0};

	for (int i = 0; i < subset->count; i++)
		removed[subset->rows[i]] = 1;
	fuse_selection_keep_flagged(selection, removed, false);
}
