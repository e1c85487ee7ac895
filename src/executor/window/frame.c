/*
 * frame.c
 *		Turns the flags of a batch into positions: where each row's partition, peer group and frame start
 *		and end.
 *
 * Starts are carried forward through the batch, and ends backward.  The end of the last row's group is
 * searched for on the tape, once for each group.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "executor/window/internal.h"

/* An offset that reaches past any partition, and can still be added to a position. */
#define MAX_OFFSET (PG_INT64_MAX / 2)

bool
fuse_window_frame_is_supported(const WindowAgg *window)
{
	int options = window->frameOptions;

	return (options & FRAMEOPTION_EXCLUSION) == 0 &&
		   ((options & FRAMEOPTION_ROWS) != 0 ||
			(options & (FRAMEOPTION_START_OFFSET | FRAMEOPTION_END_OFFSET)) == 0);
}

void
fuse_window_plan_frames(FuseWindow *window)
{
	const WindowAgg *plan = window->plan;

	window->head_offset = ExecInitExpr((Expr *) plan->startOffset, &window->op.css.ss.ps);
	window->tail_offset = ExecInitExpr((Expr *) plan->endOffset, &window->op.css.ss.ps);
	if ((window->needs & NEEDS_FRAME) == 0)
		return;
	window->needs |= NEEDS_STARTS | NEEDS_ENDS;
	if ((plan->frameOptions & FRAMEOPTION_ROWS) == 0 && plan->ordNumCols > 0)
		window->needs |= NEEDS_PEERS | NEEDS_PEERS_END;
}

/* How far an edge of a ROWS frame lies from the current row. */
static int64
evaluate_offset(FuseWindow *window, ExprState *offset, bool is_start, bool precedes)
{
	bool isnull;
	int64 rows;

	if (offset == NULL)
		return 0;
	rows = DatumGetInt64(
		ExecEvalExprSwitchContext(offset, window->op.css.ss.ps.ps_ExprContext, &isnull));
	if (isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("frame %s offset must not be null", is_start ? "starting" : "ending"));
	if (rows < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PRECEDING_OR_FOLLOWING_SIZE),
				errmsg("frame %s offset must not be negative", is_start ? "starting" : "ending"));
	return Min(rows, MAX_OFFSET) * (precedes ? -1 : 1);
}

void
fuse_window_begin_frames(FuseWindow *window)
{
	int options = window->plan->frameOptions;

	window->head_shift = evaluate_offset(window, window->head_offset, true,
										 (options & FRAMEOPTION_START_OFFSET_PRECEDING) != 0);
	window->tail_shift = 1 + evaluate_offset(window, window->tail_offset, false,
											 (options & FRAMEOPTION_END_OFFSET_PRECEDING) != 0);
}

/* ---- Groups ---- */

/* Whether a group ends is hard to predict, so these loops have no branch. */
static void
find_starts(Groups *groups, int64 first, int count)
{
	const uint8 *is_first = groups->is_first;
	int64 start = first > 0 ? groups->last_start : 0;

	for (int i = 0; i < count; i++)
	{
		int64 candidate = (first + i) & -(int64) is_first[i];

		groups->start[i] = start = Max(start, candidate);
	}
	groups->last_start = start;
}

/* The first position from one on whose flag is set, or else the end of the load. */
static int64
search_flag(FuseTapeCursor *cursor, AttrNumber column, int64 position, int64 end)
{
	for (; position < end; position = cursor->end)
	{
		uint32 row = fuse_tape_reach(cursor, position);
		const char *flags = cursor->rows->arrays[column - 1].values;
		const char *found = memchr(flags + row, 1, cursor->end - position);

		if (found != NULL)
			return cursor->first + (found - flags);
	}
	return end;
}

static void
find_ends(FuseWindow *window, Groups *groups, AttrNumber column)
{
	const uint8 *is_first = groups->is_first;
	int64 first = window->first;
	int64 after = first + window->count;
	int64 end;

	if (first == 0 || groups->last_end < after)
		groups->last_end = search_flag(groups->ahead, column, after, fuse_tape_rows(window->tape));
	end = groups->last_end;
	for (int i = window->count - 1; i >= 0; i--)
	{
		int64 candidate = (first + i) | (((int64) is_first[i] - 1) & PG_INT64_MAX);

		groups->end[i] = end;
		end = Min(end, candidate);
	}
}

/* ---- Frames ---- */

/* Sets each row's edge to a position near it, within bounds. */
static void
shift_edges(int64 *restrict edges, int64 first, int count, const int64 *least, const int64 *most)
{
	for (int i = 0; i < count; i++)
		edges[i] = Min(Max(first + i, least[i]), most[i]);
}

static void
find_edges(FuseWindow *window)
{
	int options = window->plan->frameOptions;
	const Groups *partitions = &window->partitions;
	const Groups *peers = window->plan->ordNumCols > 0 ? &window->peers : partitions;
	Size size = window->count * sizeof(int64);

	if (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING)
		memcpy(window->head, partitions->start, size);
	else if (options & FRAMEOPTION_ROWS)
		shift_edges(window->head, window->first + window->head_shift, window->count,
					partitions->start, partitions->end);
	else
		memcpy(window->head, peers->start, size);

	if (options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
		memcpy(window->tail, partitions->end, size);
	else if (options & FRAMEOPTION_ROWS)
		shift_edges(window->tail, window->first + window->tail_shift, window->count, window->head,
					partitions->end);
	else
		memcpy(window->tail, peers->end, size);
}

void
fuse_window_find_frames(FuseWindow *window)
{
	int needs = window->needs;

	if (needs & NEEDS_STARTS)
		find_starts(&window->partitions, window->first, window->count);
	if ((needs & NEEDS_STARTS) && (needs & NEEDS_PEERS))
		find_starts(&window->peers, window->first, window->count);
	if (needs & NEEDS_ENDS)
		find_ends(window, &window->partitions, STORED_FIRST_OF_PARTITION);
	if (needs & NEEDS_PEERS_END)
		find_ends(window, &window->peers, STORED_FIRST_OF_PEERS);
	if (needs & NEEDS_FRAME)
		find_edges(window);
}
