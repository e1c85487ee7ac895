/*
 * row_set.c
 *		A row set keeps whole rows in its arrays, within a limit of memory.
 *
 * One batch of wide values can be many times that limit.  So before rows are added we total their
 * lengths, and take half as many for as long as they might not fit.
 *
 * Packed rows are the shapes of the arrays, followed by the arrays.
 */
#include "postgres.h"

#include "rows/row_set.h"

FuseRowSet *
fuse_row_set_create(TupleDesc desc, bool shares_entries)
{
	FuseRowSet *set = palloc0(sizeof(FuseRowSet));

	set->desc = desc;
	set->columns = palloc(desc->natts * sizeof(FuseArrayWriter));
	for (int i = 0; i < desc->natts; i++)
		fuse_array_writer_init(&set->columns[i], TupleDescAttr(desc, i), shares_entries);
	return set;
}

Size
fuse_row_set_memory(const FuseRowSet *set)
{
	Size total = 0;

	for (int i = 0; i < set->desc->natts; i++)
		total += fuse_array_size(&set->columns[i].array.shape);
	return total;
}

/* About the most that some rows could add to a set. */
static Size
measure_rows(FuseBatch *batch, int ncolumns, const uint16 *rows, int count)
{
	Size total = 0;

	for (int column = 1; column <= ncolumns; column++)
	{
		const FuseVector *vector = fuse_batch_column(batch, (AttrNumber) column);

		total += (Size) count * fuse_rep_width(vector->rep);
		for (int i = 0; vector->rep == FUSE_REP_BYTES && i < count; i++)
			total += fuse_row_bytes(vector, rows[i]).len;
	}
	return total;
}

int
fuse_row_set_add(FuseRowSet *set, FuseBatch *batch, const uint16 *rows, int count, Size limit,
				 Size row_overhead)
{
	int ncolumns = set->desc->natts;
	int step = count;
	int added = 0;

	while (added < count && set->count < FUSE_MAX_SET_ROWS)
	{
		Size memory;

		step = Min(step, count - added);
		memory = fuse_row_set_memory(set) + (set->count + step) * row_overhead +
				 measure_rows(batch, ncolumns, rows + added, step);
		if (memory > limit && step > 1)
		{
			step /= 2;
			continue;
		}
		if (memory > limit && set->count > 0)
			break;
		for (int i = 0; i < ncolumns; i++)
			fuse_array_append(&set->columns[i], fuse_batch_column(batch, (AttrNumber) (i + 1)),
							  rows + added, step);
		set->count += step;
		added += step;
	}
	return added;
}

void
fuse_row_set_clear(FuseRowSet *set)
{
	for (int i = 0; i < set->desc->natts; i++)
		fuse_array_clear(&set->columns[i]);
	set->count = 0;
}

void
fuse_row_set_release(FuseRowSet *set)
{
	for (int i = 0; i < set->desc->natts; i++)
		fuse_array_release(&set->columns[i]);
	set->count = 0;
}

void
fuse_row_set_pack(const FuseRowSet *set, StringInfo out)
{
	int ncolumns = set->desc->natts;
	Size header = sizeof(uint64) + ncolumns * sizeof(FuseArrayShape);
	Size size = header + fuse_row_set_memory(set);
	FuseArrayShape *shapes;
	char *address;

	resetStringInfo(out);
	enlargeStringInfo(out, (int) Min(size, PG_INT32_MAX));
	out->len = (int) size;
	*(uint64 *) out->data = set->count;
	shapes = (FuseArrayShape *) (out->data + sizeof(uint64));
	address = out->data + header;
	for (int i = 0; i < ncolumns; i++)
	{
		const FuseArray *array = &set->columns[i].array;
		FuseArray copy = fuse_array_at(&array->shape, address);

		shapes[i] = array->shape;
		fuse_array_place(&copy, &(FuseArrayShape){0}, array);
		address += fuse_array_size(&array->shape);
	}
}

/* ---- Reading ---- */

static void
load_column(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseRowReader *reader = batch->owner;
	FuseArrayReader *column = &reader->columns[attnum - 1];

	if (reader->rows == NULL)
		fuse_array_slice(column, reader->first, batch->count, vector);
	else
		fuse_array_gather(column, reader->rows, NULL, batch->count, &batch->selection, vector);
}

FuseRowReader *
fuse_row_reader_create(TupleDesc desc)
{
	FuseRowReader *reader = palloc0(sizeof(FuseRowReader));

	reader->batch = fuse_batch_derive(desc, load_column, reader);
	reader->arrays = palloc(desc->natts * sizeof(FuseArray));
	reader->columns = palloc(desc->natts * sizeof(FuseArrayReader));
	for (int i = 0; i < desc->natts; i++)
		fuse_array_reader_init(&reader->columns[i]);
	return reader;
}

void
fuse_row_reader_open(FuseRowReader *reader, const FuseRowSet *set)
{
	reader->count = set->count;
	for (int i = 0; i < set->desc->natts; i++)
	{
		reader->arrays[i] = set->columns[i].array;
		fuse_array_reader_open(&reader->columns[i], &reader->arrays[i]);
	}
}

char *
fuse_row_reader_open_at(FuseRowReader *reader, const FuseArrayShape *shapes, char *address)
{
	for (int i = 0; i < reader->batch->desc->natts; i++)
	{
		reader->count = shapes[i].count;
		reader->arrays[i] = fuse_array_at(&shapes[i], address);
		fuse_array_reader_open(&reader->columns[i], &reader->arrays[i]);
		address += fuse_array_size(&shapes[i]);
	}
	return address;
}

void
fuse_row_reader_unpack(FuseRowReader *reader, const char *packed)
{
	const FuseArrayShape *shapes = (const FuseArrayShape *) (packed + sizeof(uint64));
	const char *arrays = (const char *) (shapes + reader->batch->desc->natts);

	fuse_row_reader_open_at(reader, shapes, unconstify(char *, arrays));
	reader->count = *(const uint64 *) packed;
}

FuseBatch *
fuse_row_reader_slice(FuseRowReader *reader, uint32 first, uint32 end)
{
	Assert(first < end && end <= reader->count);
	reader->first = first;
	reader->rows = NULL;
	fuse_batch_renew(reader->batch, (int) Min(end - first, FUSE_BATCH_ROWS), NULL);
	return reader->batch;
}

FuseBatch *
fuse_row_reader_gather(FuseRowReader *reader, const uint32 *rows, int count)
{
	reader->rows = rows;
	fuse_batch_renew(reader->batch, count, NULL);
	return reader->batch;
}
