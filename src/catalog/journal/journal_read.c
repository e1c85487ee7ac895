/*
 * journal_read.c
 *		Finds which of a journal's items a snapshot sees.
 *
 * The journal has no index.  Each backend keeps the items in memory (item_set.c), and every search
 * begins by reading those that have come since.
 *
 * A fold (fold.c) copies the items that its snapshot sees into rows and packs, and appends an item
 * that says so.  That item counts just when the copies do, and so each snapshot finds an entry in
 * exactly one place.  Folds never overlap and each sees the one before, so the latest that a
 * snapshot sees tells it all, unless that is its own transaction's.  Once every snapshot sees a
 * fold, the ring is trimmed of what it took.
 *
 * The primary doesn't know of a standby's snapshots, unless it has feedback.  Heap would cancel all
 * the standby's queries in the database.  We let a snapshot that has fallen behind read the items
 * from the packs of the folds that it doesn't see, and for its sake a fold puts every item in a
 * pack.
 */
#include "postgres.h"

#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "catalog/journal/journal_internal.h"
#include "catalog/journal/pack.h"
#include "compat.h"

#define CROWDED_ITEMS 1000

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
	return had_ended(lens, xid) && fuse_journal_outcome(status, subxid) == FUSE_OUTCOME_COMMITTED;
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

	item.status = fuse_journal_first_outcome(item.xid, journal->frozen_before);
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
	char status = FUSE_OUTCOME_UNKNOWN;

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
				fuse_journal_outcome(&fold->status, record->subxid) == FUSE_OUTCOME_COMMITTED)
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
	Relation rel = fuse_journal_open_table(storage);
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
		{
			/* The tail must be as late as any snapshot, or we might miss a fold that it sees. */
			view->newer = fuse_committed_snapshot();
			view->lens = lens_of(view->newer);
			(void) fuse_ring_get(rel, &ring);
			if (!had_ended(&view->lens, ring.marks.trimmed_by))
				continue;
		}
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
	FuseOutcome status;

	if (is_folded(&search->view, item) ||
		(!own && !search->sees_running && !had_ended(&search->lens, item->xid)))
		return true;

	/* Those who wait for a commit in flight must find it while it is being recorded anew. */
	status = own ? FUSE_OUTCOME_COMMITTED : fuse_journal_outcome(&item->status, item->xid);
	if (status == FUSE_OUTCOME_UNKNOWN)
		return !search->sees_running || search->visit(item, (TransactionId) item->xid, search->arg);
	return status == FUSE_OUTCOME_ABORTED || item->withdrawn ||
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
	Relation rel = fuse_journal_open_table(storage);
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
								(uint64) fuse_journal_pages / 4);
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
		if (fuse_journal_outcome(&fold->status, fold->record->subxid) != FUSE_OUTCOME_ABORTED)
			return true;
	}
	return view->newer != NULL;
}

static void
record_fold(FuseStorageId storage, const FuseFoldRecord *fold)
{
	Relation rel = fuse_journal_open_table(storage);
	StringInfoData item;

	Assert(CheckRelationLockedByMe(rel, ShareUpdateExclusiveLock, true));
	initStringInfo(&item);
	fuse_item_put_fold(&item, fold);
	fuse_journal_append(rel, &item);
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

		if (is_folded(&view, item) ||
			fuse_journal_outcome(&item->status, item->xid) == FUSE_OUTCOME_ABORTED)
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
