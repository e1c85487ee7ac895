/*
 * insert.h
 *		Planning Fuse Insert, and parallel plans for INSERT.
 */
#ifndef FUSE_PLANNER_INSERT_H
#define FUSE_PLANNER_INSERT_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* What is known of the statement that is being planned. */
typedef struct FuseInsertPlanning
{
	const Query *query; /* NULL unless its rows could be loaded */
	Oid relid;			/* InvalidOid if it makes its table */
	char hazard;		/* of an INSERT: core's verdict on parallel plans, had it asked */

	PlannerGlobal *glob; /* set once it has proved to have many rows */
	bool is_parallel;	 /* its Gather is there for the load */
} FuseInsertPlanning;

extern void fuse_insert_init(void);

/* Whether a utility statement will fill a new fuse table with the rows of a query. */
extern bool fuse_statement_fills_table(Node *stmt);

/* These are called in this order; the middle two by the planner's hooks. */
extern FuseInsertPlanning fuse_insert_before_planning(Query *parse, const char *text, int options);
extern void fuse_insert_allow_workers(PlannerInfo *root);
extern void fuse_insert_choose_path(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
									RelOptInfo *rel);
extern void fuse_insert_after_planning(PlannedStmt *statement, const FuseInsertPlanning *planning);

#endif /* FUSE_PLANNER_INSERT_H */
