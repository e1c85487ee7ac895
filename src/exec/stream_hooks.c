/*
 * stream_hooks.c
 *		Checks the statements that read streams, and decides which of them consume.
 *
 * All of it goes by a plan's range table and not by its nodes, since WHERE false removes the scan
 * and still consumes.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exec/stream_access.h"
#include "exec/stream_options.h"
#include "exec/stream_scan.h"
#include "stream/consume.h"

/* A stream that a query names. */
typedef struct StreamMention
{
	RangeTblEntry *rte;
	Node *permissions;
} StreamMention;

/* What a walk over a query finds. */
typedef struct MentionSearch
{
	List *mentions;
	bool note_options;
} MentionSearch;

static planner_hook_type next_planner;
static ExecutorStart_hook_type next_executor_start;
static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;

/* Whether a consuming statement is running, so that what its functions and triggers read counts. */
static bool within_consumer;

/* Whether a range table entry is a stream; cheap for any other kind of table. */
static bool
is_stream_entry(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_FOREIGN_TABLE &&
		   fuse_is_stream(rte->relid);
}

/* Whether a plan is INSERT, UPDATE, DELETE or MERGE, or has one in a WITH clause. */
static bool
modifies_tables(const PlannedStmt *plan)
{
	return plan->commandType != CMD_SELECT || plan->hasModifyingCTE;
}

/* Whether a statement consumes the streams that it reads. */
static bool
is_consumer(const QueryDesc *query)
{
	/* A materialized view is filled like CREATE TABLE AS, but as a restricted operation. */
	return within_consumer || modifies_tables(query->plannedstmt) ||
		   (query->dest->mydest == DestIntoRel && !InSecurityRestrictedOperation());
}

/* Lists a StreamMention for each stream that a query names, in whatever subquery. */
static bool
find_mentions(Node *node, MentionSearch *search)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, CommonTableExpr) && ((CommonTableExpr *) node)->cterefcount == 0 &&
		castNode(Query, ((CommonTableExpr *) node)->ctequery)->commandType == CMD_SELECT)
		return false;
	if (search->note_options)
		fuse_options_note(node);
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_mentions, search);

	foreach(cell, ((Query *) node)->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);
		StreamMention *mention;

		if (!is_stream_entry(rte))
			continue;
		mention = palloc(sizeof(StreamMention));
		mention->rte = copyObject(rte);
		mention->permissions = fuse_copy_permissions((Query *) node, rte);
		search->mentions = lappend(search->mentions, mention);
	}
	return query_tree_walker((Query *) node, find_mentions, search, QTW_IGNORE_JOINALIASES);
}

/* Lists the streams of queries. */
List *
fuse_streams_named(List *queries)
{
	MentionSearch search = {0};
	List *relids = NIL;
	ListCell *cell;

	find_mentions((Node *) queries, &search);
	foreach(cell, search.mentions)
		relids = list_append_unique_oid(relids, ((StreamMention *) lfirst(cell))->rte->relid);
	return relids;
}

/* The OIDs of the streams in a plan's range table. */
static List *
plan_streams(const PlannedStmt *plan)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		if (is_stream_entry(lfirst(cell)))
			relids = list_append_unique_oid(relids, lfirst_node(RangeTblEntry, cell)->relid);
	}
	return relids;
}

/* Whether a relation is in a plan's range table. */
static bool
plan_has_relation(const PlannedStmt *plan, Oid relid)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->relid == relid)
			return true;
	}
	return false;
}

/*
 * Plans a query, keeping all of its streams in the range table.  The planner alone would lose one
 * whose subquery it folds away, and what is consumed would then depend on the plan.
 */
static PlannedStmt *
plan_keeping_streams(Query *parse, const char *query_string, int options, ParamListInfo params)
{
	MentionSearch search = {.note_options = true};
	PlannedStmt *plan;
	ListCell *cell;

	find_mentions((Node *) parse, &search);
	plan = next_planner(parse, query_string, options, params);
	foreach(cell, search.mentions)
	{
		StreamMention *mention = lfirst(cell);

		if (plan_has_relation(plan, mention->rte->relid))
			continue;
		plan->rtable = lappend(plan->rtable, mention->rte);
		plan->relationOids = lappend_oid(plan->relationOids, mention->rte->relid);
		fuse_attach_permissions(plan, mention->rte, mention->permissions);
	}
	return plan;
}

/* Plans a query, and adds the options that it reads streams with to the range table. */
static PlannedStmt *
plan_with_options(Query *parse, const char *query_string, int options, ParamListInfo params)
{
	List **outer = fuse_noted_options;
	List *entries = NIL;
	PlannedStmt *plan;
	ListCell *cell;

	fuse_noted_options = &entries;
	PG_TRY();
	{
		plan = plan_keeping_streams(parse, query_string, options, params);
	}
	PG_FINALLY();
	{
		fuse_noted_options = outer;
	}
	PG_END_TRY();

	foreach(cell, entries)
	{
		Oid relid = fuse_options_stream(lfirst(cell));

		/* Only the stream's own entry has its reader's privileges checked. */
		if (!plan_has_relation(plan, relid))
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_TABLE),
					 errmsg("options are given for stream \"%s\", which the query does not read",
							get_rel_name(relid))));
		plan->rtable = lappend(plan->rtable, lfirst(cell));
	}
	return plan;
}

/*
 * Has a plan that will consume take the consumer's lock, now and whenever it is reused.  The wait
 * for another consumer then comes before the statement takes the snapshot that it runs with.
 */
static PlannedStmt *
stream_planner(Query *parse, const char *query_string, int options, ParamListInfo params)
{
	PlannedStmt *plan = plan_with_options(parse, query_string, options, params);
	List *streams = plan_streams(plan);
	ListCell *cell;

	if (streams == NIL)
		return plan;

	foreach(cell, streams)
		fuse_stream_depend_on_source(plan, lfirst_oid(cell));

	foreach(cell, plan->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (!is_stream_entry(rte))
			continue;
		if (list_member_int(plan->resultRelations, foreach_current_index(cell) + 1))
			ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
							errmsg("cannot change stream \"%s\"", get_rel_name(rte->relid)),
							errhint("Change the table that it is on.")));

		/* A standby grants no such lock, and refuses to consume with a clearer error. */
		if (RecoveryInProgress() ||
			!(modifies_tables(plan) || fuse_options_may_consume(plan, rte->relid)))
			continue;

		/* A client can stop short of the executor's checks, and would keep the lock. */
		if (!fuse_has_permissions(plan->rtable, plan->permInfos))
			continue;
		LockRelationOid(rte->relid, FUSE_CONSUMER_LOCK);
		rte->rellockmode = FUSE_CONSUMER_LOCK;
	}
	return plan;
}

/* A parallel worker gets its leader's whole range table, but no Stream Scan. */
static List *
statement_streams(const QueryDesc *query)
{
	return query->dest->mydest == DestTupleQueue ? NIL : plan_streams(query->plannedstmt);
}

/* Checks each stream's reader, and fixes its window at the transaction's first read. */
static void
stream_executor_start(QueryDesc *query, int eflags)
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
			fuse_stream_fix_window(lfirst_oid(cell),
								   fuse_options_evaluate(query, lfirst_oid(cell)).max_batch_size);
	}
	next_executor_start(query, eflags);
}

/* Consumes all of a statement's streams, or else those that it reads WITH CONSUME. */
static void
consume_streams(const QueryDesc *query, bool all)
{
	ListCell *cell;

	foreach(cell, query->plannedstmt->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);
		Oid relid = fuse_options_stream(rte);

		if (all && is_stream_entry(rte))
			fuse_stream_consume(rte->relid, query->snapshot);
		else if (!all && OidIsValid(relid) && fuse_options_evaluate(query, relid).consume)
			fuse_stream_consume(relid, query->snapshot);
	}
}

/*
 * Consumes as a statement runs.  Its start would be too early to tell: CREATE TABLE AS EXECUTE has
 * no destination yet, and WITH NO DATA never moves.
 */
static void
stream_executor_run(FUSE_EXECUTOR_RUN_PARAMETERS)
{
	bool outer = within_consumer;
	bool runs = !ScanDirectionIsNoMovement(direction) && query->dest->mydest != DestTupleQueue;

	if (runs)
		consume_streams(query, is_consumer(query));
	if (!runs || !is_consumer(query))
	{
		next_executor_run(FUSE_EXECUTOR_RUN_ARGUMENTS);
		return;
	}

	within_consumer = true;
	PG_TRY();
	{
		next_executor_run(FUSE_EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		within_consumer = outer;
	}
	PG_END_TRY();
}

/* Counts AFTER triggers, and the rest of a modifying WITH clause, as part of their statement. */
static void
stream_executor_finish(QueryDesc *query)
{
	if (within_consumer || !modifies_tables(query->plannedstmt))
	{
		next_executor_finish(query);
		return;
	}

	within_consumer = true;
	PG_TRY();
	{
		next_executor_finish(query);
	}
	PG_FINALLY();
	{
		within_consumer = false;
	}
	PG_END_TRY();
}

/* Installs the hooks. */
void
fuse_stream_hooks_init(void)
{
	fuse_stream_access_init();
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = stream_planner;
	next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = stream_executor_start;
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = stream_executor_run;
	next_executor_finish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = stream_executor_finish;
}
