/*
 * cutoff.h
 *		The rows of fuse.cutoff: where commits have moved the start of a history.
 *
 * Only vacuum, which holds a lock, may update fuse.storage.  A commit that trims the history inserts
 * one of these rows instead, and the highest counts.
 */
#ifndef FUSE_CUTOFF_H
#define FUSE_CUTOFF_H

#include "datatype/timestamp.h"

#include "store/store.h"

/* Makes the history before a time unreadable, once the current transaction commits. */
extern void fuse_cutoff_add(FuseStorageId storage, TimestampTz time);

/* The highest of those times; 0 if there is none. */
extern TimestampTz fuse_cutoff_highest(FuseStorageId storage);

/* Deletes the rows up to a time.  The caller holds ShareUpdateExclusiveLock on the table. */
extern void fuse_cutoff_remove(FuseStorageId storage, TimestampTz through);

#endif /* FUSE_CUTOFF_H */
