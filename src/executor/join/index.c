/*
 * index.c
 *		A join's index takes the fastest of three forms that its words allow.
 *
 * - Dense words subscript an array of the heads of chains.
 * - Words with gaps, as after a filter, have a bitmap.  The number of bits before a word's, its rank,
 *   subscripts the array.  Like the first form, this keeps neighboring keys together, so a table that is
 *   stored in their order probes it without a cache miss.
 * - Others go in a hash table with linear probing.  A slot has 32 bits of the hash, and a head.
 *
 * A head is one more than a row's number, so that 0 means none.  Processes link rows at the same time,
 * by exchanging heads.  Nobody follows a chain until all have finished.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "executor/join/index.h"
#include "rows/hash.h"
#include "vector/selection.h"
#include "vector/values.h"

/* An array for this range stays in the processor's cache, however few rows there are. */
#define SMALL_RANGE 32768

/* The most values in the range for each row. */
#define DIRECT_SPREAD 2
#define RANKED_SPREAD 256

/* A rank and a word of the bitmap serve 64 values. */
#define RANKED_BYTES(range) (fuse_bitmap_words(range) * (sizeof(uint64) + sizeof(uint32)))

#define HEAD_MASK PG_UINT32_MAX

void
fuse_join_index_plan(FuseJoinIndex *index, uint32 rows, const FuseKeyRange *range,
					 Size spare_memory)
{
	uint64 span = range != NULL ? (uint64) range->greatest - (uint64) range->least : PG_UINT64_MAX;
	Size memory = spare_memory + rows * (Size) 12;

	*index = (FuseJoinIndex){.rows = rows};
	if (span < Max((uint64) rows * DIRECT_SPREAD, Min(SMALL_RANGE, memory / sizeof(uint32))))
	{
		index->kind = FUSE_INDEX_DIRECT;
		index->nheads = span + 2;
	}
	else if (span < Min((uint64) rows * RANKED_SPREAD + SMALL_RANGE, FUSE_MAX_BITMAP_RANGE) &&
			 RANKED_BYTES(span) <= memory)
	{
		index->kind = FUSE_INDEX_RANKED;
		index->nheads = rows;
	}
	else
	{
		index->kind = FUSE_INDEX_HASHED;
		index->nheads =
			Min((uint64) rows * (rows < SMALL_RANGE ? 4 : 2), memory / sizeof(uint64)) + 2;
	}

	index->size = MAXALIGN(rows * sizeof(uint32));
	if (index->kind == FUSE_INDEX_HASHED)
		index->size += index->nheads * sizeof(pg_atomic_uint64) + rows * sizeof(int64);
	else
	{
		index->size += MAXALIGN(index->nheads * sizeof(pg_atomic_uint32));
		index->present = (FuseBitmap){range->least, span + 1};
	}
}

void
fuse_join_index_open(FuseJoinIndex *index, char *address)
{
	Size nwords = fuse_bitmap_words(index->present.range);

	index->next = (uint32 *) address;
	address += MAXALIGN(index->rows * sizeof(uint32));
	if (index->kind == FUSE_INDEX_HASHED)
	{
		index->slots = (pg_atomic_uint64 *) address;
		index->words = (int64 *) (index->slots + index->nheads);
		return;
	}
	index->heads = (pg_atomic_uint32 *) address;
	if (index->kind == FUSE_INDEX_RANKED)
	{
		index->present.words =
			palloc_extended(nwords * sizeof(uint64), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
		index->ranks = palloc_extended(nwords * sizeof(uint32), MCXT_ALLOC_HUGE);
	}
}

void
fuse_join_index_clear(FuseJoinIndex *index, uint32 first, uint32 end)
{
	uint64 from = index->nheads * first / index->rows;
	uint64 to = index->nheads * end / index->rows;

	for (uint64 i = from; index->slots != NULL && i < to; i++)
		pg_atomic_init_u64(&index->slots[i], 0);
	for (uint64 i = from; index->heads != NULL && i < to; i++)
		pg_atomic_init_u32(&index->heads[i], 0);
}

/* ---- Arrays ---- */

/* Without the instruction, which not every x86-64 has, this is faster than a call. */
static inline uint32
count_bits(uint64 word)
{
	word -= (word >> 1) & UINT64CONST(0x5555555555555555);
	word =
		(word & UINT64CONST(0x3333333333333333)) + ((word >> 2) & UINT64CONST(0x3333333333333333));
	word = (word + (word >> 4)) & UINT64CONST(0x0F0F0F0F0F0F0F0F);
	return word * UINT64CONST(0x0101010101010101) >> 56;
}

void
fuse_join_index_note(FuseJoinIndex *index, const FuseVector *words, const FuseSelection *selection)
{
	fuse_bitmap_add(&index->present, words, selection);
}

void
fuse_join_index_rank(FuseJoinIndex *index)
{
	uint32 before = 0;

	for (Size i = 0; i < fuse_bitmap_words(index->present.range); i++)
	{
		index->ranks[i] = before;
		before += count_bits(index->present.words[i]);
	}
}

/* Sets places[row] to the subscript of each word's head.  In a ranked index all must have one. */
static void
find_places(const FuseJoinIndex *index, const FuseVector *words, const FuseSelection *selection,
			uint32 *restrict places)
{
	FuseBitmap present = index->present;
	const uint32 *ranks = index->ranks;

	if (index->kind == FUSE_INDEX_DIRECT)
		FUSE_EACH_INTEGER(words, selection,
						  places[row] =
							  Min((uint64) value - (uint64) present.least, present.range));
	else
		FUSE_EACH_INTEGER(words, selection, {
			uint64 bit = (uint64) value - (uint64) present.least;
			uint64 below = present.words[bit / 64] & ((UINT64CONST(1) << (bit % 64)) - 1);

			places[row] = ranks[bit / 64] + count_bits(below);
		});
}

static bool
link_in_array(FuseJoinIndex *index, uint32 first, const FuseVector *words,
			  const FuseSelection *selection, bool is_shared)
{
	uint32 places[FUSE_BATCH_ROWS];
	uint32 repeated = 0;

	find_places(index, words, selection, places);
	for (int i = selection->count - 1; i >= 0; i--)
	{
		pg_atomic_uint32 *head = &index->heads[places[selection->rows[i]]];
		uint32 row = first + selection->rows[i];

		if (is_shared)
			index->next[row] = pg_atomic_exchange_u32(head, row + 1);
		else
		{
			index->next[row] = pg_atomic_read_u32(head);
			pg_atomic_unlocked_write_u32(head, row + 1);
		}
		repeated |= index->next[row];
	}
	return repeated != 0;
}

static void
find_in_array(const FuseJoinIndex *index, const FuseVector *words, FuseSelection *selection,
			  uint32 *matches)
{
	pg_atomic_uint32 *heads = index->heads;
	int count;
	Size kept = 0;

	if (index->kind == FUSE_INDEX_RANKED)
		fuse_bitmap_select(&index->present, words, selection);
	find_places(index, words, selection, matches);
	count = selection->count;
	for (int i = 0; i < count; i++)
	{
		uint16 row = selection->rows[i];
		uint32 head = pg_atomic_read_u32(&heads[matches[row]]);

		matches[row] = head - 1;
		selection->rows[kept] = row;
		kept += head != 0;
	}
	selection->count = (int) kept;
}

/* ---- Hash tables ---- */

static inline uint64
first_slot(const FuseJoinIndex *index, uint64 hash)
{
	return (hash >> 32) * index->nheads >> 32;
}

static inline uint64
next_slot(const FuseJoinIndex *index, uint64 place)
{
	return place + 1 < index->nheads ? place + 1 : 0;
}

/* Whether a slot that is in use is that of a word. */
static inline bool
is_slot_of(const FuseJoinIndex *index, uint64 slot, uint64 hash, int64 word)
{
	return slot >> 32 == (uint32) hash && index->words[(slot & HEAD_MASK) - 1] == word;
}

/* All the hashes come first, so that the slots' cache misses overlap. */
static void
hash_words(const FuseJoinIndex *index, const FuseVector *words, const FuseSelection *selection,
		   int64 *plain, uint64 *hashes)
{
	FUSE_EACH_INTEGER(words, selection, {
		plain[row] = value;
		hashes[row] = fuse_hash_mix(0, value);
		__builtin_prefetch(&index->slots[first_slot(index, hashes[row])]);
	});
}

/* The exchange is a barrier, so whoever sees a row's number in a slot also sees its word. */
static inline uint32
link_word(FuseJoinIndex *index, uint32 row, int64 word, uint64 hash, bool is_shared)
{
	uint64 linked = hash << 32 | (row + 1);
	uint64 place = first_slot(index, hash);

	index->words[row] = word;
	for (;;)
	{
		uint64 slot = pg_atomic_read_u64(&index->slots[place]);

		pg_read_barrier();
		if (slot != 0 && !is_slot_of(index, slot, hash, word))
			place = next_slot(index, place);
		else if (!is_shared)
		{
			pg_atomic_write_u64(&index->slots[place], linked);
			return slot & HEAD_MASK;
		}
		else if (pg_atomic_compare_exchange_u64(&index->slots[place], &slot, linked))
			return slot & HEAD_MASK;
	}
}

static bool
link_in_table(FuseJoinIndex *index, uint32 first, const FuseVector *words,
			  const FuseSelection *selection, bool is_shared)
{
	int64 plain[FUSE_BATCH_ROWS];
	uint64 hashes[FUSE_BATCH_ROWS];
	uint32 repeated = 0;

	hash_words(index, words, selection, plain, hashes);
	for (int i = selection->count - 1; i >= 0; i--)
	{
		int row = selection->rows[i];

		repeated |= index->next[first + row] =
			link_word(index, first + row, plain[row], hashes[row], is_shared);
	}
	return repeated != 0;
}

static void
find_in_table(const FuseJoinIndex *index, const FuseVector *words, FuseSelection *selection,
			  uint32 *matches)
{
	int64 plain[FUSE_BATCH_ROWS];
	uint64 hashes[FUSE_BATCH_ROWS];
	int count = selection->count;
	Size kept = 0;

	hash_words(index, words, selection, plain, hashes);
	for (int i = 0; i < count; i++)
	{
		uint16 row = selection->rows[i];
		uint64 place = first_slot(index, hashes[row]);
		uint64 slot;

		while ((slot = pg_atomic_read_u64(&index->slots[place])) != 0 &&
			   !is_slot_of(index, slot, hashes[row], plain[row]))
			place = next_slot(index, place);
		matches[row] = (slot & HEAD_MASK) - 1;
		selection->rows[kept] = row;
		kept += slot != 0;
	}
	selection->count = (int) kept;
}

/* ---- Any form ---- */

bool
fuse_join_index_link(FuseJoinIndex *index, uint32 first, const FuseVector *words,
					 const FuseSelection *selection, bool is_shared)
{
	return index->kind == FUSE_INDEX_HASHED
			   ? link_in_table(index, first, words, selection, is_shared)
			   : link_in_array(index, first, words, selection, is_shared);
}

void
fuse_join_index_find(const FuseJoinIndex *index, const FuseVector *words, FuseSelection *selection,
					 uint32 *matches)
{
	if (index->kind == FUSE_INDEX_HASHED)
		find_in_table(index, words, selection, matches);
	else
		find_in_array(index, words, selection, matches);
}
