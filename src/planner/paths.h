/*
 * paths.h
 *		Where our nodes enter a plan: what hooks.c calls as the planner makes paths.
 */
#ifndef FUSE_PLANNER_PATHS_H
#define FUSE_PLANNER_PATHS_H

#include "foreign/fdwapi.h"
#include "nodes/pathnodes.h"
#include "utils/selfuncs.h"

/* These register the nodes, and define their settings. */
extern void fuse_scan_init(void);
extern void fuse_cte_scan_init(void);
extern void fuse_aggregate_init(void);
extern void fuse_stream_scan_init(void);

/* Readies the range table entries that read the past, before a query is planned. */
extern void fuse_past_prepare_query(Query *parse);

/* Keeps the planner from applying to the past what it knows of a table's present. */
extern void fuse_past_hide_present(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *rel);

/* The same for a table under a CHANGES clause. */
extern void fuse_changes_hide_present(PlannerInfo *root, RelOptInfo *rel);

/* Makes a Stream Scan the only way to read a table under a CHANGES clause. */
extern void fuse_set_changes_path(PlannerInfo *root, RelOptInfo *rel, Index rti,
								  RangeTblEntry *rte);

/* Puts Fuse Scans in the place of sequential scans. */
extern void fuse_set_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte);

/* Puts a Fuse CTE Scan in the place of a stock one. */
extern void fuse_set_cte_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte);

extern void fuse_add_aggregate_paths(PlannerInfo *root, UpperRelationKind stage,
									 RelOptInfo *input_rel, RelOptInfo *rel, void *extra);

/* The callbacks that plan a scan of a stream's foreign table as a Stream Scan. */
extern FdwRoutine *fuse_stream_fdw_routine(void);

/* For get_relation_stats_hook: gives a stream's column the statistics of its source's, if it has any. */
extern bool fuse_stream_supply_statistics(const RangeTblEntry *rte, AttrNumber attnum,
										  VariableStatData *variable);

/*
 * Adds the path of a Stream Scan: of a stream with its source's policies, or of a table under a CHANGES
 * clause with the target list of its scan tuple.
 */
extern void fuse_stream_scan_add_path(PlannerInfo *root, RelOptInfo *rel, List *policies,
									  List *scan_tlist);

#endif /* FUSE_PLANNER_PATHS_H */
