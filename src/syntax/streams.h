/*
 * streams.h
 *		The grammar of the statements on streams.
 */
#ifndef FUSE_SYNTAX_STREAMS_H
#define FUSE_SYNTAX_STREAMS_H

#include "nodes/parsenodes.h"

#include "syntax/cursor.h"

/* Each reads a statement from its first word to its end, and returns its carrier. */
extern Node *fuse_parse_create_stream(FuseCursor *cursor);
extern Node *fuse_parse_drop_stream(FuseCursor *cursor);
extern Node *fuse_parse_alter_stream(FuseCursor *cursor);

/* These return a query instead. */
extern Node *fuse_parse_show_streams(FuseCursor *cursor);
extern Node *fuse_parse_describe_stream(FuseCursor *cursor);

/* Puts that query in place of each SHOW STREAMS among the stock grammar's RawStmts. */
extern void fuse_claim_show_streams(List *statements);

/* The clause ON STREAM, for which the stock grammar reads ON TABLE. */
extern Node *fuse_parse_on_stream(FuseCursor *cursor);
extern bool fuse_attach_on_stream(RawStmt *raw, Node *mark);

#endif /* FUSE_SYNTAX_STREAMS_H */
