/*
 * join.h
 *		Fuse Join, a hash join that takes batches and returns batches.
 *
 * The plan is a CustomScan whose children are the probe side and the build side.  Its scan tuple has
 * the columns of the first and then those of the second.  custom_private is the type, and plan.qual
 * filters the result, after an outer join has added its NULLs.  If the plan is parallel-aware, both
 * sides are partial.
 */
#ifndef FUSE_EXECUTOR_JOIN_JOIN_H
#define FUSE_EXECUTOR_JOIN_JOIN_H

#include "executor/operator.h"

#define FUSE_JOIN_NAME "Fuse Join"

/* The probe side is on the left. */
typedef enum FuseJoinType
{
	FUSE_JOIN_INNER,
	FUSE_JOIN_LEFT,
	FUSE_JOIN_RIGHT,
	FUSE_JOIN_FULL,
	FUSE_JOIN_SEMI,
	FUSE_JOIN_ANTI,
	FUSE_JOIN_RIGHT_SEMI,
	FUSE_JOIN_RIGHT_ANTI,
	FUSE_JOIN_NOT_IN /* an anti join on one key and nothing else, in which a NULL matches anything */
} FuseJoinType;

/* The members of the plan's custom_exprs, each a list. */
typedef enum FuseJoinExprs
{
	FUSE_JOIN_EQUALITIES, /* OpExprs: a key of the probe side = a key of the build side */
	FUSE_JOIN_QUALS		  /* what else a pair of rows must meet to match */
} FuseJoinExprs;

/* About what a build row takes besides its values, for its place in the index. */
#define FUSE_JOIN_INDEX_BYTES 20

extern const FuseOperatorMethods fuse_join_methods;

/* Whether a hashable equality can be one of the keys. */
extern bool fuse_join_accepts_key(const OpExpr *equality);

/* Whether it matters which build rows have had a match, so that one table must meet all probe rows. */
static inline bool
fuse_join_marks_build(FuseJoinType type)
{
	return type == FUSE_JOIN_RIGHT || type == FUSE_JOIN_FULL || type == FUSE_JOIN_RIGHT_SEMI ||
		   type == FUSE_JOIN_RIGHT_ANTI;
}

#endif /* FUSE_EXECUTOR_JOIN_JOIN_H */
