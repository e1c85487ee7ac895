/*
 * fuse_stream.c
 *		Loads the extension: registers its settings and hooks.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "am/am.h"
#include "catalog/clock.h"
#include "catalog/journal/journal.h"
#include "catalog/settings.h"
#include "executor/stream_scan/access.h"
#include "hooks.h"
#include "maintenance/progress.h"
#include "maintenance/worker/worker.h"
#include "planner/join/join.h"
#include "planner/lookup.h"
#include "planner/modify.h"
#include "planner/paths.h"
#include "planner/sort/sort.h"
#include "store/object/chunk_cache.h"
#include "store/object/run.h"
#include "stream/backlog.h"
#include "syntax/parser.h"
#include "table/activity.h"
#include "table/block/cache.h"
#include "table/manifest/claim_summary.h"
#include "table/pending/buffer.h"
#include "table/pending/preview.h"
#include "table/read/cache_share.h"
#include "planner/insert.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("fuse_stream must be loaded when the server starts"),
			 errhint(
				 "Add fuse_stream to shared_preload_libraries in postgresql.conf, and restart the server.")));

	/* Settings, shared memory and plan nodes, from the lowest layer up. */
	fuse_chunk_cache_init();
	fuse_run_init();
	fuse_settings_init();
	fuse_clock_init();
	fuse_journal_init();
	fuse_activity_init();
	fuse_cache_init();
	fuse_claim_summary_init();
	fuse_buffer_init();
	fuse_claim_table_init();
	fuse_previews_init();
	fuse_cache_share_init();
	fuse_backlog_init();
	fuse_progress_view_init();
	fuse_launcher_init();
	fuse_am_init();
	fuse_stream_access_init();
	fuse_scan_init();
	fuse_cte_scan_init();
	fuse_lookup_init();
	fuse_join_init();
	fuse_aggregate_init();
	fuse_sort_init();
	fuse_insert_init();
	fuse_modify_init();
	fuse_stream_scan_init();
	fuse_parser_init();

	fuse_hooks_init();
	MarkGUCPrefixReserved("fuse");
}
