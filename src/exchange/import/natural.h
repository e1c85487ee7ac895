/*
 * natural.h
 *		The natural type of a foreign Parquet column: the one that holds all of its values.
 */
#ifndef FUSE_EXCHANGE_IMPORT_NATURAL_H
#define FUSE_EXCHANGE_IMPORT_NATURAL_H

#include "parquet/foreign/foreign.h"

/* Checks values[i], and makes it a Datum in CurrentMemoryContext. */
typedef Datum (*ImportReader)(const ParquetForeignColumn *column, const void *values, uint32 i);

typedef struct ImportType
{
	Oid type;		   /* CSTRINGOID for a string that is meant for an input function */
	ImportReader read; /* NULL if the column has only NULLs */
} ImportType;

/* The target, a base type, decides what the file leaves open. */
extern ImportType import_natural_type(const ParquetForeignColumn *column, Oid target);

/* All that it can return but CSTRINGOID, and then InvalidOid. */
extern const Oid import_natural_types[];

/* Whether each value that isn't NULL is already what a column with this type modifier holds. */
typedef bool (*ImportCheck)(const ParquetForeignColumn *column, const void *values,
							const uint8 *nulls, int count, int32 typmod);

/* The check for a target that needs no cast, or NULL if it holds its values in another way than the file. */
extern ImportCheck import_natural_check(ImportType natural, Oid target);

#endif /* FUSE_EXCHANGE_IMPORT_NATURAL_H */
