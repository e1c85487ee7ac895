/*
 * team.c
 *		A team's shared memory has a header, then each set of partitions, then the operator's own part.
 */
#include "postgres.h"

#include "storage/shmem.h"
#include "utils/wait_event.h"

#include "executor/team.h"

typedef struct SharedTeam
{
	Barrier barrier;
	int size;
	int nexchanges;
	dsm_handle segment;
	SharedFileSet files; /* if there are exchanges */
	pg_atomic_uint64 peak_memory;
	pg_atomic_uint64 spilled;
} SharedTeam;

static Size
exchange_offset(int size, int number)
{
	return add_size(MAXALIGN(sizeof(SharedTeam)),
					mul_size(number, fuse_partitions_shared_size(size)));
}

Size
fuse_team_shared_size(ParallelContext *pcxt, int nexchanges)
{
	return exchange_offset(pcxt->nworkers + 1, nexchanges);
}

FuseExchange
fuse_team_exchange(const FuseTeam *team, int number)
{
	char *partitions = (char *) team->shared + exchange_offset(team->size, number);

	Assert(number < team->shared->nexchanges);
	return (FuseExchange){(FuseSharedPartitions *) partitions, &team->shared->files, team->area};
}

static FuseTeam *
open_team(SharedTeam *shared, dsa_area *area)
{
	FuseTeam *team = palloc(sizeof(FuseTeam));

	*team =
		(FuseTeam){.size = shared->size,
				   .member = ParallelWorkerNumber + 1,
				   .barrier = &shared->barrier,
				   .area = area,
				   .memory = (char *) shared + exchange_offset(shared->size, shared->nexchanges),
				   .shared = shared};
	return team;
}

FuseTeam *
fuse_team_create(ParallelContext *pcxt, int nexchanges, dsa_area *area, void *address)
{
	SharedTeam *shared = address;
	FuseTeam *team;

	BarrierInit(&shared->barrier, 0);
	shared->size = pcxt->nworkers + 1;
	shared->nexchanges = nexchanges;
	shared->segment = dsm_segment_handle(pcxt->seg);
	if (nexchanges > 0)
		SharedFileSetInit(&shared->files, pcxt->seg);
	pg_atomic_init_u64(&shared->peak_memory, 0);
	pg_atomic_init_u64(&shared->spilled, 0);

	team = open_team(shared, area);
	for (int i = 0; i < nexchanges; i++)
	{
		FuseExchange exchange = fuse_team_exchange(team, i);

		fuse_partitions_share(&exchange, team->size, i);
	}
	return team;
}

FuseTeam *
fuse_team_join(dsa_area *area, void *address)
{
	SharedTeam *shared = address;

	if (shared->nexchanges > 0)
		SharedFileSetAttach(&shared->files, dsm_find_mapping(shared->segment));
	return open_team(shared, area);
}

void
fuse_team_reset(FuseTeam *team)
{
	for (int i = 0; i < team->shared->nexchanges; i++)
	{
		FuseExchange exchange = fuse_team_exchange(team, i);

		fuse_partitions_reshare(&exchange);
	}
	if (team->shared->nexchanges > 0)
		SharedFileSetDeleteAll(&team->shared->files);
	BarrierInit(team->barrier, 0);
}

bool
fuse_team_wait(FuseTeam *team)
{
	return BarrierArriveAndWait(team->barrier, PG_WAIT_EXTENSION);
}

void
fuse_team_report(FuseTeam *team, const FuseUsage *usage)
{
	SharedTeam *shared = team->shared;
	uint64 peak = pg_atomic_read_u64(&shared->peak_memory);

	if (usage->spilled > team->reported_spill)
		pg_atomic_fetch_add_u64(&shared->spilled, (int64) (usage->spilled - team->reported_spill));
	team->reported_spill = usage->spilled;
	while (peak < usage->peak_memory &&
		   !pg_atomic_compare_exchange_u64(&shared->peak_memory, &peak, usage->peak_memory))
		continue;
}

void
fuse_team_add_usage(FuseTeam *team, FuseUsage *total)
{
	uint64 peak = pg_atomic_read_u64(&team->shared->peak_memory);

	total->peak_memory = Max(total->peak_memory, peak);
	total->spilled += pg_atomic_read_u64(&team->shared->spilled);
}
