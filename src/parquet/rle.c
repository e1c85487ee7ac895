/*
 * rle.c
 *		Encodes and decodes Parquet's hybrid of run-length encoding and bit packing.
 *
 * Each run opens with a number whose lowest bit says whether it is packed.  The other bits count
 * its groups if so, and otherwise the repeats of its one value.
 */
#include "postgres.h"

#include "parquet/bitpack.h"
#include "parquet/rle.h"

/* Leaving the unpacking loop costs a mispredicted branch, so a run must replace this many bits. */
#define MIN_RUN_BITS 96

/* A run is written in steps, the last of which may reach into the padding. */
#define RUN_STEP (PARQUET_PADDING / (int) sizeof(uint32))

/* How many values from "start" on equal the first. */
static inline int
run_length(const uint32 *values, int start, int count)
{
	int end = start;

	while (end < count && values[end] == values[start])
		end++;
	return end - start;
}

/* Are a whole group's values equal?  On random data this beats run_length()'s branches. */
static inline bool
group_is_constant(const uint32 *values)
{
	uint32 difference = 0;

	for (int i = 1; i < BITPACK_GROUP; i++)
		difference |= values[i] ^ values[0];
	return difference == 0;
}

/* Appends a packed run, if there are any values. */
static void
encode_packed(ParquetBuffer *out, const uint32 *values, int count, int width)
{
	if (count == 0)
		return;
	parquet_put_varint(out, bitpack_groups(count) << 1 | 1);
	bitpack_put32(out, values, count, width);
}

void
rle_encode_run(ParquetBuffer *out, uint32 value, int count, int width)
{
	parquet_put_varint(out, (uint64) count << 1);
	parquet_put(out, &value, (width + 7) / 8);
}

void
rle_encode(ParquetBuffer *out, const uint32 *values, int count, int width)
{
	int min_run = Max(BITPACK_GROUP, MIN_RUN_BITS / width);
	int written = 0;
	int next = 0;

	/* Only the last packed run may end within a group, so "next" moves by groups. */
	while (next + BITPACK_GROUP <= count)
	{
		int run = 0;

		if (next == written || group_is_constant(values + next))
			run = run_length(values, next, count);

		/* A short run is worth its header if packing would eat into a long one after it. */
		if (run >= min_run || (next == written && run_length(values, next + run, count) >= min_run))
		{
			encode_packed(out, values + written, next - written, width);
			rle_encode_run(out, values[next], run, width);
			written = next += run;
		}
		else
			next += BITPACK_GROUP;
	}
	encode_packed(out, values + written, count - written, width);
}

/* Consumes a run of up to "count" values, and returns how many.  "packed" is NULL if it repeats. */
static inline int
take_run(ParquetInput *in, int count, int width, const char **packed, uint32 *repeated)
{
	uint64 header = parquet_take_varint(in);
	uint64 length = Min(header >> 1, PG_INT32_MAX);

	*packed = NULL;
	*repeated = 0;
	if (header & 1)
	{
		length = Min(length * BITPACK_GROUP, count);
		*packed = parquet_take(in, (length * width + 7) / 8);
		return length;
	}
	*repeated = parquet_load32(parquet_take(in, (width + 7) / 8)) & ((UINT64CONST(1) << width) - 1);
	return Min(length, count);
}

uint32
rle_decode(ParquetInput *in, uint32 *values, int count, int width)
{
	uint32 largest = 0;

	while (count > 0)
	{
		const char *packed;
		uint32 value;
		int made = take_run(in, count, width, &packed, &value);

		if (packed != NULL)
			value = bitpack_unpack32(packed, values, made, width);
		else
		{
			/* Most runs fit one step, and then their length is no branch to mispredict. */
			for (uint32 *step = values; step < values + made; step += RUN_STEP)
				for (int i = 0; i < RUN_STEP; i++)
					step[i] = value;
		}
		largest = Max(largest, value);
		values += made;
		count -= made;
	}
	return largest;
}

void
rle_decode_bools(ParquetInput *in, uint8 *values, int count)
{
	while (count > 0)
	{
		const char *packed;
		uint32 value;
		int made = take_run(in, count, 1, &packed, &value);

		if (packed != NULL)
			bitpack_unpack_bools(packed, values, made);
		else
			memset(values, (int) value, made);
		values += made;
		count -= made;
	}
}
