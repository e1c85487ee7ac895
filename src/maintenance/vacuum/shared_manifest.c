/*
 * shared_manifest.c
 *		The manifests in a table's store, by which other databases find its snapshots.
 *
 * One is written when its location is asked for, so a commit pays nothing, and a manifest never
 * names a snapshot that has not committed.  Nothing in this database depends on one.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"

#include "catalog/loan.h"
#include "catalog/manifest/history.h"
#include "catalog/snapshot_id.h"
#include "maintenance/vacuum/shared_manifest.h"
#include "store/object/external.h"
#include "store/object/ledger.h"
#include "store/object/object.h"
#include "store/object/run.h"
#include "table/table.h"

#define MANIFESTS_PREFIX "_ss/"

struct FuseManifestShelf
{
	FuseStorageId storage;
	char *directory;
	FusePlace *place;
	List *objects; /* the FuseObjectInfos that it had when it was opened */
};

FuseManifestShelf *
fuse_shelf_open(Relation rel)
{
	const char *uri = fuse_table_options(rel).storage_uri;
	FuseManifestShelf *shelf;

	if (uri == NULL || RecoveryInProgress() || fuse_table_storage(rel) == 0)
		return NULL;
	shelf = palloc(sizeof(FuseManifestShelf));
	shelf->storage = fuse_table_storage(rel);
	shelf->directory = fuse_store_directory(rel, uri);
	shelf->place = fuse_place_open(shelf->directory, rel->rd_rel->relowner);
	shelf->objects = fuse_object_list(shelf->place, MANIFESTS_PREFIX);
	return shelf;
}

/* A manifest's name within the directory. */
static char *
manifest_name(const FuseManifestShelf *shelf, TimestampTz time)
{
	return psprintf(MANIFESTS_PREFIX "%s", fuse_snapshot_id(shelf->storage, time));
}

static int
compare_to_object(const void *name, const void *cell)
{
	return strcmp(name, ((const FuseObjectInfo *) lfirst((const ListCell *) cell))->name);
}

char *
fuse_shelf_find(FuseManifestShelf *shelf, TimestampTz time)
{
	char *name = manifest_name(shelf, time);

	if (shelf->objects == NIL ||
		bsearch(name, list_head(shelf->objects), list_length(shelf->objects), sizeof(ListCell),
				compare_to_object) == NULL)
		return NULL;
	return psprintf("%s%s", shelf->directory, name);
}

char *
fuse_shelf_put(FuseManifestShelf *shelf, TimestampTz time, FuseImage *image)
{
	char *name = manifest_name(shelf, time);
	FuseBytes file;
	ListCell *cell;

	foreach(cell, image->loans)
	{
		if (((const FuseLoan *) lfirst(cell))->held.store != FUSE_STORE_OBJECT)
			return NULL;
	}
	file = fuse_image_encode(image, fuse_snapshot_id(shelf->storage, time));

	/* A crash must not take back an asynchronous commit that others have seen. */
	fuse_flush_wal();
	fuse_object_put(shelf->place, name, file.len, &file, 1, NULL);
	return psprintf("%s%s", shelf->directory, name);
}

/* Only the last part of the directory is compared, since storage_uri may have changed. */
bool
fuse_shelf_is_ours(const char *location, FuseStorageId storage)
{
	FuseAddress address = {.storage = storage, .uri = "/", .writer = fuse_writer_id()};

	return strstr(location, fuse_external_directory(&address)) != NULL;
}

/*
 * Another database's blocks have no signature here, and can be replaced after the table's constraints
 * have been checked.  So they are for roles that PostgreSQL already trusts as it does a superuser.
 */
static void
check_may_fetch(const char *directory)
{
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to read a snapshot of another database"),
						errdetail("Only roles with privileges of the \"pg_read_server_files\" role "
								  "may.")));
	fuse_place_check(directory, GetUserId(), false);
}

FuseImage *
fuse_shelf_fetch(const char *location)
{
	const char *name = strrchr(location, '/') + 1;
	char *directory = fuse_place_normalize(pnstrdup(location, name - location));
	FuseObjectRange whole = {0};
	FusePlace *place;
	int64 size;

	check_may_fetch(directory);
	place = fuse_place_open(directory, GetUserId());
	size = fuse_object_size(place, name);
	if (size > (int64) (MaxAllocSize - VARHDRSZ))
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("snapshot manifest \"%s\" is larger than 1 GB", location)));
	whole.len = Max(size, 0);
	whole.dest = palloc(whole.len);
	if (size < 0 || (size > 0 && !fuse_object_read(place, name, &whole, 1)))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FILE),
						errmsg("snapshot manifest \"%s\" does not exist", location),
						errdetail("It is removed when its table is dropped, or the snapshot passes "
								  "that table's retention.")));
	return fuse_image_decode((FuseBytes){whole.dest, whole.len}, location);
}

/* Removes manifests by the times in their names, and with them the drafts that a crash has left. */
void
fuse_shelf_remove_expired(Relation rel)
{
	FuseStorageId storage = fuse_table_storage(rel);
	TimestampTz kept_since = fuse_history_kept_since(storage);
	char *first_kept = psprintf(MANIFESTS_PREFIX "%s", fuse_snapshot_id(storage, kept_since));
	ListCell *entry;
	ListCell *cell;

	foreach(entry, kept_since != 0 ? fuse_ledger_list(storage) : NIL)
	{
		FusePlace *place = fuse_place_open(((const FuseLedgerEntry *) lfirst(entry))->directory,
										   rel->rd_rel->relowner);

		foreach(cell, fuse_object_list(place, MANIFESTS_PREFIX))
		{
			const char *name = ((const FuseObjectInfo *) lfirst(cell))->name;

			if (strcmp(name, first_kept) < 0)
				fuse_object_remove(place, name);
		}
	}
}
