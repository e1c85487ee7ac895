/*
 * sort.c
 *		Fuse Sort gives its child's batches to a sorter, and returns what comes out.
 *
 * Window functions and DISTINCT ON need only that the rows of a partition lie together and in order.  In
 * a parallel plan for them, each process scatters its rows over the buckets of a shared collection.  All
 * meet at a barrier.  Then each claims one bucket after another, and sorts and returns it.  A worker that
 * starts after the barrier adds no rows, since the others have read them all.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/input.h"
#include "executor/pushdown.h"
#include "executor/sort/sort.h"
#include "executor/sort/sorter.h"
#include "executor/sort/thin.h"
#include "rows/collection.h"
#include "rows/hash.h"
#include "rows/key.h"

/* Buckets are meant to have so many rows, and to be enough for the processes to end together. */
#define BUCKET_ROWS 16384
#define MIN_BUCKET_BITS 4

/* A thinner takes a quarter of the memory, if that is enough for some batches. */
#define MIN_THINNER_BYTES ((Size) 256 * 1024)

typedef struct SortOperator
{
	FuseOperator op;
	FuseInput *input;
	FuseSorter *sorter;
	const Unique *unique; /* above it, or NULL */
	FuseThinner *thinner;
	bool consumed; /* this process's share of the input */

	/* For returning the same rows after a rescan. */
	bool may_rewind;
	bool rewinds;
	List *filters; /* that it has pushed */
	uint64 filters_version;

	/* In a parallel plan. */
	FuseKeys *hash_keys;
	FuseCollection *buckets;
	FuseCollectionReader *reader;
} SortOperator;

static void *
plan_member(const FuseOperator *op, FuseSortPrivate member)
{
	return list_nth(fuse_operator_plan(op)->custom_private, member);
}

static TupleDesc
row_desc(const FuseOperator *op)
{
	return op->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
}

static Expr *
column_of(const FuseOperator *op, AttrNumber attnum)
{
	return list_nth_node(TargetEntry, fuse_operator_plan(op)->custom_scan_tlist, attnum - 1)->expr;
}

static List *
hash_columns(const FuseOperator *op)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, (List *) plan_member(op, FUSE_SORT_HASH_COLUMNS))
		columns = lappend(columns, column_of(op, (AttrNumber) lfirst_int(cell)));
	return columns;
}

static void
begin_sort(FuseOperator *op, int eflags)
{
	SortOperator *state = (SortOperator *) op;
	Plan *plan = op->css.ss.ps.plan;

	Assert((eflags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK)) == 0);
	state->input = fuse_input_begin(op, outerPlan(plan), eflags);
	state->may_rewind = (eflags & EXEC_FLAG_REWIND) != 0 && !plan->parallel_aware;
	op->nexchanges = plan->parallel_aware;
	if (plan->parallel_aware)
		state->hash_keys =
			fuse_keys_create(hash_columns(op), plan_member(op, FUSE_SORT_HASH_EQUALITIES));
}

void
fuse_sort_serve_unique(FuseOperator *op, const Unique *unique)
{
	Assert(op->methods == &fuse_sort_methods);
	((SortOperator *) op)->unique = unique;
}

static Size
memory_limit(void)
{
	return (Size) work_mem * 1024;
}

static FuseBatch *
next_input(SortOperator *state)
{
	return state->thinner != NULL ? fuse_thinner_next(state->thinner)
								  : fuse_input_next(state->input);
}

/* ---- In parallel ---- */

/* All processes find the same. */
static int
bucket_bits(const FuseOperator *op)
{
	double rows = op->css.ss.ps.plan->plan_rows * op->team->size;
	int most = fuse_collection_max_bits(memory_limit() / 2);
	int bits = Min(MIN_BUCKET_BITS, most);

	while (bits < most && rows > (double) BUCKET_ROWS * (1 << bits))
		bits++;
	return bits;
}

/* The hash is mixed again, or a bucket would crowd into one corner of a group table above. */
static void
scatter_input(SortOperator *state, int bits)
{
	List *attnums = plan_member(&state->op, FUSE_SORT_HASH_COLUMNS);
	FuseKeys *keys = state->hash_keys;
	const FuseVector **vectors = palloc(keys->count * sizeof(FuseVector *));
	uint64 *records = palloc((Size) FUSE_BATCH_ROWS * keys->words * sizeof(uint64));
	uint8 buckets[FUSE_BATCH_ROWS];
	FuseBatch *batch;

	while ((batch = next_input(state)) != NULL)
	{
		for (int i = 0; i < keys->count; i++)
			vectors[i] = fuse_batch_column(batch, (AttrNumber) list_nth_int(attnums, i));
		fuse_keys_encode(keys, vectors, &batch->selection, records);
		for (int i = 0; i < batch->selection.count; i++)
			buckets[batch->selection.rows[i]] =
				fuse_hash_mix(0, records[(Size) i * keys->words]) >> (64 - bits);
		fuse_collection_scatter(state->buckets, buckets, batch);
	}
	pfree(records);
	pfree(vectors);
}

/* Half of the memory is for the rows that wait in buckets, and half for writing and sorting them. */
static void
exchange_rows(SortOperator *state)
{
	FuseTeam *team = state->op.team;
	FuseExchange exchange = fuse_team_exchange(team, 0);
	int bits = bucket_bits(&state->op);
	bool is_in_time = BarrierAttach(team->barrier) == 0;

	state->buckets =
		fuse_collection_create(row_desc(&state->op), 1 << bits, &exchange, memory_limit() / 2,
							   memory_limit() / 2, &state->op.usage.spilled);
	if (is_in_time)
		scatter_input(state, bits);
	fuse_collection_end_writing(state->buckets);
	if (is_in_time)
		fuse_team_wait(team);
	BarrierDetach(team->barrier);
	state->reader = fuse_collection_reader(state->buckets);
	fuse_operator_note_memory(&state->op, fuse_collection_memory(state->buckets));
}

/* False if none is left. */
static bool
sort_bucket(SortOperator *state)
{
	int bucket = fuse_collection_claim(state->buckets);
	FuseBatch *batch;

	if (bucket < 0)
		return false;
	fuse_sorter_clear(state->sorter);
	fuse_collection_seek(state->reader, bucket);
	while ((batch = fuse_collection_read(state->reader)) != NULL)
		fuse_sorter_add(state->sorter, batch);
	fuse_collection_discard(state->buckets, bucket);
	fuse_sorter_start(state->sorter, 0);
	return true;
}

/* ---- The operator ---- */

static void
forget_rows(FuseOperator *op)
{
	SortOperator *state = (SortOperator *) op;

	if (state->sorter != NULL)
		fuse_sorter_free(state->sorter);
	if (state->buckets != NULL)
		fuse_collection_free(state->buckets);
	if (state->thinner != NULL)
		fuse_thinner_free(state->thinner);
	state->thinner = NULL;
	state->sorter = NULL;
	state->buckets = NULL;
	state->consumed = state->rewinds = false;
}

static void
consume_input(SortOperator *state)
{
	FuseOperator *op = &state->op;
	const Sort *keys = plan_member(op, FUSE_SORT_KEYS);
	Size limit = memory_limit() / (op->team != NULL ? 2 : 1);
	FuseBatch *batch;

	state->consumed = true;
	state->filters_version = fuse_key_filters_version(state->filters);
	if (state->unique != NULL && limit / 4 >= MIN_THINNER_BYTES)
	{
		state->thinner =
			fuse_thinner_create(state->input, keys, state->unique, limit / 4, &op->usage);
		limit -= limit / 4;
	}
	state->sorter = fuse_sorter_create(keys, row_desc(op), limit, &op->usage);
	if (op->team != NULL)
	{
		exchange_rows(state);
		return;
	}
	while ((batch = next_input(state)) != NULL)
		fuse_sorter_add(state->sorter, batch);
	fuse_sorter_start(state->sorter, intVal(plan_member(op, FUSE_SORT_OFFSET)));
}

/* A join above refills its filters only after it has asked for the rescan. */
static void
rewind_rows(SortOperator *state)
{
	state->rewinds = false;
	if (state->filters_version == fuse_key_filters_version(state->filters))
		fuse_sorter_start(state->sorter, intVal(plan_member(&state->op, FUSE_SORT_OFFSET)));
	else
	{
		forget_rows(&state->op);
		fuse_input_rescan(state->input);
	}
}

static FuseBatch *
next_rows(FuseOperator *op)
{
	SortOperator *state = (SortOperator *) op;
	FuseBatch *batch;

	if (state->rewinds)
		rewind_rows(state);
	if (!state->consumed)
		consume_input(state);
	while ((batch = fuse_sorter_next(state->sorter)) == NULL && state->buckets != NULL &&
		   sort_bucket(state))
		continue;

	/* Or each member of an Append would keep its rows. */
	if (batch == NULL && !state->may_rewind)
		forget_rows(op);
	return batch;
}

static void
rescan(FuseOperator *op)
{
	SortOperator *state = (SortOperator *) op;

	state->rewinds =
		state->may_rewind && state->consumed && fuse_input_node(state->input)->chgParam == NULL;
	if (state->rewinds)
		return;
	forget_rows(op);
	fuse_input_rescan(state->input);
}

static void
push_filter(FuseOperator *op, const FuseKeyFilter *filter, AttrNumber attnum)
{
	SortOperator *state = (SortOperator *) op;

	if (intVal(plan_member(op, FUSE_SORT_OFFSET)) > 0)
		return;
	state->filters = lappend(state->filters, fuse_key_filter_take(filter, attnum));
	fuse_push_filter(fuse_input_node(state->input), attnum, filter);
}

static void
share(FuseOperator *op, bool again)
{
	forget_rows(op);
}

/* ---- EXPLAIN ---- */

void
fuse_explain_columns(FuseOperator *op, const char *label, const AttrNumber *attnums, int count,
					 List *context, ExplainState *es)
{
	List *columns = NIL;

	for (int i = 0; i < count; i++)
		columns = lappend(columns, column_of(op, attnums[i]));
	fuse_explain_exprs(label, columns, context, es);
}

/* A key as ORDER BY would have it, without what is the default. */
static char *
describe_key(FuseOperator *op, int index, List *context, ExplainState *es)
{
	const Sort *sort = plan_member(op, FUSE_SORT_KEYS);
	Node *column = (Node *) column_of(op, sort->sortColIdx[index]);
	TypeCacheEntry *type = lookup_type_cache(exprType(column), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid opno = sort->sortOperators[index];
	Oid collation = sort->collations[index];
	bool descends = false;
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(
		&text, deparse_expression(column, context, fuse_explain_needs_prefix(es), true));
	if (OidIsValid(collation) && collation != get_typcollation(exprType(column)))
		appendStringInfo(&text, " COLLATE %s", quote_identifier(get_collation_name(collation)));
	(void) get_equality_op_for_ordering_op(opno, &descends);
	if (opno == type->gt_opr)
		appendStringInfoString(&text, " DESC");
	else if (opno != type->lt_opr)
		appendStringInfo(&text, " USING %s", get_opname(opno));
	if (sort->nullsFirst[index] != descends)
		appendStringInfoString(&text, descends ? " NULLS LAST" : " NULLS FIRST");
	return text.data;
}

static void
explain_sort(FuseOperator *op, List *context, ExplainState *es)
{
	int offset = intVal(plan_member(op, FUSE_SORT_OFFSET));
	List *keys = NIL;

	for (int i = 0; i < ((Sort *) plan_member(op, FUSE_SORT_KEYS))->numCols; i++)
		keys = lappend(keys, describe_key(op, i, context, es));
	ExplainPropertyList("Sort Key", keys, es);
	fuse_explain_exprs("Hash Key", hash_columns(op), context, es);
	if (offset > 0)
		ExplainPropertyInteger("Offset", NULL, offset, es);
}

const FuseOperatorMethods fuse_sort_methods = {
	.plan = FUSE_OPERATOR_PLAN(FUSE_SORT_NAME),
	.state_size = sizeof(SortOperator),
	.begin = begin_sort,
	.next = next_rows,
	.rescan = rescan,
	.end = forget_rows,
	.explain = explain_sort,
	.push_filter = push_filter,
	.share = share,
	.detach = forget_rows,
};
