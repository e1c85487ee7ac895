/*
 * key_set.c
 *		Holds a join's keys in the smallest form that tests them quickly, and prunes by them.
 *
 * Integers that lie close together get a bit each.  Other keys are hashed into a bloom filter that
 * sets two bits of one word, behind a test of their range.  A few keys are also listed, and then prune
 * one by one, as an IN list does.  Pruning must drop nothing that the set passes, so a list replaces
 * the bloom filter.
 *
 * All of it is one allocation without pointers, which the leader can copy for its workers.
 */
#include "postgres.h"

#include <xxhash.h>

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "executor/key_set.h"
#include "rows/hash.h"
#include "vector/bitmap.h"
#include "vector/column.h"
#include "vector/type.h"
#include "vector/values.h"
#include "vector/word_bloom.h"

#define MAX_LISTED_KEYS 64
#define MAX_LISTED_BYTES 128 /* of one key */

/* Bits for each key: the fewest in a bloom filter, and the most in a bitmap. */
#define BLOOM_BITS_PER_KEY 16
#define BITMAP_BITS_PER_KEY 512

/* A bitmap may have this many bits even for a few keys. */
#define SMALL_BITMAP_BITS (256 * 1024)

#define BLOOM_BITS_SET 2

/* To test each entry of a larger dictionary once costs more than to test a bitmap for each row. */
#define MAX_TESTED_ENTRIES 4096

typedef enum Form
{
	FORM_RANGE,
	FORM_LIST,
	FORM_BITMAP,
	FORM_BLOOM
} Form;

typedef struct ListedKey
{
	int64 integer; /* or the length of the bytes */
	char bytes[MAX_LISTED_BYTES];
} ListedKey;

typedef struct Keys
{
	Size size;
	Oid type;
	Form form;
	int64 least;
	int64 greatest;
	uint64 nwords;
	int capacity; /* of the list, which follows the words; -1 if there is none */
	int nlisted;
	uint64 words[FLEXIBLE_ARRAY_MEMBER];
} Keys;

struct FuseKeySet
{
	Oid type;
	bool is_bytes;
	bool is_used;
	uint64 version;
	MemoryContext context; /* of all that depends on the keys */
	Keys *keys;			   /* NULL unless it is filled */
};

typedef struct KeyMatcher
{
	FuseMatcher matcher;
	Keys *keys;
} KeyMatcher;

static inline ListedKey *
listed_keys(const Keys *keys)
{
	return (ListedKey *) unconstify(uint64 *, keys->words + keys->nwords);
}

static inline FuseBytes
listed_bytes(const ListedKey *key)
{
	return (FuseBytes){key->bytes, (uint32) key->integer};
}

static inline FuseBitmap
bitmap_of(Keys *keys)
{
	return (FuseBitmap){keys->least, (uint64) keys->greatest - (uint64) keys->least + 1,
						keys->words};
}

static inline uint64
hash_row(const FuseVector *vector, int row)
{
	if (vector->rep == FUSE_REP_BYTES)
	{
		FuseBytes bytes = fuse_row_bytes(vector, row);

		return XXH3_64bits(bytes.data, bytes.len);
	}
	return fuse_hash_mix(0, fuse_row_integer(vector, row));
}

/* ---- Filling ---- */

FuseKeySet *
fuse_key_set_create(Oid type)
{
	FuseKeySet *set = palloc0(sizeof(FuseKeySet));

	set->type = fuse_column_type(type)->type;
	set->is_bytes = fuse_column_type(type)->rep == FUSE_REP_BYTES;
	set->version = 1;
	set->context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse join keys", ALLOCSET_SMALL_SIZES);
	return set;
}

bool
fuse_key_set_suits(const FuseKeySet *set, const Var *column)
{
	const FuseColumnType *own = fuse_column_type(set->type);
	const FuseColumnType *other = fuse_column_type(column->vartype);

	if (own->family == TEXTOID)
		return other->family == TEXTOID && OidIsValid(column->varcollid) &&
			   get_collation_isdeterministic(column->varcollid);
	return own == other || (own->family == INT8OID && other->family == INT8OID);
}

bool
fuse_key_set_is_used(const FuseKeySet *set)
{
	return set->is_used;
}

void
fuse_key_set_clear(FuseKeySet *set)
{
	MemoryContextReset(set->context);
	set->keys = NULL;
	set->version++;
}

/* Chooses the form, and the words that it needs. */
static void
plan_keys(const FuseKeySet *set, uint64 count, Keys *keys)
{
	uint64 span = (uint64) keys->greatest - (uint64) keys->least;

	keys->capacity = count <= MAX_LISTED_KEYS ? (int) count : -1;
	if (!set->is_bytes && keys->least <= keys->greatest &&
		span < Min(Max(count * BITMAP_BITS_PER_KEY, SMALL_BITMAP_BITS), FUSE_MAX_BITMAP_RANGE))
	{
		keys->form = FORM_BITMAP;
		keys->nwords = fuse_bitmap_words(span + 1);
	}
	else
	{
		keys->form = keys->capacity >= 0 ? FORM_LIST : FORM_BLOOM;
		keys->nwords = pg_nextpower2_64(count * BLOOM_BITS_PER_KEY / 64 + 8);
	}
}

bool
fuse_key_set_begin(FuseKeySet *set, uint64 count, int64 least, int64 greatest, Size limit)
{
	Keys keys = {.type = set->type, .least = least, .greatest = greatest};

	plan_keys(set, count, &keys);
	fuse_key_set_clear(set);
	if (keys.nwords * sizeof(uint64) > limit)
	{
		if (set->is_bytes)
			return false;
		keys = (Keys){.type = set->type, .least = least, .greatest = greatest, .capacity = -1};
	}
	keys.size =
		sizeof(Keys) + keys.nwords * sizeof(uint64) + Max(keys.capacity, 0) * sizeof(ListedKey);
	set->keys =
		MemoryContextAllocExtended(set->context, keys.size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	*set->keys = keys;
	return keys.form != FORM_RANGE;
}

/* A key that is too long to list leaves the bloom filter, which has been kept for that. */
static void
list_key(Keys *keys, const FuseVector *vector, int row)
{
	ListedKey *key = &listed_keys(keys)[keys->nlisted++];

	Assert(keys->nlisted <= keys->capacity);
	if (vector->rep != FUSE_REP_BYTES)
		key->integer = fuse_row_integer(vector, row);
	else if (fuse_row_bytes(vector, row).len <= MAX_LISTED_BYTES)
	{
		key->integer = fuse_row_bytes(vector, row).len;
		memcpy(key->bytes, fuse_row_bytes(vector, row).data, key->integer);
	}
	else
	{
		keys->capacity = -1;
		keys->form = FORM_BLOOM;
	}
}

void
fuse_key_set_add(FuseKeySet *set, const FuseVector *vector, const FuseSelection *selection)
{
	Keys *keys = set->keys;
	FuseBitmap bitmap = bitmap_of(keys);

	if (keys->form == FORM_BITMAP)
		fuse_bitmap_add(&bitmap, vector, selection);
	for (int i = 0; keys->form != FORM_BITMAP && i < selection->count; i++)
		fuse_word_bloom_add(keys->words, keys->nwords - 1, BLOOM_BITS_SET,
							hash_row(vector, selection->rows[i]));
	for (int i = 0; keys->capacity >= 0 && i < selection->count; i++)
		list_key(keys, vector, selection->rows[i]);
}

/* ---- Filtering ---- */

FuseKeyFilter *
fuse_key_filter_take(const FuseKeyFilter *filter, AttrNumber attnum)
{
	FuseKeyFilter *copy = palloc(sizeof(FuseKeyFilter));

	*copy = (FuseKeyFilter){filter->set, attnum, filter->is_foreign};
	filter->set->is_used = true;
	return copy;
}

bool
fuse_key_filter_is_active(const FuseKeyFilter *filter)
{
	return filter->set->keys != NULL;
}

uint64
fuse_key_filter_version(const FuseKeyFilter *filter)
{
	return filter->set->version;
}

uint64
fuse_key_filters_version(List *filters)
{
	uint64 total = 0;
	ListCell *cell;

	foreach(cell, filters)
		total += fuse_key_filter_version(lfirst(cell));
	return total;
}

/* Forgets what was made for earlier keys, whose memory has gone with them. */
static void
follow_set(FuseKeyFilter *filter)
{
	FuseKeySet *set = filter->set;

	if (filter->version != set->version)
		*filter = (FuseKeyFilter){set, filter->attnum, filter->is_foreign, set->version,
								  .memo.context = set->context};
}

static void
match_bloom(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	const Keys *keys = ((const KeyMatcher *) matcher)->keys;
	FuseVector plain = {.rep = dense->rep, .values = dense->values};

	for (int i = 0; i < dense->count; i++)
		matches[i] = fuse_word_bloom_test(keys->words, keys->nwords - 1, BLOOM_BITS_SET,
										  hash_row(&plain, i));
	for (int i = 0; plain.rep != FUSE_REP_BYTES && i < dense->count; i++)
		matches[i] &= (fuse_row_integer(&plain, i) >= keys->least) &
					  (fuse_row_integer(&plain, i) <= keys->greatest);
}

static void
match_bitmap(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	FuseBitmap bitmap = bitmap_of(((const KeyMatcher *) matcher)->keys);

	for (int i = 0; i < dense->count; i++)
	{
		uint64 bit = Min((uint64) fuse_row_integer(dense, i) - (uint64) bitmap.least, bitmap.range);

		matches[i] = (bitmap.words[bit / 64] >> (bit % 64)) & 1;
	}
}

static FuseMatcher *
match_list(const Keys *keys, FuseRep rep)
{
	int128 integers[MAX_LISTED_KEYS];
	FuseBytes strings[MAX_LISTED_KEYS];

	for (int i = 0; i < keys->nlisted; i++)
	{
		integers[i] = listed_keys(keys)[i].integer;
		strings[i] = listed_bytes(&listed_keys(keys)[i]);
	}
	return rep == FUSE_REP_BYTES ? fuse_match_bytes_set(strings, keys->nlisted, false)
								 : fuse_match_integer_set(rep, integers, keys->nlisted);
}

static FuseMatcher *
make_matcher(Keys *keys, FuseRep rep)
{
	KeyMatcher *own;

	if (keys->form == FORM_RANGE)
		return fuse_match_integer_range(rep, keys->least, keys->greatest);
	if (keys->form == FORM_LIST)
		return match_list(keys, rep);
	own = palloc(sizeof(KeyMatcher));
	*own = (KeyMatcher){{keys->form == FORM_BITMAP ? match_bitmap : match_bloom}, keys};
	return &own->matcher;
}

int
fuse_key_filter_apply(FuseKeyFilter *filter, FuseBatch *batch)
{
	Keys *keys = filter->set->keys;
	int count = batch->selection.count;
	const FuseVector *vector;

	if (keys == NULL || count == 0)
		return 0;
	vector = fuse_batch_column(batch, filter->attnum);
	if (keys->form == FORM_BITMAP &&
		(vector->codes == NULL || vector->dictionary_size > MAX_TESTED_ENTRIES))
	{
		FuseBitmap bitmap = bitmap_of(keys);

		fuse_bitmap_select(&bitmap, vector, &batch->selection);
		return count - batch->selection.count;
	}

	follow_set(filter);
	if (filter->matcher == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(filter->set->context);

		filter->matcher = make_matcher(keys, vector->rep);
		MemoryContextSwitchTo(caller);
	}
	fuse_match_select(filter->matcher, true, &filter->memo, vector, &batch->selection);
	return count - batch->selection.count;
}

/* ---- Pruning ---- */

static FusePruneKey
make_condition(const FuseKeyFilter *filter, Form_pg_attribute attr, StrategyNumber strategy,
			   int count)
{
	const FuseKeySet *set = filter->set;

	return (FusePruneKey){.attnum = filter->attnum,
						  .test = FUSE_PRUNE_COMPARE,
						  .strategy = strategy,
						  .value_type =
							  set->is_bytes ? fuse_column_type(attr->atttypid)->type : set->type,
						  .collation = attr->attcollation,
						  .nvalues = count,
						  .values = palloc(count * sizeof(Datum))};
}

static FusePruner *
make_pruner(const FuseKeyFilter *filter, Relation rel)
{
	Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), filter->attnum - 1);
	const Keys *keys = filter->set->keys;
	FusePruneKey conditions[2];

	if (keys->capacity < 0)
	{
		conditions[0] = make_condition(filter, attr, BTGreaterEqualStrategyNumber, 1);
		conditions[1] = make_condition(filter, attr, BTLessEqualStrategyNumber, 1);
		*unconstify(Datum *, conditions[0].values) = Int64GetDatum(keys->least);
		*unconstify(Datum *, conditions[1].values) = Int64GetDatum(keys->greatest);
		return fuse_pruner_create(rel, conditions, 2);
	}

	conditions[0] = make_condition(filter, attr, BTEqualStrategyNumber, keys->nlisted);
	for (int i = 0; i < keys->nlisted; i++)
	{
		FuseBytes bytes = listed_bytes(&listed_keys(keys)[i]);
		FuseVector vector = {.rep = FUSE_REP_BYTES, .count = 1, .values = &bytes};

		unconstify(Datum *, conditions[0].values)[i] =
			filter->set->is_bytes ? fuse_column_datum(attr, &vector, 0)
								  : Int64GetDatum(listed_keys(keys)[i].integer);
	}
	return fuse_pruner_create(rel, conditions, 1);
}

FusePruner *
fuse_key_filter_pruner(FuseKeyFilter *filter, Relation rel)
{
	FuseKeySet *set = filter->set;

	follow_set(filter);
	if (filter->pruner == NULL && set->keys != NULL && (!set->is_bytes || set->keys->capacity >= 0))
	{
		MemoryContext caller = MemoryContextSwitchTo(set->context);

		filter->pruner = make_pruner(filter, rel);
		MemoryContextSwitchTo(caller);
	}
	return filter->pruner;
}

/* ---- Workers ---- */

/* Each exported filter is its column as a word, and then its keys.  A zero ends them. */
static bool
is_exported(const FuseKeyFilter *filter)
{
	return filter->is_foreign && filter->set->keys != NULL;
}

Size
fuse_key_filters_size(List *filters)
{
	Size size = sizeof(uint64);
	ListCell *cell;

	foreach(cell, filters)
	{
		if (is_exported(lfirst(cell)))
			size += sizeof(uint64) + ((FuseKeyFilter *) lfirst(cell))->set->keys->size;
	}
	return size;
}

void
fuse_key_filters_export(List *filters, char *address)
{
	ListCell *cell;

	foreach(cell, filters)
	{
		const FuseKeyFilter *filter = lfirst(cell);

		if (!is_exported(filter))
			continue;
		*(uint64 *) address = filter->attnum;
		memcpy(address + sizeof(uint64), filter->set->keys, filter->set->keys->size);
		address += sizeof(uint64) + filter->set->keys->size;
	}
	*(uint64 *) address = 0;
}

List *
fuse_key_filters_import(char *address)
{
	List *filters = NIL;

	while (*(uint64 *) address != 0)
	{
		Keys *keys = (Keys *) (address + sizeof(uint64));
		FuseKeyFilter filter = {fuse_key_set_create(keys->type)};

		filter.set->keys = keys;
		filters =
			lappend(filters, fuse_key_filter_take(&filter, (AttrNumber) * (uint64 *) address));
		address += sizeof(uint64) + keys->size;
	}
	return filters;
}

List *
fuse_key_filters_withdraw(List *filters, char *address)
{
	ListCell *cell;

	*(uint64 *) address = 0;
	foreach(cell, filters)
	{
		if (((FuseKeyFilter *) lfirst(cell))->is_foreign)
			filters = foreach_delete_current(filters, cell);
	}
	return filters;
}
