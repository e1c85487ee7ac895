/*
 * index.h
 *		Finding the rows of a join's build side by their words; see keys.h.
 *
 * The rows with one word form a chain.  The index lies in memory that the caller provides, and that
 * processes may share.  It is made in four steps: plan it, clear it, note all words, and link each row.
 */
#ifndef FUSE_EXECUTOR_JOIN_INDEX_H
#define FUSE_EXECUTOR_JOIN_INDEX_H

#include "port/atomics.h"

#include "executor/join/keys.h"
#include "vector/bitmap.h"

typedef enum FuseIndexKind
{
	FUSE_INDEX_DIRECT,
	FUSE_INDEX_RANKED,
	FUSE_INDEX_HASHED
} FuseIndexKind;

typedef struct FuseJoinIndex
{
	FuseIndexKind kind;
	Size size;	  /* of its memory; a multiple of 8 */
	uint32 *next; /* for each row, one more than the next in its chain, or 0 */

	/* Private. */
	uint32 rows;
	uint64 nheads;
	pg_atomic_uint32 *heads;
	pg_atomic_uint64 *slots;
	int64 *words;
	FuseBitmap present; /* this and the ranks are each process's own */
	uint32 *ranks;
} FuseJoinIndex;

/* Plans for so many rows.  "range" is that of their words, or NULL.  More memory makes it faster. */
extern void fuse_join_index_plan(FuseJoinIndex *index, uint32 rows, const FuseKeyRange *range,
								 Size spare_memory);

/* Gives it its memory.  What is private goes in CurrentMemoryContext. */
extern void fuse_join_index_open(FuseJoinIndex *index, char *address);

/* Clears the share of that memory that falls to the rows from "first" to before "end". */
extern void fuse_join_index_clear(FuseJoinIndex *index, uint32 first, uint32 end);

/* A ranked index must be told the words of all rows, in each process, and then be ranked. */
extern void fuse_join_index_note(FuseJoinIndex *index, const FuseVector *words,
								 const FuseSelection *selection);
extern void fuse_join_index_rank(FuseJoinIndex *index);

/*
 * Puts the selected rows, counted from "first", at the heads of their chains in their order.  Returns
 * whether any has found another there.
 */
extern bool fuse_join_index_link(FuseJoinIndex *index, uint32 first, const FuseVector *words,
								 const FuseSelection *selection, bool is_shared);

/* Narrows a selection to the rows whose word has a chain, and sets matches[row] to its first row. */
extern void fuse_join_index_find(const FuseJoinIndex *index, const FuseVector *words,
								 FuseSelection *selection, uint32 *matches);

#endif /* FUSE_EXECUTOR_JOIN_INDEX_H */
