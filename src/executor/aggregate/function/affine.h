/*
 * affine.h
 *		The sum of "x + 1" or "2 * x" follows from that of x, so such calls can all share one state.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_FUNCTION_AFFINE_H
#define FUSE_EXECUTOR_AGGREGATE_FUNCTION_AFFINE_H

#include "executor/aggregate/function/family.h"

/* An argument that is factor * x + offset, for an integer x. */
typedef struct FuseAffine
{
	int128 factor;
	int128 offset;

	/* Private.  Values of x outside these bounds overflow the type. */
	Oid type;
	bool can_overflow;
	int128 low;
	int128 high;
} FuseAffine;

/* Describes an integer argument, if it has such a form, and replaces it by x.  Else NULL. */
extern FuseAffine *fuse_affine_extract(Expr **argument);

/* Raises the error that evaluating one of a list of them would, for some row of the input. */
extern void fuse_affine_check(List *affines, const FuseArguments *input);

#endif /* FUSE_EXECUTOR_AGGREGATE_FUNCTION_AFFINE_H */
