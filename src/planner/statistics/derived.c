/*
 * derived.c
 *		Estimates the distinct values and the NULLs in a column of a subquery or a WITH query.
 *
 * The planner looks into a subquery only if it passes a table's column on unchanged.  It stops at
 * GROUP BY, DISTINCT, UNION ALL and security barriers, because they change how common each value is.
 * But they make no new values, so the number of those still holds, up to the subquery's rows.  A
 * subquery is planned before the joins above it, so we ask the planner about the column's expression
 * at the subquery's own level.  That brings it back here for any subquery further down.
 *
 * No value is passed on, since a barrier may be there to hide it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "planner/statistics/internal.h"

static Node *
strip(Node *expr)
{
	while (IsA(expr, RelabelType) || IsA(expr, PlaceHolderVar))
		expr = (Node *) (IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg
												: ((PlaceHolderVar *) expr)->phexpr);
	return expr;
}

/* An expression of a query that has been planned, which is evaluated for some of its rows. */
static bool
summarize_expression(PlannerInfo *root, Node *expr, double rows, ColumnSummary *summary)
{
	EstimationInfo estimation;
	VariableStatData variable;

	expr = strip(expr);
	if (IsA(expr, Const))
	{
		*summary = (ColumnSummary){.distinct = 1, .null_fraction = ((Const *) expr)->constisnull};
		return true;
	}
	if (contain_agg_clause(expr) || contain_windowfuncs(expr) || expression_returns_set(expr) ||
		contain_subplans(expr) || !contain_var_clause(expr))
		return false;

	summary->distinct = estimate_num_groups(root, list_make1(expr), rows, NULL, &estimation);
	summary->null_fraction = DEFAULT_UNK_SEL;
	examine_variable(root, expr, 0, &variable);
	if (HeapTupleIsValid(variable.statsTuple))
		summary->null_fraction = ((Form_pg_statistic) GETSTRUCT(variable.statsTuple))->stanullfrac;
	ReleaseVariableStats(variable);
	return (estimation.flags & SELFLAG_USED_DEFAULT) == 0;
}

/* The arms of a UNION ALL tend to have the same values in a column, unless each has its own one. */
static bool
summarize_arms(PlannerInfo *root, const RelOptInfo *rel, AttrNumber attnum, ColumnSummary *summary)
{
	double rows = 0;
	double nulls = 0;
	double constants = 0;
	ListCell *cell;

	foreach(cell, root->append_rel_list)
	{
		AppendRelInfo *link = lfirst_node(AppendRelInfo, cell);
		RelOptInfo *arm = root->simple_rel_array[link->child_relid];
		ColumnSummary part = {0};

		if (link->parent_relid != rel->relid || arm == NULL || IS_DUMMY_REL(arm))
			continue;
		if (arm->rows <= 0 ||
			!summarize_expression(root, list_nth(link->translated_vars, attnum - 1), arm->rows,
								  &part))
			return false;
		rows += arm->rows;
		nulls += arm->rows * part.null_fraction;
		constants += part.distinct == 1 ? 1 : 0;
		summary->distinct = Max(summary->distinct, Max(part.distinct, constants));
	}
	summary->null_fraction = nulls / Max(rows, 1);
	return rows > 0;
}

/* How a WITH query was planned; NULL if that isn't finished. */
static PlannerInfo *
find_cte_root(PlannerInfo *root, const RangeTblEntry *rte)
{
	ListCell *cell;
	ListCell *id;

	for (Index level = 0; level < rte->ctelevelsup; level++)
		root = root->parent_root;
	forboth(cell, root->parse->cteList, id, root->cte_plan_ids)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) == 0 &&
			lfirst_int(id) > 0)
			return list_nth(root->glob->subroots, lfirst_int(id) - 1);
	}
	return NULL;
}

static bool
planner_looks_into(const RangeTblEntry *rte, const Query *query, const Expr *expr)
{
	return IsA(expr, Var) && query->groupClause == NIL && query->groupingSets == NIL &&
		   query->distinctClause == NIL && !rte->security_barrier &&
		   (rte->rtekind == RTE_SUBQUERY || FUSE_PLANNER_SEES_INTO_CTES);
}

static bool
is_only_key(const TargetEntry *output, List *keys)
{
	return list_length(keys) == 1 &&
		   linitial_node(SortGroupClause, keys)->tleSortGroupRef == output->ressortgroupref;
}

static bool
equals_constant(const PlannerInfo *root, Node *expr)
{
	ListCell *cell;
	ListCell *member;

	foreach(cell, root->eq_classes)
	{
		EquivalenceClass *class = lfirst(cell);

		foreach(member, class->ec_has_const ? class->ec_members : NIL)
		{
			if (equal(strip((Node *) ((EquivalenceMember *) lfirst(member))->em_expr), expr))
				return true;
		}
	}
	return false;
}

/* The most values that the query's own "=" and IN conditions leave an expression, up to a limit. */
static double
count_allowed_values(PlannerInfo *root, Node *expr, double limit)
{
	ListCell *cell;

	if (equals_constant(root, expr))
		return 1;
	if (!IsA(expr, Var))
		return limit;
	foreach(cell, find_base_rel(root, ((Var *) expr)->varno)->baserestrictinfo)
	{
		ScalarArrayOpExpr *in = (ScalarArrayOpExpr *) lfirst_node(RestrictInfo, cell)->clause;
		Const *list;
		ArrayType *array;

		if (!IsA(in, ScalarArrayOpExpr) || !in->useOr || !equal(strip(linitial(in->args)), expr) ||
			!op_hashjoinable(in->opno, exprType(expr)))
			continue;
		list = lsecond(in->args);
		if (!IsA(list, Const) || list->constisnull)
			continue;
		array = DatumGetArrayTypeP(list->constvalue);
		limit = Min(limit, ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)));
	}
	return limit;
}

static bool
summarize_output(PlannerInfo *root, const TargetEntry *output, ColumnSummary *summary)
{
	const Query *query = root->parse;
	Path *path = fetch_upper_rel(root, UPPERREL_FINAL, NULL)->cheapest_total_path;
	double rows = clamp_row_est(path->rows);
	bool known = summarize_expression(root, (Node *) output->expr, rows, summary);

	if (is_only_key(output, query->distinctClause) ||
		(is_only_key(output, query->groupClause) && query->groupingSets == NIL &&
		 !query->hasTargetSRFs))
	{
		*summary = (ColumnSummary){rows, Min(summary->null_fraction, 1 / rows)};
		return true;
	}
	if (!known)
		return false;
	summary->distinct = count_allowed_values(root, strip((Node *) output->expr), summary->distinct);
	if (root->join_info_list != NIL || query->groupingSets != NIL)
		summary->null_fraction = Max(summary->null_fraction, DEFAULT_UNK_SEL);
	return true;
}

bool
fuse_summarize_derived(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum,
					   ColumnSummary *summary)
{
	const RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	PlannerInfo *subroot;
	TargetEntry *output;

	if (rte->rtekind == RTE_SUBQUERY && rte->inh)
		return summarize_arms(root, rel, attnum, summary);

	subroot = rte->rtekind == RTE_CTE ? find_cte_root(root, rte) : rel->subroot;
	if (subroot == NULL || subroot->parse->commandType != CMD_SELECT ||
		subroot->parse->setOperations != NULL ||
		IS_DUMMY_REL(fetch_upper_rel(subroot, UPPERREL_FINAL, NULL)))
		return false;
	output = get_tle_by_resno(subroot->parse->targetList, attnum);
	return !planner_looks_into(rte, subroot->parse, output->expr) &&
		   summarize_output(subroot, output, summary);
}
