/*
 * aggregate.h
 *		What the two ways of computing an aggregate over frames share.
 */
#ifndef FUSE_EXECUTOR_WINDOW_AGGREGATE_H
#define FUSE_EXECUTOR_WINDOW_AGGREGATE_H

#include "executor/window/internal.h"

#define MAX_ARGUMENTS 2

/* The kept columns of a call, and the cursors at the two edges of its frame. */
typedef struct Operands
{
	int count;
	AttrNumber arguments[MAX_ARGUMENTS];
	AttrNumber filter; /* 0 for none; its array has a zero for NULL */
	FuseTapeCursor *entering;
	FuseTapeCursor *leaving;
} Operands;

/* The positions whose rows are in a state. */
typedef struct Span
{
	int64 head;
	int64 tail;
} Span;

/* What slide() does with a state.  The table is a constant, so that its functions are inlined. */
typedef struct Steps
{
	void (*clear)(void *state);
	void (*add)(void *state, int64 position);
	bool (*remove)(void *state, int64 position); /* false if it can't */
	void (*finish)(void *state, int row);
	void (*repeat)(void *state, int row); /* gives it the result of the row before */
} Steps;

/*
 * Moves a state over the frames of the current rows.  Rows leave it at the head, and enter it in their
 * order at the tail.  If one can't leave, the state starts again with the rest of the frame.
 */
static pg_attribute_always_inline void
slide(const Steps *steps, void *state, Span *span, const FuseWindow *window)
{
	const int count = window->count;
	int64 head = span->head;
	int64 tail = span->tail;

	for (int row = 0; row < count; row++)
	{
		const int64 next_head = window->head[row];
		const int64 next_tail = window->tail[row];

		if (next_head == head && next_tail == tail && row > 0)
		{
			steps->repeat(state, row);
			continue;
		}
		while (head < next_head && next_head < tail && steps->remove(state, head))
			head++;
		if (head < next_head || head == tail)
		{
			CHECK_FOR_INTERRUPTS();
			steps->clear(state);
			head = tail = next_head;
		}
		for (; tail < next_tail; tail++)
			steps->add(state, tail);
		steps->finish(state, row);
	}
	*span = (Span){head, tail};
}

/* ---- kernel.c: count, and sum, avg, min and max of integers and decimals ---- */

typedef struct Kernel Kernel;

extern bool fuse_window_has_kernel(const WindowFunc *func);
extern Kernel *fuse_window_kernel_create(const WindowFunc *func, const Operands *operands);

/* Returns false if it has met a numeric that is no decimal, or made one.  Then its state is lost. */
extern bool fuse_window_kernel_run(Kernel *kernel, Span *span, const FuseWindow *window,
								   FuseVector *result);

/* ---- transition.c: any aggregate, through its own functions ---- */

typedef struct Transition Transition;

extern Transition *fuse_window_transition_create(const FuseWindow *window, const Call *call,
												 const Operands *operands);
extern void fuse_window_transition_run(Transition *transition, Span *span, const FuseWindow *window,
									   FuseVector *result);

/* The operator by which an aggregate's result is the first of its values, if it is min or max. */
extern Oid fuse_window_sort_operator(Oid aggregate);

#endif /* FUSE_EXECUTOR_WINDOW_AGGREGATE_H */
