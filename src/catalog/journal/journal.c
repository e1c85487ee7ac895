/*
 * journal.c
 *		Keeps small commits out of the manifest tables until there are enough of them to fold.
 *
 * As rows, a one-row commit costs two heap tuples and four index entries, and as many again when it
 * is compacted.  So a transaction that is committing appends its small entries, and then its
 * commit, to a ring of pages in the table's own file instead.  Like a heap tuple, such an item
 * counts if its transaction has committed.  No subtransaction is left by then, so the top-level xid
 * says all.
 *
 * The ring's size is limited, and when it is full writers go back to inserting rows.  This file
 * appends, journal_read.c searches, and journal_trim.c lets pages be reused.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/guc.h"

#include "catalog/journal/journal_internal.h"
#include "catalog/schema.h"
#include "catalog/storages.h"
#include "compat.h"
#include "context.h"
#include "store/metapage.h"

/* What one transaction may put in a table's journal. */
#define MAX_ITEM_BYTES (BLCKSZ / 2)
#define MAX_ENTRIES 64

/* Where a storage was last found, and what the current transaction has put in its journal. */
typedef struct Home
{
	FuseStorageId storage;
	Oid relid;
	RelFileLocator file;
	FuseXid unused_by; /* in place of those two: the transaction that is making the storage */
	FuseXid writer;
	int entries;
} Home;

int fuse_journal_pages = 4 * 1024 * 1024 / BLCKSZ;

static Home homes[256];

void
fuse_journal_init(void)
{
	DefineCustomIntVariable(
		"fuse.journal_size", "Sets how much of a table's file may hold its latest small commits.",
		"Beyond that, and with 0, they are stored as large ones are.", &fuse_journal_pages,
		fuse_journal_pages, 0, (FUSE_MAX_RING_PAGES + 1) / 2, PGC_SUSET, GUC_UNIT_BLOCKS, NULL,
		NULL, NULL);
}

static Home *
home_of(FuseStorageId storage)
{
	return &homes[storage % lengthof(homes)];
}

/* Opens a table, under a lock that some callers, who only estimate, may not have yet. */
static Relation
open_locked(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	return RelationIdGetRelation(relid);
}

/*
 * Looks up the table that has a storage.  There is none if it has just been dropped, or has lost
 * the storage in a crash.  One that we are making has no journal, and may not be in its table yet.
 */
static Relation
find_home(FuseStorageId storage, Home *home)
{
	FuseStorageRow row;
	Relation rel;

	if (!fuse_storage_row_get(storage, &row))
		return NULL;
	if (row.created_by == fuse_current_xid() && row.created_by != 0)
	{
		*home = (Home){storage, .unused_by = row.created_by};
		return NULL;
	}
	if ((rel = open_locked(row.relid)) == NULL)
		return NULL;

	if (RelationUsesLocalBuffers(rel) ||
		(fuse_is_table(rel) && fuse_metapage_storage(rel) == storage))
	{
		*home = (Home){storage, row.relid, rel->rd_locator};
		return rel;
	}
	if (RelationIsPermanent(rel) && fuse_storage_row_get(storage, &row))
		elog(ERROR, "table \"%s\" does not have its storage", RelationGetRelationName(rel));
	RelationClose(rel);
	return NULL;
}

Relation
fuse_journal_open_table(FuseStorageId storage)
{
	Home *home = home_of(storage);
	Relation rel = NULL;

	if (home->storage == storage && home->unused_by != 0 && home->unused_by == fuse_current_xid())
		return NULL;
	if (home->storage == storage && OidIsValid(home->relid) &&
		(rel = open_locked(home->relid)) != NULL &&
		!RelFileLocatorEquals(rel->rd_locator, home->file))
	{
		RelationClose(rel);
		rel = NULL;
	}
	if (rel == NULL)
		rel = find_home(storage, home);

	/* No worker would fold it. */
	if (rel != NULL && RelationUsesLocalBuffers(rel))
	{
		RelationClose(rel);
		return NULL;
	}
	return rel;
}

/* Appends an item of a commit, and frees it. */
static bool
append_small(FuseStorageId storage, StringInfo item)
{
	Relation rel = item->len <= MAX_ITEM_BYTES ? fuse_journal_open_table(storage) : NULL;
	bool appended = false;

	if (rel != NULL)
	{
		/* Extents double, so leave room in the last for the items that can't go elsewhere. */
		appended = fuse_ring_append(rel, item->data, item->len,
									fuse_journal_pages - fuse_journal_pages / 16);
		RelationClose(rel);
	}
	pfree(item->data);
	return appended;
}

void
fuse_journal_append(Relation rel, StringInfo item)
{
	if (item->len > FUSE_MAX_FRAME ||
		!fuse_ring_append(rel, item->data, item->len, FUSE_MAX_RING_PAGES))
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("journal of table \"%s\" is full", RelationGetRelationName(rel)),
						errhint("End the transactions that have been open for long.")));
	pfree(item->data);
}

static int
entries_written(FuseStorageId storage, FuseXid xid)
{
	const Home *home = home_of(storage);

	return home->storage == storage && home->writer == xid ? home->entries : 0;
}

bool
fuse_journal_add_entry(FuseManifest manifest, const FuseEntry *entry, const bytea *payload)
{
	int written = entries_written(entry->storage, entry->added);
	StringInfoData item;

	if (!fuse_context.commits || IsSubTransaction() || entry->added_by != FUSE_CAUSE_WRITE ||
		entry->retired != 0 || written == MAX_ENTRIES || VARSIZE(payload) > MAX_ITEM_BYTES ||
		!fuse_catalog_exists(FUSE_PACK))
		return false;

	initStringInfo(&item);
	fuse_item_put_entry(&item, manifest, entry, payload);
	if (!append_small(entry->storage, &item))
		return false;
	home_of(entry->storage)->writer = entry->added;
	home_of(entry->storage)->entries = written + 1;
	return true;
}

/* A commit follows its entries, so that a table that only gets large writes has no journal. */
bool
fuse_journal_add_commit(const FuseCommit *commit)
{
	StringInfoData item;

	if (entries_written(commit->storage, commit->xid) == 0 || commit->clock_time < 0)
		return false;
	initStringInfo(&item);
	fuse_item_put_commit(&item, commit);
	return append_small(commit->storage, &item);
}

void
fuse_journal_withdraw_commit(const FuseCommit *commit)
{
	Relation rel = fuse_journal_open_table(commit->storage);
	StringInfoData item;

	initStringInfo(&item);
	fuse_item_put_withdrawal(&item, commit);
	fuse_journal_append(rel, &item);
	RelationClose(rel);
}
