/*
 * parallel.c
 *		The processes of a parallel Fuse Scan share their progress through the row groups.  If the
 *		scan reads the past, they also share the point, which the leader resolves so that all read
 *		the same rows.
 */
#include "postgres.h"

#include "compat.h"
#include "executor/scan/scan_internal.h"

typedef struct SharedScan
{
	FuseProgress progress;			   /* must be first */
	char point[FLEXIBLE_ARRAY_MEMBER]; /* a bytea, if the scan reads the past */
} SharedScan;

Size
fuse_scan_shared_size(FuseOperator *op, int members)
{
	FusePast *past = ((FuseScanState *) op)->past;

	return sizeof(SharedScan) + (past != NULL ? VARSIZE(fuse_past_export(past)) : 0);
}

void
fuse_scan_share(FuseOperator *op, bool again)
{
	FusePast *past = ((FuseScanState *) op)->past;
	SharedScan *shared = op->team->memory;

	fuse_progress_init(&shared->progress);
	if (past != NULL && !again)
	{
		bytea *point = fuse_past_export(past);

		memcpy(shared->point, point, VARSIZE(point));
	}
}

void
fuse_scan_attach(FuseOperator *op)
{
	FusePast *past = ((FuseScanState *) op)->past;

	if (past != NULL)
		fuse_past_import(past, (bytea *) ((SharedScan *) op->team->memory)->point);
}

/* Saves the counters of all processes before the shared memory goes. */
void
fuse_scan_detach(FuseOperator *op)
{
	fuse_progress_add(&((FuseScanState *) op)->own_progress,
					  &((SharedScan *) op->team->memory)->progress);
}
