/*
 * clock.h
 *		The time of day, made to increase strictly across all backends until it is set back.
 */
#ifndef FUSE_CATALOG_CLOCK_H
#define FUSE_CATALOG_CLOCK_H

#include "datatype/timestamp.h"

extern void fuse_clock_init(void);

/* The clock waits out a step back of up to this many microseconds.  A longer one is a correction. */
#define FUSE_CLOCK_SLACK_USECS 1000

/* The time now, or if need be a later one: after all that were drawn since the last correction. */
extern TimestampTz fuse_clock_draw(void);

/* The time now, and no earlier than any of those. */
extern TimestampTz fuse_clock_now(void);

/*
 * The time for a commit to a storage whose latest one has yet to come: after that, and after all
 * that the wrong clock went on to show.  "first" says that no commit has been displaced past those
 * yet.
 */
extern TimestampTz fuse_clock_displace(TimestampTz latest, bool first);

/* A number that changes with each correction, before any time is drawn from the corrected clock. */
extern uint64 fuse_clock_corrections(void);

/*
 * A commit is "prompt" if its snapshot rows are in WAL before any later commit has inserted its own,
 * and within this many microseconds of its time.
 */
#define FUSE_PROMPT_USECS 100000

/* Notes that the rows for a drawn time have been inserted, and returns whether that was prompt. */
extern bool fuse_clock_recorded(TimestampTz time);

#endif /* FUSE_CATALOG_CLOCK_H */
