/*
 * batch_end.c
 *		Finds the point after the first few commits of a change range, for max_batch_size.
 *
 * A batch takes commits in the order of their times.  A transaction that deleted a row committed
 * after the one that inserted it, so a batch never has the deletion without the insertion.  The
 * order of xids gives no such promise, but a point is made of xids.  So the batch ends just above
 * its highest xid, and lists as unseen the lower ones that committed later.
 *
 * The cost follows the batch and not the backlog.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "miscadmin.h"

#include "catalog/manifest/history.h"
#include "stream/batch_end.h"

/* Commits are fetched this many at a time. */
#define PAGE_COMMITS 64

/* Fewest transactions taken to have run at once, in case the server's limits were once higher. */
#define MIN_CONCURRENCY 1024

/* The commits that a batch has so far. */
typedef struct Batch
{
	const FuseChangeRange *range;
	bool append_only;
	int64 max_rows;

	TimestampTz last_time;
	FuseXid xmax; /* above all of their xids */
	double rows;
} Batch;

/* Whether some of a commit lies in the range. */
static bool
is_within(const FuseChangeRange *range, const FuseCommit *commit)
{
	return fuse_point_limit(range->from, commit->xid) < fuse_point_limit(range->to, commit->xid);
}

/* Adds a transaction's commit, if it has one, to a list. */
static List *
append_commit(List *commits, const FuseChangeRange *range, FuseXid xid)
{
	FuseCommit *commit = fuse_history_of(range->storage, range->snapshot, xid);

	return commit != NULL ? lappend(commits, commit) : commits;
}

/* The commits that the range's start does not see whole, by xid, until "limit" past its xmax. */
static List *
first_commits_by_xid(const FuseChangeRange *range, int limit)
{
	const FusePoint *from = range->from;
	List *commits = NIL;

	for (int i = 0; i < from->nunseen; i++)
		commits = append_commit(commits, range, from->unseen[i]);
	if (from->cut_xid != 0)
		commits = append_commit(commits, range, from->cut_xid);
	return list_concat(commits,
					   fuse_history_by_xid(range->storage, range->snapshot, from->xmax, limit));
}

/*
 * The time of the range's earliest commit, or DT_NOEND.  Any commit with a lower xid was running at
 * that time, so there are no more of those than can run at once.
 */
static TimestampTz
earliest_time(const FuseChangeRange *range)
{
	int concurrency = Max(MaxBackends + max_prepared_xacts, MIN_CONCURRENCY);
	List *commits = first_commits_by_xid(range, concurrency);
	TimestampTz time = DT_NOEND;
	ListCell *cell;

	foreach(cell, commits)
	{
		FuseCommit *commit = lfirst(cell);

		if (is_within(range, commit))
			time = Min(time, commit->time);
	}
	return time;
}

/* About how many rows a commit adds to a stream. */
static double
count_rows(const FuseChangeRange *range, const FuseCommit *commit, bool append_only)
{
	FuseChangeRange alone = *range;
	double added;
	double deleted;

	alone.from = fuse_point_make(commit->xid, NULL, 0, 0, 0);
	alone.to = fuse_point_make(commit->xid + 1, NULL, 0, 0, 0);
	fuse_range_estimate(&alone, &added, &deleted);
	return append_only ? added : added + deleted;
}

/* Adds a commit to the batch, or stops if it doesn't fit. */
static bool
visit_to_fill(const FuseCommit *commit, void *arg)
{
	Batch *batch = arg;
	double rows;

	if (!is_within(batch->range, commit))
		return true;
	rows = count_rows(batch->range, commit, batch->append_only);
	if (batch->rows > 0 && batch->rows + rows > batch->max_rows)
		return false;
	batch->last_time = commit->time;
	batch->xmax = Max(batch->xmax, commit->xid + 1);
	batch->rows += rows;
	return true;
}

/* The range's end, less the transactions past the batch's xids and the commits past its time. */
static FusePoint *
point_after(const Batch *batch, const FuseChangeRange *range)
{
	const FusePoint *to = range->to;
	List *commits = first_commits_by_xid(range, 0);
	FuseXid next = range->from->xmax;
	FuseXid *unseen = palloc((to->nunseen + 1) * sizeof(FuseXid));
	int nunseen = to->nunseen;

	memcpy(unseen, to->unseen, nunseen * sizeof(FuseXid));
	for (;;)
	{
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		unseen = repalloc(unseen, (nunseen + list_length(commits) + 1) * sizeof(FuseXid));
		foreach(cell, commits)
		{
			FuseCommit *commit = lfirst(cell);

			if (commit->time > batch->last_time && is_within(range, commit))
				unseen[nunseen++] = commit->xid;
		}
		list_free_deep(commits);

		if (next >= batch->xmax)
			break;
		commits = fuse_history_by_xid(range->storage, range->snapshot, next, PAGE_COMMITS);
		next = commits != NIL ? ((FuseCommit *) llast(commits))->xid + 1 : batch->xmax;
	}
	return fuse_point_make(batch->xmax, unseen, nunseen, 0, 0);
}

const FusePoint *
fuse_batch_end(const FuseChangeRange *range, bool append_only, int64 max_rows)
{
	TimestampTz first = earliest_time(range);
	Batch batch = {range, append_only, max_rows, .xmax = Min(range->from->xmax, range->to->xmax)};

	Assert(range->to->cut_xid == 0);
	if (first == DT_NOEND ||
		fuse_history_visit(range->storage, range->snapshot, first - 1, visit_to_fill, &batch))
		return range->to;

	/* The batch must see nothing that the range's end doesn't. */
	Assert(batch.xmax <= range->to->xmax);
	return point_after(&batch, range);
}
