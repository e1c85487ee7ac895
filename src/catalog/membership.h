/*
 * membership.h
 *		The rows of fuse.membership: when a parent gained or lost a partition or child with rows.
 */
#ifndef FUSE_CATALOG_MEMBERSHIP_H
#define FUSE_CATALOG_MEMBERSHIP_H

#include "datatype/timestamp.h"

#include "catalog/point.h"

typedef struct FuseMembershipChange
{
	TimestampTz time; /* of its commit; DT_NOEND until then */
	FuseXid xid;
} FuseMembershipChange;

/* Records a change by the current transaction, unless it has one. */
extern void fuse_membership_add(Oid parent);

/* Gives that change, if it was not rolled back, its time. */
extern void fuse_membership_stamp(Oid parent, TimestampTz time);

/* A parent's FuseMembershipChanges: the latest, or with "all" every one. */
extern List *fuse_membership_changes(Oid parent, bool all);

/* Records that a table is attached or detached by the current transaction. */
extern void fuse_membership_add_move(Oid member);

/* The OIDs of the parents that changed in the transactions which did that, higher ones included. */
extern List *fuse_membership_former_parents(Oid member);

extern void fuse_membership_drop(Oid parent);

#endif /* FUSE_CATALOG_MEMBERSHIP_H */
