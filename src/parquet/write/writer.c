/*
 * writer.c
 *		Puts a Parquet file together.
 *
 * Each row group is followed by its chunks' bloom filters; a very wide one has some between its
 * chunks.  After the last come all column indexes, all offset indexes, the tags of a signed
 * file, and the footer.
 */
#include "postgres.h"

#include "parquet/crc.h"
#include "parquet/format.h"
#include "parquet/write/chunk.h"
#include "parquet/write/writer.h"

/* Bloom filters wait for the end of their row group, unless they take this much memory. */
#define MAX_WAITING_BLOOM_BYTES (2 * 1024 * 1024)

struct ParquetWriter
{
	MemoryContext context;
	ParquetFooter footer;
	ParquetBuffer groups;	  /* holds footer.groups */
	ParquetBuffer key_values; /* holds footer.key_values */
	int next_column;		  /* of the last group; field_count once that is complete */
	int first_waiting;		  /* the first of its columns whose filter is not yet in the file */
	int64 named_bloom_bytes;
	ParquetAudience audience;
	ParquetSink sink;
	ParquetAppendix appendix;
	ParquetChunkWriter *chunk_writer;
};

ParquetWriter *
parquet_writer_create(const ParquetField *fields, int field_count, ParquetCodec codec)
{
	ParquetWriter *writer = palloc0(sizeof(ParquetWriter));

	writer->context = CurrentMemoryContext;
	writer->footer.fields = unconstify(ParquetField *, fields);
	writer->footer.field_count = writer->next_column = field_count;
	parquet_buffer_init(&writer->groups);
	parquet_buffer_init(&writer->key_values);
	parquet_buffer_init(&writer->sink.pieces);
	parquet_buffer_init(&writer->appendix.blooms);
	parquet_buffer_init(&writer->appendix.column_indexes);
	parquet_buffer_init(&writer->appendix.offset_indexes);
	writer->chunk_writer = parquet_chunk_writer_create(codec, &writer->sink, &writer->appendix);

	parquet_sink_put(&writer->sink, PARQUET_MAGIC, PARQUET_MAGIC_LEN);
	return writer;
}

void
parquet_writer_set_overflow(ParquetWriter *writer, ParquetOverflow overflow)
{
	writer->sink.overflow = overflow;
}

/* Makes everything overflow, starting with the magic number that is already in a piece. */
void
parquet_writer_stream(ParquetWriter *writer, void (*put)(void *arg, const char *data, Size len),
					  void *arg)
{
	Assert(writer->sink.size == PARQUET_MAGIC_LEN);
	writer->sink.overflow = (ParquetOverflow){0, put, arg};
	writer->sink.overflowed = true;
	writer->sink.pieces.len = 0;
	put(arg, PARQUET_MAGIC, PARQUET_MAGIC_LEN);
}

void
parquet_writer_set_audience(ParquetWriter *writer, ParquetAudience audience)
{
	writer->audience = audience;
	parquet_chunk_writer_set_audience(writer->chunk_writer, audience);
}

void
parquet_writer_sign(ParquetWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);

	Assert(writer->sink.size == PARQUET_MAGIC_LEN);
	writer->sink.signer = parquet_signer_create();
	parquet_signer_put(writer->sink.signer, PARQUET_MAGIC, PARQUET_MAGIC_LEN);
	MemoryContextSwitchTo(caller);
}

void
parquet_writer_add_key_value(ParquetWriter *writer, const char *key, const char *value)
{
	ParquetKeyValue pair = {MemoryContextStrdup(writer->context, key),
							MemoryContextStrdup(writer->context, value)};

	parquet_put(&writer->key_values, &pair, sizeof(pair));
	writer->footer.key_values = (ParquetKeyValue *) writer->key_values.data;
	writer->footer.key_value_count++;
}

void
parquet_writer_begin_group(ParquetWriter *writer, int32 row_count)
{
	ParquetFooter *footer = &writer->footer;
	ParquetGroup group = {footer->row_count, row_count};

	Assert(writer->next_column == footer->field_count);
	if (row_count < 1 || row_count > PARQUET_MAX_GROUP_ROWS)
		elog(ERROR, "a Parquet row group cannot have %d rows", row_count);

	group.chunks = MemoryContextAlloc(writer->context, footer->field_count * sizeof(ParquetChunk));
	parquet_put(&writer->groups, &group, sizeof(group));
	footer->groups = (ParquetGroup *) writer->groups.data;
	footer->group_count++;
	footer->row_count += row_count;
	writer->next_column = writer->first_waiting = 0;
}

/* Moves a buffer's bytes to the file, and returns their offset there. */
static int64
flush_buffer(ParquetWriter *writer, ParquetBuffer *buffer)
{
	int64 offset = writer->sink.size;

	parquet_sink_put(&writer->sink, buffer->data, buffer->len);
	buffer->len = 0;
	return offset;
}

/* Writes the bloom filters that are waiting, and tells their chunks where they went. */
static void
flush_blooms(ParquetWriter *writer, ParquetGroup *group)
{
	int64 offset = flush_buffer(writer, &writer->appendix.blooms);

	while (writer->first_waiting < writer->next_column)
		group->chunks[writer->first_waiting++].bloom.offset += offset;
}

void
parquet_writer_add_chunk(ParquetWriter *writer, const FuseVector *vector, ParquetSearch search,
						 ParquetStats *stats)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);
	ParquetGroup *group = &writer->footer.groups[writer->footer.group_count - 1];
	int column = writer->next_column++;
	const ParquetField *field = &writer->footer.fields[column];
	ParquetStats unwanted;

	Assert(column < writer->footer.field_count);
	Assert(vector->rep == parquet_field_rep(field));
	Assert(vector->count == group->row_count && vector->codes == NULL);

	parquet_write_chunk(writer->chunk_writer, field, vector, search, &group->chunks[column],
						stats != NULL ? stats : &unwanted);
	if (writer->next_column == writer->footer.field_count ||
		writer->appendix.blooms.len >= MAX_WAITING_BLOOM_BYTES)
		flush_blooms(writer, group);
	MemoryContextSwitchTo(caller);
}

FuseVector
parquet_writer_distinct(const ParquetWriter *writer, const FuseVector *vector)
{
	const ParquetDictionary *dictionary = parquet_chunk_dictionary(writer->chunk_writer);

	if (dictionary == NULL)
		return *vector;
	return (FuseVector){.rep = vector->rep,
						.scale = vector->scale,
						.count = dictionary->size,
						.values = dictionary->entries.data};
}

void
parquet_writer_add_bloom(ParquetWriter *writer, const char *name, FuseBytes bitset)
{
	ParquetBuffer buffer;
	ParquetExtent filter;

	parquet_buffer_init(&buffer);
	filter = parquet_put_bloom(&buffer, bitset);
	filter.offset = flush_buffer(writer, &buffer);
	writer->named_bloom_bytes += filter.len;
	parquet_writer_add_key_value(writer, name,
								 psprintf(INT64_FORMAT " " INT64_FORMAT " %08x", filter.offset,
										  filter.len, filter.checksum));
}

void
parquet_writer_finish(ParquetWriter *writer, ParquetOutput *output)
{
	ParquetFooter *footer = &writer->footer;
	int64 column_indexes = flush_buffer(writer, &writer->appendix.column_indexes);
	int64 offset_indexes = flush_buffer(writer, &writer->appendix.offset_indexes);
	ParquetBuffer ending = {.context = writer->context};

	Assert(writer->next_column == footer->field_count);

	*output = (ParquetOutput){.group_count = footer->group_count,
							  .bloom_bytes = writer->named_bloom_bytes};
	for (int g = 0; g < footer->group_count; g++)
	{
		for (int i = 0; i < footer->field_count; i++)
		{
			ParquetChunk *chunk = &footer->groups[g].chunks[i];

			chunk->column_index.offset += column_indexes;
			chunk->offset_index.offset += offset_indexes;
			output->bytes_uncompressed += chunk->bytes_uncompressed;
			output->bloom_bytes += chunk->bloom.len;
		}
	}

	if (writer->audience != PARQUET_FOR_ALL)
		parquet_writer_add_key_value(writer, PARQUET_CHECKSUMS_KEY,
									 parquet_spell_checksums(footer));
	parquet_put_footer(&ending, footer);
	output->digest.ending_len = ending.len;
	output->digest.ending_checksum = parquet_crc32(0, ending.data, ending.len);
	if (writer->sink.signer != NULL)
	{
		ending = parquet_signer_finish(writer->sink.signer, &ending);
		output->digest.is_signed = true;
		output->digest.signature = writer->sink.signer->signature;
		writer->sink.signer = NULL;
	}
	flush_buffer(writer, &ending);
	output->digest.file_checksum = writer->sink.checksum;

	output->pieces = (const FuseBytes *) writer->sink.pieces.data;
	output->piece_count = writer->sink.pieces.len / sizeof(FuseBytes);
	output->size = writer->sink.size;
}
