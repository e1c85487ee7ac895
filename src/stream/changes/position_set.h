/*
 * position_set.h
 *		Sets of positions that go to a temporary file past work_mem.
 */
#ifndef FUSE_STREAM_CHANGES_POSITION_SET_H
#define FUSE_STREAM_CHANGES_POSITION_SET_H

#include "catalog/manifest/manifest.h"

/* Lives in the memory context that created it.  Add every member before looking for any. */
typedef struct FusePositionSet FusePositionSet;

extern FusePositionSet *fuse_position_set_create(void);
extern void fuse_position_set_close(FusePositionSet *set);

extern void fuse_position_set_add(FusePositionSet *set, FusePosition position);
extern int64 fuse_position_set_count(const FusePositionSet *set);
extern bool fuse_position_set_contains(FusePositionSet *set, FusePosition position);

/* Lists the lowest members within [first, last], at most "limit" of them.  Returns how many. */
extern int fuse_position_set_list(FusePositionSet *set, FusePosition first, FusePosition last,
								  FusePosition *members, int limit);

#endif /* FUSE_STREAM_CHANGES_POSITION_SET_H */
