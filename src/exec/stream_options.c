/*
 * stream_options.c
 *		Carries the arguments of fuse.read_stream() from a query to its execution.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/stream.h"
#include "compat.h"
#include "exec/stream_options.h"

/* The name of the entries.  The planner clears the lists of a query's own VALUES. */
#define ENTRY_NAME "*STREAM OPTIONS*"

enum
{
	ARG_STREAM,
	ARG_CONSUME,
	ARG_MAX_BATCH_SIZE
};

PG_FUNCTION_INFO_V1(fuse_read_stream);
PG_FUNCTION_INFO_V1(fuse_read_stream_support);

List **fuse_noted_options;

/* Tree walker: finds what has no value until the statement runs. */
static bool
needs_rows(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, SubLink) || IsA(node, Aggref) ||
		IsA(node, WindowFunc) || IsA(node, GroupingFunc))
		return true;
	return expression_tree_walker(node, needs_rows, context);
}

/* Notes the arguments of a call, which are all there and in order. */
static void
note_arguments(List *args)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Const *stream = list_nth(args, ARG_STREAM);

	if (!IsA(stream, Const) || stream->constisnull)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("fuse.read_stream() needs the stream's name as a constant")));
	if (!fuse_is_stream(DatumGetObjectId(stream->constvalue)))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("consume and max_batch_size apply only to streams")));
	if (needs_rows((Node *) args, NULL))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("the options of a stream cannot use columns or subqueries")));

	rte->rtekind = RTE_VALUES;
	rte->eref = makeAlias(ENTRY_NAME, NIL);
	rte->values_lists = list_make1(copyObject(args));
	*fuse_noted_options = lappend(*fuse_noted_options, rte);
}

/* Looks at a node before the planner can fold it away. */
void
fuse_options_note(Node *node)
{
	FuncExpr *call = (FuncExpr *) node;
	HeapTuple tuple;
	Form_pg_proc proc;

	if (!IsA(node, FuncExpr) || call->funcresulttype != BOOLOID ||
		call->funcid < FirstNormalObjectId)
		return;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(call->funcid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", call->funcid);
	proc = (Form_pg_proc) GETSTRUCT(tuple);

	if (OidIsValid(proc->prosupport) && strcmp(NameStr(proc->proname), "read_stream") == 0 &&
		strcmp(get_namespace_name(proc->pronamespace), "fuse") == 0)
		note_arguments(expand_function_arguments(copyObject(call->args), false, BOOLOID, tuple));
	ReleaseSysCache(tuple);
}

/* Replaces a call by true.  It is noted here too, as it may come from an inlined function. */
Datum
fuse_read_stream_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSimplify) || request->root == NULL ||
		fuse_noted_options == NULL)
		PG_RETURN_POINTER(NULL);
	note_arguments(request->fcall->args);
	PG_RETURN_POINTER(makeBoolConst(true, false));
}

/* fuse.read_stream(), which runs only where no query was planned around it. */
Datum
fuse_read_stream(PG_FUNCTION_ARGS)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("fuse.read_stream() is allowed only in a query that reads the stream")));
	PG_RETURN_NULL();
}

/* An argument of the call that an entry was made from. */
static Expr *
argument(const RangeTblEntry *rte, int index)
{
	return list_nth(linitial(rte->values_lists), index);
}

/* Recognizes an entry. */
Oid
fuse_options_stream(const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_VALUES || rte->values_lists == NIL ||
		strcmp(rte->eref->aliasname, ENTRY_NAME) != 0)
		return InvalidOid;
	return DatumGetObjectId(castNode(Const, argument(rte, ARG_STREAM))->constvalue);
}

/* Looks for a "consume" that is not the constant false. */
bool
fuse_options_may_consume(const PlannedStmt *plan, Oid relid)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		Const *consume;

		if (fuse_options_stream(lfirst(cell)) != relid)
			continue;
		consume = (Const *) argument(lfirst(cell), ARG_CONSUME);
		if (!IsA(consume, Const) || (!consume->constisnull && DatumGetBool(consume->constvalue)))
			return true;
	}
	return false;
}

/* Adds one entry's options to those found so far.  NULL stands for an option's default. */
static void
merge_options(FuseReadOptions *options, const RangeTblEntry *rte, ParamListInfo params)
{
	EState *estate = CreateExecutorState();
	ExprContext *econtext;
	bool isnull;
	Datum value;

	estate->es_param_list_info = params;
	econtext = GetPerTupleExprContext(estate);

	value = ExecEvalExprSwitchContext(ExecPrepareExpr(argument(rte, ARG_CONSUME), estate), econtext,
									  &isnull);
	options->consume |= !isnull && DatumGetBool(value);

	value = ExecEvalExprSwitchContext(ExecPrepareExpr(argument(rte, ARG_MAX_BATCH_SIZE), estate),
									  econtext, &isnull);
	if (!isnull && DatumGetInt64(value) <= 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("max_batch_size must be greater than zero")));
	if (!isnull && (options->max_batch_size == 0 || DatumGetInt64(value) < options->max_batch_size))
		options->max_batch_size = DatumGetInt64(value);
	FreeExecutorState(estate);
}

/* Evaluates the options with the statement's parameters. */
FuseReadOptions
fuse_options_evaluate(const QueryDesc *query, Oid relid)
{
	FuseReadOptions options = {0};
	ListCell *cell;

	foreach(cell, query->plannedstmt->rtable)
	{
		if (fuse_options_stream(lfirst(cell)) == relid)
			merge_options(&options, lfirst(cell), query->params);
	}
	return options;
}
