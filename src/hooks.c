/*
 * hooks.c
 *		Every hook and transaction callback of ours, each with its participants in order.
 *
 * No other file installs one, but for those of shared memory (shmem.c), of cache invalidation, and the
 * two functions that syntax/ redirects.  The work is the participants': this file has only the order.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_database.h"
#include "executor/executor.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"

#include "am/am.h"
#include "am/missing.h"
#include "catalog/schema.h"
#include "command/common/call.h"
#include "command/guard/publication.h"
#include "command/guard/repack.h"
#include "command/guard/triggers.h"
#include "command/maintenance/objects.h"
#include "command/maintenance/purge.h"
#include "command/maintenance/settings.h"
#include "command/statement.h"
#include "command/stream/dump.h"
#include "command/stream/readers.h"
#include "command/stream/relation.h"
#include "command/table/option_columns.h"
#include "command/table/options.h"
#include "command/utility.h"
#include "compat.h"
#include "context.h"
#include "executor/flush.h"
#include "executor/pause.h"
#include "executor/stream_scan/consumer.h"
#include "hooks.h"
#include "maintenance/progress.h"
#include "maintenance/vacuum/auto_vacuum.h"
#include "planner/join/join.h"
#include "planner/link.h"
#include "planner/modify.h"
#include "planner/old_domains.h"
#include "planner/paths.h"
#include "planner/rewrite/rewrite.h"
#include "planner/settings.h"
#include "planner/sort/sort.h"
#include "planner/statistics/statistics.h"
#include "planner/stream_readers.h"
#include "store/object/external.h"
#include "store/object/run.h"
#include "stream/consume.h"
#include "stream/point/children.h"
#include "syntax/innermost.h"
#include "table/manifest/claim_summary.h"
#include "table/query_id.h"
#include "table/read/cache_share.h"
#include "table/write/commit.h"
#include "table/write/flush.h"
#include "planner/insert.h"

/* What each hook calls next: an earlier library's hook, or else core's function or NULL. */
static struct
{
	post_parse_analyze_hook_type post_analyze;
	planner_hook_type planner;
	get_relation_info_hook_type relation_info;
	get_relation_stats_hook_type relation_stats;
	set_rel_pathlist_hook_type rel_paths;
	set_join_pathlist_hook_type join_paths;
	create_upper_paths_hook_type upper_paths;
	ExecutorStart_hook_type start;
	ExecutorRun_hook_type run;
	ExecutorFinish_hook_type finish;
	ExecutorEnd_hook_type end;
	ProcessUtility_hook_type utility;
	object_access_hook_type object_access;
} next;

/* ---- Transactions ---- */

/* The last chance to write or to fail, for COMMIT and PREPARE TRANSACTION alike. */
static void
before_commit(bool prepare)
{
	/* A purge writes, and makes streams stale, so it comes before both are recorded. */
	fuse_purges_run_deferred();
	fuse_progress_end();
	fuse_children_stamp_changes();

	/* Vacuum, below, must find the new offsets, and the missing values that it reads blocks with. */
	fuse_consume_finish();
	if (!prepare)
		fuse_run_note_first_xid();
	fuse_missing_put_back();

	/* This draws the commit's time, after which readers of the past may have to wait for us. */
	fuse_transaction_finish(prepare ? FUSE_FLUSH_PREPARE : FUSE_FLUSH_COMMIT,
							fuse_auto_vacuum_before_record);
	if (!prepare)
		fuse_auto_vacuum_after_record();
}

/* Drops all that belongs to a transaction, however it has ended.  Nothing here can fail. */
static void
after_transaction(void)
{
	fuse_purges_forget(TopSubTransactionId);
	fuse_progress_end();
	fuse_children_forget();
	fuse_consume_forget();
	fuse_external_close_all();
	fuse_auto_vacuum_forget(TopSubTransactionId);
	fuse_missing_forget();
	fuse_transaction_forget();
	fuse_cache_share_settle();
}

static void
on_transaction(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			before_commit(event == XACT_EVENT_PRE_PREPARE);
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PREPARE:
			fuse_transaction_note_activity();
			after_transaction();
			break;
		case XACT_EVENT_ABORT:
			fuse_query_abort();
			after_transaction();
			break;
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PARALLEL_ABORT:
			after_transaction();
			break;
		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			break;
	}
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId child, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_COMMIT_SUB)
		fuse_transaction_hand_up(child, parent);
	else if (event == SUBXACT_EVENT_ABORT_SUB)
	{
		fuse_purges_forget(child);
		fuse_progress_abandon(child);
		fuse_consume_undo(child);
		fuse_auto_vacuum_forget(child);
		fuse_transaction_hand_up(child, InvalidSubTransactionId);
		fuse_query_abort();
	}
}

/* ---- Analysis and planning ---- */

static void
after_analysis(ParseState *pstate, Query *query, JumbleState *jumble)
{
	fuse_statement_find_parameters(pstate, query);

	/* The utility hook would be too late: core describes the result of SHOW before it. */
	fuse_qualify_setting(query);
	fuse_repack_narrow_search(query);
	fuse_dump_check_view(query);
	fuse_publication_check_listing(query, pstate->p_sourcetext);
	if (next.post_analyze != NULL)
		next.post_analyze(pstate, query, jumble);
}

static PlannedStmt *
plan_query(Query *parse, const char *query_string, int options, ParamListInfo params)
{
	FuseStreamMentions streams = fuse_streams_before_planning(parse);
	const char *domain_mark = fuse_old_domains_add_checks(parse);
	FuseContext outer = fuse_context;
	int exclusion = constraint_exclusion; /* fuse_past_hide_present() turns it off */
	FuseStatistics statistics = {CurrentMemoryContext};
	FusePlannerSettings settings;
	FuseInsertPlanning insert = fuse_insert_before_planning(parse, query_string, options);
	bool may_batch = fuse_modify_before_planning(parse);
	Query *fallback = NULL;
	PlannedStmt *volatile plan;

	fuse_past_prepare_query(parse);
	settings = fuse_planner_settings_adapt(fuse_rewrite_statement(parse, options, &fallback));
	fuse_context.statistics = &statistics;
	fuse_context.stream_options = &streams.options;
	fuse_context.insert_planning = &insert;
	fuse_context.join_rows = 0;
	PG_TRY();
	{
		plan = next.planner(parse, query_string, options, params);
		if (fallback != NULL && fuse_rewrite_has_backfired(plan))
		{
			insert = fuse_insert_before_planning(fallback, query_string, options);
			plan = next.planner(fallback, query_string, options, params);
		}
	}
	PG_FINALLY();
	{
		fuse_context = outer;
		constraint_exclusion = exclusion;
		fuse_planner_settings_restore(&settings);
	}
	PG_END_TRY();

	fuse_replace_sorts(plan, options);
	fuse_insert_after_planning(plan, &insert);
	if (may_batch)
		fuse_modify_after_planning(plan);
	fuse_old_domains_mark(plan, domain_mark);
	fuse_streams_after_planning(plan, &streams);
	return plan;
}

static void
get_info(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *rel)
{
	if (next.relation_info != NULL)
		next.relation_info(root, relid, inherited, rel);
	fuse_past_hide_present(root, relid, inherited, rel);
	fuse_changes_hide_present(root, rel);
	fuse_statistics_note_table(relid);
	fuse_insert_allow_workers(root);
}

static bool
get_stats(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum, VariableStatData *variable)
{
	return (next.relation_stats != NULL && next.relation_stats(root, rte, attnum, variable)) ||
		   fuse_stream_supply_statistics(rte, attnum, variable) ||
		   fuse_statistics_supply(root, rte, attnum, variable);
}

static void
set_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	fuse_set_changes_path(root, rel, rti, rte);
	fuse_set_scan_paths(root, rel, rti, rte);
	fuse_set_cte_paths(root, rel, rte);
	fuse_join_name_row_identity(root, rel);
	if (next.rel_paths != NULL)
		next.rel_paths(root, rel, rti, rte);
}

static void
set_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
			   JoinType type, JoinPathExtraData *extra)
{
	fuse_add_join_paths(root, join, outer, inner, type, extra);
	if (next.join_paths != NULL)
		next.join_paths(root, join, outer, inner, type, extra);
}

static void
set_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *rel,
				void *extra)
{
	fuse_add_aggregate_paths(root, stage, input, rel, extra);
	fuse_add_sort_paths(root, stage, input, rel);
	fuse_insert_choose_path(root, stage, input, rel);
	if (next.upper_paths != NULL)
		next.upper_paths(root, stage, input, rel, extra);
}

/* ---- Execution ---- */

static void
start_executor(QueryDesc *query, int flags)
{
	fuse_streams_before_start(query, flags);
	fuse_query_start();
	fuse_flush_before_start(query, flags);
	next.start(query, flags);
	fuse_link_nodes(query, flags);
}

static void
run_executor(FUSE_EXECUTOR_RUN_PARAMETERS)
{
	FuseContext outer = fuse_context;
	DestReceiver *dest = query->dest;
	DestReceiver *checking = fuse_old_domains_receiver(query);

	PG_TRY();
	{
		fuse_consumer_before_run(query, direction);
		query->dest = checking;
		fuse_context.fills_new_table =
			checking == dest && (dest->mydest == DestIntoRel || dest->mydest == DestTransientRel);
		fuse_pauses_note_run(query, count);
		next.run(FUSE_EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		query->dest = dest;
		fuse_context = outer;
	}
	PG_END_TRY();
	if (checking != dest)
		checking->rDestroy(checking);
	fuse_consumer_after_run(query, direction, count);

	/* A query that sends rows to the client can stay open while its session is idle. */
	if (dest->mydest == DestRemote || dest->mydest == DestRemoteExecute)
		fuse_cache_share_end_statement();
}

static void
finish_executor(QueryDesc *query)
{
	FUSE_SCOPED(fuse_consumer_before_finish(query); next.finish(query));
}

static void
end_executor(QueryDesc *query)
{
	next.end(query);
	fuse_flush_after_end(query);
}

/* ---- Utility statements ---- */

/* What surrounds each statement that core runs, also those that our handlers make up. */
static void
run_in_core(FuseUtility *call)
{
	Node *stmt = call->pstmt->utilityStmt;
	FusePublicationChecks checks = {0};

	/* ROLLBACK runs where the catalogs can't be read. */
	bool checked = !IsA(stmt, TransactionStmt) && fuse_is_installed() &&
				   fuse_publication_prepare_checks(stmt, &checks);
	bool locked =
		IsA(stmt, CreateTableAsStmt) && fuse_lock_consumed_streams((CreateTableAsStmt *) stmt);
	PlannedStmt *pstmt =
		IsA(stmt, CopyStmt) ? fuse_copy_stream_through_query(call->pstmt) : call->pstmt;

	/* A CREATE TABLE AS that has waited for another consumer must see what that one did. */
	if (locked)
		PushActiveSnapshot(GetTransactionSnapshot());
	FUSE_SCOPED(fuse_consumer_enter_utility(stmt);
				fuse_context.filling_text =
					fuse_statement_fills_table(stmt) ? call->query_string : NULL;
				next.utility(pstmt, call->query_string, call->read_only_tree, call->context,
							 call->params, call->query_env, call->dest, call->completion));
	if (locked)
		PopActiveSnapshot();
	if (checked)
		fuse_publication_run_checks(&checks);
}

static void
process_utility(PlannedStmt *pstmt, const char *query_string, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *query_env,
				DestReceiver *dest, QueryCompletion *completion)
{
	fuse_utility_dispatch(&(FuseUtility){pstmt, query_string, read_only_tree, context, params,
										 query_env, dest, completion, run_in_core});
	if (context == PROCESS_UTILITY_TOPLEVEL)
		fuse_cache_share_end_statement();
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (next.object_access != NULL)
		next.object_access(access, class, object, column, arg);
	if (access == OAT_DROP && class == DatabaseRelationId)
		fuse_claim_summary_forget(object);
	if (access == OAT_POST_CREATE && class == RelationRelationId && column == 0)
		fuse_context.created_relation = object;
	fuse_am_watch_drop(access, class, object, column, arg);
	fuse_children_watch(access, class, object, column, arg);
	fuse_stream_relation_watch(access, class, object, column, arg);
	fuse_table_options_watch(access, class, object, column, arg);
	fuse_option_columns_watch(access, class, object, column, arg);
	fuse_objects_watch_owner(access, class, object, column, arg);
	fuse_trigger_guard_watch(access, class, object, column, arg);
}

/* ---- Installing ---- */

#define INSTALL(hook, ours, saved, standard)                                                       \
	((saved) = (hook) ? (hook) : (standard), (hook) = (ours))

void
fuse_hooks_init(void)
{
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);

	INSTALL(post_parse_analyze_hook, after_analysis, next.post_analyze, NULL);
	INSTALL(planner_hook, plan_query, next.planner, standard_planner);
	INSTALL(get_relation_info_hook, get_info, next.relation_info, NULL);
	INSTALL(get_relation_stats_hook, get_stats, next.relation_stats, NULL);
	INSTALL(set_rel_pathlist_hook, set_rel_paths, next.rel_paths, NULL);
	INSTALL(set_join_pathlist_hook, set_join_paths, next.join_paths, NULL);
	/* There is room for only one search, and another library's is there by the user's choice. */
	if (join_search_hook == NULL)
		join_search_hook = fuse_search_joins;
	INSTALL(create_upper_paths_hook, set_upper_paths, next.upper_paths, NULL);
	INSTALL(ExecutorStart_hook, start_executor, next.start, standard_ExecutorStart);
	INSTALL(ExecutorRun_hook, run_executor, next.run, standard_ExecutorRun);
	INSTALL(ExecutorFinish_hook, finish_executor, next.finish, standard_ExecutorFinish);
	INSTALL(ExecutorEnd_hook, end_executor, next.end, standard_ExecutorEnd);
	INSTALL(object_access_hook, on_object_access, next.object_access, NULL);
	next.utility = fuse_install_innermost(process_utility);
}
