/*
 * bloom_option.h
 *		Keeping bloom_index_columns true to a table's columns.
 */
#ifndef FUSE_BLOOM_OPTION_H
#define FUSE_BLOOM_OPTION_H

#include "access/attnum.h"

/* Raises an error if a locked table's option names a column that can't have a filter. */
extern void fuse_bloom_option_check(Oid relid);

/* The option's value once a column is renamed, or dropped if new_name is NULL. */
extern const char *fuse_bloom_option_follow(Oid relid, const char *value, AttrNumber attnum,
											const char *new_name);

#endif /* FUSE_BLOOM_OPTION_H */
