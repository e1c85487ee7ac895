/*
 * changes.c
 *		Turns the row versions that a change range added and deleted into its net changes.
 *
 * There are four phases:
 *
 * 1. A survey of the versions that the range added and did not delete.  For each that is not its
 *    row's first, it notes the row id and a fingerprint.  It returns nothing.
 * 2. The older versions that the range deleted.  One whose row id was not noted is a plain DELETE.
 *    One whose fingerprint was not noted differs from its new version, so it is half of an update.
 *    The rest are set aside.
 * 3. The added versions again, each treated as its old version was.
 * 4. The versions set aside, paired by row id and compared byte for byte.
 *
 * So only the updates that may have changed nothing are sorted.  A change range that deletes
 * nothing starts at phase 3, and an append-only stream is that phase's first versions, deleted or
 * not.  A change range that a dump has carried is stored as changes already, and needs none of
 * this.
 *
 * The changes of phases 2 and 3 are handed out as batches of their blocks, and a column is decoded
 * when it is asked for.  Those of phase 4 and of a dump come one by one, and are copied into vectors.
 *
 * Pruning must not change what becomes of the rows that it leaves.  Two versions that are the same
 * meet or fail a condition together, so a pair of which one side is ruled out either differs, or is of
 * no use on both sides.  A reader that drops such rows unseen therefore needs no fingerprint of a pruned
 * version, and its row id only to tell an update.  For any other reader, a phase prunes only if none of
 * its rows can cancel another.  Phases 1 and 2 still walk the pruned batches, to count the deleted rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "stream/changes/carried.h"
#include "stream/changes/changes.h"
#include "stream/changes/collector.h"
#include "stream/changes/fingerprint.h"
#include "stream/changes/pairing.h"
#include "vector/column.h"
#include "vector/selection.h"

typedef enum Phase
{
	PHASE_START,
	PHASE_SURVEY,
	PHASE_DELETED,
	PHASE_ADDED,
	PHASE_PAIRED,
	PHASE_CARRIED,
	PHASE_DONE
} Phase;

/* One column of the rows in hand. */
typedef struct Column
{
	Datum values[FUSE_BATCH_ROWS];
	bool isnull[FUSE_BATCH_ROWS];
} Column;

/* Some of the table's columns, as attribute numbers less one. */
typedef struct ColumnList
{
	int count;
	int *indexes;
} ColumnList;

struct FuseChanges
{
	MemoryContext context;
	FuseChangeRange range;
	bool append_only;
	ColumnList wanted;
	ColumnList all;
	FuseChangeNeeds needs;

	FuseCarriedReader *carried;
	Phase phase;
	FuseSegmentScan *segment_scan;
	FuseChangeRangeDeletions deleted;
	int64 unexplained;	   /* positions of deleted.set whose rows have not been met */
	FusePositionSet *gone; /* the rows deleted before the range, if all others are read */

	/* Sets of row ids; NULL if the range deletes nothing. */
	FusePositionSet *replaced;		/* they have a new version */
	FusePositionSet *updated;		/* and an old one that differs */
	FusePositionSet *doubtful;		/* or an old one that may not */
	FuseFingerprints *fingerprints; /* of the new versions */
	FusePairing *pairing;			/* NULL until a row is set aside */

	/* The current batch: of a block, or else the collector's. */
	FuseSegmentScanBatch *batch;
	const FusePosition *row_ids; /* NULL until they are read */
	uint8 is_delete[FUSE_BATCH_ROWS];
	uint8 is_update[FUSE_BATCH_ROWS];
	FuseCollector *collector; /* NULL until it is needed */

	/* The rows in hand: some of a block's batch, as Datums. */
	MemoryContext batch_context;
	Column **columns; /* each made when it is first read */
	FuseSelection in_hand;
	int next_row;

	FuseChange change;
};

/* Lists the table's live columns: those in "only", or all of them. */
static ColumnList
list_columns(TupleDesc desc, bool all, const Bitmapset *only)
{
	ColumnList list = {.indexes = palloc(desc->natts * sizeof(int))};

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped && (all || bms_is_member(i + 1, only)))
			list.indexes[list.count++] = i;
	}
	return list;
}

FuseChanges *
fuse_changes_begin(const FuseChangeRange *range, bool append_only, const Bitmapset *wanted)
{
	TupleDesc desc = RelationGetDescr(range->rel);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseChanges *changes = palloc0(sizeof(FuseChanges));

	changes->context = context;
	changes->range = *range;
	changes->append_only = append_only;
	changes->wanted = list_columns(desc, false, wanted);
	changes->all = list_columns(desc, true, NULL);
	changes->batch_context =
		AllocSetContextCreate(context, "fuse changes batch", ALLOCSET_DEFAULT_SIZES);
	changes->columns = palloc0(desc->natts * sizeof(Column *));
	changes->change.values = palloc0(desc->natts * sizeof(Datum));
	changes->change.isnull = palloc(desc->natts * sizeof(bool));
	memset(changes->change.isnull, true, desc->natts * sizeof(bool));
	if (range->carried_part != 0)
	{
		changes->carried = fuse_carried_open(range);
		changes->phase = PHASE_CARRIED;
	}

	MemoryContextSwitchTo(caller);
	return changes;
}

void
fuse_changes_restrict(FuseChanges *changes, const FuseChangeNeeds *needs)
{
	Assert(changes->phase == PHASE_START || changes->phase == PHASE_CARRIED);
	changes->needs = *needs;
}

/* Releases memory and temporary files, at any row. */
void
fuse_changes_end(FuseChanges *changes)
{
	FusePositionSet *sets[] = {changes->deleted.set, changes->gone, changes->replaced,
							   changes->updated, changes->doubtful};

	if (changes->segment_scan != NULL)
		fuse_segment_scan_end(changes->segment_scan);
	if (changes->pairing != NULL)
		fuse_pairing_end(changes->pairing);
	for (int i = 0; i < lengthof(sets); i++)
	{
		if (sets[i] != NULL)
			fuse_position_set_close(sets[i]);
	}
	MemoryContextDelete(changes->context);
}

/* ---- A batch of a block ---- */

static inline bool
is_empty(const FusePositionSet *set)
{
	return set == NULL || fuse_position_set_count(set) == 0;
}

/* Reads a hidden column for the batch's selected rows. */
static const FusePosition *
read_hidden(const FuseSegmentScanBatch *batch, AttrNumber attnum)
{
	FuseVector vector;

	fuse_block_read(batch->reader, attnum, batch->first_row, batch->count, &batch->selection,
					&vector);
	return vector.values;
}

const FusePosition *
fuse_changes_row_ids(FuseChanges *changes)
{
	if (changes->batch == NULL)
		return changes->collector->row_ids;
	if (changes->row_ids == NULL)
		changes->row_ids = read_hidden(changes->batch, FUSE_ATTR_ROW_ID);
	return changes->row_ids;
}

const uint8 *
fuse_changes_are_deletes(FuseChanges *changes)
{
	if (changes->batch == NULL)
		return changes->collector->is_delete;
	return memset(changes->is_delete, changes->phase == PHASE_DELETED, changes->batch->count);
}

const uint8 *
fuse_changes_are_updates(FuseChanges *changes, const FuseSelection *selection)
{
	const FusePosition *row_ids;

	if (changes->batch == NULL)
		return changes->collector->is_update;
	memset(changes->is_update, false, changes->batch->count);
	if (is_empty(changes->updated))
		return changes->is_update;

	row_ids = fuse_changes_row_ids(changes);
	for (int i = 0; i < selection->count; i++)
		changes->is_update[selection->rows[i]] =
			fuse_position_set_contains(changes->updated, row_ids[selection->rows[i]]);
	return changes->is_update;
}

void
fuse_changes_read(FuseChanges *changes, AttrNumber attnum, const FuseSelection *selection,
				  FuseVector *vector)
{
	const FuseSegmentScanBatch *batch = changes->batch;

	if (batch == NULL)
		*vector = changes->collector->builders[attnum - 1].vector;
	else
		fuse_block_read(batch->reader, attnum, batch->first_row, batch->count,
						selection->count < batch->count ? selection : NULL, vector);
}

/* Makes the Datums of some columns, for the rows that changes->in_hand selects. */
static void
take_rows(FuseChanges *changes, const ColumnList *list)
{
	TupleDesc desc = RelationGetDescr(changes->range.rel);
	MemoryContext caller = MemoryContextSwitchTo(changes->batch_context);

	MemoryContextReset(changes->batch_context);
	for (int i = 0; i < list->count; i++)
	{
		int index = list->indexes[i];
		FuseVector vector;

		if (changes->columns[index] == NULL)
			changes->columns[index] = MemoryContextAlloc(changes->context, sizeof(Column));
		fuse_changes_read(changes, index + 1, &changes->in_hand, &vector);
		fuse_column_datums(TupleDescAttr(desc, index), &vector, &changes->in_hand,
						   changes->columns[index]->values, changes->columns[index]->isnull);
	}
	MemoryContextSwitchTo(caller);

	(void) fuse_changes_row_ids(changes);
	(void) fuse_changes_are_updates(changes, &changes->in_hand);
	changes->next_row = 0;
}

/* The next row in hand. */
static inline const FuseChange *
next_in_hand(FuseChanges *changes, const ColumnList *list)
{
	FuseChange *change = &changes->change;
	int taken = changes->next_row++;
	int row = changes->in_hand.rows[taken];

	change->is_delete = changes->phase == PHASE_DELETED;
	change->is_update = changes->is_update[row];
	change->row_id = changes->row_ids[row];
	for (int i = 0; i < list->count; i++)
	{
		int index = list->indexes[i];

		change->values[index] = changes->columns[index]->values[taken];
		change->isnull[index] = changes->columns[index]->isnull[taken];
	}
	return change;
}

/* Selects the batch's rows that are, or are not, the first version of their row. */
static void
select_versions(FuseChanges *changes, bool first)
{
	const FusePosition *row_ids = fuse_changes_row_ids(changes);
	const FusePosition *positions = read_hidden(changes->batch, FUSE_ATTR_POSITION);
	FuseSelection *selection = &changes->batch->selection;
	int kept = 0;

	for (int i = 0; i < selection->count; i++)
	{
		int row = selection->rows[i];

		selection->rows[kept] = row;
		kept += (row_ids[row] == positions[row]) == first;
	}
	selection->count = kept;
}

/* Makes a selection of the batch's rows whose ids are in a set. */
static void
select_members(FuseChanges *changes, FusePositionSet *set, FuseSelection *members)
{
	const FusePosition *row_ids = fuse_changes_row_ids(changes);
	const FuseSelection *selection = &changes->batch->selection;

	members->count = 0;
	for (int i = 0; i < selection->count; i++)
	{
		if (fuse_position_set_contains(set, row_ids[selection->rows[i]]))
			members->rows[members->count++] = selection->rows[i];
	}
}

/* Phase 1: notes the versions that may be the new side of an update. */
static void
survey_batch(FuseChanges *changes)
{
	const FuseSegmentScanBatch *batch = changes->batch;

	select_versions(changes, false);
	for (int i = 0; i < batch->selection.count; i++)
		fuse_position_set_add(changes->replaced, changes->row_ids[batch->selection.rows[i]]);
	if (!batch->is_pruned)
		fuse_fingerprints_add(changes->fingerprints, batch, &batch->selection, changes->row_ids);
}

/* Phase 2: notes the old sides of updates as updated or as doubtful. */
static void
classify_old_rows(FuseChanges *changes)
{
	FuseSelection old;
	bool matches[FUSE_BATCH_ROWS] = {0};

	select_members(changes, changes->replaced, &old);
	if (!changes->batch->is_pruned)
		fuse_fingerprints_test(changes->fingerprints, changes->batch, &old, changes->row_ids,
							   matches);
	for (int i = 0; i < old.count; i++)
		fuse_position_set_add(matches[i] ? changes->doubtful : changes->updated,
							  changes->row_ids[old.rows[i]]);
}

/* Moves the batch's doubtful rows to the sort. */
static void
set_aside(FuseChanges *changes)
{
	select_members(changes, changes->doubtful, &changes->in_hand);
	if (changes->in_hand.count > 0)
	{
		if (changes->pairing == NULL)
			changes->pairing = fuse_pairing_begin(RelationGetDescr(changes->range.rel));
		take_rows(changes, &changes->all);
		while (changes->next_row < changes->in_hand.count)
			fuse_pairing_add(changes->pairing, next_in_hand(changes, &changes->all));
		fuse_selection_subtract(&changes->batch->selection, &changes->in_hand);
	}
	changes->next_row = changes->in_hand.count;
}

/* Does the current phase's work on the batch, and returns whether it has changes to return now. */
static bool
process_batch(FuseChanges *changes)
{
	const FuseSegmentScanBatch *batch = changes->batch;
	bool is_deleted = changes->phase == PHASE_DELETED;

	if (batch->is_pruned && changes->needs.skips_is_update)
		return false;
	if (changes->phase == PHASE_SURVEY)
	{
		survey_batch(changes);
		return false;
	}
	if (is_deleted && !is_empty(changes->replaced))
		classify_old_rows(changes);
	if (batch->is_pruned)
		return false;

	if (changes->append_only && !changes->range.initial)
		select_versions(changes, true);
	if (!is_empty(changes->doubtful))
		set_aside(changes);
	return batch->selection.count > 0 &&
		   !(is_deleted ? changes->needs.skips_deletes : changes->needs.skips_inserts);
}

/* ---- The phases ---- */

/* Has the segment scan prune, if that can't turn half of a cancelled pair into a change. */
static void
prune_phase(FuseChanges *changes, FusePruningMode mode, bool may_cancel)
{
	const FuseChangeNeeds *needs = &changes->needs;

	if (needs->pruning != NULL)
		fuse_segment_scan_prune(changes->segment_scan, needs->pruning,
								may_cancel && !needs->drops_pruned ? FUSE_PRUNING_OFF : mode);
}

/* Begins a segment scan over the whole table as the range began. */
static FuseSegmentScan *
scan_initial_rows(FuseChanges *changes)
{
	changes->gone = fuse_position_set_create();
	return fuse_range_initial_rows(&changes->range, changes->gone);
}

/* Enters phase 1, unless the range deletes nothing. */
static bool
begin_survey(FuseChanges *changes)
{
	if (changes->append_only || changes->range.initial)
		return false;
	changes->deleted = fuse_range_deletions(&changes->range);
	changes->unexplained = fuse_position_set_count(changes->deleted.set);
	if (changes->unexplained == 0 && changes->deleted.floor == 0)
		return false;

	changes->replaced = fuse_position_set_create();
	changes->updated = fuse_position_set_create();
	changes->doubtful = fuse_position_set_create();

	/* Each later version comes with the deletion of an earlier one. */
	changes->fingerprints =
		fuse_fingerprints_create(RelationGetDescr(changes->range.rel), changes->unexplained);
	changes->segment_scan = fuse_range_added_rows(&changes->range, &changes->deleted);
	prune_phase(changes, FUSE_PRUNING_MARKS, true);
	return true;
}

/* Enters phase 2, unless the range deleted no older row, or none that matters to the reader. */
static bool
begin_deleted(FuseChanges *changes)
{
	bool may_cancel = !is_empty(changes->replaced);

	if (changes->needs.skips_deletes && !may_cancel)
		changes->unexplained = 0;
	else if (changes->deleted.floor > 0)
		changes->segment_scan = scan_initial_rows(changes);
	else if (changes->unexplained > 0)
		changes->segment_scan = fuse_range_older_rows(&changes->range, changes->deleted.set);
	if (changes->segment_scan != NULL)
		prune_phase(changes, FUSE_PRUNING_MARKS, may_cancel);
	return changes->segment_scan != NULL;
}

/* Enters phase 3.  A reader without a use for its rows gets no segment scan, unless they may cancel. */
static void
begin_added(FuseChanges *changes)
{
	bool may_cancel = !is_empty(changes->doubtful);

	/* Leaving out a DELETE whose row is gone would corrupt the consumer's copy silently. */
	if (changes->deleted.floor == 0 && changes->unexplained != 0)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("the history of table \"%s\" does not hold the rows that it deletes",
							   RelationGetRelationName(changes->range.rel))));

	if (changes->needs.skips_inserts && !may_cancel)
		return;
	if (changes->range.initial)
		changes->segment_scan = scan_initial_rows(changes);
	else
		changes->segment_scan =
			fuse_range_added_rows(&changes->range, changes->append_only ? NULL : &changes->deleted);
	prune_phase(changes, FUSE_PRUNING_SKIPS, may_cancel);
}

/* Ends the current segment scan and enters the next phase that has work. */
static void
next_phase(FuseChanges *changes)
{
	if (changes->segment_scan != NULL)
	{
		changes->unexplained -= fuse_segment_scan_members_met(changes->segment_scan);
		fuse_segment_scan_end(changes->segment_scan);
		changes->segment_scan = NULL;
	}

	if (changes->phase == PHASE_START && begin_survey(changes))
		changes->phase = PHASE_SURVEY;
	else if (changes->phase == PHASE_SURVEY && begin_deleted(changes))
		changes->phase = PHASE_DELETED;
	else if (changes->phase != PHASE_ADDED)
	{
		begin_added(changes);
		changes->phase = PHASE_ADDED;
	}
	else
		changes->phase = changes->pairing != NULL ? PHASE_PAIRED : PHASE_DONE;
}

/* Moves to the next batch of a block that has changes to return.  False if there is none left. */
static bool
next_block_batch(FuseChanges *changes)
{
	MemoryContext caller = MemoryContextSwitchTo(changes->context);

	while (changes->phase < PHASE_PAIRED)
	{
		changes->row_ids = NULL;
		changes->batch =
			changes->segment_scan != NULL ? fuse_segment_scan_next(changes->segment_scan) : NULL;
		if (changes->batch == NULL)
			next_phase(changes);
		else if (process_batch(changes))
			break;
	}
	MemoryContextSwitchTo(caller);
	return changes->batch != NULL;
}

/* The next of the changes that come from no block, or NULL. */
static const FuseChange *
next_single(FuseChanges *changes)
{
	const FuseChange *change = NULL;

	CHECK_FOR_INTERRUPTS();
	if (changes->phase == PHASE_PAIRED)
		change = fuse_pairing_next(changes->pairing);
	else if (changes->phase == PHASE_CARRIED)
		change = fuse_carried_read(changes->carried);
	if (change == NULL)
		changes->phase = PHASE_DONE;
	return change;
}

const FuseChange *
fuse_changes_next(FuseChanges *changes)
{
	if (changes->next_row == changes->in_hand.count)
	{
		const FuseSelection *selection;

		if (!next_block_batch(changes))
			return next_single(changes);
		selection = &changes->batch->selection;
		fuse_selection_slice(&changes->in_hand, selection, 0, selection->count);
		take_rows(changes, &changes->wanted);
	}
	return next_in_hand(changes, &changes->wanted);
}

const FuseSelection *
fuse_changes_next_batch(FuseChanges *changes, int *count)
{
	const FuseChange *change;

	if (next_block_batch(changes))
	{
		*count = changes->batch->count;
		return &changes->batch->selection;
	}
	if ((change = next_single(changes)) == NULL)
		return NULL;

	if (changes->collector == NULL)
		changes->collector =
			fuse_collector_create(RelationGetDescr(changes->range.rel), changes->wanted.indexes,
								  changes->wanted.count, changes->context);
	fuse_collector_empty(changes->collector);
	while (change != NULL && fuse_collector_add(changes->collector, change))
		change = next_single(changes);
	*count = changes->collector->selection.count;
	return &changes->collector->selection;
}
