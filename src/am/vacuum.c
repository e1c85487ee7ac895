/*
 * vacuum.c
 *		The table's part in core's lazy VACUUM: its indexes, its statistics and its xid limits.
 *
 * Lazy VACUUM can't write under an xid, so the manifests are left to maintenance/vacuum/vacuum.c.
 *
 * To clean the indexes we first note the fate of every stored position, in two bits, and then ask
 * that map about each index entry.  If maintenance_work_mem can't hold the whole map, it takes
 * several passes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/multixact.h"
#include "miscadmin.h"
#include "postmaster/autovacuum.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "am/am.h"
#include "catalog/journal/journal.h"
#include "compat.h"
#include "maintenance/progress.h"
#include "maintenance/vacuum/step.h"
#include "store/metapage.h"
#include "table/activity.h"
#include "table/read/fetch.h"
#include "table/read/size.h"
#include "table/read/version.h"
#include "table/table.h"

/* What is known of a position, in two bits. */
typedef enum Fate
{
	FATE_UNKNOWN, /* in no block: rolled back, compacted away, or a running writer's */
	FATE_KEPT,
	FATE_DEAD
} Fate;

#define FATES_PER_BYTE 4

/* One pass over the indexes deals with the positions [first, end), as many as memory allows. */
typedef struct Pass
{
	Relation rel;
	Relation index; /* the one being vacuumed */
	FusePosition first;
	FusePosition end;
	uint8 *fates;
	int64 kept;
	int64 recently_dead;  /* deleted rows that a snapshot may still see */
	FuseXid last_deleter; /* no row that is known to be dead was deleted later */
	FuseXid announced;	  /* the same, as far as standbys have been told */
	MemoryContext scratch;
} Pass;

static inline Fate
get_fate(const Pass *pass, FusePosition position)
{
	int64 i = position - pass->first;

	return (pass->fates[i / FATES_PER_BYTE] >> (i % FATES_PER_BYTE * 2)) & 3;
}

/* The position's fate must be unknown so far. */
static inline void
set_fate(Pass *pass, FusePosition position, Fate fate)
{
	int64 i = position - pass->first;

	pass->fates[i / FATES_PER_BYTE] |= fate << (i % FATES_PER_BYTE * 2);
}

/* Sets the fates of a block's rows. */
static void
survey_block(Pass *pass, FuseTableVersion *version, const FuseSegment *segment,
			 const FuseBlock *block)
{
	FuseBlockReader *reader = fuse_block_open(pass->rel, block);
	int32 count;
	uint64 *dead = fuse_version_dead_rows(version, segment, block, reader, &count);
	uint64 *hidden = fuse_version_hidden_rows(version, segment, block, reader, &count);

	/* Row groups are whole batches, but for the block's last. */
	for (int64 first = 0; first < block->row_count; first += FUSE_BATCH_ROWS)
	{
		FuseVector vector;

		count = Min(FUSE_BATCH_ROWS, block->row_count - first);
		fuse_block_read(reader, FUSE_ATTR_POSITION, first, count, NULL, &vector);
		for (int i = 0; i < count; i++)
		{
			FusePosition position = ((const FusePosition *) vector.values)[i];
			bool is_dead = fuse_row_is_marked(dead, first + i);

			if (position < pass->first || position >= pass->end)
				continue;
			set_fate(pass, position, is_dead ? FATE_DEAD : FATE_KEPT);
			pass->kept += !is_dead;
			pass->recently_dead += !is_dead && fuse_row_is_marked(hidden, first + i);
		}
	}
	fuse_block_close(reader);
}

/* Sets the fates of the pass's positions that committed blocks hold. */
static void
survey(Pass *pass, FuseTableVersion *version)
{
	MemoryContext caller = MemoryContextSwitchTo(pass->scratch);

	pass->kept = 0;
	fuse_progress_phase("finding dead rows", version->nsegments);
	for (int i = 0; i < version->nsegments; i++)
	{
		const FuseSegment *segment = version->segments[i];

		for (int j = 0; j < segment->entry.block_count; j++)
		{
			const FuseBlock *block = &segment->blocks[j];

			if (TransactionIdIsValid(segment->entry.in_flight) ||
				block->last_position < pass->first || block->first_position >= pass->end)
				continue;
			survey_block(pass, version, segment, block);
			MemoryContextReset(pass->scratch);
			vacuum_delay_point(false);
		}
		fuse_progress_advance(1);
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Asks the manifests, which can accept invalidations.  Those free an index's rd_amcache, into which
 * hashbulkdelete() keeps a pointer, so take it out of the relcache meanwhile.
 */
static Fate
look_up_fate(Pass *pass, FusePosition position)
{
	MemoryContext caller = MemoryContextSwitchTo(pass->scratch);
	void *cache = pass->index->rd_amcache;
	bool dead;

	pass->index->rd_amcache = NULL;
	dead = fuse_position_is_dead(pass->rel, position, &pass->last_deleter);
	pass->index->rd_amcache = cache;

	MemoryContextSwitchTo(caller);
	MemoryContextReset(pass->scratch);
	return dead ? FATE_DEAD : FATE_KEPT;
}

static bool
entry_is_dead(ItemPointer tid, void *arg)
{
	Pass *pass = arg;
	FusePosition position = fuse_tid_to_position(tid);

	if (position < pass->first || position >= pass->end)
		return false;
	if (get_fate(pass, position) == FATE_UNKNOWN)
		set_fate(pass, position, look_up_fate(pass, position));
	if (get_fate(pass, position) != FATE_DEAD)
		return false;
	if (pass->announced < pass->last_deleter)
		fuse_table_announce_removal(pass->rel, pass->last_deleter);
	pass->announced = pass->last_deleter;
	return true;
}

/* The most positions that a pass has memory for. */
static int64
pass_capacity(void)
{
	bool automatic = MyBackendType == B_AUTOVAC_WORKER && autovacuum_work_mem != -1;
	int64 kilobytes = automatic ? autovacuum_work_mem : maintenance_work_mem;

	return Min(kilobytes * 1024, (int64) MaxAllocSize - 1) * FATES_PER_BYTE;
}

/* Removes the entries of dead rows.  Returns how many deleted rows are not dead yet. */
static int64
remove_dead_entries(Relation rel, int nindexes, IndexVacuumInfo *infos,
					IndexBulkDeleteResult **results)
{
	FusePosition end = fuse_metapage_next_position(rel);
	FuseTableVersion *version = fuse_version_open_latest(rel, GetActiveSnapshot());
	Pass pass = {.rel = rel, .last_deleter = fuse_horizon(rel) - 1};

	pass.scratch = AllocSetContextCreate(version->context, "fuse vacuum", ALLOCSET_DEFAULT_SIZES);
	for (pass.first = fuse_table_floor(rel); pass.first < end; pass.first = pass.end)
	{
		pass.end = Min(end, pass.first + pass_capacity());
		pass.fates = palloc0((pass.end - pass.first) / FATES_PER_BYTE + 1);
		survey(&pass, version);

		fuse_progress_phase("vacuuming indexes", nindexes);
		for (int i = 0; i < nindexes && pass.kept < pass.end - pass.first; i++)
		{
			pass.index = infos[i].index;
			results[i] = index_bulk_delete(&infos[i], results[i], entry_is_dead, &pass);
			fuse_progress_advance(1);
		}
		pfree(pass.fates);
	}
	fuse_version_close(version);
	return pass.recently_dead;
}

/* Lets an index finish its vacuum, and records its size. */
static void
clean_up_index(IndexVacuumInfo *info, IndexBulkDeleteResult *result, int level)
{
	result = index_vacuum_cleanup(info, result);
	if (result == NULL)
		return;
	if (!result->estimated_count)
		vac_update_relstats(info->index, result->num_pages, result->num_index_tuples, 0, 0, false,
							InvalidTransactionId, InvalidMultiXactId, NULL, NULL, false);
	ereport(level, (errmsg("index \"%s\": %.0f entries removed",
						   RelationGetRelationName(info->index), result->tuples_removed)));
}

/* The vacuum of all of a table's indexes. */
typedef struct IndexWork
{
	Relation rel;
	BufferAccessStrategy strategy;
	int level; /* of messages */
	double rows;
	int64 recently_dead; /* the deleted rows that they must keep for now */
} IndexWork;

static void
vacuum_indexes(void *arg)
{
	IndexWork *work = arg;
	Relation rel = work->rel;
	Relation *indexes;
	int nindexes;
	IndexVacuumInfo *infos;
	IndexBulkDeleteResult **results;

	vac_open_indexes(rel, RowExclusiveLock, &nindexes, &indexes);
	infos = palloc(nindexes * sizeof(IndexVacuumInfo));
	results = palloc0(nindexes * sizeof(IndexBulkDeleteResult *));
	for (int i = 0; i < nindexes; i++)
	{
		infos[i] = (IndexVacuumInfo){.index = indexes[i],
									 .message_level = DEBUG2,
									 .num_heap_tuples = work->rows,
									 .strategy = work->strategy};
		fuse_set_vacuumed_table(&infos[i], rel);
	}

	if (nindexes > 0 && fuse_table_storage(rel) != 0)
		work->recently_dead = remove_dead_entries(rel, nindexes, infos, results);

	fuse_progress_phase("cleaning up indexes", nindexes);
	for (int i = 0; i < nindexes; i++)
	{
		clean_up_index(&infos[i], results[i], work->level);
		fuse_progress_advance(1);
	}
	vac_close_indexes(nindexes, indexes, NoLock);
}

static void
freeze_journal(void *rel)
{
	fuse_journal_freeze(rel, fuse_horizon(rel));
}

/*
 * No multixact is stored, and only the journal needs pg_xact, so the relation's limits can advance.
 */
static void
vacuum_relation(Relation rel, VacuumParams *params, BufferAccessStrategy strategy)
{
	TimestampTz start = GetCurrentTimestamp();
	TransactionId frozen_xid = GetOldestNonRemovableTransactionId(rel);
	int level = (params->options & VACOPT_VERBOSE) != 0 ? INFO : DEBUG2;
	IndexWork indexes = {rel, strategy, level};
	FuseTableSize size;

	fuse_progress_begin(RelationGetRelid(rel), FUSE_PROGRESS_VACUUM);

	/* VACUUM's snapshot predates its lock and holds nothing back, so it may miss a compaction. */
	InvalidateCatalogSnapshot();
	PushActiveSnapshot(GetLatestSnapshot());
	fuse_locate_forget();
	size = fuse_table_measure(rel);
	indexes.rows = size.rows;
	if (params->index_cleanup != VACOPTVALUE_DISABLED)
		(void) fuse_vacuum_step(rel, vacuum_indexes, &indexes);
	if (!fuse_vacuum_step(rel, freeze_journal, rel))
		frozen_xid = InvalidTransactionId;
	PopActiveSnapshot();

	vac_update_relstats(rel, RelationGetNumberOfBlocks(rel), size.rows, 0, 0,
						fuse_table_index_traits(rel) != 0, frozen_xid, GetOldestMultiXactId(), NULL,
						NULL, false);

	/* The rows whose entries had to stay count as dead, so that autovacuum comes back. */
	pgstat_report_vacuum(RelationGetRelid(rel), false, size.rows, indexes.recently_dead, start);
	ereport(level, (errmsg("table \"%s\": %.0f live rows, %.0f deleted rows still in blocks",
						   RelationGetRelationName(rel), size.rows, size.deleted_rows)));
	fuse_progress_end();

	if (MyBackendType == B_AUTOVAC_WORKER)
		fuse_request_vacuum(RelationGetRelid(rel));
}

void
fuse_am_define_vacuum(TableAmRoutine *am)
{
	am->relation_vacuum = vacuum_relation;
}
