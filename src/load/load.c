/*
 * load.c
 *		A load gives each batch's rows to the loaders of their tables, and keeps those within one limit.
 *
 * At its end the blocks become the transaction's, and only then do they get index entries.  Others can thus
 * find each row that an entry names in the manifests, and it needs no reservation.  A table's last rows join
 * the buffered tuples if they are few, so that many small statements still share a block.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "am/am.h"
#include "compat.h"
#include "load/target.h"
#include "table/write/modify.h"

#define MAX_LABEL_BYTES (16 * 1024 * 1024)

FuseLoad *
fuse_load_create(Relation rel, const FuseLoadTicket *ticket)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	FuseLoad *load = palloc0(sizeof(FuseLoad));

	load->parent = &makeNode(ResultState)->ps;
	load->parent->state = estate;
	load->parent->plan = &makeNode(Result)->plan;
	ExecAssignExprContext(estate, load->parent);
	load->ticket = ticket;
	load->limit = ticket != NULL ? ticket->limit : fuse_loaders_allowance();
	load->directory = CreatePartitionDirectory(CurrentMemoryContext, !IsolationUsesXactSnapshot());
	load->root = fuse_target_create(load, table_open(RelationGetRelid(rel), NoLock),
									rel->rd_rel->relispartition);
	MemoryContextSwitchTo(caller);
	return load;
}

FuseLoad *
fuse_load_begin(Relation rel, CommandId cid)
{
	FuseLoad *load = fuse_load_create(rel, NULL);

	load->cid = cid;
	return load;
}

void
fuse_load_free(FuseLoad *load)
{
	ListCell *cell;

	DestroyPartitionDirectory(load->directory);
	foreach(cell, load->targets)
		table_close(((FuseTarget *) lfirst(cell))->rel, NoLock);
	FreeExecutorState(load->parent->state);
}

/* ---- Labels ---- */

static void
add_labels(FuseLoadPart *part, const FuseSelection *selection, const int64 *labels)
{
	if (part->labels.data == NULL)
		initStringInfo(&part->labels);
	for (int i = 0; i < selection->count; i++)
	{
		const FuseLabelRun *end = (const FuseLabelRun *) (part->labels.data + part->labels.len);
		FuseLabelRun run = {part->rows + i, labels[selection->rows[i]]};

		/* A message can do without its label, rather than the load run out of memory. */
		if (part->labels.len >= MAX_LABEL_BYTES)
			return;
		if (part->labels.len == 0 || end[-1].label - end[-1].row != run.label - run.row)
			appendBinaryStringInfo(&part->labels, (const char *) &run, sizeof(run));
	}
}

static int64
label_of_row(const FuseLoadPart *part, int64 row)
{
	const FuseLabelRun *runs = (const FuseLabelRun *) part->labels.data;
	int count = part->labels.len / (int) sizeof(FuseLabelRun);
	int i = count - 1;

	while (i >= 0 && runs[i].row > row)
		i--;
	if (i < 0 || (i == count - 1 && part->labels.len >= MAX_LABEL_BYTES))
		return 0;
	return runs[i].label + row - runs[i].row;
}

int64
fuse_load_current_label(const FuseLoad *load)
{
	ListCell *part;
	ListCell *cell;

	if (load->indexed == NULL)
		return 0;
	if (load->position == 0)
		return label_of_row(&load->indexed->own, load->row);
	foreach(part, load->indexed->parts)
	{
		int64 row = 0;

		foreach(cell, ((FuseLoadPart *) lfirst(part))->blocks)
		{
			const FuseBlock *block = lfirst(cell);

			if (load->position >= block->first_position && load->position <= block->last_position)
				return label_of_row(lfirst(part), row + load->position - block->first_position);
			row += block->row_count;
		}
	}
	return 0;
}

/* ---- Adding rows ---- */

static void
count_memory(FuseTarget *leaf)
{
	leaf->load->memory -= leaf->memory;
	leaf->memory = fuse_loader_memory(leaf->loader);
	leaf->load->memory += leaf->memory;
}

static void
seal_leaf(FuseTarget *leaf)
{
	fuse_loader_seal(leaf->loader);
	count_memory(leaf);
}

/* Seals the largest loaders until the rest fit. */
static void
relieve_pressure(FuseLoad *load)
{
	while (load->memory > Max(load->limit, FUSE_MIN_LOAD_LIMIT))
	{
		FuseTarget *largest = load->root;
		ListCell *cell;

		foreach(cell, load->targets)
		{
			if (((FuseTarget *) lfirst(cell))->memory > largest->memory)
				largest = lfirst(cell);
		}
		seal_leaf(largest);
	}
}

static void
add_to_leaf(FuseTarget *leaf, const int64 *labels)
{
	FuseLoad *load = leaf->load;
	const FuseSelection *selection = &leaf->batch->selection;

	if (leaf->loader == NULL)
		leaf->loader = fuse_loader_create(leaf->rel, Max(load->limit, FUSE_MIN_LOAD_LIMIT),
										  leaf == load->root);
	if (labels != NULL && leaf->rel->rd_rel->relhasindex)
		add_labels(&leaf->own, selection, labels);
	leaf->own.rows += selection->count;
	for (int done = 0; done < selection->count;)
	{
		CHECK_FOR_INTERRUPTS();
		done += fuse_loader_add(leaf->loader, leaf->batch, selection->rows + done,
								selection->count - done);
		count_memory(leaf);
		relieve_pressure(load);
	}
}

bool
fuse_load_add(FuseLoad *load, FuseBatch *batch, const int64 *labels)
{
	MemoryContext caller = MemoryContextSwitchTo(load->parent->state->es_query_cxt);
	bool accepted;
	ListCell *cell;

	Assert(batch->selection.count > 0);
	load->rows = batch;
	accepted = fuse_route(load->root, &batch->selection);
	foreach(cell, accepted ? load->leaves : NIL)
		add_to_leaf(lfirst(cell), labels);
	list_free(load->leaves);
	load->leaves = NIL;
	ResetPerTupleExprContext(load->parent->state);
	MemoryContextSwitchTo(caller);
	return accepted;
}

/* A worker has no buffer for tuples. */
void
fuse_load_seal(FuseLoad *load)
{
	ListCell *cell;

	foreach(cell, load->targets)
	{
		FuseTarget *leaf = lfirst(cell);

		if (leaf->loader == NULL)
			continue;
		if (load->ticket != NULL || fuse_loader_few_rows(leaf->loader) < 0)
			seal_leaf(leaf);
		leaf->own.blocks = fuse_loader_blocks(leaf->loader);
	}
}

/* ---- Ending ---- */

static void
insert_few_rows(FuseTarget *leaf, int count)
{
	FuseLoad *load = leaf->load;
	EState *estate = load->parent->state;
	ResultRelInfo *result = makeNode(ResultRelInfo);
	TupleTableSlot *slot = table_slot_create(leaf->rel, NULL);

	InitResultRelInfo(result, leaf->rel, 0, NULL, 0);
	ExecOpenIndices(result, false);
	load->position = 0;
	for (int i = 0; i < count; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

		CHECK_FOR_INTERRUPTS();
		fuse_loader_read(leaf->loader, i, slot);
		MemoryContextSwitchTo(caller);
		load->row = leaf->own.rows - count + i;
		table_tuple_insert(leaf->rel, slot, load->cid, 0, NULL);
		if (result->ri_NumIndices > 0)
			ExecInsertIndexTuples(result, slot, estate, false, false, NULL, NIL, false);
		ResetPerTupleExprContext(estate);
	}
	ExecCloseIndices(result);
	ExecDropSingleTupleTableSlot(slot);
}

static uint64
end_leaf(FuseTarget *leaf)
{
	FuseLoad *load = leaf->load;
	int few = leaf->loader != NULL ? fuse_loader_few_rows(leaf->loader) : 0;
	List *blocks = NIL;
	int64 rows = 0;
	ListCell *cell;

	leaf->parts = lappend(leaf->parts, &leaf->own);
	foreach(cell, leaf->parts)
	{
		blocks = list_concat(blocks, ((FuseLoadPart *) lfirst(cell))->blocks);
		rows += ((FuseLoadPart *) lfirst(cell))->rows;
	}

	load->indexed = leaf;
	load->position = -1;
	if (blocks != NIL)
	{
		fuse_insert_blocks(leaf->rel, blocks, load->cid);
		pgstat_count_heap_insert(leaf->rel, rows - few);
		fuse_am_index_blocks(leaf->rel, blocks, &load->position);
	}
	if (few > 0)
		insert_few_rows(leaf, few);
	load->indexed = NULL;
	return rows;
}

uint64
fuse_load_end(FuseLoad *load)
{
	MemoryContext caller = MemoryContextSwitchTo(load->parent->state->es_query_cxt);
	uint64 rows = 0;
	ListCell *cell;

	Assert(load->ticket == NULL);
	fuse_load_seal(load);
	foreach(cell, load->targets)
		rows += end_leaf(lfirst(cell));
	MemoryContextSwitchTo(caller);
	fuse_load_free(load);
	return rows;
}
