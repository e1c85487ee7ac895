/*
 * transition.h
 *		Calling an aggregate's own support functions, as an Agg node would.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_FUNCTION_TRANSITION_H
#define FUSE_EXECUTOR_AGGREGATE_FUNCTION_TRANSITION_H

#include "executor/aggregate/function/family.h"

typedef struct FuseTransition FuseTransition;

/* A transition state.  All zeros is one that has had no row. */
typedef struct FuseTransitionState
{
	Datum value;
	bool isnull;
	bool is_started;
	bool takes_first; /* a strict function's first input will be the state */
} FuseTransitionState;

/* Whether a stock plan could combine partial states of a call. */
extern bool fuse_transition_can_combine(const Aggref *call);

/* Looks up a function's support functions, and checks that the aggregate's owner may call them. */
extern FuseTransition *fuse_transition_create(const FuseFunction *function, bool combines);

/* Names the context of the states that are worked on from now on. */
extern void fuse_transition_use(FuseTransition *transition, ExprContext *states);

/*
 * Adds a row, which has a value for each of the function's arguments.  Before it, memory is freed that
 * earlier calls have left.
 */
extern void fuse_transition_advance(FuseTransition *transition, FuseTransitionState *state,
									const Datum *values, const bool *isnull);

/* Adds a partial state, in its serial form if it has one. */
extern void fuse_transition_combine(FuseTransition *transition, FuseTransitionState *state,
									NullableDatum value);

/* A family's pack() and merge(), if the transition combines. */
extern void fuse_transition_pack(FuseTransition *transition, const FuseTransitionState *state,
								 StringInfo out);
extern void fuse_transition_merge(FuseTransition *transition, FuseTransitionState *state,
								  const FuseTransitionState *other, const char **packed);

/* The result, flat and in "context".  The state is of no use afterwards. */
extern NullableDatum fuse_transition_finish(FuseTransition *transition, FuseTransitionState *state,
											const NullableDatum *direct, MemoryContext context);

#endif /* FUSE_EXECUTOR_AGGREGATE_FUNCTION_TRANSITION_H */
