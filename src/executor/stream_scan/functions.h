/*
 * functions.h
 *		Which of a statement's functions may have started a query inside it.
 */
#ifndef FUSE_EXECUTOR_STREAM_SCAN_FUNCTIONS_H
#define FUSE_EXECUTOR_STREAM_SCAN_FUNCTIONS_H

#include "executor/execdesc.h"

/* Whether a node, apart from its arguments, calls a function that can run queries. */
extern bool fuse_call_can_run_queries(Node *node);

/*
 * Records that a statement names one.  "added" has the calls in its defaults, policies and domains.
 */
extern void fuse_plan_note_functions(PlannedStmt *plan, List *added);

/* Whether the statement itself names such a function. */
extern bool fuse_plan_names_function(const PlannedStmt *plan);

/* A function that such a statement runs for a table, and that can run queries; else InvalidOid. */
extern Oid fuse_unnamed_function(const QueryDesc *query);

#endif /* FUSE_EXECUTOR_STREAM_SCAN_FUNCTIONS_H */
