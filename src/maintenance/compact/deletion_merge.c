/*
 * deletion_merge.c
 *		Merging deletion entries, and taking out of them the rows that a rewrite has dropped.
 *
 * A merged entry no longer says who deleted a row, or what succeeded it.  So it takes in only the
 * deletions that every snapshot sees.  Streams and the past read the retired entries.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "maintenance/compact/deletion_merge.h"
#include "maintenance/progress.h"
#include "table/manifest/deletion.h"
#include "table/table.h"

typedef struct MergedRange
{
	int64 range; /* the hash key */
	int entries; /* if they have been counted */
	bool wanted;
	int journaled;			  /* entries, once the journal is to be folded */
	FuseRangeBitmap *dropped; /* NULL for none */
} MergedRange;

struct FuseDeletionMerge
{
	const FuseTableVersion *version;
	FuseXid horizon;
	const FusePoint *bound;
	FusePosition floor;
	MemoryContext context;
	HTAB *ranges;
	MergedRange *recent;
	int64 nwanted;
};

/* The entries of one range, and their positions. */
typedef struct Gathering
{
	const FuseDeletionMerge *merge;
	bool takes_rows; /* or only entries of the journal */
	List *entries;
	FuseRangeBitmap deleted;
} Gathering;

FuseDeletionMerge *
fuse_deletion_merge_create(const FuseTableVersion *version, FuseXid horizon, const FusePoint *bound)
{
	FuseDeletionMerge *merge = palloc(sizeof(FuseDeletionMerge));
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(MergedRange), .hcxt = CurrentMemoryContext};

	*merge = (FuseDeletionMerge){.version = version,
								 .horizon = horizon,
								 .bound = bound,
								 .floor = fuse_table_floor(version->rel),
								 .context = CurrentMemoryContext,
								 .ranges = hash_create("fuse merged ranges", 64, &control,
													   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	return merge;
}

/* Finds or adds the range of a position. */
static MergedRange *
range_of(FuseDeletionMerge *merge, FusePosition position)
{
	int64 range = FUSE_RANGE_OF(position);
	bool found;

	if (merge->recent == NULL || merge->recent->range != range)
	{
		merge->recent = hash_search(merge->ranges, &range, HASH_ENTER, &found);
		if (!found)
			*merge->recent = (MergedRange){.range = range};
	}
	return merge->recent;
}

static void
want_range(FuseDeletionMerge *merge, MergedRange *range)
{
	merge->nwanted += !range->wanted;
	range->wanted = true;
}

void
fuse_deletion_merge_drop(FuseDeletionMerge *merge, FusePosition position)
{
	MergedRange *range = range_of(merge, position);

	if (range->dropped == NULL)
		range->dropped = MemoryContextAllocZero(merge->context, sizeof(FuseRangeBitmap));
	fuse_range_set(range->dropped, FUSE_RANGE_OFFSET(position));
	want_range(merge, range);
}

/*
 * Whether an entry can be merged, because every snapshot sees its deletions.  One below the floor
 * has been retired by a later TRUNCATE.  An inherited one must outlast its own transaction, for the
 * older snapshots that ignore compactions.
 */
static bool
is_settled(const FuseDeletionMerge *merge, const FuseEntry *entry)
{
	if (entry->last_position < merge->floor || entry->added_by == FUSE_CAUSE_LOCK ||
		(merge->bound != NULL && !fuse_point_sees_whole(merge->bound, entry->added)))
		return false;
	return entry->added < merge->horizon || entry->added_by == FUSE_CAUSE_COMPACTION ||
		   (entry->added_by == FUSE_CAUSE_INHERITED && entry->added != fuse_current_xid());
}

static bool
count_entry(const FuseEntry *entry, FuseEntryRow *row, void *merge)
{
	CHECK_FOR_INTERRUPTS();
	if (is_settled(merge, entry))
		range_of(merge, entry->first_position)->entries++;
	return true;
}

bool
fuse_deletion_merge_add_crowded(FuseDeletionMerge *merge, int min_entries)
{
	HASH_SEQ_STATUS status;
	MergedRange *range;
	bool any = false;

	fuse_manifest_search(FUSE_MANIFEST_DELETIONS, merge->version->storage, &merge->version->sight,
						 0, PG_INT64_MAX, count_entry, merge);
	hash_seq_init(&status, merge->ranges);
	while ((range = hash_seq_search(&status)) != NULL)
	{
		if (range->entries >= min_entries)
		{
			want_range(merge, range);
			any = true;
		}
		range->entries = 0;
	}
	return any;
}

/* Adds an entry and its positions to a Gathering. */
static bool
gather_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	Gathering *gathering = arg;
	FuseDeletion deletion;

	if (!is_settled(gathering->merge, entry) || (entry->place == 0 && !gathering->takes_rows))
		return true;
	fuse_deletion_decode(entry, fuse_entry_payload(row), &deletion);
	for (int i = 0; i < deletion.count; i++)
		fuse_range_set(&gathering->deleted, deletion.marks[i].offset);
	gathering->entries =
		lappend(gathering->entries, memcpy(palloc(sizeof(FuseEntry)), entry, sizeof(FuseEntry)));
	return true;
}

/* Replaces a range's entries by one, or by none if all of their rows are gone. */
static void
merge_range(const FuseDeletionMerge *merge, const MergedRange *range, FuseRetirement *retirement,
			CommandId cid)
{
	Gathering gathering = {merge, range->wanted};
	FuseEntry entry = {.storage = merge->version->storage, .added_by = FUSE_CAUSE_COMPACTION};
	FuseDeletion merged = {.range = range->range,
						   .mode = FUSE_CLAIM_DELETE,
						   .marks = palloc(FUSE_RANGE_SIZE * sizeof(FuseMark))};
	ListCell *cell;

	Assert(CheckRelationLockedByMe(merge->version->rel, ShareUpdateExclusiveLock, true));

	fuse_manifest_search(FUSE_MANIFEST_DELETIONS, entry.storage, &merge->version->sight,
						 FUSE_RANGE_START(range->range), FUSE_RANGE_START(range->range + 1) - 1,
						 gather_entry, &gathering);
	foreach(cell, gathering.entries)
		fuse_retire(retirement, lfirst(cell), false);

	for (int offset = 0; offset < FUSE_RANGE_SIZE; offset++)
	{
		if (fuse_range_test(&gathering.deleted, offset) &&
			(range->dropped == NULL || !fuse_range_test(range->dropped, offset)))
			merged.marks[merged.count++] = (FuseMark){FUSE_NO_SUCCESSOR, cid, offset};
	}
	if (merged.count > 0)
		fuse_deletion_add(&entry, &merged);
}

/*
 * Merges the ranges that are wanted, or else the others that have several entries in the journal.
 */
static void
merge_ranges(FuseDeletionMerge *merge, bool wanted, FuseRetirement *retirement, CommandId cid)
{
	MemoryContext scratch =
		AllocSetContextCreate(merge->context, "fuse merged range", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	HASH_SEQ_STATUS status;
	MergedRange *range;

	hash_seq_init(&status, merge->ranges);
	while ((range = hash_seq_search(&status)) != NULL)
	{
		if (range->wanted != wanted || (!wanted && range->journaled < 2))
			continue;
		CHECK_FOR_INTERRUPTS();
		merge_range(merge, range, retirement, cid);
		MemoryContextReset(scratch);
		fuse_progress_advance(wanted);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static bool
count_journaled(const FuseEntry *entry, FuseEntryRow *row, void *merge)
{
	if (is_settled(merge, entry))
		range_of(merge, entry->first_position)->journaled++;
	return true;
}

bool
fuse_deletion_merge_apply(FuseDeletionMerge *merge, FuseRetirement *retirement, bool folds,
						  CommandId cid)
{
	if (merge->nwanted > 0)
	{
		fuse_progress_phase("merging deletions", merge->nwanted);
		merge_ranges(merge, true, retirement, cid);
	}

	/* A fold would make a row of each. */
	if (folds || fuse_retirement_folds(retirement))
	{
		fuse_manifest_items(FUSE_MANIFEST_DELETIONS, merge->version->storage,
							merge->version->sight.snapshot, false, count_journaled, merge);
		merge_ranges(merge, false, retirement, cid);
	}
	return merge->nwanted > 0;
}
