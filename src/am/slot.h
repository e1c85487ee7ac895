/*
 * slot.h
 *		The tuple slot of fuse tables: a virtual slot that also has system columns.
 */
#ifndef FUSE_SLOT_H
#define FUSE_SLOT_H

#include "executor/tuptable.h"

#include "table/segment.h"

extern TupleTableSlotOps FuseSlotOps;

extern void fuse_slot_init(void);

/* After ExecStoreVirtualTuple(): sets ctid, xmin and cmin for a row of the segment. */
extern void fuse_slot_identify(TupleTableSlot *slot, const FuseSegment *segment,
							   FusePosition position);

#endif /* FUSE_SLOT_H */
