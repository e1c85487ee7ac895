/*
 * filter.h
 *		Deciding whether a chunk's bloom filter pays, and how large it is.
 */
#ifndef FUSE_PARQUET_WRITE_FILTER_H
#define FUSE_PARQUET_WRITE_FILTER_H

#include "parquet/write/writer.h"

/* A chunk whose pages are written. */
typedef struct ParquetWrittenChunk
{
	const ParquetField *field;
	const ParquetStats *stats;
	int rows;
	const void *values; /* of the rows that are not NULL */
	int value_count;
	const void *entries; /* of its dictionary; NULL if it has none */
	int entry_count;
	int64 dictionary_bytes;
} ParquetWrittenChunk;

/* The usual rate of false positives for the filter of a chunk with this many rows. */
extern double parquet_filter_rate(int rows);

/* Builds the chunk's bitset in CurrentMemoryContext.  It is empty if the chunk should have none. */
extern FuseBytes parquet_filter_build(const ParquetWrittenChunk *chunk, ParquetSearch search);

#endif /* FUSE_PARQUET_WRITE_FILTER_H */
