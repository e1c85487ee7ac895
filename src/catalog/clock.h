/*
 * clock.h
 *		The times that order commits, which strictly increase across all backends.
 */
#ifndef FUSE_CLOCK_H
#define FUSE_CLOCK_H

#include "datatype/timestamp.h"

extern void fuse_clock_init(void);

/* The time now, or if need be a later one: after "after", and after all that were drawn before. */
extern TimestampTz fuse_clock_draw(TimestampTz after);

/* The time now, and no earlier than any that was drawn so far. */
extern TimestampTz fuse_clock_now(void);

/*
 * A commit is "prompt" if its snapshot rows are in WAL before any later commit has inserted its own,
 * and within this many microseconds of its time.
 */
#define FUSE_PROMPT_USECS 100000

/* Notes that the rows for a drawn time have been inserted, and returns whether that was prompt. */
extern bool fuse_clock_recorded(TimestampTz time);

#endif /* FUSE_CLOCK_H */
