/*
 * column.h
 *		The mapping between a column's Datums and its vectors.
 *
 * Vectors from a block reader hold PostgreSQL's own values: dates and timestamps count from its
 * epoch and keep its infinities.  Domains map as their base types.  The types that vector.h names
 * have that representation in every block, except numeric, which is a decimal or FUSE_REP_BYTES.
 * All other types are FUSE_REP_BYTES.
 */
#ifndef FUSE_COLUMN_H
#define FUSE_COLUMN_H

#include "catalog/pg_attribute.h"

#include "vector/vector.h"

/*
 * Turns the selected rows of a vector (NULL: all) into Datums of the attribute's type, made in
 * CurrentMemoryContext.  The i-th selected row goes to values[i] and isnull[i].  Rows may share a
 * Datum.
 */
extern void fuse_column_datums(Form_pg_attribute attr, const FuseVector *vector,
							   const FuseSelection *selection, Datum *values, bool *isnull);

/* The same for one non-NULL entry of vector->values: a row's, or a dictionary's. */
extern Datum fuse_column_datum(Form_pg_attribute attr, const FuseVector *vector, int entry);

#endif /* FUSE_COLUMN_H */
