/*
 * choose.h
 *		Choosing a chunk's encoding from its values.
 */
#ifndef FUSE_PARQUET_WRITE_CHOOSE_H
#define FUSE_PARQUET_WRITE_CHOOSE_H

#include "parquet/codec.h"
#include "parquet/encoding.h"

/* The distinct values of a chunk, in order of first appearance. */
typedef struct ParquetDictionary
{
	int size;
	ParquetBuffer entries; /* "size" values; FuseBytes point at the chunk's own */
	ParquetBuffer codes;   /* a uint32 for each of the chunk's values */
	ParquetBuffer slots;   /* the hash table */
} ParquetDictionary;

/*
 * Chooses the encoding of a chunk's values, none of them NULL.  If that is PARQUET_RLE_DICTIONARY
 * it has filled the dictionary, whose buffers the caller initializes and can reuse.
 */
extern ParquetEncoding parquet_choose_encoding(const ParquetField *field, ParquetCodec codec,
											   ParquetAudience audience, const void *values,
											   int count, ParquetDictionary *dictionary);

/*
 * Does compression save enough of a page to repay every reader's time?  Whoever chooses zstd has
 * put size first.
 */
static inline bool
parquet_compression_pays(ParquetCodec codec, Size before, Size after, int rows)
{
	Size least_saving = codec == PARQUET_CODEC_ZSTD ? before / 8 : before / 5;

	return after + Max(least_saving, (Size) rows / 4) < before;
}

#endif /* FUSE_PARQUET_WRITE_CHOOSE_H */
