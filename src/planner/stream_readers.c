/*
 * stream_readers.c
 *		Plans the statements that read streams.
 *
 * Checks and locks go by a plan's range table and not by its nodes, since WHERE false removes the
 * scan and still consumes.  executor/stream_scan/consumer.c decides which statements do.
 *
 * For that it needs to know what the statement itself names, as against the defaults and policies
 * that the rewriter has added.  In a plan, a stream's entries have inFromCl set only if it is so
 * named.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "executor/stream_scan/access.h"
#include "executor/stream_scan/consumer.h"
#include "executor/stream_scan/functions.h"
#include "executor/stream_scan/options.h"
#include "planner/stream_readers.h"
#include "stream/consume.h"

/* A stream that a query names. */
typedef struct StreamMention
{
	RangeTblEntry *rte;
	Node *permissions;
	bool implicit; /* in a policy */
} StreamMention;

/* What a walk over a query finds. */
typedef struct MentionSearch
{
	List *mentions;
	List *options;		 /* entries for its calls of fuse.read_stream() */
	List *queries;		 /* around the node in hand, the innermost first */
	bool limited;		 /* one of them has LIMIT or OFFSET */
	List *limited_ctes;	 /* already searched under a limit */
	List *policies;		 /* the conditions that the rewriter has added to those queries */
	bool implicit;		 /* the node in hand is in one of them */
	bool names_function; /* that can run queries, outside of those and of defaults */
	List *added_calls;	 /* see FuseStreamMentions */
} MentionSearch;

static bool find_mentions(Node *node, MentionSearch *search);

/* A WITH query that is read under a LIMIT is cut short as a subquery would be. */
static void
limit_with_query(const RangeTblEntry *rte, MentionSearch *search)
{
	List *queries = search->queries;
	ListCell *cell;

	search->queries = list_copy_tail(queries, rte->ctelevelsup);
	foreach(cell, linitial_node(Query, search->queries)->cteList)
	{
		CommonTableExpr *cte = lfirst_node(CommonTableExpr, cell);

		if (strcmp(cte->ctename, rte->ctename) == 0 && !list_member_ptr(search->limited_ctes, cte))
		{
			search->limited_ctes = lappend(search->limited_ctes, cte);
			find_mentions(cte->ctequery, search);
		}
	}
	search->queries = queries;
}

static void
search_query(Query *query, MentionSearch *search)
{
	bool limited = search->limited;
	ListCell *cell;

	search->queries = lcons(query, search->queries);
	search->policies = list_concat(search->policies, query->withCheckOptions);
	search->limited = query->commandType == CMD_SELECT && (limited || fuse_query_is_limited(query));
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);
		StreamMention *mention;

		search->policies = list_concat(search->policies, rte->securityQuals);
		if (rte->rtekind == RTE_CTE && search->limited)
			limit_with_query(rte, search);
		if (!fuse_is_stream_entry(rte))
			continue;
		mention = palloc(sizeof(StreamMention));
		*mention =
			(StreamMention){copyObject(rte), fuse_copy_permissions(query, rte), search->implicit};
		search->mentions = lappend(search->mentions, mention);
	}
	query_tree_walker(query, find_mentions, search, QTW_IGNORE_JOINALIASES);
	search->limited = limited;
	search->queries = list_delete_first(search->queries);
}

/* EXISTS stops at the first row. */
static bool
search_existence(SubLink *link, MentionSearch *search)
{
	bool limited = search->limited;

	search->limited = true;
	find_mentions(link->subselect, search);
	search->limited = limited;
	return false;
}

static bool
contains_expression(Node *node, void *expression)
{
	return node != NULL && (equal(node, expression) ||
							expression_tree_walker(node, contains_expression, expression));
}

/*
 * Whether a call, which is not in the text, is part of a default of the table that a query writes.
 */
static bool
is_from_default(Node *call, const Query *query)
{
	Relation target;
	bool found = false;

	if (query->resultRelation == 0 || exprLocation(call) >= 0)
		return false;
	target = table_open(rt_fetch(query->resultRelation, query->rtable)->relid, NoLock);
	for (int i = 0; !found && i < RelationGetNumberOfAttributes(target); i++)
		found = !TupleDescAttr(RelationGetDescr(target), i)->attisdropped &&
				contains_expression(build_column_default(target, i + 1), call);
	table_close(target, NoLock);
	return found;
}

static void
note_call(Node *node, MentionSearch *search)
{
	if (!IsA(node, CoerceToDomain) && !fuse_call_can_run_queries(node))
		return;
	if (IsA(node, CoerceToDomain) || search->implicit ||
		is_from_default(node, linitial(search->queries)))
		search->added_calls = lappend(search->added_calls, node);
	else
		search->names_function = true;
}

static bool
search_implicit(Node *node, MentionSearch *search)
{
	search->implicit = true;
	find_mentions(node, search);
	search->implicit = false;
	return false;
}

/* Tree walker: lists a StreamMention for each stream that a query names, in whatever subquery. */
static bool
find_mentions(Node *node, MentionSearch *search)
{
	RangeTblEntry *options;

	if (node == NULL)
		return false;
	if (!search->implicit && list_member_ptr(search->policies, node))
		return search_implicit(node, search);
	note_call(node, search);
	if (IsA(node, CommonTableExpr) && ((CommonTableExpr *) node)->cterefcount == 0 &&
		castNode(Query, ((CommonTableExpr *) node)->ctequery)->commandType == CMD_SELECT)
		return false;
	if ((options = fuse_options_entry(node, search->limited)) != NULL)
		search->options = lappend(search->options, options);
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK)
		return search_existence((SubLink *) node, search);
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_mentions, search);
	search_query((Query *) node, search);
	return false;
}

List *
fuse_streams_to_consume(List *queries)
{
	MentionSearch search = {0};
	List *relids = NIL;
	ListCell *cell;

	find_mentions((Node *) queries, &search);
	foreach(cell, search.mentions)
	{
		Oid relid = ((StreamMention *) lfirst(cell))->rte->relid;

		if (fuse_options_may_consume(search.options, relid,
									 !((StreamMention *) lfirst(cell))->implicit))
			relids = list_append_unique_oid(relids, relid);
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
 * The options found, plus a default entry for each read without options of a stream that another
 * read has options for.  The executor can then refuse reads that disagree.
 */
static List *
complete_options(const MentionSearch *search)
{
	List *entries = search->options;
	List *stated = NIL;
	List *unmatched;
	ListCell *cell;

	foreach(cell, entries)
		stated = lappend_oid(stated, fuse_options_stream(lfirst(cell)));
	unmatched = list_copy(stated);
	foreach(cell, search->mentions)
	{
		Oid relid = ((StreamMention *) lfirst(cell))->rte->relid;

		if (((StreamMention *) lfirst(cell))->implicit)
			continue;
		if (list_member_oid(unmatched, relid))
			unmatched = list_delete_oid(unmatched, relid);
		else if (list_member_oid(stated, relid))
			entries = lappend(entries, fuse_options_default_entry(relid));
	}
	return entries;
}

FuseStreamMentions
fuse_streams_before_planning(Query *parse)
{
	MentionSearch search = {0};

	find_mentions((Node *) parse, &search);
	return (FuseStreamMentions){search.mentions, complete_options(&search), search.names_function,
								search.added_calls};
}

/*
 * Keeps all of a query's streams in the range table.  The planner alone would lose one whose subquery
 * it folds away, and what is consumed would then depend on the plan.
 */
static void
keep_streams(PlannedStmt *plan, List *mentions)
{
	ListCell *cell;

	foreach(cell, mentions)
	{
		StreamMention *mention = lfirst(cell);

		if (plan_has_relation(plan, mention->rte->relid))
			continue;
		plan->rtable = lappend(plan->rtable, mention->rte);
		plan->relationOids = lappend_oid(plan->relationOids, mention->rte->relid);
		fuse_attach_permissions(plan, mention->rte, mention->permissions);
	}
}

/*
 * A stream that the query doesn't mention is from an inlined function, or another stream's policy.
 */
static bool
is_named(const FuseStreamMentions *found, Oid relid)
{
	bool mentioned = false;
	ListCell *cell;

	foreach(cell, found->mentions)
	{
		const StreamMention *mention = lfirst(cell);

		if (mention->rte->relid == relid && !mention->implicit)
			return true;
		mentioned |= mention->rte->relid == relid;
	}
	return !mentioned && found->names_function;
}

static void
keep_names(PlannedStmt *plan, const FuseStreamMentions *found)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (fuse_is_stream_entry(rte))
			rte->inFromCl = is_named(found, rte->relid);
	}
	if (found->names_function)
		fuse_plan_note_functions(plan, found->added_calls);
}

/* Adds the options that a query reads streams with to the range table. */
static void
keep_options(PlannedStmt *plan, List *entries)
{
	ListCell *cell;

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
}

/*
 * Has a plan that will consume take the consumer's lock, now and whenever it is reused.  The wait
 * for another consumer then comes before the statement takes the snapshot that it runs with.
 */
static void
lock_streams(PlannedStmt *plan)
{
	List *streams = fuse_plan_streams(plan);
	ListCell *cell;

	if (streams == NIL)
		return;

	foreach(cell, streams)
		fuse_stream_depend_on_source(plan, lfirst_oid(cell));

	foreach(cell, plan->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (!fuse_is_stream_entry(rte))
			continue;
		if (list_member_int(plan->resultRelations, foreach_current_index(cell) + 1))
			ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
							errmsg("cannot change stream \"%s\"", get_rel_name(rte->relid)),
							errhint("Change the table that it is on.")));

		/* A standby grants no such lock, and refuses to consume with a clearer error. */
		if (RecoveryInProgress() ||
			!fuse_options_may_consume(plan->rtable, rte->relid,
									  fuse_plan_writes(plan) && rte->inFromCl))
			continue;

		/* A client can stop short of the executor's checks, and would keep the lock. */
		if (!fuse_has_permissions(plan->rtable, plan->permInfos) ||
			!fuse_stream_may_consume(rte->relid))
			continue;
		LockRelationOid(rte->relid, FUSE_CONSUMER_LOCK);
		rte->rellockmode = FUSE_CONSUMER_LOCK;
	}
}

void
fuse_streams_after_planning(PlannedStmt *plan, const FuseStreamMentions *found)
{
	keep_streams(plan, found->mentions);
	keep_names(plan, found);
	keep_options(plan, found->options);
	lock_streams(plan);
}
