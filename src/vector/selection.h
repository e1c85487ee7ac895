/*
 * selection.h
 *		Making and narrowing selections.
 */
#ifndef FUSE_VECTOR_SELECTION_H
#define FUSE_VECTOR_SELECTION_H

#include "vector/vector.h"

/* Selects rows 0 .. count - 1, but for those set in "hidden" (bit row % 64 of word row / 64). */
extern void fuse_selection_fill(FuseSelection *selection, int count, const uint64 *hidden);

/* Copies "count" of a selection's rows, from its "first"-th on. */
extern void fuse_selection_slice(FuseSelection *to, const FuseSelection *from, int first,
								 int count);

/* A palloc'd copy, for recursive code, whose stack must reach as deep as ExecQual's. */
extern FuseSelection *fuse_selection_copy(const FuseSelection *selection);

/* Whether it has the first rows of its batch, and no gap. */
static inline bool
fuse_selection_is_dense(const FuseSelection *selection)
{
	return selection->count == 0 || selection->rows[selection->count - 1] == selection->count - 1;
}

/* Keeps the i-th selected row if bit i % 8 of bits[i / 8] is set.  The bits past the last don't matter. */
extern void fuse_selection_keep_bits(FuseSelection *selection, const uint8 *bits);

/* Keeps the i-th selected row if flags[i], which is 0 or 1, equals "wanted". */
extern void fuse_selection_keep_nth(FuseSelection *selection, const uint8 *flags, bool wanted);

/* Sets the i-th of "to" to flags[codes[row]] of the i-th selected row. */
extern void fuse_selection_gather_coded(const FuseSelection *selection, const uint32 *codes,
										const uint8 *flags, uint8 *restrict to);

/* Keeps the rows for which flags[row], which is 0 or 1, equals "wanted". */
extern void fuse_selection_keep_flagged(FuseSelection *selection, const uint8 *flags, bool wanted);

/* Keeps the rows where a boolean vector is true. */
extern void fuse_selection_keep_true(FuseSelection *selection, const FuseVector *vector);

/* Keeps the rows for which flags[codes[row]] equals "wanted". */
extern void fuse_selection_keep_coded(FuseSelection *selection, const uint32 *codes,
									  const uint8 *flags, bool wanted);

/* Removes the rows of a subset. */
extern void fuse_selection_subtract(FuseSelection *selection, const FuseSelection *subset);

#endif /* FUSE_VECTOR_SELECTION_H */
