/*
 * graph.c
 *		Estimates joins as a warehouse's tables need it, quickly enough to try many orders.
 *
 * An equality keeps one pair of rows in as many as the side with more distinct values has.  That is core's
 * rule too, and we depart from it twice, where it expects far too few rows.  Too few is the worse mistake,
 * since it puts a large side in the hash table.
 *
 * - A dimension, such as a calendar, may span far more keys than the facts use.  A condition that leaves
 *   few enough of its rows to lie within the facts' span is taken to mean those.
 * - The columns of a key with several are not independent: they have no more combinations than their table
 *   has rows.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "planner/join/graph.h"

#define ELSEWHERE ((FuseRelSet) 1 << FUSE_MAX_GRAPH_RELS)

/* One side's keys count as spanning far more if they span so many times as much. */
#define WIDER_SPAN 4

/* An anti join is never expected to remove more than this share. */
#define MAX_REMOVED_SHARE 0.9

/* One of the expressions that an equality makes equal. */
typedef struct Key
{
	FuseRelSet set;
	double distinct; /* before its relation's own conditions */
	double left;	 /* and after them */
	double tuples;	 /* of that relation */
	double not_null; /* a share */
	double span;	 /* of its values, if they are known integers; else 0 */
} Key;

/* Any other condition on several relations. */
typedef struct Filter
{
	FuseRelSet set;
	Selectivity selectivity;
	bool is_pushed_down; /* it applies to the result of an outer join */
} Filter;

typedef struct SpecialJoin
{
	JoinType type;
	FuseRelSet left;
	FuseRelSet right;
} SpecialJoin;

static inline bool
is_subset(FuseRelSet a, FuseRelSet b)
{
	return (a & ~b) == 0;
}

FuseRelSet
fuse_join_graph_set(const FuseJoinGraph *graph, Relids relids)
{
	FuseRelSet set = 0;

	for (int relid = -1; (relid = bms_next_member(relids, relid)) >= 0;)
	{
		int i = 0;

		if (!bms_is_member(relid, graph->root->all_baserels))
			continue;
		while (i < graph->count && !bms_is_member(relid, graph->rels[i]->relids))
			i++;
		set |= i < graph->count ? (FuseRelSet) 1 << i : ELSEWHERE;
	}
	return set;
}

/* ---- Making one ---- */

static void
connect_all(FuseJoinGraph *graph, FuseRelSet set)
{
	for (int i = 0; i < graph->count; i++)
	{
		if (set >> i & 1)
			graph->neighbors[i] |= set;
	}
}

/* Widens a range to the values in a slot of an integer column's statistics. */
static void
extend_range(const VariableStatData *column, int kind, double *least, double *greatest)
{
	AttStatsSlot slot;

	if (!get_attstatsslot(&slot, column->statsTuple, kind, InvalidOid, ATTSTATSSLOT_VALUES))
		return;
	for (int i = 0; i < slot.nvalues; i++)
	{
		double value = column->atttype == INT8OID ? (double) DatumGetInt64(slot.values[i])
												  : DatumGetInt32(slot.values[i]);

		*least = Min(*least, value);
		*greatest = Max(*greatest, value);
	}
	free_attstatsslot(&slot);
}

static double
span_of(const VariableStatData *column)
{
	double least = INFINITY;
	double greatest = -INFINITY;

	if (column->atttype != INT4OID && column->atttype != INT8OID && column->atttype != DATEOID)
		return 0;
	extend_range(column, STATISTIC_KIND_HISTOGRAM, &least, &greatest);
	if (least > greatest)
		extend_range(column, STATISTIC_KIND_MCV, &least, &greatest);
	return Max(greatest - least + 1, 0);
}

/* An expression of which nothing is known is taken to be unique. */
static Key *
describe_key(FuseJoinGraph *graph, Node *expr, FuseRelSet set)
{
	Key *key = palloc(sizeof(Key));
	VariableStatData column;
	double rows = 1;
	bool is_default;

	for (int i = 0; i < graph->count; i++)
	{
		if (set >> i & 1)
			rows = Max(rows, graph->rels[i]->rows);
	}
	examine_variable(graph->root, expr, 0, &column);
	*key = (Key){set, get_variable_numdistinct(&column, &is_default), .not_null = 1};
	key->tuples = Max(column.rel != NULL ? column.rel->tuples : 0, rows);
	if (HeapTupleIsValid(column.statsTuple))
	{
		key->not_null = 1 - ((Form_pg_statistic) GETSTRUCT(column.statsTuple))->stanullfrac;
		key->span = span_of(&column);
	}
	else if (is_default)
		key->distinct =
			Min(estimate_num_groups(graph->root, list_make1(expr), key->tuples, NULL, NULL),
				key->tuples);
	if (is_default && key->distinct <= DEFAULT_NUM_DISTINCT)
		key->distinct = key->tuples;
	ReleaseVariableStats(column);

	key->distinct = Min(key->distinct, key->tuples);
	key->left = clamp_row_est(key->distinct *
							  (1 - pow(1 - rows / key->tuples, key->tuples / key->distinct)));
	return key;
}

static void
add_equality(FuseJoinGraph *graph, List *exprs, List *relids)
{
	List *keys = NIL;
	FuseRelSet all = 0;
	ListCell *expr;
	ListCell *cell;

	forboth(expr, exprs, cell, relids)
	{
		FuseRelSet set = fuse_join_graph_set(graph, lfirst(cell));

		if (set == 0 || (set & ELSEWHERE))
			continue;
		keys = lappend(keys, describe_key(graph, lfirst(expr), set));
		all |= set;
	}
	graph->equalities = lappend(graph->equalities, keys);
	connect_all(graph, all);
}

/* A class with a constant gives each relation a condition of its own, and joins nothing. */
static void
add_class(FuseJoinGraph *graph, const EquivalenceClass *class)
{
	List *exprs = NIL;
	List *relids = NIL;
	ListCell *cell;

	if (class->ec_has_const || class->ec_has_volatile ||
		bms_membership(class->ec_relids) != BMS_MULTIPLE)
		return;
	foreach(cell, class->ec_members)
	{
		EquivalenceMember *member = lfirst(cell);

		if (member->em_is_child)
			continue;
		exprs = lappend(exprs, member->em_expr);
		relids = lappend(relids, member->em_relids);
	}
	add_equality(graph, exprs, relids);
}

static Selectivity
filter_selectivity(FuseJoinGraph *graph, RestrictInfo *clause)
{
	SpecialJoinInfo *inner = makeNode(SpecialJoinInfo);

	inner->jointype = JOIN_INNER;
	inner->min_lefthand = inner->syn_lefthand = clause->left_relids;
	inner->min_righthand = inner->syn_righthand =
		bms_difference(clause->clause_relids, clause->left_relids);
	return clause_selectivity(graph->root, (Node *) clause, 0, JOIN_INNER, inner);
}

/* NOT IN has its equality under IS NOT FALSE. */
static void
add_clause(FuseJoinGraph *graph, RestrictInfo *clause)
{
	FuseRelSet set = fuse_join_graph_set(graph, clause->required_relids);
	Expr *test = IsA(clause->clause, BooleanTest) &&
						 ((BooleanTest *) clause->clause)->booltesttype == IS_NOT_FALSE
					 ? ((BooleanTest *) clause->clause)->arg
					 : NULL;
	Filter *filter;

	if (set & ELSEWHERE)
		return;
	if (clause->can_join && OidIsValid(clause->hashjoinoperator))
		test = clause->clause;
	if (test != NULL && is_opclause(test) && list_length(((OpExpr *) test)->args) == 2)
	{
		List *args = ((OpExpr *) test)->args;

		add_equality(graph, args,
					 list_make2(pull_varnos(graph->root, linitial(args)),
								pull_varnos(graph->root, lsecond(args))));
		return;
	}
	filter = palloc(sizeof(Filter));
	*filter = (Filter){set, filter_selectivity(graph, clause), clause->is_pushed_down};
	graph->filters = lappend(graph->filters, filter);
	connect_all(graph, set);
}

/* From PostgreSQL 16 on, a clause of an outer join may be listed in several variants. */
static List *
join_clauses(const FuseJoinGraph *graph)
{
	List *clauses = NIL;
	ListCell *cell;

	for (int i = 0; i < graph->count; i++)
	{
		foreach(cell, graph->rels[i]->joininfo)
		{
			if (!fuse_is_clause_variant(lfirst_node(RestrictInfo, cell)))
				clauses = list_append_unique_ptr(clauses, lfirst(cell));
		}
	}
	return clauses;
}

FuseJoinGraph *
fuse_join_graph_create(PlannerInfo *root, List *rels)
{
	FuseJoinGraph *graph = palloc0(sizeof(FuseJoinGraph));
	ListCell *cell;

	Assert(list_length(rels) <= FUSE_MAX_GRAPH_RELS);
	graph->root = root;
	graph->rels = palloc(list_length(rels) * sizeof(RelOptInfo *));
	graph->neighbors = palloc0(list_length(rels) * sizeof(FuseRelSet));
	graph->laterals = palloc(list_length(rels) * sizeof(FuseRelSet));
	foreach(cell, rels)
		graph->rels[graph->count++] = lfirst(cell);

	for (int i = 0; i < graph->count; i++)
	{
		graph->laterals[i] =
			fuse_join_graph_set(graph, graph->rels[i]->lateral_relids) & ~ELSEWHERE;
		connect_all(graph, graph->laterals[i] | (FuseRelSet) 1 << i);
	}
	foreach(cell, root->eq_classes)
		add_class(graph, lfirst(cell));
	foreach(cell, join_clauses(graph))
		add_clause(graph, lfirst(cell));
	foreach(cell, root->join_info_list)
	{
		const SpecialJoinInfo *info = lfirst(cell);
		SpecialJoin *special = palloc(sizeof(SpecialJoin));

		*special = (SpecialJoin){info->jointype, fuse_join_graph_set(graph, info->min_lefthand),
								 fuse_join_graph_set(graph, info->min_righthand)};
		graph->special_joins = lappend(graph->special_joins, special);
	}
	return graph;
}

/* ---- Joining ---- */

/* The right side of an outer or semi join must be complete, and then meet the left side next. */
bool
fuse_join_graph_allows(const FuseJoinGraph *graph, FuseRelSet a, FuseRelSet b, JoinType *type,
					   bool *reversed)
{
	ListCell *cell;

	*type = JOIN_INNER;
	*reversed = false;
	foreach(cell, graph->special_joins)
	{
		const SpecialJoin *special = lfirst(cell);
		FuseRelSet both = special->left | special->right;

		if ((special->right & (a | b)) == 0 || is_subset(a | b, special->right) ||
			is_subset(both, a) || is_subset(both, b))
			continue;
		if (*type != JOIN_INNER)
			return false;
		*type = special->type;
		*reversed = is_subset(special->right, a);
		if (!is_subset(special->left, *reversed ? b : a) ||
			!is_subset(special->right, *reversed ? a : b))
			return false;
	}
	return true;
}

/* The key of a set that has the fewest values, which those of its other keys are among; or NULL. */
static const Key *
narrowest_key(List *keys, FuseRelSet set)
{
	const Key *narrowest = NULL;
	ListCell *cell;

	foreach(cell, keys)
	{
		const Key *key = lfirst(cell);

		if (is_subset(key->set, set) && (narrowest == NULL || key->distinct < narrowest->distinct))
			narrowest = key;
	}
	return narrowest;
}

int
fuse_join_graph_keys(const FuseJoinGraph *graph, FuseRelSet a, FuseRelSet b)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, graph->equalities)
		count += narrowest_key(lfirst(cell), a) != NULL && narrowest_key(lfirst(cell), b) != NULL;
	return count;
}

/*
 * The values among which a key's are chosen, as far as a join with another key is concerned.  The further
 * the rows that are left exceed what the other's span can hold, the less we believe that they aim at it.
 */
static double
domain_size(const Key *key, const Key *other, double rows)
{
	double shared = key->distinct * other->span / Max(key->span, 1);
	double excess = Max(Min(key->left, rows) / Max(shared, 1), 1);

	if (other->span == 0 || key->span <= WIDER_SPAN * other->span)
		return key->distinct;
	return Min(Max(shared, 1) * excess * excess, key->distinct);
}

/* An equality between two sides, and the size of its domain on each. */
typedef struct Link
{
	List *keys;
	double domains[2];
} Link;

/* The combinations of one side's keys.  Any relation that has several of them sets a limit. */
static double
count_combinations(List *links, int side, FuseRelSet set, bool *is_limited)
{
	double product = 1;
	double fewest;
	ListCell *cell;

	foreach(cell, links)
		product *= ((Link *) lfirst(cell))->domains[side];
	fewest = product;
	for (FuseRelSet rest = list_length(links) > 1 ? set : 0; rest != 0; rest &= rest - 1)
	{
		double own = 1;
		double tuples = 1;

		foreach(cell, links)
		{
			const Key *key = narrowest_key(((Link *) lfirst(cell))->keys, rest & -rest);

			own *= key != NULL ? ((Link *) lfirst(cell))->domains[side] : 1;
			tuples = key != NULL ? key->tuples : tuples;
		}
		fewest = Min(fewest, product * Min(tuples / own, 1));
	}
	*is_limited = fewest < product;
	return fewest;
}

/*
 * The share of pairs that have equal keys.  Also finds the distinct keys that the right side has.  If the
 * rows limit both sides' combinations, we can't tell whether the larger side's all occur in the smaller, as
 * with a foreign key, or the reverse, and so we take the mean.
 */
static Selectivity
key_selectivity(const FuseJoinGraph *graph, FuseJoinPart left, FuseJoinPart right,
				double *right_keys)
{
	List *links = NIL;
	double not_null = 1;
	double largest = 1;
	bool limited[2];
	double a;
	double b;
	ListCell *cell;

	*right_keys = 1;
	foreach(cell, graph->equalities)
	{
		const Key *x = narrowest_key(lfirst(cell), left.set);
		const Key *y = narrowest_key(lfirst(cell), right.set);
		Link *link;

		if (x == NULL || y == NULL)
			continue;
		link = palloc(sizeof(Link));
		*link = (Link){lfirst(cell), {domain_size(x, y, left.rows), domain_size(y, x, right.rows)}};
		links = lappend(links, link);
		largest = Max(largest, Max(link->domains[0], link->domains[1]));
		not_null *= x->not_null * y->not_null;
		*right_keys = Min(*right_keys * y->left, right.rows);
	}
	a = count_combinations(links, 0, left.set, &limited[0]);
	b = count_combinations(links, 1, right.set, &limited[1]);
	list_free_deep(links);
	return not_null / Max(limited[0] && limited[1] ? sqrt(a * b) : Max(a, b), largest);
}

double
fuse_join_graph_rows(const FuseJoinGraph *graph, FuseJoinPart left, FuseJoinPart right,
					 JoinType type)
{
	double right_keys;
	Selectivity keys = key_selectivity(graph, left, right, &right_keys);
	Selectivity joined = keys;
	Selectivity after = 1;
	double matched;
	double pairs;
	ListCell *cell;

	foreach(cell, graph->filters)
	{
		const Filter *filter = lfirst(cell);

		if (!is_subset(filter->set, left.set | right.set) || is_subset(filter->set, left.set) ||
			is_subset(filter->set, right.set))
			continue;
		*(filter->is_pushed_down && IS_OUTER_JOIN(type) ? &after : &joined) *= filter->selectivity;
	}
	pairs = left.rows * right.rows * joined;
	matched = Min(Min(right.rows * joined, right_keys * keys), 1);

	switch (type)
	{
		case JOIN_SEMI:
			return clamp_row_est(left.rows * matched);
		case JOIN_ANTI:
			return clamp_row_est(left.rows * (1 - Min(matched, MAX_REMOVED_SHARE)) * after);
		case JOIN_LEFT:
			return clamp_row_est(Max(pairs, left.rows) * after);
		case JOIN_FULL:
			return clamp_row_est(Max(pairs, Max(left.rows, right.rows)) * after);
		default:
			return clamp_row_est(pairs);
	}
}
