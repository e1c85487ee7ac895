/*
 * change_batch.c
 *		Loads the columns of a batch of changes, each when it is first asked for.
 *
 * The table's columns are the vectors of their blocks.  metadata$action is a dictionary of two entries,
 * so a condition on it is tested twice and grouping by it works on codes.  The text of a row id is
 * written only for the rows that are still selected.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "executor/stream_scan/change_batch.h"
#include "executor/stream_scan/changes_clause.h"
#include "stream/changes/carried.h"

/* metadata$row_id is the storage id and then the row id, in this many hexadecimal digits each. */
#define ID_DIGITS 16

/* The room of a column whose values have one length. */
typedef struct FixedColumn
{
	FuseBytes values[FUSE_BATCH_ROWS];
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} FixedColumn;

typedef struct ChangeRows
{
	const AttrNumber *sources;
	FuseChanges *changes;
	const FuseSelection *selection; /* of all the changes */
	Oid relid;
	char storage_digits[ID_DIGITS];

	uint64 actions_id;
	uint32 action_codes[FUSE_BATCH_ROWS];

	/* Each is made at first use. */
	FixedColumn *row_ids;
	FixedColumn *ctids;
	FixedColumn *tableoids;
} ChangeRows;

/* By whether the change is a deletion. */
static const FuseBytes actions[] = {{"INSERT", 6}, {"DELETE", 6}};

static inline void
format_id(uint64 id, char *digits)
{
	for (int i = ID_DIGITS - 1; i >= 0; i--, id >>= 4)
		digits[i] = "0123456789abcdef"[id & 15];
}

/* Starts a vector of values of "width" bytes, and returns where those are to be written. */
static char *
begin_fixed(FuseBatch *batch, FixedColumn **column, uint32 width, FuseVector *vector)
{
	if (*column == NULL)
	{
		*column = MemoryContextAllocZero(GetMemoryChunkContext(batch),
										 sizeof(FixedColumn) + (Size) FUSE_BATCH_ROWS * width);
		for (Size row = 0; row < FUSE_BATCH_ROWS; row++)
			(*column)->values[row] = (FuseBytes){(*column)->bytes + row * width, width};
	}
	*vector =
		(FuseVector){.rep = FUSE_REP_BYTES, .count = batch->count, .values = (*column)->values};
	return (*column)->bytes;
}

static void
load_actions(FuseBatch *batch, ChangeRows *rows, FuseVector *vector)
{
	const uint8 *is_delete = fuse_changes_are_deletes(rows->changes);

	for (int row = 0; row < batch->count; row++)
		rows->action_codes[row] = is_delete[row];
	*vector = (FuseVector){.rep = FUSE_REP_BYTES,
						   .count = batch->count,
						   .values = actions,
						   .codes = rows->action_codes,
						   .dictionary_size = lengthof(actions),
						   .dictionary_id = rows->actions_id};
}

static void
load_row_ids(FuseBatch *batch, ChangeRows *rows, FuseVector *vector)
{
	const FusePosition *row_ids = fuse_changes_row_ids(rows->changes);
	char *digits = begin_fixed(batch, &rows->row_ids, 2 * ID_DIGITS, vector);

	for (int i = 0; i < batch->selection.count; i++)
	{
		Size row = batch->selection.rows[i];

		memcpy(digits + row * 2 * ID_DIGITS, rows->storage_digits, ID_DIGITS);
		format_id(row_ids[row], digits + row * 2 * ID_DIGITS + ID_DIGITS);
	}
}

static void
load_ctids(FuseBatch *batch, ChangeRows *rows, FuseVector *vector)
{
	const FusePosition *row_ids = fuse_changes_row_ids(rows->changes);
	const uint8 *is_delete = fuse_changes_are_deletes(rows->changes);
	const uint8 *is_update = fuse_changes_are_updates(rows->changes, rows->selection);
	ItemPointer tids = (ItemPointer) begin_fixed(batch, &rows->ctids, sizeof(*tids), vector);

	for (int i = 0; i < batch->selection.count; i++)
	{
		int row = batch->selection.rows[i];

		fuse_change_to_tid(row_ids[row], is_delete[row], is_update[row], &tids[row]);
	}
}

static void
load_tableoids(FuseBatch *batch, ChangeRows *rows, FuseVector *vector)
{
	Oid *oids = (Oid *) begin_fixed(batch, &rows->tableoids, sizeof(Oid), vector);

	for (int row = 0; row < batch->count; row++)
		oids[row] = rows->relid;
}

static void
load_column(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	ChangeRows *rows = batch->owner;
	AttrNumber source = rows->sources[attnum - 1];

	switch (source)
	{
		case FUSE_COLUMN_ACTION:
			load_actions(batch, rows, vector);
			break;
		case FUSE_COLUMN_ISUPDATE:
			*vector =
				(FuseVector){.rep = FUSE_REP_BOOL,
							 .count = batch->count,
							 .values = fuse_changes_are_updates(rows->changes, &batch->selection)};
			break;
		case FUSE_COLUMN_ROW_ID:
			load_row_ids(batch, rows, vector);
			break;
		case FUSE_COLUMN_CTID:
			load_ctids(batch, rows, vector);
			break;
		case FUSE_COLUMN_TABLEOID:
			load_tableoids(batch, rows, vector);
			break;
		default:
			Assert(source > 0);
			fuse_changes_read(rows->changes, source, &batch->selection, vector);
	}
}

FuseBatch *
fuse_change_batch_create(TupleDesc desc, const AttrNumber *sources)
{
	ChangeRows *rows = palloc0(sizeof(ChangeRows));

	rows->sources = sources;
	rows->actions_id = fuse_dictionary_new_id();
	return fuse_batch_derive(desc, load_column, rows);
}

void
fuse_change_batch_attach(FuseBatch *batch, FuseChanges *changes, const FuseChangeRange *range)
{
	ChangeRows *rows = batch->owner;

	rows->changes = changes;
	rows->relid = RelationGetRelid(range->rel);
	format_id(fuse_range_id_storage(range), rows->storage_digits);
}

bool
fuse_change_batch_next(FuseBatch *batch)
{
	ChangeRows *rows = batch->owner;
	int count;

	rows->selection = fuse_changes_next_batch(rows->changes, &count);
	if (rows->selection != NULL)
		fuse_batch_renew(batch, count, rows->selection);
	return rows->selection != NULL;
}

void
fuse_change_batch_renew(FuseBatch *batch)
{
	fuse_batch_renew(batch, batch->count, ((ChangeRows *) batch->owner)->selection);
}
