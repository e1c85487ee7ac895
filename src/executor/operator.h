/*
 * operator.h
 *		The interface of our plan nodes, the operators, which return batches.
 *
 * An operator is a table of functions.  One shell makes a Custom Scan of each: it applies the plan's
 * quals, forms tuples for a parent that wants them, and sets up what parallel processes share.
 */
#ifndef FUSE_EXECUTOR_OPERATOR_H
#define FUSE_EXECUTOR_OPERATOR_H

#include "commands/explain.h"
#include "nodes/extensible.h"

#include "compat.h"
#include "executor/key_set.h"
#include "executor/team.h"
#include "expr/rows.h"

/* fuse.enable_vectorization */
extern bool fuse_enable_vectorization;

typedef struct FuseOperator FuseOperator;

/* All functions are called in the query's memory context.  The first three are required. */
typedef struct FuseOperatorMethods
{
	CustomScanMethods plan; /* FUSE_OPERATOR_PLAN(name) */
	Size state_size;		/* of a struct that begins with a FuseOperator, and is zeroed */

	/* Starts the operator, and its inputs. */
	void (*begin)(FuseOperator *op, int eflags);

	/*
	 * The next batch, with the columns of the scan tuple, or NULL.  It may be empty, and lasts until the
	 * next call.  After NULL there is no further call before a rescan.
	 */
	FuseBatch *(*next)(FuseOperator *op);

	/* Starts again.  The operator rescans those of its inputs that it will read again. */
	void (*rescan)(FuseOperator *op);

	/* Closes files and the like.  The shell ends the children. */
	void (*end)(FuseOperator *op);

	/* "context" is for deparse_expression(). */
	void (*explain)(FuseOperator *op, List *context, ExplainState *es);

	/*
	 * Offers a join's keys: rows whose column, in the scan tuple, fails the filter are of no use.  The
	 * operator may keep the filter, push it to its inputs, or both; see pushdown.h.
	 */
	void (*push_filter)(FuseOperator *op, const FuseKeyFilter *filter, AttrNumber attnum);

	/* Returns expressions in which the system columns that it can serve are further columns of its batches. */
	List *(*serve_system_columns)(FuseOperator *op, List *exprs);

	/* ---- For a parallel-aware plan ---- */

	/* The size of the team's own memory. */
	Size (*shared_size)(FuseOperator *op, int members);

	/*
	 * In the leader, before any worker starts: forgets the pass, and initializes that memory.  For a
	 * rescan it is called "again", after detach(), with what the last pass has left there.
	 */
	void (*share)(FuseOperator *op, bool again);

	/* In a worker, which has just joined the team. */
	void (*attach)(FuseOperator *op);

	/* Lets go of the team's memory and files, which are about to vanish.  The pass is over. */
	void (*detach)(FuseOperator *op);

	/*
	 * For an operator that applies its quals, its key filters and its bound itself, and so returns no
	 * empty batch: its way of returning tuples.
	 */
	TupleTableSlot *(*next_tuple)(PlanState *node);
} FuseOperatorMethods;

#define FUSE_OPERATOR_PLAN(name)                                                                   \
	{                                                                                              \
		(name), fuse_operator_create                                                               \
	}

struct FuseOperator
{
	CustomScanState css;
	const FuseOperatorMethods *methods;

	bool gives_batches;	 /* an input takes them, and wants every row */
	struct FuseTop *top; /* set if its rows go to a Sort, which may have a bound */
	List *key_filters;	 /* that it has kept */
	FuseUsage usage;	 /* of this process; the operator keeps it up to date */

	int nexchanges; /* sets of shared partitions that it needs; set by begin() */
	FuseTeam *team; /* NULL unless it runs in parallel */

	/* Private. */
	bool in_pass;
	bool finished;
	bool is_bounded;
	List *vector_quals;
	const struct FusePauses *pauses;
	Size shared_filters; /* where they begin in the team's memory */
	FuseUsage others;	 /* of the workers that have finished */
	FuseBatch *batch;
	int index; /* of the current row in its selection */
	FuseRows rows;
};

extern Node *fuse_operator_create(CustomScan *plan);

/* Makes an operator known, from _PG_init. */
extern void fuse_operator_register(const FuseOperatorMethods *methods);

/* Whether a node, a plan or a path is an operator's. */
extern bool fuse_is_operator(const PlanState *node);
extern bool fuse_plan_is_operator(const Plan *plan);
extern bool fuse_path_is_operator(const Path *path);

/* The next batch that has a row which passes the quals, or NULL. */
extern FuseBatch *fuse_operator_next(FuseOperator *op);

/* Has the shell drop the rows that fail a filter, before it applies the quals. */
extern void fuse_operator_keep_filter(FuseOperator *op, const FuseKeyFilter *filter,
									  AttrNumber attnum);

/* Raises an error unless the user may execute a function that a stock node would have called. */
extern void fuse_operator_check_function(Oid function, ObjectType kind);

/* Whether the plan reads several relations, so that EXPLAIN gives a column the name of its own. */
extern bool fuse_explain_needs_prefix(const ExplainState *es);

/* For explain(): shows a list of quals unless it is empty, or a list of expressions. */
extern void fuse_explain_quals(const char *label, List *quals, List *context, ExplainState *es);
extern void fuse_explain_exprs(const char *label, List *exprs, List *context, ExplainState *es);

static inline CustomScan *
fuse_operator_plan(const FuseOperator *op)
{
	return castNode(CustomScan, op->css.ss.ps.plan);
}

static inline void
fuse_operator_note_memory(FuseOperator *op, Size memory)
{
	op->usage.peak_memory = Max(op->usage.peak_memory, memory);
}

#endif /* FUSE_EXECUTOR_OPERATOR_H */
