/*
 * index_entry.h
 *		Computing one index's columns from the rows of its table.  Private to am/.
 */
#ifndef FUSE_AM_INDEX_ENTRY_H
#define FUSE_AM_INDEX_ENTRY_H

#include "access/tableam.h"
#include "catalog/index.h"
#include "executor/executor.h"

typedef struct FuseEntryMaker
{
	IndexInfo *info;
	EState *estate;
	ExprState *predicate;
	TupleTableSlot *slot;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
} FuseEntryMaker;

extern void fuse_entries_begin(FuseEntryMaker *maker, Relation rel, IndexInfo *info);

/* Computes the index's columns for the row in the slot; false if a partial index omits it. */
extern bool fuse_entry_compute(FuseEntryMaker *maker);

extern void fuse_entries_end(FuseEntryMaker *maker);

#endif /* FUSE_AM_INDEX_ENTRY_H */
