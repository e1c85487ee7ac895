/*
 * manifest.c
 *		Adds entries, and has what the searches by position and by writer share.
 *
 * An entry is in a row, in the journal or in a pack, and a fold moves it from the journal to the
 * others.  A search that is to find each just once needs an MVCC snapshot, and takes one if it is
 * given SnapshotSelf.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "catalog/journal/journal.h"
#include "catalog/manifest/manifest_internal.h"
#include "compat.h"

void
fuse_sight_begin(FuseSight *sight, Snapshot snapshot)
{
	sight->kind = snapshot != NULL ? FUSE_SEE_SNAPSHOT : FUSE_SEE_LATEST;
	sight->snapshot = RegisterSnapshot(snapshot != NULL ? snapshot : fuse_any_snapshot());
	sight->point = fuse_point_from_snapshot(sight->snapshot);
}

void
fuse_sight_end(FuseSight *sight)
{
	UnregisterSnapshot(sight->snapshot);
	pfree(unconstify(FusePoint *, sight->point));
}

Snapshot
fuse_steady_snapshot(Snapshot snapshot)
{
	return snapshot != NULL && snapshot->snapshot_type == SNAPSHOT_SELF ? fuse_committed_snapshot()
																		: snapshot;
}

void
fuse_steady_snapshot_release(Snapshot steady, Snapshot snapshot)
{
	if (steady != snapshot)
		UnregisterSnapshot(steady);
}

FuseEntryRow
fuse_entry_of_item(const FuseItem *item, FuseStorageId storage, const FusePack *pack,
				   FuseEntry *entry)
{
	fuse_item_get_entry(item, storage, entry);
	if (pack == NULL)
		entry->place = item->place;
	else
	{
		entry->retired = pack->folder;
		entry->retired_cid = pack->retired_cid;
		entry->retired_by = pack->retired_by;
		entry->folded = !pack->journaled; /* for all that we know */
	}
	return (FuseEntryRow){entry->manifest, .item = item};
}

static bool
is_other_entry(const FuseItem *item, TransactionId in_flight, void *arg)
{
	const FuseEntry *entry = arg;
	FuseEntry found;

	fuse_item_get_entry(item, entry->storage, &found);
	return found.seq != entry->seq;
}

bool
fuse_entry_is_repeated(const FuseEntry *entry, Snapshot snapshot)
{
	FuseItemQuery query = {FUSE_ITEM_KIND(entry->manifest), (int64) entry->added,
						   (int64) entry->added, .by_xid = true};

	return entry->folded && entry->retired != 0 && entry->retired == fuse_current_xid() &&
		   snapshot != NULL &&
		   !fuse_journal_search(entry->storage, snapshot, FUSE_JOURNAL_VISIBLE, &query,
								is_other_entry, unconstify(FuseEntry *, entry));
}

void
fuse_manifest_add(FuseManifest manifest, FuseEntry *entry, const bytea *payload, bool names_blocks)
{
	static FuseXid numbered_xid;
	static int32 last_seq;

	entry->added = U64FromFullTransactionId(GetTopFullTransactionId());
	if (numbered_xid != entry->added)
	{
		numbered_xid = entry->added;
		last_seq = 0;
	}
	entry->seq = ++last_seq;
	if (names_blocks || !fuse_journal_add_entry(manifest, entry, payload))
		fuse_entry_row_insert(manifest, entry, payload);
}
