/*
 * successors.c
 *		New versions take the way of new rows, but have their positions and ids before they are loaded.
 *
 * They keep their unique keys, so their index entries can wait until the end.  Whoever wants such a key
 * meanwhile finds the old version and its claim, and waits for us.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "am/am.h"
#include "am/slot.h"
#include "compat.h"
#include "load/successors.h"
#include "load/target.h"
#include "table/write/modify.h"

void
fuse_load_halve_memory(FuseLoad *load)
{
	load->limit /= 2;
}

bool
fuse_successors_check(FuseLoad *load, FuseBatch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(load->parent->state->es_query_cxt);
	bool accepted;

	load->rows = batch;
	accepted = fuse_target_accepts(load->root, &batch->selection);
	MemoryContextSwitchTo(caller);
	return accepted;
}

void
fuse_successors_add(FuseLoad *load, FuseBatch *batch, FusePosition position,
					const FusePosition *row_ids)
{
	MemoryContext caller = MemoryContextSwitchTo(load->parent->state->es_query_cxt);
	const FuseSelection *selection = &batch->selection;
	Size limit = Max(load->limit, FUSE_MIN_LOAD_LIMIT);
	FuseTarget *table = load->root;

	if (table->loader == NULL)
		table->loader = fuse_loader_create(table->rel, limit, true);
	load->rows = batch;
	fuse_batch_renew(table->batch, batch->count, selection);
	for (int done = 0; done < selection->count;)
	{
		CHECK_FOR_INTERRUPTS();
		done += fuse_loader_add_versions(table->loader, table->batch, selection->rows + done,
										 selection->count - done, position + done, row_ids + done);
		if (fuse_loader_memory(table->loader) > limit)
			fuse_loader_seal(table->loader);
	}
	ResetPerTupleExprContext(load->parent->state);
	MemoryContextSwitchTo(caller);
}

static void
buffer_few_rows(FuseTarget *table, int count)
{
	EState *estate = table->load->parent->state;
	CommandId cid = table->load->cid;
	ResultRelInfo *result = makeNode(ResultRelInfo);
	TupleTableSlot *slot = table_slot_create(table->rel, NULL);

	InitResultRelInfo(result, table->rel, 0, NULL, 0);
	ExecOpenIndices(result, false);
	for (int i = 0; i < count; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
		FusePosition row_id;
		FusePosition position = fuse_loader_identify(table->loader, i, &row_id);

		CHECK_FOR_INTERRUPTS();
		fuse_loader_read(table->loader, i, slot);
		MemoryContextSwitchTo(caller);
		fuse_write_successor(table->rel, slot, position, row_id, cid);
		fuse_slot_identify_written(slot, table->rel, position, cid, false);
		if (result->ri_NumIndices > 0)
			ExecInsertIndexTuples(result, slot, estate, false, false, NULL, NIL, false);
		ResetPerTupleExprContext(estate);
	}
	ExecCloseIndices(result);
	ExecDropSingleTupleTableSlot(slot);
}

static void
write_versions(FuseTarget *table)
{
	FuseLoad *load = table->load;
	List *blocks;
	int few;

	fuse_load_seal(load);
	blocks = fuse_loader_blocks(table->loader);
	few = fuse_loader_few_rows(table->loader);
	if (blocks != NIL)
	{
		fuse_write_successor_blocks(table->rel, blocks, load->cid);
		fuse_am_index_blocks(table->rel, blocks, &load->position);
	}
	if (few > 0)
		buffer_few_rows(table, few);
}

void
fuse_successors_end(FuseLoad *load)
{
	MemoryContext caller = MemoryContextSwitchTo(load->parent->state->es_query_cxt);

	if (load->root->loader != NULL)
		write_versions(load->root);
	MemoryContextSwitchTo(caller);
	fuse_load_free(load);
}
