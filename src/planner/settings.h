/*
 * settings.h
 *		Some of core's defaults that don't suit a statement which reads fuse tables.
 */
#ifndef FUSE_PLANNER_SETTINGS_H
#define FUSE_PLANNER_SETTINGS_H

#include "nodes/plannodes.h"

typedef struct FuseCollapseLimits
{
	int from;
	int join;
} FuseCollapseLimits;

/* Sets the limits on reordering joins for one statement, and returns what they were. */
extern FuseCollapseLimits fuse_collapse_limits_set(bool reads_fuse_tables);
extern void fuse_collapse_limits_restore(FuseCollapseLimits limits);

/* Withdraws the decision to compile a plan's expressions, unless the user has asked for it by a setting. */
extern void fuse_reconsider_jit(PlannedStmt *plan);

#endif /* FUSE_PLANNER_SETTINGS_H */
