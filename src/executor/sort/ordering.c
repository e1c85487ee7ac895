/*
 * ordering.c
 *		Rows are ordered by sorting words that have the bits of their keys above their numbers.
 *
 * Each key makes up to two fields: a flag for NULL, and an unsigned integer that sorts as the value
 * does.  For a number that is its distance from the least in the array, and so has only as many bits as
 * the array's range needs.  For any other value it is its rank.  One after another, the fields are a
 * long string of bits, of which a pass takes as many as fit in a word.  The first pass sorts all rows.
 * Each further one sorts only the ranges that are still tied, and mostly there are none or few.
 *
 * So a key is not looked at until a pass reaches it.  Ranking many entries is slow, so such a key waits
 * for a pass of its own, and only the entries of tied rows are ranked.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "executor/sort/ordering.h"
#include "executor/sort/radix.h"
#include "executor/sort/rank.h"

#define SIGN_BIT ((uint64) 1 << 63)

/* Strings are ranked ahead of need if each entry serves so many rows. */
#define ROWS_PER_CHEAP_ENTRY 8

typedef enum FieldKind
{
	FIELD_BYTE,
	FIELD_INT32,
	FIELD_INT64,
	FIELD_FLOAT4,
	FIELD_FLOAT8,
	FIELD_ROW_RANK,
	FIELD_ENTRY_RANK,
	FIELD_INT128
} FieldKind;

/* A field, or the piece of one that a pass takes.  All NULLs of an array get the same bits. */
typedef struct Field
{
	FieldKind kind;
	const void *values;
	const uint32 *ranks;
	uint128 least;
	bool is_reversed;
	int bits_left; /* the lowest, for later passes */

	/* Of a piece. */
	int width;
	int shift; /* to its place in an item */
} Field;

struct FuseOrdering
{
	FuseSortKey *keys;
	int nkeys;
	MemoryContext context;
	MemoryContext ranks_context;
	FuseRegion memory;

	/* For the rows in hand. */
	const FuseArray *arrays;
	uint32 count;
	int row_bits;
	uint64 *items;
	uint64 *scratch;
	uint8 *tied; /* whether each item is, with the one before it */
	int next_field;
	Field field; /* the one before that */
};

FuseOrdering *
fuse_ordering_create(FuseSortKey *keys, int nkeys)
{
	FuseOrdering *ordering = palloc0(sizeof(FuseOrdering));

	ordering->keys = keys;
	ordering->nkeys = nkeys;
	ordering->context = CurrentMemoryContext;
	ordering->ranks_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse ranks", ALLOCSET_DEFAULT_SIZES);
	return ordering;
}

static bool
is_ranked(const FuseSortKey *key, const FuseArray *array)
{
	return key->order == FUSE_ORDER_NONE || array->shape.format.rep == FUSE_REP_BYTES;
}

/* Keys are ranked one at a time. */
Size
fuse_ordering_rank_memory(const FuseOrdering *ordering, const FuseRowSet *set)
{
	Size most = 0;

	for (const FuseSortKey *key = ordering->keys; key < ordering->keys + ordering->nkeys; key++)
	{
		const FuseArray *array = &set->columns[key->column].array;
		Size entries = fuse_rank_entries(array);

		if (key->order == FUSE_ORDER_BYTES)
			most = Max(most, entries * (sizeof(uint32) + sizeof(uint64)));
		else if (is_ranked(key, array))
			most = Max(most, entries * FUSE_RANK_BYTES + 2 * array->shape.bytes);
	}
	return most;
}

/* ---- Fields ---- */

/* Zero has one sign, and NaN is above all else. */
static inline uint64
word_of_float(float8 value)
{
	uint64 bits;

	if (isnan(value))
		return PG_UINT64_MAX;
	if (value == 0)
		return SIGN_BIT;
	memcpy(&bits, &value, sizeof(bits));
	return (bits & SIGN_BIT) != 0 ? ~bits : bits | SIGN_BIT;
}

/* An unsigned integer that sorts as a row's value does.  "kind" is a constant. */
static pg_attribute_always_inline uint128
word_of(FieldKind kind, const Field *field, Size row)
{
	switch (kind)
	{
		case FIELD_BYTE:
			return ((const uint8 *) field->values)[row];
		case FIELD_INT32:
			return ((const uint32 *) field->values)[row] ^ (uint32) (SIGN_BIT >> 32);
		case FIELD_INT64:
			return ((const uint64 *) field->values)[row] ^ SIGN_BIT;
		case FIELD_FLOAT4:
			return word_of_float(((const float4 *) field->values)[row]);
		case FIELD_FLOAT8:
			return word_of_float(((const float8 *) field->values)[row]);
		case FIELD_ROW_RANK:
			return field->ranks[row];
		case FIELD_ENTRY_RANK:
			return field->ranks[((const uint32 *) field->values)[row]];
		case FIELD_INT128:
			return (uint128) ((const int128 *) field->values)[row] ^ (uint128) SIGN_BIT << 64;
	}
	pg_unreachable();
}

/* Calls an inline function with a constant kind as its first argument. */
#define KIND_CASE(kind, function, ...)                                                             \
	case kind:                                                                                     \
		function(kind, __VA_ARGS__);                                                               \
		break
#define FOR_KIND(kind, ...)                                                                        \
	switch (kind)                                                                                  \
	{                                                                                              \
		KIND_CASE(FIELD_BYTE, __VA_ARGS__);                                                        \
		KIND_CASE(FIELD_INT32, __VA_ARGS__);                                                       \
		KIND_CASE(FIELD_INT64, __VA_ARGS__);                                                       \
		KIND_CASE(FIELD_FLOAT4, __VA_ARGS__);                                                      \
		KIND_CASE(FIELD_FLOAT8, __VA_ARGS__);                                                      \
		KIND_CASE(FIELD_ROW_RANK, __VA_ARGS__);                                                    \
		KIND_CASE(FIELD_ENTRY_RANK, __VA_ARGS__);                                                  \
		KIND_CASE(FIELD_INT128, __VA_ARGS__);                                                      \
	}

static int
bits_of(uint128 range)
{
	if (range >> 64 != 0)
		return 64 + pg_leftmost_one_pos64((uint64) (range >> 64)) + 1;
	return range != 0 ? pg_leftmost_one_pos64((uint64) range) + 1 : 0;
}

#define MEASURE(type)                                                                              \
	do                                                                                             \
	{                                                                                              \
		type least = ~(type) 0;                                                                    \
		type greatest = 0;                                                                         \
                                                                                                   \
		for (Size row = 0; row < count; row++)                                                     \
		{                                                                                          \
			type word = (type) word_of(kind, field, row);                                          \
			type null_mask = nulls != NULL ? -(type) nulls[row] : 0;                               \
                                                                                                   \
			least = Min(least, word | null_mask);                                                  \
			greatest = Max(greatest, word & ~null_mask);                                           \
		}                                                                                          \
		field->least = least;                                                                      \
		field->bits_left = least < greatest ? bits_of(greatest - least) : 0;                       \
	} while (0)

/* Finds the range of the values that aren't NULL. */
static pg_attribute_always_inline void
measure(FieldKind kind, Field *field, const uint8 *nulls, Size count)
{
	if (kind == FIELD_INT128)
		MEASURE(uint128);
	else if (kind == FIELD_INT32)
		MEASURE(uint32);
	else
		MEASURE(uint64);
}

static Field
number_field(const FuseArray *array)
{
	static const FieldKind kinds[] = {
		[FUSE_REP_BOOL] = FIELD_BYTE,		 [FUSE_REP_INT32] = FIELD_INT32,
		[FUSE_REP_INT64] = FIELD_INT64,		 [FUSE_REP_FLOAT4] = FIELD_FLOAT4,
		[FUSE_REP_FLOAT8] = FIELD_FLOAT8,	 [FUSE_REP_DECIMAL64] = FIELD_INT64,
		[FUSE_REP_DECIMAL128] = FIELD_INT128};
	Field field = {.kind = kinds[array->shape.format.rep], .values = array->values};

	FOR_KIND(field.kind, measure, &field, array->shape.format.has_nulls ? array->nulls : NULL,
			 array->shape.count);
	return field;
}

static inline uint32
row_at(const FuseOrdering *ordering, uint32 place)
{
	return ordering->items[place] & (((uint64) 1 << ordering->row_bits) - 1);
}

/* Ranks the entries of the rows that are still tied. */
static Field
ranked_field(FuseOrdering *ordering, FuseSortKey *key, const FuseArray *array)
{
	Size entries = fuse_rank_entries(array);
	uint32 *ranks = palloc_extended(entries * sizeof(uint32), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	uint64 *listed = palloc_extended(entries * sizeof(uint64), MCXT_ALLOC_HUGE);
	uint32 count = 0;
	uint32 greatest;

	for (uint32 i = 0; i < ordering->count; i++)
	{
		uint32 row = row_at(ordering, i);
		uint32 entry;

		if (!(ordering->tied[i] | ordering->tied[i + 1]) || fuse_array_is_null(array, row))
			continue;
		entry = fuse_rank_entry(array, row);
		if (ranks[entry] == 0)
			listed[count++] = entry;
		ranks[entry] = 1;
	}
	greatest = fuse_rank(key, array, listed, ordering->scratch, count, ranks);
	pfree(listed);
	return (Field){.kind = array->shape.format.rep == FUSE_REP_BYTES ? FIELD_ENTRY_RANK
																	 : FIELD_ROW_RANK,
				   .values = array->values,
				   .ranks = ranks,
				   .bits_left = bits_of(greatest)};
}

/* Any type but text could also fail to compare values that a stock sort never would. */
static bool
is_slow_to_rank(const FuseSortKey *key, const FuseArray *array)
{
	return is_ranked(key, array) &&
		   (fuse_column_type(key->attr->atttypid)->order != FUSE_ORDER_BYTES ||
			array->shape.entries > array->shape.count / ROWS_PER_CHEAP_ENTRY);
}

/* Moves to the next field, unless there is none or, in a pass that "has_begun", it should wait. */
static bool
open_field(FuseOrdering *ordering, bool has_begun)
{
	FuseSortKey *key = &ordering->keys[ordering->next_field / 2];
	const FuseArray *array;

	if (key == ordering->keys + ordering->nkeys)
		return false;
	array = &ordering->arrays[key->column];
	if (ordering->next_field % 2 == 0)
		ordering->field = (Field){.kind = FIELD_BYTE,
								  .values = array->nulls,
								  .is_reversed = key->support.ssup_nulls_first,
								  .bits_left = array->shape.format.has_nulls};
	else if (has_begun && is_slow_to_rank(key, array))
		return false;
	else
	{
		ordering->field =
			is_ranked(key, array) ? ranked_field(ordering, key, array) : number_field(array);
		ordering->field.is_reversed = key->support.ssup_reverse;
	}
	ordering->next_field++;
	return true;
}

/* ---- Passes ---- */

/* Chooses the pieces of the next pass, and returns how many there are. */
static int
plan_pass(FuseOrdering *ordering, Field *pieces)
{
	Field *field = &ordering->field;
	int room = 64 - ordering->row_bits;
	int count = 0;

	while (room > 0 && (field->bits_left > 0 || open_field(ordering, count > 0)))
	{
		field->width = Min(room, field->bits_left);
		field->bits_left -= field->width;
		room -= field->width;
		field->shift = ordering->row_bits + room;
		if (field->width > 0)
			pieces[count++] = *field;
	}
	return count;
}

/* A piece's bits for a row, at their place in an item. */
static pg_attribute_always_inline uint64
bits_for(FieldKind kind, const Field *piece, Size row)
{
	uint64 mask = ((uint64) 1 << piece->width) - 1;
	uint128 word = word_of(kind, piece, row);
	uint64 bits = kind == FIELD_INT128
					  ? (uint64) ((word - piece->least) >> piece->bits_left)
					  : ((uint64) word - (uint64) piece->least) >> piece->bits_left;

	return ((bits & mask) ^ (piece->is_reversed ? mask : 0)) << piece->shift;
}

/* Adds a piece to some items.  In the first pass their rows are consecutive, which vectorizes. */
static pg_attribute_always_inline void
encode(FieldKind kind, const Field *from, uint64 *restrict items, Size count, uint64 row_mask,
	   bool are_consecutive)
{
	const Field piece = *from;
	Size first = items[0] & row_mask;

	if (are_consecutive)
		for (Size i = 0; i < count; i++)
			items[i] |= bits_for(kind, &piece, first + i);
	else
		for (Size i = 0; i < count; i++)
			items[i] |= bits_for(kind, &piece, items[i] & row_mask);
}

/* Gives items the bits of a pass in place of those of the last.  Their rows ascend. */
static void
encode_block(const Field *pieces, int npieces, uint64 *items, Size count, uint64 row_mask)
{
	bool are_consecutive = (items[count - 1] & row_mask) - (items[0] & row_mask) == count - 1;

	CHECK_FOR_INTERRUPTS();
	for (Size i = 0; i < count; i++)
		items[i] &= row_mask;
	for (int i = 0; i < npieces; i++)
		FOR_KIND(pieces[i].kind, encode, &pieces[i], items, count, row_mask, are_consecutive);
}

static void
sort_range(FuseOrdering *ordering, const Field *pieces, int npieces, uint32 start, uint32 count)
{
	uint64 *items = ordering->items + start;
	uint8 *restrict tied = ordering->tied + start;
	uint64 row_mask = ((uint64) 1 << ordering->row_bits) - 1;

	for (uint32 first = 0; first < count; first += FUSE_BATCH_ROWS)
		encode_block(pieces, npieces, items + first, Min(count - first, FUSE_BATCH_ROWS), row_mask);
	fuse_radix_sort(items, ordering->scratch, count, ordering->row_bits);
	if (ordering->field.bits_left == 0 && ordering->next_field == 2 * ordering->nkeys)
		return;
	for (uint32 i = 1; i < count; i++)
		tied[i] = (items[i] ^ items[i - 1]) <= row_mask;
}

/* Sorts each range of tied rows by more bits.  False if there are no such rows, or no more bits. */
static bool
run_pass(FuseOrdering *ordering)
{
	const uint8 *end = ordering->tied + ordering->count;
	const uint8 *tie = memchr(ordering->tied, 1, ordering->count);
	Field pieces[64];
	int npieces = tie != NULL ? plan_pass(ordering, pieces) : 0;

	while (npieces > 0 && tie != NULL)
	{
		const uint8 *after = memchr(tie, 0, end + 1 - tie);

		sort_range(ordering, pieces, npieces, tie - 1 - ordering->tied, after - tie + 1);
		tie = memchr(after, 1, end - after);
	}
	return npieces > 0;
}

/* At first all rows are tied. */
static void
begin_rows(FuseOrdering *ordering, const FuseRowReader *rows)
{
	Size count = rows->count;

	ordering->arrays = rows->arrays;
	ordering->count = count;
	ordering->row_bits = fuse_number_bits(count);
	ordering->next_field = 0;
	ordering->field.bits_left = 0;
	ordering->items = fuse_region_reserve(&ordering->memory, ordering->context, 0,
										  count * FUSE_ORDERING_BYTES + 1);
	ordering->scratch = ordering->items + count;
	ordering->tied = (uint8 *) (ordering->scratch + count);
	for (Size i = 0; i < count; i++)
		ordering->items[i] = i;
	memset(ordering->tied, 1, count);
	ordering->tied[0] = ordering->tied[count] = 0;
}

/* Puts the numbers of the rows in the scratch space, unless they are in order. */
static const uint32 *
list_rows(const FuseOrdering *ordering)
{
	uint32 *restrict order = (uint32 *) ordering->scratch;
	uint32 count = ordering->count;
	uint32 unmoved = 0;

	while (unmoved < count && row_at(ordering, unmoved) == unmoved)
		unmoved++;
	if (unmoved == count)
		return NULL;
	for (Size i = 0; i < count; i++)
		order[i] = row_at(ordering, i);
	return order;
}

const uint32 *
fuse_ordering_sort(FuseOrdering *ordering, const FuseRowReader *rows)
{
	MemoryContext caller;

	if (rows->count < 2)
		return NULL;
	begin_rows(ordering, rows);
	caller = MemoryContextSwitchTo(ordering->ranks_context);
	while (run_pass(ordering))
		continue;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(ordering->ranks_context);
	return list_rows(ordering);
}
