/*
 * encoder.c
 *		Names a block's fields, writes their chunks with statistics and bloom filters, and stores the file.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "store/object/external.h"
#include "table/activity.h"
#include "table/block/bloom.h"
#include "table/block/encoder.h"

/* ---- Fields ---- */

/* A column's name in UTF-8, or NULL if it has none there. */
static const char *
utf8_name(const char *name)
{
	int encoding = GetDatabaseEncoding();
	int len = strlen(name);
	int size = len * MAX_CONVERSION_GROWTH + 1;
	char *converted;
	Oid proc;

	if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII || pg_is_ascii(name))
		return pg_verify_mbstr(PG_UTF8, name, len, true) ? pstrdup(name) : NULL;

	proc = FindDefaultConversionProc(encoding, PG_UTF8);
	converted = palloc(size);
	if (!OidIsValid(proc) ||
		pg_do_encoding_conversion_buf(proc, encoding, PG_UTF8, (unsigned char *) name, len,
									  (unsigned char *) converted, size, true) != len)
		return NULL;
	return converted;
}

/* Lengthens a name of our own making until no field has it. */
static const char *
unused_name(const FuseEncoder *encoder, const char *name)
{
	for (int i = 0; i < encoder->nfields; i++)
	{
		if (encoder->fields[i].name != NULL && pg_strcasecmp(encoder->fields[i].name, name) == 0)
		{
			name = psprintf("%s_", name);
			i = -1;
		}
	}
	return name;
}

static void
add_visible_fields(FuseEncoder *encoder, FuseSampler sampler, void *arg)
{
	TupleDesc desc = RelationGetDescr(encoder->rel);

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		ParquetField *field = &encoder->fields[encoder->nfields];
		FuseBytes sample;
		bool sampled;

		if (attr->attisdropped)
			continue;
		sampled = fuse_column_type(attr->atttypid)->order == FUSE_ORDER_DECIMAL &&
				  sampler(arg, (AttrNumber) (i + 1), &sample);
		*field = fuse_field_choose(attr, sampled ? &sample : NULL);
		field->field_id = i + 1;
		field->name = utf8_name(NameStr(attr->attname));
		encoder->nfields++;
	}
	encoder->nvisible = encoder->nfields;

	for (ParquetField *field = encoder->fields; field < encoder->fields + encoder->nfields; field++)
		if (field->name == NULL)
			field->name = unused_name(encoder, psprintf("column_%d", field->field_id));
}

FuseEncoder *
fuse_encoder_create(Relation rel, const FuseOptions *options, FuseSampler sampler, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse block encoder", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseEncoder *encoder = palloc(sizeof(FuseEncoder));

	*encoder = (FuseEncoder){.context = context, .rel = rel, .options = *options};
	encoder->file = AllocSetContextCreate(context, "fuse block file", ALLOCSET_DEFAULT_SIZES);
	encoder->fields =
		palloc((RelationGetNumberOfAttributes(rel) + FUSE_HIDDEN_FIELDS) * sizeof(ParquetField));
	encoder->filtered = fuse_bloom_columns(rel);
	add_visible_fields(encoder, sampler, arg);
	MemoryContextSwitchTo(caller);
	return encoder;
}

void
fuse_encoder_add_hidden(FuseEncoder *encoder, FuseHiddenField field_id)
{
	static const char *const names[FUSE_HIDDEN_FIELDS] = {
		"fuse$row_id", "fuse$position", "fuse$sorted_position", "fuse$sorted_row"};
	MemoryContext caller = MemoryContextSwitchTo(encoder->context);
	const char *name = unused_name(encoder, names[field_id - FUSE_FIELD_ROW_ID]);

	encoder->fields[encoder->nfields++] =
		(ParquetField){.name = name, .field_id = field_id, .type = PARQUET_INT64, .required = true};
	MemoryContextSwitchTo(caller);
}

/* ---- The file ---- */

/* The ParquetOverflow of a block. */
static void
spill_bytes(void *arg, const char *data, Size len)
{
	FuseEncoder *encoder = arg;
	MemoryContext caller = MemoryContextSwitchTo(encoder->file);

	if (encoder->spill == NULL)
		encoder->spill = BufFileCreateTemp(false);
	BufFileWrite(encoder->spill, unconstify(char *, data), len);
	MemoryContextSwitchTo(caller);
}

static void
drop_file(FuseEncoder *encoder)
{
	if (encoder->spill != NULL)
		BufFileClose(encoder->spill);
	encoder->spill = NULL;
	MemoryContextReset(encoder->file);
}

void
fuse_encoder_begin_file(FuseEncoder *encoder, Size memory)
{
	MemoryContext caller = MemoryContextSwitchTo(encoder->file);

	drop_file(encoder);
	encoder->group = -1;
	encoder->stats = palloc0(RelationGetNumberOfAttributes(encoder->rel) * sizeof(FuseColumnStats));
	encoder->scratch =
		AllocSetContextCreate(encoder->file, "fuse block vectors", ALLOCSET_DEFAULT_SIZES);
	encoder->parquet =
		parquet_writer_create(encoder->fields, encoder->nfields, encoder->options.compression);
	if (encoder->options.storage_uri != NULL)
	{
		parquet_writer_set_audience(encoder->parquet, PARQUET_FOR_LAKES);
		parquet_writer_sign(encoder->parquet);
	}
	parquet_writer_set_overflow(encoder->parquet, (ParquetOverflow){memory, spill_bytes, encoder});
	parquet_writer_add_key_value(encoder->parquet, FUSE_BLOCK_VERSION_KEY, FUSE_BLOCK_VERSION);
	MemoryContextSwitchTo(caller);
}

void
fuse_encoder_begin_group(FuseEncoder *encoder, int count)
{
	encoder->group++;
	parquet_writer_begin_group(encoder->parquet, count);
}

/* Copies a bound that is about to lose its memory. */
static void
keep_bound(const FuseEncoder *encoder, FuseBytes *bound)
{
	bound->data = memcpy(MemoryContextAlloc(encoder->file, bound->len), bound->data, bound->len);
}

void
fuse_encoder_write(FuseEncoder *encoder, const ParquetField *field, const FuseVector *vector)
{
	Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(encoder->rel), field->field_id - 1);
	ParquetStats written;
	FuseColumnStats stats;

	if (bms_is_member(field->field_id, encoder->filtered))
		fuse_bloom_write_chunk(encoder->parquet, attr, field, encoder->group, vector, &written);
	else
		parquet_writer_add_chunk(encoder->parquet, vector, PARQUET_NEVER_SEARCHED, &written);
	fuse_stats_from_parquet(field, &written, vector->count, &stats);

	/* The bounds of an array's bytes, say, are of no use. */
	if (stats.order != fuse_column_type(attr->atttypid)->order)
		stats = (FuseColumnStats){.row_count = stats.row_count, .null_count = stats.null_count};
	if (stats.order == FUSE_ORDER_BYTES && stats.has_min)
		keep_bound(encoder, &stats.min.bytes);
	if (stats.order == FUSE_ORDER_BYTES && stats.has_max)
		keep_bound(encoder, &stats.max.bytes);
	fuse_stats_add(&encoder->stats[field->field_id - 1], &stats);
}

void
fuse_encoder_write_hidden(FuseEncoder *encoder, const int64 *values, int count)
{
	FuseVector vector = {.rep = FUSE_REP_INT64, .count = count, .values = values};

	parquet_writer_add_chunk(encoder->parquet, &vector, PARQUET_NEVER_SEARCHED, NULL);
}

/* Stores the finished file under a URI, or with none in the table's pages. */
static FuseAddress
store_file(Relation rel, const char *uri, const ParquetOutput *output, BufFile *spill)
{
	if (uri == NULL)
		return fuse_store_write(rel, output->size, output->pieces, output->piece_count, spill);

	/* The worker renews the directory's mark, and removes it if a new table is rolled back. */
	fuse_activity_note(MyDatabaseId, fuse_lasting_relid(rel), false);
	return fuse_external_write(rel, uri, output->size, output->pieces, output->piece_count, spill);
}

void
fuse_encoder_finish(FuseEncoder *encoder, FuseBlock *block)
{
	MemoryContext caller = MemoryContextSwitchTo(encoder->file);
	ParquetOutput output;

	MemoryContextDelete(encoder->scratch);
	parquet_writer_finish(encoder->parquet, &output);
	if (encoder->spill != NULL && BufFileSeek(encoder->spill, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not rewind the temporary file of a new block")));
	block->format = FUSE_BLOCK_PARQUET;
	block->codec = encoder->options.compression;
	block->address =
		store_file(encoder->rel, encoder->options.storage_uri, &output, encoder->spill);
	Assert(output.digest.is_signed == (block->address.store == FUSE_STORE_OBJECT));
	block->digest = output.digest;
	block->group_count = output.group_count;
	block->bloom_bytes = output.bloom_bytes;

	MemoryContextSwitchTo(caller);
	block->stats = fuse_stats_encode(encoder->stats, RelationGetNumberOfAttributes(encoder->rel),
									 block->row_count);
	drop_file(encoder);
	MemoryContextDelete(encoder->context);
}
