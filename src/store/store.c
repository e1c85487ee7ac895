/*
 * store.c
 *		Blocks in the WAL-logged pages of the table's own relation.
 *
 * A block takes one or two runs of pages, each of which names it.  Pages are reused once vacuum has freed
 * them, but block ids are not, so reading through a stale address is an error and never a misread.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xloginsert.h"
#include "miscadmin.h"

#include "compat.h"
#include "store/layout.h"
#include "store/metapage.h"

/* Remembers where blocks are, which saves two page reads on each access. */
typedef struct KnownBlock
{
	RelFileLocator file;
	FuseStorageId storage;
	FuseDirectoryEntry entry;
} KnownBlock;

static KnownBlock known_blocks[256];

char *
fuse_store_location(const FuseAddress *address)
{
	return psprintf("%016llx/_b/%llu.parquet", (unsigned long long) address->storage,
					(unsigned long long) address->id);
}

static void
report_missing_block(Relation rel, const FuseAddress *address)
{
	ereport(
		ERROR,
		(errcode(RecoveryInProgress() ? ERRCODE_T_R_SERIALIZATION_FAILURE : ERRCODE_DATA_CORRUPTED),
		 errmsg("block \"%s\" of table \"%s\" is missing or damaged", fuse_store_location(address),
				RelationGetRelationName(rel)),
		 RecoveryInProgress()
			 ? errhint("The primary may have vacuumed it; hot_standby_feedback prevents that.")
			 : 0));
}

/* The block's directory entry, after checking that it has the bytes [offset, offset + len). */
static FuseDirectoryEntry
locate_block(Relation rel, const FuseAddress *address, uint64 offset, size_t len)
{
	KnownBlock *known = &known_blocks[(address->storage + address->id) % lengthof(known_blocks)];
	FuseDirectoryEntry entry;

	if (offset > address->size || len > address->size - offset)
		report_missing_block(rel, address);

	if (known->entry.id != address->id || known->storage != address->storage ||
		!RelFileLocatorEquals(known->file, rel->rd_locator))
	{
		if (!fuse_directory_get(rel, address->slot, &entry) || entry.id != address->id ||
			(uint64) fuse_entry_page_count(&entry) * FUSE_BYTES_PER_PAGE < address->size)
			report_missing_block(rel, address);
		*known = (KnownBlock){rel->rd_locator, address->storage, entry};
	}
	return known->entry;
}

void
fuse_store_read(Relation rel, const FuseAddress *address, uint64 offset, size_t len, char *dest)
{
	FuseDirectoryEntry entry = locate_block(rel, address, offset, len);
	uint32 ordinal = offset / FUSE_BYTES_PER_PAGE;
	size_t skip = offset % FUSE_BYTES_PER_PAGE;

	for (; len > 0; ordinal++, skip = 0)
	{
		size_t part = Min(len, FUSE_BYTES_PER_PAGE - skip);
		Buffer buffer = ReadBuffer(rel, fuse_entry_page(&entry, ordinal));
		const FuseDataHeader *header;
		bool ours;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		header = (const FuseDataHeader *) PageGetContents(BufferGetPage(buffer));
		ours =
			header->id == address->id && header->ordinal == ordinal && header->magic == FUSE_MAGIC;
		if (ours)
			memcpy(dest, (const char *) (header + 1) + skip, part);
		UnlockReleaseBuffer(buffer);
		if (!ours)
			report_missing_block(rel, address);

		dest += part;
		len -= part;
		CHECK_FOR_INTERRUPTS();
	}
}

/* Replaces a page, whatever it held. */
static void
write_page(Relation rel, BlockNumber blkno, const PGAlignedBlock *image)
{
	Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, blkno, RBM_ZERO_AND_LOCK, NULL);

	START_CRIT_SECTION();
	memcpy(BufferGetPage(buffer), image->data, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(rel))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();

	UnlockReleaseBuffer(buffer);
	CHECK_FOR_INTERRUPTS();
}

FuseAddress
fuse_store_write(Relation rel, uint64 size, const FuseBytes *pieces, int npieces, BufFile *rest)
{
	FuseAddress address = {.storage = fuse_metapage_storage(rel), .store = FUSE_STORE_PAGES};
	FuseDirectoryEntry entry = {.writer = U64FromFullTransactionId(GetTopFullTransactionId())};
	const FuseBytes *end = pieces + npieces;
	uint64 remaining;
	size_t used = 0; /* of the current piece */

	address.size = size;
	Assert(address.storage != 0 && address.size > 0);

	entry.head.count = (address.size + FUSE_BYTES_PER_PAGE - 1) / FUSE_BYTES_PER_PAGE;
	address.slot = fuse_directory_add(rel, &entry);
	address.id = entry.id;

	remaining = address.size;
	for (uint32 ordinal = 0; ordinal < fuse_entry_page_count(&entry); ordinal++)
	{
		size_t room = Min(remaining, FUSE_BYTES_PER_PAGE);
		PGAlignedBlock image;
		FuseDataHeader *header = fuse_page_init(image.data, sizeof(FuseDataHeader) + room);
		char *dest = (char *) (header + 1);

		*header = (FuseDataHeader){entry.id, ordinal, FUSE_MAGIC};
		remaining -= room;
		while (room > 0 && pieces < end)
		{
			size_t part = Min(room, pieces->len - used);

			if (part > 0)
				memcpy(dest, pieces->data + used, part);
			dest += part;
			room -= part;
			used += part;
			if (used == pieces->len)
			{
				pieces++;
				used = 0;
			}
		}
		if (room > 0 && BufFileRead(rest, dest, room) != room)
			ereport(ERROR, (errcode(ERRCODE_IO_ERROR),
							errmsg("temporary file of a new block of table \"%s\" is too short",
								   RelationGetRelationName(rel))));
		write_page(rel, fuse_entry_page(&entry, ordinal), &image);
	}
	return address;
}

/* Copies one block's pages to another relation. */
static void
copy_pages(Relation from, const FuseDirectoryEntry *source, Relation to,
		   const FuseDirectoryEntry *target)
{
	BlockNumber length = RelationGetNumberOfBlocks(from);

	for (BlockNumber i = 0; i < fuse_entry_page_count(source); i++)
	{
		PGAlignedBlock image;

		if (fuse_entry_page(source, i) < length)
		{
			Buffer buffer = ReadBuffer(from, fuse_entry_page(source, i));

			LockBuffer(buffer, BUFFER_LOCK_SHARE);
			memcpy(image.data, BufferGetPage(buffer), BLCKSZ);
			UnlockReleaseBuffer(buffer);
		}

		/* An interrupted write leaves pages uninitialized, or after a failover not there at all. */
		if (fuse_entry_page(source, i) >= length || PageIsNew(image.data))
			fuse_page_init(image.data, 0);
		PageSetLSN(image.data, (XLogRecPtr) InvalidXLogRecPtr);
		write_page(to, fuse_entry_page(target, i), &image);
	}
}

void
fuse_store_copy(Relation from, Relation to)
{
	FuseMetapage old;
	FuseMetapage meta;

	fuse_metapage_read(from, &old);
	meta = (FuseMetapage){.magic = FUSE_MAGIC,
						  .version = FUSE_PAGES_VERSION,
						  .storage = old.storage,
						  .next_position = old.next_position,
						  .next_block_id = old.next_block_id,
						  .end = FUSE_METAPAGE + 1};
	if (!fuse_metapage_write_first(to, &meta))
		elog(ERROR, "table \"%s\" is not empty", RelationGetRelationName(to));

	for (uint32 slot = 0; slot < old.slot_count; slot++)
	{
		FuseDirectoryEntry entry;
		FuseDirectoryEntry source;

		fuse_directory_get(from, slot, &entry);
		source = entry;
		fuse_directory_append(to, &entry);
		if (entry.id != 0)
			copy_pages(from, &source, to, &entry);
	}
}
