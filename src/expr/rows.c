/*
 * rows.c
 *		To form tuples, the values of a batch become Datums a column at a time, for a strip of rows.
 *
 * A strip is small enough to stay in the processor's cache, however many columns there are and
 * however long their values, but has at least one row.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "expr/rows.h"
#include "vector/column.h"
#include "vector/selection.h"
#include "vector/values.h"

/* Limits on a strip: its Datums over all columns, and the bytes of one column's values. */
#define STRIP_DATUMS 8192
#define STRIP_COLUMN_BYTES (128 * 1024)

void
fuse_rows_init(FuseRows *rows, int capacity)
{
	*rows = (FuseRows){0};
	rows->columns = palloc0(capacity * sizeof(FuseRowColumn));
	rows->strip_limit = Max(Min(STRIP_DATUMS / Max(capacity, 1), FUSE_BATCH_ROWS), 1);
	rows->context = CurrentMemoryContext;
	rows->strip_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse scan rows", ALLOCSET_START_SMALL_SIZES);
}

void
fuse_rows_add_column(FuseRows *rows, AttrNumber attnum, int target)
{
	FuseRowColumn *column = &rows->columns[rows->ncolumns++];

	column->attnum = attnum;
	column->target = target;
	fuse_rows_forget(rows);
}

void
fuse_rows_release(FuseRows *rows)
{
	for (FuseRowColumn *column = rows->columns; column < rows->columns + rows->ncolumns; column++)
	{
		if (column->values != NULL)
			pfree(column->values);
		column->values = NULL;
	}
	MemoryContextReset(rows->strip_context);
	fuse_rows_forget(rows);
}

/* How many of "count" rows, taken at this step from the first, fit in a strip; at least one. */
static int
rows_that_fit(const FuseVector *vector, const uint16 *first, int step, int count)
{
	Size bytes = 0;

	for (int i = 0; i < count; i++)
	{
		bytes += fuse_row_bytes(vector, first[i * step]).len;
		if (bytes > STRIP_COLUMN_BYTES)
			return Max(i, 1);
	}
	return count;
}

void
fuse_rows_load(FuseRows *rows, FuseBatch *batch, int index, bool backward)
{
	int count = Min(backward ? index + 1 : batch->selection.count - index, rows->strip_limit);
	FuseSelection strip;
	MemoryContext caller;

	for (int i = 0; i < rows->ncolumns; i++)
	{
		const FuseVector *vector = fuse_batch_column(batch, rows->columns[i].attnum);

		if (vector->rep == FUSE_REP_BYTES)
			count = rows_that_fit(vector, &batch->selection.rows[index], backward ? -1 : 1, count);
	}
	rows->strip_start = backward ? index + 1 - count : index;
	rows->strip_count = count;
	fuse_selection_slice(&strip, &batch->selection, rows->strip_start, count);

	MemoryContextReset(rows->strip_context);
	caller = MemoryContextSwitchTo(rows->strip_context);
	for (int i = 0; i < rows->ncolumns; i++)
	{
		FuseRowColumn *column = &rows->columns[i];

		if (unlikely(column->values == NULL))
		{
			column->values = MemoryContextAlloc(rows->context,
												rows->strip_limit * (sizeof(Datum) + sizeof(bool)));
			column->isnull = (bool *) (column->values + rows->strip_limit);
		}
		fuse_column_datums(TupleDescAttr(batch->desc, column->attnum - 1),
						   fuse_batch_column(batch, column->attnum),
						   count < batch->count ? &strip : NULL, column->values, column->isnull);
	}
	MemoryContextSwitchTo(caller);
}

void
fuse_rows_store_one(const FuseRows *rows, FuseBatch *batch, int index, TupleTableSlot *slot)
{
	int row = batch->selection.rows[index];

	for (int i = 0; i < rows->ncolumns; i++)
	{
		const FuseRowColumn *column = &rows->columns[i];
		const FuseVector *vector = fuse_batch_column(batch, column->attnum);
		bool isnull = fuse_row_is_null(vector, row);

		slot->tts_isnull[column->target] = isnull;
		slot->tts_values[column->target] =
			isnull ? (Datum) 0
				   : fuse_column_datum(TupleDescAttr(batch->desc, column->attnum - 1), vector,
									   fuse_row_entry(vector, row));
	}
}
