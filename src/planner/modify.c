/*
 * modify.c
 *		Puts a Fuse Modify under the ModifyTable of an UPDATE, a DELETE or a MERGE that changes many rows.
 *
 * The node reads ahead, and holds new rows back.  So it is left out wherever something could watch the rows
 * change one by one: a trigger, a volatile function, or a row lock that the statement takes itself.  A unique
 * index watches too, so an update may not change what one has; nor may it move a row to another partition.
 * The three statements are all described as lists of MERGE's actions.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/guc.h"
#include "utils/partcache.h"

#include "catalog/schema.h"
#include "compat.h"
#include "executor/write/modify.h"
#include "expr/expression.h"
#include "load/load.h"
#include "planner/modify.h"
#include "planner/stand_in.h"

#define COLUMN_MEMBER(attnum) ((attnum) -FirstLowInvalidHeapAttributeNumber)

bool
fuse_modify_before_planning(Query *parse)
{
	const RangeTblEntry *target;

	if (!fuse_enable_vectorization || parse->commandType == CMD_INSERT ||
		parse->resultRelation == 0 || parse->hasModifyingCTE)
		return false;
	target = rt_fetch(parse->resultRelation, parse->rtable);
	return (target->relkind == RELKIND_PARTITIONED_TABLE || fuse_is_table_oid(target->relid)) &&
		   !fuse_load_could_be_seen((Node *) parse);
}

/* ---- Tables ---- */

/* Whether an action could fire a trigger.  That of a referenced table ignores an update which keeps the key. */
static bool
fires_trigger(Relation rel, CmdType command)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if ((command == CMD_DELETE && TRIGGER_FOR_DELETE(trigger->tgtype)) ||
			(command == CMD_UPDATE && TRIGGER_FOR_UPDATE(trigger->tgtype) &&
			 !(trigger->tgisinternal && RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK)))
			return true;
	}
	return false;
}

/* The columns that a table's unique indexes and its partition bound depend on, as from pull_varattnos(). */
static Bitmapset *
key_columns(Relation rel)
{
	Bitmapset *keys = NULL;
	ListCell *cell;

	pull_varattnos((Node *) RelationGetPartitionQual(rel), 1, &keys);
	foreach(cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);
		const FormData_pg_index *form = index->rd_index;

		for (int i = 0; form->indisunique && i < form->indnkeyatts; i++)
		{
			if (form->indkey.values[i] != 0)
				keys = bms_add_member(keys, COLUMN_MEMBER(form->indkey.values[i]));
		}
		if (form->indisunique)
			pull_varattnos((Node *) list_make2(RelationGetIndexExpressions(index),
											   RelationGetIndexPredicate(index)),
						   1, &keys);
		index_close(index, NoLock);
	}
	return keys;
}

/* Lists the keys among the columns that an update assigns.  False if it could change one in another way. */
static bool
find_assigned_keys(Relation rel, List *assigned, List **assigned_keys)
{
	Bitmapset *keys = key_columns(rel);

	for (int member = -1; (member = bms_next_member(keys, member)) >= 0;)
	{
		int attnum = member + FirstLowInvalidHeapAttributeNumber;

		if (attnum <= 0 || TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attgenerated)
			return false;
		if (list_member_int(assigned, attnum))
			*assigned_keys = lappend_int(*assigned_keys, attnum);
	}
	return true;
}

/* ---- Actions ---- */

/* Mutator: numbers the child's columns after so many others. */
static Node *
follow_columns(Node *node, void *count)
{
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, follow_columns, count);
	var = copyObjectImpl(node);
	if (var->varno == INNER_VAR && var->varattno > 0)
		var->varattno += *(int *) count;
	return (Node *) var;
}

/* The columns of an updated row. */
static List *
updated_columns(Relation rel, List *assigned, List *values)
{
	List *columns = NIL;
	ListCell *attnum;
	ListCell *value;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), i);

		columns = lappend(columns, attr->attisdropped
									   ? (Node *) makeNullConst(INT4OID, -1, InvalidOid)
									   : (Node *) makeVar(OUTER_VAR, attr->attnum, attr->atttypid,
														  attr->atttypmod, attr->attcollation, 0));
	}
	forboth(attnum, assigned, value, values)
		lfirst(list_nth_cell(columns, lfirst_int(attnum) - 1)) = lfirst(value);
	return columns;
}

/* An action for a table's rows, or for those that match none, as the node has it; NIL if it can't. */
static List *
describe_action(Relation rel, const MergeAction *action, bool is_matched)
{
	CmdType command = action->commandType;
	int before = is_matched ? RelationGetNumberOfAttributes(rel) : 0;
	List *quals = (List *) follow_columns(action->qual, &before);
	List *targets = (List *) follow_columns((Node *) action->targetList, &before);
	List *columns = get_tlist_exprs(targets, false);
	List *keys = NIL;

	/* A junk entry may be the subquery that sets several columns. */
	if (fires_trigger(rel, command) || !fuse_expressions_are_supported(quals) ||
		!fuse_expressions_are_supported(get_tlist_exprs(targets, true)) ||
		((command == CMD_UPDATE || command == CMD_INSERT) && !fuse_load_suits(rel)) ||
		(command == CMD_UPDATE && !find_assigned_keys(rel, action->updateColnos, &keys)))
		return NIL;
	if (command == CMD_UPDATE)
		columns = updated_columns(rel, action->updateColnos, columns);
	return list_make4(makeInteger(command), quals, columns, keys);
}

/*
 * Describes a MERGE's actions of one kind.  It often assigns a key the value that it has, which the node finds
 * out row by row.
 */
static bool
describe_merge(Relation rel, Relation root, List *actions, bool is_matched, List **described)
{
	ListCell *cell;

	foreach(cell, actions)
	{
		const MergeAction *action = lfirst(cell);

		if (fuse_action_lacks_source(action) || fires_trigger(root, action->commandType))
			return false;
		if (fuse_action_is_matched(action) != is_matched)
			continue;
		*described = lappend(*described, describe_action(rel, action, is_matched));
		if (llast(*described) == NIL)
			return false;
	}
	return true;
}

/* Describes the actions for the rows of the n-th result relation. */
static bool
describe_table(const ModifyTable *plan, int n, Relation rel, Relation root, List **described)
{
	MergeAction only = {.commandType = plan->operation};
	List *action;

	if (!fuse_is_table(rel))
		return false;
	if (plan->operation == CMD_MERGE)
		return describe_merge(rel, root, list_nth(plan->mergeActionLists, n), true, described);
	if (plan->operation == CMD_UPDATE)
	{
		only.targetList = fuse_refer_to(outerPlan(plan)->targetlist, INNER_VAR);
		only.updateColnos = list_nth(plan->updateColnosLists, n);
	}
	action = describe_action(rel, &only, true);
	*described = list_make1(action);
	return action != NIL && list_nth(action, FUSE_ACTION_KEYS) == NIL &&
		   !fires_trigger(root, plan->operation);
}

/* ---- The plan ---- */

/* The node's custom_private, or NIL. */
static List *
describe_statement(const PlannedStmt *statement, const ModifyTable *plan, Relation root)
{
	List *tables = NIL;
	List *actions = NIL;
	List *unmatched = NIL;
	ListCell *cell;

	foreach(cell, plan->resultRelations)
	{
		Relation rel = table_open(rt_fetch(lfirst_int(cell), statement->rtable)->relid, NoLock);
		List *described = NIL;
		bool suits = describe_table(plan, foreach_current_index(cell), rel, root, &described);

		tables = lappend_oid(tables, RelationGetRelid(rel));
		actions = lappend(actions, described);
		table_close(rel, NoLock);
		if (!suits)
			return NIL;
	}
	if (plan->operation == CMD_MERGE &&
		!describe_merge(root, root, linitial(plan->mergeActionLists), false, &unmatched))
		return NIL;
	return list_make5(makeInteger(plan->operation), tables, actions,
					  list_make1_oid(RelationGetRelid(root)), unmatched);
}

static bool
locks_rows(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->rowMarks)
	{
		if (RowMarkRequiresRowShareLock(lfirst_node(PlanRowMark, cell)->markType))
			return true;
	}
	return false;
}

void
fuse_modify_after_planning(PlannedStmt *statement)
{
	ModifyTable *plan = (ModifyTable *) statement->planTree;
	Plan *child = outerPlan(plan);
	List *description;
	CustomScan *modify;
	Relation root;
	int rti;

	if (!IsA(plan, ModifyTable) || child->plan_rows < fuse_min_batch_modify_rows ||
		!plan->canSetTag || plan->returningLists != NIL || plan->withCheckOptionLists != NIL ||
		locks_rows(statement) || !fuse_columns_fit_vectors(child->targetlist))
		return;

	rti = plan->rootRelation > 0 ? (int) plan->rootRelation : linitial_int(plan->resultRelations);
	root = table_open(rt_fetch(rti, statement->rtable)->relid, NoLock);
	description = describe_statement(statement, plan, root);
	table_close(root, NoLock);
	if (description == NIL)
		return;

	/* Only a parallel plan needs an id of its own for each node. */
	modify = fuse_stand_above(child, child->plan_node_id, &fuse_modify_methods);
	modify->custom_private = description;
	outerPlan(plan) = &modify->scan.plan;
}

void
fuse_modify_init(void)
{
	DefineCustomIntVariable(
		"fuse.min_batch_modify_rows",
		"Sets the number of rows from which UPDATE, DELETE and MERGE work on batches.", NULL,
		&fuse_min_batch_modify_rows, 1000, 0, INT_MAX, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	fuse_operator_register(&fuse_modify_methods);
}
