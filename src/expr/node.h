/*
 * node.h
 *		The tree that an expression is compiled to.  Private to this folder.
 *
 * A node is evaluated only for a selection that isn't empty, and only for the rows that the row
 * executor would evaluate it for.  Its vector lasts until its next evaluation.
 */
#ifndef FUSE_EXPR_NODE_H
#define FUSE_EXPR_NODE_H

#include "expr/expression.h"
#include "vector/decimal.h"
#include "vector/values.h"

typedef struct FuseNode FuseNode;

struct FuseExpression
{
	Expr *expr;
	FuseNode *root; /* NULL from a release until the next use */
	PlanState *parent;
	MemoryContext context; /* has the nodes */
	ExprContext *econtext; /* made at first use */
	bool varies;		   /* it has parameters or stable functions */
	uint64 pass;		   /* advances whenever those may have changed, from 1 */
};

typedef const FuseVector *(*FuseNodeEvaluate)(FuseNode *node, FuseBatch *batch,
											  const FuseSelection *selection);

/* The first member of the struct of each kind of node. */
struct FuseNode
{
	FuseNodeEvaluate evaluate;

	/* Optional: a faster way to the rows where a boolean is true. */
	void (*select)(FuseNode *node, FuseBatch *batch, FuseSelection *selection);

	FuseExpression *expression;
	Expr *expr;
	Form_pg_attribute attr; /* describes its type */
	FuseRep rep;			/* of that type; FUSE_REP_BYTES for numeric */
	bool numeric;
	bool constant;
	int nargs;
	FuseNode **args;

	/* The result, and its memory, which is allocated at first use. */
	FuseVector result;
	void *values;
	int width;
	uint8 *nulls;
	MemoryContext scratch;
	FuseDecimalSpace *decimals;
};

/* Up to this size, PostgreSQL is quicker on a dictionary's entries than we are on its rows. */
static inline bool
fuse_has_small_dictionary(const FuseVector *vector)
{
	return vector->codes != NULL && vector->dictionary_size <= 4 * FUSE_BATCH_ROWS;
}

/* ---- expression.c ---- */

extern FuseNode *fuse_node_compile(FuseExpression *expression, Expr *expr);

/* Whether the expression has the same value for all rows. */
extern bool fuse_expr_is_constant(Expr *expr);

/* The arguments of a function or an operator; NULL for other expressions. */
extern List **fuse_function_args(Expr *expr);

/* The function that one calls; InvalidOid for other expressions, and for ANY and ALL. */
extern Oid fuse_function_oid(Expr *expr);

/* A copy of one, with its own list of the same arguments. */
extern Expr *fuse_function_copy(Expr *expr);

/* ---- node.c ---- */

/* Makes a zeroed node of "size" bytes, and compiles its arguments. */
extern void *fuse_node_create(FuseExpression *expression, Size size, FuseNodeEvaluate evaluate,
							  Expr *expr, List *args);

extern const FuseVector *fuse_node_evaluate(FuseNode *node, FuseBatch *batch,
											const FuseSelection *selection);

/* The node's vector for these rows, with its numerics as decimals if they all fit. */
extern const FuseVector *fuse_node_decimals(FuseNode *node, const FuseVector *vector,
											const FuseSelection *selection);

/* Keeps the rows where a boolean node is true. */
extern void fuse_node_select(FuseNode *node, FuseBatch *batch, FuseSelection *selection);

/* Starts a plain result without NULLs, and returns its values, which are all safe to read. */
extern void *fuse_node_begin(FuseNode *node, FuseRep rep, int count);

/* Gives the result NULL flags, all clear if it had none, and returns them. */
extern uint8 *fuse_node_nulls(FuseNode *node);

/* Returns the node's context for what its result points at, emptied. */
extern MemoryContext fuse_node_scratch(FuseNode *node);

/* Sets an entry of values in the node's representation, copying to CurrentMemoryContext. */
extern void fuse_node_store(const FuseNode *node, void *values, int entry, Datum value);

/* ---- call.c ---- */

/* An expression that PostgreSQL evaluates, on the values of a node's arguments. */
typedef struct FuseCall FuseCall;

/* Prepares a node's function, operator or cast through text, whose arguments are the node's. */
extern FuseCall *fuse_call_create(FuseNode *node);

/* Which argument is the only one that isn't constant; -1 if there are more. */
extern int fuse_call_variable(const FuseCall *call);

/* Makes the node's result from the vectors of its arguments. */
extern const FuseVector *fuse_call_evaluate(FuseCall *call, const FuseVector **inputs, int count,
											const FuseSelection *selection);

extern FuseNode *fuse_compile_constant(FuseExpression *expression, Expr *expr);

/* Compiles any supported expression. */
extern FuseNode *fuse_compile_call(FuseExpression *expression, Expr *expr);

/* ---- These return NULL for an expression that isn't theirs. ---- */

extern FuseNode *fuse_compile_logic(FuseExpression *expression, Expr *expr);  /* logic.c */
extern FuseNode *fuse_compile_match(FuseExpression *expression, Expr *expr);  /* logic.c */
extern FuseNode *fuse_compile_choice(FuseExpression *expression, Expr *expr); /* choice.c */
extern FuseNode *fuse_compile_kernel(FuseExpression *expression, Expr *expr); /* kernel.c */
extern FuseNode *fuse_compile_regex(FuseExpression *expression, Expr *expr);  /* regex.c */
extern FuseNode *fuse_compile_regex_class(FuseExpression *expression,
										  Expr *expr); /* regex_class.c */

/* Whether fuse_compile_kernel() takes the expression. */
extern bool fuse_expr_has_kernel(Expr *expr);

/* An equivalent of the expression that is a searched CASE; else the expression (rewrite.c). */
extern Expr *fuse_expr_as_case(Expr *expr);

/* The same for a concat() that can be said with "||". */
extern Expr *fuse_expr_as_concatenation(Expr *expr);

#endif /* FUSE_EXPR_NODE_H */
