/*
 * partition.h
 *		Where chunks of packed rows or groups wait, by partition, in memory and then in files.
 *
 * Partitions are first written and then read.  Shared ones are written by every process of a parallel
 * plan, and can be read by any.
 */
#ifndef FUSE_ROWS_PARTITION_H
#define FUSE_ROWS_PARTITION_H

#include "storage/sharedfileset.h"
#include "utils/dsa.h"

#define FUSE_MAX_PARTITION_BITS 6
#define FUSE_MAX_PARTITIONS (1 << FUSE_MAX_PARTITION_BITS)

typedef struct FusePartitions FusePartitions;
typedef struct FusePartitionReader FusePartitionReader;
typedef struct FuseSharedPartitions FuseSharedPartitions;

/* A process's way to shared partitions. */
typedef struct FuseExchange
{
	FuseSharedPartitions *shared;
	SharedFileSet *files;
	dsa_area *area;
} FuseExchange;

/* The shared memory for so many processes; a multiple of 8. */
extern Size fuse_partitions_shared_size(int processes);

/* Makes them empty.  The number tells their files from others in the set. */
extern void fuse_partitions_share(const FuseExchange *exchange, int processes, int number);

/* Frees what was written to memory, and makes them empty again.  The caller deletes the files. */
extern void fuse_partitions_reshare(const FuseExchange *exchange);

/* Opens so many shared partitions, or private ones if "exchange" is NULL, in CurrentMemoryContext. */
extern FusePartitions *fuse_partitions_open(const FuseExchange *exchange, int count);

/*
 * Adds a chunk.  It stays in memory if this process then has at most "allowance" bytes there.
 * Returns the bytes written to a file.
 */
extern Size fuse_partitions_write(FusePartitions *partitions, int partition, char *data, Size size,
								  Size allowance);

/* The bytes that this process has allocated for chunks. */
extern Size fuse_partitions_memory(const FusePartitions *partitions);

/* Ends this process's writing.  Nobody may read before all writers have done so. */
extern void fuse_partitions_end_writing(FusePartitions *partitions);

/* A partition that nobody has claimed, or -1.  It may be empty. */
extern int fuse_partitions_claim(FusePartitions *partitions);

/* Makes a reader, which has no chunks yet and lasts as the partitions do. */
extern FusePartitionReader *fuse_partitions_reader(FusePartitions *partitions);

/* Moves it to the start of a partition. */
extern void fuse_partitions_seek(FusePartitionReader *reader, int partition);

/*
 * Its next chunk, aligned to 8 and valid until the next call, or NULL.  A writer's come in order.
 */
extern const char *fuse_partitions_read(FusePartitionReader *reader);

/* Deletes the files of a partition that nobody will read again. */
extern void fuse_partitions_discard(FusePartitions *partitions, int partition);

/* Frees this process's part.  It touches no shared memory. */
extern void fuse_partitions_close(FusePartitions *partitions);

#endif /* FUSE_ROWS_PARTITION_H */
