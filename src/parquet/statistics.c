/*
 * statistics.c
 *		Computes and stores the bounds of values, in the order that Parquet defines for each type.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bswap.h"

#include "parquet/encoding.h"
#include "parquet/statistics.h"

/* The field ids of Statistics. */
enum
{
	STATISTICS_NULL_COUNT = 3,
	STATISTICS_MAX = 5,
	STATISTICS_MIN = 6,
	STATISTICS_MAX_EXACT = 7,
	STATISTICS_MIN_EXACT = 8
};

#define IS_UTF8_CONTINUATION(byte) (((byte) &0xC0) == 0x80)

/* Widens bounds over at least one value. */
typedef void (*WidenBounds)(ParquetStats *stats, const void *values, int count);

#define DEFINE_WIDEN_INTEGERS(type, member)                                                        \
	static inline void widen_##member(ParquetStats *stats, const void *array, int count)           \
	{                                                                                              \
		const type *values = array;                                                                \
		type min = stats->has_min ? stats->min.member : values[0];                                 \
		type max = stats->has_max ? stats->max.member : values[0];                                 \
                                                                                                   \
		for (int i = 0; i < count; i++)                                                            \
		{                                                                                          \
			min = Min(min, values[i]);                                                             \
			max = Max(max, values[i]);                                                             \
		}                                                                                          \
		stats->min.member = min;                                                                   \
		stats->max.member = max;                                                                   \
		stats->has_min = stats->has_max = true;                                                    \
	}

/* A NaN fails both comparisons, and so stays out of the bounds.  A zero stands for both zeros. */
#define DEFINE_WIDEN_FLOATS(type, member)                                                          \
	static inline void widen_##member(ParquetStats *stats, const void *array, int count)           \
	{                                                                                              \
		const type *values = array;                                                                \
		type min = stats->has_min ? stats->min.member : INFINITY;                                  \
		type max = stats->has_max ? stats->max.member : -INFINITY;                                 \
		bool has_nan = false;                                                                      \
                                                                                                   \
		for (int i = 0; i < count; i++)                                                            \
		{                                                                                          \
			min = values[i] < min ? values[i] : min;                                               \
			max = values[i] > max ? values[i] : max;                                               \
			has_nan |= isnan(values[i]) != 0;                                                      \
		}                                                                                          \
		stats->min.member = min == 0 ? -0.0 : min;                                                 \
		stats->max.member = max == 0 ? 0.0 : max;                                                  \
		stats->has_min = stats->has_max = min <= max;                                              \
		stats->has_nan |= has_nan;                                                                 \
	}

DEFINE_WIDEN_INTEGERS(uint8, boolean)
DEFINE_WIDEN_INTEGERS(int32, i32)
DEFINE_WIDEN_INTEGERS(int64, i64)
DEFINE_WIDEN_INTEGERS(int128, i128)
DEFINE_WIDEN_FLOATS(float4, f4)
DEFINE_WIDEN_FLOATS(float8, f8)

/* Does a come before b, as unsigned bytes? */
static inline bool
bytes_precede(FuseBytes a, FuseBytes b)
{
	uint32 common = Min(a.len, b.len);
	uint32 same = 0;
	int order;

	/* Most values differ within a word or two, which is too soon to repay a call. */
	for (; same + sizeof(uint64) <= common && same < PARQUET_MAX_BOUND_BYTES;
		 same += sizeof(uint64))
	{
		uint64 left = parquet_load64(a.data + same);
		uint64 right = parquet_load64(b.data + same);

		if (left != right)
			return pg_bswap64(left) < pg_bswap64(right);
	}

	order = memcmp(a.data + same, b.data + same, common - same);
	return order < 0 || (order == 0 && a.len < b.len);
}

/* Widens bounds over byte arrays. */
static void
widen_bytes(ParquetStats *stats, const void *array, int count)
{
	const FuseBytes *values = array;
	FuseBytes min = stats->has_min ? stats->min.bytes : values[0];
	FuseBytes max = stats->has_max ? stats->max.bytes : values[0];

	for (int i = 0; i < count; i++)
	{
		if (bytes_precede(max, values[i]))
			max = values[i];
		else if (bytes_precede(values[i], min))
			min = values[i];
	}
	stats->min.bytes = min;
	stats->max.bytes = max;
	stats->has_min = stats->has_max = true;
}

static const WidenBounds widen_bounds[] = {
	[FUSE_REP_BOOL] = widen_boolean,	[FUSE_REP_INT32] = widen_i32,
	[FUSE_REP_INT64] = widen_i64,		[FUSE_REP_FLOAT4] = widen_f4,
	[FUSE_REP_FLOAT8] = widen_f8,		[FUSE_REP_DECIMAL64] = widen_i64,
	[FUSE_REP_DECIMAL128] = widen_i128, [FUSE_REP_BYTES] = widen_bytes,
};

#ifdef __x86_64__

/* The same for integers, compiled for processors that can compare them in vectors. */
static __attribute__((target("avx2"), flatten)) void
widen_integers_avx2(ParquetStats *stats, ParquetType type, const void *values, int count)
{
	if (type == PARQUET_INT32)
		widen_i32(stats, values, count);
	else
		widen_i64(stats, values, count);
}

#endif /* __x86_64__ */

void
parquet_stats_add(ParquetStats *stats, const ParquetField *field, const void *values, int count)
{
	if (count == 0)
		return;
#ifdef __x86_64__
	if ((field->type == PARQUET_INT32 || field->type == PARQUET_INT64) &&
		__builtin_cpu_supports("avx2"))
	{
		widen_integers_avx2(stats, field->type, values, count);
		return;
	}
#endif
	widen_bounds[parquet_field_rep(field)](stats, values, count);
}

void
parquet_stats_merge(ParquetStats *stats, const ParquetField *field, const ParquetStats *part)
{
	stats->null_count += part->null_count;
	stats->has_nan |= part->has_nan;
	if (part->has_min)
	{
		parquet_stats_add(stats, field, &part->min, 1);
		parquet_stats_add(stats, field, &part->max, 1);
	}
}

/* Points a bound at a copy of its first bytes, in whole characters.  False if it lost some. */
static bool
copy_prefix(FuseBytes *bound, bool utf8)
{
	uint32 len = Min(bound->len, PARQUET_MAX_BOUND_BYTES);
	bool exact = len == bound->len;

	while (!exact && utf8 && len > 0 && IS_UTF8_CONTINUATION(bound->data[len]))
		len--;
	bound->data = memcpy(palloc(len), bound->data, len);
	bound->len = len;
	return exact;
}

/*
 * Turns a copied prefix into something above every value that starts with it, by raising the last
 * byte that can be raised and ending there.  UTF-8 stays valid if that byte ends a character and
 * remains in its class.  False if there is no such byte.
 */
static bool
raise_prefix(FuseBytes *bound, bool utf8)
{
	uint8 *bytes = (uint8 *) unconstify(char *, bound->data);

	while (bound->len > 0)
	{
		uint8 *last = &bytes[bound->len - 1];

		if (*last < (!utf8 ? 0xFF : IS_UTF8_CONTINUATION(*last) ? 0xBF : 0x7F))
		{
			(*last)++;
			return true;
		}
		do
			bound->len--;
		while (utf8 && bound->len > 0 && IS_UTF8_CONTINUATION(bytes[bound->len]));
	}
	return false;
}

void
parquet_stats_finish(ParquetStats *stats, const ParquetField *field)
{
	bool utf8 = field->type == PARQUET_BYTE_ARRAY && field->logical != PARQUET_LOGICAL_NONE;

	/* Other readers expect a fixed-length bound to have that length, so it can't be cut. */
	if (field->type_length > PARQUET_MAX_BOUND_BYTES)
		stats->has_min = stats->has_max = false;

	stats->min_exact = stats->max_exact = stats->has_min;
	if (!stats->has_min || parquet_field_rep(field) != FUSE_REP_BYTES)
		return;

	stats->min_exact = copy_prefix(&stats->min.bytes, utf8);
	stats->max_exact = copy_prefix(&stats->max.bytes, utf8);
	if (!stats->max_exact)
		stats->has_max = raise_prefix(&stats->max.bytes, utf8);
}

/* Writes a bound: as PLAIN would, but with no length before a byte array. */
void
parquet_put_bound(ThriftWriter *writer, int id, const ParquetField *field,
				  const ParquetValue *bound)
{
	FuseRep rep = parquet_field_rep(field);
	ParquetValue copy = *bound;

	if (rep == FUSE_REP_DECIMAL128)
		parquet_swap_decimal(bound, &copy);
	thrift_put_binary(writer, id,
					  rep == FUSE_REP_BYTES
						  ? bound->bytes
						  : (FuseBytes){(const char *) &copy, parquet_value_size(field)});
}

bool
parquet_get_bound(FuseBytes stored, const ParquetField *field, ParquetValue *bound)
{
	FuseRep rep = parquet_field_rep(field);

	if (rep == FUSE_REP_BYTES)
	{
		bound->bytes = stored;
		return field->type == PARQUET_BYTE_ARRAY || stored.len == field->type_length;
	}

	if (stored.len != parquet_value_size(field))
		parquet_corrupt("A bound has the wrong length for its type.");
	if (rep == FUSE_REP_DECIMAL128)
		parquet_swap_decimal(stored.data, bound);
	else
		memcpy(bound, stored.data, stored.len);

	return !(rep == FUSE_REP_BOOL && bound->boolean > 1) &&
		   !(rep == FUSE_REP_FLOAT4 && isnan(bound->f4)) &&
		   !(rep == FUSE_REP_FLOAT8 && isnan(bound->f8));
}

void
parquet_put_statistics(ParquetBuffer *out, const ParquetField *field, const ParquetStats *stats)
{
	ThriftWriter writer;

	thrift_begin(&writer, out);
	thrift_put_i64(&writer, STATISTICS_NULL_COUNT, stats->null_count);

	/* Readers that rank NaN above all else would be misled by bounds that leave it out. */
	if (stats->has_min && stats->has_max && !stats->has_nan)
	{
		parquet_put_bound(&writer, STATISTICS_MAX, field, &stats->max);
		parquet_put_bound(&writer, STATISTICS_MIN, field, &stats->min);
		thrift_put_bool(&writer, STATISTICS_MAX_EXACT, stats->max_exact);
		thrift_put_bool(&writer, STATISTICS_MIN_EXACT, stats->min_exact);
	}
	thrift_end_struct(&writer);
}

void
parquet_get_statistics(FuseBytes encoded, const ParquetField *field, int32 row_count,
					   ParquetStats *stats)
{
	ParquetInput in;
	ThriftStruct stored;

	*stats = (ParquetStats){.null_count = -1};
	if (encoded.len == 0)
		return;

	in = parquet_input(encoded.data, encoded.len);
	thrift_take_struct(&in, &stored);
	stats->null_count = thrift_int_or(&stored, STATISTICS_NULL_COUNT, 0, row_count, -1);
	stats->all_null = stats->null_count == row_count;
	stats->has_min = thrift_has(&stored, STATISTICS_MIN) &&
					 parquet_get_bound(thrift_binary(&stored, STATISTICS_MIN), field, &stats->min);
	stats->has_max = thrift_has(&stored, STATISTICS_MAX) &&
					 parquet_get_bound(thrift_binary(&stored, STATISTICS_MAX), field, &stats->max);
	stats->min_exact = stats->has_min && thrift_bool_or(&stored, STATISTICS_MIN_EXACT, false);
	stats->max_exact = stats->has_max && thrift_bool_or(&stored, STATISTICS_MAX_EXACT, false);
}
