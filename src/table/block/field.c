/*
 * field.c
 *		Chooses the Parquet field for each PostgreSQL type, and converts values to it and back.
 *
 * src/format/column-types.md specifies the mapping.
 */
#include "postgres.h"

#include "datatype/timestamp.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "compat.h"
#include "table/block/field.h"
#include "vector/decimal.h"
#include "vector/type.h"

/* From Parquet's epoch to PostgreSQL's. */
#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)
#define EPOCH_USECS (EPOCH_DAYS * USECS_PER_DAY)

/* clang-format off */
#define FIELD(physical, annotation, ...) \
	{.type = PARQUET_##physical, .logical = PARQUET_LOGICAL_##annotation, __VA_ARGS__}

static const struct
{
	Oid type; /* InvalidOid for all other types */
	ParquetField field;
} first_choices[] = {
	{INT4OID, FIELD(INT32, INTEGER, .bit_width = 32)},
	{INT8OID, FIELD(INT64, INTEGER, .bit_width = 64)},
	{INT2OID, FIELD(INT32, INTEGER, .bit_width = 16)},
	{BOOLOID, FIELD(BOOLEAN, NONE,)},
	{FLOAT4OID, FIELD(FLOAT, NONE,)},
	{FLOAT8OID, FIELD(DOUBLE, NONE,)},
	{NUMERICOID, FIELD(INT64, DECIMAL,)},
	{DATEOID, FIELD(INT32, DATE,)},
	{TIMESTAMPOID, FIELD(INT64, TIMESTAMP,)},
	{TIMESTAMPTZOID, FIELD(INT64, TIMESTAMP, .adjusted_to_utc = true)},
	{TIMEOID, FIELD(INT64, TIME,)},
	{TEXTOID, FIELD(BYTE_ARRAY, STRING,)},
	{VARCHAROID, FIELD(BYTE_ARRAY, STRING,)},
	{BPCHAROID, FIELD(BYTE_ARRAY, STRING,)},
	{BYTEAOID, FIELD(BYTE_ARRAY, NONE,)},
	{UUIDOID, FIELD(FIXED_LEN_BYTE_ARRAY, UUID, .type_length = UUID_LEN)},
	{JSONOID, FIELD(BYTE_ARRAY, JSON,)},
	{XMLOID, FIELD(BYTE_ARRAY, STRING,)},
	{InvalidOid, FIELD(BYTE_ARRAY, NONE,)},
};
/* clang-format on */

ParquetField
fuse_type_field(Oid type)
{
	Oid known = fuse_column_type(type)->type;
	int i = 0;

	while (first_choices[i].type != known)
		i++;
	return first_choices[i].field;
}

/* Guesses a numeric column's scale, and starts with 64 bits, which scan fastest. */
static void
choose_decimal(ParquetField *field, Form_pg_attribute attr, const FuseBytes *sample)
{
	int32 typmod = attr->atttypmod;
	int digits = FUSE_DECIMAL64_DIGITS;
	int scale = 0;
	int128 value;

	getBaseTypeAndTypmod(attr->atttypid, &typmod);
	if (fuse_numeric_digits(typmod, &digits, &scale))
		digits = Min(digits, FUSE_DECIMAL64_DIGITS);
	else if (sample != NULL && !fuse_decimal_from_numeric(*sample, &value, &scale))
		scale = PG_INT32_MAX;

	field->scale = scale;
	field->precision = Max(digits, scale);
	if (scale > FUSE_DECIMAL128_DIGITS)
		fuse_field_widen(field, FUSE_REP_BYTES);
	else if (scale > FUSE_DECIMAL64_DIGITS)
		fuse_field_widen(field, FUSE_REP_DECIMAL128);
}

ParquetField
fuse_field_choose(Form_pg_attribute attr, const FuseBytes *sample)
{
	ParquetField field = fuse_type_field(attr->atttypid);

	if (field.logical == PARQUET_LOGICAL_DECIMAL)
		choose_decimal(&field, attr, sample);
	else if (field.type == PARQUET_BYTE_ARRAY && attr->attlen > 0)
	{
		field.type = PARQUET_FIXED_LEN_BYTE_ARRAY;
		field.type_length = attr->attlen;
	}
	return field;
}

void
fuse_field_widen(ParquetField *field, FuseRep needed)
{
	ParquetField wider = {.name = field->name, .field_id = field->field_id, .type = field->type};

	if (field->logical == PARQUET_LOGICAL_DECIMAL)
	{
		if (needed == FUSE_REP_BYTES || field->type != PARQUET_INT64)
			wider.type = PARQUET_BYTE_ARRAY;
		else
		{
			wider.type = PARQUET_FIXED_LEN_BYTE_ARRAY;
			wider.type_length = sizeof(int128);
			wider.logical = PARQUET_LOGICAL_DECIMAL;
			wider.precision = FUSE_DECIMAL128_DIGITS;
			wider.scale = field->scale;
		}
	}
	*field = wider;
}

/* Adds "shift" to each value; false if any was outside [low, high]. */
static bool
shift_int64(int64 *values, int count, int64 low, int64 high, int64 shift)
{
	bool fits = true;

	for (int i = 0; i < count; i++)
	{
		fits &= values[i] >= low && values[i] <= high;
		values[i] = (int64) ((uint64) values[i] + (uint64) shift);
	}
	return fits;
}

/* Moves dates to Parquet's epoch, where every finite one fits. */
static bool
store_dates(int32 *values, int count)
{
	bool fits = true;

	for (int i = 0; i < count; i++)
	{
		fits &= IS_VALID_DATE(values[i]);
		values[i] = (int32) ((uint32) values[i] + EPOCH_DAYS);
	}
	return fits;
}

/* Whether strings in the database's encoding mean the same in UTF-8. */
static bool
strings_are_utf8(const FuseBytes *values, int count)
{
	int encoding = GetDatabaseEncoding();

	if (encoding == PG_UTF8)
		return true;
	for (int i = 0; i < count; i++)
	{
		const FuseBytes *value = &values[i];
		char bits = 0;

		for (uint32 j = 0; j < value->len; j++)
			bits |= value->data[j];
		if (IS_HIGHBIT_SET(bits) &&
			(encoding != PG_SQL_ASCII || !pg_verify_mbstr(PG_UTF8, value->data, value->len, true)))
			return false;
	}
	return true;
}

bool
fuse_field_store(const ParquetField *field, void *values, int count)
{
	switch (field->logical)
	{
		case PARQUET_LOGICAL_DATE:
			return store_dates(values, count);
		case PARQUET_LOGICAL_TIMESTAMP:
			/* Stay short of the largest integer, which some readers take for infinity. */
			return shift_int64(values, count, MIN_TIMESTAMP, PG_INT64_MAX - EPOCH_USECS - 1,
							   EPOCH_USECS);
		case PARQUET_LOGICAL_TIME:
			return shift_int64(values, count, 0, USECS_PER_DAY - 1, 0);
		case PARQUET_LOGICAL_DECIMAL:
			if (field->type == PARQUET_INT64)
			{
				int64 largest = (int64) fuse_powers_of_ten[field->precision] - 1;

				return shift_int64(values, count, -largest, largest, 0);
			}
			return true;
		case PARQUET_LOGICAL_STRING:
		case PARQUET_LOGICAL_JSON:
			return strings_are_utf8(values, count);
		default:
			return true;
	}
}

bool
fuse_field_holds_all(const ParquetField *field)
{
	switch (field->logical)
	{
		case PARQUET_LOGICAL_DATE:
		case PARQUET_LOGICAL_TIMESTAMP:
		case PARQUET_LOGICAL_TIME:
		case PARQUET_LOGICAL_DECIMAL:
			return false;
		case PARQUET_LOGICAL_STRING:
		case PARQUET_LOGICAL_JSON:
			return GetDatabaseEncoding() == PG_UTF8;
		default:
			return true;
	}
}

/* Moves dates to PostgreSQL's epoch. */
static void
load_dates(void *values, int count)
{
	for (int i = 0; i < count; i++)
		((uint32 *) values)[i] -= EPOCH_DAYS;
}

/* Moves timestamps to PostgreSQL's epoch. */
static void
load_timestamps(void *values, int count)
{
	for (int i = 0; i < count; i++)
		((uint64 *) values)[i] -= EPOCH_USECS;
}

ParquetConvert
fuse_field_loader(const ParquetField *field)
{
	if (field->logical == PARQUET_LOGICAL_DATE && field->type == PARQUET_INT32)
		return load_dates;
	if (field->logical == PARQUET_LOGICAL_TIMESTAMP && field->type == PARQUET_INT64)
		return load_timestamps;
	return NULL;
}

/* A change of type without a rewrite keeps the length of Datums, and the way they are passed. */
bool
fuse_field_matches(const ParquetField *field, Form_pg_attribute attr)
{
	if (field->logical == PARQUET_LOGICAL_DECIMAL)
		return attr->attlen == -1 && field->scale >= 0 && field->scale <= FUSE_DECIMAL128_DIGITS &&
			   parquet_field_rep(field) ==
				   (field->type == PARQUET_INT64 ? FUSE_REP_DECIMAL64 : FUSE_REP_DECIMAL128);

	switch (field->type)
	{
		case PARQUET_BOOLEAN:
			return attr->attbyval && attr->attlen == 1;
		case PARQUET_INT32:
		case PARQUET_FLOAT:
			return attr->attbyval && attr->attlen == (field->bit_width == 16 ? 2 : 4);
		case PARQUET_INT64:
		case PARQUET_DOUBLE:
			return attr->attbyval && attr->attlen == 8;
		case PARQUET_BYTE_ARRAY:
			return attr->attlen == -1;
		case PARQUET_FIXED_LEN_BYTE_ARRAY:
			return attr->attlen == field->type_length;
		case PARQUET_INT96:
			break;
	}
	return false;
}
