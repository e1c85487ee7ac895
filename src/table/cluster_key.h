/*
 * cluster_key.h
 *		A table's cluster key: the expressions by which its blocks are sorted.
 */
#ifndef FUSE_CLUSTER_KEY_H
#define FUSE_CLUSTER_KEY_H

#include "nodes/execnodes.h"
#include "utils/sortsupport.h"

#include "table/block.h"
#include "table/owner.h"

#define FUSE_CLUSTER_OPTION "cluster_by"

/* A key that is ready to evaluate and compare.  It lives in the context that opened it. */
typedef struct FuseClusterKey
{
	const char *text; /* as it is stored */
	int count;
	TupleDesc desc; /* of its values */
	Oid *operators; /* the "<" of each */
	SortSupport order;

	/* Private. */
	uint64 signature;
	List *states;
	ExprContext *econtext;
} FuseClusterKey;

/* One expression's value.  A row's key is an array of them. */
typedef NullableDatum *FuseKeyValue;

/* fuse_owner_enter(), with the settings under which stored keys are written and read. */
extern FuseOwnerGuard fuse_cluster_enter(Relation rel);

/* The stored key, or NULL. */
extern char *fuse_cluster_key_text(Oid relid);

/* Analyzes a list of expressions over the table's columns, refusing what a key can't have. */
extern List *fuse_cluster_key_parse(Relation rel, const char *text);

/* Analyzes a condition on the table's rows, such as a partial index could have, with any params. */
extern Expr *fuse_cluster_condition_parse(Relation rel, const char *text, ParamListInfo params);

/* The stored key's expressions, or NIL. */
extern List *fuse_cluster_key_expressions(Relation rel);

/* The text to store for these expressions. */
extern char *fuse_cluster_key_deparse(Relation rel, List *expressions);

/* NULL if the table has no key.  Use it between fuse_cluster_enter() and fuse_owner_leave(). */
extern FuseClusterKey *fuse_cluster_key_open(Relation rel);

/* The same, but raises an error if it has none. */
extern FuseClusterKey *fuse_cluster_key_require(Relation rel);

/* A row's key, in CurrentMemoryContext. */
extern FuseKeyValue fuse_cluster_key_of(FuseClusterKey *key, const FuseRow *row);

/* NULLs come last. */
extern int fuse_cluster_key_compare(const FuseClusterKey *key, FuseKeyValue a, FuseKeyValue b);

/* A block's lowest and highest key; false if it was written under another key, or none. */
extern bool fuse_cluster_key_range(const FuseClusterKey *key, const FuseBlock *block,
								   FuseKeyValue *min, FuseKeyValue *max);

/*
 * Returns the rows in the order of the table's key, and their FuseBlock.key_range, both in
 * CurrentMemoryContext.  Without a key these are "rows" itself and no bytes.
 */
extern const FuseRow *fuse_cluster_sort(Relation rel, const FuseRow *rows, int nrows,
										FuseBytes *range);

#endif /* FUSE_CLUSTER_KEY_H */
