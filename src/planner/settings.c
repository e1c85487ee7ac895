/*
 * settings.c
 *		A statement that reads fuse tables is planned with other defaults, but with any value that someone
 *		has set.
 *
 * - The collapse limits guard against core's slow search, by joining the tables of a large query partly in
 *   the order in which they are written.  Our search needs no such guard.
 * - A worker must map each shared buffer that it reads and parse each footer anew, and costs overstate
 *   what our operators take.  So a query must be worth some tens of milliseconds before workers help.
 * - Compiling takes longer than most such queries do, for expressions that then run on vectors.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"

#include "compat.h"
#include "planner/settings.h"

typedef struct Override
{
	const char *name;
	double value;
	struct config_generic *setting; /* found at first use */
} Override;

/* The collapse limits come first. */
static Override overrides[] = {
	{"from_collapse_limit", 32},
	{"join_collapse_limit", 32},
	{"parallel_setup_cost", 10000},
	{"jit_above_cost", -1},
};

/* A statement may be planned while another is, so core's default is put back for one that reads none. */
static void
adapt(Override *override, bool reads_fuse_tables)
{
	struct config_int *integer;
	struct config_real *real;

	if (override->setting == NULL)
		override->setting = fuse_find_setting(override->name);
	if (override->setting->source != PGC_S_DEFAULT)
		return;
	integer = (struct config_int *) override->setting;
	real = (struct config_real *) override->setting;
	if (override->setting->vartype == PGC_INT)
		*integer->variable = reads_fuse_tables ? (int) override->value : integer->boot_val;
	else
		*real->variable = reads_fuse_tables ? override->value : real->boot_val;
}

FusePlannerSettings
fuse_planner_settings_adapt(bool reads_fuse_tables)
{
	FusePlannerSettings before = {from_collapse_limit, join_collapse_limit, parallel_setup_cost,
								  jit_above_cost};

	for (int i = 0; i < lengthof(overrides); i++)
		adapt(&overrides[i], reads_fuse_tables);
	return before;
}

static bool
is_raised_past(const Override *limit, int relations)
{
	const struct config_int *integer = (const struct config_int *) limit->setting;

	return integer != NULL && integer->gen.source == PGC_S_DEFAULT &&
		   *integer->variable > integer->boot_val && relations > integer->boot_val;
}

bool
fuse_planner_settings_widen_search(int relations)
{
	return is_raised_past(&overrides[0], relations) || is_raised_past(&overrides[1], relations);
}

void
fuse_planner_settings_restore(const FusePlannerSettings *settings)
{
	from_collapse_limit = settings->from_collapse_limit;
	join_collapse_limit = settings->join_collapse_limit;
	parallel_setup_cost = settings->parallel_setup_cost;
	jit_above_cost = settings->jit_above_cost;
}
