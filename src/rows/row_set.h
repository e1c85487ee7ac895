/*
 * row_set.h
 *		Rows in memory, as an array for each column, to be read in any order.
 */
#ifndef FUSE_ROWS_ROW_SET_H
#define FUSE_ROWS_ROW_SET_H

#include "lib/stringinfo.h"

#include "rows/array_writer.h"
#include "vector/batch.h"

/* A set counts as full at so many rows. */
#define FUSE_MAX_SET_ROWS (1 << 29)

typedef struct FuseRowSet
{
	TupleDesc desc;
	uint32 count;
	FuseArrayWriter *columns;
} FuseRowSet;

/* Makes an empty set in CurrentMemoryContext.  For "shares_entries", see array_writer.h. */
extern FuseRowSet *fuse_row_set_create(TupleDesc desc, bool shares_entries);

/*
 * Adds some of a batch's selected rows, which ascend, until the set takes "limit" bytes with
 * "row_overhead" more for each row.  Returns how many it has added; at least one, to an empty set.
 */
extern int fuse_row_set_add(FuseRowSet *set, FuseBatch *batch, const uint16 *rows, int count,
							Size limit, Size row_overhead);

/* The bytes that its rows take. */
extern Size fuse_row_set_memory(const FuseRowSet *set);

/* Empties it, and keeps its memory. */
extern void fuse_row_set_clear(FuseRowSet *set);

/* Empties it and frees its memory. */
extern void fuse_row_set_release(FuseRowSet *set);

/* Replaces the contents of a buffer by all its rows, in a form that another process can read. */
extern void fuse_row_set_pack(const FuseRowSet *set, StringInfo out);

/* Reads stored rows as batches.  Each lasts until the next, and loads its columns on demand. */
typedef struct FuseRowReader
{
	uint32 count;
	FuseArray *arrays;
	FuseArrayReader *columns;

	/* Private. */
	FuseBatch *batch;
	uint32 first;
	const uint32 *rows;
} FuseRowReader;

/* Makes a reader of no rows in CurrentMemoryContext. */
extern FuseRowReader *fuse_row_reader_create(TupleDesc desc);

/* Turns it to the rows that a set has now.  None may be added while it reads them. */
extern void fuse_row_reader_open(FuseRowReader *reader, const FuseRowSet *set);

/* Turns it to arrays of these shapes that lie one after another, and returns where they end. */
extern char *fuse_row_reader_open_at(FuseRowReader *reader, const FuseArrayShape *shapes,
									 char *address);

/* Turns it to packed rows, which are aligned to 8. */
extern void fuse_row_reader_unpack(FuseRowReader *reader, const char *packed);

/* As many rows from "first" on as a batch holds, but none from "end" on.  There must be one. */
extern FuseBatch *fuse_row_reader_slice(FuseRowReader *reader, uint32 first, uint32 end);

/* The rows with these numbers, which must last as long as the batch. */
extern FuseBatch *fuse_row_reader_gather(FuseRowReader *reader, const uint32 *rows, int count);

#endif /* FUSE_ROWS_ROW_SET_H */
