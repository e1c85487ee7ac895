/*
 * chunk.h
 *		Writing the pages of one column chunk.
 */
#ifndef FUSE_PARQUET_WRITE_CHUNK_H
#define FUSE_PARQUET_WRITE_CHUNK_H

#include "parquet/buffer.h"
#include "parquet/metadata.h"
#include "parquet/signature.h"
#include "parquet/write/choose.h"
#include "parquet/write/writer.h"

/* A file's bytes so far, in pieces of bounded size that never move. */
typedef struct ParquetSink
{
	ParquetBuffer pieces; /* of FuseBytes */
	int64 size;
	uint32 checksum;
	ParquetSigner *signer; /* or NULL */
	char *next;			   /* the free end of the last piece */
	Size room;
	ParquetOverflow overflow;
	bool overflowed;
} ParquetSink;

extern void parquet_sink_put(ParquetSink *sink, const char *data, Size len);

/* The structures about chunks that wait to be written after them, gathered by kind. */
typedef struct ParquetAppendix
{
	ParquetBuffer blooms;
	ParquetBuffer column_indexes;
	ParquetBuffer offset_indexes;
} ParquetAppendix;

/* Keeps its work space from chunk to chunk, in the memory context in which it was made. */
typedef struct ParquetChunkWriter ParquetChunkWriter;

extern ParquetChunkWriter *parquet_chunk_writer_create(ParquetCodec codec, ParquetSink *sink,
													   ParquetAppendix *appendix);

/* See parquet_writer_set_audience(). */
extern void parquet_chunk_writer_set_audience(ParquetChunkWriter *writer, ParquetAudience audience);

/*
 * Writes a chunk, as parquet_writer_add_chunk() describes, and fills in "chunk" and "stats", whose
 * bytes are in CurrentMemoryContext.  The extents of the chunk's indexes and bloom filter are
 * within their buffers in the appendix.
 */
extern void parquet_write_chunk(ParquetChunkWriter *writer, const ParquetField *field,
								const FuseVector *vector, ParquetSearch search, ParquetChunk *chunk,
								ParquetStats *stats);

/* The dictionary of the chunk that was last written; NULL if it has none. */
extern const ParquetDictionary *parquet_chunk_dictionary(const ParquetChunkWriter *writer);

#endif /* FUSE_PARQUET_WRITE_CHUNK_H */
