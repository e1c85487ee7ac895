/*
 * changes.h
 *		The grammar of the CHANGES clause and of FLASHBACK.
 */
#ifndef FUSE_SYNTAX_CHANGES_H
#define FUSE_SYNTAX_CHANGES_H

#include "nodes/parsenodes.h"

#include "syntax/cursor.h"

/* The clause after a table's name, and its way into the tree. */
extern Node *fuse_parse_changes(FuseCursor *cursor);
extern bool fuse_attach_changes(RawStmt *raw, Node *node);

extern Node *fuse_parse_flashback(FuseCursor *cursor);

#endif /* FUSE_SYNTAX_CHANGES_H */
