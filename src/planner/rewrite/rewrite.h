/*
 * rewrite.h
 *		Turns a query that reads fuse tables into an equivalent one of joins and groupings.
 */
#ifndef FUSE_PLANNER_REWRITE_REWRITE_H
#define FUSE_PLANNER_REWRITE_REWRITE_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/*
 * Changes a statement in place, before it is planned.  Returns whether it is one for our operators.  If a
 * rewrite could backfire, sets *fallback to the statement without it.
 */
extern bool fuse_rewrite_statement(Query *statement, int options, Query **fallback);

/* Whether the plan of such a statement is so slow that the fallback should be planned instead. */
extern bool fuse_rewrite_has_backfired(const PlannedStmt *plan);

#endif /* FUSE_PLANNER_REWRITE_REWRITE_H */
