/*
 * view.c
 *		A table's rows at one point: its blocks, and which of their rows to leave out.
 *
 * Opening a view reads its segments, but of the deletions only learns which ranges have any.  Those
 * are read when a block needs them, so a scan that is pruned or cut short doesn't pay for the rest.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "table/buffer.h"
#include "table/claim_set.h"
#include "table/fetch.h"
#include "table/position_filter.h"
#include "table/table.h"
#include "table/view.h"

/* The most ranges whose bitmaps a view keeps: 16 MB of them. */
#define MAX_LOADED_RANGES 4096

/* Searching a block for a position costs about as much as testing this many of its rows. */
#define ROWS_PER_SEARCH 32

typedef struct RangeBits
{
	FuseRangeBitmap deleted;
	FuseRangeBitmap dead; /* deleted before the horizon; only for the latest view */
} RangeBits;

/* A range that has deletions. */
typedef struct DeletedRange
{
	int64 range;
	RangeBits *bits; /* NULL until they are read */
} DeletedRange;

typedef struct FuseDeletedSet
{
	DeletedRange *ranges; /* ascending, once the view is open */
	int count;
	int capacity;
	MemoryContext bits_context;
	int loaded;
	FuseXid horizon;
} FuseDeletedSet;

/* A view that is being opened. */
typedef struct Opening
{
	FuseView *view;
	FusePosition floor;
	List *segments;
} Opening;

static bool
collect_segment(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	Opening *opening = arg;

	if (entry->last_position >= opening->floor)
		opening->segments =
			lappend(opening->segments, fuse_segment_decode(entry, fuse_entry_payload(row)));
	return true;
}

static int
compare_ranges(const void *a, const void *b)
{
	int64 x = ((const DeletedRange *) a)->range;
	int64 y = ((const DeletedRange *) b)->range;

	return (x > y) - (x < y);
}

static void
add_range(FuseDeletedSet *set, int64 range)
{
	if (set->count > 0 && set->ranges[set->count - 1].range == range)
		return;
	if (set->count == set->capacity)
		set->ranges = repalloc(set->ranges, (set->capacity *= 2) * sizeof(DeletedRange));
	set->ranges[set->count++] = (DeletedRange){range, NULL};
}

static bool
collect_range(const FuseEntry *entry, FuseEntryRow *row, void *set)
{
	if (entry->added_by != FUSE_CAUSE_LOCK)
		add_range(set, FUSE_RANGE_OF(entry->first_position));
	return true;
}

static int
compare_segments(const ListCell *a, const ListCell *b)
{
	FusePosition x = ((const FuseSegment *) lfirst(a))->entry.first_position;
	FusePosition y = ((const FuseSegment *) lfirst(b))->entry.first_position;

	return (x > y) - (x < y);
}

/* How many of a transaction's commands the view sees. */
static CommandId
limit_of(const FuseView *view, FuseXid xid)
{
	return view->sight.kind == FUSE_SEE_LATEST ? InvalidCommandId
											   : fuse_point_limit(view->sight.point, xid);
}

/* The current transaction's pending writes, if the view sees any of them. */
static FusePending *
pending_in_view(const FuseView *view)
{
	FusePending *pending = fuse_pending_find(view->storage);

	return pending != NULL && limit_of(view, fuse_current_xid()) > 0 ? pending : NULL;
}

static void
collect_pending(Opening *opening, FusePosition first, FusePosition last)
{
	FuseView *view = opening->view;
	FusePending *pending = pending_in_view(view);
	dlist_iter iter;
	ListCell *cell;

	if (pending == NULL)
		return;

	foreach(cell, fuse_buffer_segments(pending, limit_of(view, fuse_current_xid()), NIL))
	{
		FuseSegment *segment = lfirst(cell);

		if (segment->entry.last_position >= Max(first, opening->floor) &&
			segment->entry.first_position <= last)
			opening->segments = lappend(opening->segments, segment);
	}
	dlist_foreach(iter, &pending->claim_sets)
	{
		const FuseDeletion *claims = &dlist_container(FuseClaimSet, link, iter.cur)->claims;

		if (FUSE_CLAIM_DELETES(claims->mode))
			add_range(view->deleted, claims->range);
	}
}

/* Creates a view and makes its context current. */
static FuseView *
create_view(Relation rel, FuseSightKind kind, Snapshot snapshot, const FusePoint *point)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse view", ALLOCSET_DEFAULT_SIZES);
	FuseView *view;

	MemoryContextSwitchTo(context);
	view = palloc0(sizeof(FuseView));
	view->rel = rel;
	view->storage = fuse_table_storage(rel);
	view->sight = (FuseSight){kind, snapshot,
							  point ? fuse_point_copy(point) : fuse_point_from_snapshot(snapshot)};
	view->context = context;
	view->deleted = palloc0(sizeof(FuseDeletedSet));
	view->deleted->capacity = 8;
	view->deleted->ranges = palloc(view->deleted->capacity * sizeof(DeletedRange));
	return view;
}

/* Learns which ranges have deletions. */
static void
find_deleted_ranges(FuseView *view, FusePosition first, FusePosition last)
{
	FuseDeletedSet *deleted = view->deleted;

	fuse_manifest_search(FUSE_MANIFEST_DELETIONS, view->storage, &view->sight, first, last,
						 collect_range, deleted);
	qsort(deleted->ranges, deleted->count, sizeof(DeletedRange), compare_ranges);
	deleted->count = qunique(deleted->ranges, deleted->count, sizeof(DeletedRange), compare_ranges);
}

static void
fill_view(FuseView *view, FusePosition floor, FusePosition first, FusePosition last)
{
	Opening opening = {view, floor, NIL};
	FusePosition reach = 0;
	ListCell *cell;

	fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, view->storage, &view->sight, first, last,
						 collect_segment, &opening);
	collect_pending(&opening, first, last);
	if (opening.segments == NIL)
		return;

	list_sort(opening.segments, compare_segments);
	view->segments = palloc(list_length(opening.segments) * sizeof(FuseSegment *));
	foreach(cell, opening.segments)
	{
		view->segments[view->nsegments++] = lfirst(cell);
		reach = Max(reach, ((FuseSegment *) lfirst(cell))->entry.last_position);
	}

	find_deleted_ranges(view, Min(first, view->segments[0]->entry.first_position),
						Max(last, reach));
}

static bool
note_unseen_writer(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	FuseView *view = arg;

	if (entry->added_by == FUSE_CAUSE_WRITE && entry->added != view->sight.point->cut_xid &&
		limit_of(view, entry->added) == 0)
		CheckForSerializableConflictOut(view->rel, (TransactionId) entry->added,
										view->sight.snapshot);
	return true;
}

/*
 * Tells SERIALIZABLE of the concurrent writes that are in the manifests.  The writer of any other
 * will find our predicate lock when it flushes.
 */
static void
note_serializable_scan(FuseView *view)
{
	FuseSight latest = {FUSE_SEE_LATEST, view->sight.snapshot, view->sight.point};

	fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, view->storage, &latest, 0, PG_INT64_MAX,
						 note_unseen_writer, view);
	fuse_manifest_search(FUSE_MANIFEST_DELETIONS, view->storage, &latest, 0, PG_INT64_MAX,
						 note_unseen_writer, view);
}

FuseView *
fuse_view_open(Relation rel, Snapshot snapshot)
{
	MemoryContext caller = CurrentMemoryContext;
	FuseView *view;

	fuse_table_check_snapshot(rel, snapshot);
	PredicateLockRelation(rel, snapshot);
	view = create_view(rel, FUSE_SEE_SNAPSHOT, snapshot, NULL);
	if (view->storage != 0)
	{
		/* As on heap, TRUNCATE empties the table for earlier snapshots too. */
		fill_view(view, fuse_table_floor(rel), 0, PG_INT64_MAX);
		if (CheckForSerializableConflictOutNeeded(rel, snapshot))
			note_serializable_scan(view);
	}
	MemoryContextSwitchTo(caller);
	return view;
}

FuseView *
fuse_view_open_past(Relation rel, Snapshot snapshot, const FusePoint *point, FusePosition first,
					FusePosition last)
{
	MemoryContext caller = CurrentMemoryContext;
	FuseView *view = create_view(rel, FUSE_SEE_PAST, snapshot, point);

	if (view->storage != 0)
		fill_view(view, fuse_manifest_floor(view->storage, snapshot, point), first, last);
	MemoryContextSwitchTo(caller);
	return view;
}

FuseView *
fuse_view_open_latest(Relation rel, Snapshot snapshot)
{
	MemoryContext caller = CurrentMemoryContext;
	FuseView *view = create_view(rel, FUSE_SEE_LATEST, snapshot, NULL);

	view->deleted->horizon = fuse_horizon(rel);
	if (view->storage != 0)
		fill_view(view, fuse_table_floor(rel), 0, PG_INT64_MAX);
	MemoryContextSwitchTo(caller);
	return view;
}

FuseView *
fuse_view_open_deletions(Relation rel, Snapshot snapshot, FuseXid horizon)
{
	MemoryContext caller = CurrentMemoryContext;
	FuseView *view = create_view(rel, FUSE_SEE_LATEST, snapshot, NULL);

	view->deleted->horizon = horizon;
	find_deleted_ranges(view, 0, PG_INT64_MAX);
	MemoryContextSwitchTo(caller);
	return view;
}

void
fuse_view_close(FuseView *view)
{
	MemoryContextDelete(view->context);
}

/* A range that is being read. */
typedef struct Loading
{
	const FuseView *view;
	RangeBits *bits;
} Loading;

static void
load_marks(Loading *loading, const FuseDeletion *deletion, CommandId limit, bool dead)
{
	for (int i = 0; i < deletion->count; i++)
	{
		if (deletion->marks[i].cid >= limit)
			continue;
		fuse_range_set(&loading->bits->deleted, deletion->marks[i].offset);
		if (dead)
			fuse_range_set(&loading->bits->dead, deletion->marks[i].offset);
	}
}

static bool
load_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	Loading *loading = arg;
	bool merged = entry->added_by == FUSE_CAUSE_COMPACTION;
	bool dead = merged || entry->added_by == FUSE_CAUSE_INHERITED ||
				entry->added < loading->view->deleted->horizon;
	CommandId limit = merged ? InvalidCommandId : limit_of(loading->view, entry->added);
	FuseMark only = {.offset = FUSE_RANGE_OFFSET(entry->first_position)};
	FuseDeletion deletion = {.count = 1, .marks = &only};
	bytea *payload;

	if (entry->added_by == FUSE_CAUSE_LOCK || TransactionIdIsValid(entry->in_flight))
		return true;
	if (entry->row_count == 1)
	{
		load_marks(loading, &deletion, InvalidCommandId, dead);
		return true;
	}

	payload = fuse_entry_payload(row);
	fuse_deletion_mark(entry, payload, limit, &loading->bits->deleted);
	if (dead && loading->view->sight.kind == FUSE_SEE_LATEST)
		fuse_deletion_mark(entry, payload, limit, &loading->bits->dead);
	pfree(payload);
	return true;
}

static const RangeBits *
load_range(FuseView *view, DeletedRange *range)
{
	FuseDeletedSet *set = view->deleted;
	FusePending *pending = pending_in_view(view);
	Loading loading = {view};

	if (range->bits != NULL)
		return range->bits;

	if (set->bits_context == NULL)
		set->bits_context =
			AllocSetContextCreate(view->context, "fuse deleted rows", ALLOCSET_DEFAULT_SIZES);
	if (set->loaded++ == MAX_LOADED_RANGES)
	{
		for (int i = 0; i < set->count; i++)
			set->ranges[i].bits = NULL;
		MemoryContextReset(set->bits_context);
		set->loaded = 1;
	}

	loading.bits = MemoryContextAllocZero(set->bits_context, sizeof(RangeBits));
	fuse_manifest_search(FUSE_MANIFEST_DELETIONS, view->storage, &view->sight,
						 FUSE_RANGE_START(range->range), FUSE_RANGE_START(range->range + 1) - 1,
						 load_entry, &loading);
	for (FuseClaimSet *own = pending ? fuse_claim_sets_in(pending, range->range) : NULL;
		 own != NULL; own = own->same_range)
	{
		if (FUSE_CLAIM_DELETES(own->claims.mode))
			load_marks(&loading, &own->claims, limit_of(view, fuse_current_xid()), false);
	}
	return range->bits = loading.bits;
}

/* The index of the first range with deletions that reaches a position. */
static int
first_range_from(const FuseDeletedSet *set, FusePosition position)
{
	int low = 0;
	int high = set->count;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (set->ranges[middle].range < FUSE_RANGE_OF(position))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Whether the view's point cuts through the transaction that wrote the segment. */
static bool
is_cut(const FuseView *view, const FuseSegment *segment)
{
	return segment->ncommands > 0 && limit_of(view, segment->entry.added) != InvalidCommandId;
}

bool
fuse_view_may_hide(FuseView *view, const FuseSegment *segment, const FuseBlock *block)
{
	const FuseDeletedSet *set = view->deleted;
	int i = first_range_from(set, block->first_position);

	return is_cut(view, segment) ||
		   (i < set->count && set->ranges[i].range <= FUSE_RANGE_OF(block->last_position));
}

/* Copies "count" bits of a range, from an offset on, into clear bits of a bitmap. */
static void
copy_bits(const FuseRangeBitmap *from, uint32 offset, uint32 count, uint64 *to, uint32 row)
{
	while (count > 0)
	{
		uint32 taken = Min(count, 64 - Max(offset % 64, row % 64));
		uint64 bits = from->words[offset / 64] >> (offset % 64) & (PG_UINT64_MAX >> (64 - taken));

		to[row / 64] |= bits << (row % 64);
		offset += taken;
		row += taken;
		count -= taken;
	}
}

/* Marks the deleted ones of consecutive positions, whose rows start at "row". */
static void
mark_run(FuseView *view, FusePosition first, int count, uint64 *bitmap, int32 row)
{
	FuseDeletedSet *set = view->deleted;

	for (int i = first_range_from(set, first);
		 i < set->count && set->ranges[i].range <= FUSE_RANGE_OF(first + count - 1); i++)
	{
		FusePosition start = Max(first, FUSE_RANGE_START(set->ranges[i].range));
		FusePosition end = Min(first + count, FUSE_RANGE_START(set->ranges[i].range + 1));

		copy_bits(&load_range(view, &set->ranges[i])->deleted, FUSE_RANGE_OFFSET(start),
				  (int) (end - start), bitmap, row + (int32) (start - first));
	}
}

bool
fuse_view_hides_by_runs(const FuseView *view, const FuseSegment *segment, const FuseBlock *block)
{
	return block->format == FUSE_BLOCK_PARQUET && block->run_count > 0 && !is_cut(view, segment);
}

void
fuse_view_hide_runs(FuseView *view, const FuseBlock *block, int32 first_row, int32 count,
					uint64 *bitmap)
{
	int64 run_row = 0;

	Assert(first_row % 64 == 0);
	memset(bitmap + first_row / 64, 0, (count + 63) / 64 * sizeof(uint64));
	for (int i = 0; i < block->run_count && run_row < first_row + count; i++)
	{
		const FuseRun *run = &block->runs[i];
		int64 start = Max(run_row, first_row);
		int64 end = Min(run_row + run->count, first_row + count);

		if (start < end)
			mark_run(view, run->first + (start - run_row), (int) (end - start), bitmap,
					 (int32) start);
		run_row += run->count;
	}
}

/* Gathers ascending positions, and marks their rows in a bitmap that it makes when it needs one. */
typedef struct Marker
{
	const FuseBlock *block;
	FuseBlockReader *reader;
	uint64 *bitmap;
	int count;
	FusePosition positions[1024];
} Marker;

static int
bitmap_words(const FuseBlock *block)
{
	return (block->row_count + 63) / 64;
}

static void
flush_marker(Marker *marker)
{
	if (marker->count == 0)
		return;
	if (marker->bitmap == NULL)
		marker->bitmap = palloc0(bitmap_words(marker->block) * sizeof(uint64));
	fuse_block_mark(marker->reader, marker->positions, marker->count, marker->bitmap);
	marker->count = 0;
	CHECK_FOR_INTERRUPTS();
}

static inline void
mark_position(Marker *marker, FusePosition position)
{
	if (position < marker->block->first_position || position > marker->block->last_position)
		return;
	marker->positions[marker->count++] = position;
	if (marker->count == lengthof(marker->positions))
		flush_marker(marker);
}

static void
mark_deleted(FuseView *view, Marker *marker, bool only_dead)
{
	FuseDeletedSet *set = view->deleted;
	FusePosition first = marker->block->first_position;
	FusePosition last = marker->block->last_position;

	for (int i = first_range_from(set, first);
		 i < set->count && set->ranges[i].range <= FUSE_RANGE_OF(last); i++)
	{
		const RangeBits *bits = load_range(view, &set->ranges[i]);
		const uint64 *words = only_dead ? bits->dead.words : bits->deleted.words;
		FusePosition start = FUSE_RANGE_START(set->ranges[i].range);
		int last_word = Min(last - start, FUSE_RANGE_SIZE - 1) / 64;

		for (int w = Max(first - start, 0) / 64; w <= last_word; w++)
		{
			for (uint64 word = words[w]; word != 0; word &= word - 1)
				mark_position(marker, start + w * 64 + pg_rightmost_one_pos64(word));
		}
	}
	flush_marker(marker);
}

/* Whether a block's range has so many deletions that it is better to test each of its rows. */
static bool
has_many_deletions(FuseView *view, const FuseBlock *block)
{
	FuseDeletedSet *set = view->deleted;
	int first = first_range_from(set, block->first_position);
	int end = first_range_from(set, block->last_position + FUSE_RANGE_SIZE);
	int64 count = 0;

	/* Its rows come in any order, so their bitmaps must all fit. */
	if (end - first > MAX_LOADED_RANGES)
		return false;
	for (int i = first; i < end && count <= block->row_count / ROWS_PER_SEARCH; i++)
		count += pg_popcount((const char *) &load_range(view, &set->ranges[i])->deleted,
							 sizeof(FuseRangeBitmap));
	return count > block->row_count / ROWS_PER_SEARCH;
}

/* Does what mark_deleted() does, at a cost that depends on the block's rows and not its range. */
static void
test_each_row(FuseView *view, Marker *marker, bool only_dead)
{
	FuseDeletedSet *set = view->deleted;
	FusePosition *positions = fuse_block_all_positions(view->rel, marker->block);

	marker->bitmap = palloc0(bitmap_words(marker->block) * sizeof(uint64));
	for (int row = 0; row < marker->block->row_count; row++)
	{
		int i = first_range_from(set, positions[row]);
		const RangeBits *bits;

		if (i == set->count || set->ranges[i].range != FUSE_RANGE_OF(positions[row]))
			continue;
		bits = load_range(view, &set->ranges[i]);
		if (fuse_range_test(only_dead ? &bits->dead : &bits->deleted,
							FUSE_RANGE_OFFSET(positions[row])))
			marker->bitmap[row / 64] |= UINT64CONST(1) << (row % 64);
	}
	pfree(positions);
}

static void
mark_later_commands(const FuseView *view, const FuseSegment *segment, Marker *marker)
{
	CommandId limit = limit_of(view, segment->entry.added);

	for (int i = 0; i < segment->ncommands; i++)
	{
		const FuseCommandRun *run = &segment->commands[i];
		FusePosition end = Min(run->first + run->count, marker->block->last_position + 1);

		if (run->cid < limit)
			continue;
		for (FusePosition p = Max(run->first, marker->block->first_position); p < end; p++)
			mark_position(marker, p);
	}
	flush_marker(marker);
}

static uint64 *
hidden_rows(FuseView *view, const FuseSegment *segment, const FuseBlock *block,
			FuseBlockReader *reader, bool only_dead, int32 *count)
{
	Marker marker;

	marker.block = block;
	marker.reader = reader;
	marker.bitmap = NULL;
	marker.count = 0;

	if (!fuse_view_may_hide(view, segment, block))
	{
		*count = 0;
		return NULL;
	}
	if (!only_dead && fuse_view_hides_by_runs(view, segment, block))
	{
		marker.bitmap = palloc(bitmap_words(block) * sizeof(uint64));
		fuse_view_hide_runs(view, block, 0, block->row_count, marker.bitmap);
	}
	else if (block->format == FUSE_BLOCK_PARQUET && block->run_count == 0 &&
			 has_many_deletions(view, block))
		test_each_row(view, &marker, only_dead);
	else
		mark_deleted(view, &marker, only_dead);
	if (is_cut(view, segment))
		mark_later_commands(view, segment, &marker);

	*count = marker.bitmap == NULL
				 ? 0
				 : pg_popcount((char *) marker.bitmap, bitmap_words(block) * sizeof(uint64));
	if (*count == 0 && marker.bitmap != NULL)
		pfree(marker.bitmap);
	return *count > 0 ? marker.bitmap : NULL;
}

uint64 *
fuse_view_hidden_rows(FuseView *view, const FuseSegment *segment, const FuseBlock *block,
					  FuseBlockReader *reader, int32 *count)
{
	return hidden_rows(view, segment, block, reader, false, count);
}

uint64 *
fuse_view_dead_rows(FuseView *view, const FuseSegment *segment, const FuseBlock *block,
					FuseBlockReader *reader, int32 *count)
{
	Assert(view->sight.kind == FUSE_SEE_LATEST);
	return hidden_rows(view, segment, block, reader, true, count);
}
