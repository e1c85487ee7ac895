/*
 * build.c
 *		Makes the parts of a query as the parser would have.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_clause.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "planner/rewrite/internal.h"

Query *
fuse_make_select(void)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	return query;
}

Index
fuse_add_subquery(Query *query, Query *subquery, const char *name)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	ListCell *cell;

	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = subquery;
	rte->eref = makeAlias(name, NIL);
	rte->inFromCl = true;
	foreach(cell, subquery->targetList)
	{
		TargetEntry *output = lfirst_node(TargetEntry, cell);

		if (!output->resjunk)
			rte->eref->colnames =
				lappend(rte->eref->colnames,
						makeString(pstrdup(output->resname ? output->resname : "?column?")));
	}
	query->rtable = lappend(query->rtable, rte);
	return list_length(query->rtable);
}

RangeTblRef *
fuse_make_reference(Index rti)
{
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = (int) rti;
	return reference;
}

Query *
fuse_select_from(Query *subquery, const char *name)
{
	Query *query = fuse_make_select();
	Index rti = fuse_add_subquery(query, subquery, name);
	ListCell *cell;

	IncrementVarSublevelsUp((Node *) subquery, 1, 1);
	query->jointree->fromlist = list_make1(fuse_make_reference(rti));
	foreach(cell, subquery->targetList)
	{
		TargetEntry *output = lfirst_node(TargetEntry, cell);

		if (!output->resjunk)
			fuse_add_output(query, (Expr *) makeVarFromTargetEntry((int) rti, output))->resname =
				output->resname;
	}
	return query;
}

Query *
fuse_fence(Query *subquery, const char *name)
{
	Query *query = fuse_select_from(subquery, name);

	query->limitOffset = (Node *) fuse_make_bigint(0);
	query->limitOption = LIMIT_OPTION_COUNT;
	return query;
}

Expr *
fuse_make_bigint(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  FLOAT8PASSBYVAL);
}

TargetEntry *
fuse_add_output(Query *query, Expr *expr)
{
	AttrNumber column = (AttrNumber) (list_length(query->targetList) + 1);
	TargetEntry *output = makeTargetEntry(expr, column, psprintf("column%d", column), false);

	query->targetList = lappend(query->targetList, output);
	return output;
}

void
fuse_group_by(Query *query, TargetEntry *output, const SortGroupClause *model)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	*clause = *model;
	clause->tleSortGroupRef = assignSortGroupRef(output, query->targetList);
	query->groupClause = lappend(query->groupClause, clause);
}

Expr *
fuse_make_not_null_test(Expr *expr)
{
	NullTest *test = makeNode(NullTest);

	test->arg = expr;
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	return (Expr *) test;
}

static Node *
bind_parameters(Node *node, List *outputs)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return (Node *) copyObject(
			get_tle_by_resno(outputs, (AttrNumber) ((Param *) node)->paramid)->expr);
	return expression_tree_mutator(node, bind_parameters, outputs);
}

Node *
fuse_bind_test(Node *test, const Query *subquery)
{
	Assert(!checkExprHasSubLink(test));

	/* The test moves into the subquery. */
	test = copyObject(test);
	IncrementVarSublevelsUp(test, 1, 0);
	return bind_parameters(test, subquery->targetList);
}
