/*
 * foreign.h
 *		Reading a Parquet file that any writer may have made, from its first row to its last.
 *
 * Nothing in the file is trusted.  Damage raises ERRCODE_DATA_CORRUPTED, a feature that we lack
 * ERRCODE_FEATURE_NOT_SUPPORTED, and a size past a limit ERRCODE_PROGRAM_LIMIT_EXCEEDED.
 */
#ifndef FUSE_PARQUET_FOREIGN_FOREIGN_H
#define FUSE_PARQUET_FOREIGN_FOREIGN_H

#include "parquet/buffer.h"
#include "parquet/metadata.h"

/* How a column's dates count before 1582-10-15, and its timestamps before 1900. */
typedef enum ParquetCalendar
{
	PARQUET_GREGORIAN, /* as the format says */
	PARQUET_JULIAN,	   /* until 1582-10-04; timestamps are in UTC */
	PARQUET_DOUBTFUL   /* by a calendar, or by offsets of a time zone, that the file doesn't give */
} ParquetCalendar;

/*
 * A top-level column.  Its name is valid UTF-8, though perhaps not unique, and its logical type,
 * which may come from a converted type, suits its physical type.  Its vectors hold:
 *
 *	DECIMAL		whatever the physical type, FUSE_REP_DECIMAL64 up to 18 digits and for INT32 and
 *				INT64, FUSE_REP_DECIMAL128 up to 38, and beyond that FUSE_REP_BYTES of big-endian
 *				two's complement.  A value may have more digits than the precision says.
 *	INT96		FUSE_REP_INT64: microseconds since 1970, rounded down.  The field says TIMESTAMP.
 *	FLOAT16		FUSE_REP_FLOAT4.
 *	NULL		only NULLs.
 *	the rest	the physical values, unchecked: text may be invalid, dates and times are in the
 *				field's unit and count from 1970, and unsigned integers keep their bits.
 */
typedef struct ParquetForeignColumn
{
	ParquetField field;
	FuseRep rep;
	ParquetCalendar calendar;
	bool nested; /* a group, or repeated: it can't be read, and only field.name is set */
	int leaf;	 /* private: which chunk of a row group is its first */
} ParquetForeignColumn;

typedef struct ParquetForeignFile
{
	int64 row_count;
	int column_count;
	ParquetForeignColumn *columns;

	/* private */
	const ParquetSource *source;
	int64 pages_end; /* where the footer starts */
	int leaf_count;
	int group_count;
	ParquetInput groups; /* still encoded */
} ParquetForeignFile;

/*
 * Reads the footer into CurrentMemoryContext.  The source must outlast the file; only its "read",
 * "arg" and "size" are used.  Pages are asked for about 1 MB at a time.
 */
extern ParquetForeignFile *parquet_foreign_open(const ParquetSource *source);

/* A scan belongs to the memory context in which it was begun, and ends with it. */
typedef struct ParquetForeignScan ParquetForeignScan;

/*
 * Begins reading one or more columns, given by their numbers from 0; none may be nested.  It checks
 * their chunks in every row group, so a codec that we lack is refused before any row is read.
 */
extern ParquetForeignScan *parquet_foreign_begin(const ParquetForeignFile *file, const int *columns,
												 int count);

/*
 * Moves to the next row group that has rows, and returns how many; 0 if there is none.  Of the present
 * one, all rows or none must have been read.  Reading moves on by itself, so only skipping needs this.
 */
extern int64 parquet_foreign_next_group(ParquetForeignScan *scan);

/*
 * Fills a vector for each of the scan's columns with the next rows, and returns how many: at most
 * FUSE_BATCH_ROWS, fewer where a page of some column ends, and 0 after the last.  The vectors last
 * until the next call.  A column can have a dictionary in one batch and none in the next, and a
 * dictionary can have entries that no row uses.
 */
extern int parquet_foreign_next(ParquetForeignScan *scan, FuseVector *vectors);

#endif /* FUSE_PARQUET_FOREIGN_FOREIGN_H */
