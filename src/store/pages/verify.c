/*
 * verify.c
 *		Checks that the block directory's entries are sound, and that no page has two uses.
 *
 * It takes no lock but on one buffer at a time, and so works on a standby.  The metapage is copied
 * first.  An entry with an id from before that copy was there when it was made, so those entries and
 * its free space agree.  Later ones are left out.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/layout.h"
#include "store/pages/store.h"

/* A run of pages, and what has it. */
typedef struct PageUse
{
	FuseExtent extent;
	uint64 block; /* its id, or one of the two below */
} PageUse;

#define USE_FREE 0
#define USE_DIRECTORY PG_UINT64_MAX

typedef struct DirectoryCheck
{
	Relation rel;
	FuseMetapage meta;
	PageUse *uses;
	Size count;
	uint64 highest_id;
	FuseProblemReport report;
	void *arg;
} DirectoryCheck;

/* Notes a run of pages, unless it is empty. */
static void
add_use(DirectoryCheck *check, FuseExtent extent, uint64 block)
{
	if (extent.count > 0)
		check->uses[check->count++] = (PageUse){extent, block};
}

/* Reads the entries of the directory page that begins with a slot. */
static void
read_directory_page(DirectoryCheck *check, uint32 first)
{
	BlockNumber blkno = fuse_directory_page(&check->meta, first);
	uint32 end = Min(check->meta.slot_count, first + FUSE_SLOTS_PER_PAGE);
	Buffer buffer = ReadBuffer(check->rel, blkno);
	int damaged = 0;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	for (uint32 slot = first; slot < end; slot++)
	{
		FuseDirectoryEntry entry;

		if (!fuse_directory_peek(BufferGetPage(buffer), slot, &entry))
		{
			damaged++;
			continue;
		}
		check->highest_id = Max(check->highest_id, entry.id);
		if (entry.id != 0 && entry.id < check->meta.next_block_id)
		{
			add_use(check, entry.head, entry.id);
			add_use(check, entry.tail, entry.id);
		}
	}
	UnlockReleaseBuffer(buffer);

	if (damaged > 0)
		check->report(check->arg, "directory",
					  psprintf("On page %u, %d of %u slots do not match their checksums.", blkno,
							   damaged, end - first));
}

/* What has a run of pages, as a noun phrase. */
static const char *
describe_use(const DirectoryCheck *check, const PageUse *use)
{
	FuseAddress address = {.storage = check->meta.storage, .id = use->block};

	if (use->block == USE_FREE)
		return "the free space";
	if (use->block == USE_DIRECTORY)
		return "the directory or the journal";
	return psprintf("block \"%s\"", fuse_store_location(&address));
}

static int
compare_uses(const void *a, const void *b)
{
	BlockNumber x = ((const PageUse *) a)->extent.first;
	BlockNumber y = ((const PageUse *) b)->extent.first;

	return (x > y) - (x < y);
}

/* The page after a run. */
static uint64
end_of(const PageUse *use)
{
	return (uint64) use->extent.first + use->extent.count;
}

/* Reports the runs that share a page, or have one that was not handed out. */
static void
find_overlaps(const DirectoryCheck *check)
{
	const PageUse *furthest = NULL;

	qsort(check->uses, check->count, sizeof(PageUse), compare_uses);
	for (const PageUse *use = check->uses; use < check->uses + check->count; use++)
	{
		if (use->extent.first == FUSE_METAPAGE || end_of(use) > check->meta.end)
			check->report(
				check->arg, "directory",
				psprintf("Pages that were not handed out belong to %s.", describe_use(check, use)));
		if (furthest != NULL && use->extent.first < end_of(furthest))
			check->report(check->arg, "directory",
						  psprintf("Page %u belongs to both %s and %s.", use->extent.first,
								   describe_use(check, furthest), describe_use(check, use)));
		if (furthest == NULL || end_of(use) > end_of(furthest))
			furthest = use;
	}
}

void
fuse_store_check(Relation rel, FuseProblemReport report, void *arg)
{
	DirectoryCheck check = {.rel = rel, .report = report, .arg = arg};
	FuseMetapage *meta = &check.meta;
	FuseExtent own[FUSE_OWN_EXTENTS];
	int nown = fuse_metapage_read_extents(rel, meta, own);

	check.uses = palloc_extended(
		(2 * (Size) meta->slot_count + nown + meta->free_count) * sizeof(PageUse), MCXT_ALLOC_HUGE);
	for (int i = 0; i < nown; i++)
		add_use(&check, own[i], USE_DIRECTORY);
	for (uint32 i = 0; i < meta->free_count; i++)
		add_use(&check, meta->free[i], USE_FREE);
	for (uint32 slot = 0; slot < meta->slot_count; slot += FUSE_SLOTS_PER_PAGE)
	{
		CHECK_FOR_INTERRUPTS();
		read_directory_page(&check, slot);
	}
	find_overlaps(&check);
	pfree(check.uses);

	fuse_metapage_read(rel, meta);
	if (check.highest_id >= meta->next_block_id)
		report(arg, "metapage", "It is older than the directory.");
}
