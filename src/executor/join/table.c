/*
 * table.c
 *		A join table indexes stored rows by the words of their keys.
 *
 * Rows are linked from the last to the first, so that each chain is in the order in which they came.  A
 * row with a NULL key is in no chain; only a join that returns unmatched build rows stores it at all.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "executor/join/table.h"

FuseJoinTable *
fuse_join_table_create(TupleDesc desc, FuseJoinKeys *keys, bool wants_marks)
{
	FuseJoinTable *table = palloc0(sizeof(FuseJoinTable));

	table->rows = fuse_row_reader_create(desc);
	table->ranges = palloc(keys->count * sizeof(FuseKeyRange));
	table->keys = keys;
	table->wants_marks = wants_marks;
	table->context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse join index", ALLOCSET_SMALL_SIZES);
	return table;
}

void
fuse_join_table_clear(FuseJoinTable *table)
{
	MemoryContextReset(table->context);
	table->count = 0;
	table->has_chains = false;
	table->marks = NULL;
}

static uint32
mark_words(const FuseJoinTable *table)
{
	return table->wants_marks ? table->count / 32 + 1 : 0;
}

Size
fuse_join_table_plan(FuseJoinTable *table, uint32 count, Size spare_memory)
{
	FuseKeyRange range;

	table->count = count;
	table->is_exact = fuse_key_ranges_combine(table->ranges, table->keys, &range) &&
					  range.least <= range.greatest;
	fuse_join_index_plan(&table->index, count, table->is_exact ? &range : NULL, spare_memory);
	return table->index.size + MAXALIGN(mark_words(table) * sizeof(pg_atomic_uint32));
}

void
fuse_join_table_open(FuseJoinTable *table, char *address)
{
	MemoryContext caller = MemoryContextSwitchTo(table->context);

	fuse_join_index_open(&table->index, address);
	table->marks = table->wants_marks ? (pg_atomic_uint32 *) (address + table->index.size) : NULL;
	MemoryContextSwitchTo(caller);
}

void
fuse_join_table_unmark(FuseJoinTable *table)
{
	for (uint32 i = 0; table->marks != NULL && i < mark_words(table); i++)
		pg_atomic_init_u32(&table->marks[i], 0);
}

void
fuse_join_table_prepare(FuseJoinTable *table, uint32 first, uint32 end)
{
	if (first == end)
		return;
	fuse_join_index_clear(&table->index, first, end);
	if (first == 0)
		fuse_join_table_unmark(table);
}

static const FuseVector *
make_words(const FuseJoinTable *table, FuseJoinKeys *keys, FuseBatch *batch,
		   FuseSelection *selection)
{
	return table->is_exact ? fuse_join_keys_number(keys, table->ranges, batch, selection)
						   : fuse_join_keys_hash(keys, batch, selection);
}

/* The words of a batch of stored rows, whose selection is narrowed to those that have one. */
static const FuseVector *
stored_words(FuseJoinTable *table, FuseBatch *batch)
{
	CHECK_FOR_INTERRUPTS();
	fuse_join_keys_drop_nulls(table->keys, batch, &batch->selection);
	return make_words(table, table->keys, batch, &batch->selection);
}

void
fuse_join_table_index(FuseJoinTable *table, uint32 first, uint32 end, bool is_shared)
{
	FuseJoinIndex *index = &table->index;

	if (index->kind == FUSE_INDEX_RANKED)
	{
		for (uint32 row = 0; row < table->count; row += FUSE_BATCH_ROWS)
		{
			FuseBatch *batch = fuse_row_reader_slice(table->rows, row, table->count);

			fuse_join_index_note(index, stored_words(table, batch), &batch->selection);
		}
		fuse_join_index_rank(index);
	}
	while (end > first)
	{
		uint32 start = end - Min(end - first, FUSE_BATCH_ROWS);
		FuseBatch *batch = fuse_row_reader_slice(table->rows, start, end);

		table->has_chains |= fuse_join_index_link(index, start, stored_words(table, batch),
												  &batch->selection, is_shared);
		end = start;
	}
}

Size
fuse_join_table_build(FuseJoinTable *table, const FuseRowSet *set, Size spare_memory)
{
	Size size;

	fuse_join_table_clear(table);
	fuse_row_reader_open(table->rows, set);
	if (set->count == 0)
		return 0;
	size = fuse_join_table_plan(table, set->count, spare_memory);
	fuse_join_table_open(table, fuse_region_allocate(table->context, size).data);
	fuse_join_table_prepare(table, 0, set->count);
	fuse_join_table_index(table, 0, set->count, false);
	return size;
}

void
fuse_join_table_find(FuseJoinTable *table, FuseJoinKeys *keys, FuseBatch *batch,
					 FuseSelection *selection, uint32 *matches)
{
	if (table->count == 0)
		selection->count = 0;
	if (selection->count > 0)
		fuse_join_index_find(&table->index, make_words(table, keys, batch, selection), selection,
							 matches);
}
