/*
 * team.h
 *		What the processes share that run one parallel operator together.
 *
 * A worker may start at any time, or never.  So the members go through numbered phases: each attaches
 * to the barrier, learns the phase, and helps with what is left.  None may wait for the others once it
 * has returned a row, since a worker that is attached could be waiting for the leader to take its tuples.
 */
#ifndef FUSE_EXECUTOR_TEAM_H
#define FUSE_EXECUTOR_TEAM_H

#include "access/parallel.h"
#include "storage/barrier.h"

#include "rows/partition.h"

/* What an operator has used, for EXPLAIN. */
typedef struct FuseUsage
{
	uint64 peak_memory; /* bytes, in the process that used most */
	uint64 spilled;		/* bytes written to files, by all processes */
} FuseUsage;

typedef struct FuseTeam
{
	int size;	/* the most members that it can have */
	int member; /* this process's number among them */
	Barrier *barrier;
	dsa_area *area;
	void *memory; /* the operator's own part */

	/* Private. */
	struct SharedTeam *shared;
	uint64 reported_spill;
} FuseTeam;

/* The shared memory for a team with so many sets of partitions, without the operator's own part. */
extern Size fuse_team_shared_size(ParallelContext *pcxt, int nexchanges);

/* Makes a team there, in the leader. */
extern FuseTeam *fuse_team_create(ParallelContext *pcxt, int nexchanges, dsa_area *area,
								  void *address);

/* Joins it, in a worker. */
extern FuseTeam *fuse_team_join(dsa_area *area, void *address);

/* Empties the partitions and restarts the barrier, when no worker runs and no file is open. */
extern void fuse_team_reset(FuseTeam *team);

/* One of the sets of partitions. */
extern FuseExchange fuse_team_exchange(const FuseTeam *team, int number);

/* Waits until all attached members have finished the phase.  Returns true in one of them. */
extern bool fuse_team_wait(FuseTeam *team);

/* Lets the leader know all that this worker has used so far. */
extern void fuse_team_report(FuseTeam *team, const FuseUsage *usage);

/* Adds what the workers have reported to a total. */
extern void fuse_team_add_usage(FuseTeam *team, FuseUsage *total);

#endif /* FUSE_EXECUTOR_TEAM_H */
