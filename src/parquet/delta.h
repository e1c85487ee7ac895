/*
 * delta.h
 *		DELTA_BINARY_PACKED: integers as bit-packed differences.
 */
#ifndef FUSE_PARQUET_DELTA_H
#define FUSE_PARQUET_DELTA_H

#include "parquet/buffer.h"

/* The values are integers of "size" bytes, 4 or 8.  The input must be padded. */
extern void delta_encode(ParquetBuffer *out, const void *values, int count, Size size);
extern void delta_decode(ParquetInput *in, void *values, int count, Size size);

#endif /* FUSE_PARQUET_DELTA_H */
