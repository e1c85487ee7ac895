/*
 * top_threshold.c
 *		The threshold of top-N is a value of the first key beyond which no row can win.  This file
 *		tests vectors and statistics against it, and shares it among processes.
 *
 * These tests may let a loser through, since the heap compares whole rows afterward.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "compat.h"
#include "executor/top/top_internal.h"
#include "vector/column.h"
#include "vector/decimal.h"
#include "vector/selection.h"

/* Marks a shared word that has no threshold.  A threshold with this very value isn't shared. */
#define NOTHING_SHARED UINT64CONST(0x8000000000000001)

/* Tests values with the Sort's own comparator. */
typedef struct OrderMatcher
{
	FuseMatcher matcher;
	FuseTop *top;
} OrderMatcher;

/* ---- Moving it ---- */

void
fuse_threshold_reset(FuseTop *top)
{
	MemoryContext context = top->threshold.context;

	MemoryContextReset(context);
	top->threshold = (TopThreshold){.context = context, .memo.context = context};
}

/* Moves the threshold, if the value is a better one.  Returns whether it was. */
static bool
improve(FuseTop *top, Datum value, bool isnull, bool strict)
{
	TopThreshold *threshold = &top->threshold;
	TopKey *key = &top->keys[0];
	MemoryContext caller = MemoryContextSwitchTo(top->temporary);
	bool better =
		!threshold->known || ApplySortComparator(value, isnull, threshold->value, threshold->isnull,
												 &key->order) < (strict && !threshold->strict);

	if (better)
	{
		fuse_threshold_reset(top);
		MemoryContextSwitchTo(threshold->context);
		threshold->known = true;
		threshold->strict = strict;
		threshold->isnull = isnull;
		threshold->value = isnull ? 0 : datumCopy(value, key->attr->attbyval, key->attr->attlen);
	}
	MemoryContextSwitchTo(caller);
	return better;
}

/* With a single key, a row that ties with the N-th loses. */
void
fuse_threshold_tighten(FuseTop *top, Datum value, bool isnull)
{
	uint64 seen;

	if (!improve(top, value, isnull, top->nkeys == 1) || top->shared == NULL || isnull ||
		value == NOTHING_SHARED)
		return;

	seen = pg_atomic_read_u64(top->shared);
	while (seen == NOTHING_SHARED ||
		   ApplySortComparator(value, false, (Datum) seen, false, &top->keys[0].order) < 0)
	{
		if (pg_atomic_compare_exchange_u64(top->shared, &seen, value))
			break;
	}
}

/* Takes over a better threshold from another process. */
static void
adopt_shared(FuseTop *top)
{
	uint64 seen = top->shared ? pg_atomic_read_u64(top->shared) : NOTHING_SHARED;

	if (seen != NOTHING_SHARED)
		improve(top, (Datum) seen, false, false);
}

void
fuse_top_init_shared(pg_atomic_uint64 *shared)
{
	pg_atomic_init_u64(shared, NOTHING_SHARED);
}

/* Shares the threshold, if it fits the word. */
void
fuse_top_share(FuseTop *top, pg_atomic_uint64 *shared)
{
	if (top->keys[0].attr->attbyval)
		top->shared = shared;
}

/* ---- Vectors ---- */

static void
match_by_order(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	FuseTop *top = ((const OrderMatcher *) matcher)->top;
	TopKey *key = &top->keys[0];
	MemoryContext caller = MemoryContextSwitchTo(top->temporary);

	for (int i = 0; i < dense->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		matches[i] =
			ApplySortComparator(fuse_column_datum(key->attr, dense, i), false, top->threshold.value,
								false, &key->order) < !top->threshold.strict;
		MemoryContextReset(top->temporary);
	}
	MemoryContextSwitchTo(caller);
}

/* Matches the integers on the winning side of a limit. */
static FuseMatcher *
match_integers(FuseRep rep, int128 limit, bool descending, bool strict)
{
	return descending ? fuse_match_integer_range(rep, limit + strict, FUSE_INTEGER_LIMIT)
					  : fuse_match_integer_range(rep, -FUSE_INTEGER_LIMIT, limit - strict);
}

/* A matcher that needs no Datums, or NULL. */
static FuseMatcher *
match_numbers(const FuseTop *top, FuseRep rep, int scale)
{
	Datum value = top->threshold.value;
	bool descending = top->keys[0].order.ssup_reverse;
	bool strict = top->threshold.strict;
	double real;
	int128 decimal;

	switch (rep)
	{
		case FUSE_REP_INT32:
			return match_integers(
				rep, top->keys[0].attr->attlen == 2 ? DatumGetInt16(value) : DatumGetInt32(value),
				descending, strict);
		case FUSE_REP_INT64:
			return match_integers(rep, DatumGetInt64(value), descending, strict);
		case FUSE_REP_FLOAT4:
		case FUSE_REP_FLOAT8:
			real = rep == FUSE_REP_FLOAT4 ? DatumGetFloat4(value) : DatumGetFloat8(value);
			if (isnan(real))
				return NULL;
			return descending ? fuse_match_float_range(rep, real, get_float8_infinity(), true)
							  : fuse_match_float_range(rep, -get_float8_infinity(), real, false);
		case FUSE_REP_DECIMAL64:
		case FUSE_REP_DECIMAL128:
			if (fuse_decimal_floor(fuse_varlena_payload(value), scale, &decimal) !=
				FUSE_DECIMAL_EXACT)
				return NULL;
			return match_integers(rep, decimal, descending, strict);
		default:
			return NULL;
	}
}

/* The matcher for vectors like this one. */
static const FuseMatcher *
matcher_for(FuseTop *top, const FuseVector *vector)
{
	TopThreshold *threshold = &top->threshold;
	MemoryContext caller;

	if (threshold->matcher != NULL && threshold->matcher_rep == vector->rep &&
		threshold->matcher_scale == vector->scale)
		return threshold->matcher;

	caller = MemoryContextSwitchTo(threshold->context);
	if (threshold->matcher != NULL)
		pfree(threshold->matcher);
	threshold->matcher = top->default_order ? match_numbers(top, vector->rep, vector->scale) : NULL;
	if (threshold->matcher == NULL)
	{
		OrderMatcher *general = palloc(sizeof(OrderMatcher));

		*general = (OrderMatcher){{match_by_order}, top};
		threshold->matcher = &general->matcher;
	}
	threshold->matcher_rep = vector->rep;
	threshold->matcher_scale = vector->scale;
	MemoryContextSwitchTo(caller);
	return threshold->matcher;
}

/* Narrows a selection by a threshold that is NULL. */
static void
select_by_null(FuseTop *top, const FuseVector *vector, FuseSelection *selection)
{
	bool nulls_first = top->keys[0].order.ssup_nulls_first;

	if (nulls_first && (top->threshold.strict || vector->nulls == NULL))
		selection->count = 0;
	else if (vector->nulls != NULL && (nulls_first || top->threshold.strict))
		fuse_selection_keep_flagged(selection, vector->nulls, nulls_first);
}

void
fuse_threshold_select(FuseTop *top, const FuseVector *vector, FuseSelection *selection)
{
	TopThreshold *threshold = &top->threshold;
	uint8 wanted[FUSE_BATCH_ROWS];
	FuseSelection matched;

	adopt_shared(top);
	if (!threshold->known)
		return;
	if (threshold->isnull)
		select_by_null(top, vector, selection);
	else if (vector->nulls == NULL || !top->keys[0].order.ssup_nulls_first)
		fuse_match_select(matcher_for(top, vector), true, &threshold->memo, vector, selection);
	else
	{
		fuse_selection_slice(&matched, selection, 0, selection->count);
		fuse_match_select(matcher_for(top, vector), true, &threshold->memo, vector, &matched);
		memcpy(wanted, vector->nulls, vector->count);
		for (int i = 0; i < matched.count; i++)
			wanted[matched.rows[i]] = 1;
		fuse_selection_keep_flagged(selection, wanted, true);
	}
}

/* ---- Statistics ---- */

/* The condition that the rows which can still win meet. */
static FusePruneKey
threshold_key(FuseTop *top)
{
	TopThreshold *threshold = &top->threshold;
	FusePruneKey key = {.attnum = top->column.attnum,
						.test = FUSE_PRUNE_COMPARE,
						.value_type = top->keys[0].attr->atttypid,
						.collation = top->keys[0].order.ssup_collation,
						.nvalues = 1,
						.values = &threshold->value,
						.or_null = top->column.nulls_first};

	if (top->column.descending)
		key.strategy = threshold->strict ? BTGreaterStrategyNumber : BTGreaterEqualStrategyNumber;
	else
		key.strategy = threshold->strict ? BTLessStrategyNumber : BTLessEqualStrategyNumber;

	/* No value comes before a NULL that is first, and all come before one that is last. */
	if (threshold->isnull)
	{
		key.test = top->column.nulls_first ? FUSE_PRUNE_COMPARE : FUSE_PRUNE_IS_NOT_NULL;
		key.nvalues = 0;
		key.or_null = !threshold->strict;
	}
	return key;
}

FusePruner *
fuse_top_pruner(FuseTop *top, Relation rel)
{
	TopThreshold *threshold = &top->threshold;

	adopt_shared(top);
	if (threshold->known && threshold->pruner == NULL && top->column.attnum != 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(threshold->context);
		FusePruneKey key = threshold_key(top);

		threshold->pruner = fuse_pruner_create(rel, &key, 1);
		MemoryContextSwitchTo(caller);
	}
	return threshold->pruner;
}
