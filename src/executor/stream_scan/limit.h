/*
 * limit.h
 *		Whether a LIMIT or OFFSET can keep changes from the statement that consumes them.
 */
#ifndef FUSE_EXECUTOR_STREAM_SCAN_LIMIT_H
#define FUSE_EXECUTOR_STREAM_SCAN_LIMIT_H

#include "nodes/execnodes.h"

extern bool fuse_limit_cuts_stream(PlanState *plan, Oid relid);

/* The same for what a user's function returns, which may come from a stream. */
extern bool fuse_limit_cuts_function(PlanState *plan);

#endif /* FUSE_EXECUTOR_STREAM_SCAN_LIMIT_H */
