/*
 * type_calls.h
 *		What making a value of a type evaluates, as expressions that are only ever inspected.
 */
#ifndef FUSE_LOAD_TYPE_CALLS_H
#define FUSE_LOAD_TYPE_CALLS_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

/* A call without arguments. */
extern Node *fuse_call_of(Oid function);

/* Adds all that reading a row from text may evaluate. */
extern List *fuse_add_column_calls(List *exprs, TupleDesc desc);

/* All that the conversions in an expression or a query may evaluate. */
extern List *fuse_conversion_calls(Node *node);

/* Whether workers may evaluate all of some expressions. */
extern bool fuse_calls_are_parallel_safe(List *exprs);

#endif /* FUSE_LOAD_TYPE_CALLS_H */
