/*
 * log.h
 *		A log is a state that keeps all the rows of a group, as bytes, in the order in which they came.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_FUNCTION_LOG_H
#define FUSE_EXECUTOR_AGGREGATE_FUNCTION_LOG_H

#include "executor/aggregate/function/family.h"

/* No block is larger, unless it has only one row. */
#define FUSE_LOG_BLOCK_BYTES (32 * 1024)

/* A log that takes at most this much is small: it is neither evicted nor packed in parts. */
#define FUSE_SMALL_LOG_BYTES (16 * 1024)

typedef struct FuseLogBlock
{
	struct FuseLogBlock *next; /* the last block leads to the first */
	uint32 used;
	uint32 size; /* 0 if the data only says where evicted blocks are */
	char data[FLEXIBLE_ARRAY_MEMBER];
} FuseLogBlock;

typedef struct FuseLog
{
	FuseLogBlock *last;
	uint64 memory : 63;
	uint64 was_evicted : 1;
} FuseLog;

static inline bool
fuse_log_is_small(const FuseLog *log)
{
	return !log->was_evicted && log->memory <= FUSE_SMALL_LOG_BYTES;
}

extern void fuse_log_grow(FuseLog *log, Size size, MemoryContext context);

/* Adds room for some whole rows, and returns where they go. */
static inline char *
fuse_log_extend(FuseLog *log, Size size, MemoryContext context)
{
	if (unlikely(log->last == NULL || log->last->used + size > log->last->size))
		fuse_log_grow(log, size, context);
	log->last->used += size;
	return log->last->data + log->last->used - size;
}

/* A family's pack() and merge(). */
extern void fuse_log_pack(FuseFunction *function, const void *state, StringInfo out);
extern void fuse_log_merge(FuseFunction *function, void *state, const void *other,
						   const char **packed, MemoryContext context);

/* These do for one log what their namesakes in function.h do. */
extern void fuse_log_pack_part(FuseLog *log, StringInfo out);
extern void fuse_log_evict(FuseLog *log, const FuseStates *states);

typedef struct FuseLogReader
{
	const FuseLog *log;
	FuseStateStore *store;

	/* Private. */
	const FuseLogBlock *block;
	FuseFilePlace place;
	uint64 left; /* evicted blocks from there on */
} FuseLogReader;

#define FUSE_LOG_READER(log, store) ((FuseLogReader){(log), (store)})

/*
 * Gets the next run of whole rows; false at the end.  Those of a small log last as it does, and others
 * until the store is read again.
 */
extern bool fuse_log_read(FuseLogReader *reader, FuseBytes *rows);

#endif /* FUSE_EXECUTOR_AGGREGATE_FUNCTION_LOG_H */
