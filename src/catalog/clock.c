/*
 * clock.c
 *		The times that order commits, which strictly increase across all backends.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "utils/timestamp.h"

#include "catalog/clock.h"
#include "shmem.h"

typedef struct Clock
{
	pg_atomic_uint64 drawn;	   /* the last time that was drawn */
	pg_atomic_uint64 recorded; /* the latest whose rows have been inserted */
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
}

void
fuse_clock_init(void)
{
	static const FuseSharedArea area = {"fuse_stream clock", clock_size, 0, clock_attach};

	fuse_shmem_request(&area);
}

TimestampTz
fuse_clock_draw(TimestampTz after)
{
	TimestampTz now = Max(GetCurrentTimestamp(), after + 1);
	uint64 last = pg_atomic_read_u64(&shared_clock->drawn);

	for (;;)
	{
		TimestampTz time = Max(now, (TimestampTz) last + 1);

		if (pg_atomic_compare_exchange_u64(&shared_clock->drawn, &last, time))
			return time;
	}
}

TimestampTz
fuse_clock_now(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz drawn = pg_atomic_read_u64(&shared_clock->drawn);

	return Max(now, drawn);
}

bool
fuse_clock_recorded(TimestampTz time)
{
	uint64 latest = 0;

	while (!pg_atomic_compare_exchange_u64(&shared_clock->recorded, &latest, time))
	{
		if ((TimestampTz) latest > time)
			return false;
	}
	return fuse_clock_now() < time + FUSE_PROMPT_USECS;
}
