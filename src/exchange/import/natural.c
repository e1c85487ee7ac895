/*
 * natural.c
 *		Each column of a foreign Parquet file has a natural type, the PostgreSQL type that holds all
 *		of its values.  This file chooses that type, and has a function that checks and reads each
 *		kind of value.
 *
 * Some of PostgreSQL's assignment casts change a value without a word: they round 1.5 to an
 * integer, keep six digits of a real, or drop a timestamp's time of day.  For those targets a value
 * is read as its text instead, which the type's input function takes or refuses, or is checked
 * here.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "compat.h"
#include "exchange/import/natural.h"
#include "vector/decimal.h"

#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

/* From 1582-10-15 and from 1900-01-01 on, all writers agree on dates and on timestamps. */
#define FIRST_AGREED_DATE (-152384)
#define FIRST_AGREED_TIMESTAMP (-36524 * USECS_PER_DAY)

/* Raises the error for a number that its Parquet type, or ours, doesn't allow. */
static void
report_range(int sqlstate, const char *what, int64 value)
{
	ereport(ERROR, (errcode(sqlstate), errmsg("%s out of range", what),
					errdetail("The file has the number %lld.", (long long) value)));
}

static Datum
read_bool(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return BoolGetDatum(((const uint8 *) values)[i] != 0);
}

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

static Datum
read_float4(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return Float4GetDatum(((const float4 *) values)[i]);
}

static Datum
read_float8(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	return Float8GetDatum(((const float8 *) values)[i]);
}

/* FLOAT, FLOAT16 and DOUBLE, as the shortest text that reads back as the same value. */
static Datum
read_float_text(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	if (column->rep == FUSE_REP_FLOAT4)
		return CStringGetDatum(float_to_shortest_decimal(((const float4 *) values)[i]));
	return CStringGetDatum(double_to_shortest_decimal(((const float8 *) values)[i]));
}

/*
 * For an integer, writes out the exponent of a shortest text such as 1e+06.  That of the FLOAT 2^30
 * stands for 1073741800, and nothing tells which was meant, so it stays and is refused as from CSV.
 */
static Datum
read_float_digits(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	float8 value = column->rep == FUSE_REP_FLOAT4 ? ((const float4 *) values)[i]
												  : ((const float8 *) values)[i];
	Datum shortest = read_float_text(column, values, i);
	Datum written_out;

	if (strstr(DatumGetCString(shortest), "e+") == NULL)
		return shortest;
	written_out = DirectFunctionCall1(
		numeric_out,
		DirectFunctionCall3(numeric_in, shortest, ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	return strcmp(DatumGetCString(written_out), psprintf("%.0f", value)) == 0 ? written_out
																			  : shortest;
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

/* Any DECIMAL as text, in which 2.00 is 2. */
static Datum
read_decimal_digits(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	Datum value = column->rep == FUSE_REP_BYTES ? read_long_decimal(column, values, i)
												: read_decimal(column, values, i);

	return DirectFunctionCall1(numeric_out, DirectFunctionCall1(numeric_trim_scale, value));
}

static void
report_doubtful_calendar(const char *value)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot import a %s from a file in Spark's legacy calendar", value),
			 errdetail("Its value depends on the calendar and the time zone rules of the writer."),
			 errhint("Write the file again with Spark 3.1 or later, and with "
					 "spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite "
					 "set to CORRECTED.")));
}

/*
 * Our date for the year, month and day that the Julian calendar gives to a day before the reform.
 */
static DateADT
from_julian_calendar(DateADT date)
{
	/* Years start on March 1 here, so that every fourth simply ends a day later. */
	int days = date + POSTGRES_EPOCH_JDATE + 32082;
	int years = (4 * days + 3) / 1461;
	int day_of_year = days - 1461 * years / 4;
	int months = (5 * day_of_year + 2) / 153;
	int year = years - 4800 + months / 10;
	int month = (months + 2) % MONTHS_PER_YEAR + 1;
	int day = day_of_year - (153 * months + 2) / 5 + 1;

	if (day > day_tab[isleap(year)][month - 1])
		ereport(ERROR,
				(errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				 errmsg("February 29 of the year %d exists only in the Julian calendar", year),
				 errdetail("The file is in Spark's legacy calendar.")));
	return date2j(year, month, day) - POSTGRES_EPOCH_JDATE;
}

/* DATE.  DuckDB writes the ends of the range for the infinities. */
static Datum
read_date(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	int64 days = ((const int32 *) values)[i];
	DateADT date;

	if (days == PG_INT32_MAX)
		return DateADTGetDatum(DATEVAL_NOEND);
	if (days <= -PG_INT32_MAX)
		return DateADTGetDatum(DATEVAL_NOBEGIN);
	if (!IS_VALID_DATE(days - EPOCH_DAYS))
		report_range(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "date", days);
	date = (DateADT) (days - EPOCH_DAYS);
	if (column->calendar == PARQUET_GREGORIAN || date >= FIRST_AGREED_DATE)
		return DateADTGetDatum(date);
	if (column->calendar == PARQUET_DOUBTFUL)
		report_doubtful_calendar("date before 1582-10-15");
	return DateADTGetDatum(from_julian_calendar(date));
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

/* The timestamp that a writer with another calendar meant by one before 1900. */
static Timestamp
from_legacy_timestamp(ParquetCalendar calendar, Timestamp timestamp)
{
	DateADT date = (DateADT) (timestamp / USECS_PER_DAY - (timestamp % USECS_PER_DAY < 0));

	if (calendar == PARQUET_DOUBTFUL)
		report_doubtful_calendar("timestamp before 1900");
	if (date >= FIRST_AGREED_DATE)
		return timestamp;
	return timestamp + (from_julian_calendar(date) - date) * USECS_PER_DAY;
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
	if (column->calendar != PARQUET_GREGORIAN && timestamp < FIRST_AGREED_TIMESTAMP)
		timestamp = from_legacy_timestamp(column->calendar, timestamp);
	return TimestampGetDatum(timestamp);
}

/* A timestamp at midnight, which is how pandas writes a date. */
static Datum
read_midnight(const ParquetForeignColumn *column, const void *values, uint32 i)
{
	bool zoned = column->field.type != PARQUET_INT96 && column->field.adjusted_to_utc;
	Datum local = read_timestamp(column, values, i);

	if (zoned)
		local = DirectFunctionCall1(timestamptz_timestamp, local);
	if (!TIMESTAMP_NOT_FINITE(DatumGetTimestamp(local)) &&
		DatumGetTimestamp(local) % USECS_PER_DAY != 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_DATETIME_FORMAT),
						errmsg("timestamp \"%s\" has a time of day, which a date cannot hold",
							   DatumGetCString(DirectFunctionCall1(timestamp_out, local))),
						zoned ? errdetail("That is the time in the session's time zone.") : 0,
						errhint("Import into a timestamp column, and cast it from there.")));
	return DirectFunctionCall1(timestamp_date, local);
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

static ImportType
string_type(Oid target)
{
	if (target == TEXTOID)
		return (ImportType){TEXTOID, read_text};
	return (ImportType){CSTRINGOID, read_cstring};
}

static bool
is_integer_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* The cast of a float to a string would follow extra_float_digits, and could lose digits too. */
static ImportType
float_type(const ParquetForeignColumn *column, Oid target)
{
	char category;
	bool preferred;

	get_type_category_preferred(target, &category, &preferred);
	if (is_integer_type(target))
		return (ImportType){CSTRINGOID, read_float_digits};
	if (target == NUMERICOID || category == TYPCATEGORY_STRING)
		return (ImportType){CSTRINGOID, read_float_text};
	if (column->rep == FUSE_REP_FLOAT4)
		return (ImportType){FLOAT4OID, read_float4};
	return (ImportType){FLOAT8OID, read_float8};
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
		case FUSE_REP_FLOAT8:
			return float_type(column, target);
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
			if (field->scale > 0 && is_integer_type(target))
				return (ImportType){CSTRINGOID, read_decimal_digits};
			return (ImportType){NUMERICOID,
								column->rep == FUSE_REP_BYTES ? read_long_decimal : read_decimal};
		case PARQUET_LOGICAL_DATE:
			return (ImportType){DATEOID, read_date};
		case PARQUET_LOGICAL_TIME:
			if (field->adjusted_to_utc && target == TIMETZOID)
				return (ImportType){TIMETZOID, read_timetz};
			return (ImportType){TIMEOID, read_time};
		case PARQUET_LOGICAL_TIMESTAMP:
			if (target == DATEOID)
				return (ImportType){DATEOID, read_midnight};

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

const Oid import_natural_types[] = {BOOLOID,	  INT2OID,		  INT4OID,	   INT8OID, FLOAT4OID,
									FLOAT8OID,	  NUMERICOID,	  DATEOID,	   TIMEOID, TIMETZOID,
									TIMESTAMPOID, TIMESTAMPTZOID, INTERVALOID, UUIDOID, BYTEAOID,
									TEXTOID,	  InvalidOid};

/* ---- Vectors that need no conversion ---- */

static bool
check_nothing(const ParquetForeignColumn *column, const void *values, const uint8 *nulls, int count,
			  int32 typmod)
{
	return true;
}

static bool
check_decimals(const ParquetForeignColumn *column, const void *values, const uint8 *nulls,
			   int count, int32 typmod)
{
	bool is_short = column->rep == FUSE_REP_DECIMAL64;
	int digits =
		Min(column->field.precision, is_short ? FUSE_DECIMAL64_DIGITS : FUSE_DECIMAL128_DIGITS);
	int128 limit = fuse_powers_of_ten[digits];

	for (int i = 0; i < count; i++)
	{
		int128 value = is_short ? ((const int64 *) values)[i] : ((const int128 *) values)[i];

		if ((value >= limit || value <= -limit) && (nulls == NULL || !nulls[i]))
			return false;
	}
	return column->field.scale <= digits;
}

/* Whether no byte is NUL or outside ASCII.  Subtracting 1 from a NUL sets its high bit. */
static inline bool
is_plain_ascii(FuseBytes string)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint64 seen = 0;
	uint64 word;

	if (string.len < sizeof(word))
	{
		for (uint32 i = 0; i < string.len; i++)
			seen |= (uint8) string.data[i] | (uint8) (string.data[i] - 1);
		return seen < HIGHBIT;
	}
	for (uint32 i = 0; i < string.len; i += sizeof(word))
	{
		memcpy(&word, string.data + Min(i, string.len - sizeof(word)), sizeof(word));
		seen |= word | (word - ones);
	}
	return (seen & ones * HIGHBIT) == 0;
}

/* A string has no more characters than bytes. */
static bool
check_strings(const ParquetForeignColumn *column, const void *values, const uint8 *nulls, int count,
			  int32 typmod)
{
	uint32 longest = typmod >= VARHDRSZ ? (uint32) (typmod - VARHDRSZ) : PG_UINT32_MAX;
	bool is_utf8 = GetDatabaseEncoding() == PG_UTF8;

	for (int i = 0; i < count; i++)
	{
		FuseBytes string = ((const FuseBytes *) values)[i];

		if (nulls != NULL && nulls[i])
			continue;
		if (string.len > longest ||
			!(is_plain_ascii(string) ||
			  (is_utf8 && pg_verify_mbstr(PG_UTF8, string.data, (int) string.len, true))))
			return false;
	}
	return true;
}

ImportCheck
import_natural_check(ImportType natural, Oid target)
{
	ImportReader read = natural.read;

	if (read == read_text || read == read_cstring)
		return target == TEXTOID || target == VARCHAROID ? check_strings : NULL;
	if (natural.type != target)
		return NULL;
	if (read == read_int32 || read == read_int64 || read == read_float4 || read == read_float8 ||
		read == read_uuid || read == read_bytea)
		return check_nothing;
	return read == read_decimal ? check_decimals : NULL;
}
