/*
 * kernel.c
 *		A kernel node makes dense arrays of its arguments, runs its kernel on them, and makes a
 *		vector of the result.
 *
 * When most rows are selected, a kernel takes them all, which saves gathering.  If it then fails,
 * the cause may be a row that nobody wants, so it gets another try with only those that count.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "nodes/nodeFuncs.h"
#include "utils/date.h"
#include "utils/lsyscache.h"

#include "expr/kernel.h"
#include "expr/node.h"
#include "vector/decimal.h"
#include "vector/selection.h"

/* A kernel takes all rows if at least one in this many is selected. */
#define DENSE_ENOUGH 3

#define ARRAY_SIZE (FUSE_BATCH_ROWS * sizeof(int128))

typedef struct KernelNode
{
	FuseNode node;
	const FuseKernel *kernel;
	FuseKernelRun run;
	bool strings;	/* it takes or returns values that are bytes */
	bool selective; /* taking all rows has failed where taking the selected ones did not */
	uint8 *display_scales;
	FuseCall *call;
} KernelNode;

/* ---- Arguments ---- */

/* Copies the values of a run's rows, of type "from", to an array of type "to". */
#define GATHER(run, vector, from, to, array)                                                       \
	do                                                                                             \
	{                                                                                              \
		const from *in = (vector)->values;                                                         \
		const uint32 *codes = (vector)->codes;                                                     \
		const uint16 *rows = (run)->rows;                                                          \
		to *restrict out = (array);                                                                \
		int count = (run)->count;                                                                  \
                                                                                                   \
		if (rows != NULL)                                                                          \
			for (int i = 0; i < count; i++)                                                        \
				out[i] = in[codes ? codes[rows[i]] : rows[i]];                                     \
		else if (codes != NULL)                                                                    \
			for (int i = 0; i < count; i++)                                                        \
				out[i] = in[codes[i]];                                                             \
		else                                                                                       \
			for (int i = 0; i < count; i++)                                                        \
				out[i] = in[i];                                                                    \
	} while (0)

/* Copies the run's rows of a vector to an array of the same representation or a wider one. */
static void
gather(const FuseKernelRun *run, const FuseVector *vector, FuseRep rep, void *array)
{
	if (vector->rep == FUSE_REP_BOOL)
		GATHER(run, vector, uint8, int64, array);
	else if (rep == FUSE_REP_INT32)
		GATHER(run, vector, int32, int32, array);
	else if (vector->rep == FUSE_REP_INT32)
		GATHER(run, vector, int32, int64, array);
	else if (vector->rep == FUSE_REP_FLOAT4)
		GATHER(run, vector, float4, double, array);
	else if (vector->rep == FUSE_REP_FLOAT8)
		GATHER(run, vector, double, double, array);
	else if (vector->rep == FUSE_REP_BYTES)
		GATHER(run, vector, FuseBytes, FuseBytes, array);
	else if (vector->rep == FUSE_REP_DECIMAL128)
		GATHER(run, vector, int128, int128, array);
	else if (rep == FUSE_REP_DECIMAL128)
		GATHER(run, vector, int64, int128, array);
	else
		GATHER(run, vector, int64, int64, array);
}

/* Multiplies decimals by 10^digits; false if one doesn't fit. */
static bool
add_digits(void *array, FuseRep rep, int count, int digits)
{
	int128 factor = fuse_powers_of_ten[digits];
	int128 limit = fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS - digits];
	int64 *narrow = array;
	int128 *wide = array;
	bool overflow = false;

	for (int i = 0; rep == FUSE_REP_DECIMAL64 && i < count; i++)
		overflow |= pg_mul_s64_overflow(narrow[i], (int64) factor, &narrow[i]);
	for (int i = 0; rep == FUSE_REP_DECIMAL128 && i < count; i++)
	{
		if (wide[i] >= limit || wide[i] <= -limit)
			return false;
		wide[i] *= factor;
	}
	return !overflow;
}

/* An argument as a dense array, or NULL if it overflows.  A constant's is kept for later runs. */
static const void *
dense_operand(FuseKernelRun *run, int arg, FuseRep rep, int scale)
{
	static const FuseKernelRun whole_batch = {.count = FUSE_BATCH_ROWS};
	const FuseKernelRun *extent = run->constant[arg] ? &whole_batch : run;
	const FuseVector *vector = run->inputs[arg];
	FuseOperand *operand = &run->operands[arg];
	bool rescale =
		(rep == FUSE_REP_DECIMAL64 || rep == FUSE_REP_DECIMAL128) && scale > vector->scale;

	if (vector->rep == rep && !rescale && vector->codes == NULL && run->rows == NULL)
		return vector->values;
	if (run->constant[arg] && operand->constant_id == vector->dictionary_id &&
		operand->rep == rep && operand->scale == scale)
		return operand->values;

	if (operand->values == NULL)
		operand->values = MemoryContextAlloc(run->context, ARRAY_SIZE);
	operand->constant_id = 0;
	gather(extent, vector, rep, operand->values);
	if (rescale && !add_digits(operand->values, rep, extent->count, scale - vector->scale))
		return NULL;
	*operand = (FuseOperand){operand->values, vector->dictionary_id, rep, scale};
	return operand->values;
}

const int64 *
fuse_operand_integers(FuseKernelRun *run, int arg)
{
	return dense_operand(run, arg, FUSE_REP_INT64, 0);
}

const int32 *
fuse_operand_integers32(FuseKernelRun *run, int arg)
{
	Assert(run->inputs[arg]->rep == FUSE_REP_INT32);
	return dense_operand(run, arg, FUSE_REP_INT32, 0);
}

const double *
fuse_operand_floats(FuseKernelRun *run, int arg)
{
	return dense_operand(run, arg, FUSE_REP_FLOAT8, 0);
}

const FuseBytes *
fuse_operand_bytes(FuseKernelRun *run, int arg)
{
	return dense_operand(run, arg, FUSE_REP_BYTES, 0);
}

const int64 *
fuse_operand_decimals64(FuseKernelRun *run, int arg, int scale)
{
	if (run->inputs[arg]->rep != FUSE_REP_DECIMAL64 || scale > FUSE_DECIMAL64_DIGITS)
		return NULL;
	return dense_operand(run, arg, FUSE_REP_DECIMAL64, scale);
}

const int128 *
fuse_operand_decimals128(FuseKernelRun *run, int arg, int scale)
{
	if (run->inputs[arg]->rep == FUSE_REP_BYTES || scale > FUSE_DECIMAL128_DIGITS)
		return NULL;
	return dense_operand(run, arg, FUSE_REP_DECIMAL128, scale);
}

/* ---- Results ---- */

/* Copies a run's results, of type "from", to their rows in an array of type "to". */
#define SCATTER(run, results, from, to, array)                                                     \
	do                                                                                             \
	{                                                                                              \
		const from *in = (results);                                                                \
		const uint16 *rows = (run)->rows;                                                          \
		to *restrict out = (array);                                                                \
                                                                                                   \
		for (int i = 0, nrows = (run)->count; i < nrows; i++)                                      \
			out[rows ? rows[i] : i] = in[i];                                                       \
	} while (0)

/* Whether a run's results are values of a type that is narrower than they are. */
static bool
fits_type(const FuseKernelRun *run)
{
	const double *floats = run->out;
	bool lost = false;

	switch (run->type)
	{
		case INT2OID:
			return fuse_all_within(run->out, run->count, PG_INT16_MIN, PG_INT16_MAX);
		case INT4OID:
			return fuse_all_within(run->out, run->count, PG_INT32_MIN, PG_INT32_MAX);
		case DATEOID:
			return fuse_all_within(run->out, run->count, DATETIME_MIN_JULIAN - POSTGRES_EPOCH_JDATE,
								   DATE_END_JULIAN - POSTGRES_EPOCH_JDATE - 1);
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return fuse_all_within(run->out, run->count, MIN_TIMESTAMP, END_TIMESTAMP - 1);
		case FLOAT4OID:
			for (int i = 0; i < run->count; i++)
				lost |= isinf((float4) floats[i]) || ((float4) floats[i] == 0 && floats[i] != 0);
			return !lost;
		default:
			return true;
	}
}

/* Runs the kernel on some rows, or on all if "rows" is NULL. */
static bool
try_kernel(KernelNode *self, const uint16 *rows, int count)
{
	FuseKernelRun *run = &self->run;

	run->rows = rows;
	run->count = count;
	run->rep = self->node.rep;
	run->scale = 0;
	run->has_display_scales = false;
	run->narrow = false;
	return self->kernel->run(run) && (run->narrow || fits_type(run));
}

/* Makes the node's vector of the latest run. */
static void
take_results(KernelNode *self, int count)
{
	FuseNode *node = &self->node;
	FuseKernelRun *run = &self->run;
	void *values = fuse_node_begin(node, run->rep, count);

	if (run->rep == FUSE_REP_INT32 && !run->narrow)
		SCATTER(run, run->out, int64, int32, values);
	else if (run->rep == FUSE_REP_FLOAT4)
		SCATTER(run, run->out, double, float4, values);
	else if (run->rows == NULL)
		node->result.values = run->out;
	else if (run->narrow)
		SCATTER(run, run->out, int32, int32, values);
	else if (run->rep == FUSE_REP_BOOL)
		SCATTER(run, run->out, uint8, uint8, values);
	else if (run->rep == FUSE_REP_BYTES)
		SCATTER(run, run->out, FuseBytes, FuseBytes, values);
	else if (run->rep == FUSE_REP_DECIMAL128)
		SCATTER(run, run->out, int128, int128, values);
	else
		SCATTER(run, run->out, int64, int64, values);

	node->result.scale = run->scale;
	if (run->has_display_scales)
	{
		node->result.display_scales = memset(self->display_scales, run->scale, count);
		SCATTER(run, run->display_scales, uint8, uint8, self->display_scales);
	}
}

/* Makes the result NULL wherever an argument is. */
static void
take_nulls(KernelNode *self)
{
	FuseNode *node = &self->node;

	for (int i = 0; i < node->nargs; i++)
	{
		const uint8 *earlier = node->result.nulls;
		const uint8 *next = self->run.inputs[i]->nulls;
		uint8 *nulls;

		if (earlier == NULL || next == NULL)
		{
			node->result.nulls = earlier ? earlier : next;
			continue;
		}
		nulls = fuse_node_nulls(node);
		for (int row = 0, count = node->result.count; row < count; row++)
			nulls[row] = earlier[row] | next[row];
		node->result.nulls = nulls;
	}
}

/* ---- The node ---- */

/* Whether to try the kernel on all rows first. */
static bool
takes_all_rows(const KernelNode *self, int count, const FuseSelection *selection)
{
	if (!self->strings)
		return !self->selective && selection->count * DENSE_ENOUGH >= count;
	for (int i = 0; i < self->node.nargs; i++)
	{
		if (self->run.inputs[i]->nulls != NULL)
			return false;
	}
	return selection->count == count;
}

/* Makes the node's values with the kernel; false if it gives up. */
static bool
run_kernel(KernelNode *self, int count, const FuseSelection *selection)
{
	bool dense = takes_all_rows(self, count, selection);
	FuseSelection *wanted;
	bool done;

	if (dense && try_kernel(self, NULL, count))
	{
		take_results(self, count);
		return true;
	}

	wanted = fuse_selection_copy(selection);
	for (int i = 0; i < self->node.nargs; i++)
	{
		if (self->run.inputs[i]->nulls != NULL)
			fuse_selection_keep_flagged(wanted, self->run.inputs[i]->nulls, false);
	}
	done = wanted->count > 0 && !(dense && wanted->count == count) &&
		   try_kernel(self, wanted->rows, wanted->count);
	if (done)
		take_results(self, count);
	self->selective |= dense && done;
	pfree(wanted);
	return done;
}

/* The same for a kernel of strings, which runs in the memory of the node's result. */
static bool
run_string_kernel(KernelNode *self, int count, const FuseSelection *selection)
{
	int variable = fuse_call_variable(self->call);
	MemoryContext caller;
	bool done;

	/* PostgreSQL's result keeps the dictionary, which spares all that come after us. */
	if (variable >= 0 && fuse_has_small_dictionary(self->run.inputs[variable]))
		return false;
	caller = MemoryContextSwitchTo(fuse_node_scratch(&self->node));
	done = run_kernel(self, count, selection);
	MemoryContextSwitchTo(caller);
	return done;
}

static const FuseVector *
evaluate_kernel(FuseNode *node, FuseBatch *batch, const FuseSelection *selection)
{
	KernelNode *self = (KernelNode *) node;
	FuseKernelRun *run = &self->run;
	const FuseVector *inputs[FUSE_KERNEL_ARGS];

	for (int i = 0; i < node->nargs; i++)
	{
		inputs[i] = fuse_node_evaluate(node->args[i], batch, selection);
		run->inputs[i] = fuse_node_decimals(node->args[i], inputs[i], selection);
	}
	if (run->out == NULL)
	{
		run->out = MemoryContextAlloc(run->context, ARRAY_SIZE);
		run->display_scales = MemoryContextAlloc(run->context, FUSE_BATCH_ROWS);
		self->display_scales = MemoryContextAlloc(run->context, FUSE_BATCH_ROWS);
	}

	if (!(self->strings ? run_string_kernel : run_kernel)(self, batch->count, selection))
		return fuse_call_evaluate(self->call, inputs, batch->count, selection);
	take_nulls(self);
	return &node->result;
}

/* The function that does an expression's work.  For a cast to text, that is an output function. */
static Oid
working_function(Expr *expr)
{
	Oid function;
	bool varlena;

	if (!IsA(expr, CoerceViaIO))
		return fuse_function_oid(expr);
	if (exprType((Node *) expr) != TEXTOID && exprType((Node *) expr) != VARCHAROID)
		return InvalidOid;
	getTypeOutputInfo(exprType((Node *) ((CoerceViaIO *) expr)->arg), &function, &varlena);
	return function;
}

/* Looks an expression up in the allow-list.  No kernel returns a C string. */
static const FuseKernel *
find_kernel(Expr *expr)
{
	static const FuseKernel *const parts[] = {fuse_number_kernels, fuse_decimal_kernels,
											  fuse_time_kernels, fuse_text_kernels};
	Oid function = exprType((Node *) expr) == CSTRINGOID ? InvalidOid : working_function(expr);

	for (int i = 0; OidIsValid(function) && i < lengthof(parts); i++)
	{
		for (const FuseKernel *kernel = parts[i]; kernel->run != NULL; kernel++)
		{
			if (kernel->function == function)
				return kernel;
		}
	}
	return NULL;
}

bool
fuse_expr_has_kernel(Expr *expr)
{
	return find_kernel(expr) != NULL;
}

static bool
is_string(const FuseNode *node)
{
	return node->rep == FUSE_REP_BYTES && !node->numeric;
}

FuseNode *
fuse_compile_kernel(FuseExpression *expression, Expr *expr)
{
	const FuseKernel *kernel = find_kernel(expr);
	KernelNode *self;

	if (kernel == NULL)
		return NULL;
	self = fuse_node_create(expression, sizeof(KernelNode), evaluate_kernel, expr,
							IsA(expr, CoerceViaIO) ? list_make1(((CoerceViaIO *) expr)->arg)
												   : *fuse_function_args(expr));
	Assert(self->node.nargs <= FUSE_KERNEL_ARGS);
	self->kernel = kernel;
	self->call = fuse_call_create(&self->node);
	self->run.nargs = self->node.nargs;
	self->run.variant = kernel->variant;
	self->run.type = self->node.attr->atttypid;
	self->run.collation = exprInputCollation((Node *) expr);
	self->run.context = expression->context;
	self->strings = is_string(&self->node);
	for (int i = 0; i < self->node.nargs; i++)
	{
		self->run.constant[i] = self->node.args[i]->constant;
		self->strings |= !self->run.constant[i] && is_string(self->node.args[i]);
	}
	return &self->node;
}
