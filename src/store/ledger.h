/*
 * ledger.h
 *		Who this database is as a writer of objects, and which directories it has written to.
 */
#ifndef FUSE_LEDGER_H
#define FUSE_LEDGER_H

#include "store/store.h"

/* Differs between any two databases, even if one is a copy of the other. */
extern uint64 fuse_writer_id(void);

/* A directory whose objects this database may remove. */
typedef struct FuseLedgerEntry
{
	FuseStorageId storage;
	uint64 xid; /* the top-level xid8 that first wrote there, or 0 */
	Oid relid;	/* the table that had the storage then */
	Oid role;	/* whose credentials reach the directory once the table is gone */
	char *directory;
} FuseLedgerEntry;

/* Enters a directory, or else sets its role and returns false.  Durable; no rollback undoes it. */
extern bool fuse_ledger_add(const FuseLedgerEntry *entry);
extern void fuse_ledger_remove(const FuseLedgerEntry *entry);

/* The FuseLedgerEntries of a storage, or with 0 of all. */
extern List *fuse_ledger_list(FuseStorageId storage);

#endif /* FUSE_LEDGER_H */
