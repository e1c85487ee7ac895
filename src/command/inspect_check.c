/*
 * inspect_check.c
 *		fuse.check(): what is damaged in a table, or in its partitions.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/schema.h"
#include "command/inspect.h"
#include "compat.h"
#include "maintenance/check.h"
#include "table/table.h"

/* Where the problems of one table go. */
typedef struct Reporter
{
	FunctionCallInfo fcinfo;
	Oid relid;
} Reporter;

PG_FUNCTION_INFO_V1(fuse_inspect_check);

/* Adds a problem to the result. */
static void
report_problem(const FuseProblem *problem, void *arg)
{
	const Reporter *reporter = arg;
	bool has_rows = problem->first_position > 0;
	ItemPointerData first;
	ItemPointerData last;
	Datum values[] = {
		CStringGetTextDatum(problem->location),
		CStringGetTextDatum(problem->problem),
		ObjectIdGetDatum(reporter->relid),
		BoolGetDatum(problem->in_history),
		PointerGetDatum(&first),
		PointerGetDatum(&last),
	};
	bool isnull[] = {false, false, false, false, !has_rows, !has_rows};

	if (has_rows)
	{
		fuse_position_to_tid(problem->first_position, &first);
		fuse_position_to_tid(problem->last_position, &last);
	}
	fuse_inspect_emit(reporter->fcinfo, values, isnull, lengthof(values));
}

/* Locks and opens a relation of the user's own; NULL if it doesn't exist. */
static Relation
open_own(Oid relid)
{
	Relation rel;
	char *name = get_rel_name(relid);

	/* Before the lock too, so that nobody can queue for another's table. */
	if (name != NULL && !object_ownercheck(RelationRelationId, relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)), name);
	rel = try_relation_open(relid, AccessShareLock);
	if (rel != NULL && !object_ownercheck(RelationRelationId, relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(rel->rd_rel->relkind),
					   RelationGetRelationName(rel));
	return rel;
}

/* Checks a fuse table. */
static void
check_table(FunctionCallInfo fcinfo, Relation rel)
{
	fuse_inspect_check_readable(rel);
	fuse_check_table(rel, report_problem, &(Reporter){fcinfo, RelationGetRelid(rel)});
}

/* Checks the partitions that it can, at any depth.  Each is locked only for its turn. */
static void
check_partitions(FunctionCallInfo fcinfo, Oid parent)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(parent, NoLock, NULL))
	{
		Relation rel = open_own(lfirst_oid(cell));

		if (rel == NULL)
			continue;
		if (fuse_is_table(rel) && (RelationIsPermanent(rel) || !RecoveryInProgress()))
			check_table(fcinfo, rel);
		else if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
			ereport(NOTICE,
					(errmsg("skipping partition \"%s\"", RelationGetRelationName(rel)),
					 fuse_is_table(rel) ? errdetail("It is unlogged, and this server is in recovery.")
										: errdetail("It is not a fuse table.")));
		relation_close(rel, AccessShareLock);
	}
}

/* fuse.check(regclass), fuse.check(schema, table) */
Datum
fuse_inspect_check(PG_FUNCTION_ARGS)
{
	Oid relid = fuse_inspect_relid(fcinfo, PG_NARGS());
	Relation rel = open_own(relid);

	if (rel == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	InitMaterializedSRF(fcinfo, 0);
	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		check_partitions(fcinfo, relid);
	else
		check_table(fcinfo, rel);
	relation_close(rel, AccessShareLock);
	return (Datum) 0;
}
