/*
 * commit_store.c
 *		Writes the rows of fuse.snapshot, and finds commits there, in the journal and in packs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "catalog/journal/journal.h"
#include "catalog/journal/pack.h"
#include "catalog/manifest/commit_store.h"
#include "catalog/manifest/entry_row.h"
#include "compat.h"

/* The columns before query_ids. */
typedef struct FormData_fuse_snapshot
{
	int64 storage;
	TimestampTz committed_at;
	uint64 xid;
	int32 operations;
} FormData_fuse_snapshot;

#define Natts_fuse_snapshot 5
#define Anum_fuse_snapshot_query_ids 5

/* A displaced commit's clock_time follows its query ids, where earlier releases ignore it. */
void
fuse_commit_row_insert(const FuseCommit *commit)
{
	Size ids_size = commit->nquery_ids * sizeof(pg_uuid_t);
	Size size = ids_size + (commit->clock_time != commit->time ? sizeof(TimestampTz) : 0);
	bytea *query_ids = palloc(VARHDRSZ + size);
	bool isnull[Natts_fuse_snapshot] = {false};
	Datum values[Natts_fuse_snapshot] = {
		Int64GetDatum(commit->storage), TimestampTzGetDatum(commit->time),
		UInt64GetDatum(commit->xid), Int32GetDatum(commit->operations), PointerGetDatum(query_ids)};

	Assert(commit->time >= commit->clock_time);
	SET_VARSIZE(query_ids, VARHDRSZ + size);
	if (ids_size > 0)
		memcpy(VARDATA(query_ids), commit->query_ids, ids_size);
	memcpy(VARDATA(query_ids) + ids_size, &commit->clock_time, size - ids_size);
	fuse_catalog_insert(FUSE_SNAPSHOT, values, isnull);
	pfree(query_ids);
}

void
fuse_commit_row_remove(const FuseCommit *commit)
{
	ItemPointerData tid = commit->tid;

	if (ItemPointerIsValid(&tid))
		fuse_catalog_delete(FUSE_SNAPSHOT, &tid);
}

static FuseCommit *
read_row(const FuseCatalogScan *scan, HeapTuple tuple)
{
	const FormData_fuse_snapshot *form = (FormData_fuse_snapshot *) GETSTRUCT(tuple);
	FuseCommit *commit = palloc0(sizeof(FuseCommit));
	bool isnull;
	bytea *query_ids = DatumGetByteaPCopy(
		heap_getattr(tuple, Anum_fuse_snapshot_query_ids, RelationGetDescr(scan->table), &isnull));

	commit->storage = form->storage;
	commit->time = form->committed_at;
	commit->xid = form->xid;
	commit->tid = tuple->t_self;
	commit->operations = form->operations;
	commit->nquery_ids = VARSIZE_ANY_EXHDR(query_ids) / sizeof(pg_uuid_t);
	commit->query_ids = (pg_uuid_t *) VARDATA(query_ids);
	commit->clock_time = commit->time;
	if (VARSIZE_ANY_EXHDR(query_ids) % sizeof(pg_uuid_t) == sizeof(TimestampTz))
		memcpy(&commit->clock_time, commit->query_ids + commit->nquery_ids, sizeof(TimestampTz));
	if (scan->snapshot->snapshot_type == SNAPSHOT_DIRTY)
		commit->in_flight = scan->snapshot->xmin;
	return commit;
}

/*
 * A search for the first so many commits in some order.  Its bounds close in once it has as many.
 */
typedef struct CommitSearch
{
	FuseStorageId storage;
	FuseItemQuery query;
	int limit;
	FusePoint *seen; /* of the snapshot, if our own fold may show it commits that it doesn't see */
	List *commits;
} CommitSearch;

static int64
key_of(const CommitSearch *search, const FuseCommit *commit)
{
	return search->query.by_xid ? (int64) commit->xid : commit->time;
}

/*
 * Takes in a commit, unless a fold has let us find it twice.  Returns false if it is out of bounds.
 */
static bool
collect_commit(CommitSearch *search, FuseCommit *commit)
{
	FuseItemQuery *query = &search->query;
	int64 key = key_of(search, commit);
	int low = 0;
	int high = list_length(search->commits);

	if (key < query->low || key > query->high)
		return false;
	if (search->seen != NULL && commit->xid != search->seen->cut_xid &&
		!fuse_point_sees_whole(search->seen, commit->xid))
		return true;
	while (low < high)
	{
		int middle = (low + high) / 2;
		const FuseCommit *other = list_nth(search->commits, middle);

		if (other->time == commit->time)
			return true;
		if ((key_of(search, other) <= key) != query->backward)
			low = middle + 1;
		else
			high = middle;
	}
	search->commits = list_truncate(list_insert_nth(search->commits, low, commit), search->limit);
	if (list_length(search->commits) == search->limit)
		*(query->backward ? &query->low : &query->high) =
			key_of(search, llast(search->commits)) + (query->backward ? 1 : -1);
	return query->low <= query->high;
}

static bool
collect_item(const FuseItem *item, TransactionId in_flight, void *arg)
{
	CommitSearch *search = arg;
	FuseCommit *commit = fuse_item_get_commit(item, search->storage);

	commit->in_flight = in_flight;
	(void) collect_commit(search, commit);
	return true;
}

static bool
collect_packed_item(FuseItem *item, void *search)
{
	return collect_item(item, InvalidTransactionId, search);
}

static bool
collect_pack(const FusePack *pack, FusePackRow *row, void *search)
{
	return fuse_pack_search(row, &((CommitSearch *) search)->query, collect_packed_item, search);
}

static void
collect_rows(CommitSearch *search, Snapshot snapshot)
{
	const FuseItemQuery *query = &search->query;
	FuseCatalogScan *scan = fuse_catalog_begin(
		FUSE_SNAPSHOT, query->by_xid ? FUSE_SNAPSHOT_XID_INDEX : FUSE_SNAPSHOT_PKEY, snapshot, 3);
	ScanKeyData keys[3];
	HeapTuple tuple;

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(search->storage));
	ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber,
				query->by_xid ? F_XID8GE : F_TIMESTAMPTZ_GE, Int64GetDatum(query->low));
	ScanKeyInit(&keys[2], 2, BTLessEqualStrategyNumber, query->by_xid ? F_XID8LE : F_TIMESTAMPTZ_LE,
				Int64GetDatum(query->high));
	scan->direction = query->backward ? BackwardScanDirection : ForwardScanDirection;
	fuse_catalog_seek(scan, keys);
	while ((tuple = fuse_catalog_next(scan)) != NULL &&
		   collect_commit(search, read_row(scan, tuple)))
		continue;
	fuse_catalog_end(scan);
}

List *
fuse_commits_find(FuseStorageId storage, Snapshot snapshot, FuseItemQuery query, int limit)
{
	CommitSearch search = {storage, query, limit};

	if (limit == 0)
		return NIL;
	if (snapshot->snapshot_type == SNAPSHOT_MVCC && fuse_manifest_altered())
		search.seen = fuse_point_from_snapshot(snapshot);
	search.query.kind = FUSE_ITEM_COMMIT;
	(void) fuse_journal_search(storage, snapshot, FUSE_JOURNAL_VISIBLE, &search.query, collect_item,
							   &search);
	if (search.query.low <= search.query.high)
		collect_rows(&search, snapshot);
	if (search.query.low <= search.query.high)
		(void) fuse_packs_search(storage, snapshot, &search.query, collect_pack, &search);
	if (search.seen != NULL)
		pfree(search.seen);
	return search.commits;
}
