/*
 * schema.c
 *		Fields, and their form in the footer.
 */
#include "postgres.h"

#include "parquet/format.h"

/* The field ids of SchemaElement. */
enum
{
	ELEMENT_TYPE = 1,
	ELEMENT_TYPE_LENGTH = 2,
	ELEMENT_REPETITION = 3,
	ELEMENT_NAME = 4,
	ELEMENT_CHILDREN = 5,
	ELEMENT_CONVERTED_TYPE = 6,
	ELEMENT_SCALE = 7,
	ELEMENT_PRECISION = 8,
	ELEMENT_FIELD_ID = 9,
	ELEMENT_LOGICAL_TYPE = 10
};

/* Those of DecimalType, of TimeType and TimestampType, of TimeUnit, and of IntType. */
enum
{
	DECIMAL_SCALE = 1,
	DECIMAL_PRECISION = 2,
	TIME_ADJUSTED = 1,
	TIME_UNIT = 2,
	UNIT_MICROS = 2,
	INTEGER_BIT_WIDTH = 1,
	INTEGER_SIGNED = 2
};

/* FieldRepetitionType */
enum
{
	REPETITION_REQUIRED,
	REPETITION_OPTIONAL,
	REPETITION_REPEATED
};

#define NO_CONVERTED_TYPE (-1)
#define TYPE_INT96 3
#define MAX_DECIMAL64_DIGITS 18
#define MAX_DECIMAL128_DIGITS 38

/* The logical types, each with the ConvertedType that older readers know it by. */
static const struct
{
	ParquetLogical logical;
	int bit_width;
	int converted;
} logical_types[] = {
	{PARQUET_LOGICAL_STRING, 0, 0},	   {PARQUET_LOGICAL_ENUM, 0, 4},
	{PARQUET_LOGICAL_DECIMAL, 0, 5},   {PARQUET_LOGICAL_DATE, 0, 6},
	{PARQUET_LOGICAL_TIME, 0, 8},	   {PARQUET_LOGICAL_TIMESTAMP, 0, 10},
	{PARQUET_LOGICAL_INTEGER, 8, 15},  {PARQUET_LOGICAL_INTEGER, 16, 16},
	{PARQUET_LOGICAL_INTEGER, 32, 17}, {PARQUET_LOGICAL_INTEGER, 64, 18},
	{PARQUET_LOGICAL_JSON, 0, 19},	   {PARQUET_LOGICAL_UUID, 0, NO_CONVERTED_TYPE},
};

/* The representation of the field's vectors. */
FuseRep
parquet_field_rep(const ParquetField *field)
{
	bool decimal = field->logical == PARQUET_LOGICAL_DECIMAL;

	switch (field->type)
	{
		case PARQUET_BOOLEAN:
			return FUSE_REP_BOOL;
		case PARQUET_INT32:
			return FUSE_REP_INT32;
		case PARQUET_INT64:
			return decimal ? FUSE_REP_DECIMAL64 : FUSE_REP_INT64;
		case PARQUET_FLOAT:
			return FUSE_REP_FLOAT4;
		case PARQUET_DOUBLE:
			return FUSE_REP_FLOAT8;
		case PARQUET_BYTE_ARRAY:
			return FUSE_REP_BYTES;
		case PARQUET_FIXED_LEN_BYTE_ARRAY:
			return decimal ? FUSE_REP_DECIMAL128 : FUSE_REP_BYTES;
	}
	pg_unreachable();
}

/* The field's ConvertedType. */
static int
converted_type(const ParquetField *field)
{
	for (int i = 0; i < lengthof(logical_types); i++)
		if (logical_types[i].logical == field->logical &&
			logical_types[i].bit_width == field->bit_width)
			return logical_types[i].converted;
	return NO_CONVERTED_TYPE;
}

/* Writes a field's LogicalType. */
static void
put_logical_type(ThriftWriter *writer, const ParquetField *field)
{
	thrift_begin_struct(writer, ELEMENT_LOGICAL_TYPE);
	thrift_begin_struct(writer, field->logical);
	switch (field->logical)
	{
		case PARQUET_LOGICAL_DECIMAL:
			thrift_put_i32(writer, DECIMAL_SCALE, field->scale);
			thrift_put_i32(writer, DECIMAL_PRECISION, field->precision);
			break;
		case PARQUET_LOGICAL_TIME:
		case PARQUET_LOGICAL_TIMESTAMP:
			thrift_put_bool(writer, TIME_ADJUSTED, field->adjusted_to_utc);
			thrift_put_choice(writer, TIME_UNIT, UNIT_MICROS);
			break;
		case PARQUET_LOGICAL_INTEGER:
			thrift_put_i8(writer, INTEGER_BIT_WIDTH, field->bit_width);
			thrift_put_bool(writer, INTEGER_SIGNED, true);
			break;
		default:
			break;
	}
	thrift_end_struct(writer);
	thrift_end_struct(writer);
}

/* Writes a field's SchemaElement. */
static void
put_field(ThriftWriter *writer, const ParquetField *field)
{
	int converted = converted_type(field);

	thrift_begin_struct(writer, THRIFT_ELEMENT);
	thrift_put_i32(writer, ELEMENT_TYPE, field->type);
	if (field->type == PARQUET_FIXED_LEN_BYTE_ARRAY)
		thrift_put_i32(writer, ELEMENT_TYPE_LENGTH, field->type_length);
	thrift_put_i32(writer, ELEMENT_REPETITION,
				   field->required ? REPETITION_REQUIRED : REPETITION_OPTIONAL);
	thrift_put_string(writer, ELEMENT_NAME, field->name);
	if (converted != NO_CONVERTED_TYPE)
		thrift_put_i32(writer, ELEMENT_CONVERTED_TYPE, converted);
	if (field->logical == PARQUET_LOGICAL_DECIMAL)
	{
		thrift_put_i32(writer, ELEMENT_SCALE, field->scale);
		thrift_put_i32(writer, ELEMENT_PRECISION, field->precision);
	}
	thrift_put_i32(writer, ELEMENT_FIELD_ID, field->field_id);
	if (field->logical != PARQUET_LOGICAL_NONE)
		put_logical_type(writer, field);
	thrift_end_struct(writer);
}

/* Writes the schema. */
void
parquet_put_schema(ThriftWriter *writer, int id, const ParquetField *fields, int count)
{
	thrift_put_list(writer, id, THRIFT_STRUCT, count + 1);

	thrift_begin_struct(writer, THRIFT_ELEMENT);
	thrift_put_string(writer, ELEMENT_NAME, "schema");
	thrift_put_i32(writer, ELEMENT_CHILDREN, count);
	thrift_end_struct(writer);

	for (int i = 0; i < count; i++)
		put_field(writer, &fields[i]);
}

/* Reads a DecimalType, for a field whose physical type is known. */
static void
get_decimal(const ThriftStruct *decimal, ParquetField *field)
{
	bool wide = field->type == PARQUET_FIXED_LEN_BYTE_ARRAY && field->type_length == sizeof(int128);

	if (!wide && field->type != PARQUET_INT64)
		parquet_unsupported("decimals of other than 64 or 128 bits");
	field->precision = thrift_int(decimal, DECIMAL_PRECISION, 1,
								  wide ? MAX_DECIMAL128_DIGITS : MAX_DECIMAL64_DIGITS);
	field->scale = thrift_int(decimal, DECIMAL_SCALE, 0, field->precision);
}

/* Reads a field's LogicalType. */
static void
get_logical_type(const ThriftStruct *element, ParquetField *field)
{
	ThriftStruct choice;
	ThriftStruct details;
	ThriftStruct unit;

	thrift_struct(element, ELEMENT_LOGICAL_TYPE, &choice);
	for (int i = 0; i < lengthof(logical_types); i++)
		if (thrift_has(&choice, logical_types[i].logical))
			field->logical = logical_types[i].logical;
	if (field->logical == PARQUET_LOGICAL_NONE)
		parquet_unsupported("an unknown logical type");

	thrift_struct(&choice, field->logical, &details);
	switch (field->logical)
	{
		case PARQUET_LOGICAL_DECIMAL:
			get_decimal(&details, field);
			break;
		case PARQUET_LOGICAL_TIME:
		case PARQUET_LOGICAL_TIMESTAMP:
			field->adjusted_to_utc = thrift_bool_or(&details, TIME_ADJUSTED, false);
			thrift_struct(&details, TIME_UNIT, &unit);
			if (!thrift_has(&unit, UNIT_MICROS))
				parquet_unsupported("times in a unit other than microseconds");
			break;
		case PARQUET_LOGICAL_INTEGER:
			field->bit_width = thrift_int(&details, INTEGER_BIT_WIDTH, 8, 64);
			if (!thrift_bool_or(&details, INTEGER_SIGNED, true))
				parquet_unsupported("unsigned integers");
			break;
		default:
			break;
	}
}

/* Consumes a SchemaElement below the root. */
static void
take_field(ParquetInput *in, ParquetField *field)
{
	ThriftStruct element;
	FuseBytes name;
	int repetition;

	thrift_take_struct(in, &element);
	repetition = thrift_int(&element, ELEMENT_REPETITION, 0, REPETITION_REPEATED);
	if (repetition == REPETITION_REPEATED || !thrift_has(&element, ELEMENT_TYPE))
		parquet_unsupported("nested columns");

	name = thrift_binary(&element, ELEMENT_NAME);
	*field = (ParquetField){
		.name = pnstrdup(name.data, name.len),
		.field_id = thrift_int_or(&element, ELEMENT_FIELD_ID, PG_INT32_MIN, PG_INT32_MAX, 0),
		.type = thrift_int(&element, ELEMENT_TYPE, 0, PARQUET_FIXED_LEN_BYTE_ARRAY),
		.required = repetition == REPETITION_REQUIRED,
	};
	if ((int) field->type == TYPE_INT96)
		parquet_unsupported("INT96 columns");
	if (field->type == PARQUET_FIXED_LEN_BYTE_ARRAY)
		field->type_length = thrift_int(&element, ELEMENT_TYPE_LENGTH, 1, PG_INT32_MAX);

	if (thrift_has(&element, ELEMENT_LOGICAL_TYPE))
		get_logical_type(&element, field);
	else if (thrift_has(&element, ELEMENT_CONVERTED_TYPE))
		parquet_unsupported("a converted type but no logical type");
}

/* Reads the schema. */
ParquetField *
parquet_get_schema(const ThriftStruct *parent, int id, int *count)
{
	ParquetInput in;
	int elements = thrift_list(parent, id, THRIFT_STRUCT, &in);
	ThriftStruct root;
	ParquetField *fields;

	thrift_take_struct(&in, &root);
	*count = thrift_int_or(&root, ELEMENT_CHILDREN, 0, elements - 1, 0);
	fields = palloc(*count * sizeof(ParquetField));
	for (int i = 0; i < *count; i++)
		take_field(&in, &fields[i]);
	return fields;
}
