/*
 * feed.c
 *		Completes the batches of a COPY FROM with defaults, and leaves every error about a row to core.
 *
 * Batches are converted and checked column by column, and in several processes, so the first error that we
 * meet need not be that of the first bad row.  The load therefore runs in a subtransaction.  After an error
 * that is rolled back, and CopyFrom() reads the rows that were in work again.  It stops at the first bad one,
 * with the message and the context that it has for heap.
 *
 * Core thus sees some rows whose defaults we have computed.  It gets the same values, or a sequence would
 * skip numbers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/progress.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include "compat.h"
#include "exchange/destination.h"
#include "exchange/feed.h"
#include "subtransaction.h"
#include "vector/column.h"
#include "vector/type.h"

/* A batch ends at either. */
#define MAX_BATCH_VALUES (128 * 1024)
#define MAX_BATCH_BYTES (8 * 1024 * 1024)

typedef struct FeedDefault
{
	ExprState stand_in; /* first, since it is what default_for_core() is given */
	ExprState *original;
	bool is_volatile;

	/* The values for a batch that the load has not taken. */
	Datum *values;
	bool *isnull;
	int computed;
	int repeated;
} FeedDefault;

/* ---- Batches ---- */

static Datum
default_for_core(ExprState *expression, ExprContext *econtext, bool *isnull)
{
	FeedDefault *column = (FeedDefault *) expression;

	if (column->repeated == column->computed)
		return ExecEvalExpr(column->original, econtext, isnull);
	*isnull = column->isnull[column->repeated];
	return column->values[column->repeated++];
}

static void
take_over_default(FeedDefault *column, ExprState **place, int max_rows)
{
	NodeSetTag(&column->stand_in, T_ExprState);
	column->stand_in.evalfunc = default_for_core;
	column->original = *place;
	column->is_volatile = contain_volatile_functions((Node *) column->original->expr);
	column->values = palloc(max_rows * sizeof(Datum));
	column->isnull = palloc(max_rows * sizeof(bool));
	*place = &column->stand_in;
}

/* A column that neither the input nor a default has set is NULL. */
static void
load_column(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseFeed *feed = batch->owner;

	if (feed->vectors[attnum - 1].values == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(feed->memory);

		fuse_feed_set_datums(feed, attnum, palloc0(batch->count * sizeof(Datum)),
							 memset(palloc(batch->count), true, batch->count), batch->count);
		MemoryContextSwitchTo(caller);
	}
	*vector = feed->vectors[attnum - 1];
	vector->count = batch->count;
}

FuseFeed *
fuse_feed_create(CopyFromState copy)
{
	FuseFeed *feed = palloc0(sizeof(FuseFeed));
	TupleDesc desc = RelationGetDescr(copy->rel);

	feed->copy = copy;
	feed->progress = &feed->own_progress;
	pg_atomic_init_u64(&feed->progress->bytes, 0);
	pg_atomic_init_u64(&feed->progress->rows, 0);
	feed->max_rows = Min(FUSE_BATCH_ROWS, MAX_BATCH_VALUES / Max(desc->natts, 1));

	/* The first block survives a reset, and holds a typical batch. */
	feed->memory = AllocSetContextCreate(CurrentMemoryContext, "fuse COPY batch", 0,
										 MAX_BATCH_BYTES / 8, MAX_BATCH_BYTES / 8);
	feed->vectors = palloc(desc->natts * sizeof(FuseVector));
	feed->batch = fuse_batch_derive(desc, load_column, feed);
	feed->econtext = CreateStandaloneExprContext();
	feed->defaults = palloc0(copy->num_defaults * sizeof(FeedDefault));
	for (int i = 0; i < copy->num_defaults; i++)
		take_over_default(&feed->defaults[i], fuse_copy_default(copy, i), feed->max_rows);
	return feed;
}

MemoryContext
fuse_feed_begin_batch(FuseFeed *feed)
{
	MemoryContextReset(feed->memory);
	ResetExprContext(feed->econtext);
	memset(feed->vectors, 0, feed->batch->desc->natts * sizeof(FuseVector));
	return MemoryContextSwitchTo(feed->memory);
}

bool
fuse_feed_is_full(const FuseFeed *feed)
{
	return feed->memory->mem_allocated > MAX_BATCH_BYTES;
}

void
fuse_feed_set_datums(FuseFeed *feed, AttrNumber attnum, Datum *values, const bool *isnull,
					 int count)
{
	Form_pg_attribute attr = TupleDescAttr(feed->batch->desc, attnum - 1);
	FuseVectorBuilder builder;

	for (int i = 0; attr->attlen == -1 && i < count; i++)
	{
		if (!isnull[i])
			values[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
	}
	fuse_builder_init(&builder, attr, fuse_column_type(attr->atttypid)->rep, 0, count);
	fuse_builder_append(&builder, values, isnull, count);
	feed->vectors[attnum - 1] = builder.vector;
}

static void
compute_default(FuseFeed *feed, FeedDefault *column)
{
	int row = column->computed;

	if (row == 0 || column->is_volatile)
		column->values[row] = ExecEvalExpr(column->original, feed->econtext, &column->isnull[row]);
	else
	{
		column->values[row] = column->values[0];
		column->isnull[row] = column->isnull[0];
	}
	column->computed++;
}

/* Goes row by row, as core does: two columns may share a sequence.  Returns the rows that it has done. */
static int
compute_defaults(FuseFeed *feed, int count)
{
	CopyFromState copy = feed->copy;
	Size limit = feed->memory->mem_allocated + MAX_BATCH_BYTES;
	int rows = 0;

	for (; rows < count && feed->memory->mem_allocated <= limit; rows++)
	{
		for (int i = 0; i < copy->num_defaults; i++)
			compute_default(feed, &feed->defaults[i]);
	}
	for (int i = 0; i < copy->num_defaults; i++)
		fuse_feed_set_datums(feed, (AttrNumber) (copy->defmap[i] + 1), feed->defaults[i].values,
							 feed->defaults[i].isnull, rows);
	return rows;
}

int
fuse_feed_add(FuseFeed *feed, int count)
{
	Assert(CurrentMemoryContext == feed->memory && count > 0 && count <= feed->max_rows);
	if (feed->copy->num_defaults > 0)
		count = compute_defaults(feed, count);
	fuse_batch_renew(feed->batch, count, NULL);
	if (!fuse_load_add(feed->load, feed->batch, feed->labels))
		return 0;
	for (int i = 0; i < feed->copy->num_defaults; i++)
		feed->defaults[i].computed = 0;
	return count;
}

void
fuse_feed_count(FuseFeed *feed, uint64 bytes, uint64 rows)
{
	feed->copy->bytes_processed = pg_atomic_add_fetch_u64(&feed->progress->bytes, (int64) bytes);
	pgstat_progress_update_param(PROGRESS_COPY_BYTES_PROCESSED,
								 (int64) feed->copy->bytes_processed);
	pgstat_progress_update_param(
		PROGRESS_COPY_TUPLES_PROCESSED,
		(int64) pg_atomic_add_fetch_u64(&feed->progress->rows, (int64) rows));
}

/* ---- The whole load ---- */

/* Names the line as core does, and leaves its number for the callbacks that follow. */
static void
describe_line(void *arg)
{
	FuseFeed *feed = arg;
	CopyFromState copy = feed->copy;

	if (feed->is_ending)
		copy->cur_lineno = fuse_load_current_label(feed->load);
	if (copy->cur_lineno == 0)
		errcontext("COPY %s", copy->cur_relname);
	else
		CopyFromErrorCallback(copy);
}

static void
run_load(void *arg)
{
	FuseFeed *feed = arg;
	ErrorContextCallback context = {error_context_stack, describe_line, feed};

	feed->load = fuse_load_begin(feed->copy->rel, GetCurrentCommandId(true));
	error_context_stack = &context;
	feed->fill(feed->arg);

	feed->copy->line_buf_valid = false;
	feed->is_ending = true;
	feed->inserted = fuse_load_end(feed->load);
	feed->load = NULL;
	error_context_stack = context.previous;
	ereport(DEBUG1,
			(errmsg_internal("COPY loaded " UINT64_FORMAT " rows as vectors", feed->inserted)));
}

static bool
may_be_about_row(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return false;
		default:
			return true;
	}
}

ErrorData *
fuse_feed_run(FuseFeed *feed, void (*fill)(void *arg), void *arg)
{
	ErrorData *error;

	feed->fill = fill;
	feed->arg = arg;
	error = fuse_try(run_load, feed);
	if (error != NULL && (feed->is_ending || !may_be_about_row(error)))
		ReThrowError(error);
	return error;
}
