/*
 * crc.c
 *		CRC-32, fast enough to check every page that a scan reads.
 *
 * PostgreSQL's fast checksum is CRC-32C, which has another polynomial, and its CRC-32 goes a byte
 * at a time.
 */
#include "postgres.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "utils/pg_crc.h"

#include "parquet/buffer.h"
#include "parquet/crc.h"

/* slices[n][b] is the remainder of byte b followed by n zero bytes. */
static uint32 slices[8][256];
static bool slices_ready = false;

/* Derives the slices from PostgreSQL's table for single bytes. */
static void
build_slices(void)
{
	memcpy(slices[0], pg_crc32_table, sizeof(slices[0]));
	for (int n = 1; n < 8; n++)
		for (int byte = 0; byte < 256; byte++)
			slices[n][byte] = (slices[n - 1][byte] >> 8) ^ slices[0][slices[n - 1][byte] & 0xFF];
	slices_ready = true;
}

/* Advances the remainder by table, eight bytes at a step. */
static uint32
advance_by_slices(uint32 state, const char *data, Size len)
{
	for (; len >= 8; data += 8, len -= 8)
	{
		uint64 word = parquet_load64(data) ^ state;

		state = 0;
		for (int n = 0; n < 8; n++)
			state ^= slices[7 - n][(word >> (8 * n)) & 0xFF];
	}
	for (; len > 0; data++, len--)
		state = (state >> 8) ^ slices[0][(state ^ (uint8) *data) & 0xFF];
	return state;
}

#ifdef __x86_64__

#define LANES 4
#define LANE_BYTES 16
#define STRIDE (LANES * LANE_BYTES)

/* Moves a lane forward in the message, by the distance that "powers" stands for, onto "next". */
static inline __attribute__((target("pclmul"))) __m128i
fold(__m128i lane, __m128i powers, __m128i next)
{
	__m128i low = _mm_clmulepi64_si128(lane, powers, 0x00);
	__m128i high = _mm_clmulepi64_si128(lane, powers, 0x11);

	return _mm_xor_si128(_mm_xor_si128(low, next), high);
}

/*
 * Advances the remainder over at least STRIDE bytes.  Carry-less multiplication shortens them to
 * one lane with the same remainder, and the tables finish.
 */
static __attribute__((target("pclmul"))) uint32
advance_by_folding(uint32 state, const char *data, Size len, uintptr_t upcoming)
{
	/* x^(d-32) and x^(d+32) modulo the polynomial, reflected, for a distance of d bits. */
	const __m128i by_stride = _mm_set_epi64x(0x1C6E41596, 0x154442BD4);
	const __m128i by_lane = _mm_set_epi64x(0x0CCAA009E, 0x1751997D0);
	__m128i lanes[LANES];
	__m128i last;

	for (int i = 0; i < LANES; i++)
		lanes[i] = _mm_loadu_si128((const __m128i *) data + i);
	lanes[0] = _mm_xor_si128(lanes[0], _mm_cvtsi32_si128((int) state));

	for (data += STRIDE, len -= STRIDE; len >= STRIDE; data += STRIDE, len -= STRIDE)
	{
		_mm_prefetch((const char *) (upcoming += STRIDE), _MM_HINT_T1);
		for (int i = 0; i < LANES; i++)
			lanes[i] = fold(lanes[i], by_stride, _mm_loadu_si128((const __m128i *) data + i));
	}

	last = lanes[0];
	for (int i = 1; i < LANES; i++)
		last = fold(last, by_lane, lanes[i]);
	for (; len >= LANE_BYTES; data += LANE_BYTES, len -= LANE_BYTES)
		last = fold(last, by_lane, _mm_loadu_si128((const __m128i *) data));

	return advance_by_slices(advance_by_slices(0, (const char *) &last, LANE_BYTES), data, len);
}

#endif /* __x86_64__ */

/* Extends a checksum over more bytes. */
uint32
parquet_crc32(uint32 crc, const char *data, Size len)
{
	return parquet_crc32_prefetching(crc, data, len, (uintptr_t) data);
}

/* Does so while it prefetches. */
uint32
parquet_crc32_prefetching(uint32 crc, const char *data, Size len, uintptr_t upcoming)
{
	if (unlikely(!slices_ready))
		build_slices();

#ifdef __x86_64__
	if (len >= STRIDE && __builtin_cpu_supports("pclmul"))
		return ~advance_by_folding(~crc, data, len, upcoming);
#endif
	return ~advance_by_slices(~crc, data, len);
}
