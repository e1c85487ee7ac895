/*
 * key.h
 *		The keys of a sort, and how each orders its values.
 */
#ifndef FUSE_EXECUTOR_SORT_KEY_H
#define FUSE_EXECUTOR_SORT_KEY_H

#include "nodes/plannodes.h"
#include "utils/sortsupport.h"

#include "rows/array.h"
#include "vector/type.h"

typedef struct FuseSortKey
{
	int column; /* from 0 */
	Form_pg_attribute attr;
	FuseOrder order; /* that the operator gives its values; FUSE_ORDER_NONE if it must be called */
	bool is_padded;	 /* trailing spaces don't count */

	/* Its ssup_reverse and ssup_nulls_first hold in either case. */
	SortSupportData support;
} FuseSortKey;

/* The keys of a Sort over rows of this kind, in CurrentMemoryContext. */
extern FuseSortKey *fuse_sort_keys_create(const Sort *sort, TupleDesc desc);

/* Compares two rows by all keys, slowly.  It leaves garbage in CurrentMemoryContext. */
extern int fuse_sort_keys_compare(FuseSortKey *keys, int nkeys, const FuseArray *arrays, uint32 a,
								  uint32 b);

#endif /* FUSE_EXECUTOR_SORT_KEY_H */
