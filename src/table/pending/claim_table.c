/*
 * claim_table.c
 *		Fresh claims in shared memory, where other backends can see them.
 *
 * Slots hang in hash buckets by (storage, range).  All buckets of a storage are under one LWLock,
 * which is held only inside these functions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/spin.h"
#include "utils/guc.h"

#include "shmem.h"
#include "table/pending/claim_table.h"

#define TRANCHE "fuse_stream claims"
#define PARTITIONS 16
#define BUCKETS_PER_PARTITION 2048

struct FuseClaimSlot
{
	dlist_node link; /* in its bucket, or in the free list */
	Oid database;
	FuseStorageId storage;
	int64 range;
	FuseClaimMode mode;
	const PGPROC *owner;
	FuseHolder holder;
	bool used; /* a bit has been set */
	FuseRangeBitmap bits;
};

typedef struct Bucket
{
	dlist_head slots;
	pg_atomic_uint64 stamp;
} Bucket;

/* A backend's speculative insertion, under the lock of its storage. */
typedef struct Speculation
{
	Oid database;
	uint32 token;
	FuseStorageId storage;
	FusePosition position;
} Speculation;

typedef struct ClaimTable
{
	slock_t mutex; /* protects the next three */
	int free_count;
	dlist_head free;
	int untouched; /* slots from here on are free too, and their memory was never used */

	Bucket buckets[PARTITIONS][BUCKETS_PER_PARTITION];
} ClaimTable;

/* fuse.claim_slots */
static int claim_slots = 4096;

static ClaimTable *table;
static Speculation *speculations;
static FuseClaimSlot *slots;
static LWLockPadded *locks;

static int slots_held;

static int
spare_slots(void)
{
	return MaxBackends * FUSE_SPARE_SLOTS;
}

static Size
table_size(void)
{
	return sizeof(ClaimTable) + MaxBackends * sizeof(Speculation) +
		   mul_size(claim_slots + spare_slots(), sizeof(FuseClaimSlot));
}

static void
table_attach(void *memory, bool fresh)
{
	table = memory;
	speculations = (Speculation *) (table + 1);
	slots = (FuseClaimSlot *) (speculations + MaxBackends);
	locks = GetNamedLWLockTranche(TRANCHE);
	if (!fresh)
		return;

	SpinLockInit(&table->mutex);
	dlist_init(&table->free);
	table->free_count = claim_slots + spare_slots();
	for (int i = 0; i < PARTITIONS; i++)
	{
		for (int j = 0; j < BUCKETS_PER_PARTITION; j++)
		{
			dlist_init(&table->buckets[i][j].slots);
			pg_atomic_init_u64(&table->buckets[i][j].stamp, 0);
		}
	}
}

void
fuse_claim_table_init(void)
{
	static const FuseSharedArea area = {TRANCHE, table_size, PARTITIONS, table_attach};

	DefineCustomIntVariable(
		"fuse.claim_slots", "Sets the number of shared slots for fresh deletions and row locks.",
		"A slot takes 2 kB and covers 16,384 rows.  Without a free one, claims are written to the manifests.",
		&claim_slots, 4096, 0, 1024 * 1024, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	fuse_shmem_request(&area);
}

/* Storage ids are random, so they need no hashing. */
static LWLock *
lock_of(FuseStorageId storage)
{
	return &locks[storage % PARTITIONS].lock;
}

static Bucket *
bucket_of(FuseStorageId storage, int64 range)
{
	return &table->buckets[storage % PARTITIONS]
						  [(storage / PARTITIONS + range) % BUCKETS_PER_PARTITION];
}

FuseClaimSlot *
fuse_claim_slot_take(FuseStorageId storage, int64 range, FuseClaimMode mode, bool spare)
{
	FuseHolder holder = {GetCurrentTransactionId(), GetTopTransactionId()};
	FuseClaimSlot *slot = NULL;

	if (!spare && slots_held >= claim_slots / 2)
		return NULL;

	SpinLockAcquire(&table->mutex);
	if (table->free_count > (spare ? 0 : spare_slots()))
	{
		table->free_count--;
		slot = dlist_is_empty(&table->free)
				   ? &slots[table->untouched++]
				   : dlist_container(FuseClaimSlot, link, dlist_pop_head_node(&table->free));
	}
	SpinLockRelease(&table->mutex);
	if (slot == NULL)
		return NULL;

	*slot = (FuseClaimSlot){.database = MyDatabaseId,
							.storage = storage,
							.range = range,
							.mode = mode,
							.owner = MyProc,
							.holder = holder};
	slots_held++;

	LWLockAcquire(lock_of(storage), LW_EXCLUSIVE);
	dlist_push_head(&bucket_of(storage, range)->slots, &slot->link);
	LWLockRelease(lock_of(storage));
	return slot;
}

/* Takes a slot out of its bucket, moving its bits to "heir" if there is one. */
static void
retire_slot(FuseClaimSlot *slot, FuseClaimSlot *heir)
{
	Assert(slot->owner == MyProc);
	Assert(heir == NULL || (heir->storage == slot->storage && heir->range == slot->range &&
							heir->mode == slot->mode));

	LWLockAcquire(lock_of(slot->storage), LW_EXCLUSIVE);
	dlist_delete(&slot->link);
	if (heir != NULL)
	{
		for (int i = 0; i < lengthof(slot->bits.words); i++)
			heir->bits.words[i] |= slot->bits.words[i];
		heir->used |= slot->used;
	}
	else if (slot->used && slot->mode != FUSE_CLAIM_RESERVATION)
		pg_atomic_fetch_add_u64(&bucket_of(slot->storage, slot->range)->stamp, 1);
	LWLockRelease(lock_of(slot->storage));

	SpinLockAcquire(&table->mutex);
	dlist_push_head(&table->free, &slot->link);
	table->free_count++;
	SpinLockRelease(&table->mutex);
	slots_held--;
}

void
fuse_claim_slot_release(FuseClaimSlot *slot)
{
	retire_slot(slot, NULL);
}

void
fuse_claim_slot_merge(FuseClaimSlot *into, FuseClaimSlot *from)
{
	retire_slot(from, into);
}

/*
 * Sets a bit, under the lock.  A slot that a committed child handed up still names that child, and
 * its waiters would not wake when the present subtransaction is rolled back.
 */
static void
set_bit(FuseClaimSlot *slot, FusePosition position, TransactionId xid)
{
	Assert(LWLockHeldByMeInMode(lock_of(slot->storage), LW_EXCLUSIVE));
	Assert(slot->owner == MyProc && slot->range == FUSE_RANGE_OF(position));

	slot->holder.xid = xid;
	slot->used = true;
	fuse_range_set(&slot->bits, FUSE_RANGE_OFFSET(position));
}

void
fuse_claim_slot_set(FuseClaimSlot *slot, FusePosition position, bool value)
{
	TransactionId xid = GetCurrentTransactionId();

	LWLockAcquire(lock_of(slot->storage), LW_EXCLUSIVE);
	if (value)
		set_bit(slot, position, xid);
	else
		fuse_range_clear(&slot->bits, FUSE_RANGE_OFFSET(position));
	LWLockRelease(lock_of(slot->storage));
}

int
fuse_claim_slots_held(void)
{
	return slots_held;
}

bool
fuse_claim_slots_are_scarce(void)
{
	bool scarce;

	SpinLockAcquire(&table->mutex);
	scarce = table->free_count - spare_slots() <= claim_slots / 2;
	SpinLockRelease(&table->mutex);
	return scarce;
}

uint64
fuse_claim_stamp(FuseStorageId storage, FusePosition position)
{
	uint64 stamp = pg_atomic_read_u64(&bucket_of(storage, FUSE_RANGE_OF(position))->stamp);

	pg_read_barrier();
	return stamp;
}

/* Whether a slot of some bucket is another backend's, for this range and one of the modes. */
static bool
is_rival(const FuseClaimSlot *slot, FuseStorageId storage, int64 range, int modes)
{
	return slot->owner != MyProc && slot->storage == storage && slot->range == range &&
		   slot->database == MyDatabaseId && (modes & FUSE_MODE_BIT(slot->mode)) != 0;
}

/* A transaction releases its slots a moment after it has ended. */
static bool
is_in_force(const FuseClaimSlot *slot)
{
	return !TransactionIdIsCurrentTransactionId(slot->holder.top) &&
		   TransactionIdIsInProgress(slot->holder.xid);
}

/* fuse_claim_holder(), under the lock. */
static bool
find_holder(FuseStorageId storage, FusePosition position, int modes, FuseHolder *holder)
{
	dlist_iter iter;

	Assert(LWLockHeldByMe(lock_of(storage)));

	dlist_foreach(iter, &bucket_of(storage, FUSE_RANGE_OF(position))->slots)
	{
		FuseClaimSlot *slot = dlist_container(FuseClaimSlot, link, iter.cur);

		if (is_rival(slot, storage, FUSE_RANGE_OF(position), modes) &&
			fuse_range_test(&slot->bits, FUSE_RANGE_OFFSET(position)) && is_in_force(slot))
		{
			*holder = slot->holder;
			return true;
		}
	}
	return false;
}

FuseClaimOutcome
fuse_claim_acquire(const FuseClaimRequest *requests, int count, FuseHolder *holder)
{
	FuseStorageId storage = requests[0].slot->storage;
	TransactionId xid = GetCurrentTransactionId();
	FuseClaimOutcome outcome = FUSE_CLAIM_GRANTED;

	LWLockAcquire(lock_of(storage), LW_EXCLUSIVE);
	for (int i = 0; i < count && outcome == FUSE_CLAIM_GRANTED; i++)
	{
		if (requests[i].stamp != fuse_claim_stamp(storage, requests[i].position))
			outcome = FUSE_CLAIM_STALE;
		else if (find_holder(storage, requests[i].position, requests[i].conflicts, holder))
			outcome = FUSE_CLAIM_HELD;
	}
	for (int i = 0; i < count && outcome == FUSE_CLAIM_GRANTED; i++)
		set_bit(requests[i].slot, requests[i].position, xid);
	LWLockRelease(lock_of(storage));
	return outcome;
}

static FuseClaimOutcome
check_range(const FuseRangeRequest *request)
{
	FuseStorageId storage = request->slot->storage;
	Bucket *bucket = bucket_of(storage, request->slot->range);
	dlist_iter iter;

	if (request->stamp != pg_atomic_read_u64(&bucket->stamp))
		return FUSE_CLAIM_STALE;
	dlist_foreach(iter, &bucket->slots)
	{
		FuseClaimSlot *slot = dlist_container(FuseClaimSlot, link, iter.cur);

		if (is_rival(slot, storage, request->slot->range, request->conflicts) &&
			fuse_deletion_meets(request->claims, &slot->bits) && is_in_force(slot))
			return FUSE_CLAIM_HELD;
	}
	return FUSE_CLAIM_GRANTED;
}

FuseClaimOutcome
fuse_claim_acquire_ranges(const FuseRangeRequest *requests, int count)
{
	LWLock *lock = lock_of(requests[0].slot->storage);
	TransactionId xid = GetCurrentTransactionId();
	FuseClaimOutcome outcome = FUSE_CLAIM_GRANTED;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int i = 0; i < count && outcome == FUSE_CLAIM_GRANTED; i++)
		outcome = check_range(&requests[i]);
	for (int i = 0; i < count && outcome == FUSE_CLAIM_GRANTED; i++)
	{
		FuseClaimSlot *slot = requests[i].slot;
		const FuseDeletion *claims = requests[i].claims;

		set_bit(slot, FUSE_RANGE_START(claims->range) + claims->marks[0].offset, xid);
		for (int j = 1; j < claims->count; j++)
			fuse_range_set(&slot->bits, claims->marks[j].offset);
	}
	LWLockRelease(lock);
	return outcome;
}

bool
fuse_claim_holder(FuseStorageId storage, FusePosition position, int modes, FuseHolder *holder)
{
	bool found;

	LWLockAcquire(lock_of(storage), LW_SHARED);
	found = find_holder(storage, position, modes, holder);
	LWLockRelease(lock_of(storage));
	return found;
}

void
fuse_speculation_set(FuseStorageId storage, FusePosition position, uint32 token)
{
	Speculation *mine = &speculations[MyProc - ProcGlobal->allProcs];

	LWLockAcquire(lock_of(storage), LW_EXCLUSIVE);
	*mine = token != 0 ? (Speculation){MyDatabaseId, token, storage, position} : (Speculation){0};
	LWLockRelease(lock_of(storage));
}

uint32
fuse_speculation_token(FuseStorageId storage, FusePosition position)
{
	uint32 token = 0;

	LWLockAcquire(lock_of(storage), LW_SHARED);
	for (int i = 0; i < MaxBackends && token == 0; i++)
	{
		if (speculations[i].storage == storage && speculations[i].position == position &&
			speculations[i].database == MyDatabaseId)
			token = speculations[i].token;
	}
	LWLockRelease(lock_of(storage));
	return token;
}
