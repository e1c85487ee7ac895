/*
 * dump.h
 *		Streams in a dump: dump.c writes them, and restore.c and load.c read them.
 */
#ifndef FUSE_COMMAND_STREAM_DUMP_H
#define FUSE_COMMAND_STREAM_DUMP_H

#include "catalog/stream.h"
#include "command/common/call.h"

/*
 * The columns of fuse.dumped_streams.  A stream has a row for each chunk of its unread changes, and
 * then a closing row, which is the one that sets "unread".
 */
enum
{
	DUMPED_STREAM,
	DUMPED_UNREAD,	   /* whether it had changes that the dump lacks */
	DUMPED_TABLE_ROWS, /* closing row: the rows that the dump has of its table */
	DUMPED_SEQ,		   /* the chunk's number; closing row: the last chunk's, or 0 */
	DUMPED_PART,	   /* these two as in catalog/carried.h */
	DUMPED_STORAGE,
	DUMPED_NAMES,	/* of the table's columns, which a restore can put in another order */
	DUMPED_CHANGES, /* a two-dimensional array of text, with a row for each change */
	DUMPED_COLUMNS
};

/* The columns of that array. */
enum
{
	CHANGE_IS_DELETE,
	CHANGE_IS_UPDATE,
	CHANGE_ROW_ID,
	CHANGE_FIRST_VALUE
};

/* LOCK TABLE, which is how a dump begins.  Fails if it would print a stream's views wrongly. */
extern void fuse_utility_lock(FuseUtility *call);

/* Makes the same check of the streams under a view, if a query asks for its definition. */
extern void fuse_dump_check_view(const Query *query);

/* CREATE FOREIGN TABLE, which is how a dump defines a stream. */
extern void fuse_utility_create_foreign_table(FuseUtility *call);

/*
 * Locks and reads the stream of a name, if it is the user's and has only been defined.  Otherwise
 * returns NULL, with a warning if asked for and the stream is live.
 */
extern FuseStream *fuse_stream_lock_defined(const char *name, bool warn);

/* Whether this is what --disable-triggers puts around the rows of fuse.dumped_streams. */
extern bool fuse_toggles_dump_trigger(const AlterTableStmt *stmt);

/* REFRESH MATERIALIZED VIEW, which is how a dump says that its rows are loaded. */
extern void fuse_utility_refresh(FuseUtility *call);

#endif /* FUSE_COMMAND_STREAM_DUMP_H */
