/*
 * entry.h
 *		What segments and deletions have in common, wherever they are kept.
 */
#ifndef FUSE_CATALOG_ENTRY_H
#define FUSE_CATALOG_ENTRY_H

#include "storage/itemptr.h"

#include "catalog/point.h"
#include "store/address.h"
#include "store/ring_state.h"

/* Numbers a row version within its storage.  Starts at 1 and is never reused. */
typedef int64 FusePosition;

typedef enum FuseManifest
{
	FUSE_MANIFEST_SEGMENTS,
	FUSE_MANIFEST_DELETIONS
} FuseManifest;

/* Why an entry was added or retired.  These letters are stored. */
typedef enum FuseCause
{
	FUSE_CAUSE_NONE = '-',
	FUSE_CAUSE_WRITE = 'w',		 /* rows inserted, or deleted, by DML */
	FUSE_CAUSE_COMPACTION = 'c', /* the same rows, or deletions, stored another way */
	FUSE_CAUSE_INHERITED = 'i', /* a deletion of rows that came with a block, and never were here */
	FUSE_CAUSE_TRUNCATE = 't',	/* as a deletion: every position up to last_position */
	FUSE_CAUSE_LOCK = 'l'		/* a deletion entry that only locks its positions */
} FuseCause;

typedef struct FuseEntry
{
	FuseStorageId storage;
	FuseXid added;
	int32 seq;			 /* (storage, added, seq) names the entry for ever */
	CommandId added_cid; /* the earliest command in it */
	FuseCause added_by;
	FuseXid retired; /* 0 while it is live */
	CommandId retired_cid;
	FuseCause retired_by;
	FusePosition first_position;
	FusePosition last_position;
	int64 row_count; /* rows stored or deleted; 0 for a truncation */
	int32 block_count;
	int64 bytes_uncompressed;
	int64 bytes_compressed;
	int64 index_size;

	/* Not stored. */
	FuseManifest manifest;	 /* that it belongs to */
	ItemPointerData tid;	 /* of the row version that was read, if it is a row */
	FuseRingPlace place;	 /* where it is in the journal, or else 0 */
	bool folded;			 /* a fold has moved it from there, and is its row's inserter */
	TransactionId writer;	 /* its xmin, which can be a subtransaction */
	TransactionId in_flight; /* the same, if that is another transaction and still running */
} FuseEntry;

/*
 * Entries are searched for by position in classes of width, since a class bounds how far before a
 * position an entry that holds it can begin.  Deletions stay within a range, so none is in the
 * last.
 */
#define FUSE_WIDEST_SPAN 3

static inline int64
fuse_span_width(int span)
{
	return span < FUSE_WIDEST_SPAN ? 16 << 5 * span : PG_INT64_MAX;
}

static inline int
fuse_span_of(FusePosition first, FusePosition last)
{
	int span = 0;

	while (span < FUSE_WIDEST_SPAN && last - first >= fuse_span_width(span))
		span++;
	return span;
}

#endif /* FUSE_CATALOG_ENTRY_H */
