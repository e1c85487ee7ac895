/*
 * snapshots.c
 *		fuse_snapshot(): a table's commits, and its size after each.
 *
 * A commit's row holds no totals, since concurrent writers share nothing.  So we add up the live
 * entries, which gives the totals after the newest commit, and work backwards from there by what
 * each commit added and retired.  Rows are made one at a time, so a caller that wants only the newest
 * reads no history.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/manifest/history.h"
#include "catalog/snapshot_id.h"
#include "command/common/inspect.h"
#include "command/table/snapshot_loc.h"
#include "table/table.h"

/*
 * How many of the newest snapshots get a manifest in the store when they are listed.  It holds
 * inline rows, so none does for a role from which row security hides any.
 */
#define SHARED_SNAPSHOTS 16

typedef struct Totals
{
	int64 segments;
	int64 blocks;
	int64 rows;
	int64 bytes_uncompressed;
	int64 bytes_compressed;
	int64 index_size;
} Totals;

/* The state of a visit that adds entries to totals, or with a sign of -1 takes them away. */
typedef struct Booking
{
	Totals *totals;
	int sign;
} Booking;

/* What lasts from one row to the next.  The table is locked, but not kept open. */
typedef struct Listing
{
	Oid relid;
	FuseStorageId storage;
	TimestampTz kept_since;
	FuseManifestShelf *shelf;
	int to_share;
	TimestampTz time; /* the commits up to this time are yet to be listed */
	Totals totals;	  /* after those commits */
} Listing;

static const struct
{
	FuseOperation bit;
	const char *name;
} operations[] = {
	{FUSE_OP_TRUNCATE, "TRUNCATE"},	  {FUSE_OP_INSERT, "INSERT"},
	{FUSE_OP_UPDATE, "UPDATE"},		  {FUSE_OP_DELETE, "DELETE"},
	{FUSE_OP_COMPACT, "COMPACT"},	  {FUSE_OP_RECLUSTER, "RECLUSTER"},
	{FUSE_OP_FLASHBACK, "FLASHBACK"},
};

PG_FUNCTION_INFO_V1(fuse_inspect_snapshots);

/* Books what an entry counts for while it is live.  Deleted rows keep their bytes until compaction. */
static bool
book_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	const Booking *booking = arg;
	Totals *totals = booking->totals;
	int sign = booking->sign;

	if (entry->manifest == FUSE_MANIFEST_SEGMENTS)
	{
		totals->segments += sign;
		totals->blocks += sign * entry->block_count;
		totals->rows += sign * entry->row_count;
		totals->bytes_uncompressed += sign * entry->bytes_uncompressed;
		totals->bytes_compressed += sign * entry->bytes_compressed;
		totals->index_size += sign * entry->index_size;
	}
	else if (entry->added_by != FUSE_CAUSE_LOCK)
		totals->rows -= sign * entry->row_count;
	return true;
}

/* Adds the entries that a transaction retired to the totals, or with 0 the live ones. */
static void
add_retired(Listing *listing, FuseXid xid)
{
	Booking booking = {&listing->totals, 1};

	for (FuseManifest manifest = 0; manifest <= FUSE_MANIFEST_DELETIONS; manifest++)
		fuse_manifest_retired_by(manifest, listing->storage, GetActiveSnapshot(), xid, book_entry,
								 &booking);
}

/* Makes the totals what they were without a transaction. */
static void
take_back(Listing *listing, FuseXid xid)
{
	Booking booking = {&listing->totals, -1};

	for (FuseManifest manifest = 0; manifest <= FUSE_MANIFEST_DELETIONS; manifest++)
		fuse_manifest_added_by(manifest, listing->storage, GetActiveSnapshot(), xid, book_entry,
							   &booking);
	add_retired(listing, xid);
}

/*
 * Goes back to the last listed commit that is yet to come, and returns it, or NULL at the start of the
 * history.  Upkeep is not listed, and counts as a part of the commit before it.  So with "undo",
 * the totals become those before the commit, and the listing moves on.
 */
static FuseCommit *
find_listed(Listing *listing, bool undo)
{
	TimestampTz time = listing->time;
	FuseCommit *commit;

	do
	{
		commit = fuse_history_last(listing->storage, GetActiveSnapshot(), time);
		if (commit == NULL || commit->time < listing->kept_since)
			return NULL;
		time = commit->time - 1;
		if (undo)
		{
			take_back(listing, commit->xid);
			listing->time = time;
		}
	} while (!fuse_commit_is_listed(commit));
	return commit;
}

/* The commit's operations, separated by commas. */
static Datum
describe_operations(const FuseCommit *commit)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < lengthof(operations); i++)
		if (commit->operations & operations[i].bit)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", operations[i].name);
	return CStringGetTextDatum(names.data);
}

/* The commit's statements, as a uuid[]. */
static Datum
describe_query_ids(const FuseCommit *commit)
{
	Datum *ids = palloc(commit->nquery_ids * sizeof(Datum));

	for (int i = 0; i < commit->nquery_ids; i++)
		ids[i] = UUIDPGetDatum(&commit->query_ids[i]);
	return PointerGetDatum(
		construct_array(ids, commit->nquery_ids, UUIDOID, UUID_LEN, false, TYPALIGN_CHAR));
}

/* A commit's location: that of its manifest in the store, if it has one or may be given one. */
static char *
locate_snapshot(const Listing *listing, const FuseCommit *commit, bool may_write)
{
	FusePointSpec spec = {commit->time, commit->storage, .kind = FUSE_SPEC_SNAPSHOT};
	FuseManifestShelf *shelf = listing->shelf;
	char *location = shelf != NULL ? fuse_shelf_find(shelf, commit->time) : NULL;

	/* An older statement can list a snapshot that has expired since. */
	if (location == NULL && shelf != NULL && may_write &&
		commit->time >= fuse_history_start(commit->storage))
	{
		Relation rel = relation_open(listing->relid, NoLock);

		location = fuse_share_snapshot(rel, shelf, &spec);
		relation_close(rel, NoLock);
	}
	return location != NULL ? location : fuse_snapshot_location(commit->storage, commit->time);
}

/* A commit's row.  The oldest has no previous one. */
static Datum
form_snapshot(TupleDesc desc, const FuseCommit *commit, const FuseCommit *previous,
			  const char *location, const Totals *totals)
{
	Datum values[] = {
		CStringGetTextDatum(fuse_snapshot_id(commit->storage, commit->time)),
		CStringGetTextDatum(location),
		Int32GetDatum(FUSE_MANIFEST_FORMAT_VERSION),
		previous ? CStringGetTextDatum(fuse_snapshot_id(previous->storage, previous->time)) : 0,
		Int64GetDatum(totals->segments),
		Int64GetDatum(totals->blocks),
		Int64GetDatum(totals->rows),
		Int64GetDatum(totals->bytes_uncompressed),
		Int64GetDatum(totals->bytes_compressed),
		Int64GetDatum(totals->index_size),
		TimestampTzGetDatum(commit->clock_time),
		describe_operations(commit),
		describe_query_ids(commit),
	};
	bool isnull[lengthof(values)] = {[3] = previous == NULL};

	if (desc->natts != lengthof(values))
		elog(ERROR, "function result has %d columns instead of %zu", desc->natts, lengthof(values));
	return HeapTupleGetDatum(heap_form_tuple(desc, values, isnull));
}

/* Starts a listing at the newest commit, in memory that lasts for all its rows. */
static void
begin_listing(FunctionCallInfo fcinfo)
{
	Relation rel = fuse_inspect_open(fcinfo, PG_NARGS());
	FuncCallContext *call = SRF_FIRSTCALL_INIT();
	MemoryContext caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
	Listing *listing = call->user_fctx = palloc0(sizeof(Listing));

	if (get_call_result_type(fcinfo, NULL, &call->tuple_desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	listing->relid = RelationGetRelid(rel);
	listing->storage = fuse_table_storage(rel);
	listing->shelf = fuse_shelf_open(rel);
	listing->time = DT_NOEND;
	MemoryContextSwitchTo(caller);

	if (listing->storage != 0)
	{
		listing->kept_since = fuse_history_kept_since(listing->storage);
		if (check_enable_rls(listing->relid, InvalidOid, true) != RLS_ENABLED)
			listing->to_share = SHARED_SNAPSHOTS;

		/* The current transaction's writes become a snapshot only when it commits. */
		add_retired(listing, 0);
		if (fuse_current_xid() != 0)
			take_back(listing, fuse_current_xid());
	}
	relation_close(rel, NoLock);
}

/* fuse.snapshots(regclass), fuse.snapshots(schema, table) */
Datum
fuse_inspect_snapshots(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;
	Listing *listing;
	FuseCommit *commit;
	Totals totals;
	Datum row;

	if (SRF_IS_FIRSTCALL())
		begin_listing(fcinfo);
	call = SRF_PERCALL_SETUP();
	listing = call->user_fctx;
	totals = listing->totals;
	if ((commit = find_listed(listing, true)) == NULL)
		SRF_RETURN_DONE(call);
	row = form_snapshot(call->tuple_desc, commit, find_listed(listing, false),
						locate_snapshot(listing, commit, call->call_cntr < listing->to_share),
						&totals);
	SRF_RETURN_NEXT(call, row);
}
