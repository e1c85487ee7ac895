/*
 * index_blocks.c
 *		Makes the index entries of whole new blocks.
 *
 * Each index in turn reads only its own columns.  The entries of a btree are sorted first, so that each of
 * its pages is read and written once however the keys are scattered.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "am/am.h"
#include "am/index_entry.h"
#include "expr/rows.h"
#include "table/read/block_batch.h"
#include "table/table.h"
#include "vector/values.h"

typedef struct Indexer
{
	Relation rel;
	Relation index;
	FuseEntryMaker maker;
	FuseRows rows;
	Tuplesortstate *sort; /* NULL if entries go in as they come */
	FusePosition *current;
} Indexer;

static void
choose_columns(Indexer *indexer)
{
	const IndexInfo *info = indexer->maker.info;
	TupleDesc desc = RelationGetDescr(indexer->rel);
	Bitmapset *used = NULL;

	pull_varattnos((Node *) list_make2(info->ii_Expressions, info->ii_Predicate), 1, &used);
	for (int i = 0; i < info->ii_NumIndexAttrs; i++)
	{
		if (info->ii_IndexAttrNumbers[i] != 0)
			used = bms_add_member(used, info->ii_IndexAttrNumbers[i] -
											FirstLowInvalidHeapAttributeNumber);
	}

	ExecStoreAllNullTuple(indexer->maker.slot);
	fuse_rows_init(&indexer->rows, desc->natts);
	for (AttrNumber attnum = 1; attnum <= desc->natts; attnum++)
	{
		if (!TupleDescAttr(desc, attnum - 1)->attisdropped &&
			(bms_is_member(-FirstLowInvalidHeapAttributeNumber, used) ||
			 bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, used)))
			fuse_rows_add_column(&indexer->rows, attnum, attnum - 1);
	}
}

static void
insert_entry(Indexer *indexer, ItemPointer tid)
{
	FuseEntryMaker *maker = &indexer->maker;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(maker->estate));

	index_insert(indexer->index, maker->values, maker->isnull, tid, indexer->rel,
				 maker->info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, maker->info);
	MemoryContextSwitchTo(caller);
}

static void
index_batch(Indexer *indexer, FuseBatch *batch)
{
	FuseEntryMaker *maker = &indexer->maker;
	const FuseVector *positions = fuse_batch_column(batch, FUSE_ATTR_POSITION);

	fuse_rows_forget(&indexer->rows);
	for (int i = 0; i < batch->count; i++)
	{
		ItemPointerData tid;

		CHECK_FOR_INTERRUPTS();
		*indexer->current = fuse_row_integer(positions, i);
		fuse_position_to_tid(*indexer->current, &tid);
		ExecClearTuple(maker->slot);
		fuse_rows_store(&indexer->rows, batch, i, false, maker->slot);
		ExecStoreVirtualTuple(maker->slot);
		if (!fuse_entry_compute(maker))
			continue;
		if (indexer->sort != NULL)
			tuplesort_putindextuplevalues(indexer->sort, indexer->index, &tid, maker->values,
										  maker->isnull);
		else
			insert_entry(indexer, &tid);
	}
}

static void
insert_sorted(Indexer *indexer)
{
	FuseEntryMaker *maker = &indexer->maker;
	IndexTuple tuple;

	tuplesort_performsort(indexer->sort);
	while ((tuple = tuplesort_getindextuple(indexer->sort, true)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(maker->estate);
		*indexer->current = fuse_tid_to_position(&tuple->t_tid);
		index_deform_tuple(tuple, RelationGetDescr(indexer->index), maker->values, maker->isnull);
		insert_entry(indexer, &tuple->t_tid);
	}
	tuplesort_end(indexer->sort);
}

static void
fill_index(Indexer *indexer, List *blocks)
{
	FuseBatch *batch = fuse_batch_create(RelationGetDescr(indexer->rel));
	ListCell *cell;

	fuse_entries_begin(&indexer->maker, indexer->rel, BuildIndexInfo(indexer->index));
	choose_columns(indexer);
	if (indexer->index->rd_rel->relam == BTREE_AM_OID)
		indexer->sort = tuplesort_begin_index_btree(indexer->rel, indexer->index, false, false,
													maintenance_work_mem, NULL, TUPLESORT_NONE);
	foreach(cell, blocks)
	{
		const FuseBlock *block = lfirst(cell);
		FuseBlockReader *reader = fuse_block_open(indexer->rel, block);

		for (int first = 0; first < block->row_count; first += FUSE_BATCH_ROWS)
		{
			fuse_batch_start(batch, NULL, reader, first,
							 Min(block->row_count - first, FUSE_BATCH_ROWS), NULL);
			index_batch(indexer, batch);
		}
		fuse_block_close(reader);
	}
	if (indexer->sort != NULL)
		insert_sorted(indexer);
	fuse_entries_end(&indexer->maker);
}

void
fuse_am_index_blocks(Relation rel, List *blocks, FusePosition *current)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		MemoryContext work =
			AllocSetContextCreate(CurrentMemoryContext, "fuse indexer", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(work);
		Indexer indexer = {rel, index_open(lfirst_oid(cell), RowExclusiveLock), .current = current};

		if (indexer.index->rd_index->indisready)
			fill_index(&indexer, blocks);
		index_close(indexer.index, RowExclusiveLock);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(work);
	}
}
