/*
 * from.h
 *		Finding a table among the FROM items of a raw statement.
 */
#ifndef FUSE_FROM_H
#define FUSE_FROM_H

#include "nodes/parsenodes.h"

/* Where the statement holds the RangeVar that reads a table named at this location; or NULL. */
extern Node **fuse_find_from_item(RawStmt *raw, int location);

#endif /* FUSE_FROM_H */
