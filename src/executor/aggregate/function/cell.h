/*
 * cell.h
 *		The form of a row in a log: a cell for each of its values, without alignment.
 *
 * A cell begins with a tag.  An odd one is the header of a short varlena, which can be used where it lies.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_FUNCTION_CELL_H
#define FUSE_EXECUTOR_AGGREGATE_FUNCTION_CELL_H

#include "access/tupdesc.h"

#include "executor/aggregate/function/log.h"

/* The even tags, and what follows each. */
#define FUSE_CELL_NULL 0
#define FUSE_CELL_FIXED 2 /* the bytes of a type of fixed length */
#define FUSE_CELL_LONG 4  /* a length of 4 bytes, and a varlena's payload */
#define FUSE_CELL_DECIMAL(scale) (6 + 2 * (scale)) /* an int64 */

#define fuse_cell_is_decimal(tag) ((tag) % 2 == 0 && (tag) >= FUSE_CELL_DECIMAL(0))
#define fuse_cell_scale(tag) (((tag) -FUSE_CELL_DECIMAL(0)) / 2)

typedef struct FuseCellType
{
	Form_pg_attribute attr;
	int width; /* of a value of fixed length, as vectors hold it; else 0 */
} FuseCellType;

typedef struct FuseRowType
{
	int count; /* a row without values has a NULL cell all the same */
	FuseCellType *cells;
} FuseRowType;

extern FuseRowType fuse_row_type(TupleDesc desc);

/* Adds the input's rows to the logs of their groups. */
extern void fuse_cells_write(const FuseRowType *type, const FuseArguments *input);

/*
 * Reads a row, and returns where the next begins.  The Datums point into the row, or are made in
 * CurrentMemoryContext.
 */
extern const char *fuse_cells_read(const FuseRowType *type, const char *row, Datum *values,
								   bool *isnull);

#endif /* FUSE_EXECUTOR_AGGREGATE_FUNCTION_CELL_H */
