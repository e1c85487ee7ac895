/*
 * journal.c
 *		Keeps small commits out of the manifest tables until there are enough of them to fold.
 *
 * As rows, a one-row commit costs two heap tuples and four index entries, and as many again when it
 * is compacted.  So a transaction that is committing appends its small entries, and then its commit,
 * to a ring of pages in the table's own file instead.  Like a heap tuple, such an item counts if its
 * transaction has committed.  No subtransaction is left by then, so the top-level xid says all.
 *
 * The journal has no index.  Each backend keeps the items in memory (item_set.c), and every search
 * begins by reading those that have come since.  The ring's size is limited, and when it is full
 * writers go back to inserting rows.
 *
 * A fold (fold.c) copies the items that its snapshot sees into rows and packs, and appends an item
 * that says so.  That item counts just when the copies do, and so each snapshot finds an entry in
 * exactly one place.  Folds never overlap and each sees the one before, so the latest that a snapshot
 * sees tells it all, unless that is its own transaction's.  Once every snapshot sees a fold, the ring is trimmed of what it took.
 *
 * The primary doesn't know of a standby's snapshots, unless it has feedback.  Heap would cancel all
 * the standby's queries in the database.  We let a snapshot that has fallen behind read the items from
 * the packs of the folds that it doesn't see, and for its sake a fold puts every item in a pack.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/journal.h"
#include "catalog/pack.h"
#include "catalog/schema.h"
#include "catalog/storages.h"
#include "compat.h"
#include "context.h"
#include "store/metapage.h"
#include "store/pages/ring.h"

/* What one transaction may put in a table's journal. */
#define MAX_ITEM_BYTES (BLCKSZ / 2)
#define MAX_ENTRIES 64

#define CROWDED_ITEMS 1000

typedef enum Status
{
	STATUS_UNKNOWN,
	STATUS_COMMITTED,
	STATUS_ABORTED
} Status;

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

typedef struct Fold
{
	FuseFoldRecord *record;
	char status;
} Fold;

/* The state of a journal's item set. */
typedef struct Journal
{
	RelFileLocator file;
	FuseXid frozen_before;
	FuseRingPlace start;  /* of what we have read, */
	FuseRingPlace cursor; /* and its end */
	FuseXid base;		  /* the fold that took all before the start, or 0 */
	List *folds;
	bool has_gaps; /* it may lack damaged items, which only one search can do without */
} Journal;

/* A snapshot, or NULL, with its bounds widened.  Only an MVCC snapshot has any. */
typedef struct Lens
{
	Snapshot snapshot;
	FuseXid xmin;
	FuseXid xmax;
} Lens;

/* A journal as a snapshot finds it. */
typedef struct View
{
	Lens lens;
	Snapshot newer; /* that the lens has in place of one that has fallen behind */
	FuseItemSet *set;
	Journal *journal;
	const FuseFoldRecord *fold; /* the latest that it sees with all before it; NULL for none */

	/* Our own latest fold, if that came after one that an older snapshot of ours doesn't see. */
	const FuseFoldRecord *own;
	const FuseFoldRecord *unseen;
} View;

/* One call of fuse_journal_search(). */
typedef struct Search
{
	View view;
	Lens lens;
	FuseXid own;
	bool sees_running;
	const FuseItemQuery *query;
	FuseJournalVisitor visit;
	void *arg;
} Search;

/* fuse.journal_size */
static int journal_pages = 4 * 1024 * 1024 / BLCKSZ;

static Home homes[256];

void
fuse_journal_init(void)
{
	DefineCustomIntVariable("fuse.journal_size",
							"Sets how much of a table's file may hold its latest small commits.",
							"Beyond that, and with 0, they are stored as large ones are.",
							&journal_pages, journal_pages, 0, (FUSE_MAX_RING_PAGES + 1) / 2,
							PGC_SUSET, GUC_UNIT_BLOCKS, NULL, NULL, NULL);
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
 * Looks up the table that has a storage.  There is none if it has just been dropped, or has lost the
 * storage in a crash.  One that we are making has no journal, and may not be in its table yet.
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

/* Opens the table that has a storage; NULL if there is none that can have a journal. */
static Relation
open_table(FuseStorageId storage)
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
	Relation rel = item->len <= MAX_ITEM_BYTES ? open_table(storage) : NULL;
	bool appended = false;

	if (rel != NULL)
	{
		/* Extents double, so leave room in the last for the items that can't go elsewhere. */
		appended = fuse_ring_append(rel, item->data, item->len, journal_pages - journal_pages / 16);
		RelationClose(rel);
	}
	pfree(item->data);
	return appended;
}

/* The same for an item that has no other place. */
static void
append_surely(Relation rel, StringInfo item)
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
	Relation rel = open_table(commit->storage);
	StringInfoData item;

	initStringInfo(&item);
	fuse_item_put_withdrawal(&item, commit);
	append_surely(rel, &item);
	RelationClose(rel);
}

/* The outcome of a transaction, which is kept in *status once there is one. */
static Status
resolve(char *status, FuseXid xid)
{
	if (*status == STATUS_UNKNOWN && !TransactionIdIsCurrentTransactionId((TransactionId) xid) &&
		!TransactionIdIsInProgress((TransactionId) xid))
		*status = TransactionIdDidCommit((TransactionId) xid) ? STATUS_COMMITTED : STATUS_ABORTED;
	return *status;
}

/* An item of an aborted transaction has been blanked by the time that it is frozen. */
static char
first_status(FuseXid xid, FuseXid frozen_before)
{
	return xid < frozen_before ? STATUS_COMMITTED : STATUS_UNKNOWN;
}

static Lens
lens_of(Snapshot snapshot)
{
	Lens lens = {snapshot, PG_UINT64_MAX, PG_UINT64_MAX};

	if (snapshot != NULL && snapshot->snapshot_type == SNAPSHOT_MVCC)
	{
		lens.xmax = fuse_xid_widen(snapshot->xmax);
		lens.xmin = lens.xmax - (TransactionId) (snapshot->xmax - snapshot->xmin);
	}
	return lens;
}

/* Whether a transaction's outcome counts. */
static bool
had_ended(const Lens *lens, FuseXid xid)
{
	return xid < lens->xmin ||
		   (xid < lens->xmax && !XidInMVCCSnapshot((TransactionId) xid, lens->snapshot));
}

static bool
sees_fold(const Lens *lens, FuseXid xid, FuseXid subxid, char *status)
{
	if (xid == fuse_current_xid())
		return TransactionIdIsCurrentTransactionId((TransactionId) subxid);
	return had_ended(lens, xid) && resolve(status, subxid) == STATUS_COMMITTED;
}

static void
note_withdrawal(const FuseItemSet *set, const FuseItem *withdrawal)
{
	for (int i = list_length(set->items) - 1; i >= 0; i--)
	{
		FuseItem *item = list_nth(set->items, i);

		if (item->kind == FUSE_ITEM_COMMIT && item->xid == withdrawal->xid &&
			item->low == withdrawal->low)
		{
			item->withdrawn = true;
			return;
		}
	}
}

/* Takes a frame into a journal's set. */
static void
load_frame(FuseRingPlace place, const char *data, int len, void *arg)
{
	FuseItemSet *set = arg;
	Journal *journal = set->state;
	FuseItem item = fuse_item_open(place, data, len);

	item.status = first_status(item.xid, journal->frozen_before);
	if (item.kind == FUSE_ITEM_FOLD)
	{
		MemoryContext caller = MemoryContextSwitchTo(set->context);
		Fold *fold = palloc(sizeof(Fold));

		*fold = (Fold){fuse_item_get_fold(&item), item.status};
		journal->folds = lappend(journal->folds, fold);
		MemoryContextSwitchTo(caller);
	}
	else if (item.kind == FUSE_ITEM_WITHDRAWAL)
		note_withdrawal(set, &item);
	else if (item.kind != FUSE_ITEM_BLANK)
		(void) fuse_item_set_add(set, &item);
}

/* Begins a journal's set, after the latest fold's items if it can do without those. */
static void
begin_loading(FuseItemSet *set, Relation rel, const FuseRingMarks *marks, const Lens *lens,
			  bool whole)
{
	Journal *journal = MemoryContextAlloc(set->context, sizeof(Journal));
	char status = STATUS_UNKNOWN;

	*journal = (Journal){rel->rd_locator, marks->frozen_before, marks->start};
	if (!whole && marks->fold_start > marks->start && marks->fold_xid >= marks->frozen_before &&
		marks->fold_xid != fuse_current_xid() &&
		sees_fold(lens, marks->fold_xid, marks->fold_subxid, &status))
	{
		journal->start = marks->fold_start;
		journal->base = marks->fold_xid;
	}
	journal->cursor = journal->start;
	set->state = journal;
}

/* Whether what we have read is of use, and no more than the journal still has. */
static bool
is_current(const Journal *journal, Relation rel, const FuseRingMarks *marks, const Lens *lens,
		   bool whole)
{
	return RelFileLocatorEquals(journal->file, rel->rd_locator) && !journal->has_gaps &&
		   journal->frozen_before == marks->frozen_before && journal->start >= marks->start &&
		   (journal->start == marks->start || (!whole && had_ended(lens, journal->base)));
}

/* Brings the set up to date for the view's lens.  Returns false if it must be tried again. */
static bool
load_journal(View *view, Relation rel, FuseStorageId storage, const FuseRing *ring)
{
	FuseItemSetKey key = {storage};
	FuseItemSet *set = fuse_item_set_get(key);
	bool whole = view->lens.snapshot == NULL;
	FuseRingRead result;

	if (set->state != NULL && !is_current(set->state, rel, &ring->marks, &view->lens, whole))
	{
		fuse_item_set_discard(set);
		set = fuse_item_set_get(key);
	}
	if (set->state == NULL)
		begin_loading(set, rel, &ring->marks, &view->lens, whole);

	view->journal = set->state;
	view->journal->has_gaps = zero_damaged_pages;
	result = fuse_ring_read(rel, ring, &view->journal->cursor, load_frame, set);
	view->journal->has_gaps = result == FUSE_RING_GAPS;
	if (result == FUSE_RING_OVERTAKEN)
		fuse_item_set_discard(set);
	else
		view->set = set;
	return view->set != NULL;
}

static void
find_folds(View *view)
{
	const FuseFoldRecord *own = NULL;

	for (int i = list_length(view->journal->folds) - 1; i >= 0 && view->fold == NULL; i--)
	{
		Fold *fold = list_nth(view->journal->folds, i);
		const FuseFoldRecord *record = fold->record;

		if (!sees_fold(&view->lens, record->xid, record->subxid, &fold->status))
		{
			if (own != NULL && view->unseen == NULL &&
				resolve(&fold->status, record->subxid) == STATUS_COMMITTED)
				view->unseen = record;
		}
		else if (record->xid != fuse_current_xid())
			view->fold = record;
		else if (own == NULL)
			own = record;
	}
	if (view->unseen != NULL)
		view->own = own;
	else if (own != NULL)
		view->fold = own;
}

/* Returns false if the storage has no journal.  With no snapshot, no fold counts. */
static bool
open_view(View *view, FuseStorageId storage, Snapshot snapshot)
{
	Relation rel = open_table(storage);
	FuseRing ring;

	*view = (View){0};
	if (rel == NULL)
		return false;
	while (view->set == NULL && fuse_ring_get(rel, &ring))
	{
		if (view->newer != NULL)
			UnregisterSnapshot(view->newer);
		view->lens = lens_of(snapshot);
		view->newer = NULL;
		if (!had_ended(&view->lens, ring.marks.trimmed_by))
			view->lens = lens_of(view->newer = fuse_committed_snapshot());
		(void) load_journal(view, rel, storage, &ring);
	}
	RelationClose(rel);
	if (view->set == NULL)
		return false;

	if (snapshot != NULL)
		find_folds(view);
	return true;
}

static void
close_view(View *view)
{
	fuse_item_set_release(view->set);
	if (view->newer != NULL)
		UnregisterSnapshot(view->newer);
}

/* Whether a fold, or one before it, has taken an item. */
static bool
has_taken(const FuseFoldRecord *fold, const FuseItem *item)
{
	return fold != NULL &&
		   (item->place < fold->start ||
			(item->place < fold->end && fuse_point_sees_whole(fold->point, item->xid)));
}

static bool
is_folded(const View *view, const FuseItem *item)
{
	return has_taken(view->fold, item) ||
		   (has_taken(view->own, item) && !has_taken(view->unseen, item));
}

static bool
visit_if_seen(FuseItem *item, void *arg)
{
	const Search *search = arg;
	bool own = item->xid == search->own;
	Status status;

	if (is_folded(&search->view, item) ||
		(!own && !search->sees_running && !had_ended(&search->lens, item->xid)))
		return true;

	/* Those who wait for a commit in flight must find it while it is being recorded anew. */
	status = own ? STATUS_COMMITTED : resolve(&item->status, item->xid);
	if (status == STATUS_UNKNOWN)
		return !search->sees_running || search->visit(item, (TransactionId) item->xid, search->arg);
	return status == STATUS_ABORTED || item->withdrawn ||
		   search->visit(item, InvalidTransactionId, search->arg);
}

static bool
visit_if_ended(FuseItem *item, void *arg)
{
	const Search *search = arg;

	return !had_ended(&search->lens, item->xid) ||
		   search->visit(item, InvalidTransactionId, search->arg);
}

/* Searches a pack if it has items that the search's snapshot would have found in the journal. */
static bool
recover_from_pack(const FusePack *pack, FusePackRow *row, void *arg)
{
	const Search *search = arg;

	return !pack->journaled || pack->first_xid >= search->lens.xmax ||
		   had_ended(&search->lens, pack->folder) || !had_ended(&search->view.lens, pack->folder) ||
		   fuse_pack_search(row, search->query, visit_if_ended, arg);
}

/* Packs that have been deleted since count too: to prune them cancels our query. */
static bool
recover(Search *search, FuseStorageId storage, char kind)
{
	return fuse_packs_made_by(storage, NULL, kind, search->lens.xmin, search->view.lens.xmax, 0,
							  PG_INT64_MAX, recover_from_pack, search);
}

bool
fuse_journal_search(FuseStorageId storage, Snapshot snapshot, FuseJournalSight sight,
					const FuseItemQuery *query, FuseJournalVisitor visit, void *arg)
{
	Search search = {.query = query, .visit = visit, .arg = arg};
	bool more = true;

	if (!open_view(&search.view, storage, snapshot))
		return true;
	search.lens = search.view.newer != NULL ? lens_of(snapshot) : search.view.lens;
	search.own = fuse_current_xid();
	search.sees_running = sight == FUSE_JOURNAL_LATEST || snapshot == NULL ||
						  snapshot->snapshot_type == SNAPSHOT_DIRTY;

	if (search.view.newer != NULL)
	{
		/* Later writes are not recovered, and only on a standby can one do without them. */
		if (!snapshot->takenDuringRecovery)
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("could not serialize access due to concurrent compaction")));
		more = recover(&search, storage, (char) query->kind) &&
			   recover(&search, storage, FUSE_PACK_MOVED);
	}
	more = more && fuse_item_set_search(search.view.set, query, visit_if_seen, &search);
	close_view(&search.view);
	return more;
}

bool
fuse_journal_has_passed(FuseStorageId storage, Snapshot snapshot)
{
	Relation rel = open_table(storage);
	Lens lens = lens_of(snapshot);
	FuseRing ring;

	if (rel == NULL)
		return false;
	(void) fuse_ring_get(rel, &ring);
	RelationClose(rel);
	return !had_ended(&lens, ring.marks.trimmed_by);
}

bool
fuse_journal_is_crowded(FuseStorageId storage, Snapshot snapshot)
{
	FuseRingPlace start;
	int count = 0;
	bool crowded;
	View view;

	if (!open_view(&view, storage, snapshot))
		return false;
	start = view.fold != NULL ? view.fold->start : view.journal->start;
	for (int i = list_length(view.set->items) - 1; i >= 0 && count < CROWDED_ITEMS; i--)
		count += !is_folded(&view, list_nth(view.set->items, i));
	crowded = count == CROWDED_ITEMS ||
			  (count > 0 && FUSE_PLACE_NUMBER(view.journal->cursor) - FUSE_PLACE_NUMBER(start) >
								(uint64) journal_pages / 4);
	close_view(&view);
	return crowded;
}

/* Whether a fold that has not aborted comes after the view's. */
static bool
misses_fold(const View *view)
{
	for (int i = list_length(view->journal->folds) - 1; i >= 0; i--)
	{
		Fold *fold = list_nth(view->journal->folds, i);

		if (fold->record == view->fold)
			break;
		if (resolve(&fold->status, fold->record->subxid) != STATUS_ABORTED)
			return true;
	}
	return view->newer != NULL;
}

static void
record_fold(FuseStorageId storage, const FuseFoldRecord *fold)
{
	Relation rel = open_table(storage);
	StringInfoData item;

	Assert(CheckRelationLockedByMe(rel, ShareUpdateExclusiveLock, true));
	initStringInfo(&item);
	fuse_item_put_fold(&item, fold);
	append_surely(rel, &item);
	fuse_ring_mark(rel, &(FuseRingMarks){.fold_start = fold->start,
										 .fold_xid = fold->xid,
										 .fold_subxid = fold->subxid});
	RelationClose(rel);
}

bool
fuse_journal_fold(FuseStorageId storage, Snapshot snapshot, FuseItemVisitor visit, void *arg)
{
	FuseFoldRecord fold;
	FuseXid *left;
	int nleft = 0;
	int count;
	View view;

	if (!open_view(&view, storage, snapshot))
		return true;
	if (misses_fold(&view))
	{
		close_view(&view);
		return false;
	}

	fold = (FuseFoldRecord){U64FromFullTransactionId(GetTopFullTransactionId()),
							U64FromFullTransactionId(GetCurrentFullTransactionId()),
							view.journal->cursor, view.journal->cursor};
	count = list_length(view.set->items);
	left = palloc(count * sizeof(FuseXid));
	for (int i = 0; i < count; i++)
	{
		FuseItem *item = list_nth(view.set->items, i);

		if (is_folded(&view, item) || resolve(&item->status, item->xid) == STATUS_ABORTED)
			continue;
		if (item->xid == fold.xid || !had_ended(&view.lens, item->xid))
		{
			fold.start = Min(fold.start, item->place);
			left[nleft++] = item->xid;
		}
		else if (!item->withdrawn)
			(void) visit(item, arg);
	}
	fold.point = fuse_point_make(view.lens.xmax, left, nleft, 0, 0);
	record_fold(storage, &fold);
	pfree(left);
	close_view(&view);
	return true;
}

/* A pass over all the frames of a table's journal. */
typedef struct Pass
{
	Relation rel;
	FuseXid horizon;
	FuseRing ring;
	FuseRingMarks marks; /* to store */
} Pass;

static bool
begin_pass(Pass *pass, Relation rel, FuseXid horizon)
{
	*pass = (Pass){rel, horizon};
	return fuse_metapage_storage(rel) != 0 && fuse_ring_get(rel, &pass->ring);
}

static void
run_pass(Pass *pass, FuseFrameVisitor visit)
{
	FuseRingPlace cursor = pass->ring.marks.start;

	while (fuse_ring_read(pass->rel, &pass->ring, &cursor, visit, pass) == FUSE_RING_OVERTAKEN)
	{
		(void) fuse_ring_get(pass->rel, &pass->ring);
		cursor = pass->ring.marks.start;
	}
}

static void
find_settled_fold(FuseRingPlace place, const char *data, int len, void *arg)
{
	Pass *pass = arg;
	FuseFoldRecord *fold;
	FuseItem item;

	if (data[0] != FUSE_ITEM_FOLD)
		return;
	item = fuse_item_open(place, data, len);
	item.status = first_status(item.xid, pass->ring.marks.frozen_before);
	fold = fuse_item_get_fold(&item);
	if (fold->xid < pass->horizon && resolve(&item.status, fold->subxid) == STATUS_COMMITTED)
		pass->marks = (FuseRingMarks){fold->start, fold->xid};
}

void
fuse_journal_trim(Relation rel, FuseXid horizon)
{
	Pass pass;

	if (!begin_pass(&pass, rel, horizon) || pass.ring.marks.fold_start <= pass.ring.marks.start ||
		horizon <= pass.ring.marks.trimmed_by)
		return;
	run_pass(&pass, find_settled_fold);
	if (pass.marks.start > pass.ring.marks.start)
		fuse_ring_mark(rel, &pass.marks);
}

static void
blank_if_aborted(FuseRingPlace place, const char *data, int len, void *arg)
{
	Pass *pass = arg;
	FuseItem item = fuse_item_open(place, data, len);

	if (item.xid < pass->ring.marks.frozen_before || item.xid >= pass->horizon ||
		item.kind == FUSE_ITEM_BLANK)
		return;
	pass->marks.frozen_before = pass->horizon;
	if (resolve(&item.status, item.kind == FUSE_ITEM_FOLD ? fuse_item_get_fold(&item)->subxid
														  : item.xid) == STATUS_ABORTED)
		fuse_ring_blank(pass->rel, place);
}

void
fuse_journal_freeze(Relation rel, FuseXid horizon)
{
	Pass pass;

	fuse_journal_trim(rel, horizon);
	if (!begin_pass(&pass, rel, horizon))
		return;
	run_pass(&pass, blank_if_aborted);
	if (pass.marks.frozen_before != 0)
		fuse_ring_mark(rel, &pass.marks);
}
