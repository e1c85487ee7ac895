/*
 * time_of_day.c
 *		Placing a time of day among a table's commits, even if the clock was set back between them.
 *
 * Say the clock runs three hours ahead, a table gets a commit, and the clock is corrected at noon.
 * That commit says 14:50, and those that follow are displaced to just after 15:00, the last time
 * that the wrong clock showed (catalog/manifest/history.c).
 *
 *		commit		a		b		c		d		e
 *		time		9:00	14:50	15:00+	15:00++	15:30
 *		clock_time	9:00	14:50	12:00	13:00	15:30
 *
 * The table at 12:30 is that after c, the last commit whose clock_time is no later.  Of b we know
 * only that it came between a and c, so a time between those has no answer.  What gives b away is
 * that c has an earlier clock_time or, before there is a c, that 14:50 has yet to come.  Since it
 * will come, the worker gives such a table an empty commit soon after a correction.
 *
 * The same rows would result if b was right, and the clock was three hours behind for c and d.  We
 * believe their clock_times while our own clock is on their side, which is until it says 14:50.
 * After that, a time that the clock has shown twice has no answer either.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/clock.h"
#include "catalog/manifest/history.h"
#include "stream/point/time_of_day.h"

/* How far a standby's clock may be behind the primary's without either being taken for wrong. */
#define STANDBY_SKEW_USECS USECS_PER_MINUTE

/* The state of a search through the commits whose times are not before a time of day. */
typedef struct Placement
{
	TimestampTz time_of_day;
	TimestampTz time;		  /* of the last commit that was made by then, or else the same */
	bool exact;				  /* that commit was made just then, so the next was not */
	TimestampTz next;		  /* the clock_time of the listed commit after it, or DT_NOBEGIN */
	bool next_is_wrong;		  /* a later commit has an earlier one */
	TimestampTz first_listed; /* the time of the first listed commit past the time of day */
} Placement;

bool
fuse_time_is_yet_to_come(TimestampTz time)
{
	return time > fuse_clock_now() + (RecoveryInProgress() ? STANDBY_SKEW_USECS : 0);
}

/* Upkeep changes no row, so its own time may be wrong.  It can still give another commit away. */
static bool
visit_commit(const FuseCommit *commit, void *arg)
{
	Placement *placement = arg;

	if (fuse_commit_is_listed(commit) && commit->time > placement->time_of_day)
		placement->first_listed = Min(placement->first_listed, commit->time);

	if (commit->clock_time <= placement->time_of_day)
	{
		placement->time = commit->time;
		placement->exact = commit->clock_time == placement->time_of_day;
		placement->next = DT_NOBEGIN;
		placement->next_is_wrong = false;
	}
	else if (placement->next != DT_NOBEGIN)
		placement->next_is_wrong |= commit->clock_time < placement->next;
	else if (fuse_commit_is_listed(commit))
		placement->next = commit->clock_time;
	return true;
}

static bool
visit_undisplaced(const FuseCommit *commit, void *time)
{
	if (commit->clock_time == commit->time)
		*(TimestampTz *) time = commit->time;
	return commit->clock_time != commit->time;
}

/* Whether the clock has come back to the wrong commit behind which the one of that time stands. */
static bool
clock_has_caught_up(FuseStorageId storage, Snapshot snapshot, TimestampTz time)
{
	fuse_history_visit_back(storage, snapshot, time + 1, visit_undisplaced, &time);
	return time <= fuse_clock_now();
}

bool
fuse_place_time_of_day(FuseStorageId storage, TimestampTz time_of_day, TimestampTz *time)
{
	Placement placement = {time_of_day, time_of_day, .next = DT_NOBEGIN, .first_listed = DT_NOEND};
	SnapshotData dirty;

	/* A displaced commit that is still in flight counts, and the caller then waits for it. */
	InitDirtySnapshot(dirty);
	if (!TIMESTAMP_NOT_FINITE(time_of_day))
		fuse_history_visit(storage, &dirty, time_of_day - 1, visit_commit, &placement);

	*time = placement.time;
	if (placement.first_listed <= placement.time &&
		clock_has_caught_up(storage, &dirty, placement.time))
		return false;
	return placement.exact ||
		   !(placement.next_is_wrong || fuse_time_is_yet_to_come(placement.next));
}
