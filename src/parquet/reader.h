/*
 * reader.h
 *		Reading the values of a Parquet file: by batch for scans, by page for caches.
 *
 * Damaged bytes raise ERRCODE_DATA_CORRUPTED.
 */
#ifndef FUSE_PARQUET_READER_H
#define FUSE_PARQUET_READER_H

#include "parquet/metadata.h"

/*
 * Changes freshly decoded values in place, to move them to another epoch, say.  It sees each
 * dictionary and each page without one exactly once, and no entry for a NULL.
 */
typedef void (*ParquetConvert)(void *values, int count);

/* A column to read.  The source and the footer must outlast whatever reads it. */
typedef struct ParquetColumn
{
	const ParquetSource *source;
	const ParquetFooter *footer;
	int column;
	ParquetConvert convert; /* or NULL */
} ParquetColumn;

/*
 * A cursor reads one column, and reuses its buffers from page to page.  They belong to the memory
 * context in which it was made.  It copies the ParquetColumn, and reads nothing until asked.
 */
typedef struct ParquetCursor ParquetCursor;

extern ParquetCursor *parquet_cursor_create(const ParquetColumn *column);

/*
 * Reads 1 to FUSE_BATCH_ROWS rows, from first_row within the group, in any order of calls.  Given
 * a selection, only those rows are defined, though all are safe to read, and pages with none of
 * them are not touched.  The vector lasts until the next call, and its dictionary until a call for
 * another group.
 */
extern void parquet_cursor_read(ParquetCursor *cursor, int group, int32 first_row, int count,
								const FuseSelection *selection, FuseVector *vector);

/* Where a page's values are in the file; see outline.c. */
typedef struct ParquetOutline ParquetOutline;

/* A decoded page, which refers to nothing but itself and its outline. */
typedef struct ParquetPage
{
	Size size;		 /* of the allocation */
	int32 first_row; /* within the group */

	/*
	 * All of the page's rows, or all of a dictionary's entries.  If there are codes, "values"
	 * is NULL: they are below dictionary_size, and index the values of the chunk's dictionary page.
	 */
	FuseVector vector;

	/* Unless this is NULL, the vector has only its count, and the values are read one by one. */
	const ParquetOutline *outline;
} ParquetPage;

/* Reads a data page into CurrentMemoryContext.  A signed file's must not be outlined. */
extern ParquetPage *parquet_read_page(const ParquetColumn *column, int group,
									  const ParquetPageMap *map, int page, bool may_outline);

/* Reads the dictionary page of a chunk, whose data pages have codes, into CurrentMemoryContext. */
extern ParquetPage *parquet_read_dictionary(const ParquetColumn *column, int group);

/* Reads one value of an outlined page into CurrentMemoryContext; false if it is NULL. */
extern bool parquet_read_outlined(const ParquetColumn *column, const ParquetOutline *outline,
								  int index, FuseVector *vector);

#endif /* FUSE_PARQUET_READER_H */
