/*
 * worker.c
 *		The background worker, which compacts and vacuums tables unasked.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "maintenance/worker.h"
#include "table/activity.h"

void
fuse_worker_request(Oid relid)
{
	fuse_activity_note(MyDatabaseId, relid, true);
}
