/*
 * convert.c
 *		Converts fields to vectors: directly if they are spelled plainly, and otherwise by the input function.
 *
 * Most columns collect Datums.  Strings collect bytes instead, and numerics collect decimals of one scale
 * until a batch has a value that is none.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/string.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "exchange/text/convert.h"
#include "exchange/text/spelling.h"
#include "vector/column.h"
#include "vector/type.h"
#include "vector/values.h"

#define STRING_BLOCK_BYTES 8192

typedef enum Kind
{
	KIND_OTHER,
	KIND_INTEGER,
	KIND_BOOLEAN,
	KIND_DATE,
	KIND_TIMESTAMP,
	KIND_TIMESTAMPTZ,
	KIND_NUMERIC,
	KIND_STRING,
	KIND_PADDED
} Kind;

typedef struct Column
{
	Kind kind;
	uint64 limit;	/* an integer's magnitude, a string's length, or a timestamp's precision */
	bool is_forced; /* it is under FORCE_NULL or FORCE_NOT_NULL */
	Form_pg_attribute attr;

	/* Of a numeric.  Without a type modifier, the first value of each batch sets the scale. */
	int whole_digits;
	int scale;
	bool has_datums;

	bool *isnull;
	union
	{
		Datum *datums;
		int64 *decimals;
		FuseBytes *strings;
	};
} Column;

StaticAssertDecl(sizeof(Datum) == sizeof(int64), "a decimal is replaced by its Datum in place");

struct TextConverter
{
	FuseFeed *feed;
	char *space; /* for strings, in the batch's memory */
	Size room;
	int ncolumns;
	Column columns[FLEXIBLE_ARRAY_MEMBER];
};

/* ---- Columns ---- */

/* A scale that is negative or above the precision is left to the input function. */
static Kind
choose_numeric(Column *column, int32 typmod)
{
	int precision;

	if (!fuse_numeric_digits(typmod, &precision, &column->scale))
		return KIND_NUMERIC;
	column->whole_digits = Min(precision, FUSE_DECIMAL64_DIGITS) - column->scale;
	return typmod == (precision << 16 | column->scale) + VARHDRSZ && column->whole_digits >= 0
			   ? KIND_NUMERIC
			   : KIND_OTHER;
}

static Kind
choose_kind(Column *column)
{
	Oid type = column->attr->atttypid;
	int32 typmod = column->attr->atttypmod;

	switch (type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			column->limit = PG_INT64_MAX >> (64 - column->attr->attlen * BITS_PER_BYTE);
			return KIND_INTEGER;
		case BOOLOID:
			return KIND_BOOLEAN;
		case DATEOID:
			return KIND_DATE;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			column->limit = typmod < 0 ? MAX_TIMESTAMP_PRECISION : typmod;
			return type == TIMESTAMPOID ? KIND_TIMESTAMP : KIND_TIMESTAMPTZ;
		case NUMERICOID:
			return choose_numeric(column, typmod);
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			column->limit = typmod < VARHDRSZ ? PG_UINT64_MAX : (uint64) (typmod - VARHDRSZ);
			return type == BPCHAROID && typmod >= VARHDRSZ ? KIND_PADDED : KIND_STRING;
		default:
			return KIND_OTHER;
	}
}

TextConverter *
text_converter_create(FuseFeed *feed)
{
	CopyFromState copy = feed->copy;
	int count = list_length(copy->attnumlist);
	TextConverter *converter = palloc0(offsetof(TextConverter, columns) + count * sizeof(Column));

	converter->feed = feed;
	converter->ncolumns = count;
	for (int i = 0; i < count; i++)
	{
		Column *column = &converter->columns[i];
		int index = list_nth_int(copy->attnumlist, i) - 1;

		column->attr = TupleDescAttr(RelationGetDescr(copy->rel), index);
		column->kind = choose_kind(column);
		column->is_forced =
			copy->opts.force_notnull_flags[index] || copy->opts.force_null_flags[index];
		column->isnull = palloc(feed->max_rows * sizeof(bool));
		column->strings = palloc(feed->max_rows * sizeof(FuseBytes));
	}
	return converter;
}

/* ---- Fields ---- */

static char *
force_field(const CopyFormatOptions *options, int index, char *field)
{
	if (field == NULL)
		return options->force_notnull_flags[index] ? options->null_print : NULL;
	return options->force_null_flags[index] && strcmp(field, options->null_print) == 0 ? NULL
																					   : field;
}

/* A NULL goes through it too, for the sake of domains. */
static pg_noinline Datum
call_input(const TextConverter *converter, const Column *column, char *field)
{
	CopyFromState copy = converter->feed->copy;
	int index = column->attr->attnum - 1;
	Datum value;

	copy->cur_attname = NameStr(column->attr->attname);
	copy->cur_attval = field;
	value = InputFunctionCall(&copy->in_functions[index], field, copy->typioparams[index],
							  column->attr->atttypmod);
	copy->cur_attname = copy->cur_attval = NULL;
	return value;
}

static inline char *
string_space(TextConverter *converter, Size len)
{
	if (len >= STRING_BLOCK_BYTES / 8)
		return palloc(len);
	if (len >= converter->room)
	{
		converter->space = palloc(STRING_BLOCK_BYTES);
		converter->room = STRING_BLOCK_BYTES;
	}
	converter->room -= len;
	converter->space += len;
	return converter->space - len;
}

/* A string has no more characters than bytes, and just as many if it is ASCII. */
static inline FuseBytes
convert_string(TextConverter *converter, const Column *column, char *field)
{
	Size len = strlen(field);
	Size padded = column->kind == KIND_PADDED ? column->limit : len;
	char *copy;

	if (len > column->limit || (column->kind == KIND_PADDED && !pg_is_ascii(field)))
		return fuse_varlena_payload(call_input(converter, column, field));
	copy = memcpy(string_space(converter, padded), field, len);
	if (padded > len)
		memset(copy + len, ' ', padded - len);
	return (FuseBytes){copy, (uint32) padded};
}

/* Stores what the input function makes of a numeric, and gives up on decimals if need be. */
static pg_noinline void
convert_odd_numeric(const TextConverter *converter, Column *column, char *field, int row)
{
	Datum numeric = call_input(converter, column, field);
	int128 value;
	int scale;

	if (!column->has_datums &&
		fuse_decimal_from_numeric(fuse_varlena_payload(numeric), &value, &scale) &&
		scale == column->scale &&
		fuse_decimal_magnitude(value) < (uint128) fuse_powers_of_ten[FUSE_DECIMAL64_DIGITS])
	{
		column->decimals[row] = (int64) value;
		return;
	}
	for (int i = 0; !column->has_datums && i < row; i++)
	{
		if (!column->isnull[i])
			column->datums[i] = fuse_decimal_to_numeric(column->decimals[i], column->scale);
	}
	column->has_datums = true;
	column->datums[row] = numeric;
}

static inline void
convert_numeric(const TextConverter *converter, Column *column, char *field, int row)
{
	int64 value;
	int whole;
	int scale;
	bool is_plain = spelled_decimal(field, &value, &whole, &scale);

	if (is_plain && column->attr->atttypmod >= VARHDRSZ)
	{
		is_plain = whole <= column->whole_digits && scale <= column->scale;
		for (; is_plain && scale < column->scale; scale++)
			value *= 10;
	}
	else if (is_plain && column->scale < 0)
		column->scale = scale;

	if (is_plain && column->has_datums)
		column->datums[row] = fuse_decimal_to_numeric(value, scale);
	else if (is_plain && scale == column->scale)
		column->decimals[row] = value;
	else
		convert_odd_numeric(converter, column, field, row);
}

/* The Datum of a type that is passed by value, if the field is spelled plainly. */
static inline bool
read_plainly(const Column *column, const char *field, Datum *value)
{
	int64 number = 0;
	DateADT date = 0;
	bool truth;
	bool is_plain;

	switch (column->kind)
	{
		case KIND_INTEGER:
			is_plain = spelled_integer(field, column->limit, &number);
			*value = Int64GetDatum(number);
			return is_plain;
		case KIND_BOOLEAN:
			is_plain = spelled_boolean(field, &truth);
			*value = BoolGetDatum(truth);
			return is_plain;
		case KIND_DATE:
			is_plain = spelled_date(field, &date);
			*value = DateADTGetDatum(date);
			return is_plain;
		case KIND_TIMESTAMP:
		case KIND_TIMESTAMPTZ:
			is_plain = spelled_timestamp(field, (int) column->limit,
										 column->kind == KIND_TIMESTAMPTZ, &number);
			*value = TimestampGetDatum(number);
			return is_plain;
		default:
			return false;
	}
}

static inline bool
collects_strings(const Column *column)
{
	return column->kind == KIND_STRING || column->kind == KIND_PADDED;
}

/* ---- Rows ---- */

static void
begin_batch(TextConverter *converter)
{
	converter->room = 0;
	for (int i = 0; i < converter->ncolumns; i++)
	{
		converter->columns[i].has_datums = false;
		if (converter->columns[i].attr->atttypmod < VARHDRSZ)
			converter->columns[i].scale = -1;
	}
}

void
text_convert_row(TextConverter *converter, char **fields, int row)
{
	if (row == 0)
		begin_batch(converter);
	for (int i = 0; i < converter->ncolumns; i++)
	{
		Column *column = &converter->columns[i];
		char *field = fields[i];

		if (unlikely(column->is_forced))
			field = force_field(&converter->feed->copy->opts, column->attr->attnum - 1, field);
		column->isnull[row] = field == NULL;
		if (collects_strings(column))
			column->strings[row] = field ? convert_string(converter, column, field) : FUSE_NO_BYTES;
		else if (field == NULL && column->kind != KIND_OTHER)
			column->datums[row] = (Datum) 0;
		else if (column->kind == KIND_NUMERIC)
			convert_numeric(converter, column, field, row);
		else if (!read_plainly(column, field, &column->datums[row]))
			column->datums[row] = call_input(converter, column, field);
	}
}

void
text_convert_finish(TextConverter *converter, int count)
{
	for (int i = 0; i < converter->ncolumns; i++)
	{
		Column *column = &converter->columns[i];
		FuseVector *vector = &converter->feed->vectors[column->attr->attnum - 1];
		const uint8 *nulls =
			memchr(column->isnull, true, count) != NULL ? (const uint8 *) column->isnull : NULL;

		if (collects_strings(column))
			*vector = (FuseVector){FUSE_REP_BYTES, 0, count, nulls, column->strings};
		else if (column->kind == KIND_NUMERIC && !column->has_datums && column->scale >= 0)
			*vector =
				(FuseVector){FUSE_REP_DECIMAL64, column->scale, count, nulls, column->decimals};
		else
			fuse_feed_set_datums(converter->feed, column->attr->attnum, column->datums,
								 column->isnull, count);
	}
}
