/*
 * scanner_prune.c
 *		A scanner has several pruners: one for its quals, one for top-N's threshold, and one for
 *		each join's keys.  This file asks them about a block, then a row group, then a batch, so
 *		that a block which its manifest rules out is never opened.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "executor/scan/scanner_internal.h"

/* Most pruners of one scan.  The keys of further joins only filter vectors. */
#define MAX_PRUNERS 8

void
fuse_scanner_renew_pruner(FuseScanner *scanner)
{
	FuseFilter *filter = scanner->filter;
	MemoryContext caller = MemoryContextSwitchTo(scanner->pruner_context);

	MemoryContextReset(scanner->pruner_context);
	scanner->keys_version = filter->keys_version;
	scanner->judged_segment = NULL;
	scanner->judged_block = NULL;
	scanner->pruner = NULL;
	if (filter->nkeys > 0)
		scanner->pruner = fuse_pruner_create(scanner->version->rel, filter->keys, filter->nkeys);
	MemoryContextSwitchTo(caller);
}

/* The verdict on the current block from the manifest alone. */
static FuseVerdict
judge_statistics(FuseScanner *scanner)
{
	const ScannerBlock *block = scanner->block;

	if (scanner->pruner == NULL)
		return FUSE_MAYBE;

	if (scanner->judged_segment != block->segment)
	{
		scanner->segment_verdict = fuse_prune_stats(scanner->pruner, block->segment->stats);
		scanner->judged_segment = block->segment;
	}
	if (scanner->segment_verdict != FUSE_MAYBE || block->block->format == FUSE_BLOCK_INLINE)
		return scanner->segment_verdict;

	if (scanner->judged_block != block)
	{
		scanner->block_verdict = fuse_prune_stats(scanner->pruner, block->block->stats);
		scanner->judged_block = block;
	}
	return scanner->block_verdict;
}

/*
 * Lists the pruners as they are now: that of the quals first, then the threshold's and the joins'.
 */
static int
list_pruners(FuseScanner *scanner, FusePruner **pruners)
{
	int count = 0;
	ListCell *cell;

	if (scanner->pruner != NULL)
		pruners[count++] = scanner->pruner;
	if (scanner->top != NULL &&
		(pruners[count] = fuse_top_pruner(scanner->top, scanner->version->rel)))
		count++;
	foreach(cell, scanner->scan->key_filters)
	{
		if (count < MAX_PRUNERS &&
			(pruners[count] = fuse_key_filter_pruner(lfirst(cell), scanner->version->rel)))
			count++;
	}
	return count;
}

/* The verdict on the group of the current block that is visited n-th. */
FuseVerdict
fuse_scanner_judge_group(FuseScanner *scanner, int n)
{
	const FuseBlock *block = scanner->block->block;
	FuseVerdict verdict = judge_statistics(scanner);
	FusePruner *pruners[MAX_PRUNERS];
	int count;

	if (verdict != FUSE_MAYBE || block->format == FUSE_BLOCK_INLINE)
		return verdict;

	count = list_pruners(scanner, pruners);
	for (int i = scanner->pruner != NULL; i < count && verdict == FUSE_MAYBE; i++)
		verdict = fuse_prune_stats(pruners[i], block->stats);
	for (int i = 0; i < count && verdict == FUSE_MAYBE; i++)
		verdict = fuse_prune_group(pruners[i], fuse_scanner_reader(scanner, scanner->block),
								   fuse_scanner_visited_group(scanner, n));
	return verdict;
}

/* Whether the pages of a batch of the open block rule it out. */
bool
fuse_scanner_is_batch_pruned(FuseScanner *scanner, int32 start, int count)
{
	FusePruner *pruners[MAX_PRUNERS];
	int npruners = list_pruners(scanner, pruners);

	for (int i = 0; i < npruners; i++)
	{
		if (fuse_prune_batch(pruners[i], scanner->reader, start, count) != FUSE_MAYBE)
			return true;
	}
	return false;
}

/*
 * Counts the current block, given the verdict on its first group.  It is read if any group is, and
 * else pruned by bloom filter if it took one to rule out some group.
 */
void
fuse_scanner_count_block(FuseScanner *scanner, FuseVerdict verdict)
{
	int groups = scanner->block[1].first_group - scanner->block->first_group;

	for (int group = 1; group < groups && verdict != FUSE_MAYBE; group++)
	{
		FuseVerdict other = fuse_scanner_judge_group(scanner, group);

		if (other != FUSE_PRUNED_BY_RANGE)
			verdict = other;
	}
	pg_atomic_fetch_add_u64(&scanner->progress->blocks[verdict], 1);
}
