/*
 * internal.h
 *		What the rewrites share.
 */
#ifndef FUSE_PLANNER_REWRITE_INTERNAL_H
#define FUSE_PLANNER_REWRITE_INTERNAL_H

#include "nodes/parsenodes.h"

/* A query, and those around it. */
typedef struct QueryScope
{
	Query *query;
	const struct QueryScope *outer; /* NULL for the statement */
} QueryScope;

/* ---- survey.c.  A scope is that of the query that a node is in. ---- */

extern const QueryScope *fuse_scope_above(const QueryScope *scope, int levels);

/* The WITH query that an entry reads, and the scope that defines it. */
extern CommonTableExpr *fuse_scope_find_cte(const QueryScope *scope, const RangeTblEntry *rte,
											const QueryScope **owner);

/* Whether an entry is a fuse table, or has one among its partitions or children. */
extern bool fuse_entry_is_table(const RangeTblEntry *rte);

/* Whether a query reads a fuse table, be it in a subquery or through a WITH query. */
extern bool fuse_query_reads_table(Query *query, const QueryScope *scope);

/* Whether it makes no difference when a query runs, how far, and how often. */
extern bool fuse_query_is_movable(Query *query, const QueryScope *scope);

/* Whether it reads a recursive WITH query, whose rows may never end. */
extern bool fuse_query_reads_recursion(Query *query, const QueryScope *scope);

/* The outermost query. */
extern Query *fuse_scope_statement(const QueryScope *scope);

/* How many levels above its own an expression or a query refers to. */
extern int fuse_outer_reach(Node *node);

/* The range table indexes of its own level that an expression refers to. */
extern Bitmapset *fuse_entries_used(Node *expr);

/* The operands of a condition's ANDs, however they are nested. */
extern List *fuse_conjuncts(Node *condition);

/* An expression without its binary-compatible casts. */
extern Node *fuse_strip_relabeling(Node *expr);

static inline bool
fuse_query_is_grouped(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		   query->havingQual != NULL;
}

/* Whether each of a query's rows is one of its FROM clause, and each that passes WHERE is there. */
static inline bool
fuse_query_is_plain(const Query *query)
{
	return !fuse_query_is_grouped(query) && !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   query->setOperations == NULL && query->distinctClause == NIL &&
		   query->limitCount == NULL && query->limitOffset == NULL;
}

/* ---- safety.c ---- */

/* Whether some row could make an expression or a query raise an error.  In doubt, it could. */
extern bool fuse_tree_can_fail(Node *node, const QueryScope *scope);

/* The same for a column of the scope's query, if a condition on it were moved into the query. */
extern bool fuse_output_can_fail(const QueryScope *scope, AttrNumber column);

/* ---- build.c ---- */

extern Query *fuse_make_select(void);

/* Adds a subquery to a query's range table, and returns its index. */
extern Index fuse_add_subquery(Query *query, Query *subquery, const char *name);

extern RangeTblRef *fuse_make_reference(Index rti);

/* Makes "SELECT * FROM (subquery)", to stand where the subquery stood. */
extern Query *fuse_select_from(Query *subquery, const char *name);

/* The same with OFFSET 0, which the planner lets no condition into, and which needs no node. */
extern Query *fuse_fence(Query *subquery, const char *name);

extern Expr *fuse_make_bigint(int64 value);
extern TargetEntry *fuse_add_output(Query *query, Expr *expr);

/* Adds an output column to GROUP BY, with the operators of "model". */
extern void fuse_group_by(Query *query, TargetEntry *output, const SortGroupClause *model);

extern Expr *fuse_make_not_null_test(Expr *expr);

/* The comparison of an IN, with the subquery's output expressions in the place of its parameters. */
extern Node *fuse_bind_test(Node *test, const Query *subquery);

/* ---- correlation.c ---- */

/* A subquery that is grouped by the columns through which it was correlated. */
typedef struct Decorrelated
{
	Query *query;	  /* its first output columns are the keys */
	List *equalities; /* OpExprs, one for each key, with a NULL pointer in the key's place */
	List *outer_keys; /* their other operands */
	List *conditions; /* those of its WHERE clause that were on the outer query alone */

	/* Once it is joined. */
	Index rti;
	Index join_rti;
} Decorrelated;

/*
 * Groups a subquery of the scope's query, whose output is dropped.  NULL if it is not correlated by
 * equalities alone, could fail for the groups that no row asks for, or is best left a lookup.
 */
extern Decorrelated *fuse_decorrelate(Query *subquery, const QueryScope *scope);

/* Left-joins it to the FROM clause of the query. */
extern void fuse_join_decorrelated(Decorrelated *subquery, Query *query);

/* An output of the joined subquery, for use above the join.  It is added if it isn't there. */
extern Expr *fuse_joined_column(Decorrelated *subquery, Query *query, Expr *expr);

/* ---- lookup.c ---- */

/* Whether an index serves an equality, and the outer query may have few rows to look up. */
extern bool fuse_is_index_lookup(Query *subquery, Node *key, const QueryScope *scope,
								 Node *outer_key);

/* ---- The rewrites, each of the scope's own query ---- */

extern void fuse_inline_ctes(const QueryScope *scope);
extern void fuse_trim_ctes(const QueryScope *scope);
extern void fuse_rewrite_set_operations(const QueryScope *scope);
extern void fuse_unnest_sublinks(const QueryScope *scope);

/* Before its first change to a statement, it puts a copy in *fallback. */
extern void fuse_rewrite_not_in(const QueryScope *scope, Query **fallback);

#endif /* FUSE_PLANNER_REWRITE_INTERNAL_H */
