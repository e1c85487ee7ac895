/*
 * children.c
 *		The history of a table that has partitions or children.
 *
 * Each fuse table has a history of its own, and a parent's does not include its members, that is,
 * its partitions or children.  A query of a parent shows their rows all the same, so what goes by
 * one history must refuse a parent rather than leave them out.
 *
 * AT and BEFORE read each of today's members at the point.  That is the parent's past only if no
 * table has since brought rows in or taken them out, by being attached, detached or dropped.  So we
 * record when that happens, for every table above it, and refuse earlier points.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/clock.h"
#include "catalog/membership.h"
#include "catalog/schema.h"
#include "stream/point/children.h"

/* The parents whose members this transaction may have changed, in TopTransactionContext. */
static List *changed_parents;

List *
fuse_parents_of(Oid relid)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *parents = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, SnapshotSelf, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		parents = lappend_oid(parents, ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return parents;
}

void
fuse_refuse_children(Relation rel, const char *what)
{
	const char *name = RelationGetRelationName(rel);

	if (find_inheritance_children(RelationGetRelid(rel), NoLock) != NIL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("%s cannot include the children of table \"%s\"", what, name),
						errhint("Name each table by itself, and this one as ONLY %s.",
								quote_identifier(name))));
}

static void
report_other_members(Oid parent)
{
	ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
					errmsg("table \"%s\" had other partitions or children at that point",
						   get_rel_name(parent)),
					errdetail("One has been attached, detached or dropped since."),
					errhint("Read the past of each table by itself.")));
}

void
fuse_check_members_since_time(Oid parent, TimestampTz time)
{
	List *latest = fuse_membership_changes(parent, false);

	if (latest != NIL && ((FuseMembershipChange *) linitial(latest))->time > time)
		report_other_members(parent);
}

void
fuse_check_members_since_point(Oid parent, const FusePoint *point)
{
	ListCell *cell;

	foreach(cell, fuse_membership_changes(parent, true))
	{
		if (!fuse_point_sees_whole(point, ((FuseMembershipChange *) lfirst(cell))->xid))
			report_other_members(parent);
	}
}

static bool
can_record(void)
{
	return fuse_catalog_exists(FUSE_MEMBERSHIP) && fuse_catalog_exists(FUSE_MEMBERSHIP_PKEY);
}

static bool
has_fuse_member(Oid relid)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		if (fuse_is_table_oid(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* Before the extension is updated, we can only note a change that matters, and fail its commit. */
static void
record_change(Oid parent, Oid member)
{
	ListCell *cell;

	if (can_record())
		fuse_membership_add(parent);
	if (can_record() || has_fuse_member(member) || has_fuse_member(parent))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		changed_parents = list_append_unique_oid(changed_parents, parent);
		MemoryContextSwitchTo(caller);
	}
	check_stack_depth();
	foreach(cell, fuse_parents_of(parent))
		record_change(lfirst_oid(cell), member);
}

/* A table that this transaction has created has no rows at any earlier point. */
static bool
has_past(Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);
	bool is_new = rel == NULL ||
				  (rel->rd_createSubid != InvalidSubTransactionId && !rel->rd_rel->relhassubclass);

	if (rel != NULL)
		RelationClose(rel);
	return !is_new;
}

static bool
is_watched_table(Oid relid)
{
	char relkind = get_rel_relkind(relid);

	return (relkind == RELKIND_RELATION || relkind == RELKIND_PARTITIONED_TABLE ||
			relkind == RELKIND_FOREIGN_TABLE) &&
		   !IsBinaryUpgrade && fuse_is_installed();
}

void
fuse_children_watch(ObjectAccessType access, Oid class, Oid relid, int column, void *arg)
{
	ListCell *cell;

	if (access == OAT_POST_ALTER && class == InheritsRelationId && is_watched_table(relid) &&
		has_past(relid))
	{
		record_change(((ObjectAccessPostAlter *) arg)->auxiliary_id, relid);
		if (can_record())
			fuse_membership_add_move(relid);
	}
	else if (access == OAT_DROP && class == RelationRelationId && column == 0 &&
			 is_watched_table(relid))
	{
		foreach(cell, has_past(relid) ? fuse_parents_of(relid) : NIL)
			record_change(lfirst_oid(cell), relid);
		if (can_record())
			fuse_membership_drop(relid);
	}
}

void
fuse_children_stamp_changes(void)
{
	ListCell *cell;

	if (changed_parents == NIL || !fuse_is_installed())
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, changed_parents)
	{
		if (can_record())
			fuse_membership_stamp(lfirst_oid(cell), fuse_clock_now());
		else if (get_rel_name(lfirst_oid(cell)) != NULL)
			fuse_require_update(psprintf("changing the partitions or children of table \"%s\"",
										 get_rel_name(lfirst_oid(cell))));
	}
	PopActiveSnapshot();
}

void
fuse_children_forget(void)
{
	changed_parents = NIL;
}
