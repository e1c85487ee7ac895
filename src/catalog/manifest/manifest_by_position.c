/*
 * manifest_by_position.c
 *		Finds the entries that span some positions.
 *
 * The position index is on (storage, retired, span, first_position, last_position).  Live entries
 * are thus apart from retired ones, and finding one costs an index search for each class of width,
 * however many entries there are.  A search of the past repeats that for each transaction that has
 * retired entries since.  The journal adds to the live entries, and a retirer's packs to its own.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "catalog/journal/journal.h"
#include "catalog/manifest/manifest_internal.h"
#include "compat.h"

/* Whether an entry that the sight's snapshot doesn't see is a later write that has not aborted. */
static bool
is_later_write(FuseEntryRow *row, const FuseSight *sight, FuseEntry *entry)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) row->scan->slot)->buffer;
	TransactionId remover = InvalidTransactionId;
	bool committed;

	/* For a snapshot that doesn't see the fold, such an entry is still in the journal. */
	if (entry->added_by == FUSE_CAUSE_COMPACTION || entry->folded ||
		entry->added == sight->point->cut_xid || fuse_point_limit(sight->point, entry->added) != 0)
		return false;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	committed = HeapTupleHeaderXminCommitted(row->tuple->t_data);
	if ((row->tuple->t_data->t_infomask & HEAP_XMAX_INVALID) == 0)
		remover = HeapTupleHeaderGetRawXmax(row->tuple->t_data);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	/* Its writer withdrew it (a failed speculative insertion), or we have retired it ourselves. */
	if (remover == entry->writer ||
		(TransactionIdIsValid(remover) && TransactionIdIsCurrentTransactionId(remover)))
		return false;

	if (committed)
		return true;
	if (TransactionIdIsInProgress(entry->writer))
	{
		entry->in_flight = entry->writer;
		return true;
	}
	return TransactionIdDidCommit(entry->writer);
}

static bool
is_in_force(const FuseEntry *entry, const FusePoint *point)
{
	return fuse_point_sees(point, entry->added, entry->added_cid) &&
		   (entry->retired == 0 || !fuse_point_sees(point, entry->retired, entry->retired_cid));
}

/* One search by position. */
typedef struct Search
{
	FuseManifest manifest;
	FuseStorageId storage;
	const FuseSight *sight; /* NULL if all are wanted that the snapshot sees */
	FusePosition first;
	FusePosition last;
	FuseEntryVisitor visit;
	void *arg;
	FuseNextPosition next_wanted; /* NULL if all from first to last are wanted */
	void *set;

	Snapshot snapshot;
	FuseEntryRow row;
	const FusePack *pack; /* that is being searched */
} Search;

static bool
is_latest(const Search *search)
{
	return search->sight != NULL && search->sight->kind == FUSE_SEE_LATEST;
}

/* For an entry that the snapshot sees, unless the sight is the latest. */
static bool
is_wanted(const Search *search, const FuseEntry *entry)
{
	return (search->sight == NULL || is_in_force(entry, search->sight->point)) &&
		   !fuse_entry_is_repeated(entry, search->snapshot);
}

static bool
is_in_sight(Search *search, FuseEntry *entry)
{
	bool visible =
		search->snapshot == NULL || fuse_catalog_sees(search->row.scan, search->snapshot);

	if (is_latest(search))
		return visible || is_later_write(&search->row, search->sight, entry);
	return visible && is_wanted(search, entry);
}

#define SEARCH_KEYS 6
#define ALL_SPANS (-1)

static FuseCatalog
position_index(FuseManifest manifest)
{
	return manifest == FUSE_MANIFEST_SEGMENTS ? FUSE_SEGMENT_POSITION_INDEX
											  : FUSE_DELETION_POSITION_INDEX;
}

static FuseEntryRow
begin_by_position(FuseManifest manifest, Snapshot snapshot, int nkeys)
{
	return (FuseEntryRow){manifest, fuse_catalog_begin(FUSE_MANIFEST_TABLE(manifest),
													   position_index(manifest), snapshot, nkeys)};
}

static void
begin_scan(Search *search)
{
	search->row = begin_by_position(search->manifest, NULL, SEARCH_KEYS);

	/* Inserts leave only one dead segment over a position for each tier of compaction. */
	if (search->first == search->last)
		search->row.scan->dead_rows_to_leave = Min(search->row.scan->dead_rows_to_leave, 8);
}

/* Seeks the entries of a retirer and class that begin at "lowest" or later, and reach "wanted". */
static void
seek_class(Search *search, FuseXid retirer, int span, FusePosition lowest, FusePosition wanted)
{
	ScanKeyData keys[SEARCH_KEYS];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(search->storage));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_XID8EQ, UInt64GetDatum(retirer));
	if (span == ALL_SPANS)
		ScanKeyInit(&keys[2], 3, BTLessEqualStrategyNumber, F_INT2LE,
					Int16GetDatum(FUSE_WIDEST_SPAN));
	else
	{
		ScanKeyInit(&keys[2], 3, BTEqualStrategyNumber, F_INT2EQ, Int16GetDatum(span));
		lowest = Max(lowest, wanted - fuse_span_width(span));
	}
	ScanKeyInit(&keys[3], 4, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(lowest));
	ScanKeyInit(&keys[4], 4, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(search->last));
	ScanKeyInit(&keys[5], 5, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(wanted));
	fuse_catalog_seek(search->row.scan, keys);
}

/*
 * Visits the entries of one span class, or all, that a transaction has retired, or with 0 that are
 * live.  Returns false if the visitor has had enough.
 *
 * With a set, the index and the set take turns to skip ahead, so the cost follows the smaller of
 * the two.  No entry is met twice: those that begin at one position come shortest first, so none of
 * them has been visited when one falls short.
 */
static bool
search_class(Search *search, FuseXid retirer, int span)
{
	FusePosition sought = search->first;
	FuseEntry entry;

	/* A search for a recent row ends in the journal, and does without this. */
	if (search->row.scan == NULL)
		begin_scan(search);
	seek_class(search, retirer, span, 0, sought);
	while (fuse_entry_row_next(&search->row, &entry))
	{
		if (search->next_wanted != NULL)
		{
			FusePosition wanted = search->next_wanted(search->set, entry.first_position);

			if (wanted == 0)
				break;
			if (wanted > Max(entry.last_position, sought))
			{
				sought = wanted;
				seek_class(search, retirer, span, entry.first_position, sought);
				continue;
			}
		}
		if (is_in_sight(search, &entry) && !search->visit(&entry, &search->row, search->arg))
			return false;
	}
	return true;
}

/* Whether a search's set, if it has one, has a member in [first, last]. */
static bool
wants_any(const Search *search, FusePosition first, FusePosition last)
{
	FusePosition wanted =
		search->next_wanted != NULL ? search->next_wanted(search->set, first) : first;

	return wanted != 0 && wanted <= last;
}

static bool
visit_found_item(const FuseItem *item, TransactionId in_flight, void *arg)
{
	const Search *search = arg;
	FuseEntry entry;
	FuseEntryRow row;

	if (!wants_any(search, item->low, item->high))
		return true;
	row = fuse_entry_of_item(item, search->storage, search->pack, &entry);
	entry.in_flight = in_flight;
	return (!is_latest(search) && !is_wanted(search, &entry)) ||
		   search->visit(&entry, &row, search->arg);
}

static bool
visit_found_in_pack(FuseItem *item, void *search)
{
	return visit_found_item(item, InvalidTransactionId, search);
}

static FuseItemQuery
query_of(const Search *search)
{
	return (FuseItemQuery){FUSE_ITEM_KIND(search->manifest), search->first, search->last};
}

/* Most packs of a later retirer have only later writes, and need not be read. */
static bool
search_pack(const FusePack *pack, FusePackRow *row, void *arg)
{
	Search *search = arg;
	const FusePoint *point = search->sight != NULL ? search->sight->point : NULL;
	FuseItemQuery query = query_of(search);

	search->pack = pack;
	return (point != NULL && pack->first_xid >= point->xmax && pack->first_xid > point->cut_xid) ||
		   !wants_any(search, pack->low, pack->high) ||
		   fuse_pack_search(row, &query, visit_found_in_pack, search);
}

/*
 * The same for every class, and for the items.  The journal comes first, as it must without a
 * snapshot.
 */
static bool
search_retirer(Search *search, FuseXid retirer)
{
	FuseItemQuery query = query_of(search);
	bool more;

	search->pack = NULL;
	if (retirer == 0)
		more = fuse_journal_search(search->storage, search->snapshot,
								   is_latest(search) ? FUSE_JOURNAL_LATEST : FUSE_JOURNAL_VISIBLE,
								   &query, visit_found_item, search);
	else
		more = fuse_packs_made_by(search->storage, search->snapshot, (char) query.kind, retirer,
								  retirer, query.low, query.high, search_pack, search);

	if (search->next_wanted == NULL && search->first <= 1 && search->last == PG_INT64_MAX)
		return more && search_class(search, retirer, ALL_SPANS);
	for (int span = FUSE_WIDEST_SPAN - (search->manifest == FUSE_MANIFEST_DELETIONS);
		 more && span >= 0; span--)
		more = search_class(search, retirer, span);
	return more;
}

/* The lowest retirer of a row above one, or 0. */
static FuseXid
next_row_retirer(FuseEntryRow *row, FuseStorageId storage, FuseXid after)
{
	ScanKeyData keys[2];
	FuseEntry entry;

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(storage));
	ScanKeyInit(&keys[1], 2, BTGreaterStrategyNumber, F_XID8GT, UInt64GetDatum(after));
	fuse_catalog_seek(row->scan, keys);
	return fuse_entry_row_next(row, &entry) ? Max(entry.retired, after + 1) : 0;
}

static bool
note_folder(const FusePack *pack, FusePackRow *row, void *retirer)
{
	*(FuseXid *) retirer = pack->folder;
	return false;
}

FuseXid
fuse_manifest_next_retirer(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
						   const FusePoint *point, FuseXid after)
{
	FuseEntryRow row = begin_by_position(manifest, snapshot, 2);
	FuseXid retirer = Max(after + 1, fuse_point_xmin(point)) - 1;

	do
	{
		after = retirer;
		retirer = next_row_retirer(&row, storage, after);
		fuse_packs_made_by(storage, snapshot, FUSE_ITEM_KIND(manifest), after + 1, retirer - 1, 0,
						   PG_INT64_MAX, note_folder, &retirer);
	} while (retirer != 0 && fuse_point_sees_whole(point, retirer));
	fuse_catalog_end(row.scan);
	return retirer;
}

/* The rest of a search of live entries: those that have been retired since the sight's point. */
static void
search_later_retirers(Search *search)
{
	const FuseSight *sight = search->sight;
	FuseXid retirer = 0;

	if (sight->kind == FUSE_SEE_PAST)
	{
		/* A snapshot would have to pass over all the entries of a retirer that it doesn't see. */
		do
			retirer = fuse_manifest_next_retirer(search->manifest, search->storage, NULL,
												 sight->point, retirer);
		while (retirer != 0 && search_retirer(search, retirer));
	}
	else if (sight->kind == FUSE_SEE_SNAPSHOT && fuse_manifest_altered())
	{
		/* A snapshot sees its own transaction's retirements in the heap, even later ones. */
		search_retirer(search, fuse_current_xid());
	}
}

static void
run_search(Search *search, Snapshot snapshot, FuseXid retirer, bool whole)
{
	search->snapshot = fuse_steady_snapshot(snapshot);
	if (search_retirer(search, retirer) && whole)
		search_later_retirers(search);
	if (search->row.scan != NULL)
		fuse_catalog_end(search->row.scan);
	fuse_steady_snapshot_release(search->snapshot, snapshot);
}

void
fuse_manifest_search(FuseManifest manifest, FuseStorageId storage, const FuseSight *sight,
					 FusePosition first, FusePosition last, FuseEntryVisitor visit, void *arg)
{
	Search search = {manifest, storage, sight, first, last, visit, arg};

	run_search(&search, sight != NULL ? sight->snapshot : NULL, 0, sight != NULL);
}

void
fuse_manifest_search_set(FuseManifest manifest, FuseStorageId storage, const FuseSight *sight,
						 FuseNextPosition next, void *set, FuseEntryVisitor visit, void *arg)
{
	Search search = {manifest, storage, sight, next(set, 1), PG_INT64_MAX, visit, arg, next, set};

	if (search.first != 0)
		run_search(&search, sight->snapshot, 0, true);
}

void
fuse_manifest_search_retirer(FuseManifest manifest, FuseStorageId storage, const FuseSight *sight,
							 FuseXid retirer, FusePosition first, FusePosition last,
							 FuseEntryVisitor visit, void *arg)
{
	Search search = {manifest, storage, sight, first, last, visit, arg};

	run_search(&search, sight->snapshot, retirer, false);
}

void
fuse_manifest_retired_by(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
						 FuseXid retirer, FuseEntryVisitor visit, void *arg)
{
	Search search = {manifest, storage, NULL, 0, PG_INT64_MAX, visit, arg};

	run_search(&search, snapshot, retirer, false);
}

void
fuse_manifest_rows_before(FuseManifest manifest, FuseStorageId storage, Snapshot snapshot,
						  FuseXid xmax, FuseEntryVisitor visit, void *arg)
{
	FuseEntryRow row = begin_by_position(manifest, snapshot, 2);
	ScanKeyData keys[2];
	FuseEntry entry;

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(storage));
	ScanKeyInit(&keys[1], 2, BTLessStrategyNumber, F_XID8LT, UInt64GetDatum(Max(xmax, 1)));
	fuse_catalog_seek(row.scan, keys);
	while (fuse_entry_row_next(&row, &entry) && visit(&entry, &row, arg))
		continue;
	fuse_catalog_end(row.scan);
}

FusePosition
fuse_manifest_floor(FuseStorageId storage, Snapshot snapshot, const FusePoint *point)
{
	FuseEntryRow row = begin_by_position(FUSE_MANIFEST_DELETIONS, snapshot, 3);
	FusePosition floor = 1;
	ScanKeyData keys[3];
	FuseEntry entry;

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(storage));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_XID8EQ, UInt64GetDatum(0));
	ScanKeyInit(&keys[2], 3, BTEqualStrategyNumber, F_INT2EQ, Int16GetDatum(FUSE_TRUNCATION_SPAN));
	row.scan->direction = BackwardScanDirection;
	fuse_catalog_seek(row.scan, keys);
	while (fuse_entry_row_next(&row, &entry))
	{
		if (point == NULL || fuse_point_sees(point, entry.added, entry.added_cid))
		{
			floor = entry.last_position + 1;
			break;
		}
	}
	fuse_catalog_end(row.scan);
	return floor;
}

bool
fuse_entry_is_indexed(const FuseEntry *entry, Snapshot snapshot)
{
	ScanKeyData keys[5];
	FuseCatalogScan *scan =
		fuse_catalog_begin(FUSE_MANIFEST_TABLE(entry->manifest), position_index(entry->manifest),
						   snapshot, lengthof(keys));
	ItemPointerData tid = entry->tid;
	HeapTuple tuple;
	bool found = false;

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(entry->storage));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_XID8EQ, UInt64GetDatum(entry->retired));
	ScanKeyInit(&keys[2], 3, BTEqualStrategyNumber, F_INT2EQ,
				Int16GetDatum(fuse_entry_span(entry)));
	ScanKeyInit(&keys[3], 4, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(entry->first_position));
	ScanKeyInit(&keys[4], 5, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(entry->last_position));
	fuse_catalog_seek(scan, keys);
	while (!found && (tuple = fuse_catalog_next(scan)) != NULL)
		found = ItemPointerEquals(&tuple->t_self, &tid);
	fuse_catalog_end(scan);
	return found;
}
