/*
 * tables.h
 *		The grammar of the statements on tables, their maintenance and their settings.
 */
#ifndef FUSE_SYNTAX_TABLES_H
#define FUSE_SYNTAX_TABLES_H

#include "nodes/parsenodes.h"

#include "syntax/cursor.h"

/* Each reads a statement from its first word to its end.  NULL means that it is stock SQL. */
extern Node *fuse_parse_create_table(FuseCursor *cursor);
extern Node *fuse_parse_alter_table(FuseCursor *cursor);
extern Node *fuse_parse_optimize(FuseCursor *cursor);
extern Node *fuse_parse_vacuum(FuseCursor *cursor);
extern Node *fuse_parse_show_create(FuseCursor *cursor);
extern Node *fuse_parse_set_global(FuseCursor *cursor);

#endif /* FUSE_SYNTAX_TABLES_H */
