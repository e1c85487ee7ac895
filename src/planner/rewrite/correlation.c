/*
 * correlation.c
 *		Turns a correlated subquery into one that is computed once, for all outer rows.
 *
 * The conditions "key = outer key" are taken out of the subquery's WHERE clause, and the subquery is
 * grouped by the keys instead.  A left join on those equalities then gives each outer row the group
 * of just the rows that the subquery would have found for it, or NULLs if there are none.  It never
 * gives two, since the grouping uses the same notion of equality as the join.  So the outer query
 * has the same rows as before, and nothing else in it has to change.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "planner/rewrite/internal.h"

/* Moves an expression of the subquery to the outer query, if it can be evaluated for all its rows. */
static Node *
lift(Node *expr, const QueryScope *scope)
{
	if (fuse_outer_reach(expr) != 1 || contain_vars_of_level(expr, 0) ||
		checkExprHasSubLink(expr) || contain_aggs_of_level(expr, 1))
		return NULL;
	expr = copyObject(expr);
	IncrementVarSublevelsUp(expr, -1, 1);
	return fuse_tree_can_fail(expr, scope) ? NULL : expr;
}

static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/* Finds how to group one operand of an equality, so that each value of the other meets one group. */
static bool
find_grouping(const OpExpr *equality, int side, SortGroupClause *grouping)
{
	Node *key = list_nth(equality->args, side);
	Oid operators[2];

	if (!op_strict(equality->opno) || !op_hashjoinable(equality->opno, exprType(key)) ||
		!get_compatible_hash_operators(equality->opno, &operators[0], &operators[1]))
		return false;
	if (exprCollation(key) != equality->inputcollid &&
		!(OidIsValid(exprCollation(key)) && is_deterministic(exprCollation(key)) &&
		  is_deterministic(equality->inputcollid)))
		return false;
	*grouping = (SortGroupClause){.type = T_SortGroupClause,
								  .eqop = operators[side],
								  .sortop = get_ordering_op_for_equality_op(operators[side], true),
								  .hashable = true};
	return true;
}

static bool
add_key(Decorrelated *result, Node *condition, const QueryScope *scope)
{
	OpExpr *equality = (OpExpr *) condition;
	SortGroupClause grouping;
	int side;
	Node *key;
	Node *outer_key;

	if (!IsA(condition, OpExpr) || list_length(equality->args) != 2 ||
		fuse_tree_can_fail(condition, &(QueryScope){result->query, scope}))
		return false;
	side = fuse_outer_reach(linitial(equality->args)) > 0 ? 1 : 0;
	key = list_nth(equality->args, side);
	outer_key = lift(list_nth(equality->args, 1 - side), scope);
	if (outer_key == NULL || fuse_outer_reach(key) > 0 || checkExprHasSubLink(key) ||
		!find_grouping(equality, side, &grouping) ||
		fuse_is_index_lookup(result->query, key, scope, outer_key))
		return false;

	fuse_group_by(result->query, fuse_add_output(result->query, (Expr *) key), &grouping);
	equality->args = side == 0 ? list_make2(NULL, outer_key) : list_make2(outer_key, NULL);
	result->equalities = lappend(result->equalities, equality);
	result->outer_keys = lappend(result->outer_keys, outer_key);
	return true;
}

/* Takes the correlated conditions out of WHERE; false if one is of a kind that can't be. */
static bool
split_conditions(Decorrelated *result, const QueryScope *scope)
{
	FromExpr *from = result->query->jointree;
	List *kept = NIL;
	ListCell *cell;

	/* This brings out an equality that all arms of an OR have. */
	foreach(cell, fuse_conjuncts((Node *) canonicalize_qual((Expr *) from->quals, false)))
	{
		Node *condition = copyObject((Node *) lfirst(cell));
		Node *lifted;

		if (fuse_outer_reach(condition) == 0)
			kept = lappend(kept, condition);
		else if ((lifted = lift(condition, scope)) != NULL)
			result->conditions = lappend(result->conditions, lifted);
		else if (!add_key(result, condition, scope))
			return false;
	}

	/* The equalities were strict, which the planner may need to know to simplify outer joins. */
	foreach(cell, result->query->targetList)
		kept = lappend(kept,
					   fuse_make_not_null_test(copyObject(lfirst_node(TargetEntry, cell)->expr)));
	from->quals = (Node *) make_ands_explicit(kept);
	return result->equalities != NIL;
}

Decorrelated *
fuse_decorrelate(Query *subquery, const QueryScope *scope)
{
	Decorrelated *result = palloc0(sizeof(Decorrelated));
	Query *query = copyObject(subquery);

	Assert(query->groupClause == NIL && query->groupingSets == NIL && !query->hasWindowFuncs);

	query->targetList = query->sortClause = query->distinctClause = query->windowClause = NIL;
	query->havingQual = query->limitCount = NULL;
	query->hasDistinctOn = false;
	result->query = query;
	if (!fuse_query_is_movable(subquery, scope) || !split_conditions(result, scope) ||
		fuse_outer_reach((Node *) query) > 0 || fuse_tree_can_fail((Node *) query, scope))
		return NULL;
	return result;
}

/* Tree walker: strikes out the entries that part of a FROM clause has. */
static bool
strike_entries(Node *node, Bitmapset **entries)
{
	if (IsA(node, RangeTblRef))
		*entries = bms_del_member(*entries, ((RangeTblRef *) node)->rtindex);
	else if (IsA(node, FromExpr))
		(void) expression_tree_walker((Node *) ((FromExpr *) node)->fromlist, strike_entries,
									  entries);
	else
	{
		JoinExpr *join = castNode(JoinExpr, node);

		*entries = bms_del_member(*entries, join->rtindex);
		(void) strike_entries(join->larg, entries);
		(void) strike_entries(join->rarg, entries);
	}
	return false;
}

/*
 * The item of a FROM clause that has all columns of an expression.  If none does, all are made into
 * one.  The smaller the item, the less join_collapse_limit fixes of the join order.
 */
static ListCell *
find_item(FromExpr *from, Node *expr)
{
	ListCell *cell;

	foreach(cell, from->fromlist)
	{
		Bitmapset *entries = fuse_entries_used(expr);

		(void) strike_entries(lfirst(cell), &entries);
		if (bms_is_empty(entries))
			return cell;
	}
	from->fromlist = list_make1(makeFromExpr(from->fromlist, NULL));
	return list_head(from->fromlist);
}

static Index
add_join_entry(Query *query)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_JOIN;
	rte->jointype = JOIN_LEFT;
	rte->eref = makeAlias("unnamed_join", NIL);
	rte->inFromCl = true;
	query->rtable = lappend(query->rtable, rte);
	return list_length(query->rtable);
}

void
fuse_join_decorrelated(Decorrelated *subquery, Query *query)
{
	ListCell *item = find_item(
		query->jointree, (Node *) list_concat_copy(subquery->outer_keys, subquery->conditions));
	JoinExpr *join = makeNode(JoinExpr);
	ListCell *cell;

	subquery->rti = fuse_add_subquery(query, subquery->query, "unnested");
	subquery->join_rti = add_join_entry(query);
	foreach(cell, subquery->equalities)
	{
		List *operands = lfirst_node(OpExpr, cell)->args;
		TargetEntry *key = list_nth(subquery->query->targetList, foreach_current_index(cell));

		lfirst(list_nth_cell(operands, linitial(operands) == NULL ? 0 : 1)) =
			makeVarFromTargetEntry((int) subquery->rti, key);
	}

	join->jointype = JOIN_LEFT;
	join->larg = lfirst(item);
	join->rarg = (Node *) fuse_make_reference(subquery->rti);
	join->quals =
		(Node *) make_ands_explicit(list_concat_copy(subquery->equalities, subquery->conditions));
	join->rtindex = (int) subquery->join_rti;
	lfirst(item) = join;
}

Expr *
fuse_joined_column(Decorrelated *subquery, Query *query, Expr *expr)
{
	TargetEntry *output = tlist_member(expr, subquery->query->targetList);
	Var *column;

	if (output == NULL)
	{
		Alias *names = rt_fetch(subquery->rti, query->rtable)->eref;

		output = fuse_add_output(subquery->query, copyObject(expr));
		names->colnames = lappend(names->colnames, makeString(output->resname));
	}
	column = makeVarFromTargetEntry((int) subquery->rti, output);
	fuse_mark_nullable(column, subquery->join_rti);
	return (Expr *) column;
}
