/*
 * breaks.c
 *		Each key is compared down a whole batch, by its values' representation if the operator is the
 *		type's built-in one.  Otherwise the operator is called for the neighbors whose bytes differ.
 *
 * A batch's first row is compared with a copy of the last one before it, through the operator too.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/operator.h"
#include "executor/sort/breaks.h"
#include "vector/column.h"
#include "vector/gather.h"
#include "vector/selection.h"
#include "vector/type.h"
#include "vector/values.h"

typedef struct Key
{
	AttrNumber attnum;
	Form_pg_attribute attr;
	FmgrInfo equal;
	Oid collation;
	FuseOrder order; /* FUSE_ORDER_NONE if only the operator can tell */
	bool is_padded;
	NullableDatum last;
} Key;

struct FuseBreaks
{
	bool has_last;
	MemoryContext last_context;
	MemoryContext scratch;
	FuseGatherSpace *space;
	int nkeys;
	Key keys[FLEXIBLE_ARRAY_MEMBER];
};

static FuseOrder
order_of(Oid type, Oid equality, Oid collation)
{
	if (equality >= FirstGenbkiObjectId ||
		equality != lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr ||
		(type_is_collatable(type) &&
		 !(OidIsValid(collation) && get_collation_isdeterministic(collation))))
		return FUSE_ORDER_NONE;
	return fuse_column_type(type)->order;
}

FuseBreaks *
fuse_breaks_create(TupleDesc desc, int nkeys, const AttrNumber *attnums, const Oid *equalities,
				   const Oid *collations)
{
	FuseBreaks *breaks = palloc0(offsetof(FuseBreaks, keys) + nkeys * sizeof(Key));

	breaks->last_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse last keys", ALLOCSET_SMALL_SIZES);
	breaks->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse breaks", ALLOCSET_SMALL_SIZES);
	breaks->space = fuse_gather_space_create(CurrentMemoryContext);
	breaks->nkeys = nkeys;
	for (int i = 0; i < nkeys; i++)
	{
		Key *key = &breaks->keys[i];

		key->attnum = attnums[i];
		key->attr = TupleDescAttr(desc, attnums[i] - 1);
		key->collation = collations[i];
		key->order = order_of(key->attr->atttypid, equalities[i], collations[i]);
		key->is_padded = fuse_column_type(key->attr->atttypid)->family == BPCHAROID;
		fuse_operator_check_function(get_opcode(equalities[i]), OBJECT_FUNCTION);
		fmgr_info(get_opcode(equalities[i]), &key->equal);
	}
	return breaks;
}

static NullableDatum
datum_at(const Key *key, const FuseVector *vector, int row)
{
	if (fuse_row_is_null(vector, row))
		return (NullableDatum){.isnull = true};
	return (NullableDatum){fuse_column_datum(key->attr, vector, (int) fuse_row_entry(vector, row))};
}

/* Compares a row with the one before, through the operator. */
static bool
operator_finds_break(FuseBreaks *breaks, Key *key, const FuseVector *vector, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(breaks->scratch);
	NullableDatum a = row > 0 ? datum_at(key, vector, row - 1) : key->last;
	NullableDatum b = datum_at(key, vector, row);
	bool differs =
		a.isnull || b.isnull
			? a.isnull != b.isnull
			: !DatumGetBool(FunctionCall2Coll(&key->equal, key->collation, a.value, b.value));

	MemoryContextSwitchTo(caller);
	MemoryContextReset(breaks->scratch);
	return differs;
}

#define COMPARE_NEIGHBORS(type, differ)                                                            \
	for (int i = 1; i < count; i++)                                                                \
	{                                                                                              \
		type a = ((const type *) values)[i - 1];                                                   \
		type b = ((const type *) values)[i];                                                       \
                                                                                                   \
		flags[i] |= nulls == NULL ? (differ) : (nulls[i - 1] ^ nulls[i]) | (!nulls[i] & (differ)); \
	}

static void
compare_numbers(const FuseVector *vector, const void *values, uint8 *restrict flags)
{
	const uint8 *nulls = vector->nulls;
	int count = vector->count;

	if (vector->rep == FUSE_REP_FLOAT4)
		COMPARE_NEIGHBORS(float4, a != b && !(isnan(a) && isnan(b)))
	else if (vector->rep == FUSE_REP_FLOAT8)
		COMPARE_NEIGHBORS(float8, a != b && !(isnan(a) && isnan(b)))
	else if (vector->rep == FUSE_REP_BOOL)
		COMPARE_NEIGHBORS(uint8, a != b)
	else if (vector->rep == FUSE_REP_INT32)
		COMPARE_NEIGHBORS(int32, a != b)
	else if (vector->rep == FUSE_REP_DECIMAL128)
		COMPARE_NEIGHBORS(int128, a != b)
	else
		COMPARE_NEIGHBORS(int64, a != b)
}

static inline bool
is_break(FuseBreaks *breaks, Key *key, const FuseVector *vector, int row)
{
	FuseBytes a;
	FuseBytes b;

	if (fuse_row_is_null(vector, row - 1) || fuse_row_is_null(vector, row))
		return vector->nulls[row - 1] != vector->nulls[row];
	if (vector->codes != NULL && vector->codes[row - 1] == vector->codes[row])
		return false;
	if (vector->rep != FUSE_REP_BYTES)
		return operator_finds_break(breaks, key, vector, row);

	a = fuse_row_bytes(vector, row - 1);
	b = fuse_row_bytes(vector, row);
	if (fuse_same_bytes(a, b))
		return false;
	if (key->order != FUSE_ORDER_BYTES)
		return operator_finds_break(breaks, key, vector, row);
	return !key->is_padded || !fuse_same_bytes(fuse_bytes_unpadded(a), fuse_bytes_unpadded(b));
}

static void
compare_key(FuseBreaks *breaks, Key *key, FuseBatch *batch, uint8 *flags)
{
	const FuseVector *vector = fuse_batch_column(batch, key->attnum);

	flags[0] = flags[0] || operator_finds_break(breaks, key, vector, 0);
	if (key->order == FUSE_ORDER_NONE || vector->rep == FUSE_REP_BYTES)
	{
		for (int row = 1; row < batch->count; row++)
			flags[row] = flags[row] || is_break(breaks, key, vector, row);
	}
	else if (vector->codes != NULL)
	{
		void *values = fuse_gather_values(breaks->space, vector->rep);

		fuse_gather_copy(values, vector, batch->selection.rows, batch->count);
		compare_numbers(vector, values, flags);
	}
	else
		compare_numbers(vector, vector->values, flags);
}

void
fuse_breaks_find(FuseBreaks *breaks, FuseBatch *batch, uint8 *flags)
{
	Key *end = breaks->keys + breaks->nkeys;
	MemoryContext caller;

	Assert(batch->selection.count == batch->count);
	flags[0] |= !breaks->has_last;
	for (Key *key = breaks->keys; key < end; key++)
		compare_key(breaks, key, batch, flags);

	MemoryContextReset(breaks->last_context);
	caller = MemoryContextSwitchTo(breaks->last_context);
	for (Key *key = breaks->keys; key < end; key++)
		key->last = datum_at(key, fuse_batch_column(batch, key->attnum), batch->count - 1);
	MemoryContextSwitchTo(caller);
	breaks->has_last = true;
}

void
fuse_breaks_select(FuseBreaks *breaks, FuseBatch *batch)
{
	uint8 flags[FUSE_BATCH_ROWS] = {0};

	fuse_breaks_find(breaks, batch, flags);
	fuse_selection_keep_flagged(&batch->selection, flags, true);
}

void
fuse_breaks_reset(FuseBreaks *breaks)
{
	breaks->has_last = false;
}

bool
fuse_breaks_have_key(const FuseBreaks *breaks, AttrNumber attnum)
{
	for (const Key *key = breaks->keys; key < breaks->keys + breaks->nkeys; key++)
	{
		if (key->attnum == attnum && key->order != FUSE_ORDER_NONE)
			return true;
	}
	return false;
}
