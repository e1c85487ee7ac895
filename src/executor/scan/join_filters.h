/*
 * join_filters.h
 *		Applying the keys of joins in a scan, in the order and as far as it pays.
 */
#ifndef FUSE_EXECUTOR_SCAN_JOIN_FILTERS_H
#define FUSE_EXECUTOR_SCAN_JOIN_FILTERS_H

#include "executor/key_set.h"

typedef struct FuseJoinFilters FuseJoinFilters;

/* Starts a pass with those of a list of FuseKeyFilters that are active.  NULL if none is. */
extern FuseJoinFilters *fuse_join_filters_create(List *keys, MemoryContext context);

/* Narrow a batch, before the scan's quals and after them, and return the rows that they remove. */
extern int fuse_join_filters_apply_early(FuseJoinFilters *filters, FuseBatch *batch);
extern int fuse_join_filters_apply_late(FuseJoinFilters *filters, FuseBatch *batch);

#endif /* FUSE_EXECUTOR_SCAN_JOIN_FILTERS_H */
