/*
 * graph.h
 *		The relations of a join, the conditions between them, and the rows that any part of it gives.
 */
#ifndef FUSE_PLANNER_JOIN_GRAPH_H
#define FUSE_PLANNER_JOIN_GRAPH_H

#include "nodes/pathnodes.h"

/* A set of the relations, with a bit for each. */
typedef uint64 FuseRelSet;

/* The last bit stands for whatever the query joins elsewhere. */
#define FUSE_MAX_GRAPH_RELS 63

/* Some relations, joined. */
typedef struct FuseJoinPart
{
	FuseRelSet set;
	double rows;
} FuseJoinPart;

typedef struct FuseJoinGraph
{
	int count;
	RelOptInfo **rels;
	FuseRelSet *neighbors; /* of each: those that it shares a condition with */
	FuseRelSet *laterals;  /* and those that it has a lateral reference to */

	/* Private. */
	PlannerInfo *root;
	List *equalities;
	List *filters;
	List *special_joins;
} FuseJoinGraph;

extern FuseJoinGraph *fuse_join_graph_create(PlannerInfo *root, List *rels);

/* The relations that have some of these base relations. */
extern FuseRelSet fuse_join_graph_set(const FuseJoinGraph *graph, Relids relids);

/*
 * Whether two disjoint sets may be joined.  If so, sets the type of that join, and whether the second is
 * its left side.  It may refuse an order that core would allow.
 */
extern bool fuse_join_graph_allows(const FuseJoinGraph *graph, FuseRelSet a, FuseRelSet b,
								   JoinType *type, bool *reversed);

/* The number of equalities between two sets. */
extern int fuse_join_graph_keys(const FuseJoinGraph *graph, FuseRelSet a, FuseRelSet b);

extern double fuse_join_graph_rows(const FuseJoinGraph *graph, FuseJoinPart left,
								   FuseJoinPart right, JoinType type);

#endif /* FUSE_PLANNER_JOIN_GRAPH_H */
