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

/*
 * The privileges that a range table entry needs were part of it before 16.  These give the role
 * that a plan's entry is checked as (InvalidOid for the current one), and carry the privileges of
 * an entry from a query to a plan.
 */
#if PG_VERSION_NUM >= 160000
#define fuse_check_as_user(plan, rte)                                                              \
	((rte)->perminfoindex ? getRTEPermissionInfo((plan)->permInfos, rte)->checkAsUser : InvalidOid)
#define fuse_copy_permissions(query, rte)                                                          \
	((rte)->perminfoindex ? copyObjectImpl(getRTEPermissionInfo((query)->rteperminfos, rte)) : NULL)
#define fuse_attach_permissions(plan, rte, permissions)                                            \
	((rte)->perminfoindex =                                                                        \
		 (permissions) ? list_length((plan)->permInfos = lappend((plan)->permInfos, permissions))  \
					   : 0)
#else
#define fuse_check_as_user(plan, rte) ((rte)->checkAsUser)
#define fuse_copy_permissions(query, rte) NULL
#define fuse_attach_permissions(plan, rte, permissions) ((void) 0)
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
