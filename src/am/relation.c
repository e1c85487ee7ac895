/*
 * relation.c
 *		The callbacks that create, copy, empty and measure a whole relation.
 *
 * PostgreSQL expects to replace a relation's file freely, but ours holds the history and the
 * counter of positions.  So wherever the history must survive, as in TRUNCATE, SET TABLESPACE and
 * VACUUM FULL, the new file gets a copy of the old one's blocks, and no manifest entry has to move.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/multixact.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/storage.h"
#include "catalog/storage_xlog.h"
#include "catalog/toasting.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "am/am.h"
#include "am/missing.h"
#include "catalog/journal/journal.h"
#include "catalog/options.h"
#include "compat.h"
#include "context.h"
#include "maintenance/vacuum/auto_vacuum.h"
#include "store/metapage.h"
#include "table/read/size.h"
#include "table/table.h"
#include "table/write/commit.h"
#include "table/write/truncate.h"

/* Creates a file for the relation, empty or as a copy of its present one. */
static void
create_file(Relation rel, const RelFileLocator *locator, char persistence, bool copy)
{
	SMgrRelation file = RelationCreateStorage(*locator, persistence, true);

	if (copy)
	{
		FlushRelationBuffers(rel);
		RelationCopyStorage(RelationGetSmgr(rel), file, MAIN_FORKNUM, persistence);
	}

	/* An empty init fork: after a crash the table has no metapage, and so starts a new history. */
	if (persistence == RELPERSISTENCE_UNLOGGED)
	{
		smgrcreate(file, INIT_FORKNUM, false);
		log_smgrcreate(locator, INIT_FORKNUM);
		smgrimmedsync(file, INIT_FORKNUM);
	}
	smgrclose(file);
}

/*
 * For a new table, or for a TRUNCATE that did not pass the utility hook, as in logical replication.
 * That one unlinks the old file, so we take the history along.
 */
static void
set_new_file(Relation rel, const RelFileLocator *locator, char persistence,
			 TransactionId *frozen_xid, MultiXactId *min_multi)
{
	bool creating = RelFileLocatorEquals(rel->rd_locator, *locator);
	bool has_history = !creating && fuse_table_storage(rel) != 0;

	/* The journal comes along, and may have xids that no vacuum has settled. */
	*frozen_xid = has_history ? rel->rd_rel->relfrozenxid : RecentXmin;
	*min_multi = GetOldestMultiXactId();

	if (has_history)
		fuse_table_truncate(rel);
	create_file(rel, locator, persistence, has_history);
	if (creating && !IsBinaryUpgrade && persistence != RELPERSISTENCE_TEMP)
		fuse_transaction_note_created(rel);
}

/*
 * For ON COMMIT DELETE ROWS, which comes after the pre-commit callbacks, and for a second TRUNCATE
 * in a replicated transaction, which must keep the history.
 */
static void
truncate_in_place(Relation rel)
{
	if (fuse_table_storage(rel) == 0)
		return;

	PushActiveSnapshot(GetTransactionSnapshot());
	if (RelationUsesLocalBuffers(rel) && !fuse_table_options(rel).change_tracking)
		fuse_table_erase(rel);
	else if (fuse_metapage_next_position(rel) > fuse_table_floor(rel))
	{
		fuse_table_truncate(rel);
		if (fuse_transaction_is_finished())
			fuse_transaction_finish(FUSE_FLUSH_LATE, fuse_auto_vacuum_before_record);
	}
	PopActiveSnapshot();
}

/* Rebuilds the indexes that take new entries.  One whose build failed might fail again. */
static void
rebuild_written_indexes(Relation rel)
{
	ReindexParams params = {0};
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool ready = index->rd_index->indisready;

		index_close(index, NoLock);
		if (!ready)
			continue;
		reindex_index(NULL, lfirst_oid(cell), true, rel->rd_rel->relpersistence, &params);
		CommandCounterIncrement();
	}
}

/*
 * For SET TABLESPACE.  A rollback returns to the old file, whose counter will hand out again the
 * positions that were taken in the new one.  So the indexes get new files too, which a rollback
 * discards along with their entries for those positions.
 */
static void
copy_data(Relation rel, const RelFileLocator *locator)
{
	rebuild_written_indexes(rel);
	create_file(rel, locator, rel->rd_rel->relpersistence, true);
	RelationDropStorage(rel);
}

/* For VACUUM FULL and CLUSTER.  The storage moves as it is, so no manifest changes. */
static void
copy_for_cluster(Relation old, Relation new, Relation index, bool use_sort,
				 TransactionId oldest_xmin, TransactionId *xid_cutoff, MultiXactId *multi_cutoff,
				 double *rows, double *removed, double *recently_dead)
{
	FuseTableSize size = fuse_table_measure(old);

	/* A CLUSTER that names the table was refused.  One of many tables must go on to the rest. */
	if (index != NULL)
		ereport(WARNING, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						  errmsg("fuse table \"%s\" keeps its order", RelationGetRelationName(old)),
						  errhint("Use ALTER TABLE ... CLUSTER BY, and then RECLUSTER.")));

	fuse_journal_freeze(old, fuse_xid_widen(oldest_xmin));
	if (fuse_table_storage(old) != 0)
		fuse_store_copy(old, new);
	fuse_missing_save(old);
	*rows = size.rows;
	*removed = 0;
	*recently_dead = size.deleted_rows;
}

/* Values are stored whole, so only a table that is leaving fuse needs TOAST (see am.h). */
static bool
needs_toast_table(Relation rel)
{
	return RelationGetRelid(rel) == fuse_context.converting;
}

static Oid
toast_am(Relation rel)
{
	return HEAP_TABLE_AM_OID;
}

void
fuse_am_prepare_conversion(Oid relid)
{
	FUSE_WITH(converting, relid, AlterTableCreateToastTable(relid, (Datum) 0, AccessExclusiveLock));
}

static void
estimate_size(Relation rel, int32 *widths, BlockNumber *pages, double *rows, double *all_visible)
{
	FuseTableSize size = fuse_table_estimate(rel);

	*pages = (BlockNumber) ceil(size.bytes_compressed / BLCKSZ);
	*rows = size.rows;
	*all_visible = 0;

	/* A table that was never analyzed may soon grow under a cached plan, so guess as heap does. */
	if (rel->rd_rel->reltuples < 0 && !rel->rd_rel->relhassubclass)
	{
		int32 width =
			get_rel_data_width(rel, widths) + MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData);
		int rows_per_page = (BLCKSZ - SizeOfPageHeaderData) / width;
		double guess = 10 * rows_per_page;

		if (*rows < guess)
		{
			*pages = Max(*pages, 10);
			*rows = guess;
		}
	}
}

void
fuse_am_define_relations(TableAmRoutine *am)
{
	am->relation_set_new_filelocator = set_new_file;
	am->relation_nontransactional_truncate = truncate_in_place;
	am->relation_copy_data = copy_data;
	am->relation_copy_for_cluster = copy_for_cluster;
	am->relation_size = table_block_relation_size;
	am->relation_needs_toast_table = needs_toast_table;
	am->relation_toast_am = toast_am;
	am->relation_estimate_size = estimate_size;
}
