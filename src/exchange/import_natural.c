/*
 * import_natural.c
 *		The natural type of a foreign Parquet column, and the reading of its values as that type.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "compat.h"
#include "exchange/import_natural.h"
#include "vector/decimal.h"

#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

/* Raises the error for a number that its Parquet type, or ours, doesn't allow. */
static void
report_range(int sqlstate, const char *what, int64 value)
{
	ereport(ERROR, (errcode(sqlstate), errmsg("%s out of range", what),
					errdetail("The file has the number %lld.", (long long) value)));
}

/* BOOLEAN. */
static Datum
read_bool(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return BoolGetDatum(((const uint8 *) values)[i] != 0);
}

/* INT32. */
static Datum
read_int32(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return Int32GetDatum(((const int32 *) values)[i]);
}

/* INT32 that claims to fit a smallint. */
static Datum
read_int16(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	int32 value = ((const int32 *) values)[i];

	if (value < PG_INT16_MIN || value > PG_INT16_MAX)
		report_range(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "smallint", value);
	return Int16GetDatum((int16) value);
}

/* Unsigned INT32. */
static Datum
read_uint32(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return Int64GetDatum(((const uint32 *) values)[i]);
}

/* INT64. */
static Datum
read_int64(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return Int64GetDatum(((const int64 *) values)[i]);
}

/* Unsigned INT64. */
static Datum
read_uint64(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return fuse_decimal_to_numeric(((const uint64 *) values)[i], 0);
}

/* FLOAT and FLOAT16. */
static Datum
read_float4(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return Float4GetDatum(((const float4 *) values)[i]);
}

/* DOUBLE. */
static Datum
read_float8(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return Float8GetDatum(((const float8 *) values)[i]);
}

/* Raises the error for a decimal that has more digits than its column's type. */
static void
report_precision(const ParquetField *field)
{
	ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("value does not fit the file's own type DECIMAL(%d,%d)",
						   field->precision, field->scale)));
}

/* DECIMAL of up to 38 digits.  The check of its precision saves a cast to the same typmod. */
static Datum
read_decimal(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	int128 limit = fuse_powers_of_ten[column->field.precision];
	int128 value = column->rep == FUSE_REP_DECIMAL64 ? ((const int64 *) values)[i]
													 : ((const int128 *) values)[i];

	if (value >= limit || value <= -limit)
		report_precision(&column->field);
	return fuse_decimal_to_numeric(value, column->field.scale);
}

/* A longer DECIMAL: big-endian two's complement. */
static Datum
read_long_decimal(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	FuseBytes bytes = ((const FuseBytes *) values)[i];
	Datum base = fuse_decimal_to_numeric(256, 0);
	Datum sum = fuse_decimal_to_numeric(bytes.len > 0 ? (int8) bytes.data[0] : 0, 0);
	Datum unit =
		DirectFunctionCall3(numeric_in, CStringGetDatum(psprintf("1e-%d", column->field.scale)),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

	/* The work is quadratic, and a byte holds more than two digits. */
	if (bytes.len > NUMERIC_MAX_PRECISION / 2)
		report_precision(&column->field);
	for (uint32 at = 1; at < bytes.len; at++)
		sum = DirectFunctionCall2(numeric_add, DirectFunctionCall2(numeric_mul, sum, base),
								  fuse_decimal_to_numeric((uint8) bytes.data[at], 0));
	return DirectFunctionCall2(numeric_mul, sum, unit);
}

/* DATE.  DuckDB writes the ends of the range for the infinities. */
static Datum
read_date(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	int64 days = ((const int32 *) values)[i];

	if (days == PG_INT32_MAX)
		return DateADTGetDatum(DATEVAL_NOEND);
	if (days <= -PG_INT32_MAX)
		return DateADTGetDatum(DATEVAL_NOBEGIN);
	if (!IS_VALID_DATE(days - EPOCH_DAYS))
		report_range(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "date", days);
	return DateADTGetDatum((DateADT) (days - EPOCH_DAYS));
}

/* False on overflow.  Nanoseconds are rounded down, so no value moves into the next day. */
static inline bool
to_microseconds(int64 value, ParquetTimeUnit unit, int64 *result)
{
	if (unit == PARQUET_MILLIS)
		return !pg_mul_s64_overflow(value, 1000, result);
	*result = unit == PARQUET_NANOS ? value / 1000 - (value % 1000 < 0) : value;
	return true;
}

/* TIME. */
static Datum
read_time(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	int64 value =
		column->rep == FUSE_REP_INT32 ? ((const int32 *) values)[i] : ((const int64 *) values)[i];
	TimeADT time;

	if (!to_microseconds(value, column->field.unit, &time) || time < 0 || time > USECS_PER_DAY)
		report_range(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "time", value);
	return TimeADTGetDatum(time);
}

/* TIME in UTC. */
static Datum
read_timetz(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	TimeTzADT *time = palloc0(sizeof(TimeTzADT));

	time->time = DatumGetTimeADT(read_time(column, values, i));
	return TimeTzADTPGetDatum(time);
}

/* TIMESTAMP and INT96, with infinities as for DATE.  In nanoseconds those are ordinary years. */
static Datum
read_timestamp(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	int64 value = ((const int64 *) values)[i];
	Timestamp timestamp = 0;

	if (column->field.unit != PARQUET_NANOS && (value == PG_INT64_MAX || value <= -PG_INT64_MAX))
		return TimestampGetDatum(value > 0 ? DT_NOEND : DT_NOBEGIN);
	if (!to_microseconds(value, column->field.unit, &timestamp) ||
		pg_sub_s64_overflow(timestamp, EPOCH_DAYS * USECS_PER_DAY, &timestamp) ||
		!IS_VALID_TIMESTAMP(timestamp))
		report_range(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "timestamp", value);
	return TimestampGetDatum(timestamp);
}

/* INTERVAL: months, days and milliseconds, unsigned and little-endian. */
static Datum
read_interval(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	const uint8 *at = (const uint8 *) ((const FuseBytes *) values)[i].data;
	Interval *interval = palloc(sizeof(Interval));
	int64 parts[3];

	for (int part = 0; part < lengthof(parts); part++, at += sizeof(uint32))
		parts[part] = at[0] | at[1] << 8 | at[2] << 16 | (int64) at[3] << 24;
	if (Max(parts[0], parts[1]) > PG_INT32_MAX)
		report_range(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "interval", Max(parts[0], parts[1]));
	*interval =
		(Interval){.month = (int32) parts[0], .day = (int32) parts[1], .time = parts[2] * 1000};
	return IntervalPGetDatum(interval);
}

/* UUID. */
static Datum
read_uuid(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return PointerGetDatum(
		memcpy(palloc(UUID_LEN), ((const FuseBytes *) values)[i].data, UUID_LEN));
}

/* Bytes as they are. */
static Datum
read_bytea(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	FuseBytes bytes = ((const FuseBytes *) values)[i];

	return PointerGetDatum(cstring_to_text_with_len(bytes.data, (int) bytes.len));
}

/* Checks that a string is UTF-8 without NUL, and converts it to the server's encoding. */
static inline FuseBytes
to_server_encoding(FuseBytes string)
{
	const char *converted;

	/* pg_any_to_server() would let anything into a SQL_ASCII database. */
	if (GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII)
	{
		(void) pg_verify_mbstr(PG_UTF8, string.data, (int) string.len, false);
		return string;
	}
	converted = pg_any_to_server(string.data, (int) string.len, PG_UTF8);
	return converted == string.data ? string : (FuseBytes){converted, strlen(converted)};
}

/* A string, as text. */
static Datum
read_text(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	FuseBytes string = to_server_encoding(((const FuseBytes *) values)[i]);

	return PointerGetDatum(cstring_to_text_with_len(string.data, (int) string.len));
}

/* A string, for an input function. */
static Datum
read_cstring(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	FuseBytes string = to_server_encoding(((const FuseBytes *) values)[i]);

	return CStringGetDatum(pnstrdup(string.data, string.len));
}

/* The natural type of a string. */
static ImportType
string_type(Oid target)
{
	if (target == TEXTOID)
		return (ImportType){TEXTOID, read_text};
	return (ImportType){CSTRINGOID, read_cstring};
}

/* The natural type of a column with no logical type that we know. */
static ImportType
physical_type(const ParquetForeignColumn *column, Oid target)
{
	switch (column->rep)
	{
		case FUSE_REP_BOOL:
			return (ImportType){BOOLOID, read_bool};
		case FUSE_REP_INT32:
			return (ImportType){INT4OID, read_int32};
		case FUSE_REP_INT64:
			return (ImportType){INT8OID, read_int64};
		case FUSE_REP_FLOAT4:
			return (ImportType){FLOAT4OID, read_float4};
		case FUSE_REP_FLOAT8:
			return (ImportType){FLOAT8OID, read_float8};
		default:
			Assert(column->rep == FUSE_REP_BYTES);
			break;
	}
	if (target == UUIDOID && column->field.type == PARQUET_FIXED_LEN_BYTE_ARRAY &&
		column->field.type_length == UUID_LEN)
		return (ImportType){UUIDOID, read_uuid};

	/* Older writers, Impala among them, don't mark their strings. */
	if (target != BYTEAOID && column->field.logical == PARQUET_LOGICAL_NONE)
		return string_type(target);
	return (ImportType){BYTEAOID, read_bytea};
}

/* The natural type of an INTEGER. */
static ImportType
integer_type(const ParquetForeignColumn *column)
{
	const ParquetField *field = &column->field;

	if (column->rep == FUSE_REP_INT64)
		return field->is_unsigned ? (ImportType){NUMERICOID, read_uint64}
								  : (ImportType){INT8OID, read_int64};
	if (field->bit_width <= (field->is_unsigned ? 8 : 16))
		return (ImportType){INT2OID, read_int16};
	if (field->is_unsigned && field->bit_width > 16)
		return (ImportType){INT8OID, read_uint32};
	return (ImportType){INT4OID, read_int32};
}

/* Goes by the logical type, or else the physical one. */
ImportType
import_natural_type(const ParquetForeignColumn *column, Oid target)
{
	const ParquetField *field = &column->field;

	switch (field->logical)
	{
		case PARQUET_LOGICAL_STRING:
		case PARQUET_LOGICAL_ENUM:
		case PARQUET_LOGICAL_JSON:
			return string_type(target);
		case PARQUET_LOGICAL_NULL:
			return (ImportType){CSTRINGOID, NULL};
		case PARQUET_LOGICAL_INTEGER:
			return integer_type(column);
		case PARQUET_LOGICAL_DECIMAL:
			return (ImportType){NUMERICOID,
								column->rep == FUSE_REP_BYTES ? read_long_decimal : read_decimal};
		case PARQUET_LOGICAL_DATE:
			return (ImportType){DATEOID, read_date};
		case PARQUET_LOGICAL_TIME:
			if (field->adjusted_to_utc && target == TIMETZOID)
				return (ImportType){TIMETZOID, read_timetz};
			return (ImportType){TIMEOID, read_time};
		case PARQUET_LOGICAL_TIMESTAMP:
			/* INT96 doesn't say which it is, so it is never shifted by the session's time zone. */
			if (field->type == PARQUET_INT96 ? target == TIMESTAMPTZOID : field->adjusted_to_utc)
				return (ImportType){TIMESTAMPTZOID, read_timestamp};
			return (ImportType){TIMESTAMPOID, read_timestamp};
		case PARQUET_LOGICAL_INTERVAL:
			return (ImportType){INTERVALOID, read_interval};
		case PARQUET_LOGICAL_UUID:
			return (ImportType){UUIDOID, read_uuid};
		default:
			return physical_type(column, target);
	}
}
