/*
 * age.c
 *		Keeps the time by which history grows old, which a clock that jumps ahead doesn't hurry.
 *
 * A clock that is a day ahead for a few seconds would expire every table's history for good.  So we
 * keep the time that the machine booted, according to the clock.  When that changes, the clock has been
 * set, and we go on counting from the old value until the new one has lasted for some hours.
 *
 * A server that starts can't tell a wrong clock from a long outage.  It takes both for a jump from the
 * time that it last saved, which also lets consumers catch up before their streams go stale.
 */
#include "postgres.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "catalog/age.h"
#include "shmem.h"

#define SAVED_TIME_PATH "fuse_time"
#define SAVE_INTERVAL_USECS USECS_PER_MINUTE

/* A step of up to this much is believed at once, and a longer one after the probation. */
#define STEP_USECS (5 * USECS_PER_MINUTE)
#define PROBATION_USECS (4 * USECS_PER_HOUR)

typedef struct Age
{
	slock_t mutex;
	TimestampTz boot;		  /* the one that we believe */
	TimestampTz claimed_boot; /* what the clock last made it */
	int64 claimed_since;	  /* the uptime at its last jump */
} Age;

static Age *age;

int64
fuse_uptime(void)
{
	struct timespec time;

#ifdef CLOCK_BOOTTIME
	clock_gettime(CLOCK_BOOTTIME, &time);
#else
	clock_gettime(CLOCK_MONOTONIC, &time);
#endif
	return time.tv_sec * USECS_PER_SEC + time.tv_nsec / 1000;
}

static bool
is_jump(TimestampTz from, TimestampTz to)
{
	return to > from + STEP_USECS || to < from - STEP_USECS;
}

/* Sets *now to the time of day, and returns what we believe it to be. */
static TimestampTz
believed_time(TimestampTz *now)
{
	int64 up = fuse_uptime();
	TimestampTz boot;

	*now = GetCurrentTimestamp();
	boot = *now - up;

	SpinLockAcquire(&age->mutex);
	if (is_jump(age->claimed_boot, boot))
		age->claimed_since = up;
	age->claimed_boot = boot;
	if (!is_jump(age->boot, boot) || up >= age->claimed_since + PROBATION_USECS)
		age->boot = boot;
	boot = age->boot;
	SpinLockRelease(&age->mutex);
	return boot + up;
}

TimestampTz
fuse_age_now(void)
{
	TimestampTz now;
	TimestampTz believed = believed_time(&now);

	return Min(now, believed);
}

/* A retention of zero keeps nothing whatever the time is, so it need not doubt the clock. */
TimestampTz
fuse_age_period_start(int64 hours)
{
	return hours == 0 ? GetCurrentTimestamp() : fuse_age_now() - hours * USECS_PER_HOUR;
}

/* An old time only delays expiry, so the file needs no sync. */
void
fuse_age_save(void)
{
	static TimestampTz saved;
	TimestampTz now;
	TimestampTz believed = believed_time(&now);
	int file;

	if (believed >= saved && believed < saved + SAVE_INTERVAL_USECS)
		return;
	saved = believed;
	file = open(SAVED_TIME_PATH, O_WRONLY | O_CREAT | PG_BINARY, pg_file_create_mode);
	if (file < 0 || write(file, &saved, sizeof(saved)) != sizeof(saved))
		ereport(LOG, (errcode_for_file_access(),
					  errmsg("could not write file \"%s\": %m", SAVED_TIME_PATH)));
	if (file >= 0)
		close(file);
}

/* The time that was saved, unless there is none or it is later than "now". */
static TimestampTz
load_time(TimestampTz now)
{
	int file = open(SAVED_TIME_PATH, O_RDONLY | PG_BINARY, 0);
	TimestampTz saved;

	if (file < 0)
		return now;
	if (read(file, &saved, sizeof(saved)) != sizeof(saved) || saved <= 0)
		saved = now;
	close(file);
	return Min(saved, now);
}

static Size
age_size(void)
{
	return sizeof(Age);
}

static void
attach_age(void *memory, bool fresh)
{
	TimestampTz now = GetCurrentTimestamp();

	age = memory;
	if (!fresh)
		return;
	SpinLockInit(&age->mutex);
	age->claimed_since = fuse_uptime();
	age->claimed_boot = now - age->claimed_since;
	age->boot = load_time(now) - age->claimed_since;
}

void
fuse_age_init(void)
{
	static const FuseSharedArea area = {"fuse_stream age", age_size, 0, attach_age};

	fuse_shmem_request(&area);
}
