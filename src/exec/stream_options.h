/*
 * stream_options.h
 *		The options that a statement reads a stream with: consume and max_batch_size.
 *
 * A query states them by a call of fuse.read_stream(), which the planner takes for true.  A plan
 * carries the call's arguments as an entry of its range table, where no optimization loses them.
 */
#ifndef FUSE_STREAM_OPTIONS_H
#define FUSE_STREAM_OPTIONS_H

#include "executor/execdesc.h"

typedef struct FuseReadOptions
{
	bool consume;
	int64 max_batch_size; /* 0 for no limit */
} FuseReadOptions;

/* While a query is planned, the range table entries made from its calls so far; else NULL. */
extern List **fuse_noted_options;

/* Notes a node if it is a call of fuse.read_stream(). */
extern void fuse_options_note(Node *node);

/* The stream that an entry has options for; InvalidOid for any other entry. */
extern Oid fuse_options_stream(const RangeTblEntry *rte);

/* False if the plan's options for a stream surely don't consume it. */
extern bool fuse_options_may_consume(const PlannedStmt *plan, Oid relid);

/* Evaluates a statement's options for a stream.  Of several limits, the lowest holds. */
extern FuseReadOptions fuse_options_evaluate(const QueryDesc *query, Oid relid);

#endif /* FUSE_STREAM_OPTIONS_H */
