/*
 * feed.h
 *		Giving the rows of a COPY FROM to a load, whatever their format.
 */
#ifndef FUSE_EXCHANGE_FEED_H
#define FUSE_EXCHANGE_FEED_H

#include "commands/copyfrom_internal.h"
#include "port/atomics.h"

#include "load/load.h"

/* What all processes have done. */
typedef struct FuseFeedProgress
{
	pg_atomic_uint64 bytes;
	pg_atomic_uint64 rows;
} FuseFeedProgress;

typedef struct FuseFeed
{
	CopyFromState copy;
	FuseLoad *load;
	FuseFeedProgress *progress;
	uint64 inserted; /* once the load has ended */

	/* The next batch. */
	int max_rows;
	MemoryContext memory;
	FuseVector *vectors; /* for each attribute; the caller sets those that the input has */
	int64 labels[FUSE_BATCH_ROWS];

	/* Private. */
	FuseBatch *batch;
	struct FeedDefault *defaults;
	ExprContext *econtext;
	FuseFeedProgress own_progress;
	void (*fill)(void *arg);
	void *arg;
	bool is_ending;
} FuseFeed;

/* Makes a feed in CurrentMemoryContext, which must last for as long as "copy" is used. */
extern FuseFeed *fuse_feed_create(CopyFromState copy);

/*
 * Begins a load, has "fill" add batches to it, and ends it.  If a row may be to blame for an error, all of
 * that is undone and the error is returned.  The caller must then give core the rows that were in work, so
 * that it raises the error of the first bad one, and must throw this one if core doesn't.
 */
extern ErrorData *fuse_feed_run(FuseFeed *feed, void (*fill)(void *arg), void *arg);

/* Forgets the last batch, and switches to the memory of the next.  Returns the context that was current. */
extern MemoryContext fuse_feed_begin_batch(FuseFeed *feed);

/* Whether the batch's values are so large that it should take no more rows. */
extern bool fuse_feed_is_full(const FuseFeed *feed);

/* Makes a column's vector of Datums, which it may replace by detoasted copies. */
extern void fuse_feed_set_datums(FuseFeed *feed, AttrNumber attnum, Datum *values,
								 const bool *isnull, int count);

/*
 * Fills in the defaults, and adds the batch's first rows to the load.  Returns how many: "count", or fewer if
 * the defaults are large, or 0 if the load declines them.  Then core must get those rows next.
 */
extern int fuse_feed_add(FuseFeed *feed, int count);

/* Counts progress, and shows it in pg_stat_progress_copy. */
extern void fuse_feed_count(FuseFeed *feed, uint64 bytes, uint64 rows);

#endif /* FUSE_EXCHANGE_FEED_H */
