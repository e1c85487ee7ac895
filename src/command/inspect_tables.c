/*
 * inspect_tables.c
 *		The figures behind the view fuse.tables.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/schema.h"
#include "command/inspect.h"
#include "maintenance/space.h"
#include "table/table.h"
#include "table/transaction.h"
#include "table/view.h"

/* Counts the blocks, and those that are under half full both by rows and by bytes. */
static void
count_blocks(Relation rel, int64 *blocks, int64 *small)
{
	FuseOptions options = fuse_table_options(rel);
	FuseView *view = fuse_view_open_latest(rel, GetActiveSnapshot());

	*blocks = *small = 0;
	for (int i = 0; i < view->nsegments; i++)
	{
		for (int j = 0; j < view->segments[i]->entry.block_count; j++)
		{
			const FuseBlock *block = &view->segments[i]->blocks[j];

			++*blocks;
			*small += block->row_count < options.row_per_block / 2 &&
					  block->bytes_uncompressed < options.block_size_threshold / 2;
		}
	}
	fuse_view_close(view);
}

static void
report_table(FunctionCallInfo fcinfo, Relation rel)
{
	FuseTableSize size = fuse_table_measure(rel);
	FuseTableSpace space = fuse_table_space(rel);
	Datum values[9];
	bool isnull[lengthof(values)] = {0};
	int64 blocks;
	int64 small;

	count_blocks(rel, &blocks, &small);
	values[0] = Int64GetDatum((int64) size.rows);
	values[1] = Int64GetDatum((int64) size.deleted_rows);
	values[2] = Int64GetDatum(space.live_bytes);
	values[3] = Int64GetDatum(space.history_bytes);
	values[4] = Int64GetDatum(space.free_bytes);
	values[5] = Float8GetDatum(size.bytes_uncompressed / Max(size.bytes_compressed, 1));
	isnull[5] = size.bytes_compressed == 0;
	values[6] = Int64GetDatum(blocks);
	values[7] = Int64GetDatum(small);
	values[8] = TimestampTzGetDatum(space.oldest);
	isnull[8] = TIMESTAMP_IS_NOEND(space.oldest);
	fuse_inspect_emit(fcinfo, values, isnull, lengthof(values));
}

static bool
may_see(Oid relid)
{
	bool missing = false;

	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK;
}

PG_FUNCTION_INFO_V1(fuse_inspect_table);

/* fuse.table_state(oid): one row, or none for a table that is gone or that the caller can't see. */
Datum
fuse_inspect_table(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Relation rel;

	InitMaterializedSRF(fcinfo, 0);
	if (!may_see(relid) || (rel = try_relation_open(relid, AccessShareLock)) == NULL)
		return (Datum) 0;
	if (fuse_is_table(rel) && !RELATION_IS_OTHER_TEMP(rel) &&
		(RelationIsPermanent(rel) || !RecoveryInProgress()))
	{
		(void) fuse_transaction_flush();
		report_table(fcinfo, rel);
	}
	relation_close(rel, AccessShareLock);
	return (Datum) 0;
}
