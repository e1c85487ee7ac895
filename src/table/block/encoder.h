/*
 * encoder.h
 *		Making a Parquet block from column vectors, one row group at a time.
 */
#ifndef FUSE_TABLE_BLOCK_ENCODER_H
#define FUSE_TABLE_BLOCK_ENCODER_H

#include "parquet/write/writer.h"
#include "storage/buffile.h"
#include "table/block/internal.h"

/* The rows of each row group but a block's last. */
#define FUSE_GROUP_ROWS (49 * FUSE_BATCH_ROWS)

typedef struct FuseEncoder
{
	/* The columns that aren't dropped, then the hidden ones.  They may be widened before a file begins. */
	ParquetField *fields;
	int nfields;
	int nvisible;

	MemoryContext context; /* has all of the encoder */
	MemoryContext scratch; /* for the caller's vectors; it counts against the file's memory */

	/* Private. */
	Relation rel;
	FuseOptions options;
	Bitmapset *filtered; /* the columns that get bloom filters */
	MemoryContext file;
	ParquetWriter *parquet;
	FuseColumnStats *stats; /* by attribute number - 1 */
	BufFile *spill;			/* the bytes that didn't fit in memory, if any */
	int group;
} FuseEncoder;

/* Finds the payload of some value of a numeric column; false if all are NULL. */
typedef bool (*FuseSampler)(void *arg, AttrNumber attnum, FuseBytes *payload);

/* Makes an encoder under CurrentMemoryContext, with a first guess of each column's field. */
extern FuseEncoder *fuse_encoder_create(Relation rel, const FuseOptions *options,
										FuseSampler sampler, void *arg);

extern void fuse_encoder_add_hidden(FuseEncoder *encoder, FuseHiddenField field_id);

/*
 * Begins the file, or begins it again.  As much of it as doesn't fit "memory" beside the work space
 * waits in a temporary file.
 */
extern void fuse_encoder_begin_file(FuseEncoder *encoder, Size memory);

/* Begins a row group.  A chunk for each field follows, in order. */
extern void fuse_encoder_begin_group(FuseEncoder *encoder, int count);

/* Writes a column's chunk from a vector that has passed fuse_field_store(). */
extern void fuse_encoder_write(FuseEncoder *encoder, const ParquetField *field,
							   const FuseVector *vector);

extern void fuse_encoder_write_hidden(FuseEncoder *encoder, const int64 *values, int count);

/*
 * Stores the file and frees the encoder.  The caller has described the block's rows, and this adds the
 * rest in CurrentMemoryContext.  Safe in a parallel worker, and at pre-commit.
 */
extern void fuse_encoder_finish(FuseEncoder *encoder, FuseBlock *block);

#endif /* FUSE_TABLE_BLOCK_ENCODER_H */
