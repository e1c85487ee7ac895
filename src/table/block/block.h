/*
 * block.h
 *		Blocks: immutable sets of rows, as Parquet files or as plain tuples.
 *
 * A column is identified by its attribute number, which is the Parquet field id.  A column that a
 * block lacks reads as the descriptor's missing value.
 */
#ifndef FUSE_TABLE_BLOCK_BLOCK_H
#define FUSE_TABLE_BLOCK_BLOCK_H

#include "access/htup_details.h"

#include "catalog/manifest/manifest.h"
#include "catalog/options.h"
#include "parquet/metadata.h"
#include "vector/vector.h"

/* A row version in memory. */
typedef struct FuseRow
{
	FusePosition position;
	FusePosition row_id;   /* the position of the row's first version */
	HeapTupleHeader tuple; /* aligned, with no toasted or compressed attribute */
	uint32 len;
} FuseRow;

static inline CommandId
fuse_row_command(const FuseRow *row)
{
	return HeapTupleHeaderGetRawCommandId(row->tuple);
}

/* The one of some ascending rows that has a position, or NULL. */
extern const FuseRow *fuse_rows_find(const FuseRow *rows, int count, FusePosition position);

/* Consecutive positions. */
typedef struct FuseRun
{
	FusePosition first;
	int64 count;
} FuseRun;

/* Most runs that a block's descriptor lists. */
#define FUSE_MAX_BLOCK_RUNS 64

typedef enum FuseBlockFormat
{
	FUSE_BLOCK_PARQUET,
	FUSE_BLOCK_INLINE /* tuples inside the manifest row, or still in the write buffer */
} FuseBlockFormat;

/* What a segment knows of a block.  Its rows are numbered from 0, in stored order. */
typedef struct FuseBlock
{
	FuseBlockFormat format;
	int32 row_count;
	FusePosition first_position; /* the lowest */
	FusePosition last_position;	 /* the highest */
	int64 bytes_uncompressed;
	FuseBytes key_range; /* see cluster/key.h; empty if it was written under no key */

	/* FUSE_BLOCK_INLINE: the rows, by ascending position. */
	const FuseRow *rows;

	/* FUSE_BLOCK_PARQUET */
	FuseAddress address;
	ParquetDigest digest;
	ParquetCodec codec;
	int32 group_count;
	int64 bloom_bytes;
	FuseBytes stats; /* see stats.h */

	/*
	 * The positions of a Parquet block's rows, in stored order, if they ascend in few runs.
	 * Otherwise run_count is 0 and hidden columns hold them.
	 */
	int32 run_count;
	const FuseRun *runs;

	/* Another table wrote this Parquet block.  Its bytes are found as inherited.h says. */
	bool inherited;
	FuseBytes fields; /* if so, the field id of each attribute, as int16s */
} FuseBlock;

/* The field id that a Parquet block has for an attribute; 0 if it can have none. */
static inline int
fuse_block_field(const FuseBlock *block, AttrNumber attnum)
{
	int16 field = 0;

	if (!block->inherited)
		return attnum;
	if (attnum * sizeof(int16) <= block->fields.len)
		memcpy(&field, block->fields.data + (attnum - 1) * sizeof(int16), sizeof(int16));
	return field;
}

/*
 * Writes the rows, in the order given, as a Parquet block of the relation, and describes it in
 * CurrentMemoryContext.  Safe in parallel mode and at pre-commit.  As much of the file as doesn't
 * fit "memory" beside the encoder's work space waits in a temporary file until it is stored.
 */
extern void fuse_block_write(Relation rel, const FuseOptions *options, const FuseRow *rows,
							 int nrows, Size memory, FuseBlock *block);

/*
 * A reader serves one block of either format, with the relation's current columns.  It lives in a
 * child of the memory context that opened it, and deleting that is as good as closing it.  The
 * relation and the FuseBlock must outlast it.  Opening is cheap: footers are cached.
 */
typedef struct FuseBlockReader FuseBlockReader;

extern FuseBlockReader *fuse_block_open(Relation rel, const FuseBlock *block);
extern void fuse_block_close(FuseBlockReader *reader);

/*
 * Opens a reader with other columns, which must outlast it.  An ALTER TABLE that rewrites scans the
 * old rows when the relation already has its new types: only the scan's slot describes them.
 */
extern FuseBlockReader *fuse_block_open_as(Relation rel, TupleDesc desc, const FuseBlock *block);

/* The attribute numbers of the columns whose values can't be checked: see column_check.c. */
extern Bitmapset *fuse_opaque_columns(Relation rel);

/* Whether a block is in a store with one of those columns, and no signature to protect that. */
extern bool fuse_block_needs_signing(Relation rel, const FuseBlock *block, const Bitmapset *opaque);

/* Copies a Parquet block's whole file to "dest", and checks it. */
extern void fuse_block_read_file(FuseBlockReader *reader, char *dest);

/* The rows of a row group.  An inline block has one group. */
extern void fuse_block_group(FuseBlockReader *reader, int group, int32 *first_row, int32 *count);

/* Hidden columns that fuse_block_read() serves as FUSE_REP_INT64, with no dictionary. */
#define FUSE_ATTR_POSITION (-101)
#define FUSE_ATTR_ROW_ID (-102)

/*
 * Reads a column for a batch: at most FUSE_BATCH_ROWS rows of one group, from a multiple of
 * FUSE_BATCH_ROWS.  Given a selection, only those rows of the vector are defined, and pages with
 * none of them are not touched.  The vector lasts until the column is read again, and its
 * dictionary until the column is read in another group.  Batches can come in any order.
 */
extern void fuse_block_read(FuseBlockReader *reader, AttrNumber attnum, int32 first_row, int count,
							const FuseSelection *selection, FuseVector *vector);

/* One of those hidden columns for all rows, palloc'd. */
extern int64 *fuse_block_read_all(FuseBlockReader *reader, AttrNumber attnum);

/* The same for the positions, without disturbing any open reader. */
extern FusePosition *fuse_block_all_positions(Relation rel, const FuseBlock *block);

/* The row at a position, or -1 if the block doesn't hold it. */
extern int32 fuse_block_find(FuseBlockReader *reader, FusePosition position);

/*
 * Sets the bit (row % 64 of word row / 64) of each row at one of these ascending positions, which
 * need not all be in the block.  Returns how many were.
 */
extern int fuse_block_mark(FuseBlockReader *reader, const FusePosition *positions, int count,
						   uint64 *bitmap);

extern FusePosition fuse_block_row_id(FuseBlockReader *reader, int32 row);

/*
 * Fetches one row, through the backend's bounded cache of decoded pages: the columns in "wanted"
 * (attribute numbers; NULL for all), the others as NULL.  Datums are made in CurrentMemoryContext.
 */
extern void fuse_block_fetch(FuseBlockReader *reader, int32 row, const Bitmapset *wanted,
							 Datum *values, bool *isnull);

#endif /* FUSE_TABLE_BLOCK_BLOCK_H */
