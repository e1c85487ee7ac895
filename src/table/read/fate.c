/*
 * fate.c
 *		Remembers who wrote and who deleted the row versions that this backend has met.
 *
 * An index keeps the dead versions of a row for as long as any snapshot is old, and each lookup of the
 * key goes through them all.  Heap finds the verdict in the tuple.  We would search the manifests for
 * each, were it not for this table.  A position is written once and deleted once, so what is noted
 * here holds for every snapshot, and nothing ever has to be checked again.
 *
 * Under a snapshot that is minutes old, a few hot rows have more versions than the table can hold.
 * And an index keeps even dead versions while they share a posting list with a live one.  So those
 * that are met when they are old or dead go into bitmaps of their range, which take no time to look
 * at.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "table/block/cache.h"
#include "table/read/fate.h"

/*
 * A range can have thousands of entries with few marks, and a search visits all that span its
 * position.  So we take in their other marks too.  A range has room for only 64 larger entries.
 */
#define FEW_MARKS 256

typedef struct FateKey
{
	FuseStorageId storage;
	FusePosition position;
} FateKey;

typedef struct KnownFate
{
	FateKey key;
	FuseFate fate;
	char status;
} KnownFate;

#define SH_PREFIX fates
#define SH_ELEMENT_TYPE KnownFate
#define SH_KEY_TYPE FateKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) murmurhash32((uint32) ((key).storage + (key).position))
#define SH_EQUAL(table, a, b) ((a).position == (b).position && (a).storage == (b).storage)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static fates_hash *fates;
static bool has_own; /* some are of the current transaction */

static HTAB *old_versions;
static FuseOldVersions *latest_old; /* an index returns a key's versions in order */

/* They take up to a quarter of fuse.block_cache_size.  Most lookups fail, so half stays empty. */
static uint32
capacity(void)
{
	return pg_prevpower2_size_t((Size) fuse_cache_size_kb * 1024 / 4 / sizeof(KnownFate)) / 2;
}

static Size
old_versions_bytes(void)
{
	return old_versions != NULL ? hash_get_num_entries(old_versions) * sizeof(FuseOldVersions) : 0;
}

Size
fuse_fates_bytes(void)
{
	return (fates != NULL ? fates->size * sizeof(KnownFate) : 0) + old_versions_bytes();
}

static void
forget_table(void)
{
	if (fates != NULL)
		MemoryContextDelete(fates->ctx);
	fates = NULL;
	has_own = false;
}

static void
forget_old_versions(void)
{
	hash_destroy(old_versions);
	old_versions = NULL;
	latest_old = NULL;
}

void
fuse_fates_forget(void)
{
	forget_table();
	forget_old_versions();
}

static FuseOldVersions *
find_old_versions(FuseStorageId storage, int64 range)
{
	FuseOldVersions *found = latest_old;

	if (old_versions != NULL &&
		(found == NULL || found->storage != storage || found->range != range))
		found = hash_search(old_versions, &(FateKey){storage, range}, HASH_FIND, NULL);
	return found != NULL ? latest_old = found : NULL;
}

const FuseOldVersions *
fuse_old_versions_at(FuseStorageId storage, FusePosition position)
{
	return find_old_versions(storage, FUSE_RANGE_OF(position));
}

/* They take up to a sixteenth of fuse.block_cache_size. */
void
fuse_old_versions_add(FuseStorageId storage, FusePosition position, FuseXid deleter)
{
	FateKey key = {storage, FUSE_RANGE_OF(position)};
	FuseOldVersions *old = find_old_versions(storage, key.position);

	if (old == NULL)
	{
		HASHCTL control = {.keysize = sizeof(FateKey), .entrysize = sizeof(FuseOldVersions)};

		if (old_versions_bytes() > (Size) fuse_cache_size_kb * 1024 / 16)
			forget_old_versions();
		if (old_versions == NULL)
			old_versions = hash_create("fuse old versions", 1, &control, HASH_ELEM | HASH_BLOBS);
		old = hash_search(old_versions, &key, HASH_ENTER, NULL);
		*old = (FuseOldVersions){storage, key.position, .first = PG_UINT64_MAX};
	}
	fuse_range_set(deleter != 0 ? &old->deleted : &old->dead, FUSE_RANGE_OFFSET(position));
	if (deleter == 0)
		return;
	old->first = Min(old->first, deleter);
	old->last = Max(old->last, deleter);
}

static FuseFate *
enter_fate(FuseStorageId storage, FusePosition position, FuseXid xid)
{
	KnownFate *known;
	bool found;

	if (fates != NULL && fates->members >= capacity())
		forget_table();
	if (fates == NULL)
		fates = fates_create(
			AllocSetContextCreate(TopMemoryContext, "fuse fates", ALLOCSET_SMALL_SIZES), 64, NULL);
	if (fates->members >= fates->size / 2)
		fates_grow(fates, fates->size * 2);
	has_own |= xid == fuse_current_xid();
	known = fates_insert(fates, (FateKey){storage, position}, &found);
	if (!found)
		known->fate = (FuseFate){0};
	return &known->fate;
}

const FuseFate *
fuse_fate_of(FuseStorageId storage, FusePosition position)
{
	KnownFate *known = fates != NULL ? fates_lookup(fates, (FateKey){storage, position}) : NULL;

	return known != NULL ? &known->fate : NULL;
}

void
fuse_fate_note_inserter(FuseStorageId storage, FusePosition position, FuseXid xid)
{
	enter_fate(storage, position, xid)->inserter = xid;
}

static void
note_mark(const FuseEntry *entry, const FuseDeletion *deletion, const FuseMark *mark)
{
	FuseFate *fate =
		enter_fate(entry->storage, FUSE_RANGE_START(deletion->range) + mark->offset, entry->added);

	*fate = (FuseFate){fate->inserter, entry->added, entry->added_by == FUSE_CAUSE_COMPACTION,
					   deletion->mode, *mark};
}

void
fuse_fate_note_deletion(const FuseEntry *entry, const FuseDeletion *deletion, FusePosition position)
{
	const FuseMark *mark = fuse_deletion_find(deletion, position);
	const FuseFate *first =
		fuse_fate_of(entry->storage, FUSE_RANGE_START(deletion->range) + deletion->marks[0].offset);

	Assert(FUSE_CLAIM_DELETES(deletion->mode) && !TransactionIdIsValid(entry->in_flight));

	/* Marks that nobody has asked for must not crowd out those that were. */
	if (deletion->count <= FEW_MARKS && (first == NULL || first->deleter == 0) &&
		(fates == NULL || fates->members < capacity() / 4 * 3))
	{
		for (int i = 0; i < deletion->count; i++)
			note_mark(entry, deletion, &deletion->marks[i]);
	}
	else if (mark != NULL)
		note_mark(entry, deletion, mark);
}

void
fuse_fates_forget_own(void)
{
	if (has_own)
		forget_table();
}
