/*
 * stream_hooks.c
 *		Checks the statements that read streams, and decides which of them consume.
 *
 * All of it goes by a plan's range table and not by its nodes, since WHERE false removes the scan
 * and still consumes.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "compat.h"
#include "exec/stream_scan.h"
#include "stream/consume.h"

/* A stream that a query names. */
typedef struct StreamMention
{
	RangeTblEntry *rte;
	Node *permissions;
} StreamMention;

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
find_mentions(Node *node, List **mentions)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, CommonTableExpr) && ((CommonTableExpr *) node)->cterefcount == 0 &&
		castNode(Query, ((CommonTableExpr *) node)->ctequery)->commandType == CMD_SELECT)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_mentions, mentions);

	foreach(cell, ((Query *) node)->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);
		StreamMention *mention;

		if (!is_stream_entry(rte))
			continue;
		mention = palloc(sizeof(StreamMention));
		mention->rte = copyObject(rte);
		mention->permissions = fuse_copy_permissions((Query *) node, rte);
		*mentions = lappend(*mentions, mention);
	}
	return query_tree_walker((Query *) node, find_mentions, mentions, QTW_IGNORE_JOINALIASES);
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
	List *mentions = NIL;
	PlannedStmt *plan;
	ListCell *cell;

	find_mentions((Node *) parse, &mentions);
	plan = next_planner(parse, query_string, options, params);
	foreach(cell, mentions)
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

/*
 * Has a plan that will consume take the consumer's lock, now and whenever it is reused.  The wait
 * for another consumer then comes before the statement takes the snapshot that it runs with.
 */
static PlannedStmt *
stream_planner(Query *parse, const char *query_string, int options, ParamListInfo params)
{
	PlannedStmt *plan = plan_keeping_streams(parse, query_string, options, params);
	ListCell *cell;

	if (!modifies_tables(plan))
		return plan;

	foreach(cell, plan->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (!is_stream_entry(rte))
			continue;
		if (list_member_int(plan->resultRelations, foreach_current_index(cell) + 1))
			ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
							errmsg("cannot change stream \"%s\"", get_rel_name(rte->relid)),
							errhint("Change the table that it is on.")));
		LockRelationOid(rte->relid, FUSE_CONSUMER_LOCK);
		rte->rellockmode = FUSE_CONSUMER_LOCK;
	}
	return plan;
}

/* Checks a reader against a stream's source, which core knows nothing of. */
static void
check_source_access(Oid relid, Oid check_as_user)
{
	Oid source = fuse_stream_get(relid, NULL)->source;
	Oid user = OidIsValid(check_as_user) ? check_as_user : GetUserId();

	LockRelationOid(source, AccessShareLock);
	if (pg_class_aclcheck(source, user, ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for table %s", get_rel_name(source)),
						errdetail("Reading stream \"%s\" needs SELECT on the whole table.",
								  get_rel_name(relid))));
	if (check_enable_rls(source, check_as_user, true) == RLS_ENABLED)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("stream \"%s\" cannot apply the row-level security of table \"%s\"",
							   get_rel_name(relid), get_rel_name(source)),
						errhint("Read it as a role that bypasses row-level security.")));
}

/* Checks each stream's reader, and fixes the end point at the transaction's first read. */
static void
stream_executor_start(QueryDesc *query, int eflags)
{
	ListCell *cell;

	foreach(cell, query->plannedstmt->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (!is_stream_entry(rte))
			continue;
		check_source_access(rte->relid, fuse_check_as_user(query->plannedstmt, rte));
		if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
			fuse_end_point_fix(query->snapshot);
	}
	next_executor_start(query, eflags);
}

/* Consumes every stream in a statement's range table. */
static void
consume_streams(const QueryDesc *query)
{
	ListCell *cell;

	foreach(cell, query->plannedstmt->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (is_stream_entry(rte))
			fuse_stream_consume(rte->relid, query->snapshot);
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

	if (ScanDirectionIsNoMovement(direction) || !is_consumer(query))
	{
		next_executor_run(FUSE_EXECUTOR_RUN_ARGUMENTS);
		return;
	}

	consume_streams(query);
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
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = stream_planner;
	next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = stream_executor_start;
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = stream_executor_run;
	next_executor_finish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = stream_executor_finish;
}
