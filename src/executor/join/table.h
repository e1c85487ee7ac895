/*
 * table.h
 *		The rows of a join's build side, or some of them, with their index and their marks.
 */
#ifndef FUSE_EXECUTOR_JOIN_TABLE_H
#define FUSE_EXECUTOR_JOIN_TABLE_H

#include "executor/join/index.h"
#include "rows/row_set.h"

typedef struct FuseJoinTable
{
	uint32 count;
	FuseRowReader *rows;  /* the caller opens it */
	FuseKeyRange *ranges; /* and sets these */
	bool is_exact;		  /* the rows of a chain have the keys that were looked up */
	bool has_chains;	  /* some have several rows */
	FuseJoinIndex index;
	pg_atomic_uint32 *marks; /* a bit for each row; NULL unless they are wanted */

	/* Private. */
	FuseJoinKeys *keys;
	bool wants_marks;
	MemoryContext context; /* of what depends on the rows */
} FuseJoinTable;

/* Makes an empty table in CurrentMemoryContext, for batches of the build side. */
extern FuseJoinTable *fuse_join_table_create(TupleDesc desc, FuseJoinKeys *keys, bool wants_marks);

/* Empties it.  It no longer refers to the rows or to any shared memory. */
extern void fuse_join_table_clear(FuseJoinTable *table);

/* Makes it the table of a private row set, given the ranges.  Returns the memory of the index. */
extern Size fuse_join_table_build(FuseJoinTable *table, const FuseRowSet *set, Size spare_memory);

/* ---- The steps of that, which processes can share ---- */

/* Plans it for so many rows, given the ranges, and returns the memory that it needs besides them. */
extern Size fuse_join_table_plan(FuseJoinTable *table, uint32 count, Size spare_memory);

extern void fuse_join_table_open(FuseJoinTable *table, char *address);

/* Readies the share of that memory that falls to some rows. */
extern void fuse_join_table_prepare(FuseJoinTable *table, uint32 first, uint32 end);

/* Once all rows are in place and all of it is ready: indexes some rows, perhaps none. */
extern void fuse_join_table_index(FuseJoinTable *table, uint32 first, uint32 end, bool is_shared);

/* ---- Probing ---- */

/* Narrows a selection without NULL keys to the rows that have a chain, and sets matches[row]. */
extern void fuse_join_table_find(FuseJoinTable *table, FuseJoinKeys *keys, FuseBatch *batch,
								 FuseSelection *selection, uint32 *matches);

extern void fuse_join_table_unmark(FuseJoinTable *table);

static inline bool
fuse_join_is_marked(const FuseJoinTable *table, uint32 row)
{
	return (pg_atomic_read_u32(&table->marks[row / 32]) >> (row % 32)) & 1;
}

/* Marks a row, and returns whether this call was the first to do so. */
static inline bool
fuse_join_mark(FuseJoinTable *table, uint32 row)
{
	return !fuse_join_is_marked(table, row) &&
		   !((pg_atomic_fetch_or_u32(&table->marks[row / 32], 1U << (row % 32)) >> (row % 32)) & 1);
}

#endif /* FUSE_EXECUTOR_JOIN_TABLE_H */
