/*
 * truncate.c
 *		Empties a table: by retiring every entry, or by forgetting its storage.
 *
 * TRUNCATE keeps the history.  It retires every entry and adds one deletion of all positions so
 * far, which raises the floor.  DROP, a table rewrite and ON COMMIT DELETE ROWS without change
 * tracking delete the storage's manifest rows instead.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/storage.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "catalog/manifest/fold.h"
#include "catalog/manifest/history.h"
#include "catalog/schema.h"
#include "store/metapage.h"
#include "table/pending/pending.h"
#include "table/read/locate.h"
#include "table/table.h"
#include "table/table_cache.h"
#include "table/write/flush.h"
#include "table/write/truncate.h"

static bool
collect_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	List **entries = arg;

	*entries = lappend(*entries, memcpy(palloc(sizeof(FuseEntry)), entry, sizeof(FuseEntry)));
	return true;
}

static void
retire_all(FuseManifest manifest, Relation rel, const FuseSight *sight, FuseRetirement *retirement)
{
	List *entries = NIL;
	ListCell *cell;

	/*
	 * Below the floor are only locks, and all the dead rows of this transaction's earlier
	 * TRUNCATEs.
	 */
	fuse_manifest_search(manifest, fuse_table_storage(rel), sight, fuse_table_floor(rel),
						 PG_INT64_MAX, collect_entry, &entries);
	foreach(cell, entries)
		fuse_retire(retirement, lfirst(cell), false);
	list_free_deep(entries);
}

void
fuse_table_truncate(Relation rel)
{
	FusePending *pending = fuse_pending_get(rel);
	CommandId cid = GetCurrentCommandId(true);
	FuseRetirement *retirement;
	FuseSight sight;

	Assert(CheckRelationLockedByMe(rel, AccessExclusiveLock, true));

	CheckTableForSerializableConflictIn(rel);

	/* Every other writer has ended, and a new snapshot sees what they left. */
	PushActiveSnapshot(GetLatestSnapshot());
	fuse_transaction_flush_table(rel);

	fuse_sight_begin(&sight, NULL);
	retirement = fuse_retirement_begin(pending->storage, sight.snapshot, FUSE_CAUSE_TRUNCATE, cid);
	retire_all(FUSE_MANIFEST_SEGMENTS, rel, &sight, retirement);
	retire_all(FUSE_MANIFEST_DELETIONS, rel, &sight, retirement);
	fuse_retirement_end(retirement, false);
	fuse_sight_end(&sight);

	fuse_truncation_add(pending->storage, fuse_metapage_next_position(rel) - 1, cid);
	fuse_pending_note(pending, FUSE_OP_TRUNCATE);
	PopActiveSnapshot();

	CacheInvalidateRelcache(rel);
	CommandCounterIncrement();
	fuse_locate_forget();
}

void
fuse_storage_drop(FuseStorageId storage)
{
	FusePending *pending = fuse_pending_find(storage);

	if (pending != NULL && pending->dropped_by == InvalidSubTransactionId)
	{
		fuse_pending_use(pending);
		pending->dropped_by = GetCurrentSubTransactionId();
	}
	if (fuse_catalogs_exist())
		fuse_history_drop(storage);
	fuse_locate_forget();
}

void
fuse_table_erase(Relation rel)
{
	fuse_storage_drop(fuse_table_storage(rel));
	RelationTruncate(rel, 0);
	fuse_table_forget_cache(rel);
}
