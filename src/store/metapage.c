/*
 * metapage.c
 *		A relation's storage id and its counter of positions.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"

#include "compat.h"
#include "store/layout.h"
#include "store/metapage.h"

StaticAssertDecl(sizeof(FuseMetapage) <= FUSE_PAGE_SPACE, "the metapage must fit a page");

/* Refuses a page that is not a metapage of a format that we know. */
static void
verify_metapage(Relation rel, Page page)
{
	FuseMetapage *meta = fuse_metapage_of(page);

	if (meta->magic == FUSE_MAGIC && meta->version > FUSE_PAGES_VERSION)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("table \"%s\" has format version %u, but this build reads only up to %d",
						RelationGetRelationName(rel), meta->version, FUSE_PAGES_VERSION),
				 errhint("Install a newer fuse_stream.")));
	if (meta->magic != FUSE_MAGIC || meta->storage == 0 || meta->free_count > FUSE_FREE_EXTENTS)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("metapage of table \"%s\" is damaged", RelationGetRelationName(rel))));
}

Buffer
fuse_metapage_lock(Relation rel, int mode)
{
	Buffer buffer = ReadBuffer(rel, FUSE_METAPAGE);

	LockBuffer(buffer, mode);
	verify_metapage(rel, BufferGetPage(buffer));
	return buffer;
}

void
fuse_metapage_read(Relation rel, FuseMetapage *meta)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_SHARE);

	*meta = *fuse_metapage_of(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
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

	LockRelationForExtension(rel, ExclusiveLock);
	fuse_pages_extend(rel, FUSE_METAPAGE + 1);
	UnlockRelationForExtension(rel, ExclusiveLock);

	buffer = ReadBuffer(rel, FUSE_METAPAGE);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	is_new = PageIsNew(BufferGetPage(buffer));
	if (is_new)
	{
		GenericXLogState *state = GenericXLogStart(rel);
		Page page = GenericXLogRegisterBuffer(state, buffer, GENERIC_XLOG_FULL_IMAGE);

		memcpy(fuse_page_init(page, sizeof(FuseMetapage)), meta, sizeof(FuseMetapage));
		GenericXLogFinish(state);
	}
	UnlockReleaseBuffer(buffer);
	return is_new;
}

bool
fuse_metapage_create(Relation rel)
{
	FuseMetapage meta = {.magic = FUSE_MAGIC,
						 .version = FUSE_PAGES_VERSION,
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

	fuse_metapage_of(GenericXLogRegisterBuffer(state, buffer, 0))->next_position = next;
	GenericXLogFinish(state);
}

int64
fuse_metapage_take_positions(Relation rel, int64 count)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_EXCLUSIVE);
	int64 first = fuse_metapage_of(BufferGetPage(buffer))->next_position;

	set_next_position(rel, buffer, first + count);
	UnlockReleaseBuffer(buffer);
	return first;
}

void
fuse_metapage_return_positions(Relation rel, int64 first, int64 end)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_EXCLUSIVE);

	if (fuse_metapage_of(BufferGetPage(buffer))->next_position == end)
		set_next_position(rel, buffer, first);
	UnlockReleaseBuffer(buffer);
}
