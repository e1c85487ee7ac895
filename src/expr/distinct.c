/*
 * distinct.c
 *		A hash table numbers the values that it has seen, and the numbers are a dictionary's codes.
 *
 * A dictionary has a fixed size.  When it is full, or its strings have outgrown their share of
 * work_mem, another takes its place, with more entries if memory allows.  If few rows had found
 * their value in the old one, many rows are first let through as they are.  A column of unique values
 * thus pays for hashing on a small share of its rows, and one whose values change is tried again.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "expr/distinct.h"
#include "vector/values.h"

/* The first dictionary starts only once there have been this many rows. */
#define FEWEST_ROWS 64

#define FIRST_CAPACITY (2 * FUSE_BATCH_ROWS)
#define MOST_CAPACITY (256 * 1024)
#define GROWTH 4

/* What an entry takes here and in a function's memo, apart from its strings. */
#define ENTRY_BYTES 48

/* One row in this many must repeat a value: in a dictionary that can grow, and in one that can't. */
#define GROWING_REPEATS 16
#define FINAL_REPEATS 4

/* Or else this many times its rows are let through. */
#define REST_FACTOR 16

typedef struct Slot
{
	uint32 hash;
	uint32 number; /* the entry's, plus one; 0 if the slot is free */
} Slot;

struct FuseDistinct
{
	MemoryContext context; /* has the dictionary */
	FuseVector vector;	   /* its values are NULL while there is none */
	Slot *slots;		   /* twice as many as the capacity */
	int capacity;
	int used;
	Size string_bytes;
	int64 rows;	   /* that the dictionary has served */
	int64 resting; /* rows still to let through */
	uint32 codes[FUSE_BATCH_ROWS];
};

FuseDistinct *
fuse_distinct_create(MemoryContext context)
{
	FuseDistinct *distinct = MemoryContextAllocZero(context, sizeof(FuseDistinct));

	distinct->context =
		AllocSetContextCreate(context, "fuse expression dictionary", ALLOCSET_DEFAULT_SIZES);
	fuse_distinct_reset(distinct);
	return distinct;
}

static void
drop_dictionary(FuseDistinct *distinct)
{
	MemoryContextReset(distinct->context);
	distinct->vector.values = NULL;
	distinct->used = 0;
	distinct->string_bytes = 0;
	distinct->rows = 0;
}

void
fuse_distinct_reset(FuseDistinct *distinct)
{
	drop_dictionary(distinct);
	distinct->capacity = FIRST_CAPACITY;
	distinct->resting = FEWEST_ROWS;
}

/* The memory for entries, and the same again for their strings. */
static Size
budget(void)
{
	return work_mem * (Size) 1024 / 2;
}

static void
start_dictionary(FuseDistinct *distinct, const FuseVector *like)
{
	Size capacity = distinct->capacity;
	void *values = MemoryContextAlloc(distinct->context, capacity * fuse_rep_width(like->rep));

	fuse_values_clear(values, like->rep, distinct->capacity);
	distinct->slots = MemoryContextAllocZero(distinct->context, 2 * capacity * sizeof(Slot));
	distinct->vector = (FuseVector){.rep = like->rep,
									.scale = like->scale,
									.values = values,
									.codes = distinct->codes,
									.dictionary_size = distinct->capacity,
									.dictionary_id = fuse_dictionary_new_id()};
}

/* Drops the dictionary, and decides how large the next will be and when it may start. */
static void
end_dictionary(FuseDistinct *distinct)
{
	Size larger = (Size) distinct->capacity * GROWTH;
	bool grows = distinct->used > distinct->capacity - FUSE_BATCH_ROWS && larger <= MOST_CAPACITY &&
				 larger * ENTRY_BYTES <= budget();
	int64 repeats = distinct->rows - distinct->used;

	if (repeats * (grows ? GROWING_REPEATS : FINAL_REPEATS) < distinct->rows)
		distinct->resting = distinct->rows * REST_FACTOR;
	if (grows)
		distinct->capacity = (int) larger;
	drop_dictionary(distinct);
}

/* The bits of an entry's value. */
static inline FuseBytes
entry_bits(const FuseVector *vector, uint32 entry)
{
	Size width = fuse_rep_width(vector->rep);

	if (vector->rep == FUSE_REP_BYTES)
		return ((const FuseBytes *) vector->values)[entry];
	return (FuseBytes){(const char *) vector->values + entry * width, width};
}

static void
add_entry(FuseDistinct *distinct, FuseBytes bits)
{
	char *values = unconstify(void *, distinct->vector.values);
	Size entry = distinct->used++;

	if (distinct->vector.rep != FUSE_REP_BYTES)
	{
		memcpy(values + entry * bits.len, bits.data, bits.len);
		return;
	}
	bits.data = memcpy(MemoryContextAlloc(distinct->context, bits.len), bits.data, bits.len);
	((FuseBytes *) values)[entry] = bits;
	distinct->string_bytes += GetMemoryChunkSpace(unconstify(char *, bits.data));
}

/* The code of a value, which is added if it is new. */
static inline uint32
find_code(FuseDistinct *distinct, FuseBytes bits)
{
	uint32 hash = hash_bytes((const unsigned char *) bits.data, (int) bits.len);
	uint32 mask = 2 * distinct->capacity - 1;

	for (uint32 place = hash & mask;; place = (place + 1) & mask)
	{
		Slot *slot = &distinct->slots[place];

		if (slot->number == 0)
		{
			add_entry(distinct, bits);
			*slot = (Slot){hash, distinct->used};
			return slot->number - 1;
		}
		if (slot->hash == hash &&
			fuse_same_bytes(entry_bits(&distinct->vector, slot->number - 1), bits))
			return slot->number - 1;
	}
}

/* Whether the selected strings alone would take more than the budget. */
static bool
is_too_long(const FuseVector *vector, const FuseSelection *selection)
{
	Size total = 0;

	for (int i = 0; vector->rep == FUSE_REP_BYTES && i < selection->count; i++)
		total += fuse_row_bytes(vector, selection->rows[i]).len;
	return total > budget();
}

const FuseVector *
fuse_distinct_encode(FuseDistinct *distinct, const FuseVector *vector,
					 const FuseSelection *selection)
{
	FuseVector *coded = &distinct->vector;

	Assert(vector->codes == NULL);
	if (coded->values != NULL && (coded->rep != vector->rep || coded->scale != vector->scale ||
								  distinct->used + selection->count > distinct->capacity ||
								  distinct->string_bytes > budget()))
		end_dictionary(distinct);
	distinct->resting = Max(distinct->resting - selection->count, 0);
	if (distinct->resting > 0 || vector->display_scales != NULL || is_too_long(vector, selection))
		return vector;

	if (coded->values == NULL)
		start_dictionary(distinct, vector);
	for (int i = 0; i < selection->count; i++)
	{
		int row = selection->rows[i];

		if (!fuse_row_is_null(vector, row))
			distinct->codes[row] = find_code(distinct, entry_bits(vector, row));
	}
	distinct->rows += selection->count;
	coded->count = vector->count;
	coded->nulls = vector->nulls;
	return coded;
}
