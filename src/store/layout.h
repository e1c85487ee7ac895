/*
 * layout.h
 *		The pages of a fuse table's relation.  Private to store/.
 *
 * Page 0 is the metapage.  Every other page belongs to the block directory, to the ring, or to one
 * block, or is free.  All have the standard header, with pd_lower at the end of what they hold.
 * The server's data checksums may be off, so the metapage and each directory entry have their own.
 */
#ifndef FUSE_STORE_LAYOUT_H
#define FUSE_STORE_LAYOUT_H

#include "access/generic_xlog.h"
#include "storage/bufmgr.h"
#include "storage/bufpage.h"

#include "store/address.h"
#include "store/ring_state.h"

#define FUSE_METAPAGE 0
#define FUSE_MAGIC 0x45535546 /* "FUSE" */

/* A metapage gets the second version along with a ring. */
#define FUSE_PLAIN_VERSION 1
#define FUSE_RING_VERSION 2

#define FUSE_DIRECTORY_EXTENTS 24
#define FUSE_FREE_EXTENTS (BLCKSZ / 16)

typedef struct FuseExtent
{
	BlockNumber first;
	BlockNumber count;
} FuseExtent;

typedef struct FuseMetapage
{
	uint32 magic;
	uint32 version;
	FuseStorageId storage;
	int64 next_position;
	uint32 head_checksum;  /* of the fields above, which every later version keeps */
	uint32 space_checksum; /* of those below, up to the last used element of "free" */
	uint64 next_block_id;
	BlockNumber end;		/* no page from here on has been handed out */
	uint32 slot_count;		/* directory entries, used or not */
	uint32 first_free_slot; /* no entry before it is unused */
	uint32 free_count;

	/* Where the directory is: its i-th extent has 2^i pages. */
	BlockNumber directory[FUSE_DIRECTORY_EXTENTS];

	/* The largest gaps that the last vacuum left. */
	FuseExtent free[FUSE_FREE_EXTENTS];
} FuseMetapage;

typedef struct FuseDirectoryEntry
{
	uint64 id;	   /* 0 if the slot is unused */
	uint64 writer; /* the top-level xid8 that wrote the block */
	FuseExtent head;
	FuseExtent tail; /* the pages that the head had no room for; mostly none */
	uint32 slot;	 /* its own */
	uint32 checksum; /* of the fields above */
} FuseDirectoryEntry;

static inline BlockNumber
fuse_entry_page_count(const FuseDirectoryEntry *entry)
{
	return entry->head.count + entry->tail.count;
}

/* Where the block's page with this ordinal is. */
static inline BlockNumber
fuse_entry_page(const FuseDirectoryEntry *entry, BlockNumber ordinal)
{
	return ordinal < entry->head.count ? entry->head.first + ordinal
									   : entry->tail.first + (ordinal - entry->head.count);
}

/* What precedes a block's bytes on each of its pages. */
typedef struct FuseDataHeader
{
	uint64 id;
	uint32 ordinal; /* of the page within the block */
	uint32 magic;
} FuseDataHeader;

#define FUSE_PAGE_SPACE (BLCKSZ - MAXALIGN(SizeOfPageHeaderData))
#define FUSE_SLOTS_PER_PAGE (FUSE_PAGE_SPACE / sizeof(FuseDirectoryEntry))
#define FUSE_BYTES_PER_PAGE (FUSE_PAGE_SPACE - sizeof(FuseDataHeader))

/* Whether a page's header says that it holds "size" bytes.  WAL drops any that lie beyond. */
static inline bool
fuse_page_holds(Page page, Size size)
{
	PageHeader header = (PageHeader) page;

	return header->pd_lower == MAXALIGN(SizeOfPageHeaderData) + size && header->pd_upper == BLCKSZ;
}

/* Initializes a page that will hold "size" bytes, and returns where they go. */
static inline void *
fuse_page_init(Page page, Size size)
{
	PageInit(page, BLCKSZ, 0);
	((PageHeader) page)->pd_lower = MAXALIGN(SizeOfPageHeaderData) + size;
	return PageGetContents(page);
}

/* Returns the metapage, locked and with its head verified.  The relation must have one. */
extern Buffer fuse_metapage_lock(Relation rel, int mode);

static inline FuseMetapage *
fuse_metapage_of(Page page)
{
	return (FuseMetapage *) PageGetContents(page);
}

/* Copies the metapage, all of it verified. */
extern void fuse_metapage_read(Relation rel, FuseMetapage *meta);

/* Writes back a copy that was taken under the extension lock, and returns the page's new image. */
extern Page fuse_metapage_update(GenericXLogState *state, Buffer buffer, FuseMetapage *meta);

/* Copies and verifies what a metapage says of the ring; false, and all zeros, if there is none. */
extern bool fuse_metapage_get_ring(Relation rel, Page page, FuseRing *ring);
extern void fuse_metapage_set_ring(Page page, FuseRing *ring);

#define FUSE_OWN_EXTENTS (FUSE_DIRECTORY_EXTENTS + FUSE_RING_EXTENTS)

/*
 * Copies the metapage, lists the extents of the directory and the ring, and returns their number.
 */
extern int fuse_metapage_read_extents(Relation rel, FuseMetapage *meta, FuseExtent *extents);

/* Writes the first metapage, unless there is one already; returns whether it did. */
extern bool fuse_metapage_write_first(Relation rel, const FuseMetapage *meta);

/* Makes the file at least this long.  The caller holds the extension lock. */
extern void fuse_pages_extend(Relation rel, BlockNumber length);

/* Takes consecutive pages from the smallest gap that has them, or else from the end. */
extern BlockNumber fuse_pages_take(Relation rel, FuseMetapage *meta, BlockNumber count);

/* Finds as many pages as the entry counts, sets its extents, and enters it in the directory. */
extern uint32 fuse_directory_add(Relation rel, FuseDirectoryEntry *entry);

/* Whether a directory page has a sound entry for one of its slots, and that entry either way. */
extern bool fuse_directory_peek(Page page, uint32 slot, FuseDirectoryEntry *entry);

/* The page that has a slot. */
extern BlockNumber fuse_directory_page(const FuseMetapage *meta, uint32 slot);

/* Reads a slot's entry; false if there is no such slot. */
extern bool fuse_directory_get(Relation rel, uint32 slot, FuseDirectoryEntry *entry);

/* Appends a slot, used or not, to a directory that is being copied. */
extern void fuse_directory_append(Relation rel, FuseDirectoryEntry *entry);

#endif /* FUSE_STORE_LAYOUT_H */
