/*
 * target.c
 *		Decides whether a table can be loaded, and checks its constraints on vectors.
 *
 * Triggers must see each row in the table before the next is inserted, and so must the check of an
 * exclusion constraint.  Foreign keys and deferrable constraints are triggers.
 */
#include "postgres.h"

#include "access/attmap.h"
#include "access/genam.h"
#include "access/transam.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "catalog/schema.h"
#include "compat.h"
#include "load/target.h"
#include "load/type_calls.h"
#include "table/table.h"
#include "vector/values.h"

/* ---- Which statements and tables ---- */

/* Of the built-in volatile functions, those that run queries or change anything are unsafe in parallel. */
static bool
could_look(Oid function, void *context)
{
	return func_volatile(function) == PROVOLATILE_VOLATILE && function != F_NEXTVAL &&
		   (function >= FirstGenbkiObjectId || func_parallel(function) == PROPARALLEL_UNSAFE);
}

static bool
find_onlooker(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_onlooker, context, 0);
	return check_functions_in_node(node, could_look, context) ||
		   expression_tree_walker(node, find_onlooker, context);
}

bool
fuse_load_could_be_seen(Node *node)
{
	return find_onlooker(node, NULL) || find_onlooker((Node *) fuse_conversion_calls(node), NULL);
}

static bool
has_insert_trigger(Relation rel)
{
	const TriggerDesc *triggers = rel->trigdesc;

	return triggers != NULL &&
		   (triggers->trig_insert_before_row || triggers->trig_insert_after_row ||
			triggers->trig_insert_before_statement || triggers->trig_insert_after_statement);
}

static bool
leaf_suits(Relation rel)
{
	return fuse_is_table(rel) && fuse_loader_suits(rel) &&
		   (fuse_table_index_traits(rel) & FUSE_HAS_EXCLUSION) == 0;
}

bool
fuse_load_suits(Relation rel)
{
	ListCell *cell;

	if (has_insert_trigger(rel))
		return false;
	if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		return leaf_suits(rel);
	foreach(cell, find_all_inheritors(RelationGetRelid(rel), NoLock, NULL))
	{
		if (fuse_is_table_oid(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* ---- Columns and constraints ---- */

static void
note_hazards(FuseTarget *target, List *exprs)
{
	target->is_parallel_safe &= fuse_calls_are_parallel_safe(exprs);
}

FuseExpression *
fuse_target_compile(FuseTarget *target, Expr *expr)
{
	expr = expression_planner(expr);
	note_hazards(target, list_make1(expr));
	if (fuse_expression_is_supported(expr))
		return fuse_expression_compile(expr, target->load->parent);
	target->is_suitable = false;
	return NULL;
}

static void
load_column(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	FuseTarget *target = batch->owner;
	FuseExpression *generator = target->generators[attnum - 1];

	*vector = generator != NULL
				  ? *fuse_expression_evaluate(generator, batch, &batch->selection)
				  : *fuse_batch_column(target->load->rows, target->sources[attnum - 1]);
}

/* A partition may have its columns in another order.  It computes its own generated ones. */
static void
arrange_columns(FuseTarget *target)
{
	TupleDesc desc = RelationGetDescr(target->rel);
	const FuseTarget *root = target->load->root != NULL ? target->load->root : target;

	target->batch = fuse_batch_derive(desc, load_column, target);
	target->sources = build_attrmap_by_name(RelationGetDescr(root->rel), desc, false)->attnums;
	target->generators = palloc0(desc->natts * sizeof(FuseExpression *));
	for (int i = 0; i < desc->natts; i++)
	{
		char generated = TupleDescAttr(desc, i)->attgenerated;

		if (generated == ATTRIBUTE_GENERATED_STORED)
			target->generators[i] =
				fuse_target_compile(target, (Expr *) build_column_default(target->rel, i + 1));
		else if (generated != '\0')
			target->is_suitable = false;
	}
}

static void
add_check(FuseTarget *target, Expr *condition)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = condition;
	test->booltesttype = IS_NOT_FALSE;
	test->location = -1;
	target->checks = lappend(target->checks, fuse_target_compile(target, (Expr *) test));
}

/* In the order in which core checks them, since one may keep a row from failing in the next. */
static void
add_constraints(FuseTarget *target)
{
	const TupleConstr *constraints = RelationGetDescr(target->rel)->constr;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		if (fuse_check_is_enforced(&constraints->check[i]))
			add_check(target, stringToNode(constraints->check[i].ccbin));
	}
}

/* The leader makes the entries, but may do so in parallel mode. */
static void
note_indexes(FuseTarget *target)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(target->rel))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		note_hazards(target, list_concat(RelationGetIndexExpressions(index),
										 RelationGetIndexPredicate(index)));
		index_close(index, RowExclusiveLock);
	}
}

static bool
is_on_ticket(const FuseLoadTicket *ticket, Oid relid)
{
	return bsearch(&relid, ticket->leaves, ticket->nleaves, sizeof(Oid), oid_cmp) != NULL;
}

FuseTarget *
fuse_target_create(FuseLoad *load, Relation rel, bool checks_bound)
{
	FuseTarget *target = palloc(sizeof(FuseTarget));
	bool is_leaf = rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE;

	*target = (FuseTarget){.load = load, .rel = rel};
	load->targets = lappend(load->targets, target);
	if (has_insert_trigger(rel) || (is_leaf && !leaf_suits(rel)) ||
		(is_leaf && load->ticket != NULL && !is_on_ticket(load->ticket, RelationGetRelid(rel))))
		return target;

	target->is_suitable = true;
	target->is_parallel_safe = !RelationUsesLocalBuffers(rel);
	arrange_columns(target);
	if (is_leaf)
	{
		add_constraints(target);
		note_indexes(target);
	}
	else
		target->router = fuse_router_create(target);
	if (checks_bound && RelationGetPartitionQual(rel) != NIL)
		add_check(target, make_ands_explicit(RelationGetPartitionQual(rel)));
	return target;
}

static bool
has_forbidden_null(FuseTarget *target)
{
	FuseBatch *batch = target->batch;

	for (int i = 0; i < batch->desc->natts; i++)
	{
		const FuseVector *vector;

		if (!TupleDescAttr(batch->desc, i)->attnotnull)
			continue;
		vector = fuse_batch_column(batch, (AttrNumber) (i + 1));
		for (int j = 0; vector->nulls != NULL && j < batch->selection.count; j++)
		{
			if (vector->nulls[batch->selection.rows[j]])
				return true;
		}
	}
	return false;
}

bool
fuse_target_accepts(FuseTarget *target, const FuseSelection *selection)
{
	if (!target->is_suitable)
		return false;
	fuse_batch_renew(target->batch, target->load->rows->count, selection);
	return (target->router != NULL || !has_forbidden_null(target)) &&
		   fuse_expressions_select(target->checks, target->batch, &target->batch->selection) == 0;
}
