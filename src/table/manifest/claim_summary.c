/*
 * claim_summary.c
 *		Summaries of the claims in the manifest, which all backends share.
 *
 * Most rows that are fetched have never been deleted or locked, and to learn that from the manifest
 * means visiting every entry that spans their position.  A summary has a bit for each position of a
 * range, and a clear bit says that no entry claims it, whatever the snapshot.  Bits are never cleared,
 * so an aborted claim only costs a search.
 *
 * A summary stays true because each new entry adds its bits.  The one who makes a summary first puts
 * it here, empty, and then reads the entries.  A writer first inserts its entry, and then looks for
 * the summary.  So either the maker finds the entry, or the writer finds the summary.
 *
 * On a standby, entries arrive without a writer.  There a summary serves only the snapshots that
 * are no newer than the one for which it was made, and not so old that its maker may have missed
 * entries which they see in the journal.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/lwlock.h"

#include "catalog/journal/journal.h"
#include "shmem.h"
#include "table/manifest/claim_summary.h"

#define TRANCHE "fuse_stream claim summaries"
#define PARTITIONS 16

/* A range can be in any of this many places. */
#define WAYS 8

/* To make a summary reads all of a range's entries, which a few stray lookups wouldn't repay. */
#define LOOKUPS_FOR_SUMMARY 16
#define MAX_USES (4 * LOOKUPS_FOR_SUMMARY)

/* How recent a standby's snapshot is.  For one xmax, the running transactions only get fewer. */
typedef struct Age
{
	FuseXid xmax;
	int running;
} Age;

static const Age present = {PG_UINT64_MAX, 0};

typedef struct Summary
{
	FuseStorageId storage; /* 0 if the place is free */
	int64 range;
	Oid database;
	int uses;	   /* counted under a shared lock, so only roughly */
	uint64 ticket; /* 0 until someone begins to make it; from then on writers add their bits */
	Age age;
	bool complete;
	bool has_locks;
} Summary;

typedef struct SummarySet
{
	uint64 last_ticket;
	Summary summaries[WAYS];
	FuseRangeBitmap claimed[WAYS];
} SummarySet;

static SummarySet *sets;
static LWLockPadded *locks;

/* They take a sixteenth as much as shared_buffers, up to 32 MB, which is for 268 million rows. */
static int
set_count(void)
{
	return Min(Max(NBuffers / 4, 256), 16384) / WAYS;
}

static Size
sets_size(void)
{
	return set_count() * sizeof(SummarySet);
}

static void
attach_sets(void *memory, bool fresh)
{
	sets = memory;
	locks = GetNamedLWLockTranche(TRANCHE);
}

void
fuse_claim_summary_init(void)
{
	static const FuseSharedArea area = {TRANCHE, sets_size, PARTITIONS, attach_sets};

	fuse_shmem_request(&area);
}

/* Storage ids are random, so a table's ranges take consecutive sets from a random one on. */
static SummarySet *
set_of(FuseStorageId storage, int64 range)
{
	return &sets[(storage + range) % set_count()];
}

static LWLock *
lock_of(const SummarySet *set)
{
	return &locks[(set - sets) % PARTITIONS].lock;
}

static Summary *
find_summary(SummarySet *set, FuseStorageId storage, int64 range)
{
	for (Summary *summary = set->summaries; summary < set->summaries + WAYS; summary++)
	{
		if (summary->storage == storage && summary->range == range &&
			summary->database == MyDatabaseId)
			return summary;
	}
	return NULL;
}

static FuseRangeBitmap *
bits_of(SummarySet *set, const Summary *summary)
{
	return &set->claimed[summary - set->summaries];
}

static bool
serves(const Summary *summary, Age age)
{
	return summary->age.xmax > age.xmax ||
		   (summary->age.xmax == age.xmax && summary->age.running <= age.running);
}

/* Takes the least used place.  The others age, so that none is kept for its past alone. */
static Summary *
choose_victim(SummarySet *set)
{
	Summary *victim = set->summaries;

	for (Summary *summary = set->summaries; summary < set->summaries + WAYS; summary++)
	{
		summary->uses -= summary->uses > 0;
		if (summary->uses < victim->uses)
			victim = summary;
	}
	return victim;
}

/* Counts a lookup that no summary could answer.  Returns a ticket if it is time to make one. */
static uint64
note_miss(SummarySet *set, FuseStorageId storage, int64 range, Age age)
{
	uint64 ticket = 0;
	Summary *summary;

	LWLockAcquire(lock_of(set), LW_EXCLUSIVE);
	summary = find_summary(set, storage, range);
	if (summary == NULL || !serves(summary, age))
	{
		summary = summary != NULL ? summary : choose_victim(set);
		*summary = (Summary){storage, range, MyDatabaseId, .age = age};
	}

	/* Only a reader that is as new as the summary will find all that it must have. */
	if (!summary->complete && ++summary->uses >= LOOKUPS_FOR_SUMMARY &&
		summary->age.xmax == age.xmax && summary->age.running == age.running)
	{
		if (summary->ticket == 0)
		{
			summary->ticket = ++set->last_ticket;
			memset(bits_of(set, summary), 0, sizeof(FuseRangeBitmap));
		}
		ticket = summary->ticket;
		summary->uses = LOOKUPS_FOR_SUMMARY / 2;
	}
	LWLockRelease(lock_of(set));
	return ticket;
}

FuseClaimed
fuse_claim_summary_test(FuseStorageId storage, FusePosition position, Snapshot snapshot,
						uint64 *ticket)
{
	SummarySet *set = set_of(storage, FUSE_RANGE_OF(position));
	FuseClaimed claimed = FUSE_MAYBE_CLAIMED;
	Age age = present;
	Summary *summary;
	bool answered;

	*ticket = 0;
	if (RecoveryInProgress())
	{
		if (snapshot == NULL)
			return claimed;
		age = (Age){fuse_xid_widen(snapshot->xmax), snapshot->subxcnt};
	}

	LWLockAcquire(lock_of(set), LW_SHARED);
	summary = find_summary(set, storage, FUSE_RANGE_OF(position));
	answered = summary != NULL && summary->complete && serves(summary, age);
	if (answered)
	{
		if (!fuse_range_test(bits_of(set, summary), FUSE_RANGE_OFFSET(position)))
			claimed = FUSE_UNCLAIMED;
		else if (!summary->has_locks)
			claimed = FUSE_MAYBE_DELETED;
		if (summary->uses < MAX_USES)
			summary->uses++;
	}
	LWLockRelease(lock_of(set));

	if (!answered)
		*ticket = note_miss(set, storage, FUSE_RANGE_OF(position), age);
	else if (snapshot != NULL && snapshot->takenDuringRecovery &&
			 fuse_journal_has_passed(storage, snapshot))
		claimed = FUSE_MAYBE_CLAIMED;
	return claimed;
}

void
fuse_claim_summary_fill(FuseStorageId storage, int64 range, uint64 ticket,
						const FuseRangeBitmap *claimed, bool has_locks)
{
	SummarySet *set = set_of(storage, range);
	Summary *summary;

	LWLockAcquire(lock_of(set), LW_EXCLUSIVE);
	summary = find_summary(set, storage, range);

	/* With another ticket it has been away meanwhile, and may have missed a writer. */
	if (summary != NULL && summary->ticket == ticket)
	{
		for (int i = 0; i < lengthof(claimed->words); i++)
			bits_of(set, summary)->words[i] |= claimed->words[i];
		summary->has_locks |= has_locks;
		summary->complete = true;
	}
	LWLockRelease(lock_of(set));
}

void
fuse_claim_summary_add(FuseStorageId storage, const FuseDeletion *deletion)
{
	SummarySet *set = set_of(storage, deletion->range);
	Summary *summary;

	LWLockAcquire(lock_of(set), LW_EXCLUSIVE);
	summary = find_summary(set, storage, deletion->range);
	if (summary != NULL && summary->ticket != 0)
	{
		for (int i = 0; i < deletion->count; i++)
			fuse_range_set(bits_of(set, summary), deletion->marks[i].offset);
		summary->has_locks |= !FUSE_CLAIM_DELETES(deletion->mode);
	}
	LWLockRelease(lock_of(set));
}

void
fuse_claim_summary_forget(Oid database)
{
	for (SummarySet *set = sets; set < sets + set_count(); set++)
	{
		LWLockAcquire(lock_of(set), LW_EXCLUSIVE);
		for (int i = 0; i < WAYS; i++)
		{
			if (set->summaries[i].database == database)
				set->summaries[i] = (Summary){0};
		}
		LWLockRelease(lock_of(set));
	}
}
