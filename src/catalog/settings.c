/*
 * settings.c
 *		The settings that stand in for a table's retention options.
 */
#include "postgres.h"

#include <limits.h>

#include "access/parallel.h"
#include "datatype/timestamp.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc_tables.h"

#include "catalog/settings.h"
#include "compat.h"

#define MAX_DAYS 36500

static int retention_days = 1;
static int max_retention_days = 90;
static int snapshots_to_keep = 0;
static bool auto_vacuum = false;

/* Their records, which say where a value came from. */
static const struct config_generic *days_record;
static const struct config_generic *snapshots_record;
static const struct config_generic *auto_vacuum_record;

/* Holds SET to the maximum.  Files are read in any order, so their values are capped when used. */
static bool
check_days(int *days, void **extra, GucSource source)
{
	if (source < PGC_S_INTERACTIVE || *days <= max_retention_days || InitializingParallelWorker)
		return true;
	GUC_check_errdetail("Valid values are between 1 and %d.", max_retention_days);
	return false;
}

/*
 * A setting's value for the server or the database.  A value given for the role or on connecting
 * hides it, and "cautious" is returned instead.
 */
static int
shared_value(const struct config_generic *record, int current, int cautious)
{
	const char *text;

	if (record->source <= PGC_S_DATABASE)
		return current;
	if (record->reset_source > PGC_S_DATABASE)
		return cautious;
	text = GetConfigOptionResetString(record->name);
	return record->vartype == PGC_BOOL ? strcmp(text, "on") == 0 : pg_strtoint32(text);
}

FuseRetention
fuse_default_retention(Oid owner)
{
	FuseRetention retention = {0, snapshots_to_keep, auto_vacuum};
	int days = retention_days;

	/* The outer user chose the settings, whoever a SECURITY DEFINER function or VACUUM runs as. */
	if (!is_member_of_role_nosuper(GetOuterUserId(), owner) ||
		!has_privs_of_role(GetOuterUserId(), owner))
	{
		days = shared_value(days_record, days, max_retention_days);
		retention.snapshots_to_keep = shared_value(snapshots_record, snapshots_to_keep, INT_MAX);
		retention.auto_vacuum = shared_value(auto_vacuum_record, auto_vacuum, false);
	}
	retention.hours = Min(days, max_retention_days) * HOURS_PER_DAY;
	return retention;
}

int
fuse_max_retention_hours(void)
{
	return max_retention_days * HOURS_PER_DAY;
}

void
fuse_settings_init(void)
{
	DefineCustomIntVariable("fuse.data_retention_time_in_days_max",
							"Sets the longest retention period of a fuse table, in days.", NULL,
							&max_retention_days, 90, 1, MAX_DAYS, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"fuse.data_retention_time_in_days", "Sets how many days of history a fuse table keeps.",
		NULL, &retention_days, 1, 1, MAX_DAYS, PGC_USERSET, 0, check_days, NULL, NULL);
	DefineCustomIntVariable("fuse.data_retention_num_snapshots_to_keep",
							"Sets how many snapshots a fuse table keeps, whatever their age.",
							"Zero keeps them by time.", &snapshots_to_keep, 0, 0, INT_MAX,
							PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("fuse.enable_auto_vacuum",
							 "Vacuums a fuse table whenever it is changed.", NULL, &auto_vacuum,
							 false, PGC_USERSET, 0, NULL, NULL, NULL);

	days_record = fuse_find_setting("fuse.data_retention_time_in_days");
	snapshots_record = fuse_find_setting("fuse.data_retention_num_snapshots_to_keep");
	auto_vacuum_record = fuse_find_setting("fuse.enable_auto_vacuum");
}
