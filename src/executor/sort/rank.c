/*
 * rank.c
 *		Entries are ranked by sorting them, and then comparing each with the one before.
 *
 * Those that sort as bytes go through the radix sort, a few bytes at a time.  The others are compared
 * by their type's sort support, which is what makes any collation and operator class exact.  That can
 * be slow, so it is done in a merge sort: it compares less often than quicksort does, and much less
 * if the entries come from sorted runs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "compat.h"
#include "executor/sort/radix.h"
#include "executor/sort/rank.h"
#include "vector/column.h"

/* Strings are compared whole if they are as few, or agree in as many bytes. */
#define FEW_STRINGS 6
#define MAX_DEPTH 128

typedef struct Ranking
{
	FuseSortKey *key;
	const FuseArray *array;
	int entry_bits; /* the lowest of an item; a multiple of 8 */
	uint64 entry_mask;
	uint64 *scratch;
	Datum *values;		  /* of each entry, unless they sort as bytes */
	Datum *abbreviations; /* likewise, if the type has them */
} Ranking;

static inline FuseBytes
bytes_of(const Ranking *ranking, uint64 item)
{
	FuseBytes bytes = fuse_array_entry(ranking->array, item & ranking->entry_mask);

	return ranking->key->is_padded ? fuse_bytes_unpadded(bytes) : bytes;
}

static inline int
compare_bytes(FuseBytes a, FuseBytes b)
{
	int result = memcmp(a.data, b.data, Min(a.len, b.len));

	return result != 0 ? result : (a.len > b.len) - (a.len < b.len);
}

static inline int
compare(const Ranking *ranking, uint64 a, uint64 b)
{
	SortSupport support = &ranking->key->support;
	int result;

	if (ranking->values == NULL)
		return compare_bytes(bytes_of(ranking, a), bytes_of(ranking, b));
	if (ranking->abbreviations == NULL)
		return support->comparator(ranking->values[a], ranking->values[b], support);
	result = support->comparator(ranking->abbreviations[a], ranking->abbreviations[b], support);
	return result != 0
			   ? result
			   : support->abbrev_full_comparator(ranking->values[a], ranking->values[b], support);
}

static void
merge_sort(const Ranking *ranking, uint64 *items, uint32 count)
{
	uint32 half = count / 2;
	uint64 *left = ranking->scratch;
	uint64 *left_end = left + half;
	uint64 *right = items + half;
	uint64 *right_end = items + count;

	if (count < 2)
		return;
	merge_sort(ranking, items, half);
	merge_sort(ranking, right, count - half);
	if (compare(ranking, right[-1], right[0]) <= 0)
		return;

	memcpy(left, items, half * sizeof(uint64));
	while (left < left_end && right < right_end)
	{
		CHECK_FOR_INTERRUPTS();
		*items++ = count > 2 && compare(ranking, *left, *right) <= 0 ? *left++ : *right++;
	}
	memcpy(items, left, (left_end - left) * sizeof(uint64));
}

/* Eight bytes of a string as a number, with zeros for those past its end. */
static inline uint64
word_at(FuseBytes bytes, uint32 depth)
{
	uint64 word = 0;

	if (bytes.len >= depth + sizeof(word))
		memcpy(&word, bytes.data + depth, sizeof(word));
	else if (bytes.len > depth)
		memcpy(&word, bytes.data + depth, bytes.len - depth);
	return pg_ntoh64(word);
}

/* Sorts strings whose first "depth" bytes are the same.  Often all of their bytes are. */
static void
sort_bytes(const Ranking *ranking, uint64 *items, uint32 count, uint32 depth)
{
	uint64 mask = ranking->entry_mask;
	uint32 end;

	if (count <= FEW_STRINGS || depth >= MAX_DEPTH ||
		(depth > 0 && compare(ranking, items[0], items[count / 2]) == 0 &&
		 compare(ranking, items[0], items[count - 1]) == 0))
	{
		merge_sort(ranking, items, count);
		return;
	}

	for (uint32 i = 0; i < count; i++)
		items[i] = (word_at(bytes_of(ranking, items[i]), depth) & ~mask) | (items[i] & mask);
	fuse_radix_sort(items, ranking->scratch, count, ranking->entry_bits);
	for (uint32 start = 0; start < count; start = end)
	{
		uint64 prefix = items[start] & ~mask;

		for (end = start + 1; end < count && (items[end] & ~mask) == prefix; end++)
			continue;
		if (end - start > 1)
			sort_bytes(ranking, items + start, end - start, depth + 8 - ranking->entry_bits / 8);
	}
}

static Datum
datum_of(const Ranking *ranking, uint32 entry)
{
	FuseBytes bytes;

	if (ranking->array->shape.format.rep != FUSE_REP_BYTES)
		return fuse_array_datum(ranking->key->attr, ranking->array, entry);
	bytes = fuse_array_entry(ranking->array, entry);
	return fuse_column_datum(ranking->key->attr,
							 &(FuseVector){.rep = FUSE_REP_BYTES, .values = &bytes}, 0);
}

static void
make_datums(Ranking *ranking, const uint64 *items, uint32 count)
{
	SortSupport support = &ranking->key->support;
	Size size = fuse_rank_entries(ranking->array) * sizeof(Datum);

	ranking->values = palloc_extended(size, MCXT_ALLOC_HUGE);
	if (support->abbrev_converter != NULL)
		ranking->abbreviations = palloc_extended(size, MCXT_ALLOC_HUGE);
	for (uint32 i = 0; i < count; i++)
	{
		Datum value = datum_of(ranking, (uint32) items[i]);

		CHECK_FOR_INTERRUPTS();
		ranking->values[items[i]] = value;
		if (ranking->abbreviations != NULL)
			ranking->abbreviations[items[i]] = support->abbrev_converter(value, support);
	}
}

uint32
fuse_rank(FuseSortKey *key, const FuseArray *array, uint64 *items, uint64 *scratch, uint32 count,
		  uint32 *ranks)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse ranking", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int bits = TYPEALIGN(8, fuse_number_bits(fuse_rank_entries(array)));
	Ranking ranking = {key, array, bits, ((uint64) 1 << bits) - 1, scratch};
	uint32 rank = 0;

	if (key->order == FUSE_ORDER_BYTES)
		sort_bytes(&ranking, items, count, 0);
	else
	{
		make_datums(&ranking, items, count);
		merge_sort(&ranking, items, count);
	}
	for (uint32 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		rank += i > 0 && compare(&ranking, items[i - 1], items[i]) != 0;
		ranks[items[i] & ranking.entry_mask] = rank;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return rank;
}
