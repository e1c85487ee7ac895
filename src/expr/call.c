/*
 * call.c
 *		PostgreSQL evaluates whatever has no kernel: once, for each distinct value, or for each row.
 *
 * The expression is turned into a formula whose Vars are the columns of a slot, which receives one
 * row of the argument vectors at a time.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "expr/distinct.h"
#include "expr/node.h"
#include "vector/column.h"
#include "vector/decimal.h"

/* What is known of the result for one entry of a dictionary. */
typedef enum EntryState
{
	ENTRY_UNKNOWN,
	ENTRY_VALUE,
	ENTRY_NULL
} EntryState;

/* The results for the entries of one dictionary, and then for NULL. */
typedef struct Memo
{
	MemoryContext context;
	uint64 pass;
	uint64 input_id;
	uint64 id;
	void *values;
	uint8 *states;
	uint32 *codes;	/* of a batch that has NULLs */
	Size base_size; /* of the context before any result */
	bool has_null;
} Memo;

struct FuseCall
{
	FuseNode *node;
	ExprState *formula;
	TupleTableSlot *slot;
	int variable; /* the only argument that isn't constant, or -1 */
	Memo memo;
	FuseDistinct *distinct; /* for that argument, made when it first lacks a dictionary */
	uint64 distinct_pass;
};

typedef struct CallNode
{
	FuseNode node;
	FuseCall *call;
	const FuseVector **inputs;

	/* Whether the formula has parts that kernels can do, and the node that has them do so. */
	bool divisible;
	FuseNode *divided;
} CallNode;

/* Its vector has a dictionary of one entry. */
typedef struct ConstantNode
{
	FuseNode node;
	ExprState *formula;
	uint64 pass;
	Datum datum;
	bool isnull;
	FuseVector vector;
} ConstantNode;

/* The context in which an expression's formulas run. */
static ExprContext *
formula_context(FuseExpression *expression)
{
	if (expression->econtext == NULL)
		expression->econtext = CreateExprContext(expression->parent->state);
	return expression->econtext;
}

/* ---- Constants ---- */

/* Makes the vector of a numeric a decimal one, if it fits. */
static void
prefer_decimal(FuseVector *vector, void *entry)
{
	int128 value;
	int scale;

	if (!fuse_decimal_from_numeric(*(FuseBytes *) entry, &value, &scale))
		return;
	vector->scale = scale;
	if (value == (int64) value && scale <= FUSE_DECIMAL64_DIGITS)
	{
		vector->rep = FUSE_REP_DECIMAL64;
		*(int64 *) entry = (int64) value;
	}
	else
	{
		vector->rep = FUSE_REP_DECIMAL128;
		*(int128 *) entry = value;
	}
}

/* Computes a constant for this pass. */
static void
compute_constant(ConstantNode *constant)
{
	static uint32 zero_codes[FUSE_BATCH_ROWS];
	FuseNode *node = &constant->node;
	ExprContext *econtext = formula_context(node->expression);
	Datum value = ExecEvalExprSwitchContext(constant->formula, econtext, &constant->isnull);
	MemoryContext caller = MemoryContextSwitchTo(fuse_node_scratch(node));
	void *entry = palloc0(sizeof(int128));

	constant->vector = (FuseVector){.rep = node->rep,
									.values = entry,
									.codes = zero_codes,
									.dictionary_size = 1,
									.dictionary_id = fuse_dictionary_new_id()};
	if (constant->isnull)
	{
		constant->vector.rep = node->numeric ? FUSE_REP_DECIMAL64 : node->rep;
		constant->vector.nulls = memset(palloc(FUSE_BATCH_ROWS), 1, FUSE_BATCH_ROWS);
		fuse_values_clear(entry, constant->vector.rep, 1);
	}
	else
	{
		constant->datum = node->attr->attlen < 0
							  ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
							  : datumCopy(value, node->attr->attbyval, node->attr->attlen);
		fuse_node_store(node, entry, 0, constant->datum);
		if (node->numeric)
			prefer_decimal(&constant->vector, entry);
	}
	MemoryContextSwitchTo(caller);
	ResetExprContext(econtext);
	constant->pass = node->expression->pass;
}

/* Evaluates a constant, which a row has reached. */
static const FuseVector *
evaluate_constant(FuseNode *node, FuseBatch *batch, const FuseSelection *selection)
{
	ConstantNode *constant = (ConstantNode *) node;

	if (constant->pass != node->expression->pass)
		compute_constant(constant);
	constant->vector.count = batch->count;
	return &constant->vector;
}

/* Compiles an expression without columns. */
FuseNode *
fuse_compile_constant(FuseExpression *expression, Expr *expr)
{
	ConstantNode *constant =
		fuse_node_create(expression, sizeof(ConstantNode), evaluate_constant, expr, NIL);

	constant->node.constant = true;
	constant->formula = ExecInitExpr(expr, NULL);
	return &constant->node;
}

/* ---- Running a formula ---- */

/*
 * Computes one row into an entry of "values", with a copy in CurrentMemoryContext; false if NULL.
 */
static bool
compute_row(FuseCall *call, const FuseVector **inputs, int row, void *values, int entry)
{
	FuseNode *node = call->node;
	ExprContext *econtext = formula_context(node->expression);
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	TupleTableSlot *slot = call->slot;
	Datum value;
	bool isnull;

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < node->nargs; i++)
	{
		FuseNode *arg = node->args[i];

		slot->tts_isnull[i] = fuse_row_is_null(inputs[i], row);
		if (arg->constant)
			slot->tts_values[i] = ((ConstantNode *) arg)->datum;
		else if (!slot->tts_isnull[i])
			slot->tts_values[i] =
				fuse_column_datum(arg->attr, inputs[i], fuse_row_entry(inputs[i], row));
	}
	econtext->ecxt_scantuple = slot;
	value = ExecEvalExpr(call->formula, econtext, &isnull);
	MemoryContextSwitchTo(caller);

	if (!isnull)
		fuse_node_store(node, values, entry, value);
	ResetExprContext(econtext);
	return !isnull;
}

/* Computes each selected row. */
static void
compute_rows(FuseCall *call, const FuseVector **inputs, int count, const FuseSelection *selection)
{
	FuseNode *node = call->node;
	void *values = fuse_node_begin(node, node->rep, count);
	MemoryContext caller = MemoryContextSwitchTo(fuse_node_scratch(node));

	for (int i = 0; i < selection->count; i++)
	{
		int row = selection->rows[i];

		if (!compute_row(call, inputs, row, values, row))
			fuse_node_nulls(node)[row] = 1;
	}
	MemoryContextSwitchTo(caller);
}

/* Makes the memo that of the input's dictionary.  It also starts anew once it outgrows work_mem. */
static void
adopt_dictionary(Memo *memo, FuseNode *node, const FuseVector *input)
{
	int size = input->dictionary_size + 1;

	if (memo->context == NULL)
		memo->context = AllocSetContextCreate(node->expression->context, "fuse expression memo",
											  ALLOCSET_DEFAULT_SIZES);
	else if (memo->input_id == input->dictionary_id && memo->pass == node->expression->pass &&
			 MemoryContextMemAllocated(memo->context, false) <
				 memo->base_size + work_mem * (Size) 1024)
		return;

	MemoryContextReset(memo->context);
	memo->pass = node->expression->pass;
	memo->input_id = input->dictionary_id;
	memo->id = fuse_dictionary_new_id();
	memo->values = MemoryContextAllocHuge(memo->context, (Size) size * fuse_rep_width(node->rep));
	memo->states = MemoryContextAllocZero(memo->context, size);
	memo->codes = MemoryContextAlloc(memo->context, FUSE_BATCH_ROWS * sizeof(uint32));
	memo->base_size = MemoryContextMemAllocated(memo->context, false);
	memo->has_null = false;
	fuse_values_clear(memo->values, node->rep, size);
}

/* Computes the entries of the variable's dictionary that selected rows use and the memo lacks. */
static void
compute_entries(FuseCall *call, const FuseVector **inputs, const FuseVector *input,
				const FuseSelection *selection)
{
	FuseNode *node = call->node;
	int count = input->count;
	const uint32 *codes = input->codes;
	Memo *memo = &call->memo;
	MemoryContext caller;

	adopt_dictionary(memo, node, input);
	if (input->nulls != NULL)
	{
		for (int row = 0; row < count; row++)
			memo->codes[row] = input->nulls[row] ? (uint32) input->dictionary_size : codes[row];
		codes = memo->codes;
	}

	caller = MemoryContextSwitchTo(memo->context);
	for (int i = 0; i < selection->count; i++)
	{
		int row = selection->rows[i];
		uint32 code = codes[row];

		if (likely(memo->states[code] != ENTRY_UNKNOWN))
			continue;
		memo->states[code] =
			compute_row(call, inputs, row, memo->values, code) ? ENTRY_VALUE : ENTRY_NULL;
		memo->has_null |= memo->states[code] == ENTRY_NULL;
	}
	MemoryContextSwitchTo(caller);

	node->result = (FuseVector){.rep = node->rep,
								.count = count,
								.values = memo->values,
								.codes = codes,
								.dictionary_size = input->dictionary_size + 1,
								.dictionary_id = memo->id};
	if (memo->has_null)
	{
		uint8 *nulls = fuse_node_nulls(node);

		for (int i = 0; i < selection->count; i++)
			nulls[selection->rows[i]] = memo->states[codes[selection->rows[i]]] == ENTRY_NULL;
	}
}

/* The variable with a dictionary, if that pays.  It starts anew with each pass, as the memo does. */
static const FuseVector *
with_dictionary(FuseCall *call, const FuseVector *input, const FuseSelection *selection)
{
	FuseExpression *expression = call->node->expression;

	if (call->distinct == NULL)
		call->distinct = fuse_distinct_create(expression->context);
	else if (call->distinct_pass != expression->pass)
		fuse_distinct_reset(call->distinct);
	call->distinct_pass = expression->pass;
	return fuse_distinct_encode(call->distinct, input, selection);
}

int
fuse_call_variable(const FuseCall *call)
{
	return call->variable;
}

const FuseVector *
fuse_call_evaluate(FuseCall *call, const FuseVector **inputs, int count,
				   const FuseSelection *selection)
{
	const FuseVector *input = call->variable >= 0 ? inputs[call->variable] : NULL;

	if (input != NULL && input->codes == NULL)
		input = with_dictionary(call, input, selection);
	if (input != NULL && input->codes != NULL)
		compute_entries(call, inputs, input, selection);
	else
		compute_rows(call, inputs, count, selection);
	return &call->node->result;
}

/* ---- Making a formula ---- */

/* The column of a formula's slot that stands for an expression. */
static Var *
make_slot_column(int index, Node *expr)
{
	return makeVar(1, index + 1, exprType(expr), exprTypmod(expr), exprCollation(expr), 0);
}

/* Prepares a formula whose columns are the node's arguments, which come from these expressions. */
static FuseCall *
make_call(FuseNode *node, Expr *formula, List *args)
{
	FuseCall *call = palloc0(sizeof(FuseCall));
	int variables = 0;

	call->node = node;
	call->slot = MakeSingleTupleTableSlot(ExecTypeFromExprList(args), &TTSOpsVirtual);
	ExecStoreAllNullTuple(call->slot);

	/* With a parent, the executor would expect the columns of the parent's slots. */
	call->formula = ExecInitExpr(formula, NULL);

	for (int i = 0; i < node->nargs; i++)
	{
		if (!node->args[i]->constant)
			call->variable = variables++ == 0 ? i : -1;
	}
	return call;
}

/* A Const stays in the formula, since some functions look for one. */
FuseCall *
fuse_call_create(FuseNode *node)
{
	Expr *formula = fuse_function_copy(node->expr);
	ListCell *cell;

	if (IsA(formula, CoerceViaIO))
	{
		Expr *arg = ((CoerceViaIO *) formula)->arg;

		((CoerceViaIO *) formula)->arg = (Expr *) make_slot_column(0, (Node *) arg);
		return make_call(node, formula, list_make1(arg));
	}
	foreach(cell, *fuse_function_args(formula))
	{
		if (!IsA(lfirst(cell), Const))
			lfirst(cell) = make_slot_column(foreach_current_index(cell), lfirst(cell));
	}
	return make_call(node, formula, *fuse_function_args(node->expr));
}

/* Tree mutator: moves columns to the slot, and lists each once in *context. */
static Node *
move_columns(Node *node, void *context)
{
	List **columns = context;
	ListCell *cell;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, move_columns, context);
	foreach(cell, *columns)
	{
		if (lfirst_node(Var, cell)->varattno == ((Var *) node)->varattno)
			return (Node *) make_slot_column(foreach_current_index(cell), node);
	}
	*columns = lappend(*columns, node);
	return (Node *) make_slot_column(list_length(*columns) - 1, node);
}

/* Whether the expression is a function of arguments that vectors can hold. */
static bool
has_vector_args(Expr *expr)
{
	ListCell *cell;

	if (fuse_function_args(expr) == NULL)
		return false;
	foreach(cell, *fuse_function_args(expr))
	{
		if (get_typlen(exprType(lfirst(cell))) < -1)
			return false;
	}
	return true;
}

/* Whether an argument of a function depends on a column through a kernel. */
static bool
has_kernel_arg(Expr *expr)
{
	ListCell *cell;

	foreach(cell, *fuse_function_args(expr))
	{
		Expr *arg = lfirst(cell);

		while (IsA(arg, RelabelType))
			arg = ((RelabelType *) arg)->arg;
		if (!fuse_expr_is_constant(arg) && fuse_expr_has_kernel(arg))
			return true;
	}
	return false;
}

static const FuseVector *evaluate_call(FuseNode *node, FuseBatch *batch,
									   const FuseSelection *selection);

static CallNode *
make_call_node(FuseExpression *expression, Expr *expr, List *args)
{
	CallNode *self = fuse_node_create(expression, sizeof(CallNode), evaluate_call, expr, args);

	self->inputs = palloc(self->node.nargs * sizeof(FuseVector *));
	return self;
}

/* Compiles a function whose arguments get their own nodes. */
static FuseNode *
compile_divided(FuseExpression *expression, Expr *expr)
{
	MemoryContext caller = MemoryContextSwitchTo(expression->context);
	CallNode *self = make_call_node(expression, expr, *fuse_function_args(expr));

	self->call = fuse_call_create(&self->node);
	MemoryContextSwitchTo(caller);
	return &self->node;
}

static const FuseVector *
evaluate_call(FuseNode *node, FuseBatch *batch, const FuseSelection *selection)
{
	CallNode *self = (CallNode *) node;

	for (int i = 0; i < node->nargs; i++)
		self->inputs[i] = fuse_node_evaluate(node->args[i], batch, selection);
	if (!self->divisible || fuse_has_small_dictionary(self->inputs[0]))
		return fuse_call_evaluate(self->call, self->inputs, batch->count, selection);

	if (self->divided == NULL)
		self->divided = compile_divided(node->expression, node->expr);
	return fuse_node_evaluate(self->divided, batch, selection);
}

/*
 * Compiles an expression that has no kernel.  With more than one column, a function's arguments get
 * their own nodes.  With one, all of it is the formula, which then runs once for each value.  But
 * where that column has many values, a kernel goes first if it can: the argument of
 * to_char(date_trunc('day', t), ...) has far fewer than "t".
 */
FuseNode *
fuse_compile_call(FuseExpression *expression, Expr *expr)
{
	List *columns = NIL;
	Expr *formula = (Expr *) move_columns((Node *) expr, &columns);
	CallNode *self;

	if (list_length(columns) != 1 && has_vector_args(expr))
		return compile_divided(expression, expr);
	self = make_call_node(expression, expr, columns);
	self->call = make_call(&self->node, formula, columns);
	self->divisible = has_vector_args(expr) && has_kernel_arg(expr);
	return &self->node;
}
