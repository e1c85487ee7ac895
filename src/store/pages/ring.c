/*
 * ring.c
 *		Keeps the frames of a table's journal in a cycle of pages.
 *
 * Frames are appended to the tail page.  When that is full the tail moves on to the next page of
 * the cycle, unless the start of the queue is still there, in which case a new page is linked in
 * between.  So the ring grows to what the queue has needed at one time, and no further.
 *
 * A page gets the next number each time it is used, and a frame's checksum covers its place.  A
 * reader therefore needs no lock but that of the page which it copies: it notices when one has been
 * reused.
 *
 * An appender shares the metapage's lock, and so keeps the tail where it is.  Moving the tail takes
 * the extension lock, since it may need new pages.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/lmgr.h"

#include "checksum.h"
#include "store/layout.h"
#include "store/pages/ring.h"

#define RING_MAGIC 0x4A535546 /* "FUSJ" */

/* Its magic is where a FuseDataHeader has its own. */
typedef struct RingHeader
{
	uint64 number;
	uint32 next; /* the index of the next page in the cycle */
	uint32 magic;
} RingHeader;

/* Frames are not aligned. */
typedef struct FrameHeader
{
	uint32 checksum;
	uint16 len;
} FrameHeader;

#define FRAME_HEADER_SIZE (offsetof(FrameHeader, len) + sizeof(uint16))
#define FIRST_OFFSET (MAXALIGN(SizeOfPageHeaderData) + sizeof(RingHeader))

/* A blank frame header follows a page's last frame, which shows that pd_lower is right. */
#define END_OFFSET (BLCKSZ - FRAME_HEADER_SIZE)

StaticAssertDecl(FIRST_OFFSET + FRAME_HEADER_SIZE + FUSE_MAX_FRAME <= END_OFFSET,
				 "a frame must fit a page");

static FuseRingPlace
first_place(uint64 number, uint32 index)
{
	return (number << FUSE_RING_EXTENTS | index) << FUSE_PLACE_OFFSET_BITS | FIRST_OFFSET;
}

static uint32
index_of(FuseRingPlace place)
{
	return place >> FUSE_PLACE_OFFSET_BITS & FUSE_MAX_RING_PAGES;
}

static uint32
offset_of(FuseRingPlace place)
{
	return place & ((1 << FUSE_PLACE_OFFSET_BITS) - 1);
}

static BlockNumber
page_of(const FuseRing *ring, uint32 index)
{
	int extent = pg_leftmost_one_pos32(index + 1);

	return ring->extents[extent] + (index + 1 - (1U << extent));
}

static RingHeader *
header_of(Page page)
{
	return (RingHeader *) PageGetContents(page);
}

static uint32
frame_checksum(FuseRingPlace place, const char *data, int len)
{
	return fuse_crc32c(data, len) ^ (uint32) place ^ (uint32) (place >> 32);
}

static void
put_frame(char *dest, FuseRingPlace place, const char *data, int len)
{
	FrameHeader header = {frame_checksum(place, data, len), len};

	memcpy(dest, &header, FRAME_HEADER_SIZE);
	memmove(dest + FRAME_HEADER_SIZE, data, len);
}

static int
frame_length(const char *frame)
{
	FrameHeader header;

	memcpy(&header, frame, FRAME_HEADER_SIZE);
	return header.len;
}

/* Whether a page is the one that has a place. */
static bool
has_place(Page page, FuseRingPlace place)
{
	PageHeader header = (PageHeader) page;

	return header_of(page)->magic == RING_MAGIC &&
		   header_of(page)->number == FUSE_PLACE_NUMBER(place) && header->pd_upper == BLCKSZ &&
		   header->pd_lower >= offset_of(place) && header->pd_lower <= END_OFFSET &&
		   frame_length(page + header->pd_lower) == 0;
}

static void
report_damage(Relation rel, int level, BlockNumber blkno)
{
	ereport(level, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("journal of table \"%s\" is damaged", RelationGetRelationName(rel)),
					errdetail("Page %u does not match its checksums.", blkno), FUSE_DAMAGE_HINT));
}

/* Returns the page that has a place at or after the start, locked for a change. */
static Buffer
lock_page(Relation rel, const FuseRing *ring, FuseRingPlace place)
{
	Buffer buffer = ReadBuffer(rel, page_of(ring, index_of(place)));

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	if (!has_place(BufferGetPage(buffer), place))
		report_damage(rel, ERROR, BufferGetBlockNumber(buffer));
	return buffer;
}

bool
fuse_ring_get(Relation rel, FuseRing *ring)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_SHARE);
	bool found = fuse_metapage_get_ring(rel, BufferGetPage(buffer), ring);

	UnlockReleaseBuffer(buffer);
	return found;
}

/*
 * Logs a frame as a generic record with two fragments, each an offset, a length and the bytes.
 * GenericXLogFinish() would find them by comparing whole pages, which takes longer than all the
 * rest of a small commit's work here.
 */
static void
log_frame(Buffer buffer, OffsetNumber offset, OffsetNumber size)
{
	Page page = BufferGetPage(buffer);
	OffsetNumber fragments[] = {offsetof(PageHeaderData, pd_lower), sizeof(LocationIndex),
								((PageHeader) page)->pd_lower, offset, size};
	XLogRecPtr lsn;

	XLogBeginInsert();
	XLogRegisterBuffer(0, buffer, REGBUF_STANDARD);
	XLogRegisterBufData(0, (char *) fragments, sizeof(fragments));
	XLogRegisterBufData(0, page + offset, size);
	lsn = XLogInsert(RM_GENERIC_ID, 0);
	PageSetLSN(page, lsn);
}

/* Appends a frame if the tail page has room.  The caller shares the metapage's lock. */
static bool
append_to_tail(Relation rel, const FuseRing *ring, const char *data, int len)
{
	Buffer buffer = lock_page(rel, ring, ring->tail);
	PageHeader page = (PageHeader) BufferGetPage(buffer);
	OffsetNumber offset = page->pd_lower;
	bool fits = offset + FRAME_HEADER_SIZE + len <= END_OFFSET;

	if (fits)
	{
		START_CRIT_SECTION();
		put_frame((char *) page + offset, ring->tail - FIRST_OFFSET + offset, data, len);
		page->pd_lower += FRAME_HEADER_SIZE + len;
		MarkBufferDirty(buffer);
		if (RelationNeedsWAL(rel))
			log_frame(buffer, offset, FRAME_HEADER_SIZE + len);
		END_CRIT_SECTION();
	}
	UnlockReleaseBuffer(buffer);
	return fits;
}

/* Takes another page for the ring, and returns its index.  "meta" is a copy to write back. */
static uint32
take_page(Relation rel, FuseMetapage *meta, FuseRing *ring)
{
	int extent = pg_leftmost_one_pos32(ring->page_count + 1);

	Assert(ring->page_count < FUSE_MAX_RING_PAGES);
	if (ring->extents[extent] == 0)
	{
		ring->extents[extent] = fuse_pages_take(rel, meta, 1U << extent);
		fuse_pages_extend(rel, meta->end);
	}
	return ring->page_count++;
}

/* The index of the page after the tail. */
static uint32
index_after_tail(Relation rel, const FuseRing *ring)
{
	Buffer buffer = lock_page(rel, ring, ring->tail);
	uint32 next = header_of(BufferGetPage(buffer))->next;

	UnlockReleaseBuffer(buffer);
	if (next >= ring->page_count)
		report_damage(rel, ERROR, page_of(ring, index_of(ring->tail)));
	return next;
}

/* Stores the ring with a new, empty tail page, which comes after the old one if there is one. */
static void
store_new_tail(Relation rel, FuseMetapage *meta, FuseRing *ring, uint32 index, uint32 next,
			   bool is_new)
{
	Buffer metabuffer = fuse_metapage_lock(rel, BUFFER_LOCK_EXCLUSIVE);
	Buffer previous = is_new && ring->tail != 0 ? lock_page(rel, ring, ring->tail) : InvalidBuffer;
	Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, page_of(ring, index),
									   is_new ? RBM_ZERO_AND_LOCK : RBM_NORMAL, NULL);
	GenericXLogState *state = GenericXLogStart(rel);
	FuseRing stored;

	if (!is_new)
	{
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		next = header_of(BufferGetPage(buffer))->next;
	}
	ring->tail = first_place(FUSE_PLACE_NUMBER(ring->tail) + 1, index);

	/* The marks change under the buffer lock alone, so our copy of them is stale. */
	if (fuse_metapage_get_ring(rel, BufferGetPage(metabuffer), &stored))
		ring->marks = stored.marks;
	else
		ring->marks.start = ring->tail;
	fuse_metapage_set_ring(fuse_metapage_update(state, metabuffer, meta), ring);

	*(RingHeader *) fuse_page_init(
		GenericXLogRegisterBuffer(state, buffer, GENERIC_XLOG_FULL_IMAGE), sizeof(RingHeader)) =
		(RingHeader){FUSE_PLACE_NUMBER(ring->tail), next, RING_MAGIC};
	if (BufferIsValid(previous))
		header_of(GenericXLogRegisterBuffer(state, previous, 0))->next = index;
	GenericXLogFinish(state);

	if (BufferIsValid(previous))
		UnlockReleaseBuffer(previous);
	UnlockReleaseBuffer(buffer);
	UnlockReleaseBuffer(metabuffer);
}

/* Moves the tail on from a full page, or with 0 makes the ring, unless someone else just has. */
static void
advance_tail(Relation rel, FuseRingPlace full)
{
	FuseMetapage meta;
	FuseRing ring;

	LockRelationForExtension(rel, ExclusiveLock);
	(void) fuse_ring_get(rel, &ring);
	if (ring.tail == full)
	{
		uint32 next = full != 0 ? index_after_tail(rel, &ring) : 0;
		bool is_new = full == 0 || next == index_of(ring.marks.start);

		fuse_metapage_read(rel, &meta);
		store_new_tail(rel, &meta, &ring, is_new ? take_page(rel, &meta, &ring) : next, next,
					   is_new);
	}
	UnlockRelationForExtension(rel, ExclusiveLock);
}

bool
fuse_ring_append(Relation rel, const char *data, int len, int max_pages)
{
	Assert(len > 0 && len <= FUSE_MAX_FRAME && max_pages <= FUSE_MAX_RING_PAGES);
	for (;;)
	{
		Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_SHARE);
		FuseRing ring;
		bool exists = fuse_metapage_get_ring(rel, BufferGetPage(buffer), &ring);
		int64 in_use = FUSE_PLACE_NUMBER(ring.tail) - FUSE_PLACE_NUMBER(ring.marks.start) + exists;
		bool appended = exists && in_use <= max_pages && append_to_tail(rel, &ring, data, len);

		UnlockReleaseBuffer(buffer);
		if (appended || in_use >= max_pages)
			return appended;
		advance_tail(rel, ring.tail);
	}
}

/* Copies a page's header, and its frames from a place on.  Returns false if it is not that page. */
static bool
copy_page(Relation rel, const FuseRing *ring, FuseRingPlace place, PGAlignedBlock *copy)
{
	Buffer buffer;
	Page page;
	bool found;

	if (index_of(place) >= ring->page_count)
		return false;
	buffer = ReadBuffer(rel, page_of(ring, index_of(place)));
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	page = BufferGetPage(buffer);
	found = has_place(page, place);
	if (found)
	{
		memcpy(copy->data, page, FIRST_OFFSET);
		memcpy(copy->data + offset_of(place), page + offset_of(place),
			   ((PageHeader) page)->pd_lower - offset_of(place));
	}
	UnlockReleaseBuffer(buffer);
	return found;
}

/* Visits such a copy's frames from the cursor on.  Returns false at one that is not sound. */
static bool
visit_frames(const PGAlignedBlock *copy, FuseRingPlace *cursor, FuseFrameVisitor visit, void *arg)
{
	uint32 end = ((const PageHeaderData *) copy->data)->pd_lower;

	while (offset_of(*cursor) < end)
	{
		const char *data = copy->data + offset_of(*cursor) + FRAME_HEADER_SIZE;
		FrameHeader header;

		memcpy(&header, data - FRAME_HEADER_SIZE, FRAME_HEADER_SIZE);
		if (header.len == 0 || data + header.len > copy->data + end ||
			header.checksum != frame_checksum(*cursor, data, header.len))
			return false;
		visit(*cursor, data, header.len, arg);
		*cursor += FRAME_HEADER_SIZE + header.len;
	}
	return true;
}

static void
pass_over(FuseRingPlace place, const char *data, int len, void *arg)
{
}

/* The first place of the first sound page after a damaged one; 0 if there is none. */
static FuseRingPlace
find_page_after(Relation rel, const FuseRing *ring, FuseRingPlace damaged)
{
	PGAlignedBlock copy;

	for (uint64 n = FUSE_PLACE_NUMBER(damaged) + 1; n <= FUSE_PLACE_NUMBER(ring->tail); n++)
	{
		CHECK_FOR_INTERRUPTS();
		for (uint32 index = 0; index < ring->page_count; index++)
		{
			FuseRingPlace cursor = first_place(n, index);

			if (copy_page(rel, ring, cursor, &copy) &&
				visit_frames(&copy, &cursor, pass_over, NULL))
				return first_place(n, index);
		}
	}
	return 0;
}

FuseRingRead
fuse_ring_read(Relation rel, const FuseRing *ring, FuseRingPlace *cursor, FuseFrameVisitor visit,
			   void *arg)
{
	FuseRingRead result = FUSE_RING_WHOLE;
	PGAlignedBlock copy;

	for (;;)
	{
		FuseRingPlace next;
		FuseRing now;

		if (copy_page(rel, ring, *cursor, &copy) && visit_frames(&copy, cursor, visit, arg))
		{
			if (FUSE_PLACE_NUMBER(*cursor) >= FUSE_PLACE_NUMBER(ring->tail))
				return result;
			next = first_place(FUSE_PLACE_NUMBER(*cursor) + 1,
							   header_of(copy.data)->next & FUSE_MAX_RING_PAGES);
		}
		else if (fuse_ring_get(rel, &now) && now.marks.start > *cursor)
			return FUSE_RING_OVERTAKEN;
		else
		{
			report_damage(rel, zero_damaged_pages ? WARNING : ERROR,
						  page_of(ring, Min(index_of(*cursor), ring->page_count - 1)));
			result = FUSE_RING_GAPS;
			if ((next = find_page_after(rel, ring, *cursor)) == 0)
				return result;
		}
		*cursor = next;
		CHECK_FOR_INTERRUPTS();
	}
}

void
fuse_ring_mark(Relation rel, const FuseRingMarks *marks)
{
	Buffer buffer = fuse_metapage_lock(rel, BUFFER_LOCK_EXCLUSIVE);
	GenericXLogState *state = GenericXLogStart(rel);
	Page page = GenericXLogRegisterBuffer(state, buffer, 0);
	FuseRing ring;

	if (!fuse_metapage_get_ring(rel, page, &ring))
		elog(ERROR, "table \"%s\" has no journal", RelationGetRelationName(rel));
	if (marks->start > ring.marks.start)
	{
		ring.marks.start = marks->start;
		ring.marks.trimmed_by = marks->trimmed_by;
	}
	ring.marks.frozen_before = Max(ring.marks.frozen_before, marks->frozen_before);
	if (marks->fold_xid != 0)
	{
		ring.marks.fold_start = marks->fold_start;
		ring.marks.fold_xid = marks->fold_xid;
		ring.marks.fold_subxid = marks->fold_subxid;
	}
	fuse_metapage_set_ring(page, &ring);
	GenericXLogFinish(state);
	UnlockReleaseBuffer(buffer);
}

void
fuse_ring_blank(Relation rel, FuseRingPlace place)
{
	Buffer metabuffer = fuse_metapage_lock(rel, BUFFER_LOCK_SHARE);
	FuseRing ring;

	if (fuse_metapage_get_ring(rel, BufferGetPage(metabuffer), &ring) && place >= ring.marks.start)
	{
		Buffer buffer = lock_page(rel, &ring, place);
		GenericXLogState *state = GenericXLogStart(rel);
		char *frame = GenericXLogRegisterBuffer(state, buffer, 0) + offset_of(place);
		int len = frame_length(frame);

		put_frame(frame, place, memset(frame + FRAME_HEADER_SIZE, 0, len), len);
		GenericXLogFinish(state);
		UnlockReleaseBuffer(buffer);
	}
	UnlockReleaseBuffer(metabuffer);
}

/* Zeroes what a page of the ring has from before the start. */
static void
wipe_page(Page page, FuseRingPlace start)
{
	if (header_of(page)->number < FUSE_PLACE_NUMBER(start))
	{
		memset(page + FIRST_OFFSET, 0, BLCKSZ - FIRST_OFFSET);
		((PageHeader) page)->pd_lower = FIRST_OFFSET;
	}
	else if (header_of(page)->number == FUSE_PLACE_NUMBER(start))
		memset(page + FIRST_OFFSET, 0, offset_of(start) - FIRST_OFFSET);
}

/* Writes a ring's pages, wiped, into a ring that has as many.  The two may be the same. */
static void
write_wiped(Relation from, const FuseRing *source, Relation to, const FuseRing *target)
{
	for (uint32 index = 0; index < source->page_count; index++)
	{
		Buffer old = ReadBuffer(from, page_of(source, index));
		Buffer new = from == to ? old
								: ReadBufferExtended(to, MAIN_FORKNUM, page_of(target, index),
													 RBM_ZERO_AND_LOCK, NULL);
		GenericXLogState *state = GenericXLogStart(to);
		Page page;

		LockBuffer(old, BUFFER_LOCK_EXCLUSIVE);
		page = GenericXLogRegisterBuffer(state, new, GENERIC_XLOG_FULL_IMAGE);
		memcpy(page, BufferGetPage(old), BLCKSZ);
		if (header_of(page)->magic != RING_MAGIC)
			report_damage(from, ERROR, BufferGetBlockNumber(old));
		PageSetLSN(page, (XLogRecPtr) InvalidXLogRecPtr);
		wipe_page(page, source->marks.start);
		GenericXLogFinish(state);

		if (new != old)
			UnlockReleaseBuffer(new);
		UnlockReleaseBuffer(old);
		CHECK_FOR_INTERRUPTS();
	}
}

void
fuse_ring_wipe(Relation rel)
{
	FuseRing ring;

	if (fuse_ring_get(rel, &ring))
		write_wiped(rel, &ring, rel, &ring);
}

void
fuse_ring_copy(Relation from, Relation to)
{
	GenericXLogState *state;
	FuseMetapage meta;
	FuseRing source;
	FuseRing target;
	Buffer buffer;

	if (!fuse_ring_get(from, &source))
		return;

	LockRelationForExtension(to, ExclusiveLock);
	fuse_metapage_read(to, &meta);
	target = (FuseRing){source.marks, source.tail};
	while (target.page_count < source.page_count)
		(void) take_page(to, &meta, &target);

	buffer = fuse_metapage_lock(to, BUFFER_LOCK_EXCLUSIVE);
	state = GenericXLogStart(to);
	fuse_metapage_set_ring(fuse_metapage_update(state, buffer, &meta), &target);
	GenericXLogFinish(state);
	UnlockReleaseBuffer(buffer);
	UnlockRelationForExtension(to, ExclusiveLock);

	write_wiped(from, &source, to, &target);
}
