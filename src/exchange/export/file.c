/*
 * file.c
 *		A query's rows are collected into vectors, which are written as a row group whenever they
 *		fill.
 *
 * Memory holds one row group's vectors, and the footer's entry for each chunk written.
 */
#include "postgres.h"

#include "commands/progress.h"
#include "executor/tuptable.h"
#include "pgstat.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "exchange/export/column.h"
#include "exchange/export/file.h"
#include "parquet/write/writer.h"

/* A row group ends at so many rows, or when its vectors or its strings take so many bytes. */
#define MAX_GROUP_ROWS (64 * FUSE_BATCH_ROWS)
#define MAX_GROUP_BYTES (32 * 1024 * 1024)

/* Strings are packed into slabs of this size, unless they would waste much of one. */
#define SLAB_BYTES (256 * 1024)
#define MAX_PACKED_BYTES (SLAB_BYTES / 16)

/* A column's part of the open row group. */
typedef struct GroupColumn
{
	FuseExportColumn exported;
	FuseRep rep;
	char *values;
	uint8 *nulls;
} GroupColumn;

struct FuseExportFile
{
	DestReceiver receiver; /* must be first */
	ParquetWriter *writer;
	ParquetField *fields;
	GroupColumn *columns;
	int column_count;
	bool has_text_forms;
	uint64 total_rows;
	MemoryContext row_context;

	/* The open row group */
	int rows;
	int capacity;
	MemoryContext string_context;
	Size string_bytes;
	char *slab; /* the free end of the last one */
	Size slab_room;
};

/* Copies a string, for as long as the row group is open. */
static const char *
keep_string(FuseExportFile *file, FuseBytes string)
{
	char *copy;

	if (string.len == 0)
		return "";
	file->string_bytes += string.len;
	if (string.len > MAX_PACKED_BYTES)
		return memcpy(MemoryContextAlloc(file->string_context, string.len), string.data,
					  string.len);

	if (string.len > file->slab_room)
	{
		file->slab = MemoryContextAlloc(file->string_context, SLAB_BYTES);
		file->slab_room = SLAB_BYTES;
	}
	copy = memcpy(file->slab, string.data, string.len);
	file->slab += string.len;
	file->slab_room -= string.len;
	return copy;
}

/* Puts a value that isn't NULL in the next row of a column. */
static inline void
add_value(FuseExportFile *file, GroupColumn *column, Datum datum)
{
	ParquetValue value = column->exported.convert(&column->exported, datum);

	if (column->rep == FUSE_REP_BYTES)
		value.bytes.data = keep_string(file, value.bytes);

	/* Copies of a constant size need no call. */
	switch (fuse_rep_width(column->rep))
	{
		case sizeof(uint8):
			((uint8 *) column->values)[file->rows] = value.boolean;
			break;
		case sizeof(int32):
			memcpy(column->values + file->rows * sizeof(int32), &value, sizeof(int32));
			break;
		case sizeof(int64):
			memcpy(column->values + file->rows * sizeof(int64), &value, sizeof(int64));
			break;
		default:
			memcpy(column->values + file->rows * sizeof(value), &value, sizeof(value));
			break;
	}
}

/* Writes the open row group, and starts another. */
static void
write_group(FuseExportFile *file)
{
	parquet_writer_begin_group(file->writer, file->rows);
	for (int i = 0; i < file->column_count; i++)
	{
		const GroupColumn *column = &file->columns[i];
		FuseVector vector = {.rep = column->rep,
							 .scale = file->fields[i].scale,
							 .count = file->rows,
							 .nulls = column->nulls,
							 .values = column->values};

		parquet_writer_add_chunk(file->writer, &vector, PARQUET_NEVER_SEARCHED, NULL);
	}
	MemoryContextReset(file->string_context);
	file->rows = 0;
	file->string_bytes = file->slab_room = 0;
}

/* Takes a row.  Settings change only while it is converted, so that the query doesn't notice. */
static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	FuseExportFile *file = (FuseExportFile *) self;
	MemoryContext caller;
	int level;

	slot_getallattrs(slot);
	caller = MemoryContextSwitchTo(file->row_context);
	level = file->has_text_forms ? fuse_export_fix_settings() : 0;
	for (int i = 0; i < file->column_count; i++)
	{
		file->columns[i].nulls[file->rows] = slot->tts_isnull[i];
		if (!slot->tts_isnull[i])
			add_value(file, &file->columns[i], slot->tts_values[i]);
	}
	if (level != 0)
		AtEOXact_GUC(true, level);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(file->row_context);

	if (++file->rows == file->capacity || file->string_bytes >= MAX_GROUP_BYTES)
		write_group(file);
	pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED, ++file->total_rows);
	return true;
}

FuseExportFile *
fuse_export_file_create(void)
{
	FuseExportFile *file = palloc0(sizeof(FuseExportFile));

	file->receiver = *None_Receiver;
	file->receiver.receiveSlot = receive_row;
	file->receiver.mydest = DestCopyOut;
	file->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "Parquet export row", ALLOCSET_DEFAULT_SIZES);
	file->string_context = AllocSetContextCreate(CurrentMemoryContext, "Parquet export strings",
												 ALLOCSET_DEFAULT_SIZES);
	return file;
}

DestReceiver *
fuse_export_file_receiver(FuseExportFile *file)
{
	return &file->receiver;
}

/* Readers find columns by name, and some refuse a file that has none. */
static void
check_names(TupleDesc desc)
{
	if (desc->natts == 0)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot export rows without columns to Parquet")));
	for (int i = 0; i < desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(desc, i)->attname);

		for (int j = 0; j < i; j++)
			if (strcmp(name, NameStr(TupleDescAttr(desc, j)->attname)) == 0)
				ereport(ERROR,
						(errcode(ERRCODE_DUPLICATE_COLUMN),
						 errmsg("column \"%s\" specified more than once", name),
						 errhint("Give each column of a Parquet file its own name, with AS.")));
	}
}

void
fuse_export_file_describe(FuseExportFile *file, TupleDesc desc)
{
	Size row_bytes = 0;

	check_names(desc);
	file->column_count = desc->natts;
	file->columns = palloc0(desc->natts * sizeof(GroupColumn));
	file->fields = palloc(desc->natts * sizeof(ParquetField));
	for (int i = 0; i < desc->natts; i++)
	{
		GroupColumn *column = &file->columns[i];

		fuse_export_column_init(&column->exported, TupleDescAttr(desc, i));
		file->fields[i] = column->exported.field;
		file->has_text_forms |= column->exported.is_text_form;
		column->rep = parquet_field_rep(&file->fields[i]);
		row_bytes += fuse_rep_width(column->rep) + 1;
	}

	file->capacity = Min(MAX_GROUP_ROWS, MAX_GROUP_BYTES / Max(row_bytes, 1));
	for (int i = 0; i < desc->natts; i++)
	{
		GroupColumn *column = &file->columns[i];

		column->values = palloc((Size) file->capacity * fuse_rep_width(column->rep));
		column->nulls = palloc(file->capacity);
	}
}

void
fuse_export_file_begin(FuseExportFile *file, FuseExportTarget *target, ParquetCodec codec)
{
	file->writer = parquet_writer_create(file->fields, file->column_count, codec);
	parquet_writer_set_audience(file->writer, PARQUET_FOR_ALL);
	parquet_writer_stream(file->writer, fuse_export_target_put, target);
}

uint64
fuse_export_file_end(FuseExportFile *file)
{
	ParquetOutput output;

	if (file->rows > 0)
		write_group(file);
	parquet_writer_finish(file->writer, &output);
	return file->total_rows;
}
