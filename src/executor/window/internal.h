/*
 * internal.h
 *		What the files of Fuse Window share.
 */
#ifndef FUSE_EXECUTOR_WINDOW_INTERNAL_H
#define FUSE_EXECUTOR_WINDOW_INTERNAL_H

#include "miscadmin.h"

#include "executor/input.h"
#include "executor/sort/breaks.h"
#include "expr/expression.h"
#include "rows/tape.h"

/* What a call needs to know.  All but the first two take rows other than the current one. */
#define NEEDS_PEERS 0x01 /* which rows start a peer group */
#define NEEDS_STARTS 0x02
#define NEEDS_ENDS 0x04
#define NEEDS_PEERS_END 0x08
#define NEEDS_FRAME 0x10

#define NEEDS_TAPE (NEEDS_ENDS | NEEDS_PEERS_END | NEEDS_FRAME)

/* The partition or the peer group of each row of a batch, as positions.  An end is the one after. */
typedef struct Groups
{
	const uint8 *is_first;
	int64 start[FUSE_BATCH_ROWS];
	int64 end[FUSE_BATCH_ROWS];

	/* Those of the last row so far. */
	int64 last_start;
	int64 last_end;
	FuseTapeCursor *ahead;
} Groups;

/* A column of the rows that are kept. */
typedef struct Stored
{
	Expr *expr; /* NULL for the flags of first rows */
	AttrNumber filter;
	FuseExpression *expression; /* NULL for a column of the input */
	uint8 *flags;				/* those, or the NULLs of a filtered one */
} Stored;

#define STORED_FIRST_OF_PARTITION 1
#define STORED_FIRST_OF_PEERS 2

typedef struct FuseWindow
{
	FuseOperator op;
	const WindowAgg *plan;
	int needs;
	List *calls;
	List *expressions; /* all that it has compiled */
	List *run_condition;
	bool is_running; /* in a pass */
	bool has_stopped;

	/* The input, and its batch with the columns that are kept. */
	FuseInput *input;
	int ninputs;
	AttrNumber *stored_as; /* for each of its columns; 0 if it isn't kept */
	List *stored;
	FuseBreaks *partition_breaks;
	FuseBreaks *peer_breaks;
	FuseBatch *sparse;
	FuseBatch *dense;
	struct FuseGatherSpace **spaces;
	FuseBatch *incoming;
	FuseBatch *staged;
	int nloaded; /* of its rows, that are on the tape */

	/* Whole partitions, if NEEDS_TAPE.  Positions are then numbers of its rows. */
	FuseTape *tape;
	Size load_bytes;
	FuseTapeCursor *cursor;

	/* The current rows. */
	FuseBatch *rows;   /* with the columns that are kept */
	FuseBatch *result; /* with those of the scan tuple */
	int64 first;
	int count;
	Groups partitions;
	Groups peers;

	/* Their frames.  Neither edge ever moves back, and no tail lies before its head. */
	ExprState *head_offset;
	ExprState *tail_offset;
	int64 head_shift;
	int64 tail_shift;
	int64 head[FUSE_BATCH_ROWS];
	int64 tail[FUSE_BATCH_ROWS];
} FuseWindow;

/* The state of each kind of call begins with this. */
typedef struct Call Call;
struct Call
{
	WindowFunc *func;
	Form_pg_attribute attr;

	/* Sets the result for the current rows.  At position 0 it must forget those before. */
	void (*compute)(Call *call, FuseWindow *window);
	FuseVector result;
};

/* A family of functions.  create() adds to the window's needs, and has it keep what the call will read. */
typedef struct CallFamily
{
	bool (*accepts)(const WindowAgg *window, WindowFunc *func, bool may_stop);
	Call *(*create)(FuseWindow *window, WindowFunc *func);
} CallFamily;

extern const CallFamily fuse_window_ranks;
extern const CallFamily fuse_window_values;
extern const CallFamily fuse_window_aggregates;

/* ---- load.c ---- */

/* Compiles an expression over the input's columns, and has the window keep those. */
extern FuseExpression *fuse_window_compile(FuseWindow *window, Expr *expr);

/* Has the window keep an expression, which is NULL unless a kept "filter" is 0 or true. */
extern AttrNumber fuse_window_store(FuseWindow *window, Expr *expr, AttrNumber filter);

/* Has it keep the columns of the input that an expression with this varno uses. */
extern void fuse_window_store_columns(FuseWindow *window, Node *expr, int varno);

/* These come before and after all such requests. */
extern void fuse_window_open_input(FuseWindow *window, int eflags);
extern void fuse_window_plan_loads(FuseWindow *window);

/* Moves on to the next rows.  False if there are none. */
extern bool fuse_window_advance(FuseWindow *window);

extern void fuse_window_forget_rows(FuseWindow *window);

/* ---- frame.c ---- */

extern bool fuse_window_frame_is_supported(const WindowAgg *window);

/* Adds what the frames need to the window's needs. */
extern void fuse_window_plan_frames(FuseWindow *window);

/* Evaluates the offsets, at the start of a pass. */
extern void fuse_window_begin_frames(FuseWindow *window);

/* Finds the groups and frames of the current rows. */
extern void fuse_window_find_frames(FuseWindow *window);

/* Whether an expression can be computed for rows that the stock node "may_skip". */
static inline bool
is_computable(Expr *expr, bool may_skip)
{
	return expr == NULL ||
		   (fuse_expression_is_supported(expr) && !(may_skip && fuse_expression_can_fail(expr)));
}

#endif /* FUSE_EXECUTOR_WINDOW_INTERNAL_H */
