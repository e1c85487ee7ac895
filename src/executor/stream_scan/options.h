/*
 * options.h
 *		The options that a statement reads a stream with: consume and max_batch_size.
 *
 * A query states them by a call of fuse.read_stream(), which the planner takes for true.  A plan
 * carries the call's arguments as an entry of its range table, where no optimization loses them.
 */
#ifndef FUSE_EXECUTOR_STREAM_SCAN_OPTIONS_H
#define FUSE_EXECUTOR_STREAM_SCAN_OPTIONS_H

#include "executor/execdesc.h"

typedef enum FuseConsume
{
	FUSE_CONSUME_DEFAULT, /* the kind of statement decides */
	FUSE_CONSUME_NO,
	FUSE_CONSUME_YES
} FuseConsume;

typedef struct FuseReadOptions
{
	FuseConsume consume;
	bool also_default;	  /* another read of the stream says nothing about consuming */
	int64 max_batch_size; /* 0 for no limit */
} FuseReadOptions;

/* Whether a query has a LIMIT or an OFFSET that can leave rows out. */
extern bool fuse_query_is_limited(const Query *query);

/* Whether a function is fuse.read_stream(). */
extern bool fuse_is_options_function(Oid function);

/* The entry for a call of fuse.read_stream(), which may be under such a query; else NULL. */
extern RangeTblEntry *fuse_options_entry(Node *node, bool limited);

/* The entry for a read of a stream that has no such call. */
extern RangeTblEntry *fuse_options_default_entry(Oid relid);

/* The stream that an entry has options for; InvalidOid for any other entry. */
extern Oid fuse_options_stream(const RangeTblEntry *rte);

/* Whether the entries in a list let a stream be consumed, given whether it would be without. */
extern bool fuse_options_may_consume(List *entries, Oid relid, bool by_default);

/* Evaluates a statement's options for a stream.  Of several limits, the lowest holds. */
extern FuseReadOptions fuse_options_evaluate(const QueryDesc *query, Oid relid);

#endif /* FUSE_EXECUTOR_STREAM_SCAN_OPTIONS_H */
