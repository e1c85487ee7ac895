/*
 * build.c
 *		One process reads the whole build side of a join into a table, or spills it.
 *
 * Either way, its keys then go to the key sets, before the first probe row is asked for.
 */
#include "postgres.h"

#include "executor/join/build.h"
#include "executor/join/spill.h"
#include "miscadmin.h"
#include "vector/selection.h"

/* A key set may take this fraction of the limit. */
#define KEY_SET_SHARE 4

void
fuse_join_summary_clear(FuseJoin *join, BuildSummary *summary)
{
	summary->rows = 0;
	summary->has_null_key = false;
	fuse_key_ranges_clear(summary->ranges, join->build.keys.count);
}

FuseBatch *
fuse_join_next_build(FuseJoin *join)
{
	FuseBatch *batch = next_of_side(&join->build);
	FuseSelection keyed;

	if (batch == NULL)
		return NULL;
	fuse_selection_slice(&keyed, &batch->selection, 0, batch->selection.count);
	fuse_join_keys_drop_nulls(&join->build.keys, batch, &keyed);
	fuse_key_ranges_extend(join->summary->ranges, &join->build.keys, batch, &keyed);
	join->summary->has_null_key |= keyed.count < batch->selection.count;
	if (!KEEPS_BUILD(join))
		fuse_selection_slice(&batch->selection, &keyed, 0, keyed.count);
	join->summary->rows += batch->selection.count;
	return batch;
}

void
fuse_join_store(FuseJoin *join, FuseBatch *batch, Size limit)
{
	FuseSelection *selection = &batch->selection;

	if (join->spill == NULL)
	{
		int added = fuse_row_set_add(join->rows, batch, selection->rows, selection->count, limit,
									 FUSE_JOIN_INDEX_BYTES);

		if (added == selection->count)
			return;
		selection->count -= added;
		memmove(selection->rows, selection->rows + added, selection->count * sizeof(uint16));
		fuse_spill_begin(join);
	}
	fuse_spill_add(join, &join->build, batch);
}

/* Starts to fill the key sets, and returns the keys whose values they want. */
static Bitmapset *
begin_key_sets(FuseJoin *join)
{
	const BuildSummary *summary = join->summary;
	Bitmapset *wanted = NULL;

	for (int key = 0; key < join->build.keys.count; key++)
	{
		if (join->key_sets[key] != NULL &&
			fuse_key_set_begin(join->key_sets[key], summary->rows, summary->ranges[key].least,
							   summary->ranges[key].greatest, join->limit / KEY_SET_SHARE))
			wanted = bms_add_member(wanted, key);
	}
	return wanted;
}

/* The summary's ranges are those of the rows that have all their keys. */
static void
add_to_key_sets(FuseJoin *join, const Bitmapset *wanted, FuseBatch *batch)
{
	CHECK_FOR_INTERRUPTS();
	fuse_join_keys_drop_nulls(&join->build.keys, batch, &batch->selection);
	for (int key = -1; batch->selection.count > 0 && (key = bms_next_member(wanted, key)) >= 0;)
		fuse_key_set_add(join->key_sets[key], fuse_batch_column(batch, (AttrNumber) (key + 1)),
						 &batch->selection);
}

void
fuse_join_announce_table(FuseJoin *join)
{
	FuseJoinTable *table = join->table;
	Bitmapset *wanted = begin_key_sets(join);

	for (uint32 row = 0; wanted != NULL && row < table->count; row += FUSE_BATCH_ROWS)
		add_to_key_sets(join, wanted, fuse_row_reader_slice(table->rows, row, table->count));
	bms_free(wanted);
}

/* To read the build side once more costs less than to spill the probe rows that it rules out. */
void
fuse_join_spill_probe_side(FuseJoin *join)
{
	Bitmapset *wanted = begin_key_sets(join);
	FuseBatch *batch;

	while (wanted != NULL && (batch = fuse_spill_reread_build(join)) != NULL)
		add_to_key_sets(join, wanted, batch);
	bms_free(wanted);

	fuse_spill_begin_probe(join);
	while (!is_futile(join) && (batch = next_of_side(&join->probe)) != NULL)
		fuse_spill_add(join, &join->probe, batch);
	fuse_spill_end_side(join, &join->probe);
}

void
fuse_join_build(FuseJoin *join)
{
	FuseBatch *batch;

	fuse_join_summary_clear(join, join->summary);
	while ((batch = fuse_join_next_build(join)) != NULL)
		fuse_join_store(join, batch, join->limit);

	if (join->spill != NULL)
	{
		fuse_spill_end_side(join, &join->build);
		fuse_join_spill_probe_side(join);
		return;
	}
	memcpy(join->table->ranges, join->summary->ranges,
		   join->build.keys.count * sizeof(FuseKeyRange));
	index_rows(join, join->limit);
	fuse_join_announce_table(join);
}

void
fuse_join_unbuild(FuseJoin *join)
{
	fuse_spill_free(join);
	fuse_join_table_clear(join->table);
	fuse_row_set_release(join->rows);
	for (int key = 0; key < join->build.keys.count; key++)
	{
		if (join->key_sets[key] != NULL)
			fuse_key_set_clear(join->key_sets[key]);
	}
	join->is_built = false;
}
