/*
 * array.h
 *		The values of one column for many rows, in memory.
 *
 * Numbers lie side by side.  Bytes are coded: each row has the number of an entry, and rows with the
 * same value often share one.  Numerics are decimals for as long as they all fit one scale, and bytes
 * from then on.  No part holds a pointer, so an array can be laid out in a file or in shared memory.
 */
#ifndef FUSE_ROWS_ARRAY_H
#define FUSE_ROWS_ARRAY_H

#include "catalog/pg_attribute.h"

#include "vector/values.h"

/* How values are held. */
typedef struct FuseArrayFormat
{
	FuseRep rep;
	int8 scale;	 /* of decimals; -1 until there is one */
	int8 digits; /* at least those that any decimal has before its point */
	bool mixed;	 /* the decimals have display scales */
	bool has_nulls;
} FuseArrayFormat;

/* All that decides an array's layout. */
typedef struct FuseArrayShape
{
	FuseArrayFormat format;
	uint32 count;
	uint32 entries;
	uint64 bytes;
} FuseArrayShape;

typedef struct FuseArray
{
	FuseArrayShape shape;
	char *values;		   /* zero for a NULL.  For FUSE_REP_BYTES they are uint32 codes */
	uint8 *nulls;		   /* if format.has_nulls */
	uint8 *display_scales; /* if format.mixed */
	uint64 *offsets;	   /* entry i is the bytes from offsets[i] to offsets[i + 1] */
	char *bytes;
} FuseArray;

static inline int
fuse_array_width(FuseRep rep)
{
	return rep == FUSE_REP_BYTES ? sizeof(uint32) : fuse_rep_width(rep);
}

static inline FuseBytes
fuse_array_entry(const FuseArray *array, uint32 entry)
{
	uint32 len = array->offsets[entry + 1] - array->offsets[entry];

	return len > 0 ? (FuseBytes){array->bytes + array->offsets[entry], len} : FUSE_NO_BYTES;
}

/* A row of an array of decimals, times 10^scale. */
static inline int128
fuse_array_decimal(const FuseArray *array, uint32 row)
{
	return array->shape.format.rep == FUSE_REP_DECIMAL64 ? ((const int64 *) array->values)[row]
														 : ((const int128 *) array->values)[row];
}

static inline bool
fuse_array_is_null(const FuseArray *array, uint32 row)
{
	return array->shape.format.has_nulls && array->nulls[row];
}

/* The Datum of a row that isn't NULL, in CurrentMemoryContext. */
extern Datum fuse_array_datum(Form_pg_attribute attr, const FuseArray *array, uint32 row);

/* The format that holds the values of two. */
extern FuseArrayFormat fuse_array_format_union(FuseArrayFormat a, FuseArrayFormat b);

/* ---- In one piece of memory ---- */

/* The bytes that an array takes; a multiple of 8. */
extern Size fuse_array_size(const FuseArrayShape *shape);

/* The array that lies, or is to lie, at an address that is aligned to 8. */
extern FuseArray fuse_array_at(const FuseArrayShape *shape, char *address);

/* Adds the rows, entries and bytes of one shape to those of another. */
extern void fuse_array_shape_add(FuseArrayShape *total, const FuseArrayShape *part);

/* Copies an array into a larger one of the same format, after parts with the shape "before". */
extern void fuse_array_place(FuseArray *whole, const FuseArrayShape *before, const FuseArray *part);

/* ---- Reading ---- */

/* Makes vectors of an array's rows.  Each lasts until the next is made, and as the array does. */
typedef struct FuseArrayReader
{
	const FuseArray *array;

	/* Private. */
	MemoryContext context;
	struct FuseGatherSpace *space;
	FuseBytes *dictionary;
	uint64 dictionary_id;
	bool has_safe_codes; /* those in the space are this array's */
} FuseArrayReader;

/* Starts a reader whose memory comes from CurrentMemoryContext. */
extern void fuse_array_reader_init(FuseArrayReader *reader);

/* Turns it to an array, which must not change until the next call. */
extern void fuse_array_reader_open(FuseArrayReader *reader, const FuseArray *array);

/* The "count" rows from "first" on. */
extern void fuse_array_slice(FuseArrayReader *reader, uint32 first, int count, FuseVector *vector);

/*
 * A vector of "count" rows, in which each selected row i is the array's row rows[i], or is NULL if
 * missing[i] is set.  "missing" may be NULL.  Unless the array is empty, rows[i] must exist even then.
 */
extern void fuse_array_gather(FuseArrayReader *reader, const uint32 *rows, const uint8 *missing,
							  int count, const FuseSelection *selection, FuseVector *vector);

#endif /* FUSE_ROWS_ARRAY_H */
