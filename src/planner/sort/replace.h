/*
 * replace.h
 *		The rules by which stock nodes are replaced, for the paths that count on it.
 */
#ifndef FUSE_PLANNER_SORT_REPLACE_H
#define FUSE_PLANNER_SORT_REPLACE_H

#include "nodes/plannodes.h"

/* For fewer rows, setting up vectors takes longer than it saves. */
#define FUSE_MIN_SORT_ROWS 1000

/* Whether these expressions of a Limit leave so few of the rows that a top-N sort is better. */
extern bool fuse_limit_suits_top(Node *count, Node *offset, double rows);

/* custom_private for a Fuse Sort, which takes the Sort over. */
extern List *fuse_sort_private(Sort *sort, List *hash_columns, List *equalities);

#endif /* FUSE_PLANNER_SORT_REPLACE_H */
