/*
 * encoding.h
 *		The encodings of a page's values.
 *
 * They deal in arrays of the field's representation, with no entries for NULLs.  Dictionary codes
 * are not values: see rle.h.
 */
#ifndef FUSE_PARQUET_ENCODING_H
#define FUSE_PARQUET_ENCODING_H

#include "parquet/buffer.h"
#include "parquet/schema.h"

/* The values are those of Encoding in parquet.thrift. */
typedef enum ParquetEncoding
{
	PARQUET_PLAIN = 0,
	PARQUET_PLAIN_DICTIONARY = 2,
	PARQUET_RLE = 3,
	PARQUET_BIT_PACKED = 4,
	PARQUET_DELTA_BINARY_PACKED = 5,
	PARQUET_DELTA_LENGTH_BYTE_ARRAY = 6,
	PARQUET_DELTA_BYTE_ARRAY = 7,
	PARQUET_RLE_DICTIONARY = 8,
	PARQUET_BYTE_STREAM_SPLIT = 9
} ParquetEncoding;

/* Who will read a file, which limits its encodings. */
typedef enum ParquetAudience
{
	PARQUET_FOR_US,
	PARQUET_FOR_LAKES, /* no byte-stream split, which Spark's default reader lacks */
	PARQUET_FOR_ALL	   /* only plain and dictionary */
} ParquetAudience;

/* The most bytes in a foreign page: as stored, decompressed, or with its prefixes restored. */
#define PARQUET_MAX_PAGE_BYTES (1000 * 1024 * 1024) /* so that any value fits a varlena */

/* The size of an entry in the field's arrays. */
extern Size parquet_value_size(const ParquetField *field);

/* Appends encoded values. */
extern void parquet_encode(ParquetEncoding encoding, const ParquetField *field, const void *values,
						   int count, ParquetBuffer *out);

/*
 * Consumes encoded values.  Both sides must be padded.  FuseBytes point into the input, or, for
 * encodings that we don't write, into CurrentMemoryContext.
 */
extern void parquet_decode(ParquetEncoding encoding, const ParquetField *field, ParquetInput *in,
						   void *values, int count);

/* Turns a 128-bit decimal from native byte order to Parquet's big-endian one, or back. */
extern void parquet_swap_decimal(const void *source, void *dest);

#endif /* FUSE_PARQUET_ENCODING_H */
