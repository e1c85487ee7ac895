/*
 * point.c
 *		Builds, combines and stores points, each of which says what writes came before it.
 *
 * The unseen transactions are kept sorted, so that testing an entry against a point is a binary
 * search.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/qunique.h"
#include "utils/snapmgr.h"

#include "catalog/point.h"
#include "catalog/schema.h"

#define POINT_VERSION 1

/* The stored form begins so; the unseen transactions follow. */
typedef struct StoredPoint
{
	uint32 version;
	CommandId cut_cid;
	FuseXid xmax;
	FuseXid cut_xid;
} StoredPoint;

static Size
point_size(int nunseen)
{
	return offsetof(FusePoint, unseen) + nunseen * sizeof(FuseXid);
}

static int
compare_xids(const void *a, const void *b)
{
	FuseXid x = *(const FuseXid *) a;
	FuseXid y = *(const FuseXid *) b;

	return (x > y) - (x < y);
}

/* Puts the unseen transactions in their canonical form. */
static FusePoint *
normalize(FusePoint *point)
{
	int kept = 0;

	for (int i = 0; i < point->nunseen; i++)
	{
		if (point->unseen[i] < point->xmax && point->unseen[i] != point->cut_xid)
			point->unseen[kept++] = point->unseen[i];
	}
	qsort(point->unseen, kept, sizeof(FuseXid), compare_xids);
	point->nunseen = qunique(point->unseen, kept, sizeof(FuseXid), compare_xids);
	return point;
}

static FusePoint *
allocate_point(FuseXid xmax, int nunseen, FuseXid cut_xid, CommandId cut_cid)
{
	FusePoint *point = palloc(point_size(nunseen));

	point->xmax = xmax;
	point->cut_xid = cut_xid;
	point->cut_cid = cut_cid;
	point->nunseen = nunseen;
	return point;
}

FusePoint *
fuse_point_make(FuseXid xmax, const FuseXid *unseen, int nunseen, FuseXid cut_xid,
				CommandId cut_cid)
{
	FusePoint *point = allocate_point(xmax, nunseen, cut_xid, cut_cid);

	if (nunseen > 0)
		memcpy(point->unseen, unseen, nunseen * sizeof(FuseXid));
	return normalize(point);
}

FusePoint *
fuse_point_from_snapshot(Snapshot snapshot)
{
	/* A standby's snapshot lists all running transactions as if they were subtransactions. */
	const TransactionId *running = snapshot->takenDuringRecovery ? snapshot->subxip : snapshot->xip;
	int nrunning = snapshot->takenDuringRecovery ? snapshot->subxcnt : (int) snapshot->xcnt;
	FusePoint *point = allocate_point(fuse_xid_widen(snapshot->xmax), nrunning, fuse_current_xid(),
									  snapshot->curcid);

	Assert(snapshot->snapshot_type == SNAPSHOT_MVCC);
	for (int i = 0; i < nrunning; i++)
		point->unseen[i] = point->xmax + (int32) (running[i] - snapshot->xmax);
	return normalize(point);
}

FusePoint *
fuse_point_copy(const FusePoint *point)
{
	return memcpy(palloc(point_size(point->nunseen)), point, point_size(point->nunseen));
}

FusePoint *
fuse_point_uncut(const FusePoint *point, bool whole)
{
	FuseXid xmax = whole ? Max(point->xmax, point->cut_xid + 1) : point->xmax;
	FusePoint *uncut = allocate_point(xmax, point->nunseen + (xmax - point->xmax) + 1, 0, 0);

	uncut->nunseen = point->nunseen;
	memcpy(uncut->unseen, point->unseen, point->nunseen * sizeof(FuseXid));
	for (FuseXid xid = point->xmax; xid + 1 < xmax; xid++)
		uncut->unseen[uncut->nunseen++] = xid;
	if (!whole && point->cut_xid != 0)
		uncut->unseen[uncut->nunseen++] = point->cut_xid;
	return normalize(uncut);
}

FusePoint *
fuse_point_union(const FusePoint *point, const FusePoint *whole)
{
	const FusePoint *later = point->xmax > whole->xmax ? point : whole;
	const FusePoint *other = later == point ? whole : point;
	FusePoint *both = allocate_point(later->xmax, later->nunseen, 0, 0);

	Assert(whole->cut_xid == 0);
	both->nunseen = 0;
	for (int i = 0; i < later->nunseen; i++)
	{
		if (fuse_point_limit(other, later->unseen[i]) == 0)
			both->unseen[both->nunseen++] = later->unseen[i];
	}
	if (point->cut_xid != 0 && fuse_point_limit(whole, point->cut_xid) == 0)
	{
		both->cut_xid = point->cut_xid;
		both->cut_cid = point->cut_cid;
	}
	return normalize(both);
}

bytea *
fuse_point_serialize(const FusePoint *point)
{
	StoredPoint header = {POINT_VERSION, point->cut_cid, point->xmax, point->cut_xid};
	Size size = VARHDRSZ + sizeof(header) + point->nunseen * sizeof(FuseXid);
	bytea *stored = palloc(size);

	SET_VARSIZE(stored, size);
	memcpy(VARDATA(stored), &header, sizeof(header));
	memcpy(VARDATA(stored) + sizeof(header), point->unseen, point->nunseen * sizeof(FuseXid));
	return stored;
}

FusePoint *
fuse_point_deserialize(const bytea *stored)
{
	Size size = VARSIZE_ANY_EXHDR(stored);
	StoredPoint header = {0};
	FusePoint *point;

	memcpy(&header, VARDATA_ANY(stored), Min(size, sizeof(header)));
	fuse_check_version("point in time", header.version, POINT_VERSION);
	if (size < sizeof(header) || size % sizeof(FuseXid) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored point in time is damaged")));

	size -= sizeof(header);
	point = allocate_point(header.xmax, size / sizeof(FuseXid), header.cut_xid, header.cut_cid);
	memcpy(point->unseen, VARDATA_ANY(stored) + sizeof(header), size);
	return normalize(point);
}

CommandId
fuse_point_limit(const FusePoint *point, FuseXid xid)
{
	if (xid == point->cut_xid)
		return point->cut_cid;
	if (xid >= point->xmax)
		return 0;
	if (point->nunseen > 0 && xid >= point->unseen[0] &&
		bsearch(&xid, point->unseen, point->nunseen, sizeof(FuseXid), compare_xids))
		return 0;
	return InvalidCommandId;
}

FuseXid
fuse_point_xmin(const FusePoint *point)
{
	FuseXid xmin = point->nunseen > 0 ? point->unseen[0] : point->xmax;

	return point->cut_xid != 0 ? Min(xmin, point->cut_xid) : xmin;
}

FuseXid
fuse_current_xid(void)
{
	return U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
}

FuseXid
fuse_xid_widen(TransactionId xid)
{
	FullTransactionId next = ReadNextFullTransactionId();

	return U64FromFullTransactionId(next) + (int32) (xid - XidFromFullTransactionId(next));
}

Snapshot
fuse_committed_snapshot(void)
{
	/* Unlike GetLatestSnapshot(), this is allowed in parallel mode.  No such catalog is cached. */
	return RegisterSnapshot(GetCatalogSnapshot(InvalidOid));
}

Snapshot
fuse_any_snapshot(void)
{
	return ActiveSnapshotSet() && GetActiveSnapshot()->snapshot_type == SNAPSHOT_MVCC
			   ? GetActiveSnapshot()
			   : GetCatalogSnapshot(InvalidOid);
}
