/*
 * old_domains.c
 *		Keeps old rows from getting into a domain past its present constraints.
 *
 * PostgreSQL checks a value as it gets a domain's type, and trusts it from then on.  ALTER DOMAIN
 * checks only a table's present rows, so a stream, CHANGES or the past can show a value that has the
 * type and breaks its constraints.  Stored anywhere, it would make that table's dump fail to restore.
 *
 * To refuse it in the scan would block the stream for good, though the usual MERGE never stores the
 * old side of an update.  So it may be read, compared and shown to the client, and is checked where
 * it leaves the query in any other way:
 *
 * - as it is assigned to a column, or passed to a function that isn't built in;
 * - as it is returned to CREATE TABLE AS, a function or the like.
 *
 * We don't track which values are old: if a query reads old rows that have a domain, all of its
 * values of domains are checked.  But an outer join or the like makes NULLs of any domain, which
 * PostgreSQL lets pass, so in a query that has one, a NULL is checked only if it is about to be
 * stored.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_func.h"
#include "utils/lsyscache.h"

#include "catalog/schema.h"
#include "catalog/stream.h"
#include "executor/domain_check.h"
#include "executor/scan/past.h"
#include "executor/stream_scan/changes_clause.h"
#include "planner/old_domains.h"

/* A plan whose result needs the check has an entry of one of these names in its range table. */
#define MARK_ALL "*OLD DOMAINS*"
#define MARK_NOT_NULLS "*OLD DOMAINS BUT NULLS*"

typedef struct Survey
{
	bool reads_old_domains;
	bool makes_nulls;
	Oid function; /* fuse.check_domains() */
} Survey;

/* The query that the planner will put in the place of a function, or NULL. */
static Query *
inlined_query(const RangeTblEntry *rte)
{
	Node *call = linitial_node(RangeTblFunction, rte->functions)->funcexpr;
	PlannerInfo *root;
	TupleDesc desc;

	if (!IsA(call, FuncExpr) || ((FuncExpr *) call)->funcid < FirstNormalObjectId)
		return NULL;
	desc = get_expr_result_tupdesc(call, true);
	if (desc != NULL ? !fuse_row_may_hold_domain(desc) : !fuse_type_may_hold_domain(exprType(call)))
		return NULL;

	root = makeNode(PlannerInfo);
	root->glob = makeNode(PlannerGlobal);
	call = eval_const_expressions(root, call);
	if (!IsA(call, FuncExpr))
		return NULL;
	rte = copyObject(rte);
	linitial_node(RangeTblFunction, rte->functions)->funcexpr = call;
	return inline_set_returning_function(root, unconstify(RangeTblEntry *, rte));
}

static bool
has_old_domains(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION &&
		   (fuse_past_point(rte) != NULL || fuse_is_changes_entry(rte) ||
			(rte->relkind == RELKIND_FOREIGN_TABLE && fuse_is_stream(rte->relid))) &&
		   fuse_type_may_hold_domain(get_rel_type_id(rte->relid));
}

/*
 * Tree walker: finds whether a query reads old rows with a domain, and whether it can make NULLs.
 */
static bool
survey_query(Node *node, Survey *survey)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		survey->makes_nulls |= ((Query *) node)->hasSubLinks ||
							   ((Query *) node)->groupingSets != NIL ||
							   ((Query *) node)->hasWindowFuncs;
		return query_tree_walker((Query *) node, survey_query, survey,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, survey_query, survey);

	check_stack_depth();
	survey->reads_old_domains |= has_old_domains(rte);
	survey->makes_nulls |= rte->rtekind == RTE_JOIN && rte->jointype != JOIN_INNER;
	return rte->rtekind == RTE_FUNCTION && survey_query((Node *) inlined_query(rte), survey);
}

static Node *
checked(Node *value, const Survey *survey, bool nulls)
{
	if (IsA(value, NamedArgExpr))
	{
		NamedArgExpr *named = (NamedArgExpr *) value;

		named->arg = (Expr *) checked((Node *) named->arg, survey, nulls);
		return value;
	}
	if (IsA(value, TargetEntry))
	{
		TargetEntry *target = (TargetEntry *) value;

		if (!target->resjunk)
			target->expr = (Expr *) checked((Node *) target->expr, survey, nulls);
		return value;
	}
	if (IsA(value, Const) || IsA(value, SetToDefault) ||
		!fuse_type_may_hold_domain(exprType(value)))
		return value;
	if (!OidIsValid(survey->function))
	{
		fuse_require_update("passing on old values of a domain");
		elog(ERROR, "function fuse.check_domains() does not exist");
	}
	return (Node *) makeFuncExpr(survey->function, exprType(value),
								 list_make2(value, makeBoolConst(nulls, false)),
								 exprCollation(value), exprCollation(value), COERCE_EXPLICIT_CALL);
}

static void
check_targets(List *targets, const Survey *survey)
{
	ListCell *cell;

	foreach(cell, targets)
		(void) checked(lfirst(cell), survey, true);
}

static void
check_arguments(Oid function, List *args, const Survey *survey)
{
	ListCell *cell;

	if (function < FirstNormalObjectId || function == survey->function)
		return;
	foreach(cell, args)
		lfirst(cell) = checked(lfirst(cell), survey, !survey->makes_nulls);
}

/* The same for an operator.  Only a volatile one can store, and the others may serve a join. */
static void
check_operands(Oid operator, List * args, const Survey *survey)
{
	if (operator>= FirstNormalObjectId &&
		func_volatile(get_opcode(operator)) == PROVOLATILE_VOLATILE)
		check_arguments(get_opcode(operator), args, survey);
}

/* Tree walker: puts the checks where values leave the query. */
static bool
add_checks(Node *node, Survey *survey)
{
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr))
		check_arguments(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args, survey);
	else if (IsA(node, WindowFunc))
		check_arguments(((WindowFunc *) node)->winfnoid, ((WindowFunc *) node)->args, survey);
	else if (IsA(node, Aggref))
		check_arguments(((Aggref *) node)->aggfnoid, ((Aggref *) node)->args, survey);
	else if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		check_operands(((OpExpr *) node)->opno, ((OpExpr *) node)->args, survey);
	else if (IsA(node, ScalarArrayOpExpr))
		check_operands(((ScalarArrayOpExpr *) node)->opno, ((ScalarArrayOpExpr *) node)->args,
					   survey);
	else if (IsA(node, MergeAction))
		check_targets(((MergeAction *) node)->targetList, survey);
	if (!IsA(node, Query))
		return expression_tree_walker(node, add_checks, survey);

	if (query->commandType == CMD_INSERT || query->commandType == CMD_UPDATE)
		check_targets(query->targetList, survey);
	if (query->onConflict != NULL)
		check_targets(query->onConflict->onConflictSet, survey);
	return query_tree_walker(query, add_checks, survey, QTW_IGNORE_JOINALIASES);
}

const char *
fuse_old_domains_add_checks(Query *parse)
{
	static const Oid types[] = {ANYELEMENTOID, BOOLOID};
	Survey survey = {0};

	if (fuse_is_installed())
		(void) survey_query((Node *) parse, &survey);
	if (!survey.reads_old_domains)
		return NULL;

	/* It comes with ALTER EXTENSION UPDATE. */
	survey.function =
		LookupFuncName(list_make2(makeString(FUSE_SCHEMA), makeString("check_domains")),
					   lengthof(types), types, true);
	(void) add_checks((Node *) parse, &survey);
	return survey.makes_nulls ? MARK_NOT_NULLS : MARK_ALL;
}

void
fuse_old_domains_mark(PlannedStmt *plan, const char *mark)
{
	RangeTblEntry *entry;

	if (mark == NULL)
		return;
	entry = makeNode(RangeTblEntry);
	entry->rtekind = RTE_RESULT;
	entry->eref = makeAlias(mark, NIL);
	plan->rtable = lappend(plan->rtable, entry);
}

static bool
has_mark(const PlannedStmt *plan, const char *name)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (rte->rtekind == RTE_RESULT && strcmp(rte->eref->aliasname, name) == 0)
			return true;
	}
	return false;
}

DestReceiver *
fuse_old_domains_receiver(const QueryDesc *query)
{
	CommandDest dest = query->dest->mydest;

	if (dest == DestNone || dest == DestRemote || dest == DestRemoteExecute ||
		dest == DestCopyOut || dest == DestTupleQueue)
		return query->dest;
	if (has_mark(query->plannedstmt, MARK_ALL))
		return fuse_domain_checking_receiver(query->dest, true);
	if (has_mark(query->plannedstmt, MARK_NOT_NULLS))
		return fuse_domain_checking_receiver(query->dest,
											 dest == DestIntoRel || dest == DestTransientRel);
	return query->dest;
}
