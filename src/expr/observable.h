/*
 * observable.h
 *		Whether a query could notice that an expression has been spared some rows.
 */
#ifndef FUSE_EXPR_OBSERVABLE_H
#define FUSE_EXPR_OBSERVABLE_H

#include "nodes/pg_list.h"

/* Whether an expression, or a list of them, has no side effect and can't fail for just some rows. */
extern bool fuse_is_unobservable(Node *expr);

/* The same for the quals of a scan. */
extern bool fuse_quals_are_unobservable(List *quals);

#endif /* FUSE_EXPR_OBSERVABLE_H */
