/*
 * radix.c
 *		A radix sort that begins with the most significant digit.
 *
 * The digit starts at the highest bit in which the items differ, and has about as many values as there
 * are items, up to what the cache can hold.  The items are dealt into the scratch space by it.  Large
 * buckets are sorted there in turn, and an insertion sort, which copies all back, sees to the others.
 *
 * Rows often come in the order of their first key, with few in each group, so insertion is tried first.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/sort/radix.h"
#include "vector/vector.h"

#define MAX_DIGIT_BITS 11

/* So many are left to the insertion sort. */
#define FEW_ITEMS 24

/* So are more, if they move no further on average. */
#define MOVES_PER_ITEM 6

/* The arrays may be the same. */
static inline void
insert_all(uint64 *to, const uint64 *from, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
	{
		uint64 item = from[i];
		uint32 place = i;

		for (; place > 0 && to[place - 1] > item; place--)
			to[place] = to[place - 1];
		to[place] = item;
	}
}

/* Sorts by insertion for as long as that takes few moves, and returns whether it got to the end. */
static bool
sort_nearly_sorted(uint64 *items, uint32 count)
{
	int64 allowed = FEW_ITEMS * MOVES_PER_ITEM;

	for (uint32 i = 1; i < count; i++)
	{
		uint64 item = items[i];
		uint32 place = i;

		for (; place > 0 && items[place - 1] > item; place--)
			items[place] = items[place - 1];
		items[place] = item;
		allowed += MOVES_PER_ITEM - (int64) (i - place);
		if (allowed < 0)
			return false;
	}
	return true;
}

/* The number of the bit above those in which items differ, or 0 if they are in order. */
static int
find_top_bit(const uint64 *items, uint32 count)
{
	uint64 varying = 0;
	uint32 sorted = 1;

	while (sorted < count && items[sorted - 1] <= items[sorted])
		sorted++;
	if (sorted == count)
		return 0;
	for (uint32 i = 1; i < count; i++)
		varying |= items[i] ^ items[0];
	return pg_leftmost_one_pos64(varying) + 1;
}

/* Deals items into buckets by a digit, sets where each ends, and returns the size of the largest. */
static uint32
deal(uint64 *restrict to, const uint64 *from, uint32 count, int shift, int bits,
	 uint32 *restrict ends)
{
	uint32 mask = (1 << bits) - 1;
	uint32 total = 0;
	uint32 largest = 0;

	memset(ends, 0, sizeof(uint32) << bits);
	for (uint32 i = 0; i < count; i++)
		ends[(from[i] >> shift) & mask]++;
	for (uint32 digit = 0; digit <= mask; digit++)
	{
		uint32 size = ends[digit];

		ends[digit] = total;
		total += size;
		largest = Max(largest, size);
	}
	for (uint32 i = 0; i < count; i++)
		to[ends[(from[i] >> shift) & mask]++] = from[i];
	return largest;
}

static void
sort_many(uint64 *items, uint64 *scratch, uint32 count, int number_bits)
{
	uint32 ends[1 << MAX_DIGIT_BITS];
	int top = find_top_bit(items, count);
	int bits = Min(top - number_bits, Min(fuse_number_bits(count), MAX_DIGIT_BITS));
	uint32 start = 0;
	uint32 copied = 0;
	bool has_large;

	CHECK_FOR_INTERRUPTS();
	if (bits <= 0)
		return;
	has_large = deal(scratch, items, count, top - bits, bits, ends) > FEW_ITEMS;
	for (int digit = 0; has_large && digit < 1 << bits; start = ends[digit++])
	{
		uint32 size = ends[digit] - start;

		if (size <= FEW_ITEMS)
			continue;
		insert_all(items + copied, scratch + copied, start - copied);
		sort_many(scratch + start, items + start, size, number_bits);
		memcpy(items + start, scratch + start, size * sizeof(uint64));
		copied = ends[digit];
	}
	insert_all(items + copied, scratch + copied, count - copied);
}

void
fuse_radix_sort(uint64 *items, uint64 *scratch, uint32 count, int number_bits)
{
	if (count <= FEW_ITEMS)
		insert_all(items, items, count);
	else if (count < FUSE_BATCH_ROWS || !sort_nearly_sorted(items, count))
		sort_many(items, scratch, count, number_bits);
}
