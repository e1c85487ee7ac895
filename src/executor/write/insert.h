/*
 * insert.h
 *		Fuse Insert, which loads the rows of an INSERT, a CREATE TABLE AS or a materialized view.
 */
#ifndef FUSE_EXECUTOR_WRITE_INSERT_H
#define FUSE_EXECUTOR_WRITE_INSERT_H

#include "executor/operator.h"

/*
 * Its child is its left tree, whose columns it passes on.  custom_private has the table's OID, or
 * InvalidOid for the one that the statement makes.
 */
extern const FuseOperatorMethods fuse_insert_methods;

#endif /* FUSE_EXECUTOR_WRITE_INSERT_H */
