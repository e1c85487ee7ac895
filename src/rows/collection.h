/*
 * collection.h
 *		Any number of rows, in partitions, which spill to files and can be shared between processes.
 *
 * A collection is first written and then read, as often as need be.  The rows that one process has
 * added to a partition come back in their order.
 */
#ifndef FUSE_ROWS_COLLECTION_H
#define FUSE_ROWS_COLLECTION_H

#include "rows/partition.h"
#include "vector/batch.h"

typedef struct FuseCollection FuseCollection;

/* The most partition bits that suit a limit of memory; at least 2. */
extern int fuse_collection_max_bits(Size limit);

/*
 * Makes a collection with so many partitions, in a context of its own under CurrentMemoryContext.  It
 * is private if "exchange" is NULL.  It takes about "limit" bytes for its work, and keeps "allowance"
 * bytes of rows in memory besides.  What it writes to files is added to *spilled.
 */
extern FuseCollection *fuse_collection_create(TupleDesc desc, int npartitions,
											  const FuseExchange *exchange, Size limit,
											  Size allowance, uint64 *spilled);

/* Adds a batch's selected rows to one partition. */
extern void fuse_collection_add(FuseCollection *collection, int partition, FuseBatch *batch);

/* Adds each selected row to the partition partitions[row]. */
extern void fuse_collection_scatter(FuseCollection *collection, const uint8 *partitions,
									FuseBatch *batch);

/* The rows that this process has added to a partition. */
extern uint64 fuse_collection_rows(const FuseCollection *collection, int partition);

/* The bytes of rows that it has put in memory. */
extern Size fuse_collection_memory(const FuseCollection *collection);

/* Ends this process's writing.  Nobody may read before all writers have done so. */
extern void fuse_collection_end_writing(FuseCollection *collection);

/* A partition that nobody has claimed, or -1.  It may be empty. */
extern int fuse_collection_claim(FuseCollection *collection);

/* Deletes a partition's files, once it has no reader. */
extern void fuse_collection_discard(FuseCollection *collection, int partition);

/* Frees this process's part, and closes its readers.  It touches no shared memory. */
extern void fuse_collection_free(FuseCollection *collection);

typedef struct FuseCollectionReader FuseCollectionReader;

/* Makes a reader, which has no rows yet and lasts as the collection does. */
extern FuseCollectionReader *fuse_collection_reader(FuseCollection *collection);

/* Moves it to the start of a partition. */
extern void fuse_collection_seek(FuseCollectionReader *reader, int partition);

/* The partition's next batch, or NULL.  It lasts until the next. */
extern FuseBatch *fuse_collection_read(FuseCollectionReader *reader);

#endif /* FUSE_ROWS_COLLECTION_H */
