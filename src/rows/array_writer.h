/*
 * array_writer.h
 *		An array that grows, as the rows of vectors are added to it.
 */
#ifndef FUSE_ROWS_ARRAY_WRITER_H
#define FUSE_ROWS_ARRAY_WRITER_H

#include "rows/array.h"
#include "rows/region.h"

typedef struct FuseArrayWriter
{
	FuseArray array; /* its parts move as it grows */

	/* Private. */
	Form_pg_attribute attr;
	MemoryContext context;
	bool is_numeric;
	uint32 measured; /* the rows that format.digits accounts for */
	FuseRegion values;
	FuseRegion nulls;
	FuseRegion display_scales;
	FuseRegion offsets;
	FuseRegion bytes;

	/* For finding the entry that a value has already. */
	bool shares_entries;
	bool is_diverse; /* values seldom repeated before it was cleared, and aren't looked up */
	uint16 *slots;
	uint64 dictionary_id; /* of the latest vector that had one */
	uint32 generation;
	uint64 *known; /* for each of its entries: the generation, above our entry */
	int known_size;
} FuseArrayWriter;

/*
 * Starts an empty array in CurrentMemoryContext.  If "shares_entries", bytes that repeat are mostly
 * stored once, which takes some memory of its own.
 */
extern void fuse_array_writer_init(FuseArrayWriter *writer, Form_pg_attribute attr,
								   bool shares_entries);

/* Adds some rows of a vector, which are defined there and ascend. */
extern void fuse_array_append(FuseArrayWriter *writer, const FuseVector *vector, const uint16 *rows,
							  int count);

/* The array's format, with its digits up to date. */
extern FuseArrayFormat fuse_array_format(FuseArrayWriter *writer);

/* Changes it to a union of that and others. */
extern void fuse_array_convert(FuseArrayWriter *writer, FuseArrayFormat format);

/* Empties the array, and keeps its memory. */
extern void fuse_array_clear(FuseArrayWriter *writer);

/* Empties it and frees its memory. */
extern void fuse_array_release(FuseArrayWriter *writer);

#endif /* FUSE_ROWS_ARRAY_WRITER_H */
