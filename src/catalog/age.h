/*
 * age.h
 *		The time by which history grows old, which a clock that jumps ahead doesn't hurry.
 */
#ifndef FUSE_CATALOG_AGE_H
#define FUSE_CATALOG_AGE_H

#include "datatype/timestamp.h"

extern void fuse_age_init(void);

/* Microseconds on a clock that nobody can set.  Where possible, it counts a machine's sleep too. */
extern int64 fuse_uptime(void);

/* The time of day, or an earlier one while that is in doubt.  Whatever destroys data goes by this. */
extern TimestampTz fuse_age_now(void);

/* When a period of that many hours began, if it ends now. */
extern TimestampTz fuse_age_period_start(int64 hours);

/* Leaves the time for the server's next start.  It is cheap to call often, and never fails. */
extern void fuse_age_save(void);

#endif /* FUSE_CATALOG_AGE_H */
