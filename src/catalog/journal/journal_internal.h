/*
 * journal_internal.h
 *		What the files of the journal share.
 */
#ifndef FUSE_CATALOG_JOURNAL_JOURNAL_INTERNAL_H
#define FUSE_CATALOG_JOURNAL_JOURNAL_INTERNAL_H

#include "access/xact.h"
#include "storage/procarray.h"

#include "catalog/journal/journal.h"
#include "store/pages/ring.h"

typedef enum FuseOutcome
{
	FUSE_OUTCOME_UNKNOWN,
	FUSE_OUTCOME_COMMITTED,
	FUSE_OUTCOME_ABORTED
} FuseOutcome;

/* fuse.journal_size */
extern int fuse_journal_pages;

/*
 * Opens the table that has a storage, for RelationClose(); NULL if there is none that can have a
 * journal.
 */
extern Relation fuse_journal_open_table(FuseStorageId storage);

/* Appends an item that has no other place, whatever the journal's size, and frees it. */
extern void fuse_journal_append(Relation rel, StringInfo item);

/* The outcome of a transaction, which is kept in *status once there is one. */
static inline FuseOutcome
fuse_journal_outcome(char *status, FuseXid xid)
{
	if (*status == FUSE_OUTCOME_UNKNOWN &&
		!TransactionIdIsCurrentTransactionId((TransactionId) xid) &&
		!TransactionIdIsInProgress((TransactionId) xid))
		*status = TransactionIdDidCommit((TransactionId) xid) ? FUSE_OUTCOME_COMMITTED
															  : FUSE_OUTCOME_ABORTED;
	return *status;
}

/* An item of an aborted transaction has been blanked by the time that it is frozen. */
static inline char
fuse_journal_first_outcome(FuseXid xid, FuseXid frozen_before)
{
	return xid < frozen_before ? FUSE_OUTCOME_COMMITTED : FUSE_OUTCOME_UNKNOWN;
}

#endif /* FUSE_CATALOG_JOURNAL_JOURNAL_INTERNAL_H */
