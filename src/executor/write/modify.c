/*
 * modify.c
 *		Fuse Modify stands under a ModifyTable, and changes the rows itself that need nothing special.
 *
 * It finds where each row of a batch is stored, and cuts the batch into pieces, each of which lies in one
 * batch of a block.  A piece is changed as a whole (action.c), or else returned as tuples.  Core then waits,
 * rechecks or raises an error just as it would have without us.  Before that we write all that we have held
 * back, and we take no later piece until core is done, so rows are locked in the order in which they come.
 *
 * Old columns can be read only in the order of their blocks.  A scan gives rows in that order, and so does a
 * join that it probes.  At the first row that goes back, we sort the rest of the input.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_operator.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "executor/input.h"
#include "executor/scan/scan.h"
#include "executor/sort/sorter.h"
#include "executor/write/action.h"
#include "executor/write/modify.h"
#include "table/table.h"
#include "vector/selection.h"
#include "vector/values.h"

/* A batch with this share of fuse.min_batch_modify_rows shows that the estimate was about right. */
#define PROMISING_SHARE 16

/* In place of a table's number, for a row of a MERGE that matches none. */
#define NO_TABLE PG_INT32_MAX

int fuse_min_batch_modify_rows = 1000;

typedef struct Table
{
	Oid relid;
	List *actions;
	Relation rel; /* NULL until one of its rows comes */
	FuseFinder *finder;
	int64 next_place; /* no lower one keeps the order */
} Table;

/* Where the selected rows of a batch are stored. */
typedef struct Placement
{
	FuseSelection matched;
	FuseSelection unmatched;

	/* For the i-th matched row. */
	int32 tables[FUSE_BATCH_ROWS];
	FusePosition positions[FUSE_BATCH_ROWS];
	int64 places[FUSE_BATCH_ROWS];
} Placement;

typedef struct Modify
{
	FuseOperator op;
	FuseInput *input;
	bool passes_all;
	int64 passed; /* rows, while they seemed too few */
	FuseModifying statement;
	AttrNumber ctid;
	AttrNumber tableoid; /* 0 if there is one table */

	/* These are made when the work begins. */
	Table *tables; /* by OID */
	int ntables;
	Placement *placement;
	FuseBatch *declined;
	Relation root;

	FuseBatch *batch; /* the present one */
	int done;		  /* of its matched rows */
	int last_table;	  /* of the latest matched row that has come */
	FuseSorter *sorter;
	int changed_table;
	FuseChanger *changer;
	FuseInserter *inserter;
} Modify;

static void *
plan_member(const Modify *modify, FuseModifyPrivate member)
{
	return list_nth(fuse_operator_plan(&modify->op)->custom_private, member);
}

/* ---- Finding the rows ---- */

static Table *
open_table(Modify *modify, int number)
{
	Table *table = &modify->tables[number];

	if (table->rel == NULL)
	{
		table->rel = table_open(table->relid, NoLock);
		table->finder = fuse_finder_create(table->rel, modify->op.css.ss.ps.state->es_snapshot);
	}
	return table;
}

static void
find_tables(Modify *modify)
{
	Placement *placement = modify->placement;
	const FuseVector *oids = fuse_batch_column(modify->batch, modify->tableoid);
	const Table *table = modify->tables;

	for (int i = 0; i < placement->matched.count; i++)
	{
		Oid relid;

		memcpy(&relid, fuse_row_bytes(oids, placement->matched.rows[i]).data, sizeof(Oid));
		if (relid != table->relid)
			table = bsearch(&relid, modify->tables, modify->ntables, sizeof(Table), oid_cmp);
		if (table == NULL)
			elog(ERROR, "incorrect result relation OID %u", relid);
		placement->tables[i] = (int32) (table - modify->tables);
	}
}

static void
find_positions(Modify *modify)
{
	Placement *placement = modify->placement;
	const FuseSelection *selection = &modify->batch->selection;
	FuseVector tids = *fuse_batch_column(modify->batch, modify->ctid);
	int matched = 0;

	placement->unmatched.count = 0;
	for (int i = 0; i < selection->count; i++)
	{
		uint16 row = selection->rows[i];
		ItemPointerData tid;

		if (fuse_row_is_null(&tids, row))
		{
			placement->unmatched.rows[placement->unmatched.count++] = row;
			continue;
		}
		memcpy(&tid, fuse_row_bytes(&tids, row).data, sizeof(tid));
		placement->positions[matched] = fuse_tid_to_position(&tid);
		placement->matched.rows[matched++] = row;
	}
	placement->matched.count = matched;
	if (matched < selection->count && modify->statement.command != CMD_MERGE)
		elog(ERROR, "ctid is NULL");
}

/* Whether these places of a table follow all that have come.  Once a table is left, none does. */
static bool
keeps_order(Modify *modify, int number, const int64 *places, int count)
{
	Table *table = &modify->tables[number];
	bool ascend = places[0] >= table->next_place;

	for (int i = 1; i < count; i++)
		ascend &= places[i] >= places[i - 1];
	if (modify->last_table != number && modify->last_table != NO_TABLE)
		modify->tables[modify->last_table].next_place = PG_INT64_MAX;
	modify->last_table = number;
	table->next_place = places[count - 1];
	return ascend;
}

/* Makes a batch the present one, and returns whether its rows keep the order. */
static bool
place_rows(Modify *modify, FuseBatch *batch)
{
	Placement *placement = modify->placement;
	bool in_order = true;

	modify->batch = batch;
	modify->done = 0;
	find_positions(modify);
	if (modify->ntables > 1)
		find_tables(modify);
	for (int first = 0, end; first < placement->matched.count; first = end)
	{
		int number = placement->tables[first];

		end = modify->ntables > 1 ? first + 1 : placement->matched.count;
		while (end < placement->matched.count && placement->tables[end] == number)
			end++;
		fuse_finder_locate(open_table(modify, number)->finder, placement->positions + first,
						   end - first, placement->places + first);
		in_order &= keeps_order(modify, number, placement->places + first, end - first);
	}
	return in_order;
}

/* ---- Sorting ---- */

/* The child's columns, followed by the keys. */
typedef struct SortedRows
{
	Modify *modify;
	int32 tables[FUSE_BATCH_ROWS];
	int64 places[FUSE_BATCH_ROWS];
} SortedRows;

static void
load_sorted(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	const SortedRows *rows = batch->owner;

	if (attnum == batch->desc->natts)
		*vector =
			(FuseVector){.rep = FUSE_REP_INT64, .count = batch->count, .values = rows->places};
	else if (attnum == batch->desc->natts - 1)
		*vector =
			(FuseVector){.rep = FUSE_REP_INT32, .count = batch->count, .values = rows->tables};
	else
		*vector = *fuse_batch_column(rows->modify->batch, attnum);
}

static TupleDesc
create_sorter(Modify *modify)
{
	int natts = modify->statement.desc->natts;
	TupleDesc desc = CreateTemplateTupleDesc(natts + 2);
	Sort *sort = makeNode(Sort);

	for (AttrNumber attnum = 1; attnum <= natts; attnum++)
		TupleDescCopyEntry(desc, attnum, modify->statement.desc, attnum);
	sort->numCols = 2;
	sort->sortColIdx = palloc(2 * sizeof(AttrNumber));
	sort->sortOperators = palloc(2 * sizeof(Oid));
	sort->collations = palloc0(2 * sizeof(Oid));
	sort->nullsFirst = palloc0(2 * sizeof(bool));
	for (int i = 0; i < 2; i++)
	{
		sort->sortColIdx[i] = (AttrNumber) (natts + 1 + i);
		sort->sortOperators[i] = i == 0 ? Int4LessOperator : Int8LessOperator;
		TupleDescInitEntry(desc, sort->sortColIdx[i], NULL, i == 0 ? INT4OID : INT8OID, -1, 0);
	}
	modify->sorter = fuse_sorter_create(sort, desc, (Size) work_mem * 1024, &modify->op.usage);
	return desc;
}

static void
note_keys(SortedRows *rows, const Placement *placement)
{
	for (int i = 0; i < placement->matched.count; i++)
	{
		rows->tables[placement->matched.rows[i]] = placement->tables[i];
		rows->places[placement->matched.rows[i]] = placement->places[i];
	}
	for (int i = 0; i < placement->unmatched.count; i++)
	{
		rows->tables[placement->unmatched.rows[i]] = NO_TABLE;
		rows->places[placement->unmatched.rows[i]] = 0;
	}
}

/* Sorts the present batch and all that follow it. */
static void
sort_rest(Modify *modify)
{
	SortedRows *rows = palloc0(sizeof(SortedRows));
	FuseBatch *keyed = fuse_batch_derive(create_sorter(modify), load_sorted, rows);
	FuseBatch *batch = modify->batch;

	rows->modify = modify;
	while (batch != NULL)
	{
		note_keys(rows, modify->placement);
		fuse_batch_renew(keyed, batch->count, &batch->selection);
		fuse_sorter_add(modify->sorter, keyed);
		if ((batch = fuse_input_next(modify->input)) != NULL)
			place_rows(modify, batch);
	}
	fuse_sorter_start(modify->sorter, 0);
}

/* Takes a batch of the input, unless that must now be sorted.  False if there is none. */
static bool
take_batch(Modify *modify, FuseBatch *batch)
{
	if (batch != NULL && !place_rows(modify, batch) && modify->sorter == NULL)
	{
		sort_rest(modify);
		return take_batch(modify, fuse_sorter_next(modify->sorter));
	}
	return batch != NULL;
}

/* ---- Changing the rows ---- */

static void
end_changer(Modify *modify)
{
	if (modify->changer != NULL)
		fuse_changer_end(modify->changer);
	modify->changer = NULL;
}

/* New versions go first: they have their positions, and the write buffer's must ascend. */
static void
flush_writes(Modify *modify)
{
	if (modify->changer != NULL)
		fuse_changer_flush(modify->changer);
	if (modify->inserter != NULL)
		fuse_inserter_flush(modify->inserter);
}

static void
load_declined(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	*vector = *fuse_batch_column(((Modify *) batch->owner)->batch, attnum);
}

/* Hands core some rows of the present batch. */
static FuseBatch *
decline(Modify *modify, const FuseSelection *rows, int first, int count)
{
	flush_writes(modify);
	fuse_batch_renew(modify->declined, modify->batch->count, rows);
	fuse_selection_slice(&modify->declined->selection, rows, first, count);
	return modify->declined;
}

/* Takes the next piece, and returns it if it is declined. */
static FuseBatch *
change_piece(Modify *modify)
{
	const Placement *placement = modify->placement;
	int first = modify->done;
	int number = placement->tables[first];
	int64 limit = (placement->places[first] / FUSE_BATCH_ROWS + 1) * FUSE_BATCH_ROWS;
	Table *table = &modify->tables[number];
	int end = first + 1;

	while (end < placement->matched.count && placement->places[end] < limit &&
		   placement->tables[end] == number)
		end++;
	modify->done = end;

	if (number != modify->changed_table)
		end_changer(modify);
	modify->changed_table = number;
	if (modify->changer == NULL)
		modify->changer =
			fuse_changer_begin(&modify->statement, table->rel, table->finder, table->actions);
	if (fuse_changer_apply(modify->changer,
						   &(FusePiece){modify->batch, end - first, placement->matched.rows + first,
										placement->positions + first, placement->places + first}))
		return NULL;
	return decline(modify, &placement->matched, first, end - first);
}

/* Takes the rows that match none, and returns those that are declined. */
static FuseBatch *
insert_unmatched(Modify *modify)
{
	FuseSelection *rows = &modify->placement->unmatched;
	FuseBatch *declined;

	if (modify->inserter == NULL)
	{
		modify->root = table_open(linitial_oid(plan_member(modify, FUSE_MODIFY_ROOT)), NoLock);
		modify->inserter = fuse_inserter_create(&modify->statement, modify->root,
												plan_member(modify, FUSE_MODIFY_UNMATCHED));
	}
	fuse_inserter_apply(modify->inserter, modify->batch, rows);
	declined = rows->count > 0 ? decline(modify, rows, 0, rows->count) : NULL;
	rows->count = 0;
	return declined;
}

static void
begin_work(Modify *modify)
{
	ListCell *relid;
	ListCell *actions;

	modify->tables = palloc(list_length(plan_member(modify, FUSE_MODIFY_TABLES)) * sizeof(Table));
	forboth(relid, (List *) plan_member(modify, FUSE_MODIFY_TABLES), actions,
			(List *) plan_member(modify, FUSE_MODIFY_ACTIONS))
		modify->tables[modify->ntables++] = (Table){lfirst_oid(relid), lfirst(actions)};
	qsort(modify->tables, modify->ntables, sizeof(Table), oid_cmp);
	modify->placement = palloc0(sizeof(Placement));
	modify->declined = fuse_batch_derive(modify->statement.desc, load_declined, modify);
	modify->last_table = NO_TABLE;
}

/* Single rows are fetched through a cache, which is faster if there turn out to be few. */
static bool
passes_batch(Modify *modify, const FuseBatch *batch)
{
	if (modify->passes_all || batch == NULL)
		return true;
	modify->passed += batch->selection.count;
	return batch->selection.count < fuse_min_batch_modify_rows / PROMISING_SHARE &&
		   modify->passed < fuse_min_batch_modify_rows;
}

static FuseBatch *
next_declined(FuseOperator *op)
{
	Modify *modify = (Modify *) op;
	FuseBatch *declined = NULL;

	if (modify->placement == NULL)
	{
		FuseBatch *batch = fuse_input_next(modify->input);

		if (passes_batch(modify, batch))
			return batch;
		begin_work(modify);
		take_batch(modify, batch);
	}
	while (declined == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (modify->done < modify->placement->matched.count)
			declined = change_piece(modify);
		else if (modify->placement->unmatched.count > 0)
			declined = insert_unmatched(modify);
		else if (!take_batch(modify, modify->sorter != NULL ? fuse_sorter_next(modify->sorter)
															: fuse_input_next(modify->input)))
			break;
	}
	if (declined == NULL)
		flush_writes(modify);
	return declined;
}

/* ---- Starting and ending ---- */

/* A recheck runs a copy of the plan, for its one row.  A foreign key's action may test another snapshot. */
static void
begin_modify(FuseOperator *op, int eflags)
{
	Modify *modify = (Modify *) op;
	PlanState *ps = &op->css.ss.ps;

	modify->input = fuse_input_begin(op, outerPlan(ps->plan), eflags);
	modify->passes_all =
		ps->state->es_epq_active != NULL || ps->state->es_crosscheck_snapshot != InvalidSnapshot;
	modify->statement =
		(FuseModifying){.parent = ps,
						.desc = ExecGetResultType(outerPlanState(ps)),
						.command = intVal(plan_member(modify, FUSE_MODIFY_COMMAND)),
						.shares_memory = plan_member(modify, FUSE_MODIFY_UNMATCHED) != NIL};
	modify->ctid = ExecFindJunkAttributeInTlist(ps->plan->targetlist, "ctid");
	modify->tableoid = ExecFindJunkAttributeInTlist(ps->plan->targetlist, "tableoid");
	if (modify->statement.command == CMD_DELETE)
		fuse_scan_trust_bounds(outerPlanState(ps));
}

static void
rescan_modify(FuseOperator *op)
{
	Modify *modify = (Modify *) op;

	if (modify->placement != NULL)
		elog(ERROR, "Fuse Modify cannot be rescanned");
	fuse_input_rescan(modify->input);
}

static void
end_modify(FuseOperator *op)
{
	Modify *modify = (Modify *) op;

	if (modify->placement != NULL && !op->finished)
		elog(ERROR, "Fuse Modify was not run to its end");
	end_changer(modify);
	if (modify->sorter != NULL)
		fuse_sorter_free(modify->sorter);
	if (modify->root != NULL)
		table_close(modify->root, NoLock);
	for (int i = 0; i < modify->ntables; i++)
	{
		if (modify->tables[i].rel == NULL)
			continue;
		fuse_finder_release(modify->tables[i].finder);
		table_close(modify->tables[i].rel, NoLock);
	}
}

static void
explain_modify(FuseOperator *op, List *context, ExplainState *es)
{
	const FuseModifying *statement = &((Modify *) op)->statement;

	if (es->analyze && statement->command != CMD_DELETE)
		ExplainPropertyUInteger("Rows Updated", NULL, statement->updated, es);
	if (es->analyze && statement->command != CMD_UPDATE)
		ExplainPropertyUInteger("Rows Deleted", NULL, statement->deleted, es);
	if (es->analyze && statement->command == CMD_MERGE)
		ExplainPropertyUInteger("Rows Inserted", NULL, statement->inserted, es);
}

const FuseOperatorMethods fuse_modify_methods = {
	.plan = FUSE_OPERATOR_PLAN("Fuse Modify"),
	.state_size = sizeof(Modify),
	.begin = begin_modify,
	.next = next_declined,
	.rescan = rescan_modify,
	.end = end_modify,
	.explain = explain_modify,
};
