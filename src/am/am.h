/*
 * am.h
 *		The table access method "fuse".
 *
 * Each file of am/ fills in its own part of the TableAmRoutine.
 */
#ifndef FUSE_AM_AM_H
#define FUSE_AM_AM_H

#include "access/tableam.h"
#include "catalog/objectaccess.h"

extern void fuse_am_init(void);

extern void fuse_am_define_scans(TableAmRoutine *am);
extern void fuse_am_define_sampling(TableAmRoutine *am);
extern void fuse_am_define_rows(TableAmRoutine *am);
extern void fuse_am_define_indexing(TableAmRoutine *am);
extern void fuse_am_define_relations(TableAmRoutine *am);
extern void fuse_am_define_vacuum(TableAmRoutine *am);

/*
 * Gives a table that is about to leave fuse an empty TOAST table, which the rewrite drops.  Core
 * makes one for the new rows only if the old table had one.
 */
extern void fuse_am_prepare_conversion(Oid relid);

/* To call before a table that is leaving the access method loses its retention options. */
extern void fuse_am_leave_objects(Oid relid);

/* Sees a fuse table dropped, or its rewrite end. */
extern void fuse_am_watch_drop(ObjectAccessType access, Oid class, Oid relid, int column,
							   void *arg);

/*
 * Adds the index entries of a new version that has its predecessor's unique keys and a higher
 * position, without checking them.  Returns false, and adds none, if some index needs the executor.
 */
extern bool fuse_am_index_unchecked(Relation rel, TupleTableSlot *slot);

/*
 * Adds the entries of new FuseBlocks, which are in the manifests, to all of a table's indexes.  *current is
 * the position of the row that an error would be about.
 */
extern void fuse_am_index_blocks(Relation rel, List *blocks, int64 *current);

#endif /* FUSE_AM_AM_H */
