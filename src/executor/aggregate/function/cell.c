/*
 * cell.c
 *		Rows are written a column at a time: we measure them all, make room for each in its group's
 *		log, and then fill in the cells.  A row of one number needs none of that.
 */
#include "postgres.h"

#include "access/tupmacs.h"

#include "compat.h"
#include "executor/aggregate/function/cell.h"
#include "vector/column.h"
#include "vector/decimal.h"
#include "vector/type.h"

/* A vector that is ready to be written. */
typedef struct Source
{
	FuseVector vector;
	int width; /* 0 for varlenas */
	uint8 tag;
	uint32 short_limit; /* a payload below this length gets a short header */
} Source;

FuseRowType
fuse_row_type(TupleDesc desc)
{
	FuseRowType type = {desc->natts, palloc(desc->natts * sizeof(FuseCellType))};

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		FuseRep rep = fuse_column_type(attr->atttypid)->rep;

		type.cells[i] = (FuseCellType){attr, rep == FUSE_REP_BYTES ? Max(attr->attlen, 0)
																   : fuse_rep_width(rep)};
	}
	return type;
}

/* ---- Writing ---- */

/* The numerics of decimals that no cell can hold. */
static FuseVector
as_numerics(Form_pg_attribute attr, const FuseVector *vector, const FuseArguments *input)
{
	FuseBytes *values = palloc(vector->count * sizeof(FuseBytes));

	for (int i = 0; i < input->count; i++)
	{
		int row = fuse_argument_row(input, i);

		if (!fuse_row_is_null(vector, row))
			values[row] = fuse_varlena_payload(
				fuse_column_datum(attr, vector, (int) fuse_row_entry(vector, row)));
	}
	return (FuseVector){
		.rep = FUSE_REP_BYTES, .count = vector->count, .nulls = vector->nulls, .values = values};
}

static Source
make_source(const FuseCellType *type, const FuseVector *vector, const FuseArguments *input)
{
	Source source = {*vector, type->width, FUSE_CELL_FIXED};

	if (vector->rep == FUSE_REP_DECIMAL64 && vector->display_scales == NULL)
		return (Source){*vector, sizeof(int64), FUSE_CELL_DECIMAL(vector->scale)};
	if (vector->rep == FUSE_REP_DECIMAL64 || vector->rep == FUSE_REP_DECIMAL128)
		source.vector = as_numerics(type->attr, vector, input);
	if (type->attr->attstorage != TYPSTORAGE_PLAIN)
		source.short_limit = VARATT_SHORT_MAX;
	return source;
}

static inline Size
cell_size(const Source *source, int row)
{
	uint32 len;

	if (fuse_row_is_null(&source->vector, row))
		return 1;
	if (source->width > 0)
		return 1 + source->width;
	len = fuse_row_bytes(&source->vector, row).len;
	return 1 + len + (len < source->short_limit ? 0 : sizeof(len));
}

/* "width" is the source's, and a constant.  Returns the end of the cell. */
static pg_attribute_always_inline char *
write_number(const Source *source, int width, int row, char *to)
{
	if (fuse_row_is_null(&source->vector, row))
	{
		*to = FUSE_CELL_NULL;
		return to + 1;
	}
	*to = (char) source->tag;
	memcpy(to + 1,
		   (const char *) source->vector.values +
			   (Size) fuse_row_entry(&source->vector, row) * width,
		   width);
	return to + 1 + width;
}

static inline char *
write_bytes(const Source *source, int row, char *to)
{
	FuseBytes bytes;

	if (fuse_row_is_null(&source->vector, row))
	{
		*to = FUSE_CELL_NULL;
		return to + 1;
	}
	bytes = fuse_row_bytes(&source->vector, row);
	if (source->width > 0)
		*to++ = FUSE_CELL_FIXED;
	else if (bytes.len < source->short_limit)
	{
		SET_VARSIZE_SHORT(to, VARHDRSZ_SHORT + bytes.len);
		to += VARHDRSZ_SHORT;
	}
	else
	{
		*to = FUSE_CELL_LONG;
		memcpy(to + 1, &bytes.len, sizeof(bytes.len));
		to += 1 + sizeof(bytes.len);
	}
	return (char *) memcpy(to, bytes.data, bytes.len) + bytes.len;
}

/* Writes a cell of each row, and advances the places. */
static void
write_column(const Source source, const FuseArguments input, char **places)
{
	for (int i = 0; i < input.count; i++)
	{
		int row = fuse_argument_row(&input, i);

		if (source.vector.rep == FUSE_REP_BYTES)
			places[i] = write_bytes(&source, row, places[i]);
		else if (source.width == sizeof(int64))
			places[i] = write_number(&source, sizeof(int64), row, places[i]);
		else if (source.width == sizeof(int32))
			places[i] = write_number(&source, sizeof(int32), row, places[i]);
		else
			places[i] = write_number(&source, sizeof(uint8), row, places[i]);
	}
}

/* Fills each block of one log at once.  No row is NULL. */
static pg_attribute_always_inline void
write_one_group(const Source source, int width, const FuseArguments input)
{
	FuseLog *log = (FuseLog *) input.states.base;

	for (int i = 0; i < input.count;)
	{
		char *to = fuse_log_extend(log, 1 + width, input.states.context);
		int more = Min(input.count - i - 1, (log->last->size - log->last->used) / (1 + width));

		fuse_log_extend(log, (Size) more * (1 + width), input.states.context);
		for (int end = i + 1 + more; i < end; i++)
			to = write_number(&source, width, fuse_argument_row(&input, i), to);
	}
}

static pg_attribute_always_inline void
write_lone_numbers(const Source source, int width, const FuseArguments input)
{
	if (input.groups == NULL && source.vector.nulls == NULL)
	{
		write_one_group(source, width, input);
		return;
	}
	for (int i = 0; i < input.count; i++)
	{
		int row = fuse_argument_row(&input, i);
		Size size = fuse_row_is_null(&source.vector, row) ? 1 : 1 + width;

		write_number(&source, width, row,
					 fuse_log_extend(fuse_argument_state(&input, row), size, input.states.context));
	}
}

static void
write_rows(const Source *sources, int count, const FuseArguments input)
{
	Size sizes[FUSE_BATCH_ROWS];
	char *places[FUSE_BATCH_ROWS];

	for (int i = 0; i < input.count; i++)
		sizes[i] = count == 0;
	for (const Source *source = sources; source < sources + count; source++)
		for (int i = 0; i < input.count; i++)
			sizes[i] += cell_size(source, fuse_argument_row(&input, i));
	for (int i = 0; i < input.count; i++)
	{
		places[i] = fuse_log_extend(fuse_argument_state(&input, fuse_argument_row(&input, i)),
									sizes[i], input.states.context);
		*places[i] = FUSE_CELL_NULL;
	}
	for (const Source *source = sources; source < sources + count; source++)
		write_column(*source, input, places);
}

void
fuse_cells_write(const FuseRowType *type, const FuseArguments *input)
{
	Source *sources = palloc(type->count * sizeof(Source));
	int lone_width = 0;

	for (int i = 0; i < type->count; i++)
		sources[i] = make_source(&type->cells[i], &input->all[i], input);
	if (type->count == 1 && sources->vector.rep != FUSE_REP_BYTES)
		lone_width = sources->width;

	if (lone_width == sizeof(int64))
		write_lone_numbers(*sources, sizeof(int64), *input);
	else if (lone_width == sizeof(int32))
		write_lone_numbers(*sources, sizeof(int32), *input);
	else
		write_rows(sources, type->count, *input);
}

/* ---- Reading ---- */

static inline Datum
fixed_datum(const FuseCellType *type, const char *data)
{
	int64 word;

	if (!type->attr->attbyval)
		return PointerGetDatum(memcpy(palloc(type->width), data, type->width));
	if (type->width == sizeof(int64))
		memcpy(&word, data, sizeof(int64));
	else if (type->width == sizeof(int32))
		memcpy(&word, data, sizeof(int32));
	else
		memcpy(&word, data, type->width);
	return fetch_att(&word, true, type->width);
}

const char *
fuse_cells_read(const FuseRowType *type, const char *row, Datum *values, bool *isnull)
{
	for (int i = 0; i < type->count; i++)
	{
		uint8 tag = (uint8) *row++;
		int64 decimal;

		isnull[i] = tag == FUSE_CELL_NULL;
		if (tag == FUSE_CELL_FIXED)
		{
			values[i] = fixed_datum(&type->cells[i], row);
			row += type->cells[i].width;
		}
		else if (tag % 2 == 1)
		{
			values[i] = PointerGetDatum(row - 1);
			row += VARSIZE_SHORT(row - 1) - 1;
		}
		else if (tag == FUSE_CELL_NULL)
			values[i] = (Datum) 0;
		else if (tag == FUSE_CELL_LONG)
			values[i] = fuse_varlena_from(fuse_unpack_bytes(&row), CurrentMemoryContext);
		else
		{
			memcpy(&decimal, row, sizeof(decimal));
			values[i] = fuse_decimal_to_numeric(decimal, fuse_cell_scale(tag));
			row += sizeof(decimal);
		}
	}
	return row + (type->count == 0);
}
