/*
 * journal.h
 *		A table's journal: the entries and commits of small transactions, in its own file.
 */
#ifndef FUSE_CATALOG_JOURNAL_JOURNAL_H
#define FUSE_CATALOG_JOURNAL_JOURNAL_H

#include "utils/relcache.h"

#include "catalog/journal/item_set.h"

extern void fuse_journal_init(void);

/* Each returns false if the journal is not the place for it, or has no room. */
extern bool fuse_journal_add_entry(FuseManifest manifest, const FuseEntry *entry,
								   const bytea *payload);
extern bool fuse_journal_add_commit(const FuseCommit *commit);

extern void fuse_journal_withdraw_commit(const FuseCommit *commit);

typedef enum FuseJournalSight
{
	FUSE_JOURNAL_VISIBLE, /* as a FuseCatalogScan does rows, for any kind of snapshot or NULL */
	FUSE_JOURNAL_LATEST	  /* all that have not aborted */
} FuseJournalSight;

/* "in_flight" is the item's transaction if that is another one and still running. */
typedef bool (*FuseJournalVisitor)(const FuseItem *item, TransactionId in_flight, void *arg);

/*
 * Visits the items that no fold has taken as far as the snapshot sees, and returns false if the
 * visitor has stopped.  Without an MVCC snapshot, search here before the rows and packs: an item
 * can then be found twice while a fold commits, but is never missed.
 */
extern bool fuse_journal_search(FuseStorageId storage, Snapshot snapshot, FuseJournalSight sight,
								const FuseItemQuery *query, FuseJournalVisitor visit, void *arg);

/* Whether the journal has been trimmed of items that are in it for a standby's snapshot. */
extern bool fuse_journal_has_passed(FuseStorageId storage, Snapshot snapshot);

/* Whether the snapshot finds so much in the journal that a fold would pay. */
extern bool fuse_journal_is_crowded(FuseStorageId storage, Snapshot snapshot);

/*
 * Records a fold by the current transaction, which holds ShareUpdateExclusiveLock, and visits the
 * items that it takes: all that the snapshot sees of other transactions.  Returns false, having
 * done nothing, if there has been a fold that the snapshot doesn't see.
 */
extern bool fuse_journal_fold(FuseStorageId storage, Snapshot snapshot, FuseItemVisitor visit,
							  void *arg);

/* Lets the pages be reused whose items were folded by transactions before the horizon. */
extern void fuse_journal_trim(Relation rel, FuseXid horizon);

/* Makes the journal do without the outcomes in pg_xact of the transactions before the horizon. */
extern void fuse_journal_freeze(Relation rel, FuseXid horizon);

#endif /* FUSE_CATALOG_JOURNAL_JOURNAL_H */
