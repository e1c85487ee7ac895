/*
 * files.c
 *		Besides the blocks that it lists, a publication has Parquet files of its own, which are
 *		written here.
 *
 * A position delete file names the rows of a listed block that the table version doesn't see.  A
 * data file takes the live rows of blocks that can't be listed as they are.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "compat.h"
#include "exchange/iceberg/internal.h"
#include "parquet/write/writer.h"
#include "table/read/version.h"
#include "vector/column.h"

/* Every Iceberg reader has this codec, whatever the table's. */
#define CODEC PARQUET_CODEC_ZSTD

/* A row group ends with this many rows or bytes of values, and a file with this many bytes. */
#define GROUP_ROWS (32 * FUSE_BATCH_ROWS)
#define GROUP_BYTES ((Size) 32 * 1024 * 1024)
#define FILE_BYTES ((Size) 64 * 1024 * 1024)

struct IcebergCopier
{
	IcebergTable *table;
	ParquetField *fields;

	/* The open file. */
	MemoryContext file_context;
	ParquetWriter *writer;	/* NULL if there is none */
	FuseColumnStats *stats; /* by attribute number - 1 */
	int64 file_rows;

	/* Its open row group. */
	MemoryContext group_context;
	FuseVectorBuilder *builders; /* NULL if there is none */
	int capacity;
};

char *
iceberg_put(IcebergTable *table, const char *suffix, const FuseBytes *pieces, int npieces)
{
	char *name = psprintf("%05d%s", table->nobjects++, suffix);
	uint64 size = 0;

	for (int i = 0; i < npieces; i++)
		size += pieces[i].len;
	fuse_object_put(table->place, psprintf("%s%s", table->directory, name), size, pieces, npieces,
					NULL);
	return psprintf("%s%s", table->uri, name);
}

void
iceberg_add_file(IcebergTable *table, IcebergFile file)
{
	MemoryContext caller = MemoryContextSwitchTo(table->context);

	file.uri = pstrdup(file.uri);
	if (file.target != NULL)
		file.target = pstrdup(file.target);
	if (file.stats.len > 0)
		file.stats.data = memcpy(palloc(file.stats.len), file.stats.data, file.stats.len);
	table->files = lappend(table->files, memcpy(palloc(sizeof(file)), &file, sizeof(file)));
	MemoryContextSwitchTo(caller);
}

/* Finishes, stores and lists a file. */
static void
store_file(IcebergTable *table, ParquetWriter *writer, IcebergFile file)
{
	ParquetOutput output;

	parquet_writer_finish(writer, &output);
	file.size = output.size;
	file.uri =
		iceberg_put(table, file.content == ICEBERG_DATA ? "-data.parquet" : "-deletes.parquet",
					output.pieces, output.piece_count);
	iceberg_add_file(table, file);
}

/* Each data file gets a delete file of its own, so that a reader of one opens no other's. */
void
iceberg_add_deletes(IcebergTable *table, const char *target, const uint64 *marked, int32 row_count)
{
	static const ParquetField fields[] = {
		{"file_path", ICEBERG_DELETE_PATH_ID, PARQUET_BYTE_ARRAY, .required = true,
		 .logical = PARQUET_LOGICAL_STRING},
		{"pos", ICEBERG_DELETE_POSITION_ID, PARQUET_INT64, .required = true},
	};
	ParquetWriter *writer = parquet_writer_create(fields, lengthof(fields), CODEC);
	FuseBytes path = {target, strlen(target)};
	FuseBytes *paths = palloc(Min(row_count, GROUP_ROWS) * sizeof(FuseBytes));
	int64 *rows = palloc(Min(row_count, GROUP_ROWS) * sizeof(int64));
	IcebergFile file = {ICEBERG_DELETES, .target = target};
	int count = 0;

	for (int32 row = 0; row < row_count; row++)
	{
		if (fuse_row_is_marked(marked, row))
		{
			paths[count] = path;
			rows[count++] = row;
		}
		if (count < GROUP_ROWS && (count == 0 || row < row_count - 1))
			continue;

		CHECK_FOR_INTERRUPTS();
		parquet_writer_begin_group(writer, count);
		parquet_writer_add_chunk(
			writer, &(FuseVector){.rep = FUSE_REP_BYTES, .count = count, .values = paths},
			PARQUET_NEVER_SEARCHED, NULL);
		parquet_writer_add_chunk(
			writer, &(FuseVector){.rep = FUSE_REP_INT64, .count = count, .values = rows},
			PARQUET_NEVER_SEARCHED, NULL);
		file.rows += count;
		count = 0;
	}
	store_file(table, writer, file);
}

IcebergCopier *
iceberg_copier_begin(IcebergTable *table)
{
	IcebergCopier *copier = palloc0(sizeof(IcebergCopier));
	int roomy = GROUP_BYTES / 2 / sizeof(FuseBytes) / table->ncolumns;

	copier->table = table;
	copier->fields = palloc(table->ncolumns * sizeof(ParquetField));
	for (int i = 0; i < table->ncolumns; i++)
		copier->fields[i] = table->columns[i].field;
	copier->capacity = Min(Max(roomy, FUSE_BATCH_ROWS), GROUP_ROWS);
	copier->file_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse iceberg file", ALLOCSET_DEFAULT_SIZES);
	copier->group_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse iceberg group", ALLOCSET_DEFAULT_SIZES);
	return copier;
}

/* Stores the open file, if there is one. */
static void
close_file(IcebergCopier *copier)
{
	int natts = RelationGetDescr(copier->table->rel)->natts;
	MemoryContext caller;

	if (copier->writer == NULL)
		return;
	caller = MemoryContextSwitchTo(copier->file_context);
	store_file(copier->table, copier->writer,
			   (IcebergFile){ICEBERG_DATA, .rows = copier->file_rows,
							 .stats = fuse_stats_encode(copier->stats, natts, copier->file_rows)});
	MemoryContextSwitchTo(caller);
	MemoryContextReset(copier->file_context);
	copier->writer = NULL;
	copier->file_rows = 0;
}

/* Writes a column's chunk of the open group, or refuses its values. */
static void
write_chunk(IcebergCopier *copier, const IcebergColumn *column, FuseVectorBuilder *builder)
{
	const FuseVector *vector = &builder->vector;
	ParquetStats written;
	FuseColumnStats stats;

	if (builder->needed != vector->rep ||
		(column->field.logical != PARQUET_LOGICAL_STRING &&
		 !fuse_field_store(&column->field, builder->values, vector->count)))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_EXCEPTION),
				 errmsg("column \"%s\" has a value that Iceberg's type %s cannot hold",
						NameStr(column->attr->attname), column->type),
				 errdetail("Iceberg has no NaN among decimals, no infinite date or timestamp, no "
						   "timestamp beyond the year 294246, and no time 24:00:00."),
				 errhint("Update or delete the rows that have such values.")));

	parquet_writer_add_chunk(copier->writer, vector, PARQUET_NEVER_SEARCHED, &written);
	fuse_stats_from_parquet(&column->field, &written, vector->count, &stats);
	if (stats.order == FUSE_ORDER_BYTES && stats.has_min)
		stats.min.bytes.data =
			memcpy(palloc(stats.min.bytes.len), stats.min.bytes.data, stats.min.bytes.len);
	if (stats.order == FUSE_ORDER_BYTES && stats.has_max)
		stats.max.bytes.data =
			memcpy(palloc(stats.max.bytes.len), stats.max.bytes.data, stats.max.bytes.len);
	fuse_stats_add(&copier->stats[column->field.field_id - 1], &stats);
}

/* Writes the open group, if there is one. */
static void
close_group(IcebergCopier *copier)
{
	IcebergTable *table = copier->table;
	MemoryContext caller;

	if (copier->builders == NULL)
		return;
	caller = MemoryContextSwitchTo(copier->file_context);
	if (copier->writer == NULL)
	{
		copier->writer = parquet_writer_create(copier->fields, table->ncolumns, CODEC);
		parquet_writer_set_audience(copier->writer, PARQUET_FOR_LAKES);
		copier->stats = palloc0(RelationGetDescr(table->rel)->natts * sizeof(FuseColumnStats));
	}
	copier->file_rows += copier->builders[0].vector.count;
	parquet_writer_begin_group(copier->writer, copier->builders[0].vector.count);
	for (int i = 0; i < table->ncolumns; i++)
		write_chunk(copier, &table->columns[i], &copier->builders[i]);
	MemoryContextSwitchTo(caller);

	MemoryContextReset(copier->group_context);
	copier->builders = NULL;
	if (MemoryContextMemAllocated(copier->file_context, true) > FILE_BYTES)
		close_file(copier);
}

/* Names the column in the error of a conversion. */
static void
conversion_context(void *attr)
{
	errcontext("publishing column \"%s\"", NameStr(((Form_pg_attribute) attr)->attname));
}

/* Converts strings from the database's encoding. */
static void
convert_to_utf8(Form_pg_attribute attr, Datum *values, const bool *isnull, int count)
{
	ErrorContextCallback context = {error_context_stack, conversion_context, attr};

	error_context_stack = &context;
	for (int i = 0; i < count; i++)
	{
		FuseBytes string;
		const char *converted;

		if (isnull[i])
			continue;
		string = fuse_varlena_payload(values[i]);
		converted = pg_server_to_any(string.data, (int) string.len, PG_UTF8);
		if (converted != string.data)
			values[i] = CStringGetTextDatum(converted);
	}
	error_context_stack = context.previous;
}

/* Adds the selected rows of a batch to the open group. */
static void
copy_batch(IcebergCopier *copier, FuseBlockReader *reader, int32 first, int count,
		   const FuseSelection *selection)
{
	IcebergTable *table = copier->table;
	MemoryContext caller = MemoryContextSwitchTo(copier->group_context);
	bool opening = copier->builders == NULL;
	Datum values[FUSE_BATCH_ROWS];
	bool isnull[FUSE_BATCH_ROWS];

	if (opening)
		copier->builders = palloc(table->ncolumns * sizeof(FuseVectorBuilder));
	for (int i = 0; i < table->ncolumns; i++)
	{
		const IcebergColumn *column = &table->columns[i];
		FuseVector vector;

		if (opening)
			fuse_builder_init(&copier->builders[i], column->attr, parquet_field_rep(&column->field),
							  column->field.scale, copier->capacity);
		fuse_block_read(reader, column->attr->attnum, first, count, selection, &vector);
		fuse_column_datums(column->attr, &vector, selection, values, isnull);
		if (column->field.logical == PARQUET_LOGICAL_STRING && GetDatabaseEncoding() != PG_UTF8)
			convert_to_utf8(column->attr, values, isnull, selection->count);
		fuse_builder_append(&copier->builders[i], values, isnull, selection->count);
	}
	MemoryContextSwitchTo(caller);
}

/* Copies a block's rows, but for the hidden ones.  Row groups are whole batches. */
void
iceberg_copy_block(IcebergCopier *copier, const FuseBlock *block, FuseBlockReader *reader,
				   const uint64 *hidden)
{
	for (int64 first = 0; first < block->row_count; first += FUSE_BATCH_ROWS)
	{
		int count = Min(block->row_count - first, FUSE_BATCH_ROWS);
		FuseSelection selection;

		CHECK_FOR_INTERRUPTS();
		selection.count = 0;
		for (int row = 0; row < count; row++)
		{
			if (!fuse_row_is_marked(hidden, first + row))
				selection.rows[selection.count++] = row;
		}
		if (selection.count == 0)
			continue;

		if (copier->builders != NULL &&
			(copier->builders[0].vector.count + selection.count > copier->capacity ||
			 MemoryContextMemAllocated(copier->group_context, true) > GROUP_BYTES))
			close_group(copier);
		copy_batch(copier, reader, first, count, &selection);
	}
}

void
iceberg_copier_end(IcebergCopier *copier)
{
	close_group(copier);
	close_file(copier);
}
