/*
 * target.h
 *		The tables that a load writes to or routes through.  Private to load/.
 */
#ifndef FUSE_LOAD_TARGET_H
#define FUSE_LOAD_TARGET_H

#include "nodes/execnodes.h"
#include "partitioning/partdesc.h"

#include "expr/expression.h"
#include "load/load.h"
#include "table/pending/loader.h"

/* Less memory would make blocks of a few hundred rows. */
#define FUSE_MIN_LOAD_LIMIT (1024 * 1024)

/* From the row with this number on, labels count up from "label". */
typedef struct FuseLabelRun
{
	int64 row;
	int64 label;
} FuseLabelRun;

/* The rows that one process has given to a table, numbered from 0. */
typedef struct FuseLoadPart
{
	List *blocks;
	int64 rows;
	StringInfoData labels; /* FuseLabelRuns; none unless the table has an index */
} FuseLoadPart;

typedef struct FuseTarget
{
	FuseLoad *load;
	Relation rel;
	bool is_suitable; /* if not, the rest is unset */
	bool is_parallel_safe;

	FuseBatch *batch;			 /* its rows of the present batch, with its own columns */
	AttrNumber *sources;		 /* the root's number of each column */
	FuseExpression **generators; /* for each column; mostly NULL */
	List *checks;				 /* FuseExpressions that must be true */

	struct FuseRouter *router; /* of a partitioned table */

	/* Of any other. */
	FuseLoader *loader; /* made with the first row */
	Size memory;		/* of that, when last asked */
	FuseLoadPart own;
	List *parts; /* those that workers have sent */
} FuseTarget;

struct FuseLoad
{
	PlanState *parent; /* for expressions.  Its EState has the load's memory */
	CommandId cid;
	const FuseLoadTicket *ticket; /* in a worker */
	PartitionDirectory directory;

	FuseTarget *root;
	List *targets;	 /* all that are open */
	FuseBatch *rows; /* the present batch */
	List *leaves;	 /* that have some of them */

	Size limit;
	Size memory;

	/* While index entries are made: the row is at a position of a block, or is one of the few others. */
	FuseTarget *indexed;
	FusePosition position;
	int64 row;
};

/* ---- target.c ---- */

/* Makes the target of an open table.  Unless "checks_bound", its rows are known to be in its partition. */
extern FuseTarget *fuse_target_create(FuseLoad *load, Relation rel, bool checks_bound);

/* Compiles an expression on a target's batch; NULL, and the target unsuitable, if vectors can't. */
extern FuseExpression *fuse_target_compile(FuseTarget *target, Expr *expr);

/* Gives a target some rows of the present batch, and returns whether they meet its constraints. */
extern bool fuse_target_accepts(FuseTarget *target, const FuseSelection *selection);

/* ---- route.c ---- */

extern struct FuseRouter *fuse_router_create(FuseTarget *target);

/* Deals rows out to the leaves under a target, and lists those in the load; false if any is declined. */
extern bool fuse_route(FuseTarget *target, const FuseSelection *selection);

/* Opens all partitions under a target; false if that would mean waiting for a lock. */
extern bool fuse_open_partitions(FuseTarget *target);

/* ---- load.c ---- */

/* Makes a load under CurrentMemoryContext; with a ticket, a worker's. */
extern FuseLoad *fuse_load_create(Relation rel, const FuseLoadTicket *ticket);

/* Closes the tables and frees the load, whose rows are lost unless they have been handed on. */
extern void fuse_load_free(FuseLoad *load);

#endif /* FUSE_LOAD_TARGET_H */
