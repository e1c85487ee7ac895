/*
 * directory.c
 *		Keeps the block directory, which says what pages of the relation each block has.
 *
 * A new block gets a slot and its pages in one WAL record, before the first of those pages is
 * written.  Freeing only empties slots, and the metapage's list of gaps is then computed afresh
 * from the directory.  store/README.md says why manifests name slots, and gives the order of the
 * locks.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "port/pg_bitutils.h"
#include "storage/lmgr.h"

#include "checksum.h"
#include "store/layout.h"
#include "store/pages/store.h"

#define PAGE_BYTES (FUSE_SLOTS_PER_PAGE * sizeof(FuseDirectoryEntry))

/* Which of the directory's extents holds a slot. */
static int
extent_of_slot(uint32 slot)
{
	return pg_leftmost_one_pos32(slot / FUSE_SLOTS_PER_PAGE + 1);
}

BlockNumber
fuse_directory_page(const FuseMetapage *meta, uint32 slot)
{
	int extent = extent_of_slot(slot);

	return meta->directory[extent] + (slot / FUSE_SLOTS_PER_PAGE + 1 - (1U << extent));
}

static FuseDirectoryEntry *
entry_of_slot(Page page, uint32 slot)
{
	return (FuseDirectoryEntry *) PageGetContents(page) + slot % FUSE_SLOTS_PER_PAGE;
}

static uint32
entry_checksum(const FuseDirectoryEntry *entry)
{
	return fuse_crc32c(entry, offsetof(FuseDirectoryEntry, checksum));
}

bool
fuse_directory_peek(Page page, uint32 slot, FuseDirectoryEntry *entry)
{
	*entry = *entry_of_slot(page, slot);
	return fuse_page_holds(page, PAGE_BYTES) && entry->slot == slot &&
		   entry->checksum == entry_checksum(entry);
}

/* Copies a slot's entry from its locked page. */
static void
get_entry(Relation rel, Buffer buffer, uint32 slot, FuseDirectoryEntry *entry)
{
	if (!fuse_directory_peek(BufferGetPage(buffer), slot, entry))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("block directory of table \"%s\" is damaged", RelationGetRelationName(rel)),
				 errdetail("Slot %u, on page %u, does not match its checksum.", slot,
						   BufferGetBlockNumber(buffer)),
				 FUSE_DAMAGE_HINT));
}

static void
set_entry(Page page, uint32 slot, FuseDirectoryEntry entry)
{
	entry.slot = slot;
	entry.checksum = entry_checksum(&entry);
	*entry_of_slot(page, slot) = entry;
}

static void
read_entry(Relation rel, BlockNumber blkno, uint32 slot, FuseDirectoryEntry *entry)
{
	Buffer buffer = ReadBuffer(rel, blkno);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	get_entry(rel, buffer, slot, entry);
	UnlockReleaseBuffer(buffer);
}

bool
fuse_directory_get(Relation rel, uint32 slot, FuseDirectoryEntry *entry)
{
	FuseMetapage meta;

	fuse_metapage_read(rel, &meta);
	if (slot >= meta.slot_count)
		return false;
	read_entry(rel, fuse_directory_page(&meta, slot), slot, entry);
	return true;
}

BlockNumber
fuse_pages_take(Relation rel, FuseMetapage *meta, BlockNumber count)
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

/*
 * Gives a block its pages.  If no gap holds it, it fills the largest and goes on elsewhere: a table
 * whose blocks grow a little with each rewrite could otherwise never reuse one.
 */
static void
take_extents(Relation rel, FuseMetapage *meta, FuseDirectoryEntry *entry)
{
	BlockNumber count = fuse_entry_page_count(entry);
	BlockNumber largest = 0;

	for (uint32 i = 0; i < meta->free_count; i++)
		largest = Max(largest, meta->free[i].count);

	entry->head.count = largest > 0 ? Min(count, largest) : count;
	entry->head.first = fuse_pages_take(rel, meta, entry->head.count);
	entry->tail.count = count - entry->head.count;
	entry->tail.first = entry->tail.count > 0 ? fuse_pages_take(rel, meta, entry->tail.count) : 0;
}

/* The first unused slot, which may be one past the last. */
static uint32
find_free_slot(Relation rel, const FuseMetapage *meta)
{
	uint32 slot = meta->first_free_slot;

	for (; slot < meta->slot_count; slot++)
	{
		FuseDirectoryEntry entry;

		read_entry(rel, fuse_directory_page(meta, slot), slot, &entry);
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
	Page page;

	Assert(slot <= meta->slot_count);
	if (meta->directory[extent] == 0)
		meta->directory[extent] = fuse_pages_take(rel, meta, 1U << extent);
	if (entry->id != 0)
		take_extents(rel, meta, entry);
	meta->slot_count = Max(meta->slot_count, slot + 1);
	fuse_pages_extend(rel, meta->end);

	metabuffer = fuse_metapage_lock(rel, BUFFER_LOCK_EXCLUSIVE);
	buffer = ReadBufferExtended(rel, MAIN_FORKNUM, fuse_directory_page(meta, slot),
								new_page ? RBM_ZERO_AND_LOCK : RBM_NORMAL, NULL);
	if (!new_page)
	{
		/* Any slot that the page has already tells whether it is still a directory page. */
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		get_entry(rel, buffer, slot - slot % FUSE_SLOTS_PER_PAGE, &(FuseDirectoryEntry){0});
	}

	state = GenericXLogStart(rel);
	fuse_metapage_update(state, metabuffer, meta);
	page = GenericXLogRegisterBuffer(state, buffer, new_page ? GENERIC_XLOG_FULL_IMAGE : 0);
	if (new_page)
		fuse_page_init(page, PAGE_BYTES);
	set_entry(page, slot, *entry);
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

/* Reads every entry into a palloc'd array. */
static FuseDirectoryEntry *
read_directory(Relation rel, const FuseMetapage *meta)
{
	FuseDirectoryEntry *entries =
		palloc_extended(meta->slot_count * sizeof(FuseDirectoryEntry), MCXT_ALLOC_HUGE);

	for (uint32 slot = 0; slot < meta->slot_count; slot += FUSE_SLOTS_PER_PAGE)
	{
		Buffer buffer = ReadBuffer(rel, fuse_directory_page(meta, slot));

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		for (uint32 i = slot; i < Min(meta->slot_count, slot + FUSE_SLOTS_PER_PAGE); i++)
			get_entry(rel, buffer, i, &entries[i]);
		UnlockReleaseBuffer(buffer);
	}
	return entries;
}

FuseStoredBlock *
fuse_store_list(Relation rel, uint32 *count)
{
	FuseDirectoryEntry *entries;
	FuseStoredBlock *blocks;
	FuseMetapage meta;

	fuse_metapage_read(rel, &meta);
	entries = read_directory(rel, &meta);
	blocks = palloc_extended(meta.slot_count * sizeof(FuseStoredBlock), MCXT_ALLOC_HUGE);
	for (uint32 slot = 0; slot < meta.slot_count; slot++)
		blocks[slot] = (FuseStoredBlock){slot, entries[slot].id, entries[slot].writer,
										 (int64) fuse_entry_page_count(&entries[slot]) * BLCKSZ};
	pfree(entries);
	*count = meta.slot_count;
	return blocks;
}

int64
fuse_store_capacity(Relation rel)
{
	int64 pages = (int64) RelationGetNumberOfBlocks(rel) - 1;
	FuseExtent own[FUSE_OWN_EXTENTS];
	FuseMetapage meta;

	for (int i = fuse_metapage_read_extents(rel, &meta, own); i > 0; i--)
		pages -= own[i - 1].count;
	return pages * BLCKSZ;
}

/* Empties a slot, unless another backend has freed its block already. */
static void
clear_slot(Relation rel, const FuseMetapage *meta, const FuseStoredBlock *block)
{
	Buffer buffer = ReadBuffer(rel, fuse_directory_page(meta, block->slot));
	FuseDirectoryEntry entry;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	get_entry(rel, buffer, block->slot, &entry);
	if (entry.id == block->id)
	{
		GenericXLogState *state = GenericXLogStart(rel);

		set_entry(GenericXLogRegisterBuffer(state, buffer, 0), block->slot,
				  (FuseDirectoryEntry){0});
		GenericXLogFinish(state);
	}
	UnlockReleaseBuffer(buffer);
}

static int
by_first_page(const void *a, const void *b)
{
	BlockNumber x = ((const FuseExtent *) a)->first;
	BlockNumber y = ((const FuseExtent *) b)->first;

	return (x > y) - (x < y);
}

static int
by_size_descending(const void *a, const void *b)
{
	BlockNumber x = ((const FuseExtent *) a)->count;
	BlockNumber y = ((const FuseExtent *) b)->count;

	return (x < y) - (x > y);
}

/* Sets what the metapage says of free slots and pages, from the directory alone. */
static void
find_gaps(Relation rel, FuseMetapage *meta, const FuseExtent *own, int nown)
{
	FuseDirectoryEntry *entries = read_directory(rel, meta);
	FuseExtent *extents =
		palloc_extended((2 * (Size) meta->slot_count + nown) * sizeof(FuseExtent), MCXT_ALLOC_HUGE);
	uint32 used = 0;
	uint32 gaps = 0;

	meta->first_free_slot = meta->slot_count;
	for (uint32 slot = 0; slot < meta->slot_count; slot++)
	{
		if (entries[slot].tail.count > 0)
			extents[used++] = entries[slot].tail;
		if (entries[slot].id != 0)
			extents[used++] = entries[slot].head;
		else
			meta->first_free_slot = Min(meta->first_free_slot, slot);
	}
	for (int i = 0; i < nown; i++)
		extents[used++] = own[i];
	qsort(extents, used, sizeof(FuseExtent), by_first_page);

	/* The gaps take the place of the extents, which are always at least one ahead. */
	meta->end = FUSE_METAPAGE + 1;
	for (uint32 i = 0; i < used; i++)
	{
		FuseExtent extent = extents[i];

		if (extent.first > meta->end)
			extents[gaps++] = (FuseExtent){meta->end, extent.first - meta->end};
		meta->end = extent.first + extent.count;
	}
	qsort(extents, gaps, sizeof(FuseExtent), by_size_descending);
	meta->free_count = Min(gaps, FUSE_FREE_EXTENTS);
	memcpy(meta->free, extents, meta->free_count * sizeof(FuseExtent));

	pfree(extents);
	pfree(entries);
}

/* A crash in the middle leaves gaps off the list, until the next call finds them again. */
void
fuse_store_free(Relation rel, const FuseStoredBlock *blocks, int count)
{
	GenericXLogState *state;
	FuseMetapage meta;
	FuseExtent own[FUSE_OWN_EXTENTS];
	Buffer buffer;
	int nown;

	LockRelationForExtension(rel, ExclusiveLock);
	nown = fuse_metapage_read_extents(rel, &meta, own);
	for (int i = 0; i < count; i++)
		clear_slot(rel, &meta, &blocks[i]);
	find_gaps(rel, &meta, own, nown);

	buffer = fuse_metapage_lock(rel, BUFFER_LOCK_EXCLUSIVE);
	state = GenericXLogStart(rel);
	fuse_metapage_update(state, buffer, &meta);
	GenericXLogFinish(state);
	UnlockReleaseBuffer(buffer);
	UnlockRelationForExtension(rel, ExclusiveLock);
}
