/*
 * query_id.h
 *		The UUIDs that name statements.
 */
#ifndef FUSE_QUERY_ID_H
#define FUSE_QUERY_ID_H

#include "utils/uuid.h"

/* The id of the top-level statement that is running. */
extern const pg_uuid_t *fuse_query_id(void);

#endif /* FUSE_QUERY_ID_H */
