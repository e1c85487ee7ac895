/*
 * join_filters.c
 *		A scan learns, as it goes, which of its joins' filters drop the most.
 *
 * The first test of a batch decodes a column for all rows, and later ones only for those that are left.
 * So every few batches we sort the filters by the share of rows that they have lately kept.  Those that
 * keep few go ahead of the scan's own quals, which they can't make fail.  One that keeps nearly all rests
 * for a while, since its join will test the rows anyway.
 */
#include "postgres.h"

#include "executor/scan/join_filters.h"

#define ROUND_BATCHES 8
#define REST_ROUNDS 8

#define EARLY_SHARE 0.25
#define RESTING_SHARE 0.85

typedef struct Entry
{
	FuseKeyFilter *filter;
	double tested; /* rows, those of earlier rounds counting less and less */
	double kept;
	int resting; /* rounds */
} Entry;

struct FuseJoinFilters
{
	int count;
	int early; /* how many of them go first */
	int batches;
	Entry entries[FLEXIBLE_ARRAY_MEMBER];
};

FuseJoinFilters *
fuse_join_filters_create(List *keys, MemoryContext context)
{
	FuseJoinFilters *filters = NULL;
	ListCell *cell;

	foreach(cell, keys)
	{
		if (!fuse_key_filter_is_active(lfirst(cell)))
			continue;
		if (filters == NULL)
			filters = MemoryContextAllocZero(context, offsetof(FuseJoinFilters, entries) +
														  list_length(keys) * sizeof(Entry));
		filters->entries[filters->count++] = (Entry){lfirst(cell), .tested = 2, .kept = 1};
	}
	return filters;
}

static double
kept_share(const Entry *entry)
{
	return entry->kept / entry->tested;
}

static int
compare_entries(const void *a, const void *b)
{
	return (kept_share(a) > kept_share(b)) - (kept_share(a) < kept_share(b));
}

static void
end_round(FuseJoinFilters *filters)
{
	qsort(filters->entries, filters->count, sizeof(Entry), compare_entries);
	filters->early = 0;
	for (Entry *entry = filters->entries; entry < filters->entries + filters->count; entry++)
	{
		filters->early += kept_share(entry) < EARLY_SHARE;
		if (entry->resting > 0)
			entry->resting--;
		else if (kept_share(entry) > RESTING_SHARE)
			entry->resting = REST_ROUNDS;
		if (entry->tested > FUSE_BATCH_ROWS / 8.0)
		{
			entry->tested *= 0.75;
			entry->kept *= 0.75;
		}
	}
}

static int
apply(Entry *entry, const Entry *end, FuseBatch *batch)
{
	int before = batch->selection.count;

	for (; entry < end && batch->selection.count > 0; entry++)
	{
		if (entry->resting > 0)
			continue;
		entry->tested += batch->selection.count;
		fuse_key_filter_apply(entry->filter, batch);
		entry->kept += batch->selection.count;
	}
	return before - batch->selection.count;
}

int
fuse_join_filters_apply_early(FuseJoinFilters *filters, FuseBatch *batch)
{
	if (++filters->batches % ROUND_BATCHES == 0)
		end_round(filters);
	return apply(filters->entries, filters->entries + filters->early, batch);
}

int
fuse_join_filters_apply_late(FuseJoinFilters *filters, FuseBatch *batch)
{
	return apply(filters->entries + filters->early, filters->entries + filters->count, batch);
}
