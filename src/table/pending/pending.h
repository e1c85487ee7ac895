/*
 * pending.h
 *		What the current transaction has done to one storage and not yet put in the manifests.
 *		Private to table/.
 *
 * Everything here belongs to a subtransaction that is still open: when a child commits, its parent
 * takes over.  Only the owner may write to the manifests, since a child's rollback would take its
 * parent's entries along.
 */
#ifndef FUSE_TABLE_PENDING_PENDING_H
#define FUSE_TABLE_PENDING_PENDING_H

#include "lib/ilist.h"
#include "utils/hsearch.h"

#include "catalog/manifest/history.h"
#include "table/manifest/segment.h"
#include "table/pending/arena.h"
#include "table/pending/claim_table.h"

/* The rows of the write buffer that are not yet in a block, by ascending position. */
typedef struct FuseOpenRows
{
	FuseArena *arena; /* has the arrays and the tuples; NULL while there are none */
	FuseRow *rows;
	int count;
	int capacity;
	int lent; /* this many rows of the array may be in use by scans, and must stay as they are */
	CommandId last_cid; /* no row has a later one */
	int64 tuple_bytes;
	int64 data_bytes; /* what block_size_threshold limits */
	Size memory;	  /* what fuse.write_buffer_size limits */

	/* The unused rest of the latest chunk for tuples. */
	char *space;
	Size space_left;
	slist_head chunks; /* those of FUSE_ROW_CHUNK_SIZE */

	/* Subtransactions nest, so the rows of each follow those of its parent. */
	struct FuseRowOwner *owners;
	int nowners;
	int owners_capacity;
} FuseOpenRows;

/* A finished block, as a segment of its own. */
typedef struct FuseSealedBlock
{
	dlist_node link;
	FuseArena *arena; /* has this struct */
	SubTransactionId owner;
	FuseSegment segment;
	FuseBlock block;
} FuseSealedBlock;

/* The claims of one subtransaction in one range and mode. */
typedef struct FuseClaimSet
{
	dlist_node link;				 /* in FusePending.claim_sets */
	struct FuseClaimSet *same_range; /* the next one */
	SubTransactionId owner;
	FuseClaimSlot *slot;
	bool spare;			 /* the slot must be given back at once */
	FuseDeletion claims; /* a reservation has no marks */
	int capacity;
} FuseClaimSet;

/* What a statement did, for the snapshot row. */
typedef struct FuseNote
{
	SubTransactionId owner;
	int operations;
	pg_uuid_t query_id;
} FuseNote;

typedef struct FusePending
{
	FuseStorageId storage; /* hash key */
	dlist_node link;
	dlist_node use_link;
	SubTransactionId used_by; /* the last to begin of the subtransactions that have changed this */
	Oid relid;
	SubTransactionId dropped_by;
	bool lenders_locked; /* see fuse_table_lock_lenders() */
	bool wrote_block;	 /* a Parquet one */

	/* Positions that we have taken and not used: [next_position, end_position). */
	FusePosition next_position;
	FusePosition end_position;
	int64 positions_taken;

	/* These lists are in the order of writing, so the innermost owner's part comes last. */
	FuseOptions options; /* as of the first open row */
	FuseOpenRows open;
	dlist_head sealed;
	int sealed_count;
	dlist_head claim_sets;
	struct claim_ranges_hash *claim_ranges; /* the first set of each range */
	struct FusePreviewChunk *previews;		/* the latest chunk */
	List *notes;
} FusePending;

/* The current transaction's FusePendings. */
extern dlist_head fuse_pendings;

/* The same, by use_link.  Those that a subtransaction or its children have changed come last. */
extern dlist_head fuse_pendings_by_use;

/* To call before the current subtransaction changes one.  fuse_pending_get() does. */
extern void fuse_pending_use(FusePending *pending);

/* NULL if the transaction has not written to the storage. */
extern FusePending *fuse_pending_find(FuseStorageId storage);

/* Makes the storage, and the struct, if need be. */
extern FusePending *fuse_pending_get(Relation rel);

/* Notes what the current statement does. */
extern void fuse_pending_note(FusePending *pending, FuseOperation operation);

/* Whether a note is of the statement with this id. */
extern bool fuse_note_is_of(const FuseNote *note, const pg_uuid_t *query_id);

/* Passes a subtransaction's notes to its parent, or without one drops them. */
extern void fuse_notes_hand_up(FusePending *pending, SubTransactionId child,
							   SubTransactionId parent);

/* Empties the list, as the transaction ends. */
extern void fuse_pendings_forget(void);

#endif /* FUSE_TABLE_PENDING_PENDING_H */
