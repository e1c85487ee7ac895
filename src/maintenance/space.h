/*
 * space.h
 *		Which blocks of a table's file are in use, and freeing the others.
 */
#ifndef FUSE_SPACE_H
#define FUSE_SPACE_H

#include "maintenance/vacuum.h"

/* Adds to the report the blocks that no manifest row names any more, and that were not freed. */
extern void fuse_count_unused_blocks(Relation rel, FuseVacuumReport *report);

/*
 * Frees the blocks that no snapshot can reach, and returns how many.  Needs an active snapshot, but
 * no xid and no more than AccessShareLock.
 */
extern int fuse_free_unused_blocks(Relation rel);

#endif /* FUSE_SPACE_H */
