/*
 * lookup.h
 *		Putting a Fuse Lookup over the scan of a correlated subquery.
 */
#ifndef FUSE_PLANNER_LOOKUP_H
#define FUSE_PLANNER_LOOKUP_H

#include "nodes/pathnodes.h"

extern void fuse_lookup_init(void);

/*
 * A path that takes the place of an unparameterized Fuse Scan, at the same cost; or that scan itself.  The
 * scans under it have their own clauses as the only member of custom_private.
 */
extern Path *fuse_lookup_path(PlannerInfo *root, CustomPath *scan);

#endif /* FUSE_PLANNER_LOOKUP_H */
