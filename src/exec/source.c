/*
 * source.c
 *		Walks the row groups of a view, pruning what it can, and filters the batches of the rest.
 *
 * Row groups are numbered without regard to pruning, so that parallel processes agree on the
 * numbers even while they know different keys.  Whoever gets a block's first group counts the
 * block.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "exec/source.h"

/* A block of the view. */
typedef struct SourceBlock
{
	const FuseSegment *segment;
	const FuseBlock *block;
	int64 first_group;
} SourceBlock;

struct FuseSource
{
	FuseView *view;
	FuseFilter *filter;
	FuseBatch *batch;
	SourceBlock *blocks; /* with one more, whose first_group is the total */
	int64 nblocks;
	bool has_rows; /* surely */
	FuseProgress *progress;
	bool shared;

	/* Pruning.  The verdicts are those on the statistics of the latest segment and block. */
	MemoryContext pruner_context;
	uint64 keys_version;
	FusePruner *pruner; /* NULL without keys */
	const FuseSegment *judged_segment;
	FuseVerdict segment_verdict;
	const SourceBlock *judged_block;
	FuseVerdict block_verdict;

	/* The open block, which a rescan keeps. */
	MemoryContext block_context;
	const SourceBlock *open_block;
	FuseBlockReader *reader;
	bool hidden_known;
	uint64 *hidden;

	/* Where the pass is. */
	int64 group; /* from -1, before the first, to the total, after the last */
	const SourceBlock *block;
	int32 group_start; /* the group's rows in its block; none if it is pruned */
	int32 group_end;
	int32 batch_start;
};

/* Zeroes the counters. */
void
fuse_progress_init(FuseProgress *progress)
{
	pg_atomic_init_u64(&progress->next_group, 0);
	for (int i = 0; i < lengthof(progress->blocks); i++)
		pg_atomic_init_u64(&progress->blocks[i], 0);
}

/* Lists the view's blocks and numbers their groups. */
static void
list_blocks(FuseSource *source)
{
	FuseView *view = source->view;
	SourceBlock *next;
	int64 groups = 0;

	for (int i = 0; i < view->nsegments; i++)
		source->nblocks += view->segments[i]->entry.block_count;
	source->blocks = palloc_extended((source->nblocks + 1) * sizeof(SourceBlock), MCXT_ALLOC_HUGE);

	next = source->blocks;
	for (int i = 0; i < view->nsegments; i++)
	{
		const FuseSegment *segment = view->segments[i];

		for (int j = 0; j < segment->entry.block_count; j++)
		{
			const FuseBlock *block = &segment->blocks[j];

			*next++ = (SourceBlock){segment, block, groups};
			groups += block->format == FUSE_BLOCK_INLINE ? 1 : block->group_count;
			if (!source->has_rows && block->row_count > 0)
				source->has_rows = !fuse_view_may_hide(view, segment, block);
		}
	}
	*next = (SourceBlock){NULL, NULL, groups};
}

/* Makes a source. */
FuseSource *
fuse_source_create(FuseView *view, FuseFilter *filter)
{
	FuseSource *source = palloc0(sizeof(FuseSource));

	source->view = view;
	source->filter = filter;
	source->batch = fuse_batch_create(RelationGetDescr(view->rel));
	source->pruner_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse scan pruner", ALLOCSET_DEFAULT_SIZES);
	source->block_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse scan block", ALLOCSET_DEFAULT_SIZES);
	list_blocks(source);
	return source;
}

/* Starts a pass. */
void
fuse_source_begin(FuseSource *source, FuseProgress *progress, bool shared)
{
	source->progress = progress;
	source->shared = shared;
	source->group = -1;
	source->block = source->blocks;
	source->group_start = source->group_end = source->batch_start = 0;
	fuse_filter_begin(source->filter, source->has_rows);
}

/* Makes a pruner for the filter's present keys. */
static void
renew_pruner(FuseSource *source)
{
	FuseFilter *filter = source->filter;
	MemoryContext caller = MemoryContextSwitchTo(source->pruner_context);

	MemoryContextReset(source->pruner_context);
	source->keys_version = filter->keys_version;
	source->judged_segment = NULL;
	source->judged_block = NULL;
	source->pruner = NULL;
	if (filter->nkeys > 0)
		source->pruner = fuse_pruner_create(source->view->rel, filter->keys, filter->nkeys);
	MemoryContextSwitchTo(caller);
}

/* The verdict on the current block from the manifest alone. */
static FuseVerdict
judge_statistics(FuseSource *source)
{
	const SourceBlock *block = source->block;

	if (source->pruner == NULL)
		return FUSE_MAYBE;

	if (source->judged_segment != block->segment)
	{
		source->segment_verdict = fuse_prune_stats(source->pruner, block->segment->stats);
		source->judged_segment = block->segment;
	}
	if (source->segment_verdict != FUSE_MAYBE || block->block->format == FUSE_BLOCK_INLINE)
		return source->segment_verdict;

	if (source->judged_block != block)
	{
		source->block_verdict = fuse_prune_stats(source->pruner, block->block->stats);
		source->judged_block = block;
	}
	return source->block_verdict;
}

/* Closes the open block. */
void
fuse_source_end(FuseSource *source)
{
	if (source->reader != NULL)
		fuse_block_close(source->reader);
	MemoryContextReset(source->block_context);
	source->reader = NULL;
	source->open_block = NULL;
	source->hidden_known = false;
}

/* The reader of the current block. */
static FuseBlockReader *
block_reader(FuseSource *source)
{
	if (source->open_block != source->block)
	{
		MemoryContext caller = MemoryContextSwitchTo(source->block_context);

		fuse_source_end(source);
		source->reader = fuse_block_open(source->view->rel, source->block->block);
		source->open_block = source->block;
		MemoryContextSwitchTo(caller);
	}
	return source->reader;
}

/* The rows of the open block that the view doesn't see, or NULL. */
static const uint64 *
hidden_rows(FuseSource *source)
{
	if (!source->hidden_known)
	{
		MemoryContext caller = MemoryContextSwitchTo(source->block_context);
		int32 count;

		source->hidden = fuse_view_hidden_rows(source->view, source->block->segment,
											   source->block->block, source->reader, &count);
		source->hidden_known = true;
		MemoryContextSwitchTo(caller);
	}
	return source->hidden;
}

/* The verdict on a group of the current block. */
static FuseVerdict
judge_group(FuseSource *source, int group)
{
	FuseVerdict verdict = judge_statistics(source);

	if (verdict != FUSE_MAYBE || source->pruner == NULL)
		return verdict;
	return fuse_prune_group(source->pruner, block_reader(source), group);
}

/*
 * Counts the current block, given the verdict on its first group.  It is read if any group is, and
 * else pruned by bloom filter if it took one to rule out some group.
 */
static void
count_block(FuseSource *source, FuseVerdict verdict)
{
	int groups = source->block[1].first_group - source->block->first_group;

	for (int group = 1; group < groups && verdict != FUSE_MAYBE; group++)
	{
		FuseVerdict other = judge_group(source, group);

		if (other != FUSE_PRUNED_BY_RANGE)
			verdict = other;
	}
	pg_atomic_fetch_add_u64(&source->progress->blocks[verdict], 1);
}

/* Moves to the next group, which has no rows if it is pruned.  Returns false at the end. */
static bool
next_group(FuseSource *source, ScanDirection direction)
{
	int64 total = source->blocks[source->nblocks].first_group;
	FuseVerdict verdict;
	int group;
	int32 count;

	Assert(!source->shared || ScanDirectionIsForward(direction));
	if (source->shared)
		source->group = pg_atomic_fetch_add_u64(&source->progress->next_group, 1);
	else
		source->group += direction;
	source->group = Max(Min(source->group, total), -1);
	source->group_start = source->group_end = source->batch_start = 0;
	if (source->group < 0 || source->group == total)
		return false;

	while (source->group >= source->block[1].first_group)
		source->block++;
	while (source->group < source->block->first_group)
		source->block--;
	group = source->group - source->block->first_group;

	verdict = judge_group(source, group);
	if (group == 0 && source->filter->parent->instrument != NULL)
		count_block(source, verdict);
	if (verdict != FUSE_MAYBE)
		return true;

	fuse_block_group(block_reader(source), group, &source->group_start, &count);
	source->group_end = source->group_start + count;

	/* One step short of the first batch in this direction. */
	if (ScanDirectionIsForward(direction))
		source->batch_start = source->group_start - FUSE_BATCH_ROWS;
	else
		source->batch_start = TYPEALIGN(FUSE_BATCH_ROWS, source->group_end);
	return true;
}

/* Finds the next batch that has a row left. */
FuseBatch *
fuse_source_next(FuseSource *source, ScanDirection direction, int64 *removed)
{
	FuseBatch *batch = source->batch;

	Assert(!ScanDirectionIsNoMovement(direction));
	if (source->keys_version != source->filter->keys_version)
		renew_pruner(source);

	for (;;)
	{
		int32 start = source->batch_start + direction * FUSE_BATCH_ROWS;
		int count = Min(source->group_end - start, FUSE_BATCH_ROWS);

		CHECK_FOR_INTERRUPTS();
		if (start < source->group_start || count <= 0)
		{
			if (!next_group(source, direction))
				return NULL;
			continue;
		}

		source->batch_start = start;
		if (source->pruner != NULL &&
			fuse_prune_batch(source->pruner, source->reader, start, count) != FUSE_MAYBE)
			continue;

		fuse_batch_start(batch, source->block->segment, source->reader, start, count,
						 hidden_rows(source));
		*removed += batch->selection.count;
		fuse_filter_batch(source->filter, batch);
		*removed -= batch->selection.count;
		if (batch->selection.count > 0)
			return batch;
	}
}
