/*
 * stream_relation.h
 *		The foreign tables that stand for streams.
 */
#ifndef FUSE_STREAM_RELATION_H
#define FUSE_STREAM_RELATION_H

#include "catalog/objectaddress.h"
#include "nodes/primnodes.h"

/* Installs the hooks that guard those tables, and that forget a stream when its table is dropped.
 */
extern void fuse_stream_relation_init(void);

/* Creates one, owned by the current user, from a list of ColumnDefs. */
extern ObjectAddress fuse_stream_relation_create(RangeVar *name, List *columns);

#endif /* FUSE_STREAM_RELATION_H */
