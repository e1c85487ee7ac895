/*
 * top.c
 *		Top-N keeps the keys of the best N rows so far in a heap, and lets only better rows through.
 *
 * Most rows fall to the threshold, which is the first key of the heap's worst row.  Only the rest
 * have their later keys made, and become Datums.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "executor/top/top_internal.h"
#include "vector/column.h"
#include "vector/selection.h"

/* The candidates that meet the heap before the rest of their batch meets the new threshold. */
#define CHUNK_ROWS 128

/* What an allocation and a place in the heap add to the size of a row. */
#define ROW_OVERHEAD 32

/* The keys of a row. */
typedef struct TopRow
{
	int64 tag;
	NullableDatum keys[FLEXIBLE_ARRAY_MEMBER];
} TopRow;

/* ---- The heap ---- */

static inline Size
row_size(const FuseTop *top)
{
	return offsetof(TopRow, keys) + list_length(top->key_exprs) * sizeof(NullableDatum);
}

/* Compares two TopRows as the Sort would. */
static int
compare_rows(Datum a, Datum b, void *arg)
{
	FuseTop *top = arg;
	const NullableDatum *left = ((const TopRow *) DatumGetPointer(a))->keys;
	const NullableDatum *right = ((const TopRow *) DatumGetPointer(b))->keys;
	int result = 0;

	for (int i = 0; i < top->nkeys && result == 0; i++)
		result = ApplySortComparator(left[i].value, left[i].isnull, right[i].value, right[i].isnull,
									 &top->keys[i].order);
	return result;
}

static void
clear_heap(FuseTop *top)
{
	MemoryContext caller = MemoryContextSwitchTo(top->context);

	MemoryContextReset(top->context);
	top->heap = binaryheap_allocate((int) top->bound, compare_rows, top);
	MemoryContextSwitchTo(caller);
}

/* A copy of a candidate, for the heap. */
static Datum
copy_row(FuseTop *top, const TopRow *candidate)
{
	MemoryContext caller = MemoryContextSwitchTo(top->context);
	TopRow *row = memcpy(palloc(row_size(top)), candidate, row_size(top));

	for (int i = 0; i < top->nkeys; i++)
	{
		if (!row->keys[i].isnull && !top->keys[i].attr->attbyval)
			row->keys[i].value = datumCopy(row->keys[i].value, false, top->keys[i].attr->attlen);
	}
	MemoryContextSwitchTo(caller);
	return PointerGetDatum(row);
}

static void
free_row(FuseTop *top, TopRow *row)
{
	for (int i = 0; i < top->nkeys; i++)
	{
		if (!row->keys[i].isnull && !top->keys[i].attr->attbyval)
			pfree(DatumGetPointer(row->keys[i].value));
	}
	pfree(row);
}

/* Puts a candidate in the heap, if it is among the best N.  Returns whether it is. */
static bool
admit(FuseTop *top, const TopRow *candidate)
{
	Datum worst;

	if (top->heap->bh_size < top->bound)
	{
		binaryheap_add_unordered(top->heap, copy_row(top, candidate));
		if (top->heap->bh_size == top->bound)
			binaryheap_build(top->heap);
		return true;
	}
	worst = binaryheap_first(top->heap);
	if (compare_rows(PointerGetDatum(candidate), worst, top) >= 0)
		return false;
	binaryheap_replace_first(top->heap, copy_row(top, candidate));
	free_row(top, (TopRow *) DatumGetPointer(worst));
	return true;
}

/* ---- Passes ---- */

/* Compiles the keys and the checks, in the query's context. */
static void
prepare(FuseTop *top)
{
	PlanState *parent = top->node;
	MemoryContext query = parent->state->es_query_cxt;
	MemoryContext caller = MemoryContextSwitchTo(query);
	Sort *sort = (Sort *) top->sort->ss.ps.plan;
	TupleDesc desc = ExecTypeFromExprList(top->key_exprs);

	top->nkeys = sort->numCols;
	top->keys = palloc0(top->nkeys * sizeof(TopKey));
	for (int i = 0; i < top->nkeys; i++)
	{
		TopKey *key = &top->keys[i];

		key->expression = fuse_expression_compile(list_nth(top->key_exprs, i), parent);
		key->attr = TupleDescAttr(desc, i);
		key->order.ssup_cxt = query;
		key->order.ssup_collation = sort->collations[i];
		key->order.ssup_nulls_first = sort->nullsFirst[i];
		PrepareSortSupportFromOrderingOp(sort->sortOperators[i], &key->order);
	}
	top->checks = fuse_expressions_compile(top->fallible, parent);

	top->context = AllocSetContextCreate(query, "fuse top-N", ALLOCSET_SMALL_SIZES);
	top->temporary = AllocSetContextCreate(query, "fuse top-N values", ALLOCSET_START_SMALL_SIZES);
	top->threshold.context =
		AllocSetContextCreate(query, "fuse top-N threshold", ALLOCSET_SMALL_SIZES);
	MemoryContextSwitchTo(caller);
}

/* The most that the heap may take. */
static Size
memory_limit(void)
{
	return Min((Size) work_mem * 1024, MaxAllocSize);
}

bool
fuse_top_begin(FuseTop *top)
{
	top->bound = 0;
	if (!top->sort->bounded || top->sort->bound <= 0 ||
		top->sort->bound > memory_limit() / (row_size(top) + ROW_OVERHEAD))
		return false;

	if (top->keys == NULL)
		prepare(top);
	for (int i = 0; i < top->nkeys; i++)
		fuse_expression_reset(top->keys[i].expression);
	fuse_expressions_reset(top->checks);
	top->bound = top->sort->bound;
	top->shared = NULL;
	clear_heap(top);
	fuse_threshold_reset(top);
	return true;
}

/* ---- Batches ---- */

void
fuse_top_narrow(FuseTop *top, FuseBatch *batch)
{
	Assert(top->may_skip);
	if (top->threshold.known && batch->selection.count > 0)
		fuse_threshold_select(
			top, fuse_expression_evaluate(top->keys[0].expression, batch, &batch->selection),
			&batch->selection);
}

static inline TopRow *
row_at(const FuseTop *top, char *rows, int i)
{
	return (TopRow *) (rows + i * row_size(top));
}

/* Makes the TopRows of a chunk. */
static char *
make_rows(FuseTop *top, const FuseVector *vectors, const FuseSelection *chunk, int64 first_tag)
{
	char *rows = palloc(chunk->count * row_size(top));
	Datum values[CHUNK_ROWS];
	bool isnull[CHUNK_ROWS];

	for (int key = 0; key < top->nkeys; key++)
	{
		fuse_column_datums(top->keys[key].attr, &vectors[key], chunk, values, isnull);
		for (int i = 0; i < chunk->count; i++)
			row_at(top, rows, i)->keys[key] = (NullableDatum){values[i], isnull[i]};
	}
	for (int i = 0; i < chunk->count; i++)
		row_at(top, rows, i)->tag = first_tag + chunk->rows[i];
	return rows;
}

/*
 * Whether the last selected row beats the first: rows that keep improving are best taken backward.
 */
static bool
ends_better(FuseTop *top, const FuseVector *vectors, const FuseSelection *selection)
{
	MemoryContext caller = MemoryContextSwitchTo(top->temporary);
	FuseSelection ends;
	char *rows;
	int order;

	ends.count = 2;
	ends.rows[0] = selection->rows[0];
	ends.rows[1] = selection->rows[selection->count - 1];
	rows = make_rows(top, vectors, &ends, 0);
	order = compare_rows(PointerGetDatum(row_at(top, rows, 1)), PointerGetDatum(rows), top);
	MemoryContextSwitchTo(caller);
	return order < 0;
}

/* Offers a chunk to the heap, flags the rows that get in, and tightens the threshold. */
static void
offer_chunk(FuseTop *top, const FuseVector *vectors, const FuseSelection *chunk, int64 first_tag,
			bool backward, uint8 *admitted)
{
	MemoryContext caller = MemoryContextSwitchTo(top->temporary);
	char *rows = make_rows(top, vectors, chunk, first_tag);

	for (int n = 0; n < chunk->count; n++)
	{
		int i = backward ? chunk->count - 1 - n : n;

		CHECK_FOR_INTERRUPTS();
		admitted[chunk->rows[i]] = admit(top, row_at(top, rows, i));
	}
	if (top->heap->bh_size == top->bound)
	{
		const TopRow *worst = (TopRow *) DatumGetPointer(binaryheap_first(top->heap));

		fuse_threshold_tighten(top, worst->keys[0].value, worst->keys[0].isnull);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(top->temporary);
}

bool
fuse_top_offer(FuseTop *top, FuseBatch *batch, int64 first_tag)
{
	FuseSelection *selection = &batch->selection;
	uint8 admitted[FUSE_BATCH_ROWS];
	FuseSelection chunk;
	FuseVector first;
	FuseVector *vectors;
	bool backward;
	ListCell *cell;

	if (selection->count == 0)
		return true;
	foreach(cell, top->checks)
		fuse_expression_evaluate(lfirst(cell), batch, selection);
	first = *fuse_expression_evaluate(top->keys[0].expression, batch, selection);
	fuse_threshold_select(top, &first, selection);
	if (selection->count == 0)
		return true;

	vectors = palloc(top->nkeys * sizeof(FuseVector));
	vectors[0] = first;
	for (int i = 1; i < top->nkeys; i++)
		vectors[i] = *fuse_expression_evaluate(top->keys[i].expression, batch, selection);

	memset(admitted, 0, batch->count);
	backward = selection->count > CHUNK_ROWS && ends_better(top, vectors, selection);
	for (int done = 0; done < selection->count; done += CHUNK_ROWS)
	{
		int count = Min(selection->count - done, CHUNK_ROWS);

		fuse_selection_slice(&chunk, selection, backward ? selection->count - done - count : done,
							 count);
		if (done > 0)
			fuse_threshold_select(top, &first, &chunk);
		if (chunk.count > 0)
			offer_chunk(top, vectors, &chunk, first_tag, backward, admitted);
	}
	fuse_selection_keep_flagged(selection, admitted, true);
	pfree(vectors);
	return MemoryContextMemAllocated(top->context, false) <= memory_limit();
}

/*
 * If the heap outgrows work_mem it is emptied.  The threshold still holds: the Sort has those rows.
 */
void
fuse_top_filter(FuseTop *top, FuseBatch *batch)
{
	if (!fuse_top_offer(top, batch, 0))
		clear_heap(top);
}

static int
compare_tags(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

int64 *
fuse_top_take(FuseTop *top, int *count)
{
	int64 *tags = palloc(top->heap->bh_size * sizeof(int64));

	*count = top->heap->bh_size;
	for (int i = 0; i < *count; i++)
		tags[i] = ((TopRow *) DatumGetPointer(top->heap->bh_nodes[i]))->tag;
	qsort(tags, *count, sizeof(int64), compare_tags);
	clear_heap(top);
	return tags;
}
