/*
 * optimize.c
 *		OPTIMIZE TABLE.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/schema.h"
#include "command/optimize.h"
#include "compat.h"
#include "maintenance/compact.h"
#include "maintenance/vacuum.h"

typedef struct Action
{
	const char *name;
	bool compacts;
	FuseCompaction what;
	bool purges;
} Action;

static const Action actions[] = {
	{"compact", true, FUSE_COMPACT_ALL, false},
	{"compact segment", true, FUSE_COMPACT_SEGMENTS, false},
	{"purge", .purges = true},
	{"all", true, FUSE_COMPACT_ALL, true},
};

/* The action of a name, in any letter case. */
static const Action *
find_action(const char *name)
{
	for (const Action *action = actions; action < actions + lengthof(actions); action++)
	{
		if (pg_strcasecmp(action->name, name) == 0)
			return action;
	}
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unknown action \"%s\" of OPTIMIZE TABLE", name),
					errhint("The actions are compact, compact segment, purge and all.")));
}

/* Refuses a relation that is gone, or is not the user's. */
static void
check_owner(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	if (!object_ownercheck(RelationRelationId, relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)), name);
}

/* Checks before the lock, so that a stranger can't queue for it, and once nothing can change. */
void
fuse_lock_own_table(Oid relid)
{
	check_owner(relid);
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	check_owner(relid);
}

/* Runs an action on one fuse table, which is locked. */
static void
optimize_table(Relation rel, const Action *action, int limit)
{
	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot optimize temporary tables of other sessions")));
	if (action->compacts)
		fuse_compact(rel, action->what, limit, false);
	if (action->purges)
		fuse_purge(rel);
}

/* Runs OPTIMIZE TABLE. */
void
fuse_optimize(Oid relid, const char *action_name, int limit)
{
	const Action *action = find_action(action_name);
	ListCell *cell;

	PreventCommandIfReadOnly("OPTIMIZE TABLE");
	PreventCommandIfParallelMode("OPTIMIZE TABLE");

	fuse_lock_own_table(relid);
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE && !fuse_is_table_oid(relid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a fuse table", get_rel_name(relid))));

	foreach(cell, get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
					  ? find_all_inheritors(relid, ShareUpdateExclusiveLock, NULL)
					  : list_make1_oid(relid))
	{
		Relation rel = relation_open(lfirst_oid(cell), NoLock);

		if (fuse_is_table(rel))
			optimize_table(rel, action, limit);
		relation_close(rel, NoLock);
	}
}

/* fuse.optimize(t regclass, action text, "limit" int) */
PG_FUNCTION_INFO_V1(fuse_optimize_function);
Datum
fuse_optimize_function(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("the table and the action of OPTIMIZE TABLE must not be null")));
	if (!PG_ARGISNULL(2) && PG_GETARG_INT32(2) < 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the limit of OPTIMIZE TABLE must be at least 1")));
	fuse_optimize(PG_GETARG_OID(0), text_to_cstring(PG_GETARG_TEXT_PP(1)),
				  PG_ARGISNULL(2) ? 0 : PG_GETARG_INT32(2));
	PG_RETURN_VOID();
}
