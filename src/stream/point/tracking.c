/*
 * tracking.c
 *		Records since when a table's change_tracking option has been on, and refuses earlier points.
 *
 * The point at which it was turned on is kept in the storage row.  If the option is on and the row
 * has no such point, the table was created or rewritten with it, and has been tracked from its
 * beginning.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/manifest/history.h"
#include "catalog/options.h"
#include "catalog/storages.h"
#include "stream/changes/writes.h"
#include "stream/point/point_spec.h"
#include "stream/point/tracking.h"
#include "table/table.h"

FusePoint *
fuse_present_point(void)
{
	/* Only a transaction with an xid has a cut. */
	(void) GetTopTransactionId();
	CommandCounterIncrement();
	return fuse_point_from_snapshot(GetLatestSnapshot());
}

void
fuse_tracking_begin(Relation rel)
{
	FuseStorageId storage = fuse_table_ensure_storage(rel);

	Assert(CheckRelationLockedByMe(rel, ShareUpdateExclusiveLock, true));
	fuse_storage_row_set_tracked(storage, RelationGetRelid(rel), fuse_present_point());
}

static void
report_untracked(Relation rel)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("point is before change tracking began on table \"%s\"",
						   RelationGetRelationName(rel)),
					errhint("Choose a point after change_tracking was last turned on.")));
}

void
fuse_check_tracked(Relation rel, const FusePoint *point)
{
	FuseChangeRange untracked = {.rel = rel, .storage = fuse_table_storage(rel), .from = point};
	const char *name = RelationGetRelationName(rel);
	TimestampTz began;
	bool missed;

	if (!fuse_table_options(rel).change_tracking)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("change tracking is not enabled on table \"%s\"", name),
			 errhint(
				 "Turn it on for later changes with ALTER TABLE %s SET (change_tracking = true).",
				 quote_qualified_identifier(get_namespace_name_or_temp(RelationGetNamespace(rel)),
											name))));
	if ((untracked.to = fuse_storage_row_tracked(untracked.storage, &began)) == NULL)
		return;

	untracked.snapshot = fuse_committed_snapshot();
	missed = fuse_range_has_writes(&untracked, false);
	UnregisterSnapshot(untracked.snapshot);
	if (missed)
		report_untracked(rel);
}

void
fuse_check_tracked_time(Relation rel, Datum spec)
{
	const FusePointSpec *named = DatumGetFusePointSpec(spec);
	FuseStorageId storage = fuse_table_storage(rel);
	TimestampTz began;
	FusePoint *since;
	FuseCommit *last;

	if ((named->kind != FUSE_SPEC_TIMESTAMP && named->kind != FUSE_SPEC_SNAPSHOT) ||
		(since = fuse_storage_row_tracked(storage, &began)) == NULL || named->time >= began)
		return;

	/* If tracking began under a clock that was ahead, later commits have earlier times. */
	last = fuse_history_last(storage, SnapshotSelf, named->time);
	if (last == NULL || fuse_point_sees_whole(since, last->xid))
		report_untracked(rel);
}
