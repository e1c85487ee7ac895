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

#include "access/tableam.h"
#include "commands/vacuum.h"
#include "pgstat.h"
#include "storage/smgr.h"
#include "utils/tuplesort.h"

#if PG_VERSION_NUM < 160000
#include "storage/buffile.h"

/* Reads all of "size" bytes or, if the file may end here and does, none. */
static inline size_t
BufFileReadMaybeEOF(BufFile *file, void *dest, size_t size, bool may_end)
{
	size_t got = BufFileRead(file, dest, size);

	if (got != size && (got > 0 || !may_end))
		ereport(ERROR, (errcode(ERRCODE_IO_ERROR),
						errmsg("temporary file ends after %zu of %zu bytes", got, size)));
	return got;
}

#define BufFileReadExact(file, dest, size) ((void) BufFileReadMaybeEOF(file, dest, size, false))

typedef RelFileNode RelFileLocator;
#define rd_locator rd_node
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#define RelFileLocatorEquals(a, b) RelFileNodeEquals(a, b)
#define relation_set_new_filelocator relation_set_new_filenode

#define INDEX_ATTR_BITMAP_HOT_BLOCKING INDEX_ATTR_BITMAP_ALL

typedef bool TU_UpdateIndexes;
#define TU_None false
#define TU_All true

#define tuplesort_getdatum(state, forward, copy, ...)                                              \
	tuplesort_getdatum(state, forward, __VA_ARGS__)
#define pgstat_count_heap_update(rel, hot, newpage) pgstat_count_heap_update(rel, hot)

static inline void
smgrzeroextend(SMgrRelation reln, ForkNumber forknum, BlockNumber blocknum, int nblocks,
			   bool skipFsync)
{
	PGAlignedBlock zeros = {0};

	for (int i = 0; i < nblocks; i++)
		smgrextend(reln, forknum, blocknum + i, zeros.data, skipFsync);
}
#endif

/* How ANALYZE names the next page that it samples; InvalidBlockNumber when there is none. */
#if PG_VERSION_NUM < 170000
#define ANALYZE_BLOCK_PARAMETERS BlockNumber blockno, BufferAccessStrategy bstrategy
#define ANALYZE_NEXT_BLOCK() (blockno)
#else
#include "storage/read_stream.h"
#define ANALYZE_BLOCK_PARAMETERS ReadStream *stream
#define ANALYZE_NEXT_BLOCK() read_stream_next_block(stream, &(BufferAccessStrategy){NULL})
#endif

/* Sets the slot callback that asks whether the current transaction wrote the row. */
#if PG_VERSION_NUM < 170000
#define SET_IS_CURRENT_XACT_TUPLE(ops, callback) ((void) (callback))
#else
#define SET_IS_CURRENT_XACT_TUPLE(ops, callback) ((ops).is_current_xact_tuple = (callback))
#endif

#if PG_VERSION_NUM < 180000
#define TupleDescCompactAttr(desc, i) TupleDescAttr(desc, i)
#define index_beginscan(heap, index, snapshot, instrument, nkeys, norderbys)                       \
	index_beginscan(heap, index, snapshot, nkeys, norderbys)
#define vac_update_relstats(rel, pages, tuples, visible, frozen, ...)                              \
	vac_update_relstats(rel, pages, tuples, visible, __VA_ARGS__)
#define pgstat_report_vacuum(relid, shared, live, dead, start)                                     \
	((void) (start), pgstat_report_vacuum(relid, shared, live, dead))
#endif

#if PG_VERSION_NUM < 180000
#define ri_CheckConstraintExprs ri_ConstraintExprs
#define vacuum_delay_point(is_analyze) vacuum_delay_point()
#endif

#if PG_VERSION_NUM >= 160000
#define fuse_set_vacuumed_table(info, rel) ((info)->heaprel = (rel))
#else
#define fuse_set_vacuumed_table(info, rel) ((void) 0)
#endif

/* A set that its maker must free, after an error too. */
#if PG_VERSION_NUM >= 170000
#define fuse_create_wait_event_set(nevents) CreateWaitEventSet(NULL, nevents)
#else
#define fuse_create_wait_event_set(nevents) CreateWaitEventSet(CurrentMemoryContext, nevents)
#endif

/* ---- Privileges and catalogs ---- */

#if PG_VERSION_NUM < 160000
/* For relations and schemas only. */
#define object_ownercheck(class_id, object_id, role)                                               \
	((class_id) == NamespaceRelationId ? pg_namespace_ownercheck(object_id, role)                  \
									   : pg_class_ownercheck(object_id, role))
#endif

#if PG_VERSION_NUM >= 160000
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#define fuse_schema_aclcheck(...) object_aclcheck(NamespaceRelationId, __VA_ARGS__)
#define fuse_server_aclcheck(...) object_aclcheck(ForeignServerRelationId, __VA_ARGS__)
#define fuse_function_aclcheck(...) object_aclcheck(ProcedureRelationId, __VA_ARGS__)
#else
#define fuse_server_aclcheck(...) pg_foreign_server_aclcheck(__VA_ARGS__)
#define fuse_schema_aclcheck(...) pg_namespace_aclcheck(__VA_ARGS__)
#define fuse_function_aclcheck(...) pg_proc_aclcheck(__VA_ARGS__)
#endif

/* ---- Parser and utility statements ---- */

#include "utils/guc_tables.h"

/* The record of a setting that exists. */
static inline struct config_generic *
fuse_find_setting(const char *name)
{
#if PG_VERSION_NUM < 160000
	struct config_generic **record = get_guc_variables();

	while (strcmp((*record)->name, name) != 0)
		record++;
	return *record;
#else
	return find_option(name, false, false, ERROR);
#endif
}

#if PG_VERSION_NUM < 160000
#include "executor/executor.h"

#define RelationSetNewRelfilenumber RelationSetNewRelfilenode
#define ExecInsertIndexTuples(target, slot, estate, update, no_error, conflict, arbiters, summary) \
	ExecInsertIndexTuples(target, slot, estate, update, no_error, conflict, arbiters)
#endif

#if PG_VERSION_NUM < 170000
#include "access/htup_details.h"
#include "catalog/index.h"
#include "catalog/pg_class.h"
#include "utils/syscache.h"

#define reindex_relation(stmt, relid, flags, params) reindex_relation(relid, flags, params)
#define reindex_index(stmt, ...) reindex_index(__VA_ARGS__)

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

#include "executor/executor.h"

/* The privileges that a statement needs on a ParseNamespaceItem, and the check of them all. */
#if PG_VERSION_NUM >= 160000
#define fuse_item_permissions(item) ((item)->p_perminfo)
#define fuse_check_permissions(pstate)                                                             \
	ExecCheckPermissions((pstate)->p_rtable, (pstate)->p_rteperminfos, true)
#define fuse_test_permissions(rtable, infos) ExecCheckPermissions(rtable, infos, false)
#define fuse_has_permissions(rtable, infos) fuse_test_permissions_unhooked(rtable, infos)
#else
#define fuse_item_permissions(item) ((item)->p_rte)
#define fuse_check_permissions(pstate) ExecCheckRTPerms((pstate)->p_rtable, true)
#define fuse_test_permissions(rtable, infos) ExecCheckRTPerms(rtable, false)
#define fuse_has_permissions(rtable, infos) fuse_test_permissions_unhooked(rtable, NIL)
#endif

/*
 * Foretells the executor's check of privileges, which core offers only together with its hook.  An
 * auditing library would take that for the start of a statement that it knows nothing of.
 */
static inline bool
fuse_test_permissions_unhooked(List *rtable, List *infos)
{
	ExecutorCheckPerms_hook_type hook = ExecutorCheckPerms_hook;
	volatile bool granted = false;

	PG_TRY();
	{
		ExecutorCheckPerms_hook = NULL;
		granted = fuse_test_permissions(rtable, infos);
	}
	PG_FINALLY();
	{
		ExecutorCheckPerms_hook = hook;
	}
	PG_END_TRY();
	return granted;
}

/* Whether a subcommand of ALTER TABLE gives a generated column another expression. */
#if PG_VERSION_NUM >= 170000
#define fuse_sets_expression(cmd) ((cmd)->subtype == AT_SetExpression)
#else
#define fuse_sets_expression(cmd) false
#endif

/*
 * Makes it an error to read a row value that was formed before a relation's columns changed, on the
 * minor releases that can.  The caller holds RowExclusiveLock on pg_attribute.
 */
#include "catalog/heap.h"
#ifdef ATTRIBUTE_VERSION_ATTOPTION
#define fuse_outdate_row_values(rel) SetAttributeVersions(rel, 1, GetNextAttributeVersion())
#else
#define fuse_outdate_row_values(rel) ((void) 0)
#endif

/* Whether COPY's "defexprs" has an entry for each column, or one for each entry of "defmap". */
#define FUSE_COPY_DEFAULTS_BY_COLUMN (PG_VERSION_NUM >= 160000)

#if PG_VERSION_NUM >= 180000
#define fuse_check_is_enforced(check) ((check)->ccenforced)
#else
#define fuse_check_is_enforced(check) true
#endif

#if PG_VERSION_NUM < 160000
#include "access/attmap.h"

#define build_attrmap_by_name(from, to, missing_ok) build_attrmap_by_name(from, to)
#endif

/* ---- Planner, executor and EXPLAIN ---- */

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* The columns that the planner will group by.  Before 18 it trims them before it looks at tables. */
#define FUSE_GROUPING_TRIMMED_EARLY (PG_VERSION_NUM < 180000)
#if PG_VERSION_NUM >= 160000
#define fuse_planned_group_clause(root) ((root)->processed_groupClause)
#else
#define fuse_planned_group_clause(root) ((root)->parse->groupClause)
#endif

#if PG_VERSION_NUM >= 170000
#define fuse_forget_not_null(rel) ((rel)->notnullattnums = NULL)
#else
#define fuse_forget_not_null(rel) ((void) 0)
#endif

/* Marks a Var as coming from the nullable side of an outer join. */
#if PG_VERSION_NUM >= 160000
#define fuse_mark_nullable(var, join) ((var)->varnullingrels = bms_make_singleton((int) (join)))
#else
#define fuse_mark_nullable(var, join) ((void) 0)
#endif

/* Whether the planner finds the statistics of a column that a WITH query only passes on. */
#define FUSE_PLANNER_SEES_INTO_CTES (PG_VERSION_NUM >= 170000)

/* Two kinds of column that stand for an expression: those of a grouping step, and virtual ones. */
#if PG_VERSION_NUM >= 180000
#define fuse_group_expressions(rte) ((rte)->groupexprs)
#define fuse_is_virtual_column(relid, attnum)                                                      \
	(get_attgenerated(relid, attnum) == ATTRIBUTE_GENERATED_VIRTUAL)
#else
#define fuse_group_expressions(rte) NIL
#define fuse_is_virtual_column(relid, attnum) false
#endif

/* Takes from expressions the mark which says that grouping sets can make them NULL. */
#if PG_VERSION_NUM >= 180000
#include "rewrite/rewriteManip.h"
#define fuse_before_grouping(root, exprs)                                                          \
	((root)->parse->hasGroupRTE                                                                    \
		 ? remove_nulling_relids(exprs, bms_make_singleton((root)->group_rtindex), NULL)           \
		 : (exprs))
#else
#define fuse_before_grouping(root, exprs) (exprs)
#endif

/* Whether EXPLAIN can show a window function only as an output of its WindowAgg. */
#define FUSE_WINDOWS_NEED_THEIR_NODE (PG_VERSION_NUM >= 180000)

/* Whether a join clause is another version of one that is listed too. */
#if PG_VERSION_NUM >= 160000
#define fuse_is_clause_variant(clause) ((clause)->is_clone)
#else
#define fuse_is_clause_variant(clause) false
#endif

/* Marks a path whose kind an enable_* setting has turned off. */
#if PG_VERSION_NUM >= 180000
#define fuse_disable_path(path) ((path)->disabled_nodes++)
#else
#define fuse_disable_path(path)                                                                    \
	((path)->startup_cost += disable_cost, (path)->total_cost += disable_cost)
#endif

/* How many such nodes a path has.  Before 18 they are part of its cost. */
#if PG_VERSION_NUM >= 180000
#define fuse_disabled_nodes(path) ((path)->disabled_nodes)
#define fuse_inherit_disabled_nodes(path, input) ((path)->disabled_nodes += (input)->disabled_nodes)
#define fuse_copy_disabled_nodes(path, input) ((path)->disabled_nodes = (input)->disabled_nodes)
#else
#define fuse_copy_disabled_nodes(path, input) ((void) 0)
#define fuse_disabled_nodes(path) 0
#define fuse_inherit_disabled_nodes(path, input) ((void) 0)
#endif

/* Which rows a MergeAction is for.  Before 17 none is for those without a source row. */
#if PG_VERSION_NUM >= 170000
#define fuse_action_is_matched(action) ((action)->matchKind == MERGE_WHEN_MATCHED)
#define fuse_action_lacks_source(action) ((action)->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE)
#else
#define fuse_action_is_matched(action) ((action)->matched)
#define fuse_action_lacks_source(action) false
#endif

/* The run condition of a WindowAggPath. */
#if PG_VERSION_NUM >= 170000
#define fuse_run_condition(path) ((path)->runCondition)
#else
#define fuse_run_condition(path) ((path)->winclause->runCondition)
#endif

/* ---- Foreign tables ---- */

/*
 * The privileges that a range table entry needs were part of it before 16.  These give the role
 * that a plan's entry is checked as (InvalidOid for the current one), and carry the privileges of
 * an entry from a query to a plan; give its selected columns; and set the role of a new query's.
 */
#if PG_VERSION_NUM >= 160000
#include "parser/parse_relation.h"
#define fuse_check_as_user(plan, rte)                                                              \
	((rte)->perminfoindex ? getRTEPermissionInfo((plan)->permInfos, rte)->checkAsUser : InvalidOid)
#define fuse_selected_columns(plan, rte)                                                           \
	((rte)->perminfoindex ? getRTEPermissionInfo((plan)->permInfos, rte)->selectedCols : NULL)
#define fuse_read_as_user(query, pstate, item, user)                                               \
	((query)->rteperminfos = (pstate)->p_rteperminfos, (item)->p_perminfo->checkAsUser = (user))
#define fuse_move_permissions(from, to, rte)                                                       \
	((to)->rteperminfos = list_make1(fuse_copy_permissions(from, rte)), (rte)->perminfoindex = 1)
#define fuse_copy_permissions(query, rte)                                                          \
	((rte)->perminfoindex ? copyObjectImpl(getRTEPermissionInfo((query)->rteperminfos, rte)) : NULL)
#define fuse_attach_permissions(plan, rte, permissions)                                            \
	((rte)->perminfoindex =                                                                        \
		 (permissions) ? list_length((plan)->permInfos = lappend((plan)->permInfos, permissions))  \
					   : 0)
#else
#define fuse_move_permissions(from, to, rte) ((void) 0)
#define fuse_check_as_user(plan, rte) ((rte)->checkAsUser)
#define fuse_selected_columns(plan, rte) ((rte)->selectedCols)
#define fuse_read_as_user(query, pstate, item, user) ((item)->p_rte->checkAsUser = (user))
#define fuse_copy_permissions(query, rte) NULL
#define fuse_attach_permissions(plan, rte, permissions) ((void) 0)
#endif

/* Where a query keeps the columns that it selects from one of its relations. */
#if PG_VERSION_NUM >= 160000
#define fuse_query_selected_columns(query, rte)                                                    \
	(&getRTEPermissionInfo((query)->rteperminfos, rte)->selectedCols)
#else
#define fuse_query_selected_columns(query, rte) (&(rte)->selectedCols)
#endif

#if PG_VERSION_NUM >= 180000
#define FUSE_EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define FUSE_EXECUTOR_RUN_ARGUMENTS query, direction, count
#define fuse_executor_run_all(query) ExecutorRun(query, ForwardScanDirection, 0)
#else
#define FUSE_EXECUTOR_RUN_PARAMETERS                                                               \
	QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define FUSE_EXECUTOR_RUN_ARGUMENTS query, direction, count, once
#define fuse_executor_run_all(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#endif

#endif /* FUSE_COMPAT_H */
