/*
 * claim_batch.c
 *		Takes a claimant's three steps for a batch of rows, a range at a time.
 *
 * The batch is divided into parts, one for each range and mode.  What the manifest holds against a part is a
 * bitmap, which stays true for as long as the range's stamp stays the same, and so mostly serves several
 * batches.  The bits of all parts are then set under one LWLock, or none is.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "table/pending/buffer.h"
#include "table/pending/claim_set.h"
#include "table/table.h"
#include "table/write/claim.h"
#include "table/write/claim_batch.h"
#include "table/write/flush.h"

/* Each row may need a guard besides. */
#define MAX_MARKS (2 * FUSE_BATCH_ROWS)

/* The most searches that are remembered: 8 MB of them. */
#define MAX_SEARCHES 4096

typedef struct Wanted
{
	FusePosition position;
	FusePosition successor; /* counted from 1, until the claim is granted */
} Wanted;

#define ST_SORT sort_wanted
#define ST_ELEMENT_TYPE Wanted
#define ST_COMPARE(a, b) (((a)->position > (b)->position) - ((a)->position < (b)->position))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

typedef struct SearchKey
{
	int64 range;
	int64 conflicts;
} SearchKey;

/* What a search of the manifest has found. */
typedef struct Search
{
	SearchKey key;
	uint64 stamp;
	bool found_any;
	FuseRangeBitmap taken;
} Search;

struct FuseClaimer
{
	Relation rel;
	CommandId cid;
	MemoryContext scratch;
	HTAB *searches;

	/* The parts of the present batch. */
	int count;
	FuseDeletion parts[MAX_MARKS];
	FuseClaimSet *sets[MAX_MARKS];
	FuseRangeRequest requests[MAX_MARKS];
	FuseMark marks[MAX_MARKS];
	int nmarks;
	Wanted wanted[FUSE_BATCH_ROWS];
};

FuseClaimer *
fuse_claimer_create(Relation rel, CommandId cid)
{
	FuseClaimer *claimer = palloc(sizeof(FuseClaimer));

	claimer->rel = rel;
	claimer->cid = cid;
	claimer->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse claims", ALLOCSET_DEFAULT_SIZES);
	claimer->searches = NULL;
	return claimer;
}

/* ---- Parts ---- */

/* Makes parts of so many wanted positions.  False if one is there twice. */
static bool
add_parts(FuseClaimer *claimer, FuseClaimMode mode, int count)
{
	const Wanted *wanted = claimer->wanted;
	FuseMark *marks = claimer->marks + claimer->nmarks;

	sort_wanted(claimer->wanted, count);
	for (int first = 0, end = 0; first < count; first = end)
	{
		int64 range = FUSE_RANGE_OF(wanted[first].position);

		for (; end < count && FUSE_RANGE_OF(wanted[end].position) == range; end++)
		{
			if (end > 0 && wanted[end].position == wanted[end - 1].position)
				return false;
			marks[end] = (FuseMark){wanted[end].successor, claimer->cid,
									FUSE_RANGE_OFFSET(wanted[end].position)};
		}
		claimer->parts[claimer->count++] = (FuseDeletion){range, mode, end - first, marks + first};
	}
	claimer->nmarks += count;
	return true;
}

static bool
add_versions(FuseClaimer *claimer, const FuseOldVersions *versions, FuseClaimMode mode)
{
	for (int i = 0; i < versions->count; i++)
		claimer->wanted[i] =
			(Wanted){versions->positions[i], mode == FUSE_CLAIM_UPDATE ? i + 1 : FUSE_NO_SUCCESSOR};
	return add_parts(claimer, mode, versions->count);
}

static bool
add_guards(FuseClaimer *claimer, const FuseOldVersions *deleted)
{
	int count = 0;

	for (int i = 0; i < deleted->count; i++)
	{
		if (deleted->row_ids[i] != deleted->positions[i])
			claimer->wanted[count++] = (Wanted){deleted->row_ids[i], FUSE_NO_SUCCESSOR};
	}
	return add_parts(claimer, FUSE_CLAIM_KEY_GUARD, count);
}

static bool
have_common_position(const FuseDeletion *part, const FuseDeletion *other)
{
	if (other->count == 0 || other->marks[other->count - 1].offset < part->marks[0].offset)
		return false;
	for (int i = 0; i < part->count; i++)
	{
		if (fuse_deletion_find(other, FUSE_RANGE_START(part->range) + part->marks[i].offset))
			return true;
	}
	return false;
}

/* Whether a part has a version that we have deleted before, or that another part deletes too. */
static bool
deletes_again(const FuseClaimer *claimer, FusePending *pending, const FuseDeletion *part)
{
	if (!FUSE_CLAIM_DELETES(part->mode))
		return false;
	for (const FuseClaimSet *set = fuse_claim_sets_in(pending, part->range); set != NULL;
		 set = set->same_range)
	{
		if (FUSE_CLAIM_DELETES(set->claims.mode) && have_common_position(part, &set->claims))
			return true;
	}
	for (const FuseDeletion *other = claimer->parts;
		 part->mode == FUSE_CLAIM_UPDATE && other->mode == FUSE_CLAIM_DELETE; other++)
	{
		if (other->range == part->range && have_common_position(part, other))
			return true;
	}
	return false;
}

/* ---- The manifest ---- */

/* A deletion counts whoever has made it, and a lock only while another holds it. */
static bool
note_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	Search *search = arg;
	bool is_lock = entry->added_by == FUSE_CAUSE_LOCK;
	FuseDeletion locks = {0};
	bytea *payload;

	if (is_lock ? !TransactionIdIsValid(entry->in_flight)
				: (search->key.conflicts & FUSE_MODES_DELETING) == 0)
		return true;

	payload = fuse_entry_payload(row);
	if (is_lock)
	{
		fuse_deletion_decode(entry, payload, &locks);
		pfree(locks.marks);
	}
	if (!is_lock || (search->key.conflicts & FUSE_MODE_BIT(locks.mode)) != 0)
	{
		fuse_deletion_mark(entry, payload, InvalidCommandId, &search->taken);
		search->found_any = true;
	}
	pfree(payload);
	return true;
}

static void
make_room_for_search(FuseClaimer *claimer)
{
	HASHCTL control = {.keysize = sizeof(SearchKey),
					   .entrysize = sizeof(Search),
					   .hcxt = GetMemoryChunkContext(claimer)};

	if (claimer->searches != NULL && hash_get_num_entries(claimer->searches) < MAX_SEARCHES)
		return;
	hash_destroy(claimer->searches);
	claimer->searches =
		hash_create("fuse claimed ranges", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* The first two steps.  The result lasts until the next call. */
static const Search *
search_manifest(FuseClaimer *claimer, FuseStorageId storage, const FuseDeletion *part)
{
	SearchKey key = {part->range, fuse_claim_conflicts(part->mode)};
	FusePosition start = FUSE_RANGE_START(part->range);
	uint64 stamp = fuse_claim_stamp(storage, start);
	Search *search;
	FuseSight sight;
	bool is_known;

	make_room_for_search(claimer);
	search = hash_search(claimer->searches, &key, HASH_ENTER, &is_known);
	if (is_known && search->stamp == stamp)
		return search;

	*search = (Search){key, stamp};
	fuse_sight_begin(&sight, NULL);
	fuse_manifest_search(FUSE_MANIFEST_DELETIONS, storage, &sight, start,
						 start + FUSE_RANGE_SIZE - 1, note_entry, search);
	fuse_sight_end(&sight);
	return search;
}

/* ---- Claiming ---- */

static bool
find_sets(FuseClaimer *claimer, FusePending *pending)
{
	for (int i = 0; i < claimer->count; i++)
	{
		if ((claimer->sets[i] = fuse_claim_set_for_all(pending, &claimer->parts[i])) == NULL)
			return false;
	}
	return true;
}

static FuseClaimOutcome
try_to_claim(FuseClaimer *claimer, FusePending *pending)
{
	for (int i = 0; i < claimer->count; i++)
	{
		const FuseDeletion *part = &claimer->parts[i];
		const Search *search = search_manifest(claimer, pending->storage, part);

		CHECK_FOR_INTERRUPTS();
		if ((search->found_any && fuse_deletion_meets(part, &search->taken)) ||
			deletes_again(claimer, pending, part))
			return FUSE_CLAIM_HELD;
		claimer->requests[i] = (FuseRangeRequest){claimer->sets[i]->slot, part,
												  (int) search->key.conflicts, search->stamp};
	}
	return fuse_claim_acquire_ranges(claimer->requests, claimer->count);
}

/* Single rows can get by with the spare slots, so a batch that finds no others is refused. */
static bool
claim_parts(FuseClaimer *claimer, FusePending *pending)
{
	FuseClaimOutcome outcome;

	if (!find_sets(claimer, pending))
	{
		fuse_pending_spill();
		if (!find_sets(claimer, pending))
			return false;
	}
	do
		outcome = try_to_claim(claimer, pending);
	while (outcome == FUSE_CLAIM_STALE);
	return outcome == FUSE_CLAIM_GRANTED;
}

static void
note_claimed(FusePending *pending, Relation rel, const FuseOldVersions *versions,
			 FuseOperation operation)
{
	if (versions->count > 0)
		fuse_pending_note(pending, operation);
	for (int i = 0; IsolationIsSerializable() && i < versions->count; i++)
	{
		ItemPointerData tid;

		fuse_position_to_tid(versions->positions[i], &tid);
		CheckForSerializableConflictIn(rel, &tid, ItemPointerGetBlockNumber(&tid));
	}
}

bool
fuse_claim_batch(FuseClaimer *claimer, const FuseOldVersions *deleted,
				 const FuseOldVersions *updated, FusePosition *successor)
{
	MemoryContext caller = MemoryContextSwitchTo(claimer->scratch);
	FusePending *pending = fuse_pending_get(claimer->rel);
	bool granted;

	Assert(deleted->count + updated->count > 0 &&
		   deleted->count + updated->count <= FUSE_BATCH_ROWS);
	claimer->count = claimer->nmarks = 0;
	granted = add_versions(claimer, deleted, FUSE_CLAIM_DELETE) && add_guards(claimer, deleted) &&
			  add_versions(claimer, updated, FUSE_CLAIM_UPDATE) && claim_parts(claimer, pending);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(claimer->scratch);
	if (!granted)
		return false;

	if (updated->count > 0)
		*successor = fuse_buffer_take_run(pending, claimer->rel, updated->count);
	for (int i = claimer->nmarks - updated->count; i < claimer->nmarks; i++)
		claimer->marks[i].successor += *successor - 1;
	for (int i = 0; i < claimer->count; i++)
		fuse_claim_set_add_all(claimer->sets[i], &claimer->parts[i]);
	note_claimed(pending, claimer->rel, deleted, FUSE_OP_DELETE);
	note_claimed(pending, claimer->rel, updated, FUSE_OP_UPDATE);
	return true;
}
