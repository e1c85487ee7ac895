/*
 * sealed.c
 *		The blocks that the write buffer's rows become, on their way into a segment.
 *
 * Making a block writes only to the store, which is not transactional, so any subtransaction may
 * seal the rows of any other.  Registering inserts a manifest row, and is for the owner alone.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "table/cluster/order.h"
#include "table/pending/buffer.h"
#include "table/pending/sealed.h"
#include "table/table.h"

/* Describes rows as an inline block, without copying them. */
static void
describe_inline(const FuseRow *rows, int nrows, FuseBlock *block)
{
	*block = (FuseBlock){.format = FUSE_BLOCK_INLINE,
						 .row_count = nrows,
						 .first_position = rows[0].position,
						 .last_position = rows[nrows - 1].position,
						 .rows = rows,
						 .group_count = 1};
	for (int i = 0; i < nrows; i++)
		block->bytes_uncompressed += rows[i].len - rows[i].tuple->t_hoff;
}

/* Adds a row to a run, if it fits.  A run's second command sets the pattern for the rest. */
static bool
extend_run(FuseCommandRun *run, FusePosition position, CommandId cid)
{
	if (position != run->first + run->count)
		return false;
	if (run->width == 0 && cid > run->cid)
	{
		run->width = run->count;
		run->step = cid - run->cid;
	}
	if (fuse_run_command(run, position) != cid)
		return false;
	run->count++;
	return true;
}

/* Makes a segment of one block, with room for some runs of commands. */
static void
begin_segment(FuseStorageId storage, FuseBlock *block, int capacity, FuseSegment *segment)
{
	*segment = (FuseSegment){.entry = {.storage = storage,
									   .added = fuse_current_xid(),
									   .added_cid = InvalidCommandId,
									   .added_by = FUSE_CAUSE_WRITE,
									   .block_count = 1},
							 .blocks = block,
							 .commands = palloc(capacity * sizeof(FuseCommandRun))};
	fuse_segment_summarize(segment);
}

/* Makes a segment of one block that has these rows, with the commands that wrote them. */
static void
describe_segment(FuseStorageId storage, const FuseRow *rows, FuseBlock *block, FuseSegment *segment)
{
	FuseCommandRun *run = NULL;
	int capacity = 1;

	begin_segment(storage, block, capacity, segment);
	for (int i = 0; i < block->row_count; i++)
	{
		CommandId cid = fuse_row_command(&rows[i]);

		if (run != NULL && extend_run(run, rows[i].position, cid))
			continue;
		if (segment->ncommands == capacity)
			segment->commands =
				repalloc_huge(segment->commands, (Size) (capacity *= 2) * sizeof(FuseCommandRun));
		run = &segment->commands[segment->ncommands++];
		*run = (FuseCommandRun){rows[i].position, 1, cid};
		segment->entry.added_cid = Min(segment->entry.added_cid, cid);
	}
}

static const FuseRow *
copy_rows(const FuseRow *rows, int nrows)
{
	FuseRow *copy = palloc(nrows * sizeof(FuseRow));

	for (int i = 0; i < nrows; i++)
	{
		copy[i] = rows[i];
		copy[i].tuple = memcpy(palloc(rows[i].len), rows[i].tuple, rows[i].len);
	}
	return copy;
}

FuseSealedBlock *
fuse_sealed_make(FusePending *pending, Relation rel, const FuseRow *rows, int nrows, Size memory)
{
	FuseArena *arena = fuse_arena_create();
	MemoryContext caller = MemoryContextSwitchTo(arena->context);
	FuseSealedBlock *sealed = palloc0(sizeof(FuseSealedBlock));
	bool small = nrows <= FUSE_INLINE_ROWS && nrows < pending->options.row_per_block;
	FuseBytes key_range;
	const FuseRow *sorted = fuse_cluster_sort(rel, rows, nrows, &key_range);

	sealed->arena = arena;
	if (sorted != rows)
		memory -= Min(memory, nrows * sizeof(FuseRow));
	if (small)
		describe_inline(rows, nrows, &sealed->block);

	/* A block that the table's options would call half full is no small write. */
	if (small && sealed->block.bytes_uncompressed <=
					 Min(FUSE_INLINE_BYTES, pending->options.block_size_threshold / 2))
		sealed->block.rows = copy_rows(rows, nrows);
	else
		fuse_block_write(rel, &pending->options, sorted, nrows, memory, &sealed->block);
	sealed->block.key_range = key_range;
	if (sorted != rows)
		pfree(unconstify(FuseRow *, sorted));

	describe_segment(pending->storage, rows, &sealed->block, &sealed->segment);
	MemoryContextSwitchTo(caller);
	return sealed;
}

void
fuse_sealed_adopt(FusePending *pending, const FuseBlock *block, CommandId cid)
{
	FuseArena *arena = fuse_arena_create();
	MemoryContext caller = MemoryContextSwitchTo(arena->context);
	FuseSealedBlock *sealed = palloc(sizeof(FuseSealedBlock));
	FuseSegment *segment = &sealed->segment;

	*sealed = (FuseSealedBlock){
		.arena = arena, .owner = GetCurrentSubTransactionId(), .block = *fuse_block_copy(block)};
	begin_segment(pending->storage, &sealed->block, block->run_count, segment);
	segment->entry.added_cid = cid;
	for (const FuseRun *run = block->runs; run < block->runs + block->run_count; run++)
		segment->commands[segment->ncommands++] =
			(FuseCommandRun){run->first, (int32) run->count, cid};
	MemoryContextSwitchTo(caller);

	fuse_arena_keep(arena);
	dlist_push_tail(&pending->sealed, &sealed->link);
	pending->sealed_count++;
}

static void
discard_sealed(FusePending *pending, FuseSealedBlock *sealed)
{
	dlist_delete(&sealed->link);
	pending->sealed_count--;
	fuse_arena_release(sealed->arena);
}

/* Adds one segment of these FuseSealedBlocks, and forgets them. */
static void
register_segment(FusePending *pending, Relation rel, List *blocks, bool truncated)
{
	FuseSegment segment = {.entry = {.storage = pending->storage,
									 .added_cid = InvalidCommandId,
									 .added_by = FUSE_CAUSE_WRITE},
						   .blocks = palloc(list_length(blocks) * sizeof(FuseBlock))};
	CommandId last_cid = FirstCommandId;
	Size ncommands = 0;
	ListCell *cell;

	foreach(cell, blocks)
		ncommands += ((FuseSealedBlock *) lfirst(cell))->segment.ncommands;
	segment.commands = palloc_extended(ncommands * sizeof(FuseCommandRun), MCXT_ALLOC_HUGE);

	foreach(cell, blocks)
	{
		const FuseSealedBlock *sealed = lfirst(cell);

		Assert(sealed->owner == GetCurrentSubTransactionId());
		segment.blocks[segment.entry.block_count++] = sealed->block;
		for (int i = 0; i < sealed->segment.ncommands; i++)
		{
			const FuseCommandRun *run = &sealed->segment.commands[i];

			segment.commands[segment.ncommands++] = *run;
			last_cid = Max(last_cid, fuse_run_command(run, run->first + run->count - 1));
		}
		segment.entry.added_cid = Min(segment.entry.added_cid, sealed->segment.entry.added_cid);
	}
	if (last_cid == segment.entry.added_cid)
		segment.ncommands = 0;
	if (truncated)
		fuse_table_retire_late(&segment.entry);
	fuse_segment_add(rel, &segment);

	foreach(cell, blocks)
		discard_sealed(pending, lfirst(cell));
}

void
fuse_sealed_register(FusePending *pending, Relation rel)
{
	SubTransactionId subxact = GetCurrentSubTransactionId();
	MemoryContext context;
	MemoryContext caller;
	dlist_mutable_iter iter;
	List *blocks = NIL;
	bool truncated = false;
	FusePosition floor;
	int limit;

	if (dlist_is_empty(&pending->sealed) ||
		dlist_tail_element(FuseSealedBlock, link, &pending->sealed)->owner != subxact)
		return;

	floor = fuse_table_floor(rel);
	limit = fuse_table_write_options(rel).block_per_segment;
	context = AllocSetContextCreate(CurrentMemoryContext, "fuse register", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);

	dlist_foreach_modify(iter, &pending->sealed)
	{
		FuseSealedBlock *sealed = dlist_container(FuseSealedBlock, link, iter.cur);

		if (sealed->owner != subxact)
			continue;

		/*
		 * A child that has since committed may have truncated these rows.  A segment's runs of commands
		 * must ascend, and the two loads of a MERGE take their positions in turns.
		 */
		if (blocks != NIL &&
			(list_length(blocks) == limit || truncated != (sealed->block.last_position < floor) ||
			 sealed->block.first_position <
				 ((FuseSealedBlock *) llast(blocks))->block.last_position))
		{
			register_segment(pending, rel, blocks, truncated);
			blocks = NIL;
		}
		truncated = sealed->block.last_position < floor;
		blocks = lappend(blocks, sealed);
	}
	register_segment(pending, rel, blocks, truncated);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

void
fuse_sealed_hand_up(FusePending *pending, SubTransactionId child, SubTransactionId parent)
{
	dlist_node *link = pending->sealed.head.prev;

	while (link != &pending->sealed.head)
	{
		FuseSealedBlock *sealed = dlist_container(FuseSealedBlock, link, link);

		link = link->prev;
		if (sealed->owner < child)
			break;
		if (parent == InvalidSubTransactionId)
			discard_sealed(pending, sealed);
		else
			sealed->owner = parent;
	}
}
