/*
 * compat.h
 *		Every difference between PostgreSQL 15, 16, 17 and 18.
 *
 * The rest of the code is written against the newest names, which this file supplies for older
 * servers.  Include it after the PostgreSQL headers.
 */
#ifndef FUSE_COMPAT_H
#define FUSE_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "fuse_stream supports PostgreSQL 15 to 18"
#endif

/* ---- Values ---- */

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM >= 180000
#define fuse_collation_is_c(collation) (pg_newlocale_from_collation(collation)->collate_is_c)
#else
#define fuse_collation_is_c(collation) lc_collate_is_c(collation)
#endif

/* ---- Storage and the table access method ---- */

/* ---- Privileges and catalogs ---- */

#if PG_VERSION_NUM < 160000
/* For relations and schemas only. */
#define object_ownercheck(class_id, object_id, role)                                               \
	((class_id) == NamespaceRelationId ? pg_namespace_ownercheck(object_id, role)                  \
									   : pg_class_ownercheck(object_id, role))
#endif

/* ---- Parser and utility statements ---- */

#if PG_VERSION_NUM < 160000
#define RelationSetNewRelfilenumber RelationSetNewRelfilenode
#endif

#if PG_VERSION_NUM < 170000
#include "access/htup_details.h"
#include "catalog/index.h"
#include "catalog/pg_class.h"
#include "utils/syscache.h"

#define reindex_relation(stmt, relid, flags, params) reindex_relation(relid, flags, params)

static inline Oid
get_rel_relam(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid method;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	method = ((Form_pg_class) GETSTRUCT(tuple))->relam;
	ReleaseSysCache(tuple);
	return method;
}
#endif

/* ---- Planner, executor and EXPLAIN ---- */

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* Marks a path whose kind an enable_* setting has turned off. */
#if PG_VERSION_NUM >= 180000
#define fuse_disable_path(path) ((path)->disabled_nodes++)
#else
#define fuse_disable_path(path)                                                                    \
	((path)->startup_cost += disable_cost, (path)->total_cost += disable_cost)
#endif

/* ---- Foreign tables ---- */

/* The role whose privileges apply to a plan's range table entry; InvalidOid for the current one. */
#if PG_VERSION_NUM >= 160000
#define fuse_check_as_user(plan, rte)                                                              \
	((rte)->perminfoindex ? getRTEPermissionInfo((plan)->permInfos, rte)->checkAsUser : InvalidOid)
#else
#define fuse_check_as_user(plan, rte) ((rte)->checkAsUser)
#endif

#if PG_VERSION_NUM >= 180000
#define FUSE_EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define FUSE_EXECUTOR_RUN_ARGUMENTS query, direction, count
#else
#define FUSE_EXECUTOR_RUN_PARAMETERS                                                               \
	QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define FUSE_EXECUTOR_RUN_ARGUMENTS query, direction, count, once
#endif

#endif /* FUSE_COMPAT_H */
