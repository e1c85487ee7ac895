/*
 * new_values.h
 *		Refusing an ALTER TABLE that would change values behind a stream's back.
 */
#ifndef FUSE_COMMAND_STREAM_NEW_VALUES_H
#define FUSE_COMMAND_STREAM_NEW_VALUES_H

#include "nodes/parsenodes.h"

#include "catalog/stream.h"

/* The caller has locked the stream's table as the statement will. */
extern void fuse_refuse_new_values(const AlterTableStmt *stmt, const FuseStream *stream);

#endif /* FUSE_COMMAND_STREAM_NEW_VALUES_H */
