/*
 * writer.h
 *		Building a Parquet file in memory, a column chunk at a time.
 */
#ifndef FUSE_PARQUET_WRITE_WRITER_H
#define FUSE_PARQUET_WRITE_WRITER_H

#include "parquet/encoding.h"
#include "parquet/metadata.h"

/* A chunk with fewer values is too small for economies that cost time or rest on a guess. */
#define PARQUET_LARGE_CHUNK 32768

/* Whether a column is searched by equality, which decides on its bloom filters. */
typedef enum ParquetSearch
{
	PARQUET_NEVER_SEARCHED,
	PARQUET_PERHAPS_SEARCHED, /* if its values look like keys */
	PARQUET_SEARCHED
} ParquetSearch;

/* A finished file: the concatenation of the pieces, and then of all that overflowed. */
typedef struct ParquetOutput
{
	const FuseBytes *pieces;
	int piece_count;
	int group_count;
	int64 size;
	int64 bytes_uncompressed; /* of the pages, encoded but not compressed */
	int64 bloom_bytes;
	ParquetDigest digest;
} ParquetOutput;

/*
 * Takes the rest of a file, in order, once the writer's memory context and its children have about
 * "limit" bytes.  The first megabyte always stays in memory.
 */
typedef struct ParquetOverflow
{
	Size limit;
	void (*put)(void *arg, const char *data, Size len);
	void *arg;
} ParquetOverflow;

/*
 * A writer, and all that it hands back, belongs to the memory context in which it was made: delete
 * that when done.  The fields must outlast it.  There may be none.
 */
typedef struct ParquetWriter ParquetWriter;

extern ParquetWriter *parquet_writer_create(const ParquetField *fields, int field_count,
											ParquetCodec codec);

/* Bounds the writer's memory.  Call it before the first chunk, if at all. */
extern void parquet_writer_set_overflow(ParquetWriter *writer, ParquetOverflow overflow);

/* Sends the whole file to "put" as it is made, leaving no pieces.  Call it before any chunk. */
extern void parquet_writer_stream(ParquetWriter *writer,
								  void (*put)(void *arg, const char *data, Size len), void *arg);

/*
 * Keeps to the encodings that an audience reads.  PARQUET_FOR_ALL also leaves out the page index,
 * which would grow in memory with the file, and the checksums that only we read.
 * Call it before any chunk.
 */
extern void parquet_writer_set_audience(ParquetWriter *writer, ParquetAudience audience);

/* Has the file signed with a new key, which its digest will hold.  Call it before any chunk. */
extern void parquet_writer_sign(ParquetWriter *writer);

/* Adds a pair of UTF-8 strings, which it copies, to the key-value metadata. */
extern void parquet_writer_add_key_value(ParquetWriter *writer, const char *key, const char *value);

/* Starts a row group of at least one row.  A chunk for each field follows, in order. */
extern void parquet_writer_begin_group(ParquetWriter *writer, int32 row_count);

/*
 * Writes the next chunk from a vector of all the group's rows, in the field's representation and
 * with no dictionary.  The entries of NULL rows are ignored, and nothing refers to the vector
 * afterwards.  "stats" may be NULL.
 */
extern void parquet_writer_add_chunk(ParquetWriter *writer, const FuseVector *vector,
									 ParquetSearch search, ParquetStats *stats);

/*
 * The distinct values of the chunk that was last added from this vector, if it got a dictionary, and
 * otherwise the vector.  They last until the next chunk is added.
 */
extern FuseVector parquet_writer_distinct(const ParquetWriter *writer, const FuseVector *vector);

/* Stores a bloom filter that belongs to no chunk, and notes where under a key of the metadata. */
extern void parquet_writer_add_bloom(ParquetWriter *writer, const char *name, FuseBytes bitset);

/* Writes the page index and the footer. */
extern void parquet_writer_finish(ParquetWriter *writer, ParquetOutput *output);

#endif /* FUSE_PARQUET_WRITE_WRITER_H */
