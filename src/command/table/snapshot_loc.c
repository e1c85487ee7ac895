/*
 * snapshot_loc.c
 *		Starts a new table as another's snapshot, and shares snapshots for that purpose.
 *
 * A location names a snapshot of this database, or a snapshot manifest in a store.  Either becomes
 * an image (table/clone/), whose blocks the new table borrows.  The borrower gets whole blocks,
 * which no grant or policy can filter, so the role must be able to read every value of the lender.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/loan.h"
#include "catalog/manifest/history.h"
#include "catalog/schema.h"
#include "catalog/snapshot_id.h"
#include "command/common/audit.h"
#include "command/common/inspect.h"
#include "command/table/sequences.h"
#include "command/table/snapshot_loc.h"
#include "compat.h"
#include "store/object/object.h"
#include "table/clone/image.h"
#include "table/table.h"

/* The snapshot whose id ends a location. */
static FusePointSpec
parse_location(const char *location)
{
	FusePointSpec spec = {.kind = FUSE_SPEC_SNAPSHOT};
	const char *slash = strrchr(location, '/');

	if (slash == NULL || !fuse_snapshot_id_parse(slash + 1, &spec.storage, &spec.time) ||
		(strstr(location, "://") == NULL &&
		 strcmp(location, fuse_snapshot_location(spec.storage, spec.time)) != 0))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid value for option \"%s\": \"%s\"", FUSE_SNAPSHOT_LOC, location),
				 errhint("Use a snapshot_location from fuse_snapshot().")));
	return spec;
}

/* Refuses a lender of which the current role may not read every value. */
static void
check_lender(Relation lender)
{
	Oid relid = RelationGetRelid(lender);

	if (fuse_schema_aclcheck(RelationGetNamespace(lender), GetUserId(), ACL_USAGE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SCHEMA,
					   get_namespace_name(RelationGetNamespace(lender)));
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT, ACLMASK_ALL) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(lender->rd_rel->relkind),
					   RelationGetRelationName(lender));
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot share a snapshot of table \"%s\" under row-level security",
							   RelationGetRelationName(lender)),
						errhint("Use CREATE TABLE AS, which copies the rows that you may see.")));
	if (RELATION_IS_OTHER_TEMP(lender))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary tables of other sessions")));
}

/* Locks and opens the table of this database that has a storage; NULL if none has. */
static Relation
open_lender(FuseStorageId storage)
{
	FuseStorageRow storage_row;
	Relation lender;

	if (!fuse_storage_row_get(storage, &storage_row) ||
		(lender = try_relation_open(storage_row.relid, AccessShareLock)) == NULL)
		return NULL;
	check_lender(lender);
	if (fuse_is_table(lender) && fuse_table_storage(lender) == storage)
		return lender;
	relation_close(lender, NoLock);
	return NULL;
}

/* Gives the table an image's rows, if the current role may read the objects that it names. */
static void
adopt(Relation rel, FuseImage *image)
{
	ListCell *cell;

	foreach(cell, image->loans)
	{
		const FuseLoan *loan = lfirst(cell);

		if (loan->outside)
			fuse_place_check(fuse_place_normalize(fuse_external_directory(&loan->held)),
							 GetUserId(), false);
	}
	fuse_image_adopt(rel, image);
}

/* The image of a table's snapshot.  Until the caller unregisters *keeper, it keeps the blocks. */
static FuseImage *
capture(Relation lender, const FusePointSpec *spec, Snapshot *keeper)
{
	FusePoint *point = fuse_point_resolve(lender, PointerGetDatum(spec));

	*keeper = fuse_committed_snapshot();
	fuse_point_check_kept(lender, point);
	return fuse_image_capture(lender, *keeper, point);
}

/* Starts the table as a snapshot of this database. */
static void
adopt_from_table(Relation rel, const FusePointSpec *spec, const char *location)
{
	Relation lender = open_lender(spec->storage);
	Snapshot keeper;

	if (lender == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("no table of this database has the snapshot \"%s\"", location),
				 errdetail("A table's snapshots end when it is dropped, replaced or rewritten.")));
	fuse_audit_read(lender);
	adopt(rel, capture(lender, spec, &keeper));
	UnregisterSnapshot(keeper);
	relation_close(lender, NoLock);
}

/* Whether a type's values mean the same in every database, as those that hold its OIDs don't. */
static bool
is_portable(Oid type)
{
	Oid element = get_element_type(type);

	if (OidIsValid(element))
		return element < FirstGenbkiObjectId && is_portable(element);
	if (type >= FirstGenbkiObjectId)
		return get_typtype(type) == TYPTYPE_BASE;
	return get_typtype(type) != TYPTYPE_COMPOSITE && type != ACLITEMOID &&
		   (type == OIDOID || type == INT4OID || !IsBinaryCoercible(type, OIDOID));
}

/* Starts the table as a snapshot of another database. */
static void
adopt_from_manifest(Relation rel, const char *location)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), i);

		if (!attr->attisdropped && !is_portable(getBaseType(attr->atttypid)))
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("column \"%s\" cannot be shared with another database",
								   NameStr(attr->attname)),
							errdetail("Values of type %s hold OIDs of their own database.",
									  format_type_be(attr->atttypid))));
	}
	adopt(rel, fuse_shelf_fetch(location));
}

/* Whether this database has the snapshot, or had it.  A copy of a database has its earlier ones. */
static bool
is_local(const char *location, const FusePointSpec *spec)
{
	FuseCommit *commit = fuse_history_last(spec->storage, SnapshotSelf, spec->time);

	return strstr(location, "://") == NULL || (commit != NULL && commit->time == spec->time) ||
		   fuse_shelf_is_ours(location, spec->storage);
}

void
fuse_start_as_snapshot(Oid relid, const char *location)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse snapshot_loc", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FusePointSpec spec = parse_location(location);
	Relation rel;

	CommandCounterIncrement();
	rel = relation_open(relid, AccessExclusiveLock);
	if (is_local(location, &spec))
		adopt_from_table(rel, &spec, location);
	else
		adopt_from_manifest(rel, location);
	fuse_validate_inherited(rel);
	fuse_sequences_pass_rows(relid);
	relation_close(rel, NoLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Whether this transaction has changed one of a table's columns. */
static bool
has_uncommitted_columns(Relation rel)
{
	bool found = false;

	for (int attnum = 1; !found && attnum <= RelationGetNumberOfAttributes(rel); attnum++)
	{
		HeapTuple tuple =
			SearchSysCache2(ATTNUM, ObjectIdGetDatum(RelationGetRelid(rel)), Int16GetDatum(attnum));

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for attribute %d of relation %u", attnum,
				 RelationGetRelid(rel));
		found = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data));
		ReleaseSysCache(tuple);
	}
	return found;
}

/* No rollback takes a manifest back, so it must not describe columns that may never have been. */
char *
fuse_share_snapshot(Relation rel, FuseManifestShelf *shelf, const FusePointSpec *spec)
{
	Snapshot keeper;
	char *location;

	if (has_uncommitted_columns(rel))
		return NULL;
	location = fuse_shelf_put(shelf, spec->time, capture(rel, spec, &keeper));
	UnregisterSnapshot(keeper);
	return location;
}

/* fuse.share_snapshot(relation regclass, snapshot_id text) */
PG_FUNCTION_INFO_V1(fuse_share_snapshot_function);
Datum
fuse_share_snapshot_function(PG_FUNCTION_ARGS)
{
	Relation rel = fuse_inspect_open(fcinfo, 1);
	char *id = text_to_cstring(PG_GETARG_TEXT_PP(1));
	FusePointSpec spec = {.kind = FUSE_SPEC_SNAPSHOT};
	FuseManifestShelf *shelf;
	char *location;

	PreventCommandDuringRecovery("fuse.share_snapshot()");
	check_lender(rel);
	fuse_audit_read(rel);
	if (!fuse_snapshot_id_parse(id, &spec.storage, &spec.time))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("invalid snapshot id \"%s\"", id)));
	if (has_uncommitted_columns(rel))
		ereport(ERROR, (errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
						errmsg("cannot share a snapshot of table \"%s\" in a transaction that has "
							   "changed its columns",
							   RelationGetRelationName(rel)),
						errhint("Commit first.")));
	shelf = fuse_shelf_open(rel);
	if (shelf == NULL || (location = fuse_share_snapshot(rel, shelf, &spec)) == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("snapshot %s of table \"%s\" is not in a store", id,
						RelationGetRelationName(rel)),
				 errdetail("The table needs a storage_uri, and the snapshot can have no block "
						   "that is in a table's pages.")));
	relation_close(rel, NoLock);
	PG_RETURN_TEXT_P(cstring_to_text(location));
}
