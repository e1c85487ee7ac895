/*
 * modify.h
 *		Fuse Modify, which does the work of an UPDATE, a DELETE or a MERGE on batches.
 */
#ifndef FUSE_EXECUTOR_WRITE_MODIFY_H
#define FUSE_EXECUTOR_WRITE_MODIFY_H

#include "executor/operator.h"

/* fuse.min_batch_modify_rows */
extern int fuse_min_batch_modify_rows;

/* The members of the plan's custom_private.  Its child is its left tree, whose columns it passes on. */
typedef enum FuseModifyPrivate
{
	FUSE_MODIFY_COMMAND,  /* an Integer, the CmdType */
	FUSE_MODIFY_TABLES,	  /* the OIDs of the tables whose rows it changes */
	FUSE_MODIFY_ACTIONS,  /* for each of those, the list of actions for its rows */
	FUSE_MODIFY_ROOT,	  /* a list of one OID: the table that the statement names */
	FUSE_MODIFY_UNMATCHED /* the list of actions for rows of no table */
} FuseModifyPrivate;

/*
 * The members of an action, which is a list.  An UPDATE or a DELETE has just one.  In its expressions, the
 * columns of the old row, if there is one, are followed by those of the child.
 */
typedef enum FuseActionMember
{
	FUSE_ACTION_COMMAND, /* an Integer, the CmdType */
	FUSE_ACTION_QUALS,
	FUSE_ACTION_COLUMNS, /* an expression for each column of the new row, if there is one */
	FUSE_ACTION_KEYS	 /* the numbers of those that it assigns, but may not change */
} FuseActionMember;

extern const FuseOperatorMethods fuse_modify_methods;

#endif /* FUSE_EXECUTOR_WRITE_MODIFY_H */
