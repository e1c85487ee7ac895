/*
 * plan.c
 *		Divides a join's clauses into keys, other conditions of the join, and filters on its result, and
 *		makes the plan node.  Only the last need not run on vectors.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "expr/expression.h"
#include "planner/input_cost.h"
#include "planner/join/plan.h"
#include "planner/qual_order.h"

/* The members of a path's custom_private. */
typedef enum PathPrivate
{
	PATH_JOIN_TYPE,
	PATH_COLUMNS,
	PATH_EQUALITIES,
	PATH_JOIN_QUALS,
	PATH_OTHER_QUALS
} PathPrivate;

/* ---- Columns and conditions ---- */

/* The index of a Var or placeholder in a list, whichever outer joins can null it; or -1. */
static int
find_column(List *columns, Node *wanted)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		Node *column = lfirst(cell);

		if (IsA(column, Var) && IsA(wanted, Var) &&
			((Var *) column)->varno == ((Var *) wanted)->varno &&
			((Var *) column)->varattno == ((Var *) wanted)->varattno)
			return foreach_current_index(cell);
		if (IsA(column, PlaceHolderVar) && IsA(wanted, PlaceHolderVar) &&
			((PlaceHolderVar *) column)->phid == ((PlaceHolderVar *) wanted)->phid)
			return foreach_current_index(cell);
	}
	return -1;
}

/* Whether an expression has only columns of the scan tuple, as it needs to run on rows. */
static bool
has_scan_columns(Expr *expr, List *columns)
{
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) expr, PVC_INCLUDE_PLACEHOLDERS))
	{
		if (find_column(columns, lfirst(cell)) < 0)
			return false;
	}
	return true;
}

/*
 * Finds the columns of the scan tuple.  Output columns are taken from the join's target, since from
 * PostgreSQL 16 on a Var records which outer joins can null it.  For that reason only an inner join can
 * compute a placeholder.
 */
static bool
find_scan_columns(FuseJoinSpec *spec, RelOptInfo *join, RelOptInfo *probe, RelOptInfo *build)
{
	List *columns = list_concat_copy(probe->reltarget->exprs, build->reltarget->exprs);
	ListCell *cell;

	foreach(cell, columns)
	{
		Node *column = lfirst(cell);

		if ((!IsA(column, Var) && !IsA(column, PlaceHolderVar)) ||
			(IsA(column, Var) && ((Var *) column)->varno == ROWID_VAR) ||
			get_typlen(exprType(column)) < -1)
			return false;
	}
	foreach(cell, join->reltarget->exprs)
	{
		int index = find_column(columns, lfirst(cell));

		if (index >= 0)
			lfirst(list_nth_cell(columns, index)) = lfirst(cell);
		else if (spec->type != FUSE_JOIN_INNER || !IsA(lfirst(cell), PlaceHolderVar) ||
				 !has_scan_columns(lfirst_node(PlaceHolderVar, cell)->phexpr, columns))
			return false;
	}
	spec->columns = columns;
	return list_length(columns) <= MaxTupleAttributeNumber / 2 && !fuse_uses_record_column(columns);
}

/*
 * Mutator: has an expression name its columns exactly as the scan tuple does, as setrefs.c needs.
 */
static Node *
use_scan_columns(Node *node, void *columns)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar))
		return copyObjectImpl(list_nth(columns, find_column(columns, node)));
	return expression_tree_mutator(node, use_scan_columns, columns);
}

/*
 * Mutator: numbers the columns as setrefs.c will.  A missing one becomes a whole row, which is
 * refused.
 */
static Node *
number_columns(Node *node, void *columns)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar))
		return (Node *) makeVar(INDEX_VAR, (AttrNumber) (find_column(columns, node) + 1),
								exprType(node), exprTypmod(node), exprCollation(node), 0);
	return expression_tree_mutator(node, number_columns, columns);
}

/* Whether an expression can be evaluated on the vectors of the scan tuple. */
static bool
is_vectorizable(Expr *expr, List *columns)
{
	return fuse_expression_is_supported((Expr *) number_columns((Node *) expr, columns));
}

/* A hashable equality as "probe key = build key", or NULL if it can't be one. */
static OpExpr *
as_key(OpExpr *equality, Relids left, Relids right, Relids probe, Relids build, List *columns)
{
	bool commuted = bms_is_subset(left, build);

	if (bms_is_empty(left) || bms_is_empty(right) ||
		!bms_is_subset(left, commuted ? build : probe) ||
		!bms_is_subset(right, commuted ? probe : build) ||
		!is_vectorizable((Expr *) equality, columns) || !op_strict(equality->opno) ||
		(commuted && !OidIsValid(get_commutator(equality->opno))))
		return NULL;
	if (commuted)
	{
		equality = copyObjectImpl(equality);
		CommuteOpExpr(equality);
	}
	return fuse_join_accepts_key(equality) ? equality : NULL;
}

/* The key of an anti join on "(x = y) IS NOT FALSE" alone, which is what NOT IN means; or NULL. */
static OpExpr *
as_not_in(PlannerInfo *root, List *clauses, Relids probe, Relids build, List *columns)
{
	BooleanTest *test;
	OpExpr *equality;

	if (list_length(clauses) != 1 || linitial_node(RestrictInfo, clauses)->is_pushed_down)
		return NULL;
	test = (BooleanTest *) linitial_node(RestrictInfo, clauses)->clause;
	if (!IsA(test, BooleanTest) || test->booltesttype != IS_NOT_FALSE || !is_opclause(test->arg))
		return NULL;
	equality = (OpExpr *) test->arg;
	if (list_length(equality->args) != 2 ||
		!op_hashjoinable(equality->opno, exprType(linitial(equality->args))))
		return NULL;
	return as_key(equality, pull_varnos(root, linitial(equality->args)),
				  pull_varnos(root, lsecond(equality->args)), probe, build, columns);
}

/* Puts a clause in its list.  False if it can't run where it must. */
static bool
add_clause(FuseJoinSpec *spec, RestrictInfo *clause, RelOptInfo *join, Relids probe, Relids build)
{
	bool is_semi = spec->type == FUSE_JOIN_SEMI || spec->type == FUSE_JOIN_RIGHT_SEMI;
	bool is_inner = spec->type == FUSE_JOIN_INNER;
	bool after_join = !is_inner && !is_semi && RINFO_IS_PUSHED_DOWN(clause, join->relids);
	OpExpr *key = NULL;

	if (clause->pseudoconstant || !has_scan_columns(clause->clause, spec->columns))
		return false;
	if (!after_join && clause->can_join && OidIsValid(clause->hashjoinoperator))
		key = as_key(castNode(OpExpr, clause->clause), clause->left_relids, clause->right_relids,
					 probe, build, spec->columns);

	if (key != NULL)
		spec->equalities = lappend(spec->equalities, key);
	else if (after_join || (is_inner && (spec->other_quals != NIL ||
										 !is_vectorizable(clause->clause, spec->columns))))
		spec->other_quals = lappend(spec->other_quals, clause->clause);
	else if (is_vectorizable(clause->clause, spec->columns))
		spec->join_quals = lappend(spec->join_quals, clause->clause);
	else
		return false;
	return true;
}

/* Without a key it is a nested loop, and worse than a stock join that can hash or merge. */
static bool
may_go_without_keys(List *clauses)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		const RestrictInfo *clause = lfirst(cell);

		if (clause->can_join &&
			(OidIsValid(clause->hashjoinoperator) || clause->mergeopfamilies != NIL))
			return false;
	}
	return enable_nestloop;
}

FuseJoinSpec *
fuse_join_describe(PlannerInfo *root, RelOptInfo *join, RelOptInfo *probe, RelOptInfo *build,
				   FuseJoinType type, List *clauses)
{
	FuseJoinSpec *spec = palloc0(sizeof(FuseJoinSpec));
	OpExpr *not_in;
	ListCell *cell;

	spec->type = type;
	if (!find_scan_columns(spec, join, probe, build))
		return NULL;
	if (type == FUSE_JOIN_ANTI &&
		(not_in = as_not_in(root, clauses, probe->relids, build->relids, spec->columns)) != NULL)
	{
		spec->type = FUSE_JOIN_NOT_IN;
		spec->equalities = list_make1(not_in);
		return spec;
	}

	foreach(cell, fuse_order_quals(root, clauses))
	{
		if (!add_clause(spec, lfirst(cell), join, probe->relids, build->relids))
			return NULL;
	}
	if (list_length(spec->equalities) > MaxTupleAttributeNumber / 4)
		return NULL;
	return spec->equalities != NIL || (type != FUSE_JOIN_FULL && may_go_without_keys(clauses))
			   ? spec
			   : NULL;
}

/* ---- The plan ---- */

/* One of a path's lists of conditions, for its plan. */
static List *
plan_conditions(CustomPath *path, PathPrivate which)
{
	return (List *) use_scan_columns(list_nth(path->custom_private, which),
									 list_nth(path->custom_private, PATH_COLUMNS));
}

static Plan *
plan_join(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	ListCell *cell;

	foreach(cell, (List *) list_nth(path->custom_private, PATH_COLUMNS))
		scan->custom_scan_tlist =
			lappend(scan->custom_scan_tlist,
					makeTargetEntry(copyObjectImpl(lfirst(cell)),
									(AttrNumber) (foreach_current_index(cell) + 1), NULL, false));
	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = plan_conditions(path, PATH_OTHER_QUALS);
	scan->flags = path->flags;
	scan->custom_plans = children;
	scan->custom_exprs =
		list_make2(plan_conditions(path, PATH_EQUALITIES), plan_conditions(path, PATH_JOIN_QUALS));
	scan->custom_private = list_make1(list_nth(path->custom_private, PATH_JOIN_TYPE));
	scan->methods = &fuse_join_methods.plan;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = FUSE_JOIN_NAME,
	.PlanCustomPath = plan_join,
};

CustomPath *
fuse_join_path(const FuseJoinSpec *spec, Path *probe, Path *build)
{
	CustomPath *custom = makeNode(CustomPath);

	custom->path.pathtype = T_CustomScan;
	custom->methods = &path_methods;
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->custom_paths = list_make2(probe, build);
	custom->custom_private = list_make5(makeInteger(spec->type), spec->columns, spec->equalities,
										spec->join_quals, spec->other_quals);
	return custom;
}
