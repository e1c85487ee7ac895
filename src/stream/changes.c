/*
 * changes.c
 *		Turns the row versions that a window added and deleted into its net changes.
 *
 * There are three phases:
 *
 * 1. The versions that the window added and did not delete.  A row's first version is a plain
 *    INSERT and is returned at once.  A later version may be half of an update, and is set aside.
 * 2. The older versions that the window deleted.  One whose row id was set aside joins it there;
 *    any other is a plain DELETE and is returned at once.
 * 3. The versions set aside, paired by row id.
 *
 * So only updated rows are sorted, and only they are read with all of their columns.  An
 * append-only stream is the first versions of phase 1, deleted or not.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/changes.h"
#include "stream/pairing.h"
#include "table/column.h"

typedef enum Phase
{
	PHASE_ADDED,
	PHASE_DELETED,
	PHASE_PAIRED,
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
	FuseWindow window;
	bool append_only;
	ColumnList wanted;
	ColumnList all;

	Phase phase;
	FuseSweep *sweep;
	FuseWindowDeletions deleted;
	int64 unexplained;	  /* positions of deleted.set whose rows have not been met */
	FusePairing *pairing; /* NULL until a row is set aside */

	/* The rows in hand. */
	MemoryContext batch_context;
	Column **columns; /* each made when it is first read */
	FusePosition row_ids[FUSE_BATCH_ROWS];
	int nrows;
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

/* Reads the manifests and enters the first phase. */
FuseChanges *
fuse_changes_begin(const FuseWindow *window, bool append_only, const Bitmapset *wanted)
{
	TupleDesc desc = RelationGetDescr(window->rel);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseChanges *changes = palloc0(sizeof(FuseChanges));

	changes->context = context;
	changes->window = *window;
	changes->append_only = append_only;
	changes->wanted = list_columns(desc, false, wanted);
	changes->all = list_columns(desc, true, NULL);
	changes->batch_context =
		AllocSetContextCreate(context, "fuse changes batch", ALLOCSET_DEFAULT_SIZES);
	changes->columns = palloc0(desc->natts * sizeof(Column *));
	changes->change.values = palloc0(desc->natts * sizeof(Datum));
	changes->change.isnull = palloc(desc->natts * sizeof(bool));
	memset(changes->change.isnull, true, desc->natts * sizeof(bool));

	if (!append_only)
	{
		changes->deleted = fuse_window_deletions(window);
		changes->unexplained = fuse_position_set_count(changes->deleted.set);
	}
	changes->phase = PHASE_ADDED;
	changes->sweep = fuse_window_added_rows(window, append_only ? NULL : &changes->deleted);

	MemoryContextSwitchTo(caller);
	return changes;
}

/* Releases memory and temporary files, at any row. */
void
fuse_changes_end(FuseChanges *changes)
{
	if (changes->sweep != NULL)
		fuse_sweep_end(changes->sweep);
	if (changes->pairing != NULL)
		fuse_pairing_end(changes->pairing);
	if (changes->deleted.set != NULL)
		fuse_position_set_close(changes->deleted.set);
	MemoryContextDelete(changes->context);
}

/* Takes the selected rows of a batch in hand, with some of their columns. */
static void
take_rows(FuseChanges *changes, const FuseSweepBatch *batch, const FuseSelection *selection,
		  const FusePosition *row_ids, const ColumnList *list)
{
	TupleDesc desc = RelationGetDescr(changes->window.rel);
	MemoryContext caller = MemoryContextSwitchTo(changes->batch_context);

	MemoryContextReset(changes->batch_context);
	for (int i = 0; i < list->count && selection->count > 0; i++)
	{
		int index = list->indexes[i];
		FuseVector vector;

		if (changes->columns[index] == NULL)
			changes->columns[index] = MemoryContextAlloc(changes->context, sizeof(Column));
		fuse_block_read(batch->reader, index + 1, batch->first_row, batch->count, selection,
						&vector);
		fuse_column_datums(TupleDescAttr(desc, index), &vector, selection,
						   changes->columns[index]->values, changes->columns[index]->isnull);
	}
	MemoryContextSwitchTo(caller);

	for (int i = 0; i < selection->count; i++)
		changes->row_ids[i] = row_ids[selection->rows[i]];
	changes->nrows = selection->count;
	changes->next_row = 0;
}

/* The next row in hand. */
static inline const FuseChange *
next_in_hand(FuseChanges *changes, const ColumnList *list)
{
	FuseChange *change = &changes->change;
	int row = changes->next_row++;

	change->is_delete = changes->phase == PHASE_DELETED;
	change->row_id = changes->row_ids[row];
	for (int i = 0; i < list->count; i++)
	{
		int index = list->indexes[i];

		change->values[index] = changes->columns[index]->values[row];
		change->isnull[index] = changes->columns[index]->isnull[row];
	}
	return change;
}

/* Reads a hidden column for a batch's selected rows. */
static const FusePosition *
read_hidden(const FuseSweepBatch *batch, AttrNumber attnum)
{
	FuseVector vector;

	fuse_block_read(batch->reader, attnum, batch->first_row, batch->count, &batch->selection,
					&vector);
	return vector.values;
}

/* Sets aside the rows of a batch that may be half of an update, and takes the others in hand. */
static void
divide_batch(FuseChanges *changes, const FuseSweepBatch *batch)
{
	bool added = changes->phase == PHASE_ADDED;
	const FusePosition *row_ids = read_hidden(batch, FUSE_ATTR_ROW_ID);
	const FusePosition *positions = added ? read_hidden(batch, FUSE_ATTR_POSITION) : NULL;
	FuseSelection plain;
	FuseSelection aside;

	plain.count = aside.count = 0;
	for (int i = 0; i < batch->selection.count; i++)
	{
		int row = batch->selection.rows[i];

		if (added ? row_ids[row] != positions[row]
				  : changes->pairing && fuse_pairing_may_match(changes->pairing, row_ids[row]))
			aside.rows[aside.count++] = row;
		else
			plain.rows[plain.count++] = row;
	}

	if (aside.count > 0 && !changes->append_only)
	{
		if (changes->pairing == NULL)
			changes->pairing = fuse_pairing_begin(RelationGetDescr(changes->window.rel));
		take_rows(changes, batch, &aside, row_ids, &changes->all);
		while (changes->next_row < changes->nrows)
			fuse_pairing_add(changes->pairing, next_in_hand(changes, &changes->all));
	}
	take_rows(changes, batch, &plain, row_ids, &changes->wanted);
}

/* Begins the sweep of phase 2; returns NULL if the window deleted no older row. */
static FuseSweep *
sweep_deleted_rows(FuseChanges *changes)
{
	FuseWindowDeletions *deleted = &changes->deleted;

	if (deleted->floor > 0)
	{
		fuse_position_set_close(deleted->set);
		deleted->set = fuse_position_set_create();
		return fuse_window_initial_rows(&changes->window, deleted->set);
	}
	if (changes->unexplained > 0)
		return fuse_window_older_rows(&changes->window, deleted->set);
	return NULL;
}

/* Ends the current sweep and enters the next phase that has work. */
static void
next_phase(FuseChanges *changes)
{
	changes->unexplained -= fuse_sweep_members_met(changes->sweep);
	fuse_sweep_end(changes->sweep);
	changes->sweep = NULL;

	if (changes->phase == PHASE_ADDED && (changes->sweep = sweep_deleted_rows(changes)) != NULL)
	{
		changes->phase = PHASE_DELETED;
		return;
	}

	/* Leaving out a DELETE whose row is gone would corrupt the consumer's copy silently. */
	if (changes->deleted.floor == 0 && changes->unexplained != 0)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("the history of table \"%s\" does not hold the rows that it deletes",
							   RelationGetRelationName(changes->window.rel))));
	changes->phase = changes->pairing != NULL ? PHASE_PAIRED : PHASE_DONE;
}

/* Returns the rows in hand, and moves through the phases for more. */
const FuseChange *
fuse_changes_next(FuseChanges *changes)
{
	while (changes->next_row == changes->nrows)
	{
		MemoryContext caller;
		FuseSweepBatch *batch;

		if (changes->phase == PHASE_DONE)
			return NULL;
		if (changes->phase == PHASE_PAIRED)
		{
			const FuseChange *change = fuse_pairing_next(changes->pairing);

			if (change == NULL)
				changes->phase = PHASE_DONE;
			return change;
		}

		caller = MemoryContextSwitchTo(changes->context);
		batch = fuse_sweep_next(changes->sweep);
		if (batch != NULL)
			divide_batch(changes, batch);
		else
			next_phase(changes);
		MemoryContextSwitchTo(caller);
	}
	return next_in_hand(changes, &changes->wanted);
}
