/*
 * locate.c
 *		Finding one position: the block that stores it, and the claims on it.
 *
 * A search of the manifests takes some microseconds, which is fine for one row and too slow for an
 * UPDATE of millions.  So we remember the blocks of the latest rows, for one "epoch": a stretch in
 * which the snapshots that we are given see the same transactions.  Claims are looked for only if the
 * range's summary has the position's bit (manifest/claim_summary.c) and its fate is unknown (fate.c).
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/datum.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "table/block/cache.h"
#include "table/manifest/claim_summary.h"
#include "table/pending/buffer.h"
#include "table/pending/claim_set.h"
#include "table/read/entry_cache.h"
#include "table/read/fate.h"
#include "table/read/locate.h"
#include "table/read/position_filter.h"
#include "table/table.h"

#define RECENT_BLOCKS 16

typedef struct RecentBlock
{
	MemoryContext context; /* has the reader */
	Relation rel;		   /* NULL unless it can serve other lookups */
	FuseStorageId storage;
	const FuseSegment *segment;
	const FuseBlock *block;
	FuseBlockReader *reader;
} RecentBlock;

static bool invalidated;
static MemoryContext epoch_context;
static SnapshotData epoch_snapshot; /* only its bounds, its counts and xip */
static FusePoint *epoch_point;

static RecentBlock recent[RECENT_BLOCKS];
static int recent_count;
static int latest_recent;

void
fuse_locate_forget(void)
{
	if (epoch_point == NULL)
		return;
	epoch_point = NULL;
	recent_count = latest_recent = 0;
	invalidated = false;
	MemoryContextReset(epoch_context);
}

/* Readers point into the relation's cache entry.  One may be in use now, so just take note. */
static void
note_invalidation(Datum arg, Oid relid)
{
	invalidated = true;
}

/*
 * Whether a snapshot sees the same transactions as the epoch's.  For one xmax the set of running
 * transactions only shrinks, so on a standby, which has it in subxip, its size is enough.  A
 * primary lists a transaction twice while it is being prepared, so there we compare the lists.
 */
static bool
is_in_epoch(Snapshot snapshot)
{
	return epoch_point != NULL && snapshot->xmax == epoch_snapshot.xmax &&
		   snapshot->xmin == epoch_snapshot.xmin && snapshot->xcnt == epoch_snapshot.xcnt &&
		   snapshot->subxcnt == epoch_snapshot.subxcnt &&
		   (snapshot->xcnt == 0 ||
			memcmp(snapshot->xip, epoch_snapshot.xip, snapshot->xcnt * sizeof(TransactionId)) == 0);
}

static void
begin_epoch(Snapshot snapshot)
{
	MemoryContext caller;

	if (epoch_context == NULL)
	{
		epoch_context =
			AllocSetContextCreate(TopMemoryContext, "fuse row lookups", ALLOCSET_DEFAULT_SIZES);
		CacheRegisterRelcacheCallback(note_invalidation, (Datum) 0);
	}
	fuse_locate_forget();
	invalidated = false;

	caller = MemoryContextSwitchTo(epoch_context);
	epoch_snapshot = *snapshot;
	epoch_snapshot.xip = palloc(snapshot->xcnt * sizeof(TransactionId));
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		epoch_snapshot.xip[i] = snapshot->xip[i];
	epoch_point = fuse_point_from_snapshot(snapshot);
	MemoryContextSwitchTo(caller);
}

static FuseSight
sight_of(Snapshot snapshot)
{
	FuseSight sight = {snapshot != NULL ? FUSE_SEE_SNAPSHOT : FUSE_SEE_LATEST,
					   snapshot != NULL ? snapshot : fuse_any_snapshot()};

	/* We don't register it, and any catalog lookup could overwrite a static one. */
	Assert(snapshot != NULL || sight.snapshot->copied);

	if (!is_in_epoch(sight.snapshot))
		begin_epoch(sight.snapshot);
	epoch_point->cut_xid = fuse_current_xid();
	epoch_point->cut_cid = snapshot != NULL ? snapshot->curcid : InvalidCommandId;
	sight.point = epoch_point;
	return sight;
}

/* One call of fuse_locate(). */
typedef struct Lookup
{
	Relation rel;
	FuseStorageId storage;
	FuseLocation *location;
	bool found;
} Lookup;

/* False if we can tell, without opening the block, that it lacks the position. */
static bool
may_hold(Relation rel, const FuseBlock *block, FusePosition position)
{
	if (position < block->first_position || position > block->last_position)
		return false;
	if (fuse_block_is_scattered(block))
		return fuse_position_filter_test(rel, block, position);
	for (int i = 0; i < block->run_count; i++)
	{
		if (position < block->runs[i].first + block->runs[i].count)
			return position >= block->runs[i].first;
	}
	return true;
}

/* Looks for the position in a block that is open. */
static bool
try_recent(Lookup *lookup, int index)
{
	const RecentBlock *block = &recent[index];
	const FuseEntry *entry = &block->segment->entry;
	FuseLocation *location = lookup->location;
	bool written = entry->added_by == FUSE_CAUSE_WRITE;

	if (!may_hold(lookup->rel, block->block, location->position) ||
		(location->row = fuse_block_find(block->reader, location->position)) < 0)
		return false;

	location->reader = block->reader;
	location->xid = written ? entry->added : 0;
	location->cid =
		written ? fuse_segment_command(block->segment, location->position) : FirstCommandId;
	latest_recent = index;
	return lookup->found = true;
}

static bool
search_recent(Lookup *lookup)
{
	for (int i = 0; i < recent_count; i++)
	{
		int index = (latest_recent + recent_count - i) % recent_count;

		if (recent[index].rel == lookup->rel && recent[index].storage == lookup->storage &&
			try_recent(lookup, index))
			return true;
	}
	return false;
}

/* Opens a block in the place of an old one, and pins the arena, if any, for as long. */
static int
open_recent(Lookup *lookup, const FuseSegment *segment, const FuseBlock *block, FuseArena *arena)
{
	static int victim;
	int index = recent_count;
	MemoryContext caller;

	if (recent_count < RECENT_BLOCKS)
	{
		recent[index] = (RecentBlock){
			AllocSetContextCreate(epoch_context, "fuse recent block", ALLOCSET_SMALL_SIZES)};
		recent_count++;
	}
	else
	{
		/* In turn, but sparing the block that was used last. */
		do
			victim = (victim + 1) % RECENT_BLOCKS;
		while (victim == latest_recent);
		index = victim;
		recent[index].rel = NULL;
		MemoryContextReset(recent[index].context);
	}

	caller = MemoryContextSwitchTo(recent[index].context);
	if (arena != NULL)
		fuse_arena_pin(arena);
	recent[index].storage = lookup->storage;
	recent[index].segment = segment;
	recent[index].block = block;
	recent[index].reader = fuse_block_open(lookup->rel, block);
	MemoryContextSwitchTo(caller);
	return index;
}

static bool
search_segment(Lookup *lookup, const FuseSegment *segment, FuseArena *arena, bool reusable)
{
	for (int i = 0; i < segment->entry.block_count && !lookup->found; i++)
	{
		int index;

		if (!may_hold(lookup->rel, &segment->blocks[i], lookup->location->position))
			continue;
		index = open_recent(lookup, segment, &segment->blocks[i], arena);
		try_recent(lookup, index);
		if (reusable)
			recent[index].rel = lookup->rel;
	}
	return lookup->found;
}

static bool
search_sealed(Lookup *lookup, FusePending *pending)
{
	dlist_iter iter;

	dlist_reverse_foreach(iter, &pending->sealed)
	{
		FuseSealedBlock *sealed = dlist_container(FuseSealedBlock, link, iter.cur);

		if (search_segment(lookup, &sealed->segment, sealed->arena, true))
			return true;
	}
	return false;
}

static bool
visit_segment(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	Lookup *lookup = arg;

	/*
	 * A running writer's entry, a retired one and our own compaction's can leave our sight within
	 * an epoch, so their blocks must be found anew each time.
	 */
	bool reusable = !TransactionIdIsValid(entry->in_flight) && entry->retired == 0 &&
					!(entry->added_by != FUSE_CAUSE_WRITE && entry->added == epoch_point->cut_xid);

	if (!search_segment(lookup, fuse_cached_segment(entry, row), NULL, reusable))
		return true;
	lookup->location->in_flight = entry->in_flight;
	return false;
}

bool
fuse_locate(Relation rel, FusePosition position, Snapshot snapshot, FuseLocation *location)
{
	Lookup lookup = {rel, fuse_table_storage(rel), location};
	FusePending *pending = fuse_pending_find(lookup.storage);
	FuseSight sight;

	*location = (FuseLocation){.position = position};
	if (lookup.storage == 0 || position < fuse_table_floor(rel))
		return false;

	if (pending != NULL && (location->open_row = fuse_buffer_find(pending, position)) != NULL)
	{
		location->xid = fuse_current_xid();
		location->cid = fuse_row_command(location->open_row);
		return snapshot == NULL || location->cid < snapshot->curcid;
	}

	if (fuse_entry_cache_is_full())
	{
		fuse_locate_forget();
		fuse_entry_cache_clear();
	}
	if (invalidated)
		fuse_locate_forget();

	sight = sight_of(snapshot);
	if (!search_recent(&lookup) && !(pending != NULL && search_sealed(&lookup, pending)))
		fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, lookup.storage, &sight, position, position,
							 visit_segment, &lookup);

	return lookup.found && (snapshot == NULL || location->xid == 0 ||
							fuse_point_sees(sight.point, location->xid, location->cid));
}

FusePosition
fuse_location_row_id(const FuseLocation *location)
{
	return location->open_row != NULL ? location->open_row->row_id
									  : fuse_block_row_id(location->reader, location->row);
}

void
fuse_location_fetch(Relation rel, const FuseLocation *location, const Bitmapset *wanted,
					Datum *values, bool *isnull)
{
	const FuseRow *row = location->open_row;
	HeapTupleData tuple;

	if (row == NULL)
	{
		fuse_block_fetch(location->reader, location->row, wanted, values, isnull);
		return;
	}

	tuple.t_len = row->len;
	tuple.t_data = memcpy(palloc(row->len), row->tuple, row->len);
	heap_deform_tuple(&tuple, RelationGetDescr(rel), values, isnull);
}

/* One call of fuse_locate_claims(). */
typedef struct ClaimLookup
{
	FusePosition position;
	const FuseSight *sight;
	int conflicts;
	bool wants_locks; /* or else the search ends at the deletion */
	FuseClaims *claims;
} ClaimLookup;

static void
note_claim(ClaimLookup *lookup, const FuseEntry *entry, const FuseDeletion *deletion)
{
	const FuseMark *mark = fuse_deletion_find(deletion, lookup->position);
	FuseClaims *claims = lookup->claims;
	bool merged = entry->added_by == FUSE_CAUSE_COMPACTION;

	if (mark == NULL || (lookup->sight->kind != FUSE_SEE_LATEST && !merged &&
						 !fuse_point_sees(lookup->sight->point, entry->added, mark->cid)))
		return;

	if (entry->added == lookup->sight->point->cut_xid && !merged)
		claims->own_modes |= FUSE_MODE_BIT(deletion->mode);
	if (TransactionIdIsValid(entry->in_flight) &&
		(lookup->conflicts & FUSE_MODE_BIT(deletion->mode)) != 0)
		claims->blocker = entry->in_flight;

	if (FUSE_CLAIM_DELETES(deletion->mode))
	{
		claims->deleter = entry->added;
		claims->in_flight = entry->in_flight;
		claims->merged = merged;
		claims->mode = deletion->mode;
		claims->mark = *mark;
	}
}

static bool
visit_deletion(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	ClaimLookup *lookup = arg;
	bool is_running = TransactionIdIsValid(entry->in_flight);
	const FuseDeletion *deletion;

	/* A lock ends with its transaction, though its entry stays until vacuum. */
	if (entry->added_by == FUSE_CAUSE_LOCK && !is_running &&
		entry->added != lookup->sight->point->cut_xid)
		return true;

	deletion = fuse_cached_deletion(entry, row);
	note_claim(lookup, entry, deletion);
	if (FUSE_CLAIM_DELETES(deletion->mode) && !is_running)
		fuse_fate_note_deletion(entry, deletion, lookup->position);
	return lookup->wants_locks || lookup->claims->deleter == 0;
}

/* The claims in the entries of a range. */
typedef struct RangeClaims
{
	FuseRangeBitmap claimed;
	bool has_locks;
} RangeClaims;

static bool
summarize_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	RangeClaims *range = arg;

	range->has_locks |= entry->added_by == FUSE_CAUSE_LOCK;
	if (entry->row_count > entry->last_position - entry->first_position ||
		!fuse_entry_has_payload(row))
	{
		for (FusePosition p = entry->first_position; p <= entry->last_position; p++)
			fuse_range_set(&range->claimed, FUSE_RANGE_OFFSET(p));
	}
	else
	{
		bytea *payload = fuse_entry_payload(row);

		fuse_deletion_mark(entry, payload, InvalidCommandId, &range->claimed);
		pfree(payload);
	}
	return true;
}

/* Asks the summary of the position's range, and makes that if it is due. */
static FuseClaimed
ask_summary(FuseStorageId storage, FusePosition position, Snapshot snapshot)
{
	uint64 ticket;
	FuseClaimed claimed = fuse_claim_summary_test(storage, position, snapshot, &ticket);

	if (ticket != 0)
	{
		int64 range = FUSE_RANGE_OF(position);
		RangeClaims found = {0};

		fuse_manifest_search(FUSE_MANIFEST_DELETIONS, storage, NULL, FUSE_RANGE_START(range),
							 FUSE_RANGE_START(range + 1) - 1, summarize_entry, &found);
		fuse_claim_summary_fill(storage, range, ticket, &found.claimed, found.has_locks);
	}
	return claimed;
}

/* Notes the position's deletion, if its fate is known. */
static bool
recall_deletion(ClaimLookup *lookup, FuseStorageId storage)
{
	const FuseFate *fate = fuse_fate_of(storage, lookup->position);
	FuseMark mark;

	if (fate == NULL || fate->deleter == 0)
		return false;
	mark = fate->mark;
	note_claim(lookup,
			   &(FuseEntry){.added = fate->deleter,
							.added_by = fate->merged ? FUSE_CAUSE_COMPACTION : FUSE_CAUSE_WRITE},
			   &(FuseDeletion){FUSE_RANGE_OF(lookup->position), fate->mode, 1, &mark});
	return true;
}

void
fuse_locate_claims(FuseStorageId storage, FusePosition position, Snapshot snapshot, int conflicts,
				   FuseClaims *claims)
{
	FusePending *pending = fuse_pending_find(storage);
	FuseSight sight = sight_of(snapshot);
	ClaimLookup lookup = {position, &sight, conflicts, false, claims};
	FuseClaimed claimed;

	memset(claims, 0, sizeof(*claims));
	if (pending != NULL)
	{
		FuseEntry own = {.added = sight.point->cut_xid, .added_by = FUSE_CAUSE_WRITE};

		for (FuseClaimSet *set = fuse_claim_sets_in(pending, FUSE_RANGE_OF(position)); set != NULL;
			 set = set->same_range)
			note_claim(&lookup, &own, &set->claims);
	}

	claimed = ask_summary(storage, position, snapshot);
	lookup.wants_locks = conflicts != 0 && claimed == FUSE_MAYBE_CLAIMED;
	if (claimed != FUSE_UNCLAIMED && (lookup.wants_locks || !recall_deletion(&lookup, storage)))
		fuse_manifest_search(FUSE_MANIFEST_DELETIONS, storage, &sight, position, position,
							 visit_deletion, &lookup);
}

bool
fuse_snapshot_sees(Snapshot snapshot, FuseXid xid, CommandId cid)
{
	return fuse_point_sees(sight_of(snapshot).point, xid, cid);
}

bool
fuse_snapshot_sees_all(Snapshot snapshot, FuseXid first, FuseXid last)
{
	const FusePoint *point = sight_of(snapshot).point;

	for (int i = 0; i < point->nunseen && point->unseen[i] <= last; i++)
	{
		if (point->unseen[i] >= first)
			return false;
	}
	return last < point->xmax;
}
