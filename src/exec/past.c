/*
 * past.c
 *		The point of a Fuse Scan that reads the past.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/clauses.h"
#include "utils/snapmgr.h"

#include "exec/past.h"
#include "stream/moment.h"

struct FusePast
{
	ScanState *scan;
	ExprState *expression;
	Oid parent;
	FusePoint *point;  /* NULL until it is resolved */
	Snapshot snapshot; /* for the manifests, once they are read */
};

FusePast *
fuse_past_create(ScanState *scan, Expr *point, Oid parent)
{
	FusePast *past = palloc(sizeof(FusePast));

	*past = (FusePast){scan, ExecInitExpr(point, &scan->ps), parent};
	return past;
}

/* The point, resolved once. */
static const FusePoint *
resolve(FusePast *past)
{
	ExprContext *econtext = past->scan->ps.ps_ExprContext;
	MemoryContext caller;
	FusePoint *point;
	Datum value;
	bool isnull;

	if (past->point != NULL)
		return past->point;

	caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	value = ExecEvalExpr(past->expression, econtext, &isnull);
	point = fuse_moment_resolve_member(past->scan->ss_currentRelation, past->parent,
									   PointerGetDatum(fuse_moment_of(value, isnull)));
	MemoryContextSwitchTo(econtext->ecxt_per_query_memory);
	past->point = fuse_point_copy(point);
	MemoryContextSwitchTo(caller);
	return past->point;
}

/* The statement's own snapshot won't do: it may be older than the point. */
FuseView *
fuse_past_open(FusePast *past)
{
	Relation rel = past->scan->ss_currentRelation;
	const FusePoint *point = resolve(past);

	past->snapshot = fuse_moment_snapshot();
	fuse_moment_check_kept(rel, point);
	return fuse_view_open_past(rel, past->snapshot, point, 0, PG_INT64_MAX);
}

bool
fuse_past_may_move(const FusePast *past)
{
	Expr *point = past->expression->expr;
	Bitmapset *changed = past->scan->ps.chgParam;
	Bitmapset *used;
	bool moved;

	if (changed == NULL)
		return false;
	used = pull_paramids(point);
	moved = bms_overlap(changed, used) || contain_subplans((Node *) point);
	bms_free(used);
	return moved;
}

void
fuse_past_forget(FusePast *past)
{
	if (past->point != NULL)
		pfree(past->point);
	UnregisterSnapshot(past->snapshot);
	past->point = NULL;
	past->snapshot = NULL;
}

bytea *
fuse_past_export(FusePast *past)
{
	return fuse_point_serialize(resolve(past));
}

void
fuse_past_import(FusePast *past, const bytea *point)
{
	past->point = fuse_point_deserialize(point);
}
