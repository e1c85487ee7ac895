/*
 * wipe.c
 *		The last step of PURGE HISTORY, which vacuum takes: overwriting what nothing uses any more.
 *
 * Freeing a block leaves its bytes in the pages, and so does pruning a heap tuple.  Values get into
 * the tuples of fuse.segment, as inline rows and bounds, and into those of fuse.carried and of
 * PostgreSQL's statistics.  The value of a column that was added with a default is in pg_attribute.
 * Such a tuple may have been pruned long before the purge, and nothing tells on which page, so we
 * go through all pages of those tables.  Only the ones with leftovers are written.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xloginsert.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_statistic_ext_data.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"

#include "catalog/cutoff.h"
#include "catalog/journal/journal.h"
#include "catalog/loan.h"
#include "catalog/schema.h"
#include "maintenance/progress.h"
#include "maintenance/vacuum/wipe.h"
#include "store/object/chunk_cache.h"
#include "store/object/external.h"
#include "store/object/ledger.h"
#include "table/read/fetch.h"
#include "table/table.h"

/* A reader's pin is brief, but a cursor's can last.  We try for a page this often, 1 ms apart. */
#define PIN_ATTEMPTS 200

/* This process has wiped from the shared heaps all that the transactions before this one deleted. */
static FuseXid heaps_wiped_before = 0;

static FuseXid
horizon_of(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	FuseXid horizon = fuse_horizon(rel);

	table_close(rel, NoLock);
	return horizon;
}

bool
fuse_wipe_is_due(Relation rel)
{
	FuseStorageId storage = fuse_table_storage(rel);
	FuseXid mark = fuse_purge_mark(storage);
	ListCell *cell;

	if (mark == 0 || horizon_of(fuse_catalog_oid(FUSE_SEGMENT)) <= mark)
		return false;

	/* Its copies of inherited blocks stay until their loans have ended too, which comes later. */
	foreach(cell, fuse_loans_from(storage, NULL))
	{
		if (((const FuseLoan *) lfirst(cell))->borrower == storage)
			return false;
	}
	return true;
}

/* Zeroes all of a heap page but its header, line pointers and tuples. */
static void
wipe_heap_page(Relation rel, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	PGAlignedBlock clean = {0};

	memcpy(clean.data, page, ((PageHeader) page)->pd_lower);
	for (OffsetNumber i = FirstOffsetNumber; i <= PageGetMaxOffsetNumber(page); i++)
	{
		ItemId item = PageGetItemId(page, i);

		if (ItemIdHasStorage(item))
			memcpy(clean.data + ItemIdGetOffset(item), PageGetItem(page, item),
				   ItemIdGetLength(item));
	}
	if (memcmp(clean.data, page, BLCKSZ) == 0)
		return;

	START_CRIT_SECTION();
	memcpy(page, clean.data, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(rel))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
}

static bool
has_dead_tuple(Relation rel, Buffer buffer, TransactionId horizon)
{
	Page page = BufferGetPage(buffer);

	for (OffsetNumber i = FirstOffsetNumber; i <= PageGetMaxOffsetNumber(page); i++)
	{
		ItemId item = PageGetItemId(page, i);
		HeapTupleData tuple = {.t_len = ItemIdGetLength(item), .t_tableOid = RelationGetRelid(rel)};

		if (!ItemIdIsNormal(item))
			continue;
		tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
		ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), i);
		if (HeapTupleSatisfiesVacuum(&tuple, horizon, buffer) == HEAPTUPLE_DEAD)
			return true;
	}
	return false;
}

/*
 * Prunes and wipes a pinned page, unless others keep it pinned too.  We don't queue for its cleanup
 * lock, since only one process may, and that one can be PostgreSQL's own vacuum.
 */
static bool
prune_and_wipe(Relation rel, Buffer buffer, TransactionId horizon)
{
	Page page = BufferGetPage(buffer);
	TransactionId removable = horizon;

	TransactionIdRetreat(removable);
	for (int i = 0; i < PIN_ATTEMPTS; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!ConditionalLockBufferForCleanup(buffer))
		{
			pg_usleep(1000);
			continue;
		}
		if (!has_dead_tuple(rel, buffer, horizon))
		{
			if (!PageIsNew(page))
				wipe_heap_page(rel, buffer);
			LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
			return true;
		}

		/* Core's other ways to prune change between minor releases.  This one goes by two hints. */
		PageSetPrunable(page, removable);
		PageSetFull(page);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		heap_page_prune_opt(rel, buffer);
	}
	return false;
}

/* Prunes and wipes a heap and its TOAST table.  Returns whether it got at every page. */
static bool
wipe_heap(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_VACUUM);
	BlockNumber length = RelationGetNumberOfBlocks(rel);
	TransactionId horizon = GetOldestNonRemovableTransactionId(rel);
	Oid toast = rel->rd_rel->reltoastrelid;
	bool complete = true;

	fuse_progress_phase("wiping manifests and statistics", length);
	for (BlockNumber blkno = 0; blkno < length; blkno++)
	{
		Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, blkno, RBM_NORMAL, strategy);

		complete &= prune_and_wipe(rel, buffer, horizon);
		ReleaseBuffer(buffer);
		fuse_progress_advance(1);
	}
	FlushRelationBuffers(rel);
	FreeAccessStrategy(strategy);
	table_close(rel, NoLock);
	return (!OidIsValid(toast) || wipe_heap(toast)) && complete;
}

/* The horizon of the catalogs is never later than the others, and a logical slot can hold it back. */
static void
wipe_shared_heaps(void)
{
	FuseXid horizon = horizon_of(StatisticRelationId);
	bool complete = wipe_heap(fuse_catalog_oid(FUSE_SEGMENT));

	if (fuse_catalog_exists(FUSE_CARRIED))
		complete &= wipe_heap(fuse_catalog_oid(FUSE_CARRIED));
	complete &= wipe_heap(AttributeRelationId);
	complete &= wipe_heap(AttrDefaultRelationId);
	if (fuse_catalog_exists(FUSE_PACK))
		complete &= wipe_heap(fuse_catalog_oid(FUSE_PACK));
	complete &= wipe_heap(StatisticRelationId);
	complete &= wipe_heap(StatisticExtDataRelationId);
	if (complete)
		heaps_wiped_before = horizon;
}

/* Whether the table, in this storage or an earlier one, has a directory in S3. */
static bool
has_used_remote_store(Relation rel)
{
	ListCell *cell;

	foreach(cell, fuse_ledger_list(0))
	{
		const FuseLedgerEntry *entry = lfirst(cell);

		if ((entry->relid == RelationGetRelid(rel) ||
			 entry->terms.released_for == RelationGetRelid(rel)) &&
			fuse_uri_is_remote(entry->directory))
			return true;
	}
	return false;
}

bool
fuse_wipe(Relation rel)
{
	FuseXid mark = fuse_purge_mark(fuse_table_storage(rel));

	Assert(CheckRelationLockedByMe(rel, ShareUpdateExclusiveLock, true));

	fuse_progress_begin(RelationGetRelid(rel), FUSE_PROGRESS_VACUUM);
	fuse_progress_phase("wiping freed pages", 0);
	fuse_journal_freeze(rel, fuse_horizon(rel));
	fuse_store_wipe(rel);

	/* Once is enough for all the partitions of a purge. */
	if (heaps_wiped_before <= mark)
		wipe_shared_heaps();
	fuse_progress_end();

	/* The cache can have blocks that vacuum removed long ago, whose names we no longer know. */
	if (has_used_remote_store(rel))
		fuse_chunk_cache_wipe();
	return heaps_wiped_before > mark;
}
