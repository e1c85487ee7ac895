/*
 * manifest_by_writer.c
 *		Finds the entries that some transactions added.
 *
 * Packs have the older items and the journal the newer, and the rows are merged into those.  So
 * entries come nearly in the order of their xids, which is that of a stream's rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "catalog/journal/journal.h"
#include "catalog/manifest/manifest_internal.h"
#include "compat.h"

typedef struct WriterSearch
{
	FuseStorageId storage;
	FuseEntryVisitor visit;
	void *arg;
	const FusePoint *from; /* NULL, or the entries are wanted of which "to" sees more than it */
	const FusePoint *to;
	FuseXid except;
	bool items_too;

	Snapshot snapshot;
	FuseItemQuery query;
	FuseEntryRow row;
	FuseEntry next; /* the row's */
	bool has_next;
	const FusePack *pack; /* that is being searched */
} WriterSearch;

static void
begin_by_writer(WriterSearch *search, FuseManifest manifest, Snapshot snapshot)
{
	search->snapshot = snapshot;
	search->query = (FuseItemQuery){FUSE_ITEM_KIND(manifest), 0, PG_INT64_MAX, .by_xid = true};
	search->row = (FuseEntryRow){manifest, fuse_catalog_begin(FUSE_MANIFEST_TABLE(manifest),
															  manifest == FUSE_MANIFEST_SEGMENTS
																  ? FUSE_SEGMENT_PKEY
																  : FUSE_DELETION_PKEY,
															  snapshot, 3)};
}

static void
seek_writers(WriterSearch *search)
{
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(search->storage));
	ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber, F_XID8GE,
				UInt64GetDatum(search->query.low));
	ScanKeyInit(&keys[2], 2, BTLessEqualStrategyNumber, F_XID8LE,
				UInt64GetDatum(search->query.high));
	fuse_catalog_seek(search->row.scan, keys);
	search->has_next = fuse_entry_row_next(&search->row, &search->next);
}

static bool
visit_if_between(const WriterSearch *search, const FuseEntry *entry, FuseEntryRow *row)
{
	if (search->from != NULL &&
		(entry->added == search->except || fuse_point_limit(search->to, entry->added) <=
											   fuse_point_limit(search->from, entry->added)))
		return true;
	return (search->items_too && fuse_entry_is_repeated(entry, search->snapshot)) ||
		   search->visit(entry, row, search->arg);
}

/* Visits the rows that come before an entry, or with NULL all that are left. */
static bool
visit_rows(WriterSearch *search, const FuseEntry *before)
{
	const FuseEntry *next = &search->next;

	while (search->has_next && (before == NULL || next->added < before->added ||
								(next->added == before->added && next->seq < before->seq)))
	{
		if (!visit_if_between(search, next, &search->row))
			return false;
		search->has_next = fuse_entry_row_next(&search->row, &search->next);
	}
	return true;
}

static bool
visit_written_item(const FuseItem *item, TransactionId in_flight, void *arg)
{
	WriterSearch *search = arg;
	FuseEntry entry;
	FuseEntryRow row = fuse_entry_of_item(item, search->storage, search->pack, &entry);

	return visit_rows(search, &entry) && visit_if_between(search, &entry, &row);
}

static bool
visit_written_in_pack(FuseItem *item, void *search)
{
	return visit_written_item(item, InvalidTransactionId, search);
}

static bool
visit_pack(const FusePack *pack, FusePackRow *row, void *arg)
{
	WriterSearch *search = arg;

	search->pack = pack;
	return fuse_pack_search(row, &search->query, visit_written_in_pack, search);
}

static bool
visit_packs(WriterSearch *search)
{
	return fuse_packs_search(search->storage, search->snapshot, &search->query, visit_pack, search);
}

static bool
visit_journal(WriterSearch *search)
{
	search->pack = NULL;
	return fuse_journal_search(search->storage, search->snapshot, FUSE_JOURNAL_VISIBLE,
							   &search->query, visit_written_item, search);
}

/* Visits the entries that the transactions [low, high] added. */
static bool
visit_writers(WriterSearch *search, FuseXid low, FuseXid high)
{
	search->items_too = true;
	search->query.low = (int64) low;
	search->query.high = (int64) Min(high, PG_INT64_MAX);

	/* A dirty snapshot must look in the order in which entries move. */
	if (search->snapshot->snapshot_type != SNAPSHOT_MVCC)
	{
		if (!visit_journal(search))
			return false;
		seek_writers(search);
		return visit_rows(search, NULL) && visit_packs(search);
	}
	seek_writers(search);
	return visit_packs(search) && visit_journal(search) && visit_rows(search, NULL);
}

/* Transactions that are no further apart than this are searched for together. */
#define NEAR_XIDS 64

void
fuse_manifest_between(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
					  const FusePoint *from, const FusePoint *to, FuseEntryVisitor visit, void *arg)
{
	WriterSearch search = {storage, visit, arg, from, to, from->cut_xid};
	bool more = true;

	begin_by_writer(&search, manifest, fuse_steady_snapshot(snapshot));
	for (int first = 0, last = 0; more && first < from->nunseen; first = ++last)
	{
		while (last + 1 < from->nunseen && from->unseen[last + 1] - from->unseen[last] <= NEAR_XIDS)
			last++;
		more = visit_writers(&search, from->unseen[first], from->unseen[last]);
	}
	search.except = 0;
	if (more && from->cut_xid != 0 && from->cut_xid < from->xmax)
		more = visit_writers(&search, from->cut_xid, from->cut_xid);
	if (more)
		visit_writers(&search, from->xmax, Max(to->xmax, to->cut_xid));
	fuse_catalog_end(search.row.scan);
	fuse_steady_snapshot_release(search.snapshot, snapshot);
}

void
fuse_manifest_added_by(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot, FuseXid xid,
					   FuseEntryVisitor visit, void *arg)
{
	WriterSearch search = {storage, visit, arg};

	begin_by_writer(&search, manifest, fuse_steady_snapshot(snapshot));
	visit_writers(&search, xid, xid);
	fuse_catalog_end(search.row.scan);
	fuse_steady_snapshot_release(search.snapshot, snapshot);
}

static void
visit_all_rows(WriterSearch *search, FuseManifest manifest, Snapshot snapshot, bool audit)
{
	begin_by_writer(search, manifest, snapshot);
	search->row.audit = audit;
	seek_writers(search);
	visit_rows(search, NULL);
	fuse_catalog_end(search->row.scan);
}

void
fuse_manifest_all(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
				  FuseEntryVisitor visit, void *arg)
{
	visit_all_rows(&(WriterSearch){storage, visit, arg}, manifest, snapshot, false);
}

void
fuse_manifest_items(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot, bool retired,
					FuseEntryVisitor visit, void *arg)
{
	WriterSearch search = {storage, visit, arg};

	begin_by_writer(&search, manifest, snapshot);
	(void) (retired ? visit_packs(&search) : visit_journal(&search));
	fuse_catalog_end(search.row.scan);
}

static bool
collect_tid(const FuseEntry *entry, FuseEntryRow *row, void *tids)
{
	appendBinaryStringInfo(tids, (const char *) &entry->tid, sizeof(ItemPointerData));
	return true;
}

/* The visitor may take hours, so it gets copies: a pin would hold up vacuum and replay. */
void
fuse_manifest_audit(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
					FuseEntryVisitor visit, void *arg)
{
	FuseEntryRow row = {manifest, .audit = true};
	Relation rel = table_open(fuse_catalog_oid(FUSE_MANIFEST_TABLE(manifest)), AccessShareLock);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	StringInfoData tids;
	bool more = true;

	initStringInfo(&tids);
	visit_all_rows(&(WriterSearch){storage, collect_tid, &tids}, manifest, snapshot, true);

	for (int at = 0; more && at < tids.len; at += sizeof(ItemPointerData))
	{
		FuseEntry entry;

		CHECK_FOR_INTERRUPTS();
		if (!table_tuple_fetch_row_version(rel, (ItemPointer) (tids.data + at), SnapshotAny, slot))
			continue;
		row.tuple = ExecCopySlotHeapTuple(slot);
		ExecClearTuple(slot);
		fuse_entry_row_read(&row, &entry);
		more = visit(&entry, &row, arg);
		heap_freetuple(row.tuple);
	}
	pfree(tids.data);
	ExecDropSingleTupleTableSlot(slot);
	table_close(rel, NoLock);
}
