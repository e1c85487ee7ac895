/*
 * settings.h
 *		Some of core's defaults that don't suit a statement which reads fuse tables.
 */
#ifndef FUSE_PLANNER_SETTINGS_H
#define FUSE_PLANNER_SETTINGS_H

typedef struct FusePlannerSettings
{
	int from_collapse_limit;
	int join_collapse_limit;
	double parallel_setup_cost;
	double jit_above_cost;
} FusePlannerSettings;

/* Gives those that nobody has set their values for one statement, and returns what they all were. */
extern FusePlannerSettings fuse_planner_settings_adapt(bool reads_fuse_tables);

/* Whether it is only because of those values that so many relations may come to one join search. */
extern bool fuse_planner_settings_widen_search(int relations);

extern void fuse_planner_settings_restore(const FusePlannerSettings *settings);

#endif /* FUSE_PLANNER_SETTINGS_H */
