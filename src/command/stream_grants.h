/*
 * stream_grants.h
 *		COPY GRANTS.
 */
#ifndef FUSE_STREAM_GRANTS_H
#define FUSE_STREAM_GRANTS_H

#include "nodes/pg_list.h"

/* A copy of the grants on a relation and on its columns, as they would be if the user owned it. */
extern List *fuse_grants_save(Oid relid);

/* Puts them in place of those on a new relation of the user's.  Columns go by name. */
extern void fuse_grants_restore(Oid relid, List *grants);

#endif /* FUSE_STREAM_GRANTS_H */
