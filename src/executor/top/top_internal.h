/*
 * top_internal.h
 *		What the files of top-N share.
 */
#ifndef FUSE_EXECUTOR_SORT_TOP_INTERNAL_H
#define FUSE_EXECUTOR_SORT_TOP_INTERNAL_H

#include "lib/binaryheap.h"
#include "utils/sortsupport.h"

#include "executor/top/top.h"
#include "expr/expression.h"
#include "vector/match.h"

/* One key of the Sort. */
typedef struct TopKey
{
	FuseExpression *expression;
	Form_pg_attribute attr;
	SortSupportData order;
} TopKey;

/* A value of the first key that no winner sorts after. */
typedef struct TopThreshold
{
	bool known;
	bool strict; /* a new row that equals it loses too */
	bool isnull;
	Datum value;

	/* Made from that on demand, in a context that is reset when it moves. */
	MemoryContext context;
	FusePruner *pruner;
	FuseMatcher *matcher;
	FuseRep matcher_rep;
	int matcher_scale;
	FuseMatchMemo memo;
} TopThreshold;

struct FuseTop
{
	SortState *sort;
	PlanState *node; /* the operator */
	List *key_exprs; /* over the operator's scan tuple */
	List *fallible;	 /* the parts of its target list that every row must go through */
	bool may_skip;
	bool default_order;	   /* of the first key */
	FusePruneOrder column; /* its attnum is 0 if there is none */

	/* Made for the first pass that has a bound. */
	int nkeys;
	TopKey *keys;
	List *checks;			 /* "fallible", compiled */
	MemoryContext context;	 /* the heap and its rows */
	MemoryContext temporary; /* Datums of candidates */

	int64 bound;	  /* 0 in a pass without one */
	binaryheap *heap; /* the best rows so far, with the worst on top */
	TopThreshold threshold;
	pg_atomic_uint64 *shared;
};

/* Forgets the threshold. */
extern void fuse_threshold_reset(FuseTop *top);

/* Moves it to the first key of the N-th row, unless that is worse, and tells other processes. */
extern void fuse_threshold_tighten(FuseTop *top, Datum value, bool isnull);

/* Keeps the selected rows of a vector of the first key that don't lie beyond it. */
extern void fuse_threshold_select(FuseTop *top, const FuseVector *vector, FuseSelection *selection);

#endif /* FUSE_EXECUTOR_SORT_TOP_INTERNAL_H */
