/*
 * function.h
 *		Aggregate functions over vectors.
 *
 * A state is a fixed number of bytes, aligned to 8 and all zeros at first, that may be moved.  What
 * doesn't fit in it goes in the memory context that the caller names, and lasts as long as that.
 * FILTER and DISTINCT are the caller's business.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_FUNCTION_FUNCTION_H
#define FUSE_EXECUTOR_AGGREGATE_FUNCTION_FUNCTION_H

#include "lib/stringinfo.h"
#include "nodes/execnodes.h"
#include "storage/buffile.h"

#include "vector/vector.h"

typedef struct FuseFilePlace
{
	int number;
	off_t offset;
} FuseFilePlace;

/* What the states of general functions have besides memory. */
typedef struct FuseStateStore
{
	ExprContext callbacks; /* pass it to ReScanExprContext() before the states are dropped */
	uint64 spilled;		   /* bytes written to the file */

	/* Private. */
	BufFile *file;
	FuseFilePlace end;
	StringInfoData buffer;
} FuseStateStore;

/* The states of one function for some groups: that of group g is at base + g * stride. */
typedef struct FuseStates
{
	char *base;
	Size stride;
	uint32 count;		   /* groups; a function may work differently when they are few */
	MemoryContext context; /* for what doesn't fit in a state */
	FuseStateStore *store; /* needed only by general functions */
} FuseStates;

/* A function, bound to the type and collation of its argument. */
typedef struct FuseFunction FuseFunction;

/* Whether there is a vector form of the call's function.  It then has one argument, or none. */
extern bool fuse_function_is_supported(const Aggref *call);

/* The argument of such a call, or NULL for count(*). */
extern Expr *fuse_function_argument(const Aggref *call);

/* -1 if the function returns the least of its values, 1 if the greatest, and else 0. */
extern int fuse_function_direction(const Aggref *call);

/* Binds it, in CurrentMemoryContext. */
extern FuseFunction *fuse_function_create(const Aggref *call);

/* A multiple of 8. */
extern Size fuse_function_state_size(const FuseFunction *function);

/*
 * Adds each selected row to the state of group groups[row], or of group 0 if "groups" is NULL.  The
 * argument is NULL for count(*).
 */
extern void fuse_function_add(FuseFunction *function, const FuseStates *states,
							  const uint32 *groups, const FuseVector *argument,
							  const FuseSelection *selection);

/* Appends "count" states, those of these groups, in a form that another process can read. */
extern void fuse_function_pack(FuseFunction *function, const FuseStates *states,
							   const uint32 *groups, int count, StringInfo out);

/*
 * Adds the i-th of "count" packed states, which need no alignment, to the state of groups[i].
 * Returns the first byte after them.
 */
extern const char *fuse_function_merge(FuseFunction *function, const FuseStates *states,
									   const uint32 *groups, int count, const char *packed);

/*
 * The results of the "count" groups from "first" on, at most FUSE_BATCH_ROWS.  Only the selected
 * ones are computed.  The vector lasts until the next call.
 */
extern void fuse_function_finish(FuseFunction *function, const FuseStates *states, uint32 first,
								 int count, const FuseSelection *selection, FuseVector *result);

/*
 * ---- Any aggregate ----
 *
 * A call without a vector form is computed by a general function, which runs the aggregate's own
 * support functions.  That sees to the call's ORDER BY and DISTINCT itself.
 */

/* Whether vectors can supply a call's arguments, which is all that fuse_function_create_any() needs. */
extern bool fuse_function_is_possible(const Aggref *call);

/* Whether such a call needs a general function. */
extern bool fuse_function_is_general(const Aggref *call);

extern FuseFunction *fuse_function_create_any(const Aggref *call, EState *estate);

/*
 * The TargetEntries whose vectors fuse_function_add() takes, as an array.  They can be fewer and simpler
 * than the call's own.
 */
extern List *fuse_function_arguments(const FuseFunction *function);

/* Gives the vectors of the direct arguments, a row for each group, to the next fuse_function_finish(). */
extern void fuse_function_set_direct(FuseFunction *function, const FuseVector *vectors);

/* Whether a function adds rows faster if it is given those of one group at a time. */
extern bool fuse_function_is_faster_alone(const FuseFunction *function);

/* Whether merging two states can give another result than adding all of their rows to one. */
extern bool fuse_function_needs_rows(const FuseFunction *function);

/*
 * Lets a function be finished from the states of another, with the same arguments, if it can be.  Only
 * the owner then takes rows.
 */
extern bool fuse_function_share(FuseFunction *owner, FuseFunction *function);

/* Adds the "count" states from "first" on to those of groups[i], for a function that needs no rows. */
extern void fuse_function_combine(FuseFunction *function, const FuseStates *states,
								  const uint32 *groups, const FuseStates *others, uint32 first,
								  int count);

/* ---- States that keep their rows, and so can have any size ---- */

extern bool fuse_function_collects(const FuseFunction *function);

extern bool fuse_function_is_large(const FuseFunction *function, const FuseStates *states,
								   uint32 group);

/* Removes the oldest rows of a large state, and packs them as one state. */
extern void fuse_function_pack_part(FuseFunction *function, const FuseStates *states, uint32 group,
									StringInfo out);

/* Moves the large ones to the store's file.  From then on, no other process can merge them. */
extern void fuse_function_evict(FuseFunction *function, const FuseStates *states);

/* Starts a store, in CurrentMemoryContext, for states that use this context. */
extern void fuse_store_init(FuseStateStore *store, MemoryContext states);

/* Deletes its file, once no state needs that. */
extern void fuse_store_close(FuseStateStore *store);

#endif /* FUSE_EXECUTOR_AGGREGATE_FUNCTION_FUNCTION_H */
