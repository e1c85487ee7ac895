/*
 * expire.h
 *		Deleting the manifest rows that neither retention nor a stream needs.
 */
#ifndef FUSE_MAINTENANCE_VACUUM_EXPIRE_H
#define FUSE_MAINTENANCE_VACUUM_EXPIRE_H

#include "catalog/manifest/manifest.h"
#include "maintenance/vacuum/vacuum.h"

/* What else the transaction does. */
typedef enum FuseExpiryPlace
{
	FUSE_EXPIRE_ALONE,	   /* it changes no rows, so what it has retired itself can go as well */
	FUSE_EXPIRE_AT_COMMIT, /* it is about to end */
	FUSE_EXPIRE_MIDWAY	   /* it may go on for long, and so must lock no stream */
} FuseExpiryPlace;

/* One run of fuse_expire(). */
typedef struct FuseExpiry
{
	Relation rel;
	FuseStorageId storage;
	Snapshot snapshot;
	FuseExpiryPlace place;
	FuseVacuumReport *report;

	FusePoint *present; /* what the snapshot sees; of this transaction, all if it is alone */
	TimestampTz start;	/* of the history that retention keeps */
	FusePoint *oldest;	/* the table then */
	List *offsets;		/* the FusePoints that streams need */

	/* Private. */
	TimestampTz old_start; /* of the history until now */
	FuseManifest manifest; /* that is being visited */
	FusePoint *forgotten;  /* what the oldest point and all the offsets see */
	FusePosition floor;	   /* of the oldest point */
	FuseXid purged;		   /* the latest retirer of an entry that was deleted, */
	TimestampTz purged_at; /* and when it committed */
	FuseXid last_retirer;  /* of the entry before */
} FuseExpiry;

/*
 * The time of the oldest snapshot that the table's retention keeps, or 0 if it keeps all.  With
 * "committing", a snapshot that has no row yet counts too; DT_NOEND means that it alone is kept.
 */
extern TimestampTz fuse_retention_start(Relation rel, bool committing);

/*
 * Applies retention.  The caller holds ShareUpdateExclusiveLock.  Unless it is NULL, *common gets what
 * all points see that can be read afterwards.
 */
extern void fuse_expire(Relation rel, FuseExpiryPlace place, FuseVacuumReport *report,
						FusePoint **common);

#endif /* FUSE_MAINTENANCE_VACUUM_EXPIRE_H */
