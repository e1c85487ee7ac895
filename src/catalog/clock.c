/*
 * clock.c
 *		The times that order commits, which strictly increase across all backends.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "utils/timestamp.h"

#include "catalog/clock.h"
#include "shmem.h"

/* The last time that was drawn. */
static pg_atomic_uint64 *last_time;

static Size
clock_size(void)
{
	return sizeof(pg_atomic_uint64);
}

static void
clock_attach(void *memory, bool fresh)
{
	last_time = memory;
	if (fresh)
		pg_atomic_init_u64(last_time, 0);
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
	uint64 last = pg_atomic_read_u64(last_time);

	for (;;)
	{
		TimestampTz time = Max(now, (TimestampTz) last + 1);

		if (pg_atomic_compare_exchange_u64(last_time, &last, time))
			return time;
	}
}

TimestampTz
fuse_clock_now(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz drawn = pg_atomic_read_u64(last_time);

	return Max(now, drawn);
}
