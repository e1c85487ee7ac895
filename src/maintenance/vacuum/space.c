/*
 * space.c
 *		Accounts for a table's space, and removes the objects that it no longer uses.
 *
 * table/manifest/survey.c says which blocks are in use.  The objects that exist are those that a
 * listing finds in the ledger's directories.
 */
#include "postgres.h"

#include "nodes/value.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/iceberg.h"
#include "catalog/journal/pack.h"
#include "catalog/loan.h"
#include "catalog/manifest/history.h"
#include "maintenance/vacuum/space.h"
#include "maintenance/vacuum/twin.h"
#include "store/object/external.h"
#include "store/object/ledger.h"
#include "store/object/object.h"
#include "store/object/standby.h"
#include "table/manifest/segment.h"
#include "table/manifest/survey.h"
#include "table/table.h"

/* Surveys what a new snapshot sees, and sets *ended to that. */
static FuseBlockSurvey
survey_present(Relation rel, const FusePoint **ended)
{
	Snapshot snapshot = RegisterSnapshot(GetCatalogSnapshot(InvalidOid));
	FuseBlockSurvey survey;

	*ended = fuse_point_from_snapshot(snapshot);
	survey = fuse_survey_blocks(rel, snapshot, *ended);
	UnregisterSnapshot(snapshot);
	return survey;
}

static int64
bytes_in_use(const FuseBlockSurvey *survey, FuseBlockUse use)
{
	int64 bytes = 0;

	for (uint32 slot = 0; slot < survey->count; slot++)
		bytes += survey->uses[slot] == use ? survey->blocks[slot].bytes : 0;
	return bytes;
}

/* The bytes of the objects that have this use. */
static int64
object_bytes(const FuseBlockSurvey *survey, FuseBlockUse use)
{
	named_iterator iterator;
	const FuseNamedObject *object;
	int64 bytes = 0;

	named_start_iterate(survey->objects, &iterator);
	while ((object = named_iterate(survey->objects, &iterator)) != NULL)
		bytes += object->use == use ? object->address.size : 0;
	return bytes;
}

/*
 * Names the publications for Iceberg, and their blocks.  This must follow the survey of segments:
 * a publisher's snapshot keeps those only until its row is there.
 */
static void
name_published(FuseBlockSurvey *survey, Snapshot snapshot)
{
	ListCell *cell;
	bool found;

	foreach(cell, fuse_published_list(survey->storage, snapshot))
	{
		const FusePublished *published = lfirst(cell);

		named_insert(survey->objects, published->id, &found);
		for (int i = 0; i < published->nblocks; i++)
			named_insert(survey->objects, DatumGetUInt64(published->blocks[i]), &found);
	}
}

/* The FuseObjectInfos of our unnamed blocks and publications in a directory whose writers have ended. */
static List *
list_unused_objects(const FuseLedgerEntry *entry, FusePlace *directory,
					const FuseBlockSurvey *survey, const FusePoint *ended)
{
	List *unused = NIL;
	ListCell *cell;

	foreach(cell, list_concat(fuse_object_list(directory, FUSE_BLOCKS_PREFIX),
							  fuse_object_list(directory, FUSE_PUBLISHED_PREFIX)))
	{
		FuseObjectInfo *object = lfirst(cell);
		uint64 xid;
		uint64 id;

		if ((fuse_external_parse_name(object->name, &xid, &id) ||
			 fuse_published_parse_name(object->name, &xid, &id)) &&
			fuse_point_sees_whole(ended, xid) && named_lookup(survey->objects, id) == NULL &&
			fuse_object_is_ours(entry, xid, id))
			unused = lappend(unused, object);
	}
	return unused;
}

/* The FuseLedgerEntries of the directories from which the table's objects may be removed. */
static List *
own_directories(Relation rel)
{
	FuseStorageId storage = fuse_table_storage(rel);

	return storage != 0 ? fuse_ledger_list(storage) : NIL;
}

static FusePlace *
open_directory(Relation rel, const FuseLedgerEntry *entry)
{
	return fuse_place_open(entry->directory, rel->rd_rel->relowner);
}

/* Whether the table writes elsewhere now, and has nothing left in a directory. */
static bool
is_left(Relation rel, const FuseLedgerEntry *entry)
{
	FuseAddress next = {.storage = entry->storage,
						.uri = fuse_table_options(rel).storage_uri,
						.writer = fuse_writer_id()};

	return (next.uri == NULL || strcmp(entry->directory, fuse_external_directory(&next)) != 0) &&
		   fuse_directory_is_vacant(open_directory(rel, entry));
}

void
fuse_forget_left_directories(Relation rel)
{
	ListCell *cell;

	foreach(cell, own_directories(rel))
	{
		/* A writer that began under another storage_uri may have an object on its way there. */
		if (!is_left(rel, lfirst(cell)) || !ConditionalLockRelation(rel, ShareLock))
			continue;
		if (is_left(rel, lfirst(cell)))
			fuse_ledger_remove(lfirst(cell));
		UnlockRelation(rel, ShareLock);
	}
}

void
fuse_count_unused_blocks(Relation rel, FuseVacuumReport *report)
{
	const FusePoint *ended;
	FuseBlockSurvey survey = survey_present(rel, &ended);
	ListCell *directory;
	ListCell *cell;

	name_published(&survey, SnapshotSelf);
	foreach(directory, own_directories(rel))
	{
		FusePlace *place = open_directory(rel, lfirst(directory));

		foreach(cell, list_unused_objects(lfirst(directory), place, &survey, ended))
		{
			report->blocks++;
			report->bytes += ((FuseObjectInfo *) lfirst(cell))->size;
		}
	}

	report->bytes += bytes_in_use(&survey, FUSE_USE_NONE);
	for (uint32 slot = 0; slot < survey.count; slot++)
		report->blocks += survey.uses[slot] == FUSE_USE_NONE && survey.blocks[slot].id != 0;
}

int
fuse_remove_unused_objects(Relation rel, bool *spared)
{
	List *directories = own_directories(rel);
	const FusePoint *ended;
	ListCell *directory;
	ListCell *cell;
	FuseBlockSurvey survey;
	int count = 0;

	Assert(ActiveSnapshotSet());
	if (directories == NIL)
		return 0;
	ended = fuse_point_make(fuse_horizon(rel), NULL, 0, 0, 0);
	survey = fuse_survey_blocks(rel, NULL, ended);
	name_published(&survey, NULL);

	if (!fuse_secure_commits())
		return 0;
	foreach(directory, directories)
	{
		FusePlace *place = open_directory(rel, lfirst(directory));
		uint64 bound = fuse_unseen_twin_bound(lfirst(directory));

		foreach(cell, list_unused_objects(lfirst(directory), place, &survey, ended))
		{
			const char *name = ((FuseObjectInfo *) lfirst(cell))->name;

			if (fuse_unseen_twin_needs(bound, name))
			{
				*spared = true;
				continue;
			}
			fuse_object_remove(place, name);
			count++;
		}
	}
	return count;
}

List *
fuse_object_directories(Relation rel)
{
	const FusePoint *ended;
	FuseBlockSurvey survey = survey_present(rel, &ended);
	List *directories = NIL;
	named_iterator iterator;
	const FuseNamedObject *object;
	ListCell *cell;

	named_start_iterate(survey.objects, &iterator);
	while ((object = named_iterate(survey.objects, &iterator)) != NULL)
		directories =
			list_append_unique(directories, makeString(fuse_external_directory(&object->address)));
	foreach(cell, directories)
		lfirst(cell) = strVal(lfirst(cell));
	return directories;
}

/* Enters the ids of the blocks that a live segment has, and that the table wrote itself. */
static bool
name_own_blocks(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	FuseBlockSurvey *survey = arg;
	MemoryContext caller = MemoryContextSwitchTo(survey->scratch);
	FuseSegment *segment = fuse_segment_decode(entry, fuse_entry_payload(row));
	bool found;

	for (int i = 0; entry->retired == 0 && i < entry->block_count; i++)
	{
		if (segment->blocks[i].format == FUSE_BLOCK_PARQUET && !segment->blocks[i].inherited)
			named_insert(survey->objects, segment->blocks[i].address.id, &found);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(survey->scratch);
	return true;
}

List *
fuse_loans_of_former_blocks(Relation rel)
{
	FuseStorageId storage = fuse_table_storage(rel);
	FuseBlockSurvey survey = {.objects = named_create(CurrentMemoryContext, 16, NULL)};
	List *former = NIL;
	ListCell *cell;

	survey.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fuse block survey", ALLOCSET_DEFAULT_SIZES);
	fuse_manifest_all(FUSE_MANIFEST_SEGMENTS, storage, SnapshotSelf, name_own_blocks, &survey);
	MemoryContextDelete(survey.scratch);

	foreach(cell, fuse_loans_all())
	{
		FuseLoan *loan = lfirst(cell);

		if (loan->borrower != storage &&
			(loan->storage == storage ? named_lookup(survey.objects, loan->block) == NULL
									  : loan->held.storage == storage))
			former = lappend(former, loan);
	}
	return former;
}

static bool
add_journaled(const FuseEntry *entry, FuseEntryRow *row, void *bytes)
{
	*(int64 *) bytes += entry->bytes_compressed;
	return true;
}

static bool
add_packed(const FusePack *pack, FusePackRow *row, void *bytes)
{
	*(int64 *) bytes += pack->inline_bytes;
	return true;
}

FuseTableSpace
fuse_table_space(Relation rel)
{
	Snapshot snapshot = fuse_committed_snapshot();
	FuseBlockSurvey survey = fuse_survey_blocks(rel, snapshot, fuse_point_from_snapshot(snapshot));
	int64 live = bytes_in_use(&survey, FUSE_USE_LIVE);
	int64 history = bytes_in_use(&survey, FUSE_USE_HISTORY);

	fuse_manifest_items(FUSE_MANIFEST_SEGMENTS, survey.storage, snapshot, false, add_journaled,
						&survey.inline_bytes[FUSE_USE_LIVE]);
	fuse_packs_all(survey.storage, snapshot, FUSE_ITEM_SEGMENT, add_packed,
				   &survey.inline_bytes[FUSE_USE_HISTORY]);
	UnregisterSnapshot(snapshot);
	if (survey.storage == 0)
		return (FuseTableSpace){.oldest = DT_NOEND};
	return (FuseTableSpace){.live_bytes = live + object_bytes(&survey, FUSE_USE_LIVE) +
										  survey.inline_bytes[FUSE_USE_LIVE],
							.history_bytes = history + object_bytes(&survey, FUSE_USE_HISTORY) +
											 survey.inline_bytes[FUSE_USE_HISTORY],
							.free_bytes = Max(fuse_store_capacity(rel) - live - history, 0),
							.oldest = fuse_history_start(survey.storage)};
}
