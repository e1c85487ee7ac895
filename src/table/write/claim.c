/*
 * claim.c
 *		Claiming a row version, to delete or lock it, and waiting for those who have.
 *
 * A KEY SHARE lock must follow its row through updates that keep the keys, so it is held on the
 * row's id, which is the position of the first version.  A claim that conflicts with it, on a later
 * version, therefore also takes a guard on the id.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "table/pending/claim_set.h"
#include "table/pending/preview.h"
#include "table/table.h"
#include "table/write/claim.h"
#include "table/write/flush.h"

#define MODE(name) FUSE_MODE_BIT(FUSE_CLAIM_##name)
#define WRITERS (MODE(NO_KEY_EXCLUSIVE) | MODE(EXCLUSIVE) | FUSE_MODES_DELETING)

static const struct
{
	int conflicts;
	LOCKMODE queue; /* the heavyweight lock that waiters line up on */
} modes[] = {
	[FUSE_CLAIM_KEY_SHARE] = {MODE(EXCLUSIVE) | MODE(DELETE) | MODE(KEY_GUARD), AccessShareLock},
	[FUSE_CLAIM_SHARE] = {WRITERS, RowShareLock},
	[FUSE_CLAIM_NO_KEY_EXCLUSIVE] = {WRITERS | MODE(SHARE), ExclusiveLock},
	[FUSE_CLAIM_EXCLUSIVE] = {WRITERS | MODE(SHARE) | MODE(KEY_SHARE), AccessExclusiveLock},
	[FUSE_CLAIM_KEY_GUARD] = {MODE(KEY_SHARE), AccessExclusiveLock},
	[FUSE_CLAIM_UPDATE] = {WRITERS | MODE(SHARE), ExclusiveLock},
	[FUSE_CLAIM_DELETE] = {WRITERS | MODE(SHARE) | MODE(KEY_SHARE), AccessExclusiveLock},
};

/* The one or two bits that make up a claim. */
typedef struct Attempt
{
	int count;
	FuseClaimMode modes[FUSE_SPARE_SLOTS];
	FuseClaimRequest requests[FUSE_SPARE_SLOTS];
	TransactionId blocker;
	bool holds_row; /* we have some claim on the row already */
	bool redundant; /* we have all of this very claim */
} Attempt;

int
fuse_claim_conflicts(FuseClaimMode mode)
{
	return modes[mode].conflicts;
}

static void
add_request(Attempt *attempt, FusePosition position, FuseClaimMode mode)
{
	attempt->modes[attempt->count] = mode;
	attempt->requests[attempt->count++] =
		(FuseClaimRequest){.position = position, .conflicts = modes[mode].conflicts};
}

static void
plan_attempt(const FuseClaim *claim, Attempt *attempt)
{
	attempt->count = 0;
	attempt->holds_row = false;
	attempt->blocker = InvalidTransactionId;
	add_request(attempt, claim->mode == FUSE_CLAIM_KEY_SHARE ? claim->row_id : claim->position,
				claim->mode);
	if ((modes[claim->mode].conflicts & MODE(KEY_SHARE)) != 0 && claim->row_id != claim->position)
		add_request(attempt, claim->row_id, FUSE_CLAIM_KEY_GUARD);
}

/* What became of a version, as far as a claimant in this command cares. */
static TM_Result
judge_deletion(const FuseClaims *found, CommandId cid)
{
	if (found->deleter == 0 || TransactionIdIsValid(found->in_flight))
		return TM_Ok;
	if (found->deleter == fuse_current_xid() && !found->merged)
		return found->mark.cid >= cid ? TM_SelfModified : TM_Invisible;
	return found->mark.successor != FUSE_NO_SUCCESSOR ? TM_Updated : TM_Deleted;
}

/* For KEY SHARE, an update that keeps the keys is no change; a later one may be. */
static TM_Result
judge_key(FuseStorageId storage, const FuseClaim *claim, FuseClaims *found)
{
	TM_Result result;
	FuseClaims later;

	fuse_locate_claims(storage, claim->position, NULL, 0, found);
	result = judge_deletion(found, claim->cid);

	for (later = *found; result == TM_Updated && later.mode == FUSE_CLAIM_UPDATE;)
	{
		CHECK_FOR_INTERRUPTS();
		fuse_locate_claims(storage, later.mark.successor, NULL, 0, &later);
		result = later.deleter == fuse_current_xid() ? TM_Ok : judge_deletion(&later, claim->cid);
	}
	return result;
}

/* Checks the manifest, noting the stamps first.  TM_BeingModified names a blocker. */
static TM_Result
check_manifest(FuseStorageId storage, const FuseClaim *claim, Attempt *attempt, FuseClaims *found)
{
	attempt->redundant = true;
	for (int i = 0; i < attempt->count; i++)
	{
		FuseClaimRequest *request = &attempt->requests[i];
		FuseClaims claims;

		request->stamp = fuse_claim_stamp(storage, request->position);
		fuse_locate_claims(storage, request->position, NULL, request->conflicts, &claims);
		attempt->holds_row |= claims.own_modes != 0;
		attempt->redundant &= (claims.own_modes & FUSE_MODE_BIT(attempt->modes[i])) != 0;

		if (i == 0 && claim->mode != FUSE_CLAIM_KEY_SHARE)
		{
			TM_Result result = judge_deletion(&claims, claim->cid);

			*found = claims;
			if (result != TM_Ok)
				return result;
		}
		if (TransactionIdIsValid(claims.blocker))
		{
			attempt->blocker = claims.blocker;
			return TM_BeingModified;
		}
	}
	return TM_Ok;
}

static bool
find_sets(FusePending *pending, Attempt *attempt, bool spare, FuseClaimSet **sets)
{
	for (int i = 0; i < attempt->count; i++)
	{
		sets[i] =
			fuse_claim_set_for(pending, attempt->requests[i].position, attempt->modes[i], spare);
		if (sets[i] == NULL)
			return false;
		attempt->requests[i].slot = sets[i]->slot;
	}
	return true;
}

/* Checks shared memory, and if it is clear makes the claim. */
static FuseClaimOutcome
claim_in_memory(FusePending *pending, Relation rel, const FuseClaim *claim, Attempt *attempt)
{
	FuseClaimSet *sets[FUSE_SPARE_SLOTS];
	FuseClaimOutcome outcome;
	FuseHolder holder;

	if (!find_sets(pending, attempt, false, sets))
	{
		fuse_pending_spill();

		/* Other backends, or our outer subtransactions, have all the slots. */
		if (!find_sets(pending, attempt, false, sets) && !find_sets(pending, attempt, true, sets))
			elog(ERROR, "no spare claim slot is left");
	}

	outcome = fuse_claim_acquire(attempt->requests, attempt->count, &holder);
	if (outcome == FUSE_CLAIM_HELD)
		attempt->blocker = holder.xid;

	for (int i = 0; i < attempt->count && outcome == FUSE_CLAIM_GRANTED; i++)
		fuse_claim_set_add(sets[i], attempt->requests[i].position, claim->cid,
						   i == 0 ? claim->successor : FUSE_NO_SUCCESSOR);
	for (int i = 0; i < attempt->count; i++)
	{
		if (sets[i]->spare)
			fuse_claim_set_register(pending, rel, sets[i]);
	}
	return outcome;
}

/*
 * Waits for the blocker, if the policy allows it.  Waiters line up on the TID, as they do on heap,
 * so that the first to come gets the row.  One that has a claim on it must not: those ahead may be
 * waiting for that very claim.
 */
static bool
wait_for_blocker(Relation rel, const FuseClaim *claim, const Attempt *attempt, bool *queued)
{
	ItemPointerData tid;

	Assert(TransactionIdIsValid(attempt->blocker));
	Assert(!TransactionIdIsCurrentTransactionId(attempt->blocker));

	if (claim->wait_policy == LockWaitSkip)
		return false;
	if (claim->wait_policy == LockWaitError)
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("could not obtain lock on row in relation \"%s\"",
							   RelationGetRelationName(rel))));

	fuse_position_to_tid(claim->position, &tid);
	if (!*queued && !attempt->holds_row)
	{
		LockTuple(rel, &tid, modes[claim->mode].queue);
		*queued = true;
	}
	XactLockTableWait(attempt->blocker, rel, &tid, claim->purpose);
	return true;
}

TM_Result
fuse_claim(FusePending *pending, Relation rel, const FuseClaim *claim, FuseClaims *found)
{
	bool queued = false;
	TM_Result result;
	Attempt attempt;

	plan_attempt(claim, &attempt);
	for (;;)
	{
		result = check_manifest(pending->storage, claim, &attempt, found);

		/* Foreign keys lock one row over and over, and each repeat could become an entry. */
		if (result == TM_Ok && attempt.redundant)
			break;
		if (result == TM_Ok)
		{
			FuseClaimOutcome outcome = claim_in_memory(pending, rel, claim, &attempt);

			if (outcome == FUSE_CLAIM_GRANTED)
				break;
			if (outcome == FUSE_CLAIM_STALE)
			{
				CHECK_FOR_INTERRUPTS();
				continue;
			}
		}
		else if (result != TM_BeingModified)
			break;

		if (!wait_for_blocker(rel, claim, &attempt, &queued))
			return TM_WouldBlock;
	}

	if (queued)
	{
		ItemPointerData tid;

		fuse_position_to_tid(claim->position, &tid);
		UnlockTuple(rel, &tid, modes[claim->mode].queue);
	}
	return claim->mode == FUSE_CLAIM_KEY_SHARE ? judge_key(pending->storage, claim, found) : result;
}

static bool
reserve_position(FusePending *pending, FusePosition position)
{
	FuseClaimSet *set = fuse_claim_set_for(pending, position, FUSE_CLAIM_RESERVATION, false);

	if (set == NULL)
	{
		fuse_pending_spill();
		set = fuse_claim_set_for(pending, position, FUSE_CLAIM_RESERVATION, false);
	}
	if (set != NULL)
		fuse_claim_slot_set(set->slot, position, true);
	return set != NULL;
}

bool
fuse_reserve(FusePending *pending, Relation rel, FusePosition position, TupleTableSlot *preview)
{
	if (!reserve_position(pending, position))
		return false;
	if (preview == NULL || fuse_preview_add(pending, rel, position, preview) ||
		!fuse_previews_call_for_flush())
		return true;

	/* This ends the reservation too.  A row that still finds no room goes without a preview. */
	fuse_pending_spill();
	if (!reserve_position(pending, position))
		return false;
	fuse_preview_add(pending, rel, position, preview);
	return true;
}

void
fuse_unreserve(FusePending *pending, FusePosition position)
{
	for (FuseClaimSet *set = fuse_claim_sets_in(pending, FUSE_RANGE_OF(position)); set != NULL;
		 set = set->same_range)
	{
		if (set->claims.mode == FUSE_CLAIM_RESERVATION &&
			set->owner == GetCurrentSubTransactionId())
			fuse_claim_slot_set(set->slot, position, false);
	}
}
