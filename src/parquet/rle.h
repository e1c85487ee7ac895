/*
 * rle.h
 *		The hybrid of run-length encoding and bit packing, for dictionary codes and levels.
 */
#ifndef FUSE_PARQUET_RLE_H
#define FUSE_PARQUET_RLE_H

#include "parquet/buffer.h"

/* Appends values of 1 to 32 bits. */
extern void rle_encode(ParquetBuffer *out, const uint32 *values, int count, int width);

/* Appends one value, "count" times over. */
extern void rle_encode_run(ParquetBuffer *out, uint32 value, int count, int width);

/* Consumes values of 0 to 32 bits, and returns the largest.  Both sides must be padded. */
extern uint32 rle_decode(ParquetInput *in, uint32 *values, int count, int width);

/* Consumes values of one bit, as bytes.  Both sides must be padded. */
extern void rle_decode_bools(ParquetInput *in, uint8 *values, int count);

#endif /* FUSE_PARQUET_RLE_H */
