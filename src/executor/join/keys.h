/*
 * keys.h
 *		The keys of one side of a join, which are the first columns of its batches.
 */
#ifndef FUSE_EXECUTOR_JOIN_KEYS_H
#define FUSE_EXECUTOR_JOIN_KEYS_H

#include "rows/key.h"
#include "vector/batch.h"

typedef struct FuseJoinKeys
{
	int count;
	bool *is_integer; /* for each; an integer of any width, a date, a time or a timestamp */

	/* Private. */
	FuseKeys *others; /* NULL if all are integers */
	const FuseVector **vectors;
	uint64 *records;
	uint64 *words;
	FuseVector result;
} FuseJoinKeys;

/* The values that an integer key has.  It has none if least > greatest. */
typedef struct FuseKeyRange
{
	int64 least;
	int64 greatest;
} FuseKeyRange;

/* One side of an equality, 0 or 1, without the casts that leave its vectors as they are. */
extern Expr *fuse_join_key(const OpExpr *equality, int side);

/* Whether an equality holds just when its keys have the same integer or the same bytes. */
extern bool fuse_join_key_is_exact(const OpExpr *equality);

/* Describes one side of these equalities, in CurrentMemoryContext. */
extern void fuse_join_keys_init(FuseJoinKeys *keys, List *equalities, int side);

/* Drops the rows where a key is NULL from the batch's selection, or from a subset of it. */
extern void fuse_join_keys_drop_nulls(const FuseJoinKeys *keys, FuseBatch *batch,
									  FuseSelection *selection);

/* The functions below take such a selection. */

extern void fuse_key_ranges_clear(FuseKeyRange *ranges, int count);

/* Widens the range of each integer key to its values. */
extern void fuse_key_ranges_extend(FuseKeyRange *ranges, const FuseJoinKeys *keys, FuseBatch *batch,
								   const FuseSelection *selection);

/* Whether the keys are integers with few enough combinations to number, and if so the range of that. */
extern bool fuse_key_ranges_combine(const FuseKeyRange *ranges, const FuseJoinKeys *keys,
									FuseKeyRange *combined);

/*
 * Each makes a vector of one integer for each row, which lasts until the next call.  The first gives
 * the number of the keys' combination, and drops the rows that have none.  The second gives a hash.
 */
extern const FuseVector *fuse_join_keys_number(FuseJoinKeys *keys, const FuseKeyRange *ranges,
											   FuseBatch *batch, FuseSelection *selection);
extern const FuseVector *fuse_join_keys_hash(FuseJoinKeys *keys, FuseBatch *batch,
											 const FuseSelection *selection);

#endif /* FUSE_EXECUTOR_JOIN_KEYS_H */
