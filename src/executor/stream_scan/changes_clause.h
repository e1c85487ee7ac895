/*
 * changes_clause.h
 *		The CHANGES clause: a Stream Scan of a table between two points.
 *
 * Its plain form is a join, so that core resolves the table's columns and checks their privileges:
 *
 *		(t TABLESAMPLE fuse.changes(information, start, end) CROSS JOIN fuse.change_columns()) t
 *
 * The planner knows only the table's attributes.  To it the three metadata columns are functions of the
 * row's ctid, which the join hides, and in which the scan describes the change.  But the scan tuple has
 * those calls as columns, so they run only if a node above the scan is given them to compute.
 */
#ifndef FUSE_EXECUTOR_STREAM_SCAN_CHANGES_CLAUSE_H
#define FUSE_EXECUTOR_STREAM_SCAN_CHANGES_CLAUSE_H

#include "nodes/execnodes.h"

#include "stream/changes/range.h"

/* Whether a range table entry is sampled with fuse.changes(). */
extern bool fuse_is_changes_entry(const RangeTblEntry *rte);

/*
 * Evaluates the ExprStates of fuse.changes()'s arguments, and fills in the change range of
 * range->rel.  Returns whether it is append-only.  The caller unregisters range->snapshot.
 */
extern bool fuse_changes_clause_open(List *arguments, ExprContext *context, FuseChangeRange *range);

/* Describes a change in a ctid. */
extern void fuse_change_to_tid(FusePosition row_id, bool is_delete, bool is_update,
							   ItemPointer tid);

#endif /* FUSE_EXECUTOR_STREAM_SCAN_CHANGES_CLAUSE_H */
