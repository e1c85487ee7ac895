/*
 * filter.h
 *		The quals of a scan, divided among pruning, vectors and ExecQual.
 *
 * For each pass: fuse_filter_begin().  For each batch: fuse_filter_batch(), and then, if
 * row_conditions isn't empty, fuse_filter_row() for each row that is still selected.  The division
 * can change between batches; the two version numbers say when it has.
 */
#ifndef FUSE_EXECUTOR_SCAN_FILTER_H
#define FUSE_EXECUTOR_SCAN_FILTER_H

#include "nodes/execnodes.h"

#include "executor/pause.h"
#include "table/prune/prune.h"
#include "vector/batch.h"

typedef struct FuseFilter
{
	/* Conditions that every wanted row meets. */
	FusePruneKey *keys;
	int nkeys;
	uint64 keys_version;

	/* What is left for fuse_filter_row() in the current batch. */
	List *row_conditions;
	Bitmapset *row_columns; /* as from pull_varattnos() */
	uint64 row_version;

	/* Private. */
	PlanState *parent;
	List *conditions;
	List *vector_conditions;
	bool stale; /* the two lists don't yet reflect a binding */
	MemoryContext context;
	const FusePauses *pauses; /* NULL unless a qual has a stable function */
	uint64 run;				  /* the one for which those quals are up to date */
} FuseFilter;

/*
 * Makes a filter in CurrentMemoryContext.  The quals come in the planner's order, and their Vars
 * are columns of the table.  "movable" has, for each, whether it may run ahead of those before it.
 */
extern FuseFilter *fuse_filter_create(PlanState *parent, Index varno, List *quals, List *movable);

/*
 * Starts a pass with the parameters' current values.  "has_rows" says that a row is known to exist.
 */
extern void fuse_filter_begin(FuseFilter *filter, bool has_rows);

/* Whether a cursor has gone on in the middle of a pass, which calls for fuse_filter_resume(). */
static inline bool
fuse_filter_has_paused(const FuseFilter *filter)
{
	return filter->pauses != NULL && filter->pauses->runs != filter->run;
}

/*
 * Catches up with the stable functions.  Returns true if the current batch must be filtered anew.
 */
extern bool fuse_filter_resume(FuseFilter *filter);

/* Whether another pass with the same parameters is known to keep the same rows as the last. */
extern bool fuse_filter_is_current(FuseFilter *filter);

/* Narrows the batch's selection by the vectorized quals. */
extern void fuse_filter_batch(FuseFilter *filter, FuseBatch *batch);

/* Tests the other quals on the scan tuple of the parent's expression context. */
extern bool fuse_filter_row(FuseFilter *filter);

/* Gives back the memory in which batches were filtered.  The filter can still be used. */
extern void fuse_filter_release(FuseFilter *filter);

/* The quals that can be vectorized, for EXPLAIN. */
extern List *fuse_filter_vectorized_quals(const FuseFilter *filter);

#endif /* FUSE_EXECUTOR_SCAN_FILTER_H */
