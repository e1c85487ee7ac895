/*
 * order.c
 *		Chooses the order of a query's joins, when Fuse Join will do them.
 *
 * Core makes all paths for every pair of sets that it considers, which for ten tables takes longer than to
 * run the query, and from twelve on it searches at random.  We search over mere numbers (graph.c), and have
 * core make paths only for the joins that we have chosen.  So it still picks an index where one is better,
 * and checks that each join is legal.
 *
 * Up to EXHAUSTIVE_PARTS relations, every bushy order is costed, by dynamic programming over the subsets.
 * While there are more, the two that give the fewest rows are joined into one part.  A product without a
 * condition is considered only if there is no way around it.  A relation with lateral references is joined
 * by itself, to a part that has all that it refers to.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/geqo.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "port/pg_bitutils.h"

#include "context.h"
#include "planner/input_cost.h"
#include "planner/join/cost.h"
#include "planner/join/graph.h"
#include "planner/join/join.h"
#include "planner/settings.h"

#define EXHAUSTIVE_PARTS 10

/* The best way found to join a set. */
typedef struct Tree
{
	FuseJoinPart part;
	FuseRelSet neighbors;
	double width;
	Cost cost;
	FuseRelSet laterals;
	const struct Tree *left; /* both NULL for one relation */
	const struct Tree *right;
} Tree;

static RelOptInfo *
only_rel(const FuseJoinGraph *graph, const Tree *tree)
{
	return tree->left == NULL ? graph->rels[pg_rightmost_one_pos64(tree->part.set)] : NULL;
}

/* ---- Costs ---- */

static Cost
hashing_cost(const Tree *probe, const Tree *build, int nkeys, double rows)
{
	FuseJoinSize size = {
		probe->part.rows, build->part.rows, probe->width, build->width, nkeys, rows};

	return probe->cost + build->cost + fuse_join_build_cost(&size, 1) +
		   fuse_join_probe_cost(&size, 1);
}

/* The cost of looking a relation's rows up in an index, for each row of another part. */
static Cost
lookup_cost(const FuseJoinGraph *graph, const Tree *outer, const Tree *inner)
{
	RelOptInfo *rel = only_rel(graph, inner);
	Cost best = INFINITY;
	ListCell *cell;

	foreach(cell, rel != NULL ? rel->cheapest_parameterized_paths : NIL)
	{
		const Path *path = lfirst(cell);

		if (path->param_info != NULL &&
			(fuse_join_graph_set(graph, PATH_REQ_OUTER(path)) & ~outer->part.set) == 0)
			best = Min(best, outer->cost + outer->part.rows * path->total_cost);
	}
	return best;
}

/* Makes "best" the join of two trees, if that is allowed and is the cheapest way so far. */
static void
consider_join(const FuseJoinGraph *graph, const Tree *a, const Tree *b, bool allow_products,
			  Tree *best)
{
	JoinType type;
	bool reversed;
	int nkeys;
	Cost cost;

	if ((!allow_products && (a->neighbors & b->part.set) == 0) ||
		!fuse_join_graph_allows(graph, a->part.set, b->part.set, &type, &reversed))
		return;
	if (reversed || (type == JOIN_INNER && a->laterals != 0 && b->laterals == 0))
	{
		consider_join(graph, b, a, allow_products, best);
		return;
	}
	if (a->laterals != 0 || (b->laterals & ~a->part.set) != 0)
		return;

	if (best->part.set == 0)
		*best =
			(Tree){{a->part.set | b->part.set, fuse_join_graph_rows(graph, a->part, b->part, type)},
				   a->neighbors | b->neighbors,
				   a->width + b->width,
				   INFINITY};
	nkeys = fuse_join_graph_keys(graph, a->part.set, b->part.set);
	cost =
		Min(hashing_cost(a, b, nkeys, best->part.rows), hashing_cost(b, a, nkeys, best->part.rows));
	if (type != JOIN_FULL)
		cost = Min(cost, lookup_cost(graph, a, b));
	if (type == JOIN_INNER)
		cost = Min(cost, lookup_cost(graph, b, a));
	if (b->laterals != 0)
		cost = a->cost + a->part.rows * b->cost;
	if (best->left == NULL || cost < best->cost)
	{
		best->cost = cost;
		best->left = a;
		best->right = b;
	}
}

/* ---- Searching ---- */

/* Replaces two of the parts by their join.  False if no two may be joined. */
static bool
join_smallest(const FuseJoinGraph *graph, List **parts, bool allow_products)
{
	Tree best = {0};

	for (int i = 0; i < list_length(*parts); i++)
	{
		for (int j = 0; j < i; j++)
		{
			Tree join = {0};

			consider_join(graph, list_nth(*parts, i), list_nth(*parts, j), allow_products, &join);
			if (join.left != NULL && (best.left == NULL || join.part.rows < best.part.rows))
				best = join;
		}
	}
	if (best.left == NULL)
		return false;
	*parts = list_delete_ptr(*parts, unconstify(Tree *, best.left));
	*parts = list_delete_ptr(*parts, unconstify(Tree *, best.right));
	*parts = lappend(*parts, memcpy(palloc(sizeof(Tree)), &best, sizeof(Tree)));
	return true;
}

/* The best tree of all the parts, or NULL. */
static const Tree *
search_all(const FuseJoinGraph *graph, List *parts, bool allow_products)
{
	uint32 all = (1U << list_length(parts)) - 1;
	Tree *trees = palloc0((all + 1) * sizeof(Tree));

	for (int i = 0; i < list_length(parts); i++)
		trees[1U << i] = *(Tree *) list_nth(parts, i);
	for (uint32 subset = 1; subset <= all; subset++)
	{
		CHECK_FOR_INTERRUPTS();
		for (uint32 a = (subset - 1) & subset; a > (subset ^ a); a = (a - 1) & subset)
		{
			if (trees[a].part.set != 0 && trees[subset ^ a].part.set != 0)
				consider_join(graph, &trees[a], &trees[subset ^ a], allow_products, &trees[subset]);
		}
	}
	return trees[all].part.set != 0 ? &trees[all] : NULL;
}

static const Tree *
choose_order(const FuseJoinGraph *graph)
{
	List *parts = NIL;
	const Tree *tree;

	for (int i = 0; i < graph->count; i++)
	{
		RelOptInfo *rel = graph->rels[i];
		Tree *leaf = palloc(sizeof(Tree));

		*leaf = (Tree){{(FuseRelSet) 1 << i, Max(rel->rows, 1)},
					   graph->neighbors[i],
					   rel->reltarget->width,
					   fuse_input_cost(rel->cheapest_total_path),
					   graph->laterals[i]};
		parts = lappend(parts, leaf);
	}
	while (list_length(parts) > EXHAUSTIVE_PARTS)
	{
		if (!join_smallest(graph, &parts, false) && !join_smallest(graph, &parts, true))
			return NULL;
	}
	tree = search_all(graph, parts, false);
	return tree != NULL ? tree : search_all(graph, parts, true);
}

/* ---- Making the joins ---- */

/* Has core make the relation of a tree, as its own search would.  NULL if it refuses. */
static RelOptInfo *
make_rel(PlannerInfo *root, const FuseJoinGraph *graph, const Tree *tree)
{
	RelOptInfo *left;
	RelOptInfo *right;
	RelOptInfo *rel;

	if (tree->left == NULL)
		return only_rel(graph, tree);
	if ((left = make_rel(root, graph, tree->left)) == NULL ||
		(right = make_rel(root, graph, tree->right)) == NULL)
		return NULL;

	FUSE_WITH(join_rows, tree->part.rows, rel = make_join_rel(root, left, right));
	if (rel == NULL || rel->pathlist == NIL)
		return NULL;
	generate_partitionwise_join_paths(root, rel);
	if (!bms_is_subset(root->all_baserels, rel->relids))
		generate_useful_gather_paths(root, rel, false);
	set_cheapest(rel);
	return rel;
}

static bool
has_ordered_path(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		if (IsA(lfirst(cell), IndexPath) && ((Path *) lfirst(cell))->pathkeys != NIL)
			return true;
	}
	return false;
}

/*
 * Core knows more of lateral references, of stopping early in the order of an index, and of its own joins.
 * But it would take seconds over the lists that our collapse limits let through.
 */
static bool
suits_search(PlannerInfo *root, List *rels)
{
	bool reads_fuse = false;
	ListCell *cell;

	if (list_length(rels) > FUSE_MAX_GRAPH_RELS)
		return false;
	if (fuse_planner_settings_widen_search(list_length(rels)))
		return true;
	foreach(cell, rels)
	{
		RelOptInfo *rel = lfirst(cell);

		if (!bms_is_empty(rel->lateral_relids) ||
			(root->tuple_fraction > 0 && has_ordered_path(rel)))
			return false;
		reads_fuse |= fuse_rel_reads_batches(rel);
	}
	return reads_fuse && fuse_join_suits_query(root);
}

RelOptInfo *
fuse_search_joins(PlannerInfo *root, int levels, List *rels)
{
	if (suits_search(root, rels))
	{
		FuseJoinGraph *graph = fuse_join_graph_create(root, rels);
		const Tree *tree = choose_order(graph);
		int known = list_length(root->join_rel_list);
		RelOptInfo *rel = tree != NULL ? make_rel(root, graph, tree) : NULL;

		if (rel != NULL)
			return rel;

		/* Core would take our joins for ones that it has already dealt with. */
		root->join_rel_list = list_truncate(root->join_rel_list, known);
		root->join_rel_hash = NULL;
	}
	if (enable_geqo && levels >= geqo_threshold)
		return geqo(root, levels, rels);
	return standard_join_search(root, levels, rels);
}
