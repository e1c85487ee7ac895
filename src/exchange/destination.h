/*
 * destination.h
 *		The table of a COPY FROM: whether the user may fill it, and in which way we may.
 */
#ifndef FUSE_EXCHANGE_DESTINATION_H
#define FUSE_EXCHANGE_DESTINATION_H

#include "commands/copyfrom_internal.h"

typedef enum FuseCopyWay
{
	FUSE_COPY_BY_CORE,
	FUSE_COPY_SERIALLY,
	FUSE_COPY_IN_PARALLEL
} FuseCopyWay;

/* Raises an error unless the user may run the statement now.  Returns its WHERE, as a list of quals. */
extern Node *fuse_destination_check(ParseState *pstate, const CopyStmt *stmt, Relation rel);

/* The fastest way that the columns' types, the defaults and these cast functions allow. */
extern FuseCopyWay fuse_destination_way(CopyFromState copy, const List *casts);

/* Where core keeps the default of the column defmap[i]. */
extern ExprState **fuse_copy_default(CopyFromState copy, int i);

#endif /* FUSE_EXCHANGE_DESTINATION_H */
