/*
 * context.h
 *		What the statements in progress tell the code that core calls on their behalf.
 *
 * Often we call core, and core calls us back with no argument of ours: an access method's callback, a
 * validator, a nested statement.  Whatever must cross that gap is in this one struct.  A member is set
 * for the length of a call, and is set back however that call ends.
 */
#ifndef FUSE_CONTEXT_H
#define FUSE_CONTEXT_H

#include "nodes/pg_list.h"

/* What the statements in progress mean for one that starts inside them. */
typedef struct FuseConsumerScope
{
	bool consuming;					/* a statement that writes, and names a function, is running */
	bool limited;					/* it may leave out some of that function's rows */
	const struct QueryDesc *caller; /* that statement */
	int trigger_depth;				/* at which it runs */
	bool fills_view;   /* a materialized view's query is running, and no such statement inside it */
	bool creates_view; /* the innermost utility statement is CREATE MATERIALIZED VIEW */
} FuseConsumerScope;

typedef struct FuseContext
{
	FuseConsumerScope consumer;
	List **stream_options;			   /* those found so far in the query that is being planned */
	struct FuseStatistics *statistics; /* those made up for it */
	double join_rows; /* our estimate for the join that core is making paths for, or 0 */
	struct FuseInsertPlanning *insert_planning;
	const char
		*filling_text;	  /* of a utility statement that will fill a new fuse table from a query */
	Oid created_relation; /* the latest that the statement has made */
	bool fills_new_table; /* the running plan's rows go straight to that */
	bool writes_through;  /* each statement that writes is flushed as it ends */
	struct FuseNewTable *new_table; /* that the innermost CREATE statement is about to make */
	struct FuseImport *import;		/* the innermost COPY FROM in Parquet format */
	struct FuseTextCopy *text_copy; /* and in CSV or text format */
	Oid converting;					/* the fuse table that needs a TOAST table, to become a heap */
	bool creating_stream;			/* the foreign table that core is creating is our own work */
	bool commits;					/* the flush is the one at COMMIT */
	bool vacuums_all;				/* the VACUUM is of the whole database: no table may stop it */
} FuseContext;

extern FuseContext fuse_context;

/* Runs a statement, and then undoes whatever it has set in the context. */
#define FUSE_SCOPED(...)                                                                           \
	do                                                                                             \
	{                                                                                              \
		FuseContext outer_ = fuse_context;                                                         \
                                                                                                   \
		PG_TRY();                                                                                  \
		{                                                                                          \
			__VA_ARGS__;                                                                           \
		}                                                                                          \
		PG_CATCH();                                                                                \
		{                                                                                          \
			fuse_context = outer_;                                                                 \
			PG_RE_THROW();                                                                         \
		}                                                                                          \
		PG_END_TRY();                                                                              \
		fuse_context = outer_;                                                                     \
	} while (0)

/* Runs a statement with one member set. */
#define FUSE_WITH(member, value, ...) FUSE_SCOPED(fuse_context.member = (value); __VA_ARGS__)

#endif /* FUSE_CONTEXT_H */
