/*
 * nodes.h
 *		The raw nodes that our clauses become, each at a place in the text.
 */
#ifndef FUSE_SYNTAX_NODES_H
#define FUSE_SYNTAX_NODES_H

#include "nodes/parsenodes.h"

/* A string constant. */
extern Node *fuse_make_string(const char *value, int location);

/* name => value */
extern Node *fuse_make_argument(const char *name, Node *value, int location);

/* fuse.function(arguments) */
extern Node *fuse_make_call(const char *function, List *arguments, int location);

/* TABLESAMPLE fuse.method(arguments), as yet of no table. */
extern Node *fuse_make_sample(const char *method, List *arguments, int location);

#endif /* FUSE_SYNTAX_NODES_H */
