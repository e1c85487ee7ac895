/*
 * stream.h
 *		Creating and dropping streams, for the statements and for their plain forms.
 *
 * These functions check privileges, and refuse to run in a read-only transaction.
 */
#ifndef FUSE_COMMAND_STREAM_H
#define FUSE_COMMAND_STREAM_H

#include "catalog/objectaddress.h"
#include "nodes/parsenodes.h"

/* A parsed CREATE STREAM.  Zero it first: zero is the default of every field but the names. */
typedef struct FuseStreamDefinition
{
	RangeVar *name;
	RangeVar *source;
	bool or_replace;
	bool if_not_exists;
	bool append_only;
	const char *comment;
} FuseStreamDefinition;

/* Returns InvalidObjectAddress if IF NOT EXISTS found the name taken. */
extern ObjectAddress fuse_create_stream(const FuseStreamDefinition *definition);

extern void fuse_drop_stream(const RangeVar *name, bool if_exists, DropBehavior behavior);

#endif /* FUSE_COMMAND_STREAM_H */
