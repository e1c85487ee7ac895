/*
 * parallel.h
 *		Loading CSV or text with a crew.
 */
#ifndef FUSE_EXCHANGE_TEXT_PARALLEL_H
#define FUSE_EXCHANGE_TEXT_PARALLEL_H

#include "exchange/crew.h"
#include "exchange/text/piece.h"

/* A crew if the input is large, and otherwise NULL.  It reads ahead in a stream to find out. */
extern FuseCrew *text_crew_create(FuseTextCopy *state);

/* Loads all rows that the reader can cut, after the first piece.  False if it takes none, as no worker could. */
extern bool text_load_in_parallel(FuseTextCopy *state);

/* After an error, moves the reader back to the first row that may not have been loaded. */
extern void text_rewind_to_unfinished(FuseTextCopy *state);

extern PGDLLEXPORT void fuse_text_copy_worker(dsm_segment *segment, shm_toc *toc);

#endif /* FUSE_EXCHANGE_TEXT_PARALLEL_H */
