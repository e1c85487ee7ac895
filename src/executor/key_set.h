/*
 * key_set.h
 *		The keys of a join's build side, as a filter for the operators on its probe side.
 *
 * A set passes all of its keys, and perhaps some other values, but no NULL.  Whether it passes a value
 * depends on nothing else until the set changes.  One that is not filled passes everything.
 */
#ifndef FUSE_EXECUTOR_KEY_SET_H
#define FUSE_EXECUTOR_KEY_SET_H

#include "nodes/primnodes.h"

#include "table/prune/prune.h"
#include "vector/batch.h"
#include "vector/match.h"

typedef struct FuseKeySet FuseKeySet;

/* ---- For joins ---- */

/* Makes a set in CurrentMemoryContext, for a type of which fuse_equality_is_exact() approves. */
extern FuseKeySet *fuse_key_set_create(Oid type);

/* Whether a column's values are equal to each other, and to keys, just when their vectors' are. */
extern bool fuse_key_set_suits(const FuseKeySet *set, const Var *column);

/* Whether any operator has taken it. */
extern bool fuse_key_set_is_used(const FuseKeySet *set);

/*
 * Starts to fill it with at most "count" keys.  If they are integers, they lie from "least" to
 * "greatest".  Returns false if they would take over "limit" bytes, or needn't be added for another
 * reason; the set then passes that range.
 */
extern bool fuse_key_set_begin(FuseKeySet *set, uint64 count, int64 least, int64 greatest,
							   Size limit);

/* Adds the selected rows, none of which is NULL. */
extern void fuse_key_set_add(FuseKeySet *set, const FuseVector *vector,
							 const FuseSelection *selection);

extern void fuse_key_set_clear(FuseKeySet *set);

/* ---- For the operators below ---- */

/* A set, as it applies to a column of one operator. */
typedef struct FuseKeyFilter
{
	FuseKeySet *set;
	AttrNumber attnum;
	bool is_foreign; /* the join is above a Gather, and so only in the leader */

	/* Private. */
	uint64 version;
	FuseMatcher *matcher;
	FuseMatchMemo memo;
	FusePruner *pruner;
} FuseKeyFilter;

/* A copy of a filter for another column, which the caller will apply. */
extern FuseKeyFilter *fuse_key_filter_take(const FuseKeyFilter *filter, AttrNumber attnum);

/* Whether its set is filled, and can drop rows. */
extern bool fuse_key_filter_is_active(const FuseKeyFilter *filter);

/* A number that grows whenever its set changes. */
extern uint64 fuse_key_filter_version(const FuseKeyFilter *filter);

/* One that grows whenever any set of a list of filters does. */
extern uint64 fuse_key_filters_version(List *filters);

/* Narrows a batch, and returns how many rows it has removed. */
extern int fuse_key_filter_apply(FuseKeyFilter *filter, FuseBatch *batch);

/* A pruner that rules out only rows which the filter would drop, or NULL. */
extern FusePruner *fuse_key_filter_pruner(FuseKeyFilter *filter, Relation rel);

/* The bytes in which a list's foreign filters can be sent to workers; a multiple of 8. */
extern Size fuse_key_filters_size(List *filters);
extern void fuse_key_filters_export(List *filters, char *address);

/* Makes filters that refer to what was exported. */
extern List *fuse_key_filters_import(char *address);

/* Withdraws what was exported, and returns the list without it. */
extern List *fuse_key_filters_withdraw(List *filters, char *address);

#endif /* FUSE_EXECUTOR_KEY_SET_H */
