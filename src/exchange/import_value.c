/*
 * import_value.c
 *		From the values of a foreign Parquet column to Datums of a table's column.
 *
 * A value is first checked and made a Datum of its natural type, the one that holds every value of
 * the Parquet type.  An assignment cast or, for a string, an input function takes it from there.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "compat.h"
#include "exchange/import_value.h"
#include "vector/decimal.h"

#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

/* Makes a Datum of the natural type from values[i]. */
typedef Datum (*ValueReader)(const ParquetForeignColumn *column, const void *values, uint32 i);

typedef struct NaturalType
{
	Oid type;
	ValueReader read;
} NaturalType;

struct ImportConverter
{
	const ParquetForeignColumn *column;
	ValueReader read;

	/* At most one of these. */
	ExprState *cast; /* of a CaseTestExpr */
	FmgrInfo *input;

	Oid input_param;
	int32 typmod;
};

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
static NaturalType
string_type(Oid target)
{
	if (target == TEXTOID)
		return (NaturalType){TEXTOID, read_text};
	return (NaturalType){CSTRINGOID, read_cstring};
}

/* The natural type of a column with no logical type that we know. */
static NaturalType
physical_type(const ParquetForeignColumn *column, Oid target)
{
	switch (column->rep)
	{
		case FUSE_REP_BOOL:
			return (NaturalType){BOOLOID, read_bool};
		case FUSE_REP_INT32:
			return (NaturalType){INT4OID, read_int32};
		case FUSE_REP_INT64:
			return (NaturalType){INT8OID, read_int64};
		case FUSE_REP_FLOAT4:
			return (NaturalType){FLOAT4OID, read_float4};
		case FUSE_REP_FLOAT8:
			return (NaturalType){FLOAT8OID, read_float8};
		default:
			Assert(column->rep == FUSE_REP_BYTES);
			break;
	}
	if (target == UUIDOID && column->field.type == PARQUET_FIXED_LEN_BYTE_ARRAY &&
		column->field.type_length == UUID_LEN)
		return (NaturalType){UUIDOID, read_uuid};

	/* Older writers, Impala among them, don't mark their strings. */
	if (target != BYTEAOID && column->field.logical == PARQUET_LOGICAL_NONE)
		return string_type(target);
	return (NaturalType){BYTEAOID, read_bytea};
}

/* The natural type of an INTEGER. */
static NaturalType
integer_type(const ParquetForeignColumn *column)
{
	const ParquetField *field = &column->field;

	if (column->rep == FUSE_REP_INT64)
		return field->is_unsigned ? (NaturalType){NUMERICOID, read_uint64}
								  : (NaturalType){INT8OID, read_int64};
	if (field->bit_width <= (field->is_unsigned ? 8 : 16))
		return (NaturalType){INT2OID, read_int16};
	if (field->is_unsigned && field->bit_width > 16)
		return (NaturalType){INT8OID, read_uint32};
	return (NaturalType){INT4OID, read_int32};
}

/* The natural type of a column.  The target, a base type, decides what the file leaves open. */
static NaturalType
natural_type(const ParquetForeignColumn *column, Oid target)
{
	const ParquetField *field = &column->field;

	switch (field->logical)
	{
		case PARQUET_LOGICAL_STRING:
		case PARQUET_LOGICAL_ENUM:
		case PARQUET_LOGICAL_JSON:
			return string_type(target);
		case PARQUET_LOGICAL_NULL:
			return (NaturalType){CSTRINGOID, NULL};
		case PARQUET_LOGICAL_INTEGER:
			return integer_type(column);
		case PARQUET_LOGICAL_DECIMAL:
			return (NaturalType){NUMERICOID,
								 column->rep == FUSE_REP_BYTES ? read_long_decimal : read_decimal};
		case PARQUET_LOGICAL_DATE:
			return (NaturalType){DATEOID, read_date};
		case PARQUET_LOGICAL_TIME:
			if (field->adjusted_to_utc && target == TIMETZOID)
				return (NaturalType){TIMETZOID, read_timetz};
			return (NaturalType){TIMEOID, read_time};
		case PARQUET_LOGICAL_TIMESTAMP:
			/* INT96 doesn't say which it is, so it is never shifted by the session's time zone. */
			if (field->type == PARQUET_INT96 ? target == TIMESTAMPTZOID : field->adjusted_to_utc)
				return (NaturalType){TIMESTAMPTZOID, read_timestamp};
			return (NaturalType){TIMESTAMPOID, read_timestamp};
		case PARQUET_LOGICAL_INTERVAL:
			return (NaturalType){INTERVALOID, read_interval};
		case PARQUET_LOGICAL_UUID:
			return (NaturalType){UUIDOID, read_uuid};
		default:
			return physical_type(column, target);
	}
}

/* The typmod that the values of a natural type are known to satisfy. */
static int32
natural_typmod(const ParquetField *field, NaturalType natural)
{
	if (natural.read == read_decimal)
		return (field->precision << 16 | field->scale) + VARHDRSZ;
	return -1;
}

/* The assignment cast to a column; NULL if there is nothing to do. */
static ExprState *
make_cast(const ParquetField *field, NaturalType natural, Form_pg_attribute to)
{
	CaseTestExpr *value = makeNode(CaseTestExpr);
	Node *cast;

	value->typeId = natural.type;
	value->typeMod = natural_typmod(field, natural);
	value->collation = get_typcollation(natural.type);
	cast = coerce_to_target_type(NULL, (Node *) value, natural.type, to->atttypid, to->atttypmod,
								 COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (cast == NULL)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("column \"%s\" is of type %s but the file's column is of type %s",
							   NameStr(to->attname), format_type_be(to->atttypid),
							   format_type_be(natural.type)),
						errhint("Import into a column of that type, and cast it from there.")));
	while (IsA(cast, RelabelType))
		cast = (Node *) ((RelabelType *) cast)->arg;
	if (cast == (Node *) value)
		return NULL;
	assign_expr_collations(NULL, cast);
	return ExecInitExpr(expression_planner((Expr *) cast), NULL);
}

/* Chooses the way from a file's column to a table's. */
ImportConverter *
import_converter_make(const ParquetForeignColumn *from, Form_pg_attribute to)
{
	ImportConverter *converter = palloc0(sizeof(ImportConverter));
	NaturalType natural = natural_type(from, getBaseType(to->atttypid));

	if (natural.read == read_decimal && from->field.precision > FUSE_DECIMAL128_DIGITS)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("the file's column \"%s\" has more digits than an integer holds",
							   NameStr(to->attname))));
	converter->column = from;
	converter->read = natural.read;
	converter->typmod = to->atttypmod;
	if (natural.type == CSTRINGOID)
	{
		Oid function;

		getTypeInputInfo(to->atttypid, &function, &converter->input_param);
		converter->input = palloc(sizeof(FmgrInfo));
		fmgr_info(function, converter->input);
	}
	else
		converter->cast = make_cast(&from->field, natural, to);
	return converter;
}

/* Evaluates a cast. */
static Datum
apply_cast(ExprState *cast, Datum value, ExprContext *econtext, bool *isnull)
{
	econtext->caseValue_datum = value;
	econtext->caseValue_isNull = *isnull;
	return ExecEvalExpr(cast, econtext, isnull);
}

/* Converts one value. */
Datum
import_convert(ImportConverter *converter, const FuseVector *vector, int row, ExprContext *econtext,
			   bool *isnull)
{
	Datum value = (Datum) 0;

	*isnull = converter->read == NULL || (vector->nulls != NULL && vector->nulls[row]);
	if (!*isnull)
		value = converter->read(converter->column, vector->values,
								vector->codes != NULL ? vector->codes[row] : row);

	/* A NULL goes through these too, for the sake of domains. */
	if (converter->cast != NULL)
		return apply_cast(converter->cast, value, econtext, isnull);
	if (converter->input != NULL)
		return InputFunctionCall(converter->input, DatumGetCString(value), converter->input_param,
								 converter->typmod);
	return value;
}

/* Converts a batch's values, each entry of a small dictionary once. */
bool
import_convert_all(ImportConverter *converter, const FuseVector *vector, uint64 *line,
				   Datum *values)
{
	bool shared = vector->codes != NULL && vector->dictionary_size <= vector->count;
	uint64 first_line = *line;
	int16 first_rows[FUSE_BATCH_ROWS];

	if (converter->read == NULL || converter->cast != NULL || converter->input != NULL ||
		(vector->rep == FUSE_REP_BYTES && !shared))
		return false;

	if (shared)
		memset(first_rows, -1, vector->dictionary_size * sizeof(int16));
	for (int i = 0; i < vector->count; i++)
	{
		uint32 entry = vector->codes != NULL ? vector->codes[i] : i;

		if (vector->nulls != NULL && vector->nulls[i])
			values[i] = (Datum) 0;
		else if (shared && first_rows[entry] >= 0)
			values[i] = values[first_rows[entry]];
		else
		{
			*line = first_line + i;
			values[i] = converter->read(converter->column, vector->values, entry);
			if (shared)
				first_rows[entry] = (int16) i;
		}
	}
	return true;
}
