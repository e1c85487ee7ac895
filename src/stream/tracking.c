/*
 * tracking.c
 *		Since when a table's change_tracking option has been on, and whether a window has changes.
 *
 * The point is kept with the storage.  One that has none has been tracked from its beginning if the
 * option is on: the table was created or rewritten with it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/history.h"
#include "catalog/options.h"
#include "catalog/schema.h"
#include "stream/changes.h"
#include "stream/moment.h"
#include "stream/tracking.h"
#include "table/deletion.h"
#include "table/table.h"

/* The state of a search for a write. */
typedef struct WriteSearch
{
	const FuseWindow *window;
	FuseManifest manifest;
	bool found;
	bool cuts_segment; /* one began before the window, and may go on in it */
} WriteSearch;

/* Whether a command ran in the window. */
static bool
ran_within(const FuseWindow *window, FuseXid xid, CommandId cid)
{
	return fuse_point_sees(window->to, xid, cid) && !fuse_point_sees(window->from, xid, cid);
}

/* Whether an entry that began before the window deleted a row in it. */
static bool
deletes_within(const FuseWindow *window, const FuseEntry *entry, FuseEntryRow *row)
{
	FuseDeletion deletion;

	fuse_deletion_decode(entry, fuse_entry_payload(row), &deletion);
	for (int i = 0; i < deletion.count; i++)
		if (ran_within(window, entry->added, deletion.marks[i].cid))
			return true;
	return false;
}

/* Whether the window inserted a row.  This reads blocks. */
static bool
inserts_within(const FuseWindow *window)
{
	FuseChanges *changes = fuse_changes_begin(window, true, NULL);
	bool found = fuse_changes_next(changes) != NULL;

	fuse_changes_end(changes);
	return found;
}

/* Stops at the first write.  A point that cuts through a transaction can cut through an entry. */
static bool
visit_write(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	WriteSearch *search = arg;

	if (entry->added_by != FUSE_CAUSE_WRITE && entry->added_by != FUSE_CAUSE_TRUNCATE)
		return true;
	if (ran_within(search->window, entry->added, entry->added_cid))
		search->found = true;
	else if (entry->added_by == FUSE_CAUSE_WRITE && search->manifest == FUSE_MANIFEST_DELETIONS)
		search->found |= deletes_within(search->window, entry, row);
	else if (entry->added_by == FUSE_CAUSE_WRITE)
		search->cuts_segment = true;
	return !search->found;
}

/* Searches one manifest. */
static bool
manifest_has_writes(const FuseWindow *window, FuseManifest manifest)
{
	WriteSearch search = {window, manifest};

	fuse_manifest_between(manifest, window->storage, window->snapshot, window->from, window->to,
						  visit_write, &search);
	return search.found || (search.cuts_segment && inserts_within(window));
}

bool
fuse_window_has_writes(const FuseWindow *window, bool append_only)
{
	return manifest_has_writes(window, FUSE_MANIFEST_SEGMENTS) ||
		   (!append_only && manifest_has_writes(window, FUSE_MANIFEST_DELETIONS));
}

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

	fuse_origin_set_tracked(storage, RelationGetRelid(rel), fuse_present_point());
}

/* Raises the error for a point that is too early. */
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
	FuseWindow untracked = {.rel = rel, .storage = fuse_table_storage(rel), .from = point};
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
	if ((untracked.to = fuse_origin_tracked(untracked.storage, &began)) == NULL)
		return;

	untracked.snapshot = RegisterSnapshot(GetCatalogSnapshot(fuse_catalog_oid(FUSE_STORAGE)));
	missed = fuse_window_has_writes(&untracked, false);
	UnregisterSnapshot(untracked.snapshot);
	if (missed)
		report_untracked(rel);
}

void
fuse_check_tracked_time(Relation rel, Datum moment)
{
	const FuseMoment *named = DatumGetFuseMoment(moment);
	TimestampTz began;

	if ((named->kind == FUSE_MOMENT_TIMESTAMP || named->kind == FUSE_MOMENT_SNAPSHOT) &&
		fuse_origin_tracked(fuse_table_storage(rel), &began) != NULL && named->time < began)
		report_untracked(rel);
}
