/*
 * fold.c
 *		Retires entries, and moves the journal's items into rows and packs.
 *
 * An item can't be changed, so to retire one entry of the journal means to fold all that the
 * retirer sees there.  Compaction retires nearly all of them anyway.  Those go into packs, and so
 * do the commits.  An entry that stays live becomes a row, under its own name, since a search for
 * live entries does not look in packs.
 *
 * A small segment that is a row goes into a pack too when it is retired.  Vacuum then has only the
 * segments to go through that name stored blocks.
 */
#include "postgres.h"

#include "catalog/journal/journal.h"
#include "catalog/journal/pack.h"
#include "catalog/manifest/commit_store.h"
#include "catalog/manifest/entry_row.h"
#include "catalog/manifest/fold.h"
#include "catalog/schema.h"

#define MAX_PACKED_BYTES (BLCKSZ / 2)

struct FuseRetirement
{
	FusePack model;
	Snapshot snapshot;
	FusePackWriter rows;
	StringInfoData places; /* of the journal's entries that it has retired */
};

/* A fold in progress. */
typedef struct Fold
{
	FuseStorageId storage;
	const FuseRingPlace *retired; /* the places that are yet to come, ascending */
	const FuseRingPlace *end;
	FusePackWriter entries[FUSE_MANIFEST_DELETIONS + 1];
	FusePackWriter moved;
	List *commits;
	bool took_any;
} Fold;

static void
begin_writer(FusePackWriter *writer, FusePack model, char kind, bool journaled)
{
	model.kind = kind;
	model.journaled = journaled;
	fuse_pack_writer_begin(writer, model);
}

FuseRetirement *
fuse_retirement_begin(FuseStorageId storage, Snapshot snapshot, FuseCause cause, CommandId cid)
{
	FuseRetirement *retirement = palloc(sizeof(FuseRetirement));

	Assert(cause == FUSE_CAUSE_COMPACTION || cause == FUSE_CAUSE_TRUNCATE);
	*retirement =
		(FuseRetirement){{storage, .retired_cid = cid, .retired_by = (char) cause}, snapshot};
	begin_writer(&retirement->rows, retirement->model, FUSE_ITEM_SEGMENT, false);
	initStringInfo(&retirement->places);
	return retirement;
}

static void
pack_row(FuseRetirement *retirement, const FuseEntry *entry)
{
	bytea *payload = fuse_manifest_take(entry);
	StringInfoData bytes;
	FuseItem item;

	initStringInfo(&bytes);
	fuse_item_put_entry(&bytes, entry->manifest, entry, payload);
	item = fuse_item_open(0, bytes.data, bytes.len);
	fuse_pack_writer_add(&retirement->rows, &item);
	pfree(bytes.data);
	pfree(payload);
}

void
fuse_retire(FuseRetirement *retirement, const FuseEntry *entry, bool is_inline)
{
	if (entry->place != 0)
		appendBinaryStringInfo(&retirement->places, (const char *) &entry->place,
							   sizeof(FuseRingPlace));
	else if (is_inline && entry->added_by == FUSE_CAUSE_WRITE &&
			 entry->bytes_compressed <= MAX_PACKED_BYTES && entry->added != fuse_current_xid() &&
			 fuse_catalog_exists(FUSE_PACK))
		pack_row(retirement, entry);
	else
		fuse_manifest_retire(entry, retirement->model.retired_by, retirement->model.retired_cid);
}

bool
fuse_retirement_folds(const FuseRetirement *retirement)
{
	return retirement->places.len > 0;
}

static bool
take_item(FuseItem *item, void *arg)
{
	Fold *fold = arg;
	FuseEntry entry;

	fold->took_any = true;
	if (item->kind == FUSE_ITEM_COMMIT)
	{
		/* The journal's own may be gone by the time that they are sorted. */
		fold->commits = lappend(fold->commits, fuse_item_copy(item));
		return true;
	}

	fuse_item_get_entry(item, fold->storage, &entry);
	if (fold->retired < fold->end && *fold->retired == item->place)
	{
		fold->retired++;
		fuse_pack_writer_add(&fold->entries[entry.manifest], item);
	}
	else
	{
		bytea *payload = fuse_item_get_payload(item);

		entry.folded = true;
		fuse_entry_row_insert(entry.manifest, &entry, payload);
		fuse_pack_writer_add(&fold->moved, item);
		pfree(payload);
	}
	return true;
}

static int
compare_places(const void *a, const void *b)
{
	FuseRingPlace x = *(const FuseRingPlace *) a;
	FuseRingPlace y = *(const FuseRingPlace *) b;

	return (x > y) - (x < y);
}

static int
compare_times(const ListCell *a, const ListCell *b)
{
	int64 x = ((const FuseItem *) lfirst(a))->low;
	int64 y = ((const FuseItem *) lfirst(b))->low;

	return (x > y) - (x < y);
}

static bool
note_last_time(const FusePack *pack, FusePackRow *row, void *time)
{
	*(int64 *) time = pack->high;
	return false;
}

/*
 * No two packs may share a time.  So a commit that was in flight at the last fold may become a row.
 */
static void
pack_commits(Fold *fold, const FuseRetirement *retirement)
{
	FuseItemQuery latest = {FUSE_ITEM_COMMIT, 0, PG_INT64_MAX, .backward = true};
	int64 packed = -1;
	FusePackWriter writer;
	ListCell *cell;

	fuse_packs_search(fold->storage, retirement->snapshot, &latest, note_last_time, &packed);
	list_sort(fold->commits, compare_times);
	begin_writer(&writer, retirement->model, FUSE_ITEM_COMMIT, true);
	foreach(cell, fold->commits)
	{
		const FuseItem *item = lfirst(cell);

		if (item->low <= packed)
			fuse_commit_row_insert(fuse_item_get_commit(item, fold->storage));
		fuse_pack_writer_add(item->low <= packed ? &fold->moved : &writer, item);
	}
	fuse_pack_writer_end(&writer);
	list_free_deep(fold->commits);
}

static bool
fold_journal(const FuseRetirement *retirement)
{
	FuseRingPlace *places = (FuseRingPlace *) retirement->places.data;
	Size count = retirement->places.len / sizeof(FuseRingPlace);
	Fold fold = {retirement->model.storage, places, places + count};

	qsort(places, count, sizeof(FuseRingPlace), compare_places);
	for (FuseManifest manifest = 0; manifest <= FUSE_MANIFEST_DELETIONS; manifest++)
		begin_writer(&fold.entries[manifest], retirement->model, FUSE_ITEM_KIND(manifest), true);
	begin_writer(&fold.moved, retirement->model, FUSE_PACK_MOVED, true);

	if (!fuse_journal_fold(fold.storage, retirement->snapshot, take_item, &fold) && count > 0)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not serialize access due to concurrent compaction")));
	if (fold.retired != fold.end)
		elog(ERROR, "a retired entry is not in the journal");
	fuse_manifest_note_altered();

	pack_commits(&fold, retirement);
	for (FuseManifest manifest = 0; manifest <= FUSE_MANIFEST_DELETIONS; manifest++)
		fuse_pack_writer_end(&fold.entries[manifest]);
	fuse_pack_writer_end(&fold.moved);
	return fold.took_any;
}

bool
fuse_retirement_end(FuseRetirement *retirement, bool folds)
{
	fuse_pack_writer_end(&retirement->rows);
	return (fuse_retirement_folds(retirement) || (folds && fuse_catalog_exists(FUSE_PACK))) &&
		   fold_journal(retirement);
}
