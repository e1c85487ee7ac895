/*
 * indexing.c
 *		The callbacks that build indexes, fetch through them and clean them.
 *
 * An index entry's TID is a position.  Positions are never reused, so an entry that outlives its
 * row finds nothing, and can be removed at leisure.  There are no heap-only updates: every row
 * version has entries of its own.
 */
#include "postgres.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "am/am.h"
#include "am/slot.h"
#include "am/table_scan.h"
#include "catalog/cutoff.h"
#include "compat.h"
#include "store/metapage.h"
#include "table/pending/preview.h"
#include "table/read/fetch.h"
#include "table/read/size.h"
#include "table/table.h"
#include "am/index_entry.h"

/* How many entries bottom-up deletion may test without finding a dead one. */
#define FRUITLESS_CHECKS 16

static IndexFetchTableData *
fetch_begin(Relation rel)
{
	IndexFetchTableData *fetch = palloc(sizeof(IndexFetchTableData));

	*fetch = (IndexFetchTableData){.rel = rel};
	return fetch;
}

static void
fetch_reset(IndexFetchTableData *fetch)
{
}

static void
fetch_end(IndexFetchTableData *fetch)
{
	pfree(fetch);
}

/*
 * Fills the slot for a row in another backend's buffer; false if the caller needs values that we
 * lack.
 *
 * A unique check, which has a page locked, reads none.  ON CONFLICT only computes the index's
 * columns before it waits for the writer, so NULLs will do, unless they make an expression fail.
 * An exclusion check compares the values, and gets them from the row's preview.
 */
static bool
store_reserved(Relation rel, FusePosition position, TupleTableSlot *slot)
{
	int traits = InterruptHoldoffCount > 0 ? 0 : fuse_table_index_traits(rel);

	if ((traits & (FUSE_HAS_EXCLUSION | FUSE_HAS_EXPRESSION_INDEX)) == 0)
		ExecStoreAllNullTuple(slot);
	else
	{
		HeapTuple preview = fuse_preview_find(fuse_table_storage(rel), position);

		if (preview == NULL)
			return false;
		ExecForceStoreHeapTuple(preview, slot, true);
	}
	fuse_position_to_tid(position, &slot->tts_tid);
	return true;
}

/* Waits as the caller would, once it had found that the row conflicts. */
static void
wait_for_writer(Relation rel, ItemPointer tid, Snapshot dirty)
{
	if (dirty->speculativeToken != 0)
		SpeculativeInsertionWait(dirty->xmin, dirty->speculativeToken);
	else
		XactLockTableWait(dirty->xmin, rel, tid, XLTW_InsertIndexUnique);
}

static bool
fetch_row(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
		  bool *call_again, bool *all_dead)
{
	FusePosition position = fuse_tid_to_position(tid);
	FuseLocation location;
	FuseFetchResult result =
		fuse_fetch_indexed(fetch->rel, position, snapshot, &location, all_dead);

	/* A preview ends after its reservation, so it was never there if that still stands. */
	for (int misses = 0; result == FUSE_ROW_RESERVED && !store_reserved(fetch->rel, position, slot);
		 misses++)
	{
		if (misses > 0)
			wait_for_writer(fetch->rel, tid, snapshot);
		result = fuse_fetch_indexed(fetch->rel, position, snapshot, &location, all_dead);
	}

	*call_again = false;

	/* The planner looks for the ends of an index in this way, and takes the values from the index. */
	if (result == FUSE_ROW_VISIBLE && snapshot->snapshot_type == SNAPSHOT_NON_VACUUMABLE)
		ExecStoreAllNullTuple(slot);
	else if (result == FUSE_ROW_VISIBLE)
		fuse_slot_store(slot, fetch->rel, &location);
	return result != FUSE_ROW_INVISIBLE;
}

static TransactionId
find_deletable(Relation rel, TM_IndexDeleteOp *op)
{
	FuseXid latest = 0;
	int misses = 0;
	int kept = 0;

	for (int i = 0; i < op->ndeltids; i++)
	{
		TM_IndexStatus *status = &op->status[op->deltids[i].id];

		/* Each test is a search of the manifests, so make those that are likely to pay. */
		if (!status->knowndeletable &&
			(misses >= FRUITLESS_CHECKS || (op->bottomup && !status->promising)))
			continue;

		if (fuse_position_is_dead(rel, fuse_tid_to_position(&op->deltids[i].tid), &latest))
		{
			status->knowndeletable = true;
			misses = 0;
		}
		else if (status->knowndeletable)
			latest =
				Max(latest, fuse_horizon(rel) - 1); /* its marker's horizon was later than ours */
		else
			misses++;
		if (status->knowndeletable)
			op->deltids[kept++] = op->deltids[i];
	}
	op->ndeltids = kept;
	return (TransactionId) latest;
}

/*
 * A deferred check that is still due would pass over the old version, and an index that is being
 * built may never have checked it.
 */
static bool
is_plain_btree(Relation index)
{
	return index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
		   index->rd_index->indimmediate && !index->rd_index->indisexclusion &&
		   heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL) &&
		   heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL);
}

/*
 * A unique check fetches every version that the index has for the key, which is most of the work of
 * updating a hot row.  It can find nothing if the key stays: the old version had the key to itself,
 * and whoever wants it meanwhile meets that version and waits for us.  Heap-only updates skip it
 * too.
 *
 * Without the check we don't lock the key's first page, so another's check may be under way.  It
 * goes by ascending TID.  If it finds the old version dead, the new entry is in place and still
 * ahead of it.
 */
bool
fuse_am_index_unchecked(Relation rel, TupleTableSlot *slot)
{
	List *oids = RelationGetIndexList(rel);
	List *indexes = NIL;
	bool plain = true;
	ListCell *cell;

	foreach(cell, oids)
	{
		indexes = lappend(indexes, index_open(lfirst_oid(cell), RowExclusiveLock));
		if (!(plain = is_plain_btree(llast(indexes))))
			break;
	}

	foreach(cell, indexes)
	{
		Relation index = lfirst(cell);
		Datum values[INDEX_MAX_KEYS];
		bool isnull[INDEX_MAX_KEYS];

		for (int i = 0; plain && i < IndexRelationGetNumberOfAttributes(index); i++)
			values[i] = slot_getattr(slot, index->rd_index->indkey.values[i], &isnull[i]);
		if (plain)
			index_insert(index, values, isnull, &slot->tts_tid, rel, UNIQUE_CHECK_NO, true, NULL);
		index_close(index, RowExclusiveLock);
	}
	list_free(indexes);
	list_free(oids);
	return plain;
}

static double
build_scan(Relation rel, Relation index, IndexInfo *info, bool allow_sync, bool anyvisible,
		   bool progress, BlockNumber start, BlockNumber nblocks, IndexBuildCallback callback,
		   void *callback_state, TableScanDesc base)
{
	Snapshot own_snapshot = InvalidSnapshot;
	FuseTableScan *scan;
	double live = 0;
	FuseEntryMaker maker;

	/* Such an index, as BRIN or GIN, needs physical pages or bitmap scans, and we have neither. */
	if (index->rd_indam->amgettuple == NULL || start != 0 || nblocks != InvalidBlockNumber)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("fuse tables do not support %s indexes", get_am_name(index->rd_rel->relam)),
				 errhint("Use a btree, hash or gist index.")));

	if (base == NULL)
	{
		if (info->ii_Concurrent)
			own_snapshot = RegisterSnapshot(GetTransactionSnapshot());
		base = table_beginscan(rel, info->ii_Concurrent ? own_snapshot : SnapshotAny, 0, NULL);
	}
	scan = (FuseTableScan *) base;

	/* An old snapshot may see rows that PURGE HISTORY has erased, so it must not use this index. */
	if (fuse_table_storage(rel) != 0 &&
		fuse_purge_mark(fuse_table_storage(rel)) >= fuse_horizon(rel))
		info->ii_BrokenHotChain = true;

	/* One on a standby may see the dead rows, which we leave out. */
	if (fuse_table_storage(rel) != 0 && rel->rd_createSubid == InvalidSubTransactionId &&
		fuse_table_measure(rel).rows < fuse_metapage_next_position(rel) - fuse_table_floor(rel))
		fuse_table_announce_removal(rel, fuse_horizon(rel) - 1);

	/* A deleted row that an old snapshot may see is indexed, but is no duplicate of another. */
	fuse_entries_begin(&maker, rel, info);
	while (table_scan_getnextslot(base, ForwardScanDirection, maker.slot))
	{
		bool alive = !fuse_row_is_marked(scan->hidden, scan->row);

		live += alive;
		if (fuse_entry_compute(&maker))
			callback(index, &maker.slot->tts_tid, maker.values, maker.isnull, alive,
					 callback_state);
	}
	fuse_entries_end(&maker);
	table_endscan(base);
	UnregisterSnapshot(own_snapshot);
	return live;
}

/* Reads the sorted TIDs that the index has into an array of runs. */
static FuseRun *
read_indexed(Tuplesortstate *sorted, Size *count)
{
	Size capacity = 64;
	FuseRun *runs = palloc(capacity * sizeof(FuseRun));
	Datum encoded;
	bool isnull;

	*count = 0;
	while (tuplesort_getdatum(sorted, true, false, &encoded, &isnull, NULL))
	{
		FuseRun *last = *count > 0 ? &runs[*count - 1] : NULL;
		FusePosition position;
		ItemPointerData tid;

		CHECK_FOR_INTERRUPTS();
		itemptr_decode(&tid, DatumGetInt64(encoded));
		position = fuse_tid_to_position(&tid);
		if (last != NULL && position <= last->first + last->count)
		{
			last->count = position - last->first + 1;
			continue;
		}
		if (*count == capacity)
			runs = repalloc_huge(runs, (capacity *= 2) * sizeof(FuseRun));
		runs[(*count)++] = (FuseRun){position, 1};
	}
	return runs;
}

static int
compare_to_run(const void *key, const void *element)
{
	FusePosition position = *(const FusePosition *) key;
	const FuseRun *run = element;

	return position < run->first ? -1 : position >= run->first + run->count;
}

/* The last step of CREATE INDEX CONCURRENTLY: adds the rows that the index lacks. */
static void
validate_scan(Relation rel, Relation index, IndexInfo *info, Snapshot snapshot,
			  ValidateIndexState *state)
{
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	Size nruns;
	FuseRun *indexed = read_indexed(state->tuplesort, &nruns);
	FuseEntryMaker maker;

	fuse_entries_begin(&maker, rel, info);
	while (table_scan_getnextslot(scan, ForwardScanDirection, maker.slot))
	{
		FusePosition position = fuse_tid_to_position(&maker.slot->tts_tid);

		state->htups += 1;
		if (bsearch(&position, indexed, nruns, sizeof(FuseRun), compare_to_run) != NULL ||
			!fuse_entry_compute(&maker))
			continue;
		index_insert(index, maker.values, maker.isnull, &maker.slot->tts_tid, rel,
					 info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
		state->tups_inserted += 1;
	}
	fuse_entries_end(&maker);
	table_endscan(scan);
	pfree(indexed);
}

void
fuse_am_define_indexing(TableAmRoutine *am)
{
	am->index_fetch_begin = fetch_begin;
	am->index_fetch_reset = fetch_reset;
	am->index_fetch_end = fetch_end;
	am->index_fetch_tuple = fetch_row;
	am->index_delete_tuples = find_deletable;
	am->index_build_range_scan = build_scan;
	am->index_validate_scan = validate_scan;
}
