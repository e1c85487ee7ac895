/*
 * insert.c
 *		Puts a Fuse Insert at the top of a query whose rows go into a fuse table, or under its Gather.
 *
 * Core plans no workers for an INSERT, since it can't tell what inserting would run.  We can, and so give
 * the permission back before any path is made; whether the partitions of the day allow it is checked when the
 * plan starts.  The node itself goes into the finished plan, where columns are known by number: setrefs.c
 * would take two calls of random() for one.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"

#include "catalog/schema.h"
#include "compat.h"
#include "context.h"
#include "executor/write/insert.h"
#include "load/load.h"
#include "load/type_calls.h"
#include "planner/input_cost.h"
#include "planner/insert.h"
#include "planner/stand_in.h"

/* Fewer rows would end up among the buffered tuples anyway, unless the estimate is far off. */
#define MIN_ROWS 1000

/* What it takes to encode and store a value, and each of its bytes, in nanoseconds. */
#define VALUE_TIME 12
#define BYTE_TIME 1.5

bool
fuse_statement_fills_table(Node *stmt)
{
	if (IsA(stmt, ExplainStmt))
		stmt = castNode(Query, ((ExplainStmt *) stmt)->query)->utilityStmt;
	if (stmt != NULL && IsA(stmt, CreateTableAsStmt))
	{
		const char *method = ((CreateTableAsStmt *) stmt)->into->accessMethod;

		return strcmp(method != NULL ? method : default_table_access_method, FUSE_AM_NAME) == 0;
	}
	return stmt != NULL && IsA(stmt, RefreshMatViewStmt) &&
		   fuse_is_table_oid(
			   RangeVarGetRelid(((RefreshMatViewStmt *) stmt)->relation, NoLock, true));
}

/* Whether an INSERT does no more than to store the rows of a query, in a table that can be loaded. */
static bool
is_plain_insert(const Query *parse)
{
	Relation rel;
	bool suits;

	if (parse->commandType != CMD_INSERT || parse->jointree->fromlist == NIL ||
		parse->returningList != NIL || parse->onConflict != NULL || !parse->canSetTag ||
		parse->withCheckOptions != NIL)
		return false;
	rel = table_open(rt_fetch(parse->resultRelation, parse->rtable)->relid, NoLock);
	suits = fuse_load_suits(rel);
	table_close(rel, NoLock);
	return suits;
}

/* Core leaves a domain's constraints to the leader, but an unsafe function fails there too. */
static bool
converts_unsafely(Query *parse)
{
	return !fuse_calls_are_parallel_safe(fuse_conversion_calls((Node *) parse));
}

FuseInsertPlanning
fuse_insert_before_planning(Query *parse, const char *text, int options)
{
	FuseInsertPlanning planning = {.query = parse, .hazard = PROPARALLEL_UNSAFE};
	bool fills =
		parse->commandType == CMD_SELECT && text != NULL && text == fuse_context.filling_text;

	if (!fuse_enable_vectorization || parse->hasModifyingCTE ||
		!(fills || is_plain_insert(parse)) || fuse_load_could_be_seen((Node *) parse))
		return (FuseInsertPlanning){NULL};
	if (fills)
		return planning;

	planning.relid = rt_fetch(parse->resultRelation, parse->rtable)->relid;
	if ((options & CURSOR_OPT_PARALLEL_OK) != 0 && IsUnderPostmaster &&
		max_parallel_workers_per_gather > 0 && !IsParallelWorker() && !converts_unsafely(parse))
		planning.hazard = max_parallel_hazard(parse);
	return planning;
}

/* Another library may plan queries of its own in the course of ours. */
static FuseInsertPlanning *
planning_of(const PlannerInfo *root)
{
	FuseInsertPlanning *planning = fuse_context.insert_planning;

	while (root->parent_root != NULL)
		root = root->parent_root;
	return planning != NULL && planning->query == root->parse ? planning : NULL;
}

void
fuse_insert_allow_workers(PlannerInfo *root)
{
	const FuseInsertPlanning *planning = planning_of(root);

	if (planning != NULL && planning->hazard != PROPARALLEL_UNSAFE)
	{
		root->glob->parallelModeOK = true;
		root->glob->maxParallelHazard = planning->hazard;
	}
}

/* A Gather under which each process loads its own rows, if that is cheaper than to load those of "whole". */
static Path *
parallel_path(PlannerInfo *root, RelOptInfo *input, Path *whole)
{
	const PathTarget *target = whole->pathtarget;
	Cost loading = whole->rows * fuse_cost_of_time(VALUE_TIME * list_length(target->exprs) +
												   BYTE_TIME * target->width);
	double rows = 1;
	Path *partial;
	Path *gather;

	if (input->partial_pathlist == NIL || root->parse->sortClause != NIL ||
		root->parse->rowMarks != NIL || limit_needed(root->parse))
		return NULL;
	partial = linitial(input->partial_pathlist);
	if (!equal(partial->pathtarget->exprs, target->exprs))
		return NULL;
	gather = &create_gather_path(root, input, partial, partial->pathtarget, NULL, &rows)->path;
	return gather->total_cost + loading / fuse_parallel_divisor(partial->parallel_workers) <
				   whole->total_cost + loading
			   ? gather
			   : NULL;
}

void
fuse_insert_choose_path(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
						RelOptInfo *rel)
{
	FuseInsertPlanning *planning = planning_of(root);
	Path *best;
	Path **rows;
	Path *gather;

	if (planning == NULL || stage != UPPERREL_FINAL || root->parent_root != NULL)
		return;
	best = linitial(rel->pathlist);
	rows = IsA(best, ModifyTablePath) ? &((ModifyTablePath *) best)->subpath : &best;
	if ((*rows)->rows < MIN_ROWS)
		return;
	planning->glob = root->glob;
	if ((gather = parallel_path(root, input, *rows)) != NULL)
	{
		planning->is_parallel = true;
		*rows = gather;
		rel->pathlist = list_make1(best);
	}
}

/* Has a node pass its child's columns on.  ModifyTable insists on a constant for a dropped column. */
static void
pass_columns_on(Plan *plan, int varno)
{
	List *columns = outerPlan(plan)->targetlist;

	if (list_length(plan->targetlist) != list_length(columns))
		elog(ERROR, "a node of a load has other columns than its child");
	for (int i = 0; i < list_length(columns); i++)
	{
		TargetEntry *column = list_nth(columns, i);

		list_nth_node(TargetEntry, plan->targetlist, i)->expr =
			IsA(column->expr, Const) ? column->expr
									 : (Expr *) makeVarFromTargetEntry(varno, column);
	}
}

void
fuse_insert_after_planning(PlannedStmt *statement, const FuseInsertPlanning *planning)
{
	Plan **place = &statement->planTree;
	bool is_parallel = planning->is_parallel;
	CustomScan *insert;
	Plan *child;

	if (planning->glob == NULL || IsA(*place, ModifyTable) != OidIsValid(planning->relid))
		return;
	if (IsA(*place, ModifyTable))
		place = &outerPlan(*place);
	if ((is_parallel &= IsA(*place, Gather)))
	{
		pass_columns_on(*place, OUTER_VAR);
		place = &outerPlan(*place);
	}
	child = *place;
	if (!fuse_columns_fit_vectors(child->targetlist))
		return;

	insert = fuse_stand_above(child, planning->glob->lastPlanNodeId++, &fuse_insert_methods);
	insert->scan.plan.parallel_aware = insert->scan.plan.parallel_safe = is_parallel;
	pass_columns_on(&insert->scan.plan, INDEX_VAR);
	insert->custom_private = list_make1_oid(planning->relid);
	*place = &insert->scan.plan;
}

void
fuse_insert_init(void)
{
	fuse_operator_register(&fuse_insert_methods);
}
