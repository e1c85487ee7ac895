/*
 * lookup.c
 *		A scan that compares a column with a value of an outer query will run once for each of that query's
 *		rows.  It gets a Fuse Lookup, which can hash the table instead.
 *
 * The table must hold the rows of every pass.  So only those clauses go into its scan that are the same each
 * time, and that may run first without an error or a leak.  The others keep their order above it.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "executor/join/join.h"
#include "executor/lookup/lookup.h"
#include "expr/comparison.h"
#include "expr/expression.h"
#include "planner/input_cost.h"
#include "planner/lookup.h"

/* Scanning a smaller table costs no more than a lookup. */
#define MIN_ROWS FUSE_BATCH_ROWS

/* The members of a path's custom_private. */
typedef enum PathPrivate
{
	PATH_KEYS,
	PATH_FIXED /* the RestrictInfos of the scans alone */
} PathPrivate;

static Plan *
plan_lookup(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			List *children)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = extract_actual_clauses(
		list_difference_ptr(clauses, list_nth(path->custom_private, PATH_FIXED)), false);
	scan->flags = path->flags;
	scan->custom_plans = children;
	scan->custom_scan_tlist = copyObjectImpl(((Plan *) linitial(children))->targetlist);
	scan->custom_exprs = list_nth(path->custom_private, PATH_KEYS);
	scan->custom_private = list_make1(makeInteger(0));
	scan->methods = &fuse_lookup_methods.plan;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = FUSE_LOOKUP_NAME,
	.PlanCustomPath = plan_lookup,
};

/* Tree walker: finds a parameter that stands for a value of an outer query. */
static bool
has_outer_value(Node *node, void *root)
{
	ListCell *cell;

	if (node == NULL || !IsA(node, Param))
		return expression_tree_walker(node, has_outer_value, root);
	for (PlannerInfo *outer = ((PlannerInfo *) root)->parent_root;
		 outer != NULL && ((Param *) node)->paramkind == PARAM_EXEC; outer = outer->parent_root)
	{
		foreach(cell, outer->plan_params)
		{
			if (((PlannerParamItem *) lfirst(cell))->paramId == ((Param *) node)->paramid)
				return true;
		}
	}
	return false;
}

/* A clause as "column = value of an outer query", or NULL. */
static OpExpr *
as_key(PlannerInfo *root, Expr *clause)
{
	OpExpr *equality = (OpExpr *) clause;

	if (!is_opclause(clause) || list_length(equality->args) != 2 ||
		!has_outer_value((Node *) clause, root) || !fuse_expression_is_supported(clause) ||
		!op_strict(equality->opno) ||
		!op_hashjoinable(equality->opno, exprType(linitial(equality->args))))
		return NULL;
	if (fuse_expr_column(linitial(equality->args)) == NULL &&
		OidIsValid(get_commutator(equality->opno)))
	{
		equality = copyObjectImpl(equality);
		CommuteOpExpr(equality);
	}
	return fuse_expr_column(linitial(equality->args)) != NULL &&
				   !contain_var_clause(lsecond(equality->args)) && fuse_join_accepts_key(equality)
			   ? equality
			   : NULL;
}

static bool
is_fixed(RestrictInfo *clause)
{
	return !clause->pseudoconstant && !fuse_expression_varies(clause->clause) &&
		   !fuse_expression_can_fail(clause->clause) &&
		   !contain_mutable_functions((Node *) clause->clause);
}

/* All the columns that the relation's target and clauses use, or NULL if vectors can't hold them. */
static PathTarget *
scan_target(PlannerInfo *root, RelOptInfo *rel)
{
	List *used = list_concat_copy(rel->reltarget->exprs,
								  extract_actual_clauses(rel->baserestrictinfo, false));
	PathTarget *target = create_empty_pathtarget();

	add_new_columns_to_pathtarget(target, pull_var_clause((Node *) used, PVC_RECURSE_PLACEHOLDERS));
	if (contain_volatile_functions((Node *) used) || !fuse_input_can_compute(target))
		return NULL;
	return set_pathtarget_cost_width(root, target);
}

static Path *
copy_scan(const CustomPath *scan, PathTarget *target, List *clauses, double rows)
{
	CustomPath *copy = memcpy(palloc(sizeof(CustomPath)), scan, sizeof(CustomPath));

	copy->path.pathtarget = target;
	copy->path.rows = rows;
	copy->custom_private = list_make1(clauses);
	return &copy->path;
}

Path *
fuse_lookup_path(PlannerInfo *root, CustomPath *scan)
{
	RelOptInfo *rel = scan->path.parent;
	List *keys = NIL;
	List *keyed = NIL;
	List *fixed = NIL;
	PathTarget *target;
	CustomPath *lookup;
	ListCell *cell;

	if (root->parent_root == NULL || root->rowMarks != NIL || !fuse_enable_vectorization ||
		!enable_hashjoin || root->hasPseudoConstantQuals || rel->tuples < MIN_ROWS)
		return &scan->path;
	foreach(cell, rel->baserestrictinfo)
	{
		RestrictInfo *clause = lfirst(cell);
		OpExpr *key = as_key(root, clause->clause);

		if (!restriction_is_securely_promotable(clause, rel))
			continue;
		if (key != NULL)
			keys = lappend(keys, key);
		else if (is_fixed(clause))
			fixed = lappend(fixed, clause);
		else
			continue;
		keyed = lappend(keyed, clause);
	}
	if (keys == NIL || (target = scan_target(root, rel)) == NULL)
		return &scan->path;

	lookup = (CustomPath *) copy_scan(scan, rel->reltarget, NIL, scan->path.rows);
	lookup->methods = &path_methods;
	lookup->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	lookup->custom_private = list_make2(keys, fixed);
	lookup->custom_paths = list_make2(
		copy_scan(scan, target, keyed, scan->path.rows),
		copy_scan(
			scan, target, fixed,
			clamp_row_est(rel->tuples * clauselist_selectivity(root, fixed, 0, JOIN_INNER, NULL))));
	return &lookup->path;
}

void
fuse_lookup_init(void)
{
	fuse_operator_register(&fuse_lookup_methods);
}
