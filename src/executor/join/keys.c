/*
 * keys.c
 *		Reduces the keys of a row to one word, which is all that a join's index knows of them.
 *
 * Integer keys are numbered within the ranges that they have on the build side, as the digits of a
 * number are.  Equal words then mean equal keys.  Any other keys, and integers with too many
 * combinations, are hashed, and the join must compare the keys of each pair that it finds.
 *
 * The hash of an integer doesn't depend on its width.  Other keys are hashed as those of a group are.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "executor/join/join.h"
#include "executor/join/keys.h"
#include "expr/comparison.h"
#include "rows/hash.h"
#include "vector/selection.h"
#include "vector/type.h"
#include "vector/values.h"

static const FuseColumnType *
type_of(const void *expr)
{
	return fuse_column_type(exprType(expr));
}

Expr *
fuse_join_key(const OpExpr *equality, int side)
{
	Expr *key = list_nth(equality->args, side);

	while (IsA(key, RelabelType) && type_of(key)->rep == type_of(((RelabelType *) key)->arg)->rep &&
		   type_of(key)->order == type_of(((RelabelType *) key)->arg)->order)
		key = ((RelabelType *) key)->arg;
	return key;
}

bool
fuse_join_key_is_exact(const OpExpr *equality)
{
	return fuse_equality_is_exact(equality->opno, equality->inputcollid,
								  exprType((Node *) fuse_join_key(equality, 0)),
								  exprType((Node *) fuse_join_key(equality, 1)));
}

static bool
is_integer_key(const OpExpr *equality)
{
	return fuse_join_key_is_exact(equality) &&
		   type_of(fuse_join_key(equality, 0))->rep != FUSE_REP_BYTES;
}

/* A column of the type and collation in which an equality sees one side, and its own equality. */
static Expr *
hashed_key(const OpExpr *equality, int side, Oid *own_equality)
{
	Node *arg = list_nth(equality->args, side);
	Oid operators[2] = {InvalidOid, InvalidOid};

	(void) get_compatible_hash_operators(equality->opno, &operators[0], &operators[1]);
	*own_equality = operators[side];
	return (Expr *) makeVar(OUTER_VAR, 1, exprType(arg), exprTypmod(arg), equality->inputcollid, 0);
}

/* Two types can be relied on to hash alike only if both are floats. */
bool
fuse_join_accepts_key(const OpExpr *equality)
{
	Oid operators[2];
	Expr *left = hashed_key(equality, 0, &operators[0]);
	Expr *right = hashed_key(equality, 1, &operators[1]);

	if (is_integer_key(equality))
		return true;
	return fuse_key_is_supported(left, operators[0]) &&
		   fuse_key_is_supported(right, operators[1]) &&
		   (operators[0] == operators[1] || type_of(left)->family == FLOAT8OID);
}

void
fuse_join_keys_init(FuseJoinKeys *keys, List *equalities, int side)
{
	List *others = NIL;
	List *operators = NIL;
	ListCell *cell;

	*keys = (FuseJoinKeys){.count = list_length(equalities)};
	keys->is_integer = palloc(keys->count * sizeof(bool));
	foreach(cell, equalities)
	{
		Oid operator;

		if ((keys->is_integer[foreach_current_index(cell)] = is_integer_key(lfirst(cell))))
			continue;
		others = lappend(others, hashed_key(lfirst(cell), side, &operator));
		operators = lappend_oid(operators, operator);
	}
	keys->words = palloc(FUSE_BATCH_ROWS * sizeof(uint64));
	if (others == NIL)
		return;
	keys->others = fuse_keys_create(others, operators);
	keys->vectors = palloc(list_length(others) * sizeof(FuseVector *));
	keys->records = palloc((Size) FUSE_BATCH_ROWS * keys->others->words * sizeof(uint64));
}

static inline const FuseVector *
key_vector(FuseBatch *batch, int key)
{
	return fuse_batch_column(batch, (AttrNumber) (key + 1));
}

void
fuse_join_keys_drop_nulls(const FuseJoinKeys *keys, FuseBatch *batch, FuseSelection *selection)
{
	for (int key = 0; key < keys->count && selection->count > 0; key++)
	{
		if (key_vector(batch, key)->nulls != NULL)
			fuse_selection_keep_flagged(selection, key_vector(batch, key)->nulls, false);
	}
}

/* ---- Ranges ---- */

void
fuse_key_ranges_clear(FuseKeyRange *ranges, int count)
{
	for (int key = 0; key < count; key++)
		ranges[key] = (FuseKeyRange){PG_INT64_MAX, PG_INT64_MIN};
}

void
fuse_key_ranges_extend(FuseKeyRange *ranges, const FuseJoinKeys *keys, FuseBatch *batch,
					   const FuseSelection *selection)
{
	for (int key = 0; key < keys->count && selection->count > 0; key++)
	{
		FuseKeyRange range = ranges[key];

		if (keys->is_integer[key])
			FUSE_EACH_INTEGER(key_vector(batch, key), selection, {
				range.least = Min(range.least, value);
				range.greatest = Max(range.greatest, value);
			});
		ranges[key] = range;
	}
}

bool
fuse_key_ranges_combine(const FuseKeyRange *ranges, const FuseJoinKeys *keys,
						FuseKeyRange *combined)
{
	int64 total = 1;

	if (keys->others != NULL)
		return false;
	if (keys->count == 1)
	{
		*combined = ranges[0];
		return true;
	}
	for (int key = 0; key < keys->count; key++)
	{
		int64 span;

		if (pg_sub_s64_overflow(ranges[key].greatest, ranges[key].least, &span) ||
			span == PG_INT64_MAX || pg_mul_s64_overflow(total, span + 1, &total))
			return false;
	}
	*combined = (FuseKeyRange){0, total - 1};
	return true;
}

/* ---- Words ---- */

static uint64 *
begin_words(FuseJoinKeys *keys, const FuseBatch *batch, const FuseSelection *selection)
{
	keys->result =
		(FuseVector){.rep = FUSE_REP_INT64, .count = batch->count, .values = keys->words};
	for (int i = 0; i < selection->count; i++)
		keys->words[selection->rows[i]] = 0;
	return keys->words;
}

const FuseVector *
fuse_join_keys_number(FuseJoinKeys *keys, const FuseKeyRange *ranges, FuseBatch *batch,
					  FuseSelection *selection)
{
	uint8 outside[FUSE_BATCH_ROWS];
	uint64 *words;

	if (keys->count == 1)
		return key_vector(batch, 0);
	words = begin_words(keys, batch, selection);
	memset(outside, false, batch->count);
	for (int key = 0; key < keys->count; key++)
	{
		uint64 least = ranges[key].least;
		uint64 size = (uint64) ranges[key].greatest - least + 1;

		FUSE_EACH_INTEGER(key_vector(batch, key), selection, {
			outside[row] |= (uint64) value - least >= size;
			words[row] = words[row] * size + ((uint64) value - least);
		});
	}
	fuse_selection_keep_flagged(selection, outside, false);
	return &keys->result;
}

const FuseVector *
fuse_join_keys_hash(FuseJoinKeys *keys, FuseBatch *batch, const FuseSelection *selection)
{
	uint64 *words = begin_words(keys, batch, selection);
	int nothers = 0;

	for (int key = 0; key < keys->count; key++)
	{
		if (keys->is_integer[key])
			FUSE_EACH_INTEGER(key_vector(batch, key), selection,
							  words[row] = fuse_hash_mix(words[row], value));
		else
			keys->vectors[nothers++] = key_vector(batch, key);
	}
	if (nothers > 0)
		fuse_keys_encode(keys->others, keys->vectors, selection, keys->records);
	for (int i = 0; nothers > 0 && i < selection->count; i++)
		words[selection->rows[i]] =
			fuse_hash_mix(words[selection->rows[i]], keys->records[(Size) i * keys->others->words]);
	return &keys->result;
}
