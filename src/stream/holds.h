/*
 * holds.h
 *		How streams hold history back from vacuum, and when they stop.
 */
#ifndef FUSE_HOLDS_H
#define FUSE_HOLDS_H

extern void fuse_stream_holds_init(void);

#endif /* FUSE_HOLDS_H */
