/*
 * options.h
 *		A fuse table's options, which live in pg_class.reloptions.
 */
#ifndef FUSE_OPTIONS_H
#define FUSE_OPTIONS_H

#include "utils/rel.h"

#include "parquet/codec.h"

/* The options in force, with defaults filled in. */
typedef struct FuseOptions
{
	ParquetCodec compression;
	int row_per_block;
	int64 block_size_threshold;
	int block_per_segment;
	bool change_tracking;
} FuseOptions;

/* Cheap enough for every statement.  The transient table of a rewrite has its original's. */
extern FuseOptions fuse_table_options(Relation rel);

#endif /* FUSE_OPTIONS_H */
