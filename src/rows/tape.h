/*
 * tape.h
 *		Any number of rows, which are numbered as they come and can be read from any number on.
 *
 * A tape is first written and then read, through as many cursors as need be.  Unlike a collection it
 * belongs to one process, and has no partitions.
 */
#ifndef FUSE_ROWS_TAPE_H
#define FUSE_ROWS_TAPE_H

#include "rows/row_set.h"

typedef struct FuseTape FuseTape;

/*
 * Makes a tape in a context of its own under CurrentMemoryContext.  Its rows are one chunk in memory
 * for as long as they fit in "allowance" bytes.  Then all go to a file, in chunks of about
 * "chunk_bytes", whose sizes are added to *spilled.
 */
extern FuseTape *fuse_tape_create(TupleDesc desc, Size allowance, Size chunk_bytes,
								  uint64 *spilled);

/* Adds some of a batch's selected rows, which ascend. */
extern void fuse_tape_add(FuseTape *tape, FuseBatch *batch, const uint16 *rows, int count);

/* Makes the rows readable. */
extern void fuse_tape_end_writing(FuseTape *tape);

extern int64 fuse_tape_rows(const FuseTape *tape);
extern bool fuse_tape_has_spilled(const FuseTape *tape);

/* The bytes of rows that it has in memory. */
extern Size fuse_tape_memory(const FuseTape *tape);

/* The most that a chunk in the file takes in memory, with "row_overhead" more bytes for each row. */
extern Size fuse_tape_largest_chunk(const FuseTape *tape, Size row_overhead);

/* Empties it for writing, and keeps its memory, its file and its cursors. */
extern void fuse_tape_clear(FuseTape *tape);

/* Frees it and its cursors. */
extern void fuse_tape_free(FuseTape *tape);

/* A cursor holds one chunk: the rows from "first" to before "end", numbered from 0 in "rows". */
typedef struct FuseTapeCursor
{
	int64 first;
	int64 end;
	FuseRowReader *rows;

	/* Private. */
	FuseTape *tape;
	FuseRegion buffer;
} FuseTapeCursor;

/* Makes a cursor, which holds no rows yet and lasts as the tape does. */
extern FuseTapeCursor *fuse_tape_cursor(FuseTape *tape);

extern void fuse_tape_load(FuseTapeCursor *cursor, int64 row);

/* Has a cursor hold a row, and returns its number in the chunk. */
static inline uint32
fuse_tape_reach(FuseTapeCursor *cursor, int64 row)
{
	if (unlikely(row < cursor->first || row >= cursor->end))
		fuse_tape_load(cursor, row);
	return (uint32) (row - cursor->first);
}

/*
 * A batch of the rows from "first" on, which ends with their chunk, and has none from "end" on.  It
 * lasts until the cursor is next used.
 */
extern FuseBatch *fuse_tape_read(FuseTapeCursor *cursor, int64 first, int64 end);

#endif /* FUSE_ROWS_TAPE_H */
