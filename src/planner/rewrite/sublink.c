/*
 * sublink.c
 *		Replaces subqueries in expressions by columns of a join.
 *
 * correlation.c groups a subquery and joins it.  This file finds the subqueries, and says what takes
 * the place of each:
 *
 * - For a scalar subquery of aggregates, its own expression, over the aggregates of the joined
 *   group.  Where there is no group they are NULL, as they would be for no rows, but for count().
 *   Subqueries that differ only in what they select share one join.
 * - For EXISTS, a test of whether a group was found.
 * - For IN, the same, with the comparison as one more correlation.  That gives false where IN gives
 *   NULL, so it is done only where nothing can tell the two apart.
 *
 * EXISTS and IN directly under WHERE are left to the planner, which makes semi joins of them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "planner/rewrite/internal.h"

/* A scalar subquery that has been joined. */
typedef struct Scalar
{
	Query *source; /* as it was written, less its output */
	Decorrelated *joined;
} Scalar;

typedef struct Unnesting
{
	const QueryScope *scope;
	List *scalars;
	bool guards;		   /* see guard() */
	Decorrelated *current; /* whose aggregates are being replaced */
} Unnesting;

static Node *unnest_value(Node *node, Unnesting *unnesting);

/* ---- Scalar subqueries ---- */

static Expr *
make_case(Expr *condition, Expr *value)
{
	CaseExpr *result = makeNode(CaseExpr);
	CaseWhen *arm = makeNode(CaseWhen);

	arm->expr = condition;
	arm->result = value;
	arm->location = result->location = -1;
	result->casetype = exprType((Node *) value);
	result->casecollid = exprCollation((Node *) value);
	result->args = list_make1(arm);
	result->defresult =
		(Expr *) makeNullConst(result->casetype, exprTypmod((Node *) value), result->casecollid);
	return (Expr *) result;
}

/*
 * The planner would move a condition such as "10 / sum > 1" below the join, where it meets groups
 * that no outer row asks for.  "CASE WHEN outer keys IS NOT NULL THEN sum END" has the same value,
 * but can't be computed before the join.
 */
static Expr *
guard(Expr *column, const Decorrelated *joined)
{
	List *tests = NIL;
	ListCell *cell;

	foreach(cell, joined->outer_keys)
		tests = lappend(tests, fuse_make_not_null_test(copyObject((Expr *) lfirst(cell))));
	return make_case(make_ands_explicit(tests), column);
}

static Expr *
joined_aggregate(Aggref *call, const Unnesting *unnesting)
{
	Expr *column = fuse_joined_column(unnesting->current, unnesting->scope->query, (Expr *) call);
	CoalesceExpr *count;

	if (unnesting->guards)
		column = guard(column, unnesting->current);
	if (call->aggfnoid != F_COUNT_ && call->aggfnoid != F_COUNT_ANY)
		return column;

	count = makeNode(CoalesceExpr);
	count->coalescetype = INT8OID;
	count->args = list_make2(column, fuse_make_bigint(0));
	count->location = -1;
	return (Expr *) count;
}

/* Tree mutator: moves a subquery's output expression to the outer query. */
static Node *
lift_output(Node *node, Unnesting *unnesting)
{
	if (node != NULL && IsA(node, Aggref))
		return (Node *) joined_aggregate((Aggref *) node, unnesting);
	node = expression_tree_mutator(node, lift_output, unnesting);
	if (node != NULL && IsA(node, Var))
		((Var *) node)->varlevelsup--;
	return node;
}

/* Tree walker: finds what keeps it from that, given the subquery's scope. */
static bool
blocks_lifting(Node *node, QueryScope *scope)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
		return fuse_outer_reach(node) > 0 || fuse_tree_can_fail(node, scope);
	return IsA(node, SubLink) || IsA(node, GroupingFunc) ||
		   expression_tree_walker(node, blocks_lifting, scope);
}

/* Has a query need the privileges of another too, on the tables that they have in the same place. */
static void
add_selected_columns(Query *query, Query *other)
{
	ListCell *cell;
	ListCell *other_cell;

	forboth(cell, query->rtable, other_cell, other->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);
		RangeTblEntry *other_rte = lfirst_node(RangeTblEntry, other_cell);

		if (rte->rtekind == RTE_RELATION && other_rte->rtekind == RTE_RELATION &&
			rte->relid == other_rte->relid)
		{
			Bitmapset **columns = fuse_query_selected_columns(query, rte);

			*columns = bms_union(*columns, *fuse_query_selected_columns(other, other_rte));
		}
	}
}

static bool
is_same_source(Query *a, Query *b)
{
	a = copyObject(a);
	b = copyObject(b);
	add_selected_columns(a, b);
	add_selected_columns(b, a);
	return equal(a, b);
}

/* Finds or makes the join for a scalar subquery; NULL if there can be none. */
static Decorrelated *
join_scalar(Query *subquery, Unnesting *unnesting)
{
	Scalar *scalar = palloc(sizeof(Scalar));
	ListCell *cell;

	scalar->joined = fuse_decorrelate(subquery, unnesting->scope);
	if (scalar->joined == NULL)
		return NULL;
	scalar->source = copyObject(subquery);
	scalar->source->targetList = NIL;
	scalar->source->havingQual = NULL;

	foreach(cell, unnesting->scalars)
	{
		Scalar *earlier = lfirst(cell);

		if (is_same_source(earlier->source, scalar->source))
		{
			add_selected_columns(earlier->joined->query, subquery);
			return earlier->joined;
		}
	}
	fuse_join_decorrelated(scalar->joined, unnesting->scope->query);
	unnesting->scalars = lappend(unnesting->scalars, scalar);
	return scalar->joined;
}

static bool
is_one_row_of_aggregates(const Query *query)
{
	return query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs && query->limitCount == NULL &&
		   query->limitOffset == NULL && list_length(query->targetList) == 1;
}

static Node *
unnest_scalar(Query *subquery, Unnesting *unnesting)
{
	Expr *output;

	if (!is_one_row_of_aggregates(subquery))
		return NULL;
	output = linitial_node(TargetEntry, subquery->targetList)->expr;
	if (subquery->havingQual != NULL)
		output = make_case((Expr *) subquery->havingQual, output);
	if (blocks_lifting((Node *) output, &(QueryScope){subquery, unnesting->scope}))
		return NULL;
	unnesting->current = join_scalar(subquery, unnesting);
	return unnesting->current != NULL ? lift_output((Node *) output, unnesting) : NULL;
}

/* ---- EXISTS and IN ---- */

static bool
is_positive_constant(Node *limit)
{
	Const *count = (Const *) eval_const_expressions(NULL, limit);

	return IsA(count, Const) && !count->constisnull && DatumGetInt64(count->constvalue) > 0;
}

static Node *
unnest_exists(Query *subquery, const Unnesting *unnesting)
{
	Query *query = unnesting->scope->query;
	Query bare = *subquery;
	Decorrelated *joined;

	/* These make no difference to whether there is a row. */
	bare.distinctClause = NIL;
	if (bare.limitCount != NULL && IsA(strip_implicit_coercions(bare.limitCount), Const) &&
		is_positive_constant(bare.limitCount))
		bare.limitCount = NULL;

	if (!fuse_query_is_plain(&bare) ||
		(joined = fuse_decorrelate(subquery, unnesting->scope)) == NULL)
		return NULL;
	fuse_join_decorrelated(joined, query);
	return (Node *) fuse_make_not_null_test(fuse_joined_column(
		joined, query, linitial_node(TargetEntry, joined->query->targetList)->expr));
}

static Node *
unnest_in(const SubLink *link, const Unnesting *unnesting)
{
	Query *subquery = copyObject(castNode(Query, link->subselect));

	if (checkExprHasSubLink(link->testexpr) || fuse_outer_reach(link->testexpr) > 0)
		return NULL;
	if (!fuse_query_is_plain(subquery))
		subquery = fuse_select_from(subquery, "ANY_subquery");
	subquery->jointree->quals =
		make_and_qual(subquery->jointree->quals, fuse_bind_test(link->testexpr, subquery));
	return unnest_exists(subquery, unnesting);
}

/* ---- Finding them ---- */

/* Unnests in an expression for which NULL is as good as false. */
static Expr *
unnest_condition(Expr *expr, Unnesting *unnesting)
{
	Node *replacement = NULL;
	ListCell *cell;

	if (expr == NULL)
		return NULL;
	if (is_andclause(expr) || is_orclause(expr))
	{
		List *operands = NIL;

		foreach(cell, ((BoolExpr *) expr)->args)
			operands = lappend(operands, unnest_condition(lfirst(cell), unnesting));
		return makeBoolExpr(((BoolExpr *) expr)->boolop, operands, -1);
	}
	if (IsA(expr, SubLink) && ((SubLink *) expr)->subLinkType == ANY_SUBLINK)
		replacement = unnest_in((SubLink *) expr, unnesting);
	return (Expr *) (replacement ? replacement : unnest_value((Node *) expr, unnesting));
}

/* Tree mutator: unnests in an expression that is evaluated for each group. */
static Node *
unnest_in_aggregates(Node *node, Unnesting *unnesting)
{
	Aggref *call = (Aggref *) node;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, unnest_in_aggregates, unnesting);
	if (call->agglevelsup == 0)
	{
		call = copyObject(call);
		call->args = (List *) unnest_value((Node *) call->args, unnesting);
		call->aggfilter = unnest_condition(call->aggfilter, unnesting);
	}
	return (Node *) call;
}

/* Tree mutator: unnests in an expression that is evaluated for each row. */
static Node *
unnest_value(Node *node, Unnesting *unnesting)
{
	SubLink *link = (SubLink *) node;
	Node *replacement = NULL;

	/* Such an aggregate belongs to an outer query. */
	if (node == NULL || IsA(node, Aggref) || IsA(node, GroupingFunc))
		return node;
	if (IsA(node, CaseWhen))
	{
		CaseWhen *arm = makeNode(CaseWhen);

		arm->expr = unnest_condition(((CaseWhen *) node)->expr, unnesting);
		arm->result = (Expr *) unnest_value((Node *) ((CaseWhen *) node)->result, unnesting);
		arm->location = -1;
		return (Node *) arm;
	}
	if (IsA(node, SubLink) && link->subLinkType == EXPR_SUBLINK)
		replacement = unnest_scalar(castNode(Query, link->subselect), unnesting);
	else if (IsA(node, SubLink) && link->subLinkType == EXISTS_SUBLINK)
		replacement = unnest_exists(castNode(Query, link->subselect), unnesting);
	return replacement ? replacement : expression_tree_mutator(node, unnest_value, unnesting);
}

/* Whether the planner makes a semi or an anti join of a condition in WHERE. */
static bool
is_left_to_planner(Node *condition)
{
	SubLink *link =
		(SubLink *) (is_notclause(condition) ? (Node *) get_notclausearg(condition) : condition);

	return IsA(link, SubLink) &&
		   (link->subLinkType == EXISTS_SUBLINK ||
			(link->subLinkType == ANY_SUBLINK && fuse_outer_reach(link->subselect) == 0));
}

static void
unnest_where(FromExpr *from, Unnesting *unnesting)
{
	List *conditions = fuse_conjuncts(from->quals);
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (!checkExprHasSubLink(lfirst(cell)) || is_left_to_planner(lfirst(cell)) ||
			contain_volatile_functions(lfirst(cell)))
			continue;
		unnesting->guards = fuse_tree_can_fail(lfirst(cell), unnesting->scope);
		lfirst(cell) = unnest_condition(lfirst(cell), unnesting);
	}
	if (conditions != NIL)
		from->quals = (Node *) make_ands_explicit(conditions);
}

/*
 * Under ORDER BY with LIMIT, an output with a subquery is computed for the first rows alone, because
 * it is expensive.  Without the subquery it would be computed for all, so it must not be able to fail.
 */
static bool
relies_on_limit(const QueryScope *scope)
{
	for (; scope != NULL; scope = scope->outer)
	{
		const Query *query = scope->query;

		if (query->sortClause != NIL && query->limitCount != NULL &&
			!fuse_query_is_grouped(query) && fuse_tree_can_fail((Node *) query->targetList, scope))
			return true;
	}
	return false;
}

static void
unnest_outputs(Query *query, Unnesting *unnesting)
{
	ListCell *cell;

	/* An outer query may have any condition on them. */
	unnesting->guards = true;
	if (fuse_query_is_grouped(query))
	{
		query->targetList = (List *) unnest_in_aggregates((Node *) query->targetList, unnesting);
		query->havingQual = unnest_in_aggregates(query->havingQual, unnesting);
		return;
	}
	foreach(cell, query->targetList)
	{
		TargetEntry *output = lfirst_node(TargetEntry, cell);

		if (checkExprHasSubLink((Node *) output) &&
			(output->ressortgroupref != 0 || !relies_on_limit(unnesting->scope)))
			output->expr = (Expr *) unnest_value((Node *) output->expr, unnesting);
	}
}

void
fuse_unnest_sublinks(const QueryScope *scope)
{
	Unnesting unnesting = {scope};

	unnest_where(scope->query->jointree, &unnesting);
	unnest_outputs(scope->query, &unnesting);
}
