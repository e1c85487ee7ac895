/*
 * collector.h
 *		Copying changes that come one by one into a batch of vectors.
 */
#ifndef FUSE_STREAM_CHANGES_COLLECTOR_H
#define FUSE_STREAM_CHANGES_COLLECTOR_H

#include "access/tupdesc.h"

#include "stream/changes/change.h"
#include "vector/column.h"

typedef struct FuseCollector
{
	FuseSelection selection; /* of all its rows */
	FusePosition row_ids[FUSE_BATCH_ROWS];
	uint8 is_delete[FUSE_BATCH_ROWS];
	uint8 is_update[FUSE_BATCH_ROWS];
	FuseVectorBuilder *builders; /* by the table's attribute number, less one */

	/* Private. */
	TupleDesc desc;
	const int *indexes;
	int ncolumns;
	MemoryContext values_context;
} FuseCollector;

/* Makes one for some of a table's columns, whose attribute numbers less one must outlast it. */
extern FuseCollector *fuse_collector_create(TupleDesc desc, const int *indexes, int ncolumns,
											MemoryContext context);

extern void fuse_collector_empty(FuseCollector *collector);

/* Adds a change, and returns whether there is room for another. */
extern bool fuse_collector_add(FuseCollector *collector, const FuseChange *change);

#endif /* FUSE_STREAM_CHANGES_COLLECTOR_H */
