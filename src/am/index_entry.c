/*
 * index_entry.c
 *		Computes the columns of index entries, for a build and for a load.
 */
#include "postgres.h"

#include "am/index_entry.h"

void
fuse_entries_begin(FuseEntryMaker *maker, Relation rel, IndexInfo *info)
{
	maker->info = info;
	maker->estate = CreateExecutorState();
	maker->predicate = ExecPrepareQual(info->ii_Predicate, maker->estate);
	maker->slot = table_slot_create(rel, NULL);
	GetPerTupleExprContext(maker->estate)->ecxt_scantuple = maker->slot;
}

bool
fuse_entry_compute(FuseEntryMaker *maker)
{
	ResetPerTupleExprContext(maker->estate);
	if (!ExecQual(maker->predicate, GetPerTupleExprContext(maker->estate)))
		return false;
	FormIndexDatum(maker->info, maker->slot, maker->estate, maker->values, maker->isnull);
	return true;
}

void
fuse_entries_end(FuseEntryMaker *maker)
{
	ExecDropSingleTupleTableSlot(maker->slot);
	FreeExecutorState(maker->estate);

	/* These pointed into that executor state. */
	maker->info->ii_ExpressionsState = NIL;
	maker->info->ii_PredicateState = NULL;
}
