/*
 * options.c
 *		Carries the arguments of fuse.read_stream() from a query to its execution.
 *
 * The options hold for a whole statement, even if the planner removes the scan or the condition
 * that they stood in.  So the call is folded to true, and its arguments are kept in a VALUES entry
 * that no plan node reads.  They are evaluated as the statement starts, since they can be
 * parameters.
 */
#include "postgres.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/schema.h"
#include "catalog/stream.h"
#include "compat.h"
#include "context.h"
#include "executor/stream_scan/options.h"

/* The name of the entries.  The planner clears the lists of a query's own VALUES. */
#define ENTRY_NAME "*STREAM OPTIONS*"

enum
{
	ARG_STREAM,
	ARG_CONSUME,
	ARG_MAX_BATCH_SIZE,
	ARG_LIMITED /* an entry has this after those of its call */
};

PG_FUNCTION_INFO_V1(fuse_read_stream);
PG_FUNCTION_INFO_V1(fuse_read_stream_support);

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

/* Whether a LIMIT or OFFSET is absent or null.  The parser puts a cast around the constant. */
static bool
is_no_bound(Node *bound, bool or_zero)
{
	Const *value = bound != NULL ? (Const *) strip_implicit_coercions(bound) : NULL;

	return value == NULL ||
		   (IsA(value, Const) && (value->constisnull || (or_zero && value->constvalue == 0)));
}

bool
fuse_query_is_limited(const Query *query)
{
	return !is_no_bound(query->limitCount, false) || !is_no_bound(query->limitOffset, true);
}

/* The entry for the arguments of a call, which are all there and in order. */
static RangeTblEntry *
make_entry(List *args, bool limited)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Const *stream = list_nth(args, ARG_STREAM);
	Const *consume;

	if (!IsA(stream, Const) || stream->constisnull)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("fuse.read_stream() needs the stream's name as a constant")));
	if (!fuse_is_stream(DatumGetObjectId(stream->constvalue)))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("consume and max_batch_size apply only to streams")));
	if (needs_rows((Node *) args, NULL))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("the options of a stream cannot use columns or subqueries")));

	args = lappend(copyObject(args), makeBoolConst(limited, false));

	/*
	 * Until the extension is updated, false is also what a call gets that says nothing.  Only its
	 * location tells, and a stored query that the planner inlines has none at all.
	 */
	consume = list_nth(args, ARG_CONSUME);
	if (IsA(consume, Const) && !consume->constisnull && !DatumGetBool(consume->constvalue) &&
		consume->location < 0 && !fuse_is_updated())
	{
		if (stream->location < 0)
			fuse_require_update("a stream's options in an inlined function");
		consume->constisnull = true;
	}

	rte->rtekind = RTE_VALUES;
	rte->eref = makeAlias(ENTRY_NAME, NIL);
	rte->values_lists = list_make1(args);
	return rte;
}

bool
fuse_is_options_function(Oid function)
{
	return function >= FirstNormalObjectId && OidIsValid(get_func_support(function)) &&
		   strcmp(get_func_name(function), "read_stream") == 0 &&
		   strcmp(get_namespace_name(get_func_namespace(function)), "fuse") == 0;
}

/* A view's constants have lost their locations, by which make_entry() tells them from defaults. */
static bool
locate_constants(Node *node, void *context)
{
	if (node != NULL && IsA(node, Const))
		((Const *) node)->location = Max(((Const *) node)->location, 0);
	return expression_tree_walker(node, locate_constants, context);
}

RangeTblEntry *
fuse_options_entry(Node *node, bool limited)
{
	FuncExpr *call = (FuncExpr *) node;
	HeapTuple tuple;
	List *args;

	if (!IsA(node, FuncExpr) || call->funcresulttype != BOOLOID ||
		!fuse_is_options_function(call->funcid))
		return NULL;
	locate_constants((Node *) call->args, NULL);
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(call->funcid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", call->funcid);
	args = expand_function_arguments(copyObject(call->args), false, BOOLOID, tuple);
	ReleaseSysCache(tuple);
	return make_entry(args, limited);
}

RangeTblEntry *
fuse_options_default_entry(Oid relid)
{
	return make_entry(list_make3(makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid),
										   ObjectIdGetDatum(relid), false, true),
								 makeBoolConst(false, true),
								 makeNullConst(INT8OID, -1, InvalidOid)),
					  false);
}

/* Replaces a call by true.  It is noted here too, as it may come from an inlined function. */
Datum
fuse_read_stream_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	bool limited = false;

	if (!IsA(request, SupportRequestSimplify) || request->root == NULL ||
		fuse_context.stream_options == NULL)
		PG_RETURN_POINTER(NULL);
	for (PlannerInfo *root = request->root;
		 root != NULL && root->parse != NULL && root->parse->commandType == CMD_SELECT;
		 root = root->parent_root)
		limited |= fuse_query_is_limited(root->parse);
	*fuse_context.stream_options =
		lappend(*fuse_context.stream_options, make_entry(request->fcall->args, limited));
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

Oid
fuse_options_stream(const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_VALUES || rte->values_lists == NIL ||
		strcmp(rte->eref->aliasname, ENTRY_NAME) != 0)
		return InvalidOid;
	return DatumGetObjectId(castNode(Const, argument(rte, ARG_STREAM))->constvalue);
}

bool
fuse_options_may_consume(List *entries, Oid relid, bool by_default)
{
	bool may_consume = by_default;
	ListCell *cell;

	foreach(cell, entries)
	{
		Const *consume;

		if (fuse_options_stream(lfirst(cell)) != relid)
			continue;
		consume = (Const *) argument(lfirst(cell), ARG_CONSUME);
		if (IsA(consume, Const) && consume->constisnull)
			continue;
		if (IsA(consume, Const) && !DatumGetBool(consume->constvalue))
			return false;
		may_consume = true;
	}
	return may_consume;
}

static void
merge_consume(FuseReadOptions *options, const RangeTblEntry *rte, FuseConsume consume)
{
	if (options->consume != FUSE_CONSUME_DEFAULT && options->consume != consume)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("stream \"%s\" is read with both consume = true and consume = false",
							   get_rel_name(fuse_options_stream(rte))),
						errdetail("The option holds for the whole statement.")));
	if (consume == FUSE_CONSUME_YES &&
		DatumGetBool(castNode(Const, argument(rte, ARG_LIMITED))->constvalue))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot read stream \"%s\" WITH CONSUME under LIMIT or OFFSET",
							   get_rel_name(fuse_options_stream(rte))),
						errdetail("The changes that are left out would be consumed too."),
						errhint("Use WITH (consume = true, max_batch_size = n).")));
	options->consume = consume;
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
	options->also_default |= isnull;
	if (!isnull)
		merge_consume(options, rte, DatumGetBool(value) ? FUSE_CONSUME_YES : FUSE_CONSUME_NO);

	value = ExecEvalExprSwitchContext(ExecPrepareExpr(argument(rte, ARG_MAX_BATCH_SIZE), estate),
									  econtext, &isnull);
	if (!isnull && DatumGetInt64(value) <= 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("max_batch_size must be greater than zero")));
	if (!isnull && (options->max_batch_size == 0 || DatumGetInt64(value) < options->max_batch_size))
		options->max_batch_size = DatumGetInt64(value);
	FreeExecutorState(estate);
}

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
