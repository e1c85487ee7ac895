/*
 * tables.c
 *		The figures behind the view fuse.tables.
 *
 * The view lists every fuse table, so one that is gone or that the caller may not see gives no row
 * instead of an error.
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

#include "catalog/cutoff.h"
#include "catalog/footprint.h"
#include "catalog/schema.h"
#include "command/common/inspect.h"
#include "maintenance/vacuum/space.h"
#include "store/metapage.h"
#include "table/read/size.h"
#include "table/read/version.h"
#include "table/table.h"
#include "table/write/commit.h"

/* Counts the blocks, and those that are under half full both by rows and by bytes. */
static void
count_blocks(Relation rel, int64 *blocks, int64 *small)
{
	FuseOptions options = fuse_table_options(rel);
	FuseTableVersion *version = fuse_version_open_latest(rel, GetActiveSnapshot());

	*blocks = *small = 0;
	for (int i = 0; i < version->nsegments; i++)
	{
		for (int j = 0; j < version->segments[i]->entry.block_count; j++)
		{
			const FuseBlock *block = &version->segments[i]->blocks[j];

			++*blocks;
			*small += block->row_count < options.row_per_block / 2 &&
					  block->bytes_uncompressed < options.block_size_threshold / 2;
		}
	}
	fuse_version_close(version);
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

/* Opens a fuse table; NULL if it is gone, or the caller may not or cannot see it. */
static Relation
open_visible(Oid relid)
{
	Relation rel;

	if (!may_see(relid) || (rel = try_relation_open(relid, AccessShareLock)) == NULL)
		return NULL;
	if (fuse_is_table(rel) && !RELATION_IS_OTHER_TEMP(rel) &&
		(RelationIsPermanent(rel) || !RecoveryInProgress()))
	{
		(void) fuse_transaction_flush();
		return rel;
	}
	relation_close(rel, AccessShareLock);
	return NULL;
}

PG_FUNCTION_INFO_V1(fuse_inspect_table);

/* fuse.table_state(oid): one row, or none if open_visible() refuses the table. */
Datum
fuse_inspect_table(PG_FUNCTION_ARGS)
{
	Relation rel = open_visible(PG_GETARG_OID(0));

	InitMaterializedSRF(fcinfo, 0);
	if (rel != NULL)
	{
		report_table(fcinfo, rel);
		relation_close(rel, AccessShareLock);
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(fuse_inspect_manifests);

/* fuse.manifest_state(oid): NULL if open_visible() refuses the table. */
Datum
fuse_inspect_manifests(PG_FUNCTION_ARGS)
{
	Relation rel = open_visible(PG_GETARG_OID(0));
	Datum values[2];
	bool isnull[lengthof(values)] = {0};
	TupleDesc desc;

	if (rel == NULL)
		PG_RETURN_NULL();
	values[0] = Int64GetDatum(fuse_manifest_bytes(fuse_table_storage(rel)));
	values[1] = BoolGetDatum(fuse_purge_mark(fuse_table_storage(rel)) != 0);
	relation_close(rel, AccessShareLock);

	get_call_result_type(fcinfo, NULL, &desc);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, isnull));
}

PG_FUNCTION_INFO_V1(fuse_inspect_last_position);

/* fuse.last_position(regclass), which reads nothing but the metapage. */
Datum
fuse_inspect_last_position(PG_FUNCTION_ARGS)
{
	Relation rel = fuse_inspect_open(fcinfo, 1);
	int64 last = fuse_table_storage(rel) != 0 ? fuse_metapage_next_position(rel) - 1 : 0;

	relation_close(rel, NoLock);
	PG_RETURN_INT64(last);
}
