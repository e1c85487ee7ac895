/*
 * consumer.c
 *		Decides which statements consume the streams that they read.
 *
 * A statement that writes consumes them, and so does one that says WITH CONSUME.  "consume = false"
 * overrides both.  A function that a writing statement names supplies that statement's rows, so its
 * queries consume too.  Triggers, constraints, defaults and policies are the table's work and not
 * the statement's, and DDL takes no rows from the queries that it runs.  All those count as if they
 * stood alone.  functions.c tells the two kinds apart, and where it can't we refuse to guess.
 *
 * A materialized view's query never consumes.  Its next refresh discards the rows, and it is run by
 * restores and schedulers that know nothing of the stream.
 *
 * All of this goes by a plan's range table and not by its nodes, since WHERE false removes the scan
 * and still consumes.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "tcop/pquery.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "context.h"
#include "executor/stream_scan/access.h"
#include "executor/stream_scan/consumer.h"
#include "executor/stream_scan/functions.h"
#include "executor/stream_scan/limit.h"
#include "executor/stream_scan/options.h"
#include "stream/consume.h"
#include "stream/delivery.h"

bool
fuse_plan_writes(const PlannedStmt *plan)
{
	return plan->commandType != CMD_SELECT || plan->hasModifyingCTE;
}

/* Whether a range table entry is a stream; cheap for any other kind of table. */
bool
fuse_is_stream_entry(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_FOREIGN_TABLE &&
		   fuse_is_stream(rte->relid);
}

List *
fuse_plan_streams(const PlannedStmt *plan)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		if (fuse_is_stream_entry(lfirst(cell)))
			relids = list_append_unique_oid(relids, lfirst_node(RangeTblEntry, cell)->relid);
	}
	return relids;
}

/* Whether the statement itself reads a stream of its plan, and not only some policy. */
static bool
names_stream(const PlannedStmt *plan, Oid relid)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (rte->relid == relid && rte->inFromCl)
			return true;
	}
	return false;
}

/* A parallel worker gets its leader's whole range table, but no Stream Scan. */
static List *
statement_streams(const QueryDesc *query)
{
	return query->dest->mydest == DestTupleQueue ? NIL : fuse_plan_streams(query->plannedstmt);
}

void
fuse_streams_before_start(QueryDesc *query, int eflags)
{
	List *streams = statement_streams(query);
	ListCell *cell;

	foreach(cell, query->plannedstmt->rtable)
	{
		if (list_member_oid(streams, lfirst_node(RangeTblEntry, cell)->relid))
			fuse_stream_check_access(query->plannedstmt, lfirst(cell));
	}
	if (streams != NIL && !(eflags & EXEC_FLAG_EXPLAIN_ONLY))
	{
		fuse_end_point_fix(query->snapshot);
		foreach(cell, streams)
			fuse_stream_fix_range(lfirst_oid(cell),
								  fuse_options_evaluate(query, lfirst_oid(cell)).max_batch_size);
	}
}

static int
trigger_depth(void)
{
	return DatumGetInt32(DirectFunctionCall1(pg_trigger_depth, (Datum) 0));
}

static bool
fills_materialized_view(const QueryDesc *query)
{
	return query->dest->mydest == DestTransientRel ||
		   (query->dest->mydest == DestIntoRel && fuse_context.consumer.creates_view);
}

static bool
stores_rows(const QueryDesc *query)
{
	return fuse_plan_writes(query->plannedstmt) || query->dest->mydest == DestIntoRel;
}

/* Whether a statement consumes the streams that it reads without options. */
static bool
is_consumer(const QueryDesc *query)
{
	return stores_rows(query) || (fuse_context.consumer.consuming &&
								  fuse_context.consumer.trigger_depth == trigger_depth());
}

/* Whether a consumer's rows go to a caller that may leave some of them out. */
static bool
caller_is_limited(const QueryDesc *query)
{
	return !stores_rows(query) && fuse_context.consumer.limited;
}

/* A stream that the transaction has consumed already has nothing more to lose. */
static void
check_unlimited(const QueryDesc *query, Oid relid)
{
	if (!fuse_stream_is_consumed(relid) &&
		(caller_is_limited(query) || fuse_limit_cuts_stream(query->planstate, relid)))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot consume stream \"%s\" under LIMIT or OFFSET", get_rel_name(relid)),
				 errdetail("The changes that are left out would be consumed too."),
				 errhint("Read it WITH (max_batch_size = n), or WITH (consume = false).")));
}

/*
 * A query that consumes only for its caller's sake must come from a function that the caller names.
 */
static void
check_named_by_caller(Oid relid)
{
	Oid other = fuse_stream_is_consumed(relid)
					? InvalidOid
					: fuse_unnamed_function(fuse_context.consumer.caller);

	if (OidIsValid(other))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot tell whether this query should consume stream \"%s\"",
					get_rel_name(relid)),
			 errdetail(
				 "It may come from a function that the statement names, or from %s() in a default, constraint, policy or trigger condition.",
				 get_func_name(other)),
			 errhint("Read the stream WITH CONSUME, or WITH (consume = false).")));
}

static void
consume_streams(const QueryDesc *query, bool by_default)
{
	ListCell *cell;

	foreach(cell, fuse_plan_streams(query->plannedstmt))
	{
		Oid relid = lfirst_oid(cell);
		FuseReadOptions options = fuse_options_evaluate(query, relid);
		bool implied = by_default && names_stream(query->plannedstmt, relid);

		/*
		 * Consuming would ignore the option, and not consuming would deliver the other read's rows
		 * twice.
		 */
		if (options.consume == FUSE_CONSUME_NO && options.also_default && implied)
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("stream \"%s\" is read both with consume = false and without",
								   get_rel_name(relid)),
							errdetail("The option holds for the whole statement."),
							errhint("Give it to each read of the stream, or to none.")));
		if (options.consume == FUSE_CONSUME_NO ||
			(options.consume == FUSE_CONSUME_DEFAULT && !implied))
			continue;

		fuse_stream_check_consumer(query->plannedstmt, relid);
		if (options.consume == FUSE_CONSUME_DEFAULT && !stores_rows(query))
			check_named_by_caller(relid);
		if (by_default)
			check_unlimited(query, relid);
		if (!stores_rows(query) &&
			(options.consume == FUSE_CONSUME_YES || !fuse_stream_is_consumed(relid)))
			fuse_delivery_begin(query, relid);
		fuse_stream_consume(relid, query->snapshot);
	}
}

/*
 * Whether a commit is storing the rows that a cursor WITH HOLD, or a procedure's loop, has yet to
 * fetch.  They would be gone for good if the cursor were closed or the session ended.
 */
static bool
is_being_held(const QueryDesc *query)
{
	return ActivePortal != NULL && ActivePortal->queryDesc == query &&
		   ActivePortal->holdStore != NULL;
}

/*
 * A cursor that is closed early, a driver's row limit and PL/pgSQL's SELECT INTO are all a LIMIT
 * that the query doesn't show.  The caller may also have stopped at the very last row, so we try to
 * fetch one more.
 */
static bool
has_more_rows(QueryDesc *query)
{
	EState *estate = query->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	TupleTableSlot *next;

	estate->es_direction = ForwardScanDirection;
	PushActiveSnapshot(estate->es_snapshot);
	next = ExecProcNode(query->planstate);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
	return !TupIsNull(next);
}

/* Whether a utility statement does no more than run queries for its caller. */
static bool
runs_queries(const Node *stmt)
{
	return IsA(stmt, CallStmt) || IsA(stmt, DoStmt) || IsA(stmt, ExecuteStmt) ||
		   IsA(stmt, FetchStmt) || IsA(stmt, ExplainStmt);
}

void
fuse_consumer_enter_utility(const Node *stmt)
{
	if (IsA(stmt, ExplainStmt))
	{
		const Query *explained = castNode(Query, ((const ExplainStmt *) stmt)->query);

		if (explained->utilityStmt != NULL)
			stmt = explained->utilityStmt;
	}
	fuse_context.consumer.consuming &= runs_queries(stmt);
	fuse_context.consumer.creates_view =
		IsA(stmt, CreateTableAsStmt) &&
		((const CreateTableAsStmt *) stmt)->objtype == OBJECT_MATVIEW;
}

static void
enter_consumer(const QueryDesc *query)
{
	bool calls = fuse_plan_names_function(query->plannedstmt);
	const QueryDesc *caller = fuse_context.consumer.caller;

	/* A function's own query passes on the doubt about who called that function. */
	if (stores_rows(query) || (calls && OidIsValid(fuse_unnamed_function(query))))
		caller = query;
	fuse_context.consumer =
		(FuseConsumerScope){.consuming = calls,
							.limited = calls && (caller_is_limited(query) ||
												 fuse_limit_cuts_function(query->planstate)),
							.caller = caller,
							.trigger_depth = trigger_depth()};
}

/*
 * A statement's start would be too early to tell: CREATE TABLE AS EXECUTE has no destination yet,
 * and WITH NO DATA never moves.
 */
void
fuse_consumer_before_run(QueryDesc *query, ScanDirection direction)
{
	bool moves = !ScanDirectionIsNoMovement(direction) && query->dest->mydest != DestTupleQueue;

	if (moves && !fills_materialized_view(query) && is_consumer(query))
	{
		consume_streams(query, true);
		enter_consumer(query);
	}
	else if (fuse_context.consumer.fills_view || fills_materialized_view(query))
		fuse_context.consumer = (FuseConsumerScope){.fills_view = true};
	else if (moves)
		consume_streams(query, false);
}

void
fuse_consumer_after_run(QueryDesc *query, ScanDirection direction, uint64 count)
{
	if (ScanDirectionIsForward(direction) && (count == 0 || query->estate->es_processed < count))
		fuse_delivery_end(query, !is_being_held(query) || query->estate->es_processed == 0);
}

/* The rest of a modifying WITH clause runs as the statement finishes, and is part of it. */
void
fuse_consumer_before_finish(QueryDesc *query)
{
	if (fuse_delivery_is_open(query))
		fuse_delivery_end(query, !has_more_rows(query));
	if (query->plannedstmt->hasModifyingCTE)
		enter_consumer(query);
}
