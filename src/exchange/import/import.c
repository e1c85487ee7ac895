/*
 * import.c
 *		COPY FROM in Parquet format reads batches from the files, and has core insert their rows.
 *
 * Core's CopyFrom() does the inserting, so that triggers, constraints, partitions and the rest are
 * exactly those of COPY.  It has no way to be handed Datums, except as the values of defaults.  So
 * it is told to read no column from its input, which is an empty line for each row, and each
 * imported column gets a "default" that converts the current row's value.
 *
 * A fuse table first takes as many rows as it can as vectors (load.c), and core gets those that are left.
 */
#include "postgres.h"

#include "access/table.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat.h"
#include "context.h"
#include "exchange/destination.h"
#include "exchange/import/file.h"
#include "exchange/import/import.h"
#include "exchange/import/load.h"
#include "load/load.h"

/* CopyFrom() writes out its rows when their lines add up to this, so no line need be longer. */
#define MAX_LINE_BYTES 65536

/* Converts the columns of a new batch that allow it. */
static void
convert_ahead(Import *import)
{
	MemoryContext caller = MemoryContextSwitchTo(import->values_context);

	/* CopyFrom() has made its own copy of each earlier row that it still holds. */
	MemoryContextReset(import->values_context);
	for (int i = 0; i < list_length(import->attnums); i++)
	{
		ImportColumn *column = &import->columns[i];

		import->column = column;
		import->copy->cur_lineno = import->batch_line;
		column->converted = import_convert_all(column->converter, column->vector,
											   &import->copy->cur_lineno, column->values);
	}
	import->copy->cur_lineno = import->due_line;
	import->column = NULL;
	MemoryContextSwitchTo(caller);
}

/* Finds a batch with rows that are due; false if there is none. */
static bool
find_due_rows(Import *import)
{
	while (import->due_line == import->next_line && !import_next_batch(import))
	{
		if ((import->failure != NULL && import->groups >= import->last_group) ||
			!import_next_group(import))
			return false;
	}
	return true;
}

/* A column's value in a row of the batch. */
static inline Datum
batch_value(Import *import, const ImportColumn *column, int row, ExprContext *econtext,
			bool *isnull)
{
	Datum value;

	if (column->converted)
	{
		*isnull = column->vector->nulls != NULL && column->vector->nulls[row];
		return column->values[row];
	}
	import->column = column;
	value = import_convert(column->converter, column->vector, row, econtext, isnull);
	import->column = NULL;
	return value;
}

/* CopyFrom()'s input: an empty line for each row of a batch.  It asks when it has used them all. */
static int
supply_lines(void *buffer, int least, int most)
{
	Import *import = fuse_context.import;
	CopyFromState copy = import->copy;
	int rows;

	if (copy->cur_lineno != import->due_line || most < FUSE_BATCH_ROWS)
		elog(ERROR, "COPY asked for input in the middle of a batch");
	if (find_due_rows(import))
		convert_ahead(import);
	else if (import->failure != NULL)
		ReThrowError(import->failure);
	rows = (int) (import->next_line - import->due_line);
	import->due_line = import->next_line;
	memset(buffer, '\n', rows);

	/* Core is about to count these as progress, which is in bytes of the files. */
	copy->bytes_processed -= rows;
	return rows;
}

/* The "default" of an imported column. */
static Datum
column_value(ExprState *expression, ExprContext *econtext, bool *isnull)
{
	ImportColumn *column = (ImportColumn *) expression;
	Import *import = column->import;
	CopyFromState copy = import->copy;
	int row = (int) (copy->cur_lineno - import->batch_line);
	Datum value;

	/* Keeps the empty line out of messages. */
	copy->line_buf_valid = false;

	value = batch_value(import, column, row, econtext, isnull);

	/* The line's length is all that stops CopyFrom() from holding a thousand huge rows. */
	if (column->attr->attlen == -1 && !*isnull)
		copy->line_buf.len =
			(int) Min(copy->line_buf.len + VARSIZE_ANY(DatumGetPointer(value)), MAX_LINE_BYTES);
	return value;
}

/* Has CopyFrom() take the imported columns from column_value(), before the real defaults. */
static void
attach_columns(Import *import)
{
	CopyFromState copy = import->copy;
	int count = list_length(import->attnums);

	memmove(copy->defmap + count, copy->defmap, copy->num_defaults * sizeof(int));
	if (!FUSE_COPY_DEFAULTS_BY_COLUMN)
		memmove(copy->defexprs + count, copy->defexprs, copy->num_defaults * sizeof(ExprState *));
	copy->num_defaults += count;

	for (int i = 0; i < count; i++)
	{
		ImportColumn *column = &import->columns[i];

		NodeSetTag(&column->expression, T_ExprState);
		column->expression.evalfunc = column_value;
		column->values = palloc(FUSE_BATCH_ROWS * sizeof(Datum));
		copy->defmap[i] = column->attr->attnum - 1;
		*fuse_copy_default(copy, i) = &column->expression;
	}
	import->values_context =
		AllocSetContextCreate(CurrentMemoryContext, "imported values", ALLOCSET_DEFAULT_SIZES);
	copy->attnumlist = NIL;
	copy->max_fields = 0;
	enlargeStringInfo(&copy->line_buf, MAX_LINE_BYTES);
}

/* The options for core: the user's, but for lines of text that need no conversion. */
static List *
core_options(const CopyStmt *stmt)
{
	List *options = list_make1(
		makeDefElem("encoding", (Node *) makeString(pstrdup(GetDatabaseEncodingName())), -1));
	ListCell *cell;

	foreach(cell, stmt->options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, "format") != 0)
			options = lappend(options, lfirst(cell));
	return options;
}

/* Inserts the rows of all files.  A trigger may run an import of its own meanwhile. */
static uint64
insert_rows(Import *import, const CopyStmt *stmt, bool on_vectors)
{
	CopyFromState copy = import->copy;
	ErrorContextCallback context = {error_context_stack, import_describe_position, import};
	MemoryContext caller = MemoryContextSwitchTo(copy->copycontext);
	uint64 rows = 0;

	error_context_stack = &context;
	if (on_vectors && copy->whereClause == NULL && !copy->opts.freeze &&
		(copy->rel->rd_rel->relkind == RELKIND_RELATION ||
		 copy->rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) &&
		fuse_load_suits(copy->rel))
		rows = import_load(import, stmt->attlist, core_options(stmt));
	attach_columns(import);
	MemoryContextSwitchTo(caller);

	copy->cur_lineno = import->due_line - 1;
	rows += CopyFrom(copy);
	error_context_stack = context.previous;
	return rows;
}

uint64
fuse_import(ParseState *pstate, const CopyStmt *stmt, bool on_vectors)
{
	Relation rel = table_openrv(stmt->relation, RowExclusiveLock);
	Node *filter = fuse_destination_check(pstate, stmt, rel);
	CopyFromState copy = BeginCopyFrom(pstate, rel, filter, NULL, false, supply_lines,
									   stmt->attlist, core_options(stmt));
	MemoryContext caller = MemoryContextSwitchTo(copy->copycontext);
	Import import;
	volatile uint64 rows = 0;

	if (copy->attnumlist == NIL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("\"%s\" has no column to import", RelationGetRelationName(rel))));
	import_source_init(&import, copy, import_files_find(stmt, list_length(copy->attnumlist)),
					   stmt->attlist != NIL);
	MemoryContextSwitchTo(caller);

	FUSE_WITH(import, &import, rows = insert_rows(&import, stmt, on_vectors));
	EndCopyFrom(copy);
	table_close(rel, NoLock);
	return rows;
}
