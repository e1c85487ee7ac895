/*
 * stream_readers.h
 *		Planning the statements that read streams.
 */
#ifndef FUSE_PLANNER_STREAM_READERS_H
#define FUSE_PLANNER_STREAM_READERS_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/* What a query says of streams.  The planner may add options, from functions that it inlines. */
typedef struct FuseStreamMentions
{
	List *mentions;
	List *options;
	bool names_function; /* that may read one */
	List *added_calls;	 /* such calls in its defaults and policies, and its casts to domains */
} FuseStreamMentions;

extern FuseStreamMentions fuse_streams_before_planning(Query *parse);

/* Puts all of that in the plan's range table, and takes the locks of a consumer. */
extern void fuse_streams_after_planning(PlannedStmt *plan, const FuseStreamMentions *found);

/* The OIDs of the streams that some rewritten queries name, unless with "consume = false". */
extern List *fuse_streams_to_consume(List *queries);

#endif /* FUSE_PLANNER_STREAM_READERS_H */
