/*
 * field.h
 *		How each PostgreSQL type is stored in Parquet.
 *
 * A field describes its values fully, so reading never depends on the type that a column had when
 * the block was written.
 */
#ifndef FUSE_TABLE_BLOCK_FIELD_H
#define FUSE_TABLE_BLOCK_FIELD_H

#include "catalog/pg_attribute.h"

#include "parquet/reader.h"

/* The field for a type or a domain, whatever its modifier and length. */
extern ParquetField fuse_type_field(Oid type);

/*
 * The first choice of a field for a column, without name and id.  "sample" is the payload of one
 * of a numeric column's values, or NULL.
 */
extern ParquetField fuse_field_choose(Form_pg_attribute attr, const FuseBytes *sample);

/* Turns a vector's values into the field's, in place.  False if it can't hold them all. */
extern bool fuse_field_store(const ParquetField *field, void *values, int count);

/* Whether it can hold any value of its column. */
extern bool fuse_field_holds_all(const ParquetField *field);

/* Changes a field that could not hold some values to the next choice, of at least "needed". */
extern void fuse_field_widen(ParquetField *field, FuseRep needed);

/* What undoes fuse_field_store(); NULL if nothing need be done. */
extern ParquetConvert fuse_field_loader(const ParquetField *field);

/* Whether the field's values can be Datums of the attribute. */
extern bool fuse_field_matches(const ParquetField *field, Form_pg_attribute attr);

#endif /* FUSE_TABLE_BLOCK_FIELD_H */
