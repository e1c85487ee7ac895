/*
 * version.c
 *		Opens a table version: finds a table's segments at one point.
 *
 * Opening reads the segments, but of the deletions it only learns which ranges have any.
 * version_hidden.c reads those when a block needs them, so a scan that is pruned or cut short
 * doesn't pay for the rest.
 */
#include "postgres.h"

#include "storage/predicate.h"
#include "utils/memutils.h"

#include "table/pending/buffer.h"
#include "table/read/fetch.h"
#include "table/read/version_internal.h"
#include "table/table.h"

/* A version that is being opened. */
typedef struct Opening
{
	FuseTableVersion *version;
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

/* A search returns the entries of one retirer together. */
static bool
collect_range(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	FuseDeletedSet *set = arg;
	DeletedRange *range;

	if (entry->added_by == FUSE_CAUSE_LOCK)
		return true;
	add_range(set, FUSE_RANGE_OF(entry->first_position));
	if (entry->retired == 0)
		return true;

	if (set->retirers == NIL || *(FuseXid *) llast(set->retirers) != entry->retired)
		set->retirers = lappend(set->retirers,
								memcpy(palloc(sizeof(FuseXid)), &entry->retired, sizeof(FuseXid)));
	range = &set->ranges[set->count - 1];
	range->retirers = list_append_unique_int(range->retirers, list_length(set->retirers) - 1);
	return true;
}

static int
compare_segments(const ListCell *a, const ListCell *b)
{
	FusePosition x = ((const FuseSegment *) lfirst(a))->entry.first_position;
	FusePosition y = ((const FuseSegment *) lfirst(b))->entry.first_position;

	return (x > y) - (x < y);
}

static void
collect_pending(Opening *opening, FusePosition first, FusePosition last)
{
	FuseTableVersion *version = opening->version;
	FusePending *pending = pending_in_version(version);
	dlist_iter iter;
	ListCell *cell;

	if (pending == NULL)
		return;

	foreach(cell, fuse_buffer_segments(pending, limit_of(version, fuse_current_xid()), NIL))
	{
		FuseSegment *segment = lfirst(cell);

		if (segment->entry.last_position >= first && segment->entry.first_position <= last)
			opening->segments = lappend(opening->segments, segment);
	}
	dlist_foreach(iter, &pending->claim_sets)
	{
		const FuseDeletion *claims = &dlist_container(FuseClaimSet, link, iter.cur)->claims;

		if (FUSE_CLAIM_DELETES(claims->mode))
			add_range(version->deleted, claims->range);
	}
}

/* Creates a version and makes its context current. */
static FuseTableVersion *
create_version(Relation rel, FuseSightKind kind, Snapshot snapshot, const FusePoint *point)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "fuse table version",
												  ALLOCSET_START_SMALL_SIZES);
	FuseTableVersion *version;

	MemoryContextSwitchTo(context);
	version = palloc0(sizeof(FuseTableVersion));
	version->rel = rel;
	version->storage = fuse_table_storage(rel);
	version->sight = (FuseSight){
		kind, snapshot, point ? fuse_point_copy(point) : fuse_point_from_snapshot(snapshot)};
	version->context = context;
	version->deleted = palloc0(sizeof(FuseDeletedSet));
	version->deleted->capacity = 8;
	version->deleted->ranges = palloc(version->deleted->capacity * sizeof(DeletedRange));
	return version;
}

/* Learns which ranges have deletions. */
static void
find_deleted_ranges(FuseTableVersion *version, FusePosition first, FusePosition last)
{
	FuseDeletedSet *deleted = version->deleted;
	DeletedRange *ranges;
	int kept = 0;

	fuse_manifest_search(FUSE_MANIFEST_DELETIONS, version->storage, &version->sight, first, last,
						 collect_range, deleted);
	ranges = deleted->ranges;
	qsort(ranges, deleted->count, sizeof(DeletedRange), compare_ranges);
	for (int i = 0; i < deleted->count; i++)
	{
		if (kept > 0 && ranges[kept - 1].range == ranges[i].range)
			ranges[kept - 1].retirers =
				list_concat_unique_int(ranges[kept - 1].retirers, ranges[i].retirers);
		else
			ranges[kept++] = ranges[i];
	}
	deleted->count = kept;
}

static void
fill_version(FuseTableVersion *version, FusePosition floor, FusePosition first, FusePosition last)
{
	Opening opening = {version, floor, NIL};
	FusePosition reach = 0;
	ListCell *cell;

	first = Max(first, floor);
	fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, version->storage, &version->sight, first, last,
						 collect_segment, &opening);
	collect_pending(&opening, first, last);
	if (opening.segments == NIL)
		return;

	list_sort(opening.segments, compare_segments);
	version->segments = palloc(list_length(opening.segments) * sizeof(FuseSegment *));
	foreach(cell, opening.segments)
	{
		version->segments[version->nsegments++] = lfirst(cell);
		reach = Max(reach, ((FuseSegment *) lfirst(cell))->entry.last_position);
	}

	find_deleted_ranges(version, Min(first, version->segments[0]->entry.first_position),
						Max(last, reach));
}

static bool
note_unseen_writer(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	FuseTableVersion *version = arg;

	if (entry->added_by == FUSE_CAUSE_WRITE && entry->added != version->sight.point->cut_xid &&
		limit_of(version, entry->added) == 0)
		CheckForSerializableConflictOut(version->rel, (TransactionId) entry->added,
										version->sight.snapshot);
	return true;
}

/*
 * Tells SERIALIZABLE of the concurrent writes that are in the manifests.  The writer of any other
 * will find our predicate lock when it flushes.
 */
static void
note_serializable_scan(FuseTableVersion *version)
{
	FuseSight latest = {FUSE_SEE_LATEST, version->sight.snapshot, version->sight.point};

	fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, version->storage, &latest, 0, PG_INT64_MAX,
						 note_unseen_writer, version);
	fuse_manifest_search(FUSE_MANIFEST_DELETIONS, version->storage, &latest, 0, PG_INT64_MAX,
						 note_unseen_writer, version);
}

FuseTableVersion *
fuse_version_open_quietly(Relation rel, Snapshot snapshot)
{
	MemoryContext caller = CurrentMemoryContext;
	FuseTableVersion *version = create_version(rel, FUSE_SEE_SNAPSHOT, snapshot, NULL);

	/* As on heap, TRUNCATE empties the table for earlier snapshots too. */
	if (version->storage != 0)
		fill_version(version, fuse_table_floor(rel), 0, PG_INT64_MAX);
	MemoryContextSwitchTo(caller);
	return version;
}

FuseTableVersion *
fuse_version_open(Relation rel, Snapshot snapshot)
{
	FuseTableVersion *version;

	fuse_table_check_snapshot(rel, snapshot);
	PredicateLockRelation(rel, snapshot);
	version = fuse_version_open_quietly(rel, snapshot);
	if (version->storage != 0 && CheckForSerializableConflictOutNeeded(rel, snapshot))
	{
		MemoryContext caller = MemoryContextSwitchTo(version->context);

		note_serializable_scan(version);
		MemoryContextSwitchTo(caller);
	}
	return version;
}

FuseTableVersion *
fuse_version_open_past(Relation rel, Snapshot snapshot, const FusePoint *point, FusePosition first,
					   FusePosition last)
{
	MemoryContext caller = CurrentMemoryContext;
	FuseTableVersion *version = create_version(rel, FUSE_SEE_PAST, snapshot, point);

	if (version->storage != 0)
		fill_version(version, fuse_manifest_floor(version->storage, snapshot, point), first, last);
	MemoryContextSwitchTo(caller);
	return version;
}

FuseTableVersion *
fuse_version_open_latest(Relation rel, Snapshot snapshot)
{
	MemoryContext caller = CurrentMemoryContext;
	FuseTableVersion *version = create_version(rel, FUSE_SEE_LATEST, snapshot, NULL);

	version->deleted->horizon = fuse_horizon(rel);
	if (version->storage != 0)
		fill_version(version, fuse_table_floor(rel), 0, PG_INT64_MAX);
	MemoryContextSwitchTo(caller);
	return version;
}

FuseTableVersion *
fuse_version_open_deletions(Relation rel, Snapshot snapshot, FuseXid horizon,
							const FusePoint *bound)
{
	MemoryContext caller = CurrentMemoryContext;
	FuseTableVersion *version = create_version(rel, FUSE_SEE_LATEST, snapshot, NULL);

	version->deleted->horizon = horizon;
	version->deleted->bound = bound;
	find_deleted_ranges(version, 0, PG_INT64_MAX);
	MemoryContextSwitchTo(caller);
	return version;
}

void
fuse_version_close(FuseTableVersion *version)
{
	MemoryContextDelete(version->context);
}
