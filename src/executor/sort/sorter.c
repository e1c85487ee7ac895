/*
 * sorter.c
 *		A sorter keeps rows in a row set, the pool, and orders that.  Whenever the pool is full, its rows
 *		go to a tape as a sorted run.
 *
 * Runs are merged in rounds, by ordering the pool again, which is quicker than taking rows from a heap
 * one by one.  A round first loads a piece of each run: the rest of its current chunk.  Then, until the
 * pool is full, it loads the next piece of the run whose last row in the pool comes first.  The row that
 * is first among those last rows in the end is the round's bound: no row on the tape comes before it.
 * The rows up to the bound are returned.  Those after it are all in the latest piece of their run, and
 * the next round reads them again.  Runs are merged only so many at a time that these are a small part of
 * the pool.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "utils/memutils.h"

#include "executor/sort/ordering.h"
#include "executor/sort/sorter.h"
#include "rows/tape.h"

/* A chunk takes this share of the memory, within bounds. */
#define CHUNKS_PER_POOL 256
#define MIN_CHUNK_BYTES ((Size) 4 * 1024)
#define MAX_CHUNK_BYTES ((Size) 256 * 1024)

typedef struct Run
{
	/* On the tape. */
	int64 first;
	int64 next;
	int64 end;

	/* The rows of its latest piece, in the pool. */
	uint32 piece_first;
	uint32 piece_end;
} Run;

struct FuseSorter
{
	MemoryContext context;
	MemoryContext comparing;
	FuseSortKey *keys;
	int nkeys;
	Size limit;
	FuseUsage *usage;
	bool is_sorted; /* the adding has ended */

	FuseRowSet *pool;
	FuseOrdering *ordering;
	FuseRowReader *reader;
	FuseArray *arrays; /* for comparing its rows while it grows */

	/* The rows of the pool to return. */
	const uint32 *order;
	uint32 position;
	uint32 end;
	int64 skipped; /* yet to be */

	FuseTape *tape;
	List *runs;
	double growth; /* the most by which ranking has multiplied the memory of one */
	List *merging; /* those of them that a merge takes */
	FuseTapeCursor *cursor;
};

FuseSorter *
fuse_sorter_create(const Sort *sort, TupleDesc desc, Size limit, FuseUsage *usage)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse sorter", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseSorter *sorter = palloc0(sizeof(FuseSorter));

	sorter->context = context;
	sorter->comparing = AllocSetContextCreate(context, "fuse merge keys", ALLOCSET_SMALL_SIZES);
	sorter->keys = fuse_sort_keys_create(sort, desc);
	sorter->nkeys = sort->numCols;
	sorter->limit = limit;
	sorter->usage = usage;
	sorter->pool = fuse_row_set_create(desc, true);
	sorter->ordering = fuse_ordering_create(sorter->keys, sorter->nkeys);
	sorter->reader = fuse_row_reader_create(desc);
	sorter->arrays = palloc(desc->natts * sizeof(FuseArray));
	MemoryContextSwitchTo(caller);
	return sorter;
}

/* ---- The pool ---- */

static Size
pool_memory(const FuseSorter *sorter)
{
	return fuse_row_set_memory(sorter->pool) + sorter->pool->count * FUSE_ORDERING_BYTES +
		   fuse_ordering_rank_memory(sorter->ordering, sorter->pool);
}

static void
order_pool(FuseSorter *sorter)
{
	sorter->usage->peak_memory = Max(sorter->usage->peak_memory, pool_memory(sorter));
	fuse_row_reader_open(sorter->reader, sorter->pool);
	sorter->order = fuse_ordering_sort(sorter->ordering, sorter->reader);
	sorter->position = 0;
	sorter->end = sorter->pool->count;
}

static FuseBatch *
next_of_pool(FuseSorter *sorter)
{
	uint32 first = sorter->position;
	int count = (int) Min(sorter->end - first, FUSE_BATCH_ROWS);

	if (count == 0)
		return NULL;
	sorter->position += count;
	return sorter->order != NULL
			   ? fuse_row_reader_gather(sorter->reader, sorter->order + first, count)
			   : fuse_row_reader_slice(sorter->reader, first, sorter->end);
}

/* ---- Writing runs ---- */

static FuseTape *
create_tape(FuseSorter *sorter)
{
	Size chunk_bytes = Max(Min(sorter->limit / CHUNKS_PER_POOL, MAX_CHUNK_BYTES), MIN_CHUNK_BYTES);

	return fuse_tape_create(sorter->pool->desc, 0, chunk_bytes, &sorter->usage->spilled);
}

static void
write_pool(FuseSorter *sorter, FuseTape *tape)
{
	FuseBatch *batch;

	while ((batch = next_of_pool(sorter)) != NULL)
		fuse_tape_add(tape, batch, batch->selection.rows, batch->count);
}

/* Lists the rows that have been written since the last of some runs as another. */
static List *
add_run(List *runs, const FuseTape *tape)
{
	Run *run = palloc0(sizeof(Run));

	run->first = runs != NIL ? ((Run *) llast(runs))->end : 0;
	run->end = fuse_tape_rows(tape);
	return lappend(runs, run);
}

static void
spill_pool(FuseSorter *sorter)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);
	Size ranking = fuse_ordering_rank_memory(sorter->ordering, sorter->pool);
	Size memory = pool_memory(sorter);

	Assert(sorter->pool->count > 0);
	if (sorter->tape == NULL)
		sorter->tape = create_tape(sorter);
	sorter->growth = Max(sorter->growth, (double) memory / (double) (memory - ranking));
	order_pool(sorter);
	write_pool(sorter, sorter->tape);
	sorter->runs = add_run(sorter->runs, sorter->tape);
	fuse_row_set_clear(sorter->pool);
	MemoryContextSwitchTo(caller);
}

void
fuse_sorter_add(FuseSorter *sorter, FuseBatch *batch)
{
	const FuseSelection *selection = &batch->selection;
	int added = 0;

	Assert(!sorter->is_sorted);
	for (;;)
	{
		Size ranking = fuse_ordering_rank_memory(sorter->ordering, sorter->pool);

		added +=
			fuse_row_set_add(sorter->pool, batch, selection->rows + added, selection->count - added,
							 sorter->limit - Min(ranking, sorter->limit), FUSE_ORDERING_BYTES);
		if (added == selection->count)
			return;
		spill_pool(sorter);
	}
}

bool
fuse_sorter_exceeds(const FuseSorter *sorter, Size bytes)
{
	return sorter->tape != NULL || pool_memory(sorter) > bytes;
}

/* ---- Merging ---- */

/* Whether one row of the pool is ordered before another. */
static bool
precedes(FuseSorter *sorter, uint32 a, uint32 b)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->comparing);
	int result = fuse_sort_keys_compare(sorter->keys, sorter->nkeys, sorter->arrays, a, b);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(sorter->comparing);
	return result != 0 ? result < 0 : a < b;
}

static inline uint32
last_row(Datum run)
{
	return ((const Run *) DatumGetPointer(run))->piece_end - 1;
}

/* The heap has the greatest on top. */
static int
compare_runs(Datum a, Datum b, void *sorter)
{
	return precedes(sorter, last_row(a), last_row(b)) ? 1 : -1;
}

/* Returns whether the run has more. */
static bool
load_piece(FuseSorter *sorter, Run *run)
{
	FuseRowSet *pool = sorter->pool;
	FuseBatch *batch = fuse_tape_read(sorter->cursor, run->next, run->end);

	run->piece_first = pool->count;
	run->next += fuse_row_set_add(pool, batch, batch->selection.rows, batch->count, SIZE_MAX, 0);
	run->piece_end = pool->count;
	for (int i = 0; i < pool->desc->natts; i++)
		sorter->arrays[i] = pool->columns[i].array;
	return run->next < run->end;
}

/* Leaves a run's rows after the bound to the next round, and returns how many they are. */
static uint32
put_back(FuseSorter *sorter, Run *run, uint32 bound)
{
	uint32 low = run->piece_first;
	uint32 high = run->piece_end;

	while (low < high)
	{
		uint32 middle = low + (high - low) / 2;

		if (precedes(sorter, bound, middle))
			high = middle;
		else
			low = middle + 1;
	}
	run->next -= run->piece_end - low;
	return run->piece_end - low;
}

/* Fills the pool, and leaves the runs that have more rows in the heap. */
static void
load_pieces(FuseSorter *sorter, binaryheap *heap)
{
	ListCell *cell;

	fuse_row_set_clear(sorter->pool);
	foreach(cell, sorter->merging)
	{
		Run *run = lfirst(cell);

		run->piece_first = run->piece_end = 0;
		if (run->next < run->end && load_piece(sorter, run))
			binaryheap_add_unordered(heap, PointerGetDatum(run));
	}
	binaryheap_build(heap);
	while (!binaryheap_empty(heap) && pool_memory(sorter) < sorter->limit &&
		   sorter->pool->count < FUSE_MAX_SET_ROWS / 2)
	{
		Datum run = binaryheap_first(heap);

		if (load_piece(sorter, (Run *) DatumGetPointer(run)))
			binaryheap_replace_first(heap, run);
		else
			(void) binaryheap_remove_first(heap);
	}
}

/* Gives the pool the next rows of the merge.  False if there are none. */
static bool
merge_round(FuseSorter *sorter)
{
	binaryheap *heap = binaryheap_allocate(list_length(sorter->merging), compare_runs, sorter);
	ListCell *cell;

	load_pieces(sorter, heap);
	order_pool(sorter);
	foreach(cell, binaryheap_empty(heap) ? NIL : sorter->merging)
		sorter->end -= put_back(sorter, lfirst(cell), last_row(binaryheap_first(heap)));
	binaryheap_free(heap);
	return sorter->pool->count > 0;
}

/* Starts to merge up to "count" runs from the "first" on. */
static void
begin_merge(FuseSorter *sorter, int first, int count)
{
	list_free(sorter->merging);
	sorter->merging = NIL;
	for (int i = first; i < Min(first + count, list_length(sorter->runs)); i++)
	{
		Run *run = list_nth(sorter->runs, i);

		run->next = run->first;
		sorter->merging = lappend(sorter->merging, run);
	}
	sorter->position = sorter->end = 0;
}

/* Merges the runs into longer ones, until one merge can take them all. */
static void
reduce_runs(FuseSorter *sorter)
{
	for (;;)
	{
		Size piece;
		int fan_in;
		FuseTape *merged;
		List *runs = NIL;

		fuse_tape_end_writing(sorter->tape);
		sorter->cursor = fuse_tape_cursor(sorter->tape);
		piece = Max(fuse_tape_largest_chunk(sorter->tape, FUSE_ORDERING_BYTES), MIN_CHUNK_BYTES);
		fan_in = (int) Max(
			Min((double) sorter->limit / (1.5 * sorter->growth * (double) piece), PG_INT16_MAX), 2);
		if (list_length(sorter->runs) <= fan_in)
			return;

		merged = create_tape(sorter);
		for (int first = 0; first < list_length(sorter->runs); first += fan_in)
		{
			begin_merge(sorter, first, fan_in);
			while (merge_round(sorter))
				write_pool(sorter, merged);
			runs = add_run(runs, merged);
		}
		fuse_tape_free(sorter->tape);
		list_free_deep(sorter->runs);
		sorter->tape = merged;
		sorter->runs = runs;
	}
}

/* ---- Returning rows ---- */

void
fuse_sorter_start(FuseSorter *sorter, int64 skipped)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);

	if (!sorter->is_sorted && sorter->tape == NULL)
		order_pool(sorter);
	else if (!sorter->is_sorted)
	{
		spill_pool(sorter);
		reduce_runs(sorter);
	}
	sorter->is_sorted = true;
	sorter->position = 0;
	sorter->skipped = skipped;
	if (sorter->tape != NULL)
		begin_merge(sorter, 0, list_length(sorter->runs));
	MemoryContextSwitchTo(caller);
}

FuseBatch *
fuse_sorter_next(FuseSorter *sorter)
{
	do
	{
		uint32 skipped = (uint32) Min(sorter->skipped, (int64) (sorter->end - sorter->position));

		sorter->position += skipped;
		sorter->skipped -= skipped;
		if (sorter->position < sorter->end)
			return next_of_pool(sorter);
	} while (sorter->tape != NULL && merge_round(sorter));
	return NULL;
}

void
fuse_sorter_clear(FuseSorter *sorter)
{
	if (sorter->tape != NULL)
		fuse_tape_free(sorter->tape);
	list_free_deep(sorter->runs);
	sorter->tape = NULL;
	sorter->runs = NIL;
	sorter->is_sorted = false;
	sorter->position = sorter->end = 0;
	fuse_row_set_clear(sorter->pool);
}

void
fuse_sorter_free(FuseSorter *sorter)
{
	fuse_sorter_clear(sorter);
	MemoryContextDelete(sorter->context);
}
