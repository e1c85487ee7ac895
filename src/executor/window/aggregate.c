/*
 * aggregate.c
 *		Aggregates as window functions.
 *
 * A call has a kernel if it can, and falls back on the aggregate's own functions for the rest of a load
 * in which the kernel fails.  That can happen at any row, since a state is rebuilt from the frame.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "executor/window/aggregate.h"

typedef struct AggregateCall
{
	Call call;
	Operands operands;
	Span span;
	Kernel *kernel; /* NULL if there is none */
	bool uses_kernel;
	Transition *transition; /* made when it is needed */
} AggregateCall;

static void
compute(Call *base, FuseWindow *window)
{
	AggregateCall *call = (AggregateCall *) base;

	if (call->operands.entering == NULL)
	{
		call->operands.entering = fuse_tape_cursor(window->tape);
		call->operands.leaving = fuse_tape_cursor(window->tape);
	}
	if (window->first == 0)
	{
		call->span = (Span){0};
		call->uses_kernel = call->kernel != NULL;
	}
	if (call->uses_kernel)
	{
		if (fuse_window_kernel_run(call->kernel, &call->span, window, &base->result))
			return;
		call->span = (Span){0};
		call->uses_kernel = false;
	}
	if (call->transition == NULL)
		call->transition = fuse_window_transition_create(window, base, &call->operands);
	fuse_window_transition_run(call->transition, &call->span, window, &base->result);
}

/* Whether a row could be in no frame, so that the stock node wouldn't evaluate its arguments. */
static bool
frames_may_skip(const WindowAgg *window)
{
	return (window->frameOptions &
			(FRAMEOPTION_START_OFFSET_FOLLOWING | FRAMEOPTION_END_OFFSET_PRECEDING)) != 0;
}

/*
 * The aggregate must be built in, so that we know what its functions expect.  Its result must not grow
 * with the frame, as that of array_agg does: we hold a batch of them.
 */
static bool
accepts(const WindowAgg *window, WindowFunc *func, bool may_stop)
{
	bool may_skip = may_stop || frames_may_skip(window);
	bool picks_value;
	ListCell *cell;

	if (!func->winagg || func->winfnoid >= FirstGenbkiObjectId ||
		list_length(func->args) > MAX_ARGUMENTS)
		return false;
	picks_value = OidIsValid(fuse_window_sort_operator(func->winfnoid));
	if (!picks_value && func->wintype != NUMERICOID && get_typlen(func->wintype) < 0)
		return false;
	if (may_stop && !picks_value && !fuse_window_has_kernel(func))
		return false;
	foreach(cell, func->args)
	{
		if (!is_computable(lfirst(cell), may_skip))
			return false;
	}
	return is_computable(func->aggfilter, may_skip);
}

static Call *
create(FuseWindow *window, WindowFunc *func)
{
	AggregateCall *call = palloc0(sizeof(AggregateCall));
	Operands *operands = &call->operands;
	ListCell *cell;

	call->call.compute = compute;
	if (func->aggfilter != NULL)
		operands->filter = fuse_window_store(window, func->aggfilter, 0);
	foreach(cell, func->args)
		operands->arguments[operands->count++] =
			fuse_window_store(window, lfirst(cell), operands->filter);
	if (fuse_window_has_kernel(func))
		call->kernel = fuse_window_kernel_create(func, operands);
	window->needs |= NEEDS_FRAME;
	return &call->call;
}

const CallFamily fuse_window_aggregates = {accepts, create};
