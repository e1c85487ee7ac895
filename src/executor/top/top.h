/*
 * top.h
 *		Top-N: dropping, on vectors, the rows that a bounded Sort would throw away.
 *
 * The plan keeps its Sort and Limit.  After ExecutorStart, each operator whose rows all go to a Sort
 * gets a FuseTop.  When first asked for a row in a pass, it calls fuse_top_begin(), and if that finds a
 * bound, fuse_top_filter() on each batch that has passed its quals.
 */
#ifndef FUSE_EXECUTOR_SORT_TOP_H
#define FUSE_EXECUTOR_SORT_TOP_H

#include "commands/explain.h"
#include "port/atomics.h"

#include "table/prune/prune.h"
#include "vector/batch.h"

typedef struct FuseTop FuseTop;

/*
 * Makes one for an operator, given the Sort's keys over its scan tuple.  NULL if dropping a row on
 * vectors could change what the query does.
 */
extern FuseTop *fuse_top_create(SortState *sort, PlanState *node, List *keys);

/* Starts a pass.  False unless the Sort has a bound that fits work_mem. */
extern bool fuse_top_begin(FuseTop *top);

/*
 * Narrows a batch of the operator's scan tuples to those that can still be among the first N, maybe
 * to none.  The caller must return all of those to the Sort.
 */
extern void fuse_top_filter(FuseTop *top, FuseBatch *batch);

/* Shows the bound of the latest pass, if it had one. */
extern void fuse_top_explain(const FuseTop *top, ExplainState *es);

/* ---- For an operator that can skip rows, and come back for the winners ---- */

/* Whether rows may go unread: no qual and no part of the target list can fail or is volatile. */
extern bool fuse_top_may_skip(const FuseTop *top);

/* The first key, if it is a column in its default order and rows may be skipped, bound or not. */
extern const FusePruneOrder *fuse_top_column(const FuseTop *top);

/* Makes a word through which the processes under one Limit share their thresholds. */
extern void fuse_top_init_shared(pg_atomic_uint64 *shared);

/* Uses such a word for the rest of the pass. */
extern void fuse_top_share(FuseTop *top, pg_atomic_uint64 *shared);

/* A pruner, good until the next call on the FuseTop, for the rows that can still win; or NULL. */
extern FusePruner *fuse_top_pruner(FuseTop *top, Relation rel);

/* Drops rows by the first key alone.  If rows may be skipped, this can come before the quals. */
extern void fuse_top_narrow(FuseTop *top, FuseBatch *batch);

/*
 * Like fuse_top_filter(), but remembers each row as first_tag + its number in the batch.  Returns
 * false if the winners have outgrown work_mem, and must be taken before more rows come.
 */
extern bool fuse_top_offer(FuseTop *top, FuseBatch *batch, int64 first_tag);

/* Takes the tags of the winners, ascending and palloc'd, and empties the heap. */
extern int64 *fuse_top_take(FuseTop *top, int *count);

#endif /* FUSE_EXECUTOR_SORT_TOP_H */
