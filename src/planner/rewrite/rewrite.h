/*
 * rewrite.h
 *		Turns a query that reads fuse tables into an equivalent one of joins and groupings.
 */
#ifndef FUSE_PLANNER_REWRITE_REWRITE_H
#define FUSE_PLANNER_REWRITE_REWRITE_H

#include "nodes/parsenodes.h"

/* Changes a statement in place, before it is planned.  Returns whether it is one for our operators. */
extern bool fuse_rewrite_statement(Query *statement);

#endif /* FUSE_PLANNER_REWRITE_REWRITE_H */
