/*
 * loader.h
 *		The columnar write buffer: batches on their way into the blocks of one table.
 *
 * Nobody can find a loader's rows, not even its own transaction, until its blocks are handed to
 * fuse_insert_blocks().  Until then it writes only to the store, so it works in a parallel worker too,
 * and an error leaves nothing but garbage for vacuum.
 */
#ifndef FUSE_TABLE_PENDING_LOADER_H
#define FUSE_TABLE_PENDING_LOADER_H

#include "executor/tuptable.h"

#include "table/block/block.h"
#include "vector/batch.h"

typedef struct FuseLoader FuseLoader;

/* Whether a fuse table can have one.  It can't sort rows by a cluster key. */
extern bool fuse_loader_suits(Relation rel);

/* The part of fuse.write_buffer_size that buffered tuples leave to a statement's loaders. */
extern Size fuse_loaders_allowance(void);

/* Does in the leader what workers can't, so that they may have loaders for a table. */
extern void fuse_loader_prepare(Relation rel);

/*
 * Makes a loader in CurrentMemoryContext.  The caller keeps it to "limit" bytes, by sealing it.  One that
 * "is_alone" spends a fixed amount on finding values that repeat.
 */
extern FuseLoader *fuse_loader_create(Relation rel, Size limit, bool is_alone);

/*
 * Adds some of these ascending rows of a batch with the table's columns, and returns how many: at least
 * one.  Full blocks are sealed on the way.
 */
extern int fuse_loader_add(FuseLoader *loader, FuseBatch *batch, const uint16 *rows, int count);

/*
 * The same for new versions, which have consecutive positions from "position" on, above all earlier ones,
 * and the i-th of which has the i-th row id.  A loader takes either these or new rows.
 */
extern int fuse_loader_add_versions(FuseLoader *loader, FuseBatch *batch, const uint16 *rows,
									int count, FusePosition position, const FusePosition *row_ids);

/* The bytes that sealing it would free. */
extern Size fuse_loader_memory(const FuseLoader *loader);

/* Makes a block of the rows that are in none. */
extern void fuse_loader_seal(FuseLoader *loader);

/* Its FuseBlocks so far, in the order of their rows.  One of new rows has consecutive positions. */
extern List *fuse_loader_blocks(const FuseLoader *loader);

/* How many rows are in no block, if they had better join the buffered tuples; otherwise -1. */
extern int fuse_loader_few_rows(const FuseLoader *loader);

/* Puts one of those in a slot of the table, with values in CurrentMemoryContext. */
extern void fuse_loader_read(const FuseLoader *loader, int row, TupleTableSlot *slot);

/* The position of one of those that is a new version, and its row id. */
extern FusePosition fuse_loader_identify(const FuseLoader *loader, int row, FusePosition *row_id);

#endif /* FUSE_TABLE_PENDING_LOADER_H */
