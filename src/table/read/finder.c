/*
 * finder.c
 *		A finder lists the blocks of a table version, and the runs of positions that they have.
 *
 * Most positions lie in the same run as the one before.  A block that lists no runs is searched instead,
 * beginning with the one that had the last such position.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "table/read/block_batch.h"
#include "table/read/finder.h"
#include "table/read/position_filter.h"
#include "table/read/version.h"

typedef struct PlacedRun
{
	FuseRun run;
	int64 place; /* of its first row */
} PlacedRun;

typedef struct OpenBlock
{
	const FuseBlock *block;
	FuseBlockReader *reader;
} OpenBlock;

struct FuseFinder
{
	Relation rel;
	List *blocks;
	PlacedRun *runs; /* ascending */
	int nruns;
	PlacedRun latest_run;
	List *unlisted; /* the numbers of the blocks without runs */
	int latest_unlisted;

	OpenBlock searched;
	OpenBlock read;
	FuseBatch *batch;
};

/* Runs never overlap, so this also compares a single position with a run. */
static int
compare_runs(const void *a, const void *b)
{
	const FuseRun *x = a;
	const FuseRun *y = b;

	return (x->first >= y->first + y->count) - (y->first >= x->first + x->count);
}

static void
list_runs(FuseFinder *finder, Size count)
{
	ListCell *cell;

	finder->runs = palloc_extended(count * sizeof(PlacedRun), MCXT_ALLOC_HUGE);
	foreach(cell, finder->blocks)
	{
		const FuseBlock *block = lfirst(cell);
		int64 place = (int64) foreach_current_index(cell) << 32;

		if (block->run_count == 0)
			finder->unlisted = lappend_int(finder->unlisted, foreach_current_index(cell));
		for (int i = 0; i < block->run_count; i++)
		{
			finder->runs[finder->nruns++] = (PlacedRun){block->runs[i], place};
			place += block->runs[i].count;
		}
	}
	qsort(finder->runs, finder->nruns, sizeof(PlacedRun), compare_runs);
}

FuseFinder *
fuse_finder_create(Relation rel, Snapshot snapshot)
{
	FuseFinder *finder = palloc0(sizeof(FuseFinder));
	const FuseTableVersion *version = fuse_version_open_quietly(rel, snapshot);
	Size nruns = 0;

	finder->rel = rel;
	finder->batch = fuse_batch_create(RelationGetDescr(rel));
	for (int i = 0; i < version->nsegments; i++)
	{
		const FuseSegment *segment = version->segments[i];

		for (int j = 0; j < segment->entry.block_count; j++)
		{
			finder->blocks = lappend(finder->blocks, &segment->blocks[j]);
			nruns += segment->blocks[j].run_count;
		}
	}
	list_runs(finder, nruns);
	return finder;
}

static void
close_block(OpenBlock *open)
{
	if (open->reader != NULL)
		fuse_block_close(open->reader);
	*open = (OpenBlock){NULL};
}

static FuseBlockReader *
open_block(FuseFinder *finder, OpenBlock *open, const FuseBlock *block)
{
	if (open->block != block)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(finder));

		close_block(open);
		*open = (OpenBlock){block, fuse_block_open(finder->rel, block)};
		MemoryContextSwitchTo(caller);
	}
	return open->reader;
}

/* The row at a position, or -1. */
static int32
search_block(FuseFinder *finder, const FuseBlock *block, FusePosition position)
{
	if (position < block->first_position || position > block->last_position)
		return -1;
	if (block->format == FUSE_BLOCK_INLINE)
	{
		const FuseRow *row = fuse_rows_find(block->rows, block->row_count, position);

		return row != NULL ? (int32) (row - block->rows) : -1;
	}
	if (block != finder->searched.block && fuse_block_is_scattered(block) &&
		!fuse_position_filter_test(finder->rel, block, position))
		return -1;
	return fuse_block_find(open_block(finder, &finder->searched, block), position);
}

/* The place of a position that isn't in the latest run. */
static int64
search_all(FuseFinder *finder, FusePosition position)
{
	const PlacedRun *placed = bsearch(&(FuseRun){position, 1}, finder->runs, finder->nruns,
									  sizeof(PlacedRun), compare_runs);

	CHECK_FOR_INTERRUPTS();
	if (placed != NULL)
	{
		finder->latest_run = *placed;
		return placed->place + position - placed->run.first;
	}
	for (int tried = 0; tried < list_length(finder->unlisted); tried++)
	{
		int number = list_nth_int(finder->unlisted, finder->latest_unlisted);
		int32 row = search_block(finder, list_nth(finder->blocks, number), position);

		if (row >= 0)
			return (int64) number << 32 | row;
		if (++finder->latest_unlisted == list_length(finder->unlisted))
			finder->latest_unlisted = 0;
	}
	elog(ERROR, "table \"%s\" has no row at position " INT64_FORMAT,
		 RelationGetRelationName(finder->rel), position);
}

void
fuse_finder_locate(FuseFinder *finder, const FusePosition *positions, int count, int64 *places)
{
	const PlacedRun *latest = &finder->latest_run;

	for (int i = 0; i < count; i++)
	{
		uint64 offset = positions[i] - latest->run.first;

		places[i] = likely(offset < (uint64) latest->run.count) ? latest->place + (int64) offset
																: search_all(finder, positions[i]);
	}
}

FuseBatch *
fuse_finder_read(FuseFinder *finder, const int64 *places, int count)
{
	const FuseBlock *block = list_nth(finder->blocks, (int) (places[0] >> 32));
	int64 first = places[0] - places[0] % FUSE_BATCH_ROWS;
	FuseSelection *selection = &finder->batch->selection;
	int selected = 0;

	Assert(places[count - 1] - first < FUSE_BATCH_ROWS);
	fuse_batch_start(finder->batch, NULL, open_block(finder, &finder->read, block), (int32) first,
					 Min(block->row_count - (int32) first, FUSE_BATCH_ROWS), NULL);
	for (int i = 0; i < count; i++)
	{
		if (i == 0 || places[i] != places[i - 1])
			selection->rows[selected++] = (uint16) (places[i] - first);
	}
	selection->count = selected;
	return finder->batch;
}

void
fuse_finder_release(FuseFinder *finder)
{
	close_block(&finder->searched);
	close_block(&finder->read);
}
