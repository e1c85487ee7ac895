/*
 * regex.h
 *		Reading the calls of regular expression functions.  Private to this folder.
 */
#ifndef FUSE_EXPR_REGEX_H
#define FUSE_EXPR_REGEX_H

#include "nodes/primnodes.h"

/* The string of a Const; NULL for anything else. */
extern char *fuse_constant_string(Node *node);

/*
 * Whether all of a call's arguments but the first are Consts, and neither a flag, the encoding nor the
 * collation changes what matches.  If it "has_flags", they are its last argument, and must be "g".
 */
extern bool fuse_regex_is_plain(Expr *call, bool has_flags);

/* The place after a character, an escape, brackets or a group; NULL if we aren't sure of it. */
extern const char *fuse_regex_skip_atom(const char *c);

#endif /* FUSE_EXPR_REGEX_H */
