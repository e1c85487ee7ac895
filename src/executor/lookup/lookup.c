/*
 * lookup.c
 *		A subquery that scans a table for each row of another takes quadratic time, unless pruning saves it.
 *
 * The planner can't tell whether it will, nor trust its count of the outer rows.  So we start with scans,
 * and count the rows that they have tested.  Once that has cost as much as hashing the table would, we hash
 * it, and look each further pass up.  The total is then at most twice that of the better choice.
 *
 * If the table doesn't fit in memory, the scans go on.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "executor/input.h"
#include "executor/join/join.h"
#include "executor/join/table.h"
#include "executor/lookup/lookup.h"
#include "executor/scan/scan.h"
#include "expr/projection.h"

/* Hashing a row costs as much as testing so many, and so does starting a scan. */
#define TESTS_PER_HASHED_ROW 10
#define TESTS_PER_PASS 2000

typedef enum Method
{
	METHOD_SCAN,
	METHOD_TABLE,
	METHOD_SCAN_FOR_GOOD
} Method;

typedef struct FuseLookup
{
	FuseOperator op;
	FuseInput *scan;
	FuseInput *whole;
	Method method;
	int64 passes; /* that have scanned */
	bool in_pass;

	FuseProjection *stored;	 /* the keys, and then all columns */
	FuseProjection *columns; /* those again, of stored rows */
	FuseJoinKeys keys;
	FuseRowSet *rows;
	FuseJoinTable *table;

	FuseBatch *one_row;
	FuseProjection *wanted; /* the keys of this pass */
	FuseJoinKeys wanted_keys;
	uint32 link; /* one more than the next row to return, or 0 */
	uint32 found[FUSE_BATCH_ROWS];
} FuseLookup;

/* Returns false if the rows don't fit. */
static bool
build_table(FuseLookup *lookup)
{
	Size limit = get_hash_memory_limit();
	FuseBatch *batch;
	Size memory;

	fuse_key_ranges_clear(lookup->table->ranges, lookup->keys.count);
	while ((batch = fuse_input_next(lookup->whole)) != NULL)
	{
		FuseSelection *selection;

		batch = fuse_project(lookup->stored, batch);
		selection = &batch->selection;
		fuse_join_keys_drop_nulls(&lookup->keys, batch, selection);
		fuse_key_ranges_extend(lookup->table->ranges, &lookup->keys, batch, selection);
		if (fuse_row_set_add(lookup->rows, batch, selection->rows, selection->count, limit,
							 FUSE_JOIN_INDEX_BYTES) < selection->count)
		{
			fuse_row_set_release(lookup->rows);
			return false;
		}
	}
	memory = fuse_row_set_memory(lookup->rows);
	fuse_operator_note_memory(
		&lookup->op,
		memory + fuse_join_table_build(lookup->table, lookup->rows, (limit - memory) / 2));
	return true;
}

static void
begin_pass(FuseLookup *lookup)
{
	double tested =
		fuse_scan_rows_tested(fuse_input_node(lookup->scan)) + lookup->passes * TESTS_PER_PASS;
	FuseBatch *wanted;

	lookup->in_pass = true;
	if (lookup->method == METHOD_SCAN && lookup->passes > 1 &&
		tested > TESTS_PER_HASHED_ROW * fuse_input_node(lookup->whole)->plan->plan_rows)
		lookup->method = build_table(lookup) ? METHOD_TABLE : METHOD_SCAN_FOR_GOOD;
	if (lookup->method != METHOD_TABLE)
	{
		lookup->passes++;
		return;
	}

	lookup->link = 0;
	if (lookup->table->count == 0)
		return;
	fuse_batch_renew(lookup->one_row, 1, NULL);
	wanted = fuse_project(lookup->wanted, lookup->one_row);
	fuse_join_keys_drop_nulls(&lookup->wanted_keys, wanted, &wanted->selection);
	fuse_join_table_find(lookup->table, &lookup->wanted_keys, wanted, &wanted->selection,
						 lookup->found);
	if (wanted->selection.count > 0)
		lookup->link = lookup->found[0] + 1;
}

static FuseBatch *
next_rows(FuseOperator *op)
{
	FuseLookup *lookup = (FuseLookup *) op;
	int count = 0;

	if (!lookup->in_pass)
		begin_pass(lookup);
	if (lookup->method != METHOD_TABLE)
		return fuse_input_next(lookup->scan);

	for (; lookup->link != 0 && count < FUSE_BATCH_ROWS;
		 lookup->link = lookup->table->index.next[lookup->link - 1])
		lookup->found[count++] = lookup->link - 1;
	if (count == 0)
		return NULL;
	return fuse_project(lookup->columns,
						fuse_row_reader_gather(lookup->table->rows, lookup->found, count));
}

/* Vars for the columns of a scan tuple, where they follow so many others. */
static List *
column_vars(TupleDesc desc, int offset)
{
	List *vars = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);

		vars = lappend(vars, makeVar(INDEX_VAR, (AttrNumber) (offset + i + 1), attr->atttypid,
									 attr->atttypmod, attr->attcollation, 0));
	}
	return vars;
}

static void
begin_lookup(FuseOperator *op, int eflags)
{
	FuseLookup *lookup = (FuseLookup *) op;
	CustomScan *plan = fuse_operator_plan(op);
	PlanState *ps = &op->css.ss.ps;
	TupleDesc desc = op->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	List *stored = NIL;
	List *wanted = NIL;
	ListCell *cell;

	lookup->scan = fuse_input_begin(op, linitial(plan->custom_plans), eflags);
	lookup->whole = fuse_input_begin(op, lsecond(plan->custom_plans), eflags);
	foreach(cell, plan->custom_exprs)
	{
		stored = lappend(stored, fuse_join_key(lfirst(cell), 0));
		wanted = lappend(wanted, fuse_join_key(lfirst(cell), 1));
	}
	lookup->columns = fuse_projection_create(column_vars(desc, list_length(stored)), desc, ps);
	stored = list_concat(stored, column_vars(desc, 0));

	lookup->rows = fuse_row_set_create(ExecTypeFromExprList(stored), true);
	lookup->stored = fuse_projection_create(stored, lookup->rows->desc, ps);
	fuse_join_keys_init(&lookup->keys, plan->custom_exprs, 0);
	lookup->table = fuse_join_table_create(lookup->rows->desc, &lookup->keys, false);

	lookup->one_row = fuse_batch_derive(CreateTemplateTupleDesc(0), NULL, NULL);
	lookup->wanted = fuse_projection_create(wanted, ExecTypeFromExprList(wanted), ps);
	fuse_join_keys_init(&lookup->wanted_keys, plan->custom_exprs, 1);
}

static void
rescan(FuseOperator *op)
{
	FuseLookup *lookup = (FuseLookup *) op;

	lookup->in_pass = false;
	if (lookup->method != METHOD_TABLE)
		fuse_input_rescan(lookup->scan);
	fuse_projection_reset(lookup->wanted);
}

static void
explain_lookup(FuseOperator *op, List *context, ExplainState *es)
{
	fuse_explain_quals("Hash Cond", fuse_operator_plan(op)->custom_exprs, context, es);
}

const FuseOperatorMethods fuse_lookup_methods = {
	.plan = FUSE_OPERATOR_PLAN(FUSE_LOOKUP_NAME),
	.state_size = sizeof(FuseLookup),
	.begin = begin_lookup,
	.next = next_rows,
	.rescan = rescan,
	.explain = explain_lookup,
};
