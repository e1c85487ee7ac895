/*
 * scanner.c
 *		A scanner walks the row groups of a table version, prunes what it can, and filters the
 *		batches of the rest.
 *
 * Row groups are numbered without regard to pruning, so that parallel processes agree on the
 * numbers even while they know different keys.  Whoever gets a block's first group counts the
 * block.  Under a Sort, blocks, groups and batches are visited in the order of their bounds, so
 * that the threshold of top-N is soon tight.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "executor/scan/scanner_internal.h"
#include "table/read/block_batch.h"

void
fuse_progress_init(FuseProgress *progress)
{
	pg_atomic_init_u64(&progress->next_group, 0);
	for (int i = 0; i < lengthof(progress->blocks); i++)
		pg_atomic_init_u64(&progress->blocks[i], 0);
	pg_atomic_init_u64(&progress->summarized, 0);
	pg_atomic_init_u64(&progress->unjoined, 0);
	fuse_top_init_shared(&progress->threshold);
}

void
fuse_progress_add(FuseProgress *total, FuseProgress *more)
{
	for (int i = 0; i < lengthof(total->blocks); i++)
		pg_atomic_fetch_add_u64(&total->blocks[i], pg_atomic_read_u64(&more->blocks[i]));
	pg_atomic_fetch_add_u64(&total->summarized, pg_atomic_read_u64(&more->summarized));
	pg_atomic_fetch_add_u64(&total->unjoined, pg_atomic_read_u64(&more->unjoined));
}

/* Lists the table version's blocks and numbers their groups. */
static void
list_blocks(FuseScanner *scanner)
{
	FuseTableVersion *version = scanner->version;
	ScannerBlock *next;
	int64 groups = 0;

	for (int i = 0; i < version->nsegments; i++)
		scanner->nblocks += version->segments[i]->entry.block_count;
	scanner->blocks =
		palloc_extended((scanner->nblocks + 1) * sizeof(ScannerBlock), MCXT_ALLOC_HUGE);

	next = scanner->blocks;
	for (int i = 0; i < version->nsegments; i++)
	{
		const FuseSegment *segment = version->segments[i];

		for (int j = 0; j < segment->entry.block_count; j++)
		{
			const FuseBlock *block = &segment->blocks[j];

			*next++ = (ScannerBlock){segment, block, groups};
			groups += block->format == FUSE_BLOCK_INLINE ? 1 : block->group_count;
			if (!scanner->has_rows && block->row_count > 0)
				scanner->has_rows = !fuse_version_may_hide(version, segment, block);
		}
	}
	*next = (ScannerBlock){NULL, NULL, groups};
}

/* Puts the blocks in an order, and numbers their groups anew. */
static void
order_blocks(FuseScanner *scanner, const FusePruneOrder *order)
{
	ScannerBlock *stored = scanner->blocks;
	int64 count = scanner->nblocks;
	const FuseBlock **blocks = palloc(count * sizeof(FuseBlock *));
	int *indexes;
	int64 groups = 0;

	for (int i = 0; i < count; i++)
		blocks[i] = stored[i].block;
	indexes = fuse_order_blocks(order, blocks, (int) count);

	fuse_scanner_end(scanner);
	scanner->judged_block = NULL;
	scanner->order = order;
	scanner->blocks =
		MemoryContextAllocHuge(GetMemoryChunkContext(scanner), (count + 1) * sizeof(ScannerBlock));
	for (int i = 0; i < count; i++)
	{
		const ScannerBlock *block = &stored[indexes[i]];

		scanner->blocks[i] = (ScannerBlock){block->segment, block->block, groups};
		groups += block[1].first_group - block->first_group;
	}
	scanner->blocks[count] = stored[count];
	pfree(stored);
	pfree(blocks);
	pfree(indexes);
}

FuseScanner *
fuse_scanner_create(FuseOperator *scan, FuseTableVersion *version, FuseFilter *filter,
					FuseSummary *summary, bool only_proves)
{
	FuseScanner *scanner = palloc0(sizeof(FuseScanner));

	scanner->scan = scan;
	scanner->version = version;
	scanner->filter = filter;
	scanner->summary = only_proves ? NULL : summary;
	scanner->prover = only_proves ? summary : NULL;
	scanner->batch = fuse_batch_create(RelationGetDescr(version->rel));
	scanner->pruner_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse scan pruner", ALLOCSET_START_SMALL_SIZES);
	scanner->block_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse scan block", ALLOCSET_START_SMALL_SIZES);
	list_blocks(scanner);
	return scanner;
}

void
fuse_scanner_begin(FuseScanner *scanner, FuseProgress *progress, bool shared, FuseTop *top)
{
	const FusePruneOrder *order = scanner->scan->top ? fuse_top_column(scanner->scan->top) : NULL;

	/* Processes must agree on the order, even if they have been told of different bounds. */
	if (order != NULL && scanner->order == NULL && (top != NULL || shared))
		order_blocks(scanner, order);
	if (top != NULL && shared)
		fuse_top_share(top, &progress->threshold);
	scanner->top = top != NULL && fuse_top_may_skip(top) ? top : NULL;
	scanner->progress = progress;
	scanner->shared = shared;
	scanner->group = scanner->stand_in = -1;
	scanner->block = scanner->blocks;
	scanner->group_start = scanner->group_end = 0;
	if (scanner->join_filters != NULL)
		pfree(scanner->join_filters);
	scanner->join_filters =
		fuse_join_filters_create(scanner->scan->key_filters, GetMemoryChunkContext(scanner));
	fuse_filter_begin(scanner->filter, scanner->has_rows);
}

Size
fuse_scanner_block_bytes(const FuseScanner *scanner)
{
	return MemoryContextMemAllocated(scanner->block_context, true);
}

void
fuse_scanner_end(FuseScanner *scanner)
{
	if (scanner->reader != NULL)
		fuse_block_close(scanner->reader);
	MemoryContextReset(scanner->block_context);
	scanner->reader = NULL;
	scanner->open_block = NULL;
	scanner->hidden_known = false;
	scanner->group_order = NULL;
}

/* The reader of a block, which becomes the open one. */
FuseBlockReader *
fuse_scanner_reader(FuseScanner *scanner, const ScannerBlock *block)
{
	if (scanner->open_block != block)
	{
		MemoryContext caller = MemoryContextSwitchTo(scanner->block_context);

		fuse_scanner_end(scanner);
		scanner->reader = fuse_block_open(scanner->version->rel, block->block);
		scanner->open_block = block;
		MemoryContextSwitchTo(caller);
	}
	return scanner->reader;
}

/*
 * The rows of the open block that the table version doesn't see, or NULL.  Where it can, this finds
 * only those of one batch, so that deletions are not read for rows that are pruned or another
 * process's.
 */
static const uint64 *
hidden_rows(FuseScanner *scanner, int32 start, int count)
{
	const FuseSegment *segment = scanner->block->segment;
	const FuseBlock *block = scanner->block->block;
	MemoryContext caller = MemoryContextSwitchTo(scanner->block_context);
	int32 total;

	if (!scanner->hidden_known)
	{
		scanner->hidden_by_runs = fuse_version_may_hide(scanner->version, segment, block) &&
								  fuse_version_hides_by_runs(scanner->version, segment, block);
		scanner->hidden = scanner->hidden_by_runs
							  ? palloc((block->row_count + 63) / 64 * sizeof(uint64))
							  : fuse_version_hidden_rows(scanner->version, segment, block,
														 scanner->reader, &total);
		scanner->hidden_known = true;
	}
	if (scanner->hidden_by_runs)
		fuse_version_hide_runs(scanner->version, block, start, count, scanner->hidden);
	MemoryContextSwitchTo(caller);
	return scanner->hidden;
}

/* The group of the current block that is visited n-th. */
int
fuse_scanner_visited_group(FuseScanner *scanner, int n)
{
	FuseBlockReader *reader = fuse_scanner_reader(scanner, scanner->block);

	if (scanner->order == NULL || scanner->block->block->format == FUSE_BLOCK_INLINE)
		return n;
	if (scanner->group_order == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scanner->block_context);

		scanner->group_order = fuse_order_groups(scanner->order, reader);
		MemoryContextSwitchTo(caller);
	}
	return scanner->group_order[n];
}

static inline int
group_batches(const FuseScanner *scanner)
{
	return (scanner->group_end - scanner->group_start + FUSE_BATCH_ROWS - 1) / FUSE_BATCH_ROWS;
}

/* Goes into a group of the current block, one step short of its first batch in this direction. */
static void
enter_group(FuseScanner *scanner, int group, ScanDirection direction)
{
	FuseBlockReader *reader = fuse_scanner_reader(scanner, scanner->block);
	int32 count;

	fuse_block_group(reader, group, &scanner->group_start, &count);
	scanner->group_end = scanner->group_start + count;
	scanner->batch_number = ScanDirectionIsForward(direction) ? -1 : group_batches(scanner);

	if (scanner->batch_order != NULL)
		pfree(scanner->batch_order);
	scanner->batch_order = NULL;
	if (scanner->top != NULL && scanner->order != NULL &&
		scanner->block->block->format == FUSE_BLOCK_PARQUET)
		scanner->batch_order =
			fuse_order_batches(scanner->order, reader, scanner->group_start, count);
}

/* The number of rows in the current block that the table version doesn't see. */
static int32
count_hidden_rows(FuseScanner *scanner)
{
	const ScannerBlock *block = scanner->block;
	FuseBlockReader *reader;
	MemoryContext caller;
	int32 count = 0;

	if (!fuse_version_may_hide(scanner->version, block->segment, block->block))
		return 0;
	reader = fuse_scanner_reader(scanner, block);
	caller = MemoryContextSwitchTo(scanner->block_context);
	fuse_version_hidden_rows(scanner->version, block->segment, block->block, reader, &count);
	MemoryContextSwitchTo(caller);
	return count;
}

/* Whether a group is the first of a block for which the summary has prepared stand-ins. */
static bool
summarize_from(FuseScanner *scanner, int64 group)
{
	FuseSummary *summary = scanner->summary;

	if (group >= scanner->blocks[scanner->nblocks].first_group)
		return false;
	while (group >= scanner->block[1].first_group)
		scanner->block++;
	if (group != scanner->block->first_group ||
		!fuse_summary_prepare(summary, scanner->filter, scanner->block->block))
		return false;
	return fuse_summary_hide(summary, count_hidden_rows(scanner));
}

/*
 * Claims the next group, or all those of a block that can be summarized.  Processes may disagree
 * about that, so whoever finds that it can must get the whole block at once.
 */
static void
claim_group_or_block(FuseScanner *scanner)
{
	pg_atomic_uint64 *shared = scanner->shared ? &scanner->progress->next_group : NULL;
	uint64 first = shared ? pg_atomic_read_u64(shared) : scanner->group + 1;
	bool whole;

	do
	{
		whole = summarize_from(scanner, first);
		scanner->group = whole ? scanner->block[1].first_group - 1 : first;
	} while (shared && !pg_atomic_compare_exchange_u64(shared, &first, scanner->group + 1));

	scanner->stand_in = whole ? 0 : -1;
	pg_atomic_fetch_add_u64(&scanner->progress->summarized, whole);
}

/* Moves to the next group, which has no rows if it is pruned.  Returns false at the end. */
static bool
next_group(FuseScanner *scanner, ScanDirection direction)
{
	int64 total = scanner->blocks[scanner->nblocks].first_group;
	FuseVerdict verdict;
	int group;

	Assert(!scanner->shared || ScanDirectionIsForward(direction));
	if (scanner->summary != NULL)
		claim_group_or_block(scanner);
	else if (scanner->shared)
		scanner->group = pg_atomic_fetch_add_u64(&scanner->progress->next_group, 1);
	else
		scanner->group += direction;
	scanner->group = Max(Min(scanner->group, total), -1);
	scanner->group_start = scanner->group_end = 0;
	if (scanner->group < 0 || scanner->group == total)
		return false;
	if (scanner->stand_in >= 0)
		return true;

	while (scanner->group >= scanner->block[1].first_group)
		scanner->block++;
	while (scanner->group < scanner->block->first_group)
		scanner->block--;
	group = scanner->group - scanner->block->first_group;

	scanner->is_proven =
		scanner->prover != NULL &&
		fuse_summary_prepare(scanner->prover, scanner->filter, scanner->block->block);
	verdict = scanner->is_proven ? FUSE_MAYBE : fuse_scanner_judge_group(scanner, group);
	if (group == 0 && scanner->is_proven)
		pg_atomic_fetch_add_u64(&scanner->progress->summarized, 1);
	else if (group == 0 && scanner->filter->parent->instrument != NULL)
		fuse_scanner_count_block(scanner, verdict);
	if (verdict == FUSE_MAYBE)
		enter_group(scanner, fuse_scanner_visited_group(scanner, group), direction);
	return true;
}

/* Narrows the batch by the threshold, the quals and the keys of joins. */
static void
filter_batch(FuseScanner *scanner, int64 *removed)
{
	FuseSelection *selection = &scanner->batch->selection;
	int unjoined = 0;
	int count;

	if (scanner->top != NULL)
		fuse_top_narrow(scanner->top, scanner->batch);
	if (scanner->join_filters != NULL)
		unjoined += fuse_join_filters_apply_early(scanner->join_filters, scanner->batch);

	count = selection->count;
	if (count > 0 && !scanner->is_proven)
		fuse_filter_batch(scanner->filter, scanner->batch);
	*removed += count - selection->count;

	if (scanner->join_filters != NULL)
		unjoined += fuse_join_filters_apply_late(scanner->join_filters, scanner->batch);
	if (unjoined > 0 && scanner->filter->parent->instrument != NULL)
		pg_atomic_fetch_add_u64(&scanner->progress->unjoined, unjoined);
}

FuseBatch *
fuse_scanner_next(FuseScanner *scanner, ScanDirection direction, int64 *removed)
{
	FuseBatch *batch = scanner->batch;

	Assert(!ScanDirectionIsNoMovement(direction));

	for (;;)
	{
		int number = scanner->batch_number + direction;
		int32 start;
		int count;

		CHECK_FOR_INTERRUPTS();
		if (scanner->keys_version != scanner->filter->keys_version)
			fuse_scanner_renew_pruner(scanner);
		if (scanner->stand_in >= 0)
		{
			FuseBatch *stand_ins = fuse_summary_batch(scanner->summary, scanner->stand_in);

			scanner->stand_in = stand_ins ? scanner->stand_in + FUSE_BATCH_ROWS : -1;
			if (stand_ins != NULL)
				return stand_ins;
		}
		if (number < 0 || number >= group_batches(scanner))
		{
			if (!next_group(scanner, direction))
				return NULL;
			continue;
		}

		scanner->batch_number = number;
		start = scanner->group_start +
				(scanner->batch_order ? scanner->batch_order[number] : number) * FUSE_BATCH_ROWS;
		count = Min(scanner->group_end - start, FUSE_BATCH_ROWS);
		fuse_scanner_reader(scanner, scanner->block);
		if (!scanner->is_proven && fuse_scanner_is_batch_pruned(scanner, start, count))
			continue;

		fuse_batch_start(batch, scanner->block->segment, scanner->reader, start, count,
						 hidden_rows(scanner, start, count));
		filter_batch(scanner, removed);
		if (batch->selection.count > 0)
			return batch;
	}
}

/* The rows that the quals remove have been counted the first time. */
void
fuse_scanner_refilter(FuseScanner *scanner)
{
	FuseBatch *batch = scanner->batch;
	const FuseBlockRows *rows = fuse_batch_rows(batch);
	int64 removed = 0;

	fuse_batch_start(batch, rows->segment, rows->reader, rows->first_row, batch->count,
					 hidden_rows(scanner, rows->first_row, batch->count));
	filter_batch(scanner, &removed);
}

/* A tag has the index of a block in its upper half, and a row in the lower. */
int64
fuse_scanner_tag(const FuseScanner *scanner)
{
	return (int64) (scanner->block - scanner->blocks) << 32 |
		   fuse_batch_rows(scanner->batch)->first_row;
}

FuseBatch *
fuse_scanner_revisit(FuseScanner *scanner, const int64 *tags, int count)
{
	const ScannerBlock *block = &scanner->blocks[tags[0] >> 32];
	int64 first_tag = tags[0] - tags[0] % FUSE_BATCH_ROWS;
	int32 start = (int32) first_tag;
	FuseSelection *selection = &scanner->batch->selection;

	fuse_batch_start(scanner->batch, block->segment, fuse_scanner_reader(scanner, block), start,
					 Min(block->block->row_count - start, FUSE_BATCH_ROWS), NULL);
	selection->count = 0;
	for (int i = 0; i < count && tags[i] < first_tag + FUSE_BATCH_ROWS; i++)
		selection->rows[selection->count++] = tags[i] - first_tag;
	return scanner->batch;
}
