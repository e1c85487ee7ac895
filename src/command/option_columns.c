/*
 * option_columns.c
 *		Keeping the options that name columns in step with renames and drops.
 *
 * The object access hook sees every way that a column can change: by inheritance, through a typed
 * table's type, or by a cascade.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaccess.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/options.h"
#include "catalog/schema.h"
#include "command/bloom_option.h"
#include "command/option_columns.h"

/*
 * Returns an option's value for after a column is renamed, or dropped if new_name is NULL.  It may
 * return NULL to unset the option, or raise an error.  The catalogs still show the column as it was.
 */
typedef const char *(*FollowColumn)(Oid relid, const char *value, AttrNumber attnum,
									const char *new_name);

static const struct
{
	const char *option;
	FollowColumn follow;
} followers[] = {
	{"bloom_index_columns", fuse_bloom_option_follow},
	{NULL, NULL},
};

static object_access_hook_type next_object_access_hook = NULL;

/* The name that the current command has given a column, which the caches don't show yet. */
static char *
pending_name(Oid relid, AttrNumber attnum)
{
	Relation catalog = table_open(AttributeRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	char *name;

	ScanKeyInit(&keys[0], Anum_pg_attribute_attrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1], Anum_pg_attribute_attnum, BTEqualStrategyNumber, F_INT2EQ,
				Int16GetDatum(attnum));
	scan = systable_beginscan(catalog, AttributeRelidNumIndexId, true, SnapshotSelf, 2, keys);
	tuple = systable_getnext(scan);
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "could not find attribute %d of relation %u", attnum, relid);
	name = pstrdup(NameStr(((Form_pg_attribute) GETSTRUCT(tuple))->attname));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return name;
}

/* Rewrites the options that name a column. */
static void
follow_column(Oid relid, AttrNumber attnum, const char *new_name)
{
	List *options = NIL;
	bool changed = false;
	ListCell *cell;

	foreach(cell, fuse_options_load(relid))
	{
		DefElem *def = lfirst(cell);
		const char *value = defGetString(def);

		for (int i = 0; followers[i].option != NULL; i++)
			if (strcmp(def->defname, followers[i].option) == 0)
				value = followers[i].follow(relid, value, attnum, new_name);
		changed |= value == NULL || strcmp(value, defGetString(def)) != 0;
		if (value != NULL)
			options = lappend(options,
							  makeDefElem(def->defname, (Node *) makeString(pstrdup(value)), -1));
	}
	if (changed)
		fuse_options_store(relid, options);
}

/* The hook. */
static void
object_access(ObjectAccessType access, Oid class_id, Oid relid, int attnum, void *arg)
{
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, class_id, relid, attnum, arg);

	if ((access != OAT_DROP && access != OAT_POST_ALTER) || class_id != RelationRelationId ||
		attnum <= 0 || !fuse_is_table_oid(relid))
		return;

	if (access == OAT_DROP)
		follow_column(relid, attnum, NULL);
	else
	{
		char *name = pending_name(relid, attnum);

		if (strcmp(name, get_attname(relid, attnum, false)) != 0)
			follow_column(relid, attnum, name);
	}
}

void
fuse_option_columns_init(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = object_access;
}
