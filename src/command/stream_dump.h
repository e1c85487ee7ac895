/*
 * stream_dump.h
 *		How streams come back from a dump.
 */
#ifndef FUSE_STREAM_DUMP_H
#define FUSE_STREAM_DUMP_H

#include "command/utility.h"

/* CREATE FOREIGN TABLE, which is how a dump defines a stream. */
extern void fuse_utility_create_foreign_table(FuseUtility *call);

/* Whether this is what --disable-triggers puts around the rows of fuse.dumped_streams. */
extern bool fuse_toggles_dump_trigger(const AlterTableStmt *stmt);

/* REFRESH MATERIALIZED VIEW, which is how a dump says that its rows are loaded. */
extern void fuse_utility_refresh(FuseUtility *call);

#endif /* FUSE_STREAM_DUMP_H */
