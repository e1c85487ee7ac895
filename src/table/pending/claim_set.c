/*
 * claim_set.c
 *		This backend's own record of its fresh claims.
 *
 * Shared memory has only a bit for each claim.  The set that goes with a slot has the rest, a
 * command id and a successor for each position, in the form of the deletion entry that it will
 * become.  Our own reads find our claims here. table/write/README.md has the protocol.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "utils/memutils.h"

#include "table/pending/claim_set.h"
#include "table/pending/preview.h"
#include "table/table.h"

/* The most marks that a backend keeps in memory: 64 MB of them. */
#define MAX_MARKS (4 * 1024 * 1024)

/*
 * A set this small and this thinly spread becomes an entry for each position.  As one entry it
 * would be found, and read, by every search for a position in between.
 */
#define SPARSE_MARKS 4
#define SPARSE_SPAN 512

/* A subtransaction keeps this many slots from one statement to the next. */
#define IDLE_SLOTS 16

typedef struct ClaimRange
{
	int64 range;
	FuseClaimSet *first;
	char status;
} ClaimRange;

#define SH_PREFIX claim_ranges
#define SH_ELEMENT_TYPE ClaimRange
#define SH_KEY_TYPE int64
#define SH_KEY range
#define SH_HASH_KEY(table, key) murmurhash32((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* The capacity of all sets. */
static int64 marks_allocated;

FuseClaimSet *
fuse_claim_sets_in(FusePending *pending, int64 range)
{
	ClaimRange *entry =
		pending->claim_ranges != NULL ? claim_ranges_lookup(pending->claim_ranges, range) : NULL;

	return entry != NULL ? entry->first : NULL;
}

static FuseClaimSet *
find_set(FusePending *pending, int64 range, FuseClaimMode mode, SubTransactionId owner)
{
	FuseClaimSet *set = fuse_claim_sets_in(pending, range);

	while (set != NULL && (set->claims.mode != mode || set->owner != owner))
		set = set->same_range;
	return set;
}

static FuseClaimSet *
create_set(FusePending *pending, int64 range, FuseClaimMode mode, bool spare)
{
	FuseClaimSet *set = MemoryContextAllocZero(TopTransactionContext, sizeof(FuseClaimSet));
	ClaimRange *entry;
	bool found;

	if (pending->claim_ranges == NULL)
		pending->claim_ranges = claim_ranges_create(TopTransactionContext, 4, NULL);
	entry = claim_ranges_insert(pending->claim_ranges, range, &found);
	if (!found)
		entry->first = NULL;

	/* The slot comes last, so that no error can lose it. */
	set->slot = fuse_claim_slot_take(pending->storage, range, mode, spare);
	if (set->slot == NULL)
	{
		pfree(set);
		return NULL;
	}

	set->owner = GetCurrentSubTransactionId();
	set->spare = spare;
	set->claims.range = range;
	set->claims.mode = mode;
	set->same_range = entry->first;
	entry->first = set;
	dlist_push_tail(&pending->claim_sets, &set->link);
	return set;
}

/* Returns false, if the flags allow it, when memory has run out. */
static bool
reserve_marks(FuseClaimSet *set, int count, int flags)
{
	int capacity = Max(pg_nextpower2_32(Max(count, 1)), 4);
	FuseMark *marks;

	if (count <= set->capacity)
		return true;

	marks = MemoryContextAllocExtended(TopTransactionContext, capacity * sizeof(FuseMark), flags);
	if (marks == NULL)
		return false;
	if (set->capacity > 0)
	{
		memcpy(marks, set->claims.marks, set->claims.count * sizeof(FuseMark));
		pfree(set->claims.marks);
	}
	marks_allocated += capacity - set->capacity;
	set->claims.marks = marks;
	set->capacity = capacity;
	return true;
}

FuseClaimSet *
fuse_claim_set_for(FusePending *pending, FusePosition position, FuseClaimMode mode, bool spare)
{
	int64 range = FUSE_RANGE_OF(position);
	FuseClaimSet *set = find_set(pending, range, mode, GetCurrentSubTransactionId());

	if (!spare && marks_allocated > MAX_MARKS &&
		(set == NULL || set->claims.count == set->capacity))
		return NULL;
	if (set == NULL)
		set = create_set(pending, range, mode, spare);
	if (set != NULL && mode != FUSE_CLAIM_RESERVATION)
		reserve_marks(set, Min(set->claims.count + 1, FUSE_RANGE_SIZE), 0);
	return set;
}

void
fuse_claim_set_add(FuseClaimSet *set, FusePosition position, CommandId cid, FusePosition successor)
{
	FuseDeletion *claims = &set->claims;
	int offset = FUSE_RANGE_OFFSET(position);
	int i = fuse_deletion_search(claims, offset);

	if (i < claims->count && claims->marks[i].offset == offset)
		return;

	Assert(claims->count < set->capacity);
	if (i < claims->count)
		memmove(&claims->marks[i + 1], &claims->marks[i], (claims->count - i) * sizeof(FuseMark));
	claims->marks[i] = (FuseMark){successor, cid, offset};
	claims->count++;
}

FuseClaimSet *
fuse_claim_set_for_all(FusePending *pending, const FuseDeletion *claims)
{
	FuseClaimSet *set =
		fuse_claim_set_for(pending, FUSE_RANGE_START(claims->range), claims->mode, false);

	if (set != NULL)
		reserve_marks(set, set->claims.count + claims->count, 0);
	return set;
}

/* Merges from the end, so that no mark moves twice. */
static void
merge_marks(FuseDeletion *into, const FuseDeletion *claims)
{
	FuseDeletion rest = *into;
	FuseMark *end = into->marks + into->count + claims->count;
	FuseMark *merged = end;

	for (const FuseMark *mark = claims->marks + claims->count; mark-- > claims->marks;)
	{
		int place = fuse_deletion_search(&rest, mark->offset);
		int later = rest.count - place;

		merged = memmove(merged - later, rest.marks + place, later * sizeof(FuseMark));
		rest.count = place;
		if (later == 0 || merged->offset != mark->offset)
			*--merged = *mark;
	}

	/* Marks that were there already have left a gap. */
	if (merged > rest.marks + rest.count)
		memmove(rest.marks + rest.count, merged, (end - merged) * sizeof(FuseMark));
	into->count = rest.count + (int) (end - merged);
}

void
fuse_claim_set_add_all(FuseClaimSet *set, const FuseDeletion *claims)
{
	FuseDeletion *into = &set->claims;

	Assert(into->count + claims->count <= set->capacity);
	if (fuse_deletion_search(into, claims->marks[0].offset) < into->count)
		merge_marks(into, claims);
	else
	{
		memcpy(into->marks + into->count, claims->marks, claims->count * sizeof(FuseMark));
		into->count += claims->count;
	}
}

/* Frees a set whose slot is gone. */
static void
forget_set(FusePending *pending, FuseClaimSet *set)
{
	ClaimRange *entry = claim_ranges_lookup(pending->claim_ranges, set->claims.range);
	FuseClaimSet **link = &entry->first;

	while (*link != set)
		link = &(*link)->same_range;
	*link = set->same_range;
	if (entry->first == NULL)
		claim_ranges_delete_item(pending->claim_ranges, entry);

	dlist_delete(&set->link);
	marks_allocated -= set->capacity;
	if (set->capacity > 0)
		pfree(set->claims.marks);
	pfree(set);
}

static void
add_entries(FusePending *pending, FuseDeletion part, bool truncated)
{
	int total = part.count;

	if (total <= SPARSE_MARKS && total > 0 &&
		part.marks[total - 1].offset - part.marks[0].offset >= SPARSE_SPAN)
		part.count = 1;

	for (int done = 0; done < total; done += part.count, part.marks += part.count)
	{
		FuseEntry entry = {.storage = pending->storage,
						   .added_by =
							   FUSE_CLAIM_DELETES(part.mode) ? FUSE_CAUSE_WRITE : FUSE_CAUSE_LOCK};

		if (truncated)
			fuse_table_retire_late(&entry);
		fuse_deletion_add(&entry, &part);
	}
}

/*
 * How many of the marks are on rows that a committed child has truncated since.  Locks don't count:
 * one below the floor may be on the id of a row that FLASHBACK has put back.
 */
static int
count_truncated(Relation rel, const FuseDeletion *claims)
{
	FusePosition floor;

	if (!FUSE_CLAIM_DELETES(claims->mode))
		return 0;
	floor = fuse_table_floor(rel) - FUSE_RANGE_START(claims->range);
	return fuse_deletion_search(claims, Min(Max(floor, 0), FUSE_RANGE_SIZE));
}

void
fuse_claim_set_register(FusePending *pending, Relation rel, FuseClaimSet *set)
{
	FuseDeletion part = set->claims;

	Assert(set->owner == GetCurrentSubTransactionId());

	/* A reservation is never stored, and ends only after its rows have left the buffer. */
	Assert(part.mode != FUSE_CLAIM_RESERVATION || (part.count == 0 && pending->open.count == 0));

	if (part.count > 0)
	{
		part.count = count_truncated(rel, &part);
		add_entries(pending, part, true);
		part.marks += part.count;
		part.count = set->claims.count - part.count;
		add_entries(pending, part, false);
	}
	fuse_claim_slot_release(set->slot);
	forget_set(pending, set);
}

bool
fuse_claim_sets_register(FusePending *pending, Relation rel, bool locks)
{
	SubTransactionId subxact = GetCurrentSubTransactionId();
	bool deleted = false;
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &pending->claim_sets)
	{
		FuseClaimSet *set = dlist_container(FuseClaimSet, link, iter.cur);
		bool deletes = FUSE_CLAIM_DELETES(set->claims.mode);

		if (set->owner == subxact && (locks || deletes || set->claims.count == 0))
		{
			deleted |= deletes && set->claims.count > 0;
			fuse_claim_set_register(pending, rel, set);
		}
	}
	fuse_previews_drop(pending, subxact);
	return deleted;
}

bool
fuse_claim_sets_have_deletions(FusePending *pending)
{
	dlist_iter iter;

	dlist_foreach(iter, &pending->claim_sets)
	{
		FuseClaimSet *set = dlist_container(FuseClaimSet, link, iter.cur);

		if (FUSE_CLAIM_DELETES(set->claims.mode) && set->claims.count > 0)
			return true;
	}
	return false;
}

/*
 * The slots of outer subtransactions can't be given back.  Were they to count, a client that sets a
 * savepoint before each statement would make entries for each.
 */
bool
fuse_claim_sets_hold_much(void)
{
	SubTransactionId subxact = GetCurrentSubTransactionId();
	int own = 0;
	dlist_iter table;
	dlist_iter set;

	if (fuse_claim_slots_held() <= IDLE_SLOTS)
		return false;
	dlist_reverse_foreach(table, &fuse_pendings_by_use)
	{
		FusePending *pending = dlist_container(FusePending, use_link, table.cur);

		if (pending->used_by < subxact)
			break;
		dlist_reverse_foreach(set, &pending->claim_sets)
		{
			if (dlist_container(FuseClaimSet, link, set.cur)->owner != subxact)
				break;
			own++;
		}
	}
	return own > IDLE_SLOTS || fuse_claim_slots_are_scarce();
}

void
fuse_claim_sets_hand_up(FusePending *pending, SubTransactionId child, SubTransactionId parent)
{
	dlist_node *link = pending->claim_sets.head.prev;

	while (link != &pending->claim_sets.head)
	{
		FuseClaimSet *set = dlist_container(FuseClaimSet, link, link);
		const FuseDeletion *claims = &set->claims;
		FuseClaimSet *heir;

		link = link->prev;
		if (set->owner < child)
			break;
		if (parent == InvalidSubTransactionId)
		{
			fuse_claim_slot_release(set->slot);
			forget_set(pending, set);
			continue;
		}

		/* This is no place for an error.  Short of memory, the parent just has two sets. */
		heir = find_set(pending, claims->range, claims->mode, parent);
		if (heir == NULL ||
			!reserve_marks(heir, heir->claims.count + claims->count, MCXT_ALLOC_NO_OOM))
		{
			set->owner = parent;
			continue;
		}
		for (int i = 0; i < claims->count; i++)
			fuse_claim_set_add(heir, claims->marks[i].offset, claims->marks[i].cid,
							   claims->marks[i].successor);
		fuse_claim_slot_merge(heir->slot, set->slot);
		forget_set(pending, set);
	}
	if (parent == InvalidSubTransactionId)
		fuse_previews_drop(pending, child);
}

const FuseMark *
fuse_pending_deletion(FuseStorageId storage, FusePosition position)
{
	FusePending *pending = fuse_pending_find(storage);
	const FuseMark *mark = NULL;

	if (pending == NULL)
		return NULL;
	for (FuseClaimSet *set = fuse_claim_sets_in(pending, FUSE_RANGE_OF(position));
		 set != NULL && mark == NULL; set = set->same_range)
	{
		if (FUSE_CLAIM_DELETES(set->claims.mode))
			mark = fuse_deletion_find(&set->claims, position);
	}
	return mark;
}
