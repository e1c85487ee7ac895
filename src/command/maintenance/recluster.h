/*
 * recluster.h
 *		ALTER TABLE ... RECLUSTER, and its plain form.
 */
#ifndef FUSE_COMMAND_MAINTENANCE_RECLUSTER_H
#define FUSE_COMMAND_MAINTENANCE_RECLUSTER_H

#include "command/common/call.h"

/* The condition comes as text and as a raw expression; it and the limit can be NULL. */
extern Node *fuse_carry_recluster(RangeVar *table, bool if_exists, bool final,
								  const char *condition, Node *parsed, const char *limit);
extern bool fuse_carries_recluster(const Node *stmt);
extern Node *fuse_recluster_parameters(Node *stmt);
extern void fuse_run_recluster(Node *stmt, FuseUtility *call);

#endif /* FUSE_COMMAND_MAINTENANCE_RECLUSTER_H */
