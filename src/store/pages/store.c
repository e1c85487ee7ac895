/*
 * store.c
 *		Stores blocks in the WAL-logged pages of the table's own relation.
 *
 * A block takes one or two runs of pages, each of which names it, and a read checks that name.  An
 * object's address is passed on to object/external.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xloginsert.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "utils/spccache.h"

#include "compat.h"
#include "store/body.h"
#include "store/layout.h"
#include "store/metapage.h"
#include "store/object/external.h"
#include "store/pages/ring.h"
#include "store/pages/store.h"

/* What counts as one request against effective_io_concurrency, since the kernel merges them. */
#define PAGES_PER_REQUEST 16

/* The usage count below which a buffer is read in the ordinary way, which raises it. */
#define MIN_GUESSED_USAGE 2

/* Remembers where blocks are, which saves two page reads on each access. */
typedef struct KnownBlock
{
	RelFileLocator file;
	FuseStorageId storage;
	FuseDirectoryEntry entry;
	int64 buffer_shift; /* the buffer number less the page number, when last read */
} KnownBlock;

static KnownBlock known_blocks[256];

typedef struct BlockRead
{
	Relation rel;
	const FuseAddress *address;
} BlockRead;

/* How many pages a block of this size takes. */
static uint64
pages_for(uint64 size)
{
	return (size + FUSE_BYTES_PER_PAGE - 1) / FUSE_BYTES_PER_PAGE;
}

/* Raises the error for a block whose pages are not there.  "detail" is a sentence. */
static void
report_missing_block(Relation rel, const FuseAddress *address, const char *detail)
{
	FuseDirectoryEntry entry;

	/* Vacuum empties a block's slot before its pages are reused. */
	if (RecoveryInProgress() && fuse_directory_get(rel, address->slot, &entry) &&
		entry.id != address->id)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("block \"%s\" of table \"%s\" is missing", fuse_store_location(address),
						RelationGetRelationName(rel)),
				 errhint("The primary may have vacuumed it; hot_standby_feedback prevents that.")));
	fuse_store_damaged(rel, address, detail);
}

/* Names the block in an error about one of its pages, which the buffer manager may raise too. */
static void
name_block(void *arg)
{
	const BlockRead *read = arg;

	errcontext("reading block \"%s\" of table \"%s\"", fuse_store_location(read->address),
			   RelationGetRelationName(read->rel));
}

/* What is known of a block, after checking that it has the bytes [offset, offset + len). */
static KnownBlock *
locate_block(Relation rel, const FuseAddress *address, uint64 offset, size_t len)
{
	KnownBlock *known = &known_blocks[(address->storage + address->id) % lengthof(known_blocks)];
	FuseDirectoryEntry entry;

	if (offset > address->size || len > address->size - offset)
		report_missing_block(rel, address, "It is too short.");

	if (known->entry.id != address->id || known->storage != address->storage ||
		!RelFileLocatorEquals(known->file, rel->rd_locator))
	{
		if (!fuse_directory_get(rel, address->slot, &entry) || entry.id != address->id ||
			(uint64) fuse_entry_page_count(&entry) * FUSE_BYTES_PER_PAGE < address->size)
			report_missing_block(rel, address, "The block directory does not list its pages.");
		*known = (KnownBlock){rel->rd_locator, address->storage, entry};
	}
	return known;
}

/*
 * Pins a page.  Pages that were written or read together mostly lie in consecutive buffers, so a
 * guess saves the lookup.  That matters most to a new parallel worker, which would take a page fault
 * on each part of the buffer table that it touched.
 */
static Buffer
pin_page(Relation rel, BlockNumber blkno, int64 *buffer_shift)
{
	int64 guess = blkno + *buffer_shift;
	Buffer buffer;

	if (guess >= 1 && guess <= NBuffers && !RelationUsesLocalBuffers(rel) &&
		BUF_STATE_GET_USAGECOUNT(pg_atomic_read_u32(&GetBufferDescriptor(guess - 1)->state)) >=
			MIN_GUESSED_USAGE &&
		ReadRecentBuffer(rel->rd_locator, MAIN_FORKNUM, blkno, (Buffer) guess))
	{
		pgstat_count_buffer_read(rel);
		pgstat_count_buffer_hit(rel);
		return (Buffer) guess;
	}
	buffer = ReadBuffer(rel, blkno);
	*buffer_shift = (int64) buffer - blkno;
	return buffer;
}

/* How many pages this process has had to read into buffers. */
static int64
pages_read(void)
{
	return pgBufferUsage.shared_blks_read + pgBufferUsage.local_blks_read;
}

/* Copies part of a block from its pages. */
static FuseReadHints
read_pages(Relation rel, const FuseAddress *address, uint64 offset, size_t len, char *dest)
{
	KnownBlock *known = locate_block(rel, address, offset, len);
	FuseDirectoryEntry entry = known->entry;
	uint32 ordinal = offset / FUSE_BYTES_PER_PAGE;
	size_t skip = offset % FUSE_BYTES_PER_PAGE;
	int64 read_before = pages_read();
	uintptr_t upcoming = 0;

	for (; len > 0; ordinal++, skip = 0)
	{
		size_t part = Min(len, FUSE_BYTES_PER_PAGE - skip);
		Buffer buffer = pin_page(rel, fuse_entry_page(&entry, ordinal), &known->buffer_shift);
		const FuseDataHeader *header;
		bool ours;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		header = (const FuseDataHeader *) PageGetContents(BufferGetPage(buffer));
		ours =
			header->id == address->id && header->ordinal == ordinal && header->magic == FUSE_MAGIC;

		/* Not memcpy(), which a compiler that sees the bound turns into a slow string instruction. */
		if (ours)
			memmove(dest, (const char *) (header + 1) + skip, part);
		upcoming = (uintptr_t) (header + 1) + skip + part;
		UnlockReleaseBuffer(buffer);
		if (!ours)
		{
			known->entry.id = 0;
			report_missing_block(
				rel, address,
				psprintf("Page %u of the table is not its own.", fuse_entry_page(&entry, ordinal)));
		}

		dest += part;
		len -= part;
		CHECK_FOR_INTERRUPTS();
	}
	return (FuseReadHints){pages_read() != read_before, upcoming};
}

FuseReadHints
fuse_store_read(Relation rel, const FuseAddress *address, uint64 offset, size_t len, char *dest)
{
	ErrorContextCallback context = {error_context_stack, name_block, &(BlockRead){rel, address}};
	FuseReadHints hints;

	if (address->store == FUSE_STORE_OBJECT)
		return fuse_external_read(rel, address, offset, len, dest);
	error_context_stack = &context;
	hints = read_pages(rel, address, offset, len, dest);
	error_context_stack = context.previous;
	return hints;
}

void
fuse_store_check_size(Relation rel, const FuseAddress *address)
{
	FuseDirectoryEntry entry;

	if (address->store == FUSE_STORE_OBJECT)
		fuse_external_check_size(rel, address);
	else if (!fuse_directory_get(rel, address->slot, &entry) || entry.id != address->id ||
			 fuse_entry_page_count(&entry) != pages_for(address->size))
		report_missing_block(rel, address, "The block directory does not list its pages.");
}

/* Asks the kernel for some of a block's pages. */
static uint64
prefetch_pages(Relation rel, const FuseAddress *address, uint64 offset, uint64 end, uint64 asked)
{
	uint64 pages =
		(uint64) get_tablespace_io_concurrency(rel->rd_rel->reltablespace) * PAGES_PER_REQUEST;
	FuseDirectoryEntry entry = locate_block(rel, address, offset, end - offset)->entry;
	uint64 ordinal = Max(offset, asked) / FUSE_BYTES_PER_PAGE;
	uint64 limit = offset / FUSE_BYTES_PER_PAGE + pages;

	for (; ordinal < limit && ordinal * FUSE_BYTES_PER_PAGE < end; ordinal++)
		(void) PrefetchBuffer(rel, MAIN_FORKNUM, fuse_entry_page(&entry, ordinal));
	return ordinal * FUSE_BYTES_PER_PAGE;
}

uint64
fuse_store_prefetch(Relation rel, const FuseAddress *address, uint64 offset, uint64 end,
					uint64 asked)
{
	if (address->store == FUSE_STORE_PAGES)
		return prefetch_pages(rel, address, offset, end, asked);
	fuse_external_fetch(rel, address, &(FuseSpan){offset, end - offset}, 1);
	return asked;
}

/* Replaces the page in an exclusively locked buffer, and logs it whole. */
static void
replace_page(Relation rel, Buffer buffer, const PGAlignedBlock *image)
{
	START_CRIT_SECTION();
	memcpy(BufferGetPage(buffer), image->data, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(rel))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
}

/* Writes a page without reading what it held. */
static void
write_page(Relation rel, BlockNumber blkno, const PGAlignedBlock *image)
{
	Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, blkno, RBM_ZERO_AND_LOCK, NULL);

	replace_page(rel, buffer, image);
	UnlockReleaseBuffer(buffer);
	CHECK_FOR_INTERRUPTS();
}

FuseAddress
fuse_store_write(Relation rel, uint64 size, const FuseBytes *pieces, int npieces, BufFile *rest)
{
	FuseAddress address = {.storage = fuse_metapage_storage(rel), .store = FUSE_STORE_PAGES};
	FuseDirectoryEntry entry = {.writer = U64FromFullTransactionId(GetTopFullTransactionId())};
	FuseBody body = fuse_body_open(size, pieces, npieces, rest);

	address.size = size;
	Assert(address.storage != 0 && address.size > 0);

	entry.head.count = pages_for(address.size);
	address.slot = fuse_directory_add(rel, &entry);
	address.id = entry.id;

	for (uint32 ordinal = 0; ordinal < fuse_entry_page_count(&entry); ordinal++)
	{
		size_t room = Min(size - body.position, FUSE_BYTES_PER_PAGE);
		PGAlignedBlock image;
		FuseDataHeader *header = fuse_page_init(image.data, sizeof(FuseDataHeader) + room);

		*header = (FuseDataHeader){entry.id, ordinal, FUSE_MAGIC};
		fuse_body_read(&body, (char *) (header + 1), room);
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
						  .version = FUSE_PLAIN_VERSION,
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
	fuse_ring_copy(from, to);
}

static int
compare_ids(const void *a, const void *b)
{
	uint64 x = ((const FuseStoredBlock *) a)->id;
	uint64 y = ((const FuseStoredBlock *) b)->id;

	return (x > y) - (x < y);
}

/*
 * We go by what a page says of itself, under its lock.  So it does not matter that a writer may be
 * taking the free pages meanwhile, or that one took some and never came to write them.
 */
void
fuse_store_wipe(Relation rel)
{
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_VACUUM);
	BlockNumber length = RelationGetNumberOfBlocks(rel);
	FuseStoredBlock *blocks;
	FuseMetapage meta;
	uint32 count;

	fuse_metapage_read(rel, &meta);
	blocks = fuse_store_list(rel, &count);
	qsort(blocks, count, sizeof(FuseStoredBlock), compare_ids);

	for (BlockNumber blkno = FUSE_METAPAGE + 1; blkno < length; blkno++)
	{
		Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, blkno, RBM_NORMAL, strategy);
		const FuseDataHeader *header =
			(const FuseDataHeader *) PageGetContents(BufferGetPage(buffer));

		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		if (header->magic == FUSE_MAGIC && header->id < meta.next_block_id &&
			bsearch(&(FuseStoredBlock){.id = header->id}, blocks, count, sizeof(FuseStoredBlock),
					compare_ids) == NULL)
		{
			PGAlignedBlock blank;

			fuse_page_init(blank.data, 0);
			replace_page(rel, buffer, &blank);
		}
		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
	fuse_ring_wipe(rel);
	FlushRelationBuffers(rel);
	FreeAccessStrategy(strategy);
	pfree(blocks);
}
