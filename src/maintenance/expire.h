/*
 * expire.h
 *		Deleting the manifest rows that neither retention nor a stream needs.
 */
#ifndef FUSE_EXPIRE_H
#define FUSE_EXPIRE_H

#include "maintenance/vacuum.h"

/*
 * The time of the oldest snapshot that the table's retention keeps, or 0 if it keeps all.  With
 * "committing", a snapshot that has no row yet counts too; DT_NOEND means that it alone is kept.
 */
extern TimestampTz fuse_retention_start(Relation rel, bool committing);

/*
 * Applies retention.  The caller holds ShareUpdateExclusiveLock.  "alone" says that the transaction
 * changes no rows, before or after, so that what it has retired itself can go as well.
 */
extern void fuse_expire(Relation rel, bool alone, FuseVacuumReport *report);

#endif /* FUSE_EXPIRE_H */
