/*
 * dropped.h
 *		Removing the objects of storages that no longer exist.
 */
#ifndef FUSE_DROPPED_H
#define FUSE_DROPPED_H

#include "nodes/pg_list.h"

/*
 * Removes the directories that this database wrote for storages that were dropped, rewritten or
 * rolled back: those of these relations, or with NIL of all.  A store's failure is only logged, and
 * a later call tries again.
 */
extern void fuse_remove_dropped_objects(const List *relids);

#endif /* FUSE_DROPPED_H */
