/*
 * write.c
 *		Writes tuples as a Parquet block.
 *
 * A file's fields are fixed before its first value, but which field suits a column depends on all
 * of its values.  Rather than look at every row twice, we guess.  After a value that doesn't fit,
 * the rest of the pass only corrects the guesses, and the file is begun again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "table/block/deform.h"
#include "table/block/encoder.h"

/*
 * A group's vectors are built a strip of columns at a time, which bounds their memory, and a strip
 * a tile of rows at a time, which keeps the tuples in the processor's cache.
 */
#define STRIP_COLUMNS 16
#define TILE_ROWS 128

#define CACHE_LINE_BYTES 64
#define PREFETCHED_ROW_BYTES 256

typedef struct RankedRow
{
	FusePosition position;
	int32 row;
} RankedRow;

#define ST_SORT sort_ranked_rows
#define ST_ELEMENT_TYPE RankedRow
#define ST_COMPARE(a, b) (((a)->position > (b)->position) - ((a)->position < (b)->position))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

typedef struct BlockWriter
{
	TupleDesc desc;
	const FuseRow *rows;
	int nrows;
	RankedRow *ranked; /* by position; NULL if the rows are */

	FuseEncoder *encoder;
	bool fits;		 /* no guess has proved wrong in this pass */
	uint32 *offsets; /* for fuse_column_deform() */
} BlockWriter;

/* Describes the rows' positions, and returns whether they ascend. */
static bool
describe_positions(const FuseRow *rows, int nrows, FuseBlock *block)
{
	FuseRun runs[FUSE_MAX_BLOCK_RUNS];
	int nruns = 0;
	bool ascending = true;

	block->first_position = block->last_position = rows[0].position;
	for (int i = 0; i < nrows; i++)
	{
		FusePosition position = rows[i].position;

		__builtin_prefetch(&rows[Min(i + TILE_ROWS, nrows - 1)].tuple->t_hoff);
		block->first_position = Min(block->first_position, position);
		block->last_position = Max(block->last_position, position);
		block->bytes_uncompressed += rows[i].len - rows[i].tuple->t_hoff;
		ascending &= position == block->last_position;

		if ((i == 0 || position != rows[i - 1].position + 1) && ++nruns <= FUSE_MAX_BLOCK_RUNS)
			runs[nruns - 1] = (FuseRun){position, 0};
		if (nruns <= FUSE_MAX_BLOCK_RUNS)
			runs[nruns - 1].count++;
	}
	if (ascending && nruns <= FUSE_MAX_BLOCK_RUNS)
	{
		block->run_count = nruns;
		block->runs = memcpy(palloc(nruns * sizeof(FuseRun)), runs, nruns * sizeof(FuseRun));
	}
	return ascending;
}

/* The rows' numbers, by position. */
static RankedRow *
rank_rows(const FuseRow *rows, int nrows)
{
	RankedRow *ranked = palloc_extended(nrows * sizeof(RankedRow), MCXT_ALLOC_HUGE);

	for (int i = 0; i < nrows; i++)
		ranked[i] = (RankedRow){rows[i].position, i};
	sort_ranked_rows(ranked, nrows);
	return ranked;
}

/* A FuseSampler. */
static bool
first_value(void *arg, AttrNumber attnum, FuseBytes *payload)
{
	const BlockWriter *writer = arg;

	for (int i = 0; i < writer->nrows; i++)
	{
		HeapTupleData tuple = {.t_len = writer->rows[i].len, .t_data = writer->rows[i].tuple};
		bool isnull;
		Datum value = heap_getattr(&tuple, attnum, writer->desc, &isnull);

		if (!isnull)
		{
			*payload = fuse_varlena_payload(value);
			return true;
		}
	}
	return false;
}

/* Adds the hidden columns that say more than the descriptor. */
static void
add_hidden_fields(BlockWriter *writer, const FuseBlock *block)
{
	for (int i = 0; i < writer->nrows; i++)
	{
		if (writer->rows[i].row_id != writer->rows[i].position)
		{
			fuse_encoder_add_hidden(writer->encoder, FUSE_FIELD_ROW_ID);
			break;
		}
	}

	/* Some readers refuse a file with no column at all. */
	if (block->run_count == 0 || writer->encoder->nfields == 0)
		fuse_encoder_add_hidden(writer->encoder, FUSE_FIELD_POSITION);
	if (writer->ranked != NULL)
	{
		fuse_encoder_add_hidden(writer->encoder, FUSE_FIELD_SORTED_POSITION);
		fuse_encoder_add_hidden(writer->encoder, FUSE_FIELD_SORTED_ROW);
	}
}

/* Writes a column's chunk, or widens its field if the values don't fit. */
static void
write_chunk(BlockWriter *writer, ParquetField *field, FuseVectorBuilder *builder)
{
	if (builder->needed != builder->vector.rep ||
		!fuse_field_store(field, builder->values, builder->vector.count))
	{
		fuse_field_widen(field, builder->needed);
		writer->fits = false;
	}
	if (writer->fits)
		fuse_encoder_write(writer->encoder, field, &builder->vector);
}

/* Asks the processor for the first lines of some tuples. */
static void
prefetch_rows(const FuseRow *rows, int first, int end)
{
	for (int i = first; i < end; i++)
		for (uint32 at = 0; at < Min(rows[i].len, PREFETCHED_ROW_BYTES); at += CACHE_LINE_BYTES)
			__builtin_prefetch((const char *) rows[i].tuple + at);
}

/* Writes a group's chunks for the strip of fields that begins at "first". */
static void
write_strip(BlockWriter *writer, const FuseRow *rows, int count, int first)
{
	ParquetField *fields = &writer->encoder->fields[first];
	int nfields = Min(STRIP_COLUMNS, writer->encoder->nvisible - first);
	FuseVectorBuilder builders[STRIP_COLUMNS];
	Datum values[TILE_ROWS];
	bool isnull[TILE_ROWS];

	for (int i = 0; i < nfields; i++)
		fuse_builder_init(&builders[i], TupleDescAttr(writer->desc, fields[i].field_id - 1),
						  parquet_field_rep(&fields[i]), fields[i].scale, count);

	for (int row = 0; row < count; row += TILE_ROWS)
	{
		int tile = Min(TILE_ROWS, count - row);
		AttrNumber attnum = first == 0 ? 0 : fields[-1].field_id;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < nfields; i++)
		{
			/* With each column, fetch a share of the next tile. */
			prefetch_rows(rows, row + tile + tile * i / nfields,
						  Min(row + tile + tile * (i + 1) / nfields, count));
			while (attnum < fields[i].field_id)
				fuse_column_deform(writer->desc, ++attnum, rows + row, tile, writer->offsets + row,
								   values, isnull);
			fuse_builder_append(&builders[i], values, isnull, tile);
		}
	}

	for (int i = 0; i < nfields; i++)
		write_chunk(writer, &fields[i], &builders[i]);
}

/* Writes a group's chunk of a hidden column. */
static void
write_hidden_chunk(BlockWriter *writer, FuseHiddenField field_id, int first_row, int count)
{
	int64 *values = palloc(count * sizeof(int64));

	Assert(field_id == FUSE_FIELD_ROW_ID || field_id == FUSE_FIELD_POSITION ||
		   writer->ranked != NULL);
	for (int i = 0, row = first_row; i < count; i++, row++)
	{
		if (field_id == FUSE_FIELD_ROW_ID)
			values[i] = writer->rows[row].row_id;
		else if (field_id == FUSE_FIELD_POSITION)
			values[i] = writer->rows[row].position;
		else if (field_id == FUSE_FIELD_SORTED_POSITION)
			values[i] = writer->ranked[row].position;
		else
			values[i] = writer->ranked[row].row;
	}
	fuse_encoder_write_hidden(writer->encoder, values, count);
}

static void
write_group(BlockWriter *writer, int first_row, int count)
{
	FuseEncoder *encoder = writer->encoder;
	MemoryContext caller = MemoryContextSwitchTo(encoder->scratch);

	if (writer->fits)
		fuse_encoder_begin_group(encoder, count);
	memset(writer->offsets, 0, count * sizeof(uint32));
	for (int i = 0; i < encoder->nvisible; i += STRIP_COLUMNS)
	{
		MemoryContextReset(encoder->scratch);
		write_strip(writer, writer->rows + first_row, count, i);
	}
	for (int i = encoder->nvisible; i < encoder->nfields && writer->fits; i++)
	{
		MemoryContextReset(encoder->scratch);
		write_hidden_chunk(writer, encoder->fields[i].field_id, first_row, count);
	}
	MemoryContextSwitchTo(caller);
}

void
fuse_block_write(Relation rel, const FuseOptions *options, const FuseRow *rows, int nrows,
				 Size memory, FuseBlock *block)
{
	BlockWriter writer = {.desc = RelationGetDescr(rel), .rows = rows, .nrows = nrows};
	MemoryContext caller;
	bool ascending;

	Assert(nrows > 0);
	*block = (FuseBlock){.row_count = nrows};
	ascending = describe_positions(rows, nrows, block);
	writer.encoder = fuse_encoder_create(rel, options, first_value, &writer);

	caller = MemoryContextSwitchTo(writer.encoder->context);
	writer.ranked = ascending ? NULL : rank_rows(rows, nrows);
	writer.offsets = palloc(Min(nrows, FUSE_GROUP_ROWS) * sizeof(uint32));
	add_hidden_fields(&writer, block);
	memory -= Min(memory, MemoryContextMemAllocated(CurrentMemoryContext, false));
	MemoryContextSwitchTo(caller);

	while (!writer.fits)
	{
		writer.fits = true;
		fuse_encoder_begin_file(writer.encoder, memory);
		for (int64 row = 0; row < nrows; row += FUSE_GROUP_ROWS)
			write_group(&writer, row, Min(FUSE_GROUP_ROWS, nrows - row));
	}
	fuse_encoder_finish(writer.encoder, block);
}
