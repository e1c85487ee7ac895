/*
 * fetch.c
 *		Whether a snapshot sees the row version at a position.
 *
 * Writers move rows and claims from shared memory to the manifests at any time, adding the entry
 * before they release the slot.  So we always look at memory first.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/transam.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "table/pending/claim_set.h"
#include "table/pending/claim_table.h"
#include "table/read/fate.h"
#include "table/read/fetch.h"
#include "table/table.h"

/* A deletion is old once so many transactions have begun since. */
#define OLD_XIDS 256

static bool
is_reserved(FuseStorageId storage, FusePosition position, FuseHolder *holder)
{
	return fuse_claim_holder(storage, position, FUSE_MODE_BIT(FUSE_CLAIM_RESERVATION), holder);
}

/* Tells SERIALIZABLE of a concurrent transaction that inserted a row which we then don't see. */
static void
note_unseen_insertion(Relation rel, FusePosition position, Snapshot snapshot)
{
	FuseHolder holder;
	FuseLocation location;

	if (is_reserved(fuse_table_storage(rel), position, &holder))
		CheckForSerializableConflictOut(rel, holder.top, snapshot);
	else if (fuse_locate(rel, position, NULL, &location) && location.xid != 0 &&
			 location.xid != fuse_current_xid())
		CheckForSerializableConflictOut(rel, (TransactionId) location.xid, snapshot);
}

/* Locks a row that we see, and tells SERIALIZABLE of a concurrent transaction that deleted it. */
static void
note_serializable_read(Relation rel, const FuseLocation *location, Snapshot snapshot)
{
	FuseStorageId storage = fuse_table_storage(rel);
	ItemPointerData tid;
	FuseHolder holder;
	FuseClaims claims;

	fuse_position_to_tid(location->position, &tid);
	PredicateLockTID(rel, &tid, snapshot,
					 location->xid != 0 ? (TransactionId) location->xid : FrozenTransactionId);

	if (fuse_claim_holder(storage, location->position, FUSE_MODES_DELETING, &holder))
	{
		CheckForSerializableConflictOut(rel, holder.top, snapshot);
		return;
	}
	fuse_locate_claims(storage, location->position, NULL, 0, &claims);
	if (claims.deleter != 0 && claims.deleter != fuse_current_xid())
		CheckForSerializableConflictOut(rel, (TransactionId) claims.deleter, snapshot);
}

static bool
fetch_mvcc(Relation rel, FusePosition position, Snapshot snapshot, FuseLocation *location)
{
	FuseStorageId storage = fuse_table_storage(rel);
	bool serializable = CheckForSerializableConflictOutNeeded(rel, snapshot);
	FuseClaims claims;

	if (storage == 0)
		return false;

	fuse_locate_claims(storage, position, snapshot, 0, &claims);
	if (claims.deleter != 0)
		return false;

	if (!fuse_locate(rel, position, snapshot, location))
	{
		fuse_table_check_snapshot(rel, snapshot);
		if (serializable)
			note_unseen_insertion(rel, position, snapshot);
		return false;
	}
	if (!serializable)
		return true;

	/* That looks through another snapshot, which can end the life of the location. */
	note_serializable_read(rel, location, snapshot);
	return fuse_locate(rel, position, snapshot, location);
}

/* Fetches as a unique check does, and names in the snapshot the running writer or deleter. */
static FuseFetchResult
fetch_dirty(Relation rel, FusePosition position, Snapshot dirty, FuseLocation *location)
{
	FuseStorageId storage = fuse_table_storage(rel);
	uint32 token = 0;
	FuseHolder holder;
	FuseClaims claims;

	for (int attempt = 0;; attempt++)
	{
		bool reserved = is_reserved(storage, position, &holder);

		if (!reserved && !fuse_locate(rel, position, NULL, location))
			return FUSE_ROW_INVISIBLE;
		if (!reserved && !TransactionIdIsValid(location->in_flight))
			break;
		if (attempt > 0)
		{
			dirty->xmin = reserved ? holder.xid : location->in_flight;
			dirty->speculativeToken = token;
			return reserved ? FUSE_ROW_RESERVED : FUSE_ROW_VISIBLE;
		}

		/* A failed insertion is withdrawn before its token is, so look at the row again. */
		token = fuse_speculation_token(storage, position);
	}

	if (fuse_claim_holder(storage, position, FUSE_MODES_DELETING, &holder))
	{
		dirty->xmax = holder.xid;
		return FUSE_ROW_VISIBLE;
	}
	fuse_locate_claims(storage, position, NULL, 0, &claims);
	dirty->xmax = claims.in_flight;
	return claims.deleter == 0 || TransactionIdIsValid(claims.in_flight) ? FUSE_ROW_VISIBLE
																		 : FUSE_ROW_INVISIBLE;
}

static bool
fetch_self(Relation rel, FusePosition position, FuseLocation *location)
{
	FuseClaims claims;

	if (!fuse_locate(rel, position, NULL, location) || TransactionIdIsValid(location->in_flight))
		return false;
	fuse_locate_claims(fuse_table_storage(rel), position, NULL, 0, &claims);
	return claims.deleter == 0 || TransactionIdIsValid(claims.in_flight);
}

static FuseFetchResult
search(Relation rel, FusePosition position, Snapshot snapshot, FuseLocation *location)
{
	bool visible = false;

	switch (snapshot->snapshot_type)
	{
		case SNAPSHOT_MVCC:
			visible = fetch_mvcc(rel, position, snapshot, location);
			break;
		case SNAPSHOT_DIRTY:
			return fetch_dirty(rel, position, snapshot, location);
		case SNAPSHOT_SELF:
			visible = fetch_self(rel, position, location);
			break;
		case SNAPSHOT_ANY:
			visible = fuse_locate(rel, position, NULL, location);
			break;
		case SNAPSHOT_NON_VACUUMABLE:
			visible = !fuse_position_is_dead(rel, position, NULL) &&
					  fuse_locate(rel, position, NULL, location);
			break;
		default:
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("fuse table \"%s\" cannot be read during logical decoding",
								   RelationGetRelationName(rel))));
	}
	return visible ? FUSE_ROW_VISIBLE : FUSE_ROW_INVISIBLE;
}

/* What our own claims and earlier lookups tell of a version.  This searches nothing. */
static inline FuseFate
recall_fate(FuseStorageId storage, FusePosition position)
{
	const FuseMark *own = fuse_pending_deletion(storage, position);
	const FuseFate *known;

	if (own != NULL)
		return (FuseFate){.deleter = fuse_current_xid(), .mark = *own};
	known = fuse_fate_of(storage, position);
	return known != NULL ? *known : (FuseFate){0};
}

/* Whether that much shows a version to be invisible. */
static inline bool
fate_hides(Relation rel, const FuseFate *fate, Snapshot snapshot)
{
	if (snapshot->snapshot_type == SNAPSHOT_DIRTY || snapshot->snapshot_type == SNAPSHOT_SELF)
		return fate->deleter != 0;
	if (snapshot->snapshot_type != SNAPSHOT_MVCC)
		return false;
	if (fate->deleter != 0 && !fate->merged &&
		fuse_snapshot_sees(snapshot, fate->deleter, fate->mark.cid))
		return true;

	/* SERIALIZABLE and a materialized view must hear of an insertion that the snapshot missed. */
	return (fate->merged || (fate->inserter != 0 &&
							 !fuse_snapshot_sees(snapshot, fate->inserter, FirstCommandId))) &&
		   rel->rd_rel->relkind != RELKIND_MATVIEW &&
		   !CheckForSerializableConflictOutNeeded(rel, snapshot);
}

/*
 * Searches for who has deleted a version for good, if anyone has.  A version that is gone counts as
 * merged: it was rolled back, or compacted away, and compaction drops only rows past the horizon.
 */
static void
find_deleter(Relation rel, FusePosition position, FuseFate *fate)
{
	FuseStorageId storage = fuse_table_storage(rel);
	FuseLocation location;
	FuseHolder holder;
	FuseClaims claims;

	if (is_reserved(storage, position, &holder))
		return;
	if (!fuse_locate(rel, position, NULL, &location))
	{
		/* The leader may have buffered it since the plan started. */
		fate->merged = !IsParallelWorker();
		return;
	}
	if (location.xid != 0 && location.xid != fuse_current_xid() &&
		!TransactionIdIsValid(location.in_flight))
		fuse_fate_note_inserter(storage, position, location.xid);

	fuse_locate_claims(storage, position, NULL, 0, &claims);
	if (!TransactionIdIsValid(claims.in_flight))
	{
		fate->deleter = claims.deleter;
		fate->merged = claims.merged;
	}
}

static inline bool
is_seen_by_all(Relation rel, FuseXid xid)
{
	return GlobalVisTestIsRemovableFullXid(GlobalVisTestFor(rel), FullTransactionIdFromU64(xid));
}

/* Whether no snapshot sees a version.  This completes its fate, as far as the deleter goes. */
static inline bool
is_dead(Relation rel, FusePosition position, FuseFate *fate)
{
	if (fate->deleter == 0)
		find_deleter(rel, position, fate);
	return fate->merged || (fate->deleter != 0 && fate->deleter != fuse_current_xid() &&
							is_seen_by_all(rel, fate->deleter));
}

/* Whether the bitmaps show that a version is invisible, and also whether it is dead. */
static inline bool
is_old(Relation rel, FusePosition position, Snapshot snapshot, bool *dead)
{
	const FuseOldVersions *old = fuse_old_versions_at(fuse_table_storage(rel), position);
	bool is_mvcc = snapshot->snapshot_type == SNAPSHOT_MVCC;

	if (old == NULL || !(is_mvcc || snapshot->snapshot_type == SNAPSHOT_DIRTY))
		return false;
	if ((*dead = fuse_range_test(&old->dead, FUSE_RANGE_OFFSET(position))))
		return true;
	if (!fuse_range_test(&old->deleted, FUSE_RANGE_OFFSET(position)) ||
		(is_mvcc && !fuse_snapshot_sees_all(snapshot, old->first, old->last)))
		return false;
	*dead = !RecoveryInProgress() && is_seen_by_all(rel, old->first);
	return !*dead || is_seen_by_all(rel, old->last);
}

/* If a new file is rolled back, its positions are handed out again. */
static void
note_if_old(Relation rel, FusePosition position, const FuseFate *fate, Snapshot snapshot, bool dead)
{
	if (rel->rd_firstRelfilelocatorSubid != InvalidSubTransactionId)
		return;
	if (dead)
		fuse_old_versions_add(fuse_table_storage(rel), position, 0);
	else if (fate->deleter != 0 && !fate->merged && fate->deleter != fuse_current_xid() &&
			 snapshot->snapshot_type == SNAPSHOT_MVCC &&
			 TransactionIdPrecedes((TransactionId) fate->deleter + OLD_XIDS, snapshot->xmax))
		fuse_old_versions_add(fuse_table_storage(rel), position, fate->deleter);
}

FuseFetchResult
fuse_fetch_indexed(Relation rel, FusePosition position, Snapshot snapshot, FuseLocation *location,
				   bool *dead)
{
	FuseFetchResult result = FUSE_ROW_INVISIBLE;
	FuseFate fate;

	if (snapshot->snapshot_type == SNAPSHOT_DIRTY)
	{
		snapshot->xmin = snapshot->xmax = InvalidTransactionId;
		snapshot->speculativeToken = 0;
	}
	if (dead != NULL && is_old(rel, position, snapshot, dead))
		return result;

	fate = recall_fate(fuse_table_storage(rel), position);
	if (!fate_hides(rel, &fate, snapshot))
	{
		result = search(rel, position, snapshot, location);
		if (dead != NULL && result == FUSE_ROW_INVISIBLE)
			fate = recall_fate(fuse_table_storage(rel), position);
	}
	if (dead == NULL)
		return result;
	*dead = result == FUSE_ROW_INVISIBLE && !RecoveryInProgress() && is_dead(rel, position, &fate);
	if (result == FUSE_ROW_INVISIBLE)
		note_if_old(rel, position, &fate, snapshot, *dead);
	return result;
}

FuseFetchResult
fuse_fetch(Relation rel, FusePosition position, Snapshot snapshot, FuseLocation *location)
{
	return fuse_fetch_indexed(rel, position, snapshot, location, NULL);
}

bool
fuse_position_is_dead(Relation rel, FusePosition position, FuseXid *deleter)
{
	const FuseOldVersions *old = fuse_old_versions_at(fuse_table_storage(rel), position);
	FuseFate fate = recall_fate(fuse_table_storage(rel), position);

	if (fate.deleter == 0 && old != NULL &&
		fuse_range_test(&old->dead, FUSE_RANGE_OFFSET(position)))
		fate.merged = true;
	else if (!is_dead(rel, position, &fate))
		return false;

	if (deleter != NULL)
	{
		FuseXid xid = fate.merged ? fuse_horizon(rel) - 1 : fate.deleter;

		*deleter = Max(*deleter, xid);
	}
	return true;
}

FusePosition
fuse_latest_version(Relation rel, FusePosition position, Snapshot snapshot)
{
	FusePosition latest = position;
	FuseLocation location;
	FuseClaims claims;

	while (position > 0 && fuse_locate(rel, position, NULL, &location))
	{
		CHECK_FOR_INTERRUPTS();
		if (fuse_fetch(rel, position, snapshot, &location) == FUSE_ROW_VISIBLE)
			latest = position;
		fuse_locate_claims(fuse_table_storage(rel), position, NULL, 0, &claims);
		position = claims.mark.successor;
	}
	return latest;
}
