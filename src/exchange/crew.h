/*
 * crew.h
 *		The processes of a parallel COPY FROM, and the numbered tasks that they share out.
 */
#ifndef FUSE_EXCHANGE_CREW_H
#define FUSE_EXCHANGE_CREW_H

#include "storage/shm_toc.h"

#include "exchange/feed.h"

typedef struct FuseCrew FuseCrew;

/* ---- In the leader ---- */

/* How many workers are worth having for so many bytes of input. */
extern int fuse_crew_workers(Relation rel, uint64 bytes);

/* The least input that gets any. */
extern uint64 fuse_crew_threshold(void);

/*
 * Makes a crew with some shared memory for the caller, or returns NULL if there can be none.  Call it before
 * fuse_feed_run(), so that this memory outlasts an error.
 */
extern FuseCrew *fuse_crew_create(FuseFeed *feed, int workers, Size space);

/*
 * Enters parallel mode and starts the workers in a function of this library, with the statement's columns and
 * options.  False if the load can't be shared.
 */
extern bool fuse_crew_launch(FuseCrew *crew, const char *function, List *columns, List *options);

/* Makes the tasks below a number available.  "is_last" says that no more will follow. */
extern void fuse_crew_offer(FuseCrew *crew, uint64 tasks, bool is_last);

/* How many tasks have been claimed, and the first that is not finished.  Both still answer after an error. */
extern uint64 fuse_crew_claimed(FuseCrew *crew);
extern uint64 fuse_crew_first_unfinished(FuseCrew *crew);

/* Sleeps until a task is finished. */
extern void fuse_crew_await(FuseCrew *crew, uint64 task);

/* Waits for the workers, adds their blocks to the load and leaves parallel mode. */
extern void fuse_crew_finish(FuseCrew *crew);

extern void fuse_crew_free(FuseCrew *crew);

/* ---- In any process ---- */

extern void *fuse_crew_space(FuseCrew *crew);

/* Takes the next task.  False if there is none; a worker first waits for as long as one may come. */
extern bool fuse_crew_claim(FuseCrew *crew, uint64 *task);

/* Says that this process has finished its task. */
extern void fuse_crew_complete(FuseCrew *crew);

/* Fails a task whose rows the load has declined, which only core can explain. */
extern void fuse_crew_refuse(void);

/* ---- In a worker ---- */

/* Opens the table, and has "work" fill a feed of its own.  "listed" says that the statement names columns. */
extern void fuse_crew_serve(dsm_segment *segment, shm_toc *toc, copy_data_source_cb source,
							void (*work)(FuseCrew *crew, FuseFeed *feed, bool listed));

#endif /* FUSE_EXCHANGE_CREW_H */
