/*
 * streams.h
 *		The grammar of the statements on streams.
 */
#ifndef FUSE_SYNTAX_STREAMS_H
#define FUSE_SYNTAX_STREAMS_H

#include "syntax/cursor.h"

/* Each reads a statement from its first word to its end, and returns its carrier. */
extern Node *fuse_parse_create_stream(FuseCursor *cursor);
extern Node *fuse_parse_drop_stream(FuseCursor *cursor);

#endif /* FUSE_SYNTAX_STREAMS_H */
