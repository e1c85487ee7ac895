/*
 * collector.c
 *		A change from a sort or from a dump lasts only until the next, so its values are copied.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "stream/changes/collector.h"
#include "vector/type.h"

/* A batch ends early once its values take this much. */
#define COLLECTED_BYTES (1024 * 1024)

FuseCollector *
fuse_collector_create(TupleDesc desc, const int *indexes, int ncolumns, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseCollector *collector = palloc0(sizeof(FuseCollector));

	collector->desc = desc;
	collector->indexes = indexes;
	collector->ncolumns = ncolumns;
	collector->builders = palloc0(desc->natts * sizeof(FuseVectorBuilder));
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, indexes[i]);

		fuse_builder_init(&collector->builders[indexes[i]], attr,
						  fuse_column_type(attr->atttypid)->rep, 0, FUSE_BATCH_ROWS);
	}
	collector->values_context =
		AllocSetContextCreate(context, "fuse collected changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(caller);
	return collector;
}

void
fuse_collector_empty(FuseCollector *collector)
{
	MemoryContextReset(collector->values_context);
	collector->selection.count = 0;
	for (int i = 0; i < collector->ncolumns; i++)
		collector->builders[collector->indexes[i]].vector.count = 0;
}

bool
fuse_collector_add(FuseCollector *collector, const FuseChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(collector->values_context);
	int row = collector->selection.count++;

	Assert(row < FUSE_BATCH_ROWS);
	collector->selection.rows[row] = row;
	collector->row_ids[row] = change->row_id;
	collector->is_delete[row] = change->is_delete;
	collector->is_update[row] = change->is_update;
	for (int i = 0; i < collector->ncolumns; i++)
	{
		int index = collector->indexes[i];
		Form_pg_attribute attr = TupleDescAttr(collector->desc, index);
		Datum value = change->values[index];

		if (!change->isnull[index] && attr->attlen == -1)
			value = PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
		else if (!change->isnull[index])
			value = datumCopy(value, attr->attbyval, attr->attlen);
		fuse_builder_append(&collector->builders[index], &value, &change->isnull[index], 1);
	}
	MemoryContextSwitchTo(caller);
	return row + 1 < FUSE_BATCH_ROWS &&
		   MemoryContextMemAllocated(collector->values_context, false) <= COLLECTED_BYTES;
}
