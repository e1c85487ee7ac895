/*
 * source.h
 *		The rows of an import's files, by row groups and batches.  Private to import/.
 */
#ifndef FUSE_EXCHANGE_IMPORT_SOURCE_H
#define FUSE_EXCHANGE_IMPORT_SOURCE_H

#include "commands/copyfrom_internal.h"

#include "exchange/import/value.h"

typedef struct FuseImport Import;

/* A column of the table that is filled from the files. */
typedef struct ImportColumn
{
	ExprState expression; /* first, since it is what column_value() is given */
	Import *import;
	Form_pg_attribute attr;
	const FuseVector *vector;
	ImportConverter *converter; /* for the open file */
	bool converted;				/* the whole batch is in "values" */
	Datum *values;
} ImportColumn;

/* It is fuse_context.import for as long as files are read. */
struct FuseImport
{
	CopyFromState copy; /* its line numbers count rows from 1, through all files */
	List *attnums;
	bool listed; /* the statement has a column list */
	ImportColumn *columns;

	List *files;
	uint64 *first_lines; /* of the files opened so far */
	int opened;
	MemoryContext file_context;
	ParquetForeignScan *scan; /* NULL between files */
	int64 file_rows;

	uint64 groups;	  /* begun so far, in all files */
	uint64 group_end; /* the line after the latest */

	FuseVector *vectors; /* the batch */
	MemoryContext values_context;
	uint64 batch_line; /* its first */
	uint64 due_line;   /* the first that neither a load nor core has got */
	uint64 next_line;  /* after its last */

	/* What a load raised, and after how many groups core should have raised something better. */
	ErrorData *failure;
	uint64 last_group;

	/* For messages. */
	bool reading;				/* at work on the latest file, and on no row of it */
	const ImportColumn *column; /* being converted */
};

/* Prepares, in CurrentMemoryContext, to read the statement's columns from these ImportFiles. */
extern void import_source_init(Import *import, CopyFromState copy, List *files, bool listed);

/* An error context callback, which says where in the files an error arose. */
extern void import_describe_position(void *arg);

/* Moves to the next row group, in whichever file; false after the last.  The present one may be unread. */
extern bool import_next_group(Import *import);

/* Reads that group's next batch; false after its last. */
extern bool import_next_batch(Import *import);

/* Starts over, after a rollback that may have closed the open file.  Only for the server's files. */
extern void import_rewind(Import *import);

#endif /* FUSE_EXCHANGE_IMPORT_SOURCE_H */
