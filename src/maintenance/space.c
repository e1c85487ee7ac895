/*
 * space.c
 *		Which blocks of a table's file are in use, and freeing the others.
 *
 * A block is in use while its writer runs, or a segment names it.  That one rule reclaims expired
 * history and aborted or crashed writes alike, and needs no record of what is left to do.
 */
#include "postgres.h"

#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/history.h"
#include "maintenance/space.h"
#include "table/fetch.h"
#include "table/segment.h"
#include "table/table.h"

typedef enum BlockUse
{
	UNUSED,
	HISTORY,
	LIVE
} BlockUse;

typedef struct Survey
{
	FuseStorageId storage;
	FuseStoredBlock *blocks; /* by slot */
	uint32 count;
	BlockUse *uses;
	int64 inline_bytes[LIVE + 1];
	MemoryContext scratch;
} Survey;

static bool
visit_segment(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	Survey *survey = arg;
	BlockUse use = entry->retired != 0 ? HISTORY : LIVE;
	MemoryContext caller = MemoryContextSwitchTo(survey->scratch);
	FuseSegment *segment = fuse_segment_decode(entry, fuse_entry_payload(row));

	for (int i = 0; i < entry->block_count; i++)
	{
		const FuseAddress *address = &segment->blocks[i].address;

		if (segment->blocks[i].format == FUSE_BLOCK_INLINE)
			survey->inline_bytes[use] += fuse_block_size(&segment->blocks[i]);
		else if (address->store == FUSE_STORE_PAGES && address->storage == survey->storage &&
				 address->slot < survey->count && survey->blocks[address->slot].id == address->id)
			survey->uses[address->slot] = Max(survey->uses[address->slot], use);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(survey->scratch);
	return true;
}

/*
 * Finds each block's use according to the manifest rows that a snapshot sees (NULL: that any may
 * see).  "ended", which is no newer, sees the writers whose segments are sure to be among those.
 */
static Survey
take_survey(Relation rel, Snapshot snapshot, const FusePoint *ended)
{
	Survey survey = {fuse_table_storage(rel)};

	if (survey.storage == 0)
		return survey;

	survey.blocks = fuse_store_list(rel, &survey.count);
	survey.uses = palloc0(survey.count * sizeof(BlockUse));
	survey.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse block survey", ALLOCSET_DEFAULT_SIZES);
	fuse_manifest_all(FUSE_MANIFEST_SEGMENTS, survey.storage, snapshot, visit_segment, &survey);
	MemoryContextDelete(survey.scratch);

	for (uint32 slot = 0; slot < survey.count; slot++)
	{
		if (survey.uses[slot] == UNUSED && survey.blocks[slot].id != 0 &&
			fuse_point_limit(ended, survey.blocks[slot].writer) != InvalidCommandId)
			survey.uses[slot] = LIVE;
	}
	return survey;
}

static Survey
survey_present(Relation rel)
{
	Snapshot snapshot = RegisterSnapshot(GetCatalogSnapshot(InvalidOid));
	Survey survey = take_survey(rel, snapshot, fuse_point_from_snapshot(snapshot));

	UnregisterSnapshot(snapshot);
	return survey;
}

static int64
bytes_in_use(const Survey *survey, BlockUse use)
{
	int64 bytes = 0;

	for (uint32 slot = 0; slot < survey->count; slot++)
		bytes += survey->uses[slot] == use ? survey->blocks[slot].bytes : 0;
	return bytes;
}

void
fuse_count_unused_blocks(Relation rel, FuseVacuumReport *report)
{
	Survey survey = survey_present(rel);

	report->bytes += bytes_in_use(&survey, UNUSED);
	for (uint32 slot = 0; slot < survey.count; slot++)
		report->blocks += survey.uses[slot] == UNUSED && survey.blocks[slot].id != 0;
}

int
fuse_free_unused_blocks(Relation rel)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse free blocks", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Survey survey = take_survey(rel, NULL, fuse_point_make(fuse_horizon(rel), NULL, 0, 0, 0));
	int count = 0;

	/* Our xmin keeps the old rows of a compaction that commits while we look. */
	Assert(ActiveSnapshotSet());

	for (uint32 slot = 0; slot < survey.count; slot++)
	{
		if (survey.uses[slot] == UNUSED && survey.blocks[slot].id != 0)
			survey.blocks[count++] = survey.blocks[slot];
	}
	if (count > 0)
		fuse_store_free(rel, survey.blocks, count);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return count;
}

FuseTableSpace
fuse_table_space(Relation rel)
{
	Survey survey = survey_present(rel);
	int64 live = bytes_in_use(&survey, LIVE);
	int64 history = bytes_in_use(&survey, HISTORY);

	if (survey.storage == 0)
		return (FuseTableSpace){.oldest = DT_NOEND};
	return (FuseTableSpace){.live_bytes = live + survey.inline_bytes[LIVE],
							.history_bytes = history + survey.inline_bytes[HISTORY],
							.free_bytes = Max(fuse_store_capacity(rel) - live - history, 0),
							.oldest = fuse_history_start(survey.storage)};
}
