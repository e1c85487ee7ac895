/*
 * action.c
 *		Gives each row to the first action whose condition it meets, and carries the actions out.
 *
 * A piece's old columns are read from their block, and only as they are asked for: by a condition, by an
 * assignment, or to be copied.  All its new rows are checked before any old one is claimed, and the claim is
 * granted for all or for none.  So a piece that is refused has left no trace.
 */
#include "postgres.h"

#include "pgstat.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "executor/write/action.h"
#include "executor/write/modify.h"
#include "expr/expression.h"
#include "expr/projection.h"
#include "load/successors.h"
#include "table/manifest/deletion.h"
#include "table/write/claim_batch.h"
#include "vector/column.h"
#include "vector/gather.h"
#include "vector/selection.h"

typedef struct Action
{
	CmdType command;
	List *quals;
	FuseProjection *projection; /* NULL unless it makes rows */
	List *keys;

	FuseBatch *source;
	FuseBatch *chosen; /* the same columns, with a selection of its own */
	FuseBatch *result; /* the new rows, or else "chosen" */
} Action;

struct FuseChanger
{
	FuseModifying *statement;
	MemoryContext context;
	MemoryContext scratch;
	Relation rel;
	FuseFinder *finder;
	List *actions;
	FuseClaimer *claimer;
	FusePosition last_claimed;
	FuseLoad *load; /* NULL until it is needed, and again after a flush */

	/* The present piece.  Row i of "joined" has the columns of its i-th old row, and then the child's. */
	const FusePiece *piece;
	FuseBatch *old;
	uint16 old_rows[FUSE_BATCH_ROWS];
	FuseBatch *joined;
	FuseGatherSpace **spaces;
	FuseOldVersions deleted;
	FuseOldVersions updated;
};

struct FuseInserter
{
	FuseModifying *statement;
	Relation rel;
	List *actions;
	FuseLoad *load; /* as above */
};

/* ---- Choosing ---- */

static void
load_chosen(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	*vector = *fuse_batch_column(((Action *) batch->owner)->source, attnum);
}

static List *
compile_actions(const FuseModifying *statement, Relation rel, TupleDesc source, List *plans)
{
	List *actions = NIL;
	ListCell *cell;

	foreach(cell, plans)
	{
		Action *action = palloc0(sizeof(Action));
		List *plan = lfirst(cell);
		List *columns = list_nth(plan, FUSE_ACTION_COLUMNS);

		action->command = intVal(list_nth(plan, FUSE_ACTION_COMMAND));
		action->quals =
			fuse_expressions_compile(list_nth(plan, FUSE_ACTION_QUALS), statement->parent);
		if (action->command == CMD_UPDATE || action->command == CMD_INSERT)
			action->projection =
				fuse_projection_create(columns, RelationGetDescr(rel), statement->parent);
		action->keys = list_nth(plan, FUSE_ACTION_KEYS);
		action->chosen = fuse_batch_derive(source, load_chosen, action);
		actions = lappend(actions, action);
	}
	return actions;
}

/* Gives an action those of the rows that meet its condition, and returns how many. */
static int
choose_rows(Action *action, FuseBatch *source, const FuseSelection *rows)
{
	FuseBatch *chosen = action->chosen;

	action->source = source;
	fuse_batch_renew(chosen, source->count, rows);
	if (rows->count > 0)
		fuse_expressions_select(action->quals, chosen, &chosen->selection);
	action->result = action->projection != NULL ? fuse_project(action->projection, chosen) : chosen;
	return chosen->selection.count;
}

static FuseLoad *
begin_load(const FuseModifying *statement, Relation rel)
{
	FuseLoad *load = fuse_load_begin(rel, statement->parent->state->es_output_cid);

	if (statement->shares_memory)
		fuse_load_halve_memory(load);
	return load;
}

static void
count_rows(FuseModifying *statement, uint64 *total, int count)
{
	*total += count;
	statement->parent->state->es_processed += count;
}

/* ---- Rows of a table ---- */

static void
load_joined(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseChanger *changer = batch->owner;
	const FusePiece *piece = changer->piece;
	int natts = RelationGetNumberOfAttributes(changer->rel);
	FuseGatherSpace **space = &changer->spaces[attnum - 1];

	if (*space == NULL)
		*space = fuse_gather_space_create(changer->context);
	if (attnum <= natts)
		*vector = fuse_gather(fuse_batch_column(changer->old, attnum), changer->old_rows,
							  piece->count, *space);
	else
		*vector = fuse_gather(fuse_batch_column(piece->batch, (AttrNumber) (attnum - natts)),
							  piece->rows, piece->count, *space);
}

static TupleDesc
join_columns(TupleDesc left, TupleDesc right)
{
	TupleDesc desc = CreateTemplateTupleDesc(left->natts + right->natts);

	for (AttrNumber attnum = 1; attnum <= left->natts; attnum++)
		TupleDescCopyEntry(desc, attnum, left, attnum);
	for (AttrNumber attnum = 1; attnum <= right->natts; attnum++)
		TupleDescCopyEntry(desc, (AttrNumber) (left->natts + attnum), right, attnum);
	return desc;
}

FuseChanger *
fuse_changer_begin(FuseModifying *statement, Relation rel, FuseFinder *finder, List *actions)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse changer", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseChanger *changer = palloc0(sizeof(FuseChanger));
	TupleDesc desc = join_columns(RelationGetDescr(rel), statement->desc);

	changer->statement = statement;
	changer->context = context;
	changer->scratch = AllocSetContextCreate(context, "fuse keys", ALLOCSET_DEFAULT_SIZES);
	changer->rel = rel;
	changer->finder = finder;
	changer->actions = compile_actions(statement, rel, desc, actions);
	changer->claimer = fuse_claimer_create(rel, statement->parent->state->es_output_cid);
	changer->joined = fuse_batch_derive(desc, load_joined, changer);
	changer->spaces = palloc0(desc->natts * sizeof(FuseGatherSpace *));
	MemoryContextSwitchTo(caller);
	return changer;
}

/* Whether an update gives some row's column other bytes than it had. */
static bool
changes_column(FuseChanger *changer, Action *action, AttrNumber attnum)
{
	Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(changer->rel), attnum - 1);
	const FuseSelection *rows = &action->result->selection;
	const FuseVector *vectors[] = {fuse_batch_column(action->chosen, attnum),
								   fuse_batch_column(action->result, attnum)};
	MemoryContext caller = MemoryContextSwitchTo(changer->scratch);
	Datum values[2][FUSE_BATCH_ROWS];
	bool isnull[2][FUSE_BATCH_ROWS];
	bool changes = false;

	for (int side = 0; side < 2; side++)
		fuse_column_datums(attr, vectors[side], rows, values[side], isnull[side]);
	for (int i = 0; i < rows->count && !changes; i++)
		changes = isnull[0][i] != isnull[1][i] ||
				  (!isnull[0][i] &&
				   !datum_image_eq(values[0][i], values[1][i], attr->attbyval, attr->attlen));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(changer->scratch);
	return changes;
}

static bool
is_plain_update(FuseChanger *changer, Action *action)
{
	ListCell *cell;

	foreach(cell, action->keys)
	{
		if (changes_column(changer, action, (AttrNumber) lfirst_int(cell)))
			return false;
	}
	if (changer->load == NULL)
		changer->load = begin_load(changer->statement, changer->rel);
	return fuse_successors_check(changer->load, action->result);
}

/*
 * Appends the old versions of an action's rows to a list.  UPDATE and DELETE pass over a row that a join
 * gives them again.  For MERGE that is an error, which core raises once the claim has been refused.
 */
static void
list_versions(FuseChanger *changer, Action *action, FuseOldVersions *versions)
{
	const FusePosition *row_ids = fuse_batch_column(changer->old, FUSE_ATTR_ROW_ID)->values;
	const FusePosition *positions = changer->piece->positions;
	FuseSelection *rows = &action->result->selection;
	bool may_repeat = changer->statement->command != CMD_MERGE;
	FusePosition previous = changer->last_claimed;
	int first = versions->count;
	int kept = 0;

	for (int i = 0; i < rows->count; i++)
	{
		int row = rows->rows[i];

		if (may_repeat && positions[row] == previous)
			continue;
		versions->positions[first + kept] = previous = positions[row];
		versions->row_ids[first + kept] = row_ids[changer->old_rows[row]];
		rows->rows[kept++] = (uint16) row;
	}
	rows->count = kept;
	versions->count += kept;
}

/* Finds what is to be deleted and updated.  False if core must see to some of it. */
static bool
prepare_changes(FuseChanger *changer)
{
	FuseSelection rest;
	ListCell *cell;

	changer->deleted.count = changer->updated.count = 0;
	fuse_selection_fill(&rest, changer->joined->count, NULL);
	foreach(cell, changer->actions)
	{
		Action *action = lfirst(cell);

		if (choose_rows(action, changer->joined, &rest) == 0)
			continue;
		if (lnext(changer->actions, cell) != NULL)
			fuse_selection_subtract(&rest, &action->chosen->selection);
		if (action->command == CMD_UPDATE && !is_plain_update(changer, action))
			return false;
		if (action->command != CMD_NOTHING)
			list_versions(changer, action,
						  action->command == CMD_UPDATE ? &changer->updated : &changer->deleted);
	}
	return true;
}

static void
write_successors(FuseChanger *changer, FusePosition first)
{
	int done = 0;
	ListCell *cell;

	foreach(cell, changer->actions)
	{
		Action *action = lfirst(cell);

		if (action->command != CMD_UPDATE || action->result->selection.count == 0)
			continue;
		fuse_successors_add(changer->load, action->result, first + done,
							changer->updated.row_ids + done);
		done += action->result->selection.count;
	}
	Assert(done == changer->updated.count);
}

static void
count_changes(FuseChanger *changer)
{
	FuseModifying *statement = changer->statement;

	count_rows(statement, &statement->deleted, changer->deleted.count);
	count_rows(statement, &statement->updated, changer->updated.count);
	for (int i = 0; i < changer->deleted.count; i++)
		pgstat_count_heap_delete(changer->rel);
	for (int i = 0; i < changer->updated.count; i++)
		pgstat_count_heap_update(changer->rel, false, true);
}

bool
fuse_changer_apply(FuseChanger *changer, const FusePiece *piece)
{
	FusePosition successor = FUSE_NO_SUCCESSOR;

	changer->piece = piece;
	changer->old = fuse_finder_read(changer->finder, piece->places, piece->count);
	for (int i = 0; i < piece->count; i++)
		changer->old_rows[i] = (uint64) piece->places[i] % FUSE_BATCH_ROWS;
	fuse_batch_renew(changer->joined, piece->count, NULL);

	if (!prepare_changes(changer))
		return false;
	if (changer->deleted.count + changer->updated.count == 0)
		return true;
	if (!fuse_claim_batch(changer->claimer, &changer->deleted, &changer->updated, &successor))
		return false;
	changer->last_claimed = piece->positions[piece->count - 1];
	write_successors(changer, successor);
	count_changes(changer);
	return true;
}

void
fuse_changer_flush(FuseChanger *changer)
{
	if (changer->load != NULL)
		fuse_successors_end(changer->load);
	changer->load = NULL;
}

void
fuse_changer_end(FuseChanger *changer)
{
	fuse_changer_flush(changer);
	fuse_finder_release(changer->finder);
	MemoryContextDelete(changer->context);
}

/* ---- Rows that match none ---- */

FuseInserter *
fuse_inserter_create(FuseModifying *statement, Relation rel, List *actions)
{
	FuseInserter *inserter = palloc(sizeof(FuseInserter));

	*inserter =
		(FuseInserter){statement, rel, compile_actions(statement, rel, statement->desc, actions)};
	return inserter;
}

void
fuse_inserter_apply(FuseInserter *inserter, FuseBatch *batch, FuseSelection *rows)
{
	FuseModifying *statement = inserter->statement;
	ListCell *cell;

	foreach(cell, inserter->actions)
	{
		Action *action = lfirst(cell);
		int count = choose_rows(action, batch, rows);

		if (count > 0 && action->command == CMD_INSERT)
		{
			if (inserter->load == NULL)
				inserter->load = begin_load(statement, inserter->rel);
			if (!fuse_load_add(inserter->load, action->result, NULL))
				return;
			count_rows(statement, &statement->inserted, count);
		}
		fuse_selection_subtract(rows, &action->chosen->selection);
	}
	rows->count = 0;
}

void
fuse_inserter_flush(FuseInserter *inserter)
{
	if (inserter->load != NULL)
		fuse_load_end(inserter->load);
	inserter->load = NULL;
}
