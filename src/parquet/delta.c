/*
 * delta.c
 *		DELTA_BINARY_PACKED.
 *
 * After the first value come blocks of differences.  A block stores its least difference, and each
 * of its miniblocks packs what the others exceed that by, at a width of its own.  All arithmetic
 * wraps around at the width of the values.
 */
#include "postgres.h"

#include "parquet/bitpack.h"
#include "parquet/delta.h"

/* What we write.  Longer miniblocks than is usual keep the decoder in its inner loops. */
#define MINIBLOCK_VALUES 128
#define MINIBLOCKS 4
#define BLOCK_VALUES (MINIBLOCKS * MINIBLOCK_VALUES)

/* What the format demands of every writer, and the longest block that we read. */
#define MINIBLOCK_MULTIPLE 32
#define MAX_BLOCK_VALUES (1 << 24)

/* Appends a block of 1 to BLOCK_VALUES differences, which it overwrites. */
static void
encode_block(ParquetBuffer *out, int64 *deltas, int count)
{
	uint64 *excess = (uint64 *) deltas;
	uint8 widths[MINIBLOCKS] = {0};
	int used = (count + MINIBLOCK_VALUES - 1) / MINIBLOCK_VALUES;
	int64 least = deltas[0];

	for (int i = 1; i < count; i++)
		least = Min(least, deltas[i]);
	for (int i = count; i < used * MINIBLOCK_VALUES; i++)
		deltas[i] = least;

	for (int m = 0; m < used; m++)
	{
		uint64 bits = 0;

		for (int i = m * MINIBLOCK_VALUES; i < (m + 1) * MINIBLOCK_VALUES; i++)
			bits |= excess[i] -= (uint64) least;
		widths[m] = bitpack_width(bits);
	}

	parquet_put_zigzag(out, least);
	parquet_put(out, widths, MINIBLOCKS);
	for (int m = 0; m < used; m++)
		bitpack_put64(out, excess + m * MINIBLOCK_VALUES, MINIBLOCK_VALUES, widths[m]);
}

/* Appends integers. */
void
delta_encode(ParquetBuffer *out, const void *values, int count, Size size)
{
	const uint32 *narrow = values;
	const uint64 *wide = values;

	parquet_put_varint(out, BLOCK_VALUES);
	parquet_put_varint(out, MINIBLOCKS);
	parquet_put_varint(out, count);
	parquet_put_zigzag(out, count == 0 ? 0 : size == 4 ? (int32) narrow[0] : (int64) wide[0]);

	for (int first = 1; first < count; first += BLOCK_VALUES)
	{
		int64 deltas[BLOCK_VALUES];
		int n = Min(count - first, BLOCK_VALUES);

		if (size == 4)
			for (Size i = 0; i < n; i++)
				deltas[i] = (int32) (narrow[first + i] - narrow[first + i - 1]);
		else
			for (Size i = 0; i < n; i++)
				deltas[i] = (int64) (wide[first + i] - wide[first + i - 1]);
		encode_block(out, deltas, n);
	}
}

/* Stores an integer of a constant size. */
static pg_attribute_always_inline void
store_value(char *values, Size index, uint64 value, Size size)
{
	if (size == 4)
		((uint32 *) values)[index] = (uint32) value;
	else
		((uint64 *) values)[index] = value;
}

/* Decodes up to MINIBLOCK_VALUES values that follow "value", and returns the last. */
static pg_attribute_always_inline uint64
decode_strip(const char *packed, int width, uint64 least, uint64 value, char *values, int count,
			 Size size)
{
	if (width == 0)
	{
		for (int i = 0; i < count; i++)
			store_value(values, i, value += least, size);
	}
	else if (width <= 32)
	{
		uint32 excess[MINIBLOCK_VALUES];

		/* Two running sums, so that each has only one addition to wait for. */
		uint64 sum = 0;

		bitpack_unpack32(packed, excess, count, width);
#pragma GCC unroll 8
		for (int i = 0; i < count; i++)
			store_value(values, i, (value += least) + (sum += excess[i]), size);
		value += sum;
	}
	else
	{
		uint64 excess[MINIBLOCK_VALUES];

		bitpack_unpack64(packed, excess, count, width);
		for (int i = 0; i < count; i++)
			store_value(values, i, value += least + excess[i], size);
	}
	return value;
}

/* Consumes integers of a constant size. */
static pg_attribute_always_inline void
decode_values(ParquetInput *in, char *values, int count, Size size)
{
	uint64 block_values = parquet_take_varint(in);
	uint64 miniblocks = parquet_take_varint(in);
	uint64 total = parquet_take_varint(in);
	uint64 value = (uint64) parquet_take_zigzag(in);
	int miniblock_values;
	int done = 0;

	if (total != count || block_values > MAX_BLOCK_VALUES || miniblocks == 0 ||
		miniblocks > block_values || block_values % (miniblocks * MINIBLOCK_MULTIPLE) != 0)
		parquet_corrupt("A delta-encoded page has an invalid header.");
	miniblock_values = block_values / miniblocks;

	if (count > 0)
		store_value(values, done++, value, size);
	while (done < count)
	{
		uint64 least = (uint64) parquet_take_zigzag(in);
		const uint8 *widths = (const uint8 *) parquet_take(in, miniblocks);

		for (int m = 0; m < miniblocks && done < count; m++)
		{
			int width = widths[m];
			int end = Min(done + miniblock_values, count);
			const char *packed = parquet_take(in, (uint64) miniblock_values / 8 * width);

			if (width > 64)
				parquet_corrupt("A delta-encoded page has an invalid bit width.");
			for (; done < end; packed += MINIBLOCK_VALUES / 8 * width)
			{
				int n = Min(end - done, MINIBLOCK_VALUES);

				value = decode_strip(packed, width, least, value, values + done * size, n, size);
				done += n;
			}
		}
	}
}

/* Consumes integers. */
void
delta_decode(ParquetInput *in, void *values, int count, Size size)
{
	if (size == 4)
		decode_values(in, values, count, 4);
	else
		decode_values(in, values, count, 8);
}
