/*
 * value.h
 *		From the values of a foreign Parquet column to Datums of a table's column.
 */
#ifndef FUSE_EXCHANGE_IMPORT_VALUE_H
#define FUSE_EXCHANGE_IMPORT_VALUE_H

#include "nodes/execnodes.h"

#include "parquet/foreign/foreign.h"

typedef struct ImportConverter ImportConverter;

/* Makes a converter in CurrentMemoryContext, or raises an error if the types don't go together. */
extern ImportConverter *import_converter_make(const ParquetForeignColumn *from,
											  Form_pg_attribute to);

/* The OIDs of the cast functions that a converter to this column might call, whatever the file. */
extern List *import_possible_casts(Form_pg_attribute to);

/* Whether a vector is the table's column as it stands: its values are valid, and need no conversion. */
extern bool import_keeps_vector(ImportConverter *converter, const FuseVector *vector);

/*
 * Checks a row's value and converts it, in CurrentMemoryContext.  The result has passed the
 * column's typmod and domain, and doesn't point into the vector.
 */
extern Datum import_convert(ImportConverter *converter, const FuseVector *vector, int row,
							ExprContext *econtext, bool *isnull);

/*
 * Converts a whole batch ahead, which is faster, and counts *line up from its first row, for
 * messages.  Rows may share a Datum.  Declines, returning false, if that would call a user's
 * function or copy every row's string.
 */
extern bool import_convert_all(ImportConverter *converter, const FuseVector *vector, uint64 *line,
							   Datum *values);

#endif /* FUSE_EXCHANGE_IMPORT_VALUE_H */
