/*
 * commit.h
 *		A commit to a table, wherever it is kept.
 */
#ifndef FUSE_CATALOG_COMMIT_H
#define FUSE_CATALOG_COMMIT_H

#include "datatype/timestamp.h"
#include "storage/itemptr.h"
#include "utils/uuid.h"

#include "catalog/point.h"
#include "store/address.h"

/* What a commit did to a table.  These bits are stored. */
typedef enum FuseOperation
{
	FUSE_OP_INSERT = 1 << 0,
	FUSE_OP_UPDATE = 1 << 1,
	FUSE_OP_DELETE = 1 << 2,
	FUSE_OP_TRUNCATE = 1 << 3,
	FUSE_OP_COMPACT = 1 << 4,
	FUSE_OP_RECLUSTER = 1 << 5,
	FUSE_OP_FLASHBACK = 1 << 6,
	FUSE_OP_UPKEEP = 1 << 7 /* compaction that nobody asked for */
} FuseOperation;

typedef struct FuseCommit
{
	FuseStorageId storage;
	TimestampTz time;		/* strictly increasing in the storage */
	TimestampTz clock_time; /* the same for all of a transaction's tables; earlier if displaced */
	FuseXid xid;
	int operations;
	int nquery_ids;
	pg_uuid_t *query_ids;

	/* Not stored. */
	TimestampTz keeps_since; /* to record: if not 0, the history before this time expires */
	TransactionId in_flight; /* set by a dirty snapshot while it is still committing */
	ItemPointerData tid;	 /* of its row in fuse.snapshot, if it has one */
	bool journaled;			 /* we have recorded it in the journal */
} FuseCommit;

/* Whether users know a commit as a snapshot.  Upkeep changes no row, and nobody asked for it. */
static inline bool
fuse_commit_is_listed(const FuseCommit *commit)
{
	return commit->operations != FUSE_OP_UPKEEP;
}

#endif /* FUSE_CATALOG_COMMIT_H */
