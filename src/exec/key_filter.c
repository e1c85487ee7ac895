/*
 * key_filter.c
 *		Turns a join's keys into conditions that prune, and a bitmap that filters vectors.
 *
 * Integers that lie close together get a bit each.  Other keys are hashed into a bloom filter that
 * sets two bits of one word.  Either is small beside the hash table that it comes from.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "executor/hashjoin.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "compat.h"
#include "exec/descent.h"
#include "exec/filter.h"
#include "exec/key_filter.h"
#include "exec/scan.h"
#include "expr/comparison.h"
#include "table/column.h"
#include "table/column_type.h"
#include "vector/match.h"

/* Up to this many keys prune one by one, as an IN list does.  More prune by their range. */
#define MAX_LISTED_KEYS 64

/* Bits for each key: the fewest in a bloom filter, and the most in an exact bitmap. */
#define BLOOM_BITS_PER_KEY 16
#define EXACT_BITS_PER_KEY 128

/* A filter that keeps over 3/4 of a trial's rows rests for some batches. */
#define TRIAL_ROWS (4 * FUSE_BATCH_ROWS)
#define REST_BATCHES 64

/* What is known of the keys. */
typedef struct Keys
{
	int nconditions;
	FusePruneKey conditions[2]; /* but for their column */
	int64 count;
	Datum listed[MAX_LISTED_KEYS];
	Datum range[2];

	int64 low;
	uint64 *words; /* NULL if only the range is known */
	uint64 last_word;
	bool exact; /* key k has bit k - low */
} Keys;

struct FuseKeySet
{
	FuseMatcher matcher;
	Oid key_type;
	Oid collation;
	const FuseColumnType *type;
	List *filters;

	MemoryContext context; /* of all that depends on the keys */
	Keys *keys;			   /* NULL while they are unknown */

	/* For a stock join. */
	HashJoinState *join;
	AttrNumber key_attnum; /* in its hashed tuples */
	TupleTableSlot *slot;
	bool table_seen;
	MemoryContextCallback table_gone;
};

struct FuseKeyFilter
{
	FuseKeySet *set;
	Relation rel;
	AttrNumber attnum;

	FusePruner *pruner;
	FuseMatchMemo memo;
	int tested; /* rows, in this trial */
	int kept;
	int resting;
};

/* ---- Bitmaps ---- */

/* Spreads an integer, or the hash of a string, over 64 bits. */
static inline uint64
spread(uint64 key)
{
	key *= UINT64CONST(0x9E3779B97F4A7C15);
	return (key ^ (key >> 32)) * UINT64CONST(0xD6E8FEB86659FD93);
}

/* The bits that a spread key has in its word of a bloom filter. */
static inline uint64
bloom_bits(uint64 hash)
{
	return UINT64CONST(1) << (hash >> 58) | UINT64CONST(1) << ((hash >> 52) & 63);
}

/* The index of that word. */
static inline uint64
bloom_word(const Keys *keys, uint64 hash)
{
	return (hash >> 20) & keys->last_word;
}

/* What stands for a string in a bitmap. */
static inline int64
string_key(FuseBytes string)
{
	return hash_bytes((const unsigned char *) string.data, (int) string.len);
}

/* Whether a key may be in the bitmap.  The last word of an exact one is empty. */
static inline bool
may_contain(const Keys *keys, int64 key)
{
	uint64 bit = (uint64) key - (uint64) keys->low;
	uint64 hash = spread(key);

	if (keys->exact)
		return (keys->words[Min(bit / 64, keys->last_word)] >> (bit % 64)) & 1;
	return (keys->words[bloom_word(keys, hash)] & bloom_bits(hash)) == bloom_bits(hash);
}

/* The set's kernel. */
static void
match_keys(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	const Keys *keys = ((const FuseKeySet *) matcher)->keys;

	if (dense->rep == FUSE_REP_INT32)
		for (int i = 0; i < dense->count; i++)
			matches[i] = may_contain(keys, ((const int32 *) dense->values)[i]);
	else if (dense->rep == FUSE_REP_INT64)
		for (int i = 0; i < dense->count; i++)
			matches[i] = may_contain(keys, ((const int64 *) dense->values)[i]);
	else
		for (int i = 0; i < dense->count; i++)
			matches[i] = may_contain(keys, string_key(((const FuseBytes *) dense->values)[i]));
}

/* Makes the bitmap of keys that lie from "low" to "high". */
static void
make_bitmap(Keys *keys, const int64 *values, int64 low, int64 high)
{
	uint64 span = (uint64) high - (uint64) low;

	keys->low = low;
	keys->exact = span / EXACT_BITS_PER_KEY <= keys->count;
	keys->last_word = keys->exact ? span / 64 + 1
								  : pg_nextpower2_64(keys->count * BLOOM_BITS_PER_KEY / 64 + 8) - 1;
	keys->words =
		palloc_extended((keys->last_word + 1) * sizeof(uint64), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (int64 i = 0; i < keys->count; i++)
	{
		uint64 bit = (uint64) values[i] - (uint64) low;
		uint64 hash = spread(values[i]);

		if (keys->exact)
			keys->words[bit / 64] |= UINT64CONST(1) << (bit % 64);
		else
			keys->words[bloom_word(keys, hash)] |= bloom_bits(hash);
	}
}

/* ---- Sets ---- */

/* Forgets the keys. */
void
fuse_key_set_clear(FuseKeySet *set)
{
	ListCell *cell;

	MemoryContextReset(set->context);
	set->keys = NULL;
	foreach(cell, set->filters)
	{
		FuseKeyFilter *filter = lfirst(cell);

		*filter = (FuseKeyFilter){set, filter->rel, filter->attnum, .memo.context = set->context};
	}
}

/* Adds a condition that prunes. */
static void
add_condition(FuseKeySet *set, StrategyNumber strategy, const Datum *values, int count)
{
	set->keys->conditions[set->keys->nconditions++] = (FusePruneKey){.test = FUSE_PRUNE_COMPARE,
																	 .strategy = strategy,
																	 .value_type = set->key_type,
																	 .collation = set->collation,
																	 .nvalues = count,
																	 .values = values};
}

/* Adds the conditions for a range. */
static void
add_range(FuseKeySet *set, int64 low, int64 high)
{
	set->keys->range[0] = Int64GetDatum(low);
	set->keys->range[1] = Int64GetDatum(high);
	add_condition(set, BTGreaterEqualStrategyNumber, &set->keys->range[0], 1);
	add_condition(set, BTLessEqualStrategyNumber, &set->keys->range[1], 1);
}

/* Sets a range. */
void
fuse_key_set_range(FuseKeySet *set, int64 low, int64 high)
{
	fuse_key_set_clear(set);
	if (set->type->rep == FUSE_REP_BYTES || low > high)
		return;
	set->keys = MemoryContextAllocZero(set->context, sizeof(Keys));
	add_range(set, low, high);
}

/* Whether values of these types are equal just when their integers, or their bytes, are. */
static bool
is_plain_equality(Oid opno, Oid collation, Oid column_type, Oid key_type)
{
	const FuseColumnType *column = fuse_column_type(column_type);
	const FuseColumnType *key = fuse_column_type(key_type);
	Oid family = lookup_type_cache(column_type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	if (!OidIsValid(family) || get_op_opfamily_strategy(opno, family) != BTEqualStrategyNumber)
		return false;
	if (column->family == INT8OID)
		return key->family == INT8OID;
	if (column->family == TEXTOID)
		return key->family == TEXTOID && OidIsValid(collation) &&
			   get_collation_isdeterministic(collation);
	return column == key && (column->family == TIMESTAMPOID || column->family == TIMEOID ||
							 column->family == UUIDOID || column->family == BYTEAOID);
}

/* A set that is being attached. */
typedef struct Attaching
{
	FuseKeySet *set;
	Oid opno;
} Attaching;

/* Gives a producer a filter, if it is a scan that may skip rows. */
static void
attach_filter(FuseProducer *producer, List *exprs, void *arg)
{
	Attaching *attaching = arg;
	FuseKeySet *set = attaching->set;
	CustomScan *plan = (CustomScan *) producer->css.ss.ps.plan;
	Var *column = fuse_expr_column(linitial(exprs));
	FuseKeyFilter *filter;

	if (plan->methods != &fuse_scan_methods || column == NULL ||
		!is_plain_equality(attaching->opno, set->collation, column->vartype, set->key_type) ||
		!fuse_is_unobservable((Node *) plan->scan.plan.targetlist) ||
		!fuse_quals_are_unobservable(plan->scan.plan.qual))
		return;

	filter = palloc(sizeof(FuseKeyFilter));
	*filter = (FuseKeyFilter){set, producer->css.ss.ss_currentRelation, column->varattno};
	set->filters = lappend(set->filters, filter);
	producer->key_filters = lappend(producer->key_filters, filter);
}

/* Attaches a set. */
FuseKeySet *
fuse_key_set_attach(PlanState *probe, AttrNumber resno, Oid opno, Oid collation)
{
	FuseKeySet *set = palloc0(sizeof(FuseKeySet));
	Attaching attaching = {set, opno};
	Oid column_type;

	op_input_types(opno, &column_type, &set->key_type);
	set->matcher.kernel = match_keys;
	set->collation = collation;
	set->type = fuse_column_type(set->key_type);
	if (fuse_enable_vectorization)
		fuse_descend(probe, list_make1_int(resno), true, attach_filter, &attaching);
	if (set->filters == NIL)
		return NULL;

	set->context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse join keys", ALLOCSET_SMALL_SIZES);
	fuse_key_set_clear(set);
	return set;
}

/* ---- Stock hash joins ---- */

/* Adds a hashed tuple's key to the values, and to the list while that has room. */
static void
read_key(FuseKeySet *set, HashJoinTuple tuple, int64 *values)
{
	Keys *keys = set->keys;
	int16 len = TupleDescAttr(set->slot->tts_tupleDescriptor, set->key_attnum - 1)->attlen;
	bool listed = keys->count < MAX_LISTED_KEYS;
	bool isnull;
	Datum key;

	ExecStoreMinimalTuple(HJTUPLE_MINTUPLE(tuple), set->slot, false);
	key = slot_getattr(set->slot, set->key_attnum, &isnull);
	if (isnull)
		return;

	if (set->type->rep != FUSE_REP_BYTES)
		values[keys->count] = len == 2	 ? DatumGetInt16(key)
							  : len == 4 ? DatumGetInt32(key)
										 : DatumGetInt64(key);
	else if (len > 0)
		values[keys->count] = string_key((FuseBytes){DatumGetPointer(key), len});
	else
	{
		void *plain = PG_DETOAST_DATUM_PACKED(key);

		values[keys->count] = string_key(fuse_varlena_payload(PointerGetDatum(plain)));
		if (plain != DatumGetPointer(key))
			pfree(plain);
	}
	if (listed)
		keys->listed[keys->count] = key;
	keys->count++;
}

/* The tuple after this one in a bucket; given NULL, the first. */
static HashJoinTuple
next_tuple(HashJoinTable table, int bucket, HashJoinTuple tuple)
{
	if (table->parallel_state == NULL)
		return tuple ? tuple->next.unshared : table->buckets.unshared[bucket];
	return dsa_get_address(table->area,
						   tuple ? tuple->next.shared
								 : dsa_pointer_atomic_read(&table->buckets.shared[bucket]));
}

/* Fills the set from a table that is all in memory.  The listed keys point into the table. */
static void
read_table(FuseKeySet *set, HashJoinTable table)
{
	Size capacity = 1024;
	int64 *values = palloc(capacity * sizeof(int64));
	Keys *keys = set->keys = palloc0(sizeof(Keys));
	int64 low;
	int64 high;

	for (int bucket = 0; bucket < table->nbuckets; bucket++)
	{
		for (HashJoinTuple tuple = NULL; (tuple = next_tuple(table, bucket, tuple)) != NULL;)
		{
			CHECK_FOR_INTERRUPTS();
			if (keys->count == capacity)
				values = repalloc_huge(values, (capacity *= 2) * sizeof(int64));
			read_key(set, tuple, values);
		}
	}
	ExecClearTuple(set->slot);

	low = high = keys->count > 0 ? values[0] : 0;
	for (int64 i = 1; i < keys->count; i++)
	{
		low = Min(low, values[i]);
		high = Max(high, values[i]);
	}
	make_bitmap(keys, values, low, high);
	pfree(values);

	if (keys->count <= MAX_LISTED_KEYS)
		add_condition(set, BTEqualStrategyNumber, keys->listed, (int) keys->count);
	else if (set->type->rep != FUSE_REP_BYTES)
		add_range(set, low, high);
}

/* Called when the join destroys its table, as a rescan does before it builds another. */
static void
forget_table(void *set)
{
	((FuseKeySet *) set)->table_seen = false;
}

/*
 * Brings the set up to date with the join's table.  There is none when the join asks for a first row
 * to see whether it needs one.  With a single batch, it is complete whenever the probe side runs.
 */
static void
follow_table(FuseKeySet *set)
{
	HashJoinTable table;
	MemoryContext caller;

	if (set->join == NULL || set->table_seen)
		return;
	if (set->keys != NULL)
		fuse_key_set_clear(set);
	table = set->join->hj_HashTable;
	if (table == NULL)
		return;

	set->table_seen = true;
	set->table_gone = (MemoryContextCallback){forget_table, set};
	MemoryContextRegisterResetCallback(table->hashCxt, &set->table_gone);

	/* Reading a key costs about what dropping a row saves. */
	if (table->nbatch > 1 || table->curbatch != 0 ||
		table->totalTuples > Max(outerPlanState(set->join)->plan->plan_rows, FUSE_BATCH_ROWS))
		return;
	caller = MemoryContextSwitchTo(set->context);
	read_table(set, table);
	MemoryContextSwitchTo(caller);
}

/* Attaches a set for each clause between two columns. */
void
fuse_key_filter_link(HashJoinState *join)
{
	HashJoin *plan = (HashJoin *) join->js.ps.plan;
	JoinType type = plan->join.jointype;

	if (type == JOIN_LEFT || type == JOIN_FULL || type == JOIN_ANTI ||
		!fuse_is_unobservable((Node *) plan->hashkeys))
		return;

	for (int i = 0; i < list_length(plan->hashkeys); i++)
	{
		Var *column = fuse_expr_column(list_nth(plan->hashkeys, i));
		Var *key = fuse_expr_column(list_nth(((Hash *) innerPlan(plan))->hashkeys, i));
		FuseKeySet *set;

		if (column == NULL || key == NULL)
			continue;
		set = fuse_key_set_attach(outerPlanState(join), column->varattno,
								  list_nth_oid(plan->hashoperators, i),
								  list_nth_oid(plan->hashcollations, i));
		if (set == NULL)
			continue;
		set->join = join;
		set->key_attnum = key->varattno;
		set->slot = ExecInitExtraTupleSlot(
			join->js.ps.state, ExecGetResultType(innerPlanState(join)), &TTSOpsMinimalTuple);
	}
}

/* ---- Scans ---- */

/* The pruner, made at first use. */
FusePruner *
fuse_key_filter_pruner(FuseKeyFilter *filter)
{
	FuseKeySet *set = filter->set;

	follow_table(set);
	if (filter->pruner == NULL && set->keys != NULL && set->keys->nconditions > 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(set->context);
		FusePruneKey conditions[lengthof(set->keys->conditions)];

		for (int i = 0; i < set->keys->nconditions; i++)
		{
			conditions[i] = set->keys->conditions[i];
			conditions[i].attnum = filter->attnum;
		}
		filter->pruner = fuse_pruner_create(filter->rel, conditions, set->keys->nconditions);
		MemoryContextSwitchTo(caller);
	}
	return filter->pruner;
}

/* Tests a batch against the bitmap. */
void
fuse_key_filter_apply(FuseKeyFilter *filter, FuseBatch *batch)
{
	FuseKeySet *set = filter->set;

	follow_table(set);
	if (set->keys == NULL || set->keys->words == NULL || batch->selection.count == 0)
		return;
	if (filter->resting > 0)
	{
		filter->resting--;
		return;
	}

	filter->tested += batch->selection.count;
	fuse_match_select(&set->matcher, true, &filter->memo, fuse_batch_column(batch, filter->attnum),
					  &batch->selection);
	filter->kept += batch->selection.count;
	if (filter->tested >= TRIAL_ROWS)
	{
		filter->resting = filter->kept > filter->tested / 4 * 3 ? REST_BATCHES : 0;
		filter->tested = filter->kept = 0;
	}
}
