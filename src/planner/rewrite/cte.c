/*
 * cte.c
 *		Inlines a WITH query that is read several times, or else trims what it has to store.
 *
 * PostgreSQL computes such a query once and stores all of its rows, with no workers and no help from
 * its readers' conditions.  A copy for each reader is cheaper in two cases: if each reader asks for
 * its own slice, with a "column = constant" that gets down to a table or picks arms of a UNION ALL;
 * and if the query is only a scan or a join of two tables, which is as quick to repeat as to read.
 *
 * The stored query was a fence, behind which a reader's "10 / x > 1" never met the rows that the
 * query itself leaves out.  So a copy is a security barrier, unless nothing in the statement can
 * fail.  A barrier does let "ratio = 1" in, whatever "ratio" stands for, so a query is not inlined
 * if a condition might be put on a column that can fail.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "planner/rewrite/internal.h"

/* The most copies to make, of a query that its readers slice and of one that they don't. */
#define MAX_SLICES 8
#define MAX_REPEATS 4

/* A range table entry that reads a WITH query. */
typedef struct Reader
{
	Query *query;
	Index rti;
	bool rescanned; /* it may be run many times, or again after a concurrent update */
} Reader;

typedef struct ReaderSearch
{
	const CommonTableExpr *cte;
	Index depth;
	bool rescanned;
	List *readers;
} ReaderSearch;

typedef struct ColumnSearch
{
	const Reader *reader;
	Index depth;
	Bitmapset *columns; /* 0 stands for the whole row */
} ColumnSearch;

/* ---- Readers ---- */

static bool search_readers(Node *node, ReaderSearch *search);

static void
search_query(Query *query, ReaderSearch *search)
{
	bool rescanned = search->rescanned;
	ListCell *cell;

	search->rescanned |= query->hasRecursive || query->rowMarks != NIL ||
						 (search->depth > 0 && fuse_outer_reach((Node *) query) > 0);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);
		Reader *reader;

		if (rte->rtekind != RTE_CTE || rte->ctelevelsup != search->depth ||
			strcmp(rte->ctename, search->cte->ctename) != 0)
			continue;
		reader = palloc(sizeof(Reader));
		*reader = (Reader){query, foreach_current_index(cell) + 1, search->rescanned};
		search->readers = lappend(search->readers, reader);
	}
	search->depth++;
	(void) query_tree_walker(query, search_readers, search, QTW_IGNORE_JOINALIASES);
	search->depth--;
	search->rescanned = rescanned;
}

static bool
search_readers(Node *node, ReaderSearch *search)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, search_readers, search);
	search_query((Query *) node, search);
	return false;
}

static List *
find_readers(const CommonTableExpr *cte, Query *owner)
{
	ReaderSearch search = {cte};

	search_query(owner, &search);
	return search.readers;
}

static bool search_columns(Node *node, ColumnSearch *search);

static void
note_column(const Var *var, ColumnSearch *search)
{
	List *aliases = rt_fetch(var->varno, search->reader->query->rtable)->joinaliasvars;
	Index depth = search->depth;

	if ((Index) var->varno == search->reader->rti)
		search->columns = bms_add_member(search->columns, Max(var->varattno, 0));
	else if (aliases != NIL)
	{
		search->depth = 0;
		(void) search_columns(var->varattno > 0 ? list_nth(aliases, var->varattno - 1) : aliases,
							  search);
		search->depth = depth;
	}
}

static bool
search_columns(Node *node, ColumnSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == search->depth)
		note_column((Var *) node, search);
	if (!IsA(node, Query))
		return expression_tree_walker(node, search_columns, search);
	search->depth++;
	(void) query_tree_walker((Query *) node, search_columns, search, 0);
	search->depth--;
	return false;
}

static Bitmapset *
columns_used(const Reader *reader, bool with_outputs)
{
	ColumnSearch search = {reader};
	Query query = *reader->query;

	if (!with_outputs)
		query.targetList = NIL;
	(void) query_tree_walker(&query, search_columns, &search, QTW_IGNORE_JOINALIASES);
	return search.columns;
}

/* ---- Inlining ---- */

/* Lists the arms of a tree of UNIONs; false if it has another operation. */
static bool
list_arms(Node *node, const Query *query, bool all_only, List **arms)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		*arms = lappend(*arms, rt_fetch(((RangeTblRef *) node)->rtindex, query->rtable)->subquery);
		return true;
	}
	return operation->op == SETOP_UNION && (operation->all || !all_only) &&
		   list_arms(operation->larg, query, all_only, arms) &&
		   list_arms(operation->rarg, query, all_only, arms);
}

/* Whether a condition on an output column would get down to a table's column or to a constant. */
static bool
can_slice_by(const Query *query, AttrNumber column)
{
	List *arms = NIL;
	RangeTblEntry *rte;
	Var *var;
	ListCell *cell;

	check_stack_depth();
	if (column <= 0 || query->limitCount != NULL || query->limitOffset != NULL ||
		query->hasWindowFuncs || query->hasDistinctOn || query->groupingSets != NIL)
		return false;
	if (query->setOperations != NULL)
	{
		bool sliced = list_arms(query->setOperations, query, false, &arms);

		foreach(cell, arms)
			sliced = sliced && can_slice_by(lfirst(cell), column);
		return sliced;
	}

	var = (Var *) get_tle_by_resno(query->targetList, column)->expr;
	for (;;)
	{
		var = (Var *) fuse_strip_relabeling((Node *) var);
		if (!IsA(var, Var) || var->varlevelsup > 0)
			return IsA(var, Const);
		rte = rt_fetch(var->varno, query->rtable);
		if (list_length(fuse_group_expressions(rte)) == 0)
			break;
		var = list_nth(fuse_group_expressions(rte), var->varattno - 1);
	}
	return rte->rtekind == RTE_RELATION ||
		   (rte->rtekind == RTE_SUBQUERY && can_slice_by(rte->subquery, var->varattno));
}

static bool
is_slice(Node *condition, const Reader *reader, const Query *body)
{
	OpExpr *equality = (OpExpr *) condition;

	if (!IsA(condition, OpExpr) || list_length(equality->args) != 2 ||
		get_oprrest(equality->opno) != F_EQSEL || checkExprHasSubLink(condition) ||
		contain_volatile_functions(condition) || contain_leaked_vars(condition))
		return false;
	for (int side = 0; side < 2; side++)
	{
		Var *var = (Var *) fuse_strip_relabeling(list_nth(equality->args, side));

		if (IsA(var, Var) && var->varlevelsup == 0 && (Index) var->varno == reader->rti &&
			!contain_vars_of_level(list_nth(equality->args, 1 - side), 0))
			return can_slice_by(body, var->varattno);
	}
	return false;
}

/* Whether part of a reader's FROM clause has a condition that slices the WITH query. */
static bool
has_slice(Node *from, const Reader *reader, const Query *body)
{
	List *items = NIL;
	Node *conditions = NULL;
	ListCell *cell;

	if (IsA(from, FromExpr))
	{
		items = ((FromExpr *) from)->fromlist;
		conditions = ((FromExpr *) from)->quals;
	}
	else if (IsA(from, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) from;

		items = list_make2(join->larg, join->rarg);
		if (join->jointype == JOIN_INNER ||
			(join->jointype == JOIN_LEFT && equal(join->rarg, fuse_make_reference(reader->rti))))
			conditions = join->quals;
	}
	foreach(cell, fuse_conjuncts(conditions))
	{
		if (is_slice(lfirst(cell), reader, body))
			return true;
	}
	foreach(cell, items)
	{
		if (has_slice(lfirst(cell), reader, body))
			return true;
	}
	return false;
}

static bool
is_cheap_to_repeat(Query *body, const QueryScope *owner)
{
	int tables = 0;
	ListCell *cell;

	foreach(cell, body->rtable)
	{
		RTEKind kind = lfirst_node(RangeTblEntry, cell)->rtekind;

		if (kind != RTE_RELATION && kind != RTE_JOIN)
			return false;
		tables += kind == RTE_RELATION;
	}
	return tables <= 2 && fuse_query_is_plain(body) && body->sortClause == NIL &&
		   !body->hasSubLinks && !fuse_tree_can_fail((Node *) body, owner);
}

/* Tree walker: a WITH query that another reads would be repeated with it, at a cost we don't know. */
static bool
reads_cte(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_cte, NULL,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_CTE;
	return expression_tree_walker(node, reads_cte, NULL);
}

/* The outputs of any query but the statement itself may get conditions from outside. */
static bool
may_test_failing_column(const Reader *reader, Query *body, const QueryScope *owner)
{
	bool is_statement = owner->outer == NULL && reader->query == owner->query;
	Bitmapset *columns = columns_used(reader, !is_statement);

	for (int i = bms_next_member(columns, -1); i >= 0; i = bms_next_member(columns, i))
	{
		if (fuse_output_can_fail(&(QueryScope){body, owner}, (AttrNumber) i))
			return true;
	}
	return false;
}

static bool
is_worth_inlining(Query *body, List *readers, const QueryScope *owner)
{
	bool cheap = list_length(readers) <= MAX_REPEATS && is_cheap_to_repeat(body, owner);
	ListCell *cell;

	if (list_length(readers) > MAX_SLICES || reads_cte((Node *) body, NULL) ||
		!fuse_query_reads_table(body, owner) || !fuse_query_is_movable(body, owner))
		return false;
	foreach(cell, readers)
	{
		const Reader *reader = lfirst(cell);

		if (reader->rescanned ||
			!(cheap || has_slice((Node *) reader->query->jointree, reader, body)) ||
			may_test_failing_column(reader, body, owner))
			return false;
	}
	return true;
}

/*
 * The planner drops an arm of a UNION ALL whose constant fails a condition, but not if the arm is
 * grouped.  So the constants are given by a query around it.
 */
static void
expose_constants(RangeTblEntry *arm)
{
	List *outputs = arm->subquery->targetList;
	ListCell *cell;
	ListCell *inner;

	arm->subquery = fuse_select_from(arm->subquery, arm->eref->aliasname);
	forboth(cell, arm->subquery->targetList, inner, outputs)
	{
		if (IsA(lfirst_node(TargetEntry, inner)->expr, Const))
			lfirst_node(TargetEntry, cell)->expr =
				copyObject(lfirst_node(TargetEntry, inner)->expr);
	}
}

static void
inline_into(const Reader *reader, Query *body, bool barrier)
{
	RangeTblEntry *rte = rt_fetch(reader->rti, reader->query->rtable);
	Query *copy = copyObject(body);
	ListCell *cell;

	IncrementVarSublevelsUp((Node *) copy, (int) rte->ctelevelsup, 1);
	foreach(cell, copy->setOperations != NULL ? copy->rtable : NIL)
	{
		Query *arm = lfirst_node(RangeTblEntry, cell)->subquery;

		/* Grouping sets would make a NULL of a constant that they group by. */
		if (arm != NULL && arm->groupClause != NIL && arm->groupingSets == NIL)
			expose_constants(lfirst(cell));
	}

	/* The planner merges a UNION ALL with the query above it, barrier or not. */
	if (barrier && copy->setOperations != NULL)
		copy = fuse_select_from(copy, rte->ctename);
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = copy;
	rte->security_barrier = barrier;
	rte->ctename = NULL;
	rte->ctelevelsup = 0;
	rte->coltypes = rte->coltypmods = rte->colcollations = NIL;
}

/* The last comes first, so that no copy is copied again. */
void
fuse_inline_ctes(const QueryScope *scope)
{
	Query *query = scope->query;

	for (int i = list_length(query->cteList) - 1; i >= 0; i--)
	{
		CommonTableExpr *cte = list_nth(query->cteList, i);
		Query *body = castNode(Query, cte->ctequery);
		List *readers;
		bool barrier;
		ListCell *cell;

		if (cte->cterefcount < 2 || cte->ctematerialized != CTEMaterializeDefault ||
			cte->cterecursive || body->commandType != CMD_SELECT)
			continue;
		readers = find_readers(cte, query);
		if (!is_worth_inlining(body, readers, scope))
			continue;
		barrier = fuse_tree_can_fail((Node *) fuse_scope_statement(scope), NULL);
		foreach(cell, readers)
			inline_into(lfirst(cell), body, barrier);
		query->cteList = list_delete_nth_cell(query->cteList, i);
	}
}

/* ---- Trimming ---- */

/* Puts NULL in the place of outputs that aren't wanted, and whose absence nothing can notice. */
static void
trim_outputs(Query *query, const Bitmapset *wanted, const QueryScope *outer)
{
	QueryScope scope = {query, outer};
	List *arms = NIL;
	ListCell *cell;

	check_stack_depth();
	if (query->setOperations != NULL)
	{
		if (query->sortClause != NIL || !list_arms(query->setOperations, query, true, &arms))
			return;
		foreach(cell, arms)
			trim_outputs(lfirst(cell), wanted, &scope);
		return;
	}
	foreach(cell, query->targetList)
	{
		TargetEntry *output = lfirst_node(TargetEntry, cell);
		Node *expr = (Node *) output->expr;

		if (!output->resjunk && output->ressortgroupref == 0 &&
			!bms_is_member(output->resno, wanted) && !fuse_tree_can_fail(expr, &scope))
			output->expr =
				(Expr *) makeNullConst(exprType(expr), exprTypmod(expr), exprCollation(expr));
	}
}

/* The last comes first, since what it no longer reads may be dropped from an earlier one. */
void
fuse_trim_ctes(const QueryScope *scope)
{
	for (int i = list_length(scope->query->cteList) - 1; i >= 0; i--)
	{
		CommonTableExpr *cte = list_nth(scope->query->cteList, i);
		Query *body = castNode(Query, cte->ctequery);
		Bitmapset *wanted = NULL;
		ListCell *cell;

		if (cte->cterecursive || body->commandType != CMD_SELECT ||
			(cte->cterefcount < 2 && cte->ctematerialized != CTEMaterializeAlways))
			continue;
		foreach(cell, find_readers(cte, scope->query))
			wanted = bms_join(wanted, columns_used(lfirst(cell), true));
		if (!bms_is_member(0, wanted))
			trim_outputs(body, wanted, scope);
	}
}
