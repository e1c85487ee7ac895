/*
 * loader.c
 *		A loader collects one row group in arrays, and encodes it at once into the file of its block.
 *
 * So it holds a tenth of a block's rows at a time, while they are still in the processor's cache.  The
 * first group decides the file's fields.  If a later one has a value that they can't hold, such as a NaN
 * among decimals, the block ends before that group.
 *
 * A block of new rows takes its positions when it is finished, so they are consecutive whoever else is
 * writing.  New versions come with theirs, which the claims on the old ones name, and with their row ids.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "rows/array_writer.h"
#include "store/object/external.h"
#include "store/object/run.h"
#include "table/block/encoder.h"
#include "table/pending/buffer.h"
#include "table/pending/loader.h"
#include "table/table.h"

/* So many rows are not worth a block of their own: later statements may add to them. */
#define FEW_ROWS (16 * FUSE_BATCH_ROWS)

/* What a tuple has for a typical numeric. */
#define DECIMAL_BYTES 7

struct FuseLoader
{
	Relation rel;
	FuseOptions options;
	Size limit;
	bool is_alone;
	MemoryContext home;
	MemoryContext work; /* has the arrays and the encoder */
	List *blocks;

	FuseArrayWriter *columns; /* NULL while "work" is empty */
	int group_rows;			  /* in those */
	int64 group_bytes;		  /* as block_size_threshold counts them */

	FuseEncoder *encoder; /* NULL until the block has a group */
	int encoded_rows;
	int64 encoded_bytes;

	/* For new versions. */
	FusePosition *row_ids; /* of the group; NULL while there are no columns */
	FuseRun *runs;		   /* of the encoded rows, and then the group */
	int run_count;
};

bool
fuse_loader_suits(Relation rel)
{
	TupleDesc desc = RelationGetDescr(rel);
	bool has_column = false;

	for (int i = 0; i < desc->natts; i++)
		has_column |= !TupleDescAttr(desc, i)->attisdropped;
	return has_column && !fuse_table_write_options(rel).cluster_by;
}

Size
fuse_loaders_allowance(void)
{
	return fuse_buffer_spare_memory();
}

/* The locks under which objects are put on record don't keep a leader's workers apart. */
void
fuse_loader_prepare(Relation rel)
{
	const char *uri = fuse_table_write_options(rel).storage_uri;

	fuse_buffer_expect_block(fuse_pending_get(rel), rel);
	if (uri != NULL)
	{
		(void) fuse_run_new_id();
		(void) fuse_store_directory(rel, uri);
	}
}

FuseLoader *
fuse_loader_create(Relation rel, Size limit, bool is_alone)
{
	FuseLoader *loader = palloc(sizeof(FuseLoader));

	*loader = (FuseLoader){.rel = rel,
						   .options = fuse_table_write_options(rel),
						   .limit = limit,
						   .is_alone = is_alone,
						   .home = CurrentMemoryContext};
	loader->work = AllocSetContextCreate(loader->home, "fuse loader", ALLOCSET_START_SMALL_SIZES);
	return loader;
}

/* ---- From arrays to chunks ---- */

static Form_pg_attribute
attribute_of(const FuseLoader *loader, int attnum)
{
	return TupleDescAttr(RelationGetDescr(loader->rel), attnum - 1);
}

/* A FuseSampler. */
static bool
first_value(void *arg, AttrNumber attnum, FuseBytes *payload)
{
	const FuseLoader *loader = arg;
	const FuseArray *array = &loader->columns[attnum - 1].array;

	for (int row = 0; row < loader->group_rows; row++)
	{
		if (!fuse_array_is_null(array, row))
		{
			*payload =
				fuse_varlena_payload(fuse_array_datum(attribute_of(loader, attnum), array, row));
			return true;
		}
	}
	return false;
}

/* Whether an array has its values in a field's representation. */
static bool
is_held_alike(const FuseArrayFormat *format, const ParquetField *field)
{
	return format->rep == parquet_field_rep(field) &&
		   (field->logical != PARQUET_LOGICAL_DECIMAL ||
			(format->scale == field->scale && !format->mixed));
}

/*
 * Makes a field's vector of the group's rows in CurrentMemoryContext.  Returns false if the field can't
 * hold them, and then the builder says what they need.
 */
static bool
make_chunk(const FuseLoader *loader, const ParquetField *field, FuseVectorBuilder *builder)
{
	Form_pg_attribute attr = attribute_of(loader, field->field_id);
	const FuseArray *array = &loader->columns[field->field_id - 1].array;
	FuseRep rep = parquet_field_rep(field);
	int count = loader->group_rows;

	CHECK_FOR_INTERRUPTS();
	fuse_builder_init(builder, attr, rep, field->scale, count);
	if (is_held_alike(&array->shape.format, field))
	{
		for (int row = 0; rep == FUSE_REP_BYTES && row < count; row++)
			((FuseBytes *) builder->values)[row] =
				fuse_array_entry(array, ((const uint32 *) array->values)[row]);
		if (rep != FUSE_REP_BYTES)
			memcpy(builder->values, array->values, (Size) count * fuse_rep_width(rep));
		builder->vector.count = count;
		builder->vector.nulls = array->shape.format.has_nulls ? array->nulls : NULL;
	}
	for (int row = builder->vector.count; row < count; row++)
	{
		bool isnull = fuse_array_is_null(array, row);
		Datum value = isnull ? (Datum) 0 : fuse_array_datum(attr, array, row);

		fuse_builder_append(builder, &value, &isnull, 1);
	}
	return builder->needed == rep && fuse_field_store(field, builder->values, count);
}

/* Whether the encoder's fields hold the group's rows.  If "widens", they are made to. */
static bool
fit_fields(FuseLoader *loader, bool widens)
{
	FuseEncoder *encoder = loader->encoder;
	MemoryContext trial = AllocSetContextCreate(loader->work, "fuse trial", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(trial);
	ParquetField *field = encoder->fields;

	while (field < encoder->fields + encoder->nvisible)
	{
		FuseVectorBuilder builder;

		if (fuse_field_holds_all(field) || make_chunk(loader, field, &builder))
			field++;
		else if (widens)
			fuse_field_widen(field, builder.needed);
		else
			break;
		MemoryContextReset(trial);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(trial);
	return field == encoder->fields + encoder->nvisible;
}

/* ---- Groups and blocks ---- */

/* Moves the positions of the encoded versions to their block. */
static void
hand_over_runs(FuseLoader *loader, FuseBlock *block)
{
	FuseRun *runs = palloc(loader->run_count * sizeof(FuseRun));
	FuseRun *next = loader->runs;

	for (int64 left = block->row_count; left > 0;)
	{
		int64 count = Min(left, next->count);

		runs[block->run_count++] = (FuseRun){next->first, count};
		left -= count;
		next->first += count;
		next->count -= count;
		next += next->count == 0;
	}
	block->runs = runs;
	loader->run_count -= (int) (next - loader->runs);
	memmove(loader->runs, next, loader->run_count * sizeof(FuseRun));
}

static void
give_positions(FuseLoader *loader, FuseBlock *block)
{
	const FuseRun *last;

	if (loader->runs != NULL)
		hand_over_runs(loader, block);
	else
	{
		FuseRun *run = palloc(sizeof(FuseRun));

		*run = (FuseRun){fuse_take_positions(loader->rel, block->row_count), block->row_count};
		block->runs = run;
		block->run_count = 1;
	}
	last = &block->runs[block->run_count - 1];
	block->first_position = block->runs[0].first;
	block->last_position = last->first + last->count - 1;
}

/* Ends the block with the groups that are encoded. */
static void
finish_block(FuseLoader *loader)
{
	MemoryContext caller = MemoryContextSwitchTo(loader->home);
	FuseBlock *block = palloc(sizeof(FuseBlock));

	if (!IsParallelWorker())
		fuse_buffer_expect_block(fuse_pending_get(loader->rel), loader->rel);
	*block =
		(FuseBlock){.row_count = loader->encoded_rows, .bytes_uncompressed = loader->encoded_bytes};
	give_positions(loader, block);
	fuse_encoder_finish(loader->encoder, block);
	loader->blocks = lappend(loader->blocks, block);
	loader->encoder = NULL;
	loader->encoded_bytes = loader->encoded_rows = 0;
	MemoryContextSwitchTo(caller);
}

static void
encode_group(FuseLoader *loader)
{
	MemoryContext caller = MemoryContextSwitchTo(loader->work);
	FuseEncoder *encoder;

	if (loader->encoder != NULL && !fit_fields(loader, false))
		finish_block(loader);
	if (loader->encoder == NULL)
	{
		loader->encoder = fuse_encoder_create(loader->rel, &loader->options, first_value, loader);
		fit_fields(loader, true);
		if (loader->runs != NULL)
			fuse_encoder_add_hidden(loader->encoder, FUSE_FIELD_ROW_ID);
		fuse_encoder_begin_file(loader->encoder, loader->limit / 2);
	}

	encoder = loader->encoder;
	MemoryContextSwitchTo(encoder->scratch);
	fuse_encoder_begin_group(encoder, loader->group_rows);
	for (const ParquetField *field = encoder->fields; field < encoder->fields + encoder->nvisible;
		 field++)
	{
		FuseVectorBuilder builder;

		if (!make_chunk(loader, field, &builder))
			elog(ERROR, "field \"%s\" cannot hold its values", field->name);
		fuse_encoder_write(encoder, field, &builder.vector);
		fuse_array_clear(&loader->columns[field->field_id - 1]);
		MemoryContextReset(encoder->scratch);
	}
	if (loader->runs != NULL)
		fuse_encoder_write_hidden(encoder, loader->row_ids, loader->group_rows);
	loader->encoded_rows += loader->group_rows;
	loader->encoded_bytes += loader->group_bytes;
	loader->group_bytes = loader->group_rows = 0;
	MemoryContextSwitchTo(caller);
}

static void
end_block(FuseLoader *loader)
{
	if (loader->group_rows > 0)
		encode_group(loader);
	if (loader->encoder != NULL)
		finish_block(loader);
}

void
fuse_loader_seal(FuseLoader *loader)
{
	end_block(loader);
	MemoryContextReset(loader->work);
	loader->columns = NULL;
	loader->row_ids = NULL;
}

/* ---- Rows ---- */

/* About what some rows would take as tuples, without their headers. */
static int64
measure_rows(const FuseLoader *loader, FuseBatch *batch, const uint16 *rows, int count)
{
	int64 total = 0;

	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(loader->rel); attnum++)
	{
		Form_pg_attribute attr = attribute_of(loader, attnum);
		const FuseVector *vector = attr->attisdropped ? NULL : fuse_batch_column(batch, attnum);
		bool varies = vector != NULL && attr->attlen < 0 && vector->rep == FUSE_REP_BYTES;
		int present = vector != NULL ? count : 0;

		for (int i = 0; vector != NULL && vector->nulls != NULL && i < count; i++)
			present -= vector->nulls[rows[i]];
		for (int i = 0; varies && i < count; i++)
			total += fuse_row_is_null(vector, rows[i]) ? 0 : fuse_row_bytes(vector, rows[i]).len;
		total += (int64) present * (attr->attlen > 0 ? attr->attlen : varies ? 1 : DECIMAL_BYTES);
	}
	return total;
}

static void
make_columns(FuseLoader *loader)
{
	MemoryContext caller = MemoryContextSwitchTo(loader->work);
	int natts = RelationGetNumberOfAttributes(loader->rel);

	loader->columns = palloc(natts * sizeof(FuseArrayWriter));
	for (int attnum = 1; attnum <= natts; attnum++)
	{
		if (!attribute_of(loader, attnum)->attisdropped)
			fuse_array_writer_init(&loader->columns[attnum - 1], attribute_of(loader, attnum),
								   loader->is_alone);
	}
	MemoryContextSwitchTo(caller);
}

static void
note_versions(FuseLoader *loader, int count, FusePosition position, const FusePosition *row_ids)
{
	FuseRun *end = loader->runs + loader->run_count;

	if (loader->row_ids == NULL)
		loader->row_ids = MemoryContextAlloc(loader->work, FUSE_GROUP_ROWS * sizeof(FusePosition));
	memcpy(loader->row_ids + loader->group_rows, row_ids, count * sizeof(FusePosition));
	if (loader->run_count > 0 && end[-1].first + end[-1].count == position)
		end[-1].count += count;
	else
		loader->runs[loader->run_count++] = (FuseRun){position, count};
}

/* One batch of wide values can be many times the limit, so we take half as many rows until they fit. */
static int
add_rows(FuseLoader *loader, FuseBatch *batch, const uint16 *rows, int count, FusePosition position,
		 const FusePosition *row_ids)
{
	int64 room = loader->options.block_size_threshold - loader->encoded_bytes - loader->group_bytes;
	int in_block = loader->encoded_rows + loader->group_rows;
	int64 bytes;

	count = Min(count, FUSE_GROUP_ROWS - loader->group_rows);
	count = Min(count, loader->options.row_per_block - in_block);
	while ((bytes = measure_rows(loader, batch, rows, count)) > Min(room, loader->limit / 8) &&
		   count > 1)
		count /= 2;
	fuse_check_row_size(count == 1 ? bytes + MAXALIGN(SizeofHeapTupleHeader) : 0);
	if (bytes > room && in_block > 0)
		end_block(loader);

	if (loader->columns == NULL)
		make_columns(loader);
	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(loader->rel); attnum++)
	{
		if (!attribute_of(loader, attnum)->attisdropped)
			fuse_array_append(&loader->columns[attnum - 1], fuse_batch_column(batch, attnum), rows,
							  count);
	}
	if (row_ids != NULL)
		note_versions(loader, count, position, row_ids);
	loader->group_rows += count;
	loader->group_bytes += bytes;

	if (loader->encoded_rows + loader->group_rows == loader->options.row_per_block)
		end_block(loader);
	else if (loader->group_rows == FUSE_GROUP_ROWS)
		encode_group(loader);
	return count;
}

int
fuse_loader_add(FuseLoader *loader, FuseBatch *batch, const uint16 *rows, int count)
{
	Assert(loader->runs == NULL);
	return add_rows(loader, batch, rows, count, 0, NULL);
}

int
fuse_loader_add_versions(FuseLoader *loader, FuseBatch *batch, const uint16 *rows, int count,
						 FusePosition position, const FusePosition *row_ids)
{
	if (loader->runs == NULL)
		loader->runs = MemoryContextAlloc(loader->home, FUSE_MAX_BLOCK_RUNS * sizeof(FuseRun));
	if (loader->run_count == FUSE_MAX_BLOCK_RUNS)
		end_block(loader);
	return add_rows(loader, batch, rows, count, position, row_ids);
}

Size
fuse_loader_memory(const FuseLoader *loader)
{
	return loader->columns != NULL ? MemoryContextMemAllocated(loader->work, true) : 0;
}

List *
fuse_loader_blocks(const FuseLoader *loader)
{
	return loader->blocks;
}

int
fuse_loader_few_rows(const FuseLoader *loader)
{
	return loader->encoder == NULL && loader->group_rows <= FEW_ROWS ? loader->group_rows : -1;
}

void
fuse_loader_read(const FuseLoader *loader, int row, TupleTableSlot *slot)
{
	ExecClearTuple(slot);
	for (int i = 0; i < RelationGetNumberOfAttributes(loader->rel); i++)
	{
		Form_pg_attribute attr = attribute_of(loader, i + 1);
		const FuseArray *array = &loader->columns[i].array;

		slot->tts_isnull[i] = attr->attisdropped || fuse_array_is_null(array, row);
		slot->tts_values[i] = slot->tts_isnull[i] ? (Datum) 0 : fuse_array_datum(attr, array, row);
	}
	ExecStoreVirtualTuple(slot);
}

FusePosition
fuse_loader_identify(const FuseLoader *loader, int row, FusePosition *row_id)
{
	const FuseRun *run = loader->runs;
	int64 place = row;

	Assert(loader->encoded_rows == 0 && row < loader->group_rows);
	*row_id = loader->row_ids[row];
	for (; place >= run->count; run++)
		place -= run->count;
	return run->first + place;
}
