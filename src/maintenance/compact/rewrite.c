/*
 * rewrite.c
 *		Replacing blocks by new ones that hold the same rows, less the dead.
 *
 * Rows flow from the old blocks, through the sort if there is one, into the packer, and so do the
 * blocks that are carried.  Besides those, memory holds a few old segments and a bit for each
 * position of the ranges that lose rows.
 *
 * The manifests are searched as FUSE_SEE_LATEST, which unlike a snapshot's sight does not go through
 * all that this transaction has retired.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/journal/journal.h"
#include "maintenance/compact/deletion_merge.h"
#include "maintenance/compact/key_sort.h"
#include "maintenance/compact/packer.h"
#include "maintenance/compact/rewrite.h"
#include "maintenance/progress.h"
#include "table/cluster/order.h"
#include "table/read/fetch.h"
#include "table/read/locate.h"
#include "table/table.h"
#include "table/write/commit.h"
#include "vector/column.h"

/* How many old segments are in memory at once. */
#define LOADED_SEGMENTS 64

/* The horizon of a rewrite to which every deleted row is dead. */
#define NO_HORIZON PG_UINT64_MAX

struct FuseRewrite
{
	Relation rel;
	MemoryContext context;
	Snapshot snapshot;
	CommandId cid;
	FusePosition floor;
	FuseXid horizon;
	const FusePoint *bound;
	FuseTableVersion *version; /* of the deletions alone */
	FuseRetirement *retirement;
	FuseDeletionMerge *merge;
	FusePacker *packer;
	FuseKeySort *sort; /* NULL unless rows are being put in key order */
	int64 sorted_rows;
	bool replaced;
	bool folds; /* the journal, even if none of its entries is replaced */
};

/* One search for segments. */
typedef struct SegmentSearch
{
	FuseRewrite *rewrite;
	MemoryContext scratch;

	/* A survey has a visitor.  A replacement has positions to find, and gets a segment for each. */
	FuseSegmentVisitor visit;
	void *arg;
	const FusePosition *firsts;
	int count;
	FuseSegment **found;
} SegmentSearch;

static MemoryContext
create_scratch(MemoryContext parent)
{
	return AllocSetContextCreate(parent, "fuse rewrite scratch", ALLOCSET_DEFAULT_SIZES);
}

/* Rows are dead if a transaction before "horizon" deleted them, and "bound" is NULL or sees that. */
static FuseRewrite *
begin_rewrite(Relation rel, Snapshot snapshot, FuseXid horizon, const FusePoint *bound)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse rewrite", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseRewrite *rewrite = palloc0(sizeof(FuseRewrite));

	rewrite->rel = rel;
	rewrite->context = context;
	rewrite->snapshot = snapshot;
	rewrite->cid = GetCurrentCommandId(true);
	rewrite->floor = fuse_table_floor(rel);
	rewrite->horizon = horizon;
	rewrite->bound = bound;
	rewrite->version = fuse_version_open_deletions(rel, snapshot, horizon, bound);
	rewrite->retirement = fuse_retirement_begin(rewrite->version->storage, snapshot,
												FUSE_CAUSE_COMPACTION, rewrite->cid);
	rewrite->folds = horizon == NO_HORIZON;
	rewrite->merge = fuse_deletion_merge_create(rewrite->version, horizon, bound);
	rewrite->packer = fuse_packer_create(rel, rewrite->cid);
	MemoryContextSwitchTo(caller);
	return rewrite;
}

FuseRewrite *
fuse_rewrite_begin(Relation rel)
{
	return fuse_rewrite_begin_within(rel, NULL);
}

FuseRewrite *
fuse_rewrite_begin_within(Relation rel, const FusePoint *bound)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());

	return begin_rewrite(rel, snapshot, fuse_horizon(rel), bound);
}

FuseRewrite *
fuse_rewrite_begin_exclusive(Relation rel)
{
	Assert(CheckRelationLockedByMe(rel, AccessExclusiveLock, true));

	CommandCounterIncrement();
	return begin_rewrite(rel, RegisterSnapshot(GetLatestSnapshot()), NO_HORIZON, NULL);
}

/*
 * Whether the rewrite may replace a segment.  The transaction's own writes must keep their command
 * ids, so only an exclusive rewrite takes those.
 */
static bool
is_replaceable(const FuseRewrite *rewrite, const FuseEntry *entry)
{
	if (entry->last_position < rewrite->floor ||
		(rewrite->bound != NULL && !fuse_point_sees_whole(rewrite->bound, entry->added)))
		return false;
	if (entry->added == fuse_current_xid())
		return (entry->added_by == FUSE_CAUSE_COMPACTION || rewrite->horizon == NO_HORIZON) &&
			   entry->added_cid < rewrite->cid;
	return fuse_point_sees(rewrite->version->sight.point, entry->added, entry->added_cid);
}

/* Shows a segment to the survey's visitor. */
static bool
survey_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	SegmentSearch *search = arg;

	CHECK_FOR_INTERRUPTS();
	if (is_replaceable(search->rewrite, entry))
	{
		MemoryContext caller = MemoryContextSwitchTo(search->scratch);

		search->visit(fuse_segment_decode(entry, fuse_entry_payload(row)), search->arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(search->scratch);
	}
	return true;
}

void
fuse_rewrite_survey(FuseRewrite *rewrite, FuseSegmentVisitor visit, void *arg)
{
	SegmentSearch search = {rewrite, create_scratch(rewrite->context), visit, arg};

	fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, rewrite->version->storage,
						 &rewrite->version->sight, 0, PG_INT64_MAX, survey_entry, &search);
	MemoryContextDelete(search.scratch);
}

/* Decodes a segment if it is one of those that the search is for. */
static bool
load_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	SegmentSearch *search = arg;

	for (int i = 0; i < search->count; i++)
	{
		if (search->firsts[i] == entry->first_position && is_replaceable(search->rewrite, entry))
			search->found[i] = fuse_segment_decode(entry, fuse_entry_payload(row));
	}
	return true;
}

int32
fuse_rewrite_dead_rows(FuseRewrite *rewrite, const FuseSegment *segment, const FuseBlock *block)
{
	FuseBlockReader *reader;
	uint64 *dead;
	int32 count;

	if (!fuse_version_may_hide(rewrite->version, segment, block))
		return 0;
	reader = fuse_block_open(rewrite->rel, block);
	dead = fuse_version_dead_rows(rewrite->version, segment, block, reader, &count);
	if (dead != NULL)
		pfree(dead);
	fuse_block_close(reader);
	return count;
}

int
fuse_compare_positions(const void *a, const void *b)
{
	FusePosition x = *(const FusePosition *) a;
	FusePosition y = *(const FusePosition *) b;

	return (x > y) - (x < y);
}

/* Passes on the live rows of a batch, formed under the table's present columns. */
static void
move_rows(FuseRewrite *rewrite, FuseBlockReader *reader, int32 first, int count,
		  const FusePosition *positions, const uint64 *dead)
{
	TupleDesc desc = RelationGetDescr(rewrite->rel);
	Datum *columns = palloc0((Size) desc->natts * count * sizeof(Datum));
	bool *column_nulls = palloc((Size) desc->natts * count);
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts);
	FuseVector vector;

	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->attisdropped)
		{
			memset(column_nulls + (Size) i * count, true, count);
			continue;
		}
		fuse_block_read(reader, i + 1, first, count, NULL, &vector);
		fuse_column_datums(TupleDescAttr(desc, i), &vector, NULL, columns + (Size) i * count,
						   column_nulls + (Size) i * count);
	}
	fuse_block_read(reader, FUSE_ATTR_ROW_ID, first, count, NULL, &vector);

	for (int r = 0; r < count; r++)
	{
		HeapTuple tuple;
		FuseRow row;

		if (fuse_row_is_marked(dead, first + r))
			continue;
		for (int i = 0; i < desc->natts; i++)
		{
			values[i] = columns[(Size) i * count + r];
			isnull[i] = column_nulls[(Size) i * count + r];
		}
		tuple = heap_form_tuple(desc, values, isnull);
		row = (FuseRow){positions[r], ((const FusePosition *) vector.values)[r], tuple->t_data,
						tuple->t_len};
		if (rewrite->sort != NULL)
		{
			fuse_key_sort_put(rewrite->sort, &row);
			rewrite->sorted_rows++;
		}
		else
			fuse_packer_add_row(rewrite->packer, &row);
		heap_freetuple(tuple);
	}
}

/* Drops a block's dead rows and passes on the others.  Row groups are whole batches. */
static void
rewrite_block(FuseRewrite *rewrite, const FuseSegment *segment, const FuseBlock *block)
{
	MemoryContext context = create_scratch(rewrite->context);
	MemoryContext caller = MemoryContextSwitchTo(context);
	MemoryContext batch = create_scratch(context);
	FuseBlockReader *reader = fuse_block_open(rewrite->rel, block);
	int32 ndead;
	const uint64 *dead = fuse_version_dead_rows(rewrite->version, segment, block, reader, &ndead);

	MemoryContextSwitchTo(batch);
	for (int64 first = 0; first < block->row_count; first += FUSE_BATCH_ROWS)
	{
		int count = Min(block->row_count - first, FUSE_BATCH_ROWS);
		int live = count;
		const FusePosition *positions;
		FuseVector vector;

		CHECK_FOR_INTERRUPTS();
		fuse_block_read(reader, FUSE_ATTR_POSITION, first, count, NULL, &vector);
		positions = vector.values;
		for (int r = 0; dead != NULL && r < count; r++)
		{
			if (!fuse_row_is_marked(dead, first + r))
				continue;
			fuse_deletion_merge_drop(rewrite->merge, positions[r]);
			live--;
		}
		if (live > 0)
			move_rows(rewrite, reader, first, count, positions, dead);
		MemoryContextReset(batch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Retiring comes first, so that a conflict is found before the work. */
static void
replace_segment(FuseRewrite *rewrite, const FuseSegment *segment, FuseBlockChooser choose,
				void *arg)
{
	Assert(CheckRelationLockedByMe(rewrite->rel, ShareUpdateExclusiveLock, true));
	Assert(is_replaceable(rewrite, &segment->entry));
	rewrite->replaced = true;
	fuse_retire(rewrite->retirement, &segment->entry, fuse_segment_is_inline(segment));

	for (int i = 0; i < segment->entry.block_count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!choose(segment, &segment->blocks[i], arg))
			fuse_packer_add_block(rewrite->packer, &segment->blocks[i]);
		else
			rewrite_block(rewrite, segment, &segment->blocks[i]);
	}
	fuse_progress_advance(1);
}

void
fuse_rewrite_replace(FuseRewrite *rewrite, const FusePosition *firsts, int64 count,
					 FuseBlockChooser choose, void *arg)
{
	MemoryContext loaded = create_scratch(rewrite->context);
	MemoryContext caller = MemoryContextSwitchTo(loaded);

	for (int64 done = 0; done < count; done += LOADED_SEGMENTS)
	{
		FuseSegment *found[LOADED_SEGMENTS] = {NULL};
		SegmentSearch search = {rewrite, .firsts = firsts + done,
								.count = Min(LOADED_SEGMENTS, count - done), .found = found};

		fuse_manifest_search(FUSE_MANIFEST_SEGMENTS, rewrite->version->storage,
							 &rewrite->version->sight, search.firsts[0],
							 search.firsts[search.count - 1], load_entry, &search);
		for (int i = 0; i < search.count; i++)
		{
			if (found[i] == NULL)
				elog(ERROR, "no segment begins at position " INT64_FORMAT, search.firsts[i]);
			replace_segment(rewrite, found[i], choose, arg);
		}
		MemoryContextReset(loaded);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(loaded);
}

/* Empties the sort into blocks. */
static void
write_sorted(FuseRewrite *rewrite)
{
	MemoryContext scratch = create_scratch(rewrite->context);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	FuseRow row;

	fuse_progress_phase("writing rows", rewrite->sorted_rows);
	for (int64 done = 1; fuse_key_sort_next(rewrite->sort, &row); done++)
	{
		CHECK_FOR_INTERRUPTS();
		fuse_packer_add_row(rewrite->packer, &row);
		MemoryContextReset(scratch);
		if (done % FUSE_BATCH_ROWS == 0)
			fuse_progress_advance(FUSE_BATCH_ROWS);
	}
	fuse_packer_keep_order(rewrite->packer, false);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
fuse_rewrite_replace_sorted(FuseRewrite *rewrite, const FusePosition *firsts, int64 count,
							FuseBlockChooser choose, void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(rewrite->context);
	FuseOwnerGuard guard = fuse_cluster_enter(rewrite->rel);

	fuse_packer_keep_order(rewrite->packer, true);
	rewrite->sort = fuse_key_sort_begin(fuse_cluster_key_require(rewrite->rel));
	rewrite->sorted_rows = 0;
	fuse_rewrite_replace(rewrite, firsts, count, choose, arg);
	write_sorted(rewrite);
	fuse_key_sort_end(rewrite->sort);
	rewrite->sort = NULL;
	fuse_owner_leave(guard);
	MemoryContextSwitchTo(caller);
}

bool
fuse_rewrite_merge_deletions(FuseRewrite *rewrite, int min_entries)
{
	return fuse_deletion_merge_add_crowded(rewrite->merge, min_entries);
}

bool
fuse_rewrite_fold_crowded(FuseRewrite *rewrite)
{
	rewrite->folds = fuse_journal_is_crowded(rewrite->version->storage, rewrite->snapshot);
	return rewrite->folds;
}

static void
release(FuseRewrite *rewrite)
{
	UnregisterSnapshot(rewrite->snapshot);
	MemoryContextDelete(rewrite->context);
}

/* Deletions come last, since until now they told which rows are dead. */
bool
fuse_rewrite_end(FuseRewrite *rewrite, FuseOperation operation)
{
	bool changed;

	fuse_packer_finish(rewrite->packer);
	changed = fuse_deletion_merge_apply(rewrite->merge, rewrite->retirement, rewrite->folds,
										rewrite->cid);
	changed |= fuse_retirement_end(rewrite->retirement, rewrite->folds) || rewrite->replaced;
	if (changed)
	{
		fuse_transaction_note(rewrite->rel, operation);
		CommandCounterIncrement();
		fuse_locate_forget();
	}
	release(rewrite);
	return changed;
}

void
fuse_rewrite_abandon(FuseRewrite *rewrite)
{
	Assert(!rewrite->replaced);
	release(rewrite);
}
