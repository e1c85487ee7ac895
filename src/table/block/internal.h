/*
 * internal.h
 *		What the files that write, read and prune blocks share.
 */
#ifndef FUSE_TABLE_BLOCK_INTERNAL_H
#define FUSE_TABLE_BLOCK_INTERNAL_H

#include "table/block/cache.h"
#include "table/block/column_check.h"
#include "table/block/stats.h"
#include "vector/column.h"

/* The key-value pair that gives a block's version. */
#define FUSE_BLOCK_VERSION_KEY "fuse.version"
#define FUSE_BLOCK_VERSION "1"

/* The hidden columns' field ids, which lie above every attribute number. */
typedef enum FuseHiddenField
{
	FUSE_FIELD_ROW_ID = 10001,	/* absent if each row's id is its position */
	FUSE_FIELD_POSITION,		/* absent if the descriptor lists the runs */
	FUSE_FIELD_SORTED_POSITION, /* the positions, ascending; absent if the rows are so */
	FUSE_FIELD_SORTED_ROW		/* the row that has each of those */
} FuseHiddenField;

#define FUSE_HIDDEN_FIELDS 4

/* A reader's state for one column. */
typedef struct BlockColumn
{
	Form_pg_attribute attr;	   /* NULL for a hidden column */
	const ParquetField *field; /* NULL if the block is inline or lacks the column */
	ParquetColumn parquet;

	/* If the block is suspect. */
	const FuseValueCheck *check;
	uint64 checked_dictionary; /* the id of the last one that has passed */

	/* For batches. */
	ParquetCursor *cursor;
	FuseVectorBuilder *builder; /* for vectors that don't come straight from the cursor */
	MemoryContext datums;		/* what the builder points into, if the type has changed */
	int64 *numbers;				/* a hidden column's values */

	/* For pruning: the page index of one group. */
	int indexed_group;
	ParquetPageMap *map;
	ParquetStats *page_stats;

	/* For single rows: a cached page with its dictionary, good until the next eviction. */
	uint64 evictions;
	int32 page_first_row; /* within the block */
	FuseVector page;
	struct CachedPage *outlined; /* that page, if the cache has only its outline */
} BlockColumn;

struct FuseBlockReader
{
	MemoryContext context;
	Relation rel;
	TupleDesc desc;
	const FuseBlock *block;
	BlockColumn **columns; /* the attributes, then the hidden ones; made on first use */

	ParquetSource source;
	struct FuseLoan *loan;		 /* of an inherited block, once it has been read */
	bool cold;					 /* its last read had to wait for the disk */
	const ParquetFooter *footer; /* read on first use, and pinned in the cache */
	uint64 footer_serial;
	bool suspect; /* see fuse_block_is_suspect(); known once the footer is */

	/* How far the tuples of an inline block's current batch have been taken apart. */
	uint32 *offsets;
	int32 deformed_first_row;
	int deformed_count;
	AttrNumber deformed_attnum;
};

/* The footer of a Parquet block. */
extern const ParquetFooter *fuse_block_footer(FuseBlockReader *reader);

/* The state of the column with this attribute number, or hidden field id. */
extern BlockColumn *fuse_block_column(FuseBlockReader *reader, int field_id);

/* The same for a hidden column that the block must have. */
extern BlockColumn *fuse_block_required_column(FuseBlockReader *reader, FuseHiddenField field_id);

/* The group that holds a row of a Parquet block. */
extern int fuse_block_group_of(FuseBlockReader *reader, int32 row);

/* Fills in the positions of consecutive rows, if the block is inline or lists its runs. */
extern void fuse_block_listed_positions(const FuseBlock *block, int32 first_row, int count,
										FusePosition *positions);

/* A column's statistics for a group, or a batch, of a Parquet block; false if it is absent. */
extern bool fuse_block_group_stats(FuseBlockReader *reader, int field_id, int group,
								   FuseColumnStats *stats);
extern bool fuse_block_batch_stats(FuseBlockReader *reader, int field_id, int32 first_row,
								   int count, FuseColumnStats *stats);

/* The key in the cache of part of a chunk.  The footer must have been read. */
static inline FuseCacheKey
fuse_block_part_key(const FuseBlockReader *reader, FuseCachePart part, int column, int group)
{
	return (FuseCacheKey){
		.block = reader->footer_serial, .part = part, .column = column, .group = group};
}

/*
 * Whether a Parquet block's bytes have been in a store, with no signature to show that nobody has
 * changed them there.  "loan" is that of an inherited block.
 */
extern bool fuse_block_is_suspect(const FuseBlock *block, const struct FuseLoan *loan);

/* What the values of a column that a suspect block has must pass, in the reader's memory. */
extern const FuseValueCheck *fuse_block_make_check(FuseBlockReader *reader, int field_id);

/* These raise an error unless the selected rows of a vector, or one of its entries, pass. */
extern void fuse_block_check_vector(FuseBlockReader *reader, BlockColumn *column,
									const FuseVector *vector, const FuseSelection *selection);
extern void fuse_block_check_entry(FuseBlockReader *reader, const BlockColumn *column,
								   const FuseVector *vector, int entry);

/* Makes the next reads of a block in object storage go to the store. */
extern void fuse_block_uncache(FuseBlockReader *reader);

/* Raises the error for a block that contradicts itself or its descriptor. */
extern void fuse_block_damaged(FuseBlockReader *reader, const char *detail)
	__attribute__((noreturn, cold));

#endif /* FUSE_TABLE_BLOCK_INTERNAL_H */
