/*
 * settings.c
 *		Core's defaults guard against a slow join search, and speed up expressions on rows.  A statement that
 *		reads fuse tables has neither, so we overrule them; but never a value that someone has set.
 *
 * With the default limits, a query of more than eight tables is partly joined in the order in which it is
 * written.  And compiling takes longer than most such queries do, for expressions that run on vectors.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "optimizer/planmain.h"

#include "compat.h"
#include "planner/settings.h"

#define COLLAPSE_LIMIT 32

static bool
is_default(const char *name, struct config_generic **setting)
{
	if (*setting == NULL)
		*setting = fuse_find_setting(name);
	return (*setting)->source == PGC_S_DEFAULT;
}

/* A statement may be planned while another is, so the default is put back for one that reads none. */
static void
set_limit(const char *name, struct config_generic **setting, bool reads_fuse_tables)
{
	if (is_default(name, setting))
	{
		struct config_int *limit = (struct config_int *) *setting;

		*limit->variable = reads_fuse_tables ? COLLAPSE_LIMIT : limit->boot_val;
	}
}

FuseCollapseLimits
fuse_collapse_limits_set(bool reads_fuse_tables)
{
	static struct config_generic *from;
	static struct config_generic *join;
	FuseCollapseLimits before = {from_collapse_limit, join_collapse_limit};

	set_limit("from_collapse_limit", &from, reads_fuse_tables);
	set_limit("join_collapse_limit", &join, reads_fuse_tables);
	return before;
}

void
fuse_collapse_limits_restore(FuseCollapseLimits limits)
{
	from_collapse_limit = limits.from;
	join_collapse_limit = limits.join;
}

void
fuse_reconsider_jit(PlannedStmt *plan)
{
	static struct config_generic *threshold;

	if (plan->jitFlags != PGJIT_NONE && is_default("jit_above_cost", &threshold))
		plan->jitFlags = PGJIT_NONE;
}
