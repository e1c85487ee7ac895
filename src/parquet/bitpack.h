/*
 * bitpack.h
 *		Integers of any width, packed from the lowest bit of each byte up.
 *
 * Values go in groups of eight, which take "width" bytes.  Unpacking reads up to PARQUET_PADDING
 * bytes past its input, and fills its output to a whole group.
 */
#ifndef FUSE_PARQUET_BITPACK_H
#define FUSE_PARQUET_BITPACK_H

#include "port/pg_bitutils.h"

#include "parquet/buffer.h"

#define BITPACK_GROUP 8

/* The groups that hold this many values. */
static inline Size
bitpack_groups(Size count)
{
	return (count + BITPACK_GROUP - 1) / BITPACK_GROUP;
}

/* The width that holds every value up to this one. */
static inline int
bitpack_width(uint64 max)
{
	return max == 0 ? 0 : pg_leftmost_one_pos64(max) + 1;
}

/* These append values that fit the width, and zeros up to a whole group. */
extern void bitpack_put32(ParquetBuffer *out, const uint32 *values, int count, int width);
extern void bitpack_put64(ParquetBuffer *out, const uint64 *values, int count, int width);
extern void bitpack_put_bools(ParquetBuffer *out, const uint8 *values, int count);

/* Returns the largest value. */
extern uint32 bitpack_unpack32(const char *in, uint32 *values, int count, int width);

extern void bitpack_unpack64(const char *in, uint64 *values, int count, int width);
extern void bitpack_unpack_bools(const char *in, uint8 *values, int count);

#endif /* FUSE_PARQUET_BITPACK_H */
