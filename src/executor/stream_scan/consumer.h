/*
 * consumer.h
 *		Which statements consume the streams that they read.
 */
#ifndef FUSE_EXECUTOR_STREAM_SCAN_CONSUMER_H
#define FUSE_EXECUTOR_STREAM_SCAN_CONSUMER_H

#include "executor/execdesc.h"

/* Whether a plan is INSERT, UPDATE, DELETE or MERGE, or has one in a WITH clause. */
extern bool fuse_plan_writes(const PlannedStmt *plan);

extern bool fuse_is_stream_entry(const RangeTblEntry *rte);

/* The OIDs of the streams in a plan's range table. */
extern List *fuse_plan_streams(const PlannedStmt *plan);

/* Checks each stream's reader, and fixes its window at the transaction's first read. */
extern void fuse_streams_before_start(QueryDesc *query, int eflags);

/* Checks that a query that consumes has returned all of its rows, if a run has reached its end. */
extern void fuse_consumer_after_run(QueryDesc *query, ScanDirection direction, uint64 count);

/* These set fuse_context for what the statement calls.  The first also consumes its streams. */
extern void fuse_consumer_before_run(QueryDesc *query, ScanDirection direction);
extern void fuse_consumer_before_finish(QueryDesc *query);
extern void fuse_consumer_enter_utility(const Node *stmt);

#endif /* FUSE_EXECUTOR_STREAM_SCAN_CONSUMER_H */
