/*
 * clock.c
 *		Makes the time of day increase strictly across all backends, until it is set back.
 *
 * When the system's clock is set back, this one follows it and counts a "correction".  Were it to
 * stand still instead, one reading that was hours ahead would falsify every commit for those hours.
 *
 * Users may have noted any time that the wrong clock showed.  Nobody sees the moment of the
 * correction, but the uptime tells how far that clock can have got since it was last read.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "utils/timestamp.h"

#include "catalog/age.h"
#include "catalog/clock.h"
#include "shmem.h"

typedef struct Clock
{
	pg_atomic_uint64 drawn;	   /* the last time that was drawn */
	pg_atomic_uint64 recorded; /* the latest whose rows have been inserted */
	pg_atomic_uint64 corrections;
	pg_atomic_uint64 boot;	/* when the machine started, by the last time that was drawn */
	pg_atomic_uint64 shown; /* no time before the last correction was later than this */
} Clock;

static Clock *shared_clock;

static Size
clock_size(void)
{
	return sizeof(Clock);
}

static void
clock_attach(void *memory, bool fresh)
{
	shared_clock = memory;
	if (!fresh)
		return;
	pg_atomic_init_u64(&shared_clock->drawn, 0);
	pg_atomic_init_u64(&shared_clock->recorded, 0);
	pg_atomic_init_u64(&shared_clock->corrections, 0);
	pg_atomic_init_u64(&shared_clock->boot, 0);
	pg_atomic_init_u64(&shared_clock->shown, 0);
}

void
fuse_clock_init(void)
{
	static const FuseSharedArea area = {"fuse_stream clock", clock_size, 0, clock_attach};

	fuse_shmem_request(&area);
	fuse_age_init();
}

/* Returns the system's time, and sets *drawn to the last one drawn, which is not far ahead of it. */
static TimestampTz
read_clocks(uint64 *drawn)
{
	/* This comes first, so that a delay between the two readings can't pass for a step back. */
	*drawn = pg_atomic_read_u64(&shared_clock->drawn);
	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz shown;

		if ((TimestampTz) *drawn <= now + FUSE_CLOCK_SLACK_USECS)
			return now;

		/* Another backend may have noticed first, and drawn from the corrected clock since. */
		shown = (TimestampTz) pg_atomic_read_u64(&shared_clock->boot) + fuse_uptime();
		if (shown >= (TimestampTz) *drawn)
			pg_atomic_write_u64(&shared_clock->shown, shown);
		pg_atomic_fetch_add_u64(&shared_clock->corrections, 1);
		if (pg_atomic_compare_exchange_u64(&shared_clock->drawn, drawn, now))
			*drawn = now;
	}
}

TimestampTz
fuse_clock_draw(void)
{
	for (;;)
	{
		int64 uptime = fuse_uptime();
		uint64 drawn;
		TimestampTz now = read_clocks(&drawn);
		TimestampTz time = Max(now, (TimestampTz) drawn + 1);

		pg_atomic_write_u64(&shared_clock->boot, time - uptime);
		if (pg_atomic_compare_exchange_u64(&shared_clock->drawn, &drawn, time))
			return time;
	}
}

TimestampTz
fuse_clock_now(void)
{
	uint64 drawn;
	TimestampTz now = read_clocks(&drawn);

	return Max(now, (TimestampTz) drawn);
}

/*
 * Nothing records how long a clock stayed wrong before a restart or on another server.  We then
 * allow as long as it was ahead by, up to an hour.
 */
TimestampTz
fuse_clock_displace(TimestampTz latest, bool first)
{
	TimestampTz shown = (TimestampTz) pg_atomic_read_u64(&shared_clock->shown);

	if (first && shown < latest)
		shown = latest + Min(latest - fuse_clock_now(), USECS_PER_HOUR);
	return Max(latest, shown) + 1;
}

uint64
fuse_clock_corrections(void)
{
	return pg_atomic_read_u64(&shared_clock->corrections);
}

bool
fuse_clock_recorded(TimestampTz time)
{
	uint64 latest = 0;

	while (!pg_atomic_compare_exchange_u64(&shared_clock->recorded, &latest, time))
	{
		/* One that has yet to come is from before a correction. */
		if ((TimestampTz) latest > time && (TimestampTz) latest <= fuse_clock_now())
			return false;
	}
	return fuse_clock_now() < time + FUSE_PROMPT_USECS;
}
