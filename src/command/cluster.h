/*
 * cluster.h
 *		Setting a table's cluster key, keeping it in step with the columns, and RECLUSTER.
 */
#ifndef FUSE_CLUSTER_H
#define FUSE_CLUSTER_H

#include "command/option_columns.h"
#include "command/utility.h"

/* Checks a key that has just been stored as its user wrote it, and stores its normal form. */
extern void fuse_cluster_key_settle(Oid relid);

/* The stored key for after a change to a column; NULL if it goes with the column. */
extern const char *fuse_cluster_key_follow(const FuseColumnChange *change, const char *value);

/* RECLUSTER.  The condition comes as text and as a raw expression; it and the limit can be NULL. */
extern Node *fuse_carry_recluster(RangeVar *table, bool final, const char *condition, Node *parsed,
								  const char *limit);
extern bool fuse_carries_recluster(const Node *stmt);
extern Node *fuse_recluster_parameters(Node *stmt);
extern void fuse_run_recluster(Node *stmt, FuseUtility *call);

#endif /* FUSE_CLUSTER_H */
