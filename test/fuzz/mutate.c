/*
 * mutate.c
 *		Mutations that libFuzzer's own would hardly ever make.
 */
#include "postgres.h"

#include "common/pg_prng.h"

#include "fuzz.h"
#include "parquet/format.h"

/* A footer's length, and the magic. */
#define TRAILER_LEN 8

/* Takes some bytes for a variable-length integer, and makes that one near a power of two. */
static size_t
replace_number(uint8 *data, size_t size, size_t room, pg_prng_state *random)
{
	size_t start = pg_prng_uint32(random) % size;
	size_t end = start;
	int bits = pg_prng_uint32(random) % (pg_prng_bool(random) ? 34 : 65);
	uint64 value = (bits < 64 ? UINT64CONST(1) << bits : 0) - pg_prng_uint32(random) % 3;
	uint8 number[PARQUET_MAX_VARINT];
	size_t len = 0;

	while (end < size && data[end++] >= 0x80)
		continue;
	for (; value >= 0x80; value >>= 7)
		number[len++] = (uint8) value | 0x80;
	number[len++] = value;
	if (size - (end - start) + len > room)
		return size;
	memmove(data + start + len, data + end, size - end);
	memcpy(data + start, number, len);
	return size - (end - start) + len;
}

/* Mutates bytes in some way. */
static size_t
mutate(uint8 *data, size_t size, size_t room, pg_prng_state *random)
{
	if (size > 0 && pg_prng_uint32(random) % 4 == 0)
		return replace_number(data, size, room, random);
	return LLVMFuzzerMutate(data, size, room);
}

/* Mutates an input.  For a Parquet file that is often the footer alone, whose length it corrects. */
size_t
LLVMFuzzerCustomMutator(uint8 *data, size_t size, size_t room, unsigned int seed)
{
	pg_prng_state random;
	uint32 len = 0;
	size_t start;

	pg_prng_seed(&random, seed);
	if (size > TRAILER_LEN && size <= room &&
		memcmp(data + size - PARQUET_MAGIC_LEN, PARQUET_MAGIC, PARQUET_MAGIC_LEN) == 0)
		memcpy(&len, data + size - TRAILER_LEN, sizeof(len));
	if (len == 0 || len > size - TRAILER_LEN || pg_prng_uint32(&random) % 3 != 0)
		return mutate(data, size, room, &random);

	start = size - TRAILER_LEN - len;
	len = mutate(data + start, len, room - start - TRAILER_LEN, &random);
	memcpy(data + start + len, &len, sizeof(len));
	memcpy(data + start + len + sizeof(len), PARQUET_MAGIC, PARQUET_MAGIC_LEN);
	return start + len + TRAILER_LEN;
}
