/*
 * store.h
 *		Where a block's bytes live.
 *
 * A store keeps immutable byte strings.  It knows nothing of transactions, except that it notes
 * who wrote each block, so that vacuum can tell an abandoned write from one in progress.
 */
#ifndef FUSE_STORE_PAGES_STORE_H
#define FUSE_STORE_PAGES_STORE_H

#include "storage/buffile.h"
#include "utils/rel.h"

#include "store/address.h"
#include "vector/vector.h"

/*
 * Stores a new block of "size" bytes, durable once the transaction commits.  It is the concatenation
 * of the pieces and, if they fall short, of what is read from "rest".
 */
extern FuseAddress fuse_store_write(Relation rel, uint64 size, const FuseBytes *pieces, int npieces,
									BufFile *rest);

/* Copies part of a block into dest.  A block that is gone or damaged raises an error. */
extern FuseReadHints fuse_store_read(Relation rel, const FuseAddress *address, uint64 offset,
									 size_t len, char *dest);

/*
 * Starts reading the first of the bytes from "offset" to "end", as many as effective_io_concurrency
 * allows.  Those before "asked" are on their way already; it returns the new such mark.
 */
extern uint64 fuse_store_prefetch(Relation rel, const FuseAddress *address, uint64 offset,
								  uint64 end, uint64 asked);

/* An entry of the relation's block directory. */
typedef struct FuseStoredBlock
{
	uint32 slot;
	uint64 id;	   /* 0 if the slot is unused */
	uint64 writer; /* the top-level xid8 */
	int64 bytes;   /* of its pages */
} FuseStoredBlock;

/* The whole directory, by slot, palloc'd. */
extern FuseStoredBlock *fuse_store_list(Relation rel, uint32 *count);

/* Gives the pages of these blocks to later writes.  No rollback undoes it. */
extern void fuse_store_free(Relation rel, const FuseStoredBlock *blocks, int count);

/* Blanks every page that still has the bytes of a freed block or an old frame, in the file too. */
extern void fuse_store_wipe(Relation rel);

/* The bytes of the file that blocks have or can get. */
extern int64 fuse_store_capacity(Relation rel);

/* Copies the storage, with no gaps, into an empty relation.  Every address holds there too. */
extern void fuse_store_copy(Relation from, Relation to);

/* Hears of a problem, which is a sentence, with the part of a table that "location" names. */
typedef void (*FuseProblemReport)(void *arg, const char *location, const char *problem);

/* Reports what is wrong with the directory and the free space.  A bad metapage raises its error. */
extern void fuse_store_check(Relation rel, FuseProblemReport report, void *arg);

/* Raises an error unless the space that a block has in its store fits its size exactly. */
extern void fuse_store_check_size(Relation rel, const FuseAddress *address);

#endif /* FUSE_STORE_PAGES_STORE_H */
