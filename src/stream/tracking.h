/*
 * tracking.h
 *		Since when a table's change_tracking option has been on, and whether a window has changes.
 */
#ifndef FUSE_TRACKING_H
#define FUSE_TRACKING_H

#include "stream/window.h"

/* All that has committed, whatever this transaction's snapshot sees, and its commands so far. */
extern FusePoint *fuse_present_point(void);

/* Notes that the option has just been turned on, under ShareUpdateExclusiveLock or more. */
extern void fuse_tracking_begin(Relation rel);

/* Raises an error unless every write to the table after the point was made with the option on. */
extern void fuse_check_tracked(Relation rel, const FusePoint *point);

/* Raises it as well for a fuse.point with an earlier time, even if nothing was written between. */
extern void fuse_check_tracked_time(Relation rel, Datum moment);

/* Whether the manifests show a write in the window, or with "append_only" one that added rows. */
extern bool fuse_window_has_writes(const FuseWindow *window, bool append_only);

#endif /* FUSE_TRACKING_H */
