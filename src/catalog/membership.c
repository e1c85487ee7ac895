/*
 * membership.c
 *		Reads and writes the rows of fuse.membership.
 *
 * Children can be dropped side by side, so each transaction adds a row of its own and updates none.
 *
 * The table that was attached or detached gets a row too, whose time is -infinity.  Its xid leads
 * to the rows of the parents that it had.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/membership.h"
#include "catalog/schema.h"

/* The columns of fuse.membership. */
enum
{
	MEMBERSHIP_PARENT,
	MEMBERSHIP_TIME,
	MEMBERSHIP_XID,
	MEMBERSHIP_COLUMNS
};

/* Begins a scan of a parent's changes, the latest first. */
static FuseCatalogScan *
scan_parent(Oid parent)
{
	FuseCatalogScan *scan =
		fuse_catalog_begin(FUSE_MEMBERSHIP, FUSE_MEMBERSHIP_PKEY, SnapshotSelf, 1);
	ScanKeyData key;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(parent));
	scan->direction = BackwardScanDirection;
	fuse_catalog_seek(scan, &key);
	return scan;
}

static bool
next_change(FuseCatalogScan *scan, FuseMembershipChange *change)
{
	bool isnull;

	if (fuse_catalog_next(scan) == NULL)
		return false;
	change->time = DatumGetTimestampTz(slot_getattr(scan->slot, MEMBERSHIP_TIME + 1, &isnull));
	change->xid = DatumGetUInt64(slot_getattr(scan->slot, MEMBERSHIP_XID + 1, &isnull));
	return true;
}

/* Replaces this transaction's row that has no time yet, or with "add" makes one if there is none. */
static void
set_own_change(Oid parent, TimestampTz time, bool add)
{
	FuseCatalogScan *scan = scan_parent(parent);
	Datum values[] = {ObjectIdGetDatum(parent), TimestampTzGetDatum(time),
					  UInt64GetDatum(U64FromFullTransactionId(GetTopFullTransactionId()))};
	bool isnull[MEMBERSHIP_COLUMNS] = {0};
	FuseMembershipChange latest;
	bool found = next_change(scan, &latest) && latest.time == DT_NOEND;

	if (found && !add)
		fuse_catalog_delete(FUSE_MEMBERSHIP, &scan->slot->tts_tid);
	fuse_catalog_end(scan);
	if (found != add)
		fuse_catalog_insert(FUSE_MEMBERSHIP, values, isnull);
}

void
fuse_membership_add(Oid parent)
{
	set_own_change(parent, DT_NOEND, true);
}

void
fuse_membership_stamp(Oid parent, TimestampTz time)
{
	set_own_change(parent, time, false);
}

List *
fuse_membership_changes(Oid parent, bool all)
{
	List *changes = NIL;
	FuseMembershipChange change;
	FuseCatalogScan *scan;

	if (!fuse_catalog_exists(FUSE_MEMBERSHIP))
		return NIL;
	scan = scan_parent(parent);
	while ((all || changes == NIL) && next_change(scan, &change) && change.time != DT_NOBEGIN)
		changes = lappend(changes, memcpy(palloc(sizeof(change)), &change, sizeof(change)));
	fuse_catalog_end(scan);
	return changes;
}

/* The FuseMembershipChanges for the times that a table was attached or detached. */
static List *
moves_of(Oid member)
{
	FuseCatalogScan *scan = scan_parent(member);
	FuseMembershipChange change;
	List *moves = NIL;

	while (next_change(scan, &change))
	{
		if (change.time == DT_NOBEGIN)
			moves = lappend(moves, memcpy(palloc(sizeof(change)), &change, sizeof(change)));
	}
	fuse_catalog_end(scan);
	return moves;
}

static bool
has_xid(const List *changes, FuseXid xid)
{
	ListCell *cell;

	foreach(cell, changes)
	{
		if (((FuseMembershipChange *) lfirst(cell))->xid == xid)
			return true;
	}
	return false;
}

void
fuse_membership_add_move(Oid member)
{
	FuseXid xid = U64FromFullTransactionId(GetTopFullTransactionId());
	Datum values[] = {ObjectIdGetDatum(member), TimestampTzGetDatum(DT_NOBEGIN),
					  UInt64GetDatum(xid)};

	if (!has_xid(moves_of(member), xid))
		fuse_catalog_insert(FUSE_MEMBERSHIP, values, (bool[MEMBERSHIP_COLUMNS]){0});
}

List *
fuse_membership_former_parents(Oid member)
{
	List *moves = fuse_catalog_exists(FUSE_MEMBERSHIP) ? moves_of(member) : NIL;
	List *parents = NIL;
	FuseMembershipChange change;
	FuseCatalogScan *scan;
	bool isnull;

	if (moves == NIL)
		return NIL;
	scan = fuse_catalog_begin(FUSE_MEMBERSHIP, FUSE_MEMBERSHIP_PKEY, SnapshotSelf, 0);
	fuse_catalog_seek(scan, NULL);
	while (next_change(scan, &change))
	{
		if (change.time != DT_NOBEGIN && has_xid(moves, change.xid))
			parents = list_append_unique_oid(
				parents,
				DatumGetObjectId(slot_getattr(scan->slot, MEMBERSHIP_PARENT + 1, &isnull)));
	}
	fuse_catalog_end(scan);
	return parents;
}

void
fuse_membership_drop(Oid parent)
{
	FuseCatalogScan *scan = scan_parent(parent);

	while (fuse_catalog_next(scan) != NULL)
		fuse_catalog_delete(FUSE_MEMBERSHIP, &scan->slot->tts_tid);
	fuse_catalog_end(scan);
}
