/*
 * positions.h
 *		Finding the positions that a table stores twice, deletes twice, or deletes and doesn't store.
 *
 * A check lives in the memory context that made it.  Past maintenance_work_mem it uses temporary
 * files, so all calls must be in one subtransaction.
 */
#ifndef FUSE_MAINTENANCE_CHECK_POSITIONS_H
#define FUSE_MAINTENANCE_CHECK_POSITIONS_H

#include "catalog/manifest/manifest.h"

typedef struct FusePositionCheck FusePositionCheck;

/* Is told, in a sentence, of a problem that some positions within [first, last] have. */
typedef void (*FusePositionCheckReport)(void *arg, FusePosition first, FusePosition last,
										const char *problem);

extern FusePositionCheck *fuse_position_check_begin(void);

/* Counts ascending positions, none above FUSE_MAX_POSITION, as stored or as deleted. */
extern void fuse_position_check_add(FusePositionCheck *check, const FusePosition *positions,
									int count, bool deleted);

/*
 * Reports the problems of the positions from "floor" on, a range at a time, and frees the check.
 * "complete" says that all stored rows were counted.
 */
extern void fuse_position_check_end(FusePositionCheck *check, FusePosition floor, bool complete,
									FusePositionCheckReport report, void *arg);

#endif /* FUSE_MAINTENANCE_CHECK_POSITIONS_H */
