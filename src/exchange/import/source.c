/*
 * source.c
 *		Walks through the files of an import, their row groups and their batches.
 *
 * Rows are numbered through all files, and these numbers are COPY's lines.  A group can be passed over at no
 * cost, since the footer says how many rows it has.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "context.h"
#include "exchange/import/file.h"
#include "exchange/import/match.h"
#include "exchange/import/source.h"

static void
start_counting(Import *import)
{
	import->opened = 0;
	import->scan = NULL;
	import->groups = 0;
	import->group_end = import->batch_line = import->due_line = import->next_line = 1;
}

void
import_source_init(Import *import, CopyFromState copy, List *files, bool listed)
{
	int count = list_length(copy->attnumlist);

	*import = (Import){.copy = copy, .attnums = copy->attnumlist, .listed = listed, .files = files};
	import->first_lines = palloc(list_length(files) * sizeof(uint64));
	import->columns = palloc0(count * sizeof(ImportColumn));
	import->vectors = palloc0(count * sizeof(FuseVector));
	import->file_context =
		AllocSetContextCreate(CurrentMemoryContext, "Parquet import", ALLOCSET_DEFAULT_SIZES);
	for (int i = 0; i < count; i++)
	{
		ImportColumn *column = &import->columns[i];

		column->import = import;
		column->attr =
			TupleDescAttr(RelationGetDescr(copy->rel), list_nth_int(import->attnums, i) - 1);
		column->vector = &import->vectors[i];
	}
	start_counting(import);
}

/* The statement is about to fail, which closes a file that is still open. */
void
import_rewind(Import *import)
{
	ListCell *cell;

	foreach(cell, import->files)
		import_file_forget(lfirst(cell));
	start_counting(import);
}

/* A unique index can object to an earlier file's row. */
void
import_describe_position(void *arg)
{
	const Import *import = arg;
	uint64 line = import->copy->cur_lineno;
	int file = import->opened - 1;
	StringInfoData text;

	if (file < 0 || (!import->reading && (line == 0 || line >= import->next_line)))
		return;
	while (!import->reading && file > 0 && line < import->first_lines[file])
		file--;

	initStringInfo(&text);
	appendStringInfo(&text, "\"%s\"", ((ImportFile *) list_nth(import->files, file))->label);
	if (!import->reading)
		appendStringInfo(&text, ", row " UINT64_FORMAT, line - import->first_lines[file] + 1);
	if (import->column != NULL)
		appendStringInfo(&text, ", column \"%s\"", NameStr(import->column->attr->attname));
	errcontext("Parquet file %s", text.data);
	pfree(text.data);
}

/* The "read" of a ParquetSource. */
static void
read_source(void *arg, uint64 offset, size_t len, char *dest)
{
	CopyFromState copy = fuse_context.import->copy;

	import_file_read(arg, offset, len, dest);
	copy->bytes_processed += len;
}

/* Opens the next file, and works out how its columns become the table's. */
static void
open_next_file(Import *import)
{
	ImportFile *file = list_nth(import->files, import->opened);
	ParquetSource *source = palloc(sizeof(ParquetSource));
	ParquetForeignFile *parquet;
	int *numbers;

	import->first_lines[import->opened++] = import->next_line;
	import_file_open(file);
	*source = (ParquetSource){.read = read_source, .arg = file, .size = file->size};
	parquet = parquet_foreign_open(source);

	numbers = import_match_columns(parquet, import->copy->rel, import->attnums, import->listed);
	for (int i = 0; i < list_length(import->attnums); i++)
	{
		ImportColumn *column = &import->columns[i];

		column->converter = import_converter_make(&parquet->columns[numbers[i]], column->attr);
	}
	import->file_rows = parquet->row_count;
	import->scan = parquet_foreign_begin(parquet, numbers, list_length(import->attnums));
}

/* Finds the next group, and returns its rows: 0 after the last. */
static int64
find_group(Import *import)
{
	for (;;)
	{
		int64 rows;

		CHECK_FOR_INTERRUPTS();
		if (import->scan == NULL && import->opened == list_length(import->files))
			return 0;
		if (import->scan == NULL)
			open_next_file(import);
		if ((rows = parquet_foreign_next_group(import->scan)) > 0)
			return rows;

		import_file_close(list_nth(import->files, import->opened - 1));
		MemoryContextReset(import->file_context);
		import->scan = NULL;
	}
}

bool
import_next_group(Import *import)
{
	MemoryContext caller = MemoryContextSwitchTo(import->file_context);
	int64 rows;

	import->batch_line = import->due_line = import->next_line = import->group_end;
	import->reading = true;
	rows = find_group(import);
	import->reading = false;
	MemoryContextSwitchTo(caller);

	import->group_end += rows;
	import->groups += rows > 0;
	return rows > 0;
}

bool
import_next_batch(Import *import)
{
	MemoryContext caller;

	Assert(import->due_line == import->next_line);
	if (import->next_line == import->group_end)
		return false;
	caller = MemoryContextSwitchTo(import->file_context);
	import->batch_line = import->next_line;
	import->reading = true;
	import->next_line += parquet_foreign_next(import->scan, import->vectors);
	import->reading = false;
	MemoryContextSwitchTo(caller);
	return true;
}
