/*
 * metapage.c
 *		Keeps a relation's storage id and its counter of positions, in page 0.
 *
 * Each change of the counter is a small WAL record.  So the counter needs no shared memory, and
 * does not have to skip ahead after a crash.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"

#include "checksum.h"
#include "compat.h"
#include "store/layout.h"
#include "store/metapage.h"

#define RING_OFFSET (BLCKSZ - sizeof(FuseRing))

StaticAssertDecl(sizeof(FuseMetapage) + sizeof(FuseRing) <= FUSE_PAGE_SPACE,
				 "the metapage must fit a page");

static uint32
head_checksum(const FuseMetapage *meta)
{
	return fuse_crc32c(meta, offsetof(FuseMetapage, head_checksum));
}

static uint32
space_checksum(const FuseMetapage *meta)
{
	const char *start = (const char *) &meta->next_block_id;

	return fuse_crc32c(start, (const char *) (meta->free + meta->free_count) - start);
}

static void
set_checksums(FuseMetapage *meta)
{
	meta->head_checksum = head_checksum(meta);
	meta->space_checksum = space_checksum(meta);
}

static Size
used_size(const FuseMetapage *meta)
{
	return offsetof(FuseMetapage, free) +
		   Min(meta->free_count, FUSE_FREE_EXTENTS) * sizeof(meta->free[0]);
}

/* Each WAL record compares all of a page's contents, and there is one for nearly every commit. */
static void
trim_contents(Page page)
{
	((PageHeader) page)->pd_lower =
		MAXALIGN(SizeOfPageHeaderData) + used_size(fuse_metapage_of(page));
}

void
fuse_metapage_damaged(Relation rel, const char *detail)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("metapage of table \"%s\" is damaged", RelationGetRelationName(rel)),
					errdetail_internal("%s", detail), FUSE_DAMAGE_HINT));
}

/* Whether a page is a metapage of some version, as far as its head tells. */
static bool
has_sound_head(Page page)
{
	const FuseMetapage *meta = fuse_metapage_of(page);
	PageHeader header = (PageHeader) page;
	Size size = header->pd_lower - MAXALIGN(SizeOfPageHeaderData);

	if (meta->magic != FUSE_MAGIC || meta->head_checksum != head_checksum(meta) ||
		meta->storage == 0)
		return false;
	return meta->version > FUSE_RING_VERSION ||
		   ((size == used_size(meta) || size == sizeof(FuseMetapage)) &&
			header->pd_upper == (meta->version == FUSE_RING_VERSION ? RING_OFFSET : BLCKSZ));
}

/* Refuses a page that is not a metapage of a format that we know. */
static void
verify_metapage(Relation rel, Page page)
{
	FuseMetapage *meta = fuse_metapage_of(page);

	if (!has_sound_head(page))
		fuse_metapage_damaged(rel, "It does not match its checksum.");
	if (meta->version > FUSE_RING_VERSION)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("table \"%s\" has format version %u, but this build reads only up to %d",
						RelationGetRelationName(rel), meta->version, FUSE_RING_VERSION),
				 errhint("Install a newer fuse_stream.")));
}

Buffer
fuse_metapage_lock(Relation rel, int mode)
{
	Buffer buffer = ReadBuffer(rel, FUSE_METAPAGE);

	LockBuffer(buffer, mode);
	verify_metapage(rel, BufferGetPage(buffer));
	return buffer;
}

static uint32
ring_checksum(const FuseRing *ring)
{
	return fuse_crc32c(ring, offsetof(FuseRing, checksum));
}

bool
fuse_metapage_get_ring(Relation rel, Page page, FuseRing *ring)
{
	if (fuse_metapage_of(page)->version != FUSE_RING_VERSION)
	{
		*ring = (FuseRing){0};
		return false;
	}
	*ring = *(const FuseRing *) (page + RING_OFFSET);
	if (ring->checksum != ring_checksum(ring))
		fuse_metapage_damaged(rel, "Its record of the journal does not match its checksum.");
	return true;
}

void
fuse_metapage_set_ring(Page page, FuseRing *ring)
{
	FuseMetapage *meta = fuse_metapage_of(page);

	meta->version = FUSE_RING_VERSION;
	meta->head_checksum = head_checksum(meta);
	((PageHeader) page)->pd_upper = ((PageHeader) page)->pd_special = RING_OFFSET;
	ring->checksum = ring_checksum(ring);
	*(FuseRing *) (page + RING_OFFSET) = *ring;
}

static void
copy_metapage(Relation rel, FuseMetapage *meta, FuseRing *ring)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_SHARE);

	*meta = *fuse_metapage_of(BufferGetPage(buffer));
	if (ring != NULL)
		(void) fuse_metapage_get_ring(rel, BufferGetPage(buffer), ring);
	UnlockReleaseBuffer(buffer);
	if (meta->free_count > FUSE_FREE_EXTENTS || meta->space_checksum != space_checksum(meta))
		fuse_metapage_damaged(rel, "Its record of the file's pages does not match its checksum.");
}

void
fuse_metapage_read(Relation rel, FuseMetapage *meta)
{
	copy_metapage(rel, meta, NULL);
}

int
fuse_metapage_read_extents(Relation rel, FuseMetapage *meta, FuseExtent *extents)
{
	FuseRing ring;
	int count = 0;

	copy_metapage(rel, meta, &ring);
	for (int i = 0; i < FUSE_DIRECTORY_EXTENTS && meta->directory[i] != 0; i++)
		extents[count++] = (FuseExtent){meta->directory[i], 1U << i};
	for (int i = 0; i < FUSE_RING_EXTENTS && ring.extents[i] != 0; i++)
		extents[count++] = (FuseExtent){ring.extents[i], 1U << i};
	return count;
}

Page
fuse_metapage_update(GenericXLogState *state, Buffer buffer, FuseMetapage *meta)
{
	Page page = GenericXLogRegisterBuffer(state, buffer, 0);
	FuseMetapage *stored = fuse_metapage_of(page);

	/* Positions are handed out under the buffer lock alone, so our copy of them is stale. */
	meta->next_position = stored->next_position;
	set_checksums(meta);
	*stored = *meta;
	trim_contents(page);
	return page;
}

FuseStorageId
fuse_metapage_storage(Relation rel)
{
	FuseStorageId storage = 0;
	Buffer buffer;
	Page page;

	if (RelationGetNumberOfBlocks(rel) == 0)
		return 0;

	buffer = ReadBuffer(rel, FUSE_METAPAGE);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	page = BufferGetPage(buffer);

	/* The file is extended before the metapage is written, and a crash can come in between. */
	if (!PageIsNew(page))
	{
		verify_metapage(rel, page);
		storage = fuse_metapage_of(page)->storage;
	}
	UnlockReleaseBuffer(buffer);
	return storage;
}

void
fuse_pages_extend(Relation rel, BlockNumber length)
{
	BlockNumber current = RelationGetNumberOfBlocks(rel);

	if (current < length)
		smgrzeroextend(RelationGetSmgr(rel), MAIN_FORKNUM, current, length - current, false);
}

bool
fuse_metapage_write_first(Relation rel, const FuseMetapage *meta)
{
	Buffer buffer;
	bool is_new;

	/* Held to the end, so that whoever takes it sees no blank page but for a crash or damage. */
	LockRelationForExtension(rel, ExclusiveLock);
	fuse_pages_extend(rel, FUSE_METAPAGE + 1);

	buffer = ReadBuffer(rel, FUSE_METAPAGE);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	is_new = PageIsNew(BufferGetPage(buffer));
	if (is_new)
	{
		GenericXLogState *state = GenericXLogStart(rel);
		Page page = GenericXLogRegisterBuffer(state, buffer, GENERIC_XLOG_FULL_IMAGE);

		memcpy(fuse_page_init(page, sizeof(FuseMetapage)), meta, sizeof(FuseMetapage));
		set_checksums(fuse_metapage_of(page));
		trim_contents(page);
		GenericXLogFinish(state);
	}
	UnlockReleaseBuffer(buffer);
	UnlockRelationForExtension(rel, ExclusiveLock);
	return is_new;
}

bool
fuse_metapage_create(Relation rel)
{
	FuseMetapage meta = {.magic = FUSE_MAGIC,
						 .version = FUSE_PLAIN_VERSION,
						 .next_position = 1,
						 .next_block_id = 1,
						 .end = FUSE_METAPAGE + 1};

	while (meta.storage == 0)
	{
		if (!pg_strong_random(&meta.storage, sizeof(meta.storage)))
			ereport(ERROR, (errcode(ERRCODE_INTERNAL_ERROR),
							errmsg("could not generate a random storage id")));

		/* Stay positive as a bigint. */
		meta.storage &= PG_INT64_MAX;
	}
	return fuse_metapage_write_first(rel, &meta);
}

int64
fuse_metapage_next_position(Relation rel)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_SHARE);
	int64 next = fuse_metapage_of(BufferGetPage(buffer))->next_position;

	UnlockReleaseBuffer(buffer);
	return next;
}

/* Sets the counter in the exclusively locked metapage. */
static void
set_next_position(Relation rel, Buffer buffer, int64 next)
{
	GenericXLogState *state = GenericXLogStart(rel);
	FuseMetapage *meta = fuse_metapage_of(GenericXLogRegisterBuffer(state, buffer, 0));

	meta->next_position = next;
	meta->head_checksum = head_checksum(meta);
	GenericXLogFinish(state);
}

int64
fuse_metapage_take_positions(Relation rel, int64 count)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_EXCLUSIVE);
	int64 first = fuse_metapage_of(BufferGetPage(buffer))->next_position;

	Assert(count >= 0);
	set_next_position(rel, buffer, first + count);
	UnlockReleaseBuffer(buffer);
	return first;
}

void
fuse_metapage_return_positions(Relation rel, int64 first, int64 end)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_EXCLUSIVE);

	Assert(first >= 1 && first <= end);
	if (fuse_metapage_of(BufferGetPage(buffer))->next_position == end)
		set_next_position(rel, buffer, first);
	UnlockReleaseBuffer(buffer);
}
