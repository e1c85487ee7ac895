/*
 * set_operation.c
 *		Turns UNION, INTERSECT and EXCEPT into a GROUP BY over a UNION ALL.
 *
 * PostgreSQL plans set operations apart from other queries, with no hook for our nodes and little
 * use of workers.  But grouping treats NULLs and equal values just as they do.  UNION is a grouping
 * of all its arms' rows.  For INTERSECT and EXCEPT, each row also gets a mark that says which side
 * it is from, and the number of marks in a group says how often the group is in the result:
 *
 *		a INTERSECT b		once if count(a) > 0 and count(b) > 0
 *		a EXCEPT b			once if count(b) = 0
 *		a INTERSECT ALL b	least(count(a), count(b)) times
 *		a EXCEPT ALL b		count(a) - count(b) times
 *
 * A chain of operations becomes one grouping, as far as they agree in their types and collations.
 *
 * The planner makes an append relation of a UNION ALL only if its arms have the very same types, so
 * the casts are moved into the arms.  It would then push conditions to where it never did before,
 * and they could fail on rows that are not in the result.  So such arms become security barriers.
 * For the same reason nothing is let into an EXCEPT.
 *
 * Each query that is made here is fit to be a subquery of the one that had the set operations.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "planner/rewrite/internal.h"

/* What a tree of set operations has. */
typedef struct Contents
{
	List *leaves; /* their range table indexes */
	bool unsuitable;
	bool groups;
	bool intersects;
	bool subtracts;
	bool casts;
} Contents;

/* Operations that become one UNION ALL. */
typedef struct Chain
{
	const Query *owner; /* whose range table has the leaves */
	const SetOperationStmt *top;
	List *arms;
	List *sides; /* of each arm: 0 for the left, and so on */
	int side_count;
} Chain;

static Query *convert(Node *node, const Query *owner);

static bool
is_union_all(const SetOperationStmt *operation)
{
	return operation->op == SETOP_UNION && operation->all;
}

static Query *
leaf_query(Node *leaf, const Query *owner)
{
	return rt_fetch(castNode(RangeTblRef, leaf)->rtindex, owner->rtable)->subquery;
}

static void
examine(Node *node, List *types, const Query *owner, Contents *contents)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		contents->leaves = lappend_int(contents->leaves, ((RangeTblRef *) node)->rtindex);
		contents->casts |= !tlist_same_datatypes(leaf_query(node, owner)->targetList, types, true);
		return;
	}
	contents->casts |= !equal(operation->colTypes, types);
	contents->groups |= !is_union_all(operation);
	contents->intersects |= operation->op == SETOP_INTERSECT;
	contents->subtracts |= operation->op == SETOP_EXCEPT;
	contents->unsuitable |= operation->colTypes == NIL;
	foreach(cell, operation->groupClauses)
		contents->unsuitable |= !lfirst_node(SortGroupClause, cell)->hashable;
	examine(operation->larg, operation->colTypes, owner, contents);
	examine(operation->rarg, operation->colTypes, owner, contents);
}

/* ---- Chains ---- */

/* Whether a node is an operation of a kind that the chain can absorb. */
static bool
continues(const Chain *chain, Node *node, SetOperation kind)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	return IsA(node, SetOperationStmt) && operation->op == kind &&
		   equal(operation->colTypes, chain->top->colTypes) &&
		   equal(operation->colCollations, chain->top->colCollations);
}

/* A DISTINCT that the chain's own grouping repeats is dropped. */
static void
drop_distinct(Query *arm, const SetOperationStmt *top)
{
	if (!top->all && !arm->hasDistinctOn && arm->sortClause == NIL && arm->limitCount == NULL &&
		arm->limitOffset == NULL && tlist_same_datatypes(arm->targetList, top->colTypes, false) &&
		tlist_same_collations(arm->targetList, top->colCollations, false))
		arm->distinctClause = NIL;
}

/* Adds a node to the latest side.  Its duplicates matter only if the chain's operation has ALL. */
static void
add_arms(Chain *chain, Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	check_stack_depth();
	if (continues(chain, node, SETOP_UNION) && (operation->all || !chain->top->all))
	{
		add_arms(chain, operation->larg);
		add_arms(chain, operation->rarg);
		return;
	}
	chain->arms = lappend(chain->arms, convert(node, chain->owner));
	chain->sides = lappend_int(chain->sides, chain->side_count - 1);
	drop_distinct(llast(chain->arms), chain->top);
}

static void
add_side(Chain *chain, Node *node)
{
	chain->side_count++;
	add_arms(chain, node);
}

/* Each side adds a column to all rows, so their number is limited. */
#define MAX_SIDES 8

static void
add_intersected(Chain *chain, const SetOperationStmt *operation, int *room)
{
	Node *operands[] = {operation->larg, operation->rarg};

	for (int i = 0; i < lengthof(operands); i++)
	{
		if (!chain->top->all && continues(chain, operands[i], SETOP_INTERSECT) && (*room)-- > 0)
			add_intersected(chain, (SetOperationStmt *) operands[i], room);
		else
			add_side(chain, operands[i]);
	}
}

/* (a EXCEPT b) EXCEPT c is a EXCEPT (b UNION c), and likewise with ALL in each place. */
static void
add_subtracted(Chain *chain, const SetOperationStmt *operation)
{
	SetOperationStmt *left = (SetOperationStmt *) operation->larg;

	check_stack_depth();
	if (continues(chain, operation->larg, SETOP_EXCEPT) && left->all == chain->top->all)
	{
		add_subtracted(chain, left);
		add_arms(chain, operation->rarg);
		return;
	}
	add_side(chain, operation->larg);
	add_side(chain, operation->rarg);
}

static Chain
find_chain(SetOperationStmt *top, const Query *owner)
{
	Chain chain = {owner, top};
	int room = MAX_SIDES - 2;

	if (top->op == SETOP_INTERSECT)
		add_intersected(&chain, top, &room);
	else if (top->op == SETOP_EXCEPT)
		add_subtracted(&chain, top);
	else
		add_side(&chain, (Node *) top);
	return chain;
}

/* The first side that needs marks; all later ones do too. */
static int
first_marked_side(const Chain *chain)
{
	return chain->top->op == SETOP_UNION || (chain->top->op == SETOP_EXCEPT && !chain->top->all);
}

/* ---- The UNION ALL ---- */

/* Gives an arm the chain's types, and its marks: a column for each side, NULL but for its own. */
static Query *
adapt_arm(Query *arm, int side, const Chain *chain)
{
	ListCell *cell;
	ListCell *type;

	if (chain->top->op == SETOP_UNION &&
		tlist_same_datatypes(arm->targetList, chain->top->colTypes, true))
		return arm;

	arm = fuse_select_from(arm, "*SELECT*");
	forboth(cell, arm->targetList, type, chain->top->colTypes)
	{
		TargetEntry *output = lfirst_node(TargetEntry, cell);
		Oid collation = list_nth_oid(chain->top->colCollations, output->resno - 1);

		if (exprType((Node *) output->expr) == lfirst_oid(type))
			continue;
		output->expr = (Expr *) coerce_to_common_type(NULL, (Node *) output->expr, lfirst_oid(type),
													  "UNION/INTERSECT/EXCEPT");
		if (exprCollation((Node *) output->expr) != collation)
			output->expr = (Expr *) makeRelabelType(output->expr, lfirst_oid(type),
													exprTypmod((Node *) output->expr), collation,
													COERCE_IMPLICIT_CAST);
	}
	for (int i = first_marked_side(chain); i < chain->side_count; i++)
		fuse_add_output(arm, (Expr *) makeBoolConst(true, i != side));
	return arm;
}

/* An operation with the chain's columns and marks, but no operands. */
static SetOperationStmt *
make_union_all(const Chain *chain)
{
	SetOperationStmt *operation = makeNode(SetOperationStmt);

	operation->op = SETOP_UNION;
	operation->all = true;
	operation->colTypes = list_copy(chain->top->colTypes);
	operation->colTypmods = list_copy(chain->top->colTypmods);
	operation->colCollations = list_copy(chain->top->colCollations);
	for (int i = first_marked_side(chain); i < chain->side_count; i++)
	{
		operation->colTypes = lappend_oid(operation->colTypes, BOOLOID);
		operation->colTypmods = lappend_int(operation->colTypmods, -1);
		operation->colCollations = lappend_oid(operation->colCollations, InvalidOid);
	}
	return operation;
}

static bool
needs_casts(const Chain *chain)
{
	ListCell *cell;

	foreach(cell, chain->arms)
	{
		if (!tlist_same_datatypes(lfirst_node(Query, cell)->targetList, chain->top->colTypes, true))
			return true;
	}
	return false;
}

static Query *
append_arms(const Chain *chain)
{
	Query *query = fuse_make_select();
	bool barriers = needs_casts(chain);
	SetOperationStmt *operation = make_union_all(chain);
	ListCell *cell;
	ListCell *side;

	forboth(cell, chain->arms, side, chain->sides)
	{
		Query *arm = adapt_arm(lfirst(cell), lfirst_int(side), chain);
		Index rti =
			fuse_add_subquery(query, arm, psprintf("*SELECT* %d", foreach_current_index(cell) + 1));
		Node *tree = (Node *) fuse_make_reference(rti);

		IncrementVarSublevelsUp((Node *) arm, 1, 1);
		rt_fetch(rti, query->rtable)->security_barrier = barriers;
		if (query->setOperations != NULL)
		{
			operation = make_union_all(chain);
			operation->larg = query->setOperations;
			operation->rarg = tree;
			tree = (Node *) operation;
		}
		query->setOperations = tree;
	}
	foreach(cell, linitial_node(RangeTblEntry, query->rtable)->eref->colnames)
	{
		int i = foreach_current_index(cell);
		Var *column = makeVar(1, (AttrNumber) (i + 1), list_nth_oid(operation->colTypes, i),
							  list_nth_int(operation->colTypmods, i),
							  list_nth_oid(operation->colCollations, i), 0);

		fuse_add_output(query, (Expr *) column)->resname = strVal(lfirst(cell));
	}
	return query;
}

/* ---- The grouping ---- */

static Expr *
make_less(Expr *left, Expr *right)
{
	return make_opclause(Int8LessOperator, BOOLOID, false, copyObject(left), copyObject(right),
						 InvalidOid, InvalidOid);
}

static Expr *
make_count(Expr *mark)
{
	Aggref *call = makeNode(Aggref);

	call->aggfnoid = F_COUNT_ANY;
	call->aggtype = INT8OID;
	call->aggargtypes = list_make1_oid(BOOLOID);
	call->args = list_make1(makeTargetEntry(mark, 1, NULL, false));
	call->aggkind = AGGKIND_NORMAL;
	call->aggsplit = AGGSPLIT_SIMPLE;
	call->aggno = call->aggtransno = call->location = -1;
	return (Expr *) call;
}

/* The condition under which a group is in the result, given the counts of its marks. */
static Expr *
make_presence(const SetOperationStmt *top, List *counts)
{
	List *conditions = NIL;
	ListCell *cell;

	if (top->op == SETOP_EXCEPT)
		return top->all ? make_less(lsecond(counts), linitial(counts))
						: make_less(linitial(counts), fuse_make_bigint(1));
	foreach(cell, counts)
		conditions = lappend(conditions, make_less(fuse_make_bigint(0), lfirst(cell)));
	return make_ands_explicit(conditions);
}

static Expr *
make_multiplicity(const SetOperationStmt *top, List *counts)
{
	MinMaxExpr *least;

	if (top->op == SETOP_EXCEPT)
		return (Expr *) makeFuncExpr(F_INT8MI, INT8OID, counts, InvalidOid, InvalidOid,
									 COERCE_EXPLICIT_CALL);
	least = makeNode(MinMaxExpr);
	least->minmaxtype = INT8OID;
	least->op = IS_LEAST;
	least->args = counts;
	least->location = -1;
	return (Expr *) least;
}

/* Returns each row of a query as often as an expression says. */
static Query *
repeat_rows(Query *query, Expr *times)
{
	int width = list_length(query->targetList);
	FuncExpr *series =
		makeFuncExpr(F_GENERATE_SERIES_INT8_INT8, INT8OID, list_make2(fuse_make_bigint(1), times),
					 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

	series->funcretset = true;
	fuse_add_output(query, (Expr *) series);
	query->hasTargetSRFs = true;
	query = fuse_select_from(query, "repeated");
	query->targetList = list_truncate(query->targetList, width);
	return query;
}

static Query *
group_rows(Query *appended, const SetOperationStmt *top)
{
	Query *query = fuse_select_from(appended, "arms");
	int width = list_length(top->colTypes);
	List *counts = NIL;
	ListCell *cell;

	for_each_from(cell, query->targetList, width)
		counts = lappend(counts, make_count(lfirst_node(TargetEntry, cell)->expr));
	query->targetList = list_truncate(query->targetList, width);
	foreach(cell, query->targetList)
		fuse_group_by(query, lfirst(cell),
					  list_nth(top->groupClauses, foreach_current_index(cell)));
	if (top->op == SETOP_UNION)
		return query;

	query->hasAggs = true;
	query->havingQual = (Node *) make_presence(top, counts);
	return top->all ? repeat_rows(query, make_multiplicity(top, counts)) : query;
}

static Query *
convert(Node *node, const Query *owner)
{
	Chain chain;
	Query *query;

	if (IsA(node, RangeTblRef))
		return leaf_query(node, owner);
	chain = find_chain(castNode(SetOperationStmt, node), owner);
	query = append_arms(&chain);
	return is_union_all(chain.top) ? query : group_rows(query, chain.top);
}

/* Has a query select from a subquery, in the place of its set operations. */
static void
replace_operations(Query *query, List *leaves, Query *subquery)
{
	Index rti;
	ListCell *cell;

	/* The other entries stay where they are.  They carry the privileges of a view or a rule. */
	foreach(cell, leaves)
	{
		RangeTblEntry *leaf = rt_fetch(lfirst_int(cell), query->rtable);

		*leaf = (RangeTblEntry){
			.type = T_RangeTblEntry, .rtekind = RTE_RESULT, .eref = makeAlias("*RESULT*", NIL)};
	}
	rti = fuse_add_subquery(query, subquery, "set_operation");
	query->setOperations = NULL;
	query->jointree->fromlist = list_make1(fuse_make_reference(rti));
	foreach(cell, query->targetList)
	{
		TargetEntry *output = lfirst_node(TargetEntry, cell);

		output->expr = (Expr *) makeVarFromTargetEntry(
			(int) rti, get_tle_by_resno(subquery->targetList, output->resno));
	}
}

void
fuse_rewrite_set_operations(const QueryScope *scope)
{
	Query *query = scope->query;
	SetOperationStmt *top = castNode(SetOperationStmt, query->setOperations);
	Contents contents = {0};
	Query *subquery;

	examine((Node *) top, top->colTypes, query, &contents);
	if (contents.unsuitable || !(contents.groups || contents.casts) ||
		!fuse_query_is_movable(query, scope->outer))
		return;

	subquery = convert((Node *) top, query);
	if (contents.subtracts || (contents.intersects && contents.casts))
		subquery = fuse_fence(subquery, "set_operation");
	replace_operations(query, contents.leaves, subquery);
}
