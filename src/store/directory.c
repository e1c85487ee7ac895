/*
 * directory.c
 *		The block directory: which pages of the relation each block has.
 *
 * Manifests name a block by its slot here, not by its pages.  So VACUUM FULL can move blocks
 * without touching a manifest, and every block is on record from before its first page is written,
 * whatever becomes of its transaction.
 *
 * The relation extension lock serializes changes.  Buffer locks come after it, the metapage's
 * first.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "port/pg_bitutils.h"
#include "storage/lmgr.h"

#include "store/layout.h"

/* Which of the directory's extents holds a slot. */
static int
extent_of_slot(uint32 slot)
{
	return pg_leftmost_one_pos32(slot / FUSE_SLOTS_PER_PAGE + 1);
}

static BlockNumber
page_of_slot(const FuseMetapage *meta, uint32 slot)
{
	int extent = extent_of_slot(slot);

	return meta->directory[extent] + (slot / FUSE_SLOTS_PER_PAGE + 1 - (1U << extent));
}

static FuseDirectoryEntry *
entry_of_slot(Page page, uint32 slot)
{
	return (FuseDirectoryEntry *) PageGetContents(page) + slot % FUSE_SLOTS_PER_PAGE;
}

static void
read_entry(Relation rel, BlockNumber blkno, uint32 slot, FuseDirectoryEntry *entry)
{
	Buffer buffer = ReadBuffer(rel, blkno);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	*entry = *entry_of_slot(BufferGetPage(buffer), slot);
	UnlockReleaseBuffer(buffer);
}

bool
fuse_directory_get(Relation rel, uint32 slot, FuseDirectoryEntry *entry)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_SHARE);
	FuseMetapage *meta = fuse_metapage_of(BufferGetPage(buffer));
	BlockNumber blkno = slot < meta->slot_count ? page_of_slot(meta, slot) : InvalidBlockNumber;

	UnlockReleaseBuffer(buffer);
	if (blkno == InvalidBlockNumber)
		return false;
	read_entry(rel, blkno, slot, entry);
	return true;
}

/* Takes consecutive pages from the smallest gap that has them, or else from the end. */
static BlockNumber
take_pages(Relation rel, FuseMetapage *meta, BlockNumber count)
{
	FuseExtent *best = NULL;
	BlockNumber first;

	for (uint32 i = 0; i < meta->free_count; i++)
	{
		if (meta->free[i].count >= count && (best == NULL || meta->free[i].count < best->count))
			best = &meta->free[i];
	}

	if (best == NULL)
	{
		if (count > MaxBlockNumber - meta->end)
			ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
							errmsg("cannot extend table \"%s\" beyond %u pages",
								   RelationGetRelationName(rel), MaxBlockNumber)));
		meta->end += count;
		return meta->end - count;
	}

	first = best->first;
	best->first += count;
	best->count -= count;
	if (best->count == 0)
		*best = meta->free[--meta->free_count];
	return first;
}

/* The first unused slot, which may be one past the last. */
static uint32
find_free_slot(Relation rel, const FuseMetapage *meta)
{
	uint32 slot = meta->first_free_slot;

	for (; slot < meta->slot_count; slot++)
	{
		FuseDirectoryEntry entry;

		read_entry(rel, page_of_slot(meta, slot), slot, &entry);
		if (entry.id == 0)
			break;
	}
	return slot;
}

/*
 * Gives the entry its pages and writes it to a slot, in one WAL record with the metapage.  "meta"
 * is the caller's copy of that, taken under the extension lock.
 */
static void
place_entry(Relation rel, FuseMetapage *meta, uint32 slot, FuseDirectoryEntry *entry)
{
	bool new_page = slot == meta->slot_count && slot % FUSE_SLOTS_PER_PAGE == 0;
	int extent = extent_of_slot(slot);
	GenericXLogState *state;
	Buffer metabuffer;
	Buffer buffer;
	FuseMetapage *stored;
	Page page;

	if (meta->directory[extent] == 0)
		meta->directory[extent] = take_pages(rel, meta, 1U << extent);
	if (entry->id != 0)
		entry->pages.first = take_pages(rel, meta, entry->pages.count);
	meta->slot_count = Max(meta->slot_count, slot + 1);
	fuse_pages_extend(rel, meta->end);

	metabuffer = fuse_metapage_lock(rel, BUFFER_LOCK_EXCLUSIVE);
	buffer = ReadBufferExtended(rel, MAIN_FORKNUM, page_of_slot(meta, slot),
								new_page ? RBM_ZERO_AND_LOCK : RBM_NORMAL, NULL);
	if (!new_page)
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);

	state = GenericXLogStart(rel);
	stored = fuse_metapage_of(GenericXLogRegisterBuffer(state, metabuffer, 0));

	/* Positions are handed out under the buffer lock alone, so our copy of them is stale. */
	meta->next_position = stored->next_position;
	*stored = *meta;

	page = GenericXLogRegisterBuffer(state, buffer, new_page ? GENERIC_XLOG_FULL_IMAGE : 0);
	if (new_page)
		fuse_page_init(page, FUSE_SLOTS_PER_PAGE * sizeof(FuseDirectoryEntry));
	*entry_of_slot(page, slot) = *entry;
	GenericXLogFinish(state);

	UnlockReleaseBuffer(buffer);
	UnlockReleaseBuffer(metabuffer);
}

uint32
fuse_directory_add(Relation rel, FuseDirectoryEntry *entry)
{
	FuseMetapage meta;
	uint32 slot;

	LockRelationForExtension(rel, ExclusiveLock);
	fuse_metapage_read(rel, &meta);
	slot = find_free_slot(rel, &meta);
	meta.first_free_slot = slot + 1;
	entry->id = meta.next_block_id++;
	place_entry(rel, &meta, slot, entry);
	UnlockRelationForExtension(rel, ExclusiveLock);
	return slot;
}

void
fuse_directory_append(Relation rel, FuseDirectoryEntry *entry)
{
	FuseMetapage meta;

	LockRelationForExtension(rel, ExclusiveLock);
	fuse_metapage_read(rel, &meta);
	place_entry(rel, &meta, meta.slot_count, entry);
	UnlockRelationForExtension(rel, ExclusiveLock);
}
