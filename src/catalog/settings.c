/*
 * settings.c
 *		Defines the settings that stand in for a table's retention options.
 *
 * Anyone may change them, and anyone who writes to a table may trim its history.  So what a role has
 * set counts only for its own tables.  For the others we look beneath it, at the value for the
 * database or the server, and where that is hidden we choose what drops the least.
 *
 * The periods are real numbers, because PostgreSQL would round an integer setting, and 1.4 days
 * down.
 */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "catalog/pg_db_role_setting.h"
#include "commands/defrem.h"
#include "datatype/timestamp.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc_tables.h"
#include "utils/rel.h"

#include "catalog/settings.h"
#include "compat.h"

#define MAX_DAYS 36500

typedef struct Setting
{
	double value;
	GucSource source;
	bool hidden; /* the value is only the cautious one */
} Setting;

static double retention_days = 1;
static double max_retention_days = 90;
static int snapshots_to_keep = 0;
static bool auto_vacuum = false;

/* Their records, which say where a value came from. */
static const struct config_generic *days_record;
static const struct config_generic *snapshots_record;
static const struct config_generic *auto_vacuum_record;

/* Holds SET to the maximum.  Files are read in any order, so their values are capped when used. */
static bool
check_days(double *days, void **extra, GucSource source)
{
	if (source < PGC_S_INTERACTIVE || *days <= max_retention_days || InitializingParallelWorker)
		return true;
	GUC_check_errdetail("Valid values are between 1 and %g.", max_retention_days);
	return false;
}

/* Whether the connection's own settings count for a table of this owner. */
static bool
speaks_for(Oid owner)
{
	/* The outer user chose the settings, whoever a SECURITY DEFINER function or VACUUM runs as. */
	return is_member_of_role_nosuper(GetOuterUserId(), owner) &&
		   has_privs_of_role(GetOuterUserId(), owner);
}

/*
 * A setting as it counts for a table.  A value given for the role or on connecting hides the
 * database's from us, and another role's table then gets the cautious one.
 */
static Setting
setting_for(Oid owner, const struct config_generic *record, double current, double cautious)
{
	const char *text;

	if (record->source <= PGC_S_DATABASE || speaks_for(owner))
		return (Setting){current, record->source};
	if (record->reset_source > PGC_S_DATABASE)
		return (Setting){cautious, .hidden = true};
	text = GetConfigOptionResetString(record->name);
	return (Setting){record->vartype == PGC_BOOL ? strcmp(text, "on") == 0 : strtod(text, NULL),
					 record->reset_source};
}

/* The days that are set for a role in a database, either of which may be "all"; 0 for none. */
static double
stored_days(Oid role, Oid database)
{
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	ListCell *cell;
	List *settings = NIL;
	bool isnull;
	double days = 0;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	scan = systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true, NULL, 2, keys);
	if ((tuple = systable_getnext(scan)) != NULL)
		settings = untransformRelOptions(heap_getattr(tuple, Anum_pg_db_role_setting_setconfig,
													  RelationGetDescr(catalog), &isnull));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	foreach(cell, settings)
	{
		if (pg_strcasecmp(lfirst_node(DefElem, cell)->defname, days_record->name) == 0)
			(void) parse_real(defGetString(lfirst(cell)), &days, 0, NULL);
	}
	return days;
}

/*
 * Lengthens a period to the one that the catalog has for the owner or the database.  The worker does
 * not connect as the owner, and a connection can be older than the ALTER ROLE or ALTER DATABASE.
 */
static Setting
with_stored_days(Setting days, Oid owner)
{
	double stored;

	if ((stored = stored_days(owner, MyDatabaseId)) != 0 ||
		(stored = stored_days(owner, InvalidOid)) != 0)
		days.source = PGC_S_USER;
	else if ((stored = stored_days(InvalidOid, MyDatabaseId)) != 0)
		days.source = PGC_S_DATABASE;
	days.value = Max(days.value, stored);
	return days;
}

FuseRetention
fuse_default_retention(Oid owner)
{
	Setting days = setting_for(owner, days_record, retention_days, max_retention_days);
	Setting count = setting_for(owner, snapshots_record, snapshots_to_keep, INT_MAX);

	if (!speaks_for(owner) || days.source <= PGC_S_DATABASE)
		days = with_stored_days(days, owner);

	/* A count takes the place of a period, unless the period was set for a narrower scope. */
	if (count.hidden || (days.hidden && count.value != 0))
		count.value = INT_MAX;
	else if (days.source > Max(count.source, PGC_S_ARGV))
		count.value = 0;
	return (FuseRetention){fuse_days_to_hours(Min(days.value, max_retention_days)),
						   (int) count.value, fuse_default_auto_vacuum(owner)};
}

bool
fuse_default_auto_vacuum(Oid owner)
{
	return setting_for(owner, auto_vacuum_record, auto_vacuum, false).value != 0;
}

int
fuse_days_to_hours(double days)
{
	return (int) ceil(days * HOURS_PER_DAY);
}

int
fuse_max_retention_hours(void)
{
	return fuse_days_to_hours(max_retention_days);
}

void
fuse_settings_init(void)
{
	DefineCustomRealVariable("fuse.data_retention_time_in_days_max",
							 "Sets the longest retention period of a fuse table, in days.", NULL,
							 &max_retention_days, 90, 1, MAX_DAYS, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomRealVariable(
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
