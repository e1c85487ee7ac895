/*
 * journal_trim.c
 *		Frees a journal of what has been folded, and of its need for pg_xact.
 *
 * Neither is transactional, and both only act on what every snapshot sees.  So they take no lock,
 * and read the pages themselves: a backend's copy may lack the items that have been folded.
 */
#include "postgres.h"

#include "catalog/journal/journal_internal.h"
#include "store/metapage.h"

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
	item.status = fuse_journal_first_outcome(item.xid, pass->ring.marks.frozen_before);
	fold = fuse_item_get_fold(&item);
	if (fold->xid < pass->horizon &&
		fuse_journal_outcome(&item.status, fold->subxid) == FUSE_OUTCOME_COMMITTED)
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
	if (fuse_journal_outcome(&item.status, item.kind == FUSE_ITEM_FOLD
											   ? fuse_item_get_fold(&item)->subxid
											   : item.xid) == FUSE_OUTCOME_ABORTED)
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
